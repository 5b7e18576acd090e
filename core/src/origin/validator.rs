//! The ETag and the date by which one server tells its versions of a file apart.

use alloc::string::String;
use core::fmt;

use super::head::Head;

/// A longer ETag or date counts as none, since it is sent back.
const MAX_LENGTH: usize = 1024;
/// Reproducible builds date every version alike: 1970, 1980 for ZIP, or 1985 for npm. No real file is this old.
const FIRST_REAL_YEAR: u32 = 1990;
/// Those dates in Unix seconds, as they show in an ETag that is made of the time and the length.
const FIXED_TIMES: [u64; 5] = [0, 1, 315_532_800, 315_619_200, 499_162_500];

/// What shows that two responses of a server belong to one version. Its text is part of the content ID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Validator {
    /// A strong ETag.
    Tag(String),
    /// The Last-Modified date, where there is no ETag.
    Date(String),
    /// The date and a weak ETag. Either may change without the other.
    DateAndWeakTag(String, String),
}

impl Validator {
    /// The validator of a response, unless it has none that changes with the file.
    pub fn of(head: &Head) -> Option<Self> {
        let usable = |name| head.text(name).filter(|text| (1..=MAX_LENGTH).contains(&text.len()));
        let date = usable("last-modified");
        let is_fixed = date.and_then(year).is_some_and(|year| year < FIRST_REAL_YEAR);
        // Many servers make their ETag of the date and the length, and not all of them show that.
        let is_fixed_tag = |tag| date.is_none() && head.file_length().is_some_and(|it| is_made_of_fixed_time(tag, it));
        let tag = usable("etag").filter(|tag| !is_fixed && !bare(tag).is_empty() && !is_fixed_tag(bare(tag)));
        // What is made on demand is often dated now, which names no version.
        let date = date.filter(|date| !is_fixed && Some(*date) != head.text("date"));
        match (tag, date) {
            (Some(tag), _) if !tag.starts_with("W/") => Some(Self::Tag(tag.into())),
            (Some(weak), Some(date)) => Some(Self::DateAndWeakTag(date.into(), weak.into())),
            (_, date) => date.map(|date| Self::Date(date.into())),
        }
    }

    /// The value for If-Range. RFC 9110 allows no weak ETag there, and no date beside one. An ETag without quotes
    /// would not be known again.
    pub fn for_if_range(&self) -> Option<&str> {
        match self {
            Self::Tag(tag) if tag.starts_with('"') => Some(tag),
            Self::Date(date) => Some(date),
            _ => None,
        }
    }

    /// Whether a later response belongs to this version. A 206 to If-Range may leave out the date, but not the ETag.
    pub fn matches(&self, head: &Head) -> bool {
        let (tag, date) = (head.text("etag"), head.text("last-modified"));
        match self {
            Self::Tag(expected) => tag == Some(expected),
            Self::Date(expected) => date.map_or(head.status == 206, |date| date == expected),
            Self::DateAndWeakTag(expected, weak) => date == Some(expected) && tag == Some(weak),
        }
    }
}

impl fmt::Display for Validator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(text) | Self::Date(text) => f.write_str(text),
            Self::DateAndWeakTag(date, tag) => write!(f, "{date}\ntag {tag}"),
        }
    }
}

fn bare(tag: &str) -> &str {
    tag.trim_start_matches("W/").trim_matches('"')
}

/// The year of a date in any of HTTP's three forms, of which one gives only two digits.
fn year(date: &str) -> Option<u32> {
    let two_digits = || {
        let year: u32 = date.rsplit_once('-')?.1.get(..2)?.parse().ok()?;
        Some(if year >= 70 { 1900 + year } else { 2000 + year })
    };
    date.split(' ').filter(|word| word.len() == 4).find_map(|word| word.parse().ok()).or_else(two_digits)
}

/// Whether an ETag is the length and a build's fixed time, in seconds or in a finer unit.
fn is_made_of_fixed_time(tag: &str, length: u64) -> bool {
    let is_fixed = |time: u64| {
        let units = [1, 1_000, 1_000_000, 1_000_000_000];
        units.iter().any(|unit| FIXED_TIMES.iter().any(|seconds| seconds * unit == time))
    };
    let parts = tag.split_once('-').map(|(first, second)| [first, second].map(|it| u64::from_str_radix(it, 16).ok()));
    let Some([Some(first), Some(second)]) = parts else { return false };
    (second == length && is_fixed(first)) || (first == length && is_fixed(second))
}
