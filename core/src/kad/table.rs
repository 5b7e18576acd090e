//! Bucket `i` holds the contacts that share exactly `i` leading bits with us, except that the last
//! bucket in use holds all that share more. Only that one splits.

use heapless::Vec;

use super::{Contact, K};
use crate::{Few, Id, Instant};

const REPLACEMENTS: usize = 4;

#[derive(Clone, Copy, Debug)]
struct Entry {
    contact: Contact,
    seen: Instant,
}

/// Room for [`K`] contacts and a few replacements.
#[derive(Clone, Debug, Default)]
pub struct Bucket {
    /// Least recently seen first, as are the replacements.
    entries: Vec<Entry, K>,
    replacements: Vec<Entry, REPLACEMENTS>,
}

impl Bucket {
    /// An empty bucket.
    pub const fn new() -> Self {
        Self { entries: Vec::new(), replacements: Vec::new() }
    }
}

/// What became of a contact that was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Observed {
    /// It is new to the table.
    Added,
    /// It was known, and is now the most recently seen of its bucket.
    Refreshed,
    /// Its bucket is full, so it waits as a replacement. If `oldest` fails a Ping, remove that.
    Waiting {
        /// The bucket's least recently seen contact.
        oldest: Contact,
        /// When that was.
        seen: Instant,
    },
    /// It is ourselves, or the table has no buckets.
    Ignored,
}

/// A routing table over the caller's buckets: an array, a slice or a `Vec`.
///
/// A group of `n` nodes fills about log₂(n / 20) + 2 buckets. With fewer, the last cannot split.
#[derive(Clone, Debug)]
pub struct Table<S> {
    own: Id,
    buckets: S,
    last: usize,
}

impl<S: AsRef<[Bucket]> + AsMut<[Bucket]>> Table<S> {
    /// An empty table for the node `own`.
    pub fn new(own: Id, mut buckets: S) -> Self {
        buckets.as_mut().fill(Bucket::new());
        Self { own, buckets, last: 0 }
    }

    /// Notes that `contact` has just proved itself alive.
    pub fn observe(&mut self, now: Instant, contact: Contact) -> Observed {
        if contact.id == self.own || self.buckets.as_ref().is_empty() {
            return Observed::Ignored;
        }
        let entry = Entry { contact, seen: now };
        loop {
            let index = self.index(&contact.id);
            let can_split = index == self.last && index + 1 < self.buckets.as_ref().len().min(160);
            let bucket = &mut self.buckets.as_mut()[index];
            let known = take(&mut bucket.entries, &contact.id);
            take(&mut bucket.replacements, &contact.id);
            if bucket.entries.push(entry).is_ok() {
                return if known { Observed::Refreshed } else { Observed::Added };
            }
            if can_split {
                self.split();
                continue;
            }
            if bucket.replacements.is_full() {
                bucket.replacements.remove(0);
            }
            bucket.replacements.extend([entry]);
            let Entry { contact: oldest, seen } = bucket.entries[0];
            return Observed::Waiting { oldest, seen };
        }
    }

    /// Forgets a contact, and gives its place to the newest replacement. Says whether it had one.
    pub fn remove(&mut self, id: &Id) -> bool {
        let index = self.index(id);
        let Some(bucket) = self.buckets.as_mut().get_mut(index) else { return false };
        take(&mut bucket.replacements, id);
        let known = take(&mut bucket.entries, id);
        if known {
            bucket.entries.extend(bucket.replacements.pop());
            bucket.entries.sort_unstable_by_key(|entry| entry.seen);
        }
        known
    }

    /// The contact with this ID.
    pub fn get(&self, id: &Id) -> Option<Contact> {
        let bucket = self.buckets.as_ref().get(self.index(id))?;
        bucket.entries.iter().map(|entry| entry.contact).find(|contact| contact.id == *id)
    }

    /// The [`K`] contacts closest to `target`, closest first.
    pub fn closest(&self, target: &Id) -> Few<Contact> {
        Few::closest(target, self.contacts())
    }

    /// Every contact, without the replacements.
    pub fn contacts(&self) -> impl Iterator<Item = Contact> {
        self.in_use().flat_map(|bucket| &bucket.entries).map(|entry| entry.contact)
    }

    /// The number of contacts.
    pub fn len(&self) -> usize {
        self.in_use().map(|bucket| bucket.entries.len()).sum()
    }

    /// Whether there is no contact.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how many other nodes the group has, judged by how crowded our own neighbourhood is.
    pub fn estimated_size(&self) -> u64 {
        let known = self.len() as u64;
        let Some(edge) = self.closest(&self.own).get(K - 1).copied() else { return known };
        let [a, b, c, d, ..] = edge.id.distance(&self.own).to_bytes();
        let share_of_space = u64::from(u32::from_be_bytes([a, b, c, d])) + 1;
        known.max(((K as u64) << 32) / share_of_space)
    }

    fn in_use(&self) -> impl Iterator<Item = &Bucket> {
        self.buckets.as_ref().iter().take(self.last + 1)
    }

    fn index(&self, id: &Id) -> usize {
        (self.own.distance(id).shared_prefix() as usize).min(self.last)
    }

    fn split(&mut self) {
        let (own, depth) = (self.own, self.last);
        let buckets = self.buckets.as_mut();
        for entry in core::mem::take(&mut buckets[depth].entries) {
            let deeper = own.distance(&entry.contact.id).shared_prefix() as usize > depth;
            buckets[depth + usize::from(deeper)].entries.extend([entry]);
        }
        self.last += 1;
    }
}

impl Few<Contact> {
    /// The [`K`] of `contacts` that are closest to `target`, closest first.
    pub(crate) fn closest(target: &Id, contacts: impl Iterator<Item = Contact>) -> Self {
        let mut best = Vec::<Contact, K>::new();
        for contact in contacts {
            let distance = contact.id.distance(target);
            if best.is_full() && best[K - 1].id.distance(target) < distance {
                continue;
            }
            best.truncate(K - 1);
            let place = best.partition_point(|other| other.id.distance(target) < distance);
            let _ = best.insert(place, contact);
        }
        Few(best)
    }
}

fn take<const N: usize>(entries: &mut Vec<Entry, N>, id: &Id) -> bool {
    entries.iter().position(|entry| entry.contact.id == *id).map(|place| entries.remove(place)).is_some()
}
