//! When a download looks for more peers.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::time::Duration;

use super::Transfer;
use crate::kad::{Contact, K};
use crate::node::context::{Context, Order};
use crate::node::{Demand, Source, groups::Slot};
use crate::{Id, Instant};

/// The pause after the first look, which doubles. Downloads that start together all look before any
/// has registered, so the second look comes well within the origin's grace.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_HUNGRY_PAUSE: Duration = Duration::from_secs(2);
/// Channels past which a download asks for no more: while it is supplied, and while it is not.
const ENOUGH: usize = 8;
const PLENTY: usize = 32;

#[derive(Default)]
pub(in crate::node) struct Looks {
    /// Holders to dial, the closest to us first, so that each downloader has other favourites.
    pub(in crate::node) holders: VecDeque<(Slot, Contact)>,
    /// The holders that this look has named.
    named: Vec<Id>,
    last: Instant,
    count: u32,
    /// A digest of the nodes with which we last registered, and when.
    registered: BTreeMap<Id, (u32, Instant)>,
    pub(in crate::node) demand: Demand,
    /// When to stop waiting for a later version.
    pub(super) choose_at: Option<Instant>,
    pub(super) unix_time: Option<u64>,
    pub(super) has_seen_pieces: bool,
    pub(super) has_swarm: bool,
}

impl Looks {
    pub(in crate::node) fn should_register(&mut self, now: Instant, key: Id, keepers: u32) -> bool {
        let is_due =
            self.registered.get(&key).is_none_or(|&(last, at)| last != keepers || now - at >= 2 * LONGEST_PAUSE);
        if is_due {
            self.registered.insert(key, (keepers, now));
        }
        is_due
    }

    pub(super) fn is_registered(&self, now: Instant, key: &Id) -> bool {
        self.registered.get(key).is_some_and(|(_, at)| now - *at < 2 * LONGEST_PAUSE)
    }

    /// A source has gone.
    pub(super) fn hurry(&mut self) {
        self.count = self.count.min(3);
    }
}

impl Transfer {
    pub(in crate::node) fn wants_peers(&self, cx: &Context) -> bool {
        let lively = self.channels.values().filter(|channel| channel.benched.is_none()).count();
        self.is_downloading()
            && !self.origin.is_repairing
            && cx.channels < cx.config.limits.channels
            && lively < if self.is_hungry() { PLENTY } else { ENOUGH }
    }

    pub(in crate::node) fn handle_holder(&mut self, cx: &mut Context, group: Slot, key: Id, contact: Contact) {
        self.note_demand(cx);
        if self.name() == Some(key) {
            return;
        }
        let is_known = |source: &Source| matches!(source, Source::Member(known) if known.id == contact.id);
        let looks = &mut self.looks;
        if looks.named.len() >= 4 * K
            || looks.named.contains(&contact.id)
            || self.channels.values().any(|channel| is_known(&channel.terms.source))
            || self.tally.is_banned(&Source::Member(contact))
        {
            return;
        }
        looks.named.push(contact.id);
        let place = looks.holders.partition_point(|(_, other)| other.id.distance(&cx.id) < contact.id.distance(&cx.id));
        looks.holders.insert(place, (group, contact));
    }

    pub(super) fn look_now(&mut self, cx: &mut Context) {
        self.looks.count = 0;
        self.look(cx);
    }

    pub(super) fn tend_looks(&mut self, cx: &mut Context) {
        let is_hungry = self.is_hungry();
        let longest = if is_hungry { LONGEST_HUNGRY_PAUSE } else { LONGEST_PAUSE };
        let pause = (FIRST_PAUSE * (1 << self.looks.count.min(16)) / 2).min(longest);
        if cx.now - self.looks.last >= pause {
            if is_hungry && pause >= LONGEST_HUNGRY_PAUSE / 4 && !self.groups.is_empty() {
                cx.order(Order::Seek);
            }
            self.look(cx);
        }
    }

    fn look(&mut self, cx: &mut Context) {
        if self.is_downloading() && !self.groups.is_empty() {
            self.looks.holders.clear();
            self.looks.named.clear();
            (self.looks.last, self.looks.count) = (cx.now, self.looks.count.saturating_add(1));
            cx.order(Order::Look(self.id));
        }
    }

    /// Whether nothing is on its way: from a peer, from the origin, or by way of a claimant.
    fn is_hungry(&self) -> bool {
        let is_fed = !self.clock.is_starved && self.channels.values().any(|channel| channel.is_useful());
        !is_fed && self.origin.run.is_none() && self.claims.foreign().is_none_or(|claim| claim.seniority == 0)
    }
}
