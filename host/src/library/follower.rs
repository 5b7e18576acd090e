//! `serve`: following the groups and the holdings that any process puts in the state folder.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use lanfirst_core::Id;
use lanfirst_core::node::TransferId;

use super::offer::Offer;
use super::serving::{Library, is_lasting};
use crate::engine::Engine;
use crate::event::{Event, Events};
use crate::held;
use crate::state::{self, HoldingKey};
use crate::stored::State;
use crate::text::printable_path;

/// A holding whose files stay away for this long while we look is forgotten.
const MAX_ABSENCE: Duration = Duration::from_secs(7 * 24 * 3600);
/// The longest wait between two looks for files that are away. The first comes at the next poll.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Follower {
    library: Arc<Library>,
    engine: Arc<Engine>,
    state: State,
    events: Events,
    /// Whether stored groups are joined, or only left.
    joins_groups: bool,
    groups_changed: Option<SystemTime>,
    holdings_changed: Option<SystemTime>,
    stored_groups: BTreeSet<Id>,
    joined_groups: Vec<Id>,
    /// Each holding with the time when it was saved.
    holdings: BTreeMap<HoldingKey, (SystemTime, Standing)>,
}

#[derive(Clone, Copy)]
enum Standing {
    Served(TransferId),
    /// Its files cannot be read just now, as when their disk is not mounted.
    Away {
        since: Instant,
        retry_at: Instant,
    },
    /// It is damaged, or its group is not joined.
    Ignored,
}

impl Follower {
    pub(super) fn new(library: Arc<Library>, engine: Arc<Engine>, state: State, events: Events) -> Self {
        let (joins_groups, groups_changed, holdings_changed, stored_groups, joined_groups, holdings) =
            Default::default();
        Self {
            library,
            engine,
            state,
            events,
            joins_groups,
            groups_changed,
            holdings_changed,
            stored_groups,
            joined_groups,
            holdings,
        }
    }

    pub(super) fn join_groups(&mut self) {
        self.joins_groups = true;
        self.groups_changed = None;
    }

    /// Catches up with the state folder. If nothing has changed, that takes two `stat` calls.
    pub(super) fn follow(&mut self) {
        let changed = self.state.0.groups.changed_at();
        if std::mem::replace(&mut self.groups_changed, changed) != changed {
            self.follow_groups();
        }
        let joined: Vec<Id> = self.engine.groups().iter().map(|group| group.id).collect();
        let has_other_groups = std::mem::replace(&mut self.joined_groups, joined) != self.joined_groups;
        if has_other_groups {
            self.holdings.retain(|_, (_, standing)| !matches!(standing, Standing::Ignored));
        }
        let changed = self.state.0.holdings.changed_at();
        if std::mem::replace(&mut self.holdings_changed, changed) != changed || has_other_groups {
            self.follow_holdings();
        }
        self.retry_absent();
    }

    fn follow_groups(&mut self) {
        // The command that changed a secret may have been killed half-way, or a download may have ended after it.
        if let Err(error) = held::follow_rotations(&self.state.0, &self.state.cache()) {
            self.events.warn(error);
        }
        let stored = self.state.groups();
        let ids: BTreeSet<Id> = stored.entries.iter().map(|invite| invite.keys().fingerprint()).collect();
        self.stored_groups.difference(&ids).for_each(|&group| self.library.leave(group));
        self.stored_groups = ids;
        if self.joins_groups {
            stored.problems.iter().for_each(|problem| self.events.warn(problem));
            for error in stored.entries.iter().filter_map(|invite| self.engine.join(invite).err()) {
                self.events.warn(format_args!("a group is not served: {error}"));
            }
        }
    }

    fn follow_holdings(&mut self) {
        let keys = match self.state.0.holdings.keys() {
            Ok(keys) => keys,
            Err(error) => return self.events.warn(error),
        };
        let (mut gone, mut loaded) = (std::mem::take(&mut self.holdings), Vec::new());
        for (key, saved) in keys.into_iter().take_while(|_| !self.engine.lifecycle.is_stopping()) {
            let known = gone.remove(&key).filter(|&(seen, _)| seen == saved).map(|(_, standing)| standing);
            let standing = known.unwrap_or_else(|| self.load(key, None));
            loaded.extend(standing.transfer().filter(|_| known.is_none()));
            self.holdings.insert(key, (saved, standing));
        }
        gone.into_values().filter_map(|(_, standing)| standing.transfer()).for_each(|id| self.library.remove(id));
        // Only now is it known which files have their SHA-256 already.
        loaded.into_iter().for_each(|id| self.library.digest_later(id));
    }

    /// Loads again what has been withdrawn but is still recorded.
    fn retry_absent(&mut self) {
        let (now, mut holdings) = (Instant::now(), std::mem::take(&mut self.holdings));
        for (&key, (_, standing)) in &mut holdings {
            match *standing {
                Standing::Served(id) if !self.library.is_served(id) => *standing = self.load(key, Some(now)),
                Standing::Away { since, retry_at } if retry_at <= now => *standing = self.load(key, Some(since)),
                _ => {}
            }
        }
        self.holdings = holdings;
    }

    /// Serves a stored holding, if its group is joined and its files are as they were. One that has been `away_since`
    /// some time has been reported already.
    fn load(&self, key: HoldingKey, away_since: Option<Instant>) -> Standing {
        let offer = match self.read(key) {
            Ok(Some(offer)) => offer,
            Ok(None) => return Standing::Ignored,
            Err(problem) => {
                self.events.warn(problem);
                return Standing::Ignored;
            }
        };
        if let Some(id) = self.library.served_as(&offer) {
            return Standing::Served(id);
        }
        let Err(fault) = offer.store.check() else {
            return self
                .library
                .offer(&offer, None)
                .inspect_err(|error| self.events.warn(error))
                .map_or(Standing::Ignored, Standing::Served);
        };
        let (path, since) = (offer.store.root(), away_since.unwrap_or_else(Instant::now));
        if is_lasting(&fault, &path) || since.elapsed() > MAX_ABSENCE {
            self.library.forget(&key, &offer.store);
        }
        if away_since.is_none() {
            self.events.push(Event::Withdrawn { path, reason: fault.to_string() });
        }
        Standing::Away { since, retry_at: Instant::now() + (since.elapsed() / 8).min(MAX_RETRY_WAIT) }
    }

    /// `None` if it is gone, or is for a group that is not joined.
    fn read(&self, key: HoldingKey) -> Result<Option<Offer>, String> {
        let holding = match self.state.0.holdings.load(&key) {
            Ok(holding) if self.joined_groups.contains(&holding.group) => holding,
            Ok(_) | Err(state::Error::Missing { .. }) => return Ok(None),
            Err(error) => return Err(error.to_string()),
        };
        let path = printable_path(&holding.path);
        Offer::of_holding(holding).map(Some).ok_or_else(|| format!("the record of {path} is damaged; share it again"))
    }
}

impl Standing {
    fn transfer(self) -> Option<TransferId> {
        if let Self::Served(id) = self { Some(id) } else { None }
    }
}
