//! One module for each kind of command.

mod cache;
mod firewall;
mod get;
mod group;
mod network;
mod offline;
mod share;

use crate::args::{Command, Options};
use crate::failure::Failure;

pub fn run(command: Command, options: &Options) -> Result<(), Failure> {
    let result = match command {
        Command::Group(command) => group::run(command, options),
        Command::Share(args) => share::share(args, options),
        Command::Get(args) => return get::run(*args, options),
        Command::Serve => share::serve(options),
        Command::Cache { limit, clear } => cache::run(limit, clear, options),
        Command::Peers => network::peers(options),
        Command::Status => network::status(options),
        Command::Firewall { fix } => firewall::run(fix, options),
        Command::Partials { clear } => offline::partials(clear, options),
        Command::Inspect { file } => offline::inspect(&file),
        Command::AllowedFast(args) => offline::allowed_fast(&args),
        Command::Completions { shell } => offline::completions(shell),
        Command::Man => offline::man(),
    };
    Ok(result?)
}
