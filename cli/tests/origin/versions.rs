//! Exit 0 means the bytes that the origin would have given this user now.

use data_encoding::BASE64;
use sha2::Sha512;

use super::*;

const DATE: &str = "Tue, 02 Jan 2024 03:04:05 GMT";

#[test]
fn a_file_that_changes_under_its_validator_is_fetched_again_and_only_once() {
    let (office, old) = (Office::new(), noise(SIZE, 1));
    let new = File { etag: old.etag.clone(), ..noise(SIZE, 2) };
    let (origin, publish) = changing(&old);
    let (url, stale) = (origin.url("/file"), office.holder("a", &origin.url("/file")));
    publish(&new);
    let mut fresh = get_beside(&office, "b", &stale, &format!("{url} --stay"));
    assert_eq!(fresh.event("done")["origin_bytes"], SIZE);
    assert!(fs::read(office.home("b").join("file")).unwrap() == *new.bytes);
    let both = format!("{url} --peer {}", fresh.address());
    assert_eq!(get_beside(&office, "c", &stale, &both).delivers(&new.bytes).lan, SIZE);
    assert_eq!(body_requests(&origin), 2);
}

#[test]
fn the_fixed_date_of_a_reproducible_build_is_no_version() {
    let tag = Some(format!("\"1-{SIZE:x}\""));
    let old = File { etag: tag, last_modified: Some("Thu, 01 Jan 1970 00:00:01 GMT".into()), ..noise(SIZE, 1) };
    let (office, (origin, publish)) = (Office::new(), changing(&old));
    let neighbour = office.start("a", "serve");
    office.start("a", &format!("get {}", origin.url("/file"))).delivers(&old.bytes);
    publish(&patched(&old));
    assert_eq!(get_beside(&office, "b", &neighbour, &origin.url("/file")).delivers(&patched(&old).bytes).lan, 0);
}

#[test]
fn where_a_redirect_leads_is_part_of_the_version() {
    for places in [["/v1.0.1", "/v1.0.2"], ["/get?version=1.0.1&sig=a", "/get?version=1.0.2&sig=b"]] {
        let (office, files) = (Office::new(), [noise(SIZE, 1), patched(&noise(SIZE, 1))]);
        let (served, latest) = (files.clone(), Arc::new(AtomicUsize::new(0)));
        let current = latest.clone();
        let origin = HttpServer::start(move |request| match places.iter().position(|place| *place == request.target) {
            Some(index) => served[index].answer(request),
            None => Response::redirect(places[current.load(SeqCst)]),
        });
        let holder = office.holder("a", &origin.url("/latest"));
        latest.store(1, SeqCst);
        assert_eq!(get_beside(&office, "b", &holder, &origin.url("/latest")).delivers(&files[1].bytes).lan, 0);
    }
}

#[test]
fn a_new_mirror_and_signature_each_time_still_cost_one_copy() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let mirrors = [(); 3].map(|()| HttpServer::serving(file.clone()));
    let urls = mirrors.each_ref().map(|mirror| mirror.url("/pub/file"));
    let front = HttpServer::start(move |request| {
        let next = format!("{}?Expires={1}&Signature={1}", urls[request.index % 3], request.index);
        Response::redirect(next).header("Cache-Control", "no-store").header("Vary", "Origin, Accept")
    });
    let holder = office.holder("a", &front.url("/file"));
    assert_eq!(get_beside(&office, "b", &holder, &front.url("/file")).delivers(&file.bytes).lan, SIZE);
}

#[test]
fn a_wrong_digest_in_the_fragment_is_exit_6_with_both_digests() {
    let (office, file, other) = (Office::new(), noise(1000, 1), noise(1000, 2));
    let origin = HttpServer::serving(file.clone());
    let sha512 = |file: &File| HEXLOWER.encode(&Sha512::digest(&file.bytes));
    for (name, wrong, right) in [("sha256", sha256(&other), sha256(&file)), ("sha512", sha512(&other), sha512(&file))] {
        let mut run = office.start(name, &format!("get {}#{name}={wrong}", origin.url("/file")));
        let error = run.event("error");
        assert_eq!([&error["expected"], &error["found"]], [&format!("{name}:{wrong}"), &format!("{name}:{right}")]);
        assert!(run.status() == 6 && run.stderr().contains(&wrong) && run.stderr().contains(&right));
        assert!(!office.home(name).join("file").exists());
        office.start(name, &format!("get {}#{name}={right}", origin.url("/file"))).delivers(&file.bytes);
    }
}

