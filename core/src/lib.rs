//! The protocol core of lanfirst: before going to the cloud, ask the LAN.
//!
//! It takes bytes and time, and gives bytes and deadlines. It has no socket, file, thread, clock or
//! randomness of its own, so it runs in any event loop and in firmware.
//!
//! | to | use | allocates |
//! |---|---|---|
//! | run a whole node | `node::Node`, with the default feature `alloc` | yes, within its limits |
//! | take and pass on a file in firmware | [`member::Member`] | no |
//! | speak BitTorrent with the Fast extension, on IP or I2P | [`bt`], [`torrent`], [`i2p`] | no, but for trackers, magnet URIs and SAM |
//! | tell a URL's version, and whether it may be shared | `origin`, with the feature `origin` | yes |
//! | find members and talk to them | [`announce`], [`link`], [`kad`], [`inquiry`], [`pool`] | no |
//!
//! On an operating system, `lanfirst-smol` and `lanfirst-std` add the sockets and the files.
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(test)]
extern crate std;

#[macro_use]
mod macros;

pub mod announce;
pub mod bencode;
pub mod bt;
mod bytes;
#[cfg(feature = "alloc")]
pub mod card;
mod conn;
mod few;
mod group;
pub mod i2p;
mod id;
pub mod inquiry;
#[cfg(feature = "alloc")]
pub mod invite;
pub mod kad;
mod layout;
pub mod link;
pub mod member;
#[cfg(feature = "alloc")]
pub mod node;
#[cfg(feature = "origin")]
pub mod origin;
pub mod pool;
mod random;
pub mod text;
mod time;
mod token;
pub mod torrent;
mod window;

pub use conn::ConnId;
pub use few::Few;
pub use group::GroupKeys;
pub use id::{Distance, Id, ParseIdError};
pub use layout::{Layout, LayoutError};
pub use time::Instant;
pub use window::DuplicateWindow;
