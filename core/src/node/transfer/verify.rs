//! A piece's way from the wire to `have`: written, hashed, and either gained or blamed on someone.

use super::active::{Owner, Trust};
use super::tally::{Provider, SourceIndex};
use super::{Goal, Sink, Transfer};
use crate::bt::{Block, Part};
use crate::link::Frame;
use crate::node::context::Context;
use crate::node::{Action, ConnId, Event, Failure, Job, Source, Write};

const MIXED_FAILURES: u8 = 3;

impl Transfer {
    pub(in crate::node) fn handle_vouch(&mut self, cx: &mut Context, conn: ConnId, piece: u32, hash: [u8; 20]) {
        let is_torrent = self.is_torrent();
        let Some(active) = self.active.get_mut(piece).filter(|active| active.is_hungry() && !is_torrent) else {
            return;
        };
        let is_owner = active.owner == Some(Owner::Peer(conn));
        if (is_owner || active.trust == Trust::Anyone) && *active.vouch.get_or_insert(hash) != hash {
            debug!("members disagree on piece {:?}", piece);
            let account = self.channels.get(&conn).and_then(|channel| channel.account);
            if let (&[(only, _)], false) = (&active.from_peers[..], active.trust == Trust::Anyone)
                && account == Some(only)
            {
                // It contradicts itself.
                self.ban(cx, only, None);
            }
            self.start_over(cx, piece, if self.origin.is_ready() { Trust::OriginOnly } else { Trust::OneSource });
        }
    }

    pub(in crate::node) fn handle_written(&mut self, cx: &mut Context, write: &Write, ok: bool) {
        self.unwritten = self.unwritten.saturating_sub(write.length as usize);
        if !ok {
            return self.fail(cx, Failure::Storage);
        }
        if let Some(active) = self.active.get_mut(write.piece) {
            active.writes = active.writes.saturating_sub(1);
            self.advance_piece(cx, write.piece);
        }
        self.prepare_if_drained(cx);
    }

    pub(in crate::node) fn handle_verified(
        &mut self,
        cx: &mut Context,
        job: Job,
        piece: u32,
        hash: Option<[u8; 20]>,
    ) -> bool {
        if self.handle_rechecked(cx, job, piece, hash) || self.handle_checked(cx, job, piece, hash) {
            return false;
        }
        let active = self.active.get(piece).filter(|active| active.verifying == Some(job));
        let Some((active, content)) = active.zip(self.content.as_mut()) else { return false };
        let Some(hash) = hash else {
            self.fail(cx, Failure::Storage);
            return false;
        };
        let known = content.hashes()[piece as usize];
        let is_right = match content.info() {
            Some(_) => hash == known,
            None => active.from_peers.is_empty() || active.vouch == Some(hash),
        };
        if !is_right {
            self.handle_wrong_piece(cx, piece);
            return false;
        }
        content.learn_hash(piece, hash);
        if active.is_unconfirmed {
            self.unconfirmed.insert(piece);
        } else {
            self.unconfirmed.remove(piece);
        }
        self.tally.origin += u64::from(active.from_origin);
        active.from_peers.iter().for_each(|&(peer, bytes)| self.tally.credit(peer, bytes));
        let provider = active.from_peers.first().map_or(Provider::Origin, |(peer, _)| Provider::Peer(*peer));
        let earlier = self.tally.providers.get_mut(piece as usize).map(|slot| core::mem::replace(slot, provider));
        if let Some(Provider::Peer(liar)) = earlier.filter(|_| hash != known) {
            self.ban(cx, liar, None);
        }
        self.active.remove(piece);
        let is_provider = |account: Option<SourceIndex>| account.map(Provider::Peer) == Some(provider);
        if let Some(conn) =
            self.channels.values().find(|channel| is_provider(channel.account)).map(|channel| channel.conn())
        {
            self.settle_on_group(cx, conn);
        }
        self.gain(cx, piece, provider == Provider::Origin);
        self.finish_if_whole(cx);
        true
    }

    pub(super) fn handle_block(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        block: Block,
        data: Part<'_>,
        sink: &mut Sink<'_>,
    ) {
        let Some(channel) = self.channels.get_mut(&conn) else { return };
        let account = *channel.account.get_or_insert_with(|| self.tally.index_of(channel.terms.source));
        channel.heard = cx.now;
        channel.meter.unsampled += data.bytes.len() as u64;
        // A cancelled block is welcome too, though it has no room in the window.
        let has_room = cx.unwritten < cx.config.limits.window;
        let is_welcome = self.active.get(block.piece).is_some_and(|active| {
            let is_owner = active.owner == Some(Owner::Peer(conn));
            active.is_hungry() && (is_owner || (active.trust == Trust::Anyone && has_room))
        });
        if data.is_last() {
            channel.recount(cx);
        }
        if is_welcome {
            let is_by_digest = matches!(self.goal, Goal::Sha256 { .. }) && !channel.terms.is_alias;
            self.active.get_mut(block.piece).into_iter().for_each(|active| active.is_unconfirmed |= is_by_digest);
            let stored = self.store(cx, block.piece, block.begin + data.offset, data.bytes, Some(account), sink);
            self.clock.from_peers += stored;
        }
    }

