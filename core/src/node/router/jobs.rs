//! The node's calls that concern transfers and inquiries, and the driver's reports on the jobs that they gave it.

use alloc::vec::Vec;
use core::net::IpAddr;
use core::ops::Range;
use core::time::Duration;

use super::Node;
use crate::node::catalog::Holding;
use crate::node::object::Turn;
use crate::node::swarms::Carrier;
use crate::node::transfers::{Download, Scope};
use crate::node::{
    Content, Demand, Error, Family, Fetch, Held, Inquiry, InquiryId, Job, LookUp, OriginFault, Prepared, Probe,
    Progress, Swarm, TransferId, Write,
};
use crate::{Id, Instant};

impl Node {
    /// Serves content that the driver has stored whole: to a group, to a swarm, or to both. Only a
    /// torrent can have a swarm.
    pub fn share(
        &mut self,
        now: Instant,
        content: Content,
        group: Option<Id>,
        swarm: Option<Swarm>,
    ) -> Result<TransferId, Error> {
        self.step(now, |node| {
            node.check_running()?;
            let id = node.transfers.share(&mut node.cx, content, group, swarm.is_some())?;
            node.swarms.join(&mut node.cx, node.transfers.catalog(), id, swarm);
            Ok(id)
        })
    }

    /// Starts a download. It ends in one of the events `Complete`, `Partial` and `Failed`, or in
    /// [`Action::PlainDownload`](crate::node::Action::PlainDownload).
    pub fn fetch(&mut self, now: Instant, fetch: Fetch) -> Result<TransferId, Error> {
        self.step(now, |node| {
            node.check_running()?;
            let turn = fetch.after.and_then(|inquiry| node.close_inquiry(inquiry));
            let (swarm, id) = (fetch.swarm.clone(), node.transfers.fetch(&mut node.cx, fetch)?);
            if let Some(turn) = turn {
                node.transfers.with_download(&mut node.cx, id, |download, _| download.follow_inquiry(turn));
            }
            node.swarms.join(&mut node.cx, node.transfers.catalog(), id, swarm);
            Ok(id)
        })
    }

    /// Asks a group's linked members for an object, which [`Event::Answered`](crate::node::Event::Answered) ends.
    ///
    /// Members who ask for the same after us wait until the inquiry is ended, so do that as soon as the object
    /// is shared or kept, or cannot be had.
    pub fn inquire(&mut self, now: Instant, inquiry: Inquiry) -> Result<InquiryId, Error> {
        self.step(now, |node| {
            node.check_running()?;
            node.inquiries.start(&mut node.cx, &mut node.links, inquiry)
        })
    }

    /// Ends an inquiry, and answers the members who have waited for it. No event follows.
    pub fn end_inquiry(&mut self, now: Instant, inquiry: InquiryId) {
        self.step(now, |node| node.close_inquiry(inquiry));
    }

    /// When we last had something for a member's inquiry. A process that is about to exit should wait for a lull.
    pub fn last_asked(&self) -> Option<Instant> {
        self.answers.last_useful()
    }

    /// Ends an [`Action::LookUp`](crate::node::Action::LookUp).
    pub fn handle_held(&mut self, now: Instant, look_up: LookUp, held: Held<'_>) {
        self.step(now, |node| node.answers.handle_held(&mut node.cx, &mut node.links, look_up, held));
    }

    /// Cancels a download or stops serving, and forgets the transfer. No event follows.
    pub fn remove(&mut self, now: Instant, transfer: TransferId) {
        self.step(now, |node| node.forget(transfer));
    }

    /// How far a transfer has come.
    pub fn progress(&self, transfer: TransferId) -> Option<Progress> {
        self.transfers.progress(transfer)
    }

    /// A transfer's content. A download has it from [`Action::Prepare`](crate::node::Action::Prepare) on.
    pub fn content(&self, transfer: TransferId) -> Option<&Content> {
        self.transfers.catalog().get(transfer)?.content()
    }

    /// The group to which a transfer is served. A private download or torrent has none, and nor has one that
    /// is still asking several.
    pub fn group_of(&self, transfer: TransferId) -> Option<Id> {
        self.transfers.catalog().get(transfer)?.group()
    }

    /// What a download has learnt from its groups so far.
    pub fn demand(&self, transfer: TransferId) -> Demand {
        self.transfers.catalog().get(transfer).map(|holding| holding.demand().clone()).unwrap_or_default()
    }

    /// Which of the [web seeds](Fetch::web_seeds) an [`Action::Origin`](crate::node::Action::Origin) is
    /// to use, counted from zero.
    pub fn origin_of(&self, job: Job) -> usize {
        job.origin
    }

