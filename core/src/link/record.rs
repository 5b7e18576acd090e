//! Records: a four-byte length, the ciphertext, and a 16-byte tag.

use core::ops::Range;

use chacha20poly1305::{AeadInOut, KeyInit};
use zeroize::Zeroizing;

use super::Error;

/// The smallest record size that an end may ask for. Every built-in frame fits in it.
pub const MIN_RECORD: usize = 2048;
/// The most plaintext in a record: a 128 KiB block and its headers.
pub const MAX_RECORD: usize = (128 << 10) + 64;
/// The bytes of a record that come before its plaintext.
pub const RECORD_HEADER: usize = 4;
/// How much longer a record is than its plaintext.
pub const RECORD_OVERHEAD: usize = RECORD_HEADER + TAG;

pub(super) const TAG: usize = 16;
/// Keeps each key below 8 GiB, far inside AES-GCM's safe limit.
const RECORDS_PER_KEY: u64 = 1 << 16;

/// The record cipher that the two ends agreed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cipher {
    /// Always available.
    ChaCha20Poly1305,
    /// Used when both ends offer it.
    Aes256Gcm,
}

impl Cipher {
    pub(super) fn nonce(self, counter: u64) -> [u8; 12] {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&match self {
            Self::ChaCha20Poly1305 => counter.to_le_bytes(),
            Self::Aes256Gcm => counter.to_be_bytes(),
        });
        nonce
    }
}

/// A keyed cipher, so that a host can bring a faster one than [`ChaCha20Poly1305`].
pub trait Aead {
    /// Encrypts `text` in place and returns its tag.
    fn seal(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8]) -> [u8; 16];

    /// Decrypts `text` in place, and says whether it is authentic.
    #[must_use]
    fn open(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8], tag: &[u8; 16]) -> bool;

    /// Replaces the key.
    fn set_key(&mut self, key: &[u8; 32]);
}

#[cfg(feature = "alloc")]
impl<A: Aead + ?Sized> Aead for alloc::boxed::Box<A> {
    fn seal(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8]) -> [u8; 16] {
        (**self).seal(nonce, associated, text)
    }

    fn open(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8], tag: &[u8; 16]) -> bool {
        (**self).open(nonce, associated, text, tag)
    }

    fn set_key(&mut self, key: &[u8; 32]) {
        (**self).set_key(key);
    }
}

/// The portable cipher.
pub struct ChaCha20Poly1305(chacha20poly1305::ChaCha20Poly1305);

impl ChaCha20Poly1305 {
    /// The cipher with this key.
    pub fn new(key: &[u8; 32]) -> Self {
        Self(chacha20poly1305::ChaCha20Poly1305::new(key.into()))
    }
}

impl Aead for ChaCha20Poly1305 {
    fn seal(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8]) -> [u8; 16] {
        let tag = self.0.encrypt_inout_detached(nonce.into(), associated, text.into());
        tag.expect("a record is far below the cipher's limit of 256 GiB").into()
    }

    fn open(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8], tag: &[u8; 16]) -> bool {
        self.0.decrypt_inout_detached(nonce.into(), associated, text.into(), tag.into()).is_ok()
    }

    fn set_key(&mut self, key: &[u8; 32]) {
        *self = Self::new(key);
    }
}

/// The record ciphers that one end has, each as a function from a key.
pub struct Ciphers<A> {
    chacha: fn(&[u8; 32]) -> A,
    aes: Option<fn(&[u8; 32]) -> A>,
}

impl<A> Clone for Ciphers<A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> Copy for Ciphers<A> {}

impl Ciphers<ChaCha20Poly1305> {
    /// The portable cipher alone.
    pub const PORTABLE: Self = Self::new(ChaCha20Poly1305::new, None);
}

#[cfg(feature = "alloc")]
impl Ciphers<Boxed> {
    /// The portable cipher, and the host's AES-256-GCM if it has that in hardware.
    pub fn boxed(aes: Option<fn(&[u8; 32]) -> Boxed>) -> Self {
        Self::new(|key| alloc::boxed::Box::new(ChaCha20Poly1305::new(key)), aes)
    }
}

