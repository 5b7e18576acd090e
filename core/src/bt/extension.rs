//! The extension handshake (BEP 10), metadata exchange (BEP 9) and partial seeds (BEP 21).
//!
//! These are the payloads of [`Message::Extended`](super::Message::Extended).

use core::fmt::Write;
use core::net::Ipv4Addr;

use heapless::{String, Vec};

use super::Violation;
use crate::bencode::Value;

/// The size of every piece of metadata but the last.
pub const METADATA_PIECE: usize = 16384;

/// What a peer says of itself in extension message 0. It may say so again, with changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExtensionHandshake {
    /// The ID under which the sender wants [`MetadataMessage`]s; zero turns them off.
    pub metadata_id: Option<u8>,
    /// The length of the info dictionary, if the sender has it.
    pub metadata_size: Option<u32>,
    /// How many requests the sender queues (`reqq`).
    pub queue: Option<u32>,
    /// Whether the sender wants no more pieces.
    pub upload_only: bool,
    /// The sender's IPv4 address, on a connection over IPv6.
    pub ipv4: Option<Ipv4Addr>,
}

impl ExtensionHandshake {
    /// The payload.
    pub fn encode(&self) -> impl AsRef<[u8]> + use<> {
        let mut out = Vec::<u8, 128>::new();
        let entry = |out: &mut Vec<u8, 128>, key: &str, value: Option<u32>| {
            value.map(|value| write!(out, "{}:{key}i{value}e", key.len()));
        };
        let _ = out.push(b'd');
        if let Some(address) = self.ipv4 {
            out.extend(b"4:ipv44:".iter().copied().chain(address.octets()));
        }
        let _ = out.write_str("1:md");
        entry(&mut out, "ut_metadata", self.metadata_id.map(u32::from));
        let _ = out.push(b'e');
        entry(&mut out, "metadata_size", self.metadata_size);
        entry(&mut out, "reqq", self.queue);
        entry(&mut out, "upload_only", self.upload_only.then_some(1));
        let _ = out.write_str("1:v8:lanfirste");
        out
    }

    /// Takes in a later handshake, which need not repeat what stays the same.
    pub(crate) fn update(&mut self, news: Self) {
        *self = Self {
            metadata_id: news.metadata_id.or(self.metadata_id),
            metadata_size: news.metadata_size.or(self.metadata_size),
            queue: news.queue.or(self.queue),
            ipv4: news.ipv4.or(self.ipv4),
            ..news
        };
    }

    /// Reads a payload. Unknown keys, and values of the wrong type, are ignored.
    pub fn decode(payload: &[u8]) -> Result<Self, Violation> {
        let (dictionary, _) = Value::parse(payload).map_err(|_| Violation::Extension)?;
        Ok(Self {
            metadata_id: dictionary.get("m").and_then(|ids| number(ids, "ut_metadata")),
            metadata_size: number(dictionary, "metadata_size"),
            queue: number(dictionary, "reqq"),
            upload_only: number::<i64>(dictionary, "upload_only").is_some_and(|flag| flag != 0),
            ipv4: dictionary.get("ipv4").and_then(|it| <[u8; 4]>::try_from(it.bytes()?).ok()).map(Ipv4Addr::from),
        })
    }
}

/// A `ut_metadata` message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are those of BEP 9")]
pub enum MetadataMessage<'a> {
    Request { piece: u32 },
    Data { piece: u32, total_size: u32, bytes: &'a [u8] },
    Reject { piece: u32 },
}

impl<'a> MetadataMessage<'a> {
    /// The payload: a dictionary, and the bytes that follow it.
    pub fn encode(&self) -> (impl AsRef<[u8]> + use<>, &'a [u8]) {
        let mut out = String::<80>::new();
        let (_, bytes) = match *self {
            Self::Request { piece } => (write!(out, "d8:msg_typei0e5:piecei{piece}ee"), &[][..]),
            Self::Data { piece, total_size, bytes } => {
                (write!(out, "d8:msg_typei1e5:piecei{piece}e10:total_sizei{total_size}ee"), bytes)
            }
            Self::Reject { piece } => (write!(out, "d8:msg_typei2e5:piecei{piece}ee"), &[][..]),
        };
        (out, bytes)
    }

    /// Reads a payload. An unknown `msg_type` gives `None`, and must be ignored.
    pub fn decode(payload: &'a [u8]) -> Result<Option<Self>, Violation> {
        let (dictionary, bytes) = Value::parse(payload).map_err(|_| Violation::Extension)?;
        let field = |key| number::<u32>(dictionary, key).ok_or(Violation::Extension);
        Ok(Some(match field("msg_type")? {
            0 => Self::Request { piece: field("piece")? },
            1 => Self::Data { piece: field("piece")?, total_size: field("total_size")?, bytes },
            2 => Self::Reject { piece: field("piece")? },
            _ => return Ok(None),
        }))
    }
}

fn number<T: TryFrom<i64>>(dictionary: Value<'_>, key: &str) -> Option<T> {
    dictionary.get(key)?.int()?.try_into().ok()
}
