//! How many bytes this machine has taken from neighbours and from origins.

use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::{self, Entry, Lock};
use super::{Error, StateDir};

const FILE_NAME: &str = "totals.json";
const LOCK_NAME: &str = "totals.lock";
/// Ten seconds in all. A blocking lock would wait for ever on a suspended process.
const LOCK_ATTEMPTS: u32 = 5000;
const LOCK_PAUSE: Duration = Duration::from_millis(2);

#[derive(Default, Serialize, Deserialize)]
struct Totals {
    lan_bytes: u64,
    origin_bytes: u64,
}

impl Entry for Totals {
    const CURE: &'static str = "the next download starts the count again";
}

impl StateDir {
    /// All the bytes fetched so far: from neighbours, and from origins.
    pub fn totals(&self) -> Result<(u64, u64), Error> {
        let totals: Totals = entry::read(&self.path.join(FILE_NAME))?.unwrap_or_default();
        Ok((totals.lan_bytes, totals.origin_bytes))
    }

    pub(crate) fn add_totals(&self, lan_bytes: u64, origin_bytes: u64) -> Result<(), Error> {
        let _lock = self.lock_totals()?;
        let (lan_before, origin_before) = match self.totals() {
            Err(Error::Damaged { .. }) => (0, 0),
            totals => totals?,
        };
        let totals = Totals {
            lan_bytes: lan_before.saturating_add(lan_bytes),
            origin_bytes: origin_before.saturating_add(origin_bytes),
        };
        entry::write(&self.path.join(FILE_NAME), &totals)
    }

    fn lock_totals(&self) -> Result<Lock, Error> {
        for _ in 0..LOCK_ATTEMPTS {
            if let Some(lock) = Lock::try_take(&self.path, LOCK_NAME)? {
                return Ok(lock);
            }
            thread::sleep(LOCK_PAUSE);
        }
        let path = self.path.join(LOCK_NAME);
        Err(Error::Locked { path })
    }
}
