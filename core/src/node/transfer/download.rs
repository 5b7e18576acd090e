//! A download's stages from a known layout to the end, and its clock.

use alloc::vec::Vec;
use core::time::Duration;

use super::bits::Bits;
use super::pace::bytes_in;
use super::picker::Picker;
use super::tally::Provider;
use super::{Goal, Stage, Transfer};
use crate::link::Frame;
use crate::node::context::Context;
use crate::node::{Action, Content, Failure, Job, OriginFault, Prepared};
use crate::torrent::{self, MAX_METADATA};
use crate::{Instant, Layout};

/// How often a download's timed rules run.
const TICK: Duration = Duration::from_millis(50);
/// A gap this long means that we were suspended, which is not the peers' fault.
const ASLEEP: Duration = Duration::from_secs(5);
/// How long a peer's word on its load holds.
const LOAD_LIFE: Duration = Duration::from_secs(10);
/// Peers that will finish within this are left to it.
const NEARLY_DONE: Duration = Duration::from_millis(1500);
/// Pieces of an earlier attempt that are with the driver at once.
const CHECKS_AT_ONCE: usize = 8;

pub(super) struct Clock {
    pub(super) started: Instant,
    /// When it last began to ask under a new content ID.
    pub(super) keyed: Instant,
    /// When a useful byte last came.
    pub(super) progressed: Instant,
    /// When a peer that will serve us in its own time was last there.
    promised: Instant,
    ticked: Instant,
    tick_at: Instant,
    /// Whether peers deliver too little to leave the origin alone.
    pub(super) is_starved: bool,
    /// The last measurement without a claimant: our rate from peers, and that of this whole machine.
    rates: Option<(u64, u64)>,
    /// Since `measured_from`: what peers have delivered, and what the claimant says it has fetched.
    measured_from: Instant,
    pub(super) from_peers: u64,
    from_claimant: u64,
}

impl Clock {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            started: now,
            keyed: now,
            progressed: now,
            promised: now,
            ticked: now,
            tick_at: now,
            is_starved: false,
            rates: None,
            measured_from: now,
            from_peers: 0,
            from_claimant: 0,
        }
    }

    /// Has the timed rules run at once, rather than from inside whatever is happening.
    pub(super) fn hurry(&mut self, cx: &mut Context) {
        self.tick_by(cx, cx.now);
    }

    pub(super) fn tick_by(&mut self, cx: &mut Context, at: Instant) {
        self.tick_at = self.tick_at.min(at);
        cx.wake_at(at);
    }

    pub(super) fn measure_anew(&mut self, now: Instant, rates: Option<(u64, u64)>) {
        (self.measured_from, self.from_peers, self.from_claimant, self.is_starved) = (now, 0, 0, false);
        self.rates = rates;
    }
}

impl Transfer {
    pub(in crate::node) fn handle_prepared(&mut self, cx: &mut Context, job: Job, prepared: Prepared) {
        let is_current = matches!(self.stage, Stage::Preparing(current) if current == job);
        let Some(content) = self.content.as_mut().filter(|_| is_current) else { return };
        let mut left = Bits::default();
        match prepared {
            Prepared::Empty => {}
            Prepared::Resumed(_) if content.info().is_some() => left = Bits::full(content.layout().pieces()),
            Prepared::Resumed(hashes) => {
                let pieces = content.layout().pieces();
                for (piece, hash) in hashes.into_iter().filter(|(piece, _)| *piece < pieces) {
                    content.learn_hash(piece, hash);
                    left.insert(piece);
                }
            }
            Prepared::Failed => return self.doubt_length_or_fail(cx, Failure::Storage),
        }
        self.stage = Stage::Checking { job: cx.job(self.id), left, cursor: 0, asked: Vec::new() };
        self.check_on(cx);
    }

    pub(in crate::node) fn handle_digest(&mut self, cx: &mut Context, job: Job, digest: Option<[u8; 32]>) {
        let is_current = matches!(self.stage, Stage::Digesting(current) if current == job);
        match (digest, self.goal) {
            _ if !is_current => {}
            (None, _) => self.fail(cx, Failure::Storage),
            (Some(got), Goal::Sha256 { digest, .. }) if got != digest => self.repair(cx),
            _ => {
                self.note_origin_version();
                self.complete(cx);
            }
        }
    }

