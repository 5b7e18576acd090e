//! One piece that is under way.
//!
//! Each byte is written once, by whoever brings it first. A piece that must start over is *spoiled*
//! until its writes have landed, so that no old write can overtake a new one.

use alloc::vec::Vec;
use core::ops::Range;
use core::time::Duration;

use crate::Instant;
use crate::bt::Block;
use crate::node::ConnId;
use crate::node::tally::{Account, Provider};

/// What strangers serve at a time. Every request starts at a multiple of it.
pub const UNIT: u32 = 16 << 10;
/// How often a piece may fail with bytes from several before its first source is blamed.
const MIXED_FAILURES: u8 = 3;

/// Who is being asked for a piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Peer(ConnId),
    Origin,
}

/// Who has brought some bytes.
#[derive(Clone, Copy)]
pub enum Sender {
    /// Bytes that come under a file's digest may be of another version than the origin's.
    Peer {
        account: Account,
        by_digest: bool,
    },
    WebSeed(usize),
}

/// Who may bring a piece, which narrows each time that it goes wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    #[default]
    Anyone,
    /// It failed with bytes from several, so now nobody helps its owner, who can then be blamed.
    OneSource,
    /// Members disagree on its hash.
    OriginOnly,
}

/// Who is to blame for a wrong hash.
#[derive(Debug, PartialEq, Eq)]
pub enum Culprit {
    Peer(Account),
    WebSeed(usize),
    Unknown,
}

#[derive(Default)]
pub struct Piece {
    index: u32,
    size: u32,
    /// How much of each unit is there, counted from the unit's start.
    filled: Vec<u16>,
    attempt: Attempt,
    owner: Option<(Owner, Instant)>,
    /// The first unit that the owner has not been asked for.
    cursor: u32,
    /// Whether an earlier owner may still have requests open.
    is_contested: bool,
    trust: Trust,
    mixed_failures: u8,
    writes: u32,
}

/// What is forgotten when the piece starts over.
#[derive(Default)]
struct Attempt {
    received: u32,
    is_spoiled: bool,
    /// The hash that members have stated.
    vouch: Option<[u8; 20]>,
    /// The last entry also stands for any further peers.
    from_peers: heapless::Vec<(Account, u32), 4>,
    from_origin: u32,
    first_web_seed: Option<usize>,
    is_unconfirmed: bool,
}

impl Piece {
    /// It reuses the memory of a `spare` one.
    pub fn new(index: u32, size: u32, spare: Option<Self>) -> Self {
        let mut filled = spare.map(|spare| spare.filled).unwrap_or_default();
        filled.clear();
        filled.resize(size.div_ceil(UNIT) as usize, 0);
        Self { index, size, filled, ..Self::default() }
    }

    pub fn index(&self) -> u32 {
        self.index
    }

    pub fn received(&self) -> u32 {
        self.attempt.received
    }

    pub fn lacked(&self) -> u32 {
        self.size - self.attempt.received
    }

    pub fn bytes_from_origin(&self) -> u32 {
        self.attempt.from_origin
    }

    /// How many bytes from its start are written, if the origin has brought them all.
    pub fn stored_from_origin(&self) -> u32 {
        if self.is_open() && self.writes == 0 && self.attempt.from_peers.is_empty() { self.first_gap() } else { 0 }
    }

    /// Whether it lacks bytes, and can take them now.
    pub fn is_open(&self) -> bool {
        self.lacked() > 0 && !self.attempt.is_spoiled
    }

    pub fn is_full(&self) -> bool {
        self.lacked() == 0 && !self.attempt.is_spoiled
    }

    pub fn is_written(&self) -> bool {
        self.is_full() && self.writes == 0
    }

    pub fn is_contested(&self) -> bool {
        self.is_contested
    }

    pub fn is_unconfirmed(&self) -> bool {
        self.attempt.is_unconfirmed
    }

    pub fn is_disputed(&self) -> bool {
        self.is_open() && self.trust == Trust::OriginOnly
    }

    pub fn trust(&self) -> Trust {
        self.trust
    }

    pub fn owner(&self) -> Option<Owner> {
        self.owner.map(|(owner, _)| owner)
    }

    pub fn is_owned_for(&self, now: Instant, span: Duration) -> bool {
        self.owner.is_some_and(|(_, since)| now - since >= span)
    }

    /// Whether it takes bytes from `sender`, who need not be its owner if it `may_be_helped`.
    pub fn takes_from(&self, sender: Owner, may_be_helped: bool) -> bool {
        self.is_open() && (self.owner() == Some(sender) || (self.trust == Trust::Anyone && may_be_helped))
    }

    /// Where a new owner who sends one run of bytes should start.
    pub fn first_gap(&self) -> u32 {
        let unit = (0..self.units()).find(|unit| !self.has_unit(*unit)).filter(|_| self.trust == Trust::Anyone);
        unit.map_or(0, |unit| unit * UNIT + u32::from(self.filled[unit as usize]))
    }

    /// Who has given how many bytes, peers first.
    pub fn providers(&self) -> impl Iterator<Item = (Provider, u32)> {
        let peers = self.attempt.from_peers.iter().map(|&(account, bytes)| (Provider::Peer(account), bytes));
        peers.chain([(Provider::Origin, self.attempt.from_origin)])
    }

