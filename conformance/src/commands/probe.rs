//! `lanfirst-conformance probe`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use lanfirst_conformance::probe::{Error, Probe};
use lanfirst_core::torrent::{MAX_METADATA, Torrent};

use crate::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// Where your client accepts peers.
    #[arg(value_name = "HOST:PORT")]
    address: String,
    /// The torrent that it seeds. A few hundred pieces show the most.
    #[arg(long, value_name = "FILE")]
    torrent: PathBuf,
    /// How long the client has to answer or to close.
    #[arg(long, value_name = "SECONDS", default_value_t = Probe::DEFAULT_PATIENCE.as_secs())]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    patience: u64,
    /// Prints the report as one JSON object.
    #[arg(long)]
    json: bool,
}

pub fn main(args: Args) -> Outcome {
    let in_file = |error: &dyn std::error::Error| format!("{:?}: {error}; name a .torrent file", args.torrent);
    let bytes = read(&args.torrent).map_err(|error| in_file(&error))?;
    let info = Torrent::parse(&bytes).map_err(|error| in_file(&error))?.info();

    // A name may have several addresses, of which the client listens on one.
    let mut outcome = Err(Error::Connect(io::ErrorKind::AddrNotAvailable.into()));
    for address in resolve(&args.address)? {
        eprintln!("Probing {address}; this can take a few minutes.");
        outcome =
            Probe::new(address, info.info_hash(), info.layout()).patience(Duration::from_secs(args.patience)).run();
        if !matches!(outcome, Err(Error::Connect(_))) {
            break;
        }
    }
    let report = outcome?;
    let text = if args.json { serde_json::to_string(&report)? + "\n" } else { report.to_string() };
    io::stdout().write_all(text.as_bytes())?;
    Ok(if report.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Stops just past the limit, which the parser then names.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_METADATA as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn resolve(text: &str) -> Result<impl Iterator<Item = SocketAddr>, String> {
    let text = text.trim_matches(|c: char| c.is_whitespace() || "\"'".contains(c));
    text.to_socket_addrs().map_err(|error| format!("{text:?}: {error}; give HOST:PORT, such as 127.0.0.1:6881"))
}
