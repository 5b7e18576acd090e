//! Custom headers and passwords, and the one server that may see them.

use percent_encoding::percent_decode_str;
use ureq::http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::{Error, address};

/// The headers that decide which bytes arrive.
const RESERVED: [&str; 5] = ["accept-encoding", "content-length", "if-range", "range", "transfer-encoding"];

const MAX_HEADERS: usize = 100;
const MAX_HEADER_LENGTH: usize = 32 * 1024;

pub(super) struct Credentials {
    /// Scheme, host and port. The scheme is part of it, so a redirect from HTTPS to HTTP exposes nothing.
    owner: url::Origin,
    headers: HeaderMap,
}

impl Credentials {
    /// Checks the custom headers, and moves the user and password out of `url`.
    pub(super) fn take(url: &mut Url, custom: &[(String, String)]) -> Result<Self, Error> {
        if custom.len() > MAX_HEADERS {
            return Err(Error::BadHeader { position: MAX_HEADERS + 1, reason: "give at most 100 headers" });
        }
        let mut headers = HeaderMap::new();
        for ((name, value), position) in custom.iter().zip(1..) {
            let (name, value) = parse(name, value).map_err(|reason| Error::BadHeader { position, reason })?;
            headers.append(name, value);
        }
        if let Some(basic) = basic(url) {
            headers.entry(AUTHORIZATION).or_insert(basic);
        }
        address::remove_user(url);
        Ok(Self { owner: url.origin(), headers })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    pub(super) fn headers_for(&self, url: &Url) -> HeaderMap {
        if url.origin() == self.owner { self.headers.clone() } else { HeaderMap::new() }
    }
}

/// The user and password of `url`, if it has any, for Basic authentication.
pub(super) fn basic(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    secret(&format!("Basic {}", data_encoding::BASE64.encode(&pair)))
}

fn parse(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    if name.len() + value.len() > MAX_HEADER_LENGTH {
        return Err("it is longer than 32 KiB");
    }
    let name = HeaderName::try_from(name.trim()).map_err(|_| "its name is not valid; write it as 'Name: value'")?;
    if RESERVED.contains(&name.as_str()) {
        return Err("lanfirst sets that header itself; leave it out");
    }
    Ok((name, secret(value.trim()).ok_or("its value has a line break or a control character; put it on one line")?))
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
