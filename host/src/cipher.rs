//! AES-256-GCM from `ring`, which is several times as fast as the core's portable cipher.

use lanfirst_core::link::Aead;
use lanfirst_core::node::MakeAes;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

struct Aes(LessSafeKey);

/// `None` where AES would run in software, and so be the slower choice.
pub(crate) fn hardware_aes() -> Option<MakeAes> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let present = is_x86_feature_detected!("aes") && is_x86_feature_detected!("pclmulqdq");
    #[cfg(target_arch = "aarch64")]
    let present = std::arch::is_aarch64_feature_detected!("aes");
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
    let present = false;
    present.then_some(|key| Box::new(Aes::new(key)))
}

impl Aes {
    fn new(key: &[u8; 32]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("AES-256 takes a 32-byte key")))
    }
}

impl Aead for Aes {
    fn seal(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8]) -> [u8; 16] {
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::from(associated), text);
        tag.expect("a record is far below GCM's 64 GiB").as_ref().try_into().expect("a GCM tag has 16 bytes")
    }

    fn open(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8], tag: &[u8; 16]) -> bool {
        let nonce = Nonce::assume_unique_for_key(*nonce);
        self.0.open_in_place_separate_tag(nonce, Aad::from(associated), (*tag).into(), text, 0..).is_ok()
    }

    fn set_key(&mut self, key: &[u8; 32]) {
        *self = Self::new(key);
    }
}
