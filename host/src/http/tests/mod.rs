//! Tests against real servers on loopback, and what they share. Waits pass on a virtual clock.

mod addresses;
mod nginx;
mod plain;
mod probing;
mod ranges;
mod redirects;
mod routes;
#[path = "../../../tests/support/http_server.rs"]
mod server;
mod tls;
mod waiting;

use ureq::tls::RootCerts;

use self::server::{File, HttpServer, Response};
use super::clock::Clock;
use super::proxy::Proxies;
use super::*;

const LENGTH: u64 = 1_000_000;
const DATE: &str = "Tue, 02 Jan 2024 03:04:05 GMT";

static NEVER: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct VirtualClock(Mutex<Duration>);

impl Clock for VirtualClock {
    fn now(&self) -> Duration {
        *lock(&self.0)
    }

    fn sleep(&self, duration: Duration) {
        *lock(&self.0) += duration;
    }
}

/// An environment whose only variables are these.
fn environment(variables: &[(&str, &str)]) -> Environment {
    let get = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    Environment {
        clock: Arc::new(VirtualClock::default()),
        proxies: Proxies::from_variables(get),
        roots: RootCerts::PlatformVerifier,
        max_silence: PATIENCE,
    }
}

fn loopback() -> Options {
    Options { loopback_only: true, ..Options::default() }
}

fn with_header(name: &str, value: &str) -> Options {
    Options { headers: vec![(name.into(), value.into())], ..loopback() }
}

fn open(url: &str, options: Options) -> Result<Origin, Error> {
    Origin::in_environment(url, options, environment(&[]))
}

fn origin_of(server: &HttpServer) -> Origin {
    open(&server.url("/file"), loopback()).unwrap()
}

fn elapsed(origin: &Origin) -> Duration {
    origin.shared.clock.now()
}

/// A file whose bytes show any slip in offset or version.
fn version(number: u64) -> File {
    let mix = |index: u64| {
        let scattered = (index + (number << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((scattered ^ (scattered >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
    };
    File::new((0..LENGTH).map(mix).collect::<Vec<_>>())
}

fn expect(file: &File) -> Expect {
    Expect { length: file.bytes.len() as u64, validator: file.etag.clone().or(file.last_modified.clone()) }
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

/// All that a sink was told.
#[derive(Default)]
struct Received {
    /// Runs of adjoining bytes, in order of arrival.
    runs: Vec<(u64, Vec<u8>)>,
    ranges_ignored: usize,
    waits: Vec<Duration>,
}

impl Received {
    fn take(&mut self, flow: Flow<'_>) -> ControlFlow<()> {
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
        ControlFlow::Continue(())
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
    let mut received = Received::default();
    (origin.fetch(range, &expect(file), &NEVER, &mut |flow| received.take(flow)), received)
}

fn stream(origin: &Origin) -> (Result<(), Error>, Received) {
    let mut received = Received::default();
    (origin.stream(&NEVER, &mut |flow| received.take(flow)), received)
}

/// Fetches `range`, and checks that exactly that arrives.
#[track_caller]
fn fetch_exactly(origin: &Origin, range: Range<u64>, file: &File) -> Received {
    let (result, received) = fetch(origin, range.clone(), file);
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
