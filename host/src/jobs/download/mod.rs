//! The thread that sees one download through: it owns the staging folder, and does the node's slow jobs.

mod ending;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};

use lanfirst_core::Layout;
use lanfirst_core::node::{self, Action, Content, Job, Prepared, TransferId, Wanted};
use lanfirst_core::torrent::Info;
use sha2::{Digest, Sha256};

use self::ending::Arrived;
use super::existing::{self, Placed};
use super::handle::Tally;
use super::plan::Plan;
use super::{Download, Get, Mail, Ticket};
use crate::disk::{self, Manifest, Staging, Store};
use crate::engine::{Audience, Busy, Engine, Remote, manifest_of};
use crate::error::OrOutcome;
use crate::sync::{lock, spawn};
use crate::text::printable_path;
use crate::{Error, Event, Id, OriginReason, Progress, Source};

/// How often progress is reported.
const TICK: Duration = Duration::from_millis(250);
/// A smaller download is listed as partial only if it lasts a tick, since the note costs two syncs.
const NOTE_AT_ONCE: u64 = 16 << 20;

struct Run {
    engine: Arc<Engine>,
    ticket: Arc<Ticket>,
    mail: Receiver<Mail>,
    plan: Plan,
    transfer: Option<TransferId>,
    staging: Option<Staging>,
    store: Option<Arc<Store>>,
    /// The staging folder has data from before this run.
    is_resumed: bool,
    is_streaming: bool,
    is_noted: bool,
    origin_reason: Option<OriginReason>,
    possibly_stale: Option<SystemTime>,
    _busy: Busy,
}

pub(crate) fn get(engine: &Arc<Engine>, get: Get) -> Result<Download, Error> {
    let plan = Plan::new(engine, get)?;
    let (ticket, mail) = Ticket::new();
    let download = Download { engine: engine.clone(), ticket: ticket.clone() };
    let mut run = Run {
        engine: engine.clone(),
        ticket,
        mail,
        plan,
        transfer: None,
        staging: None,
        store: None,
        is_resumed: false,
        is_streaming: false,
        is_noted: false,
        origin_reason: None,
        possibly_stale: None,
        _busy: engine.busy(),
    };
    engine.track(&download.ticket)?;
    spawn("download", move || match run.download() {
        Ok(arrived) => run.succeed(arrived),
        Err(error) => run.fail(error),
    })?;
    Ok(download)
}

impl Run {
    fn download(&mut self) -> Result<Arrived, Error> {
        if let Some(arrived) = self.look_at_target()? {
            return Ok(arrived);
        }
        self.start()?;
        let (mut next_tick, mut reported) = (Instant::now() + TICK, Progress::default());
        loop {
            let mail = self.mail.recv_timeout(next_tick.saturating_duration_since(Instant::now()));
            if self.ticket.cancelled.load(Ordering::SeqCst) {
                // Pieces that were verified before the cancellation still count for a resume.
                mail.into_iter().chain(self.mail.try_iter()).for_each(|mail| self.journal(&mail));
                return Err(Error::Cancelled);
            }
            if let Ok(mail) = mail
                && let Some(arrived) = self.read(mail)?
            {
                return Ok(arrived);
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                self.note_partial();
                let progress = self.ticket.progress(&self.engine);
                if progress != reported {
                    reported = progress.clone();
                    self.engine.events.push(Event::Progress { download: self.ticket.id, progress });
                }
            }
        }
    }

    /// Settles what can be settled about the target without the network.
    fn look_at_target(&mut self) -> Result<Option<Arrived>, Error> {
        let Some(path) = self.plan.target.clone().or(self.plan.likely_target.clone()) else { return Ok(None) };
        let is_certain = self.plan.target.is_some();
        if !self.is_in_the_way(&path) {
            return if is_certain { self.lock_staging(&path).map(|_| None) } else { Ok(None) };
        }
        match (&self.plan.fetch.wanted, self.plan.get.sha256) {
            (Wanted::Torrent(content), _) => self.reuse(&path, content).map(Some),
            (Wanted::InfoHash(id), None) => Ok(self.held_at(&path, *id)),
            (Wanted::Sha256 { digest, .. }, _) => {
                let placed = existing::with_sha256(&path, digest, &self.ticket.cancelled)?;
                Ok(Some(self.reused(placed, None)))
            }
            // Only the origin or a member can say whether a holding is the current version.
            (Wanted::Name(_), _) if existing::holdings_at(&self.engine, &path).is_empty() => Err(Error::Exists(path)),
            _ => Ok(None),
        }
    }

