use std::collections::BTreeSet;

use lanfirst_core::bt::{
    AllowedFast, Block, Decoder, FastCheck, FastSeed, Handshake, Message, Part, Peer, PeerConfig, PeerEvent, Violation,
};
use lanfirst_core::{Id, Layout};
use serde_json::{Value, json};

use super::wire::{block, describe, describe_block, message_bytes};
use super::{Answer, Input, Stop, bad, refuse};

/// Blocks reach the core in parts, as they do from a socket.
const SEGMENT: usize = 1460;

type Machine = Peer<64, 64>;

pub(super) fn allowed_fast(input: Input<'_>) -> Answer {
    let set = AllowedFast::new(receiver(input)?, &input.id("info_hash")?, input.get("pieces")?, input.get("k")?);
    Ok(json!({"set": set.pieces()}))
}

pub(super) fn offers(input: Input<'_>) -> Answer {
    let check = match input.get::<Option<String>>("policy")?.as_deref() {
        Some("off") => FastCheck::Off,
        Some("lenient") | None => FastCheck::Lenient,
        Some("strict") => FastCheck::Strict,
        Some(_) => return Err(bad("policy")),
    };
    let (own, info_hash, pieces) = (receiver(input)?, input.id("info_hash")?, input.get::<u32>("pieces")?);
    let layout = Layout::new(pieces.into(), 1).map_err(|_| bad("pieces"))?;
    let mut peer = Machine::new(PeerConfig::new(true, Some(layout)), &[], |_| {});
    let offers = input.get::<Vec<u32>>("offers")?.into_iter().map(Message::AllowedFast);
    for message in [Message::HaveAll].into_iter().chain(offers) {
        peer.handle_message(message, |_| false, |_| {}).map_err(refuse)?;
        peer.retain_allowed(|piece| check.accepts(own, &info_hash, pieces, piece));
    }
    Ok(json!({"kept": peer.allowed()}))
}

pub(super) fn trace(input: Input<'_>) -> Answer {
    let mut trace = Trace::start(input)?;
    for (index, step) in input.list("steps")?.enumerate() {
        if let Err(violation) = trace.step(step)? {
            return Err(Stop::Refused(json!({"reason": violation.to_string(), "step": index})));
        }
    }
    Ok(json!({
        "sent": trace.sent,
        "pending": trace.peer.requests().map(|block| describe_block("request", block)).collect::<Vec<_>>(),
        "received": trace.received.into_iter().map(|block| describe_block("piece", block)).collect::<Vec<_>>(),
        "peer_has": trace.peer_has,
    }))
}

fn receiver(input: Input<'_>) -> Answer<FastSeed> {
    Ok(if input.has("ip") {
        FastSeed::of_ip(input.get("ip")?)
    } else if input.has("node") {
        FastSeed::of_node(&input.id("node")?)
    } else {
        FastSeed::of_destination_hash(&input.array("destination_hash")?)
    })
}

struct Trace {
    peer: Machine,
    decoder: Decoder,
    layout: Layout,
    have: BTreeSet<u32>,
    sent: Vec<Value>,
    received: Vec<Block>,
    peer_has: BTreeSet<u32>,
}

impl Trace {
    fn start(input: Input<'_>) -> Answer<Self> {
        let mut theirs =
            Handshake { fast: false, extended: false, info_hash: Id::default(), peer_id: [0; 20] }.encode();
        theirs[20..28].copy_from_slice(&input.array::<8>("peer_reserved")?);
        let fast = input.get("fast")? && Handshake::decode(&theirs).map_err(refuse)?.is_some_and(|theirs| theirs.fast);
        let layout = Layout::new(input.get("length")?, input.get("piece_length")?).map_err(|_| bad("length"))?;
        let have: BTreeSet<u32> = input.get("have")?;
        let byte = |index: u32| (0..8).fold(0, |bits, bit| bits << 1 | u8::from(have.contains(&(index * 8 + bit))));
        let bitfield: Vec<u8> = (0..layout.pieces().div_ceil(8)).map(byte).collect();
        let mut config = PeerConfig::new(fast, input.get::<bool>("metadata")?.then_some(layout));
        config.late_bitfields = input.get::<Option<bool>>("late_bitfields")? == Some(true);
        let mut sent = Vec::new();
        let peer = Machine::new(config, &bitfield, record(&mut sent));
        Ok(Self { peer, decoder: Decoder::default(), layout, have, sent, received: vec![], peer_has: BTreeSet::new() })
    }

    fn step(&mut self, step: Input<'_>) -> Answer<Result<(), Violation>> {
        match step.text("do")? {
            "receive" => {
                return Ok(heard(step.field("message"))?.chunks(SEGMENT).try_for_each(|bytes| self.receive(bytes)));
            }
            "metadata" => self.peer.set_layout(self.layout),
            "choke" => self.peer.set_choking(true, record(&mut self.sent)),
            "unchoke" => self.peer.set_choking(false, record(&mut self.sent)),
            "offer" => self.peer.offer(step.get("piece")?, record(&mut self.sent)),
            "suggest" => self.peer.suggest(step.get("piece")?, record(&mut self.sent)),
            "request" => _ = self.peer.request(block(step)?, record(&mut self.sent)),
            "cancel" => {
                let unwanted = block(step)?;
                self.peer.cancel(|block| block == unwanted, record(&mut self.sent));
            }
            "serve" => {
                self.sent.extend(std::iter::from_fn(|| self.peer.poll_upload()).map(|up| describe_block("piece", up)));
            }
            _ => return Err(bad("do")),
        }
        Ok(Ok(()))
    }

    fn receive(&mut self, mut bytes: &[u8]) -> Result<(), Violation> {
        while let Some(message) = self.decoder.decode(&mut bytes)? {
            match self.peer.handle_message(message, |piece| self.have.contains(&piece), record(&mut self.sent))? {
                Some(PeerEvent::Has(piece)) => _ = self.peer_has.insert(piece),
                Some(PeerEvent::HasAll) => self.peer_has.extend(0..self.layout.pieces()),
                Some(PeerEvent::HasBits(part)) => {
                    let bits = part.bytes.iter().flat_map(|byte| (0..8).map(move |bit| byte << bit & 0x80 != 0));
                    self.peer_has.extend((part.offset * 8..).zip(bits).filter_map(|(piece, set)| set.then_some(piece)));
                }
                Some(PeerEvent::Data { block, data }) if data.is_last() => self.received.push(block),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Only a trace spells out a message of an unknown ID.
fn heard(message: Input<'_>) -> Answer<Vec<u8>> {
    if message.text("type")? != "unknown" {
        return message_bytes(message);
    }
    let (id, payload, mut bytes) = (message.get("id")?, message.bytes("payload")?, Vec::new());
    Message::Unknown { id, payload: Part::whole(&payload) }.encode(|more| bytes.extend_from_slice(more));
    Ok(bytes)
}

fn record(sent: &mut Vec<Value>) -> impl FnMut(Message<'_>) {
    |message| sent.push(describe(&message, message.part().map_or(&[], |part| part.bytes)))
}
