//! Getting a URL's file without a transfer: from the cache, with a member's answer, or from the origin if it is small.

use std::sync::Arc;

use lanfirst_core::Id;
use lanfirst_core::inquiry::MAX_OBJECT;
use lanfirst_core::kad::Version;
use lanfirst_core::node::{Answer, Content, Inquiry, OriginReason, Progress, Source};

use super::candidate::{Candidate, Provenance};
use super::handle::Waiting;
use super::job::{Job, Output};
use super::outlet::{HELD_BACK, Outlet};
use super::stock::Stock;
use super::url_origin::UrlOrigin;
use crate::cache::OWN;
use crate::compare::Evidence;
use crate::disk::{self, Loose, Store};
use crate::error::{Cause, Error};
use crate::event::Event;
use crate::http::{self, Flow};
use crate::library::Offer;

/// A first answer may be of an old version, and a second may have the current version's ID and other bytes.
const ROUNDS: usize = 3;
/// To hash more than this before the first byte could outlast a reader's patience.
const CHECKED_AHEAD: u64 = 16 << 20;

pub(super) struct Shortcut<'a> {
    job: &'a Arc<Job>,
    /// Whether a copy of the origin's version has had other bytes, so that the second validator counts.
    insists: bool,
    has_refused_member: bool,
}

/// A whole file that is yet to be compared with the digests and the origin.
struct Copy {
    store: Arc<Store>,
    sha256: Option<[u8; 32]>,
    /// Its pieces, if they have been hashed before.
    pieces: Option<Content>,
    /// Which version of this URL it is said to be.
    version: Option<Version>,
    group: Option<Id>,
    /// `None` stands for the cache.
    source: Option<Source>,
}

impl<'a> Shortcut<'a> {
    pub(super) fn new(job: &'a Arc<Job>) -> Self {
        Self { job, insists: false, has_refused_member: false }
    }

    pub(super) fn insists(&self) -> bool {
        self.insists
    }

    /// `None` means that it takes a transfer. Only a candidate from the origin is still to be checked.
    pub(super) async fn run(&mut self, stock: &Arc<Stock>) -> Result<Option<Candidate>, Cause> {
        let (job, plan) = (self.job, &self.job.plan);
        if let Some(copy) = self.cached(stock).await?
            && let Some(candidate) = self.confirm(copy).await?
        {
            return Ok(Some(candidate));
        } else if !stock.is_bare() || (plan.url.is_none() && !plan.has_exact_digest()) {
            return Ok(None);
        }
        let mut keys = plan.keys();
        for group in plan.fetch.groups.first().into_iter().cycle().take(ROUNDS) {
            let mut inquiry = Inquiry::new(*group, keys.clone());
            inquiry.will_share = !plan.is_private() && plan.url.is_some() && !plan.fetch.origin_capped;
            job.ticket.set_waiting(Waiting::Neighbours);
            let object = match if keys.is_empty() { Answer::Nobody } else { job.turn.ask(inquiry).await } {
                Answer::Object(object) => object,
                Answer::Nobody => break,
                _ => return Ok(None),
            };
            let (version, source) = (object.version, Some(Source::Member(object.from)));
            let copy = Copy {
                store: in_memory(object.bytes),
                sha256: None,
                pieces: None,
                version,
                group: Some(*group),
                source,
            };
            if let Some(candidate) = self.confirm(copy).await? {
                return Ok(Some(candidate));
            }
            self.has_refused_member = true;
            let narrower = self.exact_keys();
            if std::mem::replace(&mut keys, narrower) == keys {
                break;
            }
        }
        match &plan.url {
            Some(url) => self.download(url).await,
            None => Ok(None),
        }
    }

    async fn cached(&self, stock: &Arc<Stock>) -> Result<Option<Copy>, Error> {
        let (plan, Some((object, group))) = (&self.job.plan, &stock.cached) else { return Ok(None) };
        let (record, stock) = (&object.record, stock.clone());
        self.job.ticket.set_waiting(Waiting::Disk);
        let is_named = plan.trusts_digest && plan.pin() == Some(record.sha256);
        let store = match &self.job.output {
            Output::Reader(outlet) if is_named && record.length > CHECKED_AHEAD => {
                self.give_by_pieces(stock, outlet).await?
            }
            _ => self
                .job
                .blocking(move |job| stock.cached.as_ref()?.0.open(job.ticket.cancel_flag()))
                .await
                .map(Arc::new),
        };
        Ok(store.map(|store| Copy {
            store,
            sha256: Some(record.sha256),
            pieces: record.file(),
            version: record.version().filter(|(of, _)| Some(*of) == plan.name()).map(|(_, version)| version),
            group: Some(*group).filter(|group| *group != OWN),
            source: None,
        }))
    }

