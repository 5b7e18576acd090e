//! The encrypted link between two members: a Noise handshake, then records of frames.
//!
//! A [`Connection`] does all of that, and is what most callers want. Inside it, a [`Handshake`] ends
//! in a [`Session`], whose keys make a [`Link`]. Everything happens in the caller's buffers.
//!
//! ```
//! use lanfirst_core::link::{Frame, Frames, Handshake, Hello, Identity, Link, RECORD_HEADER};
//! use lanfirst_core::GroupKeys;
//!
//! let office = GroupKeys::new(&[7; 32]);
//! let (alice, bob) = (Identity::new([1; 32]), Identity::new([2; 32]));
//! // The last argument is the ephemeral key: in real use, 32 fresh random bytes.
//! let mut dialler = Handshake::initiator(&alice, &office, Hello::new(1, 17500), [3; 32]);
//! let mut listener = Handshake::responder(&bob, Hello::new(2, 17500), [4; 32]);
//! while let Some(message) = dialler.poll_transmit() {
//!     listener.handle_bytes(&message, [&office])?;
//!     if let Some(reply) = listener.poll_transmit() {
//!         dialler.handle_bytes(&reply, [&office])?;
//!     }
//! }
//! let (ours, theirs) = (dialler.poll_session().unwrap(), listener.poll_session().unwrap());
//! assert_eq!(ours.peer, bob.id());
//!
//! let (mut ours, mut theirs) = (Link::portable(ours), Link::portable(theirs));
//! let mut buffer = [0; 64];
//! let length = Frame::Close { channel: 9 }.encode(&mut buffer[RECORD_HEADER..]).unwrap();
//! let sealed = ours.sealer.seal(&mut buffer, length)?;
//! let opened = theirs.opener.open(&mut buffer[..sealed])?.unwrap();
//! assert_eq!(Frames::new(&buffer[opened.plaintext]).next(), Some(Ok(Frame::Close { channel: 9 })));
//! # Ok::<(), lanfirst_core::link::Error>(())
//! ```

mod connection;
mod frame;
mod handshake;
mod load;
mod noise;
mod outgoing;
mod proofs;
mod record;
mod terms;
#[cfg(test)]
mod tests;

use core::time::Duration;

pub use connection::{Connection, Event, Received};
pub use frame::{Claim, DATA_HEADER, FRAME_HEADER, Frame, Frames};
pub use handshake::{Handshake, Hello, MAX_HANDSHAKE_MESSAGE, Session};
pub use load::Load;
pub use noise::Identity;
pub use outgoing::Record;
pub use record::{
    Aead, ChaCha20Poly1305, Cipher, Ciphers, Link, MAX_RECORD, MIN_RECORD, Opened, Opener, RECORD_HEADER,
    RECORD_OVERHEAD, Sealer,
};
pub use terms::Terms;

pub use crate::group::Role;

/// Links that come up further apart than this did not cross: the far end has lost the older one.
pub const CROSSING: Duration = Duration::from_secs(2);

/// Why a link must close. All but [`Error::NoRoom`] and [`Error::NoKeys`] are the far end's fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A handshake message has an impossible length, or came out of turn.
    #[error("not a lanfirst handshake")]
    NotHandshake,
    /// The first message opens with none of our groups' keys.
    #[error("in none of our groups, or another protocol version")]
    Foreign,
    /// A message or record fails authentication.
    #[error("authentication failed")]
    Authentication,
    /// The far end's hello is too short, or asks for records below [`MIN_RECORD`].
    #[error("malformed hello")]
    Hello,
    /// A record is longer than was agreed, or shorter than its tag.
    #[error("record of a size that was not agreed")]
    RecordSize,
    /// A frame runs past its record, is too short for its type, or opens a channel with our parity.
    #[error("malformed frame")]
    Frame,
    /// The caller's record does not fit its buffer or the agreed size.
    #[error("no room for the record")]
    NoRoom,
    /// The handshake has not ended, or the caller has taken the ciphers.
    #[error("no keys for a record")]
    NoKeys,
}
