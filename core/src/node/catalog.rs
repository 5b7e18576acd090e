//! What the node holds, whole or in part: which pieces, under which IDs, and for which groups.
//!
//! This is all that an idle share costs. It has no timer and no channel.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::ops::Range;

use super::bits::Bits;
use super::tally::{Provider, Tally};
use super::{Content, Demand, Fetch, Progress, TransferId, Wanted};
use crate::kad::Version;
use crate::{Id, Layout};

#[derive(Default)]
pub struct Catalog {
    holdings: BTreeMap<TransferId, Box<Holding>>,
    /// Holdings by content ID and by name.
    index: BTreeSet<(Id, TransferId)>,
}

impl Catalog {
    pub fn insert(&mut self, id: TransferId, holding: Holding) {
        self.index.extend(holding.indexed_under().into_iter().flatten().map(|key| (key, id)));
        self.holdings.insert(id, Box::new(holding));
    }

    pub fn remove(&mut self, id: TransferId) {
        self.update(id, |holding| *holding = Holding::default());
        self.holdings.remove(&id);
    }

    /// The only way to change a holding, so that the index is always right.
    pub fn update<T>(&mut self, id: TransferId, change: impl FnOnce(&mut Holding) -> T) -> Option<T> {
        let holding = self.holdings.get_mut(&id)?;
        let before = holding.indexed_under();
        let result = change(holding);
        let after = holding.indexed_under();
        if before != after {
            before.into_iter().flatten().for_each(|key| _ = self.index.remove(&(key, id)));
            self.index.extend(after.into_iter().flatten().map(|key| (key, id)));
        }
        Some(result)
    }

