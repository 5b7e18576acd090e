//! HTTP/1.1 messages as a relay needs them (RFC 9112): heads that keep their bytes, and bodies that keep their framing.

use std::io::{self, ErrorKind};
use std::time::Duration;

use async_io::Timer;
use futures_lite::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, FutureExt};
use httparse::{ParserConfig, Status};
use lanfirst_core::origin::{Head, Url};

const MAX_HEAD: usize = 256 << 10;
const TLS_HANDSHAKE: u8 = 22;
/// Programs have their own patience. This only frees what they have forgotten.
pub const MAX_SILENCE: Duration = Duration::from_secs(3600);
/// They are meant for us, and not for the origin.
const PROXY_FIELDS: [&str; 2] = ["proxy-authorization", "proxy-connection"];

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// For CONNECT, an `https` URL of the host and the port.
    pub url: Url,
    /// The path and the query as they were sent, which a signature may cover.
    pub target: String,
    /// Whether it named its server in its first line, as a request to a proxy does.
    pub is_absolute: bool,
    is_old: bool,
    fields: Vec<(String, Vec<u8>)>,
}

pub struct Response {
    pub bytes: Vec<u8>,
    pub head: Head,
    is_old: bool,
}

/// How a body ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

/// Is shown a body's bytes without their framing. It hears of the end before the far side can.
pub trait Witness: Send {
    fn see(&mut self, _bytes: &[u8]) {}
    fn end(&mut self) {}
}

impl Witness for () {}

impl Request {
    /// A request with only a path is for `server`. `None` means that the connection has ended in good order.
    pub async fn read(from: &mut (impl AsyncBufRead + Unpin), server: &Url) -> io::Result<Option<Self>> {
        read_head(from).await?.map(|bytes| Self::parse(&bytes, server).ok_or_else(|| invalid("a request"))).transpose()
    }

    pub fn parse(bytes: &[u8], server: &Url) -> Option<Self> {
        let mut fields = room_for_fields(bytes);
        let mut parsed = httparse::Request::new(&mut fields);
        let (Status::Complete(_), method, sent) = (parsed.parse(bytes).ok()?, parsed.method?, parsed.path?) else {
            return None;
        };
        let (url, target) = match sent.split_once("://").filter(|_| !sent.starts_with('/')) {
            _ if method == "CONNECT" => (format!("https://{sent}"), ""),
            Some((_, rest)) => (sent.to_owned(), rest.find('/').map_or("/", |path| &rest[path..])),
            None => (server.origin().ascii_serialization() + if sent.starts_with('/') { sent } else { "/" }, sent),
        };
        let request = Self {
            method: method.into(),
            url: Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?,
            target: target.into(),
            is_absolute: sent != target,
            is_old: parsed.version == Some(0),
            fields: parsed.headers.iter().map(|field| (field.name.into(), field.value.into())).collect(),
        };
        request.framing().map(|_| request)
    }

    /// A request of our own.
    pub fn new(method: &str, url: Url) -> Self {
        let target = url.query().map_or(url.path().into(), |query| format!("{}?{query}", url.path()));
        let host = url.port().map_or(String::new(), |port| format!(":{port}"));
        let fields = vec![("Host".into(), (url.host_str().unwrap_or_default().to_owned() + &host).into())];
        Self { method: method.into(), url, target, is_absolute: false, is_old: false, fields }
    }

    /// The first value of a field, or nothing.
    pub fn field(&self, name: &str) -> &str {
        self.fields().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value.trim())
    }

    /// All the values of a field, as one.
    pub fn list(&self, name: &str) -> String {
        self.head().items(name).collect::<Vec<_>>().join(", ")
    }

    pub fn set_field(&mut self, name: &str, value: &str) {
        self.fields.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        self.fields.push((name.into(), value.into()));
    }

    /// Whether its User-Agent begins with one of these, in any letter case.
    pub fn is_from(&self, agents: &[&str]) -> bool {
        let agent = self.field("user-agent");
        agents.iter().any(|start| agent.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)))
    }

    /// The fields that say who is asking.
    pub fn credentials(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_credential = |name: &str| {
            let name = name.to_ascii_lowercase();
            ["auth", "cookie", "token", "key", "api", "secret"].iter().any(|part| name.contains(part))
                && !name.starts_with("proxy-")
        };
        // npm says how it would log in, whether or not it has.
        self.fields().filter(move |(name, _)| is_credential(name) && !name.eq_ignore_ascii_case("npm-auth-type"))
    }

    /// `None` if the fields contradict each other, which is how a second request is smuggled in.
    pub fn framing(&self) -> Option<Framing> {
        let head = self.head();
        match (head.items("transfer-encoding").last(), head.values("content-length").next()) {
            (None, None) => Some(Framing::Length(0)),
            (None, Some(_)) => head.content_length().map(Framing::Length),
            (Some(coding), None) => coding.eq_ignore_ascii_case("chunked").then_some(Framing::Chunked),
            (Some(_), Some(_)) => None,
        }
    }

    /// Whether it only asks for something, and so may be sent twice.
    pub fn is_read(&self) -> bool {
        matches!(&self.method[..], "GET" | "HEAD") && self.framing() == Some(Framing::Length(0))
    }

    pub fn is_last(&self) -> bool {
        self.is_old || self.head().has_token("connection", "close")
    }

    /// A proxy that `forwards` it gets the whole URL, and its own credential if it has one.
    pub fn encode(&self, forwards: bool, proxy_credential: Option<&str>) -> Vec<u8> {
        let server = if forwards { self.url.origin().ascii_serialization() } else { String::new() };
        let mut bytes =
            format!("{} {server}{} HTTP/1.{}\r\n", self.method, self.target, u8::from(!self.is_old)).into_bytes();
        for (name, value) in self.fields.iter().filter(|(name, _)| !PROXY_FIELDS.contains(&&*name.to_ascii_lowercase()))
        {
            bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        bytes.extend(proxy_credential.map(|it| format!("Proxy-Authorization: {it}\r\n")).unwrap_or_default().bytes());
        bytes.extend(b"\r\n");
        bytes
    }

    fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().filter_map(|(name, value)| Some((&name[..], str::from_utf8(value).ok()?)))
    }

    fn head(&self) -> Head {
        Head::new(0, self.fields.iter().map(|(name, value)| (name, value)))
    }
}

