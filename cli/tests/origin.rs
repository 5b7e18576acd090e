//! The whole command against awkward HTTP servers and awkward neighbours, on loopback.

#![cfg(feature = "http")]

#[path = "../../host/tests/support/http_server.rs"]
mod http_server;
#[path = "support/office.rs"]
mod office;

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use data_encoding::HEXLOWER;
use http_server::{File, HttpServer, Request, Response};
use office::{Office, Run, files_in, wait_for};
use sha2::{Digest, Sha256};

const PIECE: usize = 2 << 20;
const SIZE: usize = 4 * PIECE;

fn noise(length: usize, seed: u64) -> File {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    File::new(bytes)
}

fn sha256(file: &File) -> String {
    HEXLOWER.encode(&Sha256::digest(&file.bytes))
}

fn wants_body(request: &Request) -> bool {
    request.method == "GET" && request.header("Range") != Some("bytes=0-0")
}

fn body_requests(server: &HttpServer) -> usize {
    server.requests().iter().filter(|request| wants_body(request)).count()
}

/// A server whose script is also told how many requests for the body came before.
fn staged(script: impl Fn(&Request, usize) -> Response + Send + Sync + 'static) -> HttpServer {
    let bodies = AtomicUsize::new(0);
    HttpServer::start(move |request| script(request, bodies.fetch_add(wants_body(request).into(), SeqCst)))
}

/// A member that has the first half of `file`, by its SHA-256, and whose own mirror has stalled.
fn half_holder(office: &Office, file: &File) -> (Run, HttpServer) {
    let served = file.clone();
    let mirror = staged(move |request, bodies| match wants_body(request) {
        true => served.answer(request).stall_after(if bodies == 0 { SIZE / 2 } else { 0 }),
        false => served.answer(request),
    });
    let run = office.start("half", &format!("get {} --sha256 {}", mirror.url("/file"), sha256(file)));
    wait_for("half is fetched", || (mirror.body_bytes() >= SIZE as u64 / 2).then_some(()));
    (run, mirror)
}

/// A way to `target` that passes `fast` bytes back at once, and then only `trickle` bytes a second.
fn bottleneck(target: String, fast: usize, trickle: u64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || -> io::Result<()> {
        let (mut near, mut far) = (listener.accept()?.0, TcpStream::connect(target)?);
        let (mut from, mut to) = (near.try_clone()?, far.try_clone()?);
        let requests = thread::spawn(move || io::copy(&mut from, &mut to));
        let (mut buffer, mut passed) = (vec![0; 64 << 10], 0);
        while !requests.is_finished() {
            let most = if passed < fast { buffer.len() } else { trickle as usize / 10 };
            let length = far.read(&mut buffer[..most])?;
            near.write_all(&buffer[..length])?;
            passed += length;
            if passed >= fast || length == 0 {
                thread::sleep(Duration::from_millis(100));
            }
        }
        Ok(())
    });
    address
}

#[test]
fn h1_a_cut_body_whose_retry_ignores_range_is_read_once_more() {
    let file = noise(SIZE, 1);
    let (honest, rangeless) = (file.clone(), File { ranges: false, ..file.clone() });
    let origin = staged(move |request, bodies| match bodies {
        0 => honest.answer(request).cut_after(SIZE * 2 / 5),
        _ => rangeless.answer(request),
    });
    Office::new().start("a", &format!("get {}", origin.url("/file"))).delivers(&file.bytes);
    assert_eq!(body_requests(&origin), 2);
    assert!(origin.requests().last().unwrap().header("Range").is_some());
}

#[test]
fn h2_an_expired_signature_is_renewed_and_progress_is_kept() {
    let file = noise(SIZE, 1);
    let served = file.clone();
    let is_expired = AtomicBool::new(false);
    let origin = HttpServer::start(move |request| match (request.target.as_str(), is_expired.load(SeqCst)) {
        ("/file", false) => Response::redirect("/signed?old"),
        ("/file", true) => Response::redirect("/signed?new"),
        ("/signed?old", true) => Response::new(403),
        ("/signed?old", false) if wants_body(request) => {
            is_expired.store(true, SeqCst);
            served.answer(request).cut_after(SIZE / 2)
        }
        _ => served.answer(request),
    });
    Office::new().start("a", &format!("get {}", origin.url("/file"))).delivers(&file.bytes);
    assert_eq!(origin.requests().last().unwrap().target, "/signed?new");
    assert!(origin.body_bytes() < (SIZE + PIECE) as u64);
}

