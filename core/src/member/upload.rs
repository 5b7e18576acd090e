//! The serving half of a channel: telling the peer what we have, and sending what it asks for.
//!
//! Nothing is queued when a piece is gained. The next message is worked out when the wire is free,
//! so a peer that reads slowly costs no memory.

use heapless::Deque;

use super::content::Content;
use super::extended::{HANDSHAKE_ID, METADATA_ID};
use super::frontier::Frontier;
use super::outbox::{MAX_UPLOADS, Outbox, Source, Wire};
use super::storage::Storage;
use crate::bt::extension::{ExtensionHandshake, METADATA_PIECE, MetadataMessage};
use crate::bt::{Message, Part};

/// A whole node asks for this many pieces of metadata at once.
const MAX_METADATA_REQUESTS: usize = 16;

pub(super) struct Upload {
    /// The pieces that the peer knows us to have.
    told: Frontier,
    /// The content's count of gains when it last knew of all.
    told_gains: u32,
    /// Whether our last extension handshake offered metadata, and whether it said that we are done.
    introduced: (bool, bool),
    metadata_requests: Deque<u32, MAX_METADATA_REQUESTS>,
}

impl Upload {
    /// For a peer that is getting our bitfield. Our extension handshake follows that at once, since
    /// the peer cannot answer a request for metadata without it.
    pub(super) fn new(outbox: &mut Outbox, content: &Content<'_, impl Storage>) -> Self {
        introduce(outbox, content);
        Self {
            told: Frontier::before(content.first_missing()),
            told_gains: content.gains(),
            introduced: standing(content),
            metadata_requests: Deque::new(),
        }
    }

    /// False if too many wait.
    pub(super) fn queue_metadata(&mut self, piece: u32) -> bool {
        self.metadata_requests.push_back(piece).is_ok()
    }

    /// A seed has no use for our Haves.
    pub(super) fn stop_telling(&mut self) {
        self.told = Frontier::ALL;
    }

    pub(super) fn has_work(&self, wire: &Wire, content: &Content<'_, impl Storage>) -> bool {
        self.introduced != standing(content)
            || self.told_gains != content.gains()
            || !self.metadata_requests.is_empty()
            || !wire.uploads().is_empty()
    }

    /// Puts the next message, if there is one, in an empty outbox.
    pub(super) fn refill(
        &mut self,
        wire: &mut Wire,
        outbox: &mut Outbox,
        content: &Content<'_, impl Storage>,
        metadata_id: u8,
    ) {
        if let Some(piece) = self.next_have(content) {
            outbox.send(Message::Have(piece));
        } else if self.introduced != standing(content) {
            self.introduced = standing(content);
            introduce(outbox, content);
        } else if let Some(piece) = self.metadata_requests.pop_front() {
            send_metadata(outbox, metadata_id, piece, content.metadata().unwrap_or_default().len() as u64);
        } else if let Some(block) = wire.poll_upload() {
            let Some(layout) = content.layout().filter(|_| content.has(block.piece)) else {
                return wire.reject(block, |message| outbox.send(message));
            };
            let start = layout.offset(block.piece) + u64::from(block.begin);
            let data = Part { total: block.length, offset: 0, bytes: &[] };
            let header = Message::Piece { piece: block.piece, begin: block.begin, data };
            outbox.send_from(header, Source::Content, start..start + u64::from(block.length));
        }
    }

    fn next_have(&mut self, content: &Content<'_, impl Storage>) -> Option<u32> {
        if self.told_gains == content.gains() {
            return None;
        }
        let piece = self.told.reach().find(|&piece| content.has(piece) && !self.told.contains(piece));
        match piece {
            Some(piece) => self.told.insert(piece, |_| false),
            None => self.told_gains = content.gains(),
        }
        piece
    }
}

fn introduce(outbox: &mut Outbox, content: &Content<'_, impl Storage>) {
    let handshake = ExtensionHandshake {
        metadata_id: Some(METADATA_ID),
        metadata_size: content.metadata().map(|metadata| metadata.len() as u32),
        queue: Some(MAX_UPLOADS as u32),
        upload_only: content.is_complete(),
        ipv4: None,
    };
    outbox.send(Message::Extended { id: HANDSHAKE_ID, payload: Part::whole(handshake.encode().as_ref()) });
}

fn send_metadata(outbox: &mut Outbox, id: u8, piece: u32, size: u64) {
    let start = (u64::from(piece) * METADATA_PIECE as u64).min(size);
    let end = (start + METADATA_PIECE as u64).min(size);
    let message = match start < end {
        true => MetadataMessage::Data { piece, total_size: size as u32, bytes: &[] },
        false => MetadataMessage::Reject { piece },
    };
    outbox.send_metadata(id, message, start..end);
}

fn standing(content: &Content<'_, impl Storage>) -> (bool, bool) {
    (content.layout().is_some(), content.is_complete())
}
