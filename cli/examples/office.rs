//! An office on loopback: five machines want one file at once, from an origin on a 100 Mbit/s line.
//!
//! `cargo run --release --example office [FILE]`

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use indicatif::DecimalBytes;
use lanfirst_smol::{Config, Get, State};

const MACHINES: usize = 5;
const SAMPLE_LENGTH: usize = 40_000_000;
const LINE_BYTES_PER_SECOND: f64 = 12_500_000.0;

/// A web server for one file, whose clients share one line.
struct Origin {
    path: PathBuf,
    length: u64,
    sent: AtomicU64,
    line_is_free: Mutex<Instant>,
}

fn main() {
    if let Err(error) = run() {
        eprintln!("error: {error}");
        process::exit(1);
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = env::args_os().nth(1).map_or_else(|| sample(folder.path()), |path| Ok(path.into()))?;
    let metadata = fs::metadata(&path).ok().filter(|found| found.is_file());
    let length = metadata.ok_or_else(|| format!("{path:?} is not a file; name one, or none"))?.len();
    let origin = Arc::new(Origin { path, length, sent: AtomicU64::new(0), line_is_free: Mutex::new(Instant::now()) });
    let url = format!("http://{}/file", origin.clone().start()?);
    println!("{MACHINES} machines each want {} from {url}\n", DecimalBytes(length));

    let invite = State::open(Some(&folder.path().join("state-0")))?.create_group("office")?;
    let (mut clients, mut peers) = (Vec::new(), Vec::new());
    for machine in 0..MACHINES {
        // Loopback has no multicast, so here they are told of each other. On a LAN they need not be.
        let mut config = Config::loopback(folder.path().join(format!("state-{machine}")));
        config.peers.clone_from(&peers);
        let client = if machine % 2 == 0 { lanfirst_smol::start(config) } else { lanfirst_std::start(config) }?;
        client.join(&invite)?;
        peers.extend(client.status().port.map(|port| format!("127.0.0.1:{port}")));
        clients.push(client);
    }

    let started = Instant::now();
    let copy = |machine: usize| folder.path().join(format!("copy-{machine}"));
    let downloads = clients.iter().enumerate().map(|(machine, client)| client.get(Get::new(&url).to(copy(machine))));
    let downloads = downloads.collect::<Result<Vec<_>, _>>()?;
    println!("machine  from neighbours  from the origin");
    for (machine, download) in downloads.iter().enumerate() {
        let done = download.wait()?;
        let [lan, origin] = [done.lan_bytes, done.origin_bytes].map(|bytes| DecimalBytes(bytes).to_string());
        println!("{:>7}  {lan:>15}  {origin:>15}", machine + 1);
    }
    let seconds = started.elapsed().as_secs_f64();

    for machine in 0..MACHINES {
        if !are_equal(&origin.path, &copy(machine))? {
            return Err(format!("the copy on machine {} differs", machine + 1).into());
        }
    }
    let copies = origin.sent.load(Ordering::Relaxed) as f64 / length.max(1) as f64;
    println!("\nAll {MACHINES} copies are exact, after {seconds:.1} s. The origin sent the file {copies:.2} times.");
    Ok(())
}

fn sample(folder: &Path) -> io::Result<PathBuf> {
    let (path, mut bytes) = (folder.join("sample"), vec![0; SAMPLE_LENGTH]);
    fastrand::Rng::new().fill(&mut bytes);
    fs::write(&path, bytes).map(|()| path)
}

fn are_equal(first: &Path, second: &Path) -> io::Result<bool> {
    let mut files = [File::open(first)?, File::open(second)?];
    loop {
        let mut chunks = [Vec::new(), Vec::new()];
        for (file, chunk) in files.iter_mut().zip(&mut chunks) {
            file.take(1 << 20).read_to_end(chunk)?;
        }
        if chunks[0] != chunks[1] || chunks[0].is_empty() {
            return Ok(chunks[0] == chunks[1]);
        }
    }
}

impl Origin {
    fn start(self: Arc<Self>) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let origin = self.clone();
                thread::spawn(move || origin.answer(&stream));
            }
        });
        address
    }

    fn answer(&self, mut stream: &TcpStream) -> io::Result<()> {
        let lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let request: Vec<String> = lines.map(|line| line.to_lowercase()).collect();
        let range = request.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
        let start = range.and_then(|(first, _)| first.parse().ok()).unwrap_or(0).min(self.length);
        let end = range.and_then(|(_, last)| last.parse::<u64>().ok()).map_or(self.length, |last| last + 1);
        let end = end.clamp(start, self.length);
        let status = match range {
            Some(_) if start < end => {
                format!("206 Partial Content\r\nContent-Range: bytes {start}-{}/{}", end - 1, self.length)
            }
            _ => "200 OK".into(),
        };
        let head =
            format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nETag: \"1\"\r\nConnection: close\r\n\r\n", end - start);
        stream.write_all(head.as_bytes())?;
        if request.first().is_some_and(|line| line.starts_with("get ")) {
            let mut file = File::open(&self.path)?;
            file.seek(SeekFrom::Start(start))?;
            let mut body = file.take(end - start);
            while let sent @ 1.. = io::copy(&mut body.by_ref().take(64 << 10), &mut stream)? {
                self.pay_for(sent);
            }
        }
        Ok(())
    }

    fn pay_for(&self, bytes: u64) {
        self.sent.fetch_add(bytes, Ordering::Relaxed);
        let mut free = self.line_is_free.lock().expect("no holder panics");
        // A little credit makes up for waking late.
        let earliest = Instant::now() - Duration::from_millis(5);
        *free = earliest.max(*free) + Duration::from_secs_f64(bytes as f64 / LINE_BYTES_PER_SECOND);
        let wait = free.saturating_duration_since(Instant::now());
        drop(free);
        thread::sleep(wait);
    }
}
