use std::net::SocketAddr;

use lanfirst_conformance::strategies::{ids, ids_near};
use lanfirst_core::kad::{Bucket, Contact, K, Observed, Table};
use lanfirst_core::{Id, Instant};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const OWN: Id = Id([0x5a; 20]);
const REPLACEMENTS: usize = 4;

/// Two flat lists, least recently seen first. A bucket is a filter over them.
#[derive(Default)]
struct Model {
    buckets: u32,
    splits: u32,
    contacts: Vec<(Contact, Instant)>,
    waiting: Vec<(Contact, Instant)>,
}

impl Model {
    fn bucket(&self, id: &Id) -> u32 {
        OWN.distance(id).shared_prefix().min(self.splits)
    }

    fn beside(&self, list: &[(Contact, Instant)], id: &Id) -> Vec<(Contact, Instant)> {
        list.iter().copied().filter(|(other, _)| self.bucket(&other.id) == self.bucket(id)).collect()
    }

    fn forget(&mut self, id: &Id) -> bool {
        self.waiting.retain(|(other, _)| other.id != *id);
        self.contacts.extract_if(.., |(other, _)| other.id == *id).count() > 0
    }

    fn observe(&mut self, now: Instant, contact: Contact) -> Observed {
        let id = &contact.id;
        if *id == OWN || self.buckets == 0 {
            return Observed::Ignored;
        }
        let known = self.forget(id);
        let is_full = |model: &Self| model.beside(&model.contacts, id).len() == K;
        while is_full(self) && self.bucket(id) == self.splits && self.splits + 1 < self.buckets {
            self.splits += 1;
        }
        if !is_full(self) {
            self.contacts.push((contact, now));
            return if known { Observed::Refreshed } else { Observed::Added };
        }
        let waiting = self.beside(&self.waiting, id);
        if waiting.len() == REPLACEMENTS {
            self.forget(&waiting[0].0.id);
        }
        self.waiting.push((contact, now));
        let (oldest, seen) = self.beside(&self.contacts, id)[0];
        Observed::Waiting { oldest, seen }
    }

    fn remove(&mut self, id: &Id) -> bool {
        let known = self.forget(id);
        if let Some(newest) = self.beside(&self.waiting, id).pop().filter(|_| known) {
            self.forget(&newest.0.id);
            self.contacts.push(newest);
            self.contacts.sort_by_key(|&(_, seen)| seen);
        }
        known
    }

    fn by_distance(&self, target: &Id) -> Vec<Contact> {
        let mut all: Vec<_> = self.contacts.iter().map(|&(contact, _)| contact).collect();
        all.sort_by_key(|contact| contact.id.distance(target));
        all
    }
}

/// Mostly a few buckets deep, where they overflow; sometimes crowded at the very end of the ID.
fn populations() -> impl Strategy<Value = Vec<Id>> {
    let neighbours = any::<u8>().prop_map(|last| Id(std::array::from_fn(|at| if at == 19 { last } else { OWN.0[at] })));
    prop_oneof![3 => vec(ids_near(OWN, 3), 1..200), 1 => vec(neighbours, 1..200), 1 => vec(ids_near(OWN, 160), 1..200)]
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_table_follows_the_model(
        buckets in select(vec![0, 1, 2, 4, 160, 200]),
        population in populations(),
        steps in vec((any::<Index>(), proptest::bool::weighted(0.85), 0..2u64, any::<u16>()), 0..300),
        target in ids(),
    ) {
        let mut table = Table::new(OWN, vec![Bucket::new(); buckets as usize]);
        let (mut model, mut now) = (Model { buckets, ..Model::default() }, 0);
        for (who, is_alive, pause, port) in steps {
            now += pause;
            let (id, now) = (*who.get(&population), Instant::from_millis(now));
            if is_alive {
                let contact = Contact { id, address: SocketAddr::from(([10, 0, 0, 1], port)) };
                prop_assert_eq!(table.observe(now, contact), model.observe(now, contact));
            } else {
                prop_assert_eq!(table.remove(&id), model.remove(&id));
            }
            let expected = model.by_distance(&target);
            prop_assert_eq!(table.len(), expected.len());
            prop_assert_eq!(&table.closest(&target)[..], &expected[..K.min(expected.len())]);
            prop_assert_eq!(table.get(&id), expected.iter().copied().find(|contact| contact.id == id));
            prop_assert!(table.estimated_size() >= expected.len() as u64);
        }
        let mut all: Vec<_> = table.contacts().collect();
        all.sort_by_key(|contact| contact.id.distance(&target));
        prop_assert_eq!(all, model.by_distance(&target));
    }
}