    /// The layout is known. Any earlier content is given up.
    pub(super) fn adopt(&mut self, cx: &mut Context, content: Content) {
        let (key, layout) = (content.id(), content.layout());
        if self.content.is_some() {
            self.drop_channels(cx, |_| true);
        }
        self.stop_fetching();
        self.leave_groups_if_private(cx, &content);
        (self.have, self.unconfirmed) = Default::default();
        self.tally.clear_counts();
        let providers = if matches!(self.goal, Goal::Sha256 { .. }) { layout.pieces() } else { 0 };
        self.tally.providers = alloc::vec![Provider::EarlierAttempt; providers as usize];
        if self.key != Some(key) || self.content.is_some() {
            self.set_key(cx, key);
            self.look_now(cx);
        }
        self.content = Some(content);
        if layout.pieces() > cx.config.limits.pieces {
            return self.fail(cx, Failure::TooLarge);
        }
        self.stage = Stage::Draining;
        let is_torrent = self.is_torrent();
        for conn in self.conns_where(|_| true) {
            let Some(channel) = self.channels.get_mut(&conn) else { continue };
            if !Self::adopt_layout(cx, channel, &key, layout) {
                self.drop_channel(cx, conn);
                continue;
            } else if is_torrent {
                channel.introduce(cx, true, self.content.as_ref(), false);
            } else if !self.origin.is_private {
                let (length, piece_length) = (layout.length(), layout.piece_length());
                channel.send_frame(cx, |channel| Frame::Accept { channel, length, piece_length });
            }
            self.offer_allowed_fast(cx, conn);
        }
        self.prepare_if_drained(cx);
    }

    pub(super) fn prepare_if_drained(&mut self, cx: &mut Context) {
        if let Some(content) =
            self.content.as_ref().filter(|_| matches!(self.stage, Stage::Draining) && self.unwritten == 0)
        {
            let job = cx.job(self.id);
            self.stage = Stage::Preparing(job);
            cx.act(Action::Prepare { job, content: content.id(), layout: content.layout() });
        }
    }

    /// Whether this ends the check of a piece from an earlier attempt.
    pub(super) fn handle_checked(&mut self, cx: &mut Context, job: Job, piece: u32, hash: Option<[u8; 20]>) -> bool {
        let Stage::Checking { job: current, asked, .. } = &mut self.stage else { return false };
        let place = asked.iter().position(|other| *other == piece).filter(|_| *current == job);
        let Some((place, content)) = place.zip(self.content.as_ref()) else { return false };
        asked.swap_remove(place);
        if hash == Some(content.hashes()[piece as usize]) {
            self.tally.reused += u64::from(content.layout().size(piece));
            if matches!(self.goal, Goal::Sha256 { .. }) {
                self.unconfirmed.insert(piece);
            }
            self.gain(cx, piece, false);
        }
        self.check_on(cx);
        true
    }

    pub(super) fn finish_if_whole(&mut self, cx: &mut Context) {
        if !self.is_whole() {
            return;
        }
        if let Goal::Sha256 { .. } = self.goal {
            let job = cx.job(self.id);
            self.stage = Stage::Digesting(job);
            self.stop_fetching();
            cx.act(Action::Digest { job });
        } else {
            self.complete(cx);
        }
    }

    pub(super) fn tend_download(&mut self, cx: &mut Context) {
        if !cx.is_due(self.clock.tick_at) {
            return;
        }
        self.clock.tick_at = cx.after(TICK);
        for channel in self.channels.values_mut() {
            channel.benched.take_if(|until| *until <= cx.now);
        }
        // Rates over a shorter time would be noise.
        let elapsed = cx.now - self.clock.ticked;
        if elapsed >= TICK {
            self.clock.ticked = cx.now;
        }
        if elapsed >= ASLEEP {
            self.clock.progressed = cx.now;
        }
        self.tend_metadata(cx);
        self.tend_resolving(cx);
        if self.is_fetching() && elapsed >= TICK {
            self.tend_requests(cx, elapsed);
            self.origin.sample(elapsed);
            self.judge_starvation(cx, elapsed);
        }
        self.request_everywhere(cx);
        self.tell_of_news(cx);
        self.tend_claims(cx);
        self.tend_origin(cx);
        self.tend_looks(cx);
        self.give_up_if_hopeless(cx);
    }

