//! What an answer's status and headers mean.

use std::io::Read;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use ureq::http::response::Parts;
use ureq::http::{HeaderName, Response, header};
use ureq::{Body, BodyReader};
use url::Url;

use super::{Error, address};

/// A longer validator counts as none, since it is stored and sent back.
const MAX_VALIDATOR_LENGTH: usize = 1024;

pub(super) struct Reply {
    url: Url,
    head: Parts,
    body: BodyReader<'static>,
}

pub(super) struct ContentRange {
    pub bytes: Range<u64>,
    pub total: Option<u64>,
}

impl Reply {
    pub(super) fn new(url: Url, response: Response<Body>) -> Self {
        let (head, body) = response.into_parts();
        Self { url, head, body: body.into_reader() }
    }

    /// The URL that gave this answer.
    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    pub(super) fn body(&mut self) -> &mut impl Read {
        &mut self.body
    }

    pub(super) fn status(&self) -> u16 {
        self.head.status.as_u16()
    }

    pub(super) fn is_content(&self) -> bool {
        matches!(self.status(), 200 | 206)
    }

    pub(super) fn is_busy(&self) -> bool {
        matches!(self.status(), 429 | 503)
    }

    /// This status as a failure.
    pub(super) fn error(&self) -> Error {
        let (host, status) = (address::host(&self.url), self.status());
        match status {
            401 | 403 => Error::Denied { host, status },
            404 | 410 => Error::NotFound,
            407 => Error::ProxyRefused { host },
            _ if self.is_busy() => Error::Busy { host, status },
            _ => Error::Status { host, status },
        }
    }

    pub(super) fn bad(&self, what: &'static str) -> Error {
        Error::BadResponse { host: address::host(&self.url), what }
    }

    /// Where a redirect leads.
    pub(super) fn location(&self) -> Option<&[u8]> {
        let location = self.head.headers.get(header::LOCATION)?;
        matches!(self.status(), 301..=303 | 307 | 308).then(|| location.as_bytes())
    }

    /// The stated length of the body.
    pub(super) fn length(&self) -> Option<u64> {
        if self.is_chunked() { None } else { self.text(header::CONTENT_LENGTH)?.parse().ok() }
    }

    pub(super) fn is_chunked(&self) -> bool {
        self.list(header::TRANSFER_ENCODING).any(|coding| coding == "chunked")
    }

    /// What is compressed as it is sent need not come out the same twice, whatever its validator says.
    pub(super) fn is_encoded_on_demand(&self) -> bool {
        self.status() == 200
            && self.length().is_none()
            && self.list(header::CONTENT_ENCODING).any(|coding| coding != "identity")
    }

    pub(super) fn is_private(&self) -> bool {
        self.list(header::CACHE_CONTROL).any(|directive| directive == "private" || directive == "no-store")
            || self.list(header::VARY).any(|name| name != "accept-encoding")
    }

    pub(super) fn is_web_page(&self) -> bool {
        self.list(header::CONTENT_TYPE).any(|kind| kind.starts_with("text/html"))
    }

    /// The file's length, going by a 416 to a request for its first byte.
    pub(super) fn unsatisfied_length(&self) -> Option<u64> {
        self.text(header::CONTENT_RANGE).map_or(Some(0), |range| range.rsplit_once('/')?.1.parse().ok())
    }

    /// Which bytes a 206 holds.
    pub(super) fn content_range(&self) -> Result<ContentRange, Error> {
        let range = self.text(header::CONTENT_RANGE).and_then(parse_content_range);
        let range = range.filter(|range| self.length().is_none_or(|n| n == range.bytes.end - range.bytes.start));
        range.ok_or_else(|| self.bad("a part without a valid Content-Range"))
    }

    pub(super) fn validator(&self) -> Option<String> {
        let usable = |name| self.text(name).filter(|text| (1..=MAX_VALIDATOR_LENGTH).contains(&text.len()));
        let strong = usable(header::ETAG).filter(|tag| !tag.starts_with("W/") && *tag != "\"\"");
        // What is made on demand is often dated now, which names no version.
        let date = usable(header::LAST_MODIFIED).filter(|date| Some(*date) != self.text(header::DATE));
        strong.or(date).map(str::to_owned)
    }

    /// Whether this answer belongs to the version that `validator` names.
    pub(super) fn is_version(&self, validator: &str) -> bool {
        let (tag, date) = (self.text(header::ETAG), self.text(header::LAST_MODIFIED));
        // A 206 to If-Range may leave out what the client already knows.
        let is_left_out = if is_date(validator) { date.is_none() } else { tag.is_none() };
        [tag, date].contains(&Some(validator)) || (is_left_out && self.status() == 206 && suits_if_range(validator))
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        let text = self.text(header::RETRY_AFTER)?;
        if let Ok(seconds) = text.parse() {
            return Some(Duration::from_secs(seconds));
        }
        // Go by the server's clock, since ours may differ.
        let now = self.text(header::DATE).and_then(|date| httpdate::parse_http_date(date).ok());
        httpdate::parse_http_date(text).ok()?.duration_since(now.unwrap_or_else(SystemTime::now)).ok()
    }

    fn text(&self, name: HeaderName) -> Option<&str> {
        Some(self.head.headers.get(name)?.to_str().ok()?.trim())
    }

    /// The names in a comma-separated header, in lower case and without their arguments.
    fn list(&self, name: HeaderName) -> impl Iterator<Item = String> {
        let items = self.head.headers.get_all(name).into_iter().flat_map(|line| line.as_bytes().split(|&b| b == b','));
        let names = items.filter_map(|item| item.split(|&b| b == b'=').next());
        names.map(|name| String::from_utf8_lossy(name).trim().to_ascii_lowercase()).filter(|name| !name.is_empty())
    }
}

/// Some servers send an ETag without quotes, and would not know it again in If-Range.
pub(super) fn suits_if_range(validator: &str) -> bool {
    validator.starts_with('"') || is_date(validator)
}

fn is_date(validator: &str) -> bool {
    httpdate::parse_http_date(validator).is_ok()
}

fn parse_content_range(text: &str) -> Option<ContentRange> {
    let (unit, rest) = text.split_once([' ', '='])?;
    let (bytes, total) = rest.trim().split_once('/')?;
    let (first, last) = bytes.split_once('-')?;
    let bytes = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    let total = if total == "*" { None } else { Some(total.parse().ok()?) };
    let is_valid = unit.eq_ignore_ascii_case("bytes") && !bytes.is_empty() && total.is_none_or(|n| bytes.end <= n);
    is_valid.then_some(ContentRange { bytes, total })
}
