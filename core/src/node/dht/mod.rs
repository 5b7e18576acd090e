//! Kademlia in each group: who its members are, and who holds what.

mod lookups;
mod routing;
mod rpc;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::net::SocketAddr;
use core::time::Duration;

use self::lookups::{Goal, Lookups, Plan, Settled};
use self::routing::{Routing, own_holder_value};
use self::rpc::{Query, Request, Rpc, Sent, dialable, dialable_value, send_message};
use super::catalog::{Catalog, Holding, Status};
use super::context::Context;
use super::groups::GroupNumber;
use super::links::{Link, Links};
use super::notice::Notice;
use super::timers::Timer;
use super::{ConnId, Event, MessageKind, Refused, TransferId};
use crate::kad::{Body, Contact, Malformed, Message, Observed, Value};
use crate::{Few, Id, Instant, link};

/// A contact seen more lately than this is taken to be alive when another wants its place.
const FRESH: Duration = Duration::from_secs(5 * 60);
/// The life of a downloader's record. Most downloaders exit soon, and must not crowd out holders.
const BRIEF: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Dht {
    groups: BTreeMap<GroupNumber, Box<Routing>>,
    rpc: Rpc,
    lookups: Lookups,
    /// Where each download has lately stored its record under a key: a digest of the keepers, and when.
    registered: BTreeMap<(TransferId, Id), (u32, Instant)>,
    /// Whether something has happened that may let a lookup or a Store go ahead.
    has_work: bool,
}

impl Dht {
    pub fn contacts(&self, group: GroupNumber) -> impl Iterator<Item = Contact> {
        self.groups.get(&group).into_iter().flat_map(|routing| routing.table().contacts())
    }

    pub fn has_contacts(&self) -> bool {
        self.groups.values().any(|routing| !routing.table().is_empty())
    }

    /// How many members a group seems to have; `None` while we know none.
    pub fn size(&self, group: GroupNumber) -> Option<u64> {
        Some(self.groups.get(&group)?.table()).filter(|table| !table.is_empty()).map(|table| table.estimated_size())
    }

    /// Whether we are still asking members whom else they know.
    pub fn is_meeting(&self, group: GroupNumber) -> bool {
        self.lookups
            .has_unsettled(|goal| matches!(goal, Goal::Bootstrap(it) | Goal::Introduction(it, ..) if it == group))
    }

    pub fn join(&mut self, cx: &mut Context, group: GroupNumber, id: Id) {
        self.groups.insert(group, Box::new(Routing::new(cx, group, id)));
        let pause = cx.about(cx.config().refresh_interval);
        cx.wake_in(Timer::Refresh(group), pause);
    }

    pub fn leave(&mut self, cx: &mut Context, links: &mut Links, group: GroupNumber) {
        self.groups.remove(&group);
        self.lookups.leave(group);
        self.rpc.drop_stores(group);
        while self.rpc.take_where(cx, links, |sent| sent.request.group == group).is_some() {}
        self.has_work = true;
        cx.notice(Notice::TableChanged(group));
    }

    /// Ends every request and lookup. The tables stay, to be read.
    pub fn stop(&mut self) {
        self.rpc = Rpc::default();
        self.lookups = Lookups::default();
    }

    /// Looks up our own neighbourhood in every group.
    pub fn bootstrap(&mut self) {
        self.groups.keys().for_each(|group| self.lookups.queue(Goal::Bootstrap(*group)));
        self.has_work = true;
    }

    pub fn introduce(&mut self, group: GroupNumber, through: Contact) {
        self.queue(Goal::Introduction(group, through.id, through.address));
    }

    /// Looks for the holders and the versions of a download.
    pub fn find(&mut self, cx: &Context, id: TransferId, holding: &Holding) {
        for group in holding.groups().iter().filter_map(|group| cx.groups().number(*group)) {
            self.sought(cx, id, holding).iter().for_each(|key| self.queue(Goal::Find(id, group, *key)));
        }
    }

    pub fn publish(&mut self, id: TransferId) {
        self.queue(Goal::PublishHolder(id));
        self.queue(Goal::PublishVersion(id));
    }

