//! [`proptest`](mod@proptest) strategies for the core's values, to test a driver or a codec with.
//!
//! ```
//! use lanfirst_conformance::strategies::{splits, wire_messages};
//! use lanfirst_core::bt::Decoder;
//! use proptest::prelude::*;
//!
//! proptest!(|(message in wire_messages(), split in splits())| {
//!     let mut stream = Vec::new();
//!     message.get().encode(|bytes| stream.extend_from_slice(bytes));
//!     let mut decoder = Decoder::default();
//!     for mut chunk in split.chunks(&stream) {
//!         while decoder.decode(&mut chunk)?.is_some() {}
//!     }
//! });
//! ```

use std::net::{IpAddr, SocketAddr};

use lanfirst_core::announce::{Announcement, Kind};
use lanfirst_core::bt::{Block, Handshake, Message, Part};
use lanfirst_core::kad::{self, Body, Contact, K, Value, Version};
use lanfirst_core::link::{Claim, Frame};
use lanfirst_core::{Few, Id, Layout};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Any ID.
pub fn ids() -> impl Strategy<Value = Id> {
    any::<[u8; 20]>().prop_map(Id)
}

/// IDs that share at least 0 to `most_shared` leading bits with `own`, so that buckets split.
pub fn ids_near(own: Id, most_shared: usize) -> impl Strategy<Value = Id> {
    (ids(), 0..=most_shared.min(160)).prop_map(move |(mut id, shared)| {
        for bit in 0..shared {
            let (byte, mask) = (bit / 8, 0x80 >> (bit % 8));
            id.0[byte] = id.0[byte] & !mask | own.0[byte] & mask;
        }
        id
    })
}

/// IPv4 and IPv6 contacts, without a scope.
pub fn contacts() -> impl Strategy<Value = Contact> {
    (ids(), any::<(IpAddr, u16)>()).prop_map(|(id, (ip, port))| Contact { id, address: SocketAddr::new(ip, port) })
}

/// Layouts of 1 to `most_pieces` pieces, whose last piece is usually short.
pub fn layouts(most_pieces: u32) -> impl Strategy<Value = Layout> {
    let sizes = (0..most_pieces.clamp(1, Layout::MAX_PIECES), 1..=Layout::DEFAULT_PIECE_LENGTH, any::<u32>());
    sizes.prop_filter_map("within the limits", |(whole, length, last)| {
        Layout::new(u64::from(whole) * u64::from(length) + u64::from(last % length) + 1, length).ok()
    })
}

/// Well-formed announcements of every kind.
pub fn announcements() -> impl Strategy<Value = Announcement> {
    let beckon = any::<u64>().prop_map(|target| Kind::Beckon { target });
    (prop_oneof![Just(Kind::Seek), Just(Kind::Rejoin), beckon], any::<(u64, u64, u8)>(), 1..=u16::MAX)
        .prop_map(|(kind, (message_id, nonce, round), port)| Announcement { kind, message_id, nonce, port, round })
}

/// Kademlia requests and replies of every kind.
pub fn rpc_messages() -> impl Strategy<Value = kad::Message> {
    let values = || {
        let version = (ids(), any::<(u64, u64)>())
            .prop_map(|(content, (length, seen))| Value::Version(Version { content, length, seen }));
        prop_oneof![contacts().prop_map(Value::Holder), version]
    };
    let bodies = prop_oneof![
        select(vec![Body::Ping, Body::Pong, Body::Stored]),
        ids().prop_map(|target| Body::FindNode { target }),
        ids().prop_map(|key| Body::FindValue { key }),
        few(contacts()).prop_map(|contacts| Body::Nodes { contacts }),
        (ids(), any::<u32>(), values()).prop_map(|(key, seconds, value)| Body::Store { key, seconds, value }),
        (few(values()), few(contacts())).prop_map(|(values, contacts)| Body::Values { values, contacts }),
    ];
    (any::<u64>(), bodies).prop_map(|(request_id, body)| kad::Message { request_id, body })
}

/// BitTorrent handshakes.
pub fn handshakes() -> impl Strategy<Value = Handshake> {
    (any::<(bool, bool, [u8; 20])>(), ids()).prop_map(|((fast, extended, peer_id), info_hash)| Handshake {
        fast,
        extended,
        info_hash,
        peer_id,
    })
}

