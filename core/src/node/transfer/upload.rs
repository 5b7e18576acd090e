//! Serving: upload slots, allowed-fast offers, suggestions, and the blocks themselves.

use core::time::Duration;

use super::channel::Channel;
use super::{Shown, Stage, Transfer};
use crate::Instant;
use crate::bt::{AllowedFast, FastSeed, Message, Part};
use crate::node::context::{Context, Order};
use crate::node::socket::drain_into;
use crate::node::{Action, ConnId, Event, Job, Source};

/// A finished download is quiet once nothing has been taken for so long, or after `MAX_LINGER`.
const QUIET: Duration = Duration::from_secs(1);
const MAX_LINGER: Duration = Duration::from_secs(30);
/// A finished download that is still served after this long is there to stay.
const STAYING: Duration = Duration::from_secs(40);
/// So that complaints cannot keep our disk busy.
const RECHECK_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Serving {
    /// When the download finished, until it has been reported quiet.
    lingering: Option<Instant>,
    staying_at: Option<Instant>,
    uploaded: Instant,
    /// Suggestions go round the pieces, which keeps their copies even.
    next_suggestion: u32,
    recheck: Option<(Job, Instant)>,
}

/// A block, or as much of it as fits a record.
pub(in crate::node) struct Upload {
    pub(in crate::node) piece: u32,
    pub(in crate::node) begin: u32,
    /// Its place in the block, without the bytes.
    pub(in crate::node) part: Part<'static>,
    pub(in crate::node) offset: u64,
    pub(in crate::node) length: usize,
    pub(in crate::node) vouch: Option<[u8; 20]>,
}

impl Transfer {
    /// Moves a channel's waiting messages to `out`, unless a block is half sent.
    pub(in crate::node) fn poll_wire(&mut self, conn: ConnId, out: &mut [u8]) -> usize {
        let channel = self.channels.get_mut(&conn).filter(|channel| channel.sending.is_none());
        channel.map_or(0, |channel| drain_into(&mut channel.outbox.bytes, out))
    }

    pub(in crate::node) fn poll_upload(&mut self, cx: &mut Context, conn: ConnId, most: usize) -> Option<Upload> {
        let (channel, content) = self.channels.get_mut(&conn).zip(self.content.as_ref()).filter(|_| most > 0)?;
        let (block, sent) = match channel.sending {
            Some(sending) => sending,
            None if channel.outbox.bytes.is_empty() => (channel.peer.poll_upload()?, 0),
            None => return None,
        };
        let length = most.min((block.length - sent) as usize);
        channel.sending = Some((block, sent + length as u32)).filter(|(block, sent)| *sent < block.length);
        self.tally.uploaded += length as u64;
        self.serving.uploaded = cx.now;
        Some(Upload {
            piece: block.piece,
            begin: block.begin,
            part: Part { total: block.length, offset: sent, bytes: &[] },
            offset: content.layout().offset(block.piece) + u64::from(block.begin + sent),
            length,
            vouch: content
                .hashes()
                .get(block.piece as usize)
                .copied()
                .filter(|_| sent == 0 && content.info().is_none()),
        })
    }

    pub(in crate::node) fn keep_alive(&mut self, cx: &mut Context, conn: ConnId) {
        self.channels.entry(conn).and_modify(|channel| channel.outbox.send(cx, Message::KeepAlive));
    }

    /// A peer says that a piece of ours was wrong. A file can change without its metadata showing it.
    pub(in crate::node) fn handle_complaint(&mut self, cx: &mut Context, piece: u32) {
        let is_paused = self.serving.recheck.is_some_and(|(_, since)| cx.now - since < RECHECK_PAUSE);
        if let Some(layout) = self.layout().filter(|_| self.have.contains(piece) && !is_paused) {
            let job = cx.job(self.id);
            self.serving.recheck = Some((job, cx.now));
            cx.act(Action::Verify { job, piece, range: layout.offset(piece)..layout.offset(piece + 1) });
        }
    }