    /// Gives each piece of the cached object once it is checked. After a damaged one, a download supplies the rest.
    async fn give_by_pieces(&self, stock: Arc<Stock>, outlet: &Outlet) -> Result<Option<Arc<Store>>, Error> {
        let held = stock.clone();
        let open = move |_: &Job| {
            let (object, _) = held.cached.as_ref()?;
            object.touch();
            object.open_unchecked().map(Arc::new).zip(object.record.file())
        };
        let Some((store, content)) = self.job.blocking(open).await else { return Ok(None) };
        let (layout, mut progress) = (content.layout(), Progress::default());
        progress.length = Some(layout.length());
        self.job.ticket.set_progress(progress);
        for (piece, expected) in (0..).zip(content.hashes()) {
            let read = store.clone();
            let found =
                self.job.blocking(move |job| disk::hash_piece(&read, layout, piece, job.ticket.cancel_flag())).await;
            if found.ok() != Some(*expected) {
                self.job
                    .blocking(move |_| stock.cached.iter().for_each(|(it, _)| _ = std::fs::remove_file(&it.path)))
                    .await;
                return Ok(None);
            }
            outlet.give(&store, layout.offset(piece + 1).min(layout.length() - HELD_BACK), |_, _| true).await?;
        }
        Ok(Some(store))
    }

    /// The keys that only the right content has.
    fn exact_keys(&self) -> Vec<Id> {
        let plan = &self.job.plan;
        match plan.url.as_ref().filter(|url| !plan.has_exact_digest() && url.may_be_shared() == Some(true)) {
            Some(url) => url.version_as(self.insists).map(|(_, version)| version.content).into_iter().collect(),
            None => plan.digests.iter().filter_map(|digest| digest.key()).collect(),
        }
    }

    /// `None` if the copy is not what the user would get from the origin.
    async fn confirm(&mut self, copy: Copy) -> Result<Option<Candidate>, Cause> {
        let (plan, held) = (&self.job.plan, copy.version);
        let by_user = Evidence { from_user: plan.digests.clone(), ..Evidence::default() };
        if !self.agrees(&copy, by_user).await? {
            return Ok(None);
        }
        let mut version = plan.name().zip(held);
        match plan.url.as_ref().filter(|_| !(plan.trusts_digest && plan.has_exact_digest())) {
            None if !plan.has_exact_digest() => return Ok(None),
            None => {}
            Some(url) => {
                // With no version to go by, the length still sets the size of the samples.
                let guess = [held.unwrap_or(Version {
                    content: Id::default(),
                    length: copy.store.manifest().length(),
                    seen: 0,
                })];
                self.job.ticket.set_waiting(Waiting::Origin);
                if !plan.has_exact_digest() {
                    url.probe(Some(&guess)).await?;
                }
                let evidence = url.evidence_for_copy(&guess).await?;
                let mut current = [false, true].into_iter().filter_map(|second| url.version_as(second));
                version = current.find(|(_, it)| it.content == guess[0].content && url.may_be_shared() == Some(true));
                if version.is_none() && !plan.has_exact_digest() {
                    return Ok(None);
                } else if !self.agrees(&copy, evidence).await? {
                    self.job.host.events.warn("the copy at hand differs from what the origin has, and is not used");
                    self.insists = true;
                    return Ok(None);
                }
            }
        }
        let provenance = Provenance::Own(copy.group.filter(|_| !plan.is_private()));
        let cached_for = copy.source.is_none().then(|| copy.group.unwrap_or(OWN));
        Ok(Some(Candidate { cached_for, ..self.candidate(copy, version, provenance).await? }))
    }

