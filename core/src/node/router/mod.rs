//! The node itself, which decides nothing. It passes each input to the component that it is for,
//! and each [`Notice`] and [`Timer`] on to whoever must hear of it.

mod jobs;
mod network;

use alloc::vec::Vec;
use core::fmt;

use super::context::{Context, Counters};
use super::dht::Dht;
use super::discovery::Discovery;
use super::inquiries::{Answers, Inquiries};
use super::links::{Link, Links};
use super::notice::Notice;
use super::socket::Socket;
use super::swarms::{Carrier, Strangers, Swarms};
use super::timers::Timer;
use super::transfers::Transfers;
use super::{Action, Config, ConnId, Error, Event, Refused, TransferId};
use crate::link::Identity;
use crate::pool::Purpose;
use crate::{Id, Instant};

/// One lanfirst node. It has no sockets, files, threads or clock: a *driver* has those.
///
/// The driver passes what happens to the `handle_*` methods, with the time. After any call it takes
/// what has come of that from [`poll_action`](Self::poll_action) and
/// [`poll_event`](Self::poll_event), and sets its timer by [`poll_timeout`](Self::poll_timeout).
/// It may do so late, in part and in any order; that costs only time.
///
/// A node never holds content. It hands out what arrives as [`Write`](super::Write)s, and leaves
/// gaps for the driver to [`Read`](super::Read) into.
///
/// ```
/// use lanfirst_core::link::Identity;
/// use lanfirst_core::node::{Action, Config, Interface, Node};
/// use lanfirst_core::{GroupKeys, Instant};
///
/// // In real use the key and the seed are random, and the seed is new on each run.
/// let mut node = Node::new(Instant::ZERO, Identity::new([1; 32]), Config::default(), [2; 32]);
/// node.set_interfaces(Instant::ZERO, &[Interface { index: 2, address: [192, 168, 1, 7].into() }]);
/// node.join(Instant::ZERO, GroupKeys::new(&[7; 32]))?;
///
/// let actions: Vec<Action> = std::iter::from_fn(|| node.poll_action()).collect();
/// assert!(matches!(actions[..], [Action::Multicast { .. }]));
/// assert!(node.poll_timeout() < Some(Instant::from_millis(100)));
/// # Ok::<(), lanfirst_core::node::Error>(())
/// ```
pub struct Node {
    life: Life,
    cx: Context,
    discovery: Discovery,
    links: Links,
    dht: Dht,
    inquiries: Inquiries,
    answers: Answers,
    strangers: Strangers,
    swarms: Swarms,
    transfers: Transfers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Running,
    Stopping,
    Stopped,
}

impl Node {
    /// A node with no group and no transfer. `seed` must be fresh and random, since the keys of
    /// every link follow from it.
    pub fn new(now: Instant, identity: Identity, config: Config, seed: [u8; 32]) -> Self {
        let mut cx = Context::new(now, identity.id(), config, seed);
        let (strangers, nonce) = (Strangers::new(&mut cx), cx.random());
        Self {
            life: Life::Running,
            discovery: Discovery::new(&cx, nonce),
            links: Links::new(&cx, identity, nonce),
            dht: Dht::default(),
            inquiries: Inquiries::default(),
            answers: Answers::default(),
            strangers,
            swarms: Swarms::default(),
            transfers: Transfers::new(&cx),
            cx,
        }
    }

    /// The node's Kademlia ID.
    pub fn id(&self) -> Id {
        self.cx.id()
    }

    /// What it has done so far.
    pub fn counters(&self) -> &Counters {
        self.cx.counters()
    }

    /// Cancels every download, says goodbye, and closes every connection within 100 ms. Then comes
    /// [`Event::Stopped`]. The last announces to trackers may hold that up for 1 s, and on I2P for 10 s.
    pub fn stop(&mut self, now: Instant) {
        self.step(now, |node| {
            if node.life == Life::Running {
                node.life = Life::Stopping;
                node.discovery.stop();
                node.dht.stop();
                node.transfers.stop(&mut node.cx);
                node.swarms.stop(&mut node.cx, &mut node.strangers, node.transfers.catalog());
                node.links.conns().into_iter().for_each(|conn| node.links.part(&mut node.cx, conn, true));
            }
        });
    }

