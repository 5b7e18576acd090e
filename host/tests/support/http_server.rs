//! A scriptable HTTP/1.1 server on 127.0.0.1, for tests. Include it with `#[path]`.
//!
//! A script is a function from a [`Request`] to a [`Response`]. [`File::answer`] is an honest server's answer, which
//! a script may then spoil: `HttpServer::start(move |request| file.answer(request).cut_after(1000))`.

#![allow(dead_code, reason = "each test suite uses a part")]

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const WRITE_SIZE: usize = 16 * 1024;

/// Unused time that a rate-limited server makes up for, which absorbs late wake-ups.
const RATE_CREDIT: Duration = Duration::from_millis(20);

/// Stops, and closes every connection, when dropped.
pub struct HttpServer {
    address: SocketAddr,
    state: Arc<State>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct State {
    stopped: AtomicBool,
    log: Mutex<Vec<Request>>,
    accepted: AtomicUsize,
    open: Mutex<HashMap<usize, TcpStream>>,
    body_bytes: AtomicU64,
    /// Bytes a second, and when the bytes sent so far are paid for.
    rate: Mutex<Option<(u64, Instant)>>,
}

impl HttpServer {
    /// Serves `file` at every path.
    pub fn serving(file: File) -> Self {
        Self::start(move |request| file.answer(request))
    }

    pub fn start(script: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start_over(|socket| socket, script)
    }

    /// Speaks through whatever `wrap` puts around each socket, such as TLS.
    pub fn start_over<S: Read + Write + Send + 'static>(
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        script: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (state, script) = (Arc::<State>::default(), Arc::new(script));
        let shared = state.clone();
        let acceptor = thread::spawn(move || {
            for socket in listener.incoming().take_while(|_| !shared.stopped.load(SeqCst)).flatten() {
                let _ = socket.set_nodelay(true);
                let id = shared.accepted.fetch_add(1, SeqCst);
                shared.open.lock().unwrap().insert(id, socket.try_clone().unwrap());
                let (stream, state, script) = (wrap(socket), shared.clone(), script.clone());
                thread::spawn(move || {
                    // A client may hang up at any point.
                    let _ = state.converse(stream, &*script);
                    state.open.lock().unwrap().remove(&id);
                });
            }
        });
        Self { address, state, acceptor: Some(acceptor) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The `http://` URL of `path`, which starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// Limits the bodies of all connections together.
    pub fn set_rate(&self, bytes_per_second: Option<u64>) {
        *self.state.rate.lock().unwrap() = bytes_per_second.map(|rate| (rate, Instant::now()));
    }

    /// Body bytes handed to sockets so far, whether or not the client read them.
    pub fn body_bytes(&self) -> u64 {
        self.state.body_bytes.load(SeqCst)
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.log.lock().unwrap().clone()
    }

    /// Connections accepted so far.
    pub fn connections(&self) -> usize {
        self.state.accepted.load(SeqCst)
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        // One more connection wakes the acceptor.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
        for socket in self.state.open.lock().unwrap().values() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }
}

impl State {
    fn converse(&self, stream: impl Read + Write, script: &dyn Fn(&Request) -> Response) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        loop {
            let mut request = Request::read(&mut stream)?;
            {
                let mut log = self.log.lock().unwrap();
                request.index = log.len();
                log.push(request.clone());
            }
            let response = script(&request);
            stream.get_mut().write_all(&response.head())?;
            if request.method != "HEAD" {
                self.send_body(stream.get_mut(), &response)?;
            }
            stream.get_mut().flush()?;
            match response.fault {
                Some((_, Fault::Stall)) => return io::copy(&mut stream, &mut io::sink()).map(drop),
                Some((_, Fault::Cut)) => return Ok(()),
                None if response.framing == Framing::Close => return Ok(()),
                None => {}
            }
        }
    }

    fn send_body(&self, stream: &mut impl Write, response: &Response) -> io::Result<()> {
        let body = &response.source[response.part.clone()];
        let body = &body[..response.fault.map_or(body.len(), |(after, _)| after.min(body.len()))];
        for chunk in body.chunks(WRITE_SIZE) {
            self.pace(chunk.len());
            // Counted first, so that a client which has the bytes also sees the count.
            self.body_bytes.fetch_add(chunk.len() as u64, SeqCst);
            match response.framing {
                Framing::Chunked => {
                    stream.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())?
                }
                Framing::Length | Framing::Close => stream.write_all(chunk)?,
            }
        }
        if response.framing == Framing::Chunked && response.fault.is_none() {
            stream.write_all(b"0\r\n\r\n")?;
        }
        Ok(())
    }