#[test]
fn h3_tokens_reach_no_other_host_output_state_file_or_neighbour() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let served = file.clone();
    let storage = HttpServer::start(move |request| match request.target.split('?').next() {
        _ if request.header("Authorization").is_some() => Response::new(400),
        Some("/file") => served.answer(request),
        Some("/cut") if request.header("Range").is_none_or(|range| range.starts_with("bytes=0-")) => {
            served.answer(request).cut_after(SIZE / 2)
        }
        _ => Response::new(403),
    });
    let storage_url = storage.url("");
    let front = HttpServer::start(move |request| match request.header("Authorization") {
        Some("Bearer hunter2") => Response::redirect(format!("{storage_url}{}&signature=hunter2", request.target)),
        _ => Response::new(401),
    });
    let neighbour = office.start("neighbour", "serve");
    let get = |machine, path: &str, options: &str| {
        let line = format!("get {}?key=hunter2 --peer {}{options}", front.url(path), neighbour.address());
        office.start_with(machine, &line, |command| command.args(["--header", "Authorization: Bearer hunter2"]))
    };

    let mut private = get("a", "/file", " --stay");
    assert_eq!(private.event("done")["origin_reason"], "the file is private");
    assert_eq!(get("b", "/file", " --share-private").delivers(&file.bytes).lan, 0);
    let mut shared = get("c", "/file", " --share-private --stay");
    shared.event("done");
    assert_eq!(get("d", "/file", " --share-private").delivers(&file.bytes).lan, SIZE);
    assert_ne!(get("e", "/refused", "").status(), 0);
    assert_eq!(get("f", "/cut", " --patience 1").status(), 4);

    assert!(storage.requests().iter().all(|request| request.header("Authorization").is_none()));
    drop((private, shared, neighbour));
    for path in office.files().into_iter().filter(|path| path.metadata().unwrap().len() != SIZE as u64) {
        let text = format!("{} {}", path.display(), String::from_utf8_lossy(&fs::read(&path).unwrap()));
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[test]
fn h4_a_busy_origin_is_left_alone_for_as_long_as_it_asks() {
    let (file, (sender, times)) = (noise(SIZE, 1), mpsc::channel());
    let served = file.clone();
    let origin = staged(move |request, bodies| {
        if wants_body(request) {
            sender.send(Instant::now()).unwrap();
        }
        match bodies {
            0 if wants_body(request) => Response::new(429).header("Retry-After", "1"),
            1 => Response::new(503),
            _ => served.answer(request),
        }
    });
    Office::new().start("a", &format!("get {}", origin.url("/file"))).delivers(&file.bytes);
    let times: Vec<Instant> = times.try_iter().collect();
    assert!(times.len() == 3 && times[1] - times[0] >= Duration::from_secs(1), "{times:?}");
}

#[test]
fn h5_a_file_that_changes_half_way_is_never_a_mixture() {
    let (office, old, new) = (Office::new(), noise(SIZE, 1), noise(SIZE, 2));
    let changing = || {
        let (old, new) = (old.clone(), new.clone());
        staged(move |request, bodies| match bodies {
            0 => old.answer(request).cut_after(SIZE / 2 + 1),
            _ => new.answer(request),
        })
    };
    let origin = changing();
    office.start("a", &format!("get {}", origin.url("/file"))).delivers(&new.bytes);
    let origin = changing();
    office.start("b", &format!("get {} --sha256 {}", origin.url("/file"), sha256(&new))).delivers(&new.bytes);
    let origin = changing();
    assert_eq!(office.start("c", &format!("get {} --sha256 {}", origin.url("/file"), sha256(&old))).status(), 6);
    assert!(!office.home("c").join("file").exists());
}

#[test]
fn h6_a_neighbours_old_version_is_passed_over() {
    let (office, old, new) = (Office::new(), noise(SIZE, 1), noise(SIZE, 2));
    let versions = [old, new.clone()];
    let origin = staged(move |request, bodies| versions[bodies.min(1)].answer(request));
    let holder = office.holder("a", &origin.url("/file"));
    let line = format!("get {} --peer {}", origin.url("/file"), holder.address());
    assert_eq!(office.start("b", &line).delivers(&new.bytes).lan, 0);
    assert!(holder.stderr().contains("accepted Open"), "the holder was not asked");
}

#[test]
fn h6_differently_signed_urls_meet_by_sha256() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let (origin, digest) = (HttpServer::serving(file.clone()), sha256(&file));
    let holder = office.holder("a", &format!("{} --sha256 {digest}", origin.url("/file?signature=1")));
    let line = format!("get {} --sha256 {digest} --peer {}", origin.url("/file?signature=2"), holder.address());
    assert_eq!(office.start("b", &line).delivers(&file.bytes).lan, SIZE);
    assert_eq!(body_requests(&origin), 1);
}

