//! A small downloader with at most one quirk. It does not use the core's `Peer`, and a piece is one block.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::TcpStream;

use lanfirst_core::Id;
use lanfirst_core::bt::{AllowedFast, Block, Decoder, FastSeed, Handshake, Message};

pub const PIECES: u32 = 200;
pub const PIECE: u32 = 16;
/// So few that it cannot ask for all three offers at once.
const DEPTH: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    None,
    // What the specifications permit.
    NoFast,
    WaitsForUnchokeAfterReject,
    CancelsAtChoke,
    TakesZeroSetToo,
    // What BEP 6 does not.
    ForgetsRejected,
    ClosesOnReject,
    DropsBlocksAfterChoke,
    ClosesOnBlockAfterChoke,
    TakesAnyPiece,
    NeverOpens,
    IgnoresHaveAll,
    HaveNoneIsHaveAll,
    TakesAnyReject,
    RequestsWhileChoked,
    OfferIsHave,
    IgnoresOffers,
    SuggestIsHave,
    ClosesOnSuggest,
    // What proposal 172 does not.
    TakesAnyOffer,
    TakesOnlyZeroSet,
    ClosesOnOfferPastTheEnd,
    // What cannot be probed.
    HasPieces,
}

pub struct Downloader {
    quirk: Quirk,
    seed: FastSeed,
    have: BTreeSet<u32>,
}

/// What it knows of one connection.
#[derive(Default)]
struct Wire {
    info_hash: Id,
    is_unchoked: bool,
    has: BTreeSet<u32>,
    allowed: Vec<u32>,
    pending: BTreeSet<u32>,
    /// Requests whose answers it takes, and throws away.
    abandoned: BTreeSet<u32>,
    /// Pieces that it does not ask for, for now.
    avoided: BTreeSet<u32>,
    out: Vec<u8>,
}

impl Downloader {
    /// `seed` stands for its own address.
    pub fn new(quirk: Quirk, seed: FastSeed) -> Self {
        Self { quirk, seed, have: BTreeSet::new() }
    }

    pub fn serve(&mut self, mut stream: TcpStream) -> io::Result<()> {
        let (mut buffer, mut decoder) = ([0; 1 << 16], Decoder::default());
        stream.read_exact(&mut buffer[..Handshake::SIZE])?;
        let theirs = Handshake::decode(&buffer).unwrap().unwrap();
        let ours = Handshake { fast: self.quirk != Quirk::NoFast, peer_id: *b"-MK0001-mockmockmock", ..theirs };
        let mut wire = Wire { info_hash: theirs.info_hash, out: ours.encode().to_vec(), ..Wire::default() };
        wire.send(match self.quirk {
            Quirk::NeverOpens => Message::Interested,
            Quirk::HasPieces => Message::HaveAll,
            _ => Message::HaveNone,
        });
        loop {
            stream.write_all(&std::mem::take(&mut wire.out))?;
            let length @ 1.. = stream.read(&mut buffer)? else { return Ok(()) };
            let mut input = &buffer[..length];
            while let Some(message) = decoder.decode(&mut input).unwrap() {
                if !self.handle(&mut wire, message) {
                    return Ok(());
                }
            }
            self.request(&mut wire);
        }
    }

