use alloc::vec::Vec;
use core::ops::Range;

/// A set of piece indices, which grows as needed.
#[derive(Clone, Default)]
pub struct Bits {
    words: Vec<u64>,
    count: u32,
}

impl Bits {
    pub fn full(pieces: u32) -> Self {
        let mut words = alloc::vec![u64::MAX; pieces as usize / 64];
        words.extend(Some((1 << (pieces % 64)) - 1).filter(|rest| *rest != 0));
        Self { words, count: pieces }
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn contains(&self, piece: u32) -> bool {
        self.word(piece as usize / 64) >> (piece % 64) & 1 == 1
    }

    /// Whether it is new.
    pub fn insert(&mut self, piece: u32) -> bool {
        if self.contains(piece) {
            return false;
        }
        let index = piece as usize / 64;
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        self.words[index] |= 1 << (piece % 64);
        self.count += 1;
        true
    }

    /// Whether it was there.
    pub fn remove(&mut self, piece: u32) -> bool {
        let was_there = self.contains(piece);
        if was_there {
            self.words[piece as usize / 64] &= !(1 << (piece % 64));
            self.count -= 1;
        }
        was_there
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        ones(self.words.iter().copied().enumerate())
    }

    /// The pieces in `range` that are not in the set.
    pub fn absent(&self, range: Range<u32>) -> impl Iterator<Item = u32> {
        let indices = range.start as usize / 64..(range.end as usize).div_ceil(64);
        ones(indices.map(|index| (index, !self.word(index)))).filter(move |piece| range.contains(piece))
    }

    /// The first piece from `start` on, wrapping round, that is also in `among`, if that is given.
    pub fn next_among(&self, start: u32, among: Option<&Self>) -> Option<u32> {
        let first = (start as usize / 64).min(self.words.len());
        let word = |index| (index, self.word(index) & among.map_or(u64::MAX, |among| among.word(index)));
        let from_start = (first, word(first).1 & (u64::MAX << (start % 64)));
        let rest = (first + 1..self.words.len()).chain(0..=first).map(word);
        ones([from_start].into_iter().chain(rest)).next()
    }

    /// As the peer wire has it: the first piece in the high bit.
    pub fn to_bitfield(&self, pieces: u32) -> Vec<u8> {
        let bytes = (0..).flat_map(|index| self.word(index).reverse_bits().to_be_bytes());
        bytes.take(pieces.div_ceil(8) as usize).collect()
    }

    fn word(&self, index: usize) -> u64 {
        self.words.get(index).copied().unwrap_or(0)
    }
}

fn ones(words: impl Iterator<Item = (usize, u64)>) -> impl Iterator<Item = u32> {
    words.filter(|(_, word)| *word != 0).flat_map(|(index, word)| {
        let remaining = core::iter::successors(Some(word), |word| Some(word & (word - 1)).filter(|rest| *rest != 0));
        remaining.map(move |word| index as u32 * 64 + word.trailing_zeros())
    })
}
