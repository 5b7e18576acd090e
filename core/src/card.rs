//! What a member says of its machine when another asks: who it is, and what it has saved.
//!
//! ```
//! use lanfirst_core::card::Card;
//!
//! let mut card = Card::default();
//! card.name = "reception".into();
//! assert_eq!(Card::decode(&card.encode()), Some(card));
//! ```

use alloc::string::String;
use alloc::vec::Vec;

use crate::Id;
use crate::bytes::Reader;

/// It travels only inside links, and nothing in it is proved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Card {
    /// The same for all the nodes on one machine.
    pub machine: Id,
    /// What people call the machine. Only [`Card::MAX_NAME`] bytes of it are sent, and they may be any text.
    pub name: String,
    /// Whether this node offers all that the machine holds.
    pub is_serving: bool,
    /// All that the machine has ever counted.
    pub total: Traffic,
    /// The latest days that had any traffic, counted from 1970 in UTC. Only the last [`Card::MAX_DAYS`] are sent.
    pub days: Vec<(u32, Traffic)>,
}

/// Bytes of content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// What another machine has supplied in place of an origin.
    pub saved: u64,
    /// What has come from origins.
    pub origin: u64,
    /// What has gone to peers.
    pub served: u64,
}

impl Card {
    /// The longest name.
    pub const MAX_NAME: usize = 64;
    /// The most days.
    pub const MAX_DAYS: usize = 31;

    /// Its bytes, which fit any record.
    pub fn encode(&self) -> Vec<u8> {
        let end = (0..=Self::MAX_NAME.min(self.name.len())).rfind(|end| self.name.is_char_boundary(*end)).unwrap_or(0);
        let days = &self.days[self.days.len().saturating_sub(Self::MAX_DAYS)..];
        let mut bytes =
            [&self.machine.0[..], &[self.is_serving.into(), end as u8], &self.name.as_bytes()[..end]].concat();
        bytes.extend(self.total.encode().chain([days.len() as u8]));
        bytes.extend(days.iter().flat_map(|(day, traffic)| day.to_be_bytes().into_iter().chain(traffic.encode())));
        bytes
    }

    /// Bytes after the last field are ignored.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = Reader(bytes);
        let (machine, is_serving) = (Id(fields.array()?), fields.u8()? & 1 != 0);
        let length = Some(fields.u8()?.into()).filter(|length| *length <= Self::MAX_NAME)?;
        let (name, total) = (str::from_utf8(fields.take(length)?).ok()?.into(), Traffic::decode(&mut fields)?);
        let count = Some(fields.u8()?.into()).filter(|count| *count <= Self::MAX_DAYS)?;
        let days = (0..count).map(|_| fields.u32().zip(Traffic::decode(&mut fields))).collect::<Option<_>>()?;
        Some(Self { machine, name, is_serving, total, days })
    }
}

impl Traffic {
    /// Adds without overflow, since a member can state any number.
    pub fn add(&mut self, other: Self) {
        self.saved = self.saved.saturating_add(other.saved);
        self.origin = self.origin.saturating_add(other.origin);
        self.served = self.served.saturating_add(other.served);
    }

    fn encode(self) -> impl Iterator<Item = u8> {
        [self.saved, self.origin, self.served].into_iter().flat_map(u64::to_be_bytes)
    }

    fn decode(fields: &mut Reader<'_>) -> Option<Self> {
        Some(Self { saved: fields.u64()?, origin: fields.u64()?, served: fields.u64()? })
    }
}