    /// Passes on the bytes that are new, and says how many they were. `peer` is `None` for the origin.
    pub(super) fn store(
        &mut self,
        cx: &mut Context,
        piece: u32,
        begin: u32,
        bytes: &[u8],
        peer: Option<SourceIndex>,
        sink: &mut Sink<'_>,
    ) -> u64 {
        let Some((layout, active)) = self.layout().zip(self.active.get_mut(piece)) else { return 0 };
        let (mut rest, mut stored) = (begin..begin + bytes.len() as u32, 0);
        while let Some(new) = active.fill(rest.clone(), peer) {
            let (offset, length) = (layout.offset(piece) + u64::from(new.start), new.end - new.start);
            let write = Write { transfer: self.id, offset, piece, begin: new.start, length };
            sink(write, &bytes[(new.start - begin) as usize..(new.end - begin) as usize]);
            active.writes += 1;
            stored += length as usize;
            rest.start = new.end;
        }
        if stored > 0 {
            self.unwritten += stored;
            cx.unwritten += stored;
            self.clock.progressed = cx.now;
            if active.is_full() && active.contested {
                self.channels.values_mut().for_each(|channel| channel.cancel(cx, |block| block.piece == piece));
            }
        }
        stored as u64
    }

    /// Does what had to wait for a piece's writes to land.
    pub(super) fn advance_piece(&mut self, cx: &mut Context, piece: u32) {
        let Some((layout, active)) = self.layout().zip(self.active.get_mut(piece)) else { return };
        if active.writes > 0 {
            return;
        }
        if active.spoiled {
            active.wipe();
            self.offer_again();
            self.clock.hurry(cx);
        } else if active.is_full() && active.verifying.is_none() {
            let job = cx.job(self.id);
            active.verifying = Some(job);
            cx.act(Action::Verify { job, piece, range: layout.offset(piece)..layout.offset(piece + 1) });
        }
    }

    pub(super) fn start_over(&mut self, cx: &mut Context, piece: u32, trust: Trust) {
        if let Some(active) = self.active.get_mut(piece) {
            (active.spoiled, active.trust) = (true, trust);
            self.release(cx, piece);
        }
        if self.active.get(piece).is_some_and(|active| active.trust == Trust::Anyone && !active.spoiled) {
            self.active.remove(piece);
            self.picker.put_back(piece);
        }
    }

    /// A piece is verified. If it `is_new_to_the_lan`, only a few peers hear of it at first.
    pub(super) fn gain(&mut self, cx: &mut Context, piece: u32, is_new_to_the_lan: bool) {
        self.have.insert(piece);
        self.tell_of(cx, piece, is_new_to_the_lan);
        let (is_fetching, is_whole) = (self.is_fetching(), self.is_whole());
        for channel in self.channels.values_mut().filter(|channel| is_fetching && channel.has.contains(piece)) {
            channel.lacked -= 1;
            if channel.lacked == 0 && !is_whole {
                channel.update_interest(cx);
            }
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.layout().is_some_and(|layout| layout.pieces() == self.have.count())
    }

    /// Takes no more from a source. If a wrong `piece` is the cause, a member is told of it.
    pub(super) fn ban(&mut self, cx: &mut Context, peer: SourceIndex, piece: Option<u32>) {
        let Some(source) = self.tally.ban(peer) else { return };
        cx.report(Event::BadSource { transfer: self.id, source });
        for conn in self.conns_where(|channel| super::tally::is_same(&channel.terms.source, &source)) {
            if let Some(piece) = piece {
                self.channels[&conn].send_frame(cx, |channel| Frame::BadPiece { channel, piece });
            }
            self.drop_channel(cx, conn);
        }
    }

    fn handle_wrong_piece(&mut self, cx: &mut Context, piece: u32) {
        let Some(active) = self.active.get_mut(piece) else { return };
        let trust = match (&active.from_peers[..], active.from_origin) {
            // A web seed that has been given up already, alone or with its successor, may be the cause.
            ([], _) if active.web_seed != Some(self.origin.seed()) => Trust::Anyone,
            ([], _) => {
                cx.report(Event::BadSource { transfer: self.id, source: Source::Origin });
                self.origin.discard(Failure::WrongHash);
                self.stop_run(cx);
                Trust::Anyone
            }
            (&[(peer, _)], 0) => {
                self.ban(cx, peer, Some(piece));
                Trust::Anyone
            }
            // To begin a piece badly and let go of it, time after time, must not work for ever.
            (&[(first, _), ..], _) if active.mixed_failures >= MIXED_FAILURES => {
                self.ban(cx, first, Some(piece));
                Trust::OneSource
            }
            _ => {
                active.mixed_failures += 1;
                Trust::OneSource
            }
        };
        self.start_over(cx, piece, trust);
    }
}
