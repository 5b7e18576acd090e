//! Each machine of the core against a simple model, and each codec against itself.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.

mod allowed_fast;
mod announce;
mod codecs;
mod corpora;
mod kad_cases;
mod lookup;
mod peer;
mod peer_cases;
mod pool;
mod requests;
mod streams;
mod table;

use proptest::test_runner::{Config, RngSeed};

fn config() -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(6);
    }
    config
}