    /// Without a torrent, a piece is right if it is all the origin's, or as members have stated.
    pub fn is_as_vouched(&self, hash: [u8; 20]) -> bool {
        self.attempt.from_peers.is_empty() || self.attempt.vouch == Some(hash)
    }

    pub fn assign(&mut self, owner: Owner, now: Instant) {
        self.owner = Some((owner, now));
        self.cursor = 0;
    }

    pub fn release(&mut self) -> Option<Owner> {
        self.is_contested = true;
        self.owner.take().map(|(owner, _)| owner)
    }

    /// The next run of missing units, of at most `most` bytes.
    pub fn next_block(&mut self, most: u32) -> Option<Block> {
        let first = (self.cursor..self.units()).find(|unit| !self.has_unit(*unit))?;
        let limit = self.units().min(first + most / UNIT);
        self.cursor = (first + 1..limit).find(|unit| self.has_unit(*unit)).unwrap_or(limit);
        let begin = first * UNIT;
        Some(Block { piece: self.index, begin, length: (self.cursor * UNIT).min(self.size) - begin })
    }

    /// Notes that `range` has arrived, and gives its first stretch of new bytes, which must be
    /// written. Call it again with what follows that.
    pub fn fill(&mut self, range: Range<u32>, sender: Sender) -> Option<Range<u32>> {
        let (end, mut new) = (range.end.min(self.size), None::<Range<u32>>);
        for unit in range.start / UNIT..end.div_ceil(UNIT) {
            let (from, to) = (unit * UNIT + u32::from(self.filled[unit as usize]), end.min((unit + 1) * UNIT));
            match &mut new {
                Some(new) if new.end != from || from >= to => break,
                Some(new) => new.end = to,
                None if from < range.start || from >= to => continue,
                None => new = Some(from..to),
            }
            self.filled[unit as usize] = (to - unit * UNIT) as u16;
        }
        self.attempt.credit(sender, new.as_ref()?.len() as u32);
        self.writes += 1;
        new
    }

    /// A member states the piece's hash. If that contradicts an earlier statement, this says whether
    /// the member has contradicted itself.
    pub fn handle_vouch(&mut self, conn: ConnId, account: Account, hash: [u8; 20]) -> Option<bool> {
        let disagrees = self.takes_from(Owner::Peer(conn), true) && *self.attempt.vouch.get_or_insert(hash) != hash;
        let is_sole_source = matches!(self.attempt.from_peers[..], [(only, _)] if only == account);
        disagrees.then_some(is_sole_source && self.trust != Trust::Anyone)
    }

    /// The hash is wrong. Says who is to blame, and who may bring the piece next.
    pub fn blame(&mut self) -> (Culprit, Trust) {
        match (&self.attempt.from_peers[..], self.attempt.first_web_seed) {
            ([], Some(web_seed)) => (Culprit::WebSeed(web_seed), Trust::Anyone),
            (&[(only, _)], None) => (Culprit::Peer(only), Trust::Anyone),
            // To begin a piece badly and let go of it, time after time, must not work for ever.
            (&[(first, _), ..], _) if self.mixed_failures >= MIXED_FAILURES => (Culprit::Peer(first), Trust::OneSource),
            _ => {
                self.mixed_failures += 1;
                (Culprit::Unknown, Trust::OneSource)
            }
        }
    }

    /// Drops what it has. True if it can start over at once.
    pub fn spoil(&mut self, trust: Trust) -> bool {
        self.attempt.is_spoiled = true;
        self.trust = trust;
        self.start_over_if_drained()
    }

    /// With no origin to settle a dispute, one peer at a time may try.
    pub fn end_dispute(&mut self) {
        if self.trust == Trust::OriginOnly {
            self.trust = Trust::OneSource;
        }
    }

    /// True if it was spoiled, and can now start over.
    pub fn handle_written(&mut self) -> bool {
        self.writes = self.writes.saturating_sub(1);
        self.start_over_if_drained()
    }

    fn start_over_if_drained(&mut self) -> bool {
        let is_drained = self.attempt.is_spoiled && self.writes == 0;
        if is_drained {
            self.filled.fill(0);
            self.attempt = Attempt::default();
        }
        is_drained
    }

    fn units(&self) -> u32 {
        self.filled.len() as u32
    }

    fn has_unit(&self, unit: u32) -> bool {
        u32::from(self.filled[unit as usize]) == UNIT.min(self.size - unit * UNIT)
    }
}

impl Attempt {
    fn credit(&mut self, sender: Sender, bytes: u32) {
        self.received += bytes;
        match sender {
            Sender::WebSeed(web_seed) => {
                self.from_origin += bytes;
                self.first_web_seed.get_or_insert(web_seed);
            }
            Sender::Peer { account, by_digest } => {
                self.is_unconfirmed |= by_digest;
                let place = self.from_peers.iter().position(|(other, _)| *other == account).unwrap_or_else(|| {
                    _ = self.from_peers.push((account, 0));
                    self.from_peers.len() - 1
                });
                self.from_peers[place].1 += bytes;
            }
        }
    }
}
