//! What arrives on a link: records, and the frames in them.

use alloc::vec::Vec;

use super::dialling::KEEP_ALIVE;
use super::groups::Slot;
use super::member::{Cause, ChannelSlot};
use super::transfer::{Sink, Terms};
use super::{ConnId, Error, Event, MessageKind, Node, Refused, Source, TransferId};
use crate::bt::FastSeed;
use crate::link::{self, FRAME_HEADER, Frame, Frames, MAX_RECORD, MIN_RECORD, Role};
use crate::pool::Purpose;
use crate::{Id, Instant};

/// Channels on one link, open or asked for.
const MAX_CHANNELS: usize = 256;

impl Node {
    /// The longest payload of [`send_message`](Self::send_message).
    pub const MAX_MESSAGE: usize = MIN_RECORD - FRAME_HEADER - 1;

    /// Sends one of the embedder's own messages, of a `kind` from 0 to 127, dialling the member if
    /// need be. It is lost if the link fails. The member gets it as [`Event::Message`].
    pub fn send_message(&mut self, now: Instant, peer: Id, group: Id, kind: u8, payload: &[u8]) -> Result<(), Error> {
        self.step(now, |node| {
            node.check_running()?;
            if kind >= 0x80 || payload.len() > Self::MAX_MESSAGE {
                return Err(Error::Limit("a message's kind and length"));
            }
            let group = node.groups.find(&group).ok_or(Error::UnknownGroup)?;
            let (slot, contact) = (group.slot, group.table.get(&peer));
            let linked = node.link_to(&peer).filter(|conn| node.members[conn].has_proved(slot));
            let conn = match linked {
                Some(conn) => Some(conn),
                None => node.reach(contact.ok_or(Error::UnknownPeer)?, slot, Purpose::Rpc),
            };
            let member = conn.and_then(|conn| node.members.get_mut(&conn)).ok_or(Error::Limit("dialled"))?;
            let sent = member.send_in(&mut node.cx, slot, &Frame::Custom { kind, group: slot, payload });
            sent.then_some(()).ok_or(Error::Limit("backlog"))
        })
    }

    pub(super) fn send_frame(&mut self, conn: ConnId, frame: &Frame<'_>) {
        if let Some(member) = self.members.get_mut(&conn) {
            member.send(&mut self.cx, frame);
        }
    }

    pub(super) fn read_member(
        &mut self,
        conn: ConnId,
        bytes: &mut [u8],
        sink: &mut Sink<'_>,
    ) -> Result<usize, Refused> {
        let mut used = 0;
        while let Some(member) = self.members.get_mut(&conn) {
            let rest = &mut bytes[used..];
            if member.parting {
                return Ok(bytes.len());
            }
            let Some(link) = member.link_mut() else {
                match self.read_handshake(conn, rest).map_err(Refused::Link)? {
                    0 => break,
                    length => used += length,
                }
                continue;
            };
            let Some(opened) = link.cipher.opener.open(rest).map_err(Refused::Link)? else { break };
            link.heard = self.cx.now;
            if !link.groups.is_empty() {
                (member.suspect, member.socket.deadline) = (false, self.cx.after(KEEP_ALIVE));
            }
            self.pool.handle_activity(self.cx.now, &conn);
            used += opened.consumed;
            for frame in Frames::new(&rest[opened.plaintext]) {
                self.handle_frame(conn, frame.map_err(Refused::Link)?, sink)?;
            }
        }
        Ok(used)
    }

    /// Asks a member for every download that still wants more peers.
    pub(super) fn ask_member(&mut self, conn: ConnId) {
        for transfer in self.downloads.iter().copied().collect::<Vec<_>>() {
            self.ask(conn, transfer);
        }
    }

