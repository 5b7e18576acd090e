//! Running a command so that it cannot tell: its streams and its terminal are ours, and its signals and its end become so.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::process::{self, Command, ExitStatus};

use lanfirst_host::text::printable_path;

use crate::console::console;

/// The statuses that a shell gives.
const NOT_FOUND: i32 = 127;
const NOT_RUNNABLE: i32 = 126;

/// Waits for the command. One that cannot be started is reported, and gives the status to exit with.
pub fn run(words: &[OsString], environment: Vec<(&str, OsString)>) -> Result<ExitStatus, i32> {
    let [program, arguments @ ..] = words else { return Err(NOT_FOUND) };
    let child = Command::new(program).args(arguments).envs(environment).spawn();
    // Only now, so that the child inherits the signals that we were told to ignore, and our limit on open files.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    child.and_then(wait).map_err(|error| {
        console().error(format_args!("cannot run {}: {error}", printable_path(program.as_ref())));
        if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE }
    })
}

/// Ends this process as the child has ended.
pub fn exit_like(status: Result<ExitStatus, i32>) -> ! {
    #[cfg(unix)]
    if let Some(signal) = status.ok().and_then(|status| std::os::unix::process::ExitStatusExt::signal(&status)) {
        // A core file of ours would take the place of the child's.
        let _ = rlimit::setrlimit(rlimit::Resource::CORE, 0, 0);
        let _ = signal_hook::low_level::emulate_default_handler(signal);
        process::exit(128 + signal);
    }
    process::exit(status.map_or_else(|status| status, |status| status.code().unwrap_or(1)))
}

/// Passes on the signals that are sent to us alone. The terminal sends its own to the child as well.
#[cfg(unix)]
fn wait(mut child: process::Child) -> io::Result<ExitStatus> {
    use rustix::process::{Pid, Signal, kill_process};
    use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithRawSiginfo;

    let mut signals =
        SignalsInfo::<WithRawSiginfo>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM])?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for sent in signals.wait().filter(|sent| sent.si_signo != SIGCHLD) {
            // Linux says who has sent it. Elsewhere the keyboard's signals are taken to be the keyboard's.
            let is_typed =
                matches!(sent.si_signo, SIGINT | SIGQUIT) && (!cfg!(target_os = "linux") || sent.si_code > 0);
            if let Some(signal) = Signal::from_named_raw(sent.si_signo).filter(|_| !is_typed) {
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}

/// The console sends Ctrl-C to the child as well.
#[cfg(not(unix))]
fn wait(mut child: process::Child) -> io::Result<ExitStatus> {
    let _ = ctrlc::set_handler(|| {});
    child.wait()
}
