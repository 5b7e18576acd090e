//! Finding a place for content whose layout has just become known.

use std::path::PathBuf;
use std::sync::Arc;

use lanfirst_core::node::{Content, Prepared};

use super::copies::OwnCopy;
use super::job::Job;
use super::stock::Stock;
use super::updating;
use crate::disk::{Loose, Manifest, Reuse, Store};
use crate::error::{Error, bad_argument};

pub(super) enum Room {
    Copy(OwnCopy),
    Staged(Arc<Store>, Prepared),
    /// There is none, and a reader needs none.
    Lacking,
}

/// It blocks.
pub(super) fn make_room(job: &Job, stock: &Stock, takes_copies: bool, content: &Content) -> Result<Room, Error> {
    let (manifest, cancel) = (Arc::new(Manifest::of(content)), job.ticket.cancel_flag());
    if manifest.is_folder && !job.plan.digests.is_empty() {
        return Err(bad_argument("this is a folder, which has no SHA-256; leave that out"));
    } else if manifest.is_folder && job.target().is_none() {
        return Err(bad_argument("this is a folder, which cannot be read as one stream; give it a path"));
    }
    let part = job.plan.choice.apply(content, &manifest)?.map(|part| job.part.get_or_init(|| part));
    if let Some(target) = job.target() {
        target.choose(part.map_or(&manifest, |part| &part.manifest))?;
        updating::refuse_older(job, target, content)?;
    }
    let mut existing: Option<PathBuf> = None;
    if takes_copies && job.plan.pin().is_none() {
        match stock.copies.with_content(content, job.target(), cancel)? {
            Some(copy) if part.is_none() => return Ok(Room::Copy(copy)),
            copy => existing = copy.map(|copy| copy.store.root()),
        }
    }
    let Some(target) = job.target() else { return make_spool(job, manifest.length()) };
    // A part cannot be hashed without the ends of the files beside it, so only a download can vouch for it.
    let may_be_part = part.is_some_and(|part| Store::find(target.path(), part.manifest.clone()).is_some());
    if target.is_taken() && !stock.may_be_same && !may_be_part {
        return Err(target.taken());
    }
    let existing = existing.or_else(|| (target.is_updated() || may_be_part).then(|| target.path().into()));
    let reuse = existing.as_deref().filter(|_| content.info().is_some()).map(|root| Reuse { root, content, cancel });
    let is_reused = reuse.is_some();
    let prepared = target.prepare(content, manifest, part.map(|part| &part.chosen[..]), reuse)?;
    if prepared.dropped_pieces {
        job.host.events.warn("the unfinished download was of another version; starting over");
    }
    let found = match (part, prepared.resumed || is_reused) {
        (Some(part), resumed) => Prepared::Part { wanted: part.ranges.clone(), resumed },
        (None, true) => Prepared::Resumed(prepared.journal),
        (None, false) => Prepared::Empty,
    };
    Ok(Room::Staged(prepared.store, found))
}

fn make_spool(job: &Job, length: u64) -> Result<Room, Error> {
    let keep_free = job.host.config.keep_free;
    let spool = match job.host.state.cache().spool(length, keep_free) {
        Err(_) if job.plan.url.is_some() => return Ok(Room::Lacking),
        spool => spool.or_else(|_| Loose::spool(&std::env::temp_dir(), length, keep_free))?,
    };
    Ok(Room::Staged(Store::loose(spool, length).into(), Prepared::Empty))
}
