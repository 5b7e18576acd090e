//! Finding members: when to announce, whom to answer, and when to try the addresses that were given.
//!
//! A *search* is up to four rounds of announcements in under half a second, until someone answers.
//! Apart from that, one member of each group makes a *routine* announcement every few minutes.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use heapless::HistoryBuf;

use super::context::Context;
use super::groups::GroupNumber;
use super::links::{Links, Presence};
use super::notice::Notice;
use super::socket::canonical;
use super::timers::{DiscoveryTimer as Wake, Timer::Discovery as Own};
use super::{Action, ConnId, Event, MessageKind, Refused};
use crate::Instant;
use crate::announce::{Announcement, Kind, MAX_SIZE, Validator};
use crate::link::CROSSING;

/// The pauses after the first three rounds of a search.
const PAUSES: [Duration; 3] = [Duration::from_millis(45), Duration::from_millis(90), Duration::from_millis(220)];
/// How many members should answer each round. Later rounds allow for tables full of the departed.
const ANSWERS: [u64; 5] = [6, 6, 10, 50, 250];
/// In a group this small, everyone answers.
const SMALL_GROUP: u64 = 12;
/// An answer that has not connected by then may be up against a firewall.
const BECKON_AFTER: Duration = Duration::from_millis(120);
/// How long after an announcement its answers may come.
const ANSWER_TIME: Duration = Duration::from_secs(2);
/// Islands merge over at most this long, and no more often.
const REJOIN_TIME: Duration = Duration::from_secs(60);
const MAX_GIVEN: usize = 256;

pub struct Discovery {
    /// Tells this run from others under the same key.
    nonce: u64,
    validator: Validator<64>,
    groups: BTreeMap<GroupNumber, Group>,
    /// When the latest search began, and its latest round.
    searched: Option<Instant>,
    round: u8,
    /// Whether a member's handshake has begun since that round.
    expects_link: bool,
    /// The nodes that have lately been beckoned, by anyone.
    beckoned: HistoryBuf<(u64, Instant), 8>,
    /// Whether another machine has got through to us on the present interfaces.
    is_reachable: bool,
    /// A member that has had to beckon us.
    beckoned_by: Option<SocketAddr>,
    /// The addresses that the user gave, each with its dials in vain.
    given: Vec<(SocketAddr, usize)>,
}

#[derive(Default)]
struct Group {
    /// How many members it seems to have; `None` while we know none.
    size: Option<u64>,
    /// Whether a link has come up since the latest search began.
    is_answered: bool,
    /// Until then, whoever dials us may be answering from another island.
    answers_until: Instant,
    /// Through whom to get to know another island, and when islands last merged.
    rejoin_through: Option<SocketAddr>,
    rejoined: Option<Instant>,
}

impl Discovery {
    pub fn new(cx: &Context, nonce: u64) -> Self {
        Self {
            nonce,
            validator: Validator::new(cx.config().announce_ports.clone(), cx.config().duplicate_window),
            groups: BTreeMap::new(),
            searched: None,
            round: 0,
            expects_link: false,
            beckoned: HistoryBuf::new(),
            is_reachable: false,
            beckoned_by: None,
            given: Vec::new(),
        }
    }

    pub fn join(&mut self, cx: &mut Context, group: GroupNumber) {
        self.groups.insert(group, Group::default());
        postpone_routine(cx, group);
        self.search(cx, Some(group));
    }

    pub fn leave(&mut self, group: GroupNumber) {
        self.groups.remove(&group);
    }

    /// Without groups there is nothing to announce or to answer.
    pub fn stop(&mut self) {
        self.groups.clear();
    }

    pub fn set_size(&mut self, group: GroupNumber, size: Option<u64>) {
        self.groups.entry(group).and_modify(|group| group.size = size);
    }

    pub fn add_peer(&mut self, cx: &mut Context, address: SocketAddr) {
        let address = canonical(address);
        if self.given.len() < MAX_GIVEN && self.given.iter().all(|(known, _)| *known != address) {
            cx.wake_in(Own(Wake::GivenPeer(self.given.len())), Duration::ZERO);
            self.given.push((address, 0));
        }
    }

    /// Searches in every group, and has lookups made again.
    pub fn look_around(&mut self, cx: &mut Context) {
        self.search(cx, None);
        cx.notice(Notice::LookAround);
    }

    /// For a download that nobody answers. Several of them share one search.
    pub fn search_unless_recent(&mut self, cx: &mut Context) {
        if self.searched.is_none_or(|searched| cx.now() - searched >= Duration::from_secs(1)) {
            self.search(cx, None);
        }
    }

    pub fn handle_new_address(&mut self, cx: &mut Context) {
        self.is_reachable = false;
        self.look_around(cx);
    }

    /// The far ends hold on to a young link and take its successor for a duplicate, so this waits.
    pub fn handle_links_cut(&self, cx: &mut Context) {
        cx.wake_in(Own(Wake::Search), CROSSING);
    }

