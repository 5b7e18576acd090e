//! What a peer's messages mean for the transfer.

use super::channel::Channel;
use super::{Shown, Sink, Transfer};
use crate::bt::{FastCheck, PeerEvent, Violation};
use crate::node::context::Context;
use crate::node::{ConnId, Source};
use crate::{Id, Layout};

impl Transfer {
    pub(in crate::node) fn handle_wire(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        mut bytes: &[u8],
        sink: &mut Sink<'_>,
    ) -> Result<(), Violation> {
        while let Some(channel) = self.channels.get_mut(&conn)
            && let Some(message) = channel.decoder.decode(&mut bytes)?
        {
            let send = |message: crate::bt::Message<'_>| channel.outbox.send(cx, message);
            // Until the group is settled, what an earlier attempt has left may belong to another.
            let may_serve = self.groups.len() <= 1 || channel.terms.group.is_none();
            let (shown, is_alias) = (
                Shown { have: &self.have, unconfirmed: &self.unconfirmed, is_private: self.origin.is_private },
                channel.terms.is_alias,
            );
            let event = channel.peer.handle_message(message, |piece| may_serve && shown.has(is_alias, piece), send)?;
            if channel.fast_set.is_none() && message.part().is_none_or(|part| part.is_last()) {
                self.offer_allowed_fast(cx, conn);
            }
            if let Some(event) = event {
                self.handle_peer_event(cx, conn, event, sink)?;
            }
        }
        self.request_from(cx, conn);
        Ok(())
    }

    /// Applies what could not be judged before the layout was known. False if the peer has lied.
    pub(super) fn adopt_layout(cx: &mut Context, channel: &mut Channel, key: &Id, layout: Layout) -> bool {
        channel.peer.set_layout(layout);
        channel.cursor = cx.random() as u32 % layout.pieces().max(1);
        channel.check_allowed_fast(cx, key, layout, None);
        channel.has.iter().all(|piece| piece < layout.pieces())
    }

    fn handle_peer_event(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        event: PeerEvent<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), Violation> {
        let Some(channel) = self.channels.get_mut(&conn) else { return Ok(()) };
        match event {
            PeerEvent::Data { block, data } => self.handle_block(cx, conn, block, data, sink),
            PeerEvent::Requested(_) => cx.flush(conn),
            PeerEvent::Rejected(block) => self.handle_rejected(cx, conn, block.piece),
            PeerEvent::Choked => {
                channel.recount(cx);
                self.release_unrequested(cx);
                self.request_everywhere(cx);
            }
            PeerEvent::Unchoked => channel.is_dry = false,
            PeerEvent::Interest(is_interested) => self.handle_interest(cx, conn, is_interested),
            PeerEvent::Has(piece) => {
                self.handle_has(cx, conn, [piece].into_iter())?;
                if self.channels.len() > 1 {
                    self.suggest(cx, conn);
                }
            }
            PeerEvent::HasBits(part) => {
                let bytes = (part.offset..).zip(part.bytes).filter(|(_, byte)| **byte != 0);
                let pieces = bytes
                    .flat_map(|(at, byte)| (0..8).filter(move |bit| byte << bit >= 0x80).map(move |bit| at * 8 + bit));
                self.handle_has(cx, conn, pieces)?;
            }
            PeerEvent::HasAll => {
                channel.has_all = true;
                self.handle_has(cx, conn, [].into_iter())?;
            }
            PeerEvent::AllowedFast(piece) => {
                channel.is_dry = false;
                if let Some(content) = &self.content {
                    channel.check_allowed_fast(cx, &content.id(), content.layout(), Some(piece));
                }
            }
            PeerEvent::Suggested(piece) => channel.suggested.write(piece),
            PeerEvent::Extended { id, payload } => self.handle_extended(cx, conn, id, payload)?,
        }
        Ok(())
    }

    fn handle_has(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        pieces: impl Iterator<Item = u32>,
    ) -> Result<(), Violation> {
        let is_fetching = self.is_fetching();
        let limit = self.layout().map_or(cx.config.limits.pieces, Layout::pieces);
        let Some(channel) = self.channels.get_mut(&conn) else { return Ok(()) };
        for piece in pieces {
            if piece >= limit {
                return Err(Violation::PieceIndex);
            } else if channel.has.insert(piece) && is_fetching {
                self.picker.count_copy(piece, 1);
                channel.lacked += u32::from(!self.have.contains(piece));
            }
        }
        channel.is_dry = false;
        if is_fetching {
            channel.update_interest(cx);
        }
        self.looks.has_seen_pieces |= channel.has_all || channel.has.count() > 0;
        self.drop_if_done(cx, conn);
        Ok(())
    }

    /// A file belongs to one group: the first to deliver something that verifies.
    pub(super) fn settle_on_group(&mut self, cx: &mut Context, conn: ConnId) {
        let group = self.channels.get(&conn).and_then(|channel| channel.terms.group);
        if let Some(group) = group.filter(|_| self.groups.len() > 1) {
            self.groups = alloc::vec![group];
            self.drop_channels(cx, |channel| channel.terms.group.is_some_and(|other| other != group));
        }
    }
}

impl Channel {
    /// Checks one received offer, or all of them.
    fn check_allowed_fast(&mut self, cx: &Context, key: &Id, layout: Layout, only: Option<u32>) {
        let default = if matches!(self.terms.source, Source::I2p(_)) { FastCheck::Lenient } else { FastCheck::Off };
        let (check, own) = (cx.config.fast_check.unwrap_or(default), self.terms.own_seed);
        let is_exempt = |piece| only.is_some_and(|only| only != piece);
        self.peer.retain_allowed(|piece| is_exempt(piece) || check.accepts(own, key, layout.pieces(), piece));
    }
}
