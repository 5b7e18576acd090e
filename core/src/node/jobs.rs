//! The driver's reports on the jobs that it was given.

use core::time::Duration;

use super::context::Context;
use super::transfer::Transfer;
use super::{Job, Node, OriginFault, Prepared, Probe, TransferId, Write};
use crate::Instant;

impl Node {
    /// A [`Write`] is done, or has failed, which ends its download.
    pub fn handle_written(&mut self, now: Instant, write: Write, ok: bool) {
        self.step(now, |node| {
            node.cx.unwritten = node.cx.unwritten.saturating_sub(write.length as usize);
            if let Some(transfer) = node.transfers.get_mut(&write.transfer) {
                transfer.handle_written(&mut node.cx, &write, ok);
            }
            node.reopen_window();
        });
    }

    /// Ends an [`Action::Verify`](super::Action::Verify); `None` if the piece could not be read.
    ///
    /// True if a download has thereby gained the piece. For content without a torrent, keep its hash
    /// then, for [`Prepared::Resumed`].
    pub fn handle_verified(&mut self, now: Instant, job: Job, piece: u32, hash: Option<[u8; 20]>) -> bool {
        self.with(now, job.transfer, |transfer, cx| transfer.handle_verified(cx, job, piece, hash))
    }

    /// Ends an [`Action::Digest`](super::Action::Digest); `None` if the content could not be read.
    pub fn handle_digest(&mut self, now: Instant, job: Job, digest: Option<[u8; 32]>) {
        self.with(now, job.transfer, |transfer, cx| transfer.handle_digest(cx, job, digest));
    }

    /// Ends an [`Action::Prepare`](super::Action::Prepare).
    pub fn handle_prepared(&mut self, now: Instant, job: Job, prepared: Prepared) {
        self.with(now, job.transfer, |transfer, cx| transfer.handle_prepared(cx, job, prepared));
    }

    /// Ends an [`Action::Probe`](super::Action::Probe).
    pub fn handle_probe(&mut self, now: Instant, job: Job, probe: Result<Probe, OriginFault>) {
        self.with(now, job.transfer, |transfer, cx| transfer.handle_probe(cx, job, probe));
    }

    /// Takes the next bytes of an [`Action::Origin`](super::Action::Origin), and passes those that
    /// are needed to `write`. False means that the job should stop, and need not be ended.
    ///
    /// The window does not cover these: the driver must not read on while much waits to be written.
    pub fn handle_origin_data(
        &mut self,
        now: Instant,
        job: Job,
        offset: u64,
        bytes: &[u8],
        mut write: impl FnMut(Write, &[u8]),
    ) -> bool {
        self.with(now, job.transfer, |transfer, cx| transfer.handle_origin_data(cx, job, offset, bytes, &mut write))
    }

    /// The origin ignores ranges: this job's data now starts at zero and runs to the content's end.
    pub fn handle_origin_without_ranges(&mut self, now: Instant, job: Job) {
        self.with(now, job.transfer, |transfer, _| transfer.handle_origin_without_ranges(job));
    }

    /// The origin has asked us to wait. The group is kept from trying it meanwhile.
    pub fn handle_origin_waiting(&mut self, now: Instant, job: Job, pause: Duration) {
        self.with(now, job.transfer, |transfer, cx| transfer.handle_origin_waiting(cx, job, pause));
    }

    /// Ends an [`Action::Origin`](super::Action::Origin).
    pub fn handle_origin_end(&mut self, now: Instant, job: Job, outcome: Result<(), OriginFault>) {
        self.with(now, job.transfer, |transfer, cx| transfer.handle_origin_end(cx, job, outcome));
    }

    fn with<T: Default>(
        &mut self,
        now: Instant,
        id: TransferId,
        change: impl FnOnce(&mut Transfer, &mut Context) -> T,
    ) -> T {
        self.step(now, |node| node.transfers.get_mut(&id).map(|it| change(it, &mut node.cx)).unwrap_or_default())
    }
}
