//! The scheduler: which peer is asked for which block.
//!
//! A piece has one owner at a time. It changes hands, keeping the bytes that it has, when its owner
//! goes, rejects it, stalls, or is much slower than a peer with nothing to do.

use alloc::vec::Vec;
use core::time::Duration;

use super::Transfer;
use super::active::{Active, ActiveList, Owner, Trust};
use super::channel::{Channel, MAX_REQUESTS};
use super::pace::bytes_in;
use super::picker::Picker;
use crate::node::ConnId;
use crate::node::context::Context;
use crate::{Instant, Layout};

/// Pieces under way. Past half of it, those that nobody works on lose what they have.
const MAX_ACTIVE: usize = 2048;
/// Blocks requested of a peer whose rate is low or unknown.
const MIN_DEPTH: u64 = 4;
const MAX_STALL: Duration = Duration::from_secs(120);

impl Transfer {
    pub(in crate::node) fn request_everywhere(&mut self, cx: &mut Context) {
        let mut next = self.channels.keys().next().copied();
        while let Some(conn) = next {
            self.request_from(cx, conn);
            next = self.channels.range(ConnId(conn.0 + 1)..).next().map(|(conn, _)| *conn);
        }
    }

    pub(super) fn request_from(&mut self, cx: &mut Context, conn: ConnId) {
        let Some(layout) = self.layout().filter(|_| self.is_fetching()) else { return };
        let is_ready = |channel: &Channel| {
            channel.is_useful() && !channel.is_dry && (channel.requested > 0 || self.sources() < cx.config.sources)
        };
        if !self.channels.get(&conn).is_some_and(|channel| is_ready(channel)) {
            return;
        }
        let origin_is_usable = self.origin.is_ready();
        let Some(channel) = self.channels.get_mut(&conn) else { return };
        if channel.requested == 0 {
            (channel.heard, channel.busy_since) = (cx.now, cx.now);
        }
        let window = cx.config.limits.window;
        let depth = bytes_in(channel.pace.horizon, channel.meter.get()).max(MIN_DEPTH * u64::from(channel.block));
        let depth = depth.min((window / cx.config.sources.max(1)).max(1) as u64) as usize;
        let queue = channel.told.queue.map_or(MAX_REQUESTS / 2, |queue| (queue as usize).clamp(1, MAX_REQUESTS));
        while channel.requested < depth && channel.open_requests < queue {
            let taken = cx.requested + cx.unwritten;
            if taken > 0 && taken + channel.block as usize > window {
                cx.window_is_full = true;
                return;
            }
            let current = channel.current.filter(|piece| channel.peer.may_request(*piece));
            let current = current.and_then(|piece| self.active.get_mut(piece));
            let current = current.filter(|active| active.owner == Some(Owner::Peer(conn)));
            let Some(block) = current.and_then(|active| active.next_block(channel.block)) else {
                channel.current = channel.choose(&mut self.picker, &mut self.active, origin_is_usable);
                let Some(piece) = channel.current else { return channel.is_dry = true };
                self.active.get_or_add(piece, Layout::size(layout, piece)).assign(Owner::Peer(conn), cx.now);
                continue;
            };
            if !channel.peer.request(block, |message| channel.outbox.send(cx, message)) {
                return;
            }
            channel.open_requests += 1;
            channel.requested += block.length as usize;
            cx.requested += block.length as usize;
        }
    }

    pub(super) fn handle_rejected(&mut self, cx: &mut Context, conn: ConnId, piece: u32) {
        let Some(channel) = self.channels.get_mut(&conn) else { return };
        channel.recount(cx);
        // After a Choke, the Rejects are routine and the rest of them are on their way.
        let is_refusal = !channel.peer.is_choked() && channel.avoided.iter().all(|(other, _)| *other != piece);
        if is_refusal && channel.avoided.push((piece, cx.now + channel.pace.stall)).is_err() {
            channel.bench(cx.now);
        }
        if self.active.get(piece).is_some_and(|active| active.owner == Some(Owner::Peer(conn))) {
            self.release(cx, piece);
        }
        self.request_everywhere(cx);
    }

    /// Takes a piece from its owner, cancelling what is still requested of it.
    pub(super) fn release(&mut self, cx: &mut Context, piece: u32) {
        let Some(active) = self.active.get_mut(piece) else { return };
        if let Some(Owner::Peer(conn)) = active.owner.take()
            && let Some(channel) = self.channels.get_mut(&conn)
        {
            channel.cancel(cx, |block| block.piece == piece);
        }
        active.contested = true;

        self.offer_again();
        self.advance_piece(cx, piece);
    }

    pub(super) fn release_where(&mut self, cx: &mut Context, chosen: impl Fn(&Active) -> bool) {
        let pieces = self.active.iter().filter(|active| active.is_hungry() && chosen(active));
        for piece in pieces.map(|active| active.piece).collect::<Vec<_>>() {
            self.release(cx, piece);
        }
    }

    /// Frees the pieces whose owners are asked for nothing of them, as after a Choke.
    pub(super) fn release_unrequested(&mut self, cx: &mut Context) {
        let is_idle = |active: &&Active| match active.owner {
            Some(Owner::Peer(conn)) if active.is_hungry() => self.channels.get(&conn).is_none_or(|channel| {
                let waits_for_room = channel.current == Some(active.piece) && channel.requested > 0;
                !waits_for_room && channel.peer.requests().all(|block| block.piece != active.piece)
            }),
            _ => false,
        };
        for piece in self.active.iter().filter(is_idle).map(|active| active.piece).collect::<Vec<_>>() {
            self.release(cx, piece);
        }
    }

