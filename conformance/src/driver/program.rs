//! What the check needs of the program, and why it may not get that.

use std::io;

/// One run of the program as a downloader. Dropping it must end the program.
pub trait Download {
    /// Once the program has ended: the bytes that it fetched, or why it failed. It must not block.
    fn poll(&mut self) -> Option<Result<Vec<u8>, String>>;
}

/// Why a program cannot be checked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The link is of a named group, or of no group.
    #[error("the link holds no secret; share the file without a group")]
    NoSecret,
    /// No connection could be made.
    #[error("cannot connect ({0}); check that the program runs and accepts links there")]
    Connect(io::Error),
    /// The check has no socket for the program to dial.
    #[error("cannot listen on 127.0.0.1: {0}")]
    Listen(io::Error),
    /// The program could not be started.
    #[error("cannot start the program: {0}")]
    Start(io::Error),
}