    pub fn handle_dial_from(&mut self, cx: &Context, remote: SocketAddr) {
        self.is_reachable |= !remote.ip().is_loopback() && !is_own(cx, remote);
    }

    pub fn handle_handshake(&mut self) {
        self.expects_link = true;
    }

    /// A link has proved a group. True if the far end may be answering from another island.
    pub fn handle_proved(&mut self, cx: &Context, group: GroupNumber, dialled_us: bool) -> bool {
        let Some(group) = self.groups.get_mut(&group) else { return false };
        group.is_answered = true;
        dialled_us && cx.now() < group.answers_until
    }

    pub fn handle_answer_dialled(&self, cx: &mut Context, conn: ConnId) {
        let wait = cx.about(BECKON_AFTER);
        cx.wake_in(Own(Wake::Beckon(conn)), wait);
        cx.count(|it| &mut it.answers);
    }

    pub fn handle_answer_failed(&mut self, cx: &mut Context, conn: ConnId, group: GroupNumber, nonce: u64) {
        if cx.cancel(Own(Wake::Beckon(conn))) {
            self.beckon(cx, group, nonce);
        }
    }

    pub fn handle_islands(&mut self, cx: &mut Context, number: GroupNumber) {
        if self.groups.get_mut(&number).is_some_and(|group| group.start_rejoin(cx.now())) {
            self.announce(cx, Kind::Rejoin, 0, |other, _| other == number);
        }
    }

    pub fn handle_datagram(&mut self, cx: &mut Context, from: SocketAddr, datagram: &[u8]) {
        let (from, keys) = (canonical(from), cx.groups().keys().map(|(_, keys)| keys));
        match self.validator.check(cx.now(), from.port(), datagram, keys) {
            Ok(heard) if heard.announcement.nonce == self.nonce || self.groups.is_empty() => {}
            Ok(heard) => {
                cx.count(|it| &mut it.accepted);
                cx.report_if_room(Event::Accepted { from, kind: MessageKind::Announcement });
                let mut address = from;
                address.set_port(heard.announcement.port);
                let tagged = cx.groups().keys().enumerate().filter(|(bit, _)| heard.groups >> bit & 1 == 1);
                for group in tagged.map(|(_, (group, _))| group).collect::<Vec<_>>() {
                    self.handle_announcement(cx, group, address, heard.announcement);
                }
            }
            Err(refusal) => {
                cx.count(|it| it.refused.entry(refusal).or_default());
                cx.report_refusal(from, Refused::Datagram(refusal));
            }
        }
    }

    pub fn handle_timer(&mut self, cx: &mut Context, links: &Links, timer: Wake) {
        match timer {
            // On a busy machine, answers that are under way would otherwise draw ever more.
            Wake::Round if core::mem::take(&mut self.expects_link) => cx.wake_in(Own(timer), PAUSES[2]),
            Wake::Round => self.next_round(cx),
            Wake::Search => self.look_around(cx),
            Wake::Routine(number) => {
                let Some(group) = self.groups.get_mut(&number) else { return };
                group.answers_until = cx.now() + ANSWER_TIME;
                postpone_routine(cx, number);
                self.announce(cx, Kind::Seek, 0, |other, _| other == number);
            }
            Wake::Rejoin(number) => {
                if let Some(address) = self.groups.get_mut(&number).and_then(|group| group.rejoin_through.take()) {
                    cx.notice(Notice::Introduce(number, address));
                }
            }
            Wake::Beckon(conn) => {
                if let Some((group, nonce)) = links.get(conn).and_then(|link| link.unconnected_answer()) {
                    self.beckon(cx, group, nonce);
                }
            }
            Wake::Unreachable => {
                if let Some(from) = self.beckoned_by.take().filter(|_| !self.is_reachable) {
                    cx.report_if_room(Event::Unreachable { from });
                }
            }
            Wake::GivenPeer(place) => self.try_given_peer(cx, place, links.presence_at(self.given[place].0)),
        }
    }

    /// Starts a search in one group, or in all.
    fn search(&mut self, cx: &mut Context, only: Option<GroupNumber>) {
        for (_, group) in self.groups.iter_mut().filter(|(number, _)| only.is_none_or(|only| only == **number)) {
            group.is_answered = false;
            if group.size.is_some() {
                group.answers_until = cx.now() + ANSWER_TIME;
            }
        }
        (0..self.given.len()).for_each(|place| cx.wake_in(Own(Wake::GivenPeer(place)), Duration::ZERO));
        self.round = 0;
        self.searched = Some(cx.now());
        self.next_round(cx);
    }

    fn next_round(&mut self, cx: &mut Context) {
        self.expects_link = false;
        cx.cancel(Own(Wake::Round));
        if self.groups.values().any(|group| !group.is_answered) {
            if let Some(pause) = PAUSES.get(usize::from(self.round)).map(|pause| cx.about(*pause)) {
                cx.wake_in(Own(Wake::Round), pause);
            }
            self.round += 1;
            self.announce(cx, Kind::Seek, self.round, |_, group| !group.is_answered);
        }
    }

