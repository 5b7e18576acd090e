//! The objects that C holds, each under a number that is never used again.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};

use crate::status::{Result, Status, guard};

/// Shared by all tables, so that a handle of one kind is stale as any other.
static NEXT: AtomicU64 = AtomicU64::new(1);

pub(crate) struct Table<T>(Mutex<BTreeMap<u64, Arc<Mutex<T>>>>);

impl<T> Table<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(crate) fn insert(&self, object: T) -> u64 {
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        self.entries().insert(number, Arc::new(Mutex::new(object)));
        number
    }

    /// The table is not locked during `call`, so different objects can be used at once.
    pub(crate) fn with(&self, number: u64, call: impl FnOnce(&mut T) -> Result) -> Status {
        guard(|| {
            let object = self.entries().get(&number).cloned().ok_or(Status::Stale)?;
            match object.try_lock() {
                Ok(mut object) => call(&mut object),
                Err(TryLockError::WouldBlock) => Err(Status::Busy),
                Err(TryLockError::Poisoned(_)) => Err(Status::Bug),
            }
        })
    }

    /// An object that is in use lives until that call returns.
    pub(crate) fn remove(&self, number: u64) -> Status {
        guard(|| {
            let object = self.entries().remove(&number);
            object.map(drop).ok_or(Status::Stale)
        })
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<Mutex<T>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_spoils_only_its_own_handle() {
        let table = Table::new();
        let [first, second] = [(); 2].map(|()| table.insert(()));
        assert_eq!(table.with(first, |()| panic!("on purpose")), Status::Bug);
        assert_eq!([first, second].map(|it| table.with(it, |()| Ok(()))), [Status::Bug, Status::Ok]);
        assert_eq!([first, first].map(|it| table.remove(it)), [Status::Ok, Status::Stale]);
    }
}
