use core::net::{IpAddr, SocketAddr};

use super::{Contact, K};
use crate::bytes::{Reader, Writer};
use crate::{Few, Id};

/// The length of the longest message: a reply with [`K`] IPv6 holders and [`K`] IPv6 contacts.
pub const MAX_MESSAGE: usize = 9 + 2 + K * (2 + CONTACT_V6) + K * CONTACT_V6;

const CONTACT_V6: usize = 20 + 1 + 16 + 2;
const REPLY: u8 = 0x80;

/// A request or a reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Random in a request, and echoed by its reply.
    pub request_id: u64,
    /// What it says.
    pub body: Body,
}

/// The four RPCs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "see `Body`")]
pub enum Method {
    Ping = 1,
    FindNode = 2,
    Store = 3,
    FindValue = 4,
}

/// The four requests, each followed by its reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
#[allow(clippy::large_enum_variant, reason = "there is no allocator to box with")]
pub enum Body {
    /// Are you there?
    Ping,
    /// Yes.
    Pong,
    /// Whom do you know close to `target`?
    FindNode { target: Id },
    /// These.
    Nodes { contacts: Few<Contact> },
    /// Keep `value` under `key` for at most so many seconds.
    Store { key: Id, seconds: u32, value: Value },
    /// Heard. The value may still have been dropped.
    Stored,
    /// What do you keep under `key`, and whom do you know close to it?
    FindValue { key: Id },
    /// These.
    Values { values: Few<Value>, contacts: Few<Contact> },
}

/// What is stored under a key. Values are hints, which opening a channel confirms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// This node holds or fetches the content with that ID.
    Holder(Contact),
    /// The name with that key had this version.
    Version(Version),
}

/// One version of a name, such as a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    /// The content ID.
    pub content: Id,
    /// The content's length.
    pub length: u64,
    /// When this was the current version, in Unix seconds. The highest is the latest.
    pub seen: u64,
}

/// Bytes that are no [`Message`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// A message from a later version, to be ignored.
    #[error("unknown RPC")]
    UnknownMethod,
    /// A field is missing or out of range.
    #[error("malformed RPC")]
    Fields,
}

impl Body {
    /// The RPC to which this belongs.
    pub fn method(&self) -> Method {
        match self {
            Self::Ping | Self::Pong => Method::Ping,
            Self::FindNode { .. } | Self::Nodes { .. } => Method::FindNode,
            Self::Store { .. } | Self::Stored => Method::Store,
            Self::FindValue { .. } | Self::Values { .. } => Method::FindValue,
        }
    }

    /// Whether this is a reply.
    pub fn is_reply(&self) -> bool {
        matches!(self, Self::Pong | Self::Nodes { .. } | Self::Stored | Self::Values { .. })
    }
}

impl Message {
    /// Writes the message and returns its length, or `None` if it does not fit.
    pub fn encode(&self, buffer: &mut [u8]) -> Option<usize> {
        let (id, method) = (self.request_id, self.body.method());
        let mut out = Writer::new(buffer);
        out.u8(method as u8).u64(id);
        match &self.body {
            Body::Ping => {}
            Body::FindNode { target: key } | Body::FindValue { key } => _ = out.bytes(&key.0),
            Body::Store { key, seconds, value } => write_value(out.bytes(&key.0).u32(*seconds), value),
            Body::Pong | Body::Stored => return Self::encode_reply(buffer, id, method, &[], &[]),
            Body::Nodes { contacts } => return Self::encode_reply(buffer, id, method, &[], contacts),
            Body::Values { values, contacts } => return Self::encode_reply(buffer, id, method, values, contacts),
        }
        out.finish()
    }

