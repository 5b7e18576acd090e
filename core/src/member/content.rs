//! The one torrent that a member fetches and serves. A piece's bit is set only after its bytes have
//! been read back from storage with the right hash, so storage needs no journal.

use managed::ManagedSlice;
use sha1::{Digest, Sha1};

use super::action::{Event, Events, Failure, Progress};
use super::storage::{Appender, Geometry, MAX_WORD, Storage, StorageError};
use crate::bencode::Value;
use crate::torrent::Info;
use crate::{Id, Layout};

/// How much of a piece is read at once for hashing. It lies on the stack.
const CHUNK: usize = 512;

pub(super) struct Content<'a, S> {
    storage: S,
    /// As the peer wire has it: the first piece in the high bit.
    bits: ManagedSlice<'a, u8>,
    id: Id,
    phase: Phase,
    count: u32,
    /// No piece before this one is missing.
    first_missing: u32,
    /// Counts the pieces gained, so that a channel can tell cheaply whether it has news to send.
    gains: u32,
    uploaded: u64,
}

#[derive(Clone, Copy)]
enum Phase {
    /// Before the first fetch, and after a failure.
    Idle,
    Metadata,
    /// Hashing what an earlier run has left, of which this piece is next.
    Checking(Torrent, u32),
    Pieces(Torrent),
}

#[derive(Clone, Copy)]
struct Torrent {
    layout: Layout,
    /// The length of the info dictionary, and where the piece hashes start in it.
    size: usize,
    hashes: usize,
}

impl<'a, S: Storage> Content<'a, S> {
    pub(super) fn new(storage: S, bits: ManagedSlice<'a, u8>) -> Self {
        Self { storage, bits, id: Id::default(), phase: Phase::Idle, count: 0, first_missing: 0, gains: 0, uploaded: 0 }
    }

    pub(super) fn fetch(&mut self, id: Id, events: &mut Events) {
        self.bits.fill(0);
        self.id = id;
        self.phase = Phase::Metadata;
        self.count = 0;
        self.first_missing = 0;
        self.uploaded = 0;
        events.withdraw_ending();
        let Geometry { capacity, sector, word } = self.storage.geometry();
        let sizes = [capacity, self.storage.metadata().len() as u64];
        if !(1..=MAX_WORD as u32).contains(&word)
            || sector == 0
            || !sector.is_multiple_of(word)
            || sizes.iter().any(|size| !size.is_multiple_of(sector.into()))
        {
            return self.fail(Failure::Geometry, events);
        }
        match self.stored_torrent() {
            Some(Ok(torrent)) => self.phase = Phase::Checking(torrent, 0),
            Some(Err(failure)) => self.fail(failure, events),
            None => {}
        }
    }

    /// Checks one more piece of an earlier run, which bounds the work of one call. True after the last.
    pub(super) fn check_next(&mut self, events: &mut Events) -> bool {
        let Phase::Checking(torrent, piece) = self.phase else { return false };
        if piece == torrent.layout.pieces() {
            self.start(torrent, events);
            return true;
        }
        self.phase = Phase::Checking(torrent, piece + 1);
        if self.is_intact(torrent, piece, events) {
            self.gain(piece);
        }
        false
    }

    /// Takes up the metadata that has just been stored. False if it is not ours.
    pub(super) fn adopt_metadata(&mut self, events: &mut Events) -> bool {
        match self.stored_torrent() {
            Some(Ok(torrent)) => self.start(torrent, events),
            Some(Err(failure)) => self.fail(failure, events),
            None => return false,
        }
        true
    }

    /// Takes up a piece that has just been stored. False if its sender is to blame.
    pub(super) fn adopt_piece(&mut self, piece: u32, events: &mut Events) -> bool {
        let Phase::Pieces(torrent) = self.phase else { return true };
        if !self.is_intact(torrent, piece, events) {
            return !self.is_open();
        }
        self.gain(piece);
        if self.is_complete() {
            events.push(Event::Complete);
        }
        true
    }

    /// A peer says that a piece of ours was wrong, and flash does wear out.
    pub(super) fn recheck(&mut self, piece: u32, events: &mut Events) {
        let Phase::Pieces(torrent) = self.phase else { return };
        if self.has(piece) && !self.is_intact(torrent, piece, events) && self.is_open() {
            self.bits[piece as usize / 8] &= !mask(piece);
            self.count -= 1;
            self.first_missing = self.first_missing.min(piece);
            events.withdraw_ending();
            events.push(Event::Damaged { piece });
        }
    }

    /// False if the storage has failed.
    pub(super) fn append(&mut self, appender: &mut Appender, bytes: &[u8], events: &mut Events) -> bool {
        self.is_open() && appender.append(&mut self.storage, bytes).map_err(|it| self.fail(it.into(), events)).is_ok()
    }