    pub(in crate::node) fn is_wanted_on(&self, conn: ConnId) -> bool {
        self.channels.get(&conn).is_some_and(|channel| channel.peer.is_peer_interested())
    }

    pub(in crate::node) fn may_exit_soon(&self) -> bool {
        self.serving.staying_at.is_some()
    }

    pub(in crate::node) fn waiting_for_slots(&self) -> impl Iterator<Item = (ConnId, Instant)> {
        let waiting = self.channels.values().filter(|it| it.peer.is_choking() && it.peer.is_peer_interested());
        waiting.map(|channel| (channel.conn(), channel.slot_since))
    }

    /// Those that want nothing come with the earliest time. Turns are shorter while a crowd waits, so
    /// that nobody gives up first.
    pub(in crate::node) fn able_to_yield_slots(&self, cx: &Context) -> impl Iterator<Item = (ConnId, Instant)> {
        let (now, crowd) = (cx.now, (cx.waiting_for_slots / cx.config.upload_slots.max(1) / 2).clamp(1, 16) as u32);
        self.channels.values().filter(|channel| !channel.peer.is_choking()).filter_map(move |channel| {
            let since = if channel.peer.is_peer_interested() { channel.slot_since } else { Instant::ZERO };
            (since == Instant::ZERO || now - since >= channel.pace.turn / crowd).then_some((channel.conn(), since))
        })
    }

    pub(in crate::node) fn set_choking(&mut self, cx: &mut Context, conn: ConnId, choking: bool) {
        if let Some(channel) = self.channels.get_mut(&conn).filter(|channel| channel.peer.is_choking() != choking) {
            channel.peer.set_choking(choking, |message| channel.outbox.send(cx, message));
            channel.slot_since = cx.now;
            cx.unchoked = if choking { cx.unchoked - 1 } else { cx.unchoked + 1 };
        }
    }

    pub(super) fn handle_interest(&mut self, cx: &mut Context, conn: ConnId, is_interested: bool) {
        let Some(channel) = self.channels.get_mut(&conn) else { return };
        if is_interested && !core::mem::replace(&mut cx.is_uploading, true) {
            cx.loads_reported = cx.after(Duration::ZERO);
        }
        if is_interested && channel.peer.is_choking() {
            channel.slot_since = cx.now;
            cx.order(Order::Greet(conn, self.id));
            self.suggest(cx, conn);
            if cx.unchoked < cx.config.upload_slots {
                return self.set_choking(cx, conn, false);
            }
        } else {
            // A member that follows a download loses interest after every piece, and keeps an unwanted slot.
            if !is_interested && !channel.is_link() {
                self.set_choking(cx, conn, true);
            }
            if cx.waiting_for_slots == 0 {
                return;
            }
        }
        let soon = cx.after(Duration::from_millis(2));
        cx.rechoke_at = Some(cx.rechoke_at.map_or(soon, |at| at.min(soon)));
    }

    /// Offers the pieces of the peer's set that we have. The others follow as we get them.
    pub(super) fn offer_allowed_fast(&mut self, cx: &mut Context, conn: ConnId) {
        let channel = self.channels.get_mut(&conn).filter(|channel| channel.peer.is_opened());
        let Some((channel, content)) = channel.zip(self.content.as_ref()) else { return };
        let seed = match channel.terms.source {
            Source::Member(contact) => FastSeed::of_node(&contact.id),
            Source::Tcp(address) => FastSeed::of_ip(address.ip()),
            Source::I2p(hash) => FastSeed::of_destination_hash(&hash.0),
            Source::Origin => return,
        };
        let is_loaded = cx.waiting_for_slots > cx.config.upload_slots.max(4);
        let k = if is_loaded { cx.config.allowed_fast.div_ceil(2) } else { cx.config.allowed_fast };
        let (shown, is_alias) = (
            Shown { have: &self.have, unconfirmed: &self.unconfirmed, is_private: self.origin.is_private },
            channel.terms.is_alias,
        );
        let key = self.alias.filter(|_| is_alias).map_or(content.id(), |alias| alias.content);
        let set = AllowedFast::new(seed, &key, content.layout().pieces(), k);
        for &piece in set.pieces().iter().filter(|piece| shown.has(is_alias, **piece)) {
            channel.peer.offer(piece, |message| channel.outbox.send(cx, message));
        }
        channel.fast_set = Some(set);
    }

