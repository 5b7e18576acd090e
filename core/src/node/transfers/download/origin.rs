//! What a download knows of its origin, and its one request there.
//!
//! It asks for a whole run of missing pieces at once, so that an origin sees what it would see of a
//! plain download, and breaks off at the first piece that it no longer needs from there.

use core::ops::Range;
use core::time::Duration;

use crate::Instant;
use crate::node::context::Context;
use crate::node::transfers::pace::{Meter, rate_of};
use crate::node::{Action, Failure, Job, OriginFault, Probe, TransferId};

/// An origin that is silent for longer does not hold the group back.
pub const SILENCE: Duration = Duration::from_secs(3);
/// How often a download may meet a changed file, or a request that brings nothing, and go on.
const MAX_SETBACKS: u32 = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Absent,
    /// The first probe waits for the group's answers.
    Deferred,
    Probing,
    Ready,
    Failed(Failure),
}

#[derive(Default)]
pub struct Origin {
    state: State,
    probe: Option<Probe>,
    probing: Option<Job>,
    recheck_at: Option<Instant>,
    setbacks: u32,
    /// The web seed in use, and how many there are. Those before it have failed.
    web_seed: usize,
    web_seeds: usize,
    stream: Option<Stream>,
    streams: u32,
    /// Of the bytes that were of use.
    meter: Meter,
    fetched: u64,
    /// What another claimant got.
    reported_rate: Option<u64>,
}

/// A request whose response is arriving.
#[derive(Clone, Copy)]
pub struct Stream {
    pub job: Job,
    pub first_byte: Option<Instant>,
    pub alive_until: Instant,
    pub ignores_ranges: bool,
    /// The piece that it has reached.
    pub piece: Option<u32>,
    pub was_useful: bool,
}

impl Origin {
    pub fn new(state: State, web_seeds: usize) -> Self {
        Self { state, web_seeds, ..Self::default() }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    /// Whether it is ready, or may yet be.
    pub fn is_possible(&self) -> bool {
        matches!(self.state, State::Deferred | State::Probing | State::Ready)
    }

    pub fn is_unanswered(&self) -> bool {
        matches!(self.state, State::Deferred | State::Probing)
    }

    pub fn failure(&self) -> Failure {
        if let State::Failed(failure) = self.state { failure } else { Failure::NoSource }
    }

    pub fn probe(&self) -> Option<&Probe> {
        self.probe.as_ref().filter(|_| self.is_ready())
    }

    pub fn pending_probe(&self) -> Option<Job> {
        self.probing
    }

    pub fn web_seed(&self) -> usize {
        self.web_seed
    }

    pub fn stream(&self) -> Option<Stream> {
        self.stream
    }

    pub fn fetched(&self) -> u64 {
        self.fetched
    }

    pub fn own_rate(&self) -> u64 {
        self.meter.rate()
    }

    /// Its rate, if anyone has measured that.
    pub fn rate(&self, now: Instant) -> Option<u64> {
        // A moving average lags behind at the start, when the plain one does not.
        let began = self.stream.and_then(|stream| stream.first_byte).filter(|at| self.streams == 1 && *at < now);
        self.meter.measured().max(began.map(|at| rate_of(self.fetched, now - at))).or(self.reported_rate)
    }

    /// Takes nothing from it until a new probe has answered.
    pub fn start_probe(&mut self, cx: &mut Context, transfer: TransferId) {
        self.state = State::Probing;
        self.send_probe(cx, transfer);
    }

    pub fn recheck_if_due(&mut self, cx: &mut Context, transfer: TransferId) {
        if self.is_ready() && self.recheck_at.is_some_and(|at| at <= cx.now()) {
            self.send_probe(cx, transfer);
        }
    }

    /// Whether the answer is news.
    pub fn handle_probe(&mut self, cx: &Context, job: Job, answer: Result<Probe, OriginFault>) -> bool {
        if self.probing.take_if(|current| *current == job).is_none() || !self.is_possible() {
            return false;
        }
        self.recheck_at = Some(cx.now() + cx.config().origin_recheck);
        match answer {
            // A recheck that names no version, as an error page does, is no reason to drop the pieces.
            Ok(probe) if self.is_ready() && (probe.length.is_none() || probe.validator.is_none()) => return false,
            Ok(probe) => {
                self.state = State::Ready;
                self.probe = Some(probe);
            }
            Err(fault) if self.state == State::Probing => self.state = State::Failed(Failure::Origin(fault)),
            Err(_) => return false,
        }
        true
    }

    /// Counts a setback. False if there have been too many.
    pub fn may_start_over(&mut self) -> bool {
        self.setbacks += 1;
        self.setbacks <= MAX_SETBACKS
    }

    /// Gives up the origin in use, for the next web seed if there is one.
    pub fn discard(&mut self, failure: Failure) {
        self.web_seed += 1;
        self.setbacks = 0;
        if self.web_seed >= self.web_seeds {
            self.state = State::Failed(failure);
        }
    }

    pub fn start_stream(&mut self, cx: &mut Context, transfer: TransferId, range: Range<u64>, length: u64) {
        let (job, alive_until) = (Job { origin: self.web_seed, ..cx.job(transfer) }, cx.now() + SILENCE);
        self.streams = self.streams.saturating_add(1);
        self.stream =
            Some(Stream { job, first_byte: None, alive_until, ignores_ranges: false, piece: None, was_useful: false });
        cx.act(Action::Origin { job, range, length, validator: self.probe().and_then(|it| it.validator.clone()) });
    }

    pub fn end_stream(&mut self) -> Option<Stream> {
        self.stream.take()
    }

    /// Bytes have come. False if they are not of the present stream.
    pub fn handle_data(&mut self, now: Instant, job: Job) -> bool {
        let Some(stream) = self.stream_of(job) else { return false };
        stream.alive_until = now + SILENCE;
        stream.first_byte.get_or_insert(now);
        true
    }

    /// True if the stream was not in this piece before.
    pub fn enter(&mut self, piece: u32) -> bool {
        self.stream.as_mut().is_some_and(|stream| stream.piece.replace(piece) != Some(piece))
    }

    pub fn count_useful(&mut self, bytes: usize) {
        self.meter.count(bytes);
        self.fetched += bytes as u64;
        self.stream.iter_mut().for_each(|stream| stream.was_useful |= bytes > 0);
    }

    pub fn handle_without_ranges(&mut self, job: Job) {
        self.stream_of(job).into_iter().for_each(|stream| stream.ignores_ranges = true);
    }

    pub fn handle_waiting(&mut self, job: Job, until: Instant) {
        self.stream_of(job).into_iter().for_each(|stream| stream.alive_until = until + SILENCE);
    }

    pub fn handle_reported_rate(&mut self, rate: u32) {
        self.reported_rate = Some(rate.into()).filter(|rate| *rate > 0).or(self.reported_rate);
    }

    pub fn sample(&mut self, elapsed: Duration) {
        if self.stream.is_some_and(|stream| stream.piece.is_some()) {
            self.meter.sample(elapsed, Duration::from_millis(400), true);
        }
    }

    fn send_probe(&mut self, cx: &mut Context, transfer: TransferId) {
        let job = *self.probing.insert(cx.job(transfer));
        self.recheck_at = None;
        cx.act(Action::Probe { job });
    }

    fn stream_of(&mut self, job: Job) -> Option<&mut Stream> {
        self.stream.as_mut().filter(|stream| stream.job == job)
    }
}
