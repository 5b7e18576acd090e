//! One share or download, with its channels. It knows connections only by their IDs.
//!
//! A download passes through the [`Stage`]s in order. Each of its pieces is in exactly one place:
//! the picker while nobody works on it, the active list until it is verified, and then `have`.

mod active;
mod bits;
mod channel;
mod claims;
mod download;
mod looks;
mod metadata;
mod news;
mod origin;
mod pace;
mod picker;
mod requests;
mod resolve;
mod tally;
mod upload;
mod verify;
mod wire;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::Range;

pub(super) use self::channel::Terms;
pub(super) use self::upload::Upload;
use self::{bits::Bits, channel::Channel};
use super::context::{Context, Order};
use super::{ConnId, Content, Event, Failure, Job, Progress, TransferId, Write};
use crate::kad::Version;
use crate::{Id, Instant, Layout};

/// Where arriving content goes.
pub(super) type Sink<'a> = dyn FnMut(Write, &[u8]) + 'a;

pub(super) struct Transfer {
    id: TransferId,
    goal: Goal,
    stage: Stage,
    /// The content ID, which may be known before the content's layout.
    key: Option<Id>,
    content: Option<Content>,
    /// For a download by SHA-256: the version that its origin has, under which it trades too.
    alias: Option<Version>,
    /// The pieces that are not known to be of that version.
    unconfirmed: Bits,
    /// One group, or none; several only until a holder is found.
    groups: Vec<Id>,
    have: Bits,
    channels: BTreeMap<ConnId, Box<Channel>>,
    tally: tally::Tally,
    serving: upload::Serving,
    pub(super) looks: looks::Looks,
    metadata: Option<metadata::Incoming>,
    news: news::News,
    picker: picker::Picker,
    active: active::ActiveList,
    origin: origin::Origin,
    claims: claims::Claims,
    clock: download::Clock,
    /// Bytes that the driver has yet to write, for this content or an earlier version of it.
    unwritten: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// The content ID says it all: a torrent, or a share.
    Known,
    Name {
        name: Id,
        share_private: bool,
    },
    Sha256 {
        digest: [u8; 32],
        name: Option<Id>,
        share_private: bool,
    },
}

enum Stage {
    /// The layout is not known yet.
    Resolving,
    /// Writes for an earlier version must land before its place is given to this one.
    Draining,
    Preparing(Job),
    /// Verifying what an earlier attempt has left. `asked` pieces are with the driver.
    Checking {
        job: Job,
        left: Bits,
        cursor: u32,
        asked: Vec<u32>,
    },
    Fetching,
    Digesting(Job),
    Serving,
    Ended,
}

#[derive(Clone, Copy)]
struct Shown<'a> {
    have: &'a Bits,
    unconfirmed: &'a Bits,
    is_private: bool,
}

impl Shown<'_> {
    fn has(&self, is_alias: bool, piece: u32) -> bool {
        self.have.contains(piece) && !self.is_private && !(is_alias && self.unconfirmed.contains(piece))
    }
}

impl Transfer {
    pub(super) fn share(cx: &mut Context, id: TransferId, content: Content, group: Option<Id>) -> Box<Self> {
        let mut transfer = Self::new(cx.now, id, Goal::Known, group.into_iter().collect());
        transfer.leave_groups_if_private(cx, &content);
        transfer.have = Bits::full(content.layout().pieces());
        transfer.tally.reused = content.layout().length();
        transfer.set_key(cx, content.id());
        transfer.content = Some(content);
        transfer.start_serving(cx);
        transfer
    }

    pub(super) fn key(&self) -> Option<Id> {
        self.key.filter(|_| !matches!(self.stage, Stage::Ended))
    }

    pub(super) fn content(&self) -> Option<&Content> {
        self.content.as_ref()
    }

    pub(super) fn groups(&self) -> &[Id] {
        &self.groups
    }

    pub(super) fn group(&self) -> Option<Id> {
        if let ([only], false) = (&self.groups[..], self.origin.is_private) { Some(*only) } else { None }
    }

    /// Its content IDs, the URL's version first.
    pub(super) fn keys(&self) -> impl Iterator<Item = Id> + use<> {
        let fits =
            |alias: &Version| self.layout().is_some_and(|it| it.length() == alias.length) && self.key().is_some();
        self.alias.filter(fits).map(|alias| alias.content).into_iter().chain(self.key())
    }

    pub(super) fn answers_to(&self, key: &Id) -> bool {
        self.keys().any(|own| own == *key)
    }

