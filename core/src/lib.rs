//! The protocol core of lanfirst.
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(test)]
extern crate std;

pub mod bt;
mod id;
mod layout;
mod time;

pub use id::{Distance, Id, ParseIdError};
pub use layout::{Layout, LayoutError};
pub use time::Instant;
