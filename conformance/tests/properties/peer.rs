use std::collections::BTreeSet;

use lanfirst_conformance::fuzz;
use lanfirst_core::Layout;
use lanfirst_core::bt::{Block, Message, Part, Peer, PeerConfig, PeerEvent, Violation};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const PIECES: u32 = 5;
const K: usize = 2;
const OUT: usize = 6;
const IN: usize = 3;
const DATA: [u8; 8] = [7; 8];

type Sent = Vec<Message<'static>>;
type Outcome = Result<Option<PeerEvent<'static>>, Violation>;

#[derive(Clone, Debug)]
enum Step {
    Receive(Message<'static>),
    /// Receive the Piece, or else the Reject, for a request that is open.
    Answer(Index, bool),
    Request(Block),
    Cancel(u32),
    Choke(bool),
    Offer(u32),
    Serve,
}

fn have(piece: u32) -> bool {
    piece != 0
}

fn piece_for(block: Block) -> Message<'static> {
    Message::Piece { piece: block.piece, begin: block.begin, data: Part::whole(&DATA[..block.length as usize]) }
}

fn openings() -> impl Strategy<Value = Message<'static>> {
    let bitfields =
        [&[0x80][..], &[0xc0], &[0xe0], &[0x04], &[0, 0]].map(|bytes| Message::Bitfield(Part::whole(bytes)));
    prop_oneof![select(vec![Message::HaveNone, Message::HaveNone, Message::HaveAll]), select(bitfields.to_vec())]
}

fn steps() -> impl Strategy<Value = Step> {
    use Message::*;
    let pieces = || prop_oneof![20 => 0..PIECES, 1 => Just(PIECES)];
    let ranges = || prop_oneof![20 => select(vec![(0, 4), (4, 4)]), 1 => select(vec![(0, 8), (5, 4), (0, 0)])];
    let blocks = || (pieces(), ranges()).prop_map(|(piece, (begin, length))| Block { piece, begin, length });
    let messages = prop_oneof![
        6 => select(vec![KeepAlive, Choke, Unchoke, Unchoke, Interested, NotInterested]),
        8 => blocks().prop_map(Request),
        3 => blocks().prop_map(Cancel),
        2 => pieces().prop_map(AllowedFast),
        1 => prop_oneof![pieces().prop_map(Have), pieces().prop_map(Suggest)],
        1 => prop_oneof![blocks().prop_map(Reject), blocks().prop_map(piece_for), openings()],
    ];
    prop_oneof![
        8 => messages.prop_map(Step::Receive),
        2 => any::<(Index, bool)>().prop_map(|(which, granted)| Step::Answer(which, granted)),
        4 => blocks().prop_map(Step::Request),
        1 => pieces().prop_map(Step::Cancel),
        2 => any::<bool>().prop_map(Step::Choke),
        1 => (0..PIECES).prop_map(Step::Offer),
        1 => Just(Step::Serve),
    ]
}

/// BEP 3 and BEP 6, for a torrent of five 8-byte pieces and blocks of at most 4 bytes.
#[derive(Clone, Default)]
struct Model {
    fast: bool,
    opened: bool,
    we_unchoked: bool,
    they_unchoked: bool,
    their_pieces: usize,
    wanted: Vec<Block>,
    cancelled: Vec<Block>,
    uploads: Vec<Block>,
    offered: BTreeSet<u32>,
    allowed: BTreeSet<u32>,
}

fn take(list: &mut Vec<Block>, block: Block) -> bool {
    list.iter().position(|&other| other == block).map(|place| list.remove(place)).is_some()
}

impl Model {
    fn receive(&mut self, message: Message<'static>, sent: &mut Sent) -> Outcome {
        use Message::*;
        let is_opening = matches!(message, Bitfield(_) | HaveAll | HaveNone);
        match message {
            KeepAlive => return Ok(None),
            HaveAll | HaveNone | Suggest(_) | Reject(_) | AllowedFast(_) if !self.fast => Err(Violation::FastIsOff)?,
            _ if is_opening && self.opened => Err(Violation::LateBitfield)?,
            _ if !is_opening && !self.opened && self.fast => Err(Violation::MissingBitfield)?,
            _ => self.opened = true,
        }
        let (pieces, event) = match message {
            HaveAll => (PIECES, PeerEvent::HasAll),
            Have(PIECES..) => Err(Violation::PieceIndex)?,
            Have(piece) => (1, PeerEvent::Has(piece)),
            Bitfield(part @ Part { bytes: [bits], .. }) if bits & 7 == 0 => {
                (bits.count_ones(), PeerEvent::HasBits(part))
            }
            Bitfield(_) => Err(Violation::Bitfield)?,
            _ => return self.receive_traffic(message, sent),
        };
        self.their_pieces += pieces as usize;
        Ok(Some(event))
    }

