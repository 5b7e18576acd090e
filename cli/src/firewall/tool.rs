//! Running a firewall's own command.

use std::io;
use std::process::{Command, Stdio};

use lanfirst_host::Error;

/// A program and its arguments.
pub type Line = Vec<String>;

/// Gives a command's exit status and stdout, or `None` if it is not installed.
pub(super) type Run<'a> = &'a dyn Fn(&[&str]) -> Option<(i32, String)>;

pub(super) fn run(line: &[&str]) -> Option<(i32, String)> {
    let output = command(line).stdin(Stdio::null()).output().ok()?;
    Some((output.status.code().unwrap_or(-1), String::from_utf8_lossy(&output.stdout).into_owned()))
}

/// On Windows the command itself asks for the rights.
pub fn run_as_administrator(line: &Line) -> Result<(), Error> {
    #[cfg(unix)]
    let sudo = (!rustix::process::geteuid().is_root()).then_some("sudo");
    #[cfg(not(unix))]
    let sudo = None;
    let line: Vec<&str> = sudo.into_iter().chain(line.iter().map(String::as_str)).collect();
    match command(&line).stdout(io::stderr()).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::Other(format!("the rule was not added: {} ended with {status}", line[0]))),
        Err(error) => Err(Error::Other(format!("the rule was not added: cannot run {}: {error}", line[0]))),
    }
}

fn command(line: &[&str]) -> Command {
    let mut command = Command::new(line[0]);
    // The tools translate their output, and Debian leaves them off an ordinary user's path.
    command.args(&line[1..]).env("LC_ALL", "C").env_remove("LANGUAGE");
    if cfg!(unix) {
        let mut path = std::env::var_os("PATH").unwrap_or("/usr/bin".into());
        path.push(":/usr/sbin");
        command.env("PATH", path);
    }
    command
}
