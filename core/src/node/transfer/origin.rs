//! The last resort: when a download goes to its origin, for what, and when it leaves off.
//!
//! It asks for the whole run of missing pieces at once, so that an origin sees what it would see of
//! a plain download, and breaks off at the first piece that it no longer needs from there.

use core::time::Duration;

use super::active::{Owner, Trust};
use super::claims::ELECTION;
use super::pace::Meter;
use super::tally::Provider;
use super::{Goal, Sink, Transfer};
use crate::Instant;
use crate::node::context::Context;
use crate::node::{Action, Event, Failure, Job, OriginFault, OriginReason, Probe, TransferId};

/// An origin that is silent for longer does not hold the group back.
const SILENCE: Duration = Duration::from_secs(3);
/// How often a download may meet a changed file, or a job that brings nothing, and go on.
const SETBACKS: u32 = 3;

#[derive(Default)]
pub(super) struct Origin {
    status: Status,
    probe: Option<Probe>,
    probing: Option<Job>,
    reprobe_at: Option<Instant>,
    setbacks: u32,
    runs: u32,
    /// The web seed in use, and how many there are. Those before it have failed.
    seed: usize,
    seeds: usize,
    pub(super) run: Option<Run>,
    /// Useful bytes.
    pub(super) meter: Meter,
    pub(super) fetched: u64,
    /// What another claimant got.
    pub(super) reported_rate: Option<u64>,
    pub(super) is_private: bool,
    /// Whether the members' pieces have failed the whole file's hash.
    pub(super) is_repairing: bool,
    /// Whether the pieces from the origin may be of two versions.
    pub(super) has_changed: bool,
    is_reported: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Status {
    #[default]
    Absent,
    /// The first probe waits for the group's answers.
    Held,
    Probing,
    Ready,
    Failed(Failure),
}

pub(super) struct Run {
    job: Job,
    pub(super) first_byte: Option<Instant>,
    pub(super) alive_until: Instant,
    pub(super) ignores_ranges: bool,
    piece: Option<u32>,
    was_useful: bool,
}

impl Origin {
    /// A web seed is not probed, since the torrent says what it must have.
    pub(super) fn use_web_seeds(&mut self, count: usize) {
        self.status = Status::Ready;
        self.seeds = count;
    }

    pub(super) fn hold_probe(&mut self) {
        self.status = Status::Held;
    }

    pub(super) fn is_held(&self) -> bool {
        self.status == Status::Held
    }

    pub(super) fn start(&mut self, cx: &mut Context, transfer: TransferId) {
        self.status = Status::Probing;
        self.send_probe(cx, transfer);
    }

    pub(super) fn is_unanswered(&self) -> bool {
        matches!(self.status, Status::Held | Status::Probing)
    }

    /// Its rate, if anyone has measured that.
    pub(super) fn rate(&self, now: Instant) -> Option<u64> {
        // A moving average lags behind at the start, when the plain one does not.
        let span = self.run.as_ref().and_then(|run| run.first_byte).map(|at| now - at).filter(|span| !span.is_zero());
        let average = span
            .filter(|_| self.runs == 1)
            .map(|span| self.fetched.saturating_mul(1000) / span.as_millis().max(1) as u64);
        self.meter.rate.max(average).or(self.reported_rate)
    }

    pub(super) fn seed(&self) -> usize {
        self.seed
    }

    pub(super) fn is_ready(&self) -> bool {
        self.status == Status::Ready
    }

    pub(super) fn has_hope(&self) -> bool {
        matches!(self.status, Status::Held | Status::Probing | Status::Ready)
    }

    pub(super) fn probe(&self) -> Option<&Probe> {
        self.probe.as_ref().filter(|_| self.is_ready())
    }

    pub(super) fn failure(&self) -> Failure {
        if let Status::Failed(failure) = self.status { failure } else { Failure::NoSource }
    }

