//! From what the user wants to a content ID and a layout.

use alloc::boxed::Box;
use core::cmp::Reverse;

use super::{Goal, Stage, Transfer};
use crate::kad::Version;
use crate::node::context::{Context, Order};
use crate::node::{Action, Content, Event, Failure, Fetch, Job, OriginFault, OriginReason, Probe, TransferId, Wanted};
use crate::{Few, Id, Instant, Layout};

const MAX_VERSIONS: usize = 8;
/// How many seconds another machine's clock may be ahead of ours.
const CLOCK_SLACK: u64 = 5 * 60;

impl Transfer {
    pub(in crate::node) fn fetch(cx: &mut Context, id: TransferId, fetch: Fetch, has_swarm: bool) -> Box<Self> {
        let is_private = fetch.private && !fetch.share_private;
        let goal = match fetch.wanted {
            Wanted::Torrent(_) | Wanted::InfoHash(_) => Goal::Known,
            Wanted::Name(name) => Goal::Name { name, share_private: fetch.share_private },
            Wanted::Sha256 { digest, name } => Goal::Sha256 { digest, name, share_private: fetch.share_private },
        };
        let mut transfer = Self::new(cx.now, id, goal, fetch.groups);
        transfer.looks.has_swarm = has_swarm && goal == Goal::Known;
        transfer.claims.is_capped = fetch.origin_capped;
        if is_private && goal != Goal::Known {
            transfer.keep_private(cx);
        }
        transfer.looks.unix_time = fetch.unix_time;
        if let Some(name) = transfer.name() {
            cx.order(Order::Index(name, id));
        }
        if fetch.origin && goal == Goal::Known {
            transfer.origin.use_web_seeds(fetch.web_seeds);
        } else if fetch.origin && fetch.ask_before_probe && !transfer.groups.is_empty() {
            transfer.origin.hold_probe();
        } else if fetch.origin {
            transfer.origin.start(cx, id);
        }
        match fetch.wanted {
            Wanted::Torrent(content) => transfer.adopt(cx, content),
            Wanted::InfoHash(key) => transfer.set_key(cx, key),
            Wanted::Sha256 { digest, .. } => transfer.set_key(cx, Id::of_sha256(&digest)),
            Wanted::Name(_) => {}
        }
        transfer.look_now(cx);
        transfer.clock.hurry(cx);
        transfer
    }

    /// The keys to look up. The name is among them until the version is known, and then whenever
    /// our record under it needs renewing.
    pub(in crate::node) fn sought(&self, now: Instant) -> Few<Id, 3> {
        let name = self.name().filter(|name| self.content.is_none() || !self.looks.is_registered(now, name));
        self.keys().chain(name).filter(|_| self.is_downloading()).collect()
    }

    pub(in crate::node) fn name(&self) -> Option<Id> {
        match self.goal {
            _ if self.origin.is_private => None,
            Goal::Known => None,
            Goal::Name { name, .. } => Some(name),
            Goal::Sha256 { name, .. } => name,
        }
    }

    pub(super) fn note_demand(&mut self, cx: &mut Context) {
        self.looks.demand.is_known = true;
        if self.origin.is_held() && self.is_downloading() {
            self.origin.start(cx, self.id);
        }
    }

    /// Whether a member's statement of the layout fits ours. A download by SHA-256 may learn it so.
    pub(in crate::node) fn agrees_with(&mut self, cx: &mut Context, (length, piece_length): (u64, u32)) -> bool {
        let is_standard = Layout::standard(length).is_ok_and(|layout| layout.piece_length() == piece_length);
        match (self.goal, self.key, &self.content) {
            _ if piece_length == 0 => true,
            (Goal::Sha256 { .. }, Some(key), None) if is_standard => {
                self.adopt_file(cx, key, length);
                self.look_now(cx);
                self.is_downloading()
            }
            (goal, _, None) => goal == Goal::Known,
            (.., Some(ours)) => (ours.layout().length(), ours.layout().piece_length()) == (length, piece_length),
        }
    }

    pub(in crate::node) fn handle_version(&mut self, cx: &mut Context, version: Version) {
        self.note_demand(cx);
        self.looks.choose_at.get_or_insert(cx.now + cx.config.origin_grace);
        let latest = self.looks.unix_time.map_or(u64::MAX, |time| time.saturating_add(CLOCK_SLACK));
        let rank = |version: &Version| Reverse((version.seen <= latest, version.seen));
        let versions = &mut self.looks.demand.versions;
        match versions.iter_mut().find(|known| known.content == version.content) {
            Some(known) => *known = core::cmp::min_by_key(*known, version, rank),
            None => versions.push(version),
        }
        versions.sort_by_key(rank);
        versions.truncate(MAX_VERSIONS);
    }

    pub(in crate::node) fn handle_probe(&mut self, cx: &mut Context, job: Job, answer: Result<Probe, OriginFault>) {
        if matches!(self.stage, Stage::Ended) || !self.origin.handle_probe(cx, job, answer) {
            return;
        }
        self.clock.hurry(cx);
        let (name, share_private) = match self.goal {
            Goal::Name { name, share_private } if self.is_downloading() => (name, share_private),
            Goal::Sha256 { share_private, .. } => return self.handle_pinned_probe(cx, share_private),
            _ => return,
        };
        let Some(probe) = self.origin.probe() else { return self.fail(cx, self.origin.failure()) };
        let (is_private, version) = (probe.private && !share_private, version_of(name, probe));
        let Some(version) = version else { return self.download_plainly(cx) };
        if is_private {
            self.keep_private(cx);
        }
        if self.key != Some(version.content) {
            // One plain answer is of one version, however often the validator changes.
            if self.key.is_some() && !self.origin.may_start_over() {
                return self.download_plainly(cx);
            }
            self.adopt_file(cx, version.content, version.length);
            self.note_origin_version();
        }
    }