    /// Any request in flight shows as well as a Ping whether a link is alive.
    pub fn ping(&mut self, cx: &mut Context, links: &mut Links, conn: ConnId) {
        let link = links.get(conn).filter(|_| !links.has_requests(conn));
        if let Some((to, group)) = link.and_then(|link| link.contact().zip(link.groups().next())) {
            self.rpc.send(cx, links, Request { group, to, query: Query::KeepAlive }, false);
        }
    }

    /// A link has just proved that `contact` is in the group. Call [`observe`](Self::observe) next.
    pub fn meet(
        &mut self,
        cx: &mut Context,
        group: GroupNumber,
        contact: Contact,
        is_introduction: bool,
        is_answer: bool,
    ) {
        let Some(table) = self.groups.get(&group).map(|routing| routing.table()) else { return };
        if table.is_empty() {
            self.queue(Goal::Bootstrap(group));
            cx.notice(Notice::NewMembers);
        } else if is_introduction || (is_answer && table.get(&contact.id).is_none()) {
            self.introduce(group, contact);
        }
    }

    /// A member has shown that it is alive.
    pub fn observe(
        &mut self,
        cx: &mut Context,
        links: &mut Links,
        catalog: &Catalog,
        group: GroupNumber,
        contact: Contact,
    ) {
        let Some(routing) = self.groups.get_mut(&group).filter(|_| contact.address.port() != 0) else { return };
        match routing.observe(cx, contact) {
            Observed::Added => {
                for (key, record) in routing.records_for(cx, contact.id) {
                    self.rpc.store(cx, group, contact, key, record.value, record.expires - cx.now());
                }
                self.lookups.offer(group, contact);
                self.publish_all(catalog, group, false);
                self.has_work = true;
            }
            Observed::Waiting { oldest, seen } if cx.now() - seen >= FRESH => {
                self.rpc.send(cx, links, Request { group, to: oldest, query: Query::Challenge }, false);
            }
            _ => {}
        }
    }

    /// Forgets a contact that has left, or that has `failed` at an address and has no other link.
    pub fn lose_contact(&mut self, cx: &mut Context, links: &Links, id: Id, failed: Option<SocketAddr>) {
        if failed.is_none() || links.to_peer(id).and_then(Link::terms).is_none() {
            self.groups.values_mut().for_each(|routing| routing.remove(cx, id, failed));
        }
    }

    pub fn handle_message(
        &mut self,
        cx: &mut Context,
        links: &mut Links,
        catalog: &Catalog,
        conn: ConnId,
        group: GroupNumber,
        bytes: &[u8],
    ) -> Result<(), Refused> {
        let message = match Message::decode(bytes) {
            Err(Malformed::UnknownMethod) => return Ok(()),
            other => other.map_err(|_| Refused::Link(link::Error::Frame))?,
        };
        let Some(sender) = links.get(conn).and_then(Link::contact) else { return Ok(()) };
        let (from, method) = (sender.address, message.body.method());
        if !message.body.is_reply() {
            cx.report_if_room(Event::Accepted { from, kind: MessageKind::Request(method) });
            if let Some(body) = links.get(conn).and_then(|link| self.answer(cx, link, catalog, group, message.body)) {
                send_message(cx, links, conn, group, &Message { request_id: message.request_id, body });
            }
        } else if let Some(sent) = self.rpc.take_answered(cx, links, sender.id, &message) {
            cx.report_if_room(Event::Accepted { from, kind: MessageKind::Reply(method) });
            if let (Query::Find { lookup, .. }, Some(link)) = (sent.request.query, links.get(conn)) {
                self.handle_found(cx, link, lookup, sender.id, message.body);
            }
            self.has_work = true;
        }
        self.observe(cx, links, catalog, group, sender);
        Ok(())
    }

    pub fn handle_requests_lost(&mut self, cx: &mut Context, links: &mut Links, conn: ConnId, may_retry: bool) {
        while let Some(Sent { request, is_retry, .. }) = self.rpc.take_where(cx, links, |sent| sent.conn == conn) {
            let deserves_retry = may_retry && !is_retry && request.query != Query::KeepAlive;
            if is_retry {
                self.lose_contact(cx, links, request.to.id, Some(request.to.address));
            }
            if !(deserves_retry && self.rpc.send(cx, links, request, true)) {
                self.lookups.handle_failure(&request);
            }
            self.has_work = true;
        }
    }

