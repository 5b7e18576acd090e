//! Where a transfer's bytes came from and went, and which sources it no longer trusts.

use alloc::vec::Vec;

use super::{Progress, Source};

/// Past this many peers, the last one also stands for all later ones.
const MAX_PEERS: usize = 1024;

/// A peer's place in a tally, which outlives its channels.
pub type Account = u16;

/// Whom verified bytes are owed to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// They were stored already.
    Disk,
    Origin,
    Peer(Account),
}

#[derive(Default)]
pub struct Tally {
    peers: Vec<Entry>,
    origin: u64,
    reused: u64,
    uploaded: u64,
}

struct Entry {
    source: Source,
    bytes: u64,
    is_banned: bool,
}

impl Tally {
    pub fn account(&mut self, source: Source) -> Account {
        let known = self.peers.iter().position(|entry| is_same(&entry.source, &source));
        if known.is_none() && self.peers.len() < MAX_PEERS {
            self.peers.push(Entry { source, bytes: 0, is_banned: false });
        }
        known.unwrap_or(self.peers.len() - 1) as Account
    }

    pub fn credit(&mut self, provider: Provider, bytes: u64) {
        match provider {
            Provider::Disk => self.reused += bytes,
            Provider::Origin => self.origin += bytes,
            Provider::Peer(account) => self.peers[usize::from(account)].bytes += bytes,
        }
    }

    pub fn count_upload(&mut self, bytes: usize) {
        self.uploaded += bytes as u64;
    }

    /// Gives the source, unless it was banned already.
    pub fn ban(&mut self, account: Account) -> Option<Source> {
        let entry = &mut self.peers[usize::from(account)];
        (!core::mem::replace(&mut entry.is_banned, true)).then_some(entry.source)
    }

    /// A plain peer comes back from a new port each time, so its address alone counts.
    pub fn is_banned(&self, source: &Source) -> bool {
        self.peers.iter().filter(|entry| entry.is_banned).any(|entry| match (&entry.source, source) {
            (Source::Tcp(banned), Source::Tcp(other)) => banned.ip() == other.ip(),
            (banned, other) => is_same(banned, other),
        })
    }

    pub fn clear_credits(&mut self) {
        self.peers.iter_mut().for_each(|entry| entry.bytes = 0);
        self.origin = 0;
        self.reused = 0;
    }

    pub fn progress(&self) -> Progress {
        let peers = self.peers.iter().map(|entry| (entry.source, entry.bytes));
        Progress {
            lan_bytes: self.peers.iter().map(|entry| entry.bytes).sum(),
            origin_bytes: self.origin,
            reused_bytes: self.reused,
            uploaded_bytes: self.uploaded,
            sources: peers.chain([(Source::Origin, self.origin)]).filter(|(_, bytes)| *bytes > 0).collect(),
            ..Progress::default()
        }
    }
}

/// A member is the same at any address.
pub fn is_same(one: &Source, other: &Source) -> bool {
    match (one, other) {
        (Source::Member(one), Source::Member(other)) => one.id == other.id,
        _ => one == other,
    }
}
