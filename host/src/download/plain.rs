//! Downloading in one go, without the node, a file whose origin states no length or no version.

use std::sync::Arc;

use lanfirst_core::node::{OriginReason, Progress, Source};

use super::candidate::{Candidate, Provenance};
use super::job::Job;
use super::url_origin::UrlOrigin;
use crate::error::{Cause, Error};
use crate::http::Flow;
use crate::library::Offer;

pub(super) async fn download(job: &Arc<Job>, url: &UrlOrigin) -> Result<Candidate, Cause> {
    let (mut transfer, length) = url.whole().await?;
    let mut file = job.blocking(move |job| job.target.stream(length)).await?;
    let (mut progress, mut buffer) = (Progress::default(), Vec::new());
    progress.length = length;
    while let Some(flow) = transfer.next().await? {
        let Flow::Data { bytes, .. } = flow else { continue };
        bytes.clone_into(&mut buffer);
        let append = move || file.append(&buffer).map(|()| (file, buffer));
        (file, buffer) = job.host.engine.workers.run_short(append).await?;
        progress.origin_bytes += buffer.len() as u64;
        progress.sources = vec![(Source::Origin, progress.origin_bytes)];
        job.ticket.set_progress(progress.clone());
    }
    url.end_whole();

    // Now that its length is known it may be a version after all, which neighbours can ask for.
    let version = url.version(Some(progress.origin_bytes));
    let name = move |job: &Job| {
        let store = job.target.end_stream(file)?;
        let id = job.plan.content_id().or(version.map(|(_, version)| version.content));
        let mut content =
            id.map(|id| Offer::content_of_file(&store, id, None, job.ticket.cancel_flag())).transpose()?;
        content.iter_mut().for_each(|content| content.version = version);
        Ok::<_, Error>(Candidate::new(store, content, Provenance::Plain, progress))
    };
    Ok(Candidate { origin_reason: Some(OriginReason::Unversioned), ..job.blocking(name).await? })
}
