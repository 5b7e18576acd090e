//! The `lanfirst-conformance` command. Each subcommand has a module under `commands`.

use std::error::Error;
use std::process::ExitCode;

use clap::Parser;

mod commands {
    pub mod driver;
    pub mod probe;
    pub mod report;
    pub mod run;
    pub mod simulate;
}

/// The exit status of a command that ran, or why it could not run.
type Outcome = Result<ExitCode, Box<dyn Error>>;

/// Tests implementations of BEP 6 and of the lanfirst protocol.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Runs the test vectors against lanfirst's core or another program.
    Run(commands::run::Args),
    /// Plays a peer against your own BitTorrent client, on TCP or on I2P, and judges each rule of BEP 6.
    Probe(commands::probe::Args),
    /// Plays a difficult member against your own program, and names the duty of a driver that it neglects.
    Driver(commands::driver::Args),
    /// Runs whole nodes on a simulated LAN, with faults drawn from seeds.
    Simulate(commands::simulate::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(args) => commands::run::main(args),
        Command::Probe(args) => commands::probe::main(args),
        Command::Driver(args) => commands::driver::main(args),
        Command::Simulate(args) => commands::simulate::main(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(2)
    })
}
