//! How many bytes this machine has taken from neighbours and from origins, and has served.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, SystemTime};

use lanfirst_core::card::Traffic;
use serde::{Deserialize, Serialize};

use super::entry::{self, Entry, Lock};
use super::error::Error;

const FILE_NAME: &str = "totals.json";
const MAX_DAYS: usize = 366;
const LOCK_NAME: &str = "totals.lock";
/// Ten seconds in all. A blocking lock would wait for ever on a suspended process.
const LOCK_ATTEMPTS: u32 = 5000;
const LOCK_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Debug)]
pub(crate) struct Totals(pub(super) PathBuf);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub lan_bytes: u64,
    pub origin_bytes: u64,
    #[serde(default)]
    pub served_bytes: u64,
    /// Those of `lan_bytes` that spared no origin: they had none, or came from this very machine.
    #[serde(default)]
    unspared_bytes: u64,
    /// For each day since 1970: the bytes saved, from origins, and served.
    #[serde(default)]
    days: Vec<(u32, [u64; 3])>,
}

impl Counts {
    pub(crate) fn total(&self) -> Traffic {
        Traffic {
            saved: self.lan_bytes.saturating_sub(self.unspared_bytes),
            origin: self.origin_bytes,
            served: self.served_bytes,
        }
    }

    pub(crate) fn days(&self) -> impl Iterator<Item = (u32, Traffic)> {
        self.days.iter().map(|&(day, [saved, origin, served])| (day, Traffic { saved, origin, served }))
    }

    fn add(&mut self, today: u32, lan_bytes: u64, traffic: Traffic) {
        self.lan_bytes = self.lan_bytes.saturating_add(lan_bytes);
        self.origin_bytes = self.origin_bytes.saturating_add(traffic.origin);
        self.served_bytes = self.served_bytes.saturating_add(traffic.served);
        self.unspared_bytes = self.unspared_bytes.saturating_add(lan_bytes.saturating_sub(traffic.saved));
        let mut days: BTreeMap<u32, Traffic> = self.days().collect();
        days.entry(today).or_default().add(traffic);
        let kept = days.iter().skip(days.len().saturating_sub(MAX_DAYS));
        self.days = kept.map(|(day, it)| (*day, [it.saved, it.origin, it.served])).collect();
    }
}

impl Entry for Counts {
    const CURE: &'static str = "the next download starts the count again";
}

impl Totals {
    pub(crate) fn read(&self) -> Result<Counts, Error> {
        Ok(entry::read(&self.0.join(FILE_NAME))?.unwrap_or_default())
    }

    /// `lan_bytes` came from peers, whether or not they saved anything.
    pub(crate) fn add(&self, lan_bytes: u64, traffic: Traffic) -> Result<(), Error> {
        let _lock = match self.lock() {
            // Two downloads that end at once may then count as one.
            Err(Error::NoLocks) => None,
            lock => Some(lock?),
        };
        let mut totals = match self.read() {
            Err(Error::Damaged { .. }) => Counts::default(),
            totals => totals?,
        };
        totals.add(
            (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 86_400) as u32,
            lan_bytes,
            traffic,
        );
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
