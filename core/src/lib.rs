//! The protocol core of lanfirst.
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
mod group;
pub mod i2p;
mod id;
#[cfg(feature = "alloc")]
pub mod invite;
pub mod kad;
mod layout;
pub mod link;
#[cfg(feature = "alloc")]
pub mod node;
pub mod pool;
mod time;
pub mod torrent;
mod window;

pub use group::GroupKeys;
pub use id::{Distance, Id, ParseIdError};
pub use layout::{Layout, LayoutError};
pub use time::Instant;
pub use window::DuplicateWindow;
