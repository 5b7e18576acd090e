//! Our Kademlia requests, from the link that carries them to their reply or their end.

use alloc::collections::VecDeque;
use core::net::SocketAddr;
use core::time::Duration;

use crate::Id;
use crate::kad::{Body, Contact, K, MAX_MESSAGE, Message, Requests, Value};
use crate::link::Frame;
use crate::node::ConnId;
use crate::node::context::Context;
use crate::node::groups::GroupNumber;
use crate::node::links::{Link, Links};
use crate::node::socket::DIAL_TIMEOUT;
use crate::node::timers::Timer;
use crate::pool::Purpose;

/// Longer than a dial, which it may include.
pub const TIMEOUT: Duration = DIAL_TIMEOUT.saturating_add(Duration::from_secs(2));
const MAX_REQUESTS: usize = 40;
const STORES_AT_ONCE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    /// A Ping to see whether a link is alive. The link's own timer deals with silence.
    KeepAlive,
    /// A Ping to see whether the oldest contact of a full bucket deserves its place.
    Challenge,
    /// A step of the lookup with this serial number.
    Find {
        lookup: u64,
        target: Id,
        wants_values: bool,
    },
    Store {
        key: Id,
        seconds: u32,
        value: Value,
    },
}

#[derive(Clone, Copy)]
pub struct Request {
    pub group: GroupNumber,
    pub to: Contact,
    pub query: Query,
}

#[derive(Clone, Copy)]
pub struct Sent {
    pub request: Request,
    pub conn: ConnId,
    pub is_retry: bool,
}

#[derive(Default)]
pub struct Rpc {
    sent: Requests<Sent, MAX_REQUESTS>,
    /// Stores that wait for their turn, and how many are in flight.
    stores: VecDeque<Request>,
    storing: usize,
    /// The groups in which a challenge is in flight, with a bit for each.
    challenging: u32,
}

impl Rpc {
    /// Sends a request, dialling if need be. False means that there is no room for it yet.
    pub fn send(&mut self, cx: &mut Context, links: &mut Links, request: Request, is_retry: bool) -> bool {
        let Request { group, to, query } = request;
        if self.sent.len() == MAX_REQUESTS || (query == Query::Challenge && self.challenging >> group & 1 == 1) {
            return false;
        }
        let Some(conn) = links.reach(cx, group, to, Purpose::Rpc) else { return false };
        let body = match query {
            Query::KeepAlive | Query::Challenge => Body::Ping,
            Query::Find { target, wants_values: false, .. } => Body::FindNode { target },
            Query::Find { target, .. } => Body::FindValue { key: target },
            Query::Store { key, seconds, value } => Body::Store { key, seconds, value },
        };
        let (request_id, deadline) = (cx.random(), cx.now() + TIMEOUT);
        if self.sent.insert(deadline, to.id, request_id, body.method(), Sent { request, conn, is_retry }).is_err() {
            return false;
        }
        cx.wake_by(Timer::Kademlia, deadline);
        cx.count(|it| &mut it.requests);
        self.storing += usize::from(matches!(query, Query::Store { .. }));
        self.challenging |= u32::from(query == Query::Challenge) << group;
        links.count_request(cx.now(), conn, 1);
        send_message(cx, links, conn, group, &Message { request_id, body });
        true
    }

    /// When the queue is full the value is dropped; its holder publishes it again in time.
    pub fn store(&mut self, cx: &Context, group: GroupNumber, to: Contact, key: Id, value: Value, life: Duration) {
        if self.stores.len() < cx.limits().records {
            let seconds = life.as_secs().try_into().unwrap_or(u32::MAX);
            self.stores.push_back(Request { group, to, query: Query::Store { key, seconds, value } });
        }
    }

    pub fn send_stores(&mut self, cx: &mut Context, links: &mut Links) {
        while self.storing < STORES_AT_ONCE
            && let Some(&store) = self.stores.front()
            && self.send(cx, links, store, false)
        {
            self.stores.pop_front();
        }
    }

    /// Lookups yield Stores faster than those go out.
    pub fn has_room_for_stores(&self) -> bool {
        self.stores.len() <= 3 * K
    }

    pub fn drop_stores(&mut self, group: GroupNumber) {
        self.stores.retain(|store| store.group != group);
    }

    pub fn take_answered(&mut self, cx: &Context, links: &mut Links, from: Id, reply: &Message) -> Option<Sent> {
        self.sent.handle_reply(from, reply).ok().inspect(|sent| self.end(cx, links, sent))
    }

    pub fn take_expired(&mut self, cx: &mut Context, links: &mut Links) -> Option<Sent> {
        let expired = self.sent.poll_expired(cx.now()).inspect(|sent| self.end(cx, links, sent));
        if let (None, Some(next)) = (expired, self.sent.poll_timeout()) {
            cx.wake_by(Timer::Kademlia, next);
        }
        expired
    }

    pub fn take_where(&mut self, cx: &Context, links: &mut Links, chosen: impl Fn(&Sent) -> bool) -> Option<Sent> {
        self.sent.cancel(chosen).inspect(|sent| self.end(cx, links, sent))
    }

    fn end(&mut self, cx: &Context, links: &mut Links, sent: &Sent) {
        self.storing -= usize::from(matches!(sent.request.query, Query::Store { .. }));
        self.challenging &= !(u32::from(sent.request.query == Query::Challenge) << sent.request.group);
        links.count_request(cx.now(), sent.conn, -1);
    }
}

pub fn send_message(cx: &mut Context, links: &mut Links, conn: ConnId, group: GroupNumber, message: &Message) {
    let mut buffer = [0; MAX_MESSAGE];
    if let Some((link, length)) = links.get_mut(conn).zip(message.encode(&mut buffer)) {
        link.send_in(cx, group, &Frame::Rpc { group, message: &buffer[..length] });
    }
}

pub fn dialable_value(cx: &Context, link: &Link, value: Value) -> Option<Value> {
    match value {
        Value::Holder(contact) => dialable(cx, link, contact).map(Value::Holder),
        Value::Version(_) => Some(value),
    }
}

/// Makes a contact that came over `link` one that we can dial, or drops it.
pub fn dialable(cx: &Context, link: &Link, contact: Contact) -> Option<Contact> {
    let sender = link.contact()?;
    let mut contact = if contact.id == sender.id { sender } else { contact };
    let ip = contact.address.ip().to_canonical();
    let is_dialable = !ip.is_unspecified() && !ip.is_multicast() && contact.address.port() != 0;
    if contact.id == cx.id() || !is_dialable || (ip.is_loopback() && !sender.address.ip().is_loopback()) {
        return None;
    }
    // A link-local address is on the interface that the link runs on.
    if let SocketAddr::V6(address) = &mut contact.address
        && address.ip().is_unicast_link_local()
    {
        let local = link.socket().local()?.ip();
        address.set_scope_id(match link.socket().remote() {
            SocketAddr::V6(remote) if remote.scope_id() != 0 => remote.scope_id(),
            _ => cx.interfaces().iter().find(|interface| interface.address == local)?.index,
        });
    }
    Some(contact)
}
