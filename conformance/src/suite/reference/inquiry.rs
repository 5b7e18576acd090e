use lanfirst_core::Id;
use lanfirst_core::inquiry::{Message, Says};
use lanfirst_core::kad::{Malformed, Version};
use lanfirst_core::link::MAX_RECORD;
use serde_json::{Value, json};

use super::{Answer, Input, Stop, bad, hex, refuse};

pub(super) fn decode(input: Input<'_>) -> Answer {
    let (bytes, reason) =
        (input.bytes("bytes")?, |error| if error == Malformed::UnknownMethod { "unknown" } else { "malformed" });
    let Message { number, says } = Message::decode(&bytes).map_err(|error| refuse(reason(error)))?;
    let token = |number: u64| hex(&number.to_be_bytes());
    let mut fields = match says {
        Says::Ask { clock, wants_body, keys } => {
            let keys: Value = keys.iter().map(|key| hex(&key.0)).collect();
            json!({"type": "ask", "clock": token(clock), "wants_body": wants_body, "keys": keys})
        }
        Says::No => json!({"type": "no"}),
        Says::Wait => json!({"type": "wait"}),
        Says::Transfer => json!({"type": "transfer"}),
        Says::Have { length, sends_body, version } => {
            let version = version.map(|version| json!({"content": hex(&version.content.0), "seen": version.seen}));
            json!({"type": "have", "length": length, "sends_body": sends_body, "version": version})
        }
        Says::Body(bytes) => json!({"type": "body", "bytes": hex(bytes)}),
        _ => return Err(Stop::Unsupported),
    };
    fields["number"] = token(number).into();
    Ok(json!({"message": fields}))
}

pub(super) fn encode(input: Input<'_>) -> Answer {
    let f = input.field("message");
    let body = f.bytes("bytes").unwrap_or_default();
    let says = match f.text("type")? {
        "ask" => {
            let id = |key: Vec<u8>| key.try_into().map(Id).map_err(|_| bad("keys"));
            let keys = f.byte_strings("keys")?.into_iter().map(id).collect::<Answer<_>>()?;
            Says::Ask { clock: f.token("clock")?, wants_body: f.get("wants_body")?, keys }
        }
        "no" => Says::No,
        "wait" => Says::Wait,
        "transfer" => Says::Transfer,
        "have" => {
            let (length, v) = (f.get::<u32>("length")?, f.field("version"));
            let version = || Ok(Version { content: v.id("content")?, length: length.into(), seen: v.get("seen")? });
            let version = f.has("version").then(version).transpose()?;
            Says::Have { length, sends_body: f.get("sends_body")?, version }
        }
        "body" => Says::Body(&body),
        _ => return Err(bad("type")),
    };
    let mut buffer = vec![0; MAX_RECORD];
    let length = Message { number: f.token("number")?, says }.encode(&mut buffer).ok_or_else(|| refuse("no room"))?;
    Ok(json!({"bytes": hex(&buffer[..length])}))
}
