//! The course of a download: take stock, get a candidate, confirm it, and make it the result.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_io::Timer;
use futures_lite::{FutureExt, future};
use lanfirst_core::kad::Version;
use lanfirst_core::node::Progress;

use super::attempt::{Attempt, Reliance};
use super::candidate::Candidate;
use super::copies::{Copies, OwnCopy, version_of};
use super::destination::Destination;
use super::handle::{Download, Ticket, Waiting};
use super::job::{Job, Output};
use super::outlet::Outlet;
use super::plan::Plan;
use super::reader::Reader;
use super::request::Get;
use super::shortcut::Shortcut;
use super::stock::Stock;
use super::target::Target;
use super::turn::Turn;
use super::{plain, result};
use crate::compare::{Difference, Evidence};
use crate::engine::Busy;
use crate::error::{Cause, Error, bad_argument};
use crate::event::Event;
use crate::host::Host;
use crate::sync::{after, sleep_until};

/// How often progress is reported.
const TICK: Duration = Duration::from_millis(250);
/// The chunks that wait for a reader in memory.
const READ_AHEAD: usize = 4;

/// Sees to it that nobody is left waiting, even after a panic.
struct Guard(Arc<Ticket>, #[expect(dead_code, reason = "a stop waits until it is dropped")] Busy);

pub(crate) fn start(host: &Arc<Host>, get: Get) -> Result<Download, Error> {
    spawn(host, &get, |plan| {
        let destination = Destination::new(get.output.as_deref())?;
        if get.is_url() && plan.file_name.is_none() && !matches!(destination, Destination::Exact(_)) {
            return Err(bad_argument("the URL does not end in a file name; name the output"));
        }
        Ok(Output::Path(Target::new(destination, &get, host.config.keep_free, host.records.clone())))
    })
}

pub(crate) fn open(host: &Arc<Host>, get: Get) -> Result<Reader, Error> {
    let (sender, chunks) = async_channel::bounded(READ_AHEAD);
    let download = spawn(host, &get, |plan| {
        plan.fetch.in_order = true;
        plan.keeps = true;
        Ok(Output::Reader(Outlet::new(host.engine.clone(), sender)))
    });
    Ok(Reader::new(chunks, download?))
}

fn spawn(
    host: &Arc<Host>,
    get: &Get,
    output: impl FnOnce(&mut Plan) -> Result<Output, Error>,
) -> Result<Download, Error> {
    let ticket = Arc::new(Ticket::new(host.engine.clone()));
    let guard = Guard(ticket.clone(), host.engine.lifecycle.busy());
    if host.engine.lifecycle.is_stopping() {
        return Err(Error::Cancelled);
    }
    let mut plan = Plan::new(host, get)?;
    let (output, turn, linger) = (output(&mut plan)?, Turn::new(host.engine.clone()), get.linger);
    let (part, has_borrowed) = (OnceLock::new(), false.into());
    let job = Arc::new(Job { host: host.clone(), plan, output, part, turn, ticket: ticket.clone(), has_borrowed });
    let task = async move {
        // A finished download keeps nothing but what serves it, however long that lasts.
        let afterlife = Box::pin(run(&job)).await.filter(|_| !linger.is_zero());
        let lifecycle = job.host.engine.lifecycle.clone();
        drop((job, guard));
        if afterlife.is_some() {
            lifecycle.stopping().or(sleep_until(after(linger))).await;
        }
    };
    host.tasks.spawn(task).detach();
    Ok(Download(ticket))
}

async fn run(job: &Arc<Job>) -> Option<result::Afterlife> {
    let mut outcome = obtain_and_complete(job).await;
    let is_of_disk = |cause: &Cause| matches!(Error::from(cause.clone()), Error::FileSystem(_));
    if outcome.as_ref().is_err_and(is_of_disk) && job.has_borrowed.load(Ordering::Relaxed) {
        job.with_target(Target::discard).await;
        outcome = Box::pin(obtain_and_complete(job)).await;
    }
    job.turn.end();
    match outcome {
        Ok(afterlife) => {
            let afterlife = afterlife?;
            interrupted(job).or(afterlife.quiet()).await;
            Some(afterlife)
        }
        Err(cause) => {
            job.blocking(|job| fail(job, cause)).await;
            None
        }
    }
}

async fn interrupted(job: &Job) {
    job.ticket.cancelled().or(job.host.engine.lifecycle.stopping()).await;
}

async fn obtain_and_complete(job: &Arc<Job>) -> Result<Option<result::Afterlife>, Cause> {
    let cancellation = async {
        interrupted(job).await;
        job.ticket.cancel();
        Err(Error::Cancelled.into())
    };
    let giving = async {
        let Output::Reader(outlet) = &job.output else { return future::pending().await };
        Err(outlet.follow(job.plan.url.as_ref()).await.into())
    };
    // A reader that does not read would keep the last steps from ending.
    let closing = async {
        interrupted(job).await;
        close_outlet(job);
        future::pending().await
    };
    // The last steps are never dropped half-way, so that a file that gets its name is reported as done.
    let Some(candidate) = cancellation.or(obtain(job)).or(giving).or(report_progress(job)).await? else {
        return Ok(None);
    };
    Ok(Some(result::complete(job, candidate).or(closing).await?))
}

/// Gives a candidate that agrees with all that the user and the origin say. `None` means that the content has gone
/// straight to its reader, and the download is over.
async fn obtain(job: &Arc<Job>) -> Result<Option<Candidate>, Cause> {
    let _turn = if job.plan.name().is_some() { Some(job.host.turns.fetching().await) } else { None };
    job.ticket.set_waiting(Waiting::Disk);
    let (stock, pinned_copy) = job.blocking(Stock::take).await?;
    let (stock, mut reliance, mut at_hand) = (Arc::new(stock), Reliance::Version, None);
    if let Some(copy) = pinned_copy {
        match confirm_pinned_copy(job, &stock.copies, copy).await? {
            Some(candidate) => return Ok(Some(candidate)),
            None => reliance = Reliance::Origin,
        }
    } else if job.plan.name().is_some() {
        let mut shortcut = Shortcut::new(job);
        match shortcut.run(&stock).await? {
            Some(candidate) if candidate.is_own() => return Ok(Some(candidate)),
            None if shortcut.insists() && job.plan.pin().is_none() => reliance = Reliance::Samples,
            candidate => at_hand = candidate,
        }
    }
    loop {
        let candidate = if at_hand.is_some() { at_hand.take() } else { fetch(job, &stock, reliance).await? };
        let Some(candidate) = candidate else { return Ok(None) };
        let is_final = candidate.is_from_origin() || job.plan.url.is_none();
        let held = candidate.content.as_ref().filter(|_| job.plan.pin().is_none()).map(version_of);
        match find_difference(job, &candidate, held.as_slice()).await? {
            None => return Ok(Some(Candidate { sha256: candidate.sha256.or(job.plan.pin()), ..candidate })),
            Some(Difference::Digest(mismatch)) if is_final => return Err(Cause::Mismatch(mismatch)),
            Some(Difference::Bytes) if is_final => return Err(Error::WrongHash.into()),
            Some(_) => job.host.events.warn("the copy at hand differs from what the origin has, and is not used"),
        }
        let was_staged = !candidate.is_own();
        drop(candidate);
        if was_staged {
            job.with_target(Target::discard).await;
        }
        reliance = if reliance == Reliance::Version && job.plan.pin().is_none() {
            Reliance::Samples
        } else {
            Reliance::Origin
        };
    }
}

/// `None` if the URL now has other bytes, or may have.
async fn confirm_pinned_copy(job: &Arc<Job>, copies: &Copies, copy: OwnCopy) -> Result<Option<Candidate>, Cause> {
    let path = copy.store.root();
    let recorded = copies.versions(Some(&path), job.plan.content_id());
    let mut candidate = Candidate { sha256: job.plan.pin(), ..Candidate::own(job, copy) };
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

async fn fetch(job: &Arc<Job>, stock: &Arc<Stock>, reliance: Reliance) -> Result<Option<Candidate>, Cause> {
    match (Attempt::start(job, stock, reliance)?.run().await?, &job.plan.url, &job.output) {
        (Some(candidate), ..) => Ok(Some(candidate)),
        (None, None, _) => Err(Error::Other("the download has no origin".into()).into()),
        (None, Some(url), Output::Reader(outlet)) => plain::pass_on(job, url, outlet).await.map(|()| None),
        (None, _, Output::Path(target))
            if !stock.may_be_same && job.blocking(|job| job.target().is_some_and(Target::is_taken)).await =>
        {
            Err(target.taken().into())
        }
        (None, Some(url), _) => plain::download(job, url).await.map(Some),
    }
}

async fn find_difference(job: &Arc<Job>, candidate: &Candidate, held: &[Version]) -> Result<Option<Difference>, Cause> {
    let store = candidate.store.clone();
    job.ticket.set_waiting(Waiting::Origin);
    let evidence = match &job.plan.url {
        Some(url) if candidate.is_from_origin() => url.evidence_for_its_own(),
        Some(url) if !(job.plan.trusts_digest && job.plan.has_exact_digest()) => url.evidence_for_copy(held).await?,
        _ => Evidence::default(),
    };
    let evidence = Evidence { from_user: job.plan.digests.clone(), known_sha256: candidate.sha256, ..evidence };
    job.ticket.set_waiting(Waiting::Disk);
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
            job.with_target(Target::note_partial).await;
        }
    }
}

fn fail(job: &Job, mut cause: Cause) {
    let (download, progress) = (job.ticket.id(), job.ticket.progress());
    match (job.target(), cause.clone()) {
        (Some(target), _) => {
            if Error::from(cause.clone()) == Error::WrongHash {
                target.discard();
            }
            target.abandon(progress.lan_bytes + progress.origin_bytes > 0);
        }
        // What went to a reader cannot be resumed.
        (None, Cause::Partial { cause: reason, .. }) => cause = *reason,
        (None, _) => {}
    }
    let error = Error::from(cause.clone());
    job.ticket.settle(Err(cause));
    close_outlet(job);
    job.host.events.push(match error {
        Error::Partial { .. } => Event::Partial { download, error },
        _ => Event::Failed { download, error },
    });
}

fn close_outlet(job: &Job) {
    if let Output::Reader(outlet) = &job.output {
        outlet.close();
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.settle(Err(Error::Other("the download's task has failed".into()).into()));
        self.0.release();
    }
}
