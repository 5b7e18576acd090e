//! What a member is told at the start, what it asks of its driver, and what it reports.

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use core::ops::RangeInclusive;
use core::time::Duration;

use super::storage::StorageError;
use crate::link::{ChaCha20Poly1305, Ciphers};
use crate::{ConnId, DuplicateWindow, Few, Id, Layout, announce, torrent};

/// How a [`Member`](super::Member) behaves. Start from `default()` and set fields.
#[non_exhaustive]
pub struct Config<A = ChaCha20Poly1305> {
    /// The TCP port on which the driver accepts links.
    pub port: u16,
    /// The address of a member, for networks that drop multicast. It is dialled at each search.
    pub peer: Option<SocketAddr>,
    /// Whether to take from a whole node that has every piece only while no other member supplies
    /// us. A fleet then costs that node about one copy, and each download starts up to 3 s later.
    pub spares_seeds: bool,
    /// The record ciphers.
    pub ciphers: Ciphers<A>,
    /// The IPv4 multicast group of announcements.
    pub multicast_v4: Ipv4Addr,
    /// The IPv6 multicast group of announcements.
    pub multicast_v6: Ipv6Addr,
    /// The UDP ports of announcements.
    pub announce_ports: RangeInclusive<u16>,
    /// How long a message ID counts as a duplicate.
    pub duplicate_window: Duration,
}

impl<A> Config<A> {
    /// The defaults, for a device with ciphers of its own.
    pub fn with_ciphers(ciphers: Ciphers<A>) -> Self {
        Self {
            port: *announce::PORTS.start(),
            peer: None,
            spares_seeds: true,
            ciphers,
            multicast_v4: announce::GROUP_V4,
            multicast_v6: announce::GROUP_V6,
            announce_ports: announce::PORTS,
            duplicate_window: DuplicateWindow::<1>::DEFAULT_SPAN,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::with_ciphers(Ciphers::PORTABLE)
    }
}

/// Something for the driver to do. These mean what a `Node`'s actions of the same names do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Action {
    /// Send this from the announcement socket, unless the device lacks `to`'s address family.
    Multicast { to: SocketAddr, datagram: Few<u8, { announce::ONE_GROUP_SIZE }> },
    /// Connect; then call `handle_connected` or `handle_closed`. The member keeps the deadline.
    Dial { conn: ConnId, address: SocketAddr },
    /// Call `poll_transmit` until it gives `None`. It comes again only after that.
    Transmit { conn: ConnId },
    /// Close the socket or give up the dial. Bytes already polled should go out if they can.
    Close { conn: ConnId },
}

/// Something for the device's program to know. If they are not polled, all but the latest
/// `Complete` or `Failed` may be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Event {
    /// A member has proved itself on a new link.
    Linked { peer: Id, address: SocketAddr },
    /// The metadata is known, and so many pieces were found in storage.
    Started { layout: Layout, reused: u32 },
    /// A member gets no link for a minute.
    Banned { peer: Id, offence: Offence },
    /// A stored piece has gone bad, and is being fetched again. Another `Complete` follows.
    Damaged { piece: u32 },
    /// Every piece is stored and has been read back with the right hash. It goes on being served.
    Complete,
    /// The download has ended, and nothing is served until the next `fetch`.
    Failed(Failure),
}

/// Why a member is banned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Offence {
    /// This piece of its failed its hash.
    #[error("it sent a wrong piece")]
    BadPiece(u32),
    /// Its metadata is not that of the info hash.
    #[error("it sent wrong metadata")]
    BadMetadata,
    /// Its metadata does not fit our storage, so it cannot even be checked.
    #[error("its metadata is too long for the storage; share the file with longer pieces")]
    LongMetadata,
}

/// Why a download cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The metadata has the right hash, and is no usable torrent.
    #[error(transparent)]
    Torrent(#[from] torrent::Error),
    /// The content is longer than the storage.
    #[error("the file is too long for the storage")]
    TooLong,
    /// There are more pieces than the member was given bits for.
    #[error("the file has too many pieces; share it with longer ones")]
    TooManyPieces,
    /// Erasing one piece would take part of another with it.
    #[error("the piece length is no multiple of the storage's sector")]
    PieceLength,
    /// The storage's [`Geometry`](super::Geometry) breaks its rules.
    #[error("the storage's sizes do not fit together")]
    Geometry,
    /// A call to the storage has failed.
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// How far a download is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How the content is cut into pieces.
    pub layout: Layout,
    /// The pieces that are stored and verified.
    pub pieces: u32,
    /// The bytes of content that have been served.
    pub uploaded: u64,
}

/// The events that wait to be polled.
#[derive(Default)]
pub(super) struct Events {
    news: heapless::Deque<Event, 4>,
    ending: Option<Event>,
}

impl Events {
    pub(super) fn push(&mut self, event: Event) {
        match event {
            Event::Complete | Event::Failed(_) => self.ending = Some(event),
            _ => _ = self.news.push_back(event),
        }
    }

    /// An ending that was never polled must not be taken for that of the work that starts now.
    pub(super) fn withdraw_ending(&mut self) {
        self.ending = None;
    }

    pub(super) fn pop(&mut self) -> Option<Event> {
        self.news.pop_front().or_else(|| self.ending.take())
    }
}
