//! What the child of `lanfirst run` can see of it, and the bytes that its proxy passes on.

#![cfg(unix)]

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use super::*;

fn run(office: &Office, words: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lanfirst"));
    command.args(["--interface", "lo", "--state-dir", "state", "run", "--"]).args(words).current_dir(office.home("a"));
    for variable in ["http_proxy", "https_proxy", "all_proxy", "lanfirst_group"] {
        command.env_remove(variable).env_remove(variable.to_uppercase());
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn first_line(child: &mut Child) -> String {
    io::BufRead::lines(io::BufReader::new(child.stdout.as_mut().unwrap())).next().unwrap().unwrap()
}

#[test]
fn the_streams_and_the_status_are_the_childs_own_and_one_line_follows() {
    let office = Office::new();
    let mut child = run(&office, &["sh", "-c", "cat; echo \"$1\" >&2; exit 42", "-", "--json"]);
    child.stdin.take().unwrap().write_all(b"in\0\xff").unwrap();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(42), &b"in\0\xff"[..]));
    assert!(stderr.starts_with("--json\nlanfirst: saved 0 B") && stderr.lines().count() == 2, "{stderr}");
}

#[test]
fn a_command_that_cannot_run_ends_as_in_a_shell() {
    let office = Office::new();
    assert_eq!(
        ["no-such-command", "/"].map(|word| run(&office, &[word]).wait().unwrap().code()),
        [Some(127), Some(126)]
    );
}

#[test]
fn signals_reach_the_child_and_its_death_is_ours() {
    let office = Office::new();
    for (name, script, code, signal) in
        [("TERM", "trap 'exit 7' TERM;", Some(7), None), ("USR1", "trap 'kill -9 $$' USR1;", None, Some(9))]
    {
        let script = format!("{script} sleep 0.2; kill -{name} $PPID; for i in $(seq 300); do sleep 0.1; done");
        let status = run(&office, &["sh", "-c", &script]).wait().unwrap();
        assert_eq!((status.code(), status.signal()), (code, signal));
    }
}

#[test]
fn the_bundle_of_roots_holds_no_key_and_goes_with_the_run() {
    let office = Office::new();
    let mut child = run(&office, &["sh", "-c", "echo $SSL_CERT_FILE; cat"]);
    let bundle = std::path::PathBuf::from(first_line(&mut child));
    let texts: Vec<_> =
        files_in(bundle.parent().unwrap()).iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    assert!(fs::read_to_string(&bundle).unwrap().contains("BEGIN CERTIFICATE") && !texts.concat().contains("PRIVATE"));
    assert!(child.wait().unwrap().success() && !bundle.parent().unwrap().exists());
}

#[test]
fn messages_pass_byte_for_byte_and_bad_ones_are_refused() {
    let (office, origin) = (Office::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut child = run(&office, &["sh", "-c", "echo $http_proxy; cat"]);
    let proxy = first_line(&mut child);
    let ((login, proxy), server) = (proxy["http://".len()..].split_once('@').unwrap(), origin.local_addr().unwrap());
    let ask = |rest: &str| {
        let (mut near, login) = (TcpStream::connect(proxy).unwrap(), data_encoding::BASE64.encode(login.as_bytes()));
        near.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        write!(near, "PUT http://{server}/a/./%7e?b HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n{rest}").unwrap();
        near
    };
    let expect = |stream: &mut TcpStream, text: &str| {
        let mut got = vec![0; text.len()];
        stream.read_exact(&mut got).unwrap();
        assert_eq!(String::from_utf8_lossy(&got), text);
    };
    let rest = "odd-CASE: 1\r\nUpgrade: ours\r\nTransfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nT: 1\r\n\r\n";
    let (mut near, (mut far, _)) = (ask(rest), origin.accept().unwrap());
    expect(&mut far, &format!("PUT /a/./%7e?b HTTP/1.1\r\n{rest}"));
    let answer = "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 101 Own words\r\nupgrade:ours\r\n\r\nfrom afar";
    far.write_all(answer.as_bytes()).unwrap();
    expect(&mut near, answer);
    near.write_all(b"from near").unwrap();
    expect(&mut far, "from near");
    for bad in
        ["Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "Content-Length: -1\r\n\r\n", "no colon\r\n\r\n"]
    {
        expect(&mut ask(bad), "HTTP/1.1 400");
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn an_origin_that_is_down_gives_no_answer_that_could_pass_for_its_own() {
    let (office, server) = (Office::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let mut child = run(&office, &["sh", "-c", "echo $http_proxy; cat"]);
    let proxy = first_line(&mut child);
    let (login, proxy) = proxy["http://".len()..].split_once('@').unwrap();
    let (mut near, login) = (TcpStream::connect(proxy).unwrap(), data_encoding::BASE64.encode(login.as_bytes()));
    write!(near, "GET http://{server}/ HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n\r\n").unwrap();
    assert_eq!(near.read(&mut [0; 100]).unwrap_or(0), 0);
    assert!(child.wait().unwrap().success());
}
