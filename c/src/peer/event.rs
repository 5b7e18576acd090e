//! What a peer's message means, as C sees it.

use std::ffi::c_char;
use std::ptr;

use lanfirst_core::bt::{self, Part, Violation};

use crate::values::fixed_text;

/// A range of one piece.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Block {
    pub piece: u32,
    pub begin: u32,
    pub length: u32,
}

/// What a message means. Each kind names the fields that it sets.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum PeerEventKind {
    /// The bytes call for nothing from the client.
    None,
    /// Without Fast, our requests are gone with that.
    Choked,
    Unchoked,
    Interested,
    NotInterested,
    /// The peer has `block.piece`.
    Has,
    /// The peer has the pieces in this part of its bitfield: `data`.
    HasBits,
    HasAll,
    /// The peer wants `block`, which now waits in `lanfirst_peer_uploads`.
    Requested,
    /// Part of a `block` that we requested: `data`.
    Data,
    /// The peer will not send `block`.
    Rejected,
    /// We may request `block.piece` while choked. It does not say that the peer has it.
    AllowedFast,
    /// The peer advises `block.piece`. It does not say that the peer has it.
    Suggested,
    /// Part of a BEP 10 message: `extension` and `data`.
    Extended,
}

/// One message of the peer's, or as much of its payload as has arrived.
#[repr(C)]
pub struct PeerEvent {
    pub kind: PeerEventKind,
    pub block: Block,
    pub extension: u8,
    /// It points into the bytes that were passed in.
    pub data: *const u8,
    pub data_length: u32,
    /// Where `data` starts in the payload, which has `total` bytes.
    pub offset: u32,
    pub total: u32,
    /// After `LANFIRST_STATUS_VIOLATION`, the rule that was broken. Else it is empty.
    pub violation: [c_char; 64],
}

impl PeerEvent {
    pub(super) fn new(event: Option<bt::PeerEvent<'_>>) -> Self {
        use PeerEventKind as Kind;
        match event {
            Some(bt::PeerEvent::Choked) => Self::of(Kind::Choked),
            Some(bt::PeerEvent::Unchoked) => Self::of(Kind::Unchoked),
            Some(bt::PeerEvent::Interest(true)) => Self::of(Kind::Interested),
            Some(bt::PeerEvent::Interest(false)) => Self::of(Kind::NotInterested),
            Some(bt::PeerEvent::Has(piece)) => Self::of_piece(Kind::Has, piece),
            Some(bt::PeerEvent::HasBits(part)) => Self::of_part(Kind::HasBits, part),
            Some(bt::PeerEvent::HasAll) => Self::of(Kind::HasAll),
            Some(bt::PeerEvent::Requested(block)) => Self { block: block.into(), ..Self::of(Kind::Requested) },
            Some(bt::PeerEvent::Data { block, data }) => {
                Self { block: block.into(), ..Self::of_part(Kind::Data, data) }
            }
            Some(bt::PeerEvent::Rejected(block)) => Self { block: block.into(), ..Self::of(Kind::Rejected) },
            Some(bt::PeerEvent::AllowedFast(piece)) => Self::of_piece(Kind::AllowedFast, piece),
            Some(bt::PeerEvent::Suggested(piece)) => Self::of_piece(Kind::Suggested, piece),
            Some(bt::PeerEvent::Extended { id, payload }) => {
                Self { extension: id, ..Self::of_part(Kind::Extended, payload) }
            }
            _ => Self::of(Kind::None),
        }
    }

    pub(super) fn of_violation(violation: Violation) -> Self {
        Self { violation: fixed_text(violation), ..Self::new(None) }
    }

    fn of(kind: PeerEventKind) -> Self {
        let block = Block::default();
        Self { kind, block, extension: 0, data: ptr::null(), data_length: 0, offset: 0, total: 0, violation: [0; _] }
    }

    fn of_piece(kind: PeerEventKind, piece: u32) -> Self {
        Self { block: Block { piece, ..Block::default() }, ..Self::of(kind) }
    }

    fn of_part(kind: PeerEventKind, Part { total, offset, bytes }: Part<'_>) -> Self {
        Self { data: bytes.as_ptr(), data_length: bytes.len() as u32, offset, total, ..Self::of(kind) }
    }
}

impl From<bt::Block> for Block {
    fn from(bt::Block { piece, begin, length }: bt::Block) -> Self {
        Self { piece, begin, length }
    }
}

impl From<Block> for bt::Block {
    fn from(Block { piece, begin, length }: Block) -> Self {
        Self { piece, begin, length }
    }
}
