//! A whole node, seen from a member at the far end of its link or of its multicast.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use lanfirst_core::announce::{Announcement, Kind, MAX_SIZE, Validator};
use lanfirst_core::bt::{self, Decoder};
use lanfirst_core::link::{Ciphers, Connection, Frame, Frames, Hello, Identity, Received, Role, Terms};
use lanfirst_core::node::{Action, Config, ConnId, Content, Event, Interface, Limits, Listener, Node, Transmit};
use lanfirst_core::{GroupKeys, Instant};
use serde_json::{Value, json};

use super::{Answer, Input, Stop, bad, frames, hex, refuse, rpc};

const BUFFER: usize = Limits::SMALLEST.buffer_size();
const OWN_ADDRESS: [u8; 4] = [192, 0, 2, 1];
const OWN_IPV6_ADDRESS: [u16; 8] = [0x2001, 0xdb8, 0, 0, 0, 0, 0, 1];

pub(super) fn trace(input: Input<'_>) -> Answer {
    let (mut node, groups) = member(input, input.array("key")?)?;
    for held in input.list("holds")? {
        let group = groups.get(held.get::<usize>("group")?).ok_or_else(|| bad("group"))?.fingerprint();
        let content = Content::file(held.id("content")?, held.get("length")?, held.byte_strings("hashes")?.concat());
        node.share(Instant::ZERO, content.ok_or_else(|| bad("hashes"))?, Some(group), None).map_err(refuse)?;
    }
    let peers = [input.field("peer")].into_iter().chain(input.list("others").into_iter().flatten());
    let mut ends = peers.map(|peer| FarEnd::dial(&mut node, &groups, peer)).collect::<Answer<Vec<_>>>()?;
    let (conn, proofs) = (ends[0].conn, ends[0].proofs.iter().map(|(_, index)| *index).collect::<Value>());
    let (mut answers, mut delivered) = (Vec::new(), Vec::new());
    for (index, step) in input.list("steps")?.enumerate() {
        let (now, from) = (Instant::from_millis(step.get("at")?), step.get::<Option<usize>>("from")?);
        let end = ends.get_mut(from.map_or(0, |other| other + 1)).ok_or_else(|| bad("from"))?;
        node.handle_timeout(now);
        end.send(&mut node, now, &end.frames_of(step)?)?;
        answers.push(end.receive(&mut node, now)?);
        delivered.extend(std::iter::from_fn(|| node.poll_event()).filter_map(delivery));
        if std::iter::from_fn(|| node.poll_action()).any(|action| action == Action::Close { conn }) {
            return Err(Stop::Refused(json!({"step": index})));
        }
    }
    Ok(json!({"proofs": proofs, "answers": answers, "delivered": delivered}))
}

fn delivery(event: Event) -> Option<Value> {
    Some(match event {
        Event::Message { kind, payload, .. } => json!({"type": "custom", "kind": kind, "payload": hex(&payload)}),
        Event::Card { card, .. } => json!({"type": "card", "machine": hex(&card.machine.0)}),
        Event::CardWanted { .. } => json!({"type": "card_wanted"}),
        _ => return None,
    })
}

pub(super) fn answer(input: Input<'_>) -> Answer {
    let ((mut node, groups), source) = (member(input, [1; 32])?, input.get::<IpAddr>("source")?);
    let address = if source.is_ipv4() { OWN_ADDRESS.into() } else { OWN_IPV6_ADDRESS.into() };
    node.set_interfaces(Instant::ZERO, &[Interface { index: 1, address }]);
    let own_nonce = std::iter::from_fn(|| node.poll_action()).find_map(|action| {
        let Action::Multicast { datagram, .. } = action else { return None };
        Some(Validator::<1>::default().check(Instant::ZERO, 17500, &datagram, &groups).ok()?.announcement.nonce)
    });
    let own_nonce = own_nonce.ok_or_else(|| refuse("it did not announce itself"))?;
    let kind = match input.text("type")? {
        "beckon" => Kind::Beckon { target: if input.get("for_us")? { own_nonce } else { !own_nonce } },
        "rejoin" => Kind::Rejoin,
        _ => Kind::Seek,
    };
    let announcement =
        Announcement { kind, message_id: 1, nonce: 2, port: input.get("port")?, round: input.get("round")? };
    let (keys, mut buffer) = (GroupKeys::new(&input.array("secret")?), [0; MAX_SIZE]);
    let from = SocketAddr::new(source, input.get("source_port")?);
    node.handle_datagram(Instant::ZERO, from, announcement.encode([&keys], &mut buffer));
    if input.has("wait") {
        node.handle_timeout(Instant::from_millis(input.get("wait")?));
    }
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

/// A member that has dialled the node. It sends and proves only what the steps say.
struct FarEnd<'a> {
    conn: ConnId,
    connection: Connection,
    decoder: Decoder,
    groups: &'a [GroupKeys],
    /// The node's proofs: its number for each group, and which of `groups` that is.
    proofs: Vec<(u8, Option<usize>)>,
}

impl<'a> FarEnd<'a> {
    fn dial(node: &mut Node, groups: &'a [GroupKeys], peer: Input<'_>) -> Answer<Self> {
        let (local, remote) = ((OWN_ADDRESS, 17500).into(), (peer.array::<4>("address")?, 40000).into());
        let conn = node.handle_accept(Instant::ZERO, Listener::Link, local, remote).ok_or_else(|| bad("secrets"))?;
        let connection = initiator(peer.array("key")?, &groups[0], peer.get("port")?);
        let mut end = Self { conn, connection, decoder: Decoder::default(), groups, proofs: Vec::new() };
        while let Some(mut message) = end.connection.poll_handshake() {
            node.handle_stream(Instant::ZERO, conn, &mut message, |_, _| {});
            end.receive(node, Instant::ZERO)?;
        }
        Ok(end)
    }

    fn terms(&self) -> Answer<&Terms> {
        self.connection.terms().ok_or_else(|| refuse("no handshake"))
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
                let terms = self.terms()?;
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

    fn send(&mut self, node: &mut Node, now: Instant, frames: &[u8]) -> Answer<()> {
        let mut buffer = [0; BUFFER];
        let length = self.connection.start_record(&mut buffer, []).map_or(0, |mut record| record.push_encoded(frames));
        let length = self.connection.seal(&mut buffer, length).map_err(refuse)?;
        node.handle_stream(now, self.conn, &mut buffer[..length], |_, _| {});
        Ok(())
    }

    fn receive(&mut self, node: &mut Node, now: Instant) -> Answer<Vec<Value>> {
        let (mut buffer, mut answers) = ([0; BUFFER], Vec::new());
        while let Some(transmit) = node.poll_transmit(now, self.conn, &mut buffer) {
            let length = match transmit {
                Transmit::Bytes(length) => length,
                Transmit::Read(read) => node.handle_read(now, read, &mut buffer, true),
            };
            if let (_, Received::Record(frames)) =
                self.connection.handle_bytes(&mut buffer[..length], []).map_err(refuse)?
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
                Frame::Proof { group, proof } => {
                    let hash = self.terms()?.hash;
                    let index = self.groups.iter().position(|keys| keys.verify_proof(&hash, Role::Responder, &proof));
                    self.proofs.push((group, index));
                }
                Frame::Inquiry { group, message } => {
                    let index = self.proofs.iter().find(|(number, _)| *number == group).and_then(|(_, index)| *index);
                    answers.push(json!({"type": "inquiry", "group": index, "message": hex(message)}));
                }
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
