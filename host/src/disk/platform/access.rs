//! What the systems' ways to open a file have in common.

use std::io::{self, ErrorKind};

/// What a file is opened for. No mode truncates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    /// Write, making the file and the folders between it and the root if need be.
    Create,
    /// Like `Create`, but the file must not exist.
    CreateNew,
}

impl Access {
    pub(super) fn creates(self) -> bool {
        matches!(self, Self::Create | Self::CreateNew)
    }
}

pub(super) fn link_in_the_way() -> io::Error {
    io::Error::new(ErrorKind::NotADirectory, "a link or a special file is in the way")
}
