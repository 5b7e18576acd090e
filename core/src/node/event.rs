//! What a node tells its user.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::net::SocketAddr;

use super::{Answer, InquiryId, Interface, OriginFault, TransferId};
use crate::card::Card;
use crate::i2p::DestinationHash;
use crate::kad::{Contact, Method};
use crate::{Id, announce, bt, link};

/// Something that has happened. A `group` is a [fingerprint](crate::GroupKeys::fingerprint).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Event {
    /// An address has come into use.
    InterfaceFound(Interface),
    /// An address has gone.
    InterfaceLost(Interface),
    /// A datagram or a connection was refused.
    Refused { from: SocketAddr, reason: Refused },
    /// A member's message was accepted. The peer wire's are too many to report.
    Accepted { from: SocketAddr, kind: MessageKind },
    /// A member has entered a routing table.
    PeerFound { group: Id, contact: Contact },
    /// A member has left a routing table.
    PeerLost { group: Id, id: Id },
    /// A member has sent one of the embedder's own messages.
    Message { from: Id, group: Id, kind: u8, payload: Vec<u8> },
    /// A member asks for our card. [`send_card`](super::Node::send_card) answers, if we care to.
    CardWanted { from: Id, group: Id },
    /// A member has sent its card.
    Card { from: Id, card: Card },
    /// A peer that has taken pieces of this content from us now has them all, as far as we can tell.
    Delivered { content: Id, to: Source },
    /// Another running node has our key: its machine is a clone of ours.
    Clone { address: SocketAddr },
    /// A member could not dial us, which points to a firewall on our side.
    Unreachable { from: SocketAddr },

    /// An inquiry has its answer. It stays open until it is ended, or a download takes it over.
    Answered { inquiry: InquiryId, answer: Answer },
    /// Every piece is stored and verified. The content is served until the transfer is removed.
    Complete { transfer: TransferId },
    /// After `Complete`: nobody is taking pieces any more, or they have had 30 s.
    Quiet { transfer: TransferId },
    /// The download has ended with some pieces stored and others missing. Read what you need from
    /// the transfer, and then remove it.
    Partial { transfer: TransferId, failure: Failure },
    /// The download has ended with nothing to resume from. Remove the transfer likewise.
    Failed { transfer: TransferId, failure: Failure },
    /// The stored content is no longer what was shared, and is not served. Remove it likewise.
    Withdrawn { transfer: TransferId },
    /// The download has turned to its origin.
    UsingOrigin { transfer: TransferId, reason: OriginReason },
    /// A download without an origin takes the version that members last saw, which may be out of date.
    /// `seen` is in Unix seconds.
    PossiblyStale { transfer: TransferId, seen: u64 },
    /// This source has sent wrong bytes, and the download takes no more from it.
    BadSource { transfer: TransferId, source: Source },
    /// A tracker gave no peers.
    TrackerFailed { transfer: TransferId, reason: String },

    /// The I2P session is up, at this address. A rebuilt session keeps it.
    I2pReady(DestinationHash),
    /// The I2P session could not be made, or has ended. The node keeps trying.
    I2pLost { reason: String },
    /// After `stop`: every connection is closed.
    Stopped,
}

/// Why something was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refused {
    /// A datagram failed a check.
    #[error(transparent)]
    Datagram(announce::Refusal),
    /// A link broke the rules.
    #[error(transparent)]
    Link(link::Error),
    /// A peer wire broke the rules.
    #[error(transparent)]
    Wire(bt::Violation),
    /// A plain BitTorrent peer asked for a torrent that is not served in clear.
    #[error("asked for a torrent that is not served")]
    UnknownTorrent,
    /// The peer would pass the named field of [`Limits`](super::Limits).
    #[error("past the limit on {0}")]
    Limit(&'static str),
    /// A link came plainly, to a node with [`Tls::Always`](super::Tls::Always).
    #[error("a plain link, where only TLS is accepted")]
    NotTls,
}

/// The type of an accepted message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MessageKind {
    /// An announcement.
    Announcement,
    /// A Kademlia request.
    Request(Method),
    /// A Kademlia reply.
    Reply(Method),
    /// The question whether we hold some content.
    Open,
    /// The embedder's message of this kind.
    Custom(u8),
}

/// Where bytes came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The URL's server, or a web seed.
    Origin,
    /// A member, over a link.
    Member(Contact),
    /// A plain BitTorrent peer.
    Tcp(SocketAddr),
    /// A BitTorrent peer on I2P.
    I2p(DestinationHash),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Origin => f.write_str("the origin"),
            Self::Member(Contact { id, address }) => write!(f, "{id} at {address}"),
            Self::Tcp(address) => address.fmt(f),
            Self::I2p(hash) => hash.fmt(f),
        }
    }
}

/// Why a download went to its origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OriginReason {
    /// The download is in no group.
    #[error("there is no group to ask")]
    NoGroup,
    /// The origin does not want the file shared.
    #[error("the file is private")]
    Private,
    /// The origin gives no length or no validator.
    #[error("the origin does not say which version or length the file has")]
    Unversioned,
    /// No member is known.
    #[error("no neighbour was heard")]
    NobodyHeard,
    /// Members are known, and none has the missing pieces.
    #[error("no neighbour has the missing pieces")]
    NobodyHasIt,
    /// Peers have the pieces, and do not deliver.
    #[error("the neighbours are too slow")]
    Starved,
    /// Members' pieces failed a hash.
    #[error("a neighbour's pieces were wrong")]
    WrongPieces,
}

/// Why a download ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// No peer delivers the missing pieces, and there is no origin.
    #[error("nobody has it")]
    NoSource,
    /// No peer delivers the missing pieces, and the origin has failed.
    #[error(transparent)]
    Origin(OriginFault),
    /// The content does not have the hash that was asked for.
    #[error("the content has the wrong hash")]
    WrongHash,
    /// The metadata has the right hash, and is no usable torrent.
    #[error(transparent)]
    Torrent(crate::torrent::Error),
    /// The content has more pieces or more metadata than the limit.
    #[error("the content is larger than the limit")]
    TooLarge,
    /// The driver could not store or read the content.
    #[error("the content could not be stored")]
    Storage,
    /// The node has stopped, or has left the download's group.
    #[error("cancelled")]
    Cancelled,
}

/// Why a call did nothing. These are the caller's to mend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The node has not joined that group.
    #[error("not a member of that group")]
    UnknownGroup,
    /// That member is neither linked nor in the group's routing table.
    #[error("no such member is known")]
    UnknownPeer,
    /// The call would pass the named limit.
    #[error("past the limit on {0}")]
    Limit(&'static str),
    /// An I2P node was asked to use IP.
    #[error("an I2P node uses no groups and no origins")]
    I2pOnly,
    /// The node has stopped.
    #[error("the node has stopped")]
    Stopped,
}