    /// The one address family in which an [`Action::Tracker`](crate::node::Action::Tracker) is to reach its
    /// host. It is always `None` without [`Config::chooses_family`](crate::node::Config::chooses_family).
    pub fn family_of(&self, job: Job) -> Option<Family> {
        job.family
    }

    /// The ranges of the content that are not stored and verified.
    pub fn missing(&self, transfer: TransferId) -> Vec<Range<u64>> {
        self.transfers.catalog().get(transfer).map(Holding::missing).unwrap_or_default()
    }

    /// How many bytes from the start of the content are stored, and either verified or the origin's own. It falls
    /// if a download by SHA-256 turns out wrong as a whole.
    pub fn readable(&self, transfer: TransferId) -> u64 {
        self.transfers.readable(transfer)
    }

    /// A [`Write`] is done, or has failed, which ends its download.
    pub fn handle_written(&mut self, now: Instant, write: Write, ok: bool) {
        self.step(now, |node| node.transfers.handle_written(&mut node.cx, &write, ok));
    }

    /// Ends an [`Action::Verify`](crate::node::Action::Verify); `None` if the piece could not be read.
    ///
    /// True if a download has thereby gained the piece. For content without a torrent, keep its hash
    /// then, for [`Prepared::Resumed`].
    pub fn handle_verified(&mut self, now: Instant, job: Job, piece: u32, hash: Option<[u8; 20]>) -> bool {
        self.step(now, |node| node.transfers.handle_verified(&mut node.cx, job, piece, hash))
    }

    /// Ends an [`Action::Digest`](crate::node::Action::Digest); `None` if the content could not be read.
    pub fn handle_digest(&mut self, now: Instant, job: Job, digest: Option<[u8; 32]>) {
        self.for_download(now, job, |download, scope| download.handle_digest(scope, job, digest));
    }

    /// Ends an [`Action::Prepare`](crate::node::Action::Prepare).
    pub fn handle_prepared(&mut self, now: Instant, job: Job, prepared: Prepared) {
        self.for_download(now, job, |download, scope| download.handle_prepared(scope, job, prepared));
    }

    /// Ends an [`Action::Probe`](crate::node::Action::Probe).
    pub fn handle_probe(&mut self, now: Instant, job: Job, probe: Result<Probe, OriginFault>) {
        self.step(now, |node| node.transfers.handle_probe(&mut node.cx, job, probe));
    }

    /// Takes the next bytes of an [`Action::Origin`](crate::node::Action::Origin), and passes those that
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
        self.for_download(now, job, |download, scope| {
            download.handle_origin_data(scope, job, (offset, bytes), &mut write)
        })
    }

    /// The origin ignores ranges: this job's data now starts at zero and runs to the content's end.
    pub fn handle_origin_without_ranges(&mut self, now: Instant, job: Job) {
        self.for_download(now, job, |download, _| download.origin().handle_without_ranges(job));
    }

    /// The origin has asked us to wait. The group is kept from trying it meanwhile.
    pub fn handle_origin_waiting(&mut self, now: Instant, job: Job, pause: Duration) {
        self.for_download(now, job, |download, scope| download.origin().handle_waiting(job, scope.now() + pause));
    }

    /// Ends an [`Action::Origin`](crate::node::Action::Origin).
    pub fn handle_origin_end(&mut self, now: Instant, job: Job, outcome: Result<(), OriginFault>) {
        self.for_download(now, job, |download, scope| download.handle_origin_end(scope, job, outcome));
    }

    /// Ends an [`Action::Tracker`](crate::node::Action::Tracker) with the response's body, or with why there is none.
    pub fn handle_tracker(&mut self, now: Instant, job: Job, body: Result<&[u8], &str>) {
        self.step(now, |node| {
            node.swarms.handle_tracker(&mut node.cx, &mut node.strangers, job.transfer, Carrier::Driver(job), body)
        });
    }

    /// Ends an [`Action::Resolve`](crate::node::Action::Resolve) with the name's addresses, if it has any.
    pub fn handle_resolved(&mut self, now: Instant, job: Job, addresses: &[IpAddr]) {
        self.step(now, |node| node.swarms.handle_resolved(&mut node.cx, job, addresses));
    }

    fn close_inquiry(&mut self, inquiry: InquiryId) -> Option<Turn> {
        self.answers.release(&self.cx, inquiry);
        self.inquiries.end(inquiry)
    }

    fn for_download<T: Default>(
        &mut self,
        now: Instant,
        job: Job,
        input: impl FnOnce(&mut Download, &mut Scope<'_>) -> T,
    ) -> T {
        self.step(now, |node| node.transfers.with_download(&mut node.cx, job.transfer, input))
    }
}
