//! The limit on bytes a second from an origin.

use std::num::NonZeroU64;
use std::sync::Mutex;
use std::time::Duration;

use super::error::Error;
use crate::sync::lock;

/// Unused time that may be made up for. It absorbs late wake-ups and the gap between two requests.
const CREDIT: Duration = Duration::from_millis(50);

pub(crate) struct RateLimit {
    bytes_per_second: NonZeroU64,
    /// When all the bytes taken so far are paid for.
    paid_at: Mutex<Duration>,
}

impl RateLimit {
    pub(crate) fn new(bytes_per_second: u64) -> Result<Self, Error> {
        let bytes_per_second = NonZeroU64::new(bytes_per_second).ok_or(Error::ZeroLimit)?;
        Ok(Self { bytes_per_second, paid_at: Mutex::default() })
    }

    /// A tenth of a second's worth, so that a low limit still shows steady progress.
    pub(super) fn read_size(&self) -> usize {
        usize::try_from(self.bytes_per_second.get().div_ceil(10)).unwrap_or(usize::MAX)
    }

    /// Charges one read, and returns how long its reader waits.
    pub(super) fn charge(&self, bytes: usize, now: Duration) -> Duration {
        let nanos = (bytes as u64).saturating_mul(1_000_000_000).div_ceil(self.bytes_per_second.get());
        let mut paid_at = lock(&self.paid_at);
        *paid_at = now.saturating_sub(CREDIT).max(*paid_at) + Duration::from_nanos(nanos);
        paid_at.saturating_sub(now)
    }
}