    /// Whether the answer is news.
    pub(super) fn handle_probe(&mut self, cx: &mut Context, job: Job, answer: Result<Probe, OriginFault>) -> bool {
        if self.probing.take_if(|current| *current == job).is_none() || !self.has_hope() {
            return false;
        }
        self.reprobe_at = Some(cx.now + cx.config.origin_recheck);
        match answer {
            // A recheck that names no version, as an error page does, is no reason to drop the pieces.
            Ok(probe) if self.is_ready() && (probe.length.is_none() || probe.validator.is_none()) => return false,
            Ok(probe) => (self.status, self.probe) = (Status::Ready, Some(probe)),
            Err(fault) if self.status == Status::Probing => self.status = Status::Failed(Failure::Origin(fault)),
            Err(_) => return false,
        }
        true
    }

    pub(super) fn may_start_over(&mut self) -> bool {
        self.setbacks += 1;
        self.setbacks <= 2 * SETBACKS
    }

    /// Gives up the origin in use, for the next web seed if there is one.
    pub(super) fn discard(&mut self, failure: Failure) {
        self.seed += 1;
        self.setbacks = 0;
        if self.seed >= self.seeds {
            self.status = Status::Failed(failure);
        }
    }

    pub(super) fn start_repair(&mut self) {
        (self.is_repairing, self.is_reported) = (true, false);
    }

    pub(super) fn sample(&mut self, elapsed: Duration) {
        if self.run.as_ref().is_some_and(|run| run.piece.is_some()) {
            self.meter.sample(elapsed, Duration::from_millis(400));
        }
    }

    fn send_probe(&mut self, cx: &mut Context, transfer: TransferId) {
        let job = cx.job(transfer);
        (self.probing, self.reprobe_at) = (Some(job), None);
        cx.act(Action::Probe { job });
    }

    fn run_of(&mut self, job: Job) -> Option<&mut Run> {
        self.run.as_mut().filter(|run| run.job == job)
    }
}

impl Transfer {
    pub(in crate::node) fn handle_origin_data(
        &mut self,
        cx: &mut Context,
        job: Job,
        mut offset: u64,
        mut bytes: &[u8],
        sink: &mut Sink<'_>,
    ) -> bool {
        let Some(layout) = self.layout() else { return false };
        while let Some(run) = self.origin.run_of(job) {
            run.alive_until = cx.now + SILENCE;
            run.first_byte.get_or_insert(cx.now);
            if bytes.is_empty() || offset >= layout.length() {
                return offset <= layout.length();
            }
            let piece = (offset / u64::from(layout.piece_length())) as u32;
            if run.piece.replace(piece) != Some(piece) && !self.enter_piece(cx, piece) {
                break;
            }
            let begin = (offset - layout.offset(piece)) as u32;
            let (part, rest) = bytes.split_at(bytes.len().min((layout.size(piece) - begin) as usize));
            let is_welcome = |active: &super::active::Active| {
                active.is_hungry() && (active.owner == Some(Owner::Origin) || active.trust == Trust::Anyone)
            };
            if self.active.get(piece).is_some_and(is_welcome) {
                let stored = self.store(cx, piece, begin, part, None, sink);
                self.origin.meter.unsampled += stored;
                self.origin.fetched += stored;
                if let Some(active) = self.active.get_mut(piece).filter(|_| stored > 0) {
                    active.web_seed.get_or_insert(job.origin);
                }
                self.origin.run.iter_mut().for_each(|run| run.was_useful |= stored > 0);
            }
            (offset, bytes) = (offset + part.len() as u64, rest);
        }
        if self.origin.run_of(job).is_some() {
            self.stop_run(cx);
        }
        false
    }

    pub(in crate::node) fn handle_origin_without_ranges(&mut self, job: Job) {
        self.origin.run_of(job).into_iter().for_each(|run| run.ignores_ranges = true);
    }

    pub(in crate::node) fn handle_origin_waiting(&mut self, cx: &mut Context, job: Job, pause: Duration) {
        self.origin.run_of(job).into_iter().for_each(|run| run.alive_until = cx.now + pause + SILENCE);
    }

