use core::fmt;
use core::str::FromStr;

use byteorder::{BigEndian, ByteOrder};
use data_encoding::HEXLOWER_PERMISSIVE;
use sha2::{Digest, Sha256};

/// A point in the 160-bit key space: a node, an info hash, or other content.
///
/// It is written as 40 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub [u8; 20]);

/// The XOR of two [`Id`]s, ordered as a big-endian number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Distance(u128, u32);

/// Text that is not 40 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected 40 hex digits")]
#[non_exhaustive]
pub struct ParseIdError;

impl Id {
    /// The ID of the node with this X25519 public key.
    pub fn of_public_key(key: &[u8; 32]) -> Self {
        Self::derive("lanfirst node", &[key])
    }

    /// The key under which the latest version of a URL, or of any other name, is recorded.
    pub fn of_name(name: &[u8]) -> Self {
        Self::derive("lanfirst name", &[name])
    }

    /// The key under which the latest torrent with a share's name is recorded. Case, and spaces around the name, do
    /// not count.
    pub fn of_share_name(name: &str) -> Self {
        let mut hash = Sha256::new();
        name.trim().chars().flat_map(char::to_lowercase).for_each(|it| hash.update(it.encode_utf8(&mut [0; 4])));
        Self::derive("lanfirst share", &[&hash.finalize()])
    }

    /// The content ID of one version of a name, told apart by a validator such as an ETag.
    pub fn of_version(name: Id, validator: &[u8], length: u64) -> Self {
        Self::derive("lanfirst version", &[&name.0, &length.to_be_bytes(), validator])
    }

    /// The content ID of the file with this SHA-256.
    pub fn of_sha256(digest: &[u8; 32]) -> Self {
        Self::derive("lanfirst sha256", &[digest])
    }

    /// The Kademlia distance to `other`.
    pub fn distance(&self, other: &Id) -> Distance {
        Distance(
            BigEndian::read_u128(&self.0) ^ BigEndian::read_u128(&other.0),
            BigEndian::read_u32(&self.0[16..]) ^ BigEndian::read_u32(&other.0[16..]),
        )
    }

    pub(crate) fn from_hex(digits: &[u8]) -> Option<Self> {
        let mut id = Self::default();
        (digits.len() == 40 && HEXLOWER_PERMISSIVE.decode_mut(digits, &mut id.0).is_ok()).then_some(id)
    }

    pub(crate) fn derive(label: &str, parts: &[&[u8]]) -> Self {
        let mut hash = Sha256::new_with_prefix(label);
        hash.update([0]);
        parts.iter().for_each(|part| hash.update(part));
        let mut id = Self::default();
        id.0.copy_from_slice(&hash.finalize()[..20]);
        id
    }
}

impl Distance {
    /// How many leading bits the two IDs share, from 0 to 160.
    pub fn shared_prefix(self) -> u32 {
        match self.0 {
            0 => 128 + self.1.leading_zeros(),
            high => high.leading_zeros(),
        }
    }

    /// The distance as a big-endian number.
    pub fn to_bytes(self) -> [u8; 20] {
        let mut bytes = [0; 20];
        BigEndian::write_u128(&mut bytes, self.0);
        BigEndian::write_u32(&mut bytes[16..], self.1);
        bytes
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HEXLOWER_PERMISSIVE.encode_write(&self.0, f)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Id {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        Self::from_hex(text.as_bytes()).ok_or(ParseIdError)
    }
}
