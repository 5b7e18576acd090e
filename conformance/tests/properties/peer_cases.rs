//! Awkward moments of a peer wire, one by one.

use lanfirst_core::Layout;
use lanfirst_core::bt::{Block, Message, Part, Peer, PeerConfig, PeerEvent, Violation};

const DATA: Part<'static> = Part { total: 4, offset: 0, bytes: b"data" };

/// One end with room for eight requests each way, and what it has sent.
struct End {
    peer: Peer<8, 8>,
    sent: Vec<u8>,
}

impl End {
    /// A seed whose peer has nothing, with neither choking.
    fn new(fast: bool) -> Self {
        let peer = Peer::new(PeerConfig::new(fast, Layout::new(4 * 2048, 4).ok()), &[0xff; 256], |_| {});
        let mut end = Self { peer, sent: Vec::new() };
        end.peer.set_choking(false, |_| {});
        end.receive(Message::Bitfield(Part::whole(&[0; 256]))).unwrap();
        end.receive(Message::Unchoke).unwrap();
        end
    }

    fn receive<'a>(&mut self, message: Message<'a>) -> Result<Option<PeerEvent<'a>>, Violation> {
        self.peer.handle_message(message, |_| true, into(&mut self.sent))
    }

    fn request_and_cancel(&mut self, piece: u32) {
        assert!(self.peer.request(block(piece), |_| {}));
        self.peer.cancel(|block| block.piece == piece, |_| {});
    }

    #[track_caller]
    fn assert_sent(&mut self, messages: impl IntoIterator<Item = Message<'static>>) {
        let mut expected = Vec::new();
        messages.into_iter().for_each(into(&mut expected));
        assert_eq!(std::mem::take(&mut self.sent), expected);
    }
}

fn into(stream: &mut Vec<u8>) -> impl FnMut(Message<'_>) {
    |message| message.encode(|bytes| stream.extend_from_slice(bytes))
}

fn block(piece: u32) -> Block {
    Block { piece, begin: 0, length: 4 }
}

fn piece(piece: u32) -> Message<'static> {
    Message::Piece { piece, begin: 0, data: DATA }
}

#[test]
fn a_cancelled_request_gets_exactly_one_answer() {
    let mut end = End::new(true);
    for message in [Message::Request(block(1)), Message::Cancel(block(1)), Message::Cancel(block(1))] {
        end.receive(message).unwrap();
    }
    end.assert_sent([Message::Reject(block(1))]);
    assert_eq!(end.peer.poll_upload(), None);

    // A block that is being read is answered by its Piece alone.
    end.receive(Message::Request(block(2))).unwrap();
    assert_eq!(end.peer.poll_upload(), Some(block(2)));
    end.receive(Message::Cancel(block(2))).unwrap();
    end.assert_sent([]);
}

#[test]
fn our_cancel_may_be_answered_by_the_piece_or_a_reject_but_only_once() {
    let mut end = End::new(true);
    end.request_and_cancel(1);
    end.request_and_cancel(2);
    assert_eq!(end.receive(piece(2)), Ok(Some(PeerEvent::Data { block: block(2), data: DATA })));
    assert_eq!(end.receive(Message::Reject(block(1))), Ok(None));
    assert_eq!(end.receive(Message::Reject(block(2))), Err(Violation::UnrequestedReject));
}

#[test]
fn unanswered_cancels_use_up_no_room_and_may_be_answered_late() {
    let mut end = End::new(true);
    (0..100).for_each(|piece| end.request_and_cancel(piece));
    assert!((100..108).all(|piece| end.peer.request(block(piece), |_| {})));
    assert_eq!(end.receive(Message::Reject(block(0))), Ok(None));
    assert_eq!(end.receive(piece(1)), Ok(None));
    assert_eq!(end.peer.requests().count(), 8);
}

#[test]
fn a_block_requested_again_after_an_unanswered_cancel_is_done_when_it_arrives() {
    for fast in [true, false] {
        let mut end = End::new(fast);
        end.request_and_cancel(1);
        assert!(end.peer.request(block(1), |_| {}));
        assert_eq!(end.receive(piece(1)), Ok(Some(PeerEvent::Data { block: block(1), data: DATA })));
        assert_eq!(end.peer.requests().count(), 0);
    }
}

