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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kad::{Contact, Version};

    const KEY: Id = Id([1; 20]);

    fn holder(node: u8, port: u16, expires: u64) -> Record {
        let contact = Contact { id: Id([node; 20]), address: ([10, 0, 0, node], port).into() };
        Record { value: Value::Holder(contact), expires: Instant::from_millis(expires) }
    }

    fn version(content: u8, (length, seen): (u64, u64), expires: u64) -> Record {
        let value = Value::Version(Version { content: Id([content; 20]), length, seen });
        Record { value, expires: Instant::from_millis(expires) }
    }

    fn after(inserted: &[Record]) -> Records {
        let mut records = Records::new(100);
        inserted.iter().for_each(|record| records.insert(KEY, *record));
        records
    }

    #[track_caller]
    fn assert_keeps(records: &Records, millis: u64, expected: &[Record]) {
        let kept: Vec<_> = records.get(Instant::from_millis(millis), &KEY).map(|it| (it.value, it.expires)).collect();
        assert_eq!(kept, expected.iter().map(|it| (it.value, it.expires)).collect::<Vec<_>>());
    }

    #[test]
    fn a_value_is_given_out_until_it_expires() {
        let [brief, lasting] = [holder(1, 1, 10), holder(2, 1, 20)];
        let records = after(&[brief, lasting]);
        assert_keeps(&records, 9, &[brief, lasting]);
        assert_keeps(&records, 10, &[lasting]);
    }

    #[test]
    fn a_holder_is_replaced_only_by_a_record_that_lasts_as_long() {
        assert_keeps(&after(&[holder(1, 1, 10), holder(1, 2, 10)]), 0, &[holder(1, 2, 10)]);
        assert_keeps(&after(&[holder(1, 1, 10), holder(1, 2, 9)]), 0, &[holder(1, 1, 10)]);
    }

    #[test]
    fn an_older_sighting_of_a_version_only_prolongs_it() {
        for (new, kept) in [((2, 4), (1, 5)), ((2, 5), (2, 5)), ((2, 6), (2, 6))] {
            assert_keeps(&after(&[version(1, (1, 5), 10), version(1, new, 20)]), 0, &[version(1, kept, 20)]);
        }
        let two = [version(1, (1, 5), 10), version(2, (1, 5), 10)];
        assert_keeps(&after(&two), 0, &two);
    }

    #[test]
    fn a_full_key_loses_the_value_that_would_expire_first() {
        let records = after(&(0..=20).map(|node| holder(node, 1, 100 + u64::from(node ^ 7))).collect::<Vec<_>>());
        let is_kept = |node| records.get(Instant::ZERO, &KEY).any(|it| subject(&it.value) == Id([node; 20]));
        assert!((0..=20).filter(|node| !is_kept(*node)).eq([7]));
    }

    #[test]
    fn a_full_store_takes_nothing_until_something_is_dropped() {
        let mut records = Records::new(2);
        (1..=3).for_each(|key| records.insert(Id([key; 20]), holder(1, 1, key.into())));
        assert!(records.keys().eq([Id([1; 20]), Id([2; 20])]));
        records.retain(|record| record.expires > Instant::from_millis(1));
        (3..=4).for_each(|key| records.insert(Id([key; 20]), holder(1, 1, key.into())));
        assert!(records.keys().eq([Id([2; 20]), Id([3; 20])]));
    }
}
