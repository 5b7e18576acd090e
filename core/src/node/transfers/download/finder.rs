//! When a download looks for more peers, and which of the holders that it has found to dial.

use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;

use crate::kad::{Contact, K};
use crate::node::groups::GroupNumber;
use crate::node::notice::Notice;
use crate::node::transfers::scope::Scope;
use crate::{Id, Instant};

/// The pause after the first lookup, which doubles. Downloads that start together all look before
/// any has registered, so the second lookup comes well within the origin's grace.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// While the download has a source, and while it has none.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE_WITHOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Finder {
    /// Holders to dial, the closest to us first, so that each downloader has other favourites.
    holders: VecDeque<(GroupNumber, Contact)>,
    /// The holders that the latest lookup has named.
    named: Vec<Id>,
    last: Instant,
    lookups: u32,
}

impl Finder {
    /// Looks now, and then as often as at the start.
    pub fn restart(&mut self, scope: &mut Scope<'_>) {
        self.lookups = 0;
        self.look(scope);
    }

    pub fn handle_source_lost(&mut self) {
        self.lookups = self.lookups.min(3);
    }

    pub fn look_if_due(&mut self, scope: &mut Scope<'_>, has_source: bool) {
        let longest = if has_source { LONGEST_PAUSE } else { LONGEST_PAUSE_WITHOUT };
        let pause = (FIRST_PAUSE * (1 << self.lookups.min(16)) / 2).min(longest);
        if scope.now() - self.last >= pause {
            if !has_source && pause >= longest / 4 && !scope.holding.groups().is_empty() {
                scope.cx.notice(Notice::Search);
            }
            self.look(scope);
        }
    }

    pub fn add(&mut self, us: Id, group: GroupNumber, holder: Contact) {
        if self.named.len() < 4 * K && !self.named.contains(&holder.id) {
            self.named.push(holder.id);
            let place = self.holders.partition_point(|(_, other)| other.id.distance(&us) < holder.id.distance(&us));
            self.holders.insert(place, (group, holder));
        }
    }

    /// Offers the next holder to `reach`, and keeps it for later if that gives `None`.
    pub fn dial_next<T>(&mut self, reach: impl FnOnce(GroupNumber, Contact) -> Option<T>) -> Option<T> {
        let &(group, holder) = self.holders.front()?;
        reach(group, holder).inspect(|_| _ = self.holders.pop_front())
    }

    fn look(&mut self, scope: &mut Scope<'_>) {
        *self = Self { last: scope.now(), lookups: self.lookups.saturating_add(1), ..Self::default() };
        scope.cx.notice(Notice::FindPeers(scope.id));
    }
}