    /// Says whether the connection stays open.
    fn handle(&mut self, wire: &mut Wire, message: Message<'_>) -> bool {
        match (message, self.quirk) {
            (Message::HaveAll, Quirk::IgnoresHaveAll) => {}
            (Message::HaveAll, _) | (Message::HaveNone, Quirk::HaveNoneIsHaveAll) => wire.has.extend(0..PIECES),
            (Message::Have(piece), _) | (Message::Suggest(piece), Quirk::SuggestIsHave) => _ = wire.has.insert(piece),
            (Message::Bitfield(bits), _) => {
                wire.has.extend((0..PIECES).filter(|piece| bits.bytes[*piece as usize / 8] << (piece % 8) >= 0x80));
            }
            (Message::Suggest(_), Quirk::ClosesOnSuggest) => return false,
            (Message::AllowedFast(PIECES..), quirk) => return quirk != Quirk::ClosesOnOfferPastTheEnd,
            (Message::AllowedFast(piece), quirk) => {
                wire.has.extend((quirk == Quirk::OfferIsHave).then_some(piece));
                wire.allowed.extend(self.believes(wire.info_hash, piece).then_some(piece));
            }
            (Message::Unchoke, quirk) => {
                wire.is_unchoked = true;
                wire.avoided.retain(|_| quirk == Quirk::ForgetsRejected);
            }
            (Message::Choke, quirk) => {
                wire.is_unchoked = false;
                if let Quirk::CancelsAtChoke | Quirk::DropsBlocksAfterChoke | Quirk::ClosesOnBlockAfterChoke = quirk {
                    wire.abandoned = std::mem::take(&mut wire.pending);
                }
                for piece in wire.abandoned.clone().into_iter().filter(|_| quirk == Quirk::CancelsAtChoke) {
                    wire.send(Message::Cancel(block(piece)));
                }
            }
            (Message::Piece { piece, .. }, _) if wire.pending.remove(&piece) => _ = self.have.insert(piece),
            (Message::Piece { piece, .. }, quirk) if wire.abandoned.remove(&piece) => {
                return quirk != Quirk::ClosesOnBlockAfterChoke;
            }
            (Message::Piece { .. }, quirk) => return quirk == Quirk::TakesAnyPiece,
            (Message::Reject(Block { piece, .. }), quirk) if wire.pending.remove(&piece) => {
                use Quirk::*;
                // Those that ask for what we lack must move on, or they would never reach what we have.
                let moves_on = matches!(quirk, OfferIsHave | SuggestIsHave | HaveNoneIsHaveAll) || !wire.is_unchoked;
                wire.avoided.extend(
                    (moves_on || matches!(quirk, ForgetsRejected | WaitsForUnchokeAfterReject)).then_some(piece),
                );
                return quirk != ClosesOnReject || wire.has.len() > 1 || !wire.allowed.is_empty();
            }
            (Message::Reject(block), quirk) => {
                return wire.abandoned.remove(&block.piece) || quirk == Quirk::TakesAnyReject;
            }
            _ => {}
        }
        true
    }

    fn believes(&self, info_hash: Id, piece: u32) -> bool {
        let is_in = |seed| AllowedFast::new(seed, &info_hash, PIECES, 10).pieces().contains(&piece);
        match self.quirk {
            Quirk::IgnoresOffers => false,
            Quirk::TakesAnyOffer => true,
            Quirk::TakesOnlyZeroSet => is_in(FastSeed([0; 4])),
            Quirk::TakesZeroSetToo => is_in(self.seed) || is_in(FastSeed([0; 4])),
            _ => is_in(self.seed),
        }
    }

    fn request(&self, wire: &mut Wire) {
        let others = (0..PIECES).rev().filter(|_| wire.is_unchoked || self.quirk == Quirk::RequestsWhileChoked);
        // The impatient one asks for a piece at a time, and only once it has an offer.
        let others = others.take(if wire.is_unchoked { usize::MAX } else { wire.allowed.len() });
        for piece in wire.allowed.iter().copied().chain(others).collect::<Vec<_>>() {
            let is_wanted = wire.has.contains(&piece) && !self.have.contains(&piece) && !wire.avoided.contains(&piece);
            if is_wanted && wire.pending.len() < DEPTH && wire.pending.insert(piece) {
                wire.send(Message::Request(block(piece)));
            }
        }
    }
}

impl Wire {
    fn send(&mut self, message: Message<'_>) {
        message.encode(|bytes| self.out.extend_from_slice(bytes));
    }
}

fn block(piece: u32) -> Block {
    Block { piece, begin: 0, length: PIECE }
}