    pub(super) fn suggest(&mut self, cx: &mut Context, conn: ConnId) {
        let pieces = if self.is_complete() { self.have.count() } else { 0 };
        let Some(channel) = self.channels.get_mut(&conn) else { return };
        let next_few = (0..pieces.min(16)).map(|step| (self.serving.next_suggestion + step) % pieces);
        if let Some(piece) = next_few.into_iter().find(|piece| !channel.holds(*piece)) {
            self.serving.next_suggestion = piece + 1;
            channel.peer.suggest(piece, |message| channel.outbox.send(cx, message));
        }
    }

    /// Two ends that both want nothing have nothing to say.
    pub(super) fn drop_if_done(&mut self, cx: &mut Context, conn: ConnId) {
        if self.is_complete() && self.channels.get(&conn).is_some_and(|it| it.wants_nothing(self.have.count())) {
            self.drop_channel(cx, conn);
        }
    }

    pub(super) fn start_serving(&mut self, cx: &mut Context) {
        self.stage = Stage::Serving;
        self.origin.is_repairing = false;
        self.stop_fetching();
        if let Some((name, _)) = self.version() {
            cx.order(Order::Index(name, self.id));
        }
        cx.order(Order::Publish(self.id));
    }

    pub(super) fn complete(&mut self, cx: &mut Context) {
        if self.groups.len() > 1 {
            self.groups.clear();
            self.drop_channels(cx, Channel::is_link);
        }
        self.start_serving(cx);
        cx.report(Event::Complete { transfer: self.id });
        let (pieces, is_torrent) = (self.have.count(), self.is_torrent());
        let is_private = self.origin.is_private;
        self.drop_channels(cx, |channel| is_private || channel.wants_nothing(pieces));
        for channel in self.channels.values_mut() {
            channel.introduce(cx, is_torrent, self.content.as_ref(), true);
        }
        (self.serving.lingering, self.serving.uploaded) = (Some(cx.now), cx.now);
        self.serving.staying_at = Some(cx.now + STAYING);
        self.tend_serving(cx);
    }

    pub(super) fn tend_serving(&mut self, cx: &mut Context) {
        if let Some(since) = self.serving.lingering
            && (self.channels.is_empty() || cx.is_due((self.serving.uploaded + QUIET).min(since + MAX_LINGER)))
        {
            self.serving.lingering = None;
            cx.report(Event::Quiet { transfer: self.id });
        }
        if cx.fires(&mut self.serving.staying_at) {
            cx.order(Order::Publish(self.id));
        }
    }

    /// Whether this ends the check that a complaint has caused.
    pub(super) fn handle_rechecked(&mut self, cx: &mut Context, job: Job, piece: u32, hash: Option<[u8; 20]>) -> bool {
        let is_recheck = self.serving.recheck.is_some_and(|(ours, _)| ours == job);
        let expected = self.content.as_ref().and_then(|content| content.hashes().get(piece as usize).copied());
        if is_recheck && self.have.contains(piece) && hash != expected {
            self.handle_storage_failure(cx);
        }
        is_recheck
    }
}

impl Channel {
    /// Content without pieces is still wanted for its metadata, until the peer says otherwise.
    fn wants_nothing(&self, pieces: u32) -> bool {
        self.has_all || self.told.upload_only || (pieces > 0 && self.has.count() == pieces)
    }
}
