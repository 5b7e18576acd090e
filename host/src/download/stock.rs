//! What this machine has before a download begins, and what that settles without the network.

use std::sync::atomic::Ordering;

use lanfirst_core::Id;
use lanfirst_core::kad::Version;

use super::copies::{Copies, OwnCopy};
use super::job::Job;
use crate::cache::{OWN, Object};
use crate::disk::{self, Manifest};
use crate::error::Error;

#[derive(Default)]
pub(super) struct Stock {
    pub copies: Copies,
    pub cached: Option<(Object, Id)>,
    /// What is partly staged.
    pub staged: Option<Version>,
    /// Whether a target that exists may be the wanted content, though only a download can show that.
    pub may_be_same: bool,
}

impl Stock {
    /// It blocks. A pinned file may be found at once.
    pub(super) fn take(job: &Job) -> Result<(Self, Option<OwnCopy>), Error> {
        let (plan, target, cancel) = (&job.plan, job.target(), job.ticket.cancel_flag());
        let sources: Vec<Id> = plan.content_id().into_iter().chain(plan.name()).collect();
        // What a credential brings need not be what the group was given under that URL.
        let is_private = plan.is_private() && plan.pin().is_none();
        let borrows = !job.has_borrowed.load(Ordering::Relaxed);
        let groups = if is_private || !borrows { &[][..] } else { &plan.fetch.groups };
        let obstacles = target.map(|target| target.obstacles(plan.file_name.as_deref())).unwrap_or_default();
        let mut copies = Copies::recorded(&job.host.records, &sources, &obstacles, groups);
        let (cache, keys) = (job.host.state.cache(), plan.keys());
        let cached = plan.fetch.groups.iter().chain([&OWN]).find_map(|&group| Some((cache.find(group, &keys)?, group)));
        if plan.name().is_none() {
            cached.iter().filter(|_| borrows).for_each(|(object, group)| copies.add_cached(object, *group));
            return Ok((Self { copies, ..Self::default() }, None));
        }
        let path =
            target.map(|it| it.choose(&Manifest::single(plan.file_name.clone().unwrap_or_default(), 0))).transpose()?;
        let pinned_copy = plan.pin().map(|digest| copies.with_sha256(digest, target, cancel)).transpose()?;
        let Some((target, path)) = target.zip(path).filter(|(target, _)| target.is_taken()) else {
            let staged = target.map(|target| target.claim()).transpose()?.flatten();
            let staged = staged.map(|(content, length)| Version { content, length, seen: 0 });
            return Ok((Self { copies, cached, staged, may_be_same: false }, pinned_copy.flatten()));
        };
        let may_be_same = match &pinned_copy {
            Some(copy) => copy.is_some(),
            None => copies.is_unversioned_at(path) || (!copies.has_any_at(path) && disk::has_spent_staging(path)),
        };
        // Only the origin or a member can say whether a recorded copy is the current version.
        if may_be_same || (pinned_copy.is_none() && copies.has_any_at(path)) {
            Ok((Self { copies, may_be_same, ..Self::default() }, pinned_copy.flatten()))
        } else {
            Err(target.taken())
        }
    }

    /// Whether no earlier run has left a file or pieces to go on from.
    pub(super) fn is_bare(&self) -> bool {
        self.copies.is_empty() && self.staged.is_none() && !self.may_be_same
    }
}
