//! What every lanfirst runtime shares on an operating system: files, the state folder, origins,
//! interfaces, and the [`Client`] through which jobs are run.
//!
//! Programs depend on a runtime, `lanfirst-smol` or `lanfirst-std`, which starts a client and
//! re-exports [`api`]. A new runtime implements [`driver::Runtime`].

#[cfg(feature = "ring")]
mod cipher;
mod client;
mod config;
mod disk;
pub mod driver;
mod engine;
mod error;
mod event;
#[cfg(feature = "http")]
mod http;
mod jobs;
mod net;
mod state;
mod stored;
mod sync;
// For the command alone, and outside the promise of compatibility.
#[doc(hidden)]
pub mod text;

pub use api::*;

/// The job API, which each runtime re-exports.
pub mod api {
    /// The core, whose types are in [`Config::node`], [`Status::counters`] and [`Refused`].
    pub use lanfirst_core;
    pub use lanfirst_core::Id;
    pub use lanfirst_core::invite::Invite;
    pub use lanfirst_core::node::{MessageKind, OriginReason, Progress, Refused, Source};

    pub use crate::client::{Client, Group, Peer, Status};
    pub use crate::config::{BitTorrent, Config, I2p, Swarm};
    pub use crate::error::Error;
    pub use crate::event::{Event, Events, Message};
    pub use crate::jobs::{Done, Download, DownloadId, Get, Share, Shared};
    pub use crate::net::InterfaceStatus;
    pub use crate::state::Partial;
    pub use crate::stored::{Holding, Listing, State, Totals};
}
