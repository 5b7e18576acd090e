//! A confirmed candidate's last steps: to its user, to its group, into the cache and into the state folder.

use std::sync::Arc;
use std::time::Duration;

use async_io::Timer;
use futures_lite::future;
use lanfirst_core::Id;
use lanfirst_core::inquiry::MAX_OBJECT;
use lanfirst_core::node::{Progress, Source, TransferId};
use lanfirst_core::torrent::Info;

use super::candidate::{Candidate, Provenance, Running};
use super::handle::Waiting;
use super::job::{Job, Output};
use super::placing;
use super::updating::Placed;
use crate::cache::{OWN, Record};
use crate::disk::{self, RelativePath, Skipped};
use crate::engine::Audience;
use crate::error::Error;
use crate::event::Event;
use crate::host::Host;
use crate::library::Offer;
use crate::outcome::Done;
use crate::state::Holding;
use crate::turns::Note;

/// Members that have asked this lately may be about to ask again.
const LULL: Duration = Duration::from_millis(300);
const MAX_LULL_WAIT: Duration = Duration::from_secs(30);

/// What goes on serving a result that does not stay. Dropping it ends that.
pub(super) struct Afterlife {
    host: Arc<Host>,
    running: Option<Running>,
    offered: Vec<TransferId>,
}

/// Makes the candidate the result, and tells the user.
pub(super) async fn complete(job: &Arc<Job>, candidate: Candidate) -> Result<Afterlife, Error> {
    let audience = audience(job, &candidate);
    let mut afterlife = Afterlife { host: job.host.clone(), running: None, offered: Vec::new() };
    job.ticket.set_progress(candidate.progress.clone());
    job.ticket.set_waiting(Waiting::Disk);
    let (mut candidate, placed) = placing::place(job, candidate, audience).await?;
    let (mut offers, mut done) = (candidate.offers(audience), describe(job, &candidate, placed));
    if let Provenance::Node(running) = std::mem::replace(&mut candidate.provenance, Provenance::Plain) {
        afterlife.running = Some(running);
    }
    let keeping = || keep(job, &candidate, audience);
    let is_in_cache_alone = if let Output::Reader(outlet) = &job.output {
        job.ticket.set_waiting(Waiting::Reader);
        let offering = async { (keeping().await, job.turn.end()).0 };
        let (is_kept, given) = future::zip(offering, outlet.finish(&candidate.store, candidate.sha256)).await;
        done.is_offered = given.map(|()| is_kept && audience != Audience::Nobody)?;
        true
    } else {
        done.is_offered = !offers.is_empty() && (audience != Audience::Nobody || job.plan.fetch.swarm.is_some());
        job.plan.is_one_of_many && job.plan.keeps && done.bytes <= MAX_OBJECT as u64 && keeping().await
    };
    if is_in_cache_alone {
        offers.clear();
    }
    match if done.is_offered { afterlife.serve(job, &offers) } else { Ok(()) } {
        Ok(()) | Err(Error::Cancelled) => {}
        Err(error) => job.host.events.warn(format_args!("the download is in place, but not served: {error}")),
    }
    job.turn.end();
    announce(job, &done);
    if !is_in_cache_alone {
        keeping().await;
    }
    // After the offers, so that a `serve` in this process finds them served.
    record(job, &offers, &done).await;
    job.with_target(|target| target.tidy()).await;
    Ok(afterlife)
}

pub(super) fn announce(job: &Job, done: &Done) {
    job.ticket.settle(Ok(done.clone()));
    if let Output::Reader(outlet) = &job.output {
        outlet.close();
    }
    job.host.events.push(Event::Complete { download: job.ticket.id(), done: done.clone() });
}

pub(super) async fn record(job: &Job, offers: &[Offer], done: &Done) {
    let with_source = |holding| Holding { source: job.plan.shown_url.clone(), ..holding };
    let has_origin = job.plan.name().is_some() || job.plan.fetch.origin;
    let note = Note {
        holdings: offers.iter().filter_map(Offer::holding).map(with_source).collect(),
        lan_bytes: done.lan_bytes,
        origin_bytes: done.origin_bytes,
        spared: done.sources.iter().copied().filter(|(source, _)| has_origin && *source != Source::Origin).collect(),
    };
    job.host.turns.record(note).await;
}

