//! A URL as its user gave it, with the headers that go to its host.

use alloc::borrow::ToOwned;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;
use core::net::IpAddr;

use data_encoding::BASE64;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use url::{Host, Position, Url};

use super::digest::Digest;
use super::secrets;
use crate::Id;
use crate::text::unquote;

/// Well past what servers accept. It holds for a URL, and for each header.
const MAX_LENGTH: usize = 32 * 1024;
const MAX_HEADERS: usize = 100;
/// The headers that decide which bytes arrive.
const RESERVED_HEADERS: [&str; 6] =
    ["accept-encoding", "content-length", "if-match", "if-range", "range", "transfer-encoding"];
/// The headers that do not say who is asking.
const ANONYMOUS_HEADERS: [&str; 9] = [
    "accept",
    "accept-charset",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "connection",
    "dnt",
    "pragma",
    "user-agent",
];
const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A checked HTTP or HTTPS URL, with the headers that its user gave.
#[derive(Clone)]
pub struct Resource {
    url: Url,
    /// With names in lower case. A user and a password in the URL have become `authorization`.
    headers: Vec<(String, String)>,
    digests: Vec<Digest>,
    has_public_path: bool,
}

/// Why a URL or a header cannot be used. It quotes neither, since they may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not an HTTP or HTTPS URL, for this reason.
    #[error("the URL is not valid: {0}; give one such as https://example.com/file")]
    Url(String),
    /// The fragment names a hash, and what follows is no digest of that kind.
    #[error("the URL ends in #{0}= with something that is no such digest; copy all its hex digits")]
    Fragment(&'static str),
    /// A header cannot be sent.
    #[error("header {position} cannot be sent: {reason}")]
    Header {
        /// Which header, counting from 1.
        position: usize,
        /// What is wrong with it.
        reason: &'static str,
    },
}

impl Resource {
    /// Reads a URL as it was typed or pasted.
    pub fn parse(text: &str, headers: &[(String, String)]) -> Result<Self, Error> {
        let url = Url::parse(unquote(text)).map_err(|error| Error::Url(error.to_string()))?;
        let digests = Digest::in_fragment(url.fragment().unwrap_or_default()).map_err(Error::Fragment)?;
        let mut headers = (1..)
            .zip(headers)
            .map(|(position, header)| {
                check_header(position, header).map_err(|reason| Error::Header { position, reason })
            })
            .collect::<Result<Vec<_>, _>>()?;
        if headers.iter().all(|(name, _)| name != "authorization") {
            headers.extend(basic_credentials(&url).map(|basic| ("authorization".into(), basic)));
        }
        Ok(Self { url: clean(url).map_err(Error::Url)?, headers, digests, has_public_path: false })
    }

    /// For a caller who knows that no token is in the path, however random it looks.
    #[must_use]
    pub fn with_public_path(self) -> Self {
        Self { has_public_path: true, ..self }
    }

    /// The URL to request, without user, password or fragment. It keeps the query, so show only [`redacted`].
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The URL in the one spelling that every member gives it.
    pub fn canonical(&self) -> String {
        format!(
            "{}{}{}",
            &self.url[..Position::BeforePath],
            canonical_path(&self.url),
            &self.url[Position::AfterPath..]
        )
    }

    /// The ID under which its versions are recorded.
    pub fn name(&self) -> Id {
        Id::of_name(self.canonical().as_bytes())
    }

    /// The digests in its fragment, such as `#sha256=HEX`.
    pub fn digests(&self) -> &[Digest] {
        &self.digests
    }