    /// What a channel may be told of, and served.
    fn shown(&self) -> Shown<'_> {
        Shown { have: &self.have, unconfirmed: &self.unconfirmed, is_private: self.origin.is_private }
    }

    /// The name that this content is a version of, under its own ID.
    pub(super) fn version(&self) -> Option<(Id, Version)> {
        self.content.as_ref()?.version.filter(|(_, version)| Some(version.content) == self.key)
    }

    pub(super) fn is_complete(&self) -> bool {
        matches!(self.stage, Stage::Serving)
    }

    pub(super) fn is_downloading(&self) -> bool {
        !matches!(self.stage, Stage::Serving | Stage::Ended)
    }

    pub(super) fn is_torrent(&self) -> bool {
        self.goal == Goal::Known && self.content.as_ref().is_none_or(|content| content.info().is_some())
    }

    pub(super) fn has_channel(&self, conn: ConnId) -> bool {
        self.channels.contains_key(&conn)
    }

    pub(super) fn is_busy_on(&self, conn: ConnId) -> bool {
        self.channels.get(&conn).is_some_and(|channel| channel.requested > 0 || channel.has_uploads())
    }

    /// The layout as Open and Accept state it.
    pub(super) fn stated_layout(&self) -> (u64, u32) {
        self.layout()
            .filter(|_| !self.origin.is_private)
            .map_or((0, 0), |layout| (layout.length(), layout.piece_length()))
    }

    pub(super) fn progress(&self) -> Progress {
        Progress {
            length: self.layout().map(Layout::length),
            pending_bytes: self.active.iter().map(|piece| u64::from(piece.received())).sum(),
            peers: self.channels.len(),
            ..self.tally.progress()
        }
    }

    pub(super) fn missing(&self) -> Vec<Range<u64>> {
        let Some(layout) = self.layout() else { return Vec::new() };
        let mut ranges = Vec::<Range<u64>>::new();
        for piece in self.have.absent(0..layout.pieces()) {
            let range = layout.offset(piece)..layout.offset(piece + 1);
            match ranges.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => ranges.push(range),
            }
        }
        ranges
    }

    pub(super) fn handle_timeout(&mut self, cx: &mut Context) {
        match self.stage {
            Stage::Ended => {}
            Stage::Serving => self.tend_serving(cx),
            _ => self.tend_download(cx),
        }
    }

    pub(super) fn handle_storage_failure(&mut self, cx: &mut Context) {
        if self.is_complete() { self.withdraw(cx) } else { self.fail(cx, Failure::Storage) }
    }

    pub(super) fn cancel(&mut self, cx: &mut Context) {
        self.fail(cx, Failure::Cancelled);
        self.end(cx);
    }

    pub(super) fn leave(&mut self, cx: &mut Context, group: &Id) {
        match self.groups[..] {
            [only] if only == *group && self.is_complete() => self.withdraw(cx),
            [only] if only == *group => self.fail(cx, Failure::Cancelled),
            _ => self.groups.retain(|other| other != group),
        }
    }

    pub(super) fn end(&mut self, cx: &mut Context) {
        self.stage = Stage::Ended;
        self.drop_channels(cx, |_| true);
        self.stop_fetching();
    }

    fn new(now: Instant, id: TransferId, goal: Goal, groups: Vec<Id>) -> Box<Self> {
        Box::new(Self {
            id,
            goal,
            stage: Stage::Resolving,
            key: None,
            content: None,
            alias: None,
            unconfirmed: Bits::default(),
            groups,
            have: Bits::default(),
            channels: BTreeMap::new(),
            tally: tally::Tally::default(),
            serving: upload::Serving::default(),
            looks: looks::Looks::default(),
            metadata: None,
            news: news::News::default(),
            picker: picker::Picker::default(),
            active: active::ActiveList::default(),
            origin: origin::Origin::default(),
            claims: claims::Claims::default(),
            clock: download::Clock::new(now),
            unwritten: 0,
        })
    }

    fn layout(&self) -> Option<Layout> {
        self.content.as_ref().map(Content::layout)
    }

    fn is_fetching(&self) -> bool {
        matches!(self.stage, Stage::Fetching)
    }

    fn set_key(&mut self, cx: &mut Context, key: Id) {
        self.key = Some(key);
        self.clock.keyed = cx.now;
        cx.order(Order::Index(key, self.id));
    }

    /// BEP 27 allows a private torrent no peers but those of its tracker.
    fn leave_groups_if_private(&mut self, cx: &mut Context, content: &Content) {
        if content.is_private() {
            self.groups.clear();
            self.drop_channels(cx, Channel::is_link);
        }
    }

    fn stop_fetching(&mut self) {
        (self.picker, self.active, self.metadata, self.news) = Default::default();
        self.origin.run = None;
        self.claims.reset();
    }

    fn fail(&mut self, cx: &mut Context, failure: Failure) {
        if self.is_downloading() {
            let is_checking = matches!(self.stage, Stage::Checking { .. });
            let can_resume = (self.have.count() > 0 || is_checking) && failure != Failure::WrongHash;
            let transfer = self.id;
            cx.report(if can_resume {
                Event::Partial { transfer, failure }
            } else {
                Event::Failed { transfer, failure }
            });
            self.end(cx);
        }
    }

    fn withdraw(&mut self, cx: &mut Context) {
        cx.report(Event::Withdrawn { transfer: self.id });
        self.end(cx);
    }
}
