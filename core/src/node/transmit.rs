//! What goes out. Control frames go first, then the channels' messages, then one block.

use super::member::Member;
use super::socket::drain_into;
use super::transfer::Upload;
use super::{ConnId, Node, Read, TransferId, Transmit};
use crate::Instant;
use crate::bt::Message;
use crate::link::{DATA_HEADER, Frame, Frames, RECORD_HEADER, RECORD_OVERHEAD};

/// Room for a Vouch, the header of a Data frame and the header of a Piece.
const BLOCK_HEADERS: usize = 64;

impl Node {
    /// Puts the next bytes for a connection at the start of `buffer`: one record, or one block.
    ///
    /// The buffer must hold the [smallest](super::Limits::SMALLEST) `buffer_size`, and records are
    /// cut to fit it.
    pub fn poll_transmit(&mut self, now: Instant, conn: ConnId, buffer: &mut [u8]) -> Option<Transmit> {
        self.step(now, |node| {
            let (socket, _) = node.socket(conn)?;
            let transmit = if socket.reading || socket.local.is_none() {
                None
            } else if !socket.outbox.is_empty() {
                Some(Transmit::Bytes(drain_into(&mut socket.outbox, buffer)))
            } else {
                node.poll_link(conn, buffer).or_else(|| node.poll_stranger(conn, buffer))
            };
            let (socket, _) = node.socket(conn)?;
            socket.signalled &= transmit.is_some();
            socket.reading |= matches!(transmit, Some(Transmit::Read(_)));
            if transmit.is_none() && node.members.get(&conn).is_some_and(|it| it.parting && it.frames.is_empty()) {
                node.close(conn);
            }
            transmit
        })
    }

    /// Finishes a [`Transmit::Read`] whose gap has been filled, or could not be. Gives the number of
    /// bytes to send from the start of `buffer`. Go on polling after it.
    pub fn handle_read(&mut self, now: Instant, read: Read, buffer: &mut [u8], ok: bool) -> usize {
        self.step(now, |node| {
            if let Some(transfer) = node.transfers.get_mut(&read.transfer).filter(|_| !ok) {
                transfer.handle_storage_failure(&mut node.cx);
            }
            let Some((socket, cx)) = node.socket(read.conn) else { return 0 };
            socket.reading = false;
            socket.signal(cx);
            match node.members.get_mut(&read.conn).and_then(|member| member.link_mut()) {
                _ if !ok => 0,
                Some(link) => link.cipher.sealer.seal(buffer, read.gap.end - RECORD_HEADER).unwrap_or(0),
                None => read.gap.end.min(buffer.len()),
            }
        })
    }

    fn poll_link(&mut self, conn: ConnId, buffer: &mut [u8]) -> Option<Transmit> {
        let member = self.members.get_mut(&conn)?;
        let room = member.link()?.cipher.sealer.max_record().min(buffer.len().checked_sub(RECORD_OVERHEAD)?);
        let record = &mut buffer[RECORD_HEADER..][..room];

        let mut length = take_frames(member, record);
        // A channel's bytes must not overtake the frame that opens it.
        let channels_may_send = member.frames.is_empty() && !member.parting;
        for slot in member.channels.iter().filter(|slot| slot.is_open && channels_may_send) {
            let Some((header, body)) = record[length..].split_first_chunk_mut::<DATA_HEADER>() else { break };
            let taken = self.transfers.get_mut(&slot.transfer).map_or(0, |transfer| transfer.poll_wire(conn, body));
            if taken > 0 {
                *header = Frame::data_header(slot.number, taken);
                length += DATA_HEADER + taken;
            }
        }
        if length > 0 {
            return member.link_mut()?.cipher.sealer.seal(buffer, length).ok().map(Transmit::Bytes);
        }

        let most = room.checked_sub(BLOCK_HEADERS).filter(|_| channels_may_send)?;
        let mut open = member.channels.iter().enumerate().filter(|(_, slot)| slot.is_open);
        let (place, slot, upload) = open.find_map(|(place, slot)| {
            Some((place, *slot, self.transfers.get_mut(&slot.transfer)?.poll_upload(&mut self.cx, conn, most)?))
        })?;
        member.uploaded += upload.length as u64;
        member.channels.rotate_left(place + 1);
        if let Some(hash) = upload.vouch {
            length += Frame::Vouch { channel: slot.number, piece: upload.piece, hash }.encode(record)?;
        }
        let start = RECORD_HEADER + length + DATA_HEADER;
        let read = leave_gap(conn, slot.transfer, &upload, buffer, start);
        buffer[start - DATA_HEADER..start].copy_from_slice(&Frame::data_header(slot.number, read.gap.end - start));
        Some(Transmit::Read(read))
    }

    fn poll_stranger(&mut self, conn: ConnId, buffer: &mut [u8]) -> Option<Transmit> {
        let id = self.strangers.get(&conn)?.transfer?;
        let transfer = self.transfers.get_mut(&id)?;
        match transfer.poll_wire(conn, buffer) {
            0 => {
                let upload = transfer.poll_upload(&mut self.cx, conn, buffer.len().checked_sub(BLOCK_HEADERS)?)?;
                Some(Transmit::Read(leave_gap(conn, id, &upload, buffer, 0)))
            }
            length => Some(Transmit::Bytes(length)),
        }
    }
}

fn take_frames(member: &mut Member, record: &mut [u8]) -> usize {
    let (mut frames, mut length) = (Frames::new(&member.frames), 0);
    while frames.next().is_some() && member.frames.len() - frames.rest().len() <= record.len() {
        length = member.frames.len() - frames.rest().len();
    }
    drain_into(&mut member.frames, &mut record[..length])
}

/// Writes the header of a Piece at `start`, if the block begins here.
fn leave_gap(conn: ConnId, transfer: TransferId, upload: &Upload, buffer: &mut [u8], mut start: usize) -> Read {
    Message::Piece { piece: upload.piece, begin: upload.begin, data: upload.part }.encode(|header| {
        buffer[start..][..header.len()].copy_from_slice(header);
        start += header.len();
    });
    Read { transfer, offset: upload.offset, gap: start..start + upload.length, conn }
}
