//! One download, from what the user wants to its outcome. It passes through the [`Phase`]s in order,
//! and starts again if the content turns out to be another.

mod election;
mod fallback;
mod fetching;
mod finder;
mod metadata;
mod origin;
mod padding;
mod patience;
mod picker;
mod piece;
mod policy;
mod relay;
mod resume;
mod scheduler;
mod starvation;
#[cfg(test)]
mod tests;
mod verifier;

use alloc::vec::Vec;
use core::time::Duration;

use self::fallback::Fallback;
use self::fetching::Fetching;
use self::finder::Finder;
use self::metadata::{Arrival, Metadata};
use self::origin::{Origin, SILENCE, State};
use self::patience::{Patience, Prospect};
use self::piece::{Culprit, Piece, Trust};
use self::resume::Resume;
pub use self::verifier::Sink;
use self::verifier::Verdict;
use super::channel::{Channel, Heard};
use super::scope::{Channels, Scope};
use crate::kad::{Contact, Value, Version};
use crate::link::Claim;
use crate::node::groups::GroupNumber;
use crate::node::notice::Notice;
use crate::node::object::Turn;
use crate::node::tally::{Provider, is_same};
use crate::node::timers::Timer;
use crate::node::{
    Action, ConnId, Content, Event, Failure, Fetch, Job, OriginFault, Prepared, Probe, Source, Wanted, Write,
};
use crate::torrent::{self, MAX_METADATA};
use crate::{Id, Instant, Layout};

/// How often the timed rules run.
const TICK: Duration = Duration::from_millis(50);
/// A gap this long means that we were suspended, which is not the peers' fault.
const ASLEEP: Duration = Duration::from_secs(5);
/// How many seconds another machine's clock may be ahead of ours.
const CLOCK_SLACK: u64 = 5 * 60;
/// How long members have to name a later share, after the first has named one. No origin can correct a wrong choice.
const SHARE_GRACE: Duration = Duration::from_secs(1);
/// Channels past which a download asks for no more: while it has a source, and while it has none.
const ENOUGH: usize = 8;
const PLENTY: usize = 32;

pub struct Download {
    goal: Goal,
    phase: Phase,
    fallback: Fallback,
    finder: Finder,
    patience: Patience,
    share_private: bool,
    in_order: bool,
    /// Versions that are dated after this, in Unix seconds, rank below all others.
    latest_date: u64,
    /// When to stop waiting for members to name a later version.
    choose_at: Option<Instant>,
    /// The share's name that has led to the torrent, with the version that was chosen.
    share: Option<(Id, Version)>,
    has_seen_pieces: bool,
    /// Whether the pieces from the origin may be of two versions.
    has_origin_changed: bool,
    /// Who stands for each piece of a download by SHA-256, which may fail as a whole.
    providers: Vec<Provider>,
    /// Bytes that the driver has yet to write, for this content or an earlier version of it.
    unwritten: usize,
    ticked: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// The content ID says it all.
    Torrent,
    Name(Id),
    /// It becomes a torrent once a version is chosen.
    Share(Id),
    Sha256([u8; 32]),
}