    async fn agrees(&self, copy: &Copy, evidence: Evidence) -> Result<bool, Error> {
        let (store, evidence) = (copy.store.clone(), Evidence { known_sha256: copy.sha256, ..evidence });
        Ok(self.job.blocking(move |job| evidence.compare(&store, job.ticket.cancel_flag())).await?.is_none())
    }

    /// A transfer goes on with the open response, or reports why there is none.
    async fn download(&self, url: &UrlOrigin) -> Result<Option<Candidate>, Cause> {
        let (job, plan) = (self.job, &self.job.plan);
        job.ticket.set_waiting(Waiting::Origin);
        let (is_answered, version) = (url.probe(None).await.is_ok(), url.version_as(self.insists));
        // Without either, the halves of a resumed download could be of two versions.
        let is_named = version.is_some() || plan.has_exact_digest();
        if !is_named || url.may_be_shared() != Some(true) {
            job.turn.end();
        }
        let Some(length) = url.length().filter(|length| is_answered && is_named && *length <= MAX_OBJECT as u64) else {
            return Ok(None);
        };
        let reason = self.reason(url);
        job.host.events.push(Event::UsingOrigin { download: job.ticket.id(), reason });
        let bytes = match read_small(url, length).await {
            Err(http::Error::Changed) => return Ok(None),
            bytes => bytes?,
        };
        let copy = Copy {
            store: in_memory(bytes),
            sha256: None,
            pieces: None,
            version: None,
            group: None,
            source: Some(Source::Origin),
        };
        let version = version.filter(|_| url.may_be_shared() == Some(true) || !plan.has_exact_digest());
        Ok(Some(Candidate { origin_reason: Some(reason), ..self.candidate(copy, version, Provenance::Plain).await? }))
    }

    fn reason(&self, url: &UrlOrigin) -> OriginReason {
        let has_neighbours = |group: &Id| self.job.host.engine.read(|node| node.contacts(*group).next().is_some());
        match self.job.plan.fetch.groups.first() {
            None => OriginReason::NoGroup,
            Some(_) if url.may_be_shared() != Some(true) => OriginReason::Private,
            Some(_) if self.has_refused_member && (self.insists || self.job.plan.has_exact_digest()) => {
                OriginReason::WrongPieces
            }
            Some(group) if has_neighbours(group) => OriginReason::NobodyHasIt,
            Some(_) => OriginReason::NobodyHeard,
        }
    }

    async fn candidate(
        &self,
        copy: Copy,
        version: Option<(Id, Version)>,
        provenance: Provenance,
    ) -> Result<Candidate, Error> {
        let (mut progress, length) = (Progress::default(), copy.store.manifest().length());
        *match copy.source {
            None => &mut progress.reused_bytes,
            Some(Source::Origin) => &mut progress.origin_bytes,
            Some(_) => &mut progress.lan_bytes,
        } = length;
        progress.sources.extend(copy.source.filter(|_| length > 0).map(|source| (source, length)));
        let name = move |job: &Job| {
            let cancel = job.ticket.cancel_flag();
            let sha256 = copy.sha256.map_or_else(|| disk::sha256(&copy.store, cancel), Ok)?;
            let by_version = version.filter(|_| !job.plan.has_exact_digest()).map(|(_, version)| version.content);
            let mut content = Offer::content_of_file(
                &copy.store,
                by_version.unwrap_or(Id::of_sha256(&sha256)),
                copy.pieces.as_ref(),
                cancel,
            )?;
            content.version = version;
            Ok(Candidate { sha256: Some(sha256), ..Candidate::new(copy.store, Some(content), provenance, progress) })
        };
        self.job.blocking(name).await
    }
}

async fn read_small(url: &UrlOrigin, length: u64) -> Result<Vec<u8>, http::Error> {
    if let Some(bytes) = url.tiny_file() {
        return Ok(bytes);
    }
    let (mut transfer, mut file) = (url.range(0..length, length).ok_or(http::Error::Changed)?, Vec::new());
    while let Some(flow) = transfer.next().await? {
        if let Flow::Data { bytes, .. } = flow {
            file.extend_from_slice(bytes);
        }
    }
    Ok(file)
}

fn in_memory(bytes: Vec<u8>) -> Arc<Store> {
    let length = bytes.len() as u64;
    Arc::new(Store::loose(Loose::Bytes(bytes), length))
}
