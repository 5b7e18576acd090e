//! The separate ways in which a job can end badly.

use std::ops::Range;
use std::path::PathBuf;

use lanfirst_core::node;

use crate::text::printable_path;
use crate::{disk, state};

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
    #[error("the content does not have the expected hash")]
    WrongHash,
    /// Anything else, such as a port that is taken or an origin that denies access.
    #[error("{0}")]
    Other(String),
}

/// Turns the errors of this crate's parts into outcomes, without making their types public.
pub(crate) trait Outcome {
    fn outcome(self) -> Error;
}

/// [`Outcome`] for a result.
pub(crate) trait OrOutcome<T> {
    fn or_outcome(self) -> Result<T, Error>;
}

impl<T, E: Outcome> OrOutcome<T> for Result<T, E> {
    fn or_outcome(self) -> Result<T, Error> {
        self.map_err(E::outcome)
    }
}

impl Outcome for disk::Error {
    fn outcome(self) -> Error {
        match self {
            Self::Exists { path } => Error::Exists(path),
            Self::Cancelled => Error::Cancelled,
            Self::Missing { .. } => Error::BadArgument(format!("{self}; check the path")),
            Self::Busy { .. } => Error::BadArgument(format!("{self}; wait for it, or choose another target")),
            Self::BadName { .. } | Self::Clash { .. } | Self::TooMany { .. } | Self::Invalid { .. } => {
                Error::BadArgument(self.to_string())
            }
            _ => Error::FileSystem(self.to_string()),
        }
    }
}

impl Outcome for state::Error {
    fn outcome(self) -> Error {
        match self {
            Self::NoHome | Self::GroupExists { .. } => Error::BadArgument(self.to_string()),
            Self::Partial(error) => error.outcome(),
            _ => Error::FileSystem(self.to_string()),
        }
    }
}

impl Outcome for node::Error {
    fn outcome(self) -> Error {
        match self {
            Self::Stopped => Error::Cancelled,
            _ => Error::BadArgument(self.to_string()),
        }
    }
}
