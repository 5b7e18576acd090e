//! Learning what a file is now.

use lanfirst_core::kad::Version;

use super::*;

fn describe_with(name: &'static str, value: &'static str) -> Description {
    let server =
        HttpServer::start(move |_| Response::new(200).body(*b"x").header("Last-Modified", DATE).header(name, value));
    describe(&origin_of(&server)).unwrap()
}

/// Answers from each of the backends in turn.
fn balanced(tags: &'static [&str]) -> HttpServer {
    let file = version(1);
    HttpServer::start(move |request| {
        File { etag: Some(tags[request.index % tags.len()].into()), ..file.clone() }.answer(request)
    })
}

#[test]
fn the_first_probe_is_the_download() {
    let file = version(1);
    let server = HttpServer::serving(file.clone());
    let origin = origin_of(&server);
    let (found, reply) = block_on(probe::open(&origin)).unwrap();
    let (result, received) = Received::of(Transfer::range(&origin, 0..LENGTH, found.expect(LENGTH), reply));
    assert_eq!((result, received.parts_of(&file), server.requests().len()), (Ok(()), vec![(0, LENGTH)], 1));
}

#[test]
fn samples_are_the_head_the_tail_and_a_place_between() {
    let file = version(1);
    let server = HttpServer::serving(file.clone());
    let samples = sample(&origin_of(&server)).unwrap().samples.unwrap();
    assert!(samples.iter().all(|sample| file.bytes[sample.offset as usize..].starts_with(&sample.bytes)));
    assert!(matches!(samples.iter().map(|sample| sample.offset).collect::<Vec<_>>()[..], [0, 999_000, 1024..=998_000]));
    assert_eq!((server.body_bytes(), server.connections()), (3024, 1));
}

#[test]
fn a_recheck_sees_the_current_version_for_one_byte() {
    let (old, new) = (version(1), version(2));
    let served = [old.clone(), new.clone()];
    let server = HttpServer::start(move |request| served[usize::from(request.index > 4)].answer(request));
    let origin = origin_of(&server);
    let found = sample(&origin).unwrap();
    assert_eq!((recheck(&origin, &found).unwrap().description.validator, server.body_bytes()), (old.etag, 3025));
    assert_eq!(recheck(&origin, &found).unwrap().description.validator, new.etag);
}

#[test]
fn a_probe_does_not_trust_where_a_redirect_once_led() {
    let next = File::new(*b"the next release");
    let (old, new) = (HttpServer::serving(version(1)), HttpServer::serving(next.clone()));
    let (old_url, new_url) = (old.url("/1"), new.url("/2"));
    let latest = first_then(move |_| Response::redirect(&old_url), move |_| Response::redirect(&new_url));
    let origin = origin_of(&latest);
    let found = sample(&origin).unwrap();
    assert_eq!(found.description.validator, version(1).etag.map(|tag| tag + "\nplace /1"));
    assert_eq!(recheck(&origin, &found).unwrap().description.validator, next.etag.map(|tag| tag + "\nplace /2"));
}

#[test]
fn a_download_stays_with_its_mirror_until_that_changes() {
    let other = File { etag: Some("\"other\"".into()), ..version(1) };
    let first = HttpServer::start(|request| version(if request.index < 6 { 1 } else { 2 }).answer(request));
    let second = HttpServer::serving(other.clone());
    let (first_url, second_url) = (first.url("/file"), second.url("/file"));
    let mirrors = first_then(move |_| Response::redirect(&first_url), move |_| Response::redirect(&second_url));
    let origin = origin_of(&mirrors);
    let found = recheck(&origin, &sample(&origin).unwrap()).unwrap();
    assert_eq!(found.description.validator, version(1).etag);
    assert_eq!((fetch(&origin, 0..10, &version(1)).0, second.body_bytes()), (Ok(()), 1));
    assert_eq!(recheck(&origin, &found).unwrap().description.validator, other.etag);
}

#[test]
fn backends_with_etags_of_their_own_settle_on_one_or_on_the_one_that_is_held() {
    let server = balanced(&["\"c\"", "\"a\"", "\"b\""]);
    let origin = origin_of(&server);
    for _ in 0..3 {
        let found = sample(&origin).unwrap();
        assert_eq!(found.description.validator.as_deref(), Some("\"a\""));
        let (result, received) = Received::of(Transfer::range(&origin, 5..500, found.expect(LENGTH), None));
        assert_eq!((result, received.parts_of(&version(1))), (Ok(()), vec![(5, 500)]));
    }
    let content = lanfirst_core::Id::of_version(origin.resource().name(), b"\"b\"", LENGTH);
    let found = block_on(probe::sample(&origin, &[Version { content, length: LENGTH, seen: 0 }])).unwrap().0;
    assert_eq!(found.description.validator.as_deref(), Some("\"b\""));
}

