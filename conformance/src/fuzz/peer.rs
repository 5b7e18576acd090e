//! Two peers joined by slow streams, doing whatever a script says.

use std::collections::{BTreeMap, VecDeque};

use lanfirst_core::Layout;
use lanfirst_core::bt::{Block, Decoder, Message, Part, Peer, PeerConfig, PeerEvent};

const PIECES: u32 = 12;
const BLOCK: u32 = 4;
const BITFIELDS: [&[u8]; 4] = [&[0xff, 0xf0], &[], &[0xc0, 0], &[0xaa, 0xa0]];

/// Runs a script on two joined [`Peer`]s: a byte of terms, then two bytes for each step.
///
/// Neither may accuse the other. With Fast, each request gets exactly one answer.
pub fn peer(script: &[u8]) {
    let Some((&terms, steps)) = script.split_first() else { return };
    let fast = terms & 3 != 0;
    let [mut a, mut b] = [terms >> 2, terms >> 4].map(|bits| End::new(fast, BITFIELDS[usize::from(bits & 3)]));
    for &[action, argument] in steps.as_chunks().0 {
        let (end, other) = if action & 1 == 0 { (&mut a, &mut b) } else { (&mut b, &mut a) };
        end.step(other, action >> 1, argument);
    }
    for _ in 0..2 {
        a.settle(&mut b);
        b.settle(&mut a);
    }
    for end in [a, b].iter().filter(|_| fast) {
        assert!(end.owed.values().all(|&count| count == 0), "unanswered: {:?}", end.owed);
        assert_eq!(end.peer.requests().next(), None, "answered, but still open");
    }
}

struct End {
    peer: Peer<4, 3>,
    held: u16,
    decoder: Decoder,
    outgoing: VecDeque<u8>,
    /// Taken from the peer's queue, and not answered yet.
    reading: Vec<Block>,
    /// For each block, the requests received less the answers sent.
    owed: BTreeMap<Block, u32>,
}

impl End {
    fn new(fast: bool, bitfield: &[u8]) -> Self {
        let mut config = PeerConfig::new(fast, Layout::new((PIECES * 2 * BLOCK).into(), 2 * BLOCK).ok());
        config.k = 3;
        let (mut outgoing, mut owed) = Default::default();
        let peer = Peer::new(config, bitfield, sender(&mut outgoing, &mut owed));
        let held = bitfield.try_into().map_or(0, u16::from_be_bytes);
        Self { peer, held, decoder: Decoder::default(), outgoing, reading: Vec::new(), owed }
    }

    fn step(&mut self, other: &mut Self, action: u8, argument: u8) {
        // Most steps concern the same few blocks, so that they collide.
        let piece = u32::from(argument >> 1) % if argument < 0xc0 { 2 } else { PIECES };
        let (flag, send) = (argument & 1 == 1, sender(&mut self.outgoing, &mut self.owed));
        match action % 16 {
            0..=3 => _ = self.peer.request(Block { piece, begin: u32::from(flag) * BLOCK, length: BLOCK }, send),
            4 => self.peer.cancel(|block| block.piece == piece, send),
            5 => self.peer.set_choking(argument.is_multiple_of(4), send),
            6 if flag => self.peer.set_interested(piece == 0, send),
            6 => self.peer.suggest(piece, send),
            7 if flag => self.peer.offer(piece, send),
            7 => {
                self.held |= 0x8000 >> piece;
                ({ send })(Message::Have(piece));
            }
            8 | 9 => self.reading.extend(self.peer.poll_upload()),
            action => {
                drop(send);
                match action {
                    10 | 11 => self.answer(argument),
                    _ => self.receive(other, argument.into()),
                }
            }
        }
    }

    /// Reads end in any order, and some fail.
    fn answer(&mut self, choice: u8) {
        let Some(place) = usize::from(choice).checked_rem(self.reading.len()) else { return };
        let (block, mut send) = (self.reading.remove(place), sender(&mut self.outgoing, &mut self.owed));
        if choice >= 0xc0 {
            return self.peer.reject(block, send);
        }
        let data = Part::whole(&[0; BLOCK as usize]);
        send(Message::Piece { piece: block.piece, begin: block.begin, data });
    }

    fn receive(&mut self, other: &mut Self, most: usize) {
        let bytes: Vec<u8> = other.outgoing.drain(..most.min(other.outgoing.len())).collect();
        let mut input = &bytes[..];
        let have = |piece: u32| self.held & 0x8000 >> piece != 0;
        while let Some(message) = self.decoder.decode(&mut input).expect("a peer writes whole messages") {
            if let Message::Request(block) = message {
                *self.owed.entry(block).or_default() += 1;
            }
            match self.peer.handle_message(message, have, sender(&mut self.outgoing, &mut self.owed)) {
                Ok(Some(PeerEvent::Requested(block))) => assert!(have(block.piece), "queued a piece that it lacks"),
                Ok(_) => {}
                Err(violation) => panic!("accused of {violation:?} for {message:?}"),
            }
        }
    }

    fn settle(&mut self, other: &mut Self) {
        self.receive(other, usize::MAX);
        self.reading.extend(std::iter::from_fn(|| self.peer.poll_upload()));
        (0..self.reading.len()).for_each(|_| self.answer(0));
    }
}

fn sender(outgoing: &mut VecDeque<u8>, owed: &mut BTreeMap<Block, u32>) -> impl FnMut(Message<'_>) {
    |message| {
        message.encode(|bytes| outgoing.extend(bytes));
        let block = match message {
            Message::Reject(block) => block,
            Message::Piece { piece, begin, data } => Block { piece, begin, length: data.total },
            _ => return,
        };
        let count = owed.entry(block).or_default();
        *count = count.checked_sub(1).expect("more answers than requests");
    }
}
