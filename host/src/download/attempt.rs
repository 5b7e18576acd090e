//! One try at getting the content through the node, which decides; this does its slow jobs.

use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_lite::{FutureExt, future};
use lanfirst_core::kad::Version;
use lanfirst_core::node::{self, Action, Failure, Fetch, OriginFault, OriginReason, Wanted};
use lanfirst_core::origin::Digest;

use super::candidate::{Candidate, Provenance, Running};
use super::copies::OwnCopy;
use super::delivery::Delivery;
use super::handle::Waiting;
use super::job::{Job, Output};
use super::room::{Room, make_room};
use super::stock::Stock;
use crate::disk::{self, Store};
use crate::engine::Notice;
use crate::error::{Absence, Cause, Error, Mismatch, bad_argument};
use crate::event::Event;
use crate::http;

/// How far copies are relied on. A download moves down the list each time one has proved to differ from the origin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reliance {
    /// On any copy of the version.
    Version,
    /// On copies of those who have found the version's first copies wrong, and seen the same samples.
    Samples,
    Origin,
}

pub(super) struct Attempt<'a> {
    job: &'a Arc<Job>,
    stock: &'a Arc<Stock>,
    reliance: Reliance,
    running: Running,
    /// The versions that this machine and its neighbours held at the first probe.
    held: Option<Vec<Version>>,
    probing: Option<Request<'a>>,
    delivering: Option<Request<'a>>,
    origin_error: Option<http::Error>,
    store: Option<Arc<Store>>,
    sha256: Option<[u8; 32]>,
    origin_reason: Option<OriginReason>,
    possibly_stale: Option<SystemTime>,
}

/// The node's job at the origin.
type Request<'a> = (node::Job, Pin<Box<dyn Future<Output = Result<(), http::Error>> + Send + 'a>>);

enum Step {
    Notice(Option<Notice>),
    Probed(node::Job, Result<(), http::Error>),
    Delivered(node::Job, Result<(), http::Error>),
}

impl<'a> Attempt<'a> {
    pub(super) fn start(job: &'a Arc<Job>, stock: &'a Arc<Stock>, reliance: Reliance) -> Result<Self, Error> {
        let running =
            Running::start(&job.host.engine, &job.ticket, fetch_for(job, stock, reliance), job.plan.audience)?;
        let (held, probing, delivering, origin_error, store, sha256, possibly_stale) = Default::default();
        let origin_reason = (reliance != Reliance::Version).then_some(OriginReason::WrongPieces);
        Ok(Self {
            job,
            stock,
            reliance,
            running,
            held,
            probing,
            delivering,
            origin_error,
            store,
            sha256,
            origin_reason,
            possibly_stale,
        })
    }

    /// `None` means that the file cannot be fetched in pieces, or that a reader's has no room for them.
    pub(super) async fn run(mut self) -> Result<Option<Candidate>, Cause> {
        loop {
            let is_at_origin = self.probing.is_some() || self.delivering.is_some();
            self.job.ticket.set_waiting(if is_at_origin { Waiting::Origin } else { Waiting::Neighbours });
            let notice = async { Step::Notice(self.running.notice().await) };
            match notice
                .or(ended(&mut self.probing, Step::Probed))
                .or(ended(&mut self.delivering, Step::Delivered))
                .await
            {
                Step::Probed(job, result) => self.end_probe(job, result)?,
                Step::Delivered(job, result) => {
                    let result = self.fault_of(result);
                    self.job.host.engine.with(|node, now| node.handle_origin_end(now, job, result));
                }
                Step::Notice(None) => return Err(Error::Cancelled.into()),
                Step::Notice(Some(Notice::Action(Action::PlainDownload { .. }))) => return Ok(None),
                Step::Notice(Some(Notice::Action(action))) => match self.act(action).await? {
                    Some(Room::Copy(copy)) => {
                        let copy = OwnCopy { group: self.running.group().or(copy.group), ..copy };
                        return Ok(Some(Candidate {
                            possibly_stale: self.possibly_stale,
                            ..Candidate::own(self.job, copy)
                        }));
                    }
                    Some(_) => return Ok(None),
                    None => {}
                },
                Step::Notice(Some(Notice::Event(node::Event::Complete { .. }))) => {
                    return self.complete().await.map(Some);
                }
                Step::Notice(Some(Notice::Event(event))) => self.report(event)?,
            }
        }
    }

