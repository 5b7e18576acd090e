//! The values that this node keeps for others.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::{K, Value};
use crate::{Id, Instant};

#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub(crate) value: Value,
    pub(crate) expires: Instant,
}

/// At most [`K`] values under a key, of which the first to expire makes room for a new one; and at
/// most `capacity` in all, past which new values are dropped.
pub(crate) struct Records {
    by_key: BTreeMap<Id, Vec<Record>>,
    count: usize,
    capacity: usize,
}

impl Records {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { by_key: BTreeMap::new(), count: 0, capacity }
    }

    pub(crate) fn insert(&mut self, key: Id, new: Record) {
        let kept = self.by_key.get_mut(&key).map_or(&mut [][..], Vec::as_mut_slice);
        if let Some(same) = kept.iter_mut().find(|record| subject(&record.value) == subject(&new.value)) {
            let is_older = matches!((new.value, same.value), (Value::Version(a), Value::Version(b)) if a.seen < b.seen);
            if !is_older && new.expires >= same.expires {
                same.value = new.value;
            }
            same.expires = same.expires.max(new.expires);
        } else if kept.len() == K {
            kept.sort_unstable_by_key(|record| record.expires);
            kept[0] = new;
        } else if self.count < self.capacity {
            self.by_key.entry(key).or_default().push(new);
            self.count += 1;
        }
    }

    pub(crate) fn get(&self, now: Instant, key: &Id) -> impl Iterator<Item = &Record> {
        self.by_key.get(key).into_iter().flatten().filter(move |record| record.expires > now)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = Id> {
        self.by_key.keys().copied()
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Record) -> bool) {
        self.by_key.retain(|_, records| {
            records.retain(&keep);
            !records.is_empty()
        });
        self.count = self.by_key.values().map(Vec::len).sum();
    }
}

fn subject(value: &Value) -> Id {
    match value {
        Value::Holder(contact) => contact.id,
        Value::Version(version) => version.content,
    }
}
