//! Where a transfer's bytes came from, and which sources it no longer trusts.

use alloc::vec::Vec;

use crate::node::{Progress, Source};

/// Past this many sources, the last one also stands for all later ones.
const MAX_SOURCES: usize = 1024;

pub(super) type SourceIndex = u16;

#[derive(Default)]
pub(super) struct Tally {
    peers: Vec<Account>,
    pub(super) origin: u64,
    pub(super) reused: u64,
    pub(super) uploaded: u64,
    /// For a download by SHA-256, which may fail as a whole: who stands for each piece.
    pub(super) providers: Vec<Provider>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Provider {
    EarlierAttempt,
    Origin,
    Peer(SourceIndex),
}

struct Account {
    source: Source,
    bytes: u64,
    is_banned: bool,
}

impl Tally {
    pub(super) fn index_of(&mut self, source: Source) -> SourceIndex {
        let known = self.peers.iter().position(|account| is_same(&account.source, &source));
        if known.is_none() && self.peers.len() < MAX_SOURCES {
            self.peers.push(Account { source, bytes: 0, is_banned: false });
        }
        known.unwrap_or(self.peers.len() - 1) as SourceIndex
    }

    pub(super) fn credit(&mut self, peer: SourceIndex, bytes: u32) {
        self.peers[usize::from(peer)].bytes += u64::from(bytes);
    }

    /// Gives the source, unless it was banned already.
    pub(super) fn ban(&mut self, peer: SourceIndex) -> Option<Source> {
        let account = &mut self.peers[usize::from(peer)];
        (!core::mem::replace(&mut account.is_banned, true)).then_some(account.source)
    }

    /// A plain peer comes back from a new port each time, so its address alone counts.
    pub(super) fn is_banned(&self, source: &Source) -> bool {
        self.peers.iter().filter(|account| account.is_banned).any(|account| match (&account.source, source) {
            (Source::Tcp(banned), Source::Tcp(other)) => banned.ip() == other.ip(),
            (banned, other) => is_same(banned, other),
        })
    }

    pub(super) fn clear_counts(&mut self) {
        self.peers.iter_mut().for_each(|account| account.bytes = 0);
        (self.origin, self.reused) = (0, 0);
    }

    pub(super) fn progress(&self) -> Progress {
        let peers = self.peers.iter().map(|account| (account.source, account.bytes));
        Progress {
            lan_bytes: self.peers.iter().map(|account| account.bytes).sum(),
            origin_bytes: self.origin,
            reused_bytes: self.reused,
            uploaded_bytes: self.uploaded,
            sources: peers.chain([(Source::Origin, self.origin)]).filter(|(_, bytes)| *bytes > 0).collect(),
            ..Progress::default()
        }
    }
}

pub(super) fn is_same(one: &Source, other: &Source) -> bool {
    match (one, other) {
        (Source::Member(one), Source::Member(other)) => one.id == other.id,
        _ => one == other,
    }
}
