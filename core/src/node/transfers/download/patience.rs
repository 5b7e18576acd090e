//! How long a download goes on while nothing arrives.

use core::time::Duration;

use crate::Instant;
use crate::node::context::Context;

/// What a download has to hope for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prospect {
    /// There is nobody to ask.
    None,
    /// No member has shown a piece, or all that is on offer is too large.
    Poor,
    Fair,
    /// A peer is there that will serve us in its own time.
    Promised,
}

pub struct Patience {
    /// When a useful byte last came, or our own disk was last the cause of the wait.
    progressed: Instant,
    promised: Instant,
}

impl Patience {
    pub fn new(now: Instant) -> Self {
        Self { progressed: now, promised: now }
    }

    pub fn progressed(&self) -> Instant {
        self.progressed
    }

    pub fn note_progress(&mut self, now: Instant) {
        self.progressed = now;
    }

    /// A promise holds for four times the patience.
    pub fn has_run_out(&mut self, cx: &Context, prospect: Prospect) -> bool {
        let default = Duration::from_secs(if cx.config().i2p.is_some() { 290 } else { 15 });
        let mut patience = cx.config().patience.unwrap_or(default);
        match prospect {
            Prospect::None => patience = Duration::ZERO,
            Prospect::Poor => patience /= 4,
            Prospect::Fair => {}
            Prospect::Promised => self.promised = cx.now(),
        }
        let idle = cx.now() - self.progressed;
        idle.min(cx.now() - self.promised) >= patience || idle >= patience.saturating_mul(4)
    }
}
