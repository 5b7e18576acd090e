//! BitTorrent: the peer wire with the Fast extension, and the ways to find peers.
//!
//! A client that wants BEP 6 alone needs [`Decoder`], [`Peer`] and [`AllowedFast`].

mod allowed_fast;
pub mod extension;
pub mod lsd;
mod peer;
pub mod priority;
// For the fuzzers alone, and outside the promise of compatibility.
#[cfg(feature = "alloc")]
#[doc(hidden)]
pub mod tracker;
mod wire;

pub use allowed_fast::{AllowedFast, FastCheck, FastSeed};
pub use peer::{Peer, PeerConfig, PeerEvent};
pub use wire::{Block, Decoder, Handshake, Message, Part};

/// A breach of the protocol by the far end, after which the connection must close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// The stream does not start with a BitTorrent handshake.
    #[error("not a plain BitTorrent handshake")]
    NotBitTorrent,
    /// A message is longer than a 1 MiB block needs.
    #[error("message longer than the limit of 1 MiB")]
    TooLong,
    /// A message has the wrong length for its type.
    #[error("message of the wrong length")]
    Length,
    /// A Fast message came while the extension is off.
    #[error("Fast message without the Fast extension")]
    FastIsOff,
    /// With Fast on, something came before Bitfield, Have All or Have None.
    #[error("no Bitfield, Have All or Have None after the handshake")]
    MissingBitfield,
    /// One of those three came after the first message.
    #[error("late or repeated Bitfield, Have All or Have None")]
    LateBitfield,
    /// A bitfield has the wrong length, or a spare bit set.
    #[error("malformed bitfield")]
    Bitfield,
    /// A Have names a piece past the end.
    #[error("piece index out of range")]
    PieceIndex,
    /// A request is empty, or runs past its piece.
    #[error("request out of range")]
    BlockRange,
    /// With Fast on, a block came that was never requested.
    #[error("block that was never requested")]
    UnrequestedPiece,
    /// A Reject came for no request.
    #[error("Reject for a request that was never sent")]
    UnrequestedReject,
    /// An extension message is malformed or too long.
    #[error("malformed extension message")]
    Extension,
}
