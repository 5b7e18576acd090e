//! A shim around rqbit's message codec. The library has no state of a connection, and none of BEP 6.

use std::error::Error;
use std::io::stdin;

use data_encoding::HEXLOWER;
use librqbit_core::hash_id::Id20;
use librqbit_peer_protocol::MessageDeserializeError::NotEnoughData;
use librqbit_peer_protocol::extended::ut_metadata::{UtMetadata, UtMetadataData};
use librqbit_peer_protocol::extended::{ExtendedMessage, PeerExtendedMessageIds};
use librqbit_peer_protocol::{
    DoubleBufHelper, Handshake, MAX_MSG_LEN, MY_EXTENDED_UT_METADATA, Message, Piece, Request,
};
use serde_json::{Value, json};

/// The fields of an `ok` answer, or the library's reason to refuse.
type Answer<T = Value> = Result<T, Box<dyn Error>>;

fn main() -> Answer<()> {
    for line in stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let operation = match request["op"].as_str().unwrap_or_default() {
            "bt.handshake.decode" => decode_handshake,
            "bt.handshake.encode" => encode_handshake,
            "bt.wire.decode" => decode,
            "bt.wire.encode" => encode,
            "bt.extension.decode" => decode_extension,
            "bt.metadata.decode" => decode_metadata,
            "bt.metadata.encode" => encode_metadata,
            _ => |_: &Value| Ok(json!({"status": "unsupported"})),
        };
        let mut answer =
            operation(&request["input"]).unwrap_or_else(|it| json!({"status": "refused", "reason": it.to_string()}));
        answer["seq"] = request["seq"].clone();
        answer["status"] = answer["status"].as_str().unwrap_or("ok").into();
        println!("{answer}");
    }
    Ok(())
}

fn decode_handshake(input: &Value) -> Answer {
    let handshake = match Handshake::deserialize(&chunks(input).concat()) {
        Err(NotEnoughData(..)) => return Ok(json!({"handshake": null})),
        other => other?.0,
    };
    let [info_hash, peer_id] = [handshake.info_hash, handshake.peer_id].map(|id| id.as_string());
    Ok(json!({"handshake": {"extended": handshake.supports_extended(), "info_hash": info_hash, "peer_id": peer_id}}))
}

fn encode_handshake(input: &Value) -> Answer {
    let [info_hash, peer_id] = ["info_hash", "peer_id"].map(|key| Id20::from_bytes(&bytes(&input[key])));
    let (mut handshake, mut out) = (Handshake::new(info_hash?, peer_id?), [0; 68]);
    handshake.reserved *= u64::from(input["extended"] == true);
    let length = handshake.serialize_unchecked_len(&mut out);
    Ok(json!({"bytes": HEXLOWER.encode(&out[..length])}))
}

fn decode(input: &Value) -> Answer {
    let (mut buffer, mut messages) = (Vec::new(), Vec::new());
    for chunk in chunks(input) {
        buffer.extend(chunk);
        loop {
            let (message, length) = match Message::deserialize(&buffer, &[]) {
                Err(NotEnoughData(..)) => break,
                other => other?,
            };
            messages.push(describe(message)?);
            buffer.drain(..length);
        }
    }
    Ok(json!({"messages": messages}))
}

fn describe(message: Message<'_>) -> Answer {
    let block = |kind, it: Request| json!({"type": kind, "piece": it.index, "begin": it.begin, "length": it.length});
    Ok(match message {
        Message::KeepAlive => json!({"type": "keep_alive"}),
        Message::Choke => json!({"type": "choke"}),
        Message::Unchoke => json!({"type": "unchoke"}),
        Message::Interested => json!({"type": "interested"}),
        Message::NotInterested => json!({"type": "not_interested"}),
        Message::Have(piece) => json!({"type": "have", "piece": piece}),
        Message::Bitfield(bits) => json!({"type": "bitfield", "bits": HEXLOWER.encode(bits.0)}),
        Message::Request(request) => block("request", request),
        Message::Cancel(request) => block("cancel", request),
        Message::Piece(it) => {
            json!({"type": "piece", "piece": it.index, "begin": it.begin, "data": HEXLOWER.encode(it.data().0)})
        }
        // The library keeps the payload only in parsed form.
        Message::Extended(_) => {
            let bytes = serialize(message)?;
            json!({"type": "extended", "id": bytes[5], "payload": HEXLOWER.encode(&bytes[6..])})
        }
    })
}

