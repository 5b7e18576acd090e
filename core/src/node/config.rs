use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use core::ops::RangeInclusive;
use core::time::Duration;

use crate::bt::{AllowedFast, FastCheck};
use crate::link::{Aead, MAX_RECORD, MIN_RECORD, RECORD_OVERHEAD};
use crate::{DuplicateWindow, Layout, announce, torrent};

/// Makes an AES-256-GCM cipher from its key.
pub type MakeAes = fn(&[u8; 32]) -> Box<dyn Aead + Send>;

/// How a [`Node`](super::Node) behaves. Start from `default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The TCP port on which the driver accepts links.
    pub port: u16,
    /// The TCP port on which the driver accepts plain BitTorrent, if it does.
    pub bittorrent_port: Option<u16>,
    /// Reach BitTorrent peers through I2P. Such a node joins no group, and dials only the bridge.
    pub i2p: Option<I2p>,
    /// Offer AES on links. Set it only where the processor has AES instructions.
    pub aes: Option<MakeAes>,
    /// When links go inside TLS. By default never, since the driver must supply it.
    pub tls: Tls,
    /// The ceilings on memory and sockets.
    pub limits: Limits,
    /// Whether the driver keeps objects that it has not shared, and so takes the actions `LookUp` and `Wanted`.
    pub look_ups: bool,

    /// The driver's storage reads a torrent's pad files as zeros, though they are never written. Blocks
    /// that are all padding are then not fetched (BEP 47).
    pub pads_with_zeros: bool,
    /// The driver takes [`Action::Resolve`](super::Action::Resolve), so a tracker may give peers by name.
    pub resolves_names: bool,
    /// The driver heeds [`family_of`](super::Node::family_of), so a tracker with a host name can be told
    /// over both IPv4 and IPv6 (BEP 7).
    pub chooses_family: bool,

    /// The IPv4 multicast group of announcements.
    pub multicast_v4: Ipv4Addr,
    /// The IPv6 multicast group of announcements.
    pub multicast_v6: Ipv6Addr,
    /// The UDP ports of announcements.
    pub announce_ports: RangeInclusive<u16>,
    /// How long a message ID counts as a duplicate.
    pub duplicate_window: Duration,
    /// How often a group announces when nothing is happening.
    pub announce_interval: Duration,
    /// How often a routing table is refreshed and holdings are published again.
    pub refresh_interval: Duration,

    /// How many peers are unchoked at once. With zero, only allowed-fast pieces are served.
    pub upload_slots: usize,
    /// The size of the allowed-fast sets that we offer. It is halved while many peers wait.
    pub allowed_fast: usize,
    /// The check of received sets. By default it is lenient on I2P, and off elsewhere.
    pub fast_check: Option<FastCheck>,
    /// How many peers a download has requests open with.
    pub sources: usize,

    /// How long a download in a group takes no body from its origin.
    pub origin_grace: Duration,
    /// How often a download asks its origin whether the file has changed.
    pub origin_recheck: Duration,
    /// Below this many bytes a second from peers, a download turns to its origin as well.
    pub starvation_rate: u32,
    /// How long a download goes on with no source. By default 15 s, and 290 s on I2P. If no
    /// member has ever answered for the content, it ends after a quarter of that.
    pub patience: Option<Duration>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            port: *announce::PORTS.start(),
            bittorrent_port: None,
            i2p: None,
            aes: None,
            tls: Tls::Never,
            limits: Limits::default(),
            look_ups: false,
            pads_with_zeros: false,
            resolves_names: false,
            chooses_family: false,
            multicast_v4: announce::GROUP_V4,
            multicast_v6: announce::GROUP_V6,
            announce_ports: announce::PORTS,
            duplicate_window: DuplicateWindow::<1>::DEFAULT_SPAN,
            announce_interval: Duration::from_secs(3 * 60),
            refresh_interval: Duration::from_secs(30 * 60),
            upload_slots: 16,
            allowed_fast: AllowedFast::DEFAULT_K,
            fast_check: None,
            sources: 4,
            origin_grace: Duration::from_millis(250),
            origin_recheck: Duration::from_secs(25),
            starvation_rate: 2_000_000,
            patience: None,
        }
    }
}

