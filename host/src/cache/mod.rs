//! Content that lanfirst owns: capped, shared by every process of its user, and checked whenever it is read.
//!
//! ```text
//! ledger                  the lock, and how much room is taken
//! objects/SHA256          the bytes
//! names/GROUP/KEY         a record, for each key under which that group may have an object
//! names/GROUP/large/KEY   one more for an object that is worth publishing
//! ```
//!
//! A file's time is that of its last use. Nothing is synced, and only making room takes the lock: an object is
//! renamed into place, and whatever is missing, torn or damaged counts as not there.

mod folder;
mod ledger;
mod record;
#[cfg(test)]
mod tests;

pub use self::folder::{Cache, CacheUsage};
pub(crate) use self::folder::{OWN, Object};
pub(crate) use self::record::Record;