    pub(super) fn check_on(&mut self, cx: &mut Context) {
        // An earlier attempt's pieces may be private, which only the probe can say.
        if self.awaits_probe_to_check() && self.origin.is_unanswered() {
            return;
        }
        let Some(layout) = self.layout() else { return };
        let Stage::Checking { job, left, cursor, asked } = &mut self.stage else { return };
        while asked.len() < CHECKS_AT_ONCE
            && let Some(piece) = left.next_among(*cursor, None).filter(|piece| left.remove(*piece))
        {
            *cursor = piece;
            asked.push(piece);
            cx.act(Action::Verify { job: *job, piece, range: layout.offset(piece)..layout.offset(piece + 1) });
        }
        if asked.is_empty() {
            self.start_fetching(cx, layout);
        }
    }

    fn start_fetching(&mut self, cx: &mut Context, layout: Layout) {
        self.stage = Stage::Fetching;
        self.picker = Picker::new(layout.pieces(), &self.have);
        self.clock.progressed = cx.now;
        self.clock.measure_anew(cx.now, None);
        for channel in self.channels.values_mut() {
            channel.has.iter().for_each(|piece| self.picker.count_copy(piece, 1));
            channel.lacked = channel.has.iter().filter(|piece| !self.have.contains(*piece)).count() as u32;
            channel.update_interest(cx);
        }
        self.finish_if_whole(cx);
        self.request_everywhere(cx);
        self.tend_origin(cx);
    }

    /// The whole file has the wrong hash: all that did not come from the origin is fetched from there.
    fn repair(&mut self, cx: &mut Context) {
        let Some(layout) = self.layout() else { return };
        let is_mixed = core::mem::take(&mut self.origin.has_changed);
        let suspects =
            (0..).zip(&self.tally.providers).filter(|(_, provider)| is_mixed || **provider != Provider::Origin);
        let suspects: Vec<(u32, Provider)> = suspects.map(|(piece, provider)| (piece, *provider)).collect();
        if suspects.is_empty() || !self.origin.has_hope() {
            // With no origin to compare with, only a sole source can be named.
            if let Some(&(_, Provider::Peer(peer))) = suspects.first()
                && self.tally.providers.iter().all(|provider| *provider == Provider::Peer(peer))
            {
                self.ban(cx, peer, None);
            }
            return self.doubt_length_or_fail(cx, Failure::WrongHash);
        }
        self.drop_channels(cx, |_| true);
        self.origin.start_repair();
        suspects.iter().for_each(|(piece, _)| _ = self.have.remove(*piece));
        self.tally.clear_counts();
        self.tally.origin = self.have.iter().map(|piece| u64::from(layout.size(piece))).sum();
        self.start_fetching(cx, layout);
    }

    /// A download by SHA-256 may have its length from a member, who may have lied.
    fn doubt_length_or_fail(&mut self, cx: &mut Context, failure: Failure) {
        let is_confirmed = self.origin.probe().is_some_and(|probe| probe.length == self.layout().map(Layout::length));
        if is_confirmed
            || self.origin.is_repairing
            || !self.origin.has_hope()
            || !matches!(self.goal, Goal::Sha256 { .. })
        {
            return self.fail(cx, failure);
        }
        self.drop_channels(cx, |_| true);
        self.origin.start_repair();
        (self.content, self.have, self.stage) = (None, Bits::default(), Stage::Resolving);
        self.clock.hurry(cx);
    }

    /// Without a claimant, peers must deliver at a LAN's pace. With one, they can pass on only what
    /// it fetches, in whole pieces.
    fn judge_starvation(&mut self, cx: &mut Context, elapsed: Duration) {
        let piece = self.layout().map_or(0, |layout| u64::from(layout.piece_length()));
        let sharers = self.channels.values().filter(|it| it.is_useful()).map(|it| it.sharers()).max().unwrap_or(1);
        let clock = &mut self.clock;
        let span = cx.now - clock.measured_from;
        let floor = bytes_in(span, u64::from(cx.config.starvation_rate).max(self.origin.meter.get() / 4));
        let verdict = match self.claims.foreign() {
            // Our own disk is what holds things up.
            _ if cx.unwritten > cx.config.limits.window / 2 => Some(clock.is_starved),
            None if span >= Duration::from_secs(1) * sharers => {
                let own = clock.from_peers.saturating_mul(1000) / span.as_millis() as u64;
                let loads = self.channels.values().filter(|it| it.is_useful()).filter_map(|it| it.load);
                let fresh = loads.filter(|(.., at)| cx.now - *at.min(&clock.progressed) < LOAD_LIFE);
                let shared = fresh.map(|(_, rate, _)| u64::from(rate)).sum();
                clock.measure_anew(cx.now, Some((own, own.max(shared))));
                return self.weigh_rates(cx);
            }
            None => None,
            Some(claim) => {
                // The time that the origin takes to begin says nothing of the claimant.
                if clock.from_claimant == 0 && claim.rate > 0 {
                    (clock.measured_from, clock.from_claimant) = (cx.now, 1);
                    return;
                }
                clock.from_claimant += bytes_in(elapsed, claim.rate.into());
                let longest = Duration::from_secs(if claim.seniority == 0 { 3 } else { 60 });
                let is_telling = span >= Duration::from_secs(2) && clock.from_claimant >= 4 * piece;
                (is_telling || span >= longest).then_some(clock.from_peers <= floor.min(clock.from_claimant / 4))
            }
        };
        if let Some(is_starved) = verdict {
            clock.measure_anew(cx.now, None);
            clock.is_starved = is_starved;
        }
    }