    fn handle_pinned_probe(&mut self, cx: &mut Context, share_private: bool) {
        // With no answer, nothing says that an earlier attempt's pieces are public.
        let is_private = self.origin.probe().map_or(self.awaits_probe_to_check(), |probe| probe.private);
        if is_private && !share_private {
            self.keep_private(cx);
        }
        let version = self.name().zip(self.origin.probe()).and_then(|(name, probe)| version_of(name, probe));
        self.alias = version.filter(|_| !self.origin.has_changed);
        if let Some(alias) = self.alias {
            cx.order(Order::Index(alias.content, self.id));
            self.ask_under_alias(cx);
        } else {
            self.drop_channels(cx, |channel| channel.terms.is_alias);
        }
        self.check_on(cx);
    }

    pub(super) fn awaits_probe_to_check(&self) -> bool {
        matches!(&self.stage, Stage::Checking { left, asked, .. } if left.count() > 0 && asked.is_empty())
    }

    /// Channels to other downloads are opened anew, so that what they bring is known to be the version.
    pub(super) fn ask_under_alias(&mut self, cx: &mut Context) {
        if self.keys().count() > 1 && self.is_downloading() {
            self.drop_channels(cx, |channel| !channel.has_all);
            self.clock.keyed = cx.now;
            self.look_now(cx);
        }
    }

    /// A download by SHA-256 goes on asking its groups, under the digest alone.
    fn keep_private(&mut self, cx: &mut Context) {
        self.origin.is_private |= !self.groups.is_empty();
        self.claims.withdraw();
        if matches!(self.goal, Goal::Name { .. }) {
            self.groups.clear();
        }
        self.drop_channels(cx, |_| true);
        self.look_now(cx);
    }

    pub(super) fn tend_resolving(&mut self, cx: &mut Context) {
        if self.origin.is_held() {
            let due = self.clock.started + self.grace(cx);
            if due <= cx.now {
                self.origin.start(cx, self.id);
            } else {
                self.clock.tick_by(cx, due);
            }
        }
        if !matches!(self.stage, Stage::Resolving) {
            return;
        }
        let latest = self.looks.demand.versions.first().copied().zip(self.looks.choose_at);
        match (self.goal, self.key, self.origin.probe(), latest) {
            (Goal::Name { name, .. }, None, _, Some((version, due))) if cx.now >= due && !self.origin.has_hope() => {
                cx.report(Event::PossiblyStale { transfer: self.id, seen: version.seen });
                self.adopt_file(cx, version.content, version.length);
                self.content.iter_mut().for_each(|content| content.version = Some((name, version)));
            }
            // A member who has the file knows its length better than an origin that may have moved on.
            (Goal::Sha256 { .. }, Some(key), Some(probe), _) => {
                let grace = self.grace(cx);
                let is_held =
                    self.looks.demand.versions.iter().any(|it| self.alias.is_some_and(|own| own.content == it.content));
                match probe.length {
                    Some(length) if is_held || cx.now >= self.clock.started + grace / 2 => {
                        self.adopt_file(cx, key, length);
                        self.ask_under_alias(cx);
                    }
                    None if cx.now >= self.clock.started + grace => self.download_plainly(cx),
                    _ => {}
                }
            }
            _ => {}
        }
    }

    pub(super) fn adopt_file(&mut self, cx: &mut Context, key: Id, length: u64) {
        match Layout::standard(length) {
            Ok(layout) if layout.pieces() <= cx.config.limits.pieces => self.adopt(cx, Content::unhashed(key, layout)),
            _ => self.fail(cx, Failure::TooLarge),
        }
    }

    pub(super) fn download_plainly(&mut self, cx: &mut Context) {
        cx.report(Event::UsingOrigin { transfer: self.id, reason: OriginReason::Unversioned });
        cx.act(Action::PlainDownload { transfer: self.id });
        cx.order(Order::Forget(self.id));
        self.end(cx);
    }

    /// Records which version of its name the content is. One fetched by its SHA-256 is known to be
    /// the origin's present version only if all of it came from there, or under that version's ID.
    pub(super) fn note_origin_version(&mut self) {
        let name = match self.goal {
            Goal::Name { name, .. } => Some(name),
            Goal::Sha256 { name, .. } => name
                .filter(|_| {
                    self.unconfirmed.count() == 0 && self.keys().count() > 1
                        || self.layout().is_some_and(|it| it.length() == self.tally.origin)
                })
                .filter(|_| !self.origin.is_private),
            Goal::Known => None,
        };
        let probe = self.origin.probe().filter(|probe| !probe.private);
        if let Some((content, (name, probe))) = self.content.as_mut().zip(name.zip(probe)) {
            content.version = version_of(name, probe).map(|version| (name, version));
        }
    }
}

fn version_of(name: Id, probe: &Probe) -> Option<Version> {
    let length = probe.length?;
    Some(Version {
        content: Id::of_version(name, probe.validator.as_ref()?.as_bytes(), length),
        length,
        seen: probe.seen,
    })
}
