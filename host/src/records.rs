//! Writing to the state folder on behalf of jobs, none of which fails for want of it.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::event::Events;
use crate::state::{self, StateDir};

pub(crate) struct Records {
    pub state: StateDir,
    events: Events,
    has_warned: AtomicBool,
}

impl Records {
    pub(crate) fn new(state: StateDir, events: Events) -> Self {
        Self { state, events, has_warned: AtomicBool::new(false) }
    }

    /// Makes a change, and warns if it fails. A folder that is full or read-only gets one line for all its failures.
    pub(crate) fn write<T>(&self, change: impl FnOnce(&StateDir) -> Result<T, state::Error>) {
        match change(&self.state) {
            Ok(_) => {}
            Err(state::Error::Io { .. }) if self.has_warned.swap(true, Ordering::Relaxed) => {}
            Err(error @ state::Error::Io { .. }) => self.events.warn(format_args!(
                "the state folder cannot be written, so this run's files are not remembered for `serve` or the totals: {error}"
            )),
            Err(error) => self.events.warn(format_args!("something is not remembered: {error}")),
        }
    }
}
