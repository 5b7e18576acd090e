//! Adapts X25519, ChaCha20-Poly1305 and SHA-256 to `noise-protocol`.

use core::fmt;

use noise_protocol::patterns::{HandshakePattern, Token};
use noise_protocol::{HandshakeState, U8Array};
use sha2::{Digest, Sha256};
use x25519_dalek::{PublicKey, StaticSecret};
use zeroize::Zeroizing;

use super::record::{Aead, ChaCha20Poly1305, Cipher, TAG};
use crate::{GroupKeys, Id};

const PROLOGUE: &[u8] = b"lanfirst/1";

pub(super) type State = HandshakeState<X25519, ChaChaPoly, Hash>;

/// A node's X25519 key, and the ID that follows from it.
#[derive(Clone)]
pub struct Identity {
    key: Secret,
    id: Id,
}

impl Identity {
    /// The identity with this secret key.
    pub fn new(secret_key: [u8; 32]) -> Self {
        let key = Secret(Zeroizing::new(secret_key));
        let id = Id::of_public_key(&<X25519 as noise_protocol::DH>::pubkey(&key));
        Self { key, id }
    }

    /// The node's Kademlia ID.
    pub fn id(&self) -> Id {
        self.id
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity").field(&self.id).finish()
    }
}

pub(super) fn start(initiator: bool, identity: &Identity, ephemeral: &Secret, group: &GroupKeys) -> State {
    use Token::{E, EE, ES, PSK, S, SE};
    let pattern = HandshakePattern::new(&[], &[], &[&[PSK, E], &[E, EE, S, ES], &[S, SE]], "XXpsk0");
    let (s, e) = (Clone::clone(&identity.key), Clone::clone(ephemeral));
    let mut state = State::new(pattern, initiator, PROLOGUE, Some(s), Some(e), None, None);
    state.push_psk(group.handshake_key());
    state
}

/// Key material that is wiped when dropped.
#[derive(Clone)]
pub(super) struct Secret(pub(super) Zeroizing<[u8; 32]>);

impl U8Array for Secret {
    fn new() -> Self {
        Self::new_with(0)
    }

    fn new_with(byte: u8) -> Self {
        Self(Zeroizing::new([byte; 32]))
    }

    fn from_slice(bytes: &[u8]) -> Self {
        Self(Zeroizing::new(U8Array::from_slice(bytes)))
    }

    fn len() -> usize {
        32
    }

    fn as_slice(&self) -> &[u8] {
        &*self.0
    }

    fn as_mut(&mut self) -> &mut [u8] {
        &mut *self.0
    }
}

pub(super) enum X25519 {}

impl noise_protocol::DH for X25519 {
    type Key = Secret;
    type Pubkey = [u8; 32];
    type Output = Secret;

    fn name() -> &'static str {
        "25519"
    }

    fn genkey() -> Secret {
        unreachable!("every handshake is given its ephemeral key")
    }

    fn pubkey(key: &Secret) -> [u8; 32] {
        PublicKey::from(&StaticSecret::from(*key.0)).to_bytes()
    }

    fn dh(key: &Secret, public: &[u8; 32]) -> Result<Secret, ()> {
        let shared = StaticSecret::from(*key.0).diffie_hellman(&PublicKey::from(*public));
        // With a low-order point anyone could pass for that key's ID.
        shared.was_contributory().then(|| Secret(Zeroizing::new(shared.to_bytes()))).ok_or(())
    }
}

pub(super) enum ChaChaPoly {}

impl noise_protocol::Cipher for ChaChaPoly {
    type Key = Secret;

    fn name() -> &'static str {
        "ChaChaPoly"
    }

    fn encrypt(key: &Secret, nonce: u64, ad: &[u8], plaintext: &[u8], out: &mut [u8]) {
        out[..plaintext.len()].copy_from_slice(plaintext);
        Self::encrypt_in_place(key, nonce, ad, out, plaintext.len());
    }

    fn encrypt_in_place(key: &Secret, nonce: u64, ad: &[u8], buffer: &mut [u8], length: usize) -> usize {
        let (text, rest) = buffer.split_at_mut(length);
        let tag = ChaCha20Poly1305::new(&key.0).seal(&Cipher::ChaCha20Poly1305.nonce(nonce), ad, text);
        rest[..TAG].copy_from_slice(&tag);
        length + TAG
    }

    fn decrypt(key: &Secret, nonce: u64, ad: &[u8], sealed: &[u8], out: &mut [u8]) -> Result<(), ()> {
        let (text, tag) = sealed.split_last_chunk().ok_or(())?;
        out.copy_from_slice(text);
        let nonce = Cipher::ChaCha20Poly1305.nonce(nonce);
        ChaCha20Poly1305::new(&key.0).open(&nonce, ad, out, tag).then_some(()).ok_or(())
    }

    fn decrypt_in_place(key: &Secret, nonce: u64, ad: &[u8], buffer: &mut [u8], length: usize) -> Result<usize, ()> {
        let (text, tag) = buffer[..length].split_last_chunk_mut().ok_or(())?;
        let nonce = Cipher::ChaCha20Poly1305.nonce(nonce);
        ChaCha20Poly1305::new(&key.0).open(&nonce, ad, text, tag).then_some(text.len()).ok_or(())
    }
}

#[derive(Default)]
pub(super) struct Hash(Sha256);

impl noise_protocol::Hash for Hash {
    type Block = [u8; 64];
    type Output = [u8; 32];

    fn name() -> &'static str {
        "SHA256"
    }

    fn input(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    fn result(&mut self) -> [u8; 32] {
        self.0.finalize_reset().into()
    }
}
