//! The pieces that are under way.
//!
//! Each byte of a piece is written once, by whoever brings it first. A piece that must start over
//! is *spoiled* until its writes have landed, so that no old write can overtake a new one.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ops::Range;

use super::tally::SourceIndex;
use crate::Instant;
use crate::bt::Block;
use crate::node::{ConnId, Job};

/// What strangers serve at a time. Every request starts at a multiple of it.
pub(super) const UNIT: u32 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Peer(ConnId),
    Origin,
}

/// Who may bring a piece, which narrows each time that it goes wrong.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    Anyone,
    /// It failed with bytes from several, so now nobody helps its owner, who can then be blamed.
    OneSource,
    /// Members disagree on its hash.
    OriginOnly,
}

pub(super) struct Active {
    pub(super) piece: u32,
    size: u32,
    /// How much of each unit is there, counted from the unit's start.
    filled: Vec<u16>,
    received: u32,
    /// The first unit that the owner has not been asked for.
    cursor: u32,
    pub(super) owner: Option<Owner>,
    pub(super) owned_since: Instant,
    /// Whether an earlier owner may still have requests open.
    pub(super) contested: bool,
    pub(super) trust: Trust,
    pub(super) spoiled: bool,
    /// How often it has failed with bytes from several.
    pub(super) mixed_failures: u8,
    pub(super) writes: u32,
    pub(super) verifying: Option<Job>,
    pub(super) vouch: Option<[u8; 20]>,
    pub(super) from_origin: u32,
    /// The first web seed that gave any of it.
    pub(super) web_seed: Option<usize>,
    /// Whether any of it came under the file's digest, and so may be of another version than the origin's.
    pub(super) is_unconfirmed: bool,
    /// The last entry also stands for any further peers.
    pub(super) from_peers: heapless::Vec<(SourceIndex, u32), 4>,
}

impl Active {
    pub(super) fn received(&self) -> u32 {
        self.received
    }

    /// Whether it lacks bytes, and can take them now.
    pub(super) fn is_hungry(&self) -> bool {
        self.received < self.size && !self.spoiled
    }

    pub(super) fn is_full(&self) -> bool {
        self.received == self.size && !self.spoiled
    }

    pub(super) fn first_gap(&self) -> u32 {
        let unit = (0..self.units()).find(|unit| !self.has_unit(*unit));
        unit.map_or(self.size, |unit| unit * UNIT + u32::from(self.filled[unit as usize]))
    }

    pub(super) fn assign(&mut self, owner: Owner, now: Instant) {
        (self.owner, self.owned_since, self.cursor) = (Some(owner), now, 0);
    }

    /// The next run of missing units, of at most `most` bytes.
    pub(super) fn next_block(&mut self, most: u32) -> Option<Block> {
        let first = (self.cursor..self.units()).find(|unit| !self.has_unit(*unit))?;
        let limit = self.units().min(first + most / UNIT);
        self.cursor = (first + 1..limit).find(|unit| self.has_unit(*unit)).unwrap_or(limit);
        let begin = first * UNIT;
        Some(Block { piece: self.piece, begin, length: (self.cursor * UNIT).min(self.size) - begin })
    }

    /// Notes that `range` has arrived, and gives its first stretch of new bytes, if any. Call it
    /// again with what follows that.
    pub(super) fn fill(&mut self, range: Range<u32>, peer: Option<SourceIndex>) -> Option<Range<u32>> {
        let end = range.end.min(self.size);
        let mut new: Option<Range<u32>> = None;
        for unit in range.start / UNIT..end.div_ceil(UNIT) {
            let from = unit * UNIT + u32::from(self.filled[unit as usize]);
            let to = end.min((unit + 1) * UNIT);
            match &mut new {
                Some(new) if new.end != from || from >= to => break,
                Some(new) => new.end = to,
                None if from < range.start || from >= to => continue,
                None => new = Some(from..to),
            }
            self.filled[unit as usize] = (to - unit * UNIT) as u16;
        }
        let length = new.as_ref()?.len() as u32;
        self.received += length;
        let Some(peer) = peer else {
            self.from_origin += length;
            return new;
        };
        let place = self.from_peers.iter().position(|(source, _)| *source == peer).unwrap_or_else(|| {
            let _ = self.from_peers.push((peer, 0));
            self.from_peers.len() - 1
        });
        self.from_peers[place].1 += length;
        new
    }

    pub(super) fn wipe(&mut self) {
        self.filled.fill(0);
        self.from_peers.clear();
        self.web_seed = None;
        self.is_unconfirmed = false;
        (self.received, self.from_origin, self.cursor) = (0, 0, 0);
        (self.spoiled, self.vouch, self.verifying) = (false, None, None);
    }

    fn units(&self) -> u32 {
        self.filled.len() as u32
    }

    fn has_unit(&self, unit: u32) -> bool {
        u32::from(self.filled[unit as usize]) == UNIT.min(self.size - unit * UNIT)
    }
}

/// Sorted by piece. Most pieces join at the back and leave at the front.
#[derive(Default)]
pub(super) struct ActiveList {
    pieces: VecDeque<Active>,
    /// Kept so that a new piece needs no allocation.
    spare: Vec<Vec<u16>>,
    /// False only if every hungry piece has an owner.
    pub(super) may_have_orphans: bool,
}

impl ActiveList {
    pub(super) fn len(&self) -> usize {
        self.pieces.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Active> + Clone {
        self.pieces.iter()
    }

    pub(super) fn get(&self, piece: u32) -> Option<&Active> {
        self.place(piece).ok().map(|place| &self.pieces[place])
    }

    pub(super) fn get_mut(&mut self, piece: u32) -> Option<&mut Active> {
        self.place(piece).ok().map(|place| &mut self.pieces[place])
    }

    pub(super) fn get_or_add(&mut self, piece: u32, size: u32) -> &mut Active {
        let place = self.place(piece).unwrap_or_else(|place| {
            let mut filled = self.spare.pop().unwrap_or_default();
            filled.clear();
            filled.resize(size.div_ceil(UNIT) as usize, 0);
            let active = Active {
                piece,
                size,
                filled,
                received: 0,
                cursor: 0,
                owner: None,
                owned_since: Instant::ZERO,
                contested: false,
                trust: Trust::Anyone,
                spoiled: false,
                mixed_failures: 0,
                writes: 0,
                verifying: None,
                vouch: None,
                from_origin: 0,
                web_seed: None,
                is_unconfirmed: false,
                from_peers: heapless::Vec::new(),
            };
            self.pieces.insert(place, active);
            place
        });
        &mut self.pieces[place]
    }

    pub(super) fn remove(&mut self, piece: u32) {
        if let Some(active) = self.place(piece).ok().and_then(|place| self.pieces.remove(place)) {
            self.spare.push(active.filled);
        }
    }

    fn place(&self, piece: u32) -> Result<usize, usize> {
        self.pieces.binary_search_by_key(&piece, |active| active.piece)
    }
}
