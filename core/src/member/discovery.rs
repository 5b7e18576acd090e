//! Finding members by multicast, and choosing whom to answer.
//!
//! A member sends no routine announcements. It searches when it lacks something, and is found by
//! answering the searches of others.

use core::net::{IpAddr, SocketAddr};
use core::ops::RangeInclusive;
use core::time::Duration;

use super::action::{Action, Config};
use crate::announce::{self, Announcement, Kind, MAX_SIZE, Validator};
use crate::random::Random;
use crate::{ConnId, GroupKeys, Instant};

/// An answer waits for up to this long, so that a fleet that starts together does not all dial the
/// first device that it hears.
const ANSWER_SPREAD: Duration = Duration::from_millis(40);

pub(super) struct Discovery {
    validator: Validator<16>,
    /// Tells this run from others under the same key.
    nonce: u64,
    port: u16,
    multicast: [IpAddr; 2],
    ports: RangeInclusive<u16>,
    /// The announcement that is going out, and how many copies have.
    outgoing: Option<(Announcement, usize)>,
    /// The round of the search that is due next, and when.
    search: Option<(u8, Instant)>,
    /// One bit for each nonce heard, by its hash, which tells roughly how large the group is.
    heard: u128,
    answer: Option<(Answer, Instant)>,
    /// The dial of our latest answer, the nonce to beckon if it does not connect, and when.
    beckon: Option<(ConnId, u64, Instant)>,
}

/// A member that should be dialled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Answer {
    pub(super) address: SocketAddr,
    pub(super) nonce: u64,
    /// Whether nobody with a free slot has answered, so that an idle link should make room.
    pub(super) is_urgent: bool,
    /// Whether it answers a Beckon. That draws no Beckon in return, or the two might never end.
    pub(super) is_beckoned: bool,
}

impl Discovery {
    pub(super) fn new<A>(config: &Config<A>, nonce: u64) -> Self {
        Self {
            validator: Validator::new(config.announce_ports.clone(), config.duplicate_window),
            nonce,
            port: config.port,
            multicast: [config.multicast_v4.into(), config.multicast_v6.into()],
            ports: config.announce_ports.clone(),
            outgoing: None,
            search: None,
            heard: 0,
            answer: None,
            beckon: None,
        }
    }

    pub(super) fn start_search(&mut self, now: Instant) {
        self.search.get_or_insert((1, now));
    }

    pub(super) fn end_search(&mut self) {
        self.search = None;
    }

    pub(super) fn handle_datagram(
        &mut self,
        now: Instant,
        from: SocketAddr,
        datagram: &[u8],
        keys: &GroupKeys,
        random: &mut Random,
    ) {
        let Ok(heard) = self.validator.check(now, from.port(), datagram, [keys]) else { return };
        let Announcement { kind, nonce, port, round, .. } = heard.announcement;
        if nonce == self.nonce {
            return;
        }
        self.heard |= 1 << (nonce % 128);
        let is_for_us = match kind {
            Kind::Seek => announce::should_answer(self.heard.count_ones().into(), round, random.u64()),
            Kind::Beckon { target } => target == self.nonce,
            Kind::Rejoin => false,
        };
        // Of several that come at once, an even chance for each newer one spreads the answers out.
        if is_for_us && (self.answer.is_none() || random.u64().is_multiple_of(2)) {
            let mut address = from;
            address.set_ip(from.ip().to_canonical());
            address.set_port(port);
            let is_beckoned = kind != Kind::Seek;
            let at = self.answer.map_or_else(|| now + random.up_to(ANSWER_SPREAD), |(_, at)| at);
            self.answer = Some((Answer { address, nonce, is_urgent: round > 1 || is_beckoned, is_beckoned }, at));
        }
    }

    /// Plans a Beckon for the case that an answer's dial meets a firewall.
    pub(super) fn watch_dial(&mut self, now: Instant, conn: ConnId, nonce: u64, random: &mut Random) {
        self.beckon = Some((conn, nonce, now + random.about(announce::BECKON_AFTER)));
    }

    /// Sends the Beckon that is due, and gives the dial that has called for it.
    pub(super) fn beckon(
        &mut self,
        now: Instant,
        is_dialling: impl Fn(ConnId) -> bool,
        random: &mut Random,
    ) -> Option<ConnId> {
        let (conn, target, _) = self.beckon.take_if(|(.., at)| *at <= now).filter(|(conn, ..)| is_dialling(*conn))?;
        self.announce(Kind::Beckon { target }, 0, random);
        Some(conn)
    }

    /// Sends the round of a search that is due, and gives the answer that is.
    pub(super) fn handle_timeout(&mut self, now: Instant, random: &mut Random) -> Option<Answer> {
        if let Some((round, _)) = self.search.take_if(|(_, at)| *at <= now) {
            self.search = announce::pause_after(round).map(|pause| (round + 1, now + random.about(pause)));
            self.announce(Kind::Seek, round, random);
        }
        self.answer.take_if(|(_, at)| *at <= now).map(|(answer, _)| answer)
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        [self.search.map(|it| it.1), self.answer.map(|it| it.1), self.beckon.map(|it| it.2)].into_iter().flatten().min()
    }

    pub(super) fn poll_action(&mut self, keys: &GroupKeys) -> Option<Action> {
        let (announcement, sent) = self.outgoing.take()?;
        let to = announce::destinations(announcement.round, self.multicast, self.ports.clone()).nth(sent)?;
        self.outgoing = Some((announcement, sent + 1));
        let datagram = announcement.encode([keys], &mut [0; MAX_SIZE]).iter().copied().collect();
        Some(Action::Multicast { to, datagram })
    }

    pub(super) fn nonce(&self) -> u64 {
        self.nonce
    }

    fn announce(&mut self, kind: Kind, round: u8, random: &mut Random) {
        let announcement = Announcement { kind, message_id: random.u64(), nonce: self.nonce, port: self.port, round };
        self.outgoing = Some((announcement, 0));
    }
}
