//! The messages of BEP 3, BEP 6 and BEP 10, and a decoder that buffers no payload.

use heapless::Vec;

use super::Violation;
use crate::Id;
use crate::bytes::{Reader, Writer};

/// The longest header: a length, an ID and three fields.
const MAX_HEADER: usize = 17;
/// A 1 MiB block, the largest that any client serves, with its fields.
const MAX_MESSAGE: u32 = (1 << 20) + 9;
const PROTOCOL: &[u8; 20] = b"\x13BitTorrent protocol";

/// The 68 bytes that open a plain BitTorrent connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handshake {
    /// Whether the Fast bit of BEP 6 is set.
    pub fast: bool,
    /// Whether the extension bit of BEP 10 is set.
    pub extended: bool,
    /// The torrent.
    pub info_hash: Id,
    /// The sender's peer ID.
    pub peer_id: [u8; 20],
}

impl Handshake {
    /// Its length.
    pub const SIZE: usize = 68;

    /// Its bytes.
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let reserved = [0, 0, 0, 0, 0, u8::from(self.extended) << 4, 0, u8::from(self.fast) << 2];
        let mut bytes = [0; Self::SIZE];
        Writer::new(&mut bytes).bytes(PROTOCOL).bytes(&reserved).bytes(&self.info_hash.0).bytes(&self.peer_id);
        bytes
    }

    /// Reads the start of a stream: `None` until [`Self::SIZE`] bytes are there.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, Violation> {
        if bytes.iter().zip(PROTOCOL).any(|(got, wanted)| got != wanted) {
            return Err(Violation::NotBitTorrent);
        }
        let read = |mut fields: Reader<'_>| {
            fields.take(PROTOCOL.len())?;
            let reserved: [u8; 8] = fields.array()?;
            let (fast, extended) = (reserved[7] & 0x04 != 0, reserved[5] & 0x10 != 0);
            Some(Self { fast, extended, info_hash: Id(fields.array()?), peer_id: fields.array()? })
        };
        Ok(read(Reader(bytes)))
    }
}

/// A range of one piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block {
    /// The piece's index.
    pub piece: u32,
    /// Where the block starts within the piece.
    pub begin: u32,
    /// Its length.
    pub length: u32,
}

/// As much of a message's payload as has arrived in one go. A message gives its parts in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part<'a> {
    /// The length of the whole payload.
    pub total: u32,
    /// Where `bytes` starts within it.
    pub offset: u32,
    /// Empty only if the whole payload is.
    pub bytes: &'a [u8],
}

impl<'a> Part<'a> {
    /// A payload in one part.
    pub fn whole(bytes: &'a [u8]) -> Self {
        Self { total: bytes.len() as u32, offset: 0, bytes }
    }

    /// Whether the payload starts here.
    pub fn is_first(&self) -> bool {
        self.offset == 0
    }

    /// Whether the payload ends here.
    pub fn is_last(&self) -> bool {
        u64::from(self.offset) + self.bytes.len() as u64 >= self.total.into()
    }

    /// The pieces in this part of a bitfield.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = u32> + use<'a> {
        let bytes = (self.offset..).zip(self.bytes).filter(|(_, byte)| **byte != 0);
        bytes.flat_map(|(at, byte)| (0..8).filter(move |bit| byte << bit >= 0x80).map(move |bit| at * 8 + bit))
    }
}