    pub fn get(&self, id: TransferId) -> Option<&Holding> {
        self.holdings.get(&id).map(|holding| &**holding)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (TransferId, &Holding)> {
        self.holdings.iter().map(|(id, holding)| (*id, &**holding))
    }

    /// The holding that best serves `content` to the members of `group`.
    pub fn serving(&self, group: Id, content: Id) -> Option<TransferId> {
        let served = self.under(content).filter(|(_, it)| it.answers_to(content) && it.group() == Some(group));
        served.max_by_key(|(_, holding)| holding.is_complete()).map(|(id, _)| id)
    }

    /// The holding that serves this torrent to strangers; only `wanted`, if that is given.
    pub fn in_swarm(&self, info_hash: Id, wanted: Option<TransferId>) -> Option<TransferId> {
        let served = self.under(info_hash).filter(|(_, it)| it.has_swarm && it.key() == Some(info_hash));
        served.map(|(id, _)| id).find(|id| wanted.is_none_or(|wanted| wanted == *id))
    }

    /// Whether we serve the content with this key to `group`, or are fetching the name with it.
    pub fn lists(&self, group: Id, key: Id) -> bool {
        let fetches = |it: &Holding| it.is_partial() && it.name() == Some(key) && it.groups.contains(&group);
        self.serving(group, key).is_some() || self.under(key).any(|(_, holding)| fetches(holding))
    }

    /// The complete holding with this content ID, or with the latest version of this name.
    pub fn whole(&self, group: Id, key: Id) -> Option<TransferId> {
        let content = self.latest_version(group, key).map_or(key, |version| version.content);
        self.serving(group, content).filter(|id| self.get(*id).is_some_and(Holding::is_complete))
    }

    pub fn latest_version(&self, group: Id, name: Id) -> Option<Version> {
        let held = self.under(name).filter(|(_, holding)| holding.is_complete() && holding.group() == Some(group));
        let versions = held.filter_map(|(_, holding)| holding.version()).filter(|(key, _)| *key == name);
        versions.map(|(_, version)| version).max_by_key(|version| version.seen)
    }

    fn under(&self, key: Id) -> impl Iterator<Item = (TransferId, &Holding)> {
        let entries = self.index.range((key, TransferId(0))..=(key, TransferId(u64::MAX)));
        entries.filter_map(|(_, id)| Some((*id, self.get(*id)?)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Partial,
    /// Just downloaded, by a process that may be about to exit.
    Fresh,
    Lasting,
    /// No longer served, and kept only to be read.
    Ended,
}

/// What we have of one content.
#[derive(Default)]
pub struct Holding {
    status: Status,
    /// The content ID, which may be known before the layout.
    key: Option<Id>,
    /// The key of the name that it is fetched by.
    name: Option<Id>,
    content: Option<Content>,
    /// For content fetched by SHA-256: the version that its origin has, under which it trades too.
    alias: Option<Version>,
    have: Bits,
    /// The pieces that a download of a part leaves out, and their length.
    unwanted: Bits,
    unwanted_length: u64,
    /// The pieces that are not known to be of the alias's version.
    unconfirmed: Bits,
    /// One group, or none; several only until one of them has delivered.
    groups: Vec<Id>,
    /// Whether it takes from its groups and offers them nothing.
    is_private: bool,
    is_torrent: bool,
    has_swarm: bool,
    tally: Tally,
    demand: Demand,
}

impl Holding {
    /// Nothing of it yet. Only a torrent can have a swarm.
    pub fn wanted(fetch: &Fetch) -> Self {
        let (key, name, is_torrent) = match fetch.wanted {
            Wanted::Torrent(ref content) => (Some(content.id()), None, content.info().is_some()),
            Wanted::InfoHash(info_hash) => (Some(info_hash), None, true),
            Wanted::Name(name) => (None, Some(name), false),
            Wanted::Share(name) => (None, Some(name), true),
            Wanted::Sha256 { digest, name } => (Some(Id::of_sha256(&digest)), name, false),
        };
        let has_swarm = is_torrent && key.is_some() && fetch.swarm.is_some();
        Self { key, name, groups: fetch.groups.clone(), is_torrent, has_swarm, ..Self::default() }
    }

    pub fn whole(content: Content, group: Option<Id>, has_swarm: bool) -> Self {
        let (layout, is_torrent, groups) = (content.layout(), content.info().is_some(), group.into_iter().collect());
        let mut holding = Self { groups, is_torrent, has_swarm: has_swarm && is_torrent, ..Self::default() };
        holding.adopt(content);
        holding.have = Bits::full(layout.pieces());
        holding.tally.credit(Provider::Disk, layout.length());
        holding.status = Status::Lasting;
        holding
    }

    pub fn status(&self) -> Status {
        self.status
    }

    pub fn is_partial(&self) -> bool {
        self.status == Status::Partial
    }

    pub fn is_complete(&self) -> bool {
        matches!(self.status, Status::Fresh | Status::Lasting)
    }

    pub fn is_private(&self) -> bool {
        self.is_private
    }

    pub fn is_torrent(&self) -> bool {
        self.is_torrent
    }

    pub fn has_swarm(&self) -> bool {
        self.has_swarm
    }

    pub fn key(&self) -> Option<Id> {
        self.key.filter(|_| self.status != Status::Ended)
    }

    /// The alias, once it is known to have the content's length.
    pub fn alias(&self) -> Option<Id> {
        let length = self.key().and(self.layout())?.length();
        self.alias.filter(|alias| alias.length == length).map(|alias| alias.content)
    }

    /// Its content IDs, the alias first.
    pub fn keys(&self) -> impl Iterator<Item = Id> + use<> {
        self.alias().into_iter().chain(self.key())
    }

    pub fn answers_to(&self, key: Id) -> bool {
        self.keys().any(|own| own == key)
    }

    pub fn name(&self) -> Option<Id> {
        self.name.filter(|_| !self.is_private)
    }

    /// The name that this content is a version of, under its own ID.
    pub fn version(&self) -> Option<(Id, Version)> {
        self.content.as_ref()?.version.filter(|(_, version)| Some(version.content) == self.key)
    }

    pub fn content(&self) -> Option<&Content> {
        self.content.as_ref()
    }

    pub fn layout(&self) -> Option<Layout> {
        self.content.as_ref().map(Content::layout)
    }

    /// The length and the piece length as Open and Accept state them.
    pub fn stated_layout(&self) -> (u64, u32) {
        self.layout().filter(|_| !self.is_private).map_or((0, 0), |layout| (layout.length(), layout.piece_length()))
    }

    /// The groups that it may take from.
    pub fn groups(&self) -> &[Id] {
        &self.groups
    }

    /// The group that it is served to.
    pub fn group(&self) -> Option<Id> {
        self.groups.first().copied().filter(|_| self.groups.len() == 1 && !self.is_private)
    }

    pub fn have(&self) -> &Bits {
        &self.have
    }

    pub fn unwanted(&self) -> &Bits {
        &self.unwanted
    }

    pub fn needs(&self, piece: u32) -> bool {
        !self.have.contains(piece) && !self.unwanted.contains(piece)
    }

    pub fn needs_nothing(&self) -> bool {
        self.layout().is_some_and(|layout| layout.pieces() == self.have.count() + self.unwanted.count())
    }

    pub fn first_missing(&self) -> u32 {
        let pieces = self.layout().map_or(0, Layout::pieces);
        self.have.absent(0..pieces).next().unwrap_or(pieces)
    }

    pub fn has_every_piece(&self) -> bool {
        self.layout().is_some_and(|layout| layout.pieces() == self.have.count())
    }

    /// Whether a peer may be told of a piece, given which of our IDs it asked for.
    pub fn shows(&self, piece: u32, under_alias: bool) -> bool {
        self.have.contains(piece) && !self.is_private && !(under_alias && self.unconfirmed.contains(piece))
    }

    /// Whether every piece is known to be of the version that the origin has.
    pub fn is_confirmed(&self) -> bool {
        let is_from_origin = self.layout().is_some_and(|it| it.length() == self.tally.progress().origin_bytes);
        is_from_origin || (self.unconfirmed.count() == 0 && self.alias().is_some())
    }

    /// Whether members have said that they hold the alias's version.
    pub fn is_alias_held(&self) -> bool {
        self.alias.is_some_and(|alias| self.demand.versions.iter().any(|held| held.content == alias.content))
    }

    pub fn progress(&self) -> Progress {
        Progress { length: self.layout().map(|layout| layout.length() - self.unwanted_length), ..self.tally.progress() }
    }

    pub fn missing(&self) -> Vec<Range<u64>> {
        let Some(layout) = self.layout() else { return Vec::new() };
        let mut ranges = Vec::<Range<u64>>::new();
        for piece in self.have.absent(0..layout.pieces()).filter(|piece| self.needs(*piece)) {
            match ranges.last_mut() {
                Some(last) if last.end == layout.offset(piece) => last.end = layout.offset(piece + 1),
                _ => ranges.push(layout.offset(piece)..layout.offset(piece + 1)),
            }
        }
        ranges
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    pub fn tally_mut(&mut self) -> &mut Tally {
        &mut self.tally
    }

    pub fn demand(&self) -> &Demand {
        &self.demand
    }

    /// Some member knows of it.
    pub fn note_demand(&mut self) {
        self.demand.is_known = true;
    }

    /// A member holds this version of its name. One that is dated after `latest` ranks last.
    pub fn note_version(&mut self, version: Version, latest: u64) {
        let rank = |version: &Version| core::cmp::Reverse((version.seen <= latest, version.seen));
        let versions = &mut self.demand.versions;
        match versions.iter_mut().find(|known| known.content == version.content) {
            Some(known) => *known = core::cmp::min_by_key(*known, version, rank),
            None => versions.push(version),
        }
        versions.sort_by_key(rank);
        versions.truncate(8);
    }

    pub fn set_status(&mut self, status: Status) {
        self.status = status;
    }

    /// Starts anew with this content. BEP 27 allows a private torrent no peers but its tracker's.
    pub fn adopt(&mut self, content: Content) {
        self.forget_content();
        self.groups.retain(|_| !content.is_private());
        self.key = Some(content.id());
        self.content = Some(content);
    }

    /// Its name has turned out to stand for the torrent with this info hash.
    pub fn set_key(&mut self, info_hash: Id) {
        self.key = Some(info_hash);
    }

    /// Leaves out the pieces that hold none of these bytes. Only a torrent that has no piece yet can.
    pub fn narrow(&mut self, wanted: &[Range<u64>]) {
        let Some(layout) = self.layout().filter(|_| self.is_torrent && self.have.count() == 0) else { return };
        let piece_length = u64::from(layout.piece_length());
        self.unwanted = Bits::full(layout.pieces());
        for bytes in wanted.iter().map(|bytes| bytes.start..bytes.end.min(layout.length())).filter(|it| !it.is_empty())
        {
            let pieces = bytes.start / piece_length..bytes.end.div_ceil(piece_length);
            pieces.for_each(|piece| _ = self.unwanted.remove(piece as u32));
        }
        self.unwanted_length = self.unwanted.iter().map(|piece| u64::from(layout.size(piece))).sum();
    }

    pub fn forget_content(&mut self) {
        (self.unwanted, self.unwanted_length) = Default::default();
        self.content = None;
        self.have = Bits::default();
        self.unconfirmed = Bits::default();
        self.tally.clear_credits();
    }

    pub fn set_alias(&mut self, alias: Option<Version>) {
        self.alias = alias;
    }

    pub fn set_version(&mut self, version: Option<(Id, Version)>) {
        self.content.iter_mut().for_each(|content| content.version = version);
    }

    pub fn make_private(&mut self) {
        self.is_private |= !self.groups.is_empty();
    }

    pub fn retain_groups(&mut self, keep: impl Fn(&Id) -> bool) {
        self.groups.retain(keep);
    }

    /// Content without a torrent learns its hashes as it goes.
    pub fn learn_hash(&mut self, piece: u32, hash: [u8; 20]) {
        self.content.iter_mut().for_each(|content| content.learn_hash(piece, hash));
    }

    pub fn gain(&mut self, piece: u32, is_unconfirmed: bool) {
        self.have.insert(piece);
        _ = if is_unconfirmed { self.unconfirmed.insert(piece) } else { self.unconfirmed.remove(piece) };
    }

    /// Keeps only the pieces that the origin gave.
    pub fn keep_from_origin(&mut self, is_from_origin: impl Fn(u32) -> bool) {
        let Some(layout) = self.layout() else { return };
        (0..layout.pieces()).filter(|piece| !is_from_origin(*piece)).for_each(|piece| _ = self.have.remove(piece));
        self.tally.clear_credits();
        self.tally.credit(Provider::Origin, self.have.iter().map(|piece| u64::from(layout.size(piece))).sum());
    }

    fn indexed_under(&self) -> [Option<Id>; 3] {
        [self.key, self.alias.map(|alias| alias.content), self.name.or_else(|| Some(self.version()?.0))]
    }
}
