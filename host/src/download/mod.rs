//! Downloads. Each is one task, which `run` takes from a candidate to a confirmed result: a file in its place, or
//! bytes with their reader.

mod attempt;
mod candidate;
mod copies;
mod delivery;
mod destination;
mod handle;
mod job;
mod metadata;
mod outlet;
mod part;
mod placing;
mod plain;
mod plan;
mod reader;
mod request;
mod result;
mod room;
mod run;
mod shortcut;
mod stock;
mod target;
mod turn;
mod updating;
mod url_origin;

pub use self::handle::{Download, Waiting};
pub(crate) use self::metadata::torrent;
pub use self::reader::Reader;
pub use self::request::Get;
pub(crate) use self::run::{open, start};