#[allow(clippy::large_enum_variant, reason = "a download spends its life in the large one")]
enum Phase {
    /// The layout is not known yet. A torrent's comes with its metadata.
    Resolving(Metadata),
    /// Writes for an earlier version must land before its place is given to this one.
    Draining,
    Preparing(Job),
    Resuming(Resume),
    Fetching(Fetching),
    Digesting(Job),
    Done(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Complete,
    /// It has failed, and has left something to resume from.
    Partial(Failure),
    Failed(Failure),
    /// The driver must download it in one go.
    Plain,
}

/// What comes in.
impl Download {
    pub fn new(scope: &mut Scope<'_>, fetch: Fetch) -> Self {
        let goal = match fetch.wanted {
            Wanted::Torrent(_) | Wanted::InfoHash(_) => Goal::Torrent,
            Wanted::Name(name) => Goal::Name(name),
            Wanted::Share(name) => Goal::Share(name),
            Wanted::Sha256 { digest, .. } => Goal::Sha256(digest),
        };
        // A web seed is not probed, since the torrent says what it must have.
        let origin = match goal {
            _ if !fetch.origin => Origin::default(),
            Goal::Torrent | Goal::Share(_) => Origin::new(State::Ready, fetch.web_seeds),
            _ => Origin::new(State::Deferred, 1),
        };
        let mut download = Self {
            goal,
            phase: Phase::Resolving(Metadata::default()),
            fallback: Fallback::new(scope.now(), origin, fetch.origin_capped),
            finder: Finder::default(),
            patience: Patience::new(scope.now()),
            share_private: fetch.share_private,
            in_order: fetch.in_order,
            latest_date: fetch.unix_time.map_or(u64::MAX, |time| time.saturating_add(CLOCK_SLACK)),
            choose_at: None,
            share: None,
            has_seen_pieces: false,
            has_origin_changed: false,
            providers: Vec::new(),
            unwritten: 0,
            ticked: scope.now(),
        };
        if fetch.private && matches!(goal, Goal::Name(_) | Goal::Sha256(_)) {
            download.keep_private(scope);
        }
        if !fetch.ask_before_probe || scope.holding.groups().is_empty() {
            download.send_deferred_probe(scope);
        }
        if let Wanted::Torrent(content) = fetch.wanted {
            download.adopt(scope, content);
        }
        download.finder.restart(scope);
        scope.hurry();
        download
    }

    pub fn outcome(&self) -> Option<Outcome> {
        if let Phase::Done(outcome) = self.phase { Some(outcome) } else { None }
    }

    pub fn pending_bytes(&self) -> u64 {
        if let Phase::Fetching(fetching) = &self.phase { fetching.pending_bytes() } else { 0 }
    }

    /// How many bytes from the start of a piece are stored, if the origin has brought them all.
    pub fn stored_from_origin(&self, piece: u32) -> u32 {
        let Phase::Fetching(fetching) = &self.phase else { return 0 };
        fetching.pieces().get(piece).map_or(0, Piece::stored_from_origin)
    }

    pub fn follow_inquiry(&mut self, turn: Turn) {
        self.fallback.follow_inquiry(turn);
    }

    pub fn takes_peers(&self) -> bool {
        !self.fallback.is_repairing()
    }

    pub fn wants_peers(&self, channels: &Channels) -> bool {
        let most = if self.fallback.has_source(channels.any(Channel::is_useful)) { ENOUGH } else { PLENTY };
        self.takes_peers() && channels.iter().filter(|channel| !channel.is_snubbed()).count() < most
    }

    /// A probe in flight whose answer could make the finished content private.
    pub fn probe_that_may_forbid(&self) -> Option<Job> {
        self.fallback.origin().pending_probe().filter(|_| self.is_pinned() && !self.share_private)
    }

    pub fn finder(&mut self) -> &mut Finder {
        &mut self.finder
    }

    pub fn origin(&mut self) -> &mut Origin {
        self.fallback.origin_mut()
    }

    pub fn fail(&mut self, scope: &mut Scope<'_>, failure: Failure) {
        let has_pieces = scope.holding.have().count() > 0 || matches!(self.phase, Phase::Resuming(_));
        let can_resume = has_pieces && failure != Failure::WrongHash;
        self.enter(scope, Phase::Done(if can_resume { Outcome::Partial(failure) } else { Outcome::Failed(failure) }));
    }

    /// Asks one peer, or all, for as much as there is room for.
    pub fn request(&mut self, scope: &mut Scope<'_>, only: Option<ConnId>) {
        self.phase.fetching().into_iter().for_each(|fetching| fetching.request(scope, only));
    }

    /// The default patience does not run while the I2P router is at work.
    pub fn handle_session_building(&mut self, scope: &Scope<'_>) {
        if scope.cx.config().patience.is_none() {
            self.patience.note_progress(scope.now());
        }
    }

    /// One more peer has this piece.
    pub fn count_copy(&mut self, piece: u32) {
        self.has_seen_pieces = true;
        self.phase.fetching().into_iter().for_each(|fetching| fetching.scheduler().count_copy(piece));
    }

