//! The system's side of the network: interfaces, ports, sockets, and the addresses that a client may use.

pub(crate) mod interfaces;
mod ports;
mod scope;
pub(crate) mod sockets;

pub use self::interfaces::InterfaceStatus;
pub(crate) use self::ports::Ports;
pub(crate) use self::scope::{AddressError, Scope, canonical};