    /// The headers for a request to `url`. Credentials keep to their scheme, host and port.
    pub fn headers_for(&self, url: &Url) -> impl Iterator<Item = &(String, String)> + use<'_> {
        let is_own = url[..Position::AfterPort] == self.url[..Position::AfterPort];
        self.headers.iter().filter(move |(name, _)| is_own || is_anonymous(name))
    }

    /// Whether its host means "this machine" or "this link", and so names another file on each machine.
    pub fn is_local(&self) -> bool {
        is_local(&self.url, &[])
    }

    /// Whether a header, the user info, the query or a token in the path says who is asking.
    pub fn has_credential(&self) -> bool {
        self.headers.iter().any(|(name, _)| !is_anonymous(name))
            || secrets::has_credential(&self.url)
            || (!self.has_public_path && secrets::has_token(self.url.path()))
    }

    /// The decoded last segment of the path, unless it is empty or unsafe as a name.
    pub fn file_name(&self) -> Option<Vec<u8>> {
        let name: Vec<u8> = percent_decode_str(self.url.path_segments()?.next_back()?).collect();
        let is_unsafe = matches!(&name[..], b"" | b"." | b"..")
            || name.iter().any(|byte| byte.is_ascii_control() || matches!(byte, b'/' | b'\\'));
        (!is_unsafe).then_some(name)
    }

    /// The file at `components` below this URL, as a web seed names it (BEP 19). `.` and `..` are left out.
    pub fn child<'a>(&self, components: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut path = self.url.path().to_owned();
        for component in components.filter(|component| !matches!(*component, b"." | b"..")) {
            if !path.ends_with('/') {
                path.push('/');
            }
            path.extend(percent_encode(component, ALL_BUT_UNRESERVED));
        }
        let mut child = self.clone();
        child.url.set_path(&path);
        child
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resource").field(&redacted(&self.url)).finish()
    }
}

/// Where a Location header leads from `base`, or what is wrong with it. A user name or a password in it is dropped.
pub fn redirect(base: &Url, location: &[u8]) -> Result<Url, String> {
    clean(base.join(&percent_encode(location, CONTROLS).to_string()).map_err(|error| error.to_string())?)
}

/// The URL for messages: without its user, its password, its query, and any part of its path that looks like a token.
pub fn redacted(url: &Url) -> String {
    format!(
        "{}://{}{}",
        url.scheme(),
        &url[Position::BeforeHost..Position::AfterPort],
        secrets::masked_path(url.path())
    )
}

/// The value of an Authorization header for the URL's user and password, if it has any.
pub fn basic_credentials(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    Some(format!("Basic {}", BASE64.encode(&percent_decode_str(&pair).collect::<Vec<u8>>())))
}

/// Whether a header, named in lower case, leaves open who is asking.
pub(super) fn is_anonymous(header: &str) -> bool {
    ANONYMOUS_HEADERS.contains(&header)
}

/// `%d0` and `%D0` in a path are the same.
pub(super) fn canonical_path(url: &Url) -> String {
    map_escapes(url.path(), str::to_ascii_uppercase)
}

/// Whether the host, or an address that it resolved to, is another machine for each who asks.
pub fn is_local(url: &Url, addresses: &[IpAddr]) -> bool {
    let is_local_address = |address: &IpAddr| match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_link_local() || address.is_unspecified(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified(),
    };
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost") || addresses.iter().any(is_local_address)
        }
        Some(Host::Ipv4(address)) => is_local_address(&address.into()),
        Some(Host::Ipv6(address)) => is_local_address(&address.into()),
        None => false,
    }
}

fn check_header(position: usize, (name, value): &(String, String)) -> Result<(String, String), &'static str> {
    let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if position > MAX_HEADERS {
        Err("give at most 100 headers")
    } else if name.len() + value.len() > MAX_LENGTH {
        Err("it is longer than 32 KiB")
    } else if name.is_empty() || !name.bytes().all(is_token) {
        Err("its name is not valid; write it as 'Name: value'")
    } else if RESERVED_HEADERS.contains(&name.as_str()) {
        Err("lanfirst sets that header itself; leave it out")
    } else if value.contains(|character: char| character.is_ascii_control() && character != '\t') {
        Err("its value has a line break or a control character; put it on one line")
    } else {
        Ok((name, value.into()))
    }
}

fn clean(mut url: Url) -> Result<Url, String> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it does not start with http:// or https://".into());
    }
    // These two fail only for a URL without a host, which is no HTTP URL.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url.set_fragment(None);
    url.set_path(&map_escapes(url.path(), str::to_owned));
    if url.as_str().len() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} bytes"));
    }
    Ok(url)
}