    /// Writes a reply with the lists that its `method` has. A whole `Message` takes 2 KiB, which a
    /// small stack is spared this way.
    pub(crate) fn encode_reply(
        buffer: &mut [u8],
        request_id: u64,
        method: Method,
        values: &[Value],
        contacts: &[Contact],
    ) -> Option<usize> {
        let mut out = Writer::new(buffer);
        out.u8(method as u8 | REPLY).u64(request_id);
        if method == Method::FindValue {
            write_list(&mut out, values, write_value);
        }
        if matches!(method, Method::FindNode | Method::FindValue) {
            write_list(&mut out, contacts, write_contact);
        }
        out.finish()
    }

    /// Reads a message. Trailing bytes, and listed values of an unknown type, are skipped.
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut fields = Reader(bytes);
        let (kind, request_id) = fields.u8().zip(fields.u64()).ok_or(Malformed::Fields)?;
        let body = read_body(kind, &mut fields).ok_or(Malformed::Fields)?;
        Ok(Self { request_id, body: body.ok_or(Malformed::UnknownMethod)? })
    }
}

/// In these readers the outer `None` means malformed, and the inner one unknown.
fn read_body(kind: u8, r: &mut Reader<'_>) -> Option<Option<Body>> {
    let contact = |r: &mut Reader<'_>| read_contact(r).map(Some);
    Some(Some(match kind {
        0x01 => Body::Ping,
        0x81 => Body::Pong,
        0x02 => Body::FindNode { target: Id(r.array()?) },
        0x82 => Body::Nodes { contacts: read_list(r, contact)? },
        0x03 => {
            let (key, seconds) = (Id(r.array()?), r.u32()?);
            return Some(read_value(r)?.map(|value| Body::Store { key, seconds, value }));
        }
        0x83 => Body::Stored,
        0x04 => Body::FindValue { key: Id(r.array()?) },
        0x84 => Body::Values { values: read_list(r, read_value)?, contacts: read_list(r, contact)? },
        _ => return Some(None),
    }))
}

fn read_list<T>(r: &mut Reader<'_>, item: impl Fn(&mut Reader<'_>) -> Option<Option<T>>) -> Option<Few<T>> {
    let mut items = Few::new();
    for _ in 0..r.u8().filter(|&count| usize::from(count) <= K)? {
        items.0.extend(item(r)?);
    }
    Some(items)
}

fn read_value(r: &mut Reader<'_>) -> Option<Option<Value>> {
    let [kind, length] = r.array()?;
    let mut r = Reader(r.take(length.into())?);
    Some(match kind {
        1 => Some(Value::Holder(read_contact(&mut r)?)),
        2 => Some(Value::Version(Version { content: Id(r.array()?), length: r.u64()?, seen: r.u64()? })),
        _ => None,
    })
}

fn read_contact(r: &mut Reader<'_>) -> Option<Contact> {
    let id = Id(r.array()?);
    let ip = match r.u8()? {
        4 => IpAddr::from(r.array::<4>()?),
        6 => IpAddr::from(r.array::<16>()?),
        _ => return None,
    };
    Some(Contact { id, address: SocketAddr::new(ip, r.u16()?) })
}

fn write_list<T>(out: &mut Writer<'_>, items: &[T], item: fn(&mut Writer<'_>, &T)) {
    out.u8(items.len() as u8);
    items.iter().for_each(|each| item(out, each));
}

fn write_value(out: &mut Writer<'_>, value: &Value) {
    match value {
        Value::Holder(contact) => {
            let length = if contact.address.is_ipv4() { CONTACT_V6 - 12 } else { CONTACT_V6 };
            write_contact(out.u8(1).u8(length as u8), contact);
        }
        Value::Version(version) => _ = out.u8(2).u8(36).bytes(&version.content.0).u64(version.length).u64(version.seen),
    }
}

fn write_contact(out: &mut Writer<'_>, contact: &Contact) {
    out.bytes(&contact.id.0);
    match contact.address.ip() {
        IpAddr::V4(ip) => out.u8(4).bytes(&ip.octets()),
        IpAddr::V6(ip) => out.u8(6).bytes(&ip.octets()),
    };
    out.u16(contact.address.port());
}
