//! A URL's server as one download has come to know it.

use std::ops::Range;
use std::sync::Mutex;

use lanfirst_core::Id;
use lanfirst_core::kad::Version;
use lanfirst_core::node::Probe;

use crate::compare::Evidence;
use crate::http::{self, Finding, Origin, Reply, Transfer, probe};
use crate::sync::lock;

pub(super) struct UrlOrigin {
    origin: Origin,
    /// Whether a host that means "this machine" means the same to every member.
    trades_local: bool,
    shares_private: bool,
    /// What the last probe that was answered has found, or why the first was not.
    finding: Mutex<Option<Result<Finding, http::Error>>>,
    /// A probe's response that holds the whole file, and has not been read yet.
    open: Mutex<Option<Reply>>,
}

impl UrlOrigin {
    pub(super) fn new(origin: Origin, trades_local: bool, shares_private: bool) -> Self {
        Self { origin, trades_local, shares_private, finding: Mutex::default(), open: Mutex::default() }
    }

    /// Finds out what the file is, unless that is known. Where a copy may be used, it takes samples, and looks for one
    /// of the versions that are `held`. Otherwise its request is the download's own.
    pub(super) async fn probe(&self, held: Option<&[Version]>) -> Result<(), http::Error> {
        if let Some(earlier) = &*lock(&self.finding) {
            return earlier.as_ref().map(drop).map_err(Clone::clone);
        }
        let found = match held {
            Some(held) => probe::sample(&self.origin, held).await,
            None => probe::open(&self.origin).await,
        };
        self.remember(found).inspect_err(|error| *lock(&self.finding) = Some(Err(error.clone())))
    }

    /// Asks whether the file is still the same.
    pub(super) async fn recheck(&self) -> Result<(), http::Error> {
        let Some(earlier) = self.finding() else { return self.probe(None).await };
        match probe::recheck(&self.origin, earlier).await? {
            // An answer that names no version, as an error page does, says nothing about the pieces at hand.
            (found, _) if found.description.content_id(self.name()).is_none() => Ok(()),
            answer => self.remember(Ok(answer)),
        }
    }

    /// Closes a probe's response, so that the origin does not send on while neighbours deliver.
    pub(super) fn hang_up(&self) {
        *lock(&self.open) = None;
    }

    /// The finding as the node takes it. The second validator is used if `insists`, or if it names a version `held`.
    pub(super) fn answer(&self, held: &[Version], insists: bool) -> Probe {
        let mut answer = Probe::default();
        let Some(found) = self.finding() else { return answer };
        let is_held = |second: &String| {
            held.iter().any(|it| it.content == Id::of_version(self.name(), second.as_bytes(), it.length))
        };
        let second = found.second_validator().filter(|second| insists || is_held(second));
        answer.private = found.description.is_private || self.is_local(&found);
        // The node would trade it with `share_private`, unless it has no version to trade it under.
        let is_hidden = self.is_local(&found) && self.shares_private;
        answer.validator = second.or(found.description.validator).filter(|_| !is_hidden);
        answer.length = found.description.length;
        answer.seen = found.seen;
        answer
    }

    /// The whole file, if it is so small that the probe has brought it.
    pub(super) fn tiny_file(&self) -> Option<Vec<u8>> {
        self.finding()?.whole_file().map(Vec::from)
    }