    /// A lookup under `key` has found a value.
    pub fn handle_found(&mut self, scope: &mut Scope<'_>, group: GroupNumber, key: Id, value: Value) {
        match value {
            Value::Holder(Contact { id, .. }) if id == scope.cx.id() => return,
            Value::Holder(holder) => {
                let source = Source::Member(holder);
                let is_known = scope.channels.any(|channel| is_same(&channel.terms().source, &source));
                if scope.holding.name() != Some(key) && !is_known && !scope.holding.tally().is_banned(&source) {
                    self.finder.add(scope.cx.id(), group, holder);
                }
            }
            Value::Version(version) => {
                let grace = if let Goal::Share(_) = self.goal { SHARE_GRACE } else { scope.cx.config().origin_grace };
                self.choose_at.get_or_insert(scope.now() + grace);
                scope.holding.note_version(version, self.latest_date);
            }
        }
        scope.holding.note_demand();
        self.send_deferred_probe(scope);
    }

    pub fn handle_channel(&mut self, scope: &mut Scope<'_>, conn: ConnId) {
        self.fallback.note_answer(conn);
        self.fallback.greet(scope, conn);
        self.phase.fetching().into_iter().for_each(|fetching| fetching.scheduler().add(scope, conn));
        scope.holding.note_demand();
        self.send_deferred_probe(scope);
    }

    /// A member has answered our Open with Close.
    pub fn handle_declined(&mut self, conn: ConnId) {
        self.fallback.note_answer(conn);
    }

    pub fn handle_channel_closed(&mut self, scope: &mut Scope<'_>, channel: &Channel) {
        self.phase.fetching().into_iter().for_each(|fetching| fetching.handle_channel_closed(scope, channel));
        if channel.offers() {
            self.finder.handle_source_lost();
        }
        scope.hurry();
    }

    /// Whether a member's statement of a layout that we lack is acceptable. A download by SHA-256
    /// learns it so.
    pub fn handle_stated_layout(&mut self, scope: &mut Scope<'_>, (length, piece_length): (u64, u32)) -> bool {
        let is_standard = Layout::standard(length).is_ok_and(|layout| layout.piece_length() == piece_length);
        if let Some(key) = scope.holding.key().filter(|_| self.is_pinned() && is_standard) {
            self.adopt_file(scope, key, length);
            self.finder.restart(scope);
            return self.outcome().is_none();
        }
        self.goal == Goal::Torrent
    }

    pub fn handle_heard(&mut self, scope: &mut Scope<'_>, conn: ConnId, heard: Heard<'_>, sink: &mut Sink<'_>) {
        self.has_seen_pieces |= matches!(heard, Heard::Bitfield) && scope.channels.any(Channel::has_all);
        let is_pinned = self.is_pinned();
        match (&mut self.phase, heard) {
            (Phase::Fetching(fetching), heard) => {
                let stored = fetching.handle_heard(scope, conn, heard, is_pinned, sink);
                self.fallback.count_from_peers(stored);
                self.note_stored(scope.now(), stored);
            }
            (Phase::Resolving(metadata), Heard::MetadataRejected) => metadata.give_up_on(scope, conn),
            (Phase::Resolving(metadata), Heard::Metadata(piece, bytes)) => {
                match metadata.handle_piece(scope, conn, piece as usize, &bytes) {
                    Arrival::Useless => {}
                    Arrival::Part => self.patience.note_progress(scope.now()),
                    Arrival::Whole(info) => {
                        scope.settle_on_group_of(conn);
                        match Content::torrent(info) {
                            Ok(content) => self.adopt(scope, content),
                            Err(error) => self.fail(scope, Failure::Torrent(error)),
                        }
                    }
                }
            }
            _ => {}
        }
        self.ask_for_metadata(scope);
    }

    pub fn handle_vouch(&mut self, scope: &mut Scope<'_>, conn: ConnId, piece: u32, hash: [u8; 20]) {
        let trust = if self.fallback.origin().is_ready() { Trust::OriginOnly } else { Trust::OneSource };
        if let Some(fetching) = self.phase.fetching().filter(|_| !scope.holding.is_torrent()) {
            fetching.handle_vouch(scope, conn, piece, hash, trust);
        }
    }

    pub fn handle_claim(&mut self, scope: &mut Scope<'_>, from: ConnId, claim: Claim) {
        self.fallback.handle_claim(scope, self.phase.fetching(), from, claim);
    }

