//! What a runtime implements: sockets and a timer, and nothing else.
//!
//! The host binds the sockets and hands each to the [`Runtime`], with a handle that takes what
//! arrives. A connection is an [`Inlet`] for its one reader and an [`Outlet`] for its one writer,
//! which must run independently, so that a blocked write never stops reading. Only
//! [`Outlet::read`] blocks.

pub use crate::runtime::{Acceptor, Alarm, Dial, ERROR_PAUSE, Inlet, Jobs, Outlet, Receiver, Running, Runtime, Step};
pub use crate::sync::Signal;

use std::sync::Arc;

use crate::client::Client;
use crate::config::Config;
use crate::error::Error;
use crate::host::Host;

/// Starts a client on `runtime`.
pub fn start(config: Config, runtime: impl Runtime) -> Result<Client, Error> {
    Host::start(config, Arc::new(runtime)).map(Client::new)
}
