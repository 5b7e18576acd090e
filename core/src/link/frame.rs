//! Frames: a type byte, a three-byte length and a body. A record holds whole frames.
//!
//! Unknown types, and bytes after a known type's last field, are skipped, so that later versions
//! can add both.

use super::Error;
use crate::Id;
use crate::bytes::{Reader, Writer};

/// The bytes of a frame that come before its body.
pub const FRAME_HEADER: usize = 4;
/// The bytes of a [`Frame::Data`] that come before its stream bytes.
pub const DATA_HEADER: usize = FRAME_HEADER + 4;

const PROOF: u8 = 1;
const RPC: u8 = 2;
const OPEN: u8 = 3;
const ACCEPT: u8 = 4;
const CLOSE: u8 = 5;
const DATA: u8 = 6;
const VOUCH: u8 = 7;
const BAD_PIECE: u8 = 8;
const CLAIM: u8 = 9;
const GOODBYE: u8 = 10;
const INQUIRY: u8 = 11;
const CARD: u8 = 12;
const FIRST_CUSTOM: u8 = 0x80;

/// One message on a link.
///
/// A `group` is the number that the *sender* gave that group in its [`Frame::Proof`]. A `channel`
/// is chosen by whoever opens it: even by the initiator, odd by the responder, and never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Frame<'a> {
    /// The sender is in the group whose proof this is, and will call it `group`.
    Proof { group: u8, proof: [u8; 16] },
    /// An encoded [`kad::Message`](crate::kad::Message).
    Rpc { group: u8, message: &'a [u8] },
    /// Do you hold or fetch this content? A `piece_length` of zero means that the sender does not
    /// know the layout yet.
    Open { channel: u32, group: u8, content: Id, length: u64, piece_length: u32 },
    /// Yes, and the channel is open. A `piece_length` of zero means the same as in `Open`.
    Accept { channel: u32, length: u64, piece_length: u32 },
    /// No; or the end of an open channel.
    Close { channel: u32 },
    /// The next bytes of the channel's BitTorrent peer wire.
    Data { channel: u32, bytes: &'a [u8] },
    /// The SHA-1 of a piece that is about to follow, for content that has no torrent.
    Vouch { channel: u32, piece: u32, hash: [u8; 20] },
    /// The piece that you sent failed its hash.
    BadPiece { channel: u32, piece: u32 },
    /// The best claim on the origin that the sender knows of.
    Claim { channel: u32, claim: Claim },
    /// The link is closing; `leaving` says that the node is stopping too.
    Goodbye { leaving: bool },
    /// An encoded [`inquiry::Message`](crate::inquiry::Message).
    Inquiry { group: u8, message: &'a [u8] },
    /// The sender's encoded card; or with no bytes, a request for the receiver's.
    Card { group: u8, card: &'a [u8] },
    /// An embedder's message, of a `kind` from 0 to 127.
    Custom { kind: u8, group: u8, payload: &'a [u8] },
    /// A frame of a type from a later version.
    Unknown { kind: u8, body: &'a [u8] },
}

/// One node's word that it fetches the content from the origin, or is about to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Who claims.
    pub node: Id,
    /// Counts up while the claimant is alive and making progress.
    pub beat: u32,
    /// Zero for an intention; then it grows with the logarithm of the bytes fetched.
    pub seniority: u8,
    /// Whether the claimant limits its rate at the origin.
    pub capped: bool,
    /// Bytes a second from the origin.
    pub rate: u32,
}

impl Claim {
    /// The seniority of a claimant that has fetched so many bytes.
    pub fn seniority_after(fetched: u64) -> u8 {
        1 + ((fetched >> 16) + 1).ilog2() as u8
    }

    /// Whether this is the better of two claims on `content`. Seniority keeps a claimant that makes
    /// progress from being displaced.
    pub fn outranks(&self, other: &Self, content: Id) -> bool {
        let rank = |it: &Self| (!it.capped, it.seniority, core::cmp::Reverse(it.node.distance(&content)));
        rank(self) > rank(other)
    }
}

impl<'a> Frame<'a> {
    /// Writes the frame and returns its length, or `None` if it does not fit.
    pub fn encode(&self, buffer: &mut [u8]) -> Option<usize> {
        let (header, body) = buffer.split_first_chunk_mut()?;
        let mut out = Writer::new(body);
        let (kind, _) = match *self {
            Self::Proof { group, proof } => (PROOF, out.u8(group).bytes(&proof)),
            Self::Rpc { group, message } => (RPC, out.u8(group).bytes(message)),
            Self::Open { channel, group, content, length, piece_length } => {
                (OPEN, out.u32(channel).u8(group).bytes(&content.0).u64(length).u32(piece_length))
            }
            Self::Accept { channel, length, piece_length } => (ACCEPT, out.u32(channel).u64(length).u32(piece_length)),
            Self::Close { channel } => (CLOSE, out.u32(channel)),
            Self::Data { channel, bytes } => (DATA, out.u32(channel).bytes(bytes)),
            Self::Vouch { channel, piece, hash } => (VOUCH, out.u32(channel).u32(piece).bytes(&hash)),
            Self::BadPiece { channel, piece } => (BAD_PIECE, out.u32(channel).u32(piece)),
            Self::Claim { channel, claim } => {
                out.u32(channel).bytes(&claim.node.0).u32(claim.beat);
                (CLAIM, out.u8(claim.seniority).u8(claim.capped.into()).u32(claim.rate))
            }
            Self::Goodbye { leaving } => (GOODBYE, out.u8(leaving.into())),
            Self::Inquiry { group, message } => (INQUIRY, out.u8(group).bytes(message)),
            Self::Card { group, card } => (CARD, out.u8(group).bytes(card)),
            Self::Custom { kind, group, payload } => (kind.checked_add(FIRST_CUSTOM)?, out.u8(group).bytes(payload)),
            Self::Unknown { kind, body } => (kind, out.bytes(body)),
        };
        let length = out.finish().filter(|&length| length < 1 << 24)?;
        *header = frame_header(kind, length);
        Some(FRAME_HEADER + length)
    }

    /// The start of a [`Frame::Data`] whose `length` bytes the caller puts in place itself.
    pub fn data_header(channel: u32, length: usize) -> [u8; DATA_HEADER] {
        let mut header = [0; DATA_HEADER];
        Writer::new(&mut header).bytes(&frame_header(DATA, length.saturating_add(4))).u32(channel);
        header
    }

    fn decode(kind: u8, body: &'a [u8]) -> Option<Self> {
        let mut r = Reader(body);
        Some(match kind {
            PROOF => Self::Proof { group: r.u8()?, proof: r.array()? },
            RPC => Self::Rpc { group: r.u8()?, message: r.0 },
            OPEN => Self::Open {
                channel: r.u32()?,
                group: r.u8()?,
                content: Id(r.array()?),
                length: r.u64()?,
                piece_length: r.u32()?,
            },
            ACCEPT => Self::Accept { channel: r.u32()?, length: r.u64()?, piece_length: r.u32()? },
            CLOSE => Self::Close { channel: r.u32()? },
            DATA => Self::Data { channel: r.u32()?, bytes: r.0 },
            VOUCH => Self::Vouch { channel: r.u32()?, piece: r.u32()?, hash: r.array()? },
            BAD_PIECE => Self::BadPiece { channel: r.u32()?, piece: r.u32()? },
            CLAIM => Self::Claim {
                channel: r.u32()?,
                claim: Claim {
                    node: Id(r.array()?),
                    beat: r.u32()?,
                    seniority: r.u8()?,
                    capped: r.u8()? & 1 != 0,
                    rate: r.u32()?,
                },
            },
            GOODBYE => Self::Goodbye { leaving: r.u8()? & 1 != 0 },
            INQUIRY => Self::Inquiry { group: r.u8()?, message: r.0 },
            CARD => Self::Card { group: r.u8()?, card: r.0 },
            FIRST_CUSTOM.. => Self::Custom { kind: kind - FIRST_CUSTOM, group: r.u8()?, payload: r.0 },
            _ => Self::Unknown { kind, body },
        })
    }
}

/// The frames of one record. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Frames<'a>(&'a [u8]);

impl<'a> Frames<'a> {
    /// The frames in a record's plaintext.
    pub fn new(plaintext: &'a [u8]) -> Self {
        Self(plaintext)
    }

    /// The bytes that have not been read yet.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Result<Frame<'a>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        let mut fields = Reader(core::mem::take(&mut self.0));
        let frame = fields.u32().and_then(|header| {
            let frame = Frame::decode((header >> 24) as u8, fields.take(header as usize & 0xff_ffff)?)?;
            self.0 = fields.0;
            Some(frame)
        });
        Some(frame.ok_or(Error::Frame))
    }
}

fn frame_header(kind: u8, length: usize) -> [u8; FRAME_HEADER] {
    let mut header = (length as u32).to_be_bytes();
    header[0] = kind;
    header
}