    /// Gives the room that was found, if that ends the attempt.
    async fn act(&mut self, action: Action) -> Result<Option<Room>, Error> {
        let engine = &self.job.host.engine;
        match action {
            Action::Probe { job } => self.begin_probe(job),
            Action::Origin { job, range, length, .. } => self.begin_delivery(job, range, length),
            Action::Prepare { job, content: id, .. } => {
                // If it is gone or replaced, the notice that says so is on its way.
                let content = engine.read(|node| node.content(job.transfer()).filter(|it| it.id() == id).cloned());
                let Some(content) = content else { return Ok(None) };
                let (stock, takes_copies) = (self.stock.clone(), self.reliance != Reliance::Origin);
                self.job.ticket.set_waiting(Waiting::Disk);
                let room = self.job.blocking(move |job| make_room(job, &stock, takes_copies, &content)).await?;
                let Room::Staged(store, found) = room else { return Ok(Some(room)) };
                if let Output::Reader(outlet) = &self.job.output {
                    outlet.set_filling(store.clone(), job.transfer());
                }
                engine.prepared(job, self.store.insert(store).clone(), found);
            }
            Action::Digest { job } => {
                let store = self.store.clone().ok_or(Error::Cancelled)?;
                self.job.ticket.set_waiting(Waiting::Disk);
                self.sha256 = Some(self.job.blocking(move |job| disk::sha256(&store, job.ticket.cancel_flag())).await?);
                engine.with(|node, now| node.handle_digest(now, job, self.sha256));
            }
            _ => {}
        }
        Ok(None)
    }

    fn begin_probe(&mut self, job: node::Job) {
        let Some(url) = &self.job.plan.url else { return };
        if self.held.is_some() {
            return self.probing = Some((job, Box::pin(url.recheck())));
        }
        let demand = self.job.host.engine.read(|node| node.demand(job.transfer()));
        let (plan, stock) = (&self.job.plan, self.stock);
        let staged = stock.staged.filter(|_| plan.pin().is_none());
        let held =
            [stock.copies.versions(None, plan.content_id()), staged.into_iter().collect(), demand.versions].concat();
        // A link with a credential may work only once, and so is not spent on samples for the sake of a resume.
        let takes_samples =
            demand.is_known || !stock.copies.is_empty() || (stock.staged.is_some() && !plan.fetch.private);
        self.held = Some(held.clone());
        let probe = async move {
            url.probe(takes_samples.then_some(&held)).await?;
            if demand.is_known {
                url.hang_up();
            }
            Ok(())
        };
        self.probing = Some((job, Box::pin(probe)));
    }

    fn end_probe(&mut self, job: node::Job, result: Result<(), http::Error>) -> Result<(), http::Error> {
        let Some(url) = &self.job.plan.url else { return Ok(()) };
        // An origin that refuses this user has spoken, so no neighbour's copy can stand in for it.
        if let Err(error) = &result
            && !error.is_outage()
            && url.may_be_shared().is_none()
        {
            return result;
        }
        let answer = url.answer(self.held.as_deref().unwrap_or_default(), self.reliance == Reliance::Samples);
        let answer = self.fault_of(result).map(|()| answer);
        self.job.host.engine.with(|node, now| node.handle_probe(now, job, answer));
        Ok(())
    }

    fn begin_delivery(&mut self, job: node::Job, range: Range<u64>, length: u64) {
        let (plan, engine) = (&self.job.plan, &self.job.host.engine);
        let (delivery, store) = (Delivery::new(engine, job, range), self.store.clone());
        let web_seed = plan.web_seeds.get(engine.read(|node| node.origin_of(job)));
        let deliver = async move {
            match (&plan.url, web_seed.zip(store)) {
                (Some(url), _) => delivery.take_url(url, length).await,
                (None, Some((seed, store))) => delivery.take_web_seed(seed, store.manifest()).await,
                (None, None) => Ok(()),
            }
        };
        self.delivering = Some((job, Box::pin(deliver)));
    }

    async fn complete(mut self) -> Result<Candidate, Cause> {
        self.delivering = None;
        // Neighbours can deliver a pinned file before the origin has said whether it is private.
        if let Some((job, probe)) = self.probing.take().filter(|_| self.job.plan.pin().is_some()) {
            self.end_probe(job, probe.await)?;
        }
        if self.job.part.get().is_some() {
            let narrow = |job: &Job| job.target().zip(job.part.get()).map(|(target, part)| target.narrow(part));
            let (store, progress) =
                (self.job.blocking(narrow).await.ok_or(Error::Cancelled)??, self.job.ticket.progress());
            let candidate = Candidate::new(store, None, Provenance::Plain, progress.clone());
            return Ok(Candidate { progress, origin_reason: self.origin_reason, ..candidate });
        }
        let content = self.job.host.engine.read(|node| node.content(self.running.id()).cloned());
        let (content, store) = content.zip(self.store).ok_or(Error::Cancelled)?;
        let candidate =
            Candidate::new(store, Some(content), Provenance::Node(self.running), self.job.ticket.progress());
        Ok(Candidate {
            sha256: self.sha256,
            origin_reason: self.origin_reason,
            possibly_stale: self.possibly_stale,
            ..candidate
        })
    }