#[test]
fn h7_gzip_is_saved_as_it_was_sent() {
    // What `echo hi | gzip -n` prints.
    let gzip = HEXLOWER.decode(b"1f8b0800000000000003cbc8e402007a7a6fed03000000").unwrap();
    let (office, file) = (Office::new(), File::new(gzip));
    let served = file.clone();
    let origin = HttpServer::start(move |request| match request.target.as_str() {
        "/chunked" => Response::new(200).body(served.bytes.clone()).header("Content-Encoding", "gzip").chunked(),
        _ => served.answer(request).header("Content-Encoding", "gzip"),
    });
    let done = office.start("a", &format!("get {}", origin.url("/chunked"))).delivers(&file.bytes);
    assert!(done.reason.contains("does not say which version or length"));
    office.start("a", &format!("get {}", origin.url("/archive.tar.gz"))).delivers(&file.bytes);
    assert!(origin.requests().iter().all(|request| request.header("Accept-Encoding") == Some("identity")));
}

#[test]
fn h8_names_are_escaped_once_and_a_redirect_loop_ends() {
    let (office, file) = (Office::new(), noise(1000, 1));
    let served = file.clone();
    let origin = HttpServer::start(move |request| match request.target.as_str() {
        "/old/%D1%8F%20%23%25+.bin" => Response::redirect("../new/a%20b"),
        "/new/a%20b" => served.answer(request),
        _ => Response::redirect("loop"),
    });
    let done = office.start_with("a", "get", |get| get.arg(origin.url("/old/я %23%25+.bin"))).delivers(&file.bytes);
    assert_eq!(done.path.file_name().unwrap(), "я #%+.bin");
    let mut looping = office.start("a", &format!("get {}", origin.url("/loop")));
    assert!(looping.event("error")["message"].as_str().unwrap().contains("redirect"));
}

#[test]
fn h9_the_proxy_carries_origin_requests_and_no_peer_traffic() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let (origin, proxy) = (HttpServer::serving(file.clone()), HttpServer::serving(file.clone()));
    let get = |machine, options: &str, exceptions| {
        let variables = [("http_proxy", proxy.url("")), ("all_proxy", proxy.url("")), ("no_proxy", exceptions)];
        office.start_with(machine, &format!("get {}{options}", origin.url("/file")), |get| get.envs(variables))
    };
    let mut holder = get("a", " --stay", "example.com".into());
    assert_eq!(holder.event("done")["origin_bytes"], SIZE);
    assert_eq!((body_requests(&proxy), origin.connections()), (1, 0));

    let connections = proxy.connections();
    assert_eq!(get("b", &format!(" --peer {}", holder.address()), String::new()).delivers(&file.bytes).lan, SIZE);
    assert_eq!(proxy.connections(), connections + 1, "only the probe goes there");
    assert!(proxy.requests().iter().all(|request| request.target == origin.url("/file")));

    get("c", "", "example.com, 127.0.0.1".into()).delivers(&file.bytes);
    assert_eq!((body_requests(&origin), proxy.connections()), (1, connections + 1));
}

#[test]
fn w1_the_node_at_the_origin_is_killed_half_way() {
    let (office, file) = (Office::new(), noise(10 * PIECE, 1));
    let origin = HttpServer::serving(file.clone());
    origin.set_rate(Some(6_000_000));
    let hub = office.start("hub", "serve");
    let line = format!("get {} --peer {}", origin.url("/file"), hub.address());
    let mut runs: Vec<Run> = (0..10).map(|machine| office.start(&machine.to_string(), &line)).collect();
    wait_for("half is fetched", || (origin.body_bytes() > 5 * PIECE as u64).then_some(()));
    runs.retain(|run| !run.stderr().contains("going to the origin"));
    assert!((1..10).contains(&runs.len()));
    let taken_over: usize = runs.iter_mut().map(|run| run.delivers(&file.bytes).origin).sum();
    let copies = origin.body_bytes() as f64 / file.bytes.len() as f64;
    println!("{copies:.3} copies left the origin");
    assert!(taken_over > 0 && copies < 1.5, "{copies} copies");
}