    fn start(&mut self) -> Result<(), Error> {
        let mut fetch = self.plan.fetch.clone();
        let audience = self.plan.one_off.map_or(Audience::Nobody, Audience::OneOff);
        let id = self.engine.with(|core, now| {
            let one_off = core.admit(now, audience)?.one_off;
            fetch.groups.extend(one_off);
            let id = core.node.fetch(now, fetch).or_outcome()?;
            let transfer = core.transfers.add(id);
            (transfer.download, transfer.one_off) = (Some(self.ticket.clone()), one_off);
            *lock(&self.ticket.tally) = Tally::Node(id);
            Ok(id)
        })?;
        self.transfer = Some(id);
        Ok(())
    }

    fn read(&mut self, mail: Mail) -> Result<Option<Arrived>, Error> {
        use node::Event as Node;
        let (download, events) = (self.ticket.id, &self.engine.events);
        match mail {
            Mail::Action(Action::Probe { job }) => {
                self.at_origin(move |remote, engine, ticket| remote.probe(engine, job, &ticket.cancelled))?;
            }
            Mail::Action(Action::Prepare { job, content, layout }) => return self.prepare(job, content, layout),
            Mail::Action(Action::Origin { job, range, validator, .. }) => self.fetch(job, range, validator)?,
            Mail::Action(Action::Digest { job }) => {
                let digest = self.sha256()?;
                self.engine.with(|core, now| core.node.handle_digest(now, job, Some(digest)));
            }
            Mail::Action(Action::PlainDownload { .. }) => self.stream()?,
            Mail::Verified(..) => self.journal(&mail),
            Mail::Streamed(digest) => return self.place_stream(digest?).map(Some),
            Mail::Event(Node::Complete { transfer }) => return self.place(transfer).map(Some),
            Mail::Event(Node::Partial { transfer, failure }) => return Err(self.explain(transfer, failure, true)),
            Mail::Event(Node::Failed { transfer, failure }) => return Err(self.explain(transfer, failure, false)),
            Mail::Event(Node::UsingOrigin { reason, .. }) => {
                self.origin_reason.get_or_insert(reason);
                events.push(Event::UsingOrigin { download, reason });
            }
            Mail::Event(Node::PossiblyStale { seen, .. }) => {
                // A member can name any time.
                let seen = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seen));
                let seen = seen.map_or(SystemTime::now(), |seen| seen.min(SystemTime::now()));
                self.possibly_stale = Some(seen);
                events.push(Event::PossiblyStale { download, seen });
            }
            Mail::Event(Node::BadSource { source, .. }) => events.push(Event::BadSource { download, source }),
            Mail::Removed(id) if self.transfer == Some(id) => return Err(Error::Cancelled),
            Mail::Action(_) | Mail::Event(_) | Mail::Removed(_) | Mail::Cancel => {}
        }
        Ok(None)
    }

    fn prepare(&mut self, job: Job, id: Id, layout: Layout) -> Result<Option<Arrived>, Error> {
        // If it is gone or replaced, the mail that says so is on its way.
        let content = self.engine.core().node.content(job.transfer()).filter(|content| content.id() == id).cloned();
        let Some(content) = content else { return Ok(None) };
        let manifest = match content.info().map(Info::parse) {
            Some(info) => manifest_of(info.map_err(|error| Error::BadArgument(error.to_string()))?),
            None => Manifest::single([], layout.length()),
        };
        if manifest.is_folder && self.plan.get.sha256.is_some() {
            return Err(Error::BadArgument("this is a folder, which has no SHA-256; leave that out".into()));
        }
        let target = self.plan.target.clone().map_or_else(|| self.plan.named(&manifest.name), Ok)?;
        self.plan.target = Some(target.clone());
        if self.is_in_the_way(&target) {
            return self.reuse(&target, &content).map(Some);
        }
        self.check_replaceable(&target, manifest.is_folder)?;

        let prepared = self.lock_staging(&target)?.prepare(id, Arc::new(manifest), layout).or_outcome()?;
        if prepared.dropped_pieces {
            self.engine.events.warn("the unfinished download was of another version; starting over");
        }
        (self.store, self.is_resumed) = (Some(prepared.store.clone()), prepared.resumed);
        for skipped in prepared.skipped {
            self.engine.events.warn(format_args!("skipped {}: {}", printable_path(&skipped.path), skipped.reason));
        }
        let found = if prepared.resumed { Prepared::Resumed(prepared.journal) } else { Prepared::Empty };
        self.engine.with(|core, now| {
            core.transfers.set_store(job.transfer(), Some(prepared.store));
            core.node.handle_prepared(now, job, found);
        });
        if layout.length() >= NOTE_AT_ONCE {
            self.note_partial();
        }
        Ok(None)
    }

    /// Takes a target that exists for the result, if it is known to be this content.
    fn reuse(&self, target: &Path, content: &Content) -> Result<Arrived, Error> {
        let cancel = &self.ticket.cancelled;
        if let Some(digest) = &self.plan.get.sha256 {
            existing::with_sha256(target, digest, cancel)?;
        }
        match self.held_at(target, content.id()) {
            Some(arrived) => Ok(arrived),
            None => Ok(self.reused(existing::with_pieces(target, content, cancel)?, Some(content.clone()))),
        }
    }

    fn held_at(&self, target: &Path, id: Id) -> Option<Arrived> {
        let held = existing::holdings_at(&self.engine, target).into_iter().find(|held| held.content.id() == id)?;
        Some(self.reused(Placed { store: held.store, stamps: held.stamps }, Some(held.content)))
    }

    fn fetch(&self, job: Job, range: Range<u64>, validator: Option<String>) -> Result<(), Error> {
        let Some(manifest) = self.store.as_ref().map(|store| store.manifest().clone()) else { return Ok(()) };
        self.at_origin(move |remote, engine, ticket| {
            remote.fetch(engine, job, &manifest, range, validator, &ticket.cancelled);
        })
    }

    /// Downloads the file in one go, without the node.
    fn stream(&mut self) -> Result<(), Error> {
        self.end_transfer();
        let target = self.target();
        if self.is_in_the_way(&target) {
            return Err(Error::Exists(target));
        }
        self.check_replaceable(&target, false)?;
        let length = self.plan.remote.as_ref().and_then(|remote| remote.probed_length());
        let mut file = self.lock_staging(&target)?.stream(length).or_outcome()?;
        (self.store, self.is_resumed, self.is_streaming) = (None, false, true);
        self.origin_reason.get_or_insert(OriginReason::Unversioned);
        let mut hash = self.plan.get.sha256.map(|_| Sha256::new());
        self.at_origin(move |remote, _, ticket| {
            let mut progress = Progress::default();
            progress.length = length;
            *lock(&ticket.tally) = Tally::Own(progress.clone());
            let result = remote.stream(&ticket.cancelled, &mut |bytes| {
                file.append(bytes).or_outcome()?;
                hash.iter_mut().for_each(|hash| hash.update(bytes));
                progress.origin_bytes += bytes.len() as u64;
                progress.sources = vec![(Source::Origin, progress.origin_bytes)];
                *lock(&ticket.tally) = Tally::Own(progress.clone());
                Ok(())
            });
            drop(file);
            ticket.post(Mail::Streamed(result.map(|()| hash.map(|hash| hash.finalize().into()))));
        })
    }

    fn at_origin(&self, work: impl FnOnce(&Remote, &Arc<Engine>, &Ticket) + Send + 'static) -> Result<(), Error> {
        let remote = self.plan.remote.clone().ok_or_else(|| Error::Other("the download has no origin".into()))?;
        let (engine, ticket) = (self.engine.clone(), self.ticket.clone());
        spawn("origin", move || work(&remote, &engine, &ticket))
    }

    fn sha256(&self) -> Result<[u8; 32], Error> {
        let store = self.store.as_ref().ok_or(Error::Cancelled)?;
        disk::sha256(store, store.manifest().length(), &self.ticket.cancelled).or_outcome()
    }

    fn journal(&self, mail: &Mail) {
        if let (Mail::Verified(piece, hash), Some(staging)) = (mail, &self.staging) {
            staging.record(*piece, *hash);
        }
    }

    fn is_in_the_way(&self, target: &Path) -> bool {
        !self.plan.get.force && existing::exists(target)
    }

    fn check_replaceable(&self, target: &Path, by_folder: bool) -> Result<(), Error> {
        existing::check_replaceable(&self.engine, target, self.plan.get.output.as_deref(), by_folder)
    }

    fn target(&self) -> PathBuf {
        self.plan.target.clone().unwrap_or_default()
    }

    fn lock_staging(&mut self, target: &Path) -> Result<&mut Staging, Error> {
        let mut staging =
            self.staging.take().map_or_else(|| Staging::lock(target, self.plan.get.force), Ok).or_outcome()?;
        staging.keep_free = self.engine.config.keep_free;
        Ok(self.staging.insert(staging))
    }

    /// Lists the download in the state folder, so that its data can be found if it is abandoned.
    fn note_partial(&mut self) {
        if !self.is_noted && (self.store.is_some() || self.is_streaming) {
            self.is_noted = true;
            if let Err(error) = self.engine.state.0.note_partial(&self.target()) {
                log::debug!("the download is not listed as partial: {error}");
            }
        }
    }

    /// Takes the transfer from the node, and keeps its last progress.
    fn end_transfer(&mut self) {
        if let Some(id) = self.transfer.take() {
            let progress = self.ticket.progress(&self.engine);
            *lock(&self.ticket.tally) = Tally::Own(progress);
            self.engine.remove(id);
        }
    }
}

impl Drop for Run {
    /// Even after a panic, nobody is left waiting.
    fn drop(&mut self) {
        self.ticket.cancelled.store(true, Ordering::SeqCst);
        self.ticket.settle(Err(Error::Other("the download's thread has failed".into())));
        self.engine.untrack(self.ticket.id);
        self.ticket.release();
    }
}
