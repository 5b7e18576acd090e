//! The flags that people know from curl, and the progress that a script sees.

use super::*;

fn guarded(file: &File) -> HttpServer {
    let file = file.clone();
    HttpServer::start(move |request| match request.header("Authorization") {
        Some("Basic bWU6cDp3") => file.answer(request),
        _ => Response::new(401),
    })
}

#[test]
fn a_login_comes_from_a_header_a_flag_or_a_netrc_file() {
    let (office, file) = (Office::new(), noise(5000, 1));
    let (server, home) = (guarded(&file), office.home("a"));
    let netrc = "\u{feff}# ours\r\nmachine other login you password no\r\nmachine 127.0.0.1\r\n  login me\r\n  password p:w\r\n";
    fs::write(home.join(".netrc"), netrc).unwrap();
    let get = |flags: &[&str]| {
        let line = format!("get -fsSLO --force {}", server.url("/f"));
        office.start_with("a", &line, |it| {
            it.args(flags).env("HOME", &home).env("USERPROFILE", &home).env_remove("NETRC")
        })
    };
    assert_eq!(get(&[]).status(), 1);
    for flags in [&["-u", "me:p:w"][..], &["--netrc"], &["-H", "Authorization: Basic bWU6cDp3", "-u", "you:no"]] {
        let mut run = get(flags);
        run.delivers(&file.bytes);
        assert!(run.stderr().is_empty() && run.event("done")["private"] == true);
    }
}

#[test]
fn silent_hides_errors_unless_they_are_asked_for() {
    let (office, server) = (Office::new(), guarded(&noise(1, 1)));
    for (flags, says_why) in [("-s", false), ("-sS", true)] {
        let mut run = office.start("a", &format!("get {flags} {}", server.url("/f")));
        assert_eq!((run.status(), run.stderr().contains("401"), run.stderr().is_empty()), (1, says_why, !says_why));
    }
}

#[test]
fn a_sha512_finds_a_cached_file_under_another_url() {
    let (office, file) = (Office::new(), noise(50_000, 1));
    let (server, digest) = (HttpServer::serving(file.clone()), sha2::Sha512::digest(&file.bytes));
    let holder = office.holder("a", &format!("{} --sha512 {}", server.url("/f"), HEXLOWER.encode(&digest)));
    wait_for("the cache", || (files_in(&office.home("a").join("state/cache/names")).len() == 4).then_some(()));
    let arguments = format!("{} --sha512 sha512-{}", server.url("/mirror"), data_encoding::BASE64.encode(&digest));
    assert_eq!(get_beside(&office, "b", &holder, &arguments).delivers(&file.bytes).origin, 0);
}

#[test]
fn a_socks_proxy_gets_the_login_and_the_name() {
    let (office, file) = (Office::new(), noise(5000, 1));
    let (server, proxy) = (HttpServer::serving(file.clone()), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, origin) = (proxy.local_addr().unwrap(), server.address());
    let relay = thread::spawn(move || {
        let (mut near, _) = proxy.accept().unwrap();
        let connect = [&b"\x05\x01\x00\x03\x09localhost"[..], &origin.port().to_be_bytes()].concat();
        let steps: [(&[u8], &[u8]); 3] = [
            (b"\x05\x02\x00\x02", b"\x05\x02"),
            (b"\x01\x02me\x03p@w", b"\x01\x00"),
            (&connect, b"\x05\0\0\x01\0\0\0\0\0\0"),
        ];
        for (expected, answer) in steps {
            let mut got = vec![0; expected.len()];
            near.read_exact(&mut got).and_then(|()| near.write_all(answer)).unwrap();
            assert_eq!(got, expected);
        }
        let mut far = TcpStream::connect(origin).unwrap();
        let mut back = (far.try_clone().unwrap(), near.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut back.0, &mut back.1));
        io::copy(&mut near, &mut far).ok();
    });
    let line = format!("get http://localhost:{}/f", origin.port());
    office
        .start_with("a", &line, |it| it.env("all_proxy", format!("socks5h://me:p%40w@{address}")))
        .delivers(&file.bytes);
    relay.join().unwrap();
}

#[test]
fn progress_names_the_file_the_total_and_what_it_waits_for() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let server = HttpServer::start(move |request| file.answer(request).stall_after(100_000));
    let mut run = office.start("a", &format!("get {}", server.url("/big.iso")));
    assert_eq!(run.event("progress")["name"], "big.iso");
    let line = "big.iso: 100.00 kB of 8.39 MB, waiting for the origin";
    wait_for("a plain line", || run.stderr().contains(line).then_some(()));
    assert!(String::from_utf8(run.stdout()).unwrap().contains("\"waiting_for\":\"the origin\""));
}
