//! Updating a target, and recording what a download has put there for the next update. All of it blocks.

use std::borrow::Cow;
use std::cell::RefCell;
use std::path::PathBuf;

use lanfirst_core::Id;
use lanfirst_core::node::Content;
use lanfirst_core::torrent::InfoBuilder;

use super::candidate::Candidate;
use super::job::Job;
use super::target::Target;
use crate::disk::{Change, Earlier, Manifest, Skipped, Stamp, Syncing, Update};
use crate::error::Error;
use crate::library::Offer;
use crate::text::printable_path;

/// What has come of putting content in its place.
#[derive(Default)]
pub(super) struct Placed {
    /// The links that could not be made there.
    pub skipped: Vec<Skipped>,
    /// Where the user's changed files lie now.
    pub kept: Vec<PathBuf>,
    pub changes: usize,
}

/// A member who is behind must not take the target back to an earlier share, while its publisher is away.
pub(super) fn refuse_older(job: &Job, target: &Target, content: &Content) -> Result<(), Error> {
    let Some((name, offered)) = content.version.filter(|_| target.is_updated() && !target.is_forced()) else {
        return Ok(());
    };
    match job.host.records.state.baselines.of(target.path()).first().and_then(|here| here.content.version) {
        Some((of, here)) if of == name && here.content != offered.content && here.seen > offered.seen => {
            let path = printable_path(target.path());
            Err(Error::NobodyHasIt(format!("members have only an older share than {path}; --force goes back to it")))
        }
        _ => Ok(()),
    }
}

/// What downloads have put in the target. A URL's file may have only its receipt, which this download will replace.
pub(super) fn earlier(job: &Job, target: &Target) -> Vec<Earlier> {
    let state = &job.host.records.state;
    let receipts = job.plan.name().into_iter().flat_map(|name| state.receipts.of(name));
    let files =
        receipts.filter(|it| it.path == target.path()).filter_map(|it| Content::file(it.content, it.length, it.hashes));
    let of_receipts =
        files.filter_map(|file| Some(Earlier { content: as_torrent(&file)?, stamps: vec![Some(Stamp::default())] }));
    state.baselines.of(target.path()).into_iter().chain(of_receipts).collect()
}

/// Makes the target the candidate, which is staged or is there already.
pub(super) fn update(job: &Job, target: &Target, candidate: &Candidate, earlier: &[Earlier]) -> Result<Placed, Error> {
    let (torrent, placed) = (torrent_of(job, target, candidate)?, RefCell::new(Placed::default()));
    let update = Update {
        earlier,
        keeps_edits: !target.is_forced(),
        covers: &|path| job.part.get().is_none_or(|part| part.covers(path)),
        remember: &|stamps| torrent.iter().for_each(|torrent| write(job, target, torrent, stamps, earlier)),
        tell: &|change| placed.borrow_mut().note(job, change),
        cancel: job.ticket.cancel_flag(),
    };
    if candidate.store.root() == target.path() {
        target.finish_in_place(&candidate.store, &update)?;
    } else {
        let skipped = target.finish(Syncing::Here, Some(&update))?;
        placed.borrow_mut().skipped = skipped;
    }
    if let Some(torrent) = torrent.as_ref().filter(|_| job.part.get().is_none()) {
        write(job, target, torrent, &candidate.store.stamps(), &[]);
    }
    Ok(placed.into_inner())
}

/// Records a candidate that is in place without an update.
pub(super) fn record(job: &Job, target: &Target, candidate: &Candidate) {
    if let Ok(Some(torrent)) = torrent_of(job, target, candidate) {
        // What other content has put there is still there, if this was forced over it.
        let mut earlier = job.host.records.state.baselines.of(target.path());
        earlier.retain(|_| candidate.store.manifest().is_folder && target.is_forced());
        write(job, target, &torrent, &candidate.store.stamps(), &earlier);
    }
}

/// `stamps` are those of the files that were wanted.
fn write(job: &Job, target: &Target, torrent: &Content, stamps: &[Stamp], earlier: &[Earlier]) {
    let (same, others): (Vec<_>, Vec<_>) = earlier.iter().partition(|it| it.content.id() == torrent.id());
    let mut latest = Earlier { content: torrent.clone(), stamps: stamps.iter().copied().map(Some).collect() };
    if let Some(part) = job.part.get() {
        latest.stamps = same.first().map(|it| it.stamps.clone()).unwrap_or_default();
        latest.stamps.resize(Manifest::of(torrent).files.len(), None);
        part.chosen.iter().zip(stamps).for_each(|(index, stamp)| latest.stamps[*index] = Some(*stamp));
    }
    job.host.records.write(|state| state.baselines.set(target.path(), [&latest].into_iter().chain(others)));
}

/// A URL's file gets one only if its user has asked for an update, since it may have to be hashed for that.
fn torrent_of<'a>(job: &'a Job, target: &Target, candidate: &'a Candidate) -> Result<Option<Cow<'a, Content>>, Error> {
    match job.part.get().map(|part| &part.content).or(candidate.content.as_ref()) {
        Some(torrent) if torrent.info().is_some() => Ok(Some(Cow::Borrowed(torrent))),
        _ if !target.wants_update() => Ok(None),
        known => {
            let file = Offer::content_of_file(&candidate.store, Id::default(), known, job.ticket.cancel_flag())?;
            Ok(as_torrent(&file).map(Cow::Owned))
        }
    }
}

fn as_torrent(file: &Content) -> Option<Content> {
    let mut info = InfoBuilder::new("file", file.layout().piece_length());
    Content::torrent(info.single(file.layout().length(), false).finish(file.hashes().as_flattened())).ok()
}

impl Placed {
    /// The user is told at once, in case a later step fails.
    fn note(&mut self, job: &Job, change: Change) {
        let events = &job.host.events;
        match change {
            Change::Routine => self.changes += 1,
            Change::SetAside { from, to } => {
                let (old, new) = (printable_path(&from), printable_path(&to));
                events.warn(format_args!("{old} is not as a download left it, so yours is kept as {new}"));
                self.kept.push(to);
            }
            Change::Overwritten(path) => {
                events.warn(format_args!("your changes to {} are overwritten", printable_path(&path)));
            }
            Change::Spared(path) => {
                let shown = printable_path(&path);
                events.warn(format_args!("{shown} is no longer in the share, but stays, since you have changed it"));
                self.kept.push(path);
            }
        }
    }
}