    fn pace(&self, bytes: usize) {
        let now = Instant::now();
        let due = self.rate.lock().unwrap().as_mut().map(|(rate, paid_at)| {
            *paid_at = (now - RATE_CREDIT).max(*paid_at) + Duration::from_secs_f64(bytes as f64 / *rate as f64);
            *paid_at
        });
        thread::sleep(due.unwrap_or(now).saturating_duration_since(now));
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    /// How many requests this server took before this one.
    pub index: usize,
    pub method: String,
    /// The path and query, exactly as sent.
    pub target: String,
    pub headers: Vec<(String, String)>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = stream.lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let [method, target, _version] = first.split(' ').collect::<Vec<_>>()[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mut headers = Vec::new();
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            headers.push((name.to_owned(), value.trim().to_owned()));
        }
        Ok(Self { index: 0, method: method.to_owned(), target: target.to_owned(), headers })
    }
}

/// One version of a file. Clones share the bytes.
#[derive(Clone)]
pub struct File {
    pub bytes: Arc<[u8]>,
    pub etag: Option<String>,
    pub last_modified: Option<String>,
    /// Whether Range is honoured.
    pub ranges: bool,
}

impl File {
    /// A file with Range support, and a strong ETag made from its bytes.
    pub fn new(bytes: impl Into<Arc<[u8]>>) -> Self {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        let bytes = bytes.into();
        let etag = format!("\"{:x}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(&bytes));
        Self { bytes, etag: Some(etag), last_modified: None, ranges: true }
    }

    /// 200, 206, 412 or 416, according to Range, If-Range and If-Match.
    pub fn answer(&self, request: &Request) -> Response {
        if request.header("If-Match").is_some_and(|tag| Some(tag) != self.etag.as_deref()) {
            return Response::new(412);
        }
        let length = self.bytes.len();
        let (mut response, part) = match self.range(request) {
            None => (Response::new(200), 0..length),
            Some(part) if part.is_empty() => {
                (Response::new(416).header("Content-Range", format!("bytes */{length}")), 0..0)
            }
            Some(part) => {
                let range = format!("bytes {}-{}/{length}", part.start, part.end - 1);
                (Response::new(206).header("Content-Range", range), part)
            }
        };
        for (name, value) in [("ETag", &self.etag), ("Last-Modified", &self.last_modified)] {
            response.headers.extend(value.clone().map(|value| (name.to_owned(), value)));
        }
        Response { source: self.bytes.clone(), part, ..response }
    }

    fn range(&self, request: &Request) -> Option<Range<usize>> {
        let validators = [self.etag.as_deref(), self.last_modified.as_deref()];
        let is_current = request.header("If-Range").is_none_or(|validator| validators.contains(&Some(validator)));
        let range = request.header("Range").filter(|_| self.ranges && is_current)?;
        let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
        let end = last.parse::<usize>().map_or(usize::MAX, |last| last.saturating_add(1));
        Some(first.parse().ok()?..end.min(self.bytes.len()))
    }
}

pub struct Response {
    status: u16,
    headers: Vec<(String, String)>,
    source: Arc<[u8]>,
    part: Range<usize>,
    framing: Framing,
    /// What goes wrong, and after how many bytes of the body.
    fault: Option<(usize, Fault)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Framing {
    Length,
    Chunked,
    Close,
}

#[derive(Clone, Copy)]
enum Fault {
    Cut,
    Stall,
}

impl Response {
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), source: Arc::new([]), part: 0..0, framing: Framing::Length, fault: None }
    }

    pub fn redirect(location: impl Into<String>) -> Self {
        Self::new(302).header("Location", location)
    }

    /// Sets a header, in place of any of that name.
    pub fn header(self, name: &str, value: impl Into<String>) -> Self {
        let mut response = self.without(name);
        response.headers.push((name.to_owned(), value.into()));
        response
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        self
    }

    pub fn body(self, bytes: impl Into<Arc<[u8]>>) -> Self {
        let source = bytes.into();
        Self { part: 0..source.len(), source, ..self }
    }

    /// Sends the body in chunks, with no length.
    pub fn chunked(self) -> Self {
        Self { framing: Framing::Chunked, ..self }
    }

    /// Ends the body by closing the connection, with no length.
    pub fn until_close(self) -> Self {
        Self { framing: Framing::Close, ..self }
    }

    /// Closes the connection after this much of the body.
    pub fn cut_after(self, bytes: usize) -> Self {
        Self { fault: Some((bytes, Fault::Cut)), ..self }
    }

    /// Falls silent after this much of the body, until the client hangs up.
    pub fn stall_after(self, bytes: usize) -> Self {
        Self { fault: Some((bytes, Fault::Stall)), ..self }
    }

    fn head(&self) -> Vec<u8> {
        let framing = match self.framing {
            Framing::Length => format!("Content-Length: {}", self.part.len()),
            Framing::Chunked => "Transfer-Encoding: chunked".into(),
            Framing::Close => "Connection: close".into(),
        };
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("HTTP/1.1 {} Scripted\r\n{}{framing}\r\n\r\n", self.status, headers.concat()).into_bytes()
    }
}
