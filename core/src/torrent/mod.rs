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
mod file;
mod info;
#[cfg(feature = "alloc")]
mod magnet;
mod omission;
#[cfg(feature = "alloc")]
pub mod symlink;
#[cfg(all(test, feature = "alloc"))]
mod tests;

#[cfg(feature = "alloc")]
pub use build::{InfoBuilder, encode};
pub use file::Torrent;
pub use info::{Components, File, Info};
#[cfg(feature = "alloc")]
pub use magnet::{Magnet, MagnetError};
pub use omission::Omission;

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
/// Our keys there for what the author has left out: by its path, or on purpose and so only by its number.
const OMITTED_KEY: &str = "lanfirst.omitted";
const EXCLUDED_KEY: &str = "lanfirst.excluded";
/// Our keys in a file's entry: a link's exact text, and the mark of a file that only its owner may read.
const LINK_KEY: &str = "lanfirst.link";
const PRIVATE_KEY: &str = "lanfirst.private";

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

fn parse_bounded(bytes: &[u8]) -> Result<(Value<'_>, &[u8]), Error> {
    if bytes.len() > MAX_METADATA {
        return Err(Error::TooLarge);
    }
    Value::parse(bytes).map_err(Error::Bencode)
}
