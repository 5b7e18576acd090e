use core::time::Duration;

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};

/// All the randomness of one run, which follows from the driver's seed.
pub(crate) struct Random(ChaCha20Rng);

impl Random {
    pub(crate) fn new(seed: [u8; 32]) -> Self {
        Self(ChaCha20Rng::from_seed(seed))
    }

    pub(crate) fn u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub(crate) fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.fill_bytes(&mut bytes);
        bytes
    }

    /// A span shorter than `most`.
    pub(crate) fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_micros(self.u64() % (most.as_micros() as u64).max(1))
    }

    /// `span`, or up to a quarter more, so that nodes that start together drift apart.
    pub(crate) fn about(&mut self, span: Duration) -> Duration {
        span.saturating_add(self.up_to(span / 4))
    }
}
