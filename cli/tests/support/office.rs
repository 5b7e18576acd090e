//! Machines of one group on loopback, each of them a folder in which the command runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use lanfirst_host::Invite;
use serde_json::Value;
use tempfile::TempDir;

pub struct Office {
    folder: TempDir,
    runs: AtomicUsize,
}

/// A running command, which is killed when dropped.
pub struct Run {
    child: Child,
    log: PathBuf,
}

/// The `done` event.
pub struct Done {
    pub path: PathBuf,
    pub lan: usize,
    pub origin: usize,
    pub reason: String,
}

impl Office {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), runs: AtomicUsize::new(0) }
    }

    pub fn home(&self, machine: &str) -> PathBuf {
        let home = self.folder.path().join(machine);
        fs::create_dir_all(&home).unwrap();
        home
    }

    /// Runs a command line, whose words are parted by spaces.
    pub fn start(&self, machine: &str, line: &str) -> Run {
        self.start_with(machine, line, |command| command)
    }

    pub fn start_with(&self, machine: &str, line: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Run {
        let log = self.home("logs").join(self.runs.fetch_add(1, Ordering::Relaxed).to_string());
        let mut command = Command::new(env!("CARGO_BIN_EXE_lanfirst"));
        command.args("--interface lo --port 0 --state-dir state --json -vv".split(' ')).args(line.split(' '));
        command.current_dir(self.home(machine));
        command.env("LANFIRST_GROUP", Invite::new("office", [7; 32]).unwrap().to_string());
        for variable in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
            command.env_remove(variable).env_remove(variable.to_uppercase());
        }
        let output = |extension| File::create(log.with_extension(extension)).unwrap();
        command.stdin(Stdio::null()).stdout(output("out")).stderr(output("err"));
        Run { child: adjust(&mut command).spawn().unwrap(), log }
    }

    /// Gets something and goes on serving it.
    pub fn holder(&self, machine: &str, arguments: &str) -> Run {
        let mut run = self.start(machine, &format!("get --stay {arguments}"));
        run.event("done");
        run
    }

    /// Every file of every machine, and all that the commands have printed.
    pub fn files(&self) -> Vec<PathBuf> {
        files_in(self.folder.path())
    }
}

impl Run {
    pub fn stderr(&self) -> String {
        self.read("err")
    }

    pub fn stdout(&self) -> Vec<u8> {
        fs::read(self.log.with_extension("out")).unwrap()
    }

    /// Its stdout, if that was made a pipe.
    pub fn pipe(&mut self) -> std::process::ChildStdout {
        self.child.stdout.take().unwrap()
    }

    /// Where it accepts links.
    pub fn address(&self) -> String {
        let port = || Some(self.stderr().split_once("on TCP port ")?.1.split_once('\n')?.0.to_owned());
        format!("127.0.0.1:{}", wait_for("a node listens", port))
    }

    pub fn event(&mut self, name: &str) -> Value {
        wait_for(name, || {
            let has_exited = self.child.try_wait().unwrap().is_some();
            let stdout = self.read("out");
            let mut events = stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let event = events.find(|event| event["event"] == name);
            assert!(event.is_some() || !has_exited, "no {name} event:\n{}", self.stderr());
            event
        })
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn status(&mut self) -> i32 {
        wait_for("a command ends", || self.child.try_wait().unwrap()).code().unwrap()
    }

    /// Waits for a `get` to succeed with exactly these bytes.
    #[track_caller]
    pub fn delivers(&mut self, expected: &[u8]) -> Done {
        let event = self.event("done");
        assert_eq!(self.status(), 0);
        let count = |value: &Value| value.as_u64().unwrap() as usize;
        let done = Done {
            path: event["path"].as_str().unwrap().into(),
            lan: count(&event["lan_bytes"]),
            origin: count(&event["origin_bytes"]),
            reason: event["origin_reason"].as_str().unwrap_or_default().into(),
        };
        assert!(fs::read(&done.path).unwrap() == expected, "wrong bytes:\n{}", self.stderr());
        assert_eq!(done.lan + done.origin + count(&event["reused_bytes"]), expected.len());
        let sources = event["sources"].as_array().unwrap();
        assert_eq!(sources.iter().map(|source| count(&source["bytes"])).sum::<usize>(), done.lan + done.origin);
        done
    }

    fn read(&self, extension: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.log.with_extension(extension)).unwrap()).into_owned()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
