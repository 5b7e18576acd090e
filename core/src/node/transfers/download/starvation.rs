//! Whether peers deliver too little to leave the origin alone.
//!
//! Without a claimant, peers must deliver at a LAN's pace. With one, they can pass on only what it
//! fetches, in whole pieces, and are measured against that.

use core::time::Duration;

use crate::Instant;
use crate::link::Claim;
use crate::node::transfers::pace::{bytes_in, rate_of};

/// Peers that will finish within this are left to it.
const NEARLY_DONE: Duration = Duration::from_millis(1500);

/// What the peers' deliveries are weighed against. Rates are in bytes a second.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    /// [`Config::starvation_rate`](crate::node::Config::starvation_rate).
    pub slow: u64,
    pub claimant: Option<Claim>,
    /// The most downloads on this machine that share a peer with ours, and the peers' rate to all.
    pub sharers: u32,
    pub machine_rate: u64,
    /// The origin's rate as anyone has measured it, and as we have lately.
    pub origin_rate: Option<u64>,
    pub own_origin_rate: u64,
    pub is_capped: bool,
    pub is_streaming: bool,
    pub waits_for_disk: bool,
    pub piece_length: u64,
    pub bytes_left: u64,
}

#[derive(Default)]
pub struct Starvation {
    is_starved: bool,
    /// The last measurement without a claimant: our rate from peers, and that of this whole machine.
    rates: Option<(u64, u64)>,
    /// Since then: what peers have delivered, and what the claimant says it has fetched.
    since: Instant,
    from_peers: u64,
    from_claimant: u64,
}

impl Starvation {
    pub fn new(now: Instant) -> Self {
        Self { since: now, ..Self::default() }
    }

    pub fn is_starved(&self) -> bool {
        self.is_starved
    }

    pub fn count(&mut self, bytes: usize) {
        self.from_peers += bytes as u64;
    }

    /// `elapsed` is the time since the last call.
    pub fn judge(&mut self, now: Instant, elapsed: Duration, gauge: &Gauge) {
        let span = now - self.since;
        match gauge.claimant {
            _ if gauge.waits_for_disk => *self = Self { is_starved: self.is_starved, ..Self::new(now) },
            None if span >= Duration::from_secs(1) * gauge.sharers => {
                let own = rate_of(self.from_peers, span);
                *self = Self { rates: Some((own, own.max(gauge.machine_rate))), ..Self::new(now) };
                self.weigh(gauge);
            }
            None => {}
            // The time that the origin takes to begin says nothing of the claimant.
            Some(claim) if self.from_claimant == 0 && claim.rate > 0 => {
                self.since = now;
                self.from_claimant = 1;
            }
            Some(claim) => {
                self.from_claimant += bytes_in(elapsed, claim.rate.into());
                let is_telling = span >= Duration::from_secs(2) && self.from_claimant >= 4 * gauge.piece_length;
                if is_telling || span >= Duration::from_secs(if claim.seniority == 0 { 3 } else { 60 }) {
                    let floor = bytes_in(span, gauge.slow.max(gauge.own_origin_rate / 4)).min(self.from_claimant / 4);
                    *self = Self { is_starved: self.from_peers <= floor, ..Self::new(now) };
                }
            }
        }
    }

    /// The origin joins in when peers are slow, or when it is four times as fast. One that has not
    /// been measured is hoped to be that, against a line below four times the starvation rate.
    pub fn weigh(&mut self, gauge: &Gauge) {
        let Some((own, line)) = self.rates else { return };
        let is_outrun = match gauge.origin_rate {
            Some(origin) => origin / 4 > own && (line == own || line < 4 * gauge.slow),
            None => line < 4 * gauge.slow && !gauge.is_capped,
        };
        let is_nearly_done = !gauge.is_streaming && gauge.bytes_left < bytes_in(NEARLY_DONE, own);
        self.is_starved = (line < gauge.slow || is_outrun) && !is_nearly_done;
    }
}