    /// A range of the version that was found.
    pub(super) fn range(&self, range: Range<u64>, length: u64) -> Option<Transfer<'_>> {
        Some(Transfer::range(&self.origin, range, self.finding()?.expect(length), lock(&self.open).take()))
    }

    /// Whatever the file is now, with its length if that is stated.
    pub(super) async fn whole(&self) -> Result<(Transfer<'_>, Option<u64>), http::Error> {
        if lock(&self.open).is_none() {
            self.remember(probe::open(&self.origin).await)?;
        }
        let length = self.finding().and_then(|found| found.description.length);
        Ok((Transfer::whole(&self.origin, lock(&self.open).take()), length))
    }

    /// After [`whole`](Self::whole): forgets the finding if the transfer had to start again, and met another version.
    pub(super) fn end_whole(&self) {
        lock(&self.finding)
            .take_if(|found| found.as_ref().is_ok_and(|it| self.origin.digests_of_whole(&it.hop.head).is_none()));
    }

    /// What bytes that have all come from here must agree with.
    pub(super) fn evidence_for_its_own(&self) -> Evidence {
        let mut from_origin = self.evidence().from_origin;
        from_origin.retain(|digest| digest.is_binding);
        Evidence { from_origin, ..Evidence::default() }
    }

    /// What a copy from elsewhere must agree with. An origin that is down has nothing to say against it.
    pub(super) async fn evidence_for_copy(&self, held: &[Version]) -> Result<Evidence, http::Error> {
        if self.finding().is_some_and(|found| found.samples.is_none()) {
            // If this fails, the version that the first probe found is all there is to go by.
            let _ = self.remember(probe::sample(&self.origin, held).await);
        }
        let probed = self.probe(Some(held)).await;
        self.hang_up();
        probed.or_else(|error| if error.is_outage() { Ok(()) } else { Err(error) }).map(|()| self.evidence())
    }

    /// Whether a group may have the file; `None` if the origin has not said.
    pub(super) fn may_be_shared(&self) -> Option<bool> {
        self.finding().map(|found| !self.is_local(&found) && (self.shares_private || !found.description.is_private))
    }

    /// Whether a group may not have the file, and could with `share_private`.
    pub(super) fn wants_consent(&self) -> bool {
        let is_private = |found: Finding| found.description.is_private && !self.is_local(&found);
        !self.shares_private && self.finding().map_or(self.origin.resource().has_credential(), is_private)
    }

    /// The version that the origin has. Where it states no length, that of a whole download may stand in.
    pub(super) fn version(&self, downloaded_length: Option<u64>) -> Option<(Id, Version)> {
        let found = self.finding().map(|found| downloaded_length.map_or(found.clone(), |it| found.with_length(it)))?;
        let (content, length) = found.description.content_id(self.name()).zip(found.description.length)?;
        Some((self.name(), Version { content, length, seen: found.seen }))
    }

    /// The version that the origin has, under its `second` validator or its first.
    pub(super) fn version_as(&self, second: bool) -> Option<(Id, Version)> {
        let (name, version) = self.version(None)?;
        let validator = self.finding().filter(|_| second).and_then(|found| found.second_validator());
        let content = validator.map_or(version.content, |it| Id::of_version(name, it.as_bytes(), version.length));
        Some((name, Version { content, ..version }))
    }

    pub(super) fn length(&self) -> Option<u64> {
        self.finding()?.description.length
    }

    pub(super) fn is_probed(&self) -> bool {
        lock(&self.finding).is_some()
    }

    /// Whether the origin has a version, and it is none of these.
    pub(super) fn has_moved_on_from(&self, versions: &[Version]) -> bool {
        let is_current = |found: &Finding| versions.iter().any(|it| found.is_version(self.name(), it.content));
        self.finding().is_some_and(|found| !versions.is_empty() && !is_current(&found))
    }

    /// What the origin has said so far.
    pub(super) fn evidence(&self) -> Evidence {
        let Some(found) = self.finding() else { return Evidence::default() };
        let mut evidence = Evidence::of(&found);
        evidence.from_origin.extend(self.origin.digests_of_whole(&found.hop.head).unwrap_or_default());
        evidence
    }

    fn remember(&self, answer: Result<(Finding, Option<Reply>), http::Error>) -> Result<(), http::Error> {
        let (found, reply) = answer?;
        *lock(&self.finding) = Some(Ok(found));
        *lock(&self.open) = reply;
        Ok(())
    }

    fn finding(&self) -> Option<Finding> {
        lock(&self.finding).clone()?.ok()
    }

    fn is_local(&self, found: &Finding) -> bool {
        found.description.is_local && !self.trades_local
    }

    fn name(&self) -> Id {
        self.origin.resource().name()
    }
}
