//! `lanfirst-conformance probe`.

use std::fs::File;
use std::io::{self, Read};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lanfirst_conformance::junit::Case;
use lanfirst_conformance::probe::{Error, Finding, I2pSession, Probe, Report};
use lanfirst_core::text::unquote;
use lanfirst_core::torrent::{Info, MAX_METADATA, Torrent};
use sha1::{Digest, Sha1};

use super::report::Reporting;
use crate::Outcome;

/// The content is held in memory, and the probe needs only a few megabytes.
const MAX_CONTENT: u64 = 1 << 30;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanfirst-conformance probe 127.0.0.1:6881 --torrent it.torrent
  lanfirst-conformance probe 127.0.0.1:6881 --torrent it.torrent --seed it.bin
  lanfirst-conformance probe NAME.b32.i2p --torrent it.torrent --sam 127.0.0.1:7656")]
pub struct Args {
    /// Where your client accepts peers; with --sam, its name on I2P.
    #[arg(value_name = "HOST:PORT")]
    address: String,
    /// The torrent that it seeds or downloads. A few hundred pieces show the most.
    #[arg(long, value_name = "FILE")]
    torrent: PathBuf,
    /// Play a seed with this content, and judge the client as a downloader.
    #[arg(long, value_name = "FILE")]
    seed: Option<PathBuf>,
    /// Go through the I2P router whose SAM bridge is here.
    #[arg(long, value_name = "HOST:PORT")]
    sam: Option<String>,
    /// An option for the I2P session, such as inbound.length=1. May be repeated.
    #[arg(long, value_name = "KEY=VALUE", requires = "sam", value_parser = option)]
    i2p_option: Vec<(String, String)>,
    /// How long the client has to answer or to close.
    #[arg(long, value_name = "SECONDS", default_value_t = Probe::DEFAULT_PATIENCE.as_secs())]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    patience: u64,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn main(args: Args) -> Outcome {
    let in_file = |error: &dyn std::error::Error| format!("{:?}: {error}; name a .torrent file", args.torrent);
    let bytes = read(&args.torrent, MAX_METADATA as u64).map_err(|error| in_file(&error))?;
    let info = Torrent::parse(&bytes).map_err(|error| in_file(&error))?.info();
    let content = args.seed.as_deref().map(|path| read_content(path, info)).transpose()?;
    if args.sam.is_none() && unquote(&args.address).ends_with(".i2p") {
        return Err("a name on I2P needs a router; add --sam 127.0.0.1:7656".into());
    }

    // A name may have several addresses, of which the client or the bridge listens on one.
    let mut outcome = Err(Error::Connect(io::ErrorKind::AddrNotAvailable.into()));
    for address in resolve(args.sam.as_ref().unwrap_or(&args.address))? {
        outcome = probe(&args, address, info, content.as_deref());
        if !matches!(outcome, Err(Error::Connect(_) | Error::Bridge(_))) {
            break;
        }
    }
    let report = outcome?;
    let case = |it: &Finding| Case::new(&format!("rule-{}", it.rule), it.title, it.verdict.into(), &it.reason);
    let cases: Vec<_> = report.rules.iter().map(case).collect();
    args.reporting.report(&format!("probe of {}", report.client), &report, &cases, report.is_success())
}

/// Tries an address, which is the bridge's if there is one.
fn probe(args: &Args, address: SocketAddr, info: Info<'_>, content: Option<&[u8]>) -> Result<Report, Error> {
    let (info_hash, layout) = (info.info_hash(), info.layout());
    eprintln!("Probing {}{address}; this can take a few minutes.", if args.sam.is_some() { "through " } else { "" });
    let probe = match args.sam {
        Some(_) => Probe::over_i2p(I2pSession::open(address, &args.i2p_option)?, &args.address, info_hash, layout),
        None => Probe::new(address, info_hash, layout),
    };
    let probe = probe.patience(Duration::from_secs(args.patience));
    content.map_or_else(|| probe.run(), |content| probe.run_as_seed(content))
}

/// A client would ban a seed with wrong bytes, and be blamed for that.
fn read_content(path: &Path, info: Info<'_>) -> Result<Vec<u8>, String> {
    let layout = info.layout();
    if layout.length() > MAX_CONTENT {
        return Err("the torrent is larger than the limit of 1 GiB; make one of a few megabytes".into());
    }
    let content = read(path, layout.length()).map_err(|error| format!("{path:?}: {error}; name the torrent's file"))?;
    let hashes = content.chunks(layout.piece_length() as usize).flat_map(Sha1::digest);
    if !hashes.eq(info.piece_hashes().iter().copied()) {
        return Err(format!("{path:?} is not the torrent's content; for a folder, join its files in order"));
    }
    Ok(content)
}

/// Stops just past the limit, so that the excess is noticed.
fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn resolve(text: &str) -> Result<impl Iterator<Item = SocketAddr>, String> {
    let text = unquote(text);
    text.to_socket_addrs().map_err(|error| format!("{text:?}: {error}; give HOST:PORT, such as 127.0.0.1:6881"))
}

fn option(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}
