//! A set of pieces in constant room. Members fetch in order, so what one has is a run from the
//! start and a few pieces beyond it.

use core::ops::Range;

/// Every piece before `base`, and any of the 64 that follow.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Frontier {
    base: u32,
    ahead: u64,
    has_overflowed: bool,
}

impl Frontier {
    pub(super) const ALL: Self = Self::before(u32::MAX);

    pub(super) const fn before(base: u32) -> Self {
        Self { base, ahead: 0, has_overflowed: false }
    }

    /// Adds a piece if it is within reach. The pieces that are `irrelevant` are taken in as well, so
    /// that the room goes to those that matter.
    pub(super) fn insert(&mut self, piece: u32, irrelevant: impl Fn(u32) -> bool) {
        self.advance(&irrelevant);
        if let Some(offset) = piece.checked_sub(self.base) {
            self.ahead |= 1u64.checked_shl(offset).unwrap_or(0);
            self.has_overflowed |= offset >= u64::BITS;
        }
        self.advance(&irrelevant);
    }

    pub(super) fn contains(&self, piece: u32) -> bool {
        piece.checked_sub(self.base).is_none_or(|offset| self.ahead.checked_shr(offset).unwrap_or(0) & 1 == 1)
    }

    /// The pieces that `insert` can add.
    pub(super) fn reach(&self) -> Range<u32> {
        self.base..self.base.saturating_add(u64::BITS)
    }

    /// Whether a piece was out of reach, so that the set may be larger than we know.
    pub(super) fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }

    fn advance(&mut self, irrelevant: impl Fn(u32) -> bool) {
        while self.base < u32::MAX && (self.ahead & 1 == 1 || irrelevant(self.base)) {
            self.base += 1;
            self.ahead >>= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_pieces_fit_if_they_come_nearly_in_order() {
        let mut set = Frontier::default();
        (0..10_240).for_each(|piece| set.insert(piece ^ 63, |_| false));
        assert!(set.contains(10_239) && !set.contains(10_240) && !set.has_overflowed());
    }

    #[test]
    fn a_piece_out_of_reach_is_forgotten_unless_those_before_it_are_irrelevant() {
        let sets = [0, 100].map(|held| {
            let mut set = Frontier::default();
            set.insert(130, |piece| piece < held);
            (set.contains(130), set.contains(129), set.has_overflowed())
        });
        assert_eq!(sets, [(false, false, true), (true, false, false)]);
    }
}
