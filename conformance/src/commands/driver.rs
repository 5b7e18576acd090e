//! `lanfirst-conformance driver`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use lanfirst_conformance::driver::{Check, Download, Error, Finding};
use lanfirst_conformance::junit::Case;
use lanfirst_core::invite::Link;
use tempfile::TempDir;

use super::probe::resolve;
use super::report::Reporting;
use crate::Outcome;

/// More than any file that the check shares.
const MAX_OUTPUT: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanfirst-conformance driver serves 'LINK' 127.0.0.1:17500
  lanfirst-conformance driver fetches -- ./my-program get {link} {address}")]
pub struct Args {
    #[command(subcommand)]
    part: Part,
    /// How long the program has for each answer.
    #[arg(long, value_name = "SECONDS", default_value_t = Check::DEFAULT_PATIENCE.as_secs(), global = true)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    patience: u64,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Checks your own running program, which shares a file of a few megabytes.
    Serves {
        /// The file's one-off link.
        link: String,
        /// Where the program accepts links.
        #[arg(value_name = "HOST:PORT")]
        address: String,
    },
    /// Starts your program three times, to fetch a file from a member on 127.0.0.1.
    Fetches {
        /// In its words, {link}, {address} and {port} name the file and the member, and {folder} is a new folder. It
        /// writes the file to {output}, or else to stdout, and exits with 0.
        #[arg(last = true, required = true, value_name = "COMMAND")]
        command: Vec<String>,
    },
}

pub fn main(args: Args) -> Outcome {
    let check = Check::default().patience(Duration::from_secs(args.patience));
    let (part, report) = match &args.part {
        Part::Serves { link, address } => {
            let link: Link = link.parse().map_err(|error| format!("the link: {error}"))?;
            let mut outcome = Err(Error::Connect(io::ErrorKind::AddrNotAvailable.into()));
            for address in resolve(address)? {
                outcome = check.serving(&link, address);
                if !matches!(outcome, Err(Error::Connect(_))) {
                    break;
                }
            }
            ("serves", outcome?)
        }
        Part::Fetches { command } if command.iter().all(|word| !word.contains("{link}")) => {
            return Err("the command must be told what to fetch; put {link} in it".into());
        }
        Part::Fetches { command } => {
            ("fetches", check.fetching(|link, address| Program::start(command, link, address))?)
        }
    };
    let case =
        |it: &Finding| Case::new(part, &format!("{}: {}", it.duty.name(), it.demand), it.verdict.into(), &it.reason);
    let cases: Vec<_> = report.duties.iter().map(case).collect();
    args.reporting.report("driver", &report, &cases, report.breach().is_none())
}

struct Program {
    child: Child,
    folder: TempDir,
    output: &'static str,
}

impl Program {
    fn start(words: &[String], link: &str, address: SocketAddr) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        fs::create_dir(path("folder"))?;
        let values = [
            ("{link}", link.into()),
            ("{address}", address.to_string()),
            ("{port}", address.port().to_string()),
            ("{folder}", path("folder").display().to_string()),
            ("{output}", path("output").display().to_string()),
        ];
        let output = if words.iter().any(|word| word.contains("{output}")) { "output" } else { "stdout" };
        let mut words =
            words.iter().map(|word| values.iter().fold(word.clone(), |word, (name, it)| word.replace(name, it)));
        let mut command = Command::new(words.next().unwrap_or_default());
        command
            .args(words)
            .stdin(Stdio::null())
            .stdout(File::create(path("stdout"))?)
            .stderr(File::create(path("stderr"))?);
        Ok(Self { child: command.spawn()?, folder, output })
    }
}

impl Download for Program {
    fn poll(&mut self) -> Option<Result<Vec<u8>, String>> {
        let status = self.child.try_wait().ok()??;
        if status.success() {
            return Some(read(&self.folder.path().join(self.output)).map_err(|error| format!("no output: {error}")));
        }
        let stderr = read(&self.folder.path().join("stderr")).unwrap_or_default();
        Some(Err(format!("{status}; {}", String::from_utf8_lossy(&stderr).lines().next_back().unwrap_or("no message"))))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(bytes)
}
