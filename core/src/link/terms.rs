use super::{Cipher, Hello, Role};
use crate::Id;

/// What the handshake has settled, without the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terms {
    /// The far end's ID, proved by its key.
    pub peer: Id,
    /// What the far end said of itself.
    pub hello: Hello,
    /// Our role.
    pub role: Role,
    /// The Noise handshake hash, which is the same at both ends.
    pub hash: [u8; 32],
    /// The record cipher.
    pub cipher: Cipher,
    /// The most plaintext in one record, in either direction.
    pub max_record: usize,
}

impl Terms {
    /// Of two Opens for the same content that cross, the initiator's stands. This says whether
    /// ours is the one to give way.
    pub fn gives_way(&self) -> bool {
        self.role == Role::Responder
    }

    /// Whether to keep this link and close a `newer` one to the same peer, which came up `apart`
    /// from it. Both ends get the same answer.
    pub fn outlasts(&self, newer: &Self, apart: core::time::Duration) -> bool {
        self.hello.nonce == newer.hello.nonce && apart < super::CROSSING && self.hash < newer.hash
    }
}
