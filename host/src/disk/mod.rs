//! Content on disk: listing it, reading it in place, and staging a download until it is whole.
//!
//! Nothing is read or written through a link below a root, and a target's final name is at all
//! times absent, its old self, or complete and synced.

mod error;
mod finish;
mod folder;
mod hash;
mod journal;
mod manifest;
mod names;
mod open_files;
pub(crate) mod platform;
mod scan;
mod staging;
mod store;
#[cfg(test)]
pub(crate) mod tests;
mod walk;

pub use error::Error;
pub(crate) use folder::{clear_staging, inspect_staging, resolve_target, sweep_staging};
pub(crate) use hash::{hash_pieces, sha256};
pub(crate) use manifest::{Entry, Kind, Manifest, RelativePath, Skipped, Stamp};
pub(crate) use names::file_name;
pub(crate) use scan::{Scan, scan};
pub(crate) use staging::Staging;
pub(crate) use store::Store;

/// The most files in one folder tree. Its subfolders, and what is skipped, have the same limit.
pub(crate) const MAX_FILES: usize = 1_000_000;
/// The most components in a path below the root.
pub(crate) const MAX_DEPTH: usize = 64;
/// The version of the record and the journal in a staging folder.
const STAGING_FORMAT: u64 = 1;
