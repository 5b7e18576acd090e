use lanfirst_core::link::{Claim, Frame, Frames, MAX_RECORD};
use serde_json::{Value, json};

use super::{Answer, Input, bad, hex, refuse};

pub(super) fn decode(input: Input<'_>) -> Answer {
    let plaintext = input.bytes("bytes")?;
    let frames = Frames::new(&plaintext).collect::<Result<Vec<_>, _>>().map_err(refuse)?;
    Ok(json!({"frames": frames.into_iter().filter_map(describe).collect::<Vec<_>>()}))
}

pub(super) fn encode(input: Input<'_>) -> Answer {
    Ok(json!({"bytes": hex(&bytes_of(input.field("frame"))?)}))
}

pub(super) fn outranks(input: Input<'_>) -> Answer {
    Ok(json!({"better": claim(input.field("claim"))?.outranks(&claim(input.field("other"))?, input.id("content")?)}))
}

pub(super) fn seniority(input: Input<'_>) -> Answer {
    Ok(json!({"seniority": Claim::seniority_after(input.get("fetched")?)}))
}

pub(super) fn bytes_of(f: Input<'_>) -> Answer<Vec<u8>> {
    let tail =
        ["message", "bytes", "payload", "card"].into_iter().find_map(|key| f.bytes(key).ok()).unwrap_or_default();
    let frame = match f.text("type")? {
        "proof" => Frame::Proof { group: f.get("group")?, proof: f.array("proof")? },
        "rpc" => Frame::Rpc { group: f.get("group")?, message: &tail },
        "inquiry" => Frame::Inquiry { group: f.get("group")?, message: &tail },
        "card" => Frame::Card { group: f.get("group")?, card: &tail },
        "open" => Frame::Open {
            channel: f.get("channel")?,
            group: f.get("group")?,
            content: f.id("content")?,
            length: f.get("length")?,
            piece_length: f.get("piece_length")?,
        },
        "accept" => {
            Frame::Accept { channel: f.get("channel")?, length: f.get("length")?, piece_length: f.get("piece_length")? }
        }
        "close" => Frame::Close { channel: f.get("channel")? },
        "data" => Frame::Data { channel: f.get("channel")?, bytes: &tail },
        "vouch" => Frame::Vouch { channel: f.get("channel")?, piece: f.get("piece")?, hash: f.array("hash")? },
        "bad_piece" => Frame::BadPiece { channel: f.get("channel")?, piece: f.get("piece")? },
        "claim" => Frame::Claim { channel: f.get("channel")?, claim: claim(f)? },
        "goodbye" => Frame::Goodbye { leaving: f.get("leaving")? },
        "custom" => Frame::Custom { kind: f.get("kind")?, group: f.get("group")?, payload: &tail },
        _ => return Err(bad("type")),
    };
    let mut buffer = vec![0; MAX_RECORD];
    let length = frame.encode(&mut buffer).ok_or_else(|| refuse("no room"))?;
    Ok(buffer[..length].into())
}

fn claim(f: Input<'_>) -> Answer<Claim> {
    let (beat, seniority, capped, rate) = (f.get("beat")?, f.get("seniority")?, f.get("capped")?, f.get("rate")?);
    Ok(Claim { node: f.id("node")?, beat, seniority, capped, rate })
}

pub(super) fn describe(frame: Frame<'_>) -> Option<Value> {
    Some(match frame {
        Frame::Proof { group, proof } => json!({"type": "proof", "group": group, "proof": hex(&proof)}),
        Frame::Rpc { group, message } => json!({"type": "rpc", "group": group, "message": hex(message)}),
        Frame::Inquiry { group, message } => json!({"type": "inquiry", "group": group, "message": hex(message)}),
        Frame::Card { group, card } => json!({"type": "card", "group": group, "card": hex(card)}),
        Frame::Open { channel, group, content, length, piece_length } => json!({
            "type": "open", "channel": channel, "group": group, "content": hex(&content.0),
            "length": length, "piece_length": piece_length,
        }),
        Frame::Accept { channel, length, piece_length } => {
            json!({"type": "accept", "channel": channel, "length": length, "piece_length": piece_length})
        }
        Frame::Close { channel } => json!({"type": "close", "channel": channel}),
        Frame::Data { channel, bytes } => json!({"type": "data", "channel": channel, "bytes": hex(bytes)}),
        Frame::Vouch { channel, piece, hash } => {
            json!({"type": "vouch", "channel": channel, "piece": piece, "hash": hex(&hash)})
        }
        Frame::BadPiece { channel, piece } => json!({"type": "bad_piece", "channel": channel, "piece": piece}),
        Frame::Claim { channel, claim } => json!({
            "type": "claim", "channel": channel, "node": hex(&claim.node.0), "beat": claim.beat,
            "seniority": claim.seniority, "capped": claim.capped, "rate": claim.rate,
        }),
        Frame::Goodbye { leaving } => json!({"type": "goodbye", "leaving": leaving}),
        Frame::Custom { kind, group, payload } => {
            json!({"type": "custom", "kind": kind, "group": group, "payload": hex(payload)})
        }
        _ => return None,
    })
}
