//! The part of `x25519-dalek` that the core uses, with a memory. Only the fuzzers are built with it.
//!
//! Every input starts from the same handshake between the same keys, whose curve arithmetic would
//! take nearly all of the time. Here it is done once in a process. The results are the real ones, so
//! an input does just the same under `cargo test`, and no input depends on an earlier one.

use std::cell::RefCell;
use std::collections::BTreeMap;

use curve25519_dalek::MontgomeryPoint;
use curve25519_dalek::constants::X25519_BASEPOINT;

/// Far more than the fixed keys need. An input's own keys are not worth keeping.
const MAX_PRODUCTS: usize = 256;

type Bytes = [u8; 32];

pub struct StaticSecret(Bytes);
pub struct PublicKey(Bytes);
pub struct SharedSecret(Bytes);

impl StaticSecret {
    pub fn diffie_hellman(&self, public: &PublicKey) -> SharedSecret {
        SharedSecret(multiply(self.0, public.0))
    }
}

impl From<Bytes> for StaticSecret {
    fn from(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

impl PublicKey {
    pub fn to_bytes(&self) -> Bytes {
        self.0
    }
}

impl From<Bytes> for PublicKey {
    fn from(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

impl From<&StaticSecret> for PublicKey {
    fn from(secret: &StaticSecret) -> Self {
        Self(multiply(secret.0, X25519_BASEPOINT.0))
    }
}

impl SharedSecret {
    pub fn was_contributory(&self) -> bool {
        self.0 != [0; 32]
    }

    pub fn to_bytes(&self) -> Bytes {
        self.0
    }
}

fn multiply(scalar: Bytes, point: Bytes) -> Bytes {
    thread_local!(static PRODUCTS: RefCell<BTreeMap<(Bytes, Bytes), Bytes>> = RefCell::default());
    PRODUCTS.with_borrow_mut(|products| {
        products.get(&(scalar, point)).copied().unwrap_or_else(|| {
            let product = MontgomeryPoint(point).mul_clamped(scalar).0;
            if products.len() < MAX_PRODUCTS {
                products.insert((scalar, point), product);
            }
            product
        })
    })
}
