//! Extension messages, and fetching the info dictionary (BEP 9) from one peer after another.

use alloc::vec::Vec;

use sha1::{Digest, Sha1};

use super::channel::{Channel, MAX_UPLOADS};
use super::{Goal, Stage, Transfer};
use crate::bt::extension::{ExtensionHandshake, METADATA_PIECE, MetadataMessage};
use crate::bt::{Message, Part, Violation};
use crate::bytes::Reader;
use crate::node::context::Context;
use crate::node::{ConnId, Content, Failure};
use crate::{Id, Instant};

const HANDSHAKE: u8 = 0;
const OUR_METADATA_ID: u8 = 1;
/// On a link only.
const LOAD: u8 = 2;
/// A piece of metadata with its dictionary. No message that we know is longer.
const MAX_MESSAGE: u32 = METADATA_PIECE as u32 + 1024;
/// Pieces requested at once.
const DEPTH: usize = 16;

pub(super) struct Incoming {
    pub(super) from: ConnId,
    size: usize,
    /// It grows as the pieces come, so that a mere claim of size costs nothing.
    bytes: Vec<u8>,
    /// The pieces that have been requested and have not come, which they may in any order.
    awaited: heapless::Vec<usize, DEPTH>,
    requested: usize,
    deadline: Instant,
}

impl Channel {
    /// Sends our extension handshake, at the start and whenever it has changed.
    pub(super) fn introduce(
        &mut self,
        cx: &mut Context,
        is_torrent: bool,
        content: Option<&Content>,
        is_complete: bool,
    ) {
        let handshake = ExtensionHandshake {
            metadata_id: is_torrent.then_some(OUR_METADATA_ID),
            metadata_size: content.and_then(Content::info).map(|info| info.len() as u32),
            queue: Some(MAX_UPLOADS as u32),
            upload_only: is_complete,
        };
        if self.terms.extended {
            let payload = handshake.encode();
            self.outbox.send(cx, Message::Extended { id: HANDSHAKE, payload: Part::whole(payload.as_ref()) });
        }
    }

    fn send_metadata(&mut self, cx: &mut Context, message: MetadataMessage<'_>) {
        let Some(id) = self.told.metadata_id.filter(|id| *id != 0) else { return };
        let (head, tail) = message.encode();
        let head = head.as_ref();
        let total = (head.len() + tail.len()) as u32;
        for (offset, bytes) in [(0, head), (head.len() as u32, tail)] {
            self.outbox.send(cx, Message::Extended { id, payload: Part { total, offset, bytes } });
        }
    }
}

impl Transfer {
    pub(super) fn handle_extended(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        id: u8,
        part: Part<'_>,
    ) -> Result<(), Violation> {
        let Some(channel) =
            self.channels.get_mut(&conn).filter(|it| id <= OUR_METADATA_ID || (id == LOAD && it.is_link()))
        else {
            return Ok(());
        };
        if part.total > MAX_MESSAGE {
            return Err(Violation::Extension);
        }
        channel.extended.reserve_exact(part.total as usize - channel.extended.len());
        channel.extended.extend_from_slice(part.bytes);
        if !part.is_last() {
            return Ok(());
        }
        let payload = core::mem::take(&mut channel.extended);
        if id == LOAD {
            let mut fields = Reader(&payload);
            let (downloads, rate) = fields.u32().zip(fields.u32()).ok_or(Violation::Extension)?;
            channel.load = Some((downloads, rate, cx.now));
            return Ok(());
        } else if id == HANDSHAKE {
            let (new, old) = (ExtensionHandshake::decode(&payload)?, channel.told);
            channel.told = ExtensionHandshake {
                metadata_id: new.metadata_id.or(old.metadata_id),
                metadata_size: new.metadata_size.or(old.metadata_size),
                queue: new.queue.or(old.queue),
                ..new
            };
            self.tend_metadata(cx);
            self.drop_if_done(cx, conn);
            return Ok(());
        }
        match MetadataMessage::decode(&payload)? {
            Some(MetadataMessage::Request { piece }) => {
                let may_serve = self.groups.len() <= 1 || !channel.is_link();
                let info = self.content.as_ref().and_then(Content::info).filter(|_| may_serve).unwrap_or_default();
                let has_room = channel.outbox.bytes.len() < cx.config.limits.backlog / 2;
                let answer = match info.chunks(METADATA_PIECE).nth(piece as usize).filter(|_| has_room) {
                    Some(bytes) => MetadataMessage::Data { piece, total_size: info.len() as u32, bytes },
                    None => MetadataMessage::Reject { piece },
                };
                channel.send_metadata(cx, answer);
            }
            Some(MetadataMessage::Data { piece, bytes, .. }) => {
                self.handle_metadata_piece(cx, conn, piece as usize, bytes)
            }
            Some(MetadataMessage::Reject { .. }) => self.give_up_metadata_from(cx, conn),
            None => {}
        }
        Ok(())
    }

