//! `lanfirst holdings` and `lanfirst drop`.

use std::path::Path;
use std::time::SystemTime;

use indicatif::HumanDuration;
use lanfirst_host::Error;
use lanfirst_host::text::{printable, printable_path};
use serde_json::json;

use crate::args::Options;
use crate::console::{bytes, console, count};
use crate::settings::NOT_OFFERED;

pub fn list(options: &Options) -> Result<(), Error> {
    let (state, groups, console) = (options.state()?, options.groups()?, console());
    let (holdings, mut is_empty) = (state.holdings(), true);
    holdings.problems.iter().for_each(|problem| console.warn(problem));
    let names: Vec<_> = groups.iter().map(|group| (group.keys().fingerprint(), group.name())).collect();
    for held in holdings.entries {
        let Some((_, group)) = names.iter().find(|(id, _)| *id == held.group) else { continue };
        let (age, path) = (HumanDuration(held.since.elapsed().unwrap_or_default()), printable_path(&held.path));
        let from: String = [&held.source, &held.link].into_iter().flatten().map(|it| format!("  {it}")).collect();
        let object = json!({
            "event": "holding",
            "path": held.path.to_string_lossy(),
            "bytes": held.length,
            "group": group,
            "since": held.since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs(),
            "source": held.source,
            "link": held.link,
        });
        let (size, age) = (bytes(held.length).to_string(), format!("{age:#}"));
        console.result(printable(format!("{size:>10}  {age:>4}  {group}  {path}{from}")), &object)?;
        is_empty = false;
    }
    if is_empty {
        console.note("This machine has no holdings. `lanfirst cache` shows what its cache has.");
    } else if !state.is_served() {
        console.note(format_args!("hint: {NOT_OFFERED}"));
    }
    Ok(())
}

pub fn drop(named: &Path, options: &Options) -> Result<(), Error> {
    let (state, console) = (options.state()?, console());
    let dropped = state.drop_holding(named)?;
    if dropped.paths.is_empty() && dropped.cached == 0 {
        // It is not quoted, since a URL may hold a token.
        return Err(Error::BadArgument("no holding has that path, URL or link; see `lanfirst holdings`".into()));
    }
    state.await_clients();
    for path in &dropped.paths {
        console.note(format_args!("{} is no longer offered, and is left as it is.", printable_path(path)));
    }
    if dropped.cached > 0 {
        console.note(format_args!("Dropped {} from the cache.", count(dropped.cached, "object")));
    }
    let paths: Vec<_> = dropped.paths.iter().map(|path| path.to_string_lossy()).collect();
    console.json(&json!({"event": "dropped", "paths": paths, "cached": dropped.cached}))
}