/// Respells the two digits of each escape, and escapes any `%` that starts none.
fn map_escapes(path: &str, respell: impl Fn(&str) -> String) -> String {
    let mut parts = path.split('%');
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        result.push('%');
        match part.split_at_checked(2).filter(|(digits, _)| digits.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            Some((digits, rest)) => result.extend([&respell(digits), rest]),
            None => result.extend(["25", part]),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(url: &str) -> Resource {
        Resource::parse(url, &[]).unwrap()
    }

    #[test]
    fn pasted_forms_name_the_same_file() {
        for url in [
            "https://files.invalid/a%20b/%D0%AF+1%25.bin?v=1",
            "  HTTPS://Files.Invalid:443/a b/Я+1%.bin?v=1#top\r\n",
            "\"https://files.invalid/x/../a b/%d0%af+1%25.bin?v=1\"",
            "' https://me:pass@files.invalid/a%20b/\nЯ+1%25.bin?v=1 '",
            "<https://files.invalid/a b/Я+1%25.bin?v=1>",
            "“https://files.invalid/a b/Я+1%25.bin?v=1”",
        ] {
            let resource = parsed(url);
            assert_eq!(resource.canonical(), "https://files.invalid/a%20b/%D0%AF+1%25.bin?v=1", "{url}");
            assert_eq!(resource.file_name().unwrap(), "Я+1%.bin".as_bytes());
            assert_eq!(resource.has_credential(), url.contains("pass"));
        }
        assert_eq!(redacted(parsed("http://me:pass@files.invalid:81/a?token=1").url()), "http://files.invalid:81/a");
    }

    #[test]
    fn a_child_is_escaped_once_and_keeps_the_query() {
        let names: [&[u8]; 4] = [b"..", b"a/b", "я #%20+?.bin".as_bytes(), b"\xff"];
        let child = parsed("http://files.invalid/my files/%23/?key=a b").child(names.into_iter());
        let expected = "http://files.invalid/my%20files/%23/a%2Fb/%D1%8F%20%23%2520%2B%3F.bin/%FF?key=a%20b";
        assert_eq!(child.url().as_str(), expected);
        let below_file = parsed("http://files.invalid/seed").child([&b"a"[..]].into_iter());
        assert_eq!(below_file.canonical(), "http://files.invalid/seed/a");
    }

    #[test]
    fn an_unsafe_last_segment_is_no_file_name() {
        for path in ["", "/a/", "/a/..", "/%2e%2e", "/..%2Fa", "/a%5Cb", "/a%00", "/a%0Ab", "/%1b[2J"] {
            assert_eq!(parsed(&format!("http://files.invalid{path}")).file_name(), None, "{path}");
        }
    }

    #[test]
    fn what_is_not_an_http_url_is_refused() {
        let long = format!("http://files.invalid/{}", "a".repeat(40_000));
        for url in ["", "\"", "files.invalid/a", "ftp://files.invalid/a", "file:///a", "http://", "http://a b/", &long]
        {
            assert!(matches!(Resource::parse(url, &[]), Err(Error::Url(_))), "{url}");
        }
    }

    #[test]
    fn headers_that_would_change_the_request_are_refused() {
        let long = "a".repeat(40_000);
        let values = ["1\r\nB: 2", "1\n2", "\0", &long].map(|value| ("A", value));
        for (name, value) in values.into_iter().chain([("A B", "1"), ("", "1"), ("RANGE", "bytes=1-")]) {
            let result = Resource::parse("http://files.invalid/", &[(name.into(), value.into())]);
            assert!(matches!(result, Err(Error::Header { position: 1, .. })), "{name}");
        }
    }

    #[test]
    fn credentials_do_not_follow_a_change_of_scheme_host_or_port() {
        let resource = parsed("https://me:pass@files.invalid:8443/a");
        for (location, follows) in [
            ("/b", true),
            ("https://FILES.invalid:8443/b", true),
            ("http://files.invalid:8443/a", false),
            ("https://files.invalid/a", false),
            ("//cdn.files.invalid:8443/a", false),
        ] {
            let next = redirect(resource.url(), location.as_bytes()).unwrap();
            assert_eq!(resource.headers_for(&next).next().is_some(), follows, "{location}");
        }
    }
}
