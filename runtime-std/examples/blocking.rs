//! Shares a file and fetches it, from blocking code. Both clients stay on 127.0.0.1.

use std::error::Error;
use std::fs;

use lanfirst_std::{Config, Get, Share};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    fs::write(path("dataset.bin"), vec![7; 5 << 20])?;

    // On a real LAN, each machine takes `Config::default()`, and they find each other.
    let sharer = lanfirst_std::start(Config::loopback(path("sharer")))?;
    let shared = sharer.share(Share::new(path("dataset.bin")))?;

    let mut config = Config::loopback(path("getter"));
    config.peers.extend(sharer.status().port.map(|port| format!("127.0.0.1:{port}")));
    let getter = lanfirst_std::start(config)?;
    let done = getter.get(Get::new(shared.link).to(path("copy.bin")))?.wait()?;

    println!("{} bytes from the LAN are in {}", done.lan_bytes, done.path.display());
    assert!(fs::read(done.path)? == fs::read(shared.path)?);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
