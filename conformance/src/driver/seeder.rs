//! A member that shares a made-up file with one run of the program, and notes how far that gets.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use lanfirst_core::GroupKeys;
use lanfirst_core::bt::extension::{ExtensionHandshake, MetadataMessage};
use lanfirst_core::bt::{Block, Message, Part};
use lanfirst_core::invite::Link;
use lanfirst_core::link::{Frame, Identity};
use lanfirst_core::node::Content;
use lanfirst_core::torrent::{InfoBuilder, Magnet};
use sha1::{Digest, Sha1};

use super::member::{Heard, Member, Trouble, random};
use super::program::{Download, Error};
use crate::suite::excerpt;

const PIECE: u32 = 256 << 10;
/// Every request starts at a multiple of this.
const UNIT: u32 = 16 << 10;
/// How often the program is looked at while its link is silent.
const POLL: Duration = Duration::from_millis(10);
/// Our number for metadata messages.
const METADATA: u8 = 3;

/// Starts the program on a link, and gives the socket that it will dial.
pub(super) type Start<'a> = dyn FnMut(&str) -> Result<(TcpListener, Box<dyn Download>), Error> + 'a;

pub(super) struct Seeder {
    patience: Duration,
    file: Vec<u8>,
    content: Content,
    keys: GroupKeys,
    identity: Identity,
    listener: TcpListener,
    download: Box<dyn Download>,
    outcome: Option<Result<Vec<u8>, String>>,
    /// The program's number for metadata messages.
    metadata_id: u8,
    has_sent_metadata: bool,
    /// The numbers of the units that have been served.
    served: BTreeSet<usize>,
    /// Whether the next block is to be wrong.
    lies: bool,
}

/// Why the program has not got as far as it should have.
#[derive(Debug, thiserror::Error)]
pub(super) enum Setback {
    #[error(transparent)]
    Link(#[from] Trouble),
    #[error("it called a piece bad")]
    BadPiece,
    #[error("it ended: {0}")]
    Ended(String),
}

impl Seeder {
    pub(super) fn new(patience: Duration, length: usize, start: &mut Start<'_>) -> Result<Self, Error> {
        let (mut file, secret) = (vec![0; length], random());
        fastrand::fill(&mut file);
        let hashes: Vec<u8> = file.chunks(PIECE as usize).flat_map(Sha1::digest).collect();
        let info = InfoBuilder::new("check.bin", PIECE).single(length as u64, false).finish(&hashes);
        let content = Content::torrent(info).expect("the layout is within the limits");
        let (listener, download) = start(&Link::new(Magnet::new(content.id()), Some(secret)).to_string())?;
        Ok(Self {
            patience,
            file,
            content,
            keys: GroupKeys::new(&secret),
            identity: Identity::new(random()),
            listener,
            download,
            outcome: None,
            metadata_id: 0,
            has_sent_metadata: false,
            served: BTreeSet::new(),
            lies: false,
        })
    }

    pub(super) fn has_sent_metadata(&self) -> bool {
        self.has_sent_metadata
    }

    /// The share of the file that has been requested, in percent.
    pub(super) fn served(&self) -> usize {
        100 * self.served.len() / self.file.len().div_ceil(UNIT as usize)
    }

    pub(super) fn lie_once(&mut self) {
        self.lies = true;
    }

    /// Once the program has ended in success: whether its bytes are the file's.
    pub(super) fn has_delivered(&self) -> Option<bool> {
        self.outcome.as_ref()?.as_ref().ok().map(|bytes| *bytes == self.file)
    }

    pub(super) fn accept(&mut self, limit: Duration) -> Result<Member, Setback> {
        let deadline = Instant::now() + limit;
        loop {
            if let Ok((stream, _)) = self.listener.accept() {
                return Ok(Member::responder(stream, &self.identity, &self.keys, self.patience)?);
            }
            self.wait_a_little(deadline)?;
        }
    }