#[cfg(feature = "alloc")]
type Boxed = alloc::boxed::Box<dyn Aead + Send>;

impl<A> Ciphers<A> {
    /// ChaCha20-Poly1305, which every end has, and perhaps AES-256-GCM.
    pub const fn new(chacha: fn(&[u8; 32]) -> A, aes: Option<fn(&[u8; 32]) -> A>) -> Self {
        Self { chacha, aes }
    }

    pub(super) fn has_aes(&self) -> bool {
        self.aes.is_some()
    }

    pub(super) fn constructor(&self, cipher: Cipher) -> fn(&[u8; 32]) -> A {
        self.aes.filter(|_| cipher == Cipher::Aes256Gcm).unwrap_or(self.chacha)
    }
}

/// The two directions of an established link. Each may move to its own thread.
pub struct Link<A = ChaCha20Poly1305> {
    /// The sending direction.
    pub sealer: Sealer<A>,
    /// The receiving direction.
    pub opener: Opener<A>,
}

impl<A: Aead> Link<A> {
    pub(super) fn with(send: A, receive: A, cipher: Cipher, max_record: usize) -> Self {
        let direction = |aead| Direction { aead, cipher, counter: 0, max_record };
        Self { sealer: Sealer(direction(send)), opener: Opener(direction(receive)) }
    }
}

/// Encrypts records.
pub struct Sealer<A>(Direction<A>);

impl<A: Aead> Sealer<A> {
    /// The most plaintext in one record.
    pub fn max_record(&self) -> usize {
        self.0.max_record
    }

    /// Turns the `length` bytes at [`RECORD_HEADER`] into a record at the start of `buffer`, and
    /// returns the record's length.
    pub fn seal(&mut self, buffer: &mut [u8], length: usize) -> Result<usize, Error> {
        if length > self.0.max_record || length + RECORD_OVERHEAD > buffer.len() {
            return Err(Error::NoRoom);
        }
        let (header, rest) = buffer.split_at_mut(RECORD_HEADER);
        let (text, rest) = rest.split_at_mut(length);
        header.copy_from_slice(&((length + TAG) as u32).to_be_bytes());
        rest[..TAG].copy_from_slice(&self.0.aead.seal(&self.0.nonce(), &[], text));
        self.0.advance();
        Ok(length + RECORD_OVERHEAD)
    }
}

/// Decrypts records.
pub struct Opener<A>(Direction<A>);

/// Where an opened record lies in the caller's buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opened {
    /// The frames.
    pub plaintext: Range<usize>,
    /// The length of the whole record.
    pub consumed: usize,
}

impl<A: Aead> Opener<A> {
    /// Decrypts the record at the start of `buffer`, or returns `None` until it is whole.
    pub fn open(&mut self, buffer: &mut [u8]) -> Result<Option<Opened>, Error> {
        let Some((header, rest)) = buffer.split_first_chunk_mut() else { return Ok(None) };
        let length = u32::from_be_bytes(*header) as usize;
        if length > self.0.max_record + TAG {
            return Err(Error::RecordSize);
        }
        let Some(record) = rest.get_mut(..length) else { return Ok(None) };
        let (text, tag) = record.split_last_chunk_mut().ok_or(Error::RecordSize)?;
        if !self.0.aead.open(&self.0.nonce(), &[], text, tag) {
            return Err(Error::Authentication);
        }
        self.0.advance();
        Ok(Some(Opened { plaintext: RECORD_HEADER..RECORD_HEADER + text.len(), consumed: RECORD_HEADER + length }))
    }
}

struct Direction<A> {
    aead: A,
    cipher: Cipher,
    counter: u64,
    max_record: usize,
}

impl<A: Aead> Direction<A> {
    fn nonce(&self) -> [u8; 12] {
        self.cipher.nonce(self.counter)
    }

    fn advance(&mut self) {
        self.counter += 1;
        if self.counter.is_multiple_of(RECORDS_PER_KEY) {
            // REKEY, from section 4.2 of the Noise specification.
            let mut key = Zeroizing::new([0; 32]);
            self.aead.seal(&self.cipher.nonce(u64::MAX), &[], &mut *key);
            self.aead.set_key(&key);
        }
    }
}