/// When links go inside TLS, to pass filters that allow nothing else.
///
/// With any but `Never`, the driver gets [`Action::DialTls`](super::Action::DialTls), and must call
/// [`handle_first_byte`](super::Node::handle_first_byte).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tls {
    /// Neither dial nor accept it.
    Never,
    /// Dial it where the plain handshake is cut or goes unanswered, and accept both.
    Auto,
    /// Dial and accept nothing else.
    Always,
}

/// A SAM 3.1 bridge.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct I2p {
    /// Where it listens.
    pub bridge: SocketAddr,
    /// Options for the session, such as `inbound.length`.
    pub options: Vec<(String, String)>,
}

impl I2p {
    /// The bridge at this address, with the default options.
    pub fn new(bridge: SocketAddr) -> Self {
        Self { bridge, options: Vec::new() }
    }
}

/// The ceiling of each table, and what happens at it. Memory is taken as it is needed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Dialled links. The longest idle makes room; if none is idle, the operation waits.
    pub dialled: usize,
    /// How many of those are kept free of Kademlia for downloads, and the other way round.
    pub reserved: usize,
    /// Accepted links. The longest idle makes room.
    pub accepted: usize,
    /// Accepted sockets that have proved nothing yet. The address with the most loses its oldest.
    pub unauthenticated: usize,
    /// Plain BitTorrent and I2P connections. The lowest BEP 40 priority loses.
    pub strangers: usize,
    /// Open channels in all, and as many inquiries. Further ones are declined.
    pub channels: usize,
    /// Shares and downloads. Further ones are refused.
    pub transfers: usize,
    /// Buckets in each routing table. The last one then stops splitting.
    pub buckets: usize,
    /// Kademlia values kept for others, in each group, and as many members' questions. Further ones are dropped.
    pub records: usize,
    /// Kademlia lookups at once. Further ones wait.
    pub lookups: usize,
    /// Events that wait to be polled. Past it, all but the outcomes of transfers are dropped.
    pub events: usize,
    /// The most plaintext in a link's record.
    pub record: usize,
    /// Bytes that are requested or wait to be written. Requests wait for room.
    pub window: usize,
    /// Bytes of messages that wait for a peer to read them, on a link and on each channel. Past it, the connection closes.
    pub backlog: usize,
    /// The size of an info dictionary taken from a peer. A larger one is not asked for.
    pub metadata: usize,
    /// Pieces in a download. One with more fails.
    pub pieces: u32,
}

impl Limits {
    /// Enough for one download of up to 256 pieces from two peers, in 64 KiB of heap.
    pub const SMALLEST: Self = Self {
        dialled: 2,
        reserved: 1,
        accepted: 2,
        unauthenticated: 2,
        strangers: 2,
        channels: 2,
        transfers: 1,
        buckets: 1,
        records: 8,
        lookups: 2,
        events: 8,
        record: MIN_RECORD,
        window: 64 << 10,
        backlog: 4 << 10,
        metadata: 6 << 10,
        pieces: 256,
    };

    /// The size of buffer that holds any record, in either direction.
    pub const fn buffer_size(&self) -> usize {
        let record = if self.record < MIN_RECORD { MIN_RECORD } else { self.record };
        RECORD_OVERHEAD + if record > MAX_RECORD { MAX_RECORD } else { record }
    }
}

impl Default for Limits {
    /// The sockets add up to less than the 256 open files that macOS allows by default.
    fn default() -> Self {
        Self {
            dialled: 16,
            reserved: 4,
            accepted: 96,
            unauthenticated: 48,
            strangers: 32,
            channels: 1024,
            transfers: 100_000,
            buckets: 12,
            records: 16_384,
            lookups: 8,
            events: 1024,
            record: MAX_RECORD,
            window: 4 << 20,
            backlog: 2 << 20,
            metadata: torrent::MAX_METADATA,
            pieces: Layout::MAX_PIECES,
        }
    }
}
