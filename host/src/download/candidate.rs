//! Content that is whole, and becomes the result unless its origin or its user says otherwise.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use async_channel::Receiver;
use lanfirst_core::Id;
use lanfirst_core::node::{Content, Event, Fetch, OriginReason, Progress, TransferId};

use super::copies::OwnCopy;
use super::handle::Ticket;
use super::job::Job;
use crate::disk::Store;
use crate::engine::{Audience, Engine, Notice};
use crate::error::Error;
use crate::library::Offer;

pub(super) struct Candidate {
    pub store: Arc<Store>,
    /// `None` if nothing names it: its origin gave no version, and its user no SHA-256.
    pub content: Option<Content>,
    /// Its SHA-256, if that has been computed.
    pub sha256: Option<[u8; 32]>,
    /// The group for which the cache has it already.
    pub cached_for: Option<Id>,
    pub provenance: Provenance,
    pub progress: Progress,
    pub origin_reason: Option<OriginReason>,
    pub possibly_stale: Option<SystemTime>,
}

pub(super) enum Provenance {
    /// The node has fetched it into the staging folder, and is serving it.
    Node(Running),
    /// It lies in the staging folder or in memory, and nothing serves it: it came from the origin in one go, or is a part.
    Plain,
    /// This machine had it, or a member has sent it whole. The group is the one that may have it, as far as is known without the origin.
    Own(Option<Id>),
}

/// A download's transfer in the node. Dropping it ends the transfer, and keeps its last progress.
pub(super) struct Running {
    engine: Arc<Engine>,
    ticket: Arc<Ticket>,
    id: TransferId,
    notices: Receiver<Notice>,
    is_kept: bool,
}

impl Candidate {
    pub(super) fn new(
        store: Arc<Store>,
        content: Option<Content>,
        provenance: Provenance,
        mut progress: Progress,
    ) -> Self {
        progress.length = Some(store.manifest().length());
        Self {
            store,
            content,
            sha256: None,
            cached_for: None,
            provenance,
            progress,
            origin_reason: None,
            possibly_stale: None,
        }
    }

    pub(super) fn own(job: &Job, OwnCopy { store, content, group }: OwnCopy) -> Self {
        job.has_borrowed.fetch_or(job.target().is_none_or(|target| target.path() != store.root()), Ordering::Relaxed);
        let mut progress = Progress::default();
        progress.reused_bytes = store.manifest().length();
        Self::new(store, Some(content), Provenance::Own(group), progress)
    }

    /// The content under each of its IDs. A pinned file that is known to be its URL's version has two.
    pub(super) fn offers(&self, audience: Audience) -> Vec<Offer> {
        let Some(mut content) = self.content.clone() else { return Vec::new() };
        let (store, by_sha256) = (&self.store, self.sha256.is_some_and(|it| Id::of_sha256(&it) == content.id()));
        let as_version = content.version.take_if(|_| by_sha256).and_then(|(name, version)| {
            let mut content = Content::file(version.content, version.length, content.hashes().as_flattened().to_vec())?;
            content.version = Some((name, version));
            Some(Offer { content, store: store.clone(), audience, by_sha256: false })
        });
        [Offer { content, store: store.clone(), audience, by_sha256 }].into_iter().chain(as_version).collect()
    }

    pub(super) fn is_own(&self) -> bool {
        matches!(self.provenance, Provenance::Own(_))
    }

    /// Whether the origin has sent every byte of it in this run.
    pub(super) fn is_from_origin(&self) -> bool {
        !self.is_own() && self.progress.lan_bytes + self.progress.reused_bytes == 0
    }
}

impl Running {
    pub(super) fn start(
        engine: &Arc<Engine>,
        ticket: &Arc<Ticket>,
        fetch: Fetch,
        audience: Audience,
    ) -> Result<Self, Error> {
        let (id, notices) = engine.fetch(fetch, audience)?;
        ticket.follow(id);
        Ok(Self { engine: engine.clone(), ticket: ticket.clone(), id, notices, is_kept: false })
    }

    pub(super) fn id(&self) -> TransferId {
        self.id
    }

    pub(super) fn group(&self) -> Option<Id> {
        self.engine.read(|node| node.group_of(self.id))
    }

    /// `None` once the transfer has been removed.
    pub(super) async fn notice(&self) -> Option<Notice> {
        self.notices.recv().await.ok()
    }

    /// Completes when no neighbour is taking pieces any more.
    pub(super) async fn quiet(&self) {
        while !matches!(self.notice().await, None | Some(Notice::Event(Event::Quiet { .. }))) {}
    }

    /// Lets the transfer outlive this.
    pub(super) fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.ticket.set_progress(self.ticket.progress());
        if !self.is_kept {
            self.engine.remove(self.id);
        }
    }
}
