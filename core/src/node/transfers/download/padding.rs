//! The ends of pieces that are only padding (BEP 47), and need not be fetched.

use alloc::vec::Vec;

use super::piece::UNIT;
use crate::Layout;
use crate::torrent::Info;

/// The pieces that end in a whole block of padding, in order, each with the length of its other blocks.
#[derive(Default)]
pub struct Padding(Vec<(u32, u32)>);

impl Padding {
    pub fn of(info: Info<'_>) -> Self {
        let (layout, mut shortened) = (info.layout(), Vec::new());
        // Where the files so far end, and where the last stored byte of them does.
        let (mut end, mut stored_end, mut piece) = (0, 0, 0);
        for file in info.files().filter(|file| file.length > 0) {
            end += file.length;
            if !file.is_padding {
                stored_end = end;
            }
            while piece < layout.pieces() && layout.offset(piece + 1) <= end {
                // One block is always fetched, since a piece is hashed when its last block is written.
                let needed = stored_end.saturating_sub(layout.offset(piece)).max(1).next_multiple_of(UNIT.into());
                if needed < layout.size(piece).into() {
                    shortened.push((piece, needed as u32));
                }
                piece += 1;
            }
        }
        Self(shortened)
    }

    /// How much of a piece must be fetched.
    pub fn needed(&self, layout: Layout, piece: u32) -> u32 {
        self.0.binary_search_by_key(&piece, |(piece, _)| *piece).map_or(layout.size(piece), |place| self.0[place].1)
    }
}
