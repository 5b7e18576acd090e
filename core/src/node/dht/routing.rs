//! One group's routing table, and the values that we keep for its members.

use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use crate::kad::records::{Record, Records};
use crate::kad::{Bucket, Contact, K, Observed, Table, Value};
use crate::node::Event;
use crate::node::catalog::Catalog;
use crate::node::context::Context;
use crate::node::groups::GroupNumber;
use crate::node::notice::Notice;
use crate::{Few, Id, Instant};

/// No value is kept for longer, whatever its Store says.
const MAX_LIFETIME: u32 = 24 * 60 * 60;

pub struct Routing {
    number: GroupNumber,
    id: Id,
    table: Table<Vec<Bucket>>,
    records: Records,
    /// The size of the table when all holdings were last published.
    published_to: usize,
}

impl Routing {
    pub fn new(cx: &Context, number: GroupNumber, id: Id) -> Self {
        let table = Table::new(cx.id(), alloc::vec![Bucket::new(); cx.limits().buckets.min(160)]);
        Self { number, id, table, records: Records::new(cx.limits().records), published_to: 0 }
    }

    pub fn id(&self) -> Id {
        self.id
    }

    pub fn table(&self) -> &Table<Vec<Bucket>> {
        &self.table
    }

    /// In a smaller group every lookup reaches every holder, who answers for itself.
    pub fn needs_records(&self) -> bool {
        self.table.len() >= K / 2
    }

    /// Whether all holdings are to be published now: at a refresh, and whenever the table has doubled.
    pub fn start_publishing(&mut self, is_refresh: bool) -> bool {
        let is_due = is_refresh || (self.needs_records() && self.table.len() >= 2 * self.published_to);
        if is_due {
            self.published_to = self.table.len();
        }
        is_due && self.needs_records()
    }

    pub fn observe(&mut self, cx: &mut Context, contact: Contact) -> Observed {
        let observed = self.table.observe(cx.now(), contact);
        if observed == Observed::Added {
            cx.report_if_room(Event::PeerFound { group: self.id, contact });
            cx.notice(Notice::TableChanged(self.number));
        }
        observed
    }

    /// Forgets a contact, unless it is known at another address than the one that `failed`.
    pub fn remove(&mut self, cx: &mut Context, id: Id, failed: Option<SocketAddr>) {
        let has_moved = failed.zip(self.table.get(&id)).is_some_and(|(failed, known)| known.address != failed);
        if !has_moved && self.table.remove(&id) {
            cx.report_if_room(Event::PeerLost { group: self.id, id });
            cx.notice(Notice::TableChanged(self.number));
        }
    }

    pub fn keep(&mut self, now: Instant, key: Id, value: Value, seconds: u32) {
        let expires = now + Duration::from_secs(seconds.min(MAX_LIFETIME).into());
        self.records.insert(key, Record { value, expires });
    }

    pub fn drop_expired(&mut self, now: Instant) {
        self.records.retain(|record| record.expires > now);
    }

    /// What we have under `key`: our own holding first, then the values kept for others.
    pub fn values(&self, cx: &Context, catalog: &Catalog, key: Id) -> Few<Value> {
        let holder = catalog.lists(self.id, key).then(|| own_holder_value(cx));
        let version = catalog.latest_version(self.id, key).map(Value::Version);
        holder.into_iter().chain(version).chain(self.records.get(cx.now(), &key).map(|record| record.value)).collect()
    }

    /// A newcomer among the closest to a key gets its values from the two nodes that were closest.
    pub fn records_for(&self, cx: &Context, newcomer: Id) -> Vec<(Id, Record)> {
        let others = || self.table.contacts().filter(|contact| contact.id != newcomer);
        let is_among = |closest: usize, id: Id, key: &Id| {
            others().filter(|other| other.id.distance(key) < id.distance(key)).nth(closest - 1).is_none()
        };
        let keys = self.records.keys().filter(|key| is_among(2, cx.id(), key) && is_among(K, newcomer, key));
        keys.flat_map(|key| self.records.get(cx.now(), &key).map(|it| (key, *it)).collect::<Vec<_>>()).collect()
    }
}

/// Whoever gets this puts in the address at which it sees us.
pub fn own_holder_value(cx: &Context) -> Value {
    Value::Holder(Contact { id: cx.id(), address: ([0, 0, 0, 0], cx.config().port).into() })
}
