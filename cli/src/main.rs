//! The `lanfirst` command: arguments and presentation.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod arenas;
mod args;
#[cfg(feature = "http")]
mod child;
mod commands;
mod console;
mod failure;
mod firewall;
mod interrupt;
mod neighbours;
mod progress;
mod service;
mod session;
mod settings;
mod text;
mod values;

use std::process;

use clap::Parser;
use clap::error::ErrorKind;
use lanfirst_host::Error;
use lanfirst_host::text::printable;

use crate::args::Cli;
use crate::console::Console;
use crate::failure::Failure;

fn main() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    arenas::limit();
    let cli = Cli::try_parse().unwrap_or_else(|error| refuse(&error));
    Console::install(&cli.options);
    let result = commands::run(cli.command, &cli.options);
    let status = result.map_or_else(|failure| failure.report(), |()| 0);
    interrupt::stop_client();
    // No idle thread is waited for.
    interrupt::exit(status);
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
    process::exit(Failure::from(Error::BadArgument(line)).report());
}
