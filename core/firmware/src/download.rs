//! The peer wire of one file: its metadata (BEP 9), and then its blocks.
//!
//! One block is asked for at a time, in order. A piece can then be hashed as it passes through to
//! storage, and no piece or block is ever held in RAM.

use heapless::Vec;
use lanfirst_core::bt::extension::{ExtensionHandshake, MetadataMessage};
use lanfirst_core::bt::{Block, Decoder, Message, Part, Peer, PeerConfig, PeerEvent};
use lanfirst_core::torrent::Info;
use lanfirst_core::{Id, Layout};
use semihosting::println;
use sha1::{Digest, Sha1};

use crate::Fault;
use crate::board::Storage;

/// Enough for about 190 pieces, which is 380 MiB at the default piece size.
const MAX_METADATA: usize = 4096;
const BLOCK: u32 = 16 << 10;
const HANDSHAKE_ID: u8 = 0;
const METADATA_ID: u8 = 1;

pub struct Download {
    wanted: Id,
    decoder: Decoder,
    peer: Peer<1, 0>,
    /// Only a neighbour with the whole file is asked for blocks, which saves keeping its bitfield.
    is_seed: bool,
    /// The extension message that is arriving; once there is a layout, the info dictionary.
    metadata: Vec<u8, MAX_METADATA>,
    layout: Option<Layout>,
    /// The piece being fetched, how much of it has come, and the hash of that.
    piece: u32,
    received: u32,
    hash: Sha1,
    storage: Storage,
}

impl Download {
    pub fn new(wanted: Id, mut send: impl FnMut(Message<'_>)) -> Self {
        let peer = Peer::new(PeerConfig::new(true, None), &[], &mut send);
        let mut handshake = ExtensionHandshake::default();
        handshake.metadata_id = Some(METADATA_ID);
        send(Message::Extended { id: HANDSHAKE_ID, payload: Part::whole(handshake.encode().as_ref()) });
        Self {
            wanted,
            decoder: Decoder::default(),
            peer,
            is_seed: false,
            metadata: Vec::new(),
            layout: None,
            piece: 0,
            received: 0,
            hash: Sha1::new(),
            storage: Storage::open(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.layout.is_some_and(|layout| self.piece == layout.pieces())
    }

    pub fn handle_bytes(&mut self, mut bytes: &[u8], mut send: impl FnMut(Message<'_>)) -> Result<(), Fault> {
        while let Some(message) = self.decoder.decode(&mut bytes)? {
            match (self.peer.handle_message(message, |_| false, &mut send)?, self.layout) {
                (Some(PeerEvent::HasAll), _) => self.is_seed = true,
                (Some(PeerEvent::Extended { id, payload }), None) => self.handle_extended(id, payload, &mut send)?,
                (Some(PeerEvent::Data { data, .. }), Some(layout)) => self.handle_data(layout, data.bytes)?,
                (Some(PeerEvent::Rejected(_)), _) if !self.peer.is_choked() => return Err(Fault::NotServed),
                _ => {}
            }
        }
        if self.peer.is_opened() && !self.is_seed {
            return Err(Fault::NotServed);
        }
        if let Some(layout) = self.layout {
            let (piece, begin) = (self.piece, self.received);
            let length = BLOCK.min(layout.size(piece) - begin);
            self.peer.set_interested(length > 0, &mut send);
            // This is declined while a request is open, or while we are choked.
            let _ = length > 0 && self.peer.request(Block { piece, begin, length }, &mut send);
        }
        Ok(())
    }

    fn handle_extended(&mut self, id: u8, part: Part<'_>, mut send: impl FnMut(Message<'_>)) -> Result<(), Fault> {
        if part.is_first() {
            self.metadata.clear();
        }
        self.metadata.extend_from_slice(part.bytes).map_err(|_| Fault::MetadataTooLong)?;
        match id {
            HANDSHAKE_ID if part.is_last() => {
                let id = ExtensionHandshake::decode(&self.metadata)?.metadata_id.ok_or(Fault::NotServed)?;
                let (request, _) = MetadataMessage::Request { piece: 0 }.encode();
                send(Message::Extended { id, payload: Part::whole(request.as_ref()) });
            }
            METADATA_ID if part.is_last() => match MetadataMessage::decode(&self.metadata)? {
                Some(MetadataMessage::Data { bytes, .. }) => self.adopt_metadata(self.metadata.len() - bytes.len())?,
                Some(MetadataMessage::Reject { .. }) => return Err(Fault::NotServed),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn adopt_metadata(&mut self, start: usize) -> Result<(), Fault> {
        self.metadata.drain(..start);
        let info = Info::parse(&self.metadata)?;
        if info.info_hash() != self.wanted {
            return Err(Fault::WrongHash);
        }
        println!("verified the metadata: {} bytes in {} pieces", info.layout().length(), info.layout().pieces());
        self.peer.set_layout(info.layout());
        self.layout = Some(info.layout());
        Ok(())
    }

    fn handle_data(&mut self, layout: Layout, bytes: &[u8]) -> Result<(), Fault> {
        self.storage.write(layout.offset(self.piece) + u64::from(self.received), bytes);
        self.hash.update(bytes);
        self.received += bytes.len() as u32;
        if self.received == layout.size(self.piece) {
            let expected = Info::parse(&self.metadata)?.piece_hashes().chunks(20).nth(self.piece as usize);
            if expected != Some(&self.hash.finalize_reset()) {
                return Err(Fault::WrongHash);
            }
            println!("verified piece {}", self.piece);
            (self.piece, self.received) = (self.piece + 1, 0);
        }
        Ok(())
    }
}
