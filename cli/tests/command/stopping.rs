//! Downloads that stop early: by a signal, by a crash, or for want of a source.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::http_server::{self, HttpServer};
use crate::machine::{Machine, PIECE, Running, entries, noise, tree, wait_for};
use crate::relay::{PIECES, Stalled};

const RUNTIMES: [&str; 2] = ["smol", "std"];
const NO_SOURCE_LIMIT: Duration = Duration::from_secs(20);
/// Only this stops a shell's loop.
const DEATH_BY_SIGINT: i32 = -2;
const URL_PIECE: usize = 2 << 20;

#[track_caller]
fn interrupt(process: Running, status: i32) {
    let (output, elapsed) = process.signal("INT");
    assert!(elapsed < Duration::from_secs(1), "{elapsed:?}: {output:?}");
    output.exits(status);
}

/// Kills a download of `data.bin` from an origin that stalls, when two of its three pieces are in the journal.
pub fn abandon_url(bob: &Machine) -> (HttpServer, Vec<u8>) {
    let content = noise(3 * URL_PIECE);
    let (file, marker) = (http_server::File::new(content.clone()), bob.state.with_file_name("stall"));
    fs::write(&marker, "").unwrap();
    let is_stalling = marker.clone();
    let origin = HttpServer::start(move |request| match file.answer(request) {
        response if !is_stalling.exists() => response,
        response => {
            let start = request.header("range").and_then(|range| range[6..].split('-').next()?.parse().ok());
            response.stall_after((2 * URL_PIECE + 1000).saturating_sub(start.unwrap_or(0)))
        }
    });
    let fetcher = bob.start(&["get", &origin.url("/data.bin")]);
    let journal = bob.staging("data.bin").join("journal");
    wait_for("two journal entries", || fs::read(&journal).ok().filter(|bytes| bytes.len() == 20 + 2 * 28));
    wait_for("a listing", || bob.run(&["partials", "--json"]).events("partial").pop());
    drop(fetcher);
    fs::remove_file(marker).unwrap();
    (origin, content)
}

fn damage(bob: &Machine, offset: usize) {
    let part = File::options().write(true).open(bob.staging("data.bin").join("content.part")).unwrap();
    part.write_all_at(b"damage", offset as u64 + 100).unwrap();
}

#[test]
fn only_damaged_and_missing_pieces_are_fetched() {
    let Stalled { fetcher, holder, bob, content, alice: _alice } = Stalled::new(&[]);
    drop(fetcher);
    let stored = bob.staged_pieces("data.bin", &content);
    damage(&bob, stored[3] * PIECE);
    let notes = entries(&bob.state.join("partials")).into_iter().chain([bob.staging("data.bin").join("record.json")]);
    notes.for_each(|path| fs::write(path, "").unwrap());

    assert_eq!(bob.get(&holder, &[]).done()["lan_bytes"], (PIECES - stored.len() + 1) * PIECE);
    assert!(bob.read("data.bin") == content);
    assert_eq!(bob.names(), ["data.bin"]);
}

#[test]
fn a_url_keeps_only_what_its_journal_vouches_for() {
    for (keeps_journal, reused) in [(true, URL_PIECE), (false, 0)] {
        let bob = Machine::member();
        let (origin, content) = abandon_url(&bob);
        damage(&bob, 0);
        if !keeps_journal {
            fs::write(bob.staging("data.bin").join("journal"), "").unwrap();
        }
        assert_eq!(bob.run(&["get", &origin.url("/data.bin"), "--json"]).done()["reused_bytes"], reused);
        assert!(bob.read("data.bin") == content);
    }
}

#[test]
fn ctrl_c_leaves_a_download_resumable() {
    for runtime in RUNTIMES {
        let Stalled { fetcher, holder, bob, content, alice: _alice } = Stalled::new(&["--runtime", runtime]);
        interrupt(fetcher, DEATH_BY_SIGINT);
        let stored = bob.staged_pieces("data.bin", &content).len();
        assert!(stored >= 80 && !bob.home.join("data.bin").exists());
        assert_eq!(bob.run(&["partials", "--json"]).event("partial")["running"], false);
        assert_eq!(bob.get(&holder, &[]).done()["reused_bytes"], stored * PIECE);
        assert!(bob.read("data.bin") == content);
    }
}

