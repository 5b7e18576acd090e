//! Busy origins, giving up and the rate limit.

use std::sync::OnceLock;

use super::retry::{MAX_RETRIES, MAX_RETRY_AFTER};
use super::*;

fn busy(retry_after: &str) -> Response {
    Response::new(429).header("Retry-After", retry_after)
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Busy for 20 s, for 30 s by date, and for no stated time.
fn busy_three_times(file: &File) -> HttpServer {
    let file = file.clone();
    HttpServer::start(move |request| match request.index {
        0 => busy("20"),
        1 => busy("Tue, 02 Jan 2024 03:04:35 GMT").header("Date", DATE),
        2 => Response::new(503),
        _ => file.answer(request),
    })
}

#[test]
fn retry_after_is_honoured_in_seconds_and_as_a_date() {
    let file = version(1);
    let server = busy_three_times(&file);
    let origin = origin_of(&server);
    assert_eq!(fetch_exactly(&origin, 0..100, &file).waits, [20_000, 30_000, 400].map(millis));
    assert_eq!(elapsed(&origin), millis(50_400));
}

#[test]
fn a_probe_waits_likewise() {
    let server = busy_three_times(&version(1));
    let origin = origin_of(&server);
    assert_eq!(sample(&origin).unwrap().description.length, Some(LENGTH));
    assert_eq!((elapsed(&origin), server.body_bytes()), (millis(50_400), 3024));
}

#[test]
fn waits_are_bounded_in_length_and_number() {
    for retry_after in ["18446744073709551615", "Fri, 31 Dec 9999 23:59:59 GMT", "0", "-1", "soon", DATE] {
        let server = HttpServer::start(move |_| busy(retry_after));
        let (result, received) = fetch(&origin_of(&server), 0..1, &File::new(*b"x"));
        assert!(matches!(result, Err(Error::Status { status: 429, .. })), "{result:?}");
        assert_eq!(server.requests().len() as u32, 1 + MAX_RETRIES);
        assert_eq!(received.waits.len() as u32, MAX_RETRIES);
        assert!(received.waits.iter().all(|wait| (millis(100)..=MAX_RETRY_AFTER).contains(wait)));
    }
}

#[test]
fn a_pause_holds_back_every_request() {
    let file = version(1);
    let server = first_then(|_| busy("9"), honest(&file));
    let origin = origin_of(&server);
    let mut first = Transfer::range(&origin, 0..1, expect(&file, "/file"), None);
    assert_eq!(block_on(first.next()), Ok(Some(Flow::Waiting(millis(9000)))));
    assert_eq!(elapsed(&origin), Duration::ZERO);
    assert_eq!(fetch_exactly(&origin, 1..2, &file).waits, [millis(9000)]);
}

#[test]
fn a_failing_origin_is_given_up_after_about_fifteen_seconds() {
    let dead = HttpServer::start_over(|_| std::io::empty(), |_| Response::new(200));
    let failing = [502, 520, 524].map(|status| HttpServer::start(move |_| Response::new(status)));
    for server in failing.into_iter().chain([dead]) {
        let origin = origin_of(&server);
        assert!(fetch(&origin, 0..1, &File::new(*b"x")).0.unwrap_err().is_transient());
        assert_eq!(elapsed(&origin), millis(14_300));
    }
}

#[test]
fn slow_failures_use_up_the_same_time() {
    let shared = Arc::new(OnceLock::<Origin>::new());
    let origin = shared.clone();
    let server = HttpServer::start(move |_| {
        block_on(shared.wait().clock().sleep(millis(8000)));
        Response::new(504)
    });
    let origin = origin.get_or_init(|| origin_of(&server));
    assert!(matches!(fetch(origin, 0..1, &File::new(*b"x")).0, Err(Error::Status { status: 504, .. })));
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_silent_connection_is_replaced() {
    let file = version(1);
    let server = first_then(spoiled(&file, |response| response.stall_after(1000)), honest(&file));
    let environment = Environment { patience: millis(1000), ..environment(&[]) };
    let origin = open_in(environment, &server.url("/"), &[]).unwrap();
    fetch_exactly(&origin, 0..2000, &file);
    assert_eq!(sent(&server, "Range").last().unwrap(), "bytes=1000-1999");
}

#[test]
fn the_limit_queues_readers_and_saves_up_little() {
    let limit = RateLimit::new(1000).unwrap();
    assert_eq!(limit.read_size(), 100);
    assert_eq!(limit.charge(100, millis(0)), millis(100));
    assert_eq!(limit.charge(100, millis(0)), millis(200), "a second reader waits behind the first");
    assert_eq!(limit.charge(100, millis(230)), millis(70), "a late wake-up costs nothing");
    assert_eq!(limit.charge(100, millis(60_000)), millis(50), "an idle minute earns 50 ms");

    assert_eq!(RateLimit::new(1).unwrap().read_size(), 1);
    assert_eq!(RateLimit::new(u64::MAX).unwrap().charge(128 * 1024, millis(0)), Duration::from_nanos(1));
    assert!(matches!(RateLimit::new(0), Err(Error::ZeroLimit)));
}

#[test]
fn children_share_the_limit() {
    let file = version(1);
    let server = HttpServer::serving(file.clone());
    let (client, limit) = (Client::new(environment(&[]), Workers::new()), RateLimit::new(20_000).unwrap());
    let origin =
        Origin::new(client.into(), Resource::parse(&server.url("/"), &[]).unwrap(), Some(limit.into())).unwrap();
    fetch_exactly(&origin, 0..400_000, &file);
    fetch_exactly(&origin.child([&b"a"[..]].into_iter()), 400_000..LENGTH, &file);
    assert_eq!(elapsed(&origin), millis(50_000));
}
