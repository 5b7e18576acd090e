//! HTTP/1.1 messages on one connection (RFC 9112): a request out, and a head and a body in.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

use futures_lite::io::BufReader;
use futures_lite::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use httparse::{ParserConfig, Status};
use lanfirst_core::origin::Head;

use super::clock::within;
use super::error::malformed;

/// The most bytes in a response's head, and in its trailers.
const MAX_HEAD_LENGTH: u64 = 256 << 10;
/// Trailers are read only to keep the connection.
const TRAILER_WAIT: Duration = Duration::from_millis(200);

/// TCP, or TLS over another stream.
pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub(super) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    body: Body,
    /// Whether the server will take another request after this response.
    is_persistent: bool,
    /// What the server's name resolved to. It is empty behind a proxy.
    addresses: Vec<IpAddr>,
}

/// What is left of a response's body.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Body {
    Length(u64),
    /// The next line gives a chunk's size.
    BetweenChunks,
    Chunk(u64),
    UntilClose,
}

impl Connection {
    pub(super) fn new(stream: Box<dyn Stream>, addresses: Vec<IpAddr>) -> Self {
        Self { stream: BufReader::new(stream), body: Body::Length(0), is_persistent: false, addresses }
    }

    pub(super) fn addresses(&self) -> &[IpAddr] {
        &self.addresses
    }

    /// Whether the response has been read to its end, with nothing after it.
    pub(super) fn is_reusable(&self) -> bool {
        self.is_persistent && self.body == Body::Length(0) && self.stream.buffer().is_empty()
    }

    /// The tunnel that a proxy has made in answer to CONNECT.
    pub(super) fn into_tunnel(self) -> Box<dyn Stream> {
        Box::new(self.stream)
    }

    /// Sends a request that has no body, and reads the head of its final response.
    pub(super) async fn exchange(&mut self, method: &str, target: &str, fields: &[(&str, &str)]) -> io::Result<Head> {
        let lines: String = fields.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        self.stream.write_all(format!("{method} {target} HTTP/1.1\r\n{lines}\r\n").as_bytes()).await?;
        self.stream.flush().await?;
        loop {
            let (head, is_old) = parse(&self.read_section(true).await?)?;
            if matches!(head.status, 100 | 102..200) {
                continue;
            }
            let has_no_body = matches!((method, head.status), ("HEAD", _) | ("CONNECT", 200..300) | (_, 204 | 304));
            self.body = if has_no_body { Body::Length(0) } else { framing(&head, is_old)? };
            let wants_close =
                head.has_token("connection", "close") || (is_old && !head.has_token("connection", "keep-alive"));
            // Two framings at once may be an attempt to smuggle in a second response.
            let is_ambiguous = self.body == Body::BetweenChunks && head.text("content-length").is_some();
            self.is_persistent = !wants_close && !is_ambiguous && self.body != Body::UntilClose && head.status != 101;
            return Ok(head);
        }
    }

    /// Reads on in the body, into a buffer that is not empty. Zero means that it has ended in good order.
    ///
    /// A reset is an error, and so is TLS that ends with no closure alert, even where the close ends the body.
    pub(super) async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.body == Body::Chunk(0) {
            if !self.read_line().await?.trim_ascii().is_empty() {
                return Err(malformed("a chunk that is longer than it stated"));
            }
            self.body = Body::BetweenChunks;
        }
        if self.body == Body::BetweenChunks {
            self.body = self.read_chunk_size().await?;
        }
        let left = match &mut self.body {
            Body::Length(0) | Body::BetweenChunks => return Ok(0),
            Body::UntilClose => return self.stream.read(buffer).await,
            Body::Length(left) | Body::Chunk(left) => left,
        };
        let count = (&mut self.stream).take(*left).read(buffer).await?;
        *left -= count as u64;
        if count == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }

    async fn read_chunk_size(&mut self) -> io::Result<Body> {
        let line = self.read_line().await?;
        match httparse::parse_chunk_size(&line) {
            Ok(Status::Complete((_, size))) if line[0].is_ascii_hexdigit() && size > 0 => Ok(Body::Chunk(size)),
            Ok(Status::Complete(_)) if line[0] == b'0' => {
                // The last chunk completes the body, whatever becomes of the trailers.
                self.is_persistent &= within(TRAILER_WAIT, self.read_section(false)).await.is_ok();
                Ok(Body::Length(0))
            }
            _ => Err(malformed("a chunk without a valid size")),
        }
    }

    /// Reads lines up to an empty one: a head, which may follow empty lines, or trailers.
    async fn read_section(&mut self, is_head: bool) -> io::Result<Vec<u8>> {
        let (mut section, mut may_end) = (Vec::new(), !is_head);
        loop {
            let line = self.read_line().await?;
            let is_empty = matches!(&line[..], b"\r\n" | b"\n");
            if !may_end && !is_empty && !line.starts_with(b"HTTP/") {
                return Err(malformed("an answer that is not valid HTTP"));
            }
            section.extend(line);
            if section.len() as u64 > MAX_HEAD_LENGTH {
                return Err(malformed("too many headers"));
            } else if is_empty && may_end {
                return Ok(section);
            }
            may_end |= !is_empty;
        }
    }

    async fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.stream).take(MAX_HEAD_LENGTH).read_until(b'\n', &mut line).await?;
        match line.last() {
            Some(b'\n') => Ok(line),
            _ if line.len() as u64 == MAX_HEAD_LENGTH => Err(malformed("a header line that is too long")),
            _ => Err(ErrorKind::UnexpectedEof.into()),
        }
    }
}

/// Also says whether the server speaks HTTP/1.0.
fn parse(section: &[u8]) -> io::Result<(Head, bool)> {
    let mut fields = vec![httparse::EMPTY_HEADER; section.iter().filter(|&&byte| byte == b'\n').count()];
    let mut response = httparse::Response::new(&mut fields);
    let parsed = ParserConfig::default()
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .parse_response(&mut response, section);
    let (Ok(Status::Complete(_)), Some(status)) = (parsed, response.code) else {
        return Err(malformed("an answer that is not valid HTTP"));
    };
    let unfolded =
        |value: &[u8]| value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b' ');
    let head = Head::new(status, response.headers.iter().map(|field| (field.name, unfolded(field.value))));
    Ok((head, response.version == Some(0)))
}

/// How the body ends, by section 6.3.
fn framing(head: &Head, is_old: bool) -> io::Result<Body> {
    let codings: Vec<&str> = head.items("transfer-encoding").collect();
    match codings[..] {
        [] if head.values("content-length").next().is_none() => Ok(Body::UntilClose),
        [] => head.content_length().map(Body::Length).ok_or_else(|| malformed("a Content-Length that is not valid")),
        [only] if only.eq_ignore_ascii_case("chunked") && !is_old => Ok(Body::BetweenChunks),
        // Its bytes would not be the file's.
        _ => Err(malformed("a transfer coding that was not asked for")),
    }
}