    /// Opening a channel is how one asks whether a member holds the content.
    pub(super) fn ask(&mut self, conn: ConnId, id: TransferId) {
        let Some((member, transfer)) = self.members.get_mut(&conn).zip(self.transfers.get(&id)) else { return };
        if !transfer.wants_peers(&self.cx) {
            return;
        }
        let shared = |slot: &Slot| self.groups.get(*slot).is_some_and(|group| transfer.groups().contains(&group.id));
        let asks = member.groups().filter(shared).flat_map(|group| transfer.keys().map(move |key| (group, key)));
        for (group, content) in asks.collect::<Vec<_>>() {
            let is_taken = |slot: &ChannelSlot| {
                slot.transfer == id && (slot.is_open || (slot.group, slot.content) == (group, content))
            };
            if member.channels.iter().any(is_taken) || member.channels.len() >= MAX_CHANNELS {
                continue;
            }
            let Some(link) = member.link_mut() else { return };
            let number = link.next_channel;
            link.next_channel = number.wrapping_add(2);
            member.channels.push(ChannelSlot { number, transfer: id, group, content, is_open: false });
            let (length, piece_length) = transfer.stated_layout();
            member.send(&mut self.cx, &Frame::Open { channel: number, group, content, length, piece_length });
        }
    }

    fn handle_frame(&mut self, conn: ConnId, frame: Frame<'_>, sink: &mut Sink<'_>) -> Result<(), Refused> {
        let Some(member) = self.members.get_mut(&conn) else { return Ok(()) };
        let Some(link) = member.link() else { return Ok(()) };
        let contact = link.contact;
        // A frame for a group that was not proved here is dropped.
        let ours = |theirs| link.groups.iter().find(|(number, _)| *number == theirs).map(|(_, slot)| *slot);
        let open = |number| {
            let slot = member.channels.iter().find(|slot| slot.number == number && slot.is_open)?;
            Some(slot.transfer)
        };
        let cx = &mut self.cx;
        match frame {
            Frame::Data { channel, bytes } => {
                if let Some(transfer) = open(channel).and_then(|id| self.transfers.get_mut(&id)) {
                    transfer.handle_wire(cx, conn, bytes, sink).map_err(Refused::Wire)?;
                }
            }
            Frame::Vouch { channel, piece, hash } => {
                if let Some(transfer) = open(channel).and_then(|id| self.transfers.get_mut(&id)) {
                    transfer.handle_vouch(cx, conn, piece, hash);
                }
            }
            Frame::BadPiece { channel, piece } => {
                if let Some(transfer) = open(channel).and_then(|id| self.transfers.get_mut(&id)) {
                    transfer.handle_complaint(cx, piece);
                }
            }
            Frame::Claim { channel, claim } => {
                if let Some(transfer) = open(channel).and_then(|id| self.transfers.get_mut(&id)) {
                    transfer.handle_claim(cx, conn, claim);
                }
            }
            Frame::Proof { group, proof } => self.handle_proof(conn, group, &proof),
            Frame::Rpc { group, message } => {
                if let Some(group) = ours(group) {
                    self.handle_rpc(conn, group, message).map_err(|_| Refused::Link(link::Error::Frame))?;
                }
            }
            Frame::Open { channel, group, content, length, piece_length } => {
                let is_ours = (channel % 2 == 1) == (link.role == Role::Responder);
                if is_ours || member.channels.iter().any(|slot| slot.number == channel) {
                    return Err(Refused::Link(link::Error::Frame));
                }
                cx.notify(Event::Accepted { from: contact.address, kind: MessageKind::Open });
                let layout = (length, piece_length);
                if ours(group).and_then(|group| self.handle_open(conn, channel, group, content, layout)).is_none() {
                    self.send_frame(conn, &Frame::Close { channel });
                }
            }
            Frame::Accept { channel, length, piece_length } => {
                self.handle_accepted(conn, channel, (length, piece_length))
            }
            Frame::Close { channel } => {
                if let Some(slot) = member.take_slot(|slot| slot.number == channel) {
                    if let Some(transfer) = self.transfers.get_mut(&slot.transfer).filter(|_| slot.is_open) {
                        transfer.handle_channel_lost(cx, conn);
                    }
                    self.review_leases();
                }
            }
            Frame::Goodbye { leaving } => {
                if leaving {
                    self.lose_contact(&contact.id, None);
                }
                self.close(conn);
            }
            Frame::Custom { kind, group, payload } => {
                if let Some(group) = ours(group).and_then(|slot| self.groups.get(slot)) {
                    cx.notify(Event::Accepted { from: contact.address, kind: MessageKind::Custom(kind) });
                    cx.notify(Event::Message { from: contact.id, group: group.id, kind, payload: payload.to_vec() });
                }
            }
            Frame::Unknown { .. } => {}
        }
        Ok(())
    }

