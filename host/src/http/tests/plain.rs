//! Downloads of whatever is there, and short answers.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use super::*;

/// "hello\n", through `gzip -n`.
const GZIPPED: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xcb\x48\xcd\xc9\xc9\xe7\x02\0\x20\x30\x3a\x36\x06\0\0\0";

fn gzip(response: Response) -> Response {
    response.header("Content-Encoding", "gzip")
}

#[test]
fn an_origin_that_always_gzips_is_saved_as_sent() {
    let file = File::new(GZIPPED);
    let server = HttpServer::start(spoiled(&file, |response| gzip(response).chunked()));
    let origin = origin_of(&server);
    assert_eq!(describe(&origin).unwrap().length, None);
    stream_exactly(&origin, &file);
    assert_eq!(sent(&server, "Accept-Encoding"), ["identity", "identity"]);
}

#[test]
fn an_archive_labelled_as_encoded_stays_an_archive() {
    let file = File::new(GZIPPED);
    let server = HttpServer::start(spoiled(&file, |response| gzip(response).cut_after(10)));
    let origin = origin_of(&server);
    assert_eq!(describe(&origin).unwrap().length, Some(26));
    fetch_exactly(&origin, 0..26, &file);
    stream_exactly(&origin, &file);
}

#[test]
fn a_body_gzipped_on_demand_never_passes_for_the_probed_file() {
    let file = version(1);
    let server = HttpServer::start(spoiled(&file, |response| gzip(response).body(GZIPPED).chunked()));
    let (result, received) = fetch(&origin_of(&server), 0..LENGTH, &file);
    assert_eq!((result, received.runs.len()), (Err(Error::Changed), 0));
}

#[test]
fn a_plain_download_ends_by_length_chunks_or_close() {
    for frame in [|response| response, Response::chunked, Response::until_close] {
        let file = File { etag: None, ..version(1) };
        stream_exactly(&origin_of(&HttpServer::start(spoiled(&file, frame))), &file);
        let (result, received) = stream(&origin_of(&HttpServer::start(move |_| frame(Response::new(200)))));
        assert_eq!((result, received.runs.len()), (Ok(()), 0));
    }
}

#[test]
fn a_cut_is_an_error_when_resuming_is_unsafe() {
    let bare = File { etag: None, ..version(1) };
    let frames = [|response| response, Response::chunked, |response| gzip(response).chunked()];
    for (file, frame) in [&bare, &bare, &version(1)].into_iter().zip(frames) {
        let server = HttpServer::start(spoiled(file, move |response| frame(response).cut_after(400_000)));
        assert_eq!(stream(&origin_of(&server)).0, Err(Error::Cut { received: 400_000 }));
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_cut_is_resumed_by_validator_with_or_without_length_and_ranges() {
    let frames = [|response| response, Response::chunked];
    for ranges in [true, false] {
        let file = File { ranges, ..version(1) };
        for (first, then) in [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(a, b)| (frames[a], frames[b])) {
            let cut = spoiled(&file, move |response| first(response).cut_after(400_000));
            let server = first_then(cut, spoiled(&file, then));
            stream_exactly(&origin_of(&server), &file);
            assert_eq!(server.requests().len(), 2);
        }
    }
}

#[test]
fn a_cut_before_the_first_byte_starts_over_with_whatever_is_there() {
    let new = File::new(*b"another version");
    let server = first_then(spoiled(&version(1), |response| response.cut_after(0)), honest(&new));
    stream_exactly(&origin_of(&server), &new);
}

#[test]
fn a_plain_download_does_not_resume_into_another_version() {
    let old = version(1);
    let shrunk = File { etag: old.etag.clone(), ranges: false, ..File::new(*b"short") };
    let frames = [|response| response, Response::chunked];
    for (new, frame) in [(version(2), frames[0]), (shrunk.clone(), frames[0]), (shrunk, frames[1])] {
        let server = first_then(spoiled(&old, |response| response.chunked().cut_after(1000)), spoiled(&new, frame));
        let (result, received) = stream(&origin_of(&server));
        assert_eq!((result, received.parts_of(&old)), (Err(Error::Changed), vec![(0, 1000)]));
    }
}

#[test]
fn a_reset_is_not_the_end_of_a_body_without_a_length() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = open(&format!("http://{}/", listener.local_addr().unwrap()), &[]).unwrap();
    let server = thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.peek(&mut [0]).unwrap();
        socket.write_all(b"HTTP/1.0 200 OK\r\n\r\nhalf").unwrap();
        socket
    });
    let mut transfer = Transfer::whole(&origin, None);
    assert_eq!(block_on(transfer.next()), Ok(Some(Flow::Data { offset: 0, bytes: &b"half"[..] })));
    // Closing a socket with unread input resets it.
    drop(server.join().unwrap());
    assert_eq!(block_on(transfer.next()), Err(Error::Cut { received: 4 }));
}

#[test]
fn a_short_answer_is_bounded_and_its_query_goes_untouched() {
    let server = HttpServer::start(|request| match request.target.as_str() {
        "/announce?info_hash=%00%ff%2B+" => Response::new(200).body(*b"d8:intervali60ee").chunked(),
        _ => Response::new(404),
    });
    let tracker = open(&server.url("/announce?info_hash=%00%ff%2B+"), &[]).unwrap();
    assert_eq!(get_small(&tracker, 16).unwrap(), b"d8:intervali60ee");
    assert_eq!(get_small(&tracker, 15), Err(Error::TooLarge { limit: 15 }));
    assert!(get_small(&origin_of(&server), 16).unwrap_err().is_not_found());
}
