//! The status and the header fields of an HTTP response.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

/// The status and the header fields of an HTTP response. Names are compared without case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// The status code.
    pub status: u16,
    fields: Vec<(String, Vec<u8>)>,
}

/// Which bytes a 206 response holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContentRange {
    /// Their place in the file.
    pub bytes: Range<u64>,
    /// The file's length, if the origin knows it.
    pub total: Option<u64>,
}

impl Head {
    /// A head with these fields, in the order in which they came.
    pub fn new(status: u16, fields: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Self {
        let fields = fields.into_iter().map(|(name, value)| (name.as_ref().into(), value.as_ref().trim_ascii().into()));
        Self { status, fields: fields.collect() }
    }

    /// Drops each field with this name.
    pub fn remove(&mut self, name: &str) {
        self.fields.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
    }

    /// The value of each field with this name.
    pub fn values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.fields.iter().filter(move |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &value[..])
    }

    /// The first value of a field, if it is text on one line.
    pub fn text(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.values(name).next()?).ok().filter(|text| !text.contains(char::is_control))
    }

    /// The items of a field that is a comma-separated list, over all its lines.
    pub fn items<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let items = self.values(name).flat_map(|line| line.split(|&byte| byte == b','));
        items.filter_map(|item| str::from_utf8(item.trim_ascii()).ok()).filter(|item| !item.is_empty())
    }

    /// Whether a list has this token, in any case and with any argument.
    pub fn has_token(&self, name: &str, token: &str) -> bool {
        self.items(name)
            .filter_map(|item| item.split(['=', ';']).next())
            .any(|it| it.trim().eq_ignore_ascii_case(token))
    }

    /// Whether the body is the whole file. A success that has no meaning of its own counts as 200.
    pub fn is_whole(&self) -> bool {
        matches!(self.status, 200 | 203 | 209..=225 | 227..=299)
    }

    /// Whether the body is the file or a part of it.
    pub fn is_content(&self) -> bool {
        self.is_whole() || self.status == 206
    }

    /// Whether the body has a content coding, such as gzip. It is saved as it is sent.
    pub fn is_encoded(&self) -> bool {
        self.items("content-encoding").any(|coding| !coding.eq_ignore_ascii_case("identity"))
    }

    /// Where a redirect leads.
    pub fn location(&self) -> Option<&[u8]> {
        self.values("location").next().filter(|_| matches!(self.status, 300..=303 | 307 | 308))
    }

    /// The stated length of the body. A transfer coding overrides it, and values that disagree state none.
    pub fn content_length(&self) -> Option<u64> {
        let mut lengths = self.items("content-length").map(number);
        let first = lengths.next()??;
        (self.values("transfer-encoding").next().is_none() && lengths.all(|other| other == Some(first)))
            .then_some(first)
    }

    /// Which bytes a 206 holds; `None` if it does not say so validly.
    pub fn content_range(&self) -> Option<ContentRange> {
        let (bytes, total) = self.range_parts()?;
        let (first, last) = bytes.split_once('-')?;
        let bytes = number(first)?..number(last)?.checked_add(1)?;
        let total = if total == "*" { None } else { Some(number(total)?) };
        let is_valid = !bytes.is_empty()
            && total.is_none_or(|total| bytes.end <= total)
            && self.content_length().is_none_or(|length| length == bytes.end - bytes.start);
        is_valid.then_some(ContentRange { bytes, total })
    }

    /// The length of the whole file, if the response states it.
    pub fn file_length(&self) -> Option<u64> {
        match self.status {
            206 => self.content_range()?.total,
            416 => number(self.range_parts()?.1),
            _ => self.content_length().filter(|_| self.is_whole()),
        }
    }

    /// What Content-Range has before and after its slash. Some servers put `=` after the unit.
    fn range_parts(&self) -> Option<(&str, &str)> {
        let (unit, rest) = self.text("content-range")?.split_once([' ', '='])?;
        rest.trim().split_once('/').filter(|_| unit.eq_ignore_ascii_case("bytes"))
    }
}

/// Digits alone, since `parse` would take a sign too.
fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
