//! The peers that one torrent knows of, and which to dial next.

use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::net::SocketAddr;
use core::time::Duration;

use crate::Instant;
use crate::bt::priority::priority;
use crate::node::ConnId;
use crate::node::context::Context;

const MAX_CANDIDATES: usize = 256;
/// A peer that we were not given is forgotten after so many dials in vain.
const MAX_FAILURES: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Ip(SocketAddr),
    I2p(String),
}

#[derive(Default)]
pub struct Candidates(Vec<Candidate>);

struct Candidate {
    address: Address,
    /// Whether the user named it.
    is_given: bool,
    conn: Option<ConnId>,
    due: Instant,
    failures: u32,
}

impl Candidates {
    pub fn add(&mut self, now: Instant, address: Address, is_given: bool) {
        let is_full = self.0.len() >= MAX_CANDIDATES;
        match self.0.iter_mut().find(|candidate| candidate.address == address) {
            Some(known) => known.due = known.due.min(now + Duration::from_secs(1)),
            None if is_full => {}
            None => self.0.push(Candidate { address, is_given, conn: None, due: now, failures: 0 }),
        }
    }

    /// When the next one may be dialled.
    pub fn next_due(&self) -> Option<Instant> {
        self.0.iter().filter(|candidate| candidate.conn.is_none()).map(|candidate| candidate.due).min()
    }

    /// Dials the best one that is due, through `dial`: given peers first, then those that have
    /// failed least, then by BEP 40 priority. False if none is due.
    pub fn dial_next(&mut self, cx: &mut Context, dial: impl FnOnce(&mut Context, &Address) -> Option<ConnId>) -> bool {
        let bep_40 = |address: &Address| {
            let Address::Ip(address) = *address else { return None };
            let own = cx.interfaces().iter().find(|own| own.address.is_ipv4() == address.is_ipv4())?;
            Some(priority((own.address, cx.config().bittorrent_port.unwrap_or(0)).into(), address))
        };
        let due = self.0.iter_mut().enumerate().filter(|(_, it)| it.conn.is_none() && it.due <= cx.now());
        let best = due.max_by_key(|(_, it)| (it.is_given, Reverse(it.failures), bep_40(&it.address)));
        let Some((place, candidate)) = best else { return false };
        candidate.conn = dial(cx, &candidate.address);
        if candidate.conn.is_none() {
            self.0.remove(place);
        }
        true
    }

    /// A seed is in no hurry, and does not go back to a peer that it has been through with.
    pub fn handle_closed(&mut self, cx: &mut Context, conn: ConnId, was_open: bool, is_seed: bool) {
        let Some(place) = self.0.iter().position(|candidate| candidate.conn == Some(conn)) else { return };
        let (candidate, is_served) = (&mut self.0[place], is_seed && was_open);
        candidate.failures = if was_open { 1 } else { candidate.failures.saturating_add(1) };
        let pause = backoff(if is_served { u32::MAX } else { candidate.failures - 1 }, if is_seed { 60 } else { 4 });
        candidate.due = cx.now() + cx.about(pause);
        candidate.conn = None;
        if !candidate.is_given && (candidate.failures >= MAX_FAILURES || is_served) {
            self.0.remove(place);
        }
    }

    pub fn retry_all(&mut self, now: Instant) {
        for candidate in &mut self.0 {
            candidate.due = now;
            candidate.failures = 0;
        }
    }

    pub fn keep_given(&mut self) {
        self.0.retain(|candidate| candidate.is_given);
    }

    pub fn uses(&self, conn: ConnId) -> bool {
        self.0.iter().any(|candidate| candidate.conn == Some(conn))
    }
}

/// Doubles from a second, up to `longest` seconds.
pub fn backoff(failures: u32, longest: u64) -> Duration {
    Duration::from_secs(longest.min(1 << failures.min(16)))
}
