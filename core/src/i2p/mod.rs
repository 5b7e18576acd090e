//! I2P: destinations, their hashes, and the SAM bridge.

#[cfg(feature = "alloc")]
pub mod sam;

#[cfg(feature = "alloc")]
use alloc::{string::String, vec::Vec};
use core::fmt;
use core::str::FromStr;

use data_encoding::{BASE32_NOPAD_NOCASE, BASE64_NOPAD};
use sha2::{Digest, Sha256};

use crate::text::unquote;

/// A destination's two public keys, then its certificate's type and 16-bit length.
const FIXED_PART: usize = 256 + 128 + 3;
const NAME_SUFFIX: &str = ".b32.i2p";
const NAME_DIGITS: usize = 52;

/// The SHA-256 of a destination: a peer's address on I2P. It is written as a `.b32.i2p` name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DestinationHash(pub [u8; 32]);

/// Why text names no destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is not a `.b32.i2p` name of a plain hash.
    #[error("expected 52 base32 characters followed by `.b32.i2p`")]
    Name,
    /// It is not in I2P's base64.
    #[error("the destination is not in I2P's base64")]
    Base64,
    /// It ends before its certificate does.
    #[error("the destination is cut short")]
    Truncated,
}

impl DestinationHash {
    /// Hashes exactly these bytes, which are a binary destination.
    pub fn of_destination(binary: &[u8]) -> Self {
        Self(Sha256::digest(binary).into())
    }

    /// Hashes the destination at the start of `text`, which may be a whole private key.
    pub fn of_base64(text: &str) -> Result<Self, Error> {
        let mut hash = Sha256::new();
        read_destination(text, |byte| hash.update([byte]))?;
        Ok(Self(hash.finalize().into()))
    }
}

impl fmt::Display for DestinationHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; NAME_DIGITS];
        BASE32_NOPAD_NOCASE.encode_mut(&self.0, &mut digits);
        digits.make_ascii_lowercase();
        write!(f, "{}{NAME_SUFFIX}", digits.escape_ascii())
    }
}

impl fmt::Debug for DestinationHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for DestinationHash {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (digits, _) = unquote(text)
            .split_at_checked(NAME_DIGITS)
            .filter(|(_, suffix)| suffix.eq_ignore_ascii_case(NAME_SUFFIX))
            .ok_or(Error::Name)?;
        let mut hash = [0; 32];
        BASE32_NOPAD_NOCASE.decode_mut(digits.as_bytes(), &mut hash).map_err(|_| Error::Name)?;
        Ok(Self(hash))
    }
}

/// The destination at the start of a private key: the only part that may be shown to others.
#[cfg(feature = "alloc")]
pub fn public_part(base64: &str) -> Result<String, Error> {
    let mut binary = Vec::new();
    read_destination(base64, |byte| binary.push(byte))?;
    Ok(to_base64(&binary))
}

#[cfg(feature = "alloc")]
fn to_base64(binary: &[u8]) -> String {
    let standard = data_encoding::BASE64.encode(binary);
    standard.replace('+', "-").replace('/', "~")
}

/// Decodes up to the end of the certificate, four characters at a time so as to need no buffer.
fn read_destination(text: &str, mut sink: impl FnMut(u8)) -> Result<(), Error> {
    let text = unquote(text);
    let text = text.strip_suffix(".i2p").unwrap_or(text);
    let (mut read, mut length, mut previous) = (0, FIXED_PART, 0);
    for group in text.trim_end_matches('=').as_bytes().chunks(4) {
        for byte in decode_group(group).ok_or(Error::Base64)? {
            sink(byte);
            read += 1;
            if read == FIXED_PART {
                length += usize::from(u16::from_be_bytes([previous, byte]));
            }
            if read == length {
                return Ok(());
            }
            previous = byte;
        }
    }
    Err(Error::Truncated)
}

fn decode_group(group: &[u8]) -> Option<impl Iterator<Item = u8>> {
    let mut standard = [0; 4];
    for (slot, &digit) in standard.iter_mut().zip(group) {
        *slot = match digit {
            b'-' => b'+',
            b'~' => b'/',
            b'+' | b'/' => return None,
            digit => digit,
        };
    }
    let mut bytes = [0; 3];
    let count = BASE64_NOPAD.decode_len(group.len()).ok()?;
    BASE64_NOPAD.decode_mut(&standard[..group.len()], &mut bytes[..count]).ok()?;
    Some(bytes.into_iter().take(count))
}

#[cfg(all(test, feature = "alloc"))]
mod tests {
    use std::format;
    use std::string::ToString;

    use super::*;

    /// The name of [`destination`], from Python's `hashlib` and `base64`.
    pub(super) const NAME: &str = "64orrdhmp3s3ry44ddb5uw35qx5qtgot6gcntnrqziq5d4vtmzfa.b32.i2p";

    /// With an Ed25519 key certificate, so that it ends inside a base64 group.
    pub(super) fn destination() -> String {
        to_base64(&binary())
    }

    pub(super) fn private_key() -> String {
        to_base64(&[binary(), [0xee; 288].into()].concat())
    }

    fn binary() -> Vec<u8> {
        (0..=255).cycle().take(384).chain([5, 0, 4, 0, 7, 0, 0]).collect()
    }

    #[test]
    fn a_private_key_has_the_name_of_its_destination() {
        assert!(destination().contains('-') && destination().contains('~'));
        for text in [destination(), destination() + ".i2p\n", private_key()] {
            assert_eq!(DestinationHash::of_base64(&text).unwrap().to_string(), NAME);
            assert_eq!(public_part(&text), Ok(destination()));
        }
    }

    #[test]
    fn a_cut_or_misspelt_destination_is_refused() {
        let text = destination();
        for cut in 0..text.trim_end_matches('=').len() {
            assert!(DestinationHash::of_base64(&text[..cut]).is_err());
        }
        assert_eq!(public_part(&text[..516]), Err(Error::Truncated));
        assert_eq!(public_part(&text.replace('~', "/")), Err(Error::Base64));
    }

    #[test]
    fn names_work_as_pasted() {
        let pasted = format!(" '{}'\r\n", NAME.to_uppercase());
        assert_eq!(pasted.parse(), Ok(DestinationHash::of_destination(&binary())));
        for bad in [&NAME[1..], &NAME[..52], &format!("1{}", &NAME[1..]), &"€".repeat(20)] {
            assert_eq!(bad.parse::<DestinationHash>(), Err(Error::Name));
        }
    }
}
