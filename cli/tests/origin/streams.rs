//! `-o -` and FIFOs.

use std::process::Stdio;

use super::*;

fn piped(office: &Office, machine: &str, arguments: &str) -> (Run, std::process::ChildStdout) {
    let mut run = office.start_with(machine, &format!("get -o - {arguments}"), |it| it.stdout(Stdio::piped()));
    let pipe = run.pipe();
    (run, pipe)
}

#[test]
fn stdout_gets_the_content_alone_and_the_cache_a_copy() {
    for length in [0, 100, 50_000, SIZE] {
        let (office, file) = (Office::new(), noise(length, 1));
        let server = HttpServer::serving(file.clone());
        for key in ["origin_bytes", "reused_bytes"] {
            let mut run = office.start("a", &format!("get {} -o -", server.url("/")));
            assert!(run.status() == 0 && run.stdout() == *file.bytes, "{}", run.stderr());
            assert!(run.stderr().contains(&format!("\"{key}\":{length}")));
        }
        let mut holder = office.start("a", "serve");
        holder.event("serving");
        let mut run = get_beside(&office, "b", &holder, &format!("{} -o -", server.url("/")));
        assert!(run.status() == 0 && run.stdout() == *file.bytes && run.stderr().contains("\"origin_bytes\":0"));
    }
}

#[test]
fn bytes_come_before_the_first_piece_is_whole() {
    for etag in [Some("\"1\"".to_owned()), None] {
        let (office, file) = (Office::new(), File { etag, ..noise(SIZE, 1) });
        let served = file.clone();
        let server = HttpServer::start(move |request| served.answer(request).stall_after(200_000));
        let (_run, mut pipe) = piped(&office, "a", &server.url("/f"));
        let mut start = vec![0; 150_000];
        pipe.read_exact(&mut start).unwrap();
        assert!(start == file.bytes[..150_000] && server.requests().len() == 1);
    }
}

#[test]
fn a_wrong_digest_ends_short_of_the_last_bytes() {
    for (length, is_chunked) in [(50_000, false), (SIZE, false), (SIZE, true)] {
        let (office, file) = (Office::new(), File { ranges: !is_chunked, ..noise(length, 1) });
        let served = file.clone();
        let server =
            HttpServer::start(move |it| if is_chunked { served.answer(it).chunked() } else { served.answer(it) });
        for digest in [format!("--sha256 {}", "a".repeat(64)), format!("--sha512 {}", "a".repeat(128))] {
            let mut run = office.start("a", &format!("get {} -o - {digest}", server.url("/f")));
            assert_eq!(run.status(), 6, "{}", run.stderr());
            assert!(run.stdout().len() < length && file.bytes.starts_with(&run.stdout()));
        }
    }
}

#[test]
fn a_neighbours_copy_that_differs_from_the_origin_never_reaches_the_reader() {
    let (office, old) = (Office::new(), noise(SIZE, 1));
    let (new, (server, change)) = (File { etag: old.etag.clone(), ..noise(SIZE, 2) }, changing(&old));
    let holder = office.holder("a", &server.url("/f"));
    change(&new);
    let mut run = get_beside(&office, "b", &holder, &format!("{} -o -", server.url("/f")));
    assert!(run.status() == 0 && run.stdout() == *new.bytes, "{}", run.stderr());
}

#[test]
fn a_file_that_changes_under_the_reader_is_a_failure_and_no_mixture() {
    let (office, old, new) = (Office::new(), noise(SIZE, 1), noise(SIZE, 2));
    let (is_read, first) = (Arc::new(AtomicBool::new(false)), old.clone());
    let has_read = is_read.clone();
    let server = HttpServer::start(move |request| match request.index {
        0 => first.answer(request).cut_after(PIECE + 100),
        _ => wait_for("the reader", || has_read.load(SeqCst).then(|| new.answer(request))),
    });
    let (mut run, mut pipe) = piped(&office, "a", &server.url("/f"));
    let mut given = vec![0; 1000];
    pipe.read_exact(&mut given).unwrap();
    is_read.store(true, SeqCst);
    pipe.read_to_end(&mut given).unwrap();
    assert!(run.status() != 0 && given.len() < SIZE && old.bytes.starts_with(&given));
}

#[test]
fn a_reader_that_leaves_ends_it_quietly() {
    let (office, server) = (Office::new(), HttpServer::serving(noise(SIZE, 1)));
    let (mut run, mut pipe) = piped(&office, "a", &server.url("/f"));
    pipe.read_exact(&mut [0; 10]).unwrap();
    drop(pipe);
    assert!(run.status() == 0 && !run.stderr().contains("error") && !run.stderr().contains("warning"));
}

#[test]
fn a_cache_folder_that_cannot_be_made_does_not_stop_a_stream() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let server = HttpServer::serving(file.clone());
    fs::write(office.home("a/state").join("cache"), "in the way").unwrap();
    let mut run = office.start("a", &format!("get {} -o - --sha256 {}", server.url("/f"), sha256(&file)));
    assert!(run.status() == 0 && run.stdout() == *file.bytes, "{}", run.stderr());
}

#[cfg(unix)]
#[test]
fn a_fifo_gets_each_source_in_turn_and_stays_a_fifo() {
    let (office, files) = (Office::new(), [noise(SIZE, 1), noise(10, 2)]);
    let (fifo, servers) = (office.home("a").join("fifo"), files.clone().map(HttpServer::serving));
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let mut run = office.start("a", &format!("get {} {} -o fifo", servers[0].url("/f"), servers[1].url("/f")));
    assert!(fs::read(&fifo).unwrap() == [&*files[0].bytes, &*files[1].bytes].concat());
    assert!(run.status() == 0 && !fifo.is_file());
}
