use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::{Fault, Subject};

/// Far above any honest answer, and a bound on what a runaway subject makes us hold.
const LONGEST_LINE: u64 = 4 << 20;
/// How long a subject may take to exit by itself once its input is closed.
const GRACE: Duration = Duration::from_millis(500);

/// A program that reads requests on its standard input and writes answers on its standard output.
///
/// After a crash, a hang or a line that is not the answer, it is ended and started afresh.
#[derive(Debug)]
pub struct Process {
    command: Command,
    timeout: Duration,
    running: Option<Running>,
}

/// Each pipe has a thread, since either can block for ever.
#[derive(Debug)]
struct Running {
    child: Child,
    requests: Sender<String>,
    answers: Receiver<Vec<u8>>,
}

impl Process {
    /// Starts `command`, which then has `timeout` for each answer.
    pub fn start(mut command: Command, timeout: Duration) -> io::Result<Self> {
        let running = Some(Running::start(&mut command)?);
        Ok(Self { command, timeout, running })
    }
}

impl Subject for Process {
    fn ask(&mut self, request: &str) -> Result<String, Fault> {
        let running = match self.running.take() {
            Some(running) => running,
            None => Running::start(&mut self.command).map_err(|error| Fault::Start(error.to_string()))?,
        };
        // If the subject has ended, the wait for its answer finds that out.
        let _ = running.requests.send(format!("{request}\n"));
        match running.answers.recv_timeout(self.timeout) {
            Ok(line) => {
                self.running = Some(running);
                Ok(String::from_utf8_lossy(line.trim_ascii()).into_owned())
            }
            Err(RecvTimeoutError::Disconnected) => Err(Fault::Crash(running.stop(GRACE))),
            Err(RecvTimeoutError::Timeout) => {
                running.stop(Duration::ZERO);
                Err(Fault::Hang(self.timeout))
            }
        }
    }

    fn reset(&mut self) {
        self.running.take().map(|running| running.stop(Duration::ZERO));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.running.take().map(|running| running.stop(GRACE));
    }
}

impl Running {
    fn start(command: &mut Command) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let (requests, to_write) = mpsc::channel::<String>();
        thread::spawn(move || to_write.iter().try_for_each(|line| input.write_all(line.as_bytes())));
        let (read, answers) = mpsc::sync_channel(0);
        thread::spawn(move || {
            let mut output = BufReader::new(output);
            loop {
                let mut line = Vec::new();
                let length = output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).unwrap_or(0);
                if length == 0 || read.send(line).is_err() {
                    return;
                }
            }
        });
        Ok(Self { child, requests, answers })
    }

    /// Closes its input, kills it unless it exits within `grace`, and says how it ended.
    fn stop(self, grace: Duration) -> String {
        let Self { mut child, requests, answers: _answers } = self;
        drop(requests);
        let started = Instant::now();
        while started.elapsed() < grace && matches!(child.try_wait(), Ok(None)) {
            thread::sleep(Duration::from_millis(2));
        }
        let _ = child.kill();
        child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}
