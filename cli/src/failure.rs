//! How a command that has failed says what went wrong, and what to do next.

use std::ops::Range;

use lanfirst_host::{Cause, Error, OriginError};
use serde_json::{Value, json};

use crate::console::console;
use crate::interrupt;

/// The most missing ranges that a message lists.
const SHOWN_RANGES: usize = 4;

pub struct Failure {
    pub cause: Cause,
    /// Advice that only the command can give.
    pub hint: Option<&'static str>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { cause: error.into(), hint: None }
    }
}

impl Failure {
    /// Prints it, and gives the exit status.
    pub fn report(&self) -> i32 {
        console().end_progress();
        self.print(None)
    }

    /// The same for one of many sources.
    pub fn report_for(&self, source: &str) -> i32 {
        self.print(Some(source))
    }

    fn print(&self, source: Option<&str>) -> i32 {
        let error = Error::from(self.cause.clone());
        let (status, advice) = status_and_advice(&error);
        let hint = self.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        let message = format!("{}{advice}{hint}", self.cause);
        console().error(source.map_or(message.clone(), |source| format!("{source}: {message}")));
        let mut object = json!({"event": "error", "status": status, "message": message});
        add_details(&mut object, &self.cause);
        source.into_iter().for_each(|source| object["source"] = source.into());
        let _ = console().json(&object);
        status
    }
}

fn status_and_advice(error: &Error) -> (i32, String) {
    let (status, advice) = match error {
        Error::BadArgument(_) => (2, ""),
        Error::Exists(path) if path.is_dir() => (
            2,
            "; choose another name with -o, bring it up to date with --update, or write over its files with --force",
        ),
        Error::Exists(_) => (2, "; choose another name with -o, or replace it with --force"),
        Error::NobodyHasIt(line) if line.contains(';') => (3, ""),
        Error::NobodyHasIt(_) => (3, "; check that it is still shared, and try `lanfirst peers`"),
        Error::Partial { missing, .. } => {
            return (4, format!("; bytes {} are missing; run the same command again to resume", list(missing)));
        }
        Error::FileSystem(_) => (5, ""),
        Error::WrongHash => (6, "; nothing was kept; check the hash and the source"),
        Error::Cancelled => (interrupt::CANCELLED, ""),
        _ => (1, ""),
    };
    (status, advice.into())
}

fn list(ranges: &[Range<u64>]) -> String {
    let shown =
        ranges.iter().take(SHOWN_RANGES).map(|range| format!("{}-{}", range.start, range.end.saturating_sub(1)));
    let shown = shown.collect::<Vec<_>>().join(", ");
    match ranges.len().saturating_sub(SHOWN_RANGES) {
        0 => shown,
        more => format!("{shown} and {more} more ranges"),
    }
}

fn add_details(object: &mut Value, cause: &Cause) {
    match cause {
        Cause::Partial { missing, cause, .. } => {
            object["missing"] = missing.iter().map(|range| json!([range.start, range.end])).collect();
            add_details(object, cause);
        }
        Cause::Mismatch(mismatch) => {
            object["expected"] = mismatch.expected.to_string().into();
            object["found"] = mismatch.found.to_string().into();
        }
        Cause::Origin(OriginError::Status { url, status }) => {
            object["url"] = url.as_str().into();
            object["http_status"] = (*status).into();
        }
        _ => {}
    }
}