    pub(in crate::node) fn handle_origin_end(&mut self, cx: &mut Context, job: Job, outcome: Result<(), OriginFault>) {
        let Some(was_useful) = self.origin.run_of(job).map(|run| run.was_useful) else { return };
        self.stop_run(cx);
        let (origin, is_probed) = (&mut self.origin, self.goal != Goal::Known);
        match outcome {
            Ok(()) if was_useful || !self.channels.is_empty() || origin.may_start_over() => {}
            Ok(()) => origin.discard(Failure::Origin(OriginFault::Refused)),
            Err(OriginFault::Changed) if is_probed && origin.may_start_over() => {
                origin.has_changed = true;
                origin.start(cx, self.id);
            }
            Err(OriginFault::Changed) if is_probed => self.download_plainly(cx),
            Err(fault) => origin.discard(Failure::Origin(fault)),
        }
    }

    pub(super) fn grace(&self, cx: &Context) -> Duration {
        if self.groups.is_empty() && !self.looks.has_swarm { Duration::ZERO } else { cx.config.origin_grace }
    }

    pub(super) fn stop_run(&mut self, cx: &mut Context) {
        if self.origin.run.take().is_some() {
            self.release_where(cx, |active| active.owner == Some(Owner::Origin));
            self.clock.hurry(cx);
        }
    }

    pub(super) fn tend_origin(&mut self, cx: &mut Context) {
        if !self.is_fetching() {
            return;
        } else if !self.origin.is_ready() {
            self.stop_run(cx);
            return self.claims.withdraw();
        }
        if matches!(self.goal, Goal::Name { .. }) && self.origin.reprobe_at.is_some_and(|at| at <= cx.now) {
            self.origin.send_probe(cx, self.id);
        }
        if self.origin.run.is_some() {
            return;
        }
        let disputed = self.active.iter().find(|active| active.trust == Trust::OriginOnly && active.is_hungry());
        if let Some(piece) = disputed.map(|active| active.piece) {
            return self.start_run(cx, piece, OriginReason::WrongPieces);
        }
        // A piece that no neighbour has may be one hop further, so a first claim waits for a lull.
        let is_fed = self.channels.values().any(|channel| channel.is_useful());
        let may_need = !is_fed || self.clock.is_starved || self.claims.is_established();
        let Some(piece) = may_need.then(|| self.first_for_origin()).flatten() else { return self.claims.withdraw() };
        let goes_alone = self.clock.is_starved && self.claims.foreign().is_some();
        let elected_at = if goes_alone { Some(cx.now) } else { self.stand_for_election(cx) };
        // Members who are after the same content need a moment to hear of us.
        let heard_by = if cx.has_neighbours && !self.groups.is_empty() { self.clock.keyed + ELECTION } else { cx.now };
        match elected_at.map(|at| at.max(heard_by).max(self.clock.started + self.grace(cx))) {
            Some(at) if at <= cx.now => self.start_run(cx, piece, self.reason(cx)),
            Some(at) => self.clock.tick_by(cx, at),
            None => {}
        }
    }

    fn reason(&self, cx: &Context) -> OriginReason {
        if self.origin.is_repairing {
            OriginReason::WrongPieces
        } else if self.channels.values().any(|channel| channel.offers()) {
            if self.clock.is_starved || !self.channels.values().any(|channel| channel.is_useful()) {
                OriginReason::Starved
            } else {
                OriginReason::NobodyHasIt
            }
        } else if self.origin.is_private {
            OriginReason::Private
        } else if self.groups.is_empty() && !self.looks.has_swarm {
            OriginReason::NoGroup
        } else if cx.has_neighbours || self.looks.has_seen_pieces {
            OriginReason::NobodyHasIt
        } else {
            OriginReason::NobodyHeard
        }
    }

