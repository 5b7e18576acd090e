//! What every function returns, and the fence that keeps a panic out of C.

use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};

use lanfirst_core::node;

/// How a call went. Errors are negative.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It has worked.
    Ok = 0,
    /// There is nothing to give or to do just now. This is no error.
    Nothing = 1,
    /// A pointer is null.
    Null = -1,
    /// A buffer is too short.
    ShortBuffer = -2,
    /// The handle, transfer, job or read has ended, or never was.
    Stale = -3,
    /// Another call has the handle: on another thread, or around the write callback.
    Busy = -4,
    /// An argument is out of range or malformed.
    Invalid = -5,
    /// The node has not joined that group.
    UnknownGroup = -6,
    /// The call would pass one of the node's limits.
    Limit = -7,
    /// The node has stopped.
    Stopped = -8,
    /// Too much waits to be sent. Poll that, and call again.
    Backlog = -9,
    /// The far end has broken the protocol, and the connection must close.
    Violation = -10,
    /// A bug in lanfirst. The handle is good only for freeing.
    Bug = -11,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Status>;

/// What a status means, in a string that lasts for ever. It takes any number.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_strerror(status: i32) -> *const c_char {
    let texts = [
        (Status::Ok, c"it has worked"),
        (Status::Nothing, c"there is nothing to give or to do"),
        (Status::Null, c"a pointer is null"),
        (Status::ShortBuffer, c"a buffer is too short"),
        (Status::Stale, c"the handle, transfer, job or read has ended, or never was"),
        (Status::Busy, c"another call has the handle"),
        (Status::Invalid, c"an argument is out of range or malformed"),
        (Status::UnknownGroup, c"not a member of that group"),
        (Status::Limit, c"past one of the node's limits"),
        (Status::Stopped, c"the node has stopped"),
        (Status::Backlog, c"too much waits to be sent"),
        (Status::Violation, c"the far end has broken the protocol"),
        (Status::Bug, c"a bug in lanfirst"),
    ];
    texts.iter().find(|(known, _)| *known as i32 == status).map_or(c"an unknown status", |(_, text)| text).as_ptr()
}

/// Runs the body of an exported function.
pub(crate) fn guard(body: impl FnOnce() -> Result) -> Status {
    // A panic poisons the handle's lock, so no later call sees what it has left half done.
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Status::Bug)).err().unwrap_or(Status::Ok)
}

impl From<node::Error> for Status {
    fn from(error: node::Error) -> Self {
        match error {
            node::Error::UnknownGroup => Self::UnknownGroup,
            node::Error::Limit(_) => Self::Limit,
            node::Error::Stopped => Self::Stopped,
            _ => Self::Invalid,
        }
    }
}