impl Response {
    pub async fn read(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Self> {
        let bytes = read_head(from).await?.ok_or(ErrorKind::UnexpectedEof)?;
        let mut fields = room_for_fields(&bytes);
        let mut parsed = httparse::Response::new(&mut fields);
        let status = ParserConfig::default()
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .parse_response(&mut parsed, &bytes);
        let code =
            parsed.code.filter(|_| status.is_ok_and(|it| it.is_complete())).ok_or_else(|| invalid("a response"))?;
        let (head, is_old) =
            (Head::new(code, parsed.headers.iter().map(|it| (it.name, it.value))), parsed.version == Some(0));
        Ok(Self { bytes, head, is_old })
    }

    pub fn framing(&self, request: &Request) -> Framing {
        match self.head.items("transfer-encoding").last() {
            _ if request.method == "HEAD" || matches!(self.head.status, 100..200 | 204 | 304) => Framing::Length(0),
            Some(coding) if coding.eq_ignore_ascii_case("chunked") => Framing::Chunked,
            _ => self.head.content_length().map_or(Framing::UntilClose, Framing::Length),
        }
    }

    pub fn is_last(&self, request: &Request) -> bool {
        let closes = self.head.has_token("connection", "close")
            || (self.is_old && !self.head.has_token("connection", "keep-alive"));
        closes || request.is_last() || self.framing(request) == Framing::UntilClose
    }
}

/// Passes on a body byte for byte. One that is cut short is an error.
pub async fn copy_body(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    framing: Framing,
    witness: &mut dyn Witness,
) -> io::Result<()> {
    match framing {
        Framing::Length(length) => copy(from, to, Some(length), witness, true).await,
        Framing::UntilClose => copy(from, to, None, witness, true).await,
        Framing::Chunked => loop {
            let line = read_line(from).await?;
            let Ok(Status::Complete((_, size))) = httparse::parse_chunk_size(&line) else {
                return Err(invalid("a chunk"));
            };
            if size == 0 {
                witness.end();
                let mut rest = line;
                while !rest.ends_with(b"\n\r\n") && !rest.ends_with(b"\n\n") && rest.len() < MAX_HEAD {
                    rest.extend(read_line(from).await?);
                }
                return send(to, &rest).await;
            }
            to.write_all(&line).await?;
            copy(from, to, Some(size), witness, false).await?;
            send(to, &read_line(from).await?).await?;
        },
    }
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    in_time(async { to.write_all(bytes).await.and(to.flush().await) }).await
}

/// A response of our own, which ends its connection. `fields` are whole lines.
pub fn refusal(status: u16, fields: &str, text: &str) -> Vec<u8> {
    let body = format!("lanfirst: {text}\n");
    let reason: String = body.chars().filter(|it| matches!(it, ' '..='~')).take(300).collect();
    let rest =
        format!("Content-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\nConnection: close", body.len());
    format!("HTTP/1.1 {status} {reason}\r\n{fields}{rest}\r\n\r\n{body}").into_bytes()
}

pub async fn within<T>(span: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    work.or(async {
        Timer::after(span).await;
        Err(ErrorKind::TimedOut.into())
    })
    .await
}

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    within(MAX_SILENCE, work).await
}

/// Copies so many bytes, or all. They may be the body's last.
async fn copy(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    mut left: Option<u64>,
    witness: &mut dyn Witness,
    is_last: bool,
) -> io::Result<()> {
    while left != Some(0) {
        let arrived = in_time(from.fill_buf()).await?;
        let count = left.map_or(arrived.len(), |left| left.min(arrived.len() as u64) as usize);
        if count == 0 {
            return left.is_none().then(|| witness.end()).ok_or(ErrorKind::UnexpectedEof.into());
        }
        left = left.map(|left| left - count as u64);
        witness.see(&arrived[..count]);
        if is_last && left == Some(0) {
            witness.end();
        }
        send(to, &arrived[..count]).await?;
        from.consume(count);
    }
    Ok(())
}

/// Empty lines before a head are passed over.
async fn read_head(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let (mut head, mut length) = (Vec::new(), 0);
    while length < MAX_HEAD {
        if head.is_empty() {
            match in_time(from.fill_buf()).await?.first() {
                None => return Ok(None),
                // Image clients try TLS first, and would wait 10 s for an answer to their hello.
                Some(&TLS_HANDSHAKE) => break,
                Some(_) => {}
            }
        }
        let line = read_line(from).await?;
        length += line.len();
        match (line.trim_ascii().is_empty(), head.is_empty()) {
            (true, true) => {}
            (true, false) => return Ok(Some([head, line].concat())),
            (false, _) => head.extend(line),
        }
    }
    Err(invalid("a head"))
}

async fn read_line(from: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    in_time(from.take(MAX_HEAD as u64).read_until(b'\n', &mut line)).await?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(invalid("a line")) }
}

fn room_for_fields(head: &[u8]) -> Vec<httparse::Header<'_>> {
    vec![httparse::EMPTY_HEADER; head.iter().filter(|&&byte| byte == b'\n').count()]
}

fn invalid(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{what} that is cut short, too long or not valid HTTP"))
}
