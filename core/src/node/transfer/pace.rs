//! Rates, and what to expect of each kind of connection.

use core::time::Duration;

use crate::node::Source;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// How much of the future is kept requested. It must cover a round trip, and what is requested
    /// of a slow peer cannot be given to a fast one.
    pub(super) horizon: Duration,
    /// How long a peer may at first leave requests unanswered.
    pub(super) stall: Duration,
    /// How long a piece stays with its peer before a faster one may take it over.
    pub(super) tenure: Duration,
    /// How long an upload slot is kept while others wait.
    pub(super) turn: Duration,
}

impl Pace {
    pub(super) fn of(source: &Source) -> Self {
        let [horizon, stall, tenure, turn] = match source {
            Source::Member(_) | Source::Origin => [50, 1_000, 200, 2_000],
            Source::Tcp(_) => [500, 3_000, 1_000, 10_000],
            Source::I2p(_) => [8_000, 30_000, 20_000, 60_000],
        }
        .map(Duration::from_millis);
        Self { horizon, stall, tenure, turn }
    }
}

/// A moving average of bytes a second.
#[derive(Clone, Copy, Default)]
pub(super) struct Meter {
    pub(super) unsampled: u64,
    /// `None` before the first sample.
    pub(super) rate: Option<u64>,
}

impl Meter {
    /// Folds in the bytes of the last `elapsed`; older ones fade over about `memory`.
    pub(super) fn sample(&mut self, elapsed: Duration, memory: Duration) {
        let (elapsed, memory) = (elapsed.as_micros().max(1), memory.as_micros());
        let bytes = u128::from(core::mem::take(&mut self.unsampled)) * 1_000_000;
        let rate = self.rate.map_or(bytes / elapsed, |rate| (u128::from(rate) * memory + bytes) / (memory + elapsed));
        self.rate = Some(rate.try_into().unwrap_or(u64::MAX));
    }

    pub(super) fn get(&self) -> u64 {
        self.rate.unwrap_or(0)
    }
}

/// How many bytes come in `span` at `rate`.
pub(super) fn bytes_in(span: Duration, rate: u64) -> u64 {
    rate.saturating_mul(span.as_micros().try_into().unwrap_or(u64::MAX)) / 1_000_000
}