    pub(in crate::node) fn send_load(&mut self, cx: &mut Context, conn: ConnId, downloads: u32, rate: u32) {
        if let Some(channel) = self.channels.get_mut(&conn) {
            let fields = [downloads.to_be_bytes(), rate.to_be_bytes()];
            channel.outbox.send(cx, Message::Extended { id: LOAD, payload: Part::whole(fields.as_flattened()) });
        }
    }

    pub(super) fn tend_metadata(&mut self, cx: &mut Context) {
        if let Some(incoming) = &self.metadata {
            return if cx.now >= incoming.deadline {
                self.give_up_metadata_from(cx, incoming.from)
            };
        } else if self.goal != Goal::Known || !matches!(self.stage, Stage::Resolving) {
            return;
        }
        let size_at = |channel: &Channel| {
            let size = channel.told.metadata_size? as usize;
            let serves = channel.told.metadata_id? != 0 && channel.benched.is_none();
            (serves && (1..=cx.config.limits.metadata).contains(&size)).then_some(size)
        };
        let offers = self.channels.values_mut().filter_map(|channel| Some((size_at(channel)?, channel)));
        let Some((size, channel)) = offers.min_by_key(|(_, channel)| channel.stall) else { return };
        let requested = size.div_ceil(METADATA_PIECE).min(DEPTH);
        for piece in 0..requested {
            channel.send_metadata(cx, MetadataMessage::Request { piece: piece as u32 });
        }
        self.looks.has_seen_pieces = true;
        self.metadata = Some(Incoming {
            from: channel.conn(),
            size,
            bytes: Vec::new(),
            awaited: (0..requested).collect(),
            requested,
            deadline: cx.now + channel.stall,
        });
    }

    fn give_up_metadata_from(&mut self, cx: &mut Context, conn: ConnId) {
        if self.metadata.take_if(|incoming| incoming.from == conn).is_some() {
            self.channels.entry(conn).and_modify(|channel| channel.bench(cx.now));
            self.tend_metadata(cx);
        }
    }

    fn handle_metadata_piece(&mut self, cx: &mut Context, conn: ConnId, piece: usize, bytes: &[u8]) {
        let incoming = self.metadata.as_mut().filter(|it| it.from == conn && it.awaited.contains(&piece));
        let Some((incoming, channel)) = incoming.zip(self.channels.get_mut(&conn)) else { return };
        let range = piece * METADATA_PIECE..incoming.size.min((piece + 1) * METADATA_PIECE);
        if bytes.len() != range.len() {
            return self.give_up_metadata_from(cx, conn);
        }
        incoming.bytes.resize(incoming.bytes.len().max(range.end), 0);
        incoming.bytes[range].copy_from_slice(bytes);
        incoming.awaited.retain(|other| *other != piece);
        incoming.deadline = cx.now + channel.stall;
        self.clock.progressed = cx.now;
        if incoming.requested * METADATA_PIECE < incoming.size && incoming.awaited.push(incoming.requested).is_ok() {
            channel.send_metadata(cx, MetadataMessage::Request { piece: incoming.requested as u32 });
            incoming.requested += 1;
        }
        let Some(Incoming { bytes, .. }) = self.metadata.take_if(|it| it.awaited.is_empty()) else { return };
        if self.key != Some(Id(Sha1::digest(&bytes).into())) {
            let account = self.tally.index_of(channel.terms.source);
            self.ban(cx, account, None);
            return self.tend_metadata(cx);
        }
        self.settle_on_group(cx, conn);
        match Content::torrent(bytes) {
            Ok(content) => self.adopt(cx, content),
            Err(error) => self.fail(cx, Failure::Torrent(error)),
        }
    }
}
