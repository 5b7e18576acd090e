use lanfirst_core::inquiry::{Message, Says};
use lanfirst_core::kad::Malformed;
use serde_json::{Value, json};

use super::{Answer, Input, Stop, hex, refuse};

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
