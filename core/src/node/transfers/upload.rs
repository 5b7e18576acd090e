//! Serving one holding: its blocks, suggestions, complaints, and the stay after a download.

use core::ops::Range;
use core::time::Duration;

use super::scope::Scope;
use crate::Instant;
use crate::bt::{Block, Message, Part};
use crate::node::timers::Timer;
use crate::node::{ConnId, Event, Job, Read, TransferId};

/// Room for a Vouch, the header of a Data frame and the header of a Piece.
pub const BLOCK_HEADERS: usize = 64;
/// A finished download is quiet once nothing has been taken for so long, or after `MAX_LINGER`.
const QUIET: Duration = Duration::from_secs(1);
const MAX_LINGER: Duration = Duration::from_secs(30);
/// So that complaints cannot keep our disk busy.
const RECHECK_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Upload {
    /// Suggestions go round the pieces, which keeps their copies even.
    next_suggestion: u32,
    last_block: Instant,
    /// When the download finished, until it has been reported quiet.
    lingering: Option<Instant>,
    /// The latest check that a complaint has caused.
    recheck: Option<(Job, Instant)>,
}

/// A block to send, or as much of it as fits.
pub struct Outgoing {
    transfer: TransferId,
    block: Block,
    range: Range<u32>,
    offset: u64,
    hash: Option<[u8; 20]>,
}

impl Outgoing {
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// The piece and its hash, if the peer must be told that first.
    pub fn vouch(&self) -> Option<(u32, [u8; 20])> {
        self.hash.map(|hash| (self.block.piece, hash))
    }

    /// Writes the header of a Piece if the block begins here. Gives its length and the content's together.
    pub fn write_header(&self, out: &mut [u8]) -> usize {
        let (data, mut length) = (Part { total: self.block.length, offset: self.range.start, bytes: &[] }, 0);
        Message::Piece { piece: self.block.piece, begin: self.block.begin, data }.encode(|header| {
            out[length..][..header.len()].copy_from_slice(header);
            length += header.len();
        });
        length + self.len()
    }

    /// The read that fills the buffer up to `end`.
    pub fn read(&self, conn: ConnId, end: usize) -> Read {
        Read { transfer: self.transfer, offset: self.offset, gap: end - self.len()..end, conn }
    }
}

impl Upload {
    /// Whether it has nothing to remember once its channels have closed.
    pub fn is_idle(&self) -> bool {
        self.lingering.is_none() && self.recheck.is_none()
    }

    pub fn poll_block(&mut self, scope: &mut Scope<'_>, conn: ConnId, most: usize) -> Option<Outgoing> {
        let content = scope.holding.content().filter(|_| most > 0)?;
        let (block, range) = scope.channels.get_mut(conn)?.poll_block(most)?;
        let offset = content.layout().offset(block.piece) + u64::from(block.begin + range.start);
        let needs_hash = range.start == 0 && content.info().is_none();
        let hash = content.hashes().get(block.piece as usize).copied().filter(|_| needs_hash);
        if block.begin + range.end == content.layout().size(block.piece) {
            scope.channels.get_mut(conn)?.note_given(block.piece);
        }
        scope.cx.count_served(range.len());
        scope.holding.tally_mut().count_upload(range.len());
        self.last_block = scope.now();
        Some(Outgoing { transfer: scope.id, block, range, offset, hash })
    }

    pub fn suggest(&mut self, scope: &mut Scope<'_>, conn: ConnId) {
        let pieces = if scope.holding.is_complete() { scope.holding.have().count() } else { 0 };
        let Some(channel) = scope.channels.get_mut(conn) else { return };
        let mut next_few = (0..pieces.min(16)).map(|step| (self.next_suggestion + step) % pieces);
        if let Some(piece) = next_few.find(|piece| !channel.holds(*piece)) {
            self.next_suggestion = piece + 1;
            channel.suggest(scope.cx, piece);
        }
    }

    /// A peer says that a piece of ours was wrong. A file can change without its metadata showing it.
    pub fn handle_complaint(&mut self, scope: &mut Scope<'_>, piece: u32) {
        let is_paused = self.recheck.is_some_and(|(_, since)| scope.now() - since < RECHECK_PAUSE);
        if scope.holding.have().contains(piece) && !is_paused {
            self.recheck = Some((scope.verify(piece), scope.now()));
        }
    }

    /// Whether this hash, of a piece that drew a complaint, shows that the stored content has changed.
    pub fn finds_damage(&self, scope: &Scope<'_>, job: Job, piece: u32, hash: Option<[u8; 20]>) -> bool {
        let expected = || scope.holding.content()?.hashes().get(piece as usize).copied();
        self.recheck.is_some_and(|(ours, _)| ours == job) && scope.holding.have().contains(piece) && hash != expected()
    }

    /// The download has finished, and its process waits to hear that it may exit.
    pub fn start_lingering(&mut self, now: Instant) {
        self.lingering = Some(now);
        self.last_block = now;
    }

    pub fn report_if_quiet(&mut self, scope: &mut Scope<'_>) {
        let Some(since) = self.lingering.filter(|_| scope.holding.is_complete()) else { return };
        let due = (self.last_block + QUIET).min(since + MAX_LINGER);
        if scope.channels.is_empty() || due <= scope.now() {
            self.lingering = None;
            scope.cx.cancel(Timer::Quiet(scope.id));
            scope.cx.report(Event::Quiet { transfer: scope.id });
        } else {
            scope.cx.wake_by(Timer::Quiet(scope.id), due);
        }
    }
}
