use core::net::IpAddr;

use heapless::Vec;
use sha1::{Digest, Sha1};

use crate::Id;

/// The four bytes that stand for the *receiver* of an allowed-fast set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FastSeed(pub [u8; 4]);

impl FastSeed {
    /// For a TCP peer. IPv4 is masked to its /24, as in BEP 6.
    ///
    /// BEP 6 leaves IPv6 open. Here it is the first four bytes of the SHA-1 of the /48 prefix, so
    /// that one site gets one set; an IPv4-mapped address counts as IPv4.
    pub fn of_ip(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self((address.to_bits() & !0xff).to_be_bytes()),
            IpAddr::V6(address) => Self::first_four(&Sha1::digest(&address.octets()[..6])),
        }
    }

    /// For an I2P peer, from the SHA-256 of its destination. Nothing is masked.
    pub fn of_destination_hash(hash: &[u8; 32]) -> Self {
        Self::first_four(hash)
    }

    /// For a lanfirst link. An office is one /24, where the mask would give everyone the same
    /// pieces and leave them nothing to trade.
    pub fn of_node(id: &Id) -> Self {
        Self::first_four(&id.0)
    }

    fn first_four(bytes: &[u8]) -> Self {
        Self([bytes[0], bytes[1], bytes[2], bytes[3]])
    }
}

/// The canonical allowed-fast set of BEP 6, in order. A smaller `k` gives a prefix.
///
/// ```
/// use lanfirst_core::Id;
/// use lanfirst_core::bt::{AllowedFast, FastSeed};
///
/// let receiver = FastSeed::of_ip([80, 4, 4, 200].into());
/// let set = AllowedFast::new(receiver, &Id([0xaa; 20]), 1313, 7);
/// assert_eq!(set.pieces(), [1059, 431, 808, 1217, 287, 376, 1188]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllowedFast(Vec<u32, { AllowedFast::MAX_K }>);

impl AllowedFast {
    /// The size that BEP 6 recommends.
    pub const DEFAULT_K: usize = 10;
    /// The largest set.
    pub const MAX_K: usize = 64;

    /// The set of `k` pieces, or of all the pieces if they are fewer, up to [`Self::MAX_K`].
    pub fn new(receiver: FastSeed, info_hash: &Id, pieces: u32, k: usize) -> Self {
        let size = k.min(Self::MAX_K).min(pieces as usize);
        let mut set = Vec::new();
        let mut digest = Sha1::new_with_prefix(receiver.0).chain_update(info_hash.0).finalize();
        while set.len() < size {
            for word in digest.as_chunks().0 {
                let piece = u32::from_be_bytes(*word) % pieces;
                if set.len() < size && !set.contains(&piece) {
                    set.extend([piece]);
                }
            }
            digest = Sha1::digest(digest);
        }
        Self(set)
    }

    /// The piece indices.
    pub fn pieces(&self) -> &[u32] {
        &self.0
    }
}

/// How much to believe of the Allowed Fast messages that we receive. No policy disconnects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FastCheck {
    /// Check only the range and the count. The default on IP, where libtorrent does not mask.
    Off,
    /// Keep our own set, and the set for four zero bytes, which libtorrent sends on I2P. The
    /// default on I2P.
    Lenient,
    /// Keep only our own set.
    Strict,
}

impl FastCheck {
    /// Whether to keep `piece`, offered to the receiver `own` for a torrent of `pieces`.
    ///
    /// A sender may use any `k`, so the comparison is with the largest set.
    pub fn accepts(self, own: FastSeed, info_hash: &Id, pieces: u32, piece: u32) -> bool {
        let offered_to = |seed| AllowedFast::new(seed, info_hash, pieces, AllowedFast::MAX_K).pieces().contains(&piece);
        match self {
            Self::Off => piece < pieces,
            Self::Lenient => offered_to(own) || offered_to(FastSeed([0; 4])),
            Self::Strict => offered_to(own),
        }
    }
}
