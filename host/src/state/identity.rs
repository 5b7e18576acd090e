//! A key that survives restarts, but differs between processes and between copies of the folder.

use std::fmt;
use std::path::PathBuf;

use lanfirst_core::{Id, link};
use serde::{Deserialize, Serialize};

use super::encoding;
use super::entry::{self, Entry, Lock};
use super::error::{At, Error};

pub(super) const FILE: &str = "identity.json";

/// The most processes that can run at once on one state folder.
const MAX_SLOTS: u32 = 1024;
const SERVING: &str = "slots/serving.lock";

#[derive(Clone, Debug)]
pub(crate) struct Identities(pub(super) PathBuf);

/// A node's secret key, which no other process gets until this is dropped.
pub(crate) struct Identity {
    pub secret_key: [u8; 32],
    pub slot: u32,
    _lock: Lock,
}

#[derive(Serialize, Deserialize)]
struct Seed {
    #[serde(with = "encoding::bytes")]
    secret: [u8; 32],
}

impl Entry for Seed {
    const CURE: &'static str = "restore it from a backup, or delete it to give this machine a new identity";
    const IS_SECRET: bool = true;
}

impl Identities {
    /// Locks the lowest free slot, and derives its key.
    pub(crate) fn claim(&self) -> Result<Identity, Error> {
        let (machine, host) = this_machine();
        self.claim_on(&machine, &host)
    }

    /// The key of slot 0, whoever holds that.
    pub(crate) fn first_key(&self) -> Result<[u8; 32], Error> {
        let (machine, host) = this_machine();
        Ok(self.seed()?.key(&machine, &host, 0))
    }

    /// The node ID of each slot that has ever been taken.
    pub(crate) fn ids(&self) -> Vec<Id> {
        let ((machine, host), Ok(seed)) = (this_machine(), self.seed()) else { return Vec::new() };
        self.slots().map(|slot| link::Identity::new(seed.key(&machine, &host, slot)).id()).collect()
    }

    /// Whether any process has a slot.
    pub(crate) fn is_any_taken(&self) -> bool {
        self.slots().any(|slot| matches!(Lock::try_take(&self.0.join("slots"), &format!("{slot}.lock")), Ok(None)))
    }

    /// Marks this process as one that serves all the holdings, until the lock is dropped.
    pub(crate) fn mark_serving(&self) -> Option<Lock> {
        Lock::share(&self.0, SERVING)
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.0.join(SERVING).exists() && matches!(Lock::try_take(&self.0, SERVING), Ok(None))
    }

    fn slots(&self) -> impl Iterator<Item = u32> {
        (0..MAX_SLOTS).take_while(|slot| self.0.join(format!("slots/{slot}.lock")).exists())
    }

    pub(super) fn claim_on(&self, machine: &[u8], host: &[u8]) -> Result<Identity, Error> {
        let seed = self.seed()?;
        let slots = self.0.join("slots");
        entry::ensure_folder(&slots)?;
        for slot in 0..MAX_SLOTS {
            if let Some(_lock) = Lock::try_take(&slots, &format!("{slot}.lock"))? {
                return Ok(Identity { secret_key: seed.key(machine, host, slot), slot, _lock });
            }
        }
        Err(Error::Locked { path: slots })
    }

    fn seed(&self) -> Result<Seed, Error> {
        let path = self.0.join(FILE);
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).at(&path)?;
        entry::read_or_create(&path, Seed { secret })
    }
}

impl Seed {
    fn key(&self, machine: &[u8], host: &[u8], slot: u32) -> [u8; 32] {
        entry::hash(&[b"lanfirst identity", &self.secret, machine, host, &slot.to_be_bytes()])
    }
}

/// The machine's own ID and its name.
fn this_machine() -> (Vec<u8>, Vec<u8>) {
    (machine_uid::get().unwrap_or_default().into_bytes(), gethostname::gethostname().into_encoded_bytes())
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("slot", &self.slot).finish_non_exhaustive()
    }
}
