//! Finding members: by multicast, and at the addresses that the user gives.
//!
//! A *search* is up to four announcements in under half a second, until someone answers. Apart from
//! that, one member of each group makes a *routine* announcement every few minutes.

use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use heapless::HistoryBuf;

use super::dialling::CROSSING;
use super::groups::{Group, Slot};
use super::member::{Cause, Dial};
use super::search::Wish;
use super::socket::canonical;
use super::{Action, Config, Event, Interface, Life, MessageKind, Node, Refused};
use crate::Instant;
use crate::announce::{Announcement, Kind, MAX_SIZE, Refusal, Validator};
use crate::pool::Purpose;

/// The pauses after the first three tries of a search.
const RETRIES: [Duration; 3] = [Duration::from_millis(45), Duration::from_millis(90), Duration::from_millis(220)];
/// How many members should answer each round. Later rounds allow for tables full of the departed.
const ANSWERS: [u64; 5] = [6, 6, 10, 50, 250];
/// In a group this small, everyone answers.
const SMALL_GROUP: u64 = 12;
/// Answers being dialled at once. When a whole office starts together, the rest are left to others.
const MAX_ANSWERS: usize = 8;
/// An answer that has not connected by then may be up against a firewall.
const BECKON_AFTER: Duration = Duration::from_millis(120);
/// How long after an announcement its answers may come.
const ANSWER_TIME: Duration = Duration::from_secs(2);
/// Islands merge over at most this long, and no more often.
const REJOIN_TIME: Duration = Duration::from_secs(60);
const MAX_PEERS: usize = 256;

pub(super) struct Discovery {
    validator: Validator<64>,
    /// The try that went out last, and when the next is due.
    round: u8,
    retry_at: Option<Instant>,
    /// Whether a member's handshake has begun since the last try.
    expecting: bool,
    searched: Option<Instant>,
    /// When to search once more, after losing an address.
    again_at: Option<Instant>,
    /// The nodes that have lately been beckoned, by anyone.
    beckoned: HistoryBuf<(u64, Instant), 8>,
    /// Whether another machine has got through to us on the present interfaces.
    is_reachable: bool,
    /// A member that has beckoned us, and when its dial is no longer merely slow.
    unreached_by: Option<(Instant, SocketAddr)>,
    peers: Vec<GivenPeer>,
}

struct GivenPeer {
    address: SocketAddr,
    next: Instant,
    tries: u32,
}

impl Discovery {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            validator: Validator::new(config.announce_ports.clone(), config.duplicate_window),
            round: 0,
            retry_at: None,
            expecting: false,
            searched: None,
            again_at: None,
            beckoned: HistoryBuf::new(),
            is_reachable: false,
            unreached_by: None,
            peers: Vec::new(),
        }
    }

    pub(super) fn expect_a_link(&mut self) {
        self.expecting = true;
    }
}

impl Node {
    /// Gives the whole list of addresses in use, once their sockets are ready. Links on addresses
    /// that have gone are closed, and a new address starts a search.
    pub fn set_interfaces(&mut self, now: Instant, interfaces: &[Interface]) {
        self.step(now, |node| {
            let before = core::mem::replace(&mut node.interfaces, interfaces.to_vec());
            let found = interfaces.iter().filter(|interface| !before.contains(interface));
            found.clone().for_each(|interface| node.cx.notify(Event::InterfaceFound(*interface)));
            for lost in before.iter().filter(|interface| !interfaces.contains(interface)) {
                node.cx.notify(Event::InterfaceLost(*lost));
                for conn in node.conns() {
                    let local = node.socket(conn).and_then(|(socket, _)| socket.local);
                    let remains = interfaces.iter().any(|interface| interface.address == lost.address);
                    if !remains && local.is_some_and(|local| local.ip() == lost.address) {
                        // The far end holds on to a young link, and takes its successor for a duplicate.
                        node.discovery.again_at = Some(node.cx.after(CROSSING));
                        node.close(conn);
                    }
                }
            }
            if found.count() > 0 {
                node.discovery.is_reachable = false;
                node.seek_now();
                node.restart_local_discovery();
            }
        });
    }