    /// Answers until `is_done`. The program has its patience anew with each block that it has not had before.
    pub(super) fn serve(&mut self, member: &mut Member, is_done: impl Fn(&Self) -> bool) -> Result<(), Setback> {
        let (mut served, mut deadline) = (self.served.len(), Instant::now() + self.patience);
        while !is_done(self) {
            self.check_program()?;
            if self.served.len() > served {
                (served, deadline) = (self.served.len(), Instant::now() + self.patience);
            }
            match member.next(deadline.min(Instant::now() + POLL)) {
                _ if Instant::now() >= deadline => return Err(Trouble::Silence.into()),
                Ok(Heard::BadPiece) => return Err(Setback::BadPiece),
                // A failed write shows as the end of the stream, after what came before it has been read.
                Ok(heard) => _ = self.answer(member, heard),
                Err(Trouble::Silence) => {}
                Err(Trouble::Closed) if self.served() == 100 => return self.await_end(deadline),
                Err(trouble) => return Err(trouble.into()),
            }
            self.outcome = self.outcome.take().or_else(|| self.download.poll());
        }
        Ok(())
    }

    fn await_end(&mut self, deadline: Instant) -> Result<(), Setback> {
        while self.has_delivered().is_none() {
            self.wait_a_little(deadline)?;
        }
        Ok(())
    }

    fn wait_a_little(&mut self, deadline: Instant) -> Result<(), Setback> {
        self.check_program()?;
        if Instant::now() >= deadline {
            return Err(Trouble::Silence.into());
        }
        thread::sleep(POLL);
        self.outcome = self.download.poll();
        Ok(())
    }

    fn check_program(&self) -> Result<(), Setback> {
        match &self.outcome {
            None => Ok(()),
            Some(Ok(_)) => Err(Setback::Ended("it claimed success".into())),
            Some(Err(reason)) => Err(Setback::Ended(excerpt(reason))),
        }
    }

    fn answer(&mut self, member: &mut Member, heard: Heard) -> Result<(), Trouble> {
        let (channel, layout, info) =
            (member.channel(), self.content.layout(), self.content.info().unwrap_or_default());
        match heard {
            Heard::Open(content) if content == self.content.id() => {
                member.send(Frame::Accept { channel, length: layout.length(), piece_length: PIECE })?;
                let mut handshake = ExtensionHandshake::default();
                handshake.metadata_id = Some(METADATA);
                handshake.metadata_size = Some(info.len() as u32);
                let handshake = handshake.encode();
                member.say([Message::HaveAll, Message::Extended { id: 0, payload: Part::whole(handshake.as_ref()) }])
            }
            Heard::Open(_) => member.send(Frame::Close { channel }),
            Heard::Extended(0, payload) => {
                self.metadata_id = ExtensionHandshake::decode(&payload)?.metadata_id.unwrap_or(self.metadata_id);
                Ok(())
            }
            Heard::Extended(METADATA, _) => {
                let (head, bytes) =
                    MetadataMessage::Data { piece: 0, total_size: info.len() as u32, bytes: info }.encode();
                let payload = [head.as_ref(), bytes].concat();
                self.has_sent_metadata = true;
                member.say([Message::Extended { id: self.metadata_id, payload: Part::whole(&payload) }])
            }
            Heard::Interested => member.say([Message::Unchoke]),
            Heard::Request(block @ Block { piece, begin, length }) => {
                if u64::from(begin) + u64::from(length) > layout.size(piece).into() {
                    return member.say([Message::Reject(block)]);
                }
                let start = layout.offset(piece) as usize + begin as usize;
                let mut bytes = self.file[start..][..length as usize].to_vec();
                bytes.iter_mut().take(std::mem::take(&mut self.lies).into()).for_each(|byte| *byte ^= 1);
                let units = start / UNIT as usize..(start + bytes.len()).div_ceil(UNIT as usize);
                self.served.extend(units);
                member.say([Message::Piece { piece, begin, data: Part::whole(&bytes) }])
            }
            _ => Ok(()),
        }
    }
}
