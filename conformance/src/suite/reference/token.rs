use lanfirst_core::invite::{Error, Invite, Link};
use lanfirst_core::torrent::Magnet;
use serde_json::json;

use super::{Answer, Input, Stop, hex, refuse};

pub(super) fn decode_invite(input: Input<'_>) -> Answer {
    let invite: Invite = input.text("text")?.parse().map_err(reason)?;
    Ok(json!({"name": invite.name(), "secret": hex(invite.secret())}))
}

pub(super) fn encode_invite(input: Input<'_>) -> Answer {
    Ok(json!({"text": Invite::new(input.text("name")?, input.array("secret")?).map_err(reason)?.to_string()}))
}

pub(super) fn decode_link(input: Input<'_>) -> Answer {
    let link: Link = input.text("text")?.parse().map_err(reason)?;
    Ok(json!({"info_hash": hex(&link.magnet.info_hash.0), "secret": link.secret.map(|secret| hex(&secret))}))
}

pub(super) fn encode_link(input: Input<'_>) -> Answer {
    let secret = input.has("secret").then(|| input.array("secret")).transpose()?;
    Ok(json!({"text": Link::new(Magnet::new(input.id("info_hash")?), secret).to_string()}))
}

fn reason(error: Error) -> Stop {
    refuse(if let Error::Version(_) = error { "version" } else { "malformed" })
}