    /// Reads bytes for a peer. False if the storage has failed.
    pub(super) fn serve(&mut self, offset: u64, buffer: &mut [u8], events: &mut Events) -> bool {
        self.uploaded += buffer.len() as u64;
        self.read(offset, buffer, events)
    }

    pub(super) fn id(&self) -> Id {
        self.id
    }

    /// Whether channels may be open for it.
    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Metadata | Phase::Pieces(_))
    }

    pub(super) fn is_checking(&self) -> bool {
        matches!(self.phase, Phase::Checking(..))
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.is_open() && !self.is_complete()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.layout().is_some_and(|layout| self.count == layout.pieces())
    }

    pub(super) fn layout(&self) -> Option<Layout> {
        self.torrent().map(|torrent| torrent.layout)
    }

    /// The layout as Open and Accept state it.
    pub(super) fn stated_layout(&self) -> (u64, u32) {
        self.layout().map_or((0, 0), |layout| (layout.length(), layout.piece_length()))
    }

    pub(super) fn metadata(&self) -> Option<&[u8]> {
        self.storage.metadata().get(..self.torrent()?.size)
    }

    pub(super) fn bitfield(&self) -> &[u8] {
        &self.bits[..self.layout().map_or(0, |layout| layout.pieces().div_ceil(8) as usize)]
    }

    pub(super) fn has(&self, piece: u32) -> bool {
        self.bits.get(piece as usize / 8).is_some_and(|byte| byte & mask(piece) != 0)
    }

    pub(super) fn first_missing(&self) -> u32 {
        self.first_missing
    }

    pub(super) fn gains(&self) -> u32 {
        self.gains
    }

    pub(super) fn progress(&self) -> Option<Progress> {
        Some(Progress { layout: self.layout()?, pieces: self.count, uploaded: self.uploaded })
    }

    pub(super) fn storage(&self) -> &S {
        &self.storage
    }

    pub(super) fn storage_mut(&mut self) -> &mut S {
        &mut self.storage
    }

    fn torrent(&self) -> Option<Torrent> {
        if let Phase::Pieces(torrent) = self.phase { Some(torrent) } else { None }
    }

    /// `None` unless the storage holds the metadata of our info hash.
    fn stored_torrent(&self) -> Option<Result<Torrent, Failure>> {
        let raw = Value::parse(self.storage.metadata()).ok()?.0.raw();
        (Sha1::digest(raw) == self.id.0).then(|| {
            let (info, geometry) = (Info::parse(raw)?, self.storage.geometry());
            let layout = info.layout();
            if layout.length() > geometry.capacity {
                Err(Failure::TooLong)
            } else if layout.pieces().div_ceil(8) as usize > self.bits.len() {
                Err(Failure::TooManyPieces)
            } else if layout.pieces() > 1 && !layout.piece_length().is_multiple_of(geometry.sector) {
                Err(Failure::PieceLength)
            } else {
                Ok(Torrent {
                    layout,
                    size: raw.len(),
                    hashes: info.piece_hashes().as_ptr().addr() - raw.as_ptr().addr(),
                })
            }
        })
    }

    fn start(&mut self, torrent: Torrent, events: &mut Events) {
        self.phase = Phase::Pieces(torrent);
        events.push(Event::Started { layout: torrent.layout, reused: self.count });
        if self.is_complete() {
            events.push(Event::Complete);
        }
    }

    fn is_intact(&mut self, torrent: Torrent, piece: u32, events: &mut Events) -> bool {
        let (mut hash, mut buffer) = (Sha1::new(), [0; CHUNK]);
        let (start, size) = (torrent.layout.offset(piece), torrent.layout.size(piece) as usize);
        for done in (0..size).step_by(CHUNK) {
            let chunk = &mut buffer[..CHUNK.min(size - done)];
            if !self.read(start + done as u64, chunk, events) {
                return false;
            }
            hash.update(chunk);
        }
        let hashes = self.storage.metadata().get(torrent.hashes + 20 * piece as usize..);
        hashes.is_some_and(|hashes| hashes.starts_with(&hash.finalize()))
    }

    fn read(&mut self, offset: u64, buffer: &mut [u8], events: &mut Events) -> bool {
        self.storage.read(offset, buffer).map_err(|StorageError| self.fail(StorageError.into(), events)).is_ok()
    }

    fn gain(&mut self, piece: u32) {
        self.count += u32::from(!self.has(piece));
        self.bits[piece as usize / 8] |= mask(piece);
        self.gains = self.gains.wrapping_add(1);
        while self.has(self.first_missing) {
            self.first_missing += 1;
        }
    }

    fn fail(&mut self, failure: Failure, events: &mut Events) {
        self.phase = Phase::Idle;
        events.push(Event::Failed(failure));
    }
}

fn mask(piece: u32) -> u8 {
    0x80 >> (piece % 8)
}