    pub fn handle_timeout(&mut self, cx: &mut Context, links: &mut Links) {
        while let Some(Sent { request, conn, .. }) = self.rpc.take_expired(cx, links) {
            self.lookups.handle_failure(&request);
            let Some(link) = links.get(conn) else { continue };
            // A link that has carried nothing in all that time is dead; a busy one is only slow.
            if request.query != Query::KeepAlive && link.terms().is_some() && cx.now() - link.heard() >= rpc::TIMEOUT {
                links.close(cx, conn);
                self.lose_contact(cx, links, request.to.id, Some(request.to.address));
            } else if let Some(routing) =
                self.groups.get_mut(&request.group).filter(|_| !link.has_proved(request.group))
            {
                routing.remove(cx, request.to.id, None);
            }
        }
        self.has_work = true;
    }

    pub fn handle_refresh(&mut self, cx: &mut Context, catalog: &Catalog, group: GroupNumber) {
        let Some(routing) = self.groups.get_mut(&group) else { return };
        routing.drop_expired(cx.now());
        // A little early rather than late, so that a record outlives one missed round.
        let pause = cx.about(cx.config().refresh_interval / 5 * 4);
        cx.wake_in(Timer::Refresh(group), pause);
        self.queue(Goal::Refresh(group));
        self.queue(Goal::Bootstrap(group));
        self.publish_all(catalog, group, true);
    }

    /// Whether [`advance`](Self::advance) has anything new to do.
    pub fn take_work(&mut self) -> bool {
        core::mem::take(&mut self.has_work)
    }

    /// Starts lookups, and sends their requests and the Stores, as far as there is room.
    pub fn advance(&mut self, cx: &mut Context, links: &mut Links, catalog: &Catalog) {
        while let Some(goal) = self.lookups.poll_goal(cx, self.rpc.has_room_for_stores()) {
            let Some(plan) = self.plan(cx, catalog, goal) else { continue };
            let Some(routing) = self.groups.get(&plan.group) else { continue };
            if let Goal::Find(transfer, group, key) = goal {
                let values = routing.values(cx, catalog, key);
                values.iter().for_each(|&value| cx.notice(Notice::Found { transfer, group, key, value }));
                self.has_work = true;
            }
            self.lookups.start(cx, plan, &routing.table().closest(&plan.target));
        }
        let (settled, any_ended) = self.lookups.advance(cx, |cx, request| self.rpc.send(cx, links, request, false));
        self.has_work |= any_ended || !settled.is_empty();
        settled.into_iter().for_each(|settled| self.conclude(cx, settled));
        self.rpc.send_stores(cx, links);
    }

    fn queue(&mut self, goal: Goal) {
        self.lookups.queue(goal);
        self.has_work = true;
    }

    fn publish_all(&mut self, catalog: &Catalog, group: GroupNumber, is_refresh: bool) {
        let Some(routing) = self.groups.get_mut(&group) else { return };
        if let Some(group) = routing.start_publishing(is_refresh).then(|| routing.id()) {
            catalog.iter().filter(|(_, holding)| holding.group() == Some(group)).for_each(|(id, _)| self.publish(id));
        }
    }

    /// A download's keys. Its name is among them until the version is known, and then whenever our
    /// record under it needs renewing.
    fn sought(&self, cx: &Context, id: TransferId, holding: &Holding) -> Few<Id, 3> {
        let is_registered = |name| self.registered.get(&(id, name)).is_some_and(|(_, at)| cx.now() - *at < BRIEF / 2);
        let name = holding.name().filter(|name| holding.content().is_none() || !is_registered(*name));
        holding.keys().chain(name).filter(|_| holding.is_partial()).collect()
    }