fn encode(input: &Value) -> Answer {
    let it = &input["message"];
    let tail = ["bits", "data", "payload"].map(|key| bytes(&it[key])).concat();
    let [piece, begin, length, id] = ["piece", "begin", "length", "id"].map(|key| number(&it[key]));
    let message = match it["type"].as_str().unwrap_or_default() {
        "keep_alive" => Message::KeepAlive,
        "choke" => Message::Choke,
        "unchoke" => Message::Unchoke,
        "interested" => Message::Interested,
        "not_interested" => Message::NotInterested,
        "have" => Message::Have(piece),
        "bitfield" => Message::Bitfield(tail[..].into()),
        "request" => Message::Request(Request::new(piece, begin, length)),
        "cancel" => Message::Cancel(Request::new(piece, begin, length)),
        "piece" => Message::Piece(Piece::from_data(piece, begin, &tail)),
        "extended" => Message::Extended(ExtendedMessage::Dyn(
            id as u8,
            librqbit_bencode::dyn_from_bytes(&tail).map_err(|it| it.into_kind())?,
        )),
        _ => return Ok(json!({"status": "unsupported"})),
    };
    Ok(json!({"bytes": HEXLOWER.encode(&serialize(message)?)}))
}

fn decode_extension(input: &Value) -> Answer {
    let payload = bytes(&input["bytes"]);
    let ExtendedMessage::Handshake(it) = ExtendedMessage::deserialize(DoubleBufHelper::new(&[0], &payload))? else {
        return Err("not a handshake".into());
    };
    Ok(json!({"ut_metadata": it.m.ut_metadata, "metadata_size": it.metadata_size, "reqq": it.reqq}))
}

fn decode_metadata(input: &Value) -> Answer {
    let payload = [vec![MY_EXTENDED_UT_METADATA], bytes(&input["bytes"])].concat();
    let message = match ExtendedMessage::deserialize(DoubleBufHelper::new(&payload, &[]))? {
        ExtendedMessage::UtMetadata(UtMetadata::Request(piece)) => json!({"type": "request", "piece": piece}),
        ExtendedMessage::UtMetadata(UtMetadata::Reject(piece)) => json!({"type": "reject", "piece": piece}),
        ExtendedMessage::UtMetadata(UtMetadata::Data(it)) => {
            let mut data = vec![0; it.len()];
            it.copy_to_slice(&mut data);
            // The size has no getter.
            let shown = format!("{it:?}");
            let size: u32 =
                shown.split("total_size: ").nth(1).and_then(|it| it.split(',').next()).unwrap_or("").parse()?;
            json!({"type": "data", "piece": it.piece(), "total_size": size, "data": HEXLOWER.encode(&data)})
        }
        _ => Value::Null,
    };
    Ok(json!({"message": message}))
}

fn encode_metadata(input: &Value) -> Answer {
    let it = &input["message"];
    let (piece, data) = (number(&it["piece"]), bytes(&it["data"]));
    let message = match it["type"].as_str() {
        Some("request") => UtMetadata::Request(piece),
        Some("reject") => UtMetadata::Reject(piece),
        _ => UtMetadata::Data(UtMetadataData::from_bytes(piece, number(&it["total_size"]), data[..].into())),
    };
    Ok(json!({"bytes": HEXLOWER.encode(&serialize(Message::Extended(ExtendedMessage::UtMetadata(message)))?[6..])}))
}

fn serialize(message: Message<'_>) -> Answer<Vec<u8>> {
    let mut out = vec![0; MAX_MSG_LEN];
    let length = message.serialize(&mut out, &PeerExtendedMessageIds::my)?;
    Ok(out[..length].into())
}

fn chunks(input: &Value) -> Vec<Vec<u8>> {
    input["chunks"].as_array().into_iter().flatten().map(bytes).collect()
}

fn bytes(text: &Value) -> Vec<u8> {
    HEXLOWER.decode(text.as_str().unwrap_or_default().as_bytes()).expect("the runner sends hex")
}

fn number(value: &Value) -> u32 {
    value.as_u64().unwrap_or(0) as u32
}
