//! A download's use of its origin: gathers the facts for the [policy](super::policy), and does what
//! that decides, in the election and at the origin.

use core::ops::Range;
use core::time::Duration;

use super::election::{Effort, Election, Standing};
use super::fetching::Fetching;
use super::origin::Origin;
use super::piece::{Owner, Piece, Sender};
use super::policy::{Decision, Facts, decide};
use super::starvation::{Gauge, Starvation};
use super::verifier::Sink;
use crate::Instant;
use crate::link::{Claim, Frame};
use crate::node::object::{Precedence, Turn};
use crate::node::timers::Timer;
use crate::node::transfers::channel::Channel;
use crate::node::transfers::pace::bytes_in;
use crate::node::transfers::scope::Scope;
use crate::node::{ConnId, Event, Job, OriginReason};

/// A claimant that is still below the starvation rate after `TRIAL`, with more than `LONG_WAIT` to
/// go, lets another try.
const TRIAL: Duration = Duration::from_millis(1500);
const LONG_WAIT: Duration = Duration::from_secs(10);
/// How long a peer's word on its load holds.
const LOAD_LIFE: Duration = Duration::from_secs(10);

pub struct Fallback {
    origin: Origin,
    election: Election,
    starvation: Starvation,
    started: Instant,
    /// When the download began to ask for its present content ID.
    asked: Instant,
    /// Whether an inquiry has settled that we go to the origin for the group, at once.
    has_turn: bool,
    /// A member that has told an inquiry that it has the content, and has yet to answer our Open.
    awaited: Option<ConnId>,
    /// Whether the members' pieces have failed the whole file's hash.
    is_repairing: bool,
    is_reported: bool,
}