    /// The origin joins in when peers are slow, or when it is four times as fast. One that has not
    /// been measured is hoped to be that, against a line below four times the starvation rate.
    pub(super) fn weigh_rates(&mut self, cx: &Context) {
        let Some((own, line)) = self.clock.rates else { return };
        let slow = u64::from(cx.config.starvation_rate);
        let is_outrun = match self.origin.rate(cx.now) {
            Some(origin) => origin / 4 > own && (line == own || line < 4 * slow),
            None => line < 4 * slow && !self.claims.is_capped,
        };
        let is_nearly_done = self.origin.run.is_none() && self.bytes_left() < bytes_in(NEARLY_DONE, own);
        self.clock.is_starved = (line < slow || is_outrun) && !is_nearly_done;
    }

    pub(super) fn bytes_left(&self) -> u64 {
        let Some(layout) = self.layout() else { return 0 };
        let begun: u64 = self.active.iter().map(|piece| u64::from(piece.received())).sum();
        let held = u64::from(self.have.count()) * u64::from(layout.piece_length());
        layout.length().saturating_sub(held + begun)
    }

    fn give_up_if_hopeless(&mut self, cx: &mut Context) {
        let origin_will_do = self.origin.has_hope() && (self.is_fetching() || self.goal != Goal::Known);
        let is_crowded_out =
            cx.unwritten > cx.config.limits.window / 2 && self.channels.values().any(|it| it.is_useful());
        let waits_for_disk = is_crowded_out || self.unwritten > 0 || self.active.iter().any(|active| active.is_full());
        if !matches!(self.stage, Stage::Resolving | Stage::Fetching) || waits_for_disk {
            self.clock.progressed = cx.now;
            return;
        }
        let default = Duration::from_secs(if cx.config.i2p.is_some() { 290 } else { 15 });
        let patience = cx.config.patience.unwrap_or(default);
        let awaits_turn = self.channels.values().any(|it| !it.is_link() && it.offers() && it.peer.is_choked());
        let is_promised = cx.config.i2p.is_none() && (awaits_turn || self.claims.foreign().is_some());
        let oversized = self.oversized_metadata(cx);
        if is_promised && oversized.is_none() {
            self.clock.promised = cx.now;
        }
        let patience = match (self.groups.is_empty(), self.looks.has_swarm) {
            (true, false) => Duration::ZERO,
            _ if oversized.is_some() => patience / 4,
            (false, false) if !self.looks.has_seen_pieces && !is_promised => patience / 4,
            _ => patience,
        };
        let idle = cx.now - self.clock.progressed;
        let has_waited = idle.min(cx.now - self.clock.promised) >= patience || idle >= patience.saturating_mul(4);
        if !origin_will_do && has_waited {
            let failure = match self.origin.failure() {
                // One wrong piece from a web seed does not spoil the right ones.
                Failure::WrongHash if self.goal == Goal::Known && self.have.count() > 0 => {
                    Failure::Origin(OriginFault::Changed)
                }
                failure => failure,
            };
            self.fail(cx, oversized.unwrap_or(failure));
        }
    }

    /// The failure, if the metadata is still lacking and all that is on offer is past the limit.
    fn oversized_metadata(&self, cx: &Context) -> Option<Failure> {
        let sizes = self.channels.values().filter_map(|channel| channel.told.metadata_size);
        let size = sizes.min().filter(|_| self.goal == Goal::Known && self.content.is_none())? as usize;
        let failure = if size > MAX_METADATA { Failure::Torrent(torrent::Error::TooLarge) } else { Failure::TooLarge };
        (size > cx.config.limits.metadata).then_some(failure)
    }
}
