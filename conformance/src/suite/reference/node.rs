//! A whole node, seen from a member at the far end of its link or of its multicast.

use std::net::SocketAddr;
use std::time::Duration;

use lanfirst_core::announce::{Announcement, Kind, MAX_SIZE, Validator};
use lanfirst_core::bt::{self, Decoder};
use lanfirst_core::link::{Ciphers, Connection, Frame, Frames, Hello, Identity, Received, Terms};
use lanfirst_core::node::{Action, Config, ConnId, Content, Interface, Limits, Listener, Node, Transmit};
use lanfirst_core::{GroupKeys, Instant};
use serde_json::{Value, json};

use super::{Answer, Input, Stop, bad, frames, refuse, rpc};

const BUFFER: usize = Limits::SMALLEST.buffer_size();
const OWN_ADDRESS: [u8; 4] = [192, 0, 2, 1];

pub(super) fn trace(input: Input<'_>) -> Answer {
    let mut pair = Pair::new(input)?;
    let mut answers = Vec::new();
    for (index, step) in input.list("steps")?.enumerate() {
        pair.now = Instant::from_millis(step.get("at")?);
        pair.node.handle_timeout(pair.now);
        let frames = pair.frames_of(step)?;
        pair.send(&frames)?;
        answers.push(pair.receive()?);
        if std::iter::from_fn(|| pair.node.poll_action()).any(|action| action == Action::Close { conn: pair.conn }) {
            return Err(Stop::Refused(json!({"step": index})));
        }
    }
    Ok(json!({"answers": answers}))
}

pub(super) fn answer(input: Input<'_>) -> Answer {
    let (mut node, groups) = member(input, [1; 32])?;
    node.set_interfaces(Instant::ZERO, &[Interface { index: 1, address: OWN_ADDRESS.into() }]);
    let own_nonce = std::iter::from_fn(|| node.poll_action()).find_map(|action| {
        let Action::Multicast { datagram, .. } = action else { return None };
        Some(Validator::<1>::default().check(Instant::ZERO, 17500, &datagram, &groups).ok()?.announcement.nonce)
    });
    let own_nonce = own_nonce.ok_or_else(|| refuse("it did not announce itself"))?;
    let kind = match input.text("type")? {
        "beckon" => Kind::Beckon { target: if input.get("for_us")? { own_nonce } else { !own_nonce } },
        _ => Kind::Seek,
    };
    let announcement =
        Announcement { kind, message_id: 1, nonce: 2, port: input.get("port")?, round: input.get("round")? };
    let (keys, mut buffer) = (GroupKeys::new(&input.array("secret")?), [0; MAX_SIZE]);
    let from = SocketAddr::new(input.get("source")?, input.get("source_port")?);
    node.handle_datagram(Instant::ZERO, from, announcement.encode([&keys], &mut buffer));
    let dial = |action| if let Action::Dial { address, .. } = action { Some(address.to_string()) } else { None };
    Ok(json!({"dials": std::iter::from_fn(|| node.poll_action()).filter_map(dial).collect::<Vec<_>>()}))
}

pub(super) fn duplicate(input: Input<'_>) -> Answer {
    // Terms come only from a handshake, and the rest of them plays no part.
    let keys = GroupKeys::new(&[0; 32]);
    let mut dialler = initiator([1; 32], &keys, 1);
    let mut listener = Connection::responder(&Identity::new([2; 32]), Hello::new(1, 1), [3; 32], Ciphers::PORTABLE);
    listener.handle_bytes(&mut dialler.poll_handshake().unwrap_or_default(), [(0, &keys)]).map_err(refuse)?;
    dialler.handle_bytes(&mut listener.poll_handshake().unwrap_or_default(), [(0, &keys)]).map_err(refuse)?;
    let terms = |link: Input<'_>| -> Answer<Terms> {
        let mut terms = *dialler.terms().ok_or_else(|| refuse("no handshake"))?;
        terms.hello.nonce = link.token("nonce")?;
        terms.hash = link.array("handshake_hash")?;
        Ok(terms)
    };
    let (older, newer) = (terms(input.field("older"))?, terms(input.field("newer"))?);
    Ok(
        json!({"kept": if older.outlasts(&newer, Duration::from_millis(input.get("apart")?)) { "older" } else { "newer" }}),
    )
}

fn member(input: Input<'_>, key: [u8; 32]) -> Answer<(Node, Vec<GroupKeys>)> {
    let (mut node, groups) =
        (Node::new(Instant::ZERO, Identity::new(key), Config::default(), [0; 32]), input.groups()?);
    groups.iter().try_for_each(|keys| node.join(Instant::ZERO, keys.clone()).map(drop)).map_err(refuse)?;
    Ok((node, groups))
}

