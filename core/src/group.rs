use core::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::Id;

/// Which end of a link this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The end that dialled.
    Initiator,
    /// The end that accepted.
    Responder,
}

impl Role {
    /// The far end's role.
    pub fn opposite(self) -> Self {
        match self {
            Self::Initiator => Self::Responder,
            Self::Responder => Self::Initiator,
        }
    }
}

/// The keys of one group, each derived separately from its 32-byte secret.
#[derive(Clone)]
pub struct GroupKeys {
    announcement: Zeroizing<[u8; 32]>,
    handshake: Zeroizing<[u8; 32]>,
    proof: Zeroizing<[u8; 32]>,
    fingerprint: Id,
}

impl GroupKeys {
    /// Derives the keys.
    pub fn new(secret: &[u8; 32]) -> Self {
        let derive = |label: &str| Zeroizing::new(mac(secret, &[label.as_bytes()]).finalize().into_bytes().into());
        Self {
            announcement: derive("lanfirst announcement"),
            handshake: derive("lanfirst handshake"),
            proof: derive("lanfirst proof"),
            fingerprint: Id::derive("lanfirst group", &[secret]),
        }
    }

    /// A name for the group that does not reveal its secret. It never goes on the wire.
    pub fn fingerprint(&self) -> Id {
        self.fingerprint
    }

    /// What the end in `role` sends to prove its membership on the link with this handshake hash.
    pub fn proof(&self, handshake_hash: &[u8; 32], role: Role) -> [u8; 16] {
        truncate(self.proof_mac(handshake_hash, role))
    }

    /// Checks, in constant time, a proof sent by the end in `role`.
    pub fn verify_proof(&self, handshake_hash: &[u8; 32], role: Role, proof: &[u8; 16]) -> bool {
        self.proof_mac(handshake_hash, role).verify_truncated_left(proof).is_ok()
    }

    pub(crate) fn handshake_key(&self) -> &[u8; 32] {
        &self.handshake
    }

    pub(crate) fn tag(&self, header: &[u8]) -> [u8; 16] {
        truncate(mac(&self.announcement, &[header]))
    }

    pub(crate) fn is_among(&self, header: &[u8], tags: &[[u8; 16]]) -> bool {
        let expected = mac(&self.announcement, &[header]);
        tags.iter().any(|tag| expected.clone().verify_truncated_left(tag).is_ok())
    }

    fn proof_mac(&self, handshake_hash: &[u8; 32], role: Role) -> Hmac<Sha256> {
        mac(&self.proof, &[handshake_hash, &[u8::from(role == Role::Responder)]])
    }
}

impl fmt::Debug for GroupKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GroupKeys").field(&self.fingerprint).finish()
    }
}

fn mac(key: &[u8; 32], parts: &[&[u8]]) -> Hmac<Sha256> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac
}

fn truncate(mac: Hmac<Sha256>) -> [u8; 16] {
    let mut short = [0; 16];
    short.copy_from_slice(&mac.finalize().into_bytes()[..16]);
    short
}
