//! The links to members: which are dialled, which are kept, and at most one to each peer.

mod link;
mod mux;
mod ways;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::SocketAddr;

pub use self::link::Link;
use self::link::{Cause, Dial};
use self::mux::Mux;
use self::ways::{UNANSWERED, Way, Ways};
use super::context::Context;
use super::groups::GroupNumber;
use super::notice::Notice;
use super::socket::{DIAL_TIMEOUT, Socket};
use super::timers::Timer;
use super::transfers::{Sink, Transfers};
use super::{Action, ConnId, Event, MessageKind, Refused, Tls, TransferId, Transmit};
use crate::announce::Announcement;
use crate::card::Card;
use crate::kad::Contact;
use crate::link::{Frame, Frames, Identity, Received, Terms};
use crate::pool::{Lease, Pool, Purpose, Slot};
use crate::{Id, Instant};

/// Answers being dialled at once. When a whole office starts together, the rest are left to others.
const MAX_ANSWERS: usize = 8;

type Dialled = Pool<ConnId, Vec<Slot<ConnId>>>;

pub struct Links {
    identity: Identity,
    nonce: u64,
    pool: Dialled,
    ways: Ways,
    entries: BTreeMap<ConnId, Box<Entry>>,
    /// Whether some link's use has changed since the leases were reviewed.
    needs_review: bool,
    /// Whether a dial that found no room in the pool may find it now.
    has_new_room: bool,
}

struct Entry {
    link: Link,
    mux: Mux,
    /// Our Kademlia requests in flight.
    requests: u32,
    /// By [`Purpose`]. A dialled link without a lease may be closed to make room.
    leases: [Option<Lease>; 2],
    /// The way in which its dial may still be made again.
    other_way: Option<Way>,
}

/// What we have to some address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    Absent,
    Dialling,
    Linked,
}

impl Links {
    pub fn new(cx: &Context, identity: Identity, nonce: u64) -> Self {
        let pool = Pool::new(alloc::vec![Slot::EMPTY; cx.limits().dialled], cx.limits().reserved, DIAL_TIMEOUT);
        let (ways, entries) = Default::default();
        Self { identity, nonce, pool, ways, entries, needs_review: false, has_new_room: false }
    }

    pub fn get(&self, conn: ConnId) -> Option<&Link> {
        self.entries.get(&conn).map(|entry| &entry.link)
    }

