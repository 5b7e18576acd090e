//! The `lanfirst` command: arguments and presentation.

mod args;
mod commands;
mod console;
mod interrupt;
mod session;
mod values;

use std::process;

use clap::Parser;
use clap::error::ErrorKind;
use lanfirst_host::Error;
use lanfirst_host::text::printable;
use serde_json::json;

use crate::args::Cli;
use crate::console::{Console, console};

fn main() {
    let cli = Cli::try_parse().unwrap_or_else(|error| refuse(&error));
    Console::install(&cli.options);
    let result = interrupt::watch().and_then(|()| commands::run(cli.command, &cli.options));
    let status = result.map_or_else(|error| report(&error), |()| 0);
    interrupt::stop_client();
    // No idle thread is waited for.
    process::exit(status);
}

/// Shows the help that was asked for, or a usage error as one line.
fn refuse(error: &clap::Error) -> ! {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.render().to_string();
    let lines =
        text.lines().map(str::trim).take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let words = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ").replace(" tip:", ";");
    let line = format!("{}; see --help", printable(words.trim_start_matches("error: ")));
    process::exit(report(&Error::BadArgument(line)));
}

/// Says what went wrong and what to do next, and gives the exit status.
fn report(error: &Error) -> i32 {
    let (status, advice) = match error {
        Error::BadArgument(_) => (2, String::new()),
        Error::Exists(path) if path.is_dir() => {
            (2, "; name the result itself with -o, or use --force, which deletes all that is in this folder".into())
        }
        Error::Exists(_) => (2, "; choose another name with -o, or replace it with --force".into()),
        Error::NobodyHasIt(line) if line.contains(';') => (3, String::new()),
        Error::NobodyHasIt(_) => (3, "; check that it is still shared, and try `lanfirst peers`".into()),
        Error::Partial { missing, .. } => {
            let ranges = missing.iter().take(4).map(|range| format!("{}-{}", range.start, range.end.saturating_sub(1)));
            let more =
                if missing.len() > 4 { format!(" and {} more ranges", missing.len() - 4) } else { String::new() };
            let ranges = ranges.collect::<Vec<_>>().join(", ");
            (4, format!("; bytes {ranges}{more} are missing; run the same command again to resume"))
        }
        Error::FileSystem(_) => (5, String::new()),
        Error::WrongHash => (6, "; nothing was kept; check the hash and the source".into()),
        Error::Cancelled => (interrupt::CANCELLED, String::new()),
        _ => (1, String::new()),
    };
    let message = format!("{error}{advice}");
    console().error(&message);
    let mut object = json!({"event": "error", "status": status, "message": message});
    if let Error::Partial { missing, .. } = error {
        object["missing"] = missing.iter().map(|range| json!([range.start, range.end])).collect();
    }
    let _ = console().json(&object);
    status
}
