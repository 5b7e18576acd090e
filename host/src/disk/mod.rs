//! Content on disk: listing it, reading it in place, and staging a download until it is whole.
//!
//! Nothing is read or written through a link below a root, and each file of a target is at all
//! times absent, its old self, or complete and synced.

mod component;
mod digests;
mod earlier;
mod error;
mod finish;
mod folder;
mod hash;
mod journal;
mod links;
mod lock;
mod loose;
mod manifest;
mod names;
mod open_files;
mod patterns;
mod places;
pub(crate) mod platform;
mod relative;
mod rename;
mod reuse;
mod scan;
mod staging;
mod store;
#[cfg(test)]
pub(crate) mod tests;
mod update;
mod walk;

pub(crate) use digests::{Digester, digests, sha256};
pub(crate) use earlier::Earlier;
pub(crate) use error::Error;
pub(crate) use finish::{Syncing, sync_together};
pub use folder::Partial;
pub(crate) use folder::{clear_staging, has_spent_staging, inspect_staging, make_folder, resolve_target, space_at};
pub(crate) use hash::{hash_piece, hash_pieces};
pub(crate) use loose::Loose;
pub(crate) use manifest::{Entry, Kind, Manifest, Skipped, Stamp};
pub(crate) use names::file_name;
pub(crate) use patterns::Patterns;
pub(crate) use relative::RelativePath;
pub(crate) use rename::refuse_special;
pub(crate) use reuse::Reuse;
pub(crate) use scan::{Scan, scan};
pub(crate) use staging::{Prepared, Staging, Stream};
pub(crate) use store::Store;
pub(crate) use update::{Change, Update};

/// The most files in one folder tree. Its subfolders, and what is skipped, have the same limit.
pub(crate) const MAX_FILES: usize = 1_000_000;
/// The most components in a path below the root.
pub(crate) const MAX_DEPTH: usize = 64;
/// The version of the record and the journal in a staging folder.
const STAGING_FORMAT: u64 = 1;