    pub fn handle_probe(&mut self, scope: &mut Scope<'_>, job: Job, answer: Result<Probe, OriginFault>) {
        if !self.origin().handle_probe(scope.cx, job, answer) {
            return;
        }
        scope.hurry();
        let probe = self.fallback.origin().probe();
        // With no answer, nothing says that an earlier attempt's pieces are public.
        let is_private = probe.map_or(self.phase.awaits_resume(), |probe| probe.private);
        match self.goal {
            Goal::Name(name) => match probe.map(|probe| version_of(name, probe)) {
                None => self.fail(scope, self.fallback.origin().failure()),
                Some(None) => self.enter(scope, Phase::Done(Outcome::Plain)),
                Some(Some(version)) => self.handle_version(scope, version, is_private),
            },
            _ => self.handle_pinned_probe(scope, is_private),
        }
    }

    pub fn handle_prepared(&mut self, scope: &mut Scope<'_>, job: Job, prepared: Prepared) {
        self.phase = match prepared {
            _ if !matches!(self.phase, Phase::Preparing(current) if current == job) => return,
            Prepared::Failed => return self.doubt_length_or_fail(scope, Failure::Storage),
            Prepared::Empty => Phase::Resuming(Resume::default()),
            Prepared::Resumed(hashes) => Phase::Resuming(Resume::new(scope, hashes)),
            Prepared::Part { wanted, resumed } => {
                scope.holding.narrow(&wanted);
                for channel in scope.channels.iter_mut() {
                    scope.holding.unwanted().iter().for_each(|piece| _ = channel.handle_gained(piece));
                }
                Phase::Resuming(if resumed { Resume::new(scope, Vec::new()) } else { Resume::default() })
            }
        };
        self.resume(scope);
    }

    pub fn handle_written(&mut self, scope: &mut Scope<'_>, write: &Write, ok: bool) {
        self.unwritten = self.unwritten.saturating_sub(write.length as usize);
        match &mut self.phase {
            _ if !ok => self.fail(scope, Failure::Storage),
            Phase::Fetching(fetching) => fetching.handle_written(scope, write.piece),
            _ => self.prepare_if_drained(scope),
        }
    }

    /// True if it has gained the piece, and did not have it from an earlier attempt.
    pub fn handle_verified(&mut self, scope: &mut Scope<'_>, job: Job, piece: u32, hash: Option<[u8; 20]>) -> bool {
        let is_pinned = self.is_pinned();
        if let Phase::Resuming(resume) = &mut self.phase {
            resume.handle_hash(scope, job, piece, hash, is_pinned);
            self.resume(scope);
            return false;
        }
        let Some(fetching) = self.phase.fetching() else { return false };
        match fetching.handle_hash(scope, job, piece, hash) {
            Some(Verdict::Gained { provider, differs }) => {
                // Nothing is held back from a node that may be about to exit, or to hand its claim over.
                fetching.release_news(scope, scope.holding.needs_nothing() || self.fallback.is_handing_over());
                let earlier = self.providers.get_mut(piece as usize).map(|slot| core::mem::replace(slot, provider));
                if let (Some(Provider::Peer(liar)), true) = (earlier, differs) {
                    scope.ban(liar, None);
                }
                self.finish_if_whole(scope);
                return true;
            }
            // One that has been given up already may have begun the piece.
            Some(Verdict::Wrong(Culprit::WebSeed(web_seed), _)) if web_seed == self.fallback.origin().web_seed() => {
                scope.cx.report(Event::BadSource { transfer: scope.id, source: Source::Origin });
                self.fallback.end_stream(scope, fetching);
                self.origin().discard(Failure::WrongHash);
            }
            Some(Verdict::Unreadable) => self.fail(scope, Failure::Storage),
            Some(Verdict::Wrong(..)) | None => {}
        }
        false
    }

    pub fn handle_digest(&mut self, scope: &mut Scope<'_>, job: Job, digest: Option<[u8; 32]>) {
        match digest {
            _ if !matches!(self.phase, Phase::Digesting(current) if current == job) => {}
            None => self.fail(scope, Failure::Storage),
            Some(digest) if self.goal != Goal::Sha256(digest) => self.repair(scope),
            Some(_) => {
                self.note_origin_version(scope, scope.holding.name().filter(|_| scope.holding.is_confirmed()));
                self.enter(scope, Phase::Done(Outcome::Complete));
            }
        }
    }

