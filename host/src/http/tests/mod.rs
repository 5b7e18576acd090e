//! Tests against real servers on loopback, and what they share. Waits pass on a virtual clock.

mod framing;
mod nginx;
mod plain;
mod probing;
mod ranges;
mod redirects;
mod routes;
#[path = "../../../tests/support/http_server.rs"]
mod server;
mod waiting;

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_lite::future::block_on;
use lanfirst_core::origin::{Description, Head, Hop, Resource, Validator};

use self::server::{File, HttpServer, Response};
use super::client::Environment;
use super::clock::Clock;
use super::proxy::Proxies;
use super::*;
use crate::workers::Workers;

const LENGTH: u64 = 1_000_000;
const DATE: &str = "Tue, 02 Jan 2024 03:04:05 GMT";

/// An environment that keeps to loopback, and whose only variables are these.
fn environment(variables: &[(&str, &str)]) -> Environment {
    let get = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    let (clock, proxies) = (Clock::Virtual(Mutex::default()), Proxies::from_variables(get));
    Environment { clock, proxies, ..Environment::of_process(None, true) }
}

fn open_in(environment: Environment, url: &str, headers: &[(&str, &str)]) -> Result<Origin, Error> {
    let headers: Vec<_> = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Origin::new(Arc::new(Client::new(environment, Workers::new())), Resource::parse(url, &headers)?, None)
}

fn open(url: &str, headers: &[(&str, &str)]) -> Result<Origin, Error> {
    open_in(environment(&[]), url, headers)
}

fn origin_of(server: &HttpServer) -> Origin {
    open(&server.url("/file"), &[]).unwrap()
}

fn elapsed(origin: &Origin) -> Duration {
    origin.clock().now()
}

/// What a plain GET finds.
fn describe(origin: &Origin) -> Result<Description, Error> {
    Ok(block_on(probe::open(origin))?.0.description)
}

fn sample(origin: &Origin) -> Result<Finding, Error> {
    Ok(block_on(probe::sample(origin, &[]))?.0)
}

fn recheck(origin: &Origin, earlier: &Finding) -> Result<Finding, Error> {
    Ok(block_on(probe::recheck(origin, earlier.clone()))?.0)
}

fn get_small(origin: &Origin, limit: usize) -> Result<Vec<u8>, Error> {
    block_on(origin.get_small(limit))
}

/// A file whose bytes show any slip in offset or version.
fn version(number: u64) -> File {
    let mix = |index: u64| {
        let scattered = (index + (number << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((scattered ^ (scattered >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
    };
    File::new((0..LENGTH).map(mix).collect::<Vec<_>>())
}

/// The version that `file` is, as if it had been found at `path`.
fn expect(file: &File, path: &str) -> Expect {
    let fields = [("ETag", &file.etag), ("Last-Modified", &file.last_modified)];
    let head = Head::new(200, fields.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    let hop = Hop::new(format!("http://127.0.0.1{path}").parse().unwrap(), head);
    Expect {
        length: file.bytes.len() as u64,
        version: Validator::of(&hop.head).map(|it| (it, hop)),
        has_backends: false,
    }
}

/// Answers the first request with `first`, and all others with `rest`.
fn first_then(
    first: impl Fn(&server::Request) -> Response + Send + Sync + 'static,
    rest: impl Fn(&server::Request) -> Response + Send + Sync + 'static,
) -> HttpServer {
    HttpServer::start(move |request| if request.index == 0 { first(request) } else { rest(request) })
}

fn honest(file: &File) -> impl Fn(&server::Request) -> Response + Send + Sync + use<> {
    let file = file.clone();
    move |request| file.answer(request)
}

fn spoiled<F>(file: &File, spoil: F) -> impl Fn(&server::Request) -> Response + Send + Sync + use<F>
where
    F: Fn(Response) -> Response + Send + Sync,
{
    let file = file.clone();
    move |request| spoil(file.answer(request))
}

/// One header of every request so far, or `-` where it was absent.
fn sent(server: &HttpServer, name: &str) -> Vec<String> {
    server.requests().iter().map(|request| request.header(name).unwrap_or("-").to_owned()).collect()
}

fn targets(server: &HttpServer) -> Vec<String> {
    server.requests().into_iter().map(|request| request.target).collect()
}

/// All that a transfer gave.
#[derive(Default)]
struct Received {
    /// Runs of adjoining bytes, in order of arrival.
    runs: Vec<(u64, Vec<u8>)>,
    ranges_ignored: usize,
    waits: Vec<Duration>,
}

impl Received {
    fn of(mut transfer: Transfer<'_>) -> (Result<(), Error>, Self) {
        let mut received = Self::default();
        loop {
            match block_on(transfer.next()) {
                Ok(Some(flow)) => received.take(flow),
                ended => return (ended.map(drop), received),
            }
        }
    }

    fn take(&mut self, flow: Flow<&[u8]>) {
        match flow {
            Flow::Data { offset, bytes } => {
                assert!((1..=128 * 1024).contains(&bytes.len()));
                match self.runs.last_mut() {
                    Some((start, run)) if *start + run.len() as u64 == offset => run.extend(bytes),
                    _ => self.runs.push((offset, bytes.to_vec())),
                }
            }
            Flow::RangesIgnored => self.ranges_ignored += 1,
            Flow::Waiting(wait) => self.waits.push(wait),
        }
    }

    /// The start and end of each run, after checking that its bytes are those of `file`.
    #[track_caller]
    fn parts_of(&self, file: &File) -> Vec<(u64, u64)> {
        for (start, run) in &self.runs {
            assert!(file.bytes[*start as usize..].starts_with(run), "wrong bytes in the run at {start}");
        }
        self.runs.iter().map(|(start, run)| (*start, start + run.len() as u64)).collect()
    }
}

fn fetch(origin: &Origin, range: Range<u64>, file: &File) -> (Result<(), Error>, Received) {
    fetch_at(origin, origin.resource().url().path(), range, file)
}

/// For an origin whose redirects lead to `path`.
fn fetch_at(origin: &Origin, path: &str, range: Range<u64>, file: &File) -> (Result<(), Error>, Received) {
    Received::of(Transfer::range(origin, range, expect(file, path), None))
}

fn stream(origin: &Origin) -> (Result<(), Error>, Received) {
    Received::of(Transfer::whole(origin, None))
}

/// Fetches `range`, and checks that exactly that arrives.
#[track_caller]
fn fetch_exactly(origin: &Origin, range: Range<u64>, file: &File) -> Received {
    fetch_exactly_at(origin, origin.resource().url().path(), range, file)
}

#[track_caller]
fn fetch_exactly_at(origin: &Origin, path: &str, range: Range<u64>, file: &File) -> Received {
    let (result, received) = fetch_at(origin, path, range.clone(), file);
    assert_eq!(result, Ok(()));
    assert_eq!(received.parts_of(file), [(range.start, range.end)]);
    received
}

#[track_caller]
fn stream_exactly(origin: &Origin, file: &File) {
    let (result, received) = stream(origin);
    assert_eq!(result, Ok(()));
    assert_eq!(received.parts_of(file), [(0, file.bytes.len() as u64)]);
    assert_eq!(received.ranges_ignored, 0);
}