    pub fn get_mut(&mut self, conn: ConnId) -> Option<&mut Link> {
        self.entries.get_mut(&conn).map(|entry| &mut entry.link)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Link> + Clone {
        self.entries.values().map(|entry| &entry.link)
    }

    pub fn conns(&self) -> Vec<ConnId> {
        self.entries.keys().copied().collect()
    }

    /// Prefers a link that is up to one that is being dialled.
    pub fn to_peer(&self, peer: Id) -> Option<&Link> {
        self.iter().filter(|link| link.peer() == Some(peer)).max_by_key(|link| link.terms().is_some())
    }

    pub fn presence_at(&self, address: SocketAddr) -> Presence {
        let presence = |link: &Link| if link.terms().is_some() { Presence::Linked } else { Presence::Dialling };
        self.iter().filter(|link| link.address() == address).map(presence).max().unwrap_or(Presence::Absent)
    }

    /// Whether the link to a member is inside TLS; or without one, whether the next would be.
    pub fn uses_tls(&self, cx: &Context, member: Contact) -> bool {
        let link = self.to_peer(member.id).filter(|link| link.terms().is_some());
        link.map_or_else(|| self.ways.to(cx, member.address.ip()), Link::way) == Way::Tls
    }

    /// The link to `contact`, dialled if need be. `None` means that the pool has no room yet.
    pub fn reach(&mut self, cx: &mut Context, group: GroupNumber, to: Contact, purpose: Purpose) -> Option<ConnId> {
        let dial = Dial { group, cause: Cause::Contact(to.id), purpose };
        self.to_peer(to.id).map(Link::conn).or_else(|| self.dial(cx, to.address, dial))
    }

    /// Dials the sender of an announcement, unless there is no need or no room.
    pub fn answer(&mut self, cx: &mut Context, group: GroupNumber, at: SocketAddr, to: Announcement) -> Option<ConnId> {
        let is_sender = |link: &&Link| link.terms().is_some_and(|terms| terms.hello.nonce == to.nonce);
        let cause = Cause::Answer(to.nonce);
        if self.is_dialling(at, cause) {
            return None;
        } else if let Some(link) = self.iter().filter(is_sender).find(|link| to.round <= 1 || link.address() == at) {
            // A node that searches though it has a link to us may have lost that link.
            if to.round > 0 {
                cx.notice(Notice::Doubted(link.conn()));
            }
            return None;
        }
        let answers = self.iter().filter_map(Link::dial).filter(|dial| matches!(dial.cause, Cause::Answer(_)));
        (answers.count() < MAX_ANSWERS).then(|| self.dial(cx, at, Dial { group, cause, purpose: Purpose::Rpc }))?
    }

    /// The member of `group` at an address if we have a link to it, which is otherwise dialled.
    pub fn introduce(&mut self, cx: &mut Context, group: GroupNumber, address: SocketAddr) -> Option<Contact> {
        let known =
            self.iter().find(|link| link.address() == address && link.has_proved(group)).and_then(Link::contact);
        if known.is_none() && !self.is_dialling(address, Cause::Introduction) {
            self.dial(cx, address, Dial { group, cause: Cause::Introduction, purpose: Purpose::Rpc });
        }
        known
    }

    pub fn accept(&mut self, cx: &mut Context, socket: Socket) {
        let mut link = Link::new(socket, Way::Plain, None);
        link.start(cx, &self.identity, self.nonce);
        self.insert(link, [None, None], None);
    }

    pub fn join(&mut self, cx: &mut Context, group: GroupNumber) {
        self.entries.values_mut().for_each(|entry| entry.link.prove(cx, group));
    }

    /// A proof cannot be taken back, so the links that carry the group must go.
    pub fn leave(&mut self, cx: &mut Context, group: GroupNumber) {
        for conn in self.conns() {
            let Some(link) = self.get_mut(conn) else { continue };
            link.drop_held(Some(group));
            if link.has_proved(group) || link.dial().is_some_and(|dial| dial.group == group) {
                let leaving = link.groups().all(|proved| proved == group);
                self.part(cx, conn, leaving);
            }
        }
    }

    /// Closes a link once its goodbye has gone out. `leaving` has the far end forget us.
    pub fn part(&mut self, cx: &mut Context, conn: ConnId, leaving: bool) {
        if self.get_mut(conn).is_some_and(|link| !link.part(cx, leaving)) {
            self.close(cx, conn);
        }
    }

    pub fn close(&mut self, cx: &mut Context, conn: ConnId) -> Option<Link> {
        self.remove(cx, conn).inspect(|_| cx.act(Action::Close { conn }))
    }

    /// Closes a link that has failed by no choice of ours.
    pub fn abort(&mut self, cx: &mut Context, conn: ConnId) {
        if self.entries.contains_key(&conn) {
            cx.act(Action::Close { conn });
            self.handle_closed(cx, conn);
        }
    }

    /// Asks a member for a download, if that still wants more peers.
    pub fn ask(&mut self, cx: &mut Context, conn: ConnId, transfers: &Transfers, id: TransferId) {
        if let Some((entry, holding)) = self.entries.get_mut(&conn).zip(transfers.wanting_peers(cx, id)) {
            entry.mux.ask(cx, &mut entry.link, id, holding);
            self.needs_review = true;
        }
    }

    pub fn detach(&mut self, cx: &mut Context, conn: ConnId, id: TransferId) {
        if let Some(entry) = self.entries.get_mut(&conn) {
            entry.mux.detach(cx, &mut entry.link, id);
            self.needs_review = true;
        }
    }

    /// Counts a Kademlia request that has begun (1) or ended (-1). A link is kept while it has any.
    pub fn count_request(&mut self, now: Instant, conn: ConnId, change: i32) {
        if let Some(entry) = self.entries.get_mut(&conn) {
            entry.requests = entry.requests.saturating_add_signed(change);
            self.has_new_room |= entry.lease(now, &mut self.pool, Purpose::Rpc, entry.requests > 0);
        }
    }

    pub fn has_requests(&self, conn: ConnId) -> bool {
        self.entries.get(&conn).is_some_and(|entry| entry.requests > 0)
    }

    /// Channels fall idle without a word, so this is for whenever time has passed.
    pub fn mark_for_review(&mut self) {
        self.needs_review = true;
    }

    /// Gives each dialled link the leases that its use calls for. True if a dial may find room now.
    ///
    /// A channel that moves no blocks still brings news of pieces and claims, so it keeps its link
    /// as long as that leaves room to dial further holders.
    pub fn review_leases(&mut self, cx: &Context, transfers: &Transfers) -> bool {
        if core::mem::take(&mut self.needs_review) {
            let mut spare = cx.limits().dialled.saturating_sub(2 * cx.limits().reserved);
            for (&conn, entry) in self.entries.iter_mut().filter(|(_, entry)| entry.is_pooled()) {
                let is_busy = entry.mux.awaits_answer() || entry.mux.open().any(|id| transfers.is_busy(id, conn));
                let is_kept = is_busy || (!entry.mux.is_empty() && spare > 0);
                spare = spare.saturating_sub(is_kept.into());
                self.has_new_room |= entry.lease(cx.now(), &mut self.pool, Purpose::Download, is_kept);
                self.has_new_room |= entry.lease(cx.now(), &mut self.pool, Purpose::Rpc, entry.requests > 0);
            }
        }
        core::mem::take(&mut self.has_new_room)
    }

    pub fn handle_connected(&mut self, cx: &mut Context, conn: ConnId, local: SocketAddr) {
        let Some(entry) = self.entries.get_mut(&conn) else { return };
        if !entry.link.socket_mut().handle_connected(cx, local) {
            return;
        }
        if !entry.link.start(cx, &self.identity, self.nonce) {
            self.close(cx, conn);
        } else if entry.other_way.is_some() {
            cx.wake_in(Timer::Unanswered(conn), UNANSWERED);
        }
    }

    /// Dials the other way beside a handshake that has had no answer, as soon as the pool has room.
    pub fn handle_unanswered(&mut self, cx: &mut Context, conn: ConnId) {
        let Some(entry) = self.entries.get(&conn) else { return };
        let Some((dial, way)) = entry.link.pending_dial().zip(entry.other_way) else { return };
        if self.dial_by(cx, entry.link.address(), dial, way, None).is_some() {
            self.entries.entry(conn).and_modify(|entry| entry.other_way = None);
        } else {
            cx.wake_in(Timer::Unanswered(conn), UNANSWERED);
        }
    }

    /// A handshake of ours that was cut leaves its work to the dial that goes the other way.
    pub fn handle_closed(&mut self, cx: &mut Context, conn: ConnId) {
        let other_way = self.entries.get(&conn).and_then(|entry| entry.other_way);
        let Some(link) = self.remove(cx, conn) else { return };
        let Some(dial) = link.pending_dial() else { return };
        let heir = match other_way.filter(|_| link.socket().local().is_some()) {
            Some(way) => self.dial_by(cx, link.address(), dial, way, None),
            None => self.pending(link.address(), dial),
        };
        if let Some(heir) = heir.and_then(|heir| self.get_mut(heir)) {
            heir.inherit(cx, link);
        }
    }

    pub fn handle_timeout(&mut self, cx: &mut Context, conn: ConnId) {
        if self.get_mut(conn).is_some_and(|link| !link.handle_timeout(cx)) {
            self.abort(cx, conn);
        }
    }

    /// Takes one handshake message or record. Gives its length, which is zero if more must arrive
    /// first, and its frames for [`poll_frame`](Self::poll_frame).
    pub fn receive<'a>(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        bytes: &'a mut [u8],
    ) -> Result<(usize, Frames<'a>), Refused> {
        let Some(link) = self.get_mut(conn) else { return Ok((0, Frames::new(&[]))) };
        if link.way() == Way::Plain && cx.config().tls == Tls::Always {
            return Err(Refused::NotTls);
        }
        let (used, received) = link.receive(cx, bytes).map_err(Refused::Link)?;
        match received {
            Received::Record(frames) => {
                self.pool.handle_activity(cx.now(), &conn);
                return Ok((used, frames));
            }
            Received::Established(terms) => self.handle_established(cx, conn, terms),
            Received::Incomplete | Received::Greeting => {}
        }
        Ok((used, Frames::new(&[])))
    }