fn initiator(key: [u8; 32], keys: &GroupKeys, port: u16) -> Connection {
    Connection::initiator(&Identity::new(key), keys, Hello::new(1, port), [4; 32], Ciphers::PORTABLE)
}

/// The node, and the far end that has dialled it. That end sends and proves only what the steps say.
struct Pair {
    node: Node,
    conn: ConnId,
    far_end: Connection,
    decoder: Decoder,
    now: Instant,
}

impl Pair {
    fn new(input: Input<'_>) -> Answer<Self> {
        let (mut node, groups) = member(input, input.array("key")?)?;
        let (now, peer) = (Instant::ZERO, input.field("peer"));
        for held in input.list("holds")? {
            let group = groups.get(held.get::<usize>("group")?).ok_or_else(|| bad("group"))?.fingerprint();
            let content =
                Content::file(held.id("content")?, held.get("length")?, held.byte_strings("hashes")?.concat());
            node.share(now, content.ok_or_else(|| bad("hashes"))?, Some(group), None).map_err(refuse)?;
        }
        let (local, remote) = ((OWN_ADDRESS, 17500).into(), (peer.array::<4>("address")?, 40000).into());
        let conn = node.handle_accept(now, Listener::Link, local, remote).ok_or_else(|| bad("secrets"))?;
        let far_end = initiator(peer.array("key")?, &groups[0], peer.get("port")?);
        let mut pair = Self { node, conn, far_end, decoder: Decoder::default(), now };
        while let Some(mut message) = pair.far_end.poll_handshake() {
            pair.node.handle_stream(now, conn, &mut message, |_, _| {});
            pair.receive()?;
        }
        Ok(pair)
    }

    fn frames_of(&self, step: Input<'_>) -> Answer<Vec<u8>> {
        let encode = |frame: Frame<'_>| {
            let mut buffer = [0; BUFFER];
            frame.encode(&mut buffer).map(|length| buffer[..length].to_vec()).ok_or_else(|| bad("do"))
        };
        match step.text("do")? {
            "send" => frames::bytes_of(step.field("frame")),
            "ask" => encode(Frame::Rpc { group: step.get("group")?, message: &rpc::bytes_of(step.field("message"))? }),
            "prove" => {
                let terms = self.far_end.terms().ok_or_else(|| refuse("no handshake"))?;
                let proof = GroupKeys::new(&step.array("secret")?).proof(&terms.hash, terms.role);
                encode(Frame::Proof { group: step.get("group")?, proof })
            }
            "request" => {
                let (block, mut bytes) = (bt::Block { piece: step.get("piece")?, begin: 0, length: 1 }, Vec::new());
                for message in [bt::Message::HaveNone, bt::Message::Interested, bt::Message::Request(block)] {
                    message.encode(|part| bytes.extend(part));
                }
                encode(Frame::Data { channel: step.get("channel")?, bytes: &bytes })
            }
            _ => Err(bad("do")),
        }
    }

    fn send(&mut self, frames: &[u8]) -> Answer<()> {
        let mut buffer = [0; BUFFER];
        let length = self.far_end.start_record(&mut buffer, []).map_or(0, |mut record| record.push_encoded(frames));
        let length = self.far_end.seal(&mut buffer, length).map_err(refuse)?;
        self.node.handle_stream(self.now, self.conn, &mut buffer[..length], |_, _| {});
        Ok(())
    }

    fn receive(&mut self) -> Answer<Vec<Value>> {
        let (mut buffer, mut answers) = ([0; BUFFER], Vec::new());
        while let Some(transmit) = self.node.poll_transmit(self.now, self.conn, &mut buffer) {
            let length = match transmit {
                Transmit::Bytes(length) => length,
                Transmit::Read(read) => self.node.handle_read(self.now, read, &mut buffer, true),
            };
            if let (_, Received::Record(frames)) =
                self.far_end.handle_bytes(&mut buffer[..length], []).map_err(refuse)?
            {
                answers.extend(self.answers_among(frames)?);
            }
        }
        Ok(answers)
    }

    /// Leaves out the node's proofs and its own requests, and all of the peer wire but blocks.
    fn answers_among(&mut self, frames: Frames<'_>) -> Answer<Vec<Value>> {
        let mut answers = Vec::new();
        for frame in frames {
            match frame.map_err(refuse)? {
                Frame::Proof { .. } => {}
                Frame::Rpc { message: message @ [0x80..=0xff, ..], .. } => answers.push(rpc::describe(message)?),
                Frame::Rpc { .. } => {}
                Frame::Data { mut bytes, .. } => {
                    while let Some(message) = self.decoder.decode(&mut bytes).map_err(refuse)? {
                        if let bt::Message::Piece { piece, .. } = message {
                            answers.push(json!({"type": "piece", "piece": piece}));
                        }
                    }
                }
                other => answers.extend(frames::describe(other)),
            }
        }
        Ok(answers)
    }
}