impl Fallback {
    pub fn new(now: Instant, origin: Origin, is_capped: bool) -> Self {
        let (election, starvation) = (Election::new(is_capped), Starvation::new(now));
        Self {
            origin,
            election,
            starvation,
            started: now,
            asked: now,
            has_turn: false,
            awaited: None,
            is_repairing: false,
            is_reported: false,
        }
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn origin_mut(&mut self) -> &mut Origin {
        &mut self.origin
    }

    pub fn is_repairing(&self) -> bool {
        self.is_repairing
    }

    pub fn has_rival(&self) -> bool {
        self.election.rival().is_some()
    }

    /// Whether our claim is about to pass to another, who must know what not to fetch.
    pub fn is_handing_over(&self) -> bool {
        self.election.is_handing_over()
    }

    /// Whether anything is on its way: from a peer, from the origin, or by way of a claimant.
    pub fn has_source(&self, is_supplied: bool) -> bool {
        (is_supplied && !self.starvation.is_starved())
            || self.origin.stream().is_some()
            || self.election.rival().is_some_and(|claim| claim.seniority > 0)
    }

    /// When so many halves of the grace have passed, in which the origin is left alone.
    pub fn grace_ends(&self, scope: &Scope<'_>, halves: u32) -> Instant {
        self.started
            + if may_ask(scope) && !self.has_turn {
                scope.cx.config().origin_grace / 2 * halves
            } else {
                Duration::ZERO
            }
    }

    pub fn follow_inquiry(&mut self, Turn { started, precedence, holder }: Turn) {
        self.started = started;
        self.awaited = holder;
        self.has_turn = precedence == Precedence::OverAll;
        if precedence != Precedence::None {
            self.election.take_precedence();
        }
    }

    /// A member has accepted our Open, or declined it.
    pub fn note_answer(&mut self, conn: ConnId) {
        self.awaited.take_if(|awaited| *awaited == conn);
    }

    pub fn note_new_content_id(&mut self, now: Instant) {
        self.asked = now;
    }

    pub fn start_repair(&mut self) {
        self.is_repairing = true;
        self.is_reported = false;
    }

    pub fn start_measuring(&mut self, now: Instant) {
        self.starvation = Starvation::new(now);
    }

    pub fn count_from_peers(&mut self, bytes: usize) {
        self.starvation.count(bytes);
    }

    /// The content is whole or has been given up, and no claim on it holds.
    pub fn reset(&mut self) {
        self.origin.end_stream();
        self.election.reset();
    }

    pub fn withdraw_claim(&mut self) {
        self.election.withdraw();
    }

    /// Tells a new channel of the best claim.
    pub fn greet(&self, scope: &mut Scope<'_>, conn: ConnId) {
        spread(scope, self.election.best(), |channel| channel.conn() == conn);
    }

    pub fn handle_claim(&mut self, scope: &mut Scope<'_>, fetching: Option<&mut Fetching>, from: ConnId, claim: Claim) {
        let Some(content) = scope.holding.keys().next().filter(|_| claim.node != scope.cx.id()) else { return };
        if self.election.handle_claim(scope.now(), content, claim) {
            self.origin.handle_reported_rate(claim.rate);
            self.judge_new_claimant_afresh(scope.now());
            if let (true, Some(fetching)) = (self.election.withdraw(), fetching) {
                self.end_stream(scope, fetching);
            }
            spread(scope, Some(claim), |channel| channel.conn() != from && !channel.has_all());
        }
    }

    /// Takes the measurements of the last `elapsed`. A useful byte last came at `progressed`.
    pub fn measure(&mut self, scope: &Scope<'_>, fetching: &Fetching, elapsed: Duration, progressed: Instant) {
        self.origin.sample(elapsed);
        let loads = scope.channels.iter().filter(|channel| channel.is_useful()).filter_map(Channel::load);
        let fresh = loads.filter(|(_, at)| scope.now() - progressed.min(*at) < LOAD_LIFE);
        let machine_rate = fresh.map(|(load, _)| u64::from(load.rate)).sum();
        self.starvation.judge(scope.now(), elapsed, &Gauge { machine_rate, ..self.gauge(scope, fetching) });
    }

    /// Lets old claims lapse, and keeps ours alive while the origin is.
    pub fn update_claims(&mut self, scope: &mut Scope<'_>, fetching: Option<&Fetching>) {
        self.election.expire(scope.now(), scope.channels.is_empty());
        self.judge_new_claimant_afresh(scope.now());
        match (self.origin.stream(), fetching) {
            (Some(stream), _) if stream.alive_until <= scope.now() => self.withdraw_claim(),
            (Some(_), Some(fetching)) if self.standing(scope) == Standing::Vacant => self.claim(scope, fetching),
            (_, Some(fetching)) if self.election.is_renewal_due(scope.now()) => self.renew_claim(scope, fetching),
            _ => {}
        }
    }

    /// The piece from which to ask the origin now, and why. `has_seen_pieces` of any peer.
    pub fn consult(
        &mut self,
        scope: &mut Scope<'_>,
        fetching: &mut Fetching,
        has_seen_pieces: bool,
    ) -> Option<(u32, OriginReason)> {
        if !self.origin.is_possible() {
            fetching.end_disputes();
        }
        if !self.origin.is_ready() {
            self.end_stream(scope, fetching);
            self.withdraw_claim();
        }
        while self.origin.is_ready() && self.origin.stream().is_none() {
            let mut first = fetching.pieces().iter().find(|piece| piece.is_disputed()).map(Piece::index);
            let facts =
                Facts { has_heard: scope.has_neighbours || has_seen_pieces, ..self.facts(scope, first.is_some()) };
            let lacks_source = || {
                first = self.first_needed(scope, fetching, 0..fetching.layout().pieces());
                first.is_some()
            };
            match decide(&facts, lacks_source) {
                Decision::Fetch(reason) => return first.map(|piece| (piece, reason)),
                Decision::Claim => {
                    self.claim(scope, fetching);
                    continue;
                }
                Decision::Wait(until) => scope.cx.wake_by(Timer::Download(scope.id), until),
                Decision::Follow => {}
                Decision::LeaveOff => self.withdraw_claim(),
            }
            break;
        }
        None
    }

    /// Asks for the run of missing pieces from `first` on, or for a disputed piece alone.
    pub fn start_stream(&mut self, scope: &mut Scope<'_>, fetching: &Fetching, first: u32, reason: OriginReason) {
        if !core::mem::replace(&mut self.is_reported, true) {
            scope.cx.report(Event::UsingOrigin { transfer: scope.id, reason });
        }
        let (layout, begun) = (fetching.layout(), fetching.pieces().get(first));
        let unneeded = [scope.holding.have(), scope.holding.unwanted()].map(|pieces| pieces.next_among(first, None));
        let next_held = unneeded.into_iter().flatten().filter(|held| *held > first).min();
        let end = if begun.is_some_and(Piece::is_disputed) { first + 1 } else { next_held.unwrap_or(layout.pieces()) };
        let start = layout.offset(first) + u64::from(begun.map_or(0, Piece::first_gap));
        self.origin.start_stream(scope.cx, scope.id, start..layout.offset(end), layout.length());
        self.renew_claim(scope, fetching);
    }

    /// Gives whether the stream had brought anything, if there was one.
    pub fn end_stream(&mut self, scope: &mut Scope<'_>, fetching: &mut Fetching) -> Option<bool> {
        let stream = self.origin.end_stream()?;
        fetching.take_from_origin(scope);
        scope.hurry();
        Some(stream.was_useful)
    }

    /// Takes the origin's next bytes. False means that the job should stop.
    pub fn handle_data(
        &mut self,
        scope: &mut Scope<'_>,
        fetching: &mut Fetching,
        job: Job,
        (mut offset, mut bytes): (u64, &[u8]),
        sink: &mut Sink<'_>,
    ) -> bool {
        let layout = fetching.layout();
        if !self.origin.handle_data(scope.now(), job) {
            return false;
        }
        while !bytes.is_empty() && offset < layout.length() {
            let index = (offset / u64::from(layout.piece_length())) as u32;
            if self.origin.enter(index) && !self.goes_on_with(scope, fetching, index) {
                self.end_stream(scope, fetching);
                return false;
            }
            let begin = (offset - layout.offset(index)) as u32;
            let part = bytes.split_off(..bytes.len().min((layout.size(index) - begin) as usize)).unwrap_or_default();
            if fetching.pieces().get(index).is_some_and(|piece| piece.takes_from(Owner::Origin, true)) {
                self.origin.count_useful(fetching.store(
                    scope,
                    (index, begin),
                    part,
                    Sender::WebSeed(job.origin),
                    sink,
                ));
            }
            offset += part.len() as u64;
        }
        offset <= layout.length()
    }

    /// The stream has reached a piece.
    fn goes_on_with(&mut self, scope: &mut Scope<'_>, fetching: &mut Fetching, index: u32) -> bool {
        if self.origin.fetched() > 0 {
            self.starvation.weigh(&self.gauge(scope, fetching));
        }
        // Without ranges, to stop would mean to start from the first byte again, so later pieces count.
        let ignores_ranges = self.origin.stream().is_some_and(|stream| stream.ignores_ranges);
        let ahead = index..if ignores_ranges { fetching.layout().pieces() } else { index + 1 };
        let is_disputed = fetching.pieces().iter().any(|piece| piece.is_disputed() && ahead.contains(&piece.index()));
        let lacks_source = || self.first_needed(scope, fetching, ahead).is_some();
        let goes_on = matches!(decide(&self.facts(scope, is_disputed), lacks_source), Decision::Fetch(_));
        if goes_on && self.needs(scope, fetching, index) {
            fetching.give_to_origin(scope, index);
        }
        goes_on
    }

    fn first_needed(&self, scope: &Scope<'_>, fetching: &Fetching, among: Range<u32>) -> Option<u32> {
        let has_seed = !self.starvation.is_starved() && scope.channels.any(|it| it.is_useful() && it.has_all());
        scope
            .holding
            .have()
            .absent(if has_seed { 0..0 } else { among })
            .find(|index| self.needs(scope, fetching, *index))
    }

    fn needs(&self, scope: &Scope<'_>, fetching: &Fetching, index: u32) -> bool {
        let is_supplied = || scope.channels.any(|channel| channel.is_useful() && channel.holds(index));
        match fetching.pieces().get(index) {
            Some(piece) if piece.is_disputed() || !piece.is_open() => piece.is_disputed(),
            _ => scope.holding.needs(index) && (self.starvation.is_starved() || !is_supplied()),
        }
    }

    fn facts(&self, scope: &Scope<'_>, is_disputed: bool) -> Facts {
        Facts {
            now: scope.now(),
            grace_ends: self.grace_ends(scope, 2),
            asked_members: (scope.has_neighbours && !self.has_turn && !scope.holding.groups().is_empty())
                .then_some(self.asked),
            awaits_holder: self.awaited.is_some(),
            standing: self.standing(scope),
            is_streaming: self.origin.stream().is_some(),
            is_disputed,
            is_offered: scope.channels.any(Channel::offers),
            is_supplied: scope.channels.any(Channel::is_useful),
            is_starved: self.starvation.is_starved(),
            is_repairing: self.is_repairing,
            is_private: scope.holding.is_private(),
            may_ask: may_ask(scope),
            has_heard: scope.has_neighbours,
        }
    }

    fn gauge(&self, scope: &Scope<'_>, fetching: &Fetching) -> Gauge {
        Gauge {
            slow: scope.cx.config().starvation_rate.into(),
            claimant: self.election.rival(),
            sharers: scope.channels.iter().filter(|it| it.is_useful()).map(Channel::sharers).max().unwrap_or(1),
            machine_rate: 0,
            origin_rate: self.origin.rate(scope.now()),
            own_origin_rate: self.origin.own_rate(),
            is_capped: self.election.is_capped(),
            is_streaming: self.origin.stream().is_some(),
            waits_for_disk: scope.window.waits_for_disk(),
            piece_length: fetching.layout().piece_length().into(),
            bytes_left: bytes_left(scope, fetching),
        }
    }

    /// A private download has nothing to pass on, so it follows a claim but makes none.
    fn standing(&self, scope: &Scope<'_>) -> Standing {
        match scope.holding.keys().next().filter(|_| !scope.holding.is_private()) {
            Some(content) => {
                self.election.standing(scope.cx.id(), content, !self.has_turn && scope.channels.any(Channel::is_link))
            }
            None if self.has_rival() => Standing::Rival { outranks_us: true },
            None => Standing::Candidate { until: scope.now() },
        }
    }

    fn judge_new_claimant_afresh(&mut self, now: Instant) {
        if self.election.take_new_claimant() {
            self.start_measuring(now);
        }
    }

    fn claim(&mut self, scope: &mut Scope<'_>, fetching: &Fetching) {
        self.election.claim(scope.now(), scope.cx.id());
        self.renew_claim(scope, fetching);
    }

    fn renew_claim(&mut self, scope: &mut Scope<'_>, fetching: &Fetching) {
        let rate = self.origin.own_rate();
        let effort = self.origin.stream().map(|stream| {
            let is_slow = rate < scope.cx.config().starvation_rate.into() && !stream.ignores_ranges;
            let is_tried = stream.first_byte.is_some_and(|at| scope.now() - at >= TRIAL);
            // A change of claimant costs the piece that is under way, so it must promise much and cost little.
            let begun = fetching.pieces().iter().filter(|it| it.is_open()).map(|it| u64::from(it.bytes_from_origin()));
            let is_cheap = begun.sum::<u64>() <= fetching.layout().length() / 100;
            let is_long = bytes_left(scope, fetching) > bytes_in(LONG_WAIT, rate);
            Effort { fetched: self.origin.fetched(), is_too_slow: is_slow && is_tried && is_cheap && is_long }
        });
        let claim = self.election.renew(scope.now(), rate, effort);
        spread(scope, claim, |channel| !channel.has_all());
    }
}

fn may_ask(scope: &Scope<'_>) -> bool {
    !scope.holding.groups().is_empty() || scope.holding.has_swarm()
}

fn bytes_left(scope: &Scope<'_>, fetching: &Fetching) -> u64 {
    let held = u64::from(scope.holding.have().count()) * u64::from(fetching.layout().piece_length());
    fetching.layout().length().saturating_sub(held + fetching.pending_bytes())
}

fn spread(scope: &mut Scope<'_>, claim: Option<Claim>, to: impl Fn(&Channel) -> bool) {
    let Some(claim) = claim.filter(|_| !scope.holding.is_private()) else { return };
    scope
        .channels
        .iter()
        .filter(|it| to(it))
        .for_each(|it| it.send_frame(scope.cx, |channel| Frame::Claim { channel, claim }));
}