    /// Adds the address of a member, for networks that drop multicast. It is dialled until it
    /// answers, and again whenever the node is short of neighbours. The first 256 are kept.
    pub fn add_peer(&mut self, now: Instant, address: SocketAddr) {
        self.step(now, |node| {
            let (peers, address) = (&mut node.discovery.peers, canonical(address));
            if peers.len() < MAX_PEERS && peers.iter().all(|peer| peer.address != address) {
                peers.push(GivenPeer { address, next: node.cx.now, tries: 0 });
                node.dial_given_peers();
            }
        });
    }

    /// Announces again and looks round, as after a start.
    pub fn seek(&mut self, now: Instant) {
        self.step(now, Self::seek_now);
    }

    /// A datagram has come to an announcement socket. `from` must keep its IPv6 scope.
    pub fn handle_datagram(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) {
        self.step(now, |node| {
            let (from, keys) = (canonical(from), node.groups.iter().map(|group| &group.keys));
            match node.discovery.validator.check(node.cx.now, from.port(), datagram, keys) {
                Ok(heard) if heard.announcement.nonce == node.nonce || node.life != Life::Running => {}
                Ok(heard) => {
                    node.cx.counters.accepted += 1;
                    node.cx.notify(Event::Accepted { from, kind: MessageKind::Announcement });
                    let mut address = from;
                    address.set_port(heard.announcement.port);
                    for (bit, slot) in node.groups.slots().enumerate() {
                        if heard.groups >> bit & 1 == 1 {
                            node.handle_announcement(slot, address, heard.announcement);
                        }
                    }
                }
                Err(refusal) => node.count_refusal(from, refusal),
            }
        });
    }

    pub(super) fn note_dial_from(&mut self, remote: SocketAddr) {
        let is_own = remote.ip().is_loopback() || self.interfaces.iter().any(|own| own.address == remote.ip());
        self.discovery.is_reachable |= !is_own;
    }

    /// For a download that nobody answers. Several of them share one search.
    pub(super) fn start_search_by_multicast(&mut self) {
        if self.discovery.searched.is_none_or(|searched| self.cx.now - searched >= Duration::from_secs(1)) {
            self.start_search_in(|_| true);
        }
    }

    pub(super) fn start_search_in(&mut self, chosen: impl Fn(&Group) -> bool) {
        for group in self.groups.iter_mut().filter(|group| chosen(group)) {
            group.answered = false;
            if !group.table.is_empty() {
                group.introductions_until = self.cx.now + ANSWER_TIME;
            }
        }
        for peer in &mut self.discovery.peers {
            peer.next = self.cx.now;
        }
        (self.discovery.round, self.discovery.searched) = (0, Some(self.cx.now));
        self.try_search();
        self.dial_given_peers();
    }

    pub(super) fn tend_discovery(&mut self) {
        if self.cx.fires(&mut self.discovery.again_at) {
            self.seek_now();
        }
        if let Some((_, from)) = self.discovery.unreached_by.take_if(|(at, _)| self.cx.is_due(*at))
            && !self.discovery.is_reachable
        {
            self.cx.notify(Event::Unreachable { from });
        }
        if self.cx.fires(&mut self.discovery.retry_at) {
            // On a busy machine, answers that are under way would otherwise draw ever more.
            if core::mem::take(&mut self.discovery.expecting) {
                self.discovery.retry_at = Some(self.cx.after(RETRIES[2]));
            } else {
                self.try_search();
            }
        }
        for slot in self.groups.slots() {
            let Some(group) = self.groups.get_mut(slot) else { continue };
            let rejoin = group.rejoin.take_if(|(at, _)| self.cx.is_due(*at));
            if self.cx.is_due(group.routine_at) {
                group.routine_at = self.cx.after_about(self.cx.config.announce_interval);
                group.introductions_until = self.cx.now + ANSWER_TIME;
                self.announce(Kind::Seek, 0, |group| group.slot == slot);
            }
            if let Some((_, address)) = rejoin {
                self.introduce_through(slot, address);
            }
        }
        let mut unreached = Vec::new();
        for member in self.members.values_mut().filter(|member| member.socket.local.is_none()) {
            if let Some(Dial { group, cause: Cause::Answer { nonce, beckon_at } }) = &mut member.dial
                && self.cx.fires(beckon_at)
            {
                unreached.push((*group, *nonce));
            }
        }
        unreached.into_iter().for_each(|(group, nonce)| self.beckon(group, nonce));
        self.dial_given_peers();
    }

