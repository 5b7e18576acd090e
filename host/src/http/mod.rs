//! HTTP and HTTPS, for origins, web seeds and trackers.
//!
//! From the bottom up: a `Connection` frames messages, the [`Client`] routes and pools connections, an [`Origin`] follows
//! one URL's redirects, and a probe or a [`Transfer`] makes as many requests as its job takes. Nothing here blocks, and
//! dropping a future cancels it.

mod client;
mod clock;
mod connection;
mod dial;
mod error;
mod limit;
mod origin;
mod pool;
pub(crate) mod probe;
mod proxy;
mod reply;
mod retry;
mod route;
mod socks;
#[cfg(test)]
mod tests;
mod tls;
mod transfer;
#[cfg(feature = "http")]
mod trust;

pub use self::client::Line;
pub(crate) use self::client::{Client, Clients};
pub use self::connection::Stream;
pub use self::error::Error;
pub(crate) use self::limit::RateLimit;
pub(crate) use self::origin::Origin;
pub(crate) use self::probe::Finding;
pub(crate) use self::reply::Reply;
pub use self::route::Route;
pub(crate) use self::transfer::{Expect, Flow, Transfer};
