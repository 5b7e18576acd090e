//! What a finished download tells its user.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use lanfirst_core::node::{OriginReason, Source};

/// Tells one download's events from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DownloadId(u64);

/// A download that is verified, synced and in place. The three counts add up to `bytes`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Done {
    /// The file or the folder, as an absolute path.
    pub path: PathBuf,
    /// Its length. For a part of a folder, that of the pieces that hold it.
    pub bytes: u64,
    /// The bytes that came from peers.
    pub lan_bytes: u64,
    /// The bytes that came from the origin, without the samples that a copy was compared with.
    pub origin_bytes: u64,
    /// The bytes that this machine had already.
    pub reused_bytes: u64,
    /// Each source that gave any, with how many.
    pub sources: Vec<(Source, u64)>,
    /// Why the origin was used, if it was.
    pub origin_reason: Option<OriginReason>,
    /// When members last saw this version, if the origin was not asked.
    pub possibly_stale: Option<SystemTime>,
    /// What the shared folder had and the result lacks, by its path in the folder, and why.
    pub skipped: Vec<(PathBuf, &'static str)>,
    /// How many more files and folders the publisher has left out on purpose.
    pub excluded: u64,
    /// Where the files lie that the user had changed, and that an update has set aside or not removed.
    pub kept: Vec<PathBuf>,
    /// How many files and links an update has added, replaced or removed.
    pub changes: usize,
    /// Whether others can get it from us: false if it is private, or has no group or swarm.
    pub is_offered: bool,
    /// Whether it is kept from its group only for want of [`Get::share_private`](crate::Get::share_private).
    pub is_private: bool,
}

impl DownloadId {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}