    fn handle_proof(&mut self, conn: ConnId, theirs: u8, proof: &[u8; 16]) {
        let Some(member) = self.members.get_mut(&conn) else { return };
        let Some(link) = member.link_mut() else { return };
        let (hash, role, contact) = (link.hash, link.role, link.contact);
        let unproved = self.groups.iter().filter(|group| link.groups.iter().all(|(_, slot)| *slot != group.slot));
        let Some(group) = unproved.into_iter().find(|group| group.keys.verify_proof(&hash, role.opposite(), proof))
        else {
            return;
        };
        let slot = group.slot;
        link.groups.push((theirs, slot));
        member.socket.deadline = self.cx.after(KEEP_ALIVE);
        // The far end may have joined since our first proof, which it could not check then.
        member.send(&mut self.cx, &Frame::Proof { group: slot, proof: group.keys.proof(&hash, role) });
        for (_, frame) in member.held.extract_if(.., |(group, _)| *group == slot).collect::<Vec<_>>() {
            member.send_encoded(&mut self.cx, &frame);
        }
        let (cause, dialled) = (member.dial.take().map(|dial| dial.cause), member.socket.dialled);
        self.ask_member(conn);
        self.meet(slot, contact, cause == Some(Cause::Introduction), !dialled);
        self.review_leases();
    }

    fn handle_open(&mut self, conn: ConnId, number: u32, group: Slot, content: Id, layout: (u64, u32)) -> Option<()> {
        let id = self.holding(self.groups.get(group)?.id, &content)?;
        let member = self.members.get_mut(&conn).filter(|member| member.channels.len() < MAX_CHANNELS)?;
        // Of two Opens that cross, the initiator's stands.
        let gives_way = member.link()?.role == Role::Responder;
        if member.channels.iter().any(|slot| slot.transfer == id && (slot.is_open || !gives_way)) {
            return None;
        }
        member.take_slot(|slot| slot.transfer == id);
        let slot = ChannelSlot { number, transfer: id, group, content, is_open: true };
        self.attach(conn, slot, layout)?;
        let (length, piece_length) = self.transfers.get(&id)?.stated_layout();
        self.send_frame(conn, &Frame::Accept { channel: number, length, piece_length });
        Some(())
    }

    fn handle_accepted(&mut self, conn: ConnId, number: u32, layout: (u64, u32)) {
        let Some(member) = self.members.get_mut(&conn) else { return };
        match member.channels.iter().find(|slot| slot.number == number).copied() {
            // The far end has learnt the layout since the channel was opened.
            Some(slot) if slot.is_open => {
                if let Some(transfer) = self.transfers.get_mut(&slot.transfer)
                    && !transfer.agrees_with(&mut self.cx, layout)
                {
                    transfer.drop_channel(&mut self.cx, conn);
                }
            }
            asked => {
                member.take_slot(|slot| slot.number == number);
                if asked.and_then(|slot| self.attach(conn, ChannelSlot { is_open: true, ..slot }, layout)).is_none() {
                    self.send_frame(conn, &Frame::Close { channel: number });
                }
                self.review_leases();
            }
        }
    }

    fn attach(&mut self, conn: ConnId, slot: ChannelSlot, layout: (u64, u32)) -> Option<()> {
        let (member, transfer) = self.members.get_mut(&conn).zip(self.transfers.get_mut(&slot.transfer))?;
        let (link, group) = (member.link()?, self.groups.get(slot.group)?.id);
        let terms = Terms {
            conn,
            number: slot.number,
            source: Source::Member(link.contact),
            group: Some(group),
            is_alias: transfer.key() != Some(slot.content),
            fast: true,
            extended: true,
            big_blocks: link.cipher.sealer.max_record() >= MAX_RECORD,
            own_seed: FastSeed::of_node(&self.cx.id),
        };
        let fits = transfer.answers_to(&slot.content) && transfer.groups().contains(&group);
        (fits && transfer.admits(&self.cx, &terms) && transfer.agrees_with(&mut self.cx, layout)).then(|| {
            transfer.add_channel(&mut self.cx, terms);
            // Other Opens for the same transfer, in other groups, no longer matter.
            member.channels.retain(|other| other.transfer != slot.transfer);
            member.channels.push(slot);
        })
    }
}
