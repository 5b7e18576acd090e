//! The time that retries and the rate limit go by, which tests replace.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Error;

/// How long a cancellation may go unnoticed during a wait.
const CANCEL_POLL: Duration = Duration::from_millis(50);

pub(super) trait Clock: Send + Sync {
    /// The time since some fixed moment.
    fn now(&self) -> Duration;

    fn sleep(&self, duration: Duration);

    fn sleep_until(&self, deadline: Duration, cancel: &AtomicBool) -> Result<(), Error> {
        loop {
            check(cancel)?;
            match deadline.saturating_sub(self.now()) {
                Duration::ZERO => return Ok(()),
                left => self.sleep(left.min(CANCEL_POLL)),
            }
        }
    }
}

/// Real time, counted from this instant.
impl Clock for Instant {
    fn now(&self) -> Duration {
        self.elapsed()
    }

    fn sleep(&self, duration: Duration) {
        std::thread::sleep(duration);
    }
}

pub(super) fn check(cancel: &AtomicBool) -> Result<(), Error> {
    if cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
}
