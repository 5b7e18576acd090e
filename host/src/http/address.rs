//! URLs: what people paste, what servers redirect to, and the names in them.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use url::{Host, Position, Url};

use super::Error;

/// Well past what servers accept, and within what the client can send.
const MAX_LENGTH: usize = 32 * 1024;

const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

const QUOTES: [(char, char); 6] = [('`', '`'), ('"', '"'), ('\'', '\''), ('<', '>'), ('“', '”'), ('‘', '’')];

/// Reads a URL as it was typed or pasted.
pub(super) fn parse(text: &str) -> Result<Url, Error> {
    let text = text.trim();
    let unquoted = QUOTES.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close));
    let url = Url::parse(unquoted.unwrap_or(text).trim()).map_err(|error| error.to_string());
    url.and_then(clean).map_err(|reason| Error::BadUrl { reason })
}

/// Where a Location header leads from `base`. A user name or password in it is dropped.
pub(super) fn redirect(base: &Url, location: &[u8]) -> Result<Url, Error> {
    let url = base.join(&percent_encode(location, CONTROLS).to_string()).map_err(|error| error.to_string());
    let mut url = url.and_then(clean).map_err(|reason| Error::BadRedirect { host: host(base), reason })?;
    remove_user(&mut url);
    Ok(url)
}

pub(super) fn remove_user(url: &mut Url) {
    // These fail only for a URL without a host, which has no user either.
    let _ = url.set_username("");
    let _ = url.set_password(None);
}

/// One spelling for one URL: `%d0` and `%D0` in a path are the same.
pub(super) fn canonical(url: &Url) -> String {
    let path = map_escapes(url.path(), |digits| digits.to_ascii_uppercase());
    format!("{}{path}{}", &url[..Position::BeforePath], &url[Position::AfterPath..])
}

pub(super) fn child<'a>(parent: &Url, components: impl Iterator<Item = &'a [u8]>) -> Url {
    let mut path = parent.path().to_owned();
    for component in components.filter(|component| !matches!(*component, b"." | b"..")) {
        if !path.ends_with('/') {
            path.push('/');
        }
        path.extend(percent_encode(component, ALL_BUT_UNRESERVED));
    }
    let mut url = parent.clone();
    url.set_path(&path);
    url
}

pub(super) fn file_name(url: &Url) -> Option<Vec<u8>> {
    let name: Vec<u8> = percent_decode_str(url.path_segments()?.next_back()?).collect();
    let is_unsafe = matches!(&name[..], b"" | b"." | b"..")
        || name.iter().any(|byte| byte.is_ascii_control() || matches!(byte, b'/' | b'\\'));
    (!is_unsafe).then_some(name)
}

/// The host, with its port unless that is the usual one.
pub(super) fn host(url: &Url) -> String {
    url[Position::BeforeHost..Position::AfterPort].to_owned()
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn clean(mut url: Url) -> Result<Url, String> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err("it does not start with http:// or https://".into());
    }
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