    /// `None` if the goal no longer matters.
    fn plan(&self, cx: &mut Context, catalog: &Catalog, goal: Goal) -> Option<Plan> {
        let (group, target, publish) = match goal {
            Goal::Bootstrap(group) | Goal::Introduction(group, ..) => (group, cx.id(), None),
            Goal::Refresh(group) => (group, Id(cx.random_bytes()), None),
            Goal::Find(id, group, key) => {
                let (holding, routing) = (catalog.get(id)?, self.groups.get(&group)?);
                if !holding.groups().contains(&routing.id()) || !self.sought(cx, id, holding).contains(&key) {
                    return None;
                }
                let registers = routing.needs_records() && catalog.lists(routing.id(), key);
                (group, key, registers.then(|| (own_holder_value(cx), BRIEF)))
            }
            Goal::PublishHolder(id) | Goal::PublishVersion(id) => {
                let holding = catalog.get(id).filter(|holding| holding.is_complete())?;
                let group = cx.groups().number(holding.group()?)?;
                self.groups.get(&group).filter(|routing| routing.needs_records())?;
                let (key, value) = match goal {
                    Goal::PublishHolder(_) => (holding.key()?, own_holder_value(cx)),
                    _ => holding.version().map(|(name, version)| (name, Value::Version(version)))?,
                };
                let lasting = cx.config().refresh_interval.saturating_mul(13) / 6;
                (group, key, Some((value, if holding.status() == Status::Fresh { BRIEF } else { lasting })))
            }
        };
        Some(Plan { goal, group, target, publish })
    }

    fn conclude(&mut self, cx: &mut Context, Settled { plan, closest, is_elsewhere }: Settled) {
        if let Goal::Introduction(..) = plan.goal {
            if is_elsewhere {
                cx.notice(Notice::Islands(plan.group));
            }
            cx.notice(Notice::NewMembers);
        }
        let Some((value, life)) = plan.publish else { return };
        // A download looks often, and stores its record only if the keepers are others or it is old.
        if let Goal::Find(id, _, key) = plan.goal {
            let keepers = closest.iter().fold(0, |sum, it| sum ^ u32::from_be_bytes(it.id.0.as_chunks().0[4]));
            self.registered.retain(|_, (_, at)| cx.now() - *at < BRIEF / 2);
            if self.registered.get(&(id, key)).is_some_and(|(last, _)| *last == keepers) {
                return;
            }
            self.registered.insert((id, key), (keepers, cx.now()));
        }
        closest.iter().for_each(|keeper| self.rpc.store(cx, plan.group, *keeper, plan.target, value, life));
    }

    fn handle_found(&mut self, cx: &mut Context, link: &Link, lookup: u64, from: Id, reply: Body) {
        let (values, contacts) = match reply {
            Body::Values { values, contacts } => (values, contacts),
            Body::Nodes { contacts } => (Few::new(), contacts),
            _ => return,
        };
        let contacts = contacts.iter().filter_map(|contact| dialable(cx, link, *contact));
        if let Some(Goal::Find(transfer, group, key)) = self.lookups.handle_reply(lookup, from, contacts) {
            let values: Few<Value> = values.iter().filter_map(|value| dialable_value(cx, link, *value)).collect();
            values.iter().for_each(|&value| cx.notice(Notice::Found { transfer, group, key, value }));
        }
    }

    fn answer(
        &mut self,
        cx: &mut Context,
        link: &Link,
        catalog: &Catalog,
        group: GroupNumber,
        request: Body,
    ) -> Option<Body> {
        let routing = self.groups.get_mut(&group)?;
        let closest =
            |key| routing.table().closest(&key).iter().copied().filter(|it| Some(it.id) != link.peer()).collect();
        Some(match request {
            Body::FindNode { target } => Body::Nodes { contacts: closest(target) },
            Body::FindValue { key } => {
                if !catalog.lists(routing.id(), key) {
                    cx.note_wanted(routing.id(), key);
                }
                Body::Values { values: routing.values(cx, catalog, key), contacts: closest(key) }
            }
            Body::Store { key, seconds, value } => {
                if let Some(value) = dialable_value(cx, link, value) {
                    routing.keep(cx.now(), key, value, seconds);
                }
                Body::Stored
            }
            _ => Body::Pong,
        })
    }
}
