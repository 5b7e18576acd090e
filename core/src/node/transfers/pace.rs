//! Rates, and what to expect of each kind of connection.

use core::time::Duration;

use crate::node::Source;

#[derive(Clone, Copy)]
pub struct Pace {
    /// How much of the future is kept requested. It must cover a round trip, and what is requested
    /// of a slow peer cannot be given to a fast one.
    pub horizon: Duration,
    /// How long a peer may at first leave requests unanswered.
    pub timeout: Duration,
    /// How long a piece stays with its peer before a faster one may take it over.
    pub takeover: Duration,
    /// How long an upload slot is kept while others wait.
    pub turn: Duration,
}

impl Pace {
    pub fn of(source: &Source) -> Self {
        let millis = match source {
            Source::Member(_) | Source::Origin => [50, 1_000, 200, 2_000],
            Source::Tcp(_) => [500, 3_000, 1_000, 10_000],
            Source::I2p(_) => [8_000, 30_000, 20_000, 60_000],
        };
        let [horizon, timeout, takeover, turn] = millis.map(Duration::from_millis);
        Self { horizon, timeout, takeover, turn }
    }
}

/// A moving average of bytes a second.
#[derive(Clone, Copy, Default)]
pub struct Meter {
    unsampled: u64,
    rate: Option<u64>,
}

impl Meter {
    pub fn count(&mut self, bytes: usize) {
        self.unsampled += bytes as u64;
    }

    /// Folds in the bytes of the last `elapsed`; older ones fade over about `memory`. A time in which
    /// nothing came counts only if something `was_expected`.
    pub fn sample(&mut self, elapsed: Duration, memory: Duration, was_expected: bool) {
        let (elapsed, memory) = (elapsed.as_micros().max(1), memory.as_micros());
        let bytes = u128::from(core::mem::take(&mut self.unsampled)) * 1_000_000;
        if was_expected || bytes > 0 {
            let rate = self.rate.map_or(bytes / elapsed, |old| (u128::from(old) * memory + bytes) / (memory + elapsed));
            self.rate = Some(rate.try_into().unwrap_or(u64::MAX));
        }
    }

    /// `None` before the first sample.
    pub fn measured(&self) -> Option<u64> {
        self.rate
    }

    pub fn rate(&self) -> u64 {
        self.rate.unwrap_or(0)
    }
}

/// How many bytes come in `span` at `rate`.
pub fn bytes_in(span: Duration, rate: u64) -> u64 {
    rate.saturating_mul(span.as_micros().try_into().unwrap_or(u64::MAX)) / 1_000_000
}

pub fn rate_of(bytes: u64, span: Duration) -> u64 {
    bytes.saturating_mul(1000) / (span.as_millis() as u64).max(1)
}
