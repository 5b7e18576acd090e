//! When a download turns from its neighbours to its origin.

use super::*;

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
fn the_node_at_the_origin_is_killed_half_way() {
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
fn dead_neighbours_do_not_hold_up_the_origin() {
    let (office, file, (sender, times)) = (Office::new(), noise(SIZE, 1), mpsc::channel());
    let served = file.clone();
    let origin = HttpServer::start(move |request| {
        sender.send(Instant::now()).unwrap();
        served.answer(request)
    });
    let (silent, refusing) = (TcpListener::bind("127.0.0.1:0").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let peers = format!("--peer {} --peer {}", silent.local_addr().unwrap(), refusing.local_addr().unwrap());
    let dialled = thread::spawn(move || refusing.accept().map(|_| Instant::now()).unwrap());
    let done = office.start("a", &format!("get {} {peers}", origin.url("/file"))).delivers(&file.bytes);
    assert_eq!(done.reason, "no neighbour was heard");
    let (dial, body) = (dialled.join().unwrap(), times.try_iter().last().unwrap());
    // A dial is given up after 3 s.
    assert!(body - dial < Duration::from_millis(2500), "it waited for the silent one");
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
fn a_neighbour_stalls() {
    only_the_missing_ranges_move_to_the_origin(0);
}

#[test]
fn a_neighbour_trickles() {
    only_the_missing_ranges_move_to_the_origin(125_000);
}

#[test]
fn a_shared_file_answers_to_its_sha256_with_the_origin_on_or_off() {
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
fn half_from_each_side_adds_up_and_is_explained() {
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
fn the_limit_caps_only_the_origin() {
    let (office, file, started) = (Office::new(), noise(SIZE, 1), Instant::now());
    let origin = HttpServer::serving(file.clone());
    let holder = office.holder("a", &format!("{} --origin-limit 4MB", origin.url("/file")));
    assert!(started.elapsed() > Duration::from_millis(1900));
    // At this rate the file would take two hours.
    let line = format!("get {} --origin-limit 1K --peer {}", origin.url("/file"), holder.address());
    assert_eq!(office.start("b", &line).delivers(&file.bytes).lan, SIZE);
}

#[test]
fn lan_only_names_what_is_missing_and_asks_no_origin() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let ((half, _mirror), origin) = (half_holder(&office, &file), HttpServer::serving(file.clone()));
    let line = format!("get {} --sha256 {}", origin.url("/file"), sha256(&file));
    let mut run = office.start("b", &format!("{line} --lan-only --patience 5 --peer {}", half.address()));
    assert_eq!(run.status(), 4);
    assert!(run.stderr().contains("bytes 4194304-8388607 are missing"), "{}", run.stderr());
    assert_eq!(origin.connections(), 0);
    assert_eq!(office.start("b", &line).delivers(&file.bytes).origin, SIZE / 2);
}