#[test]
fn ctrl_c_stops_every_command_that_waits() {
    for runtime in RUNTIMES {
        let (alice, origin) = (Machine::member(), HttpServer::serving(http_server::File::new(*b"text")));
        let start = |arguments: &[&str]| alice.start(&[arguments, &["--json", "--runtime", runtime]].concat());
        alice.write("file", "text");
        let url = origin.url("/copy");
        for (arguments, event) in
            [(&["serve"][..], "serving"), (&["share", "file"], "sharing"), (&["get", &url, "--stay"], "done")]
        {
            let mut process = start(arguments);
            process.event(event);
            interrupt(process, 0);
        }

        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let waiting = start(&["get", &format!("http://{}/other", silent.local_addr().unwrap())]);
        let _connection = silent.accept().unwrap();
        interrupt(waiting, DEATH_BY_SIGINT);

        File::create(alice.home.join("huge")).unwrap().set_len(1 << 38).unwrap();
        let mut hashing = start(&["share", "huge", "-v"]);
        wait_for("a start", || hashing.output().stderr.contains("accepts links").then_some(()));
        interrupt(hashing, DEATH_BY_SIGINT);
        assert_eq!(alice.names(), ["copy", "file", "huge"]);
    }
}

#[test]
fn ctrl_c_before_the_first_piece_of_a_rerun_keeps_the_earlier_ones() {
    let Stalled { fetcher, holder, bob, content, alice: _alice } = Stalled::new(&[]);
    drop(fetcher);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let rerun =
        bob.start(&["get", &holder.link, "-o", "data.bin", "--peer", &silent.local_addr().unwrap().to_string()]);
    let _connection = silent.accept().unwrap();
    interrupt(rerun, DEATH_BY_SIGINT);
    assert!(bob.staged_pieces("data.bin", &content).len() >= 80);
}

#[test]
fn a_download_whose_holder_is_gone_ends_and_names_what_is_missing() {
    let Stalled { fetcher, holder, bob, content, alice: _alice } = Stalled::new(&[]);
    drop(holder);
    let gone = Instant::now();
    let error = fetcher.wait().exits(4).says("nobody has the rest").says("resume").event("error");
    assert!(gone.elapsed() < NO_SOURCE_LIMIT);

    let ranges: Vec<[usize; 2]> = serde_json::from_value(error["missing"].clone()).unwrap();
    let is_missing = |piece: &usize| ranges.iter().any(|[start, end]| (*start..*end).contains(&(piece * PIECE)));
    assert!((0..PIECES).filter(|piece| !is_missing(piece)).eq(bob.staged_pieces("data.bin", &content)));
}

#[test]
fn a_download_with_no_source_ends_and_leaves_nothing() {
    let (alice, silent) = (Machine::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    alice.write("file", "text");
    let (link, address) = (alice.share("file").link, silent.local_addr().unwrap().to_string());
    let (url, started) = (format!("http://{address}/file"), Instant::now());
    let cases = [(&["get", &link][..], "no neighbour"), (&["get", &link, "--peer", &address], "no neighbour")];
    let cases = [&cases[..], &[(&["get", &url], &address)]]
        .concat()
        .into_iter()
        .map(|(arguments, reason)| {
            let bob = Machine::new();
            (bob.start(arguments), bob, reason.to_owned())
        })
        .collect::<Vec<_>>();
    for (fetcher, bob, reason) in cases {
        fetcher.wait().exits(3).says(&reason);
        assert!(started.elapsed() < NO_SOURCE_LIMIT);
        assert!(bob.names().is_empty());
    }
}

#[test]
fn partials_are_listed_and_only_abandoned_ones_are_cleared() {
    let Stalled { fetcher, bob, alice: _alice, holder: _holder, .. } = Stalled::new(&["--force"]);
    bob.write("data.bin", "mine");
    wait_for("a listing", || bob.run(&["partials", "--json"]).events("partial").pop());
    let running = bob.run(&["partials", "--clear", "--json"]).ok().event("partial");
    assert_eq!((&running["running"], &running["cleared"]), (&true.into(), &false.into()));
    assert_eq!(running["path"].as_str(), bob.home.join("data.bin").to_str());
    assert_eq!(running["bytes"], PIECES * PIECE);

    drop(fetcher);
    let before = tree(&bob.home);
    assert!(bob.run(&["partials"]).ok().stdout.contains("stopped"));
    assert_eq!(tree(&bob.home), before);
    assert_eq!(bob.run(&["partials", "--clear", "--json"]).ok().event("partial")["cleared"], true);
    assert_eq!((bob.names(), bob.read("data.bin")), (vec!["data.bin".into()], b"mine".into()));
    assert_eq!(bob.run(&["partials"]).ok().says("no unfinished").stdout, "");
}
