use lanfirst_core::announce::{Announcement, Heard, Kind, MAX_GROUPS, MAX_SIZE, Refusal, Validator};
use lanfirst_core::{DuplicateWindow, GroupKeys, Instant};
use serde_json::json;

use super::{Answer, Input, Stop, bad, hex, refuse};

/// The smallest window that the protocol allows.
const WINDOW: usize = 16;

pub(super) fn encode(input: Input<'_>) -> Answer {
    let fields = input.field("announcement");
    let announcement = Announcement {
        kind: match fields.text("type")? {
            "seek" => Kind::Seek,
            "beckon" => Kind::Beckon { target: fields.token("target")? },
            "rejoin" => Kind::Rejoin,
            _ => return Err(bad("type")),
        },
        message_id: fields.token("message_id")?,
        nonce: fields.token("nonce")?,
        port: fields.get("port")?,
        round: fields.get("round")?,
    };
    Ok(json!({"bytes": hex(announcement.encode(&input.groups()?, &mut [0; MAX_SIZE]))}))
}

pub(super) fn check(input: Input<'_>) -> Answer {
    let heard = receive(&mut Validator::default(), Instant::ZERO, input, &input.groups()?)?;
    let Heard { announcement, groups, .. } = heard.map_err(|refusal| refuse(reason(refusal)))?;
    let (kind, target) = match announcement.kind {
        Kind::Seek => ("seek", None),
        Kind::Beckon { target } => ("beckon", Some(hex(&target.to_be_bytes()))),
        Kind::Rejoin => ("rejoin", None),
        _ => return Err(Stop::Unsupported),
    };
    Ok(json!({
        "announcement": {
            "type": kind,
            "message_id": hex(&announcement.message_id.to_be_bytes()),
            "nonce": hex(&announcement.nonce.to_be_bytes()),
            "port": announcement.port,
            "round": announcement.round,
            "target": target,
        },
        "groups": (0..MAX_GROUPS).filter(|index| groups >> index & 1 == 1).collect::<Vec<_>>(),
    }))
}

pub(super) fn trace(input: Input<'_>) -> Answer {
    let (mut validator, groups, mut results) = (Validator::default(), input.groups()?, Vec::new());
    for step in input.list("steps")? {
        let heard = receive(&mut validator, Instant::from_millis(step.get("at")?), step, &groups)?;
        results.push(heard.map_or_else(reason, |_| "accepted"));
    }
    Ok(json!({"results": results}))
}

pub(super) fn window(input: Input<'_>) -> Answer {
    let mut window = DuplicateWindow::<WINDOW>::default();
    let insert = |step: Input<'_>| Ok(window.insert(Instant::from_millis(step.get("at")?), step.token("message_id")?));
    Ok(json!({"new": input.list("steps")?.map(insert).collect::<Answer<Vec<_>>>()?}))
}

fn receive(
    validator: &mut Validator<WINDOW>,
    now: Instant,
    arrival: Input<'_>,
    groups: &[GroupKeys],
) -> Answer<Result<Heard, Refusal>> {
    Ok(validator.check(now, arrival.get("source_port")?, &arrival.bytes("datagram")?, groups))
}

fn reason(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::Type => "type",
        Refusal::Size => "size",
        Refusal::Version => "version",
        Refusal::Malformed => "malformed",
        Refusal::SourcePort => "source_port",
        Refusal::Duplicate => "duplicate",
        Refusal::Foreign => "foreign",
        _ => "other",
    }
}
