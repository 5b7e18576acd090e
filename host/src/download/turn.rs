//! A download's inquiry. While that is open, members who want the same object wait for us.

use std::sync::{Arc, Mutex};

use lanfirst_core::node::{Answer, Inquiry, InquiryId};

use crate::engine::Engine;
use crate::sync::lock;

/// Dropping it ends the inquiry.
pub(super) struct Turn {
    engine: Arc<Engine>,
    open: Mutex<Option<InquiryId>>,
}

impl Turn {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, open: Mutex::default() }
    }

    /// Takes the place of any earlier inquiry. What cannot be asked is left to a transfer.
    pub(super) async fn ask(&self, inquiry: Inquiry) -> Answer {
        self.end();
        let Ok((id, answer)) = self.engine.inquire(inquiry) else { return Answer::Transfer };
        *lock(&self.open) = Some(id);
        answer.recv().await.unwrap_or(Answer::Transfer)
    }

    /// For the transfer that goes on from here.
    pub(super) fn hand_over(&self) -> Option<InquiryId> {
        lock(&self.open).take()
    }

    pub(super) fn end(&self) {
        self.hand_over().into_iter().for_each(|id| self.engine.end_inquiry(id));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.end();
    }
}