    /// Takes the origin's next bytes, at an offset. False means that the job should stop.
    pub fn handle_origin_data(
        &mut self,
        scope: &mut Scope<'_>,
        job: Job,
        data: (u64, &[u8]),
        sink: &mut Sink<'_>,
    ) -> bool {
        let before = self.fallback.origin().fetched();
        let goes_on = self.phase.fetching().is_some_and(|it| self.fallback.handle_data(scope, it, job, data, sink));
        self.note_stored(scope.now(), (self.fallback.origin().fetched() - before) as usize);
        goes_on
    }

    pub fn handle_origin_end(&mut self, scope: &mut Scope<'_>, job: Job, outcome: Result<(), OriginFault>) {
        let fetching =
            self.phase.fetching().filter(|_| self.fallback.origin().stream().is_some_and(|it| it.job == job));
        let Some(was_useful) = fetching.and_then(|fetching| self.fallback.end_stream(scope, fetching)) else { return };
        let (origin, is_probed) = (self.fallback.origin_mut(), self.goal != Goal::Torrent);
        match outcome {
            Ok(()) if was_useful || !scope.channels.is_empty() || origin.may_start_over() => {}
            Ok(()) => origin.discard(Failure::Origin(OriginFault::Refused)),
            Err(OriginFault::Changed) if is_probed && origin.may_start_over() => {
                origin.start_probe(scope.cx, scope.id);
                self.has_origin_changed = true;
            }
            Err(OriginFault::Changed) if is_probed => self.enter(scope, Phase::Done(Outcome::Plain)),
            Err(fault) => origin.discard(Failure::Origin(fault)),
        }
    }

    pub fn handle_timeout(&mut self, scope: &mut Scope<'_>) {
        let (now, elapsed) = (scope.now(), scope.now() - self.ticked);
        scope.cx.wake_in(Timer::Download(scope.id), TICK);
        scope.channels.iter_mut().for_each(|channel| channel.end_snub_if_due(now));
        if elapsed >= ASLEEP {
            self.patience.note_progress(now);
        }
        self.ask_for_metadata(scope);
        self.resolve(scope);
        // Rates over a shorter time would be noise.
        if elapsed >= TICK {
            self.ticked = now;
        }
        if let Phase::Fetching(fetching) = &mut self.phase {
            if elapsed >= TICK {
                fetching.handle_tick(scope, elapsed, self.fallback.origin().own_rate());
                self.fallback.measure(scope, fetching, elapsed, self.patience.progressed());
            }
            fetching.request(scope, None);
            fetching.release_news(scope, self.fallback.is_handing_over());
            if let Goal::Name(_) = self.goal {
                self.origin().recheck_if_due(scope.cx, scope.id);
            }
        }
        self.fallback.update_claims(scope, self.phase.fetching().as_deref());
        self.consult_origin(scope);
        self.finder.look_if_due(scope, self.fallback.has_source(scope.channels.any(Channel::is_useful)));
        self.give_up_if_hopeless(scope);
    }
}

/// From what the user wants to a content ID and a layout.
impl Download {
    fn is_pinned(&self) -> bool {
        matches!(self.goal, Goal::Sha256(_))
    }

    fn send_deferred_probe(&mut self, scope: &mut Scope<'_>) {
        if self.fallback.origin().state() == State::Deferred {
            self.origin().start_probe(scope.cx, scope.id);
        }
    }

    fn ask_for_metadata(&mut self, scope: &mut Scope<'_>) {
        if let (Phase::Resolving(metadata), Goal::Torrent) = (&mut self.phase, self.goal) {
            self.has_seen_pieces |= metadata.ask(scope);
        }
    }