#[test]
fn an_old_pin_on_a_new_url_fails_though_a_neighbour_or_this_machine_has_the_old_file() {
    let (office, old) = (Office::new(), noise(SIZE, 1));
    let (first, pin) = (HttpServer::serving(old.clone()), format!("--sha256 {}", sha256(&old)));
    let holder = office.holder("a", &format!("{} {pin}", first.url("/tool-1.0")));
    let [same_length, longer] = [noise(SIZE, 2), noise(SIZE + 1, 2)];
    let (served, missing) = (same_length.clone(), HttpServer::start(|_| Response::new(404)));
    let chunked = HttpServer::start(move |_| Response::new(200).body(served.bytes.clone()).chunked());
    for (origin, status) in
        [(HttpServer::serving(same_length), 6), (HttpServer::serving(longer), 6), (chunked, 6), (missing, 3)]
    {
        for machine in ["a", "b"] {
            assert_eq!(
                get_beside(&office, machine, &holder, &format!("{} {pin}", origin.url("/tool-1.1"))).status(),
                status
            );
            assert!(!office.home(machine).join("tool-1.1").exists());
        }
    }
}

#[test]
fn with_the_origin_down_a_neighbours_copy_takes_a_pin_or_lan_only() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let origin = HttpServer::serving(file.clone());
    let (url, pin) = (origin.url("/file"), format!("--sha256 {}", sha256(&file)));
    let holder = office.holder("a", &format!("{url} {pin}"));
    drop(origin);
    let mut bare = get_beside(&office, "b", &holder, &url);
    assert!(bare.status() == 3 && bare.stderr().contains("--lan-only"), "{}", bare.stderr());
    assert_eq!(get_beside(&office, "b", &holder, &format!("{url} {pin}")).delivers(&file.bytes).lan, SIZE);
    assert_eq!(get_beside(&office, "c", &holder, &format!("{url} --lan-only")).delivers(&file.bytes).lan, SIZE);
}

#[test]
fn a_neighbours_copy_that_fails_the_origins_digest_is_dropped() {
    let (right, wrong) = (noise(SIZE, 1), patched(&noise(SIZE, 1)));
    let base64 = BASE64.encode(&Sha256::digest(&right.bytes));
    for (name, value, comes_with_parts) in [
        ("Repr-Digest", format!("sha-256=:{base64}:"), true),
        ("Content-Digest", format!("sha-256=:{base64}:"), false),
        ("x-amz-checksum-sha256", base64.clone(), false),
        ("X-Checksum-Sha1", HEXLOWER.encode(&sha1::Sha1::digest(&right.bytes)), true),
        ("X-Linked-Etag", format!("\"{}\"", sha256(&right)), true),
    ] {
        let (office, served) = (Office::new(), [wrong.clone(), right.clone()]);
        let origin = staged(move |request, bodies| match served[bodies.min(1)].answer(request) {
            response if bodies > 0 && (comes_with_parts || request.header("Range").is_none()) => {
                response.header(name, &value)
            }
            response => response,
        });
        let holder = office.holder("a", &origin.url("/file"));
        assert_eq!(
            get_beside(&office, "b", &holder, &origin.url("/file")).delivers(&right.bytes).origin,
            SIZE,
            "{name}"
        );
    }
}