/// A peer-wire message, or one [`Part`] of a message with a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are those of BEP 3, BEP 6 and BEP 10")]
pub enum Message<'a> {
    KeepAlive,
    Choke,
    Unchoke,
    Interested,
    NotInterested,
    Have(u32),
    Bitfield(Part<'a>),
    Request(Block),
    Piece { piece: u32, begin: u32, data: Part<'a> },
    Cancel(Block),
    Suggest(u32),
    HaveAll,
    HaveNone,
    Reject(Block),
    AllowedFast(u32),
    Extended { id: u8, payload: Part<'a> },
    Unknown { id: u8, payload: Part<'a> },
}

impl<'a> Message<'a> {
    /// Passes the message's bytes to `out`: the header, unless this is a later part, then the
    /// payload.
    pub fn encode(&self, mut out: impl FnMut(&[u8])) {
        let mut header = [0; MAX_HEADER];
        let mut w = Writer::new(&mut header[4..]);
        let mut with_block = |id, block: Block| _ = w.u8(id).u32(block.piece).u32(block.begin).u32(block.length);
        match *self {
            Self::KeepAlive => {}
            Self::Request(block) => with_block(6, block),
            Self::Cancel(block) => with_block(8, block),
            Self::Reject(block) => with_block(0x10, block),
            Self::Choke => _ = w.u8(0),
            Self::Unchoke => _ = w.u8(1),
            Self::Interested => _ = w.u8(2),
            Self::NotInterested => _ = w.u8(3),
            Self::Have(piece) => _ = w.u8(4).u32(piece),
            Self::Bitfield(_) => _ = w.u8(5),
            Self::Piece { piece, begin, .. } => _ = w.u8(7).u32(piece).u32(begin),
            Self::Suggest(piece) => _ = w.u8(0x0d).u32(piece),
            Self::HaveAll => _ = w.u8(0x0e),
            Self::HaveNone => _ = w.u8(0x0f),
            Self::AllowedFast(piece) => _ = w.u8(0x11).u32(piece),
            Self::Extended { id, .. } => _ = w.u8(20).u8(id),
            Self::Unknown { id, .. } => _ = w.u8(id),
        }
        let fields = w.finish().unwrap_or_default();
        let part = self.part().unwrap_or(Part::whole(&[]));
        if part.is_first() {
            header[..4].copy_from_slice(&part.total.saturating_add(fields as u32).to_be_bytes());
            out(&header[..4 + fields]);
        }
        if !part.bytes.is_empty() {
            out(part.bytes);
        }
    }

    /// The payload, for the messages that have one.
    pub fn part(&self) -> Option<Part<'a>> {
        match *self {
            Self::Bitfield(part)
            | Self::Piece { data: part, .. }
            | Self::Extended { payload: part, .. }
            | Self::Unknown { payload: part, .. } => Some(part),
            _ => None,
        }
    }

    fn decode(header: &[u8], part: Part<'a>) -> Option<Self> {
        let mut r = Reader(header.get(4..)?);
        let Some(id) = r.u8() else { return Some(Self::KeepAlive) };
        let block = |mut r: Reader<'_>| Some(Block { piece: r.u32()?, begin: r.u32()?, length: r.u32()? });
        Some(match id {
            0 => Self::Choke,
            1 => Self::Unchoke,
            2 => Self::Interested,
            3 => Self::NotInterested,
            4 => Self::Have(r.u32()?),
            5 => Self::Bitfield(part),
            6 => Self::Request(block(r)?),
            7 => Self::Piece { piece: r.u32()?, begin: r.u32()?, data: part },
            8 => Self::Cancel(block(r)?),
            0x0d => Self::Suggest(r.u32()?),
            0x0e => Self::HaveAll,
            0x0f => Self::HaveNone,
            0x10 => Self::Reject(block(r)?),
            0x11 => Self::AllowedFast(r.u32()?),
            20 => Self::Extended { id: r.u8()?, payload: part },
            _ => Self::Unknown { id, payload: part },
        })
    }
}

/// Turns a stream, split anywhere, into [`Message`]s. It keeps one header and no payload.
///
/// ```
/// use lanfirst_core::bt::{Decoder, Message};
///
/// let mut decoder = Decoder::default();
/// assert_eq!(decoder.decode(&mut &[0, 0, 0, 5, 0x11, 0][..])?, None);
/// assert_eq!(decoder.decode(&mut &[0, 0, 7][..])?, Some(Message::AllowedFast(7)));
/// # Ok::<(), lanfirst_core::bt::Violation>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    header: Vec<u8, MAX_HEADER>,
    /// How much of the current message's payload has been handed out.
    offset: u32,
}

impl Decoder {
    /// Takes the next message or part off the front of `input`. `None` means that it is used up.
    pub fn decode<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Message<'a>>, Violation> {
        let total = loop {
            let (header, payload) = self.sizes()?;
            let missing = header - self.header.len();
            if missing == 0 {
                break payload;
            }
            let Some(bytes) = take(input, missing) else { return Ok(None) };
            self.header.extend(bytes.iter().copied());
        };
        let bytes = match total - self.offset {
            0 => &[],
            missing => match take(input, missing as usize) {
                Some(bytes) => bytes,
                None => return Ok(None),
            },
        };
        let part = Part { total, offset: self.offset, bytes };
        let message = Message::decode(&self.header, part).ok_or(Violation::Length)?;
        self.offset += bytes.len() as u32;
        if part.is_last() {
            *self = Self::default();
        }
        Ok(Some(message))
    }

    /// The sizes of the header and the payload, as far as the bytes so far tell.
    fn sizes(&self) -> Result<(usize, u32), Violation> {
        let mut fields = Reader(&self.header);
        let (length, id) = match (fields.u32(), fields.u8()) {
            (None | Some(0), _) => return Ok((4, 0)),
            (Some(length), _) if length > MAX_MESSAGE => return Err(Violation::TooLong),
            (Some(_), None) => return Ok((5, 0)),
            (Some(length), Some(id)) => (length, id),
        };
        let (fixed, has_payload) = match id {
            0..=3 | 0x0e | 0x0f => (1, false),
            4 | 0x0d | 0x11 => (5, false),
            6 | 8 | 0x10 => (13, false),
            7 => (9, true),
            20 => (2, true),
            _ => (1, true),
        };
        match length.checked_sub(fixed) {
            Some(payload) if has_payload || payload == 0 => Ok((4 + fixed as usize, payload)),
            _ => Err(Violation::Length),
        }
    }
}

fn take<'a>(input: &mut &'a [u8], most: usize) -> Option<&'a [u8]> {
    input.split_off(..most.min(input.len())).filter(|bytes| !bytes.is_empty())
}
