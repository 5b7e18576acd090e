//! The `mio` example trades a file with each runtime, on loopback.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../examples/mio_loop.rs"]
mod example;

use std::time::Duration;
use std::{fs, thread};

use example::Driver;
use lanfirst_core::node::Event;
use lanfirst_host::{Client, Config, Error, Get, Share};

type Start = fn(Config) -> Result<Client, Error>;

/// Three pieces, and more than a socket takes at once.
fn noise() -> Vec<u8> {
    let mut bytes = vec![0; 5_000_001];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn gets_from(start: Start) {
    let (folder, file) = (tempfile::tempdir().unwrap(), noise());
    fs::write(folder.path().join("file"), &file).unwrap();
    let client = start(Config::loopback(folder.path().join("state"))).unwrap();
    let shared = client.share(Share::new(folder.path().join("file"))).unwrap();
    let address = ([127, 0, 0, 1], client.status().port.unwrap()).into();
    assert!(Driver::new().unwrap().get(&shared.link, address).unwrap() == file);
}

fn serves(start: Start) {
    let (folder, file) = (tempfile::tempdir().unwrap(), noise());
    let mut driver = Driver::new().unwrap();
    let link = driver.share("file", file.clone()).unwrap();
    let mut config = Config::loopback(folder.path().join("state"));
    config.peers.push(driver.address().unwrap().to_string());
    thread::spawn(move || while !matches!(driver.next_event().unwrap(), Event::PeerLost { .. }) {});

    let client = start(config).unwrap();
    let download = client.get(Get::new(link).to(folder.path().join("copy"))).unwrap();
    let done = download.wait_timeout(Duration::from_secs(30)).expect("the download ends").unwrap();
    assert!(fs::read(done.path).unwrap() == file);
}

#[test]
fn trades_with_smol() {
    gets_from(lanfirst_smol::start);
    serves(lanfirst_smol::start);
}

#[test]
fn trades_with_std() {
    gets_from(lanfirst_std::start);
    serves(lanfirst_std::start);
}

#[test]
fn is_under_300_lines() {
    assert!(include_str!("../examples/mio_loop.rs").lines().count() < 300);
}