pub(super) fn describe_progress(job: &Job, progress: Progress) -> Done {
    let Progress { lan_bytes, origin_bytes, reused_bytes, sources, length, .. } = progress;
    Done {
        path: job.target().map(|target| dunce::simplified(target.path()).into()).unwrap_or_default(),
        bytes: length.unwrap_or(origin_bytes),
        lan_bytes,
        origin_bytes,
        reused_bytes,
        sources,
        origin_reason: None,
        possibly_stale: None,
        skipped: Vec::new(),
        excluded: 0,
        kept: Vec::new(),
        changes: 0,
        is_offered: false,
        is_private: !job.plan.fetch.groups.is_empty() && job.plan.url.as_ref().is_some_and(|url| url.wants_consent()),
    }
}

fn describe(job: &Job, candidate: &Candidate, placed: Placed) -> Done {
    let part = job.part.get();
    let torrent = part.map(|part| &part.content).or(candidate.content.as_ref());
    let info = torrent.and_then(|torrent| Info::parse(torrent.info()?).ok());
    let omitted =
        info.into_iter().flat_map(Info::omissions).map(|(path, why)| (RelativePath::from_components(path), why));
    let omitted = omitted.filter(|(path, _)| part.is_none_or(|part| part.covers(path)));
    let omitted = omitted.map(|(path, why)| Skipped::new(&path, why.reason()));
    let skipped = omitted.chain(candidate.store.manifest().unmade_links()).chain(placed.skipped);
    Done {
        skipped: skipped.map(|skipped| (skipped.path, skipped.reason)).collect(),
        excluded: info.map_or(0, Info::excluded),
        kept: placed.kept,
        changes: placed.changes,
        origin_reason: candidate.origin_reason.filter(|_| candidate.progress.origin_bytes > 0),
        possibly_stale: candidate.possibly_stale,
        ..describe_progress(job, candidate.progress.clone())
    }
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

/// Puts a copy in the cache, if one is wanted and the content is not private. Says whether one is there now.
async fn keep(job: &Arc<Job>, candidate: &Candidate, audience: Audience) -> bool {
    let is_public = job.plan.url.as_ref().is_some_and(|url| url.may_be_shared() == Some(true));
    let group = match audience {
        Audience::Group(group) => Some(group),
        _ => is_public.then_some(OWN),
    };
    let (store, sha256) = (candidate.store.clone(), candidate.sha256);
    let is_wanted = job.plan.keeps && !store.manifest().is_folder && group != candidate.cached_for;
    let Some((group, content)) = group.zip(candidate.content.clone()).filter(|_| is_wanted) else {
        return candidate.cached_for.is_some();
    };
    let add = move |job: &Job| {
        let (cache, cancel) = (job.host.state.cache(), job.host.engine.lifecycle.stop_flag());
        let sha256 = sha256.map_or_else(|| disk::sha256(&store, cancel), Ok)?;
        let file = Offer::content_of_file(&store, Id::of_sha256(&sha256), Some(&content), cancel)?;
        let more: Vec<Id> = job.plan.digests.iter().filter_map(|digest| digest.key()).collect();
        cache.add(group, &Record::new(sha256, &file, &content), &more, &store, job.host.config.keep_free, cancel)
    };
    job.blocking(add).await.inspect_err(|error| log::info!("the download is not cached: {error}")).is_ok()
}

impl Afterlife {
    /// Completes when no neighbour is taking anything any more.
    pub(super) async fn quiet(&self) {
        if let Some(running) = &self.running {
            running.quiet().await;
        }
        for _ in 0..MAX_LULL_WAIT.div_duration_f32(LULL) as u32 {
            let Some(left) = self.host.engine.since_asked().and_then(|since| LULL.checked_sub(since)) else { return };
            Timer::after(left).await;
        }
    }

    fn serve(&mut self, job: &Job, offers: &[Offer]) -> Result<(), Error> {
        let (library, [first, others @ ..]) = (&job.host.library, offers) else { return Ok(()) };
        let stays = job.plan.stays || job.host.keeper.is_serving();
        let transfer = match &mut self.running {
            Some(_) if !stays => return Ok(()),
            Some(running) => {
                running.keep();
                library.adopt(running.id(), first, job.plan.fetch.swarm.clone());
                running.id()
            }
            None => library.offer(first, job.plan.fetch.swarm.clone().filter(|_| stays))?,
        };
        let others: Result<Vec<_>, _> = others.iter().map(|offer| library.offer(offer, None)).collect();
        if stays {
            library.digest_later(transfer);
        } else {
            self.offered = [transfer].into_iter().chain(others.iter().flatten().copied()).collect();
        }
        others.map(drop)
    }
}

impl Drop for Afterlife {
    fn drop(&mut self) {
        self.offered.iter().for_each(|transfer| self.host.library.remove(*transfer));
    }
}
