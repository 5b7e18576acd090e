//! What the steps of one download work with.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use super::handle::Ticket;
use super::outlet::Outlet;
use super::part::Part;
use super::plan::Plan;
use super::target::Target;
use super::turn::Turn;
use crate::host::Host;

pub(super) struct Job {
    pub host: Arc<Host>,
    pub plan: Plan,
    pub output: Output,
    /// Set once a torrent's files are known, if only some are wanted.
    pub part: OnceLock<Part>,
    pub turn: Turn,
    pub ticket: Arc<Ticket>,
    /// Whether it has turned to one of the user's other files, which may change or go at any moment.
    pub has_borrowed: AtomicBool,
}

#[allow(clippy::large_enum_variant, reason = "a job is on the heap already")]
pub(super) enum Output {
    Path(Target),
    Reader(Outlet),
}

impl Job {
    pub(super) fn target(&self) -> Option<&Target> {
        if let Output::Path(target) = &self.output { Some(target) } else { None }
    }

    /// Does work that blocks on the target, if there is one.
    pub(super) async fn with_target(self: &Arc<Self>, work: fn(&Target)) {
        if self.target().is_some() {
            self.blocking(move |job| job.target().map(work)).await;
        }
    }

    /// Does work that blocks, on one of the host's threads.
    pub(super) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let job = self.clone();
        self.host.engine.workers.run(move || work(&job)).await
    }
}
