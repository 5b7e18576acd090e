//! Downloading in one go, without the node, a file whose origin states no length or no version.

use std::sync::Arc;

use futures_lite::future;
use lanfirst_core::node::{OriginReason, Progress, Source};
use lanfirst_core::origin::Algorithm;

use super::candidate::{Candidate, Provenance};
use super::handle::Waiting;
use super::job::Job;
use super::outlet::{HELD_BACK, Outlet};
use super::result;
use super::url_origin::UrlOrigin;
use crate::compare::Evidence;
use crate::disk::Digester;
use crate::error::{Cause, Error};
use crate::http::{self, Flow};
use crate::library::Offer;
use crate::outcome::Done;

pub(super) async fn download(job: &Arc<Job>, url: &UrlOrigin) -> Result<Candidate, Cause> {
    job.ticket.set_waiting(Waiting::Origin);
    let (mut transfer, length) = url.whole().await?;
    let mut file = job.blocking(move |job| job.target().ok_or(Error::Cancelled)?.stream(length)).await?;
    let (mut progress, mut buffer) = (Progress::default(), Vec::new());
    progress.length = length;
    while let Some(flow) = transfer.next().await? {
        let Flow::Data { bytes, .. } = flow else { continue };
        bytes.clone_into(&mut buffer);
        let append = move || file.append(&buffer).map(|()| (file, buffer));
        (file, buffer) = job.host.engine.workers.run_short(append).await?;
        count(job, &mut progress, buffer.len());
    }
    url.end_whole();

    // Now that its length is known it may be a version after all, which neighbours can ask for.
    let version = url.version(Some(progress.origin_bytes));
    let name = move |job: &Job| {
        let store = job.target().ok_or(Error::Cancelled)?.end_stream(file)?;
        let id = job.plan.content_id().or(version.map(|(_, version)| version.content));
        let mut content =
            id.map(|id| Offer::content_of_file(&store, id, None, job.ticket.cancel_flag())).transpose()?;
        content.iter_mut().for_each(|content| content.version = version);
        Ok::<_, Error>(Candidate::new(store, content, Provenance::Plain, progress))
    };
    Ok(Candidate { origin_reason: Some(OriginReason::Unversioned), ..job.blocking(name).await? })
}

/// Gives the file to its reader without storing it, and ends the download. The origin goes at the reader's pace.
pub(super) async fn pass_on(job: &Arc<Job>, url: &UrlOrigin, outlet: &Outlet) -> Result<(), Cause> {
    if !outlet.is_untouched() {
        return Err(http::Error::Changed.into());
    }
    job.ticket.set_waiting(Waiting::Origin);
    let (mut transfer, length) = url.whole().await?;
    let evidence = || Evidence { from_user: job.plan.digests.clone(), ..url.evidence_for_its_own() };
    let mut algorithms = evidence().algorithms();
    algorithms.retain(|algorithm| *algorithm != Algorithm::GitBlob || length.is_some());
    let (mut digester, mut progress, mut held) =
        (Digester::new(&algorithms, length.unwrap_or(0)), Progress::default(), Vec::new());
    // With nothing to check at the end, nothing is held back.
    let kept = if algorithms.is_empty() { 0 } else { HELD_BACK as usize };
    progress.length = length;
    while let Some(flow) = transfer.next().await? {
        let Flow::Data { bytes, .. } = flow else { continue };
        digester.update(bytes);
        count(job, &mut progress, bytes.len());
        held.extend_from_slice(bytes);
        let last = held.split_off(held.len().saturating_sub(kept));
        job.ticket.set_waiting(Waiting::Reader);
        outlet.pass(std::mem::replace(&mut held, last)).await?;
        job.ticket.set_waiting(Waiting::Origin);
        future::yield_now().await;
    }
    url.end_whole();
    evidence().mismatch(&digester.finish()).map_or(Ok(()), |mismatch| Err(Cause::Mismatch(mismatch)))?;
    outlet.pass(held).await?;
    progress.length = Some(progress.origin_bytes);
    let done = Done { origin_reason: Some(OriginReason::Unversioned), ..result::describe_progress(job, progress) };
    result::announce(job, &done);
    result::record(job, &[], &done).await;
    Ok(())
}

fn count(job: &Job, progress: &mut Progress, bytes: usize) {
    progress.origin_bytes += bytes as u64;
    progress.sources = vec![(Source::Origin, progress.origin_bytes)];
    job.ticket.set_progress(progress.clone());
}