#[test]
fn a_cancelled_request_that_makes_room_while_its_block_arrives_is_answered_only_once() {
    let part = |offset, bytes| Message::Piece { piece: 0, begin: 0, data: Part { total: 4, offset, bytes } };
    let mut end = End::new(true);
    end.request_and_cancel(0);
    end.receive(part(0, b"da")).unwrap();
    assert!((1..=8).all(|piece| end.peer.request(block(piece), |_| {})));
    end.receive(part(2, b"ta")).unwrap();
    assert_eq!(end.receive(piece(0)), Err(Violation::UnrequestedPiece));
}

#[test]
fn choke_comes_first_then_two_rejects_and_the_allowed_block_stays() {
    let mut end = End::new(true);
    end.peer.offer(2, |_| {});
    (1..=3).for_each(|piece| _ = end.receive(Message::Request(block(piece))).unwrap());
    end.peer.set_choking(true, into(&mut end.sent));
    end.assert_sent([Message::Choke, Message::Reject(block(1)), Message::Reject(block(3))]);
    assert_eq!([end.peer.poll_upload(), end.peer.poll_upload()], [Some(block(2)), None]);
}

#[test]
fn no_more_requests_are_open_than_there_is_room_for() {
    let mut end = End::new(true);
    assert_eq!((0..100).filter(|&piece| end.peer.request(block(piece), into(&mut end.sent))).count(), 8);
    end.assert_sent((0..8).map(block).map(Message::Request));
    end.receive(piece(3)).unwrap();
    assert!(end.peer.request(block(8), |_| {}) && !end.peer.request(block(9), |_| {}));
}

#[test]
fn the_excess_of_two_thousand_requests_is_rejected() {
    let mut end = End::new(true);
    (0..2000).for_each(|piece| _ = end.receive(Message::Request(block(piece))).unwrap());
    end.assert_sent((8..2000).map(block).map(Message::Reject));
    assert_eq!(end.peer.uploads(), (0..8).map(block).collect::<Vec<_>>());
}

#[test]
fn interest_is_told_when_it_changes_and_the_peers_is_kept() {
    let mut end = End::new(true);
    for interested in [false, true, true, false] {
        end.peer.set_interested(interested, into(&mut end.sent));
    }
    end.assert_sent([Message::Interested, Message::NotInterested]);
    for (message, is_interested) in [(Message::Interested, true), (Message::NotInterested, false)] {
        end.receive(message).unwrap();
        assert_eq!(end.peer.is_peer_interested(), is_interested);
    }
}

/// An end that has heard nothing yet, and does not know the layout.
fn before_metadata(change: impl FnOnce(&mut PeerConfig)) -> End {
    let mut config = PeerConfig::new(true, None);
    change(&mut config);
    End { peer: Peer::new(config, &[], |_| {}), sent: Vec::new() }
}

#[test]
fn the_metadata_ends_the_offers_and_the_haves_that_lie_past_it() {
    let mut end = before_metadata(|_| {});
    assert!(!end.peer.is_opened());
    for message in [Message::HaveNone, Message::AllowedFast(4), Message::AllowedFast(5), Message::AllowedFast(6)] {
        end.receive(message).unwrap();
    }
    assert!(end.peer.is_opened());
    end.peer.set_layout(Layout::new(5, 1).unwrap());
    assert_eq!(end.peer.allowed(), [4]);
    assert_eq!(end.receive(Message::Have(5)), Err(Violation::PieceIndex));
}

#[test]
fn before_the_metadata_a_bitfield_may_be_that_of_the_largest_torrent() {
    let largest = Layout::MAX_PIECES / 8;
    for (total, is_taken) in [(1, true), (largest, true), (largest + 1, false)] {
        let part = Part { total, offset: 0, bytes: &[0] };
        assert_eq!(before_metadata(|_| {}).receive(Message::Bitfield(part)).is_ok(), is_taken, "{total}");
    }
}

#[test]
fn a_bitfield_may_come_in_parts_and_come_again_only_if_that_is_allowed() {
    for late_bitfields in [false, true] {
        let mut end = before_metadata(|config| config.late_bitfields = late_bitfields);
        for offset in [0, 1] {
            end.receive(Message::Bitfield(Part { total: 2, offset, bytes: &[0xff] })).unwrap();
        }
        assert!(!end.peer.is_starting());
        let again = end.receive(Message::Bitfield(Part::whole(&[0xff, 0]))).err();
        assert_eq!(
            (again, end.peer.is_starting()),
            if late_bitfields { (None, true) } else { (Some(Violation::LateBitfield), false) }
        );
    }
}