    /// Runs the timers that are due. Calling it early or often does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.step(now, |node| {
            // Timers that are set meanwhile may be due at once, and must not keep us here.
            for _ in 0..node.cx.timers().len() {
                let Some(timer) = node.cx.poll_timer() else { break };
                node.route_timer(timer);
                node.route_notices();
            }
            node.links.mark_for_review();
        });
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.cx.timers().next().map(|(at, _)| at).filter(|_| self.life != Life::Stopped)
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.cx.poll_action()
    }

    /// The next thing for the user to know.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.cx.poll_event()
    }

    /// Every call that changes anything goes through here, and ends only when nothing more follows
    /// from it.
    fn step<T>(&mut self, now: Instant, input: impl FnOnce(&mut Self) -> T) -> T {
        self.cx.advance(now);
        let output = input(self);
        self.settle();
        output
    }

    fn settle(&mut self) {
        self.route_notices();
        while self.life == Life::Running && (self.links.review_leases(&self.cx, &self.transfers) | self.dht.take_work())
        {
            self.transfers.downloads().into_iter().for_each(|id| self.dial_holders(id));
            self.dht.advance(&mut self.cx, &mut self.links, self.transfers.catalog());
            self.route_notices();
        }
        self.inquiries.advance(&mut self.cx, &mut self.links, &self.dht);
        self.answers.advance(&mut self.cx, &mut self.links, self.transfers.catalog());
        self.route_notices();
        if self.life == Life::Stopping
            && self.links.iter().next().is_none()
            && self.swarms.finish_stopping(&mut self.cx, &mut self.strangers)
        {
            self.life = Life::Stopped;
            self.cx.report(Event::Stopped);
        }
    }

    fn route_timer(&mut self, timer: Timer) {
        let Self { life, cx, discovery, links, dht, inquiries, answers, strangers, swarms, transfers } = self;
        match timer {
            Timer::Socket(conn) if links.get(conn).is_some() => links.handle_timeout(cx, conn),
            Timer::Farewell => swarms.handle_farewell_timeout(cx, strangers),
            _ if *life != Life::Running => {}
            Timer::Socket(conn) => strangers.handle_timeout(cx, conn, transfers),
            Timer::Unanswered(conn) => links.handle_unanswered(cx, conn),
            Timer::Discovery(timer) => discovery.handle_timer(cx, links, timer),
            Timer::Refresh(group) => dht.handle_refresh(cx, transfers.catalog(), group),
            Timer::Kademlia => dht.handle_timeout(cx, links),
            Timer::Inquiries => inquiries.handle_timeout(),
            Timer::Answers => answers.handle_timeout(cx, links),
            Timer::Bridge => strangers.handle_bridge_timeout(cx),
            Timer::Swarm(id) => swarms.handle_timeout(cx, strangers, transfers.catalog(), id),
            Timer::Download(_) | Timer::Quiet(_) | Timer::Lasting(_) | Timer::Rechoke | Timer::Loads => {
                transfers.handle_timer(cx, timer);
            }
        }
    }

    fn route_notices(&mut self) {
        while let Some(notice) = self.cx.poll_notice() {
            self.route(notice);
        }
    }

    fn route(&mut self, notice: Notice) {
        let Self { cx, discovery, links, dht, inquiries, strangers, swarms, transfers, .. } = self;
        match notice {
            Notice::Flush(conn) => self.socket(conn).into_iter().for_each(|(socket, cx)| socket.signal(cx)),
            Notice::Send(conn, frame) => links.get_mut(conn).into_iter().for_each(|link| link.send(cx, &frame)),
            Notice::Detach(conn, id) => {
                links.detach(cx, conn, id);
                strangers.close(cx, conn);
            }
            Notice::Refuse(conn, reason) => self.refuse(conn, reason),
            Notice::FindPeers(id) => {
                links.conns().into_iter().for_each(|conn| links.ask(cx, conn, transfers, id));
                transfers.catalog().get(id).into_iter().for_each(|holding| dht.find(cx, id, holding));
            }
            Notice::Search => discovery.search_unless_recent(cx),
            Notice::Publish(id) => dht.publish(id),
            Notice::Advanced(id) => swarms.wake(cx, id),
            Notice::Abandoned(id) => self.forget(id),

            Notice::ChannelLost(conn, id) => transfers.handle_channel_lost(cx, id, conn),
            Notice::Handshaking => discovery.handle_handshake(),
            Notice::Proved { conn, group, is_introduction } => {
                let link = links.get(conn).filter(|link| link.address().port() != 0);
                if let Some((contact, link)) = link.and_then(Link::contact).zip(link) {
                    let is_answer = discovery.handle_proved(cx, group, !link.socket().is_dialled());
                    dht.meet(cx, group, contact, is_introduction, is_answer);
                    dht.observe(cx, links, transfers.catalog(), group, contact);
                }
                self.route(Notice::Inherited(conn));
            }
            Notice::Inherited(conn) => {
                transfers.downloads().into_iter().for_each(|id| links.ask(cx, conn, transfers, id));
                inquiries.handle_link(cx, links, conn);
                links.mark_for_review();
            }
            Notice::Doubted(conn) => dht.ping(cx, links, conn),
            Notice::RequestsLost { conn, may_retry } => {
                dht.handle_requests_lost(cx, links, conn, may_retry);
                inquiries.handle_closed(conn);
            }
            Notice::ContactLost(id, failed) => dht.lose_contact(cx, links, id, failed),
            Notice::AnswerFailed { conn, group, nonce } => discovery.handle_answer_failed(cx, conn, group, nonce),

            Notice::Answer(group, address, announcement) => {
                if let Some(conn) = links.answer(cx, group, address, announcement) {
                    discovery.handle_answer_dialled(cx, conn);
                }
            }
            Notice::Introduce(group, address) => {
                links.introduce(cx, group, address).into_iter().for_each(|contact| dht.introduce(group, contact));
            }
            Notice::LookAround => {
                dht.bootstrap();
                cx.notice(Notice::NewMembers);
            }

            Notice::Found { transfer, group, key, value } => {
                transfers
                    .with_download(cx, transfer, |download, scope| download.handle_found(scope, group, key, value));
            }
            Notice::TableChanged(group) => {
                discovery.set_size(group, dht.size(group));
                transfers.set_has_neighbours(dht.has_contacts());
            }
            Notice::Islands(group) => discovery.handle_islands(cx, group),
            Notice::NewMembers => transfers.downloads().into_iter().for_each(|id| cx.notice(Notice::FindPeers(id))),

            Notice::StrangerLost { conn, transfer, was_open, body } => {
                swarms.handle_closed(cx, transfers.catalog(), transfer, conn, was_open);
                swarms.handle_tracker(
                    cx,
                    strangers,
                    transfer,
                    Carrier::I2p(conn),
                    body.as_deref().map_err(|it| &it[..]),
                );
            }
            Notice::I2pBuilding => {
                for id in transfers.downloads() {
                    transfers.with_download(cx, id, |download, scope| download.handle_session_building(scope));
                }
            }
            Notice::I2pReady => swarms.handle_new_address(cx),
        }
    }

    /// Dials the holders that a download's lookups have named, as far as the pool has room.
    fn dial_holders(&mut self, id: TransferId) {
        let Self { cx, links, transfers, .. } = self;
        while transfers.wanting_peers(cx, id).is_some()
            && let Some(conn) = transfers.with_download(cx, id, |download, scope| {
                download.finder().dial_next(|group, holder| links.reach(scope.cx, group, holder, Purpose::Download))
            })
        {
            links.ask(cx, conn, transfers, id);
        }
    }

    fn forget(&mut self, id: TransferId) {
        self.swarms.leave(&mut self.cx, &mut self.strangers, self.transfers.catalog(), id);
        self.transfers.remove(&mut self.cx, id);
    }

    fn socket(&mut self, conn: ConnId) -> Option<(&mut Socket, &mut Context)> {
        let link = self.links.get_mut(conn).map(Link::socket_mut);
        Some((link.or_else(|| self.strangers.socket_mut(conn))?, &mut self.cx))
    }

    fn refuse(&mut self, conn: ConnId, reason: Refused) {
        if let Some((socket, cx)) = self.socket(conn) {
            debug!("refusing {:?}: {:?}", socket.remote(), reason);
            cx.report_refusal(socket.remote(), reason);
            self.links.abort(&mut self.cx, conn);
            self.strangers.close(&mut self.cx, conn);
        }
    }

    fn close(&mut self, conn: ConnId) {
        self.links.close(&mut self.cx, conn);
        self.strangers.close(&mut self.cx, conn);
    }

    fn conns_where(&self, chosen: impl Fn(&Socket) -> bool) -> Vec<ConnId> {
        let sockets = self.links.iter().map(Link::socket).chain(self.strangers.sockets());
        sockets.filter(|socket| chosen(socket)).map(Socket::conn).collect()
    }

    fn check_running(&self) -> Result<(), Error> {
        if self.life == Life::Running { Ok(()) } else { Err(Error::Stopped) }
    }
}

impl fmt::Debug for Node {
    /// It names the next timer, so that a loop which spins explains itself.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("id", &self.cx.id())
            .field("links", &self.links.iter().count())
            .field("transfers", &self.transfers.catalog().iter().len())
            .field("next_timer", &self.cx.timers().next())
            .finish_non_exhaustive()
    }
}
