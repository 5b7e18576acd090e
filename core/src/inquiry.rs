//! The messages by which members ask each other for an object before anyone goes to its origin.
//!
//! ```
//! use lanfirst_core::inquiry::{Message, Says};
//!
//! let (message, mut buffer) = (Message { number: 7, says: Says::Wait }, [0; 16]);
//! let length = message.encode(&mut buffer).unwrap();
//! assert_eq!(Message::decode(&buffer[..length]), Ok(message));
//! ```

use crate::bytes::{Reader, Writer};
use crate::kad::{Malformed, Version};
use crate::{Few, Id};

/// The longest object whose body goes with an answer. Longer ones are worth a transfer.
pub const MAX_OBJECT: usize = 256 << 10;

/// An object's names, the most exact first: the IDs of its digests, then that of its URL.
pub type Keys = Few<Id, 4>;

const ASK: u8 = 1;
const NO: u8 = 2;
const WAIT: u8 = 3;
const TRANSFER: u8 = 4;
const HAVE: u8 = 5;
const BODY: u8 = 6;

/// What a [`Frame::Inquiry`](crate::link::Frame::Inquiry) carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// The asker's number for the inquiry, which every answer repeats.
    pub number: u64,
    /// The question or the answer.
    pub says: Says<'a>,
}

/// A question, or an answer to one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Says<'a> {
    /// Do you have the object with any of these keys? Of two members who ask at once, the one with
    /// the lower `clock` goes to the origin.
    Ask { clock: u64, wants_body: bool, keys: Keys },
    /// No, and I am not getting it before you.
    No,
    /// I am getting it, and answer again when I have.
    Wait,
    /// I hold it or fetch it. Open a channel for it.
    Transfer,
    /// I have it. The `version` is that of the URL among the keys, and has this `length`.
    Have { length: u32, sends_body: bool, version: Option<Version> },
    /// The next bytes of the object.
    Body(&'a [u8]),
}

impl<'a> Message<'a> {
    /// Writes the message and returns its length, or `None` if it does not fit.
    pub fn encode(&self, buffer: &mut [u8]) -> Option<usize> {
        let mut out = Writer::new(buffer);
        let kind = match self.says {
            Says::Ask { .. } => ASK,
            Says::No => NO,
            Says::Wait => WAIT,
            Says::Transfer => TRANSFER,
            Says::Have { .. } => HAVE,
            Says::Body(_) => BODY,
        };
        out.u8(kind).u64(self.number);
        match &self.says {
            Says::Ask { clock, wants_body, keys } => {
                out.u64(*clock).u8((*wants_body).into()).u8(keys.len() as u8);
                keys.iter().for_each(|key| _ = out.bytes(&key.0));
            }
            Says::Have { length, sends_body, version } => {
                out.u32(*length).u8((*sends_body).into()).u8(version.is_some().into());
                version.iter().for_each(|version| _ = out.bytes(&version.content.0).u64(version.seen));
            }
            Says::Body(bytes) => _ = out.bytes(bytes),
            Says::No | Says::Wait | Says::Transfer => {}
        }
        out.finish()
    }

    /// Reads a message. Bytes after its last field are ignored.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut fields = Reader(bytes);
        let (kind, number) = fields.u8().zip(fields.u64()).ok_or(Malformed::Fields)?;
        let says = match kind {
            ASK => read_ask(&mut fields),
            NO => Some(Says::No),
            WAIT => Some(Says::Wait),
            TRANSFER => Some(Says::Transfer),
            HAVE => read_have(&mut fields),
            BODY => Some(Says::Body(fields.0)),
            _ => return Err(Malformed::UnknownMethod),
        };
        says.map(|says| Self { number, says }).ok_or(Malformed::Fields)
    }
}

fn read_ask(fields: &mut Reader<'_>) -> Option<Says<'static>> {
    let (clock, wants_body, mut keys) = (fields.u64()?, fields.u8()? & 1 != 0, Keys::new());
    for _ in 0..fields.u8()? {
        keys.push(Id(fields.array()?)).ok()?;
    }
    (!keys.is_empty()).then_some(Says::Ask { clock, wants_body, keys })
}

fn read_have(fields: &mut Reader<'_>) -> Option<Says<'static>> {
    let length = fields.u32().filter(|length| *length as usize <= MAX_OBJECT)?;
    let (sends_body, mut version) = (fields.u8()? & 1 != 0, None);
    if fields.u8()? & 1 != 0 {
        version = Some(Version { content: Id(fields.array()?), length: length.into(), seen: fields.u64()? });
    }
    Some(Says::Have { length, sends_body, version })
}