    /// Stops waiting for the group, where its time is up.
    fn resolve(&mut self, scope: &mut Scope<'_>) {
        let (now, grace_ends) = (scope.now(), self.fallback.grace_ends(scope, 2));
        if now >= grace_ends {
            self.send_deferred_probe(scope);
        } else if self.fallback.origin().state() == State::Deferred {
            scope.cx.wake_by(Timer::Download(scope.id), grace_ends);
        }
        let (origin, latest) = (self.fallback.origin(), scope.holding.demand().versions.first().copied());
        match (self.goal, scope.holding.key(), latest, origin.probe().map(|probe| probe.length)) {
            _ if !matches!(self.phase, Phase::Resolving(_)) => {}
            (Goal::Name(name), None, Some(version), _) if self.choose_at <= Some(now) && !origin.is_possible() => {
                scope.cx.report(Event::PossiblyStale { transfer: scope.id, seen: version.seen });
                self.adopt_file(scope, version.content, version.length);
                scope.holding.set_version(Some((name, version)));
            }
            (Goal::Share(name), None, Some(version), _) if self.choose_at <= Some(now) => {
                (self.goal, self.share) = (Goal::Torrent, Some((name, version)));
                scope.holding.set_key(version.content);
                self.patience.note_progress(now);
                self.finder.restart(scope);
            }
            // A member who has the file knows its length better than an origin that may have moved on.
            (Goal::Sha256(_), Some(key), _, Some(Some(length)))
                if scope.holding.is_alias_held() || now >= self.fallback.grace_ends(scope, 1) =>
            {
                self.adopt_file(scope, key, length);
                self.ask_under_alias(scope);
            }
            (Goal::Sha256(_), _, _, Some(None)) if now >= grace_ends => self.enter(scope, Phase::Done(Outcome::Plain)),
            _ => {}
        }
    }

    /// The origin has said which version the name has now.
    fn handle_version(&mut self, scope: &mut Scope<'_>, version: Version, is_private: bool) {
        if is_private {
            self.keep_private(scope);
        }
        match (scope.holding.key(), self.goal) {
            (Some(key), _) if key == version.content => {}
            // One plain answer is of one version, however often the validator changes.
            (Some(_), _) if !self.origin().may_start_over() => self.enter(scope, Phase::Done(Outcome::Plain)),
            (_, goal) => {
                self.adopt_file(scope, version.content, version.length);
                self.note_origin_version(scope, if let Goal::Name(name) = goal { Some(name) } else { None });
            }
        }
    }

    fn handle_pinned_probe(&mut self, scope: &mut Scope<'_>, is_private: bool) {
        if is_private {
            self.keep_private(scope);
        }
        let probe = self.fallback.origin().probe().filter(|_| !self.has_origin_changed);
        let alias = scope.holding.name().zip(probe).and_then(|(name, probe)| version_of(name, probe));
        scope.holding.set_alias(alias);
        scope.close_where(|channel| alias.is_none() && channel.terms().under_alias);
        self.ask_under_alias(scope);
        self.resume(scope);
    }

    /// Channels to other downloads are opened anew, so that what they bring is known to be the version.
    fn ask_under_alias(&mut self, scope: &mut Scope<'_>) {
        if scope.holding.alias().is_some() {
            scope.close_where(|channel| !channel.has_all());
            self.fallback.note_new_content_id(scope.now());
            self.finder.restart(scope);
        }
    }

    /// Unless the user shares it anyway. A download by SHA-256 goes on asking under the digest alone.
    fn keep_private(&mut self, scope: &mut Scope<'_>) {
        if !self.share_private {
            scope.holding.make_private();
            scope.holding.retain_groups(|_| self.is_pinned());
            scope.close_where(|_| true);
            self.fallback.withdraw_claim();
            self.finder.restart(scope);
        }
    }

    /// Records that the content is the version of `name` that the origin has, if that is public.
    fn note_origin_version(&self, scope: &mut Scope<'_>, name: Option<Id>) {
        if let Some((name, probe)) = name.zip(self.fallback.origin().probe().filter(|probe| !probe.private)) {
            scope.holding.set_version(version_of(name, probe).map(|version| (name, version)));
        }
    }

    fn adopt_file(&mut self, scope: &mut Scope<'_>, key: Id, length: u64) {
        match Layout::standard(length).ok().filter(|layout| layout.pieces() <= scope.cx.limits().pieces) {
            Some(layout) => self.adopt(scope, Content::unhashed(key, layout)),
            None => self.fail(scope, Failure::TooLarge),
        }
    }

