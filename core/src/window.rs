use core::time::Duration;

use heapless::Deque;

use crate::Instant;

/// Remembers message IDs for a while, so that a message is acted on once.
///
/// It holds `N` IDs; when full, it forgets the oldest early.
///
/// ```
/// use lanfirst_core::{DuplicateWindow, Instant};
///
/// let mut window = DuplicateWindow::<16>::default();
/// window.insert(Instant::ZERO, 7);
/// assert!(window.contains(Instant::from_millis(4999), 7));
/// assert!(!window.contains(Instant::from_millis(5000), 7));
/// ```
#[derive(Clone, Debug)]
pub struct DuplicateWindow<const N: usize> {
    span: Duration,
    seen: Deque<(u64, Instant), N>,
}

impl<const N: usize> DuplicateWindow<N> {
    /// How long an ID is remembered by default.
    pub const DEFAULT_SPAN: Duration = Duration::from_secs(5);

    /// A window that remembers each ID for `span`.
    pub const fn new(span: Duration) -> Self {
        Self { span, seen: Deque::new() }
    }

    /// Whether `id` was inserted less than the span ago.
    pub fn contains(&self, now: Instant, id: u64) -> bool {
        self.seen.iter().any(|&(seen, at)| seen == id && now - at < self.span)
    }

    /// Remembers `id` and returns true, unless it is a duplicate, whose time is not extended.
    pub fn insert(&mut self, now: Instant, id: u64) -> bool {
        if self.contains(now, id) {
            return false;
        }
        while self.seen.front().is_some_and(|&(_, at)| self.seen.is_full() || now - at >= self.span) {
            self.seen.pop_front();
        }
        self.seen.push_back((id, now)).is_ok()
    }
}

impl<const N: usize> Default for DuplicateWindow<N> {
    fn default() -> Self {
        Self::new(Self::DEFAULT_SPAN)
    }
}
