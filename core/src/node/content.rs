//! The descriptions of what to share and what to fetch.

use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;

use super::{InquiryId, Source};
use crate::kad::Version;
use crate::torrent::{self, Info};
use crate::{Id, Layout};

/// A content ID with the layout and the hashes of its pieces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content {
    id: Id,
    layout: Layout,
    /// The info dictionary, or else just the hashes.
    bytes: Vec<u8>,
    /// Where the hashes start in an info dictionary.
    torrent: Option<usize>,
    is_private: bool,
    /// The key of a name, such as a URL, and the version of it that this content is. A node
    /// publishes that only if the version's content ID is this content's own.
    pub version: Option<(Id, Version)>,
}

impl Content {
    /// The content that a bencoded info dictionary describes.
    pub fn torrent(info: Vec<u8>) -> Result<Self, torrent::Error> {
        let parsed = Info::parse(&info)?;
        let hashes_at = parsed.piece_hashes().as_ptr().addr() - info.as_ptr().addr();
        Ok(Self {
            id: parsed.info_hash(),
            layout: parsed.layout(),
            torrent: Some(hashes_at),
            is_private: parsed.is_private(),
            bytes: info,
            version: None,
        })
    }

    /// A file without a torrent, given the SHA-1 of each piece of its [standard](Layout::standard)
    /// layout, end to end. `None` if they are not one for each piece.
    pub fn file(id: Id, length: u64, hashes: Vec<u8>) -> Option<Self> {
        let layout = Layout::standard(length).ok().filter(|layout| layout.pieces() as usize * 20 == hashes.len())?;
        Some(Self { id, layout, bytes: hashes, torrent: None, is_private: false, version: None })
    }

    /// The content ID.
    pub fn id(&self) -> Id {
        self.id
    }

    /// How it is cut into pieces.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The info dictionary, if it has one.
    pub fn info(&self) -> Option<&[u8]> {
        self.torrent.map(|_| &self.bytes[..])
    }

    /// The SHA-1 of each piece. While a file without a torrent is being fetched, those of its
    /// missing pieces mean nothing.
    pub fn hashes(&self) -> &[[u8; 20]] {
        &self.bytes[self.torrent.unwrap_or(0)..].as_chunks().0[..self.layout.pieces() as usize]
    }

    pub(super) fn is_private(&self) -> bool {
        self.is_private
    }

    pub(super) fn unhashed(id: Id, layout: Layout) -> Self {
        Self {
            id,
            layout,
            bytes: alloc::vec![0; layout.pieces() as usize * 20],
            torrent: None,
            is_private: false,
            version: None,
        }
    }

    pub(super) fn learn_hash(&mut self, piece: u32, hash: [u8; 20]) {
        if let (None, Some(slot)) = (self.torrent, self.bytes.as_chunks_mut().0.get_mut(piece as usize)) {
            *slot = hash;
        }
    }
}

/// What a download is after.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Wanted {
    /// A torrent whose info dictionary is at hand.
    Torrent(Content),
    /// A torrent whose info dictionary must come from a peer.
    InfoHash(Id),
    /// The current version of the [name](Id::of_name) with this key.
    Name(Id),
    /// The latest torrent that members hold under the [share's name](Id::of_share_name) with this key. It has no swarm.
    Share(Id),
    /// The file with this SHA-256. With the key of its `name`, it also trades with those who
    /// fetch that name's current version. A private one takes from the group, and offers nothing.
    Sha256 { digest: [u8; 32], name: Option<Id> },
}

/// A download. Start from [`Fetch::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fetch {
    /// What it is after.
    pub wanted: Wanted,
    /// The fingerprints of the groups to ask. The first to deliver any of it gets the file.
    pub groups: Vec<Id>,
    /// Whether the driver has an origin for it: the URL, or a torrent's web seed.
    pub origin: bool,
    /// How many web seeds the driver has for a torrent; 0 and 1 both mean one. The node moves to the
    /// next when one fails, and [`origin_of`](super::Node::origin_of) says which a job is for.
    pub web_seeds: usize,
    /// Hold the first probe back until a member turns out to know the name or the digest, or else
    /// until [`origin_grace`](super::Config::origin_grace) has passed. The driver can then choose
    /// its request by [`demand`](super::Node::demand).
    pub ask_before_probe: bool,
    /// The inquiry that has led to this download, which ends it. The time that it took counts toward the
    /// grace, and if the whole group has left the origin to us there is none.
    pub after: Option<InquiryId>,
    /// Take the pieces from first to last, for a reader of what is [`readable`](super::Node::readable).
    pub in_order: bool,
    /// The driver's wall clock, in Unix seconds. Versions dated after it rank below all others.
    pub unix_time: Option<u64>,
    /// Whether the driver limits its rate at the origin, so that others had better go there.
    pub origin_capped: bool,
    /// Whether the origin is given credentials. The file is then private, even if it cannot be probed.
    pub private: bool,
    /// Take a [private](super::Probe::private) file from the group, and offer it there.
    pub share_private: bool,
    /// Trade a torrent with strangers too.
    pub swarm: Option<Swarm>,
}

impl Fetch {
    /// A download from no group, origin or swarm yet.
    pub fn new(wanted: Wanted) -> Self {
        Self {
            wanted,
            groups: Vec::new(),
            origin: false,
            web_seeds: 0,
            ask_before_probe: false,
            after: None,
            in_order: false,
            unix_time: None,
            origin_capped: false,
            private: false,
            share_private: false,
            swarm: None,
        }
    }
}

/// What a download has learnt from its groups about its name or its digest.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Demand {
    /// Whether some member holds a version of the name, holds the digest, or is after either.
    pub is_known: bool,
    /// Up to 8 versions of the name that members hold, the latest first.
    pub versions: Vec<Version>,
}

/// How one torrent meets peers outside any group: in clear, or on I2P if the node is set up so.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Swarm {
    /// Peers to dial on IP. An I2P node ignores them.
    pub peers: Vec<SocketAddr>,
    /// Peers to dial on I2P, by name.
    pub i2p_peers: Vec<String>,
    /// HTTP trackers. An I2P node uses only those on I2P, and any other node only the rest.
    pub trackers: Vec<String>,
    /// Further trackers, in the tiers of BEP 12. Each of these is used only while all before it fail.
    pub tracker_tiers: Vec<Vec<String>>,
    /// Announce by BEP 14, and dial those who do. A private torrent never does.
    pub local_discovery: bool,
}

/// How far a transfer has come. The three counts are of verified bytes, and add up to the length
/// in the end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The content's length, once it is known; or that of the pieces of a [part](super::Prepared::Part).
    pub length: Option<u64>,
    /// Bytes from peers.
    pub lan_bytes: u64,
    /// Bytes from the origin.
    pub origin_bytes: u64,
    /// Bytes that were there already.
    pub reused_bytes: u64,
    /// Bytes that have arrived for pieces that are not verified yet.
    pub pending_bytes: u64,
    /// Bytes sent to peers.
    pub uploaded_bytes: u64,
    /// The verified bytes of each source that has given any.
    pub sources: Vec<(Source, u64)>,
    /// Peers with an open channel.
    pub peers: usize,
}
