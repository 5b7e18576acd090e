//! The ends of a download: putting it in place and serving it, or saying why not.

use lanfirst_core::node::{self, Content, Failure, TransferId, Wanted};

use super::Run;
use crate::disk::{self, Manifest};
use crate::engine::{Audience, Held};
use crate::error::{OrOutcome, Outcome};
use crate::jobs::Mail;
use crate::jobs::existing::Placed;
use crate::jobs::handle::Tally;
use crate::sync::lock;
use crate::{Done, Error, Event, Progress};

/// The wanted content, in its place.
pub(super) struct Arrived {
    placed: Placed,
    /// `None` if its pieces have not been hashed.
    content: Option<Content>,
    progress: Progress,
    /// Whether the node has fetched it, and so is serving it already.
    is_served: bool,
}

impl Run {
    pub(super) fn place(&mut self, transfer: TransferId) -> Result<Arrived, Error> {
        let content = self.engine.core().node.content(transfer).cloned().ok_or(Error::Cancelled)?;
        // The node checks the SHA-256 of a URL. A torrent's is an extra.
        if let Some(expected) = self.plan.get.sha256.filter(|_| content.info().is_some())
            && self.sha256()? != expected
        {
            return Err(Error::WrongHash);
        }
        let progress = self.ticket.progress(&self.engine);
        let (staging, store) = self.staging.take().zip(self.store.clone()).ok_or(Error::Cancelled)?;
        let stamps = staging.finish().or_outcome()?.into();
        Ok(Arrived { placed: Placed { store, stamps }, content: Some(content), progress, is_served: true })
    }

    pub(super) fn place_stream(&mut self, digest: Option<[u8; 32]>) -> Result<Arrived, Error> {
        if digest != self.plan.get.sha256 {
            return Err(Error::WrongHash);
        }
        let progress = self.ticket.progress(&self.engine);
        let stamps = self.staging.take().ok_or(Error::Cancelled)?.finish().or_outcome()?;
        let placed = Placed::open(&self.target(), Manifest::single([], progress.origin_bytes), stamps);
        Ok(Arrived { placed, content: None, progress, is_served: false })
    }

    pub(super) fn reused(&self, placed: Placed, content: Option<Content>) -> Arrived {
        let mut progress = Progress::default();
        progress.reused_bytes = placed.store.manifest().length();
        Arrived { placed, content, progress, is_served: false }
    }

    pub(super) fn succeed(&mut self, mut arrived: Arrived) {
        let audience = self.audience(&arrived);
        if !arrived.is_served {
            self.end_transfer();
        }
        let bytes = arrived.placed.store.manifest().length();
        arrived.progress.length = Some(bytes);
        let Progress { lan_bytes, origin_bytes, reused_bytes, .. } = arrived.progress;
        let is_offered = audience != Audience::Nobody || self.plan.fetch.swarm.is_some();
        let done = Done {
            path: arrived.placed.store.root(),
            bytes,
            lan_bytes,
            origin_bytes,
            reused_bytes,
            sources: arrived.progress.sources.clone(),
            origin_reason: self.origin_reason.filter(|_| origin_bytes > 0),
            possibly_stale: self.possibly_stale,
            is_offered,
        };
        *lock(&self.ticket.tally) = Tally::Own(arrived.progress.clone());
        self.engine.events.push(Event::Complete { download: self.ticket.id, done: done.clone() });
        self.ticket.settle(Ok(done));

        let target = arrived.placed.store.root();
        let stays = is_offered && (self.plan.get.stay || self.engine.is_serving());
        match self.keep(arrived, audience, stays) {
            Ok(()) | Err(Error::Cancelled) => {}
            Err(error) => self.engine.events.warn(format_args!("the download is in place, but not served: {error}")),
        }
        // A target that was there already may have other content staged beside it, which stays listed.
        self.staging = None;
        self.tidy(disk::sweep_staging(&target));
        if lan_bytes + origin_bytes > 0
            && let Err(error) = self.engine.state.0.add_totals(lan_bytes, origin_bytes)
        {
            log::debug!("the totals are not updated: {error}");
        }
        if self.transfer.is_some() {
            let is_over =
                |mail: Mail| matches!(mail, Mail::Event(node::Event::Quiet { .. }) | Mail::Removed(_) | Mail::Cancel);
            self.mail.iter().any(is_over);
        }
        if let Some(transfer) = self.transfer.take().filter(|_| !stays) {
            self.engine.remove(transfer);
        }
    }

