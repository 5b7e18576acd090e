//! The limit that the user has given the cache. It is kept here, since the cache's own folder may be deleted at any time.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::entry::{self, Entry};
use super::error::Error;

#[derive(Clone, Debug)]
pub(crate) struct CacheLimit(pub(super) PathBuf);

#[derive(Serialize, Deserialize)]
struct Limit {
    bytes: u64,
}

impl Entry for Limit {
    const CURE: &'static str = "set the limit again";
}

impl CacheLimit {
    pub(crate) fn read(&self) -> Option<u64> {
        entry::read::<Limit>(&self.0).ok().flatten().map(|limit| limit.bytes)
    }

    pub(crate) fn write(&self, bytes: u64) -> Result<(), Error> {
        entry::write(&self.0, &Limit { bytes })
    }
}