    fn report(&mut self, event: node::Event) -> Result<(), Cause> {
        let (download, events) = (self.job.ticket.id(), &self.job.host.events);
        match event {
            node::Event::Failed { failure, .. } => return Err(self.explain(failure, false)),
            node::Event::Partial { failure, .. } => return Err(self.explain(failure, true)),
            node::Event::UsingOrigin { reason, .. } => {
                let first = *self.origin_reason.get_or_insert(reason);
                events.push(Event::UsingOrigin {
                    download,
                    reason: if self.reliance == Reliance::Version { reason } else { first },
                });
            }
            node::Event::PossiblyStale { seen, .. } => {
                // A member can name any time.
                let seen = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seen));
                let seen =
                    *self.possibly_stale.insert(seen.map_or(SystemTime::now(), |seen| seen.min(SystemTime::now())));
                events.push(Event::PossiblyStale { download, seen });
            }
            node::Event::BadSource { source, .. } => events.push(Event::BadSource { download, source }),
            _ => {}
        }
        Ok(())
    }

    fn explain(&mut self, failure: Failure, is_partial: bool) -> Cause {
        let (engine, plan, transfer) = (&self.job.host.engine, &self.job.plan, self.running.id());
        let has_neighbours =
            || engine.groups().iter().any(|group| engine.read(|node| node.contacts(group.id).next().is_some()));
        let cause = match (failure, self.origin_error.take()) {
            (Failure::Cancelled, _) => return Error::Cancelled.into(),
            (Failure::WrongHash, _) => {
                let digests = plan.pin().zip(self.sha256).map(|digests| <[_; 2]>::from(digests).map(Digest::sha256));
                let mismatch = digests.map(|[expected, found]| Mismatch { expected, found, is_from_origin: false });
                return mismatch.map_or(Error::WrongHash.into(), Cause::Mismatch);
            }
            (Failure::Torrent(_) | Failure::TooLarge, _) => return bad_argument(failure.to_string()).into(),
            (Failure::Storage, _) => {
                let fault = engine.take_fault(transfer);
                return Error::FileSystem(fault.map_or(failure.to_string(), |fault| fault.to_string())).into();
            }
            (Failure::Origin(_), Some(error)) => Cause::Origin(error),
            (Failure::Origin(_), None) => Error::NobodyHasIt(failure.to_string()).into(),
            _ if is_partial => Cause::NoSource(Absence::Rest),
            _ if self.store.is_some() && matches!(plan.fetch.wanted, Wanted::InfoHash(_) | Wanted::Share(_)) => {
                Cause::NoSource(Absence::OnlyMetadata)
            }
            _ if plan.fetch.swarm.is_some() => Cause::NoSource(Absence::NoSeed),
            _ if has_neighbours() => Cause::NoSource(Absence::NobodyServes),
            _ => Cause::NoSource(Absence::NobodyHeard),
        };
        if is_partial {
            Cause::Partial { missing: engine.read(|node| node.missing(transfer)), cause: cause.into() }
        } else {
            cause
        }
    }

    /// Keeps the error, to explain the failure that the node may go on to report.
    fn fault_of(&mut self, result: Result<(), http::Error>) -> Result<(), OriginFault> {
        result.map_err(|error| match self.origin_error.insert(error) {
            http::Error::Changed => OriginFault::Changed,
            error if error.is_not_found() => OriginFault::NotFound,
            error if error.is_outage() => OriginFault::Unreachable,
            _ => OriginFault::Refused,
        })
    }
}

fn fetch_for(job: &Job, stock: &Stock, reliance: Reliance) -> Fetch {
    let mut fetch = job.plan.fetch.clone();
    // What the group says decides between a probe that is the download and one that takes samples.
    let is_probed = job.plan.url.as_ref().is_some_and(|url| url.is_probed());
    fetch.ask_before_probe = reliance == Reliance::Version && stock.copies.is_empty() && !is_probed;
    fetch.after = job.turn.hand_over();
    if let Wanted::InfoHash(id) = fetch.wanted {
        fetch.wanted = stock.copies.torrent(id).map_or(fetch.wanted, Wanted::Torrent);
    }
    if reliance == Reliance::Origin {
        fetch.groups.clear();
    }
    fetch
}

/// Completes when the request does, and clears it.
async fn ended(request: &mut Option<Request<'_>>, step: fn(node::Job, Result<(), http::Error>) -> Step) -> Step {
    let Some((job, work)) = request else { return future::pending().await };
    let step = step(*job, work.await);
    *request = None;
    step
}
