//! What one channel is fetching: the metadata or one piece. Either comes from one peer, in order,
//! so flash is written in order and a wrong hash has one culprit.

use core::time::Duration;

use super::outbox::{Outbox, Wire};
use super::storage::{Appender, Area};
use crate::bt::Block;
use crate::bt::extension::{METADATA_PIECE, MetadataMessage};
use crate::{Instant, Layout};

/// The size that every BitTorrent peer serves. A piece of metadata has it too.
pub(super) const BLOCK: u32 = METADATA_PIECE as u32;
/// How long a block may take. That allows for a peer that is erasing, or hashing a long piece.
const STALL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Metadata,
    Piece(u32),
}

pub(super) struct Task {
    target: Target,
    appender: Appender,
    /// How much of it has been asked for.
    requested: u32,
    deadline: Instant,
}

impl Task {
    pub(super) fn metadata(now: Instant, size: u32) -> Self {
        Self::new(now, Target::Metadata, Appender::new(Area::Metadata, 0, size))
    }

    pub(super) fn piece(now: Instant, layout: Layout, piece: u32) -> Self {
        Self::new(now, Target::Piece(piece), Appender::new(Area::Content, layout.offset(piece), layout.size(piece)))
    }

    /// Keeps up to `depth` requests open.
    pub(super) fn request(&mut self, wire: &mut Wire, outbox: &mut Outbox, depth: usize, metadata_id: u8) {
        let received = self.appender.received();
        let size = received + self.appender.missing();
        match self.target {
            Target::Metadata if self.requested <= received && outbox.has_room() => {
                let request = MetadataMessage::Request { piece: received / BLOCK };
                outbox.send_metadata(metadata_id, request, 0..0);
                self.requested = received.saturating_add(BLOCK);
            }
            Target::Metadata => {}
            Target::Piece(piece) => {
                // What was rejected, or came out of order and was dropped, is asked for again.
                if wire.requests().next().is_none() {
                    self.requested = received;
                }
                while self.requested < size && wire.requests().count() < depth && outbox.has_room() {
                    let block = Block { piece, begin: self.requested, length: BLOCK.min(size - self.requested) };
                    if !wire.request(block, |message| outbox.send(message)) {
                        break;
                    }
                    self.requested += block.length;
                }
            }
        }
    }

    /// Where to store `length` bytes at `offset` in `target`, if they are the next that it needs.
    pub(super) fn accept(&mut self, now: Instant, target: Target, offset: u64, length: usize) -> Option<&mut Appender> {
        if target != self.target || offset != u64::from(self.appender.received()) {
            return None;
        }
        // Only a whole block buys more time, so a trickle of bytes cannot hold a piece for ever.
        if offset % u64::from(BLOCK) + length as u64 >= u64::from(BLOCK) {
            self.extend(now);
        }
        Some(&mut self.appender)
    }

    pub(super) fn extend(&mut self, now: Instant) {
        self.deadline = now + STALL;
    }

    pub(super) fn target(&self) -> Target {
        self.target
    }

    pub(super) fn deadline(&self) -> Instant {
        self.deadline
    }

    fn new(now: Instant, target: Target, appender: Appender) -> Self {
        Self { target, appender, requested: 0, deadline: now + STALL }
    }
}