/// Peer-wire messages of every kind, with any field values.
pub fn wire_messages() -> impl Strategy<Value = WithPayload<Message<'static>>> {
    let unknown_ids = prop_oneof![9u8..=12, 18u8..=19, 21u8..];
    let headers = (any::<[u32; 3]>(), any::<u8>(), unknown_ids).prop_flat_map(|([piece, begin, length], id, other)| {
        let (block, payload) = (Block { piece, begin, length }, Part::whole(&[]));
        select(vec![
            Message::KeepAlive,
            Message::Choke,
            Message::Unchoke,
            Message::Interested,
            Message::NotInterested,
            Message::Have(piece),
            Message::Bitfield(payload),
            Message::Request(block),
            Message::Piece { piece, begin, data: payload },
            Message::Cancel(block),
            Message::Suggest(piece),
            Message::HaveAll,
            Message::HaveNone,
            Message::Reject(block),
            Message::AllowedFast(piece),
            Message::Extended { id, payload },
            Message::Unknown { id: other, payload },
        ])
    });
    with_payload(headers)
}

/// Link frames of every kind, with any field values.
pub fn frames() -> impl Strategy<Value = WithPayload<Frame<'static>>> {
    let fields = (any::<(u8, u32, u32, u64, bool, [u8; 16])>(), ids(), 0u8..128, 0x40u8..0x80);
    with_payload(fields.prop_flat_map(|((group, channel, number, length, flag, proof), id, kind, unknown)| {
        let claim = Claim { node: id, beat: number, seniority: group, capped: flag, rate: length as u32 };
        select(vec![
            Frame::Proof { group, proof },
            Frame::Rpc { group, message: &[] },
            Frame::Open { channel, group, content: id, length, piece_length: number },
            Frame::Accept { channel, length, piece_length: number },
            Frame::Close { channel },
            Frame::Data { channel, bytes: &[] },
            Frame::Vouch { channel, piece: number, hash: id.0 },
            Frame::BadPiece { channel, piece: number },
            Frame::Claim { channel, claim },
            Frame::Goodbye { leaving: flag },
            Frame::Custom { kind, group, payload: &[] },
            Frame::Unknown { kind: unknown, body: &[] },
        ])
    }))
}

/// Ways to cut a stream, from single bytes to long runs.
pub fn splits() -> impl Strategy<Value = Split> {
    vec(prop_oneof![1..4usize, 1..40usize, 1..2000usize], 1..8).prop_map(Split)
}

/// A message or a frame that owns the payload which it would borrow.
#[derive(Clone, Debug)]
pub struct WithPayload<T> {
    header: T,
    payload: Vec<u8>,
}

impl WithPayload<Message<'static>> {
    /// The message, in one part.
    pub fn get(&self) -> Message<'_> {
        with_part(self.header, Part::whole(&self.payload))
    }
}

impl WithPayload<Frame<'static>> {
    /// The frame.
    pub fn get(&self) -> Frame<'_> {
        let mut frame = self.header;
        if let Frame::Rpc { message: bytes, .. }
        | Frame::Data { bytes, .. }
        | Frame::Custom { payload: bytes, .. }
        | Frame::Unknown { body: bytes, .. } = &mut frame
        {
            *bytes = &self.payload;
        }
        frame
    }
}

/// The lengths into which a network cuts a stream, over and over.
#[derive(Clone, Debug)]
pub struct Split(Vec<usize>);

impl Split {
    /// The chunks of `stream`, none of them empty.
    pub fn chunks<'a>(&self, mut stream: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let lengths = self.0.iter().cycle();
        lengths.map_while(move |&most| stream.split_off(..most.min(stream.len())).filter(|chunk| !chunk.is_empty()))
    }
}

fn with_part<'a>(mut message: Message<'a>, new: Part<'a>) -> Message<'a> {
    if let Message::Bitfield(part)
    | Message::Piece { data: part, .. }
    | Message::Extended { payload: part, .. }
    | Message::Unknown { payload: part, .. } = &mut message
    {
        *part = new;
    }
    message
}

fn with_payload<S: Strategy>(headers: S) -> impl Strategy<Value = WithPayload<S::Value>> {
    (headers, vec(any::<u8>(), 0..60)).prop_map(|(header, payload)| WithPayload { header, payload })
}

fn few<S: Strategy>(items: S) -> impl Strategy<Value = Few<S::Value>> {
    vec(items, 0..=K).prop_map(Few::from_iter)
}
