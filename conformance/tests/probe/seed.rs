//! A small seed on the loopback address, with at most one quirk. It does not use the core's `Peer`.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use lanfirst_core::bt::{AllowedFast, Block, Decoder, FastSeed, Handshake, Message, Part};
use lanfirst_core::torrent::{self, InfoBuilder, Torrent};

const PIECES: u32 = 200;
const PIECE: [u8; 16] = [0; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    None,
    // What BEP 6 permits.
    NoFast,
    NeverUnchokes,
    SmallQueue,
    BitfieldAndFewerOffers,
    TurnsEverySecondAway,
    // What it does not.
    HaveAllWithoutFast,
    TakesSuggestWithoutFast,
    SilentOnCancel,
    AnswersCancelTwice,
    ChokeDropsRequests,
    RejectsBeforeChoke,
    RejectsAllowed,
    TakesAnyPiece,
    TakesAnyReject,
    OpensTwice,
    ServesWhileChoking,
    ClosesOnAdvice,
    NoOffers,
    OffersFrom([u8; 4]),
    SkipsFirstOffer,
    // What cannot be probed.
    HasNothing,
    SpeaksHttp,
}

pub fn torrent() -> Vec<u8> {
    let mut builder = InfoBuilder::new("zeros", PIECE.len() as u32);
    let info = builder.single(u64::from(PIECES) * PIECE.len() as u64, false).finish(&[0; 20 * PIECES as usize]);
    torrent::encode(&info, &[], &[])
}

pub fn start(quirk: Quirk) -> SocketAddr {
    let mut turns_away = true;
    crate::listen(move |stream| {
        turns_away = !turns_away && quirk == Quirk::TurnsEverySecondAway;
        if turns_away { Ok(()) } else { serve(quirk, stream) }
    })
}

pub fn serve(quirk: Quirk, mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = [0; 1 << 16];
    stream.read_exact(&mut buffer[..Handshake::SIZE])?;
    let theirs = Handshake::decode(&buffer).unwrap().unwrap();
    if quirk == Quirk::SpeaksHttp {
        return stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
    }
    if theirs.info_hash != Torrent::parse(&torrent()).unwrap().info().info_hash() {
        return Ok(());
    }
    let ours = Handshake { fast: quirk != Quirk::NoFast, peer_id: *b"-MK\x1b001-mockmockmock", ..theirs };
    let (fast, out) = (ours.fast && theirs.fast, ours.encode().to_vec());
    let mut seed = Seed { quirk, fast, choking: true, offered: Vec::new(), queue: Vec::new(), out };
    seed.open(&theirs);
    let mut decoder = Decoder::default();
    loop {
        for block in std::mem::take(&mut seed.queue) {
            seed.send_piece(block);
        }
        stream.write_all(&std::mem::take(&mut seed.out))?;
        let length = stream.read(&mut buffer)?;
        let mut input = &buffer[..length];
        while let Some(message) = decoder.decode(&mut input).unwrap() {
            if !seed.handle(message) {
                return Ok(());
            }
        }
        if length == 0 {
            return Ok(());
        }
    }
}

struct Seed {
    quirk: Quirk,
    fast: bool,
    choking: bool,
    offered: Vec<u32>,
    queue: Vec<Block>,
    out: Vec<u8>,
}

impl Seed {
    fn open(&mut self, theirs: &Handshake) {
        let bitfield = Message::Bitfield(Part::whole(&[0xff; PIECES as usize / 8]));
        match self.quirk {
            Quirk::HasNothing => self.send([Message::HaveNone]),
            Quirk::HaveAllWithoutFast => self.send([Message::HaveAll]),
            Quirk::OpensTwice if self.fast => self.send([Message::HaveAll, bitfield]),
            Quirk::BitfieldAndFewerOffers => self.send([bitfield]),
            _ => self.send([if self.fast { Message::HaveAll } else { bitfield }]),
        }
        let bytes = if let Quirk::OffersFrom(bytes) = self.quirk { bytes } else { [127, 0, 0, 0] };
        let range = match self.quirk {
            _ if !self.fast => 0..0,
            Quirk::NoOffers => 0..0,
            Quirk::BitfieldAndFewerOffers => 0..4,
            Quirk::SkipsFirstOffer => 1..5,
            _ => 0..10,
        };
        self.offered = AllowedFast::new(FastSeed(bytes), &theirs.info_hash, PIECES, 10).pieces()[range].to_vec();
        self.send(self.offered.clone().into_iter().rev().map(Message::AllowedFast));
    }

    /// Says whether the connection stays open.
    fn handle(&mut self, message: Message<'_>) -> bool {
        let quirk = self.quirk;
        match message {
            Message::Suggest(_) if quirk == Quirk::TakesSuggestWithoutFast => {}
            Message::Suggest(_) | Message::AllowedFast(_) => return self.fast && quirk != Quirk::ClosesOnAdvice,
            Message::HaveAll | Message::HaveNone => return self.fast,
            Message::Reject(_) => return self.fast && quirk == Quirk::TakesAnyReject,
            Message::Piece { .. } => return quirk == Quirk::TakesAnyPiece,
            Message::Interested if quirk != Quirk::NeverUnchokes && quirk != Quirk::ServesWhileChoking => {
                self.choking = false;
                self.send([Message::Unchoke]);
            }
            Message::NotInterested => self.choke(),
            Message::Request(block) => {
                let permitted = !self.choking || self.is_allowed(block) || quirk == Quirk::ServesWhileChoking;
                if permitted && (quirk != Quirk::SmallQueue || self.queue.len() < 8) {
                    self.queue.push(block);
                } else if self.fast {
                    self.send([Message::Reject(block)]);
                }
            }
            Message::Cancel(block) if self.queue.contains(&block) => {
                self.queue.retain(|&queued| queued != block || quirk == Quirk::AnswersCancelTwice);
                self.send((quirk != Quirk::SilentOnCancel).then_some(Message::Reject(block)));
            }
            _ => {}
        }
        true
    }

    fn choke(&mut self) {
        let (kept, ended): (_, Vec<_>) = self.queue.iter().partition(|&&block| self.is_allowed(block));
        (self.choking, self.queue) = (true, kept);
        let rejects = ended.into_iter().map(Message::Reject);
        match self.quirk {
            Quirk::ChokeDropsRequests => self.send([Message::Choke]),
            Quirk::RejectsBeforeChoke => self.send(rejects.chain([Message::Choke])),
            _ => self.send([Message::Choke].into_iter().chain(rejects)),
        }
    }

    fn is_allowed(&self, block: Block) -> bool {
        self.offered.contains(&block.piece) && self.quirk != Quirk::RejectsAllowed
    }

    fn send_piece(&mut self, block: Block) {
        self.send([Message::Piece { piece: block.piece, begin: block.begin, data: Part::whole(&PIECE) }]);
    }

    fn send(&mut self, messages: impl IntoIterator<Item = Message<'static>>) {
        messages.into_iter().for_each(|message| message.encode(|bytes| self.out.extend_from_slice(bytes)));
    }
}