    fn receive_traffic(&mut self, message: Message<'static>, sent: &mut Sent) -> Outcome {
        use Message::*;
        Ok(match message {
            Choke | Unchoke => {
                self.they_unchoked = message == Unchoke;
                if message == Choke && !self.fast {
                    (self.wanted, self.cancelled) = Default::default();
                }
                Some(if self.they_unchoked { PeerEvent::Unchoked } else { PeerEvent::Choked })
            }
            Interested | NotInterested => Some(PeerEvent::Interest(message == Interested)),
            Suggest(piece @ ..PIECES) => Some(PeerEvent::Suggested(piece)),
            AllowedFast(piece @ ..PIECES) => self.allowed.insert(piece).then_some(PeerEvent::AllowedFast(piece)),
            Request(block) if block.piece >= PIECES || block.length == 0 || block.begin + block.length > 8 => {
                Err(Violation::BlockRange)?
            }
            Request(block) => {
                let permitted = self.we_unchoked || (self.offered.contains(&block.piece) && self.their_pieces <= K);
                let queued = permitted && have(block.piece) && block.length <= 4 && self.uploads.len() < IN;
                self.uploads.extend(queued.then_some(block));
                sent.extend((!queued && self.fast).then_some(Reject(block)));
                queued.then_some(PeerEvent::Requested(block))
            }
            Cancel(block) => {
                sent.extend((take(&mut self.uploads, block) && self.fast).then_some(Reject(block)));
                None
            }
            Piece { piece, begin, data } => {
                let block = Block { piece, begin, length: data.total };
                let requested = take(&mut self.wanted, block) || take(&mut self.cancelled, block);
                if !requested && self.fast {
                    Err(Violation::UnrequestedPiece)?;
                }
                requested.then_some(PeerEvent::Data { block, data })
            }
            Reject(block) if take(&mut self.cancelled, block) => None,
            Reject(block) if take(&mut self.wanted, block) => {
                self.allowed.retain(|&piece| self.they_unchoked || piece != block.piece);
                Some(PeerEvent::Rejected(block))
            }
            Reject(_) => Err(Violation::UnrequestedReject)?,
            _ => None,
        })
    }

    fn choke(&mut self, choking: bool, sent: &mut Sent) {
        if self.we_unchoked != choking {
            return;
        }
        self.we_unchoked = !choking;
        sent.push(if choking { Message::Choke } else { Message::Unchoke });
        let ended = self.uploads.extract_if(.., |block| choking && !self.offered.contains(&block.piece));
        sent.extend(ended.map(Message::Reject).filter(|_| self.fast));
    }
}

/// Applies one step to both. One that closes the connection is undone, so that the run goes on.
fn apply(peer: &mut Peer<OUT, IN>, model: &mut Model, step: Step) {
    let (mut actual, mut expected) = (Vec::new(), Sent::new());
    let send = |message: Message<'_>| actual.push(format!("{message:?}"));
    let open = [&model.wanted[..], &model.cancelled].concat();
    match step {
        Step::Receive(message) => {
            let before = (peer.clone(), model.clone());
            let outcome = peer.handle_message(message, have, send);
            assert_eq!(outcome, model.receive(message, &mut expected), "{message:?}");
            if outcome.is_err() {
                (*peer, *model) = before;
            }
        }
        Step::Answer(..) if open.is_empty() => {}
        Step::Answer(which, true) => apply(peer, model, Step::Receive(piece_for(*which.get(&open)))),
        Step::Answer(which, false) => apply(peer, model, Step::Receive(Message::Reject(*which.get(&open)))),
        // Cancelled requests then make room, which the joined peers and `peer_cases.rs` cover.
        Step::Request(_) if open.len() == OUT && !model.cancelled.is_empty() => {}
        Step::Request(block) => {
            let is_sent = open.len() < OUT && (model.they_unchoked || model.allowed.contains(&block.piece));
            assert_eq!(peer.request(block, send), is_sent);
            model.wanted.extend(is_sent.then_some(block));
            expected.extend(is_sent.then_some(Message::Request(block)));
        }
        Step::Cancel(piece) => {
            peer.cancel(|block| block.piece == piece, send);
            for block in model.wanted.extract_if(.., |block| block.piece == piece) {
                model.cancelled.push(block);
                expected.push(Message::Cancel(block));
            }
        }
        Step::Choke(choking) => {
            peer.set_choking(choking, send);
            model.choke(choking, &mut expected);
        }
        Step::Offer(piece) => {
            peer.offer(piece, send);
            let is_sent = model.fast && model.their_pieces <= K && model.offered.insert(piece);
            expected.extend(is_sent.then_some(Message::AllowedFast(piece)));
        }
        Step::Serve => assert_eq!(peer.poll_upload(), model.uploads.drain(..model.uploads.len().min(1)).next()),
    }
    assert_eq!(actual, expected.iter().map(|message| format!("{message:?}")).collect::<Vec<_>>());
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_peer_follows_the_model(fast: bool, opening in openings(), mut steps in vec(steps(), 2..200)) {
        let mut config = PeerConfig::new(fast, Layout::new(u64::from(PIECES) * 8, 8).ok());
        (config.k, config.max_block) = (K, 4);
        let (mut peer, mut model) = (Peer::new(config, &[0x78], |_| {}), Model { fast, ..Model::default() });
        steps.insert(1, Step::Receive(opening));
        for step in steps {
            apply(&mut peer, &mut model, step);
            prop_assert_eq!(peer.requests().collect::<Vec<_>>(), &model.wanted[..]);
            prop_assert_eq!(peer.uploads(), &model.uploads);
            prop_assert_eq!(&peer.allowed().iter().copied().collect::<BTreeSet<_>>(), &model.allowed);
            prop_assert_eq!((peer.is_choking(), peer.is_choked()), (!model.we_unchoked, !model.they_unchoked));
        }
    }

    #[test]
    fn joined_peers_answer_each_request_once_and_never_accuse_each_other(script in vec(any::<u8>(), 0..1500)) {
        fuzz::peer(&script);
    }
}