    pub fn poll_frame<'a>(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        frames: &mut Frames<'a>,
    ) -> Result<Option<Frame<'a>>, Refused> {
        self.get_mut(conn).map_or(Ok(None), |link| link.poll_frame(cx, frames).map_err(Refused::Link))
    }

    /// Acts on any frame but Kademlia's.
    pub fn handle_frame(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        transfers: &mut Transfers,
        frame: Frame<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Refused> {
        let Some(entry) = self.entries.get_mut(&conn) else { return Ok(()) };
        self.needs_review |= !matches!(frame, Frame::Data { .. } | Frame::Vouch { .. });
        match (frame, entry.link.peer()) {
            (Frame::Goodbye { leaving }, Some(peer)) => {
                if leaving {
                    cx.notice(Notice::ContactLost(peer, None));
                }
                self.close(cx, conn);
            }
            (Frame::Custom { kind, group, payload }, Some(from)) => {
                if let Some(group) = cx.groups().id(group) {
                    cx.report_if_room(Event::Accepted { from: entry.link.address(), kind: MessageKind::Custom(kind) });
                    cx.report_if_room(Event::Message { from, group, kind, payload: payload.to_vec() });
                }
            }
            (Frame::Card { group, card: [] }, Some(from)) => {
                cx.groups()
                    .id(group)
                    .into_iter()
                    .for_each(|group| cx.report_if_room(Event::CardWanted { from, group }));
            }
            (Frame::Card { card, .. }, Some(from)) => {
                let card = Card::decode(card).ok_or(Refused::Link(crate::link::Error::Frame))?;
                cx.report_if_room(Event::Card { from, card });
            }
            _ => entry.mux.handle_frame(cx, &mut entry.link, transfers, frame, sink)?,
        }
        Ok(())
    }

    pub fn poll_transmit(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        transfers: &mut Transfers,
        buffer: &mut [u8],
    ) -> Option<Transmit> {
        let entry = self.entries.get_mut(&conn)?;
        let record = entry.mux.poll_transmit(cx, &mut entry.link, transfers, buffer);
        let transmit = entry.link.socket_mut().poll_transmit(record, buffer);
        if transmit.is_none() && entry.link.has_parted() {
            self.close(cx, conn);
        }
        transmit
    }

    fn is_dialling(&self, address: SocketAddr, cause: Cause) -> bool {
        self.iter().any(|link| link.address() == address && link.dial().is_some_and(|dial| dial.cause == cause))
    }

    /// The link on which this dial's handshake is still under way.
    fn pending(&self, address: SocketAddr, dial: Dial) -> Option<ConnId> {
        self.iter().find(|link| link.address() == address && link.pending_dial() == Some(dial)).map(Link::conn)
    }

    fn dial(&mut self, cx: &mut Context, address: SocketAddr, dial: Dial) -> Option<ConnId> {
        let way = self.ways.to(cx, address.ip());
        self.dial_by(cx, address, dial, way, way.other(cx))
    }

    fn dial_by(
        &mut self,
        cx: &mut Context,
        address: SocketAddr,
        dial: Dial,
        way: Way,
        other_way: Option<Way>,
    ) -> Option<ConnId> {
        let conn = ConnId(cx.serial());
        let grant = self.pool.acquire(cx.now(), conn, dial.purpose)?;
        if let Some(evicted) = grant.evicted {
            self.close(cx, evicted);
        }
        cx.count(|it| &mut it.dials);
        let mut leases = [None, None];
        leases[dial.purpose as usize] = Some(grant.lease);
        cx.act(if way == Way::Tls { Action::DialTls { conn, address } } else { Action::Dial { conn, address } });
        self.insert(Link::new(Socket::dialled(cx, conn, address, DIAL_TIMEOUT), way, Some(dial)), leases, other_way);
        Some(conn)
    }

    fn insert(&mut self, link: Link, leases: [Option<Lease>; 2], other_way: Option<Way>) {
        self.entries.insert(link.conn(), Box::new(Entry { link, mux: Mux::default(), requests: 0, leases, other_way }));
    }

    fn remove(&mut self, cx: &mut Context, conn: ConnId) -> Option<Link> {
        let Entry { link, mux, .. } = *self.entries.remove(&conn)?;
        cx.cancel(Timer::Socket(conn));
        cx.cancel(Timer::Unanswered(conn));
        self.pool.handle_closed(&conn);
        self.has_new_room = true;
        mux.open().for_each(|transfer| cx.notice(Notice::ChannelLost(conn, transfer)));
        let was_connected = link.socket().local().is_some();
        if let Some(Dial { group, cause, .. }) = link.pending_dial() {
            cx.count(|it| &mut it.failed_dials);
            match cause {
                Cause::Contact(id) if !was_connected => cx.notice(Notice::ContactLost(id, Some(link.address()))),
                Cause::Answer(nonce) if !was_connected => cx.notice(Notice::AnswerFailed { conn, group, nonce }),
                _ => {}
            }
        }
        // A link that had got through may have lost to a duplicate, or have been evicted.
        cx.notice(Notice::RequestsLost { conn, may_retry: was_connected });
        Some(link)
    }

    fn handle_established(&mut self, cx: &mut Context, conn: ConnId, terms: Terms) {
        self.pool.handle_connected(&conn);
        self.settle_way(cx, conn);
        let Some(link) = self.get_mut(conn) else { return };
        let address = link.address();
        if let Some(Dial { cause: Cause::Contact(expected), .. }) = link.dial()
            && expected != terms.peer
        {
            link.drop_held(None);
            cx.notice(Notice::ContactLost(expected, Some(address)));
            cx.notice(Notice::RequestsLost { conn, may_retry: false });
        }
        if terms.peer == cx.id() {
            if terms.hello.nonce != self.nonce {
                cx.report_if_room(Event::Clone { address });
            }
            // Parting lets the third message out, so that a clone learns of the clash too.
            return self.part(cx, conn, false);
        }
        self.close_duplicate(cx, conn, &terms);
        self.limit_accepted(cx, conn);
    }

    /// The first of a dial's two ways to get through is kept, and remembered.
    fn settle_way(&mut self, cx: &mut Context, conn: ConnId) {
        let Some((link, dial)) = self.get(conn).and_then(|link| Some((link, link.dial()?))) else { return };
        let (address, way) = (link.address(), link.way());
        cx.cancel(Timer::Unanswered(conn));
        self.ways.learn(cx, address.ip(), way);
        let loser = self.pending(address, dial).and_then(|loser| self.close(cx, loser));
        if let Some((loser, winner)) = loser.zip(self.get_mut(conn)) {
            winner.inherit(cx, loser);
        }
    }

    fn close_duplicate(&mut self, cx: &mut Context, new: ConnId, terms: &Terms) {
        let is_duplicate = |it: &&Link| it.conn() != new && it.peer() == Some(terms.peer) && it.terms().is_some();
        let Some(old) = self.iter().find(is_duplicate) else { return };
        let (winner, loser) = if old.outlasts(cx.now(), terms) { (old.conn(), new) } else { (new, old.conn()) };
        if let Some((loser, winner)) = self.close(cx, loser).zip(self.get_mut(winner)) {
            winner.inherit(cx, loser);
            cx.notice(Notice::Inherited(winner.conn()));
        }
    }

    fn limit_accepted(&self, cx: &mut Context, newest: ConnId) {
        let accepted = self.entries.values().filter(|it| !it.link.socket().is_dialled() && it.link.terms().is_some());
        if accepted.clone().count() > cx.limits().accepted {
            let others = accepted.filter(|entry| entry.link.conn() != newest);
            let idlest = others.min_by_key(|entry| (!entry.mux.is_empty(), entry.link.heard()));
            cx.notice(Notice::Refuse(idlest.map_or(newest, |entry| entry.link.conn()), Refused::Limit("accepted")));
        }
    }
}

impl Entry {
    /// A link keeps the lease that it was dialled with until it has proved a group.
    fn is_pooled(&self) -> bool {
        self.link.socket().is_dialled() && self.link.dial().is_none()
    }

    /// Takes or returns a lease. True if it has returned one.
    fn lease(&mut self, now: Instant, pool: &mut Dialled, purpose: Purpose, is_needed: bool) -> bool {
        let (is_pooled, lease) = (self.is_pooled(), &mut self.leases[purpose as usize]);
        if is_pooled && is_needed && lease.is_none() {
            *lease = pool.acquire(now, self.link.conn(), purpose).map(|grant| grant.lease);
        }
        lease.take_if(|_| is_pooled && !is_needed).map(|lease| pool.release(now, lease, true)).is_some()
    }
}
