//! A stranger's BitTorrent stream.

use lanfirst_core::Layout;
use lanfirst_core::bt::extension::{ExtensionHandshake, MetadataMessage};
use lanfirst_core::bt::{Block, Decoder, Handshake, Message, Peer, PeerConfig, PeerEvent, Violation};

const PIECES: u32 = 11;

/// Reads a byte of terms, then a stream: as a handshake, as messages for a [`Peer`], and as the
/// payload of an extension.
pub fn wire(input: &[u8]) {
    let Some((&terms, stream)) = input.split_first() else { return };
    if let Ok(Some(handshake)) = Handshake::decode(stream) {
        assert_eq!(handshake.encode()[28..], stream[28..Handshake::SIZE]);
        assert_eq!(Handshake::decode(&handshake.encode()), Ok(Some(handshake)));
    }
    extensions(stream);

    let size = usize::from(terms >> 2) + 1;
    let whole = transcribe([stream]);
    assert!(stream.starts_with(&whole.0), "the messages encode to other bytes");
    assert_eq!(transcribe(stream.chunks(size)), whole);
    assert_eq!(converse(terms, stream.chunks(size)), converse(terms, stream.chunks(usize::MAX)));
}

fn extensions(payload: &[u8]) {
    if let Ok(handshake) = ExtensionHandshake::decode(payload) {
        assert_eq!(ExtensionHandshake::decode(handshake.encode().as_ref()), Ok(handshake));
    }
    if let Ok(Some(message)) = MetadataMessage::decode(payload) {
        let (header, bytes) = message.encode();
        assert_eq!(MetadataMessage::decode(&[header.as_ref(), bytes].concat()), Ok(Some(message)));
    }
}

fn each_message<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
    mut handle: impl FnMut(Message<'a>) -> Result<(), Violation>,
) -> Result<(), Violation> {
    let mut decoder = Decoder::default();
    for mut chunk in chunks {
        while let Some(message) = decoder.decode(&mut chunk)? {
            handle(message)?;
        }
        assert!(chunk.is_empty(), "input was left unread");
    }
    Ok(())
}

fn transcribe<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> (Vec<u8>, Result<(), Violation>) {
    let mut copy = Vec::new();
    let outcome = each_message(chunks, |message| {
        message.encode(|bytes| copy.extend_from_slice(bytes));
        Ok(())
    });
    (copy, outcome)
}

/// What a peer with two open requests answers, and what it is left with.
fn converse<'a>(terms: u8, chunks: impl IntoIterator<Item = &'a [u8]>) -> impl PartialEq + std::fmt::Debug {
    let layout = Layout::new(u64::from(PIECES) * 16 - 3, 16).expect("a small layout");
    let (fast, knows_layout) = (terms & 1 == 0, terms & 2 == 0);
    let mut peer = Peer::<4, 4>::new(PeerConfig::new(fast, knows_layout.then_some(layout)), &[], |_| {});
    peer.offer(1, |_| {});
    let (mut rejected, mut requests, mut to_ask) = (Vec::new(), 0, 0..2);
    let outcome = each_message(chunks, |message| {
        let send = |answer: Message<'_>| match answer {
            Message::Reject(block) if fast => rejected.push(block),
            other => panic!("answered {message:?} with {other:?}"),
        };
        match peer.handle_message(message, |piece| piece != 2, send)? {
            Some(PeerEvent::Requested(block)) => {
                assert!(knows_layout && block.piece != 2 && block.begin + block.length <= layout.size(block.piece));
            }
            Some(PeerEvent::Data { block, .. }) => assert!(block.piece < to_ask.start && block.length == 4),
            Some(PeerEvent::Has(piece) | PeerEvent::Suggested(piece) | PeerEvent::AllowedFast(piece)) => {
                assert!(piece < if knows_layout { PIECES } else { Layout::MAX_PIECES });
            }
            Some(PeerEvent::Interest(true)) => peer.set_choking(false, |_| {}),
            Some(PeerEvent::Unchoked) => {
                assert!(to_ask.all(|piece| peer.request(Block { piece, begin: 0, length: 4 }, |_| {})));
            }
            _ => {}
        }
        requests += usize::from(matches!(message, Message::Request(_)));
        assert!(!fast || requests == rejected.len() + peer.uploads().len(), "a request was lost");
        Ok(())
    });
    peer.set_layout(layout);
    assert!(peer.allowed().iter().all(|&piece| piece < PIECES));
    (outcome, rejected, peer.uploads().to_vec(), peer.requests().collect::<Vec<_>>(), peer.allowed().to_vec())
}
