//! The allowed-fast set: whether it is offered and served, and where it comes from.

use std::collections::BTreeSet;
use std::net::IpAddr;

use lanfirst_core::bt::{AllowedFast, FastSeed};

use super::connection::{Connection, Seen};
use super::route::Party;
use super::{Derivation, Error, Judgement, Probe, requests};

/// Rule 10.
pub(super) fn honoured(probe: &Probe, main: &mut Connection) -> Result<Judgement, Error> {
    let offered = main.offered();
    // The others may have been requested before, and a piece that was sent may be refused.
    let Some(&piece) = offered.range(..probe.layout.pieces()).next_back() else {
        return Ok(match main.is_closed() {
            true => Judgement::unseen("it closed the connection early"),
            false => Judgement::should("offered nothing to a peer with no pieces"),
        });
    };
    let (block, count) = (probe.first_block(piece), offered.len());
    if !main.is_choked() || main.is_closed() || main.seen().contains(&Seen::Piece(block)) {
        return Ok(Judgement::pass(format!("offered {count} pieces; we could not try a new one while choked")));
    }
    Ok(match requests::exchange(probe, main, &[block], [])?.contains(&Seen::Piece(block)) {
        true => Judgement::pass(format!("offered {count} pieces, and served one while choking")),
        false => Judgement::should(format!("offered {count} pieces but did not serve one, which only load excuses")),
    })
}

/// Rule 11. The BEP gives the set no order, so none is demanded.
pub(super) fn derivation(probe: &Probe, own: Party, offered: &BTreeSet<u32>) -> (Derivation, Judgement) {
    let (k, pieces) = (offered.len(), probe.layout.pieces());
    let set = |seed, k| canonical(probe, seed, k);
    let right = if own.is_on_i2p() { Derivation::DestinationHash } else { Derivation::Masked };
    let found = candidates(own).into_iter().find(|&(_, seed)| set(seed, k) == *offered).map(|(found, _)| found);
    match found {
        _ if k == 0 => (Derivation::None, Judgement::unseen("it offered nothing")),
        _ if offered.last() >= Some(&pieces) => {
            (Derivation::Unknown, Judgement::should("offered a piece past the end"))
        }
        _ if k >= pieces as usize => (Derivation::Unknown, Judgement::unseen("it offered all; use more pieces")),
        _ if matches!(own, Party::Ip(IpAddr::V6(_))) => {
            (found.unwrap_or(Derivation::Unknown), Judgement::unseen("BEP 6 has no set for IPv6"))
        }
        Some(found) if found == right => (right, Judgement::pass(format!("the canonical set, with k = {k}"))),
        Some(other) => (other, Judgement::should(format!("k = {k}, but the derivation is {other}, not {right}"))),
        // With fewer pieces, any few offers could lie in the set by chance.
        None if pieces >= 100 && k > 1 && offered.is_subset(&set(own.seed(), AllowedFast::DEFAULT_K)) => {
            (right, Judgement::should(format!("{k} pieces of the canonical set, but not its first")))
        }
        // No translation stands between two destinations.
        None if own.is_on_i2p() => (Derivation::Unknown, Judgement::should(format!("not the set for {own}"))),
        None => {
            let reason = format!("not the set for {own}; a client that sees another address may still be right");
            (Derivation::Unknown, Judgement::unseen(reason))
        }
    }
}

/// A piece that no known derivation offers us, if the torrent has one.
pub(super) fn unlikely_piece(probe: &Probe, own: Party) -> u32 {
    let sets: Vec<_> =
        candidates(own).iter().map(|&(_, seed)| canonical(probe, seed, AllowedFast::DEFAULT_K)).collect();
    (0..probe.layout.pieces()).find(|piece| sets.iter().all(|set| !set.contains(piece))).unwrap_or(0)
}

fn candidates(own: Party) -> Vec<(Derivation, FastSeed)> {
    let mut candidates = match own {
        Party::Ip(IpAddr::V4(address)) => {
            vec![(Derivation::Masked, own.seed()), (Derivation::Unmasked, FastSeed(address.octets()))]
        }
        Party::Ip(IpAddr::V6(_)) => Vec::new(),
        Party::I2p(hash) => {
            let [a, b, c, ..] = hash.0;
            vec![(Derivation::DestinationHash, own.seed()), (Derivation::MaskedHash, FastSeed([a, b, c, 0]))]
        }
    };
    candidates.push((Derivation::ZeroBytes, FastSeed([0; 4])));
    candidates
}

pub(super) fn canonical(probe: &Probe, seed: FastSeed, k: usize) -> BTreeSet<u32> {
    AllowedFast::new(seed, &probe.info_hash, probe.layout.pieces(), k).pieces().iter().copied().collect()
}
