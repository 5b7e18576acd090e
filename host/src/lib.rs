//! What every lanfirst runtime shares on an operating system: files, the state folder, origins,
//! interfaces, and the [`Client`] through which jobs are run.
//!
//! Programs depend on a runtime, `lanfirst-smol` or `lanfirst-std`, which starts a client and
//! re-exports [`api`]. A new runtime implements [`driver::Runtime`].

mod accounts;
mod batches;
mod cache;
#[cfg(feature = "ring")]
mod cipher;
mod client;
mod compare;
mod config;
mod disk;
mod download;
pub mod driver;
mod engine;
mod error;
mod event;
mod held;
mod host;
mod http;
mod library;
mod net;
mod network;
// For the proxy alone, and outside the promise of compatibility.
#[doc(hidden)]
pub mod outbound;
mod outcome;
mod reach;
mod records;
mod runtime;
mod share;
mod state;
mod storage;
mod stored;
mod sync;
// For the command alone, and outside the promise of compatibility.
#[doc(hidden)]
pub mod text;
mod turns;
mod workers;

pub use api::*;

/// The job API, which each runtime re-exports.
pub mod api {
    /// The core, whose types are in [`Config::node`], [`Status::counters`] and [`Refused`].
    pub use lanfirst_core;
    pub use lanfirst_core::Id;
    pub use lanfirst_core::card::{Card, Traffic};
    pub use lanfirst_core::invite::Invite;
    pub use lanfirst_core::node::{MessageKind, OriginReason, Progress, Refused, Source, Tls};

    pub use lanfirst_core::origin::{Algorithm, Digest};

    pub use crate::cache::{Cache, CacheUsage};
    pub use crate::client::{Client, Peer, Status};
    pub use crate::config::{BitTorrent, Config, I2p, Swarm};
    pub use crate::disk::Partial;
    pub use crate::download::{Download, Get, Reader, Waiting};
    pub use crate::engine::Group;
    pub use crate::error::{Absence, Cause, Error, Mismatch};
    pub use crate::event::{Event, Events, Message};
    pub use crate::held::{Dropped, Holding};
    pub use crate::http::{Error as OriginError, Route};
    pub use crate::net::InterfaceStatus;
    pub use crate::outcome::{Done, DownloadId};
    pub use crate::share::{Share, Shared};
    pub use crate::stored::{Listing, State, Totals};
}
