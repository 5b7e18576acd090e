//! What the steps of one download work with.

use std::sync::Arc;

use super::handle::Ticket;
use super::plan::Plan;
use super::target::Target;
use crate::host::Host;

pub(super) struct Job {
    pub host: Arc<Host>,
    pub plan: Plan,
    pub target: Target,
    pub ticket: Arc<Ticket>,
}

impl Job {
    /// Does work that blocks, on one of the host's threads.
    pub(super) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let job = self.clone();
        self.host.engine.workers.run(move || work(&job)).await
    }
}
