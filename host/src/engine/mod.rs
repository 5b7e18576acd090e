//! The node behind its one lock, and the parts that carry out what it says.

mod buffers;
mod connections;
mod groups;
mod lifecycle;
mod locked;
mod reporter;
mod transfers;
mod writers;

pub(crate) use self::connections::Connection;
pub(crate) use self::groups::Audience;
pub use self::groups::Group;
pub(crate) use self::lifecycle::Busy;
pub(crate) use self::locked::{Command, Engine, Inboxes, PendingRead};
pub(crate) use self::reporter::Reporter;
pub(crate) use self::transfers::Notice;
