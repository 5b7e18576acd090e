//! Why an origin did not deliver.

use std::io::{self, ErrorKind};

use lanfirst_core::origin::{self, Url};
use url::Position;

/// Why an HTTP origin did not deliver. No query, password or header value is ever part of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Error {
    /// The URL or a header cannot be used.
    #[error(transparent)]
    Resource(#[from] origin::Error),
    /// A proxy variable cannot be used.
    #[error(
        "{variable} is not an http://, https://, socks5:// or socks5h:// address; correct it, or list the host in no_proxy"
    )]
    BadProxy { variable: &'static str },
    /// A file of authorities cannot be used.
    #[error("cannot take authorities from {path}: {reason}; give a PEM file of certificates")]
    BadRoots { path: String, reason: String },
    /// The rate limit is zero.
    #[error("an origin limit of 0 would never finish; give at least 1 byte a second")]
    ZeroLimit,
    /// Only loopback is allowed, and this host or proxy is elsewhere.
    #[error("{host} is not on loopback; choose another interface to reach it")]
    NotLoopback { host: String },
    /// The route refuses addresses that mean this machine or this link, and the host has one.
    #[error("{host} is on this machine or on its link, and is not fetched from for others")]
    Local { host: String },
    /// The network failed, or the server or proxy fell silent or hung up, once it `was_connected`.
    #[error("cannot reach {host}: {reason}; check the address and the network")]
    Unreachable { host: String, reason: String, was_connected: bool },
    /// The server's certificate is not trusted, or the TLS handshake failed.
    #[error(
        "no secure connection to {host}: {reason}; if it has a private authority, add that to the system's roots, or give --cacert"
    )]
    Tls { host: String, reason: String },
    /// The request for `url` ended in a status that brings no file.
    #[error("HTTP {status} for {url}: {}", advice(*status))]
    Status { url: String, status: u16 },
    /// The proxy answered with this status, and did not pass on the request for `host`.
    #[error("HTTP {status} from the proxy for {host}: {}", proxy_advice(*status))]
    Proxy { host: String, status: u16 },
    /// The file is no longer the version that was expected.
    #[error("the file changed at the origin during the download; fetch it again")]
    Changed,
    /// A download was cut, and nothing would show that the rest belongs to the same version.
    #[error("the download was cut after {received} bytes, and the origin offers no safe way to resume; fetch it again")]
    Cut { received: u64 },
    /// The redirects do not end.
    #[error("the origin redirected more than {limit} times; check the URL")]
    TooManyRedirects { limit: usize },
    /// A redirect leads to no HTTP or HTTPS URL.
    #[error("{host} redirected to an address that is not valid: {reason}; check the URL")]
    BadRedirect { host: String, reason: String },
    /// The answer breaks the rules of HTTP.
    #[error("{host} sent {what}; check the URL, or try another source")]
    BadResponse { host: String, what: &'static str },
    /// An answer that should be short is not.
    #[error("the answer is longer than {limit} bytes; check the URL")]
    TooLarge { limit: usize },
}

/// What an [`io::Error`] holds when the bytes arrived, and are not HTTP.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Malformed(&'static str);

impl Error {
    /// Whether the origin is down or out of reach, and so has said nothing about the file.
    pub fn is_outage(&self) -> bool {
        match *self {
            Self::Unreachable { .. } => true,
            Self::Status { status, .. } | Self::Proxy { status, .. } => matches!(status, 408 | 429 | 500..),
            _ => false,
        }
    }

    /// Whether the origin says that it has no such file.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Status { status: 404 | 410, .. })
    }

    /// Whether asking again might help. 520 to 524 come from a front whose server is down.
    pub(super) fn is_transient(&self) -> bool {
        match *self {
            Self::Unreachable { .. } => true,
            Self::Status { status, .. } | Self::Proxy { status, .. } => {
                matches!(status, 408 | 429 | 500 | 502..=504 | 520..=524)
            }
            _ => false,
        }
    }

    /// A failure on the way to `url`'s host, before any connection stands.
    pub(super) fn connecting(error: &io::Error, url: &Url) -> Self {
        Self::Unreachable { host: host_of(url), reason: reason_for(error), was_connected: false }
    }

    /// A failure on a connection to `url`'s host.
    pub(super) fn talking(error: &io::Error, url: &Url) -> Self {
        let host = host_of(url);
        match error.get_ref() {
            #[cfg(feature = "http")]
            Some(inner) if inner.is::<rustls::Error>() => Self::Tls { host, reason: inner.to_string() },
            inner => match inner.and_then(|inner| inner.downcast_ref()) {
                Some(Malformed(what)) => Self::BadResponse { host, what },
                None => Self::Unreachable { host, reason: reason_for(error), was_connected: true },
            },
        }
    }
}

pub(super) fn malformed(what: &'static str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, Malformed(what))
}

/// The host, with its port unless that is the usual one.
pub(super) fn host_of(url: &Url) -> String {
    url[Position::BeforeHost..Position::AfterPort].to_owned()
}

fn reason_for(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::UnexpectedEof => "the connection closed early".into(),
        ErrorKind::TimedOut => "no answer in time".into(),
        _ => error.to_string(),
    }
}

fn advice(status: u16) -> &'static str {
    match status {
        401 | 403 => "the origin refused access; check the credentials, or get a fresh link",
        404 | 410 => "the origin has no such file; check the URL",
        429 | 503 => "the origin is still busy; try again later",
        _ => "the origin gave no file; check the URL, or try again later",
    }
}

fn proxy_advice(status: u16) -> &'static str {
    match status {
        407 => "it wants a password; check the user and the password in the proxy variables",
        500.. => "it cannot reach that host; try again later",
        _ => "it does not allow that host; ask whoever runs it, or list the host in no_proxy",
    }
}
