//! A holder's word on its line to one machine.

use crate::bytes::Reader;

/// How many of a machine's downloads a holder serves, and how fast in all. It is the payload of an
/// Extended message on a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    /// Those that are interested, the receiver's own included.
    pub downloads: u32,
    /// Bytes a second, or zero if that has not been measured yet.
    pub rate: u32,
}

impl Load {
    /// The ID of its Extended message, which needs no handshake.
    pub const EXTENSION_ID: u8 = 2;

    /// The payload.
    pub fn encode(self) -> [u8; 8] {
        (u64::from(self.downloads) << 32 | u64::from(self.rate)).to_be_bytes()
    }

    /// Reads a payload, and ignores any later bytes.
    pub fn decode(payload: &[u8]) -> Option<Self> {
        let mut fields = Reader(payload);
        Some(Self { downloads: fields.u32()?, rate: fields.u32()? })
    }
}
