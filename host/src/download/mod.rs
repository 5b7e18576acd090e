//! Downloads. Each is one task, which `run` takes from a candidate to a confirmed file in its place.

mod attempt;
mod candidate;
mod copies;
mod delivery;
mod destination;
mod handle;
mod job;
mod plain;
mod plan;
mod request;
mod result;
mod run;
mod target;
mod url_origin;

pub use self::handle::Download;
pub use self::request::Get;
pub(crate) use self::run::start;
