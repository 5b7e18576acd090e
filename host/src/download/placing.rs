//! Putting a confirmed candidate in its target's place.

use std::sync::Arc;

use lanfirst_core::Id;
use lanfirst_core::inquiry::MAX_OBJECT;
use lanfirst_core::origin::Digest;

use super::candidate::{Candidate, Provenance};
use super::job::Job;
use super::target::Target;
use super::updating::{self, Placed};
use crate::compare::Evidence;
use crate::disk::{self, Store, Syncing};
use crate::engine::Audience;
use crate::error::Error;
use crate::state::{Receipt, Receipts};

/// Small files that end together share their syncs, which would otherwise take longer than the downloads.
pub(super) async fn place(
    job: &Arc<Job>,
    mut candidate: Candidate,
    audience: Audience,
) -> Result<(Candidate, Placed), Error> {
    let Some(target) = job.target() else { return Ok((candidate, Placed::default())) };
    let stage_or_update = move |job: &Job, target: &Target| {
        let earlier = target.is_updated().then(|| updating::earlier(job, target));
        stage(job, target, &mut candidate, audience)?;
        let updated = earlier.map(|earlier| updating::update(job, target, &candidate, &earlier)).transpose()?;
        Ok((candidate, updated))
    };
    let candidate = match on_target(job, stage_or_update).await? {
        (candidate, Some(updated)) => return Ok((candidate, updated)),
        (candidate, None) => candidate,
    };
    let (part, manifest) = (candidate.store.root(), candidate.store.manifest());
    let skipped = match target.path().parent().filter(|_| !manifest.is_folder && manifest.length() <= MAX_OBJECT as u64)
    {
        _ if part == target.path() => Vec::new(),
        Some(folder) => {
            let synced = job.host.turns.sync(folder, part).await;
            // The kernel reports a lost write once, and goes on showing the bytes from its cache.
            let finish = move |_: &Job, target: &Target| {
                synced.inspect_err(|_| target.discard()).and_then(|()| target.finish(Syncing::ByCaller, None))
            };
            on_target(job, finish).await?;
            job.host.turns.sync(folder, folder.into()).await?;
            Vec::new()
        }
        None => on_target(job, |_, target| target.finish(Syncing::Here, None)).await?,
    };
    let placed = Placed { skipped, ..Placed::default() };
    if job.plan.name().is_some() && !target.wants_update() {
        return Ok((candidate, placed));
    }
    let record = move |job: &Job, target: &Target| {
        updating::record(job, target, &candidate);
        Ok((candidate, placed))
    };
    on_target(job, record).await
}

async fn on_target<T: Send + 'static>(
    job: &Arc<Job>,
    work: impl FnOnce(&Job, &Target) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    job.blocking(|job| work(job, job.target().ok_or(Error::Cancelled)?)).await
}

/// Leaves the candidate at the target, or else in the staging folder.
fn stage(job: &Job, target: &Target, candidate: &mut Candidate, audience: Audience) -> Result<(), Error> {
    let (source, cancel) = (candidate.store.clone(), job.ticket.cancel_flag());
    if source.root() == target.path() {
        // The run that put it there may have been killed before it had tidied up.
        job.host.records.state.sweep();
        candidate.content.iter().for_each(|content| target.discard_if_staged(content.id()));
    } else if target.is_taken() {
        candidate.store = same_at_target(job, target, &source)?.ok_or_else(|| target.taken())?;
        // The node's transfer reads from the staging folder.
        candidate.provenance = Provenance::Own(None);
        target.discard();
    } else if source.is_loose() {
        let mut file = target.stream(Some(source.manifest().length()))?;
        source.visit(0..source.manifest().length(), cancel, |_, bytes| file.append(bytes))?;
        candidate.store = target.end_stream(file)?;
    } else if let Some(content) = candidate.content.as_ref().filter(|_| candidate.is_own()) {
        candidate.store = target.prepare(content, source.manifest().clone(), None, None)?.store;
        source.visit(0..content.layout().length(), cancel, |offset, bytes| candidate.store.write(offset, bytes))?;
        source.check()?;
    }
    // Before the name appears, so that a rerun knows its own file whenever this run is killed.
    leave_receipts(job, target, candidate, audience);
    Ok(())
}

/// The target, if it has just what is staged.
fn same_at_target(job: &Job, target: &Target, staged: &Store) -> Result<Option<Arc<Store>>, Error> {
    let Some(found) = Store::find(target.path(), staged.manifest().clone()) else { return Ok(None) };
    let cancel = job.ticket.cancel_flag();
    let evidence = Evidence { from_user: vec![Digest::sha256(disk::sha256(staged, cancel)?)], ..Evidence::default() };
    Ok(evidence.compare(&found, cancel)?.is_none().then(|| found.into()))
}

fn leave_receipts(job: &Job, target: &Target, candidate: &Candidate, audience: Audience) {
    let (path, manifest) = (target.path(), candidate.store.manifest());
    let unnamed = Receipt {
        path: path.into(),
        group: Id::default(),
        content: Id::default(),
        length: manifest.length(),
        hashes: Vec::new(),
    };
    let mut receipts = Vec::new();
    for offer in candidate.offers(audience) {
        let source = job.plan.name().filter(|_| !offer.by_sha256).unwrap_or(offer.content.id());
        receipts.push((source, Receipt { path: path.into(), ..offer.receipt().1 }));
    }
    if manifest.is_folder {
        receipts.push((Receipts::source_of_folder(path, &manifest.name), unnamed));
    } else if let Some(name) = job.plan.name().filter(|name| receipts.iter().all(|(source, _)| source != name)) {
        receipts.push((name, unnamed));
    }
    job.host.records.write(|state| receipts.into_iter().try_for_each(|(source, it)| state.receipts.add(source, it)));
}
