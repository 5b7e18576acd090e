//! Kademlia's four RPCs over links: asking, answering, and keeping values for others.

use alloc::boxed::Box;
use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use super::groups::Slot;
use super::search::{Search, Wish};
use super::{ConnId, DIAL_TIMEOUT, Event, MessageKind, Node};
use crate::kad::records::Record;
use crate::kad::{Body, Contact, K, MAX_MESSAGE, Malformed, Message, Requests, Value};
use crate::link::Frame;
use crate::pool::Purpose;
use crate::{Few, Id};

/// Longer than a dial, which it may include.
const TIMEOUT: Duration = DIAL_TIMEOUT.saturating_add(Duration::from_secs(2));
const MAX_REQUESTS: usize = 40;
const STORES_AT_ONCE: usize = 3;
/// No value is kept for longer, whatever its Store says.
const MAX_LIFETIME: u32 = 24 * 60 * 60;

#[derive(Default)]
#[allow(clippy::vec_box, reason = "a search takes 3 KiB, and a small node has few")]
pub(super) struct Kademlia {
    requests: Requests<Asked, MAX_REQUESTS>,
    pub(super) searches: Vec<Box<Search>>,
    pub(super) wishes: BTreeSet<Wish>,
    pub(super) stores: VecDeque<(Slot, Contact, Query)>,
    storing: usize,
    /// Whether something has happened that may let a search, a store or a dial go ahead.
    pub(super) may_proceed: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Query {
    Ping,
    FindNode(Id),
    FindValue(Id),
    Store { key: Id, seconds: u32, value: Value },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Why {
    Search(u64),
    Store,
    /// Does the oldest contact of a full bucket deserve its place?
    Challenge,
    /// Is the link alive? Its own deadline deals with silence.
    KeepAlive,
}

#[derive(Clone, Copy)]
struct Asked {
    conn: ConnId,
    group: Slot,
    contact: Contact,
    query: Query,
    why: Why,
    is_retry: bool,
}

impl Node {
    /// Sends a request, dialling if need be. False means that there is no room for it yet.
    pub(super) fn request(&mut self, group: Slot, contact: Contact, query: Query, why: Why) -> bool {
        self.send_request(Asked { conn: ConnId(0), group, contact, query, why, is_retry: false })
    }

    pub(super) fn ping_link(&mut self, conn: ConnId) {
        let Some(member) = self.members.get(&conn).filter(|member| member.requests == 0) else { return };
        let peer = member.link().map(|link| link.contact).zip(member.groups().next());
        if let Some((contact, group)) = peer {
            self.request(group, contact, Query::Ping, Why::KeepAlive);
        }
    }

    pub(super) fn handle_rpc(&mut self, conn: ConnId, group: Slot, bytes: &[u8]) -> Result<(), Malformed> {
        let message = match Message::decode(bytes) {
            Err(Malformed::UnknownMethod) => return Ok(()),
            other => other?,
        };
        let Some(sender) = self.members.get(&conn).and_then(|member| member.link()).map(|link| link.contact) else {
            return Ok(());
        };
        let method = message.body.method();
        if !message.body.is_reply() {
            self.cx.notify(Event::Accepted { from: sender.address, kind: MessageKind::Request(method) });
            if let Some(body) = self.answer_request(conn, group, sender, message.body) {
                self.send_rpc(conn, group, &Message { request_id: message.request_id, body });
            }
        } else if let Ok(asked) = self.kademlia.requests.handle_reply(sender.id, &message) {
            self.cx.notify(Event::Accepted { from: sender.address, kind: MessageKind::Reply(method) });
            if let Why::Search(search) = asked.why {
                let (values, contacts) = match message.body {
                    Body::Values { values, contacts } => (values, contacts),
                    Body::Nodes { contacts } => (Few::new(), contacts),
                    _ => Default::default(),
                };
                let values: Few<_> = values.iter().filter_map(|it| self.localise_value(conn, sender, *it)).collect();
                let contacts: Few<_> = contacts.iter().filter_map(|it| self.localise(conn, sender, *it)).collect();
                self.handle_search_reply(search, &sender.id, &values, &contacts);
            }
            self.end_request(&asked, true);
        }
        self.observe(group, sender);
        Ok(())
    }

    /// A link that had got through may have lost to a duplicate or been evicted, so its requests
    /// deserve a second try.
    pub(super) fn fail_requests_on(&mut self, conn: ConnId, may_retry: bool) {
        while let Some(asked) = self.kademlia.requests.cancel(|asked| asked.conn == conn) {
            let retry = may_retry && !asked.is_retry && asked.why != Why::KeepAlive && self.check_running().is_ok();
            if retry && self.send_request(Asked { is_retry: true, ..asked }) {
                continue;
            }
            if asked.is_retry {
                self.lose_contact(&asked.contact.id, Some(asked.contact.address));
            }
            self.end_request(&asked, false);
        }
    }

    pub(super) fn cancel_requests_in(&mut self, group: Slot) {
        while let Some(asked) = self.kademlia.requests.cancel(|asked| asked.group == group) {
            self.end_request(&asked, false);
        }
    }

    pub(super) fn tend_requests(&mut self) {
        while let Some(asked) = self.kademlia.requests.poll_expired(self.cx.now) {
            // A link that has carried nothing in all that time is dead; a busy one is only slow.
            let link = self.members.get(&asked.conn).and_then(|member| member.link());
            if asked.why != Why::KeepAlive && link.is_some_and(|link| self.cx.now - link.heard >= TIMEOUT) {
                self.close(asked.conn);
                self.lose_contact(&asked.contact.id, Some(asked.contact.address));
            } else if self.members.get(&asked.conn).is_some_and(|member| !member.has_proved(asked.group))
                && let Some(group) = self.groups.get_mut(asked.group)
                && group.table.remove(&asked.contact.id)
            {
                self.cx.notify(Event::PeerLost { group: group.id, id: asked.contact.id });
            }
            self.end_request(&asked, false);
        }
        if let Some(deadline) = self.kademlia.requests.poll_timeout() {
            self.cx.wake_at(deadline);
        }
        self.kademlia.may_proceed = true;
    }

    /// When the queue is full the value is dropped; its holder publishes it again in time.
    pub(super) fn store_at(&mut self, group: Slot, contact: Contact, key: Id, seconds: u32, value: Value) {
        if self.kademlia.stores.len() < self.cx.config.limits.records {
            self.kademlia.stores.push_back((group, contact, Query::Store { key, seconds, value }));
            self.kademlia.may_proceed = true;
        }
    }

    pub(super) fn run_stores(&mut self) {
        while self.kademlia.storing < STORES_AT_ONCE
            && let Some((group, contact, query)) = self.kademlia.stores.pop_front()
        {
            if !self.request(group, contact, query, Why::Store) {
                return self.kademlia.stores.push_front((group, contact, query));
            }
            self.kademlia.storing += 1;
        }
    }

    /// A newcomer among the closest to a key gets its values from the two nodes that were closest.
    pub(super) fn hand_over_records(&mut self, slot: Slot, newcomer: Contact) {
        let Some(group) = self.groups.get(slot) else { return };
        let (now, mut due) = (self.cx.now, Vec::new());
        for key in group.records.keys() {
            let others = || group.table.contacts().filter(|contact| contact.id != newcomer.id);
            let closer_than = |id: Id| others().filter(move |contact| contact.id.distance(&key) < id.distance(&key));
            if closer_than(self.cx.id).nth(1).is_none() && closer_than(newcomer.id).nth(K - 1).is_none() {
                due.extend(group.records.get(now, &key).map(|record| (key, *record)));
            }
        }
        for (key, record) in due {
            self.store_at(slot, newcomer, key, (record.expires - now).as_secs() as u32, record.value);
        }
    }

    /// What we have under `key`: our own holding first, then the values kept for others.
    pub(super) fn values_under(&self, slot: Slot, key: &Id) -> Few<Value> {
        let Some(group) = self.groups.get(slot) else { return Few::new() };
        let holder =
            (self.holding(group.id, key).is_some() || self.is_after(group.id, key)).then(|| self.own_holder_value());
        let version = self.latest_version(group.id, key).map(Value::Version);
        let kept = group.records.get(self.cx.now, key).map(|record| record.value);
        holder.into_iter().chain(version).chain(kept).collect()
    }

    /// Whoever gets this puts in the address at which it sees us.
    pub(super) fn own_holder_value(&self) -> Value {
        Value::Holder(Contact { id: self.cx.id, address: ([0, 0, 0, 0], self.cx.config.port).into() })
    }

    fn send_request(&mut self, asked: Asked) -> bool {
        if self.kademlia.requests.len() == MAX_REQUESTS {
            return false;
        }
        let Some(conn) = self.reach(asked.contact, asked.group, Purpose::Rpc) else { return false };
        let body = match asked.query {
            Query::Ping => Body::Ping,
            Query::FindNode(target) => Body::FindNode { target },
            Query::FindValue(key) => Body::FindValue { key },
            Query::Store { key, seconds, value } => Body::Store { key, seconds, value },
        };
        let (request_id, deadline, peer) = (self.cx.random(), self.cx.after(TIMEOUT), asked.contact.id);
        if self.kademlia.requests.insert(deadline, peer, request_id, body.method(), Asked { conn, ..asked }).is_err() {
            return false;
        }
        self.cx.counters.requests += 1;
        self.send_rpc(conn, asked.group, &Message { request_id, body });
        if let Some(member) = self.members.get_mut(&conn) {
            member.requests += 1;
        }
        self.review_leases();
        true
    }

    fn send_rpc(&mut self, conn: ConnId, group: Slot, message: &Message) {
        let mut buffer = [0; MAX_MESSAGE];
        if let Some((member, length)) = self.members.get_mut(&conn).zip(message.encode(&mut buffer)) {
            member.send_in(&mut self.cx, group, &Frame::Rpc { group, message: &buffer[..length] });
        }
    }

    fn end_request(&mut self, asked: &Asked, answered: bool) {
        if let Some(member) = self.members.get_mut(&asked.conn) {
            member.requests = member.requests.saturating_sub(1);
            self.review_leases();
        }
        self.kademlia.may_proceed = true;
        match asked.why {
            Why::Search(search) if !answered => self.handle_search_failure(search, &asked.contact.id),
            Why::Store => self.kademlia.storing = self.kademlia.storing.saturating_sub(1),
            Why::Challenge => self.groups.get_mut(asked.group).into_iter().for_each(|group| group.challenged = None),
            Why::Search(_) | Why::KeepAlive => {}
        }
    }

    fn answer_request(&mut self, conn: ConnId, slot: Slot, sender: Contact, request: Body) -> Option<Body> {
        let closest = |key| {
            let mut contacts = self.groups.get(slot)?.table.closest(&key);
            contacts.0.retain(|contact| contact.id != sender.id);
            Some(contacts)
        };
        Some(match request {
            Body::FindNode { target } => Body::Nodes { contacts: closest(target)? },
            Body::FindValue { key } => Body::Values { values: self.values_under(slot, &key), contacts: closest(key)? },
            Body::Store { key, seconds, value } => {
                if let Some(value) = self.localise_value(conn, sender, value) {
                    let expires = self.cx.now + Duration::from_secs(seconds.min(MAX_LIFETIME).into());
                    self.groups.get_mut(slot)?.records.insert(key, Record { value, expires });
                }
                Body::Stored
            }
            _ => Body::Pong,
        })
    }

    fn localise_value(&self, conn: ConnId, sender: Contact, value: Value) -> Option<Value> {
        match value {
            Value::Holder(contact) => self.localise(conn, sender, contact).map(Value::Holder),
            Value::Version(_) => Some(value),
        }
    }

    /// Makes a contact from the wire one that we can dial, or drops it.
    fn localise(&self, conn: ConnId, sender: Contact, contact: Contact) -> Option<Contact> {
        let mut contact = if contact.id == sender.id { sender } else { contact };
        let ip = contact.address.ip().to_canonical();
        let is_dialable = !ip.is_unspecified() && !ip.is_multicast() && contact.address.port() != 0;
        if contact.id == self.cx.id || !is_dialable || (ip.is_loopback() && !sender.address.ip().is_loopback()) {
            return None;
        }
        if let SocketAddr::V6(address) = &mut contact.address
            && address.ip().is_unicast_link_local()
        {
            address.set_scope_id(self.scope_of(conn)?);
        }
        Some(contact)
    }

    /// The interface on which a link runs.
    fn scope_of(&self, conn: ConnId) -> Option<u32> {
        let socket = &self.members.get(&conn)?.socket;
        match socket.remote {
            SocketAddr::V6(remote) if remote.scope_id() != 0 => Some(remote.scope_id()),
            _ => {
                let local = socket.local?.ip();
                self.interfaces.iter().find(|interface| interface.address == local).map(|interface| interface.index)
            }
        }
    }
}
