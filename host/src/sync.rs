//! Waits that serve both blocking and asynchronous callers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use event_listener::{Event, Listener};

/// A flag that one side raises and the other waits for. Waiting lowers it.
#[derive(Debug, Default)]
pub struct Signal {
    raised: AtomicBool,
    bell: Bell,
}

/// Tells those who wait for a condition to look at it again.
#[derive(Debug, Default)]
pub(crate) struct Bell(Event);

impl Signal {
    /// Blocks until the flag is raised, or until `deadline`. Returns whether it was raised.
    pub fn wait(&self, deadline: Option<Instant>) -> bool {
        self.bell.wait(deadline, || self.lower()).is_some()
    }

    /// Completes when the flag is raised.
    pub async fn raised(&self) {
        self.bell.until(|| self.lower()).await;
    }

    pub(crate) fn raise(&self) {
        if !self.raised.swap(true, Ordering::SeqCst) {
            self.bell.ring();
        }
    }

    fn lower(&self) -> Option<()> {
        self.raised.swap(false, Ordering::SeqCst).then_some(())
    }
}

impl Bell {
    pub(crate) fn ring(&self) {
        self.0.notify(usize::MAX);
    }

    /// Blocks until `check` gives something. `None` means that the deadline came first.
    pub(crate) fn wait<T>(&self, deadline: Option<Instant>, mut check: impl FnMut() -> Option<T>) -> Option<T> {
        if let Some(found) = check() {
            return Some(found);
        }
        loop {
            let listener = self.0.listen();
            match (check(), deadline) {
                (Some(found), _) => return Some(found),
                (None, Some(deadline)) => listener.wait_deadline(deadline)?,
                (None, None) => listener.wait(),
            }
        }
    }

    pub(crate) async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            let listener = self.0.listen();
            match check() {
                Some(found) => return found,
                None => listener.await,
            }
        }
    }
}

/// The deadline after `span`; none if that is beyond the clock.
pub(crate) fn after(span: Duration) -> Option<Instant> {
    Instant::now().checked_add(span)
}

/// A panic in one thread is reported there, and need not take the others with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Completes at `deadline`, or never.
pub(crate) async fn sleep_until(deadline: Option<Instant>) {
    deadline.map_or_else(async_io::Timer::never, async_io::Timer::at).await;
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], getrandom::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map(|()| bytes)
}
