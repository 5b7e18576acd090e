//! Verifying the pieces that an earlier attempt has left.

use alloc::vec::Vec;

use crate::node::Job;
use crate::node::bits::Bits;
use crate::node::tally::Provider;
use crate::node::transfers::scope::Scope;

/// Pieces that are with the driver at once.
const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Resume {
    left: Bits,
    cursor: u32,
    asked: Vec<(Job, u32)>,
}

impl Resume {
    /// Any piece of a torrent may be there. Of other content, only those with `hashes` may.
    pub fn new(scope: &mut Scope<'_>, hashes: Vec<(u32, [u8; 20])>) -> Self {
        let pieces = scope.holding.layout().map_or(0, |layout| layout.pieces());
        let mut left = Bits::full(if scope.holding.is_torrent() { pieces } else { 0 });
        for (piece, hash) in hashes.into_iter().filter(|(piece, _)| *piece < pieces) {
            scope.holding.learn_hash(piece, hash);
            left.insert(piece);
        }
        scope.holding.unwanted().iter().for_each(|piece| _ = left.remove(piece));
        Self { left, ..Self::default() }
    }

    /// Whether there are pieces, and none of them has been looked at.
    pub fn is_unstarted(&self) -> bool {
        self.left.count() > 0 && self.asked.is_empty() && self.cursor == 0
    }

    /// Hands the driver more pieces. False once all have been verified.
    pub fn ask(&mut self, scope: &mut Scope<'_>) -> bool {
        while self.asked.len() < AT_ONCE
            && let Some(piece) = self.left.next_among(self.cursor, None).filter(|piece| self.left.remove(*piece))
        {
            self.cursor = piece + 1;
            self.asked.push((scope.verify(piece), piece));
        }
        !self.asked.is_empty()
    }

    /// A piece that `is_unconfirmed` may be of another version than the origin's.
    pub fn handle_hash(
        &mut self,
        scope: &mut Scope<'_>,
        job: Job,
        piece: u32,
        hash: Option<[u8; 20]>,
        is_unconfirmed: bool,
    ) {
        let place = self.asked.iter().position(|asked| *asked == (job, piece));
        let Some((place, content)) = place.zip(scope.holding.content()) else { return };
        self.asked.swap_remove(place);
        if hash == Some(content.hashes()[piece as usize]) {
            let size = content.layout().size(piece);
            scope.holding.tally_mut().credit(Provider::Disk, size.into());
            scope.holding.gain(piece, is_unconfirmed);
            for channel in scope.channels.iter_mut() {
                channel.handle_gained(piece);
                channel.send_have(scope.cx, scope.holding, piece);
            }
        }
    }
}
