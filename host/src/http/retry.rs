//! When to ask again, and when to give up. Progress resets every count.

use std::sync::Mutex;
use std::time::Duration;

use super::clock::Clock;
use super::error::Error;
use crate::sync::lock;

/// A longer Retry-After is cut to this.
pub(super) const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
/// With the back-off below, this many retries fit in the default patience. It also bounds the waits for a busy origin.
pub(super) const MAX_RETRIES: u32 = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(4);

/// The time until which a failing or busy origin is left alone, by every request.
#[derive(Default)]
pub(super) struct Pause(Mutex<Duration>);

pub(super) struct Retry<'a> {
    clock: &'a Clock,
    pause: &'a Pause,
    /// How long to go on without progress, not counting the waits that the origin asks for.
    patience: Duration,
    give_up_at: Duration,
    retries: u32,
}

impl<'a> Retry<'a> {
    pub(super) fn new(clock: &'a Clock, pause: &'a Pause, patience: Duration) -> Self {
        Self { clock, pause, patience, give_up_at: clock.now() + patience, retries: 0 }
    }

    pub(super) fn progressed(&mut self) {
        self.give_up_at = self.clock.now() + self.patience;
        self.retries = 0;
    }

    /// Whether an attempt has already failed since the last progress.
    pub(super) fn is_retrying(&self) -> bool {
        self.retries > 0
    }

    pub(super) fn time_left(&self) -> Duration {
        self.give_up_at.saturating_sub(self.clock.now())
    }

    /// Backs off after a failure, or returns it when it is time to give up.
    pub(super) async fn failed(&mut self, error: Error) -> Result<(), Error> {
        let backoff = self.next_backoff(error)?;
        self.clock.sleep(backoff).await;
        Ok(())
    }

    /// Pauses the origin after a 429 or a 503, or returns `error` when it is time to give up.
    pub(super) fn busy(&mut self, retry_after: Option<Duration>, error: Error) -> Result<(), Error> {
        let wait = self.next_backoff(error)?.max(retry_after.unwrap_or_default().min(MAX_RETRY_AFTER));
        if wait > MAX_BACKOFF {
            log::warn!("the origin is busy, and is left alone for {} s", wait.as_secs());
        }
        let mut until = lock(&self.pause.0);
        *until = (self.clock.now() + wait).max(*until);
        Ok(())
    }

    /// What is left of the origin's pause.
    pub(super) fn pause_left(&self) -> Duration {
        lock(&self.pause.0).saturating_sub(self.clock.now())
    }

    pub(super) async fn wait_for_origin(&mut self) {
        let left = self.pause_left();
        self.give_up_at += left;
        self.clock.sleep(left).await;
    }

    fn next_backoff(&mut self, error: Error) -> Result<Duration, Error> {
        // The first failure is always retried: one stalled connection can use up all the time.
        if self.retries == MAX_RETRIES || (self.is_retrying() && self.time_left().is_zero()) {
            return Err(error);
        }
        log::debug!("asking the origin again: {error}");
        let backoff = (FIRST_BACKOFF * (1 << self.retries)).min(MAX_BACKOFF);
        self.retries += 1;
        Ok(backoff)
    }
}