    /// The layout is known. Any earlier content is given up.
    fn adopt(&mut self, scope: &mut Scope<'_>, content: Content) {
        let (layout, had_content) = (content.layout(), scope.holding.content().is_some());
        let is_new = had_content || scope.holding.key() != Some(content.id());
        scope.close_where(|channel| had_content || (content.is_private() && channel.is_link()));
        self.enter(scope, Phase::Draining);
        scope.holding.adopt(content);
        self.share.into_iter().for_each(|share| scope.holding.set_version(Some(share)));
        if layout.pieces() > scope.cx.limits().pieces {
            return self.fail(scope, Failure::TooLarge);
        }
        self.providers = alloc::vec![Provider::Disk; if self.is_pinned() { layout.pieces() as usize } else { 0 }];
        if is_new {
            self.fallback.note_new_content_id(scope.now());
            self.finder.restart(scope);
        }
        scope.close_where(|channel| channel.has().iter().any(|piece| piece >= layout.pieces()));
        let fast_set = scope.slots.allowed_fast(scope.cx);
        scope.channels.iter_mut().for_each(|channel| channel.handle_layout(scope.cx, scope.holding, layout, fast_set));
        scope.cx.notice(Notice::Advanced(scope.id));
        self.prepare_if_drained(scope);
    }
}

/// From a layout to the outcome.
impl Download {
    /// Gives up whatever the present phase has under way. The first outcome stands.
    fn enter(&mut self, scope: &mut Scope<'_>, next: Phase) {
        self.phase.fetching().into_iter().for_each(|fetching| fetching.scheduler().stop(scope));
        self.fallback.reset();
        if self.outcome().is_none() {
            self.phase = next;
        }
    }

    fn note_stored(&mut self, now: Instant, bytes: usize) {
        self.unwritten += bytes;
        if bytes > 0 {
            self.patience.note_progress(now);
        }
    }

    fn prepare_if_drained(&mut self, scope: &mut Scope<'_>) {
        if let (Phase::Draining, 0, Some(content)) = (&self.phase, self.unwritten, scope.holding.content()) {
            let job = scope.cx.job(scope.id);
            self.phase = Phase::Preparing(job);
            scope.cx.act(Action::Prepare { job, content: content.id(), layout: content.layout() });
        }
    }

    fn resume(&mut self, scope: &mut Scope<'_>) {
        // An earlier attempt's pieces may be private, which only the probe can say.
        let must_wait = self.phase.awaits_resume() && self.fallback.origin().is_unanswered();
        if let (Phase::Resuming(resume), false) = (&mut self.phase, must_wait)
            && !resume.ask(scope)
        {
            self.start_fetching(scope);
        }
    }

    fn start_fetching(&mut self, scope: &mut Scope<'_>) {
        let Some(layout) = scope.holding.layout() else { return };
        self.phase = Phase::Fetching(Fetching::new(scope, layout, self.in_order));
        self.patience.note_progress(scope.now());
        self.fallback.start_measuring(scope.now());
        self.finish_if_whole(scope);
        self.request(scope, None);
        self.consult_origin(scope);
    }

    fn consult_origin(&mut self, scope: &mut Scope<'_>) {
        let Some((fetching, key)) = self.phase.fetching().zip(scope.holding.key()) else { return };
        let Some((piece, reason)) = self.fallback.consult(scope, fetching, self.has_seen_pieces) else { return };
        let is_delivering = scope.now() - self.patience.progressed() < SILENCE && scope.channels.any(Channel::offers);
        match self.fallback.origin().probe().map_or(Some(fetching.layout().length()), |probe| probe.length) {
            Some(length) if length == fetching.layout().length() => {
                self.fallback.start_stream(scope, fetching, piece, reason)
            }
            // Only a download by SHA-256 can have taken another length from a member. While members
            // deliver, however slowly, the origin has probably moved on to another file.
            Some(_) if is_delivering && !self.fallback.is_repairing() => {}
            Some(length) => {
                for provider in core::mem::take(&mut self.providers) {
                    if let (Provider::Peer(liar), true) = (provider, self.fallback.is_repairing()) {
                        scope.ban(liar, None);
                    }
                }
                self.adopt_file(scope, key, length);
            }
            None => self.enter(scope, Phase::Done(Outcome::Plain)),
        }
    }

    fn finish_if_whole(&mut self, scope: &mut Scope<'_>) {
        if scope.holding.has_every_piece() && self.is_pinned() {
            let job = scope.cx.job(scope.id);
            scope.cx.act(Action::Digest { job });
            self.enter(scope, Phase::Digesting(job));
        } else if scope.holding.needs_nothing() {
            self.enter(scope, Phase::Done(Outcome::Complete));
        }
    }

