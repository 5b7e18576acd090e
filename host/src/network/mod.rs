//! The running network: the sockets that the runtime drives, and the node's commands for them.

mod multicast;
mod running;

pub(crate) use self::running::Network;
