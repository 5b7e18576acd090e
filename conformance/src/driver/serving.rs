//! The check of a program that shares a file.

use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use lanfirst_core::bt::extension::{ExtensionHandshake, METADATA_PIECE, MetadataMessage};
use lanfirst_core::bt::{Block, Message, Part};
use lanfirst_core::link::{Frame, Identity};
use lanfirst_core::node::Content;
use lanfirst_core::torrent::MAX_METADATA;
use lanfirst_core::{GroupKeys, Id};
use sha1::{Digest, Sha1};

use super::member::{Heard, Member, Trouble};
use super::program::Error;
use super::reading::{self, ping};
use super::report::{Blame, Breach, Duty, Report};

const DUTIES: [Duty; 12] = {
    use Duty::*;
    [Accept, Transmit, UnusedBytes, ReadOn, BufferSize, Close, Timer, Channel, ReadGap, NoBlocking, UnsentBytes, Reset]
};
/// The time that a node gives a handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough for a program to fill a socket.
const STALL: Duration = Duration::from_millis(500);
const SMALL_BLOCK: u32 = 16 << 10;
const BIG_BLOCK: u32 = 128 << 10;
/// So many big blocks are more than the buffers of two sockets hold.
const FLOOD: usize = 96;
/// Our number for metadata messages.
const METADATA: u8 = 3;

struct Program {
    patience: Duration,
    info_hash: Id,
    keys: GroupKeys,
    address: SocketAddr,
}

pub(super) fn check(patience: Duration, info_hash: Id, secret: [u8; 32], address: SocketAddr) -> Result<Report, Error> {
    let first = TcpStream::connect_timeout(&address, patience).map_err(Error::Connect)?;
    let (program, mut unseen) = (Program { patience, info_hash, keys: GroupKeys::new(&secret), address }, Vec::new());
    let outcome = program.check_link(first).and_then(|()| program.check_content(&mut unseen));
    Ok(Report::new(&DUTIES, outcome, &unseen))
}

impl Program {
    fn check_link(&self, stream: TcpStream) -> Result<(), Breach> {
        let greeted = Member::initiator(stream, &self.keys, self.patience);
        let greeted = greeted.and_then(|mut member| member.expect(&Heard::Established).map(|()| member));
        let mut member = greeted.blame(Duty::Accept, "after our first handshake message")?;
        member
            .expect(&Heard::Proved)
            .and_then(|()| ping(&mut member, 0))
            .blame(Duty::Transmit, "after the handshake")?;
        reading::check(&mut member)?;

        let goodbye = member.send(Frame::Goodbye { leaving: true });
        goodbye.and_then(|()| await_end(&mut member, self.patience)).blame(Duty::Close, "after our Goodbye")?;

        let identity = Identity::new([0; 32]);
        let silent = self.connect().and_then(|stream| Member::responder(stream, &identity, &self.keys, self.patience));
        let ended = silent.and_then(|mut member| await_end(&mut member, HANDSHAKE_TIMEOUT + self.patience));
        ended.blame(Duty::Timer, "on a connection that never began its handshake")
    }

    fn check_content(&self, unseen: &mut Vec<(Duty, &str)>) -> Result<(), Breach> {
        let mut member = self.open().blame(Duty::Channel, "after our Open")?;
        let info = fetch_metadata(&mut member).blame(Duty::Channel, "when we asked for the metadata")?;
        let content = Content::torrent(info).ok().filter(|content| content.id() == self.info_hash);
        let content = content.ok_or("it was not that of the link").blame(Duty::Channel, "when the metadata came")?;
        let layout = content.layout();
        let Some(last) = layout.pieces().checked_sub(1) else {
            unseen.extend(DUTIES[8..].iter().map(|duty| (*duty, "the file is empty")));
            return Ok(());
        };
        let mut first_piece = Vec::new();
        for piece in [last, 0] {
            let occasion = format!("when we asked for piece {piece}");
            first_piece = fetch_piece(&mut member, piece, layout.size(piece)).blame(Duty::ReadGap, &occasion)?;
            if Sha1::digest(&first_piece)[..] != content.hashes()[piece as usize] {
                return Err("it sent other bytes").blame(Duty::ReadGap, &occasion);
            }
        }

        let block = Block { piece: 0, begin: 0, length: layout.size(0).min(BIG_BLOCK) };
        let stall = |member: &mut Member| member.say([Message::Request(block); FLOOD]).map(|()| thread::sleep(STALL));
        let stalled = self.link().and_then(|mut other| stall(&mut member).and_then(|()| ping(&mut other, 0)));
        stalled.blame(Duty::NoBlocking, "on a second link, while we did not read the first")?;
        let occasion = "once we read again";
        let mut served = 0;
        for _ in 0..FLOOD {
            let Some(bytes) = await_answer(&mut member).blame(Duty::UnsentBytes, occasion)? else { continue };
            if bytes != first_piece[..block.length as usize] {
                return Err("a block had other bytes").blame(Duty::UnsentBytes, occasion);
            }
            served += bytes.len();
        }
        if served < FLOOD / 2 * BIG_BLOCK as usize {
            unseen.extend(DUTIES[9..].iter().map(|duty| (*duty, "it served too little to fill a socket")));
        }

        // To close a socket with unread bytes resets it.
        let reset = stall(&mut member).map(|()| drop(member)).map(|()| thread::sleep(STALL));
        reset.and_then(|()| ping(&mut self.link()?, 0)).blame(Duty::Reset, "on the next link")
    }

