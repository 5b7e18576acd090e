use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::origin::{Algorithm, Digest};
use lanfirst_core::{GroupKeys, Id, Layout};
use serde_json::json;

use super::{Answer, Input, bad, hex, refuse};

pub(super) fn identify(input: Input<'_>) -> Answer {
    let id = match input.text("of")? {
        "node" => Id::of_public_key(&input.array("bytes")?),
        "name" => Id::of_name(&input.bytes("bytes")?),
        "version" => Id::of_version(input.id("name")?, &input.bytes("bytes")?, input.get("length")?),
        "sha256" => Id::of_sha256(&input.array("bytes")?),
        "sha512" => {
            let digest = Digest::parse(Algorithm::Sha512, input.text("bytes")?);
            digest.and_then(|digest| digest.key()).ok_or_else(|| bad("bytes"))?
        }
        "group" => GroupKeys::new(&input.array("bytes")?).fingerprint(),
        _ => return Err(bad("of")),
    };
    Ok(json!({"id": hex(&id.0)}))
}

pub(super) fn distance(input: Input<'_>) -> Answer {
    let distance = input.id("a")?.distance(&input.id("b")?);
    Ok(json!({"distance": hex(&distance.to_bytes()), "shared_prefix": distance.shared_prefix()}))
}

pub(super) fn layout(input: Input<'_>) -> Answer {
    let layout = Layout::standard(input.get("length")?).map_err(refuse)?;
    Ok(json!({"piece_length": layout.piece_length(), "pieces": layout.pieces()}))
}

pub(super) fn destination(input: Input<'_>) -> Answer {
    let hash = DestinationHash::of_base64(input.text("base64")?).map_err(refuse)?;
    Ok(json!({"hash": hex(&hash.0), "name": hash.to_string()}))
}

pub(super) fn name(input: Input<'_>) -> Answer {
    let hash: DestinationHash = input.text("name")?.parse().map_err(refuse)?;
    Ok(json!({"hash": hex(&hash.0)}))
}
