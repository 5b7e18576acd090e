//! `lanfirst get`.

use std::time::{Duration, Instant};

use lanfirst_host::text::printable_path;
use lanfirst_host::{Cause, Done, Error, Get, Source};
use serde_json::{Value, json};

use crate::args::{GetArgs, Options};
use crate::console::{bytes, console, count};
use crate::failure::Failure;
use crate::session::Session;
use crate::{interrupt, values};

pub fn run(args: GetArgs, options: &Options) -> Result<(), Failure> {
    let (started, console) = (Instant::now(), console());
    if args.output.as_deref() == Some("-".as_ref()) {
        return Err(
            Error::BadArgument("pieces come out of order, so they cannot go to stdout; give -o a path".into()).into()
        );
    }
    let mut get = Get::new(args.source);
    get.headers = args.header.iter().map(|header| values::header(header)).collect::<Result<_, _>>()?;
    (get.output, get.sha256, get.origin_limit) = (args.output, args.sha256, args.origin_limit);
    (get.share_private, get.lan_only, get.force, get.stay) = (args.share_private, args.lan_only, args.force, args.stay);
    get.swarm = options.swarm();

    let mut config = options.config()?;
    config.node.patience = args.patience.map(|seconds| Duration::from_secs(seconds.into()));
    let groups = match () {
        _ if get.is_one_off() => Vec::new(),
        _ if get.is_url() => options.only_group()?,
        _ => options.groups()?,
    };
    config.listen = get.is_one_off() || !groups.is_empty();
    let is_plain = get.is_url() && groups.is_empty();
    let could_use_lan = get.is_url() && !groups.is_empty() && get.sha256.is_none();

    let session = Session::start(options, config, &groups)?;
    let download = session.client.get(get)?;
    let done = match session.until(download.finished()) {
        Ok(done) => done,
        Err(error) => {
            // So that its warnings come before the error.
            session.end();
            let cause = download.cause().unwrap_or(error.into());
            let hint =
                (could_use_lan && is_outage(&cause)).then_some("--lan-only takes a neighbour's copy, which may be old");
            return Err(Failure { cause, hint });
        }
    };
    let stays = args.stay && done.is_offered;
    if stays {
        interrupt::serving()
    } else {
        interrupt::succeeded()
    }
    console.end_progress();
    console.json(&describe(&done))?;
    console.note(summarise(&done, started.elapsed()));
    if is_plain {
        console.note("hint: in a group, neighbours share such downloads; start one with `lanfirst group new NAME`");
    } else if done.is_private {
        console
            .note("hint: this download is private, so the group is not offered it; --share-private would allow that");
    }
    if stays {
        console.note("Serving it. Ctrl-C stops.");
        return Ok(session.serve_one()?);
    } else if args.stay && !is_plain {
        console.warn("not staying: this download is not shared");
    }
    session.until(download.released());
    session.end();
    Ok(())
}

fn is_outage(cause: &Cause) -> bool {
    match cause {
        Cause::Origin(error) => error.is_outage(),
        Cause::Partial { cause, .. } => is_outage(cause),
        _ => false,
    }
}

fn describe(done: &Done) -> Value {
    let sources = done.sources.iter().map(|(source, bytes)| match source {
        Source::Member(member) => {
            json!({"kind": "member", "id": member.id.to_string(), "address": member.address.to_string(), "bytes": bytes})
        }
        Source::Origin => json!({"kind": "origin", "bytes": bytes}),
        Source::I2p(_) => json!({"kind": "i2p", "address": source.to_string(), "bytes": bytes}),
        _ => json!({"kind": "bittorrent", "address": source.to_string(), "bytes": bytes}),
    });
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
    })
}

fn summarise(done: &Done, elapsed: Duration) -> String {
    let (path, size) = (printable_path(&done.path), bytes(done.bytes));
    if done.bytes > 0 && done.reused_bytes == done.bytes {
        return format!("{path} ({size}) was here already.");
    }
    let peers = done.sources.iter().filter(|(source, _)| *source != Source::Origin).count();
    let peers = if peers == 0 { "neighbours".into() } else { count(peers, "neighbour") };
    let (lan, origin, seconds) = (bytes(done.lan_bytes), bytes(done.origin_bytes), elapsed.as_secs_f64());
    let why = done.origin_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let reused = if done.reused_bytes > 0 { format!(", {} resumed", bytes(done.reused_bytes)) } else { String::new() };
    format!("Got {path} ({size}) in {seconds:.2} s: {lan} from {peers}, {origin} from the origin{why}{reused}.")
}