    /// Asks a node that we cannot dial to dial us, unless another member has just done so.
    fn beckon(&mut self, cx: &mut Context, group: GroupNumber, target: u64) {
        if !self.beckoned.iter().any(|&(nonce, at)| nonce == target && cx.now() - at < PAUSES[1]) {
            self.beckoned.write((target, cx.now()));
            self.announce(cx, Kind::Beckon { target }, 0, |other, _| other == group);
        }
    }

    fn announce(&self, cx: &mut Context, kind: Kind, round: u8, chosen: impl Fn(GroupNumber, &Group) -> bool) {
        let is_chosen = |number| self.groups.get(&number).is_some_and(|group| chosen(number, group));
        if cx.interfaces().is_empty() || !self.groups.keys().any(|number| is_chosen(*number)) {
            return;
        }
        let (message_id, port, mut buffer) = (cx.random(), cx.config().port, [0; MAX_SIZE]);
        let keys = cx.groups().keys().filter(|(number, _)| is_chosen(*number)).map(|(_, keys)| keys);
        let datagram = Announcement { kind, message_id, nonce: self.nonce, port, round }.encode(keys, &mut buffer);
        // Only the first copy to arrive is answered, so the families take turns at being first.
        let mut families = [cx.config().multicast_v4.into(), cx.config().multicast_v6.into()];
        families.rotate_left(usize::from(round == 3));
        for port in cx.config().announce_ports.clone().take(if round == 1 { 1 } else { usize::MAX }) {
            for to in families.map(|group| SocketAddr::new(group, port)) {
                if cx.interfaces().iter().any(|interface| interface.address.is_ipv4() == to.is_ipv4()) {
                    cx.act(Action::Multicast { to, datagram: datagram.to_vec() });
                }
            }
        }
        cx.count(|it| &mut it.announced);
    }

    fn handle_announcement(&mut self, cx: &mut Context, number: GroupNumber, from: SocketAddr, heard: Announcement) {
        let Some(group) = self.groups.get_mut(&number) else { return };
        let size = group.size.unwrap_or(1);
        match heard.kind {
            Kind::Seek => {
                if heard.round == 0 {
                    postpone_routine(cx, number);
                }
                let wanted = ANSWERS[usize::from(heard.round).min(ANSWERS.len() - 1)];
                if size <= SMALL_GROUP || cx.random() % size < wanted {
                    cx.notice(Notice::Answer(number, from, heard));
                }
            }
            Kind::Beckon { target } if target == self.nonce => {
                if !is_own(cx, from) {
                    self.beckoned_by.get_or_insert(from);
                    cx.wake_by(Own(Wake::Unreachable), cx.now() + ANSWER_TIME);
                }
                cx.notice(Notice::Introduce(number, from));
            }
            Kind::Beckon { target } => self.beckoned.write((target, cx.now())),
            Kind::Rejoin if group.start_rejoin(cx.now()) => {
                group.rejoin_through = Some(from);
                let spread = cx.up_to(Duration::from_millis(size.saturating_mul(50)).min(REJOIN_TIME));
                cx.wake_in(Own(Wake::Rejoin(number)), spread);
            }
            Kind::Rejoin => {}
        }
    }

    /// We do not know which of our groups it is in, so each gets its turn before the pause grows.
    fn try_given_peer(&mut self, cx: &mut Context, place: usize, presence: Presence) {
        let ((address, tries), groups) = (&mut self.given[place], self.groups.len());
        let Some(&group) = self.groups.keys().nth(*tries % groups.max(1)) else { return };
        let pause = match presence {
            Presence::Linked => {
                *tries = 0;
                Duration::MAX
            }
            Presence::Dialling => PAUSES[1],
            Presence::Absent => {
                cx.notice(Notice::Introduce(group, *address));
                *tries += 1;
                PAUSES[0].saturating_mul(1 << ((*tries - 1) / groups).min(16))
            }
        };
        cx.wake_in(Own(Wake::GivenPeer(place)), pause.min(cx.config().announce_interval));
    }
}

impl Group {
    /// False if islands have merged too lately.
    fn start_rejoin(&mut self, now: Instant) -> bool {
        let may_start = self.rejoined.is_none_or(|rejoined| now - rejoined >= REJOIN_TIME);
        if may_start {
            self.rejoined = Some(now);
        }
        may_start
    }
}

fn postpone_routine(cx: &mut Context, group: GroupNumber) {
    let pause = cx.about(cx.config().announce_interval);
    cx.wake_in(Own(Wake::Routine(group)), pause);
}

fn is_own(cx: &Context, address: SocketAddr) -> bool {
    cx.interfaces().iter().any(|own| own.address == address.ip())
}