    fn first_for_origin(&self) -> Option<u32> {
        if !self.clock.is_starved && self.channels.values().any(|channel| channel.is_useful() && channel.has_all) {
            return None;
        }
        self.have.absent(0..self.layout()?.pieces()).find(|piece| self.needs_from_origin(*piece))
    }

    fn needs_from_origin(&self, piece: u32) -> bool {
        let is_offered = || self.channels.values().any(|channel| channel.is_useful() && channel.holds(piece));
        match self.active.get(piece) {
            Some(active) if !active.is_hungry() => false,
            Some(active) if active.trust == Trust::OriginOnly => true,
            _ => !self.have.contains(piece) && (self.clock.is_starved || !is_offered()),
        }
    }

    fn start_run(&mut self, cx: &mut Context, piece: u32, reason: OriginReason) {
        let Some((layout, key)) = self.layout().zip(self.key) else { return };
        let is_delivering = cx.now - self.clock.progressed < SILENCE && self.channels.values().any(|it| it.offers());
        match self.origin.probe().map(|probe| probe.length) {
            // Only a download by SHA-256 can have taken another length from a member. While members
            // deliver, however slowly, the origin has probably moved on to another file.
            Some(Some(length)) if length != layout.length() && !self.origin.is_repairing && is_delivering => return,
            Some(Some(length)) if length != layout.length() => {
                for provider in core::mem::take(&mut self.tally.providers) {
                    if let (Provider::Peer(liar), true) = (provider, self.origin.is_repairing) {
                        self.ban(cx, liar, None);
                    }
                }
                return self.adopt_file(cx, key, length);
            }
            Some(None) => return self.download_plainly(cx),
            _ => {}
        }
        if !core::mem::replace(&mut self.origin.is_reported, true) {
            cx.report(Event::UsingOrigin { transfer: self.id, reason });
        }
        let gap = self.active.get(piece).filter(|it| it.trust == Trust::Anyone).map_or(0, |active| active.first_gap());
        let end = self.have.next_among(piece, None).filter(|held| *held > piece).unwrap_or(layout.pieces());
        let end = if self.active.get(piece).is_some_and(|it| it.trust == Trust::OriginOnly) { piece + 1 } else { end };
        let (job, now) = (Job { origin: self.origin.seed, ..cx.job(self.id) }, cx.now);
        self.origin.runs = self.origin.runs.saturating_add(1);
        self.origin.run = Some(Run {
            job,
            first_byte: None,
            alive_until: now + SILENCE,
            ignores_ranges: false,
            piece: None,
            was_useful: false,
        });
        cx.act(Action::Origin {
            job,
            range: layout.offset(piece) + u64::from(gap)..layout.offset(end),
            length: layout.length(),
            validator: self.origin.probe().and_then(|probe| probe.validator.clone()),
        });
        self.beat(cx);
    }

    /// The origin's stream has reached a piece. False means that it should stop.
    fn enter_piece(&mut self, cx: &mut Context, piece: u32) -> bool {
        if self.origin.fetched > 0 {
            self.weigh_rates(cx);
        }
        let Some((layout, run)) = self.layout().zip(self.origin.run.as_ref()) else { return false };
        let mut disputed = self.active.iter().filter(|active| active.trust == Trust::OriginOnly && active.is_hungry());
        let is_disputed = disputed.any(|active| active.piece == piece || (run.ignores_ranges && active.piece > piece));
        drop(disputed);
        if !is_disputed && !self.clock.is_starved && self.claims.foreign().is_some() {
            return false;
        } else if !self.needs_from_origin(piece) {
            // Without ranges, to stop would mean to start from the first byte again.
            let mut later = self.have.absent(piece..layout.pieces());
            return run.ignores_ranges && later.any(|piece| self.needs_from_origin(piece));
        }
        self.release_where(cx, |active| {
            active.owner == Some(Owner::Origin) || (active.piece == piece && active.owner.is_some())
        });
        self.picker.take(piece);
        self.active.get_or_add(piece, layout.size(piece)).assign(Owner::Origin, cx.now);
        true
    }
}