#[test]
fn w2_dead_neighbours_do_not_hold_up_the_origin() {
    let (office, file, (sender, times)) = (Office::new(), noise(SIZE, 1), mpsc::channel());
    let served = file.clone();
    let origin = HttpServer::start(move |request| {
        sender.send(Instant::now()).unwrap();
        served.answer(request)
    });
    let (silent, refusing) = (TcpListener::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let peers = format!("--peer {} --peer {}", silent.local_addr().unwrap(), refusing.local_addr().unwrap());
    thread::spawn(move || refusing.incoming().for_each(drop));
    let done = office.start("a", &format!("get {} {peers}", origin.url("/file"))).delivers(&file.bytes);
    assert_eq!(done.reason, "no neighbour was heard");
    let (probe, body) = (times.recv().unwrap(), times.recv().unwrap());
    // A dial is given up after 3 s.
    assert!(body - probe < Duration::from_millis(2500), "it waited for the silent one");
}

fn only_the_missing_ranges_move_to_the_origin(trickle: u64) {
    let (office, file) = (Office::new(), noise(2 * SIZE, 1));
    let origin = HttpServer::serving(file.clone());
    let holder = office.holder("a", &origin.url("/file"));
    let (before, way) = (origin.body_bytes(), bottleneck(holder.address(), SIZE + PIECE / 2, trickle));
    let done = office.start("b", &format!("get {} --peer {way}", origin.url("/file"))).delivers(&file.bytes);
    assert_eq!(done.reason, "the neighbours are too slow");
    assert!(done.lan >= SIZE, "{} from the neighbour", done.lan);
    assert!(origin.body_bytes() - before <= (SIZE + PIECE) as u64);
}

#[test]
fn w3_a_neighbour_stalls() {
    only_the_missing_ranges_move_to_the_origin(0);
}

#[test]
fn w3_a_neighbour_trickles() {
    only_the_missing_ranges_move_to_the_origin(125_000);
}

#[test]
fn w4_a_shared_file_answers_to_its_sha256_with_the_origin_on_or_off() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    fs::write(office.home("a").join("mine"), &file.bytes).unwrap();
    let holder = office.start("a", "share mine");
    let holdings = || files_in(&office.home("a").join("state/holdings")).into_iter();
    let is_record = |path: &std::path::PathBuf| path.extension().is_some_and(|extension| extension == "json");
    wait_for("it has its SHA-256 too", || (holdings().filter(is_record).count() == 2).then_some(()));

    let origin = HttpServer::serving(file.clone());
    let line = format!("get {} --sha256 {} --peer {}", origin.url("/file"), sha256(&file), holder.address());
    assert_eq!(office.start("b", &line).delivers(&file.bytes).lan, SIZE);
    assert_eq!(body_requests(&origin), 0);
    drop(origin);
    assert_eq!(office.start("c", &line).delivers(&file.bytes).lan, SIZE);
    let on_disk: u64 = files_in(&office.home("a")).iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(on_disk < SIZE as u64 + 100_000);
}

#[test]
fn w5_half_from_each_side_adds_up_and_is_explained() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let ((half, _mirror), origin) = (half_holder(&office, &file), HttpServer::serving(file.clone()));
    let line = format!("get {} --sha256 {} --peer {}", origin.url("/file"), sha256(&file), half.address());
    let mut run = office.start("b", &line);
    let done = run.delivers(&file.bytes);
    assert_eq!((done.lan, done.origin), (SIZE / 2, SIZE / 2));
    let closing = format!("4.19 MB from 1 neighbour, 4.19 MB from the origin ({})", done.reason);
    assert!(run.stderr().contains(&closing), "{}", run.stderr());
}

#[test]
fn w6_the_limit_caps_only_the_origin() {
    let (office, file, started) = (Office::new(), noise(SIZE, 1), Instant::now());
    let origin = HttpServer::serving(file.clone());
    let holder = office.holder("a", &format!("{} --origin-limit 4MB", origin.url("/file")));
    assert!(started.elapsed() > Duration::from_millis(1900));
    // At this rate the file would take two hours.
    let line = format!("get {} --origin-limit 1K --peer {}", origin.url("/file"), holder.address());
    assert_eq!(office.start("b", &line).delivers(&file.bytes).lan, SIZE);
}

#[test]
fn w6_lan_only_names_what_is_missing_and_asks_no_origin() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let ((half, _mirror), origin) = (half_holder(&office, &file), HttpServer::serving(file.clone()));
    let line = format!("get {} --sha256 {}", origin.url("/file"), sha256(&file));
    let mut run = office.start("b", &format!("{line} --lan-only --patience 5 --peer {}", half.address()));
    assert_eq!(run.status(), 4);
    assert!(run.stderr().contains("bytes 4194304-8388607 are missing"), "{}", run.stderr());
    assert_eq!(origin.connections(), 0);
    assert_eq!(office.start("b", &line).delivers(&file.bytes).origin, SIZE / 2);
}
