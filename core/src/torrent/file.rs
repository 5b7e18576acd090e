use super::{Error, Info, parse_bounded};
use crate::bencode::Value;

/// A checked `.torrent` file.
#[derive(Clone, Copy, Debug)]
pub struct Torrent<'a> {
    root: Value<'a>,
    info: Info<'a>,
}

impl<'a> Torrent<'a> {
    /// Checks a `.torrent` file. Like other clients, it ignores bytes after the end.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let (root, _) = parse_bounded(bytes)?;
        let info = root.get("info").ok_or(Error::Field("info"))?;
        let info = Info::from_value(info)?;
        Ok(Self { root, info })
    }

    /// The info dictionary.
    pub fn info(self) -> Info<'a> {
        self.info
    }

    /// The trackers' URLs: every tier of BEP 12's list in order, or else the single `announce`.
    pub fn trackers(self) -> impl Iterator<Item = &'a str> {
        self.tracker_tiers().flatten()
    }

    /// The same trackers, tier by tier.
    pub fn tracker_tiers(self) -> impl Iterator<Item = impl Iterator<Item = &'a str>> {
        let tiers = self.root.get("announce-list").and_then(Value::list);
        let mut listed = tiers.into_iter().flatten().filter(|tier| urls(*tier).next().is_some()).peekable();
        let single = match listed.peek() {
            Some(_) => None,
            None => self.root.get("announce"),
        };
        listed.chain(single).map(urls)
    }

    /// The web seeds' URLs (BEP 19).
    pub fn web_seeds(self) -> impl Iterator<Item = &'a str> {
        self.root.get("url-list").into_iter().flat_map(urls)
    }
}

/// One URL or a list of them. They are only hints, so a malformed one is skipped.
fn urls(value: Value<'_>) -> impl Iterator<Item = &str> {
    let listed = value.list().into_iter().flatten();
    listed.chain([value]).filter_map(Value::text).map(str::trim).filter(|url| !url.is_empty())
}
