use lanfirst_core::bt::extension::{ExtensionHandshake, MetadataMessage};
use lanfirst_core::bt::{Block, Decoder, Handshake, Message, Part};
use lanfirst_core::link::Load;
use serde_json::{Value, json};

use super::{Answer, Input, Stop, bad, hex, refuse};

pub(super) fn decode_handshake(input: Input<'_>) -> Answer {
    let (mut arrived, mut handshake) = (Vec::new(), None);
    for chunk in input.byte_strings("chunks")? {
        arrived.extend(chunk);
        handshake = handshake.or(Handshake::decode(&arrived).map_err(refuse)?);
    }
    let Some(Handshake { fast, extended, info_hash, peer_id }) = handshake else { return Ok(json!({})) };
    let (info_hash, peer_id) = (hex(&info_hash.0), hex(&peer_id));
    Ok(json!({"handshake": {"fast": fast, "extended": extended, "info_hash": info_hash, "peer_id": peer_id}}))
}

pub(super) fn encode_handshake(input: Input<'_>) -> Answer {
    let handshake = Handshake {
        fast: input.get("fast")?,
        extended: input.get("extended")?,
        info_hash: input.id("info_hash")?,
        peer_id: input.array("peer_id")?,
    };
    Ok(json!({"bytes": hex(&handshake.encode())}))
}

pub(super) fn decode(input: Input<'_>) -> Answer {
    let (mut decoder, mut payload, mut messages) = (Decoder::default(), Vec::new(), Vec::new());
    for chunk in input.byte_strings("chunks")? {
        let mut rest = &chunk[..];
        while let Some(message) = decoder.decode(&mut rest).map_err(refuse)? {
            let part = message.part().unwrap_or(Part::whole(&[]));
            payload.truncate(part.offset as usize);
            payload.extend(part.bytes);
            if part.is_last() {
                messages.push(describe(&message, &payload));
            }
        }
    }
    Ok(json!({"messages": messages}))
}

pub(super) fn encode(input: Input<'_>) -> Answer {
    Ok(json!({"bytes": hex(&message_bytes(input.field("message"))?)}))
}

pub(super) fn decode_extension(input: Input<'_>) -> Answer {
    let said = ExtensionHandshake::decode(&input.bytes("bytes")?).map_err(refuse)?;
    Ok(json!({
        "ut_metadata": said.metadata_id,
        "metadata_size": said.metadata_size,
        "reqq": said.queue,
        "upload_only": said.upload_only,
        "ipv4": said.ipv4.map(|address| address.to_string()),
    }))
}

pub(super) fn decode_load(input: Input<'_>) -> Answer {
    let load = Load::decode(&input.bytes("bytes")?).ok_or_else(|| refuse("malformed"))?;
    Ok(json!({"downloads": load.downloads, "rate": load.rate}))
}

pub(super) fn decode_metadata(input: Input<'_>) -> Answer {
    let message = match MetadataMessage::decode(&input.bytes("bytes")?).map_err(refuse)? {
        None => Value::Null,
        Some(MetadataMessage::Request { piece }) => json!({"type": "request", "piece": piece}),
        Some(MetadataMessage::Reject { piece }) => json!({"type": "reject", "piece": piece}),
        Some(MetadataMessage::Data { piece, total_size, bytes }) => {
            json!({"type": "data", "piece": piece, "total_size": total_size, "data": hex(bytes)})
        }
        Some(_) => return Err(Stop::Unsupported),
    };
    Ok(json!({"message": message}))
}

pub(super) fn encode_metadata(input: Input<'_>) -> Answer {
    let fields = input.field("message");
    let (piece, data) = (fields.get("piece")?, fields.bytes("data"));
    let message = match (fields.text("type")?, &data) {
        ("request", _) => MetadataMessage::Request { piece },
        ("reject", _) => MetadataMessage::Reject { piece },
        ("data", Ok(bytes)) => MetadataMessage::Data { piece, total_size: fields.get("total_size")?, bytes },
        _ => return Err(bad("message")),
    };
    let (dictionary, bytes) = message.encode();
    Ok(json!({"bytes": hex(dictionary.as_ref()) + &hex(bytes)}))
}

/// A Piece that has a `length` in place of `data` is filled with zeros.
pub(super) fn message_bytes(fields: Input<'_>) -> Answer<Vec<u8>> {
    let kind = fields.text("type")?;
    let payload = match kind {
        "bitfield" => fields.bytes("bits")?,
        "piece" if fields.has("data") => fields.bytes("data")?,
        "piece" => vec![0; block(fields)?.length.min(2 << 20) as usize],
        "extended" => fields.bytes("payload")?,
        _ => Vec::new(),
    };
    let payload = Part::whole(&payload);
    let message = match kind {
        "keep_alive" => Message::KeepAlive,
        "choke" => Message::Choke,
        "unchoke" => Message::Unchoke,
        "interested" => Message::Interested,
        "not_interested" => Message::NotInterested,
        "have" => Message::Have(fields.get("piece")?),
        "bitfield" => Message::Bitfield(payload),
        "request" => Message::Request(block(fields)?),
        "piece" => Message::Piece { piece: fields.get("piece")?, begin: fields.get("begin")?, data: payload },
        "cancel" => Message::Cancel(block(fields)?),
        "suggest" => Message::Suggest(fields.get("piece")?),
        "have_all" => Message::HaveAll,
        "have_none" => Message::HaveNone,
        "reject" => Message::Reject(block(fields)?),
        "allowed_fast" => Message::AllowedFast(fields.get("piece")?),
        "extended" => Message::Extended { id: fields.get("id")?, payload },
        _ => return Err(bad("type")),
    };
    let mut bytes = Vec::new();
    message.encode(|more| bytes.extend_from_slice(more));
    Ok(bytes)
}

pub(super) fn block(fields: Input<'_>) -> Answer<Block> {
    Ok(Block { piece: fields.get("piece")?, begin: fields.get("begin")?, length: fields.get("length")? })
}

pub(super) fn describe_block(kind: &str, Block { piece, begin, length }: Block) -> Value {
    json!({"type": kind, "piece": piece, "begin": begin, "length": length})
}

pub(super) fn describe(message: &Message<'_>, payload: &[u8]) -> Value {
    match *message {
        Message::KeepAlive => json!({"type": "keep_alive"}),
        Message::Choke => json!({"type": "choke"}),
        Message::Unchoke => json!({"type": "unchoke"}),
        Message::Interested => json!({"type": "interested"}),
        Message::NotInterested => json!({"type": "not_interested"}),
        Message::Have(piece) => json!({"type": "have", "piece": piece}),
        Message::Bitfield(_) => json!({"type": "bitfield", "bits": hex(payload)}),
        Message::Request(block) => describe_block("request", block),
        Message::Piece { piece, begin, .. } => {
            json!({"type": "piece", "piece": piece, "begin": begin, "data": hex(payload)})
        }
        Message::Cancel(block) => describe_block("cancel", block),
        Message::Suggest(piece) => json!({"type": "suggest", "piece": piece}),
        Message::HaveAll => json!({"type": "have_all"}),
        Message::HaveNone => json!({"type": "have_none"}),
        Message::Reject(block) => describe_block("reject", block),
        Message::AllowedFast(piece) => json!({"type": "allowed_fast", "piece": piece}),
        Message::Extended { id, .. } => json!({"type": "extended", "id": id, "payload": hex(payload)}),
        _ => json!({"type": "unknown"}),
    }
}
