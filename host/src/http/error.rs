//! Why an origin did not deliver.

use std::io;

use url::Url;

use super::address;
use super::client::MAX_REDIRECTS;

/// Why an HTTP origin did not deliver. No path, query, password or header value is ever part of it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not an HTTP or HTTPS URL.
    #[error("the URL is not valid: {reason}; give one such as https://example.com/file")]
    BadUrl {
        /// What is wrong with it.
        reason: String,
    },
    /// A custom header cannot be sent.
    #[error("header {position} cannot be sent: {reason}")]
    BadHeader {
        /// Which header, counting from 1.
        position: usize,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// A proxy variable cannot be used.
    #[error("{variable} is not an http:// or https:// proxy address; correct it, or list the host in no_proxy")]
    BadProxy {
        /// The environment variable's name.
        variable: &'static str,
    },
    /// The rate limit is zero.
    #[error("an origin limit of 0 would never finish; give at least 1 byte a second")]
    ZeroLimit,
    /// Only loopback is allowed, and this host or proxy is elsewhere.
    #[error("{host} is not on loopback; choose another interface to reach it")]
    NotLoopback {
        /// The host that was refused.
        host: String,
    },
    /// The server answered 404 or 410.
    #[error("the origin has no such file; check the URL")]
    NotFound,
    /// The network failed, or the server fell silent.
    #[error("cannot reach {host}: {reason}; check the address and the network")]
    Unreachable {
        /// The server or proxy.
        host: String,
        /// What failed.
        reason: String,
    },
    /// The server's certificate is not trusted, or the TLS handshake failed.
    #[error("no secure connection to {host}: {reason}; if it has a private authority, add that to the system's roots")]
    Tls {
        /// The server.
        host: String,
        /// What failed.
        reason: String,
    },
    /// The server answered 401 or 403.
    #[error("{host} refused access (HTTP {status}); check the credentials, or get a fresh link")]
    Denied {
        /// The server.
        host: String,
        /// The HTTP status.
        status: u16,
    },
    /// The proxy did not pass the request on.
    #[error("the proxy refused the request for {host}; check the proxy variables and their password")]
    ProxyRefused {
        /// The server that was asked for.
        host: String,
    },
    /// The server kept answering 429 or 503.
    #[error("{host} is still busy (HTTP {status}); try again later")]
    Busy {
        /// The server.
        host: String,
        /// The HTTP status.
        status: u16,
    },
    /// The server answered with some other status that brings no file.
    #[error("{host} answered HTTP {status}; check the URL, or try again later")]
    Status {
        /// The server.
        host: String,
        /// The HTTP status.
        status: u16,
    },
    /// The file is no longer the version that was expected.
    #[error("the file changed at the origin during the download; fetch it again")]
    Changed,
    /// A download was cut, and nothing would show that the rest belongs to the same version.
    #[error("the download was cut after {received} bytes, and the origin offers no safe way to resume; fetch it again")]
    Cut {
        /// How much was delivered.
        received: u64,
    },
    /// The redirects do not end.
    #[error("the origin redirected more than {MAX_REDIRECTS} times; check the URL")]
    TooManyRedirects,
    /// A redirect leads to no HTTP or HTTPS URL.
    #[error("{host} redirected to an address that is not valid: {reason}; check the URL")]
    BadRedirect {
        /// The server that redirected.
        host: String,
        /// What is wrong with the address.
        reason: String,
    },
    /// The answer breaks the rules of HTTP.
    #[error("{host} sent {what}; check the URL, or try another source")]
    BadResponse {
        /// The server.
        host: String,
        /// What it sent.
        what: &'static str,
    },
    /// An answer that should be short is not.
    #[error("the answer is longer than {limit} bytes; check the URL")]
    TooLarge {
        /// The most that is accepted.
        limit: usize,
    },
    /// The caller cancelled.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// Whether asking again might help.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Status { status: 408 | 500 | 502 | 504, .. })
    }

    /// Some of the client's own messages quote the URL, so only those of the system and of TLS are passed on.
    pub(super) fn from_client(error: ureq::Error, url: &Url) -> Self {
        let host = address::host(url);
        let reason = match error {
            ureq::Error::Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
                Some(tls) => return Self::Tls { host, reason: tls.to_string() },
                None if error.kind() == io::ErrorKind::UnexpectedEof => "the connection closed early".into(),
                None => error.to_string(),
            },
            ureq::Error::Timeout(_) => "no answer in time".into(),
            ureq::Error::HostNotFound => "no such host".into(),
            ureq::Error::ConnectionFailed | ureq::Error::BodyStalled => "the connection failed".into(),
            ureq::Error::Rustls(tls) => return Self::Tls { host, reason: tls.to_string() },
            ureq::Error::Tls(reason) => return Self::Tls { host, reason: reason.into() },
            ureq::Error::ConnectProxyFailed(_) => return Self::ProxyRefused { host },
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => {
                return Self::BadUrl { reason: "it cannot be put in a request".into() };
            }
            ureq::Error::LargeResponseHeader(..) => return Self::BadResponse { host, what: "too many headers" },
            _ => return Self::BadResponse { host, what: "an answer that is not valid HTTP" },
        };
        Self::Unreachable { host, reason }
    }
}
