//! The request window, which keeps a node's memory flat however slow its disk is.

/// Bytes that peers have been asked for, and bytes that wait to be written, over all downloads.
pub struct Window {
    size: usize,
    requested: usize,
    unwritten: usize,
    is_awaited: bool,
}

impl Window {
    pub fn new(size: usize) -> Self {
        Self { size, requested: 0, unwritten: 0, is_awaited: false }
    }

    /// Whether a request of this length may go out. An empty window takes one of any length.
    pub fn admits(&mut self, length: u32) -> bool {
        let taken = self.requested + self.unwritten;
        let fits = taken == 0 || taken + length as usize <= self.size;
        self.is_awaited |= !fits;
        fits
    }

    /// What is requested of one peer has changed.
    pub fn handle_requested(&mut self, before: usize, after: usize) {
        self.requested = self.requested + after - before;
    }

    pub fn handle_received(&mut self, length: usize) {
        self.unwritten += length;
    }

    /// True if a request has been waiting for room.
    pub fn handle_written(&mut self, length: usize) -> bool {
        self.unwritten = self.unwritten.saturating_sub(length);
        core::mem::take(&mut self.is_awaited)
    }

    /// Whether a block that is no longer requested may still be stored.
    pub fn has_slack(&self) -> bool {
        self.unwritten < self.size
    }

    /// Whether it is our own disk that holds downloads up.
    pub fn waits_for_disk(&self) -> bool {
        self.unwritten > self.size / 2
    }
}