    /// Asks a node that we cannot dial to dial us, unless another member has just done so.
    pub(super) fn beckon(&mut self, slot: Slot, target: u64) {
        let now = self.cx.now;
        if !self.discovery.beckoned.iter().any(|&(nonce, at)| nonce == target && now - at < RETRIES[1]) {
            self.discovery.beckoned.write((target, now));
            self.announce(Kind::Beckon { target }, 0, |group| group.slot == slot);
        }
    }

    /// A lookup through one member has shown a neighbourhood that we did not know.
    pub(super) fn report_islands(&mut self, slot: Slot) {
        let now = self.cx.now;
        let Some(group) = self.groups.get_mut(slot) else { return };
        if group.rejoined.is_none_or(|rejoined| now - rejoined >= REJOIN_TIME) {
            group.rejoined = Some(now);
            self.announce(Kind::Rejoin, 0, |group| group.slot == slot);
        }
    }

    fn seek_now(&mut self) {
        self.start_search_in(|_| true);
        self.groups.slots().for_each(|slot| self.wish(Wish::Bootstrap(slot)));
        self.look_for_all();
    }

    fn try_search(&mut self) {
        self.discovery.expecting = false;
        self.discovery.retry_at = None;
        if self.groups.iter().any(|group| !group.answered) {
            let pause = RETRIES.get(usize::from(self.discovery.round));
            self.discovery.retry_at = pause.map(|pause| self.cx.after_about(*pause));
            self.discovery.round += 1;
            self.announce(Kind::Seek, self.discovery.round, |group| !group.answered);
        }
    }

    fn announce(&mut self, kind: Kind, round: u8, chosen: impl Fn(&Group) -> bool) {
        if self.interfaces.is_empty() || self.life != Life::Running {
            return;
        }
        let (cx, mut buffer) = (&mut self.cx, [0; MAX_SIZE]);
        let announcement =
            Announcement { kind, message_id: cx.random(), nonce: self.nonce, port: cx.config.port, round };
        let keys = self.groups.iter().filter(|group| chosen(group)).map(|group| &group.keys);
        let datagram = announcement.encode(keys, &mut buffer);
        // Only the first copy to arrive is answered, so the families take turns at being first.
        let mut families = [cx.config.multicast_v4.into(), cx.config.multicast_v6.into()];
        families.rotate_left(usize::from(round == 3));
        for port in cx.config.announce_ports.clone().take(if round == 1 { 1 } else { usize::MAX }) {
            for to in families.map(|group| SocketAddr::new(group, port)) {
                if self.interfaces.iter().any(|interface| interface.address.is_ipv4() == to.is_ipv4()) {
                    cx.act(Action::Multicast { to, datagram: datagram.to_vec() });
                }
            }
        }
        cx.counters.announced += 1;
    }

    fn count_refusal(&mut self, from: SocketAddr, refusal: Refusal) {
        *self.cx.counters.refused.entry(refusal).or_default() += 1;
        self.cx.refuse(from, Refused::Datagram(refusal));
    }

