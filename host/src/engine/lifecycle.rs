//! A client's way from running to ended, and the work that it waits for on the way.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;

use crate::sync::{Bell, Signal};

#[derive(Default)]
pub(crate) struct Lifecycle {
    is_stopping: AtomicBool,
    has_node_stopped: AtomicBool,
    busy: AtomicUsize,
    changed: Bell,
    alarm: Signal,
}

/// Work that a stop waits for: a connection's writer, a download, or a word with a tracker.
pub(crate) struct Busy(Arc<Lifecycle>);

impl Lifecycle {
    /// False if a stop has begun before.
    pub(crate) fn begin_stop(&self) -> bool {
        let is_first = !self.is_stopping.swap(true, SeqCst);
        self.changed.ring();
        is_first
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// The same as a flag, which cancels hashing.
    pub(crate) fn stop_flag(&self) -> &AtomicBool {
        &self.is_stopping
    }

    pub(crate) async fn stopping(&self) {
        self.changed.until(|| self.is_stopping().then_some(())).await;
    }

    pub(crate) fn has_node_stopped(&self) -> bool {
        self.has_node_stopped.load(SeqCst)
    }

    /// Whether the node has stopped, and nothing is [`Busy`].
    pub(crate) fn has_ended(&self) -> bool {
        self.has_node_stopped() && self.busy.load(SeqCst) == 0
    }

    pub(crate) async fn ended(&self) {
        self.changed.until(|| self.has_ended().then_some(())).await;
    }

    /// Blocks until `check` gives something, and asks it again at each change. `None` means that `deadline` came first.
    pub(crate) fn wait<T>(&self, deadline: Option<Instant>, check: impl FnMut() -> Option<T>) -> Option<T> {
        self.changed.wait(deadline, check)
    }

    pub(crate) fn busy(self: &Arc<Self>) -> Busy {
        self.busy.fetch_add(1, SeqCst);
        Busy(self.clone())
    }

    /// Raised when the runtime's timer must look at its deadline again.
    pub(crate) fn alarm(&self) -> &Signal {
        &self.alarm
    }

    pub(super) fn note_node_stopped(&self) {
        self.has_node_stopped.store(true, SeqCst);
        self.note_change();
    }

    pub(super) fn note_change(&self) {
        self.changed.ring();
        self.alarm.raise();
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.0.busy.fetch_sub(1, SeqCst) == 1 && self.0.is_stopping() {
            self.0.note_change();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_waits_for_the_node_and_for_what_is_busy() {
        let lifecycle = Arc::<Lifecycle>::default();
        let busy = lifecycle.busy();
        assert!(lifecycle.begin_stop() && !lifecycle.begin_stop());
        lifecycle.note_node_stopped();
        assert!(!lifecycle.has_ended() && lifecycle.alarm().wait(Some(Instant::now())));
        drop(busy);
        assert!(lifecycle.has_ended() && lifecycle.alarm().wait(Some(Instant::now())));
    }
}
