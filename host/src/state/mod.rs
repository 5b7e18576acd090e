//! What a machine remembers between runs, as one small JSON file for each entry.
//!
//! Any number of processes may share the folder. Each file is replaced whole, so readers take no
//! lock; damage costs only the entry it hits; and a file of a newer format is never changed.

mod baselines;
mod cache_limit;
pub(crate) mod encoding;
mod entry;
mod error;
mod folder;
mod groups;
mod holdings;
mod identity;
mod partials;
mod receipts;
#[cfg(test)]
mod tests;
mod totals;

pub(crate) use cache_limit::CacheLimit;
pub(crate) use entry::{Listing, Lock};
pub(crate) use error::Error;
pub(crate) use folder::StateDir;
pub(crate) use groups::StoredGroup;
pub(crate) use holdings::{Holding, HoldingKey, Pieces};
pub(crate) use identity::Identity;
pub(crate) use receipts::{Receipt, Receipts};
