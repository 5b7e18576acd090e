//! `lanfirst-conformance run`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use lanfirst_conformance::junit::{Case, Status};
use lanfirst_conformance::suite::{self, Level, Outcome, Process, Reference, Subject, Vector};
use serde::Serialize;
use serde_json::json;

use super::report::Junit;

/// A list of every vector's ID, with comments, is far shorter.
const LONGEST_LIST: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Run only the vectors whose ID starts with this, such as `bep6/`. May be repeated.
    #[arg(long, value_name = "PREFIX")]
    only: Vec<String>,
    /// Leave out what a specification only recommends.
    #[arg(long)]
    must_only: bool,
    /// A file of the IDs that are expected to fail, one a line; `#` starts a comment.
    #[arg(long, value_name = "FILE")]
    known_failures: Option<PathBuf>,
    /// How long the program has for each answer.
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    timeout: Duration,
    /// Print every vector's result, and not only the failures.
    #[arg(short, long)]
    verbose: bool,
    /// Print one JSON object for each vector, and one with the totals.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    junit: Junit,
    /// The program to test, which speaks JSON lines. Without one, lanfirst's core is tested.
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Default, Serialize)]
struct Totals {
    passed: usize,
    failed: usize,
    known_failures: usize,
    unsupported: usize,
}

pub fn main(args: Args) -> crate::Outcome {
    let chosen = choose(&args)?;
    let known = args.known_failures.as_deref().map(read_known_failures).transpose()?.unwrap_or_default();
    let mut subject = start(&args)?;
    let (mut out, mut totals, mut cases) = (io::stdout().lock(), Totals::default(), Vec::new());
    for vector in chosen {
        let (count, result, detail) = match (vector.run(&mut *subject), known.contains(vector.id())) {
            (Outcome::Passed, false) => (&mut totals.passed, "passed", None),
            (Outcome::Passed, true) => {
                (&mut totals.failed, "failed", Some("it passes now: take it off the known failures".into()))
            }
            (Outcome::Failed(detail), false) => (&mut totals.failed, "failed", Some(detail)),
            (Outcome::Failed(detail), true) => (&mut totals.known_failures, "known_failure", Some(detail)),
            _ => (&mut totals.unsupported, "unsupported", None),
        };
        *count += 1;
        let (id, rule, level) = (vector.id(), vector.rule(), vector.level().to_string());
        cases.push(case(vector, result, detail.as_deref()));
        if args.json {
            writeln!(out, "{}", json!({"id": id, "rule": rule, "level": level, "result": result, "detail": detail}))?;
        } else if let ("failed", Some(detail)) = (result, detail) {
            writeln!(out, "FAILED {id}\n    {} ({level}; {})\n    {detail}", vector.about(), vector.source())?;
        } else if args.verbose {
            writeln!(out, "{result} {id}")?;
        }
    }
    let Totals { passed, failed, known_failures, unsupported } = totals;
    if args.json {
        writeln!(out, "{}", json!({"suite": suite::VERSION, "totals": totals}))?;
    } else {
        let counts =
            format!("{passed} passed, {failed} failed, {known_failures} known failures, {unsupported} unsupported");
        writeln!(out, "suite {}: {counts}", suite::VERSION)?;
    }
    args.junit.write(&format!("suite {}", suite::VERSION), &cases)?;
    if passed == 0 && failed == 0 {
        eprintln!("error: nothing passed; implement at least one of the chosen vectors' operations");
    }
    Ok(if passed > 0 && failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn case(vector: &Vector, result: &str, detail: Option<&str>) -> Case {
    let detail = detail.unwrap_or_default();
    let (status, message) = match result {
        "passed" => (Status::Passed, String::new()),
        "failed" => (Status::Failed, format!("{} {detail}", vector.about())),
        "known_failure" => (Status::Skipped, format!("known failure: {detail}")),
        _ => (Status::Skipped, result.into()),
    };
    Case::new(vector.rule(), vector.id(), status, &message)
}

fn choose(args: &Args) -> Result<Vec<&'static Vector>, String> {
    let prefixes: Vec<_> = args.only.iter().map(|prefix| tidy(prefix)).collect();
    let all = || suite::vectors().iter();
    if let Some(unused) = prefixes.iter().find(|&prefix| !all().any(|vector| vector.id().starts_with(prefix))) {
        return Err(format!("no vector's ID starts with {unused:?}; `run --verbose` lists them all"));
    }
    let is_named = |id: &str| prefixes.is_empty() || prefixes.iter().any(|prefix| id.starts_with(prefix));
    Ok(all().filter(|vector| is_named(vector.id()) && (vector.level() == Level::Must || !args.must_only)).collect())
}

fn start(args: &Args) -> Result<Box<dyn Subject>, String> {
    let Some((program, arguments)) = args.command.split_first() else { return Ok(Box::new(Reference)) };
    let mut command = Command::new(program);
    command.args(arguments);
    let mut process = Process::start(command, args.timeout)
        .map_err(|error| format!("cannot start {program:?}: {error}; check the command after `--`"))?;
    suite::admits_unsupported(&mut process).map_err(|fault| {
        format!(
            "asked for an invented operation, {program:?} {fault}\nIt must answer with one flushed line that has the \
             request's \"seq\" and \"status\":\"unsupported\", and keep other output to stderr."
        )
    })?;
    Ok(Box::new(process))
}

fn read_known_failures(path: &Path) -> Result<BTreeSet<String>, String> {
    let read = || io::read_to_string(io::Read::take(std::fs::File::open(path)?, LONGEST_LIST + 1));
    let text = read().map_err(|error| format!("cannot read the known failures in {path:?}: {error}"))?;
    if text.len() as u64 > LONGEST_LIST {
        return Err(format!("{path:?} is longer than 4 MiB; give a file with one vector's ID a line"));
    }
    let ids = text.lines().map(|line| tidy(line.split_once('#').map_or(line, |(id, _comment)| id)));
    let known = |(line, id): (usize, String)| {
        if suite::vectors().iter().any(|vector| vector.id() == id) {
            return Ok(id);
        }
        Err(format!("{path:?}, line {line}: no vector has the ID {id:?}; correct or remove the line"))
    };
    (1..).zip(ids).filter(|(_, id)| !id.is_empty()).map(known).collect()
}

/// An ID as it was meant, without the byte-order mark, spaces, quotes or capitals around it.
fn tidy(id: &str) -> String {
    id.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'`".contains(c)).to_ascii_lowercase()
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.001..=86400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds from 0.001 to 86400")
}
