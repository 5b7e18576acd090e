//! Rarest first, in time that does not grow with the number of pieces.
//!
//! Wanted pieces are kept in one bit set for each number of copies. Each channel scans on from
//! where it last found one, which also keeps its reads and our writes sequential.

use alloc::vec::Vec;

use crate::node::bits::Bits;

/// Pieces with this many copies or more are all common enough.
const LEVELS: usize = 6;

#[derive(Default)]
pub struct Picker {
    /// How many peers have each piece. Those that said Have All add the same to all, and are left out.
    copies: Vec<u16>,
    wanted: [Bits; LEVELS],
    in_order: bool,
}

impl Picker {
    pub fn new(pieces: u32, have: &Bits, in_order: bool) -> Self {
        let mut picker = Self { copies: alloc::vec![0; pieces as usize], wanted: Default::default(), in_order };
        picker.wanted[0] = Bits::full(pieces);
        have.iter().for_each(|piece| _ = picker.take(piece));
        picker
    }

    pub fn is_in_order(&self) -> bool {
        self.in_order
    }

    /// Whether it was wanted.
    pub fn take(&mut self, piece: u32) -> bool {
        self.level(piece).is_some_and(|level| level.remove(piece))
    }

    pub fn put_back(&mut self, piece: u32) {
        self.level(piece).map(|level| level.insert(piece));
    }

    pub fn count_copy(&mut self, piece: u32, change: i16) {
        let was_wanted = self.take(piece);
        if let Some(copies) = self.copies.get_mut(piece as usize) {
            *copies = copies.saturating_add_signed(change);
        }
        if was_wanted {
            self.put_back(piece);
        }
    }

    /// Takes the rarest or the first wanted piece that a peer `has`; `None` stands for all.
    pub fn take_next(&mut self, has: Option<&Bits>, cursor: u32) -> Option<u32> {
        if self.in_order {
            let first = self.wanted.iter().filter_map(|level| level.next_among(0, has)).min()?;
            return self.take(first).then_some(first);
        }
        let levels = self.wanted.iter_mut().skip(has.is_some().into());
        levels.filter(|level| level.count() > 0).find_map(|level| {
            let piece = level.next_among(cursor, has)?;
            level.remove(piece).then_some(piece)
        })
    }

    fn level(&mut self, piece: u32) -> Option<&mut Bits> {
        let copies = *self.copies.get(piece as usize)?;
        self.wanted.get_mut(usize::from(copies).min(LEVELS - 1))
    }
}