    /// The whole file has the wrong hash: all that did not come from the origin is fetched from there.
    fn repair(&mut self, scope: &mut Scope<'_>) {
        let is_mixed = core::mem::take(&mut self.has_origin_changed);
        let is_sound = |provider: &Provider| !is_mixed && *provider == Provider::Origin;
        if self.providers.iter().all(is_sound) || !self.fallback.origin().is_possible() {
            // With no origin to compare with, only a sole source can be named.
            if let [first @ Provider::Peer(peer), rest @ ..] = &self.providers[..]
                && rest.iter().all(|provider| provider == first)
            {
                scope.ban(*peer, None);
            }
            return self.doubt_length_or_fail(scope, Failure::WrongHash);
        }
        scope.close_where(|_| true);
        scope.holding.keep_from_origin(|piece| self.providers.get(piece as usize).is_some_and(is_sound));
        self.fallback.start_repair();
        self.start_fetching(scope);
    }

    /// A download by SHA-256 may have its length from a member, who may have lied.
    fn doubt_length_or_fail(&mut self, scope: &mut Scope<'_>, failure: Failure) {
        let origin = self.fallback.origin();
        let is_confirmed =
            origin.probe().is_some_and(|probe| probe.length == scope.holding.layout().map(Layout::length));
        if is_confirmed || !self.is_pinned() || !origin.is_possible() || self.fallback.is_repairing() {
            return self.fail(scope, failure);
        }
        scope.close_where(|_| true);
        scope.holding.forget_content();
        self.fallback.start_repair();
        self.enter(scope, Phase::Resolving(Metadata::default()));
        scope.hurry();
    }

    fn give_up_if_hopeless(&mut self, scope: &mut Scope<'_>) {
        let is_crowded_out = scope.window.waits_for_disk() && scope.channels.any(Channel::is_useful);
        let (waits_for_driver, lacks_metadata) = match &self.phase {
            Phase::Resolving(_) => (false, self.goal == Goal::Torrent),
            Phase::Fetching(fetching) => (fetching.pieces().iter().any(Piece::is_full), false),
            _ => (true, false),
        };
        if waits_for_driver || is_crowded_out || self.unwritten > 0 {
            return self.patience.note_progress(scope.now());
        }
        let smallest_metadata = scope.channels.iter().filter_map(Channel::metadata_size).min();
        let oversized = smallest_metadata.filter(|size| lacks_metadata && *size > scope.cx.limits().metadata);
        let awaits_turn = scope.channels.any(|it| !it.is_link() && it.offers() && it.peer().is_choked());
        let prospect = match (scope.holding.groups().is_empty(), scope.holding.has_swarm()) {
            (true, false) => Prospect::None,
            _ if oversized.is_some() => Prospect::Poor,
            _ if scope.cx.config().i2p.is_none() && (awaits_turn || self.fallback.has_rival()) => Prospect::Promised,
            (false, false) if !self.has_seen_pieces => Prospect::Poor,
            _ => Prospect::Fair,
        };
        // A web seed has no metadata to give.
        if self.patience.has_run_out(scope.cx, prospect) && (!self.fallback.origin().is_possible() || lacks_metadata) {
            let failure = match (oversized, self.fallback.origin().failure()) {
                (Some(size), _) if size > MAX_METADATA => Failure::Torrent(torrent::Error::TooLarge),
                (Some(_), _) => Failure::TooLarge,
                // One wrong piece from a web seed does not spoil the right ones.
                (_, Failure::WrongHash) if self.goal == Goal::Torrent && scope.holding.have().count() > 0 => {
                    Failure::Origin(OriginFault::Changed)
                }
                (_, failure) => failure,
            };
            self.fail(scope, failure);
        }
    }
}

impl Phase {
    fn fetching(&mut self) -> Option<&mut Fetching> {
        if let Self::Fetching(fetching) = self { Some(fetching) } else { None }
    }

    /// Whether an earlier attempt has left pieces, and none of them has been looked at.
    fn awaits_resume(&self) -> bool {
        matches!(self, Self::Resuming(resume) if resume.is_unstarted())
    }
}

fn version_of(name: Id, probe: &Probe) -> Option<Version> {
    let (length, validator) = (probe.length?, probe.validator.as_ref()?);
    Some(Version { content: Id::of_version(name, validator.as_bytes(), length), length, seen: probe.seen })
}
