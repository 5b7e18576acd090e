//! BEP 6 alone, for an I2P client that has its own streams, handshake, storage and piece picker.
//!
//! It takes the peer state and the allowed-fast set from the core, which needs no feature for that.
//! Here two ends talk through byte vectors. The seed never unchokes, yet the newcomer gets ten pieces.

use std::error::Error;
use std::mem::take;

use lanfirst_core::bt::{AllowedFast, Block, Decoder, FastSeed, Message, Part, Peer, PeerConfig, PeerEvent, Violation};
use lanfirst_core::{Id, Layout};

const PIECES: u32 = 1312;
const PIECE_LENGTH: u32 = 16384;

/// What the client keeps for each stream.
struct Connection {
    decoder: Decoder,
    /// Room for 16 requests in each direction.
    peer: Peer<16, 16>,
    outbox: Vec<u8>,
}

impl Connection {
    /// After the client's own handshake, in which both ends have set the Fast bit.
    fn new(layout: Layout, bitfield: &[u8]) -> Self {
        let mut outbox = Vec::new();
        let peer = Peer::new(PeerConfig::new(true, Some(layout)), bitfield, send(&mut outbox));
        Self { decoder: Decoder::default(), peer, outbox }
    }

    /// Applies bytes from the stream, and gives the pieces that they complete. An error ends the stream.
    fn receive(&mut self, mut bytes: &[u8], have: impl Fn(u32) -> bool) -> Result<Vec<u32>, Violation> {
        let mut arrived = Vec::new();
        while let Some(message) = self.decoder.decode(&mut bytes)? {
            match self.peer.handle_message(message, &have, send(&mut self.outbox))? {
                // An offer does not say that the peer has the piece. This peer is known to be a seed.
                Some(PeerEvent::AllowedFast(piece)) if !have(piece) => {
                    self.peer.set_interested(true, send(&mut self.outbox));
                    let _ = self.peer.request(Block { piece, begin: 0, length: PIECE_LENGTH }, send(&mut self.outbox));
                }
                Some(PeerEvent::Data { block, data }) if data.is_last() => arrived.push(block.piece),
                _ => {}
            }
        }
        while let Some(Block { piece, begin, length }) = self.peer.poll_upload() {
            let stored = vec![0; length as usize];
            send(&mut self.outbox)(Message::Piece { piece, begin, data: Part::whole(&stored) });
        }
        Ok(arrived)
    }
}

fn send(outbox: &mut Vec<u8>) -> impl FnMut(Message<'_>) {
    |message| message.encode(|bytes| outbox.extend_from_slice(bytes))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (info_hash, layout) = (Id([0xaa; 20]), Layout::new((PIECES * PIECE_LENGTH).into(), PIECE_LENGTH)?);
    let mut seed = Connection::new(layout, &[0xff; PIECES as usize / 8]);
    let mut newcomer = Connection::new(layout, &[]);
    seed.receive(&take(&mut newcomer.outbox), |_| true)?;

    // On I2P the set follows from the SHA-256 of the receiver's destination, in place of an IP address.
    let receiver = FastSeed::of_destination_hash(&[0x5c; 32]);
    let set = AllowedFast::new(receiver, &info_hash, PIECES, AllowedFast::DEFAULT_K);
    set.pieces().iter().for_each(|&piece| seed.peer.offer(piece, send(&mut seed.outbox)));

    newcomer.receive(&take(&mut seed.outbox), |_| false)?;
    seed.receive(&take(&mut newcomer.outbox), |_| true)?;
    let arrived = newcomer.receive(&take(&mut seed.outbox), |_| false)?;

    assert!(newcomer.peer.is_choked());
    assert_eq!(arrived, set.pieces());
    println!("still choked, the newcomer has pieces {arrived:?}");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
