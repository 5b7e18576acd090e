//! Parts of a known version: cuts, ignored ranges, wrong answers and changed files.

use super::*;

#[test]
fn ranges_share_one_connection_and_take_nothing_extra() {
    let file = version(1);
    let server = HttpServer::serving(file.clone());
    let origin = origin_of(&server);
    fetch_exactly(&origin, 10..300_000, &file);
    fetch_exactly(&origin, 999_999..LENGTH, &file);
    fetch_exactly(&origin, 0..LENGTH, &file);

    let tag = file.etag.as_deref().unwrap();
    assert_eq!(sent(&server, "Range"), ["bytes=10-299999", "bytes=999999-999999", "-"]);
    assert_eq!(sent(&server, "If-Range"), [tag, tag, "-"]);
    assert_eq!((server.connections(), server.body_bytes()), (1, 299_990 + 1 + LENGTH));
}

#[test]
fn a_range_with_no_bytes_of_the_file_asks_nothing() {
    let file = version(1);
    let server = HttpServer::serving(file.clone());
    for range in [5..5, LENGTH..u64::MAX] {
        assert_eq!(fetch(&origin_of(&server), range, &file).0, Ok(()));
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn every_cut_resumes_at_the_exact_byte() {
    let file = version(1);
    for frame in [|response| response, Response::chunked, Response::until_close] {
        let server = HttpServer::start(spoiled(&file, move |response| frame(response).cut_after(33_333)));
        let received = fetch_exactly(&origin_of(&server), 7..900_000, &file);
        assert_eq!((server.body_bytes(), received.ranges_ignored), (899_993, 0));
        assert_eq!(server.requests().len(), 28, "progress resets the count of retries");
    }
}

#[test]
fn a_retry_answered_by_200_skips_what_was_delivered() {
    let file = File { ranges: false, ..version(1) };
    let server = first_then(spoiled(&file, |response| response.cut_after(400_000)), honest(&file));
    let received = fetch_exactly(&origin_of(&server), 0..LENGTH, &file);
    assert_eq!(received.ranges_ignored, 1);
    assert_eq!(sent(&server, "Range"), ["-", "bytes=400000-999999"]);
}

#[test]
fn an_ignored_range_brings_the_rest_of_the_file_in_one_pass() {
    let file = version(1);
    let rangeless = File { ranges: false, ..file.clone() };
    let server = first_then(spoiled(&file, |response| response.cut_after(1000)), honest(&rangeless));
    let (result, received) = fetch(&origin_of(&server), 500_000..600_000, &file);
    assert_eq!(result, Ok(()));
    assert_eq!(received.parts_of(&file), [(500_000, 501_000), (0, 500_000), (501_000, LENGTH)]);
    assert_eq!((received.ranges_ignored, server.body_bytes()), (1, 1000 + LENGTH));
}

#[test]
fn ignored_ranges_are_reported_once_however_often_the_body_is_cut() {
    let file = File { ranges: false, ..version(1) };
    let served = file.clone();
    let server = HttpServer::start(move |request| served.answer(request).cut_after(300_000 * (request.index + 1)));
    let (result, received) = fetch(&origin_of(&server), 500..600, &file);
    assert_eq!((result, received.ranges_ignored), (Ok(()), 1));
    assert_eq!(received.parts_of(&file), [(0, LENGTH)]);
}

#[test]
fn skipping_the_same_bytes_again_is_not_progress() {
    let file = File { ranges: false, ..version(1) };
    let server = HttpServer::start(spoiled(&file, |response| response.cut_after(400_000)));
    let (result, received) = fetch(&origin_of(&server), 0..LENGTH, &file);
    assert!(matches!(result, Err(Error::Unreachable { .. })), "{result:?}");
    assert_eq!(received.parts_of(&file), [(0, 400_000)]);
    assert_eq!(server.requests().len() as u32, 1 + retry::MAX_RETRIES);
}

#[test]
fn a_wrong_content_range_delivers_nothing() {
    let file = version(1);
    let wrong = [
        "bytes 101-200/1000000",
        "bytes 0-99/1000000",
        "bytes 100-198/1000000",
        "bytes 199-100/1000000",
        "bytes 100-199/150",
        "bytes 0-18446744073709551615/*",
        "lines 100-199/1000000",
        "",
    ];
    for range in wrong {
        let server = HttpServer::start(spoiled(&file, move |response| response.header("Content-Range", range)));
        let (result, received) = fetch(&origin_of(&server), 100..200, &file);
        assert!(matches!(result, Err(Error::BadResponse { .. })), "{range}: {result:?}");
        assert!(received.runs.is_empty());
    }
}

#[test]
fn parts_rounded_to_the_servers_own_blocks_are_trimmed_and_joined() {
    let file = version(1);
    let served = file.clone();
    let server = HttpServer::start(move |request| {
        let first: u64 = request.header("Range").unwrap()[6..].split('-').next().unwrap().parse().unwrap();
        let block = first / 65_536 * 65_536;
        let headers = vec![("Range".into(), format!("bytes={block}-{}", block + 65_535))];
        served.answer(&server::Request { headers, ..request.clone() })
    });
    fetch_exactly(&origin_of(&server), 70_000..200_000, &file);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn two_versions_are_never_mixed() {
    let tagged = |number| version(number);
    let dated = |number| File {
        etag: None,
        last_modified: Some(DATE.replace(":05", &format!(":0{number}"))),
        ..version(number)
    };
    let unquoted = |number| File { etag: Some(format!("v{number}")), ..version(number) };
    let bare = |number| File { etag: None, ..File::new(&version(number).bytes[number as usize..]) };
    let weak =
        |number| File { etag: Some(format!("W/\"{number}\"")), last_modified: Some(DATE.into()), ..version(number) };
    let untagged = File { etag: None, ..version(2) };
    let pairs = [
        (tagged(1), tagged(2)),
        (dated(1), dated(2)),
        (unquoted(1), unquoted(2)),
        (bare(1), bare(2)),
        (weak(1), weak(2)),
        (unquoted(1), untagged),
        (tagged(1), File { etag: tagged(1).etag, ..File::new(*b"now too short for the range") }),
    ];
    for (old, new) in pairs {
        for heeds_if_range in [true, false] {
            let new = new.clone();
            let server = first_then(spoiled(&old, |response| response.cut_after(400_000)), move |request| {
                let mut request = request.clone();
                request.headers.retain(|(name, _)| heeds_if_range || !name.eq_ignore_ascii_case("If-Range"));
                new.answer(&request)
            });
            let (result, received) = fetch(&origin_of(&server), 0..900_000, &old);
            assert_eq!((result, received.ranges_ignored), (Err(Error::Changed), 0));
            assert_eq!(received.parts_of(&old), [(0, 400_000)]);
        }
    }
}

#[test]
fn a_change_between_probe_and_fetch_delivers_nothing() {
    for new in [version(2), File { etag: None, ..version(2) }] {
        let server = HttpServer::serving(new);
        let (result, received) = fetch(&origin_of(&server), 0..LENGTH, &version(1));
        assert_eq!((result, received.runs.len()), (Err(Error::Changed), 0));
    }
}

#[test]
fn a_body_of_unstated_length_is_not_completed_unless_it_ends_as_expected() {
    let file = File { etag: None, ..version(1) };
    let server = HttpServer::start(spoiled(&file, Response::chunked));
    // The second length is where a chunk ends.
    for length in [LENGTH - 1, 16_384, LENGTH + 1] {
        let expect = Expect { length, version: None, has_backends: false };
        let (result, received) = Received::of(Transfer::range(&origin_of(&server), 0..length, expect, None));
        assert_eq!(result, Err(Error::Changed));
        assert!(received.parts_of(&file).iter().all(|&(_, end)| end < length));
    }
}

#[test]
fn an_unchanged_file_resumes_by_any_kind_of_validator() {
    let dated = File { etag: None, last_modified: Some(DATE.into()), ..version(1) };
    let unquoted = File { etag: Some("v1".into()), ..version(1) };
    for (file, if_range) in [(dated, DATE), (unquoted, "-")] {
        let terse = spoiled(&file, |response| response.without("Last-Modified"));
        let server = first_then(spoiled(&file, |response| response.cut_after(9)), terse);
        fetch_exactly(&origin_of(&server), 0..LENGTH, &file);
        assert_eq!(sent(&server, "If-Range"), ["-", if_range]);
    }
}