#[test]
fn a_login_page_is_not_a_new_version() {
    let page =
        |_: &server::Request| Response::new(200).body(*b"<p>").header("Content-Type", "Text/HTML; charset=utf-8");
    let server = first_then(honest(&File::new(*b"text")), page);
    let origin = origin_of(&server);
    let found = block_on(probe::open(&origin)).unwrap().0;
    assert!(matches!(recheck(&origin, &found), Err(Error::BadResponse { .. })));

    let of_page = origin_of(&server);
    assert_eq!(recheck(&of_page, &sample(&of_page).unwrap()).unwrap().description.length, Some(3));
}

#[test]
fn a_date_of_now_names_no_version() {
    assert_eq!(describe_with("Date", DATE).validator, None);
}

#[test]
fn a_refused_range_is_followed_by_a_plain_request() {
    let file = version(1);
    for status in [400, 403, 405, 416, 501] {
        let server = first_then(move |_| Response::new(status).header("Content-Range", "bytes */7"), honest(&file));
        let found = sample(&origin_of(&server)).unwrap().description;
        assert_eq!((found.length, &found.validator), (Some(LENGTH), &file.etag));
        assert_eq!(sent(&server, "Range"), ["bytes=0-1023", "-"]);
    }
}

#[test]
fn an_empty_file_has_length_zero() {
    for ranges in [true, false] {
        let server = HttpServer::serving(File { ranges, ..File::new([]) });
        assert_eq!(sample(&origin_of(&server)).unwrap().description.length, Some(0));
    }
}

#[test]
fn only_a_strong_etag_goes_before_the_date() {
    let both = format!("{DATE}\ntag W/\"a\"");
    for (tag, validator) in [("\"a\"", "\"a\""), ("W/\"a\"", &both), ("\"\"", DATE), ("", DATE)] {
        assert_eq!(describe_with("ETag", tag).validator.as_deref(), Some(validator));
    }
}

#[test]
fn private_content_is_recognised() {
    for (name, value, private) in [
        ("Cache-Control", "max-age=0, Private", true),
        ("Cache-Control", "private=\"Set-Cookie\"", true),
        ("Cache-Control", "no-store", true),
        ("Cache-Control", "public, no-cache", false),
        ("Vary", "Accept-Encoding,", false),
        ("Vary", "accept-encoding, Cookie", false),
        ("Vary", "*", true),
    ] {
        assert_eq!(describe_with(name, value).is_private, private, "{name}: {value}");
    }
}

#[test]
fn each_refusal_has_its_status_and_is_not_retried() {
    for status in [204, 304, 400, 401, 403, 404, 410] {
        let server = HttpServer::start(move |_| Response::new(status));
        let (origin, error) = (origin_of(&server), Error::Status { url: server.url("/file"), status });
        assert_eq!(describe(&origin), Err(error.clone()));
        assert_eq!(sample(&origin).unwrap_err(), error);
        assert_eq!(fetch(&origin, 0..1, &version(1)).0, Err(error));
        assert_eq!(elapsed(&origin), Duration::ZERO);
    }
}

#[test]
fn an_origin_that_hangs_up_is_asked_a_bounded_number_of_times() {
    let server = HttpServer::start_over(|_| std::io::empty(), |_| Response::new(200));
    let result = describe(&origin_of(&server));
    assert!(matches!(result, Err(Error::Unreachable { .. })), "{result:?}");
    assert_eq!(server.connections() as u32, 1 + retry::MAX_RETRIES);
}

#[test]
fn other_backends_are_sought_on_new_connections() {
    let server = balanced(&["\"b\"", "\"a\""]);
    sample(&origin_of(&server)).unwrap();
    assert_eq!(server.connections(), 8);
}

#[test]
fn a_path_that_is_signed_anew_each_time_is_no_new_version() {
    let file = version(1);
    let server = HttpServer::start(move |request| match request.target.as_str() {
        "/file" => Response::redirect(format!("/s/{}/file", request.index)),
        _ => file.answer(request),
    });
    let origin = origin_of(&server);
    let found = sample(&origin).unwrap();
    assert_eq!(recheck(&origin, &found).unwrap().description, found.description);
}

#[test]
fn a_body_that_ends_with_its_connection_never_gives_the_length() {
    let file = File { ranges: false, ..version(1) };
    for (frame, length) in [(Response::chunked as fn(_) -> _, Some(7)), (Response::until_close, None)] {
        let server = HttpServer::start(spoiled(&file, frame));
        assert_eq!(sample(&origin_of(&server)).unwrap().with_length(7).description.length, length);
    }
}

#[test]
fn a_head_sample_that_is_cut_is_taken_again() {
    let server = first_then(spoiled(&version(1), |response| response.cut_after(5)), honest(&version(1)));
    assert_eq!(sample(&origin_of(&server)).unwrap().samples.unwrap()[0].bytes, version(1).bytes[..1024]);
}

#[test]
fn a_link_that_works_once_resumes_within_its_one_response() {
    let file = version(1);
    let server = first_then(honest(&file), |_| Response::new(410));
    let origin = origin_of(&server);
    let (found, reply) = block_on(probe::open(&origin)).unwrap();
    let (result, received) = Received::of(Transfer::range(&origin, 500_000..LENGTH, found.expect(LENGTH), reply));
    assert_eq!((result, received.parts_of(&file)), (Ok(()), vec![(500_000, LENGTH)]));
}
