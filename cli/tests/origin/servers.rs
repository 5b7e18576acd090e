//! Servers that cut, expire, change, compress and redirect.

use super::*;

#[test]
fn a_cut_body_whose_retry_ignores_range_is_read_once_more() {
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
fn an_expired_signature_is_renewed_and_progress_is_kept() {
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
fn tokens_reach_no_other_host_output_state_file_or_neighbour() {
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
fn a_busy_origin_is_left_alone_for_as_long_as_it_asks() {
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
fn a_file_that_changes_half_way_is_never_a_mixture() {
    let (office, old, new) = (Office::new(), noise(SIZE, 1), noise(SIZE, 2));
    let changing_half_way = || {
        let (old, new) = (old.clone(), new.clone());
        staged(move |request, bodies| match bodies {
            0 => old.answer(request).cut_after(SIZE / 2 + 1),
            _ => new.answer(request),
        })
    };
    let origin = changing_half_way();
    office.start("a", &format!("get {}", origin.url("/file"))).delivers(&new.bytes);
    let origin = changing_half_way();
    office.start("b", &format!("get {} --sha256 {}", origin.url("/file"), sha256(&new))).delivers(&new.bytes);
    let origin = changing_half_way();
    assert_eq!(office.start("c", &format!("get {} --sha256 {}", origin.url("/file"), sha256(&old))).status(), 6);
    assert!(!office.home("c").join("file").exists());
}

#[test]
fn a_neighbours_old_version_is_passed_over() {
    let (office, old, new) = (Office::new(), noise(SIZE, 1), noise(SIZE, 2));
    let versions = [old, new.clone()];
    let origin = staged(move |request, bodies| versions[bodies.min(1)].answer(request));
    let holder = office.holder("a", &origin.url("/file"));
    let line = format!("get {} --peer {}", origin.url("/file"), holder.address());
    assert_eq!(office.start("b", &line).delivers(&new.bytes).lan, 0);
    assert!(holder.stderr().contains("accepted Open"), "the holder was not asked");
}

#[test]
fn differently_signed_urls_meet_by_sha256() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let (origin, digest) = (HttpServer::serving(file.clone()), sha256(&file));
    let holder = office.holder("a", &format!("{} --sha256 {digest} --share-private", origin.url("/file?signature=1")));
    let line = format!(
        "get {} --sha256 {digest} --share-private --peer {}",
        origin.url("/file?signature=2"),
        holder.address()
    );
    assert_eq!(office.start("b", &line).delivers(&file.bytes).lan, SIZE);
    assert_eq!(body_requests(&origin), 1);
}

#[test]
fn gzip_is_saved_as_it_was_sent() {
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
fn names_are_escaped_once_and_a_redirect_loop_ends() {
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
fn the_proxy_carries_origin_requests_and_no_peer_traffic() {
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
