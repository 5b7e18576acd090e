//! A confirmed candidate's last steps: into its place, to its group, and into the state folder. They block.

use std::sync::Arc;

use lanfirst_core::Id;
use lanfirst_core::node::{Content, Progress};
use lanfirst_core::origin::Digest;

use super::candidate::{Candidate, Provenance, Running};
use super::job::Job;
use crate::compare::Evidence;
use crate::disk::{self, Store};
use crate::engine::Audience;
use crate::error::Error;
use crate::event::Event;
use crate::library::Offer;
use crate::outcome::Done;
use crate::state::{Receipt, Receipts};

/// Makes the candidate the result, and tells the user. Gives its transfer, from which neighbours may still be taking.
pub(super) fn complete(job: &Job, mut candidate: Candidate) -> Result<Option<Running>, Error> {
    let audience = audience(job, &candidate);
    place(job, &mut candidate, audience)?;
    let offers = offers(job, &candidate, audience);
    let is_offered = !offers.is_empty() && (audience != Audience::Nobody || job.plan.fetch.swarm.is_some());
    let done = describe(job, &candidate, is_offered);
    let mut running = if let Provenance::Node(running) = candidate.provenance { Some(running) } else { None };
    if is_offered && (job.plan.stays || job.host.keeper.is_serving()) {
        match serve(job, &offers, running.as_mut()) {
            Ok(()) | Err(Error::Cancelled) => {}
            Err(error) => job.host.events.warn(format_args!("the download is in place, but not served: {error}")),
        }
    }
    job.ticket.set_progress(candidate.progress);
    job.ticket.settle(Ok(done.clone()));
    job.host.events.push(Event::Complete { download: job.ticket.id(), done: done.clone() });

    // After the offers, so that a `serve` in this process finds them served.
    offers.iter().for_each(|offer| job.host.library.record(offer));
    if done.lan_bytes + done.origin_bytes > 0 {
        job.host.records.write(|state| state.totals.add(done.lan_bytes, done.origin_bytes));
    }
    job.target.tidy();
    Ok(running)
}

fn audience(job: &Job, candidate: &Candidate) -> Audience {
    let may_be_shared = job.plan.url.as_ref().and_then(|url| url.may_be_shared());
    let group = match (&candidate.provenance, may_be_shared) {
        _ if job.plan.audience != Audience::Nobody => return job.plan.audience,
        (Provenance::Node(running), _) => running.group(),
        (_, Some(true)) => job.plan.fetch.groups.first().copied(),
        (Provenance::Own(group), None) => group.filter(|group| job.plan.fetch.groups.contains(group)),
        _ => None,
    };
    group.map_or(Audience::Nobody, Audience::Group)
}

fn place(job: &Job, candidate: &mut Candidate, audience: Audience) -> Result<(), Error> {
    let (target, cancel) = (&job.target, job.ticket.cancel_flag());
    if candidate.store.root() == target.path() {
        // The run that put it there may have been killed before it had tidied up.
        job.host.records.state.sweep();
        candidate.content.iter().for_each(|content| target.discard_if_staged(content.id()));
    } else if target.is_taken() {
        candidate.store = same_at_target(job, &candidate.store)?.ok_or_else(|| target.taken())?;
        // The node's transfer reads from the staging folder.
        candidate.provenance = Provenance::Own(None);
        target.discard();
    } else if let Some(content) = candidate.content.as_ref().filter(|_| candidate.is_own()) {
        let (source, layout) = (candidate.store.clone(), content.layout());
        candidate.store = target.prepare(content.id(), source.manifest().clone(), layout)?.store;
        source.visit(0..layout.length(), cancel, |offset, bytes| candidate.store.write(offset, bytes))?;
        source.check()?;
    }
    // Before the name appears, so that a rerun knows its own file whenever this run is killed.
    leave_receipts(job, candidate, audience);
    if candidate.store.root() == target.path() { Ok(()) } else { target.finish() }
}

/// The target, if it has just what is staged.
fn same_at_target(job: &Job, staged: &Store) -> Result<Option<Arc<Store>>, Error> {
    let Some(found) = Store::find(job.target.path(), staged.manifest().clone()) else { return Ok(None) };
    let cancel = job.ticket.cancel_flag();
    let evidence = Evidence { from_user: vec![Digest::sha256(disk::sha256(staged, cancel)?)], ..Evidence::default() };
    Ok(evidence.compare(&found, cancel)?.is_none().then(|| found.into()))
}

fn leave_receipts(job: &Job, candidate: &Candidate, audience: Audience) {
    let (path, manifest) = (job.target.path(), candidate.store.manifest());
    let unnamed = Receipt {
        path: path.into(),
        group: Id::default(),
        content: Id::default(),
        length: manifest.length(),
        hashes: Vec::new(),
    };
    let mut receipts = Vec::new();
    for offer in offers(job, candidate, audience) {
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

/// The content under each of its IDs. A pinned file that is known to be its URL's version has two.
fn offers(job: &Job, candidate: &Candidate, audience: Audience) -> Vec<Offer> {
    let Some(mut content) = candidate.content.clone() else { return Vec::new() };
    let (store, by_sha256) = (&candidate.store, job.plan.pin().is_some());
    let as_version = content.version.take_if(|_| by_sha256).and_then(|(name, version)| {
        let mut content = Content::file(version.content, version.length, content.hashes().as_flattened().to_vec())?;
        content.version = Some((name, version));
        Some(Offer { content, store: store.clone(), audience, by_sha256: false })
    });
    [Offer { content, store: store.clone(), audience, by_sha256 }].into_iter().chain(as_version).collect()
}

fn serve(job: &Job, offers: &[Offer], running: Option<&mut Running>) -> Result<(), Error> {
    let (library, [first, others @ ..]) = (&job.host.library, offers) else { return Ok(()) };
    let transfer = match running {
        Some(running) => {
            running.keep();
            library.adopt(running.id(), first);
            running.id()
        }
        None => library.offer(first, job.plan.fetch.swarm.clone())?,
    };
    library.digest_later(transfer);
    others.iter().try_for_each(|offer| library.offer(offer, None).map(drop))
}

fn describe(job: &Job, candidate: &Candidate, is_offered: bool) -> Done {
    let Progress { lan_bytes, origin_bytes, reused_bytes, .. } = candidate.progress;
    Done {
        path: dunce::simplified(&candidate.store.root()).into(),
        bytes: candidate.store.manifest().length(),
        lan_bytes,
        origin_bytes,
        reused_bytes,
        sources: candidate.progress.sources.clone(),
        origin_reason: candidate.origin_reason.filter(|_| origin_bytes > 0),
        possibly_stale: candidate.possibly_stale,
        is_offered,
        is_private: !job.plan.fetch.groups.is_empty() && job.plan.url.as_ref().is_some_and(|url| url.wants_consent()),
    }
}
