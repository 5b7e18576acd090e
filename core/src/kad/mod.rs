//! Kademlia: the routing table, the four RPCs, the requests in flight and the iterative lookup.
//!
//! ```
//! use lanfirst_core::kad::{Bucket, Contact, Table};
//! use lanfirst_core::{Id, Instant};
//!
//! let mut table = Table::new(Id([0; 20]), [const { Bucket::new() }; 4]);
//! for byte in 1..=3 {
//!     let address = ([192, 168, 1, byte], 17500).into();
//!     table.observe(Instant::ZERO, Contact { id: Id([byte; 20]), address });
//! }
//! assert_eq!(table.closest(&Id([3; 20]))[0].id, Id([3; 20]));
//! ```

mod lookup;
mod message;
#[cfg(feature = "alloc")]
pub(crate) mod records;
mod requests;
mod table;

use core::net::SocketAddr;

pub use lookup::Lookup;
pub use message::{Body, MAX_MESSAGE, Malformed, Message, Method, Value, Version};
pub use requests::{Requests, Unmatched};
pub use table::{Bucket, Observed, Table};

use crate::Id;

/// The size of a bucket, and the most contacts or values in one reply.
pub const K: usize = 20;

/// A node, and where it accepts links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contact {
    /// Its ID.
    pub id: Id,
    /// Its address. An IPv6 scope never goes on the wire.
    pub address: SocketAddr,
}