    fn handle_announcement(&mut self, slot: Slot, address: SocketAddr, announcement: Announcement) {
        let Some(group) = self.groups.get_mut(slot) else { return };
        let (cx, size) = (&mut self.cx, group.table.estimated_size());
        match announcement.kind {
            Kind::Seek => {
                if announcement.round == 0 {
                    group.routine_at = cx.after_about(cx.config.announce_interval);
                }
                let wanted = ANSWERS[usize::from(announcement.round).min(ANSWERS.len() - 1)];
                if size <= SMALL_GROUP || cx.random() % size < wanted {
                    self.answer(slot, address, announcement);
                }
            }
            Kind::Beckon { target } if target == self.nonce => {
                if self.interfaces.iter().all(|own| own.address != address.ip()) {
                    self.discovery.unreached_by.get_or_insert((cx.after(ANSWER_TIME), address));
                }
                self.introduce_through(slot, address);
            }
            Kind::Beckon { target } => self.discovery.beckoned.write((target, cx.now)),
            Kind::Rejoin if group.rejoined.is_none_or(|rejoined| cx.now - rejoined >= REJOIN_TIME) => {
                let spread = cx.up_to(Duration::from_millis(size.saturating_mul(50)).min(REJOIN_TIME));
                (group.rejoin, group.rejoined) = (Some((cx.after(spread), address)), Some(cx.now));
            }
            Kind::Rejoin => {}
        }
    }

    fn answer(&mut self, slot: Slot, address: SocketAddr, Announcement { nonce, round, .. }: Announcement) {
        let mut under_way = 0;
        for member in self.members.values() {
            if let Some(Dial { cause: Cause::Answer { nonce: other, .. }, .. }) = member.dial {
                under_way += 1;
                if other == nonce && member.address() == address {
                    return;
                }
            }
            let is_linked = member.link().is_some_and(|link| link.nonce == nonce);
            if is_linked && (round <= 1 || member.address() == address) {
                // If the far end has lost this link, a Ping will bring that to light.
                return if round > 0 {
                    self.ping_link(member.socket.conn)
                };
            }
        }
        if under_way < MAX_ANSWERS {
            let cause = Cause::Answer { nonce, beckon_at: Some(self.cx.after_about(BECKON_AFTER)) };
            let dialled = self.dial(address, Dial { group: slot, cause }, Purpose::Rpc);
            self.cx.counters.answers += u64::from(dialled.is_some());
        }
    }

    fn introduce_through(&mut self, slot: Slot, address: SocketAddr) {
        let mut known = self.members.values().filter(|member| member.address() == address);
        match known.clone().find(|member| member.has_proved(slot)).and_then(|member| member.peer()) {
            Some(id) => self.wish(Wish::Introduction(slot, id, address)),
            None if known.any(|member| member.dial.is_some_and(|dial| dial.cause == Cause::Introduction)) => {}
            None => _ = self.dial(address, Dial { group: slot, cause: Cause::Introduction }, Purpose::Rpc),
        }
    }

    fn dial_given_peers(&mut self) {
        let slots: Vec<Slot> = self.groups.slots().collect();
        for place in (0..self.discovery.peers.len()).filter(|_| !slots.is_empty()) {
            let peer = &mut self.discovery.peers[place];
            if self.life != Life::Running || !self.cx.is_due(peer.next) {
                continue;
            }
            // We do not know which of our groups it is in, so each gets its turn before any pause.
            let (address, tries) = (peer.address, peer.tries as usize);
            let interval = self.cx.config.announce_interval;
            let mut known = self.members.values().filter(|member| member.address() == address);
            if known.clone().any(|member| member.link().is_some()) {
                (peer.tries, peer.next) = (0, self.cx.after(interval));
            } else if known.next().is_some() {
                peer.next = self.cx.after(RETRIES[1]);
            } else {
                let pause = RETRIES[0].saturating_mul(1 << (tries / slots.len()).min(16));
                (peer.tries, peer.next) = (peer.tries.saturating_add(1), self.cx.after(pause.min(interval)));
                self.introduce_through(slots[tries % slots.len()], address);
            }
        }
    }
}
