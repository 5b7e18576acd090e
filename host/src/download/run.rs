//! The course of a download: take stock, get a candidate, confirm it, and make it the result.

use std::sync::Arc;
use std::time::Duration;

use async_io::Timer;
use futures_lite::FutureExt;
use lanfirst_core::Id;
use lanfirst_core::kad::Version;
use lanfirst_core::node::Progress;

use super::attempt::{Attempt, Reliance, Stock};
use super::candidate::Candidate;
use super::copies::{Copies, OwnCopy, version_of};
use super::destination::Destination;
use super::handle::{Download, Ticket};
use super::job::Job;
use super::plan::Plan;
use super::request::Get;
use super::target::Target;
use super::{plain, result};
use crate::compare::{Difference, Evidence};
use crate::disk::{self, Manifest};
use crate::engine::Busy;
use crate::error::{Cause, Error, bad_argument};
use crate::event::Event;
use crate::host::Host;

/// How often progress is reported.
const TICK: Duration = Duration::from_millis(250);

/// Sees to it that nobody is left waiting, even after a panic.
struct Guard(Arc<Ticket>, #[expect(dead_code, reason = "a stop waits until it is dropped")] Busy);

pub(crate) fn start(host: &Arc<Host>, get: Get) -> Result<Download, Error> {
    let ticket = Arc::new(Ticket::new(host.engine.clone()));
    let guard = Guard(ticket.clone(), host.engine.lifecycle.busy());
    if host.engine.lifecycle.is_stopping() {
        return Err(Error::Cancelled);
    }
    let (plan, destination) = (Plan::new(host, &get)?, Destination::new(get.output.as_deref())?);
    if get.is_url() && plan.file_name.is_none() && !matches!(destination, Destination::Exact(_)) {
        return Err(bad_argument("the URL does not end in a file name; name the output"));
    }
    let target = Target::new(destination, get.force, host.config.keep_free, host.records.clone());
    let job = Arc::new(Job { host: host.clone(), plan, target, ticket: ticket.clone() });
    let task = async move {
        run(&job).await;
        drop((job, guard));
    };
    host.tasks.spawn(task).detach();
    Ok(Download(ticket))
}

async fn run(job: &Arc<Job>) {
    let interrupted = || job.ticket.cancelled().or(job.host.engine.lifecycle.stopping());
    let cancellation = async {
        interrupted().await;
        job.ticket.cancel();
        Err(Error::Cancelled.into())
    };
    // The last steps are never dropped half-way, so that a file that gets its name is reported as done.
    let outcome = match cancellation.or(obtain(job)).or(report_progress(job)).await {
        Ok(candidate) => job.blocking(|job| result::complete(job, candidate)).await.map_err(Cause::from),
        Err(cause) => Err(cause),
    };
    match outcome {
        Ok(Some(running)) => interrupted().or(running.quiet()).await,
        Ok(None) => {}
        Err(cause) => job.blocking(|job| fail(job, cause)).await,
    }
}

/// Gives a candidate that agrees with all that the user and the origin say.
async fn obtain(job: &Arc<Job>) -> Result<Candidate, Cause> {
    let (stock, pinned_copy) = job.blocking(take_stock).await?;
    let (stock, mut reliance) = (Arc::new(stock), Reliance::Version);
    if let Some(copy) = pinned_copy {
        match confirm_pinned_copy(job, &stock.copies, copy).await? {
            Some(candidate) => return Ok(candidate),
            None => reliance = Reliance::Origin,
        }
    }
    loop {
        let candidate = fetch(job, &stock, reliance).await?;
        let is_final = candidate.is_from_origin() || job.plan.url.is_none();
        let held = candidate.content.as_ref().filter(|_| job.plan.pin().is_none()).map(version_of);
        match find_difference(job, &candidate, held.as_slice()).await? {
            None => return Ok(candidate),
            Some(Difference::Digest(mismatch)) if is_final => return Err(Cause::Mismatch(mismatch)),
            Some(Difference::Bytes) if is_final => return Err(Error::WrongHash.into()),
            Some(_) => job.host.events.warn("the copy at hand differs from what the origin has, and is not used"),
        }
        let was_staged = !candidate.is_own();
        drop(candidate);
        if was_staged {
            job.blocking(|job| job.target.discard()).await;
        }
        reliance = if reliance == Reliance::Version && job.plan.pin().is_none() {
            Reliance::Samples
        } else {
            Reliance::Origin
        };
    }
}

/// Settles what can be settled without the network. A pinned file may be found at once.
fn take_stock(job: &Job) -> Result<(Stock, Option<OwnCopy>), Error> {
    let (plan, target) = (&job.plan, &job.target);
    let sources: Vec<Id> = plan.content_id().into_iter().chain(plan.name()).collect();
    // What a credential brings need not be what the group was given under that URL.
    let is_apart = plan.fetch.private && !plan.fetch.share_private && plan.pin().is_none();
    let groups = if is_apart { &[][..] } else { &plan.fetch.groups };
    let copies =
        Copies::recorded(&job.host.records.state, &sources, &target.obstacles(plan.file_name.as_deref()), groups);
    if plan.name().is_none() {
        return Ok((Stock { copies, ..Stock::default() }, None));
    }

    let path = target.choose(&Manifest::single(plan.file_name.clone().unwrap_or_default(), 0))?;
    let pinned_copy =
        plan.pin().map(|digest| copies.with_sha256(digest, target, job.ticket.cancel_flag())).transpose()?;
    if !target.is_taken() {
        let staged = target.claim()?.map(|(content, length)| Version { content, length, seen: 0 });
        return Ok((Stock { copies, staged, may_be_same: false }, pinned_copy.flatten()));
    }
    let may_be_same = match &pinned_copy {
        Some(copy) => copy.is_some(),
        None => copies.is_unversioned_at(path) || (!copies.has_any_at(path) && disk::has_spent_staging(path)),
    };
    // Only the origin or a member can say whether a recorded copy is the current version.
    if may_be_same || (pinned_copy.is_none() && copies.has_any_at(path)) {
        Ok((Stock { copies, staged: None, may_be_same }, pinned_copy.flatten()))
    } else {
        Err(target.taken())
    }
}

/// `None` if the URL now has other bytes, or may have.
async fn confirm_pinned_copy(job: &Arc<Job>, copies: &Copies, copy: OwnCopy) -> Result<Option<Candidate>, Cause> {
    let path = copy.store.root();
    let recorded = copies.versions(Some(&path), job.plan.content_id());
    let mut candidate = Candidate { sha256: job.plan.pin(), ..Candidate::own(copy) };
    let difference = find_difference(job, &candidate, &recorded).await?;
    if difference.is_some() || job.plan.url.as_ref().is_some_and(|url| url.has_moved_on_from(&recorded)) {
        return Ok(None);
    }
    // A file from elsewhere is its URL's on its user's word. One from another URL may only look alike.
    if let Some((url, content)) = job.plan.url.as_ref().zip(candidate.content.as_mut()) {
        content.version = url.version(None).filter(|_| !recorded.is_empty() || !copies.has_any_at(&path));
    }
    Ok(Some(candidate))
}

async fn fetch(job: &Arc<Job>, stock: &Arc<Stock>, reliance: Reliance) -> Result<Candidate, Cause> {
    match (Attempt::start(job, stock, reliance)?.run().await?, &job.plan.url) {
        (Some(candidate), _) => Ok(candidate),
        (None, _) if !stock.may_be_same && job.blocking(|job| job.target.is_taken()).await => {
            Err(job.target.taken().into())
        }
        (None, Some(url)) => plain::download(job, url).await,
        (None, None) => Err(Error::Other("the download has no origin".into()).into()),
    }
}

async fn find_difference(job: &Arc<Job>, candidate: &Candidate, held: &[Version]) -> Result<Option<Difference>, Cause> {
    let store = candidate.store.clone();
    let evidence = match &job.plan.url {
        Some(url) if candidate.is_from_origin() => url.evidence_for_its_own(),
        Some(url) => url.evidence_for_copy(held).await?,
        None => Evidence::default(),
    };
    let evidence = Evidence { from_user: job.plan.digests.clone(), known_sha256: candidate.sha256, ..evidence };
    Ok(job.blocking(move |job| evidence.compare(&store, job.ticket.cancel_flag())).await?)
}

async fn report_progress<Never>(job: &Arc<Job>) -> Never {
    let mut reported = Progress::default();
    loop {
        Timer::after(TICK).await;
        let progress = job.ticket.progress();
        if progress != reported {
            reported = progress.clone();
            job.host.events.push(Event::Progress { download: job.ticket.id(), progress });
            job.blocking(|job| job.target.note_partial()).await;
        }
    }
}

fn fail(job: &Job, cause: Cause) {
    let (download, error, progress) = (job.ticket.id(), Error::from(cause.clone()), job.ticket.progress());
    if error == Error::WrongHash {
        job.target.discard();
    }
    job.target.abandon(progress.lan_bytes + progress.origin_bytes > 0);
    job.ticket.settle(Err(cause));
    job.host.events.push(match error {
        Error::Partial { .. } => Event::Partial { download, error },
        _ => Event::Failed { download, error },
    });
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.settle(Err(Error::Other("the download's task has failed".into()).into()));
        self.0.release();
    }
}
