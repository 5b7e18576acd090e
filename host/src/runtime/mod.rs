//! The trait that a runtime implements, and the handles that it is given. `driver` makes them public.

mod connection;
mod handles;
#[cfg_attr(not(feature = "http"), path = "no_tunnel.rs")]
mod tunnel;

pub use self::connection::{Dial, Inlet, Outlet, Step};
pub use self::handles::{Acceptor, Alarm, ERROR_PAUSE, Jobs, Receiver, Running, Runtime};
