//! Both runtimes and the `mio` example pass the conformance kit's check for drivers, on loopback.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../examples/mio_loop.rs"]
mod example;

use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{fs, thread};

use example::Driver;
use lanfirst_conformance::driver::{Check, Download, Report};
use lanfirst_conformance::probe::Verdict;
use lanfirst_host::{Client, Config, Error, Get, Share};

type Outcome = Result<Vec<u8>, String>;

/// A download on a thread, which ends by itself once its member has gone.
struct Fetching(Receiver<Outcome>);

impl Fetching {
    fn start(fetch: impl FnOnce() -> Outcome + Send + 'static) -> Self {
        let (sender, outcome) = channel();
        thread::spawn(move || sender.send(fetch()));
        Self(outcome)
    }
}

impl Download for Fetching {
    fn poll(&mut self) -> Option<Outcome> {
        self.0.try_recv().ok()
    }
}

fn noise() -> Vec<u8> {
    let mut bytes = vec![0; 3_000_001];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn check(link: &str, address: SocketAddr, fetch: impl Fn(String, SocketAddr) -> Outcome + Copy + Send + 'static) {
    let passes = |report: Report| assert!(report.duties.iter().all(|it| it.verdict == Verdict::Pass), "{report}");
    let check = Check::default().patience(Duration::from_secs(60));
    passes(check.serving(&link.parse().unwrap(), address).unwrap());
    let start = |link: &str, address| {
        let link = link.to_owned();
        Ok(Fetching::start(move || fetch(link, address)))
    };
    passes(check.fetching(start).unwrap());
}

fn check_runtime(start: fn(Config) -> Result<Client, Error>) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("file"), noise()).unwrap();
    let client = start(Config::loopback(folder.path().join("state"))).unwrap();
    let shared = client.share(Share::new(folder.path().join("file"))).unwrap();
    check(&shared.link, ([127, 0, 0, 1], client.status().port.unwrap()).into(), move |link, peer| {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::loopback(folder.path().join("state"));
        config.peers.push(peer.to_string());
        let client = start(config).unwrap();
        let done = client.get(Get::new(link).to(folder.path().join("copy"))).unwrap().wait();
        Ok(fs::read(done.map_err(|error| error.to_string())?.path).unwrap())
    });
}

#[test]
fn smol_passes() {
    check_runtime(lanfirst_smol::start);
}

#[test]
fn std_passes() {
    check_runtime(lanfirst_std::start);
}

#[test]
fn the_mio_example_passes() {
    let mut driver = Driver::new().unwrap();
    let (link, address) = (driver.share("file", noise()).unwrap(), driver.address().unwrap());
    thread::spawn(move || while driver.next_event().is_ok() {});
    check(&link, address, |link, peer| {
        Driver::new().unwrap().get(&link, peer).map(Vec::from).map_err(|it| it.to_string())
    });
}
