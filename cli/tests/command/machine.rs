//! A working folder with a state folder of its own, and the commands that run in it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use data_encoding::HEXLOWER;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

/// The group `office`, whose secret is 32 sevens.
pub const INVITE: &str = "lanfirst-aedqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqobyha4dqo33gmzuwgzjyjwzmo";
pub const PIECE: usize = 64 << 10;
/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Machine {
    pub home: PathBuf,
    pub state: PathBuf,
    _folder: TempDir,
}

/// It is killed when dropped.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Output {
    /// It is negative for death by a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A running `share`.
pub struct Holder {
    pub process: Running,
    pub sharing: Value,
    pub link: String,
    pub address: String,
}

impl Machine {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("home")).unwrap();
        Self { home: root.join("home"), state: root.join("state"), _folder: folder }
    }

    pub fn member() -> Self {
        let machine = Self::new();
        machine.run(&["group", "join", INVITE]).ok();
        machine
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lanfirst"));
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("LANFIRST_STATE_DIR", &self.state).current_dir(&self.home).args(["--interface", "lo"]);
        if !arguments.contains(&"--port") {
            command.args(["--port", "0"]);
        }
        command.args(arguments);
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::new(&mut self.command(arguments))
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.start(arguments).wait()
    }

    pub fn share(&self, path: &str) -> Holder {
        self.share_with(path, &[])
    }

    pub fn share_with(&self, path: &str, more: &[&str]) -> Holder {
        Holder::new(self.start(&[&["share", path, "--json", "--piece-size", &PIECE.to_string()], more].concat()))
    }

    pub fn get(&self, holder: &Holder, more: &[&str]) -> Output {
        self.run(&[&["get", &holder.link, "--json", "--peer", &holder.address], more].concat())
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        put(&self.home.join(path), bytes);
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.home.join(path)).unwrap()
    }

    /// What is in the working folder, hidden names included.
    pub fn names(&self) -> Vec<String> {
        let names = entries(&self.home).into_iter();
        names.map(|path| path.file_name().unwrap().to_string_lossy().into()).collect()
    }

    /// The staging folder of a download to `name`.
    pub fn staging(&self, name: &str) -> PathBuf {
        self.home.join(format!(".lanfirst-{}", &sha256(name)[..16]))
    }

    /// The pieces of `content` that a download to `name` has stored.
    pub fn staged_pieces(&self, name: &str, content: &[u8]) -> Vec<usize> {
        let staged = fs::read(self.staging(name).join("content.part")).unwrap_or_default();
        let pairs = staged.chunks(PIECE).zip(content.chunks(PIECE)).enumerate();
        pairs.filter(|(_, (staged, wanted))| staged == wanted).map(|(piece, _)| piece).collect()
    }
}

impl Holder {
    pub fn new(mut process: Running) -> Self {
        let sharing = process.event("sharing");
        let (link, address) = (sharing["link"].as_str().unwrap().into(), format!("127.0.0.1:{}", sharing["port"]));
        Self { process, sharing, link, address }
    }
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// What it has printed so far.
    pub fn output(&mut self) -> Output {
        let status =
            self.child.try_wait().unwrap().map(|status| status.code().or(status.signal().map(|it| -it)).unwrap());
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|file| fs::read_to_string(file).unwrap());
        Output { status, stdout, stderr }
    }

    /// Waits for a whole line of stdout that has this in it.
    pub fn line(&mut self, containing: &str) -> String {
        wait_for(containing, || {
            let output = self.output();
            let mut lines = output.stdout.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            let line = lines.find(|line| line.contains(containing)).map(String::from);
            assert!(line.is_some() || output.status.is_none(), "no {containing} in {output:?}");
            line
        })
    }

    pub fn event(&mut self, name: &str) -> Value {
        serde_json::from_str(&self.line(&format!(r#""event":"{name}""#))).unwrap()
    }

    pub fn wait(mut self) -> Output {
        wait_for("an exit", || self.child.try_wait().unwrap());
        self.output()
    }

    /// Sends a signal such as `INT`, and says how long the command went on.
    pub fn signal(self, name: &str) -> (Output, Duration) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let sent = Instant::now();
        (self.wait(), sent.elapsed())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:?}");
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} in {self:?}");
        self
    }

    /// It failed with this status, and with one line that has these words.
    #[track_caller]
    pub fn refuses(self, status: i32, words: &str) -> Self {
        assert!(self.stderr.starts_with("error: ") && self.stderr.lines().count() == 1, "{self:?}");
        self.exits(status).says(words)
    }

    /// Every line of stdout must be an event.
    pub fn events(&self, name: &str) -> Vec<Value> {
        let events = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["event"].as_str().unwrap() == name).collect()
    }

    #[track_caller]
    pub fn event(&self, name: &str) -> Value {
        let mut events = self.events(name);
        assert_eq!(events.len(), 1, "expected one {name} in {self:?}");
        events.remove(0)
    }

    /// The event of a finished `get`, whose counts must add up.
    #[track_caller]
    pub fn done(self) -> Value {
        let done = self.ok().event("done");
        let counts = ["lan_bytes", "origin_bytes", "reused_bytes"].map(|key| done[key].as_u64().unwrap());
        assert_eq!(done["bytes"], counts.iter().sum::<u64>(), "{done}");
        done
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    HEXLOWER.encode(&Sha256::digest(bytes))
}

pub fn put(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// Changes a file in place, and leaves its modification time as it was.
pub fn overwrite_secretly(path: &Path, bytes: &[u8]) {
    use std::os::unix::fs::FileExt;

    let file = File::options().write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(bytes, 0).unwrap();
    file.set_modified(modified).unwrap();
}

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Each path below `root`, with `folder`, a link's text or a file's SHA-256.
pub fn tree(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut pending) = (BTreeMap::new(), entries(root));
    while let Some(path) = pending.pop() {
        let content = match () {
            _ if path.is_symlink() => format!("link to {}", fs::read_link(&path).unwrap().display()),
            _ if path.is_dir() => {
                pending.extend(entries(&path));
                "folder".into()
            }
            _ => sha256(fs::read(&path).unwrap()),
        };
        found.insert(path.strip_prefix(root).unwrap().into(), content);
    }
    found
}
