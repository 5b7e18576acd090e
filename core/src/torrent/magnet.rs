//! Magnet URIs (BEP 9).

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::ops::RangeInclusive;
use core::str::FromStr;

use data_encoding::BASE32_NOPAD_NOCASE;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Id;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// BEP 9 writes addresses literally, and not every client unescapes them.
const ESCAPED_IN_ADDRESS: &AsciiSet = &ESCAPED.remove(b':').remove(b'[').remove(b']');

/// A magnet URI with a v1 info hash.
///
/// Parsing ignores spaces and quotes around it, and the case of its scheme, keys and hash.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Magnet {
    /// The v1 info hash (`xt`).
    pub info_hash: Id,
    /// A name to show until the metadata arrives (`dn`). It is not checked for use as a path.
    pub name: Option<String>,
    /// Trackers' URLs (`tr`).
    pub trackers: Vec<String>,
    /// Web seeds' URLs (`ws`).
    pub web_seeds: Vec<String>,
    /// Peers' addresses (`x.pe`).
    pub peers: Vec<String>,
    /// All other parameters, with their keys in lower case.
    pub other: Vec<(String, String)>,
}

/// Why text is not a usable magnet URI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MagnetError {
    /// It is longer than [`Magnet::MAX_LENGTH`].
    #[error("the link is longer than the limit of {} bytes", Magnet::MAX_LENGTH)]
    TooLong,
    /// It has another scheme, or none.
    #[error("a magnet link starts with `magnet:?`")]
    NotMagnet,
    /// It names no BitTorrent content.
    #[error("the link has no info hash (`xt=urn:btih:`)")]
    NoInfoHash,
    /// The info hash is cut short or misspelt.
    #[error("the link's info hash is neither 40 hex digits nor 32 base32 characters")]
    BadInfoHash,
    /// It has a v2 hash alone.
    #[error("this is a BitTorrent v2-only link; only v1 and hybrid torrents are supported")]
    V2Only,
    /// The choice of files is malformed.
    #[error("the link's `so` is not a list of file numbers, such as 0,2,6-8")]
    BadSelection,
}

impl Magnet {
    /// The most bytes in a URI that is parsed.
    pub const MAX_LENGTH: usize = 64 << 10;

    /// A URI with nothing but the info hash.
    pub fn new(info_hash: Id) -> Self {
        Self {
            info_hash,
            name: None,
            trackers: Vec::new(),
            web_seeds: Vec::new(),
            peers: Vec::new(),
            other: Vec::new(),
        }
    }

    /// The files that `so` selects (BEP 53), by their places in the torrent's list, padding included. It is empty
    /// if there is no `so`.
    pub fn selection(&self) -> Result<Vec<RangeInclusive<usize>>, MagnetError> {
        let lists = self.other.iter().filter(|(key, _)| key == "so");
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
        };
        lists.flat_map(|(_, list)| list.split(',')).map(|text| range(text).ok_or(MagnetError::BadSelection)).collect()
    }
}

impl FromStr for Magnet {
    type Err = MagnetError;

    fn from_str(text: &str) -> Result<Self, MagnetError> {
        if text.len() > Self::MAX_LENGTH {
            return Err(MagnetError::TooLong);
        }
        let text = crate::text::unquote(text);
        let query = strip_prefix(text, "magnet:?").ok_or(MagnetError::NotMagnet)?;

        let mut magnet = Self::new(Id::default());
        let mut info_hash = Err(MagnetError::NoInfoHash);
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, escaped) = parameter.split_once('=').unwrap_or((parameter, ""));
            let (key, value) = (unescape(key).to_ascii_lowercase(), unescape(escaped));
            match without_number(&key) {
                "xt" if info_hash.is_ok() => {}
                "xt" => {
                    if let Some(hash) = strip_prefix(&value, "urn:btih:") {
                        info_hash = Ok(parse_hash(hash).ok_or(MagnetError::BadInfoHash)?);
                    } else if strip_prefix(&value, "urn:btmh:").is_some() {
                        info_hash = Err(MagnetError::V2Only);
                    }
                }
                "dn" | "tr" | "ws" | "x.pe" if value.is_empty() => {}
                // Names are often form-encoded, but in a URL a plus is a plus.
                "dn" => magnet.name = Some(unescape(&escaped.replace('+', " "))),
                "tr" => magnet.trackers.push(value),
                "ws" => magnet.web_seeds.push(value),
                "x.pe" => magnet.peers.push(value),
                _ => magnet.other.push((key, value)),
            }
        }
        magnet.info_hash = info_hash?;
        Ok(magnet)
    }
}

impl fmt::Display for Magnet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "magnet:?xt=urn:btih:{}", self.info_hash)?;
        let known = [
            ("dn", self.name.as_slice(), ESCAPED),
            ("tr", &self.trackers, ESCAPED),
            ("ws", &self.web_seeds, ESCAPED),
            ("x.pe", &self.peers, ESCAPED_IN_ADDRESS),
        ];
        for (key, values, escaped) in known {
            for value in values {
                write!(f, "&{key}={}", utf8_percent_encode(value, escaped))?;
            }
        }
        for (key, value) in &self.other {
            let [key, value] = [key, value].map(|text| utf8_percent_encode(text, ESCAPED));
            write!(f, "&{key}={value}")?;
        }
        Ok(())
    }
}

/// Leaves out the parameters that may hold a group's secret or a tracker's passkey.
impl fmt::Debug for Magnet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Magnet").field("info_hash", &self.info_hash).field("name", &self.name).finish_non_exhaustive()
    }
}

fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Repeated keys may be numbered, as in `tr.1`.
fn without_number(key: &str) -> &str {
    match key.rsplit_once('.') {
        Some((stem, number)) if number.parse::<u32>().is_ok() => stem,
        _ => key,
    }
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn parse_hash(text: &str) -> Option<Id> {
    text.parse().ok().or_else(|| {
        let bytes = BASE32_NOPAD_NOCASE.decode(text.as_bytes()).ok()?;
        bytes.try_into().ok().map(Id)
    })
}
