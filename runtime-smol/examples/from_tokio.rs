//! Shares a file and fetches it, from a tokio program. Both clients stay on 127.0.0.1.
//!
//! A client runs on threads of its own, and its futures work on any executor. The few calls that
//! block go to `spawn_blocking`.

use std::error::Error;
use std::fs;
use std::time::Duration;

use lanfirst_smol::{Config, Get, Share};
use tokio::task::spawn_blocking;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    fs::write(path("dataset.bin"), vec![7; 5 << 20])?;

    // On a real LAN, each machine takes `Config::default()`, and they find each other.
    let (config, share) = (Config::loopback(path("sharer")), Share::new(path("dataset.bin")));
    let sharer = spawn_blocking(|| lanfirst_smol::start(config)).await??;
    let client = sharer.clone();
    let shared = spawn_blocking(move || client.share(share)).await??;

    let mut config = Config::loopback(path("getter"));
    config.peers.extend(sharer.status().port.map(|port| format!("127.0.0.1:{port}")));
    let getter = spawn_blocking(|| lanfirst_smol::start(config)).await??;
    let download = getter.get(Get::new(shared.link).to(path("copy.bin")))?;

    // Dropping the future does not cancel the download.
    let finished = tokio::time::timeout(Duration::from_secs(30), download.finished()).await;
    let done = finished.inspect_err(|_| download.cancel())??;

    println!("{} bytes from the LAN are in {}", done.lan_bytes, done.path.display());
    assert!(fs::read(done.path)? == fs::read(shared.path)?);
    Ok(spawn_blocking(move || [getter, sharer].iter().for_each(|client| client.stop())).await?)
}

#[test]
fn runs() {
    main().unwrap();
}