    /// Some piece has lost its owner, so every peer may have something to do again.
    pub(super) fn offer_again(&mut self) {
        self.active.may_have_orphans = true;
        self.channels.values_mut().for_each(|channel| channel.is_dry = false);
    }

    /// The scheduler's timed rules. `elapsed` is the time since they last ran.
    pub(super) fn tend_requests(&mut self, cx: &mut Context, elapsed: Duration) {
        for channel in self.channels.values_mut() {
            if channel.requested > 0 || channel.meter.unsampled > 0 {
                channel.meter.sample(elapsed, 2 * channel.pace.horizon);
            }
            if channel.requested > 0 && cx.now - channel.heard >= channel.stall * channel.sharers() {
                debug!("{:?} has stalled", channel.terms.source);
                channel.cancel(cx, |_| true);
                channel.bench(cx.now);
            }
            channel.avoided.retain(|(_, until)| *until > cx.now);
        }
        self.displace_slowest(cx);
        self.release_unrequested(cx);
        if self.active.len() > MAX_ACTIVE / 2 {
            let orphans = self.active.iter().filter(|active| active.owner.is_none() && active.is_hungry());
            for piece in orphans.map(|active| active.piece).collect::<Vec<_>>() {
                self.start_over(cx, piece, Trust::Anyone);
            }
        }
        self.offer_again();
        self.request_everywhere(cx);
        for conn in self.conns_where(|channel| channel.is_dry && channel.requested == 0 && channel.is_useful()) {
            self.take_over(cx, conn);
        }
    }

    fn sources(&self) -> usize {
        self.channels.values().filter(|channel| channel.requested > 0).count()
    }

    /// Makes room among the sources for a peer that may be much faster than the slowest.
    fn displace_slowest(&mut self, cx: &mut Context) {
        let sources = self.channels.values().filter(|channel| channel.requested > 0);
        let best = sources.clone().map(|channel| channel.meter.get()).max().unwrap_or(0);
        let tried = sources.filter(|channel| cx.now - channel.busy_since >= channel.pace.stall);
        let Some(slowest) = tried.min_by_key(|channel| channel.meter.get()) else { return };
        let (conn, rate) = (slowest.conn(), slowest.meter.get());
        let waits = |channel: &&Channel| channel.requested == 0 && channel.is_useful() && !channel.peer.is_choked();
        if self.sources() >= cx.config.sources
            && rate < best.max(cx.config.starvation_rate.into()) / 4
            && self.channels.values().map(|channel| &**channel).filter(waits).any(|channel| channel.may_outrun(rate))
            && let Some(channel) = self.channels.get_mut(&conn)
        {
            channel.cancel(cx, |_| true);
            channel.benched = Some(cx.now + channel.pace.stall);
        }
    }

    fn take_over(&mut self, cx: &mut Context, conn: ConnId) {
        let Some((idle, layout)) = self.channels.get(&conn).zip(self.layout()) else { return };
        let is_laggard = |active: &&Active| {
            let (rate, backlog) = match active.owner {
                Some(Owner::Origin) => (self.origin.meter.get(), layout.size(active.piece) - active.received()),
                Some(Owner::Peer(owner)) => self.channels.get(&owner).map_or((0, 1), |owner| {
                    (owner.meter.get(), (owner.requested as u32).max(layout.size(active.piece) - active.received()))
                }),
                None => return false,
            };
            let tenure = idle.pace.tenure;
            cx.now - active.owned_since >= tenure && bytes_in(tenure, rate) < backlog.into() && idle.may_outrun(rate)
        };
        let takeable = |it: &&Active| it.is_hungry() && it.trust == Trust::Anyone && idle.can_supply(it.piece);
        let laggard = self.active.iter().filter(takeable).find(is_laggard).map(|active| active.piece);
        if let Some(piece) = laggard.filter(|_| self.sources() < cx.config.sources) {
            self.release(cx, piece);
            self.request_from(cx, conn);
        }
    }
}

impl Channel {
    /// Each time, it is also given longer to answer.
    pub(super) fn bench(&mut self, now: Instant) {
        self.benched = Some(now + self.stall);
        self.stall = (2 * self.stall).min(MAX_STALL);
    }

    /// How many downloads take turns with ours on the peer's line to this machine.
    pub(super) fn sharers(&self) -> u32 {
        self.load.map_or(1, |(downloads, ..)| downloads.clamp(1, 16))
    }

    fn may_outrun(&self, rate: u64) -> bool {
        self.meter.rate.is_none_or(|own| own / 2 > rate)
    }

    /// The next piece to own: one that is begun; while choked, an allowed one; a suggested one; or
    /// the rarest.
    fn choose(&mut self, picker: &mut Picker, active: &mut ActiveList, origin_is_usable: bool) -> Option<u32> {
        if active.may_have_orphans {
            let mut orphans = active.iter().filter(|active| active.owner.is_none() && active.is_hungry()).peekable();
            let any = orphans.peek().is_some();
            let is_for_peers = |active: &Active| active.trust != Trust::OriginOnly || !origin_is_usable;
            let orphan = orphans.find(|it| is_for_peers(it) && self.can_supply(it.piece)).map(|it| it.piece);
            drop(orphans);
            active.may_have_orphans = any;
            if orphan.is_some() {
                return orphan;
            }
        }
        if active.len() >= MAX_ACTIVE {
            return None;
        }
        let mut take = |piece: &u32| self.can_supply(*piece) && picker.take(*piece);
        if self.peer.is_choked() {
            return self.peer.allowed().iter().copied().find(take);
        }
        if let Some(piece) = self.suggested.oldest_ordered().copied().find(&mut take) {
            return Some(piece);
        }
        self.cursor = picker.take_rarest((!self.has_all).then_some(&self.has), self.cursor)?;
        Some(self.cursor)
    }
}
