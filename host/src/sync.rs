//! Threads, and waits that serve both blocking and asynchronous callers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use event_listener::{Event, Listener};

use crate::Error;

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

/// Starts a named thread, which is never joined.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let started = thread::Builder::new().name(format!("lanfirst-{name}")).spawn(work);
    started.map(drop).map_err(|error| Error::Other(format!("cannot start a thread: {error}")))
}

/// A panic in one thread is reported there, and need not take the others with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Other(format!("the system gives no randomness: {error}")))?;
    Ok(bytes)
}
