//! The test vectors, and the means to put them to an implementation.
//!
//! ```
//! use lanfirst_conformance::suite::{Outcome, Reference, vectors};
//!
//! for vector in vectors().iter().filter(|vector| vector.id().starts_with("i2p/")) {
//!     assert_eq!(vector.run(&mut Reference), Outcome::Passed, "{}", vector.id());
//! }
//! ```

mod pattern;
mod process;
mod reference;
mod split;
mod vector;

use std::sync::LazyLock;
use std::time::Duration;

pub use process::Process;
pub use reference::Reference;
use serde::Deserialize;
pub use vector::{Level, Outcome, Vector, admits_unsupported};

/// The version of the suite. A vector's ID keeps its meaning from one version to the next.
pub const VERSION: u32 = 2;

macro_rules! embed {
    ($($name:literal),*) => { &[$(include_str!(concat!("../../vectors/", $name, ".json"))),*] };
}

const FILES: &[&str] =
    embed!("bittorrent", "bep6", "i2p", "peer", "ids", "url", "announce", "link", "frames", "rpc", "node", "tokens");

/// An implementation under test.
pub trait Subject {
    /// Answers one request. Each is a line of JSON, without its line break.
    fn ask(&mut self, request: &str) -> Result<String, Fault>;

    /// Called after a line that is not the answer, so that it does not spoil the next ones.
    fn reset(&mut self) {}
}

/// Why a [`Subject`] gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// It could not be started again after an earlier fault.
    #[error("could not be started: {0}")]
    Start(String),
    /// It ended, or closed its output.
    #[error("ended without an answer ({0})")]
    Crash(String),
    /// It took too long.
    #[error("gave no answer within {0:?}")]
    Hang(Duration),
    /// It wrote something else.
    #[error("wrote something that is not the answer: {0}")]
    Garbage(String),
}

/// Every vector of the suite.
pub fn vectors() -> &'static [Vector] {
    #[derive(Deserialize)]
    struct File {
        vectors: Vec<Vector>,
    }
    static ALL: LazyLock<Vec<Vector>> = LazyLock::new(|| {
        let parse = |text| serde_json::from_str::<File>(text).expect("the embedded vectors follow their schema");
        FILES.iter().flat_map(|text| parse(text).vectors).collect()
    });
    &ALL
}

/// The start of a subject's text, made safe for a terminal.
pub(crate) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 400;
    let mut shown = String::new();
    for c in text.chars().take(LONGEST) {
        match c {
            ' '..='~' => shown.push(c),
            _ => shown.extend(c.escape_default()),
        }
    }
    if text.chars().nth(LONGEST).is_some() {
        shown.push_str("...");
    }
    shown
}