    pub(super) fn fail(&mut self, error: Error) {
        let progress = self.ticket.progress(&self.engine);
        self.end_transfer();
        let has_pieces = self.is_resumed || progress.lan_bytes + progress.origin_bytes > 0;
        let is_worthless = self.is_streaming || error == Error::WrongHash || (self.store.is_some() && !has_pieces);
        if is_worthless && let Some(staging) = self.staging.take() {
            staging.discard();
            self.tidy(true);
        } else {
            self.note_partial();
            self.tidy(false);
        }
        let download = self.ticket.id;
        self.engine.events.push(match &error {
            Error::Partial { .. } => Event::Partial { download, error: error.clone() },
            _ => Event::Failed { download, error: error.clone() },
        });
        self.ticket.settle(Err(error));
    }

    /// The outcome for a failure that the node reports.
    pub(super) fn explain(&self, transfer: TransferId, failure: Failure, is_partial: bool) -> Error {
        let mut core = self.engine.core();
        let error = match failure {
            Failure::Cancelled => return Error::Cancelled,
            Failure::WrongHash => return Error::WrongHash,
            Failure::Torrent(_) | Failure::TooLarge => return Error::BadArgument(failure.to_string()),
            Failure::Storage => {
                let fault = core.transfers.take_fault(transfer).map(Outcome::outcome);
                return Error::FileSystem(fault.map_or(failure.to_string(), |fault| fault.to_string()));
            }
            Failure::Origin(_) => {
                let detail = self.plan.remote.as_ref().and_then(|remote| remote.last_error());
                detail.unwrap_or_else(|| Error::NobodyHasIt(failure.to_string()))
            }
            _ if is_partial => Error::NobodyHasIt("nobody has the rest".into()),
            _ if self.store.is_some() && matches!(self.plan.fetch.wanted, Wanted::InfoHash(_)) => {
                Error::NobodyHasIt("nobody has it: a peer knew of it, and then delivered nothing".into())
            }
            _ if self.plan.fetch.swarm.is_some() => {
                Error::NobodyHasIt("nobody has it: no peer delivered; check that a seed can be reached".into())
            }
            _ if core.groups.keys().any(|&group| core.node.contacts(group).next().is_some()) => {
                Error::NobodyHasIt("nobody has it: neighbours answered, and none serves it".into())
            }
            _ => Error::NobodyHasIt("nobody has it: no neighbour was heard".into()),
        };
        match &self.plan.target {
            _ if is_partial => Error::Partial { missing: core.node.missing(transfer), reason: error.to_string() },
            // It was let be only in case it should prove to be the same.
            Some(target) if self.staging.is_none() => Error::Exists(target.clone()),
            _ => error,
        }
    }

    fn audience(&self, arrived: &Arrived) -> Audience {
        let group = match (self.transfer, &self.plan.fetch.groups[..]) {
            (Some(transfer), _) => self.engine.core().node.group_of(transfer),
            // A plain download is private, unless its SHA-256 was given.
            (None, &[only]) if arrived.content.is_some() || self.plan.get.sha256.is_some() => Some(only),
            (None, _) => None,
        };
        self.plan.one_off.map(Audience::OneOff).or(group.map(Audience::Group)).unwrap_or(Audience::Nobody)
    }

    /// Records the result as a holding, and goes on serving it if it `stays`.
    fn keep(&self, arrived: Arrived, audience: Audience, stays: bool) -> Result<(), Error> {
        let (engine, Placed { store, stamps }) = (&self.engine, arrived.placed);
        let swarm = self.plan.fetch.swarm.clone();
        if audience == Audience::Nobody && swarm.is_none() {
            return Ok(());
        }
        let digest = if let Wanted::Sha256 { digest, .. } = &self.plan.fetch.wanted { Some(digest) } else { None };
        let content = match (arrived.content, digest) {
            (Some(content), _) => content,
            (None, Some(digest)) => Held::content_by_sha256(&store, digest, None, &self.ticket.cancelled)?,
            (None, None) => return Ok(()),
        };
        let held = Held { content, store, stamps, audience, by_sha256: digest.is_some() };
        let version = held.as_version();
        let mut served = Ok(());
        if stays {
            let transfer = match self.transfer {
                Some(transfer) => engine.adopt(transfer, &held).map(|()| transfer),
                None => engine.offer(held.clone(), swarm),
            };
            served = transfer.map(|transfer| engine.digest_later(transfer));
            served = served
                .and_then(|()| version.iter().try_for_each(|version| engine.offer(version.clone(), None).map(drop)));
        }
        // After the offers, so that a `serve` in this process finds them served.
        [Some(held), version].iter().flatten().for_each(|held| engine.record(held));
        served
    }

    fn tidy(&mut self, is_gone: bool) {
        self.staging = None;
        self.engine.core().writers.trim();
        if is_gone
            && self.plan.target.is_some()
            && let Err(error) = self.engine.state.0.forget_partial(&self.target())
        {
            log::debug!("a partial download stays listed: {error}");
        }
    }
}
