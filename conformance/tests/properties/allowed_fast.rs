use std::net::Ipv4Addr;

use lanfirst_conformance::strategies::ids;
use lanfirst_core::Id;
use lanfirst_core::bt::{AllowedFast, FastCheck, FastSeed};
use proptest::prelude::*;
use sha1::{Digest, Sha1};

/// The distinct values of an endless stream of words, as BEP 6 describes it.
fn model(seed: [u8; 4], info_hash: Id, pieces: u32, k: usize) -> Vec<u32> {
    let first = Sha1::digest([&seed[..], &info_hash.0].concat());
    let digests = std::iter::successors(Some(first), |digest| Some(Sha1::digest(digest)));
    let words = digests.flat_map(|digest| digest.as_chunks().0.to_vec()).map(u32::from_be_bytes);
    let mut seen = std::collections::BTreeSet::new();
    words.map(|word| word % pieces).filter(|&piece| seen.insert(piece)).take(k.min(pieces as usize)).collect()
}

fn piece_counts() -> impl Strategy<Value = u32> {
    prop_oneof![0..12u32, 0..2000u32, any::<u32>()]
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_set_follows_the_model(seed: [u8; 4], hash in ids(), pieces in piece_counts(), k in 0..80usize) {
        let set = AllowedFast::new(FastSeed(seed), &hash, pieces, k);
        prop_assert_eq!(set.pieces(), model(seed, hash, pieces, k.min(AllowedFast::MAX_K)));
        prop_assert!(AllowedFast::new(FastSeed(seed), &hash, pieces, k + 1).pieces().starts_with(set.pieces()));
    }

    #[test]
    fn only_ipv4_is_masked(hash: [u8; 32]) {
        let [a, b, c, d, ..] = hash;
        let address = Ipv4Addr::new(a, b, c, d);
        prop_assert_eq!(FastSeed::of_ip(address.into()).0, [a, b, c, 0]);
        prop_assert_eq!(FastSeed::of_ip(address.to_ipv6_mapped().into()).0, [a, b, c, 0]);
        prop_assert_eq!(FastSeed::of_destination_hash(&hash).0, [a, b, c, d]);
        prop_assert_eq!(FastSeed::of_node(&Id(*hash.first_chunk().unwrap())).0, [a, b, c, d]);
    }

    #[test]
    fn each_check_keeps_what_it_says(seed: [u8; 4], hash in ids(), pieces in 0..200u32, piece in 0..210u32) {
        let is_in = |seed| model(seed, hash, pieces, AllowedFast::MAX_K).contains(&piece);
        let accepts = |check: FastCheck| check.accepts(FastSeed(seed), &hash, pieces, piece);
        prop_assert_eq!(accepts(FastCheck::Off), piece < pieces);
        prop_assert_eq!(accepts(FastCheck::Lenient), is_in(seed) || is_in([0; 4]));
        prop_assert_eq!(accepts(FastCheck::Strict), is_in(seed));
    }
}

#[test]
fn even_with_no_check_an_offer_must_be_of_a_piece() {
    let is_kept = |piece| FastCheck::Off.accepts(FastSeed([1; 4]), &Id([2; 20]), 5, piece);
    assert_eq!([4, 5].map(is_kept), [true, false]);
}