#[test]
fn bytes_that_fail_the_origins_own_digest_are_not_kept() {
    // The check values of the three CRCs, and the MD5, of "123456789".
    for (name, value) in [
        ("x-goog-hash", "crc32c=4waSgw=="),
        ("x-goog-hash", "md5=JfnnlDI7RTiF9RgfG2JNCw=="),
        ("x-amz-checksum-crc32", "y/Q5Jg=="),
        ("x-amz-checksum-crc64nvme", "rosUhgp5mIg="),
    ] {
        let origin = HttpServer::start(move |request| {
            File::new(&request.target.as_bytes()[1..]).answer(request).header(name, value)
        });
        let office = Office::new();
        office.start("a", &format!("get {}", origin.url("/123456789"))).delivers(b"123456789");
        assert_eq!(office.start("a", &format!("get {}", origin.url("/123456780"))).status(), 6, "{value}");
    }
}

#[test]
fn a_target_that_was_changed_in_secret_is_never_taken_for_the_download() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let origin = HttpServer::serving(file.clone());
    for (machine, pin) in [("bare", String::new()), ("pinned", format!(" --sha256 {}", sha256(&file)))] {
        let (line, target) = (format!("get {}{pin}", origin.url("/file")), office.home(machine).join("file"));
        office.start(machine, &line).delivers(&file.bytes);
        let modified = target.metadata().unwrap().modified().unwrap();
        fs::write(&target, &patched(&file).bytes).unwrap();
        fs::File::options().write(true).open(&target).unwrap().set_modified(modified).unwrap();

        assert_eq!(office.start(machine, &line).status(), 2);
        office.start(machine, &format!("{line} -o other")).delivers(&file.bytes);
        office.start(machine, &format!("{line} --force")).delivers(&file.bytes);
    }
}

#[test]
fn a_weak_etag_that_changes_alone_makes_a_new_version() {
    let weak = |tag, file| File { etag: Some(format!("W/\"{tag}\"")), last_modified: Some(DATE.into()), ..file };
    let (office, old, new) = (Office::new(), weak(1, noise(SIZE, 1)), weak(2, patched(&noise(SIZE, 1))));
    let (origin, publish) = changing(&old);
    let holder = office.holder("a", &origin.url("/file"));
    assert_eq!(get_beside(&office, "b", &holder, &origin.url("/file")).delivers(&old.bytes).lan, SIZE);
    publish(&new);
    assert_eq!(get_beside(&office, "c", &holder, &origin.url("/file")).delivers(&new.bytes).lan, 0);

    let (first, served) = (old.clone(), new.clone());
    let cut = staged(
        move |request, bodies| {
            if bodies == 0 { first.answer(request).cut_after(SIZE * 3 / 4) } else { served.answer(request) }
        },
    );
    office.start("d", &format!("get {}", cut.url("/file"))).delivers(&new.bytes);
}

#[test]
fn a_failure_shows_the_status_and_the_url_without_its_secrets() {
    let origin = HttpServer::start(|_| Response::new(403));
    let (office, line) = (Office::new(), format!("get http://me:hunter2@{}/file?token=hunter2", origin.address()));
    let error = office.start("a", &line).event("error");
    assert_eq!((&error["http_status"], &error["url"]), (&403.into(), &origin.url("/file").into()));
    assert!(error["message"].as_str().unwrap().starts_with(&format!("HTTP 403 for {}:", origin.url("/file"))));
}

#[test]
fn a_pinned_rerun_never_passes_its_old_file_off_as_the_new_version() {
    let old = noise(SIZE, 1);
    let (office, (origin, publish)) = (Office::new(), changing(&old));
    let (pin, new) = (format!("--sha256 {}", sha256(&old)), File::new(patched(&old).bytes));
    office.start("a", &format!("get {} {pin}", origin.url("/1.0"))).delivers(&old.bytes);
    publish(&new);
    assert_eq!(office.start("a", &format!("get {} {pin}", origin.url("/1.0"))).status(), 6);

    // Under another URL the samples are all that there is to go by, and they may agree.
    office.start("a", &format!("get {} {pin}", origin.url("/1.1"))).status();
    let server = office.start("a", "serve");
    for path in ["/1.0", "/1.1"] {
        get_beside(&office, "b", &server, &origin.url(path)).delivers(&new.bytes);
    }
}
