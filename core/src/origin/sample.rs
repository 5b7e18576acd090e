//! The places at which a copy from the LAN is compared with the origin, since a validator is only a hint.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

/// The longest sample from the start of the file. A file of up to this length is its own sample.
pub const HEAD_SAMPLE: u64 = 1024;

/// Bytes that the origin has at some place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Where they start in the file.
    pub offset: u64,
    /// The bytes.
    pub bytes: Vec<u8>,
}

/// The length of the sample from the start of the file.
pub fn head_sample(length: u64) -> u64 {
    if length <= HEAD_SAMPLE { length } else { (2 * sample_length(length)).min(HEAD_SAMPLE) }
}

/// The end of the file, where archives keep their checksums. It is empty if the head is all of the file.
pub fn tail_sample(length: u64) -> Range<u64> {
    length.saturating_sub(sample_length(length)).max(head_sample(length))..length
}

/// A place between the head and the tail, chosen by a `random` number. It is empty if nothing lies between them.
pub fn middle_sample(length: u64, random: u64) -> Range<u64> {
    let between = head_sample(length)..tail_sample(length).start;
    let size = sample_length(length).min(between.end - between.start);
    let start = between.start + random % (between.end - between.start - size + 1);
    start..start + size
}

/// The validator to use when the group's copy of a version differs from the origin's. All who find that out meet under
/// it, so the file that the origin now has crosses the uplink once. `samples` are the head and the tail, in order.
pub fn second_validator(validator: &str, samples: &[Sample]) -> String {
    let hash = samples.iter().fold(Sha256::new(), |hash, sample| hash.chain_update(&sample.bytes)).finalize();
    format!("{validator}\nsamples {}", HEXLOWER.encode(&hash))
}

/// A thousandth of the file, so that ten machines that compare cost the uplink next to nothing.
fn sample_length(length: u64) -> u64 {
    (length / 1000).clamp(32, 16 * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_lie_in_the_file_and_never_overlap() {
        for length in (0..2000).chain([1 << 20, u64::MAX]) {
            for random in [0, 1, 12_345, u64::MAX] {
                let (middle, tail) = (middle_sample(length, random), tail_sample(length));
                assert!([head_sample(length), middle.start, middle.end, tail.start, tail.end].is_sorted());
                assert_eq!(tail.end, length);
            }
        }
        assert_eq!((middle_sample(1_000_000, 5), tail_sample(1_000_000)), (1029..2029, 999_000..1_000_000));
    }
}
