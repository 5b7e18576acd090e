//! `lanfirst cache`.

use lanfirst_host::text::printable_path;
use lanfirst_host::{CacheUsage, Error};
use serde_json::json;

use crate::args::Options;
use crate::console::{bytes, console, count};

pub fn run(limit: Option<u64>, clear: bool, options: &Options) -> Result<(), Error> {
    let cache = options.state()?.cache();
    if clear {
        cache.clear()?;
    }
    limit.map(|limit| cache.set_limit(limit)).transpose()?;
    let CacheUsage { bytes: taken, objects, limit, .. } = cache.usage();
    let path = cache.path();
    console().result(
        format_args!(
            "{}, {} of {}, in {}",
            count(objects as usize, "object"),
            bytes(taken),
            bytes(limit),
            printable_path(path)
        ),
        &json!({"event": "cache", "bytes": taken, "limit": limit, "objects": objects, "path": path.to_string_lossy()}),
    )
}
