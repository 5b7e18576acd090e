//! One member against a peer that has the group's secret and keeps no other rule. How members get on
//! with each other and with nodes is shown in the simulator.

use core::time::Duration;
use std::vec::Vec;
use std::{format, vec};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sha1::{Digest, Sha1};

use super::*;
use crate::bt::{Block, Message, Part};
use crate::link::{self, Frame};
use crate::torrent::InfoBuilder;

const PIECE: usize = 512;
const PIECES: u32 = 4;
const SECRET: [u8; 32] = [7; 32];

struct Ram {
    metadata: Vec<u8>,
    content: Vec<u8>,
}

impl Storage for Ram {
    fn geometry(&self) -> Geometry {
        Geometry { capacity: self.content.len() as u64, sector: 256, word: 4 }
    }

    fn metadata(&self) -> &[u8] {
        &self.metadata
    }

    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> Result<(), StorageError> {
        buffer.copy_from_slice(&self.content[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn erase(&mut self, area: Area, offset: u64) -> Result<(), StorageError> {
        self.write(area, offset, &[0xff; 256])
    }

    fn write(&mut self, area: Area, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        let area = if area == Area::Metadata { &mut self.metadata } else { &mut self.content };
        area[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}

fn file() -> Vec<u8> {
    (0..PIECES as usize * PIECE).map(|place| (place % 251) as u8).collect()
}

fn info() -> Vec<u8> {
    let hashes: Vec<u8> = file().chunks(PIECE).flat_map(Sha1::digest).collect();
    InfoBuilder::new("image", PIECE as u32).single(file().len() as u64, false).finish(&hashes)
}

/// A member, and the far end of its one link, whose channel is open.
struct Pair {
    member: Member<'static, Ram>,
    conn: ConnId,
    far: Connection,
    channel: u32,
    now: Instant,
    is_closed: bool,
}

impl Pair {
    /// The member starts with the metadata and so many pieces, or with nothing.
    fn new(pieces: Option<usize>) -> Self {
        let mut ram = Ram { metadata: vec![0; 256], content: vec![0; file().len()] };
        if let Some(pieces) = pieces {
            ram.metadata[..info().len()].copy_from_slice(&info());
            ram.content[..pieces * PIECE].copy_from_slice(&file()[..pieces * PIECE]);
        }
        let (now, group, id) = (Instant::ZERO, GroupKeys::new(&SECRET), Id(Sha1::digest(info()).into()));
        let far = Connection::initiator(&Identity::new([3; 32]), &group, Hello::new(1, 1), [4; 32], Ciphers::PORTABLE);
        let slots = vec![Slot::EMPTY];
        let mut member = Member::new(Identity::new([1; 32]), group, Config::default(), [2; 32], slots, vec![0], ram);
        member.fetch(now, id);
        (0..=PIECES).for_each(|_| member.handle_timeout(now));
        let conn = member.handle_accept(now, ([10, 0, 0, 2], 1).into()).unwrap();
        let mut pair = Self { member, conn, far, channel: 0, now, is_closed: false };
        while let Some(mut message) = pair.far.poll_handshake() {
            pair.member.handle_stream(now, conn, &mut message);
            pair.drain();
        }
        pair.send(&Frame::Open { channel: 0, group: 0, content: id, length: 0, piece_length: 0 });
        pair.drain();
        pair
    }

    fn send(&mut self, frame: &Frame<'_>) {
        let mut buffer = [0; BUFFER_SIZE];
        let mut record = self.far.start_record(&mut buffer, [(0, &GroupKeys::new(&SECRET))]).unwrap();
        assert!(record.push(frame));
        let length = record.len();
        let length = self.far.seal(&mut buffer, length).unwrap();
        assert_eq!(self.member.handle_stream(self.now, self.conn, &mut buffer[..length]), length);
    }

    fn say(&mut self, message: Message<'_>) {
        let mut bytes = Vec::new();
        message.encode(|more| bytes.extend_from_slice(more));
        self.send(&Frame::Data { channel: self.channel, bytes: &bytes });
    }

    /// Reads all that the member has to send, which must be well formed and come to an end.
    fn drain(&mut self) {
        let (group, mut buffer) = (GroupKeys::new(&SECRET), [0; BUFFER_SIZE]);
        for _ in 0..1000 {
            if let Some(length) = self.member.poll_transmit(self.now, self.conn, &mut buffer) {
                if let (_, Received::Record(mut frames)) =
                    self.far.handle_bytes(&mut buffer[..length], [(0, &group)]).unwrap()
                {
                    while let Some(event) = self.far.poll_event(&mut frames, [(0, &group)]).unwrap() {
                        if let link::Event::Frame(Frame::Accept { channel, .. }) = event {
                            self.channel = channel;
                        }
                    }
                }
            } else if let Some(action) = self.member.poll_action() {
                self.is_closed |= action == Action::Close { conn: self.conn };
            } else {
                return;
            }
        }
        panic!("the member never runs out of things to do");
    }

    fn wait(&mut self, millis: u64) {
        self.now = self.now + Duration::from_millis(millis);
        self.member.handle_timeout(self.now);
    }

    fn offer_everything(&mut self) {
        self.say(Message::HaveAll);
        self.say(Message::Unchoke);
        self.drain();
    }

    fn send_piece(&mut self, piece: u32) {
        self.say(Message::Piece { piece, begin: 0, data: Part::whole(&file()[piece as usize * PIECE..][..PIECE]) });
    }

    fn events(&mut self) -> Vec<Event> {
        core::iter::from_fn(|| self.member.poll_event()).collect()
    }
}

#[test]
fn a_peer_that_keeps_the_rules_delivers() {
    let mut pair = Pair::new(Some(1));
    pair.offer_everything();
    (1..PIECES).for_each(|piece| pair.send_piece(piece));
    assert_eq!(pair.events().last(), Some(&Event::Complete));
    assert!(pair.member.storage().content == file());
}

#[test]
fn a_trickle_of_bytes_does_not_hold_a_piece() {
    let mut pair = Pair::new(Some(0));
    pair.offer_everything();
    let mut bytes = Vec::new();
    Message::Piece { piece: 0, begin: 0, data: Part::whole(&file()[..PIECE]) }.encode(|it| bytes.extend_from_slice(it));
    let closed = bytes.chunks(20).position(|bytes| {
        pair.send(&Frame::Data { channel: 0, bytes });
        pair.wait(1000);
        pair.drain();
        pair.is_closed
    });
    assert_eq!(closed, Some(4));
}

#[test]
fn a_peer_that_asks_and_never_reads_loses_its_link() {
    let mut pair = Pair::new(Some(PIECES as usize));
    pair.say(Message::HaveNone);
    (0..100).for_each(|_| pair.say(Message::Request(Block { piece: 0, begin: 0, length: 1 })));
    pair.drain();
    assert!(pair.is_closed);
}

#[test]
fn metadata_that_is_wrong_or_too_long_is_an_offence() {
    for (size, offence) in [(5, Offence::BadMetadata), (257, Offence::LongMetadata)] {
        let mut pair = Pair::new(None);
        let handshake = format!("d1:md11:ut_metadatai1ee13:metadata_sizei{size}ee");
        pair.say(Message::Extended { id: 0, payload: Part::whole(handshake.as_bytes()) });
        pair.say(Message::Extended { id: 1, payload: Part::whole(b"d8:msg_typei1e5:piecei0e10:total_sizei5ee3:abc") });
        assert_eq!(pair.events().last(), Some(&Event::Banned { peer: Identity::new([3; 32]).id(), offence }));
    }
}

#[derive(Clone, Debug)]
enum Step {
    /// A message with this ID and these fields, and then this payload.
    Message(u8, Vec<u32>, Vec<u8>),
    Extended(u8, Vec<u8>),
    RightPiece(u32),
    /// A frame of this type, which starts with this channel.
    Frame(u8, u32, Vec<u8>),
    Reopen,
    Wait(u64),
    Drain,
    Refetch,
}

fn step() -> impl Strategy<Value = Step> {
    let number = || prop_oneof![4 => 0..5u32, 1 => Just(PIECE as u32), 1 => any::<u32>()];
    let bytes = |most| prop::collection::vec(any::<u8>(), 0..most);
    let message = |ids: &'static [u8], fields, most| {
        (prop::sample::select(ids), prop::collection::vec(number(), fields), bytes(most))
            .prop_map(|(id, fields, payload)| Step::Message(id, fields, payload))
    };
    let metadata = (0..3, number(), prop_oneof![Just(info()), bytes(600)]).prop_map(|(kind, piece, bytes)| {
        let dictionary = format!("d8:msg_typei{kind}e5:piecei{piece}e10:total_sizei{}ee", bytes.len());
        Step::Extended(1, [dictionary.into_bytes(), bytes].concat())
    });
    let handshake = (0..3, prop_oneof![Just(info().len() as u32), number()], number()).prop_map(|(id, size, queue)| {
        Step::Extended(0, format!("d1:md11:ut_metadatai{id}ee13:metadata_sizei{size}e4:reqqi{queue}ee").into())
    });
    prop_oneof![
        4 => message(&[0, 1, 1, 2, 3], 0, 1),
        2 => message(&[4, 13, 17], 1, 1),
        3 => message(&[6, 6, 6, 8, 16], 3, 1),
        1 => message(&[5, 7, 14, 20, 99], 2, 600),
        3 => metadata,
        3 => handshake,
        2 => (0..PIECES).prop_map(Step::RightPiece),
        2 => (1..12u8, number(), bytes(60)).prop_map(|(kind, channel, body)| Step::Frame(kind, channel, body)),
        1 => Just(Step::Reopen),
        2 => (0..4000u64).prop_map(Step::Wait),
        3 => Just(Step::Drain),
        1 => Just(Step::Refetch),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// `Ram` panics at any access out of its bounds.
    #[test]
    fn no_peer_causes_a_panic_or_a_wrong_file(
        pieces in prop::option::of(0..=PIECES as usize),
        is_seed: bool,
        steps in prop::collection::vec(step(), 0..24),
    ) {
        let mut pair = Pair::new(pieces);
        pair.say(if is_seed { Message::HaveAll } else { Message::HaveNone });
        let id = Id(Sha1::digest(info()).into());
        for step in steps {
            match step {
                Step::Message(id, fields, payload) => {
                    let body: Vec<u8> = fields.iter().flat_map(|it| it.to_be_bytes()).chain(payload).collect();
                    pair.say(Message::Unknown { id, payload: Part::whole(&body) });
                }
                Step::Extended(id, payload) => pair.say(Message::Extended { id, payload: Part::whole(&payload) }),
                Step::RightPiece(piece) => pair.send_piece(piece),
                Step::Frame(kind, channel, body) => {
                    pair.send(&Frame::Unknown { kind, body: &[&channel.to_be_bytes()[..], &body].concat() });
                }
                Step::Reopen => {
                    pair.send(&Frame::Close { channel: pair.channel });
                    pair.channel += 2;
                    pair.send(&Frame::Open { channel: pair.channel, group: 0, content: id, length: 0, piece_length: 0 });
                }
                Step::Wait(millis) => pair.wait(millis),
                Step::Drain => pair.drain(),
                Step::Refetch => pair.member.fetch(pair.now, id),
            }
            prop_assert!(!pair.events().contains(&Event::Complete) || pair.member.storage().content == file());
        }
        pair.drain();
    }
}
