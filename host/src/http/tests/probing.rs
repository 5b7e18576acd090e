//! Learning what a file is without taking it.

use super::*;
use crate::http::probe::Probe;

fn probe_with(name: &'static str, value: &'static str) -> Probe {
    let server =
        HttpServer::start(move |_| Response::new(200).body(*b"x").header("Last-Modified", DATE).header(name, value));
    origin_of(&server).probe(&NEVER).unwrap()
}

#[test]
fn h6_each_probe_sees_the_current_version_and_takes_no_body() {
    let (old, new) = (version(1), version(2));
    let server = first_then(honest(&old), honest(&new));
    let origin = origin_of(&server);
    for file in [old, new] {
        assert_eq!(origin.probe(&NEVER), Ok(Probe { length: Some(LENGTH), validator: file.etag, private: false }));
    }
    assert_eq!((server.requests().len(), server.body_bytes()), (2, 0));
}

#[test]
fn h6_a_probe_does_not_trust_where_a_redirect_once_led() {
    let next = File::new(*b"the next release");
    let (old, new) = (HttpServer::serving(version(1)), HttpServer::serving(next.clone()));
    let (old_url, new_url) = (old.url("/1"), new.url("/2"));
    let latest = first_then(move |_| Response::redirect(&old_url), move |_| Response::redirect(&new_url));
    let origin = origin_of(&latest);
    assert_eq!(origin.probe(&NEVER).unwrap().validator, version(1).etag);
    assert_eq!(origin.probe(&NEVER).unwrap().validator, next.etag);
}

#[test]
fn a_download_stays_with_its_mirror_until_that_changes() {
    let other = File { etag: Some("\"other\"".into()), ..version(1) };
    let first = HttpServer::start(|request| version(if request.index < 3 { 1 } else { 2 }).answer(request));
    let second = HttpServer::serving(other.clone());
    let (first_url, second_url) = (first.url("/file"), second.url("/file"));
    let mirrors = first_then(move |_| Response::redirect(&first_url), move |_| Response::redirect(&second_url));
    let origin = origin_of(&mirrors);
    for _ in 0..2 {
        assert_eq!(origin.probe(&NEVER).unwrap().validator, version(1).etag);
    }
    assert_eq!((fetch(&origin, 0..10, &version(1)).0, second.body_bytes()), (Ok(()), 0));
    assert_eq!(origin.probe(&NEVER).unwrap().validator, other.etag);
}

#[test]
fn a_login_page_is_not_a_new_version() {
    let page =
        |_: &server::Request| Response::new(200).body(*b"<p>").header("Content-Type", "Text/HTML; charset=utf-8");
    let server = first_then(honest(&version(1)), page);
    let origin = origin_of(&server);
    origin.probe(&NEVER).unwrap();
    assert!(matches!(origin.probe(&NEVER), Err(Error::BadResponse { .. })));

    let of_page = origin_of(&server);
    (0..2).for_each(|_| assert_eq!(of_page.probe(&NEVER).unwrap().length, Some(3)));
}

#[test]
fn a_date_of_now_names_no_version() {
    assert_eq!(probe_with("Date", DATE).validator, None);
}

#[test]
fn a_refused_range_does_not_make_a_file_empty() {
    let server = HttpServer::start(|_| Response::new(416).header("Content-Range", "bytes */7"));
    assert_eq!(origin_of(&server).probe(&NEVER).unwrap().length, Some(7));
}

#[test]
fn a_refused_or_empty_head_costs_one_byte() {
    let file = version(1);
    for status in [200, 400, 403, 404, 405, 501] {
        let server = first_then(move |_| Response::new(status), honest(&file));
        let probe = origin_of(&server).probe(&NEVER).unwrap();
        assert_eq!((probe.length, &probe.validator), (Some(LENGTH), &file.etag));
        assert_eq!(sent(&server, "Range"), ["-", "bytes=0-0"]);
        assert_eq!(server.body_bytes(), 1);
    }
}

#[test]
fn an_empty_file_has_length_zero() {
    for ranges in [true, false] {
        let server = HttpServer::serving(File { ranges, ..File::new([]) });
        assert_eq!(origin_of(&server).probe(&NEVER).unwrap().length, Some(0));
    }
}

#[test]
fn only_a_strong_etag_goes_before_the_date() {
    for (tag, validator) in [("\"a\"", "\"a\""), ("W/\"a\"", DATE), ("\"\"", DATE), ("", DATE)] {
        assert_eq!(probe_with("ETag", tag).validator.as_deref(), Some(validator));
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
        ("Vary", "accept-encoding, Cookie", true),
        ("Vary", "*", true),
    ] {
        assert_eq!(probe_with(name, value).private, private, "{name}: {value}");
    }
}

#[test]
fn each_refusal_has_its_name_and_is_not_retried() {
    for status in [204, 304, 400, 401, 403, 404, 410] {
        let server = HttpServer::start(move |_| Response::new(status));
        let (origin, host) = (origin_of(&server), server.address().to_string());
        let error = match status {
            401 | 403 => Error::Denied { host, status },
            404 | 410 => Error::NotFound,
            _ => Error::Status { host, status },
        };
        assert_eq!(origin.probe(&NEVER), Err(error.clone()));
        assert_eq!(fetch(&origin, 0..1, &version(1)).0, Err(error));
        assert_eq!(elapsed(&origin), Duration::ZERO);
    }
}

#[test]
fn an_origin_that_hangs_up_is_asked_once_by_head_and_once_by_get() {
    let server = HttpServer::start_over(|_| std::io::empty(), |_| Response::new(200));
    let result = origin_of(&server).probe(&NEVER);
    assert!(matches!(result, Err(Error::Unreachable { .. })), "{result:?}");
    assert_eq!(server.connections(), 2);
}
