//! One module for each kind of command.

mod cache;
mod firewall;
mod get;
mod group;
mod holdings;
mod inspect;
mod network;
mod offline;
#[cfg(feature = "http")]
mod run;
mod savings;
mod service;
mod share;

use lanfirst_host::Error;

use crate::args::{Command, Options};
use crate::failure::Failure;
use crate::interrupt;

pub fn run(command: Command, options: &Options) -> Result<(), Failure> {
    // Signals belong to the child of `run`.
    #[cfg(feature = "http")]
    if let Command::Run(args) = command {
        run::run(args, options);
    }
    interrupt::watch()?;
    let result = match command {
        Command::Run(_) => Err(Error::Other("this build has no proxy; build it with the `http` feature".into())),
        Command::Group(command) => group::run(command, options),
        Command::Share(args) => share::share(args, options),
        Command::Get(args) => return get::run(*args, options),
        Command::Serve { proxy } => share::serve(proxy, options),
        Command::Cache { limit, clear } => cache::run(limit, clear, options),
        Command::Holdings => holdings::list(options),
        Command::Drop { holding } => holdings::drop(&holding, options),
        Command::Savings { prometheus } => savings::run(prometheus, options),
        Command::Service(command) => service::run(command, options),
        Command::Peers => network::peers(options),
        Command::Status => network::status(options),
        Command::Firewall { fix } => firewall::run(fix, options),
        Command::Partials { clear } => offline::partials(clear, options),
        Command::Inspect { source, name } => inspect::run(source.unwrap_or_default(), name, options),
        Command::AllowedFast(args) => offline::allowed_fast(&args),
        Command::Completions { shell } => offline::completions(shell),
        Command::Man => offline::man(),
    };
    Ok(result?)
}