    fn connect(&self) -> Result<TcpStream, Trouble> {
        TcpStream::connect_timeout(&self.address, self.patience).map_err(|_| Trouble::Closed)
    }

    fn link(&self) -> Result<Member, Trouble> {
        let mut member = Member::initiator(self.connect()?, &self.keys, self.patience)?;
        member.expect(&Heard::Proved).map(|()| member)
    }

    /// A link with a channel on which we are unchoked.
    fn open(&self) -> Result<Member, Trouble> {
        let mut member = self.link()?;
        let (channel, content) = (member.channel(), self.info_hash);
        member.send(Frame::Open { channel, group: 0, content, length: 0, piece_length: 0 })?;
        member.expect(&Heard::Accept)?;
        let mut handshake = ExtensionHandshake::default();
        handshake.metadata_id = Some(METADATA);
        let handshake = handshake.encode();
        let handshake = Message::Extended { id: 0, payload: Part::whole(handshake.as_ref()) };
        member.say([Message::HaveNone, handshake, Message::Interested])?;
        member.expect(&Heard::Unchoke).map(|()| member)
    }
}

fn await_end(member: &mut Member, limit: Duration) -> Result<(), Trouble> {
    let deadline = Instant::now() + limit;
    loop {
        match member.next(deadline) {
            Ok(_) => {}
            Err(Trouble::Closed) => return Ok(()),
            Err(Trouble::Silence) => return Err(Trouble::StaysOpen),
            Err(trouble) => return Err(trouble),
        }
    }
}

fn fetch_metadata(member: &mut Member) -> Result<Vec<u8>, Trouble> {
    let (id, size) = member.wait_for(|heard| {
        let Heard::Extended(0, payload) = heard else { return None };
        let theirs = ExtensionHandshake::decode(payload).ok()?;
        theirs.metadata_id.zip(theirs.metadata_size)
    })?;
    let mut info = Vec::new();
    for piece in 0..(size as usize).min(MAX_METADATA).div_ceil(METADATA_PIECE) as u32 {
        let (request, _) = MetadataMessage::Request { piece }.encode();
        member.say([Message::Extended { id, payload: Part::whole(request.as_ref()) }])?;
        info.extend(member.wait_for(|heard| {
            let Heard::Extended(METADATA, payload) = heard else { return None };
            let MetadataMessage::Data { bytes, .. } = MetadataMessage::decode(payload).ok()?? else { return None };
            bytes.get(..bytes.len().min(METADATA_PIECE)).map(<[u8]>::to_vec)
        })?);
    }
    Ok(info)
}

/// A small block at a time, which every socket has room for.
fn fetch_piece(member: &mut Member, piece: u32, size: u32) -> Result<Vec<u8>, Trouble> {
    let mut bytes = Vec::new();
    for begin in (0..size).step_by(SMALL_BLOCK as usize) {
        let length = SMALL_BLOCK.min(size - begin);
        member.say([Message::Request(Block { piece, begin, length })])?;
        bytes.extend(await_answer(member)?.into_iter().flatten().take(length as usize + 1));
    }
    Ok(bytes)
}

/// A block, or `None` for a Reject.
fn await_answer(member: &mut Member) -> Result<Option<Vec<u8>>, Trouble> {
    member.wait_for(|heard| match heard {
        Heard::Piece(_, bytes) => Some(Some(bytes.clone())),
        Heard::Reject => Some(None),
        _ => None,
    })
}
