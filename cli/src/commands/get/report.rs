//! What is said of a finished download.

use std::time::Duration;

use lanfirst_host::text::printable_path;
use lanfirst_host::{Done, Source, State};
use serde_json::{Value, json};

use crate::console::{bytes, console, count};
use crate::settings::NOT_OFFERED;

pub fn describe(done: &Done) -> Value {
    let sources = done.sources.iter().map(|(source, bytes)| match source {
        Source::Member(member) => {
            json!({"kind": "member", "id": member.id.to_string(), "address": member.address.to_string(), "bytes": bytes})
        }
        Source::Origin => json!({"kind": "origin", "bytes": bytes}),
        Source::I2p(_) => json!({"kind": "i2p", "address": source.to_string(), "bytes": bytes}),
        _ => json!({"kind": "bittorrent", "address": source.to_string(), "bytes": bytes}),
    });
    let skipped = done.skipped.iter().map(|(path, reason)| json!({"path": path.to_string_lossy(), "reason": reason}));
    json!({
        "event": "done",
        "path": done.path.to_string_lossy(),
        "bytes": done.bytes,
        "lan_bytes": done.lan_bytes,
        "origin_bytes": done.origin_bytes,
        "reused_bytes": done.reused_bytes,
        "sources": sources.collect::<Vec<_>>(),
        "origin_reason": done.origin_reason.map(|reason| reason.to_string()),
        "possibly_stale": done.possibly_stale.is_some(),
        "private": done.is_private,
        "skipped": skipped.collect::<Vec<_>>(),
        "excluded": done.excluded,
        "kept": done.kept.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        "changes": done.changes,
    })
}

/// Says what the shared folder had and the result lacks.
pub fn warn_of_gaps(done: &Done) {
    for (path, reason) in &done.skipped {
        console().warn(format_args!("skipped {}: {reason}", printable_path(path)));
    }
    if done.excluded > 0 {
        let (path, items) = (printable_path(&done.path), count(done.excluded as usize, "item"));
        console().note(format_args!("The publisher has excluded {items} from {path}."));
    }
}

pub fn summarise(done: &Done, elapsed: Duration) -> String {
    let (path, size) = (printable_path(&done.path), bytes(done.bytes));
    if done.changes > 0 {
        let (changes, fetched) = (count(done.changes, "change"), bytes(done.lan_bytes + done.origin_bytes));
        return format!("Updated {path} ({size}) in {:.2} s: {changes}, {fetched} fetched.", elapsed.as_secs_f64());
    } else if done.bytes > 0 && done.reused_bytes == done.bytes {
        return format!("{path} ({size}) was here already.");
    }
    let peers = done.sources.iter().filter(|(source, _)| *source != Source::Origin).count();
    let peers = if peers == 0 { "neighbours".into() } else { count(peers, "neighbour") };
    let (lan, origin, seconds) = (bytes(done.lan_bytes), bytes(done.origin_bytes), elapsed.as_secs_f64());
    let why = done.origin_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let reused = if done.reused_bytes > 0 { format!(", {} resumed", bytes(done.reused_bytes)) } else { String::new() };
    format!("Got {path} ({size}) in {seconds:.2} s: {lan} from {peers}, {origin} from the origin{why}{reused}.")
}

pub fn hint_if_not_offered(state: &State) {
    if !state.is_served() {
        console().note(format_args!("hint: {NOT_OFFERED}"));
    }
}
