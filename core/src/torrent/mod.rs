//! `.torrent` files and magnet URIs: BitTorrent v1, and the v1 half of hybrids.
//!
//! Reading needs no allocator: [`Torrent`] and [`Info`] are checked views of the caller's bytes.
//!
//! ```
//! use lanfirst_core::torrent::{Error, Torrent};
//!
//! let file = b"d4:infod6:lengthi5e4:name5:a.txt12:piece lengthi16384e6:pieces20:01234567890123456789ee";
//! let info = Torrent::parse(file)?.info();
//! assert_eq!((info.name(), info.layout().pieces()), (&b"a.txt"[..], 1));
//! # Ok::<(), Error>(())
//! ```

#[cfg(feature = "alloc")]
mod build;
mod info;
#[cfg(feature = "alloc")]
mod magnet;
#[cfg(all(test, feature = "alloc"))]
mod tests;

#[cfg(feature = "alloc")]
pub use build::{InfoBuilder, encode};
pub use info::{Components, File, Info};
#[cfg(feature = "alloc")]
pub use magnet::{Magnet, MagnetError};

use crate::LayoutError;
use crate::bencode::{self, Value};

/// The most bytes in a `.torrent` file or an info dictionary.
pub const MAX_METADATA: usize = 128 << 20;
/// The most files, pad files included, and separately the most empty folders.
pub const MAX_FILES: usize = 1_000_000;
/// The most components in one path.
pub const MAX_PATH_DEPTH: usize = 256;

/// Our key in the info dictionary for empty folders, which BEP 3 cannot express.
const FOLDERS_KEY: &str = "lanfirst.folders";

/// A checked `.torrent` file.
#[derive(Clone, Copy, Debug)]
pub struct Torrent<'a> {
    root: Value<'a>,
    info: Info<'a>,
}

/// Why bytes are not a usable torrent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There are more than [`MAX_METADATA`] bytes.
    #[error("the torrent is larger than the limit of {} MiB", MAX_METADATA >> 20)]
    TooLarge,
    /// The bytes are not bencode.
    #[error("not a torrent: {0}")]
    Bencode(bencode::Error),
    /// Bytes follow the info dictionary.
    #[error("stray bytes follow the info dictionary")]
    TrailingBytes,
    /// The field with this key is missing, of the wrong type, or negative.
    #[error("the torrent's `{0}` is missing or malformed")]
    Field(&'static str),
    /// The torrent has no v1 half.
    #[error("this is a BitTorrent v2-only torrent; only v1 and hybrid torrents are supported")]
    V2Only,
    /// There are more than [`MAX_FILES`] files or empty folders.
    #[error("the torrent lists more than the limit of {MAX_FILES} files or folders")]
    TooManyFiles,
    /// A path has more than [`MAX_PATH_DEPTH`] components.
    #[error("a path in the torrent is deeper than the limit of {MAX_PATH_DEPTH} levels")]
    PathTooDeep,
    /// The name or a path could lead out of the target folder.
    #[error("a name in the torrent is empty, `.` or `..`, or holds `/` or NUL")]
    UnsafePath,
    /// The lengths add up to more than 64 bits hold.
    #[error("the torrent's file lengths add up to more than 16 EiB")]
    LengthOverflow,
    /// The piece length or the piece count is out of range.
    #[error(transparent)]
    Layout(#[from] LayoutError),
    /// There is not exactly one hash for each piece.
    #[error("the torrent's piece hashes do not match its length")]
    PieceHashes,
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
        let tiers = self.root.get("announce-list").and_then(Value::list);
        let mut listed = tiers.into_iter().flatten().flat_map(urls).peekable();
        let single = match listed.peek() {
            Some(_) => None,
            None => self.root.get("announce"),
        };
        listed.chain(single.into_iter().flat_map(urls))
    }

    /// The web seeds' URLs (BEP 19).
    pub fn web_seeds(self) -> impl Iterator<Item = &'a str> {
        self.root.get("url-list").into_iter().flat_map(urls)
    }
}

fn parse_bounded(bytes: &[u8]) -> Result<(Value<'_>, &[u8]), Error> {
    if bytes.len() > MAX_METADATA {
        return Err(Error::TooLarge);
    }
    Value::parse(bytes).map_err(Error::Bencode)
}

/// One URL or a list of them. They are only hints, so a malformed one is skipped.
fn urls(value: Value<'_>) -> impl Iterator<Item = &str> {
    let listed = value.list().into_iter().flatten();
    listed.chain([value]).filter_map(Value::text).map(str::trim).filter(|url| !url.is_empty())
}
