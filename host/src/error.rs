//! The separate ways in which a job can end badly.

use std::ops::Range;
use std::path::PathBuf;

use lanfirst_core::node;
use lanfirst_core::origin::Digest;

use crate::text::{printable, printable_path};
use crate::{disk, http, state};

/// Why a call or a job failed. Its text is one line, and safe to show on a terminal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or an input cannot be used.
    #[error("{0}")]
    BadArgument(String),
    /// The target is there already, and is not known to hold this content.
    #[error("{} already exists", printable_path(.0))]
    Exists(PathBuf),
    /// The job was cancelled, its group was left, or the client has stopped.
    #[error("cancelled")]
    Cancelled,
    /// No peer and no origin delivers the content.
    #[error("{0}")]
    NobodyHasIt(String),
    /// Some of the content is stored. The same download resumes from there.
    #[error("only partly downloaded: {reason}")]
    #[non_exhaustive]
    Partial {
        /// The ranges of the content that are still missing.
        missing: Vec<Range<u64>>,
        /// Why they did not come.
        reason: String,
    },
    /// The file system refused, or is too full.
    #[error("{0}")]
    FileSystem(String),
    /// The content does not have the hash that was asked for. Nothing of it is kept.
    /// [`Download::cause`](crate::Download::cause) has both digests.
    #[error("the content does not have the expected hash")]
    WrongHash,
    /// Anything else, such as a port that is taken or an origin that denies access.
    #[error("{0}")]
    Other(String),
}

/// What lies behind a download's [`Error`], for a program that acts on it or words it itself.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The origin did not deliver.
    #[error(transparent)]
    Origin(#[from] http::Error),
    /// The content has another digest.
    #[error(transparent)]
    Mismatch(Mismatch),
    /// No peer delivered, and there is no origin.
    #[error(transparent)]
    NoSource(Absence),
    /// Some of the content is stored, and the rest did not come.
    #[error("only partly downloaded: {cause}")]
    #[non_exhaustive]
    Partial {
        /// The ranges of the content that are still missing.
        missing: Vec<Range<u64>>,
        /// Why they did not come.
        cause: Box<Self>,
    },
    /// The error says all there is to say.
    #[error(transparent)]
    Other(#[from] Error),
}

/// A digest that the content should have, and the one that it has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the content does not have the expected hash: {} {expected}, found {found}", if self.is_from_origin { "the origin states" } else { "expected" })]
#[non_exhaustive]
pub struct Mismatch {
    /// What it should have.
    pub expected: Digest,
    /// What it has.
    pub found: Digest,
    /// Whether the expected one is from the origin's headers, and not from the user.
    pub is_from_origin: bool,
}

/// How far a download came in finding a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each has its message")]
pub enum Absence {
    #[error("nobody has it: no neighbour was heard")]
    NobodyHeard,
    #[error("nobody has it: neighbours answered, and none serves it")]
    NobodyServes,
    #[error("nobody has it: no peer delivered; check that a seed can be reached")]
    NoSeed,
    #[error("nobody has it: a peer knew of it, and then delivered nothing")]
    OnlyMetadata,
    #[error("nobody has the rest")]
    Rest,
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Origin(error) => error.into(),
            Cause::Mismatch(_) => Self::WrongHash,
            Cause::NoSource(absence) => Self::NobodyHasIt(absence.to_string()),
            Cause::Partial { missing, cause } => Self::Partial { missing, reason: printable(cause.to_string()) },
            Cause::Other(error) => error,
        }
    }
}

impl From<http::Error> for Error {
    fn from(error: http::Error) -> Self {
        use http::Error as Http;
        let line = printable(error.to_string());
        match error {
            Http::Resource(_)
            | Http::BadProxy { .. }
            | Http::BadRoots { .. }
            | Http::ZeroLimit
            | Http::NotLoopback { .. } => Self::BadArgument(line),
            _ if error.is_outage() || error.is_not_found() => Self::NobodyHasIt(line),
            _ => Self::Other(line),
        }
    }
}

impl From<disk::Error> for Error {
    fn from(error: disk::Error) -> Self {
        use disk::Error as Disk;
        match error {
            Disk::Exists { path } => Self::Exists(path),
            Disk::Cancelled => Self::Cancelled,
            Disk::Missing { .. } => Self::BadArgument(format!("{error}; check the path")),
            Disk::Busy { .. } => Self::BadArgument(format!("{error}; wait for it, or choose another target")),
            Disk::BadName { .. } | Disk::Clash { .. } | Disk::TooMany { .. } | Disk::Invalid { .. } => {
                Self::BadArgument(error.to_string())
            }
            _ => Self::FileSystem(error.to_string()),
        }
    }
}

impl From<disk::Error> for Cause {
    fn from(error: disk::Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<state::Error> for Error {
    fn from(error: state::Error) -> Self {
        match error {
            state::Error::NoHome | state::Error::GroupExists { .. } => Self::BadArgument(error.to_string()),
            state::Error::Partial(error) => error.into(),
            _ => Self::FileSystem(error.to_string()),
        }
    }
}

impl From<node::Error> for Error {
    fn from(error: node::Error) -> Self {
        match error {
            node::Error::Stopped => Self::Cancelled,
            _ => Self::BadArgument(error.to_string()),
        }
    }
}

/// A system call has failed in this way, while doing `what`.
pub(crate) fn cannot<E: std::fmt::Display>(what: &str) -> impl FnOnce(E) -> Error {
    move |error| Error::Other(format!("cannot {what}: {error}"))
}

pub(crate) fn bad_argument(line: impl Into<String>) -> Error {
    Error::BadArgument(line.into())
}
