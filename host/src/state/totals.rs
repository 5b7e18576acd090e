//! How many bytes this machine has taken from neighbours and from origins.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::{self, Entry, Lock};
use super::error::Error;

const FILE_NAME: &str = "totals.json";
const LOCK_NAME: &str = "totals.lock";
/// Ten seconds in all. A blocking lock would wait for ever on a suspended process.
const LOCK_ATTEMPTS: u32 = 5000;
const LOCK_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Debug)]
pub(crate) struct Totals(pub(super) PathBuf);

#[derive(Default, Serialize, Deserialize)]
struct Counts {
    lan_bytes: u64,
    origin_bytes: u64,
}

impl Entry for Counts {
    const CURE: &'static str = "the next download starts the count again";
}

impl Totals {
    /// All the bytes fetched so far: from neighbours, and from origins.
    pub(crate) fn read(&self) -> Result<(u64, u64), Error> {
        let totals: Counts = entry::read(&self.0.join(FILE_NAME))?.unwrap_or_default();
        Ok((totals.lan_bytes, totals.origin_bytes))
    }

    pub(crate) fn add(&self, lan_bytes: u64, origin_bytes: u64) -> Result<(), Error> {
        let _lock = match self.lock() {
            // Two downloads that end at once may then count as one.
            Err(Error::NoLocks) => None,
            lock => Some(lock?),
        };
        let (lan_before, origin_before) = match self.read() {
            Err(Error::Damaged { .. }) => (0, 0),
            totals => totals?,
        };
        let totals = Counts {
            lan_bytes: lan_before.saturating_add(lan_bytes),
            origin_bytes: origin_before.saturating_add(origin_bytes),
        };
        entry::write(&self.0.join(FILE_NAME), &totals)
    }

    fn lock(&self) -> Result<Lock, Error> {
        for _ in 0..LOCK_ATTEMPTS {
            if let Some(lock) = Lock::try_take(&self.0, LOCK_NAME)? {
                return Ok(lock);
            }
            thread::sleep(LOCK_PAUSE);
        }
        let path = self.0.join(LOCK_NAME);
        Err(Error::Locked { path })
    }
}
