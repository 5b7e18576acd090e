//! What a node asks of its driver, and the forms of the answers.

use alloc::string::String;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use core::ops::Range;

use crate::inquiry::Keys;
use crate::{Id, Layout};

/// One TCP connection. IDs are never reused, so a late call about a closed one does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnId(pub(super) u64);

impl ConnId {
    /// Its number, for the token of an event loop. It is never zero.
    pub const fn as_u64(self) -> u64 {
        self.0
    }

    /// The connection with this number. A node treats one that it has not given out as closed.
    pub const fn from_u64(number: u64) -> Self {
        Self(number)
    }
}

/// One share or download. IDs are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TransferId(pub(super) u64);

/// One [`Action::LookUp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LookUp(pub(super) u64);

/// Work handed to the driver. Jobs may end in any order; one that no longer matters is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Job {
    pub(super) transfer: TransferId,
    pub(super) serial: u64,
    pub(super) origin: usize,
    pub(super) family: Option<Family>,
}

/// An address family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Family {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl Job {
    /// The transfer that it is for.
    pub fn transfer(self) -> TransferId {
        self.transfer
    }
}

/// Something for the driver to do. Each names the call that reports its end, if it has one.
///
/// An action that is added in a later version comes only to a driver that asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Action {
    /// Send this from the announcement socket of each interface, in `to`'s address family.
    Multicast { to: SocketAddr, datagram: Vec<u8> },
    /// Connect; then call `handle_connected` or `handle_closed`. The node keeps the deadline.
    Dial { conn: ConnId, address: SocketAddr },
    /// Call `poll_transmit` until it gives `None`. It comes again only after that.
    Transmit { conn: ConnId },
    /// Close the socket or give up the dial. Bytes already polled should go out if they can.
    Close { conn: ConnId },
    /// Ask the origin for the file's length and version; then call `handle_probe`.
    Probe { job: Job },
    /// Make room for this content, in place of any earlier one; then call `handle_prepared`.
    Prepare { job: Job, content: Id, layout: Layout },
    /// Compute the SHA-1 of this piece as stored; then call `handle_verified`.
    Verify { job: Job, piece: u32, range: Range<u64> },
    /// Compute the SHA-256 of the whole content as stored; then call `handle_digest`.
    Digest { job: Job },
    /// Stream this range from the origin into `handle_origin_data`; then call `handle_origin_end`.
    /// The origin must still have this `length` and, if there is one, this `validator`.
    Origin { job: Job, range: Range<u64>, length: u64, validator: Option<String> },
    /// The origin gives no length or no validator, so this cannot be fetched in pieces. Download it
    /// in one go; the node has forgotten the transfer.
    PlainDownload { transfer: TransferId },
    /// Fetch this URL; then call `handle_tracker`.
    Tracker { job: Job, url: String },
    /// As `Dial`, and carry the connection's bytes inside TLS 1.3, whatever certificate it shows.
    /// Call `handle_connected` once TCP is up. It comes only with [`Config::tls`](super::Config::tls).
    DialTls { conn: ConnId, address: SocketAddr },
    /// Only with [`Config::look_ups`](super::Config::look_ups). Find the object that has the first of these keys
    /// among those that you keep for this group, unless it is the content of the transfer `shared`; then call
    /// `handle_held`.
    LookUp { look_up: LookUp, group: Id, keys: Keys, wants_body: bool, shared: Option<TransferId> },
    /// Only with `look_ups`. A member's download is after this key, so share the object if you keep it for this
    /// group. The member will ask again.
    Wanted { group: Id, key: Id },
    /// Look up this host name; then call `handle_resolved`. It needs [`Config::resolves_names`](super::Config::resolves_names).
    Resolve { job: Job, name: String },
}

/// Which listening socket a connection came in on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listener {
    /// [`Config::port`](super::Config::port).
    Link,
    /// [`Config::bittorrent_port`](super::Config::bittorrent_port).
    BitTorrent,
}

/// One address of a network interface that the driver uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Interface {
    /// The system's index, which is also the IPv6 scope.
    pub index: u32,
    /// The address.
    pub address: IpAddr,
}

/// What `poll_transmit` has put in the buffer.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub enum Transmit {
    /// This many bytes, ready to send.
    Bytes(usize),
    /// A message with a gap for content. Fill that, and pass the same buffer to `handle_read`.
    Read(Read),
}

/// Content to be read into a buffer. Its connection sends nothing else until that is done.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Read {
    /// Whose content.
    pub transfer: TransferId,
    /// Where it starts in the content.
    pub offset: u64,
    /// Where it goes in the buffer.
    pub gap: Range<usize>,
    pub(super) conn: ConnId,
}

/// Bytes to be stored, all within one piece. Give it back to `handle_written`, even if the transfer
/// has ended, since it holds room in the window.
///
/// Between two [`Action::Verify`] of a piece, two writes to it overlap only if all the earlier
/// writes have been given back.
#[derive(Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub struct Write {
    /// Whose content.
    pub transfer: TransferId,
    /// Where the bytes start in the content.
    pub offset: u64,
    /// The piece.
    pub piece: u32,
    /// Where the bytes start in the piece.
    pub begin: u32,
    pub(super) length: u32,
}

/// What an origin says of its file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probe {
    /// Its length.
    pub length: Option<u64>,
    /// A strong ETag, or else the Last-Modified date.
    pub validator: Option<String>,
    /// Whether it is not for others: it took credentials, or forbids shared caches.
    pub private: bool,
    /// When it said so, in Unix seconds.
    pub seen: u64,
}

/// Why an origin is of no use. The driver has done its own retries by then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OriginFault {
    /// It does not have the file.
    #[error("the origin does not have the file")]
    NotFound,
    /// It cannot be reached, or is out of order.
    #[error("the origin cannot be reached")]
    Unreachable,
    /// It has another version than the one being fetched.
    #[error("the file has changed at the origin")]
    Changed,
    /// It answered, but not with the file.
    #[error("the origin refused")]
    Refused,
}

/// What [`Action::Prepare`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prepared {
    /// Nothing is stored yet.
    Empty,
    /// Pieces of an earlier attempt may be there, and each is verified before it counts. Content
    /// without a torrent needs the hashes that its pieces had then.
    Resumed(Vec<(u32, [u8; 20])>),
    /// Only the pieces of a torrent that hold these bytes are to be fetched. The download is complete once it has
    /// them, and is not served after that.
    Part {
        /// Ranges of the content.
        wanted: Vec<core::ops::Range<u64>>,
        /// Whether some of them may be there, as with [`Resumed`](Self::Resumed).
        resumed: bool,
    },
    /// There is no room, or no such place.
    Failed,
}
