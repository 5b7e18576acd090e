//! The thread that keeps what is served in step with the files and with the state folder.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use lanfirst_core::node::TransferId;

use super::{Engine, Held};
use crate::state::{self, HoldingKey};
use crate::sync::{Signal, after, lock, spawn};
use crate::text::printable_path;
use crate::{Error, Event, Id, disk};

/// How often `serve` looks at the state folder, at the cost of two `stat` calls.
const STATE_POLL: Duration = Duration::from_secs(2);
/// How often served files are compared with their stamps. Each read compares them too.
const CHECK_POLL: Duration = Duration::from_secs(10);
/// With very many files, checks are spaced so that they take one part in this of the time.
const CHECK_DUTY: u32 = 200;

#[derive(Default)]
pub(super) struct Keeper {
    wake: Signal,
    is_serving: AtomicBool,
    /// The files that wait for their SHA-256. It is set once the threads run.
    digests: Mutex<Option<Sender<TransferId>>>,
    library: Mutex<Library>,
}

/// What `serve` last saw in the state folder.
#[derive(Default)]
struct Library {
    follows_groups: bool,
    groups_changed: Option<SystemTime>,
    holdings_changed: Option<SystemTime>,
    stored_groups: BTreeSet<Id>,
    joined_groups: Vec<Id>,
    holdings: BTreeMap<HoldingKey, (SystemTime, Option<TransferId>)>,
}

impl Keeper {
    /// Makes `serve` look at the state folder now.
    pub(super) fn nudge(&self) {
        if self.is_serving.load(Ordering::Relaxed) {
            self.wake.raise();
        }
    }

    pub(super) fn stop(&self) {
        *lock(&self.digests) = None;
        self.wake.raise();
    }
}

impl Engine {
    pub(crate) fn serve(self: &Arc<Self>, follow_groups: bool) -> Result<usize, Error> {
        if self.config.i2p.is_some() {
            return Err(Error::BadArgument("on I2P there are no groups to serve; share one path instead".into()));
        }
        self.start_keeper()?;
        let mut library = lock(&self.keeper.library);
        if follow_groups && !library.follows_groups {
            (library.follows_groups, library.groups_changed) = (true, None);
        }
        self.keeper.is_serving.store(true, Ordering::Relaxed);
        library.follow(self);
        self.keeper.wake.raise();
        Ok(self.core().transfers.paths_served())
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.keeper.is_serving.load(Ordering::Relaxed)
    }

    /// Has a served file's SHA-256 computed in the background.
    pub(crate) fn digest_later(&self, id: TransferId) {
        if let Some(digests) = &*lock(&self.keeper.digests) {
            let _ = digests.send(id);
        }
    }

    pub(super) fn start_keeper(self: &Arc<Self>) -> Result<(), Error> {
        let mut digests = lock(&self.keeper.digests);
        if self.is_stopping() {
            return Err(Error::Cancelled);
        }
        if digests.is_none() {
            let (sender, queue) = mpsc::channel();
            let (hasher, keeper) = (self.clone(), self.clone());
            spawn("digests", move || {
                for error in queue.into_iter().filter_map(|id| hasher.add_digest(id).err()) {
                    log::debug!("a file gets no SHA-256: {error}");
                }
            })?;
            spawn("keeper", move || keeper.keep())?;
            *digests = Some(sender);
        }
        Ok(())
    }

    fn keep(self: &Arc<Self>) {
        let mut next_check = Instant::now() + CHECK_POLL;
        while !self.is_stopping() {
            if self.is_serving() {
                lock(&self.keeper.library).follow(self);
            }
            let started = Instant::now();
            if started >= next_check {
                self.check_files();
                self.batches.trim();
                next_check = Instant::now() + CHECK_POLL.max(started.elapsed() * CHECK_DUTY);
            }
            self.keeper.wake.wait(if self.is_serving() { after(STATE_POLL) } else { Some(next_check) });
        }
    }

    fn check_files(self: &Arc<Self>) {
        let served: Vec<_> = self.core().transfers.all_served().map(|(id, _)| id).collect();
        for id in served.into_iter().take_while(|_| !self.is_stopping()) {
            let store = self.core().transfers.store(id);
            if let Some(changed @ Err(disk::Error::Changed { .. })) = store.map(|store| store.check()) {
                self.core().note_fault(id, changed);
                self.withdraw(id);
            }
        }
    }

    /// Serves a stored holding, if its group is joined and its files are as they were.
    fn load(self: &Arc<Self>, key: HoldingKey) -> Result<Option<TransferId>, String> {
        let holding = match self.state.0.load_holding(&key) {
            Err(state::Error::Missing { .. }) => return Ok(None),
            holding => holding.map_err(|error| error.to_string())?,
        };
        if !self.core().groups.contains_key(&holding.group) {
            return Ok(None);
        }
        let path = holding.path.clone();
        let held = Held::from_holding(holding);
        let held = held.ok_or_else(|| format!("the record of {} is damaged; share it again", printable_path(&path)))?;

        let core = self.core();
        let earlier = core.transfers.served_at(&path).find(|(_, served)| served.key == Some(key));
        let earlier = earlier.map(|(id, served)| {
            (id, served.stamps == held.stamps && core.node.content(id).is_some_and(|content| *content == held.content))
        });
        drop(core);
        match earlier {
            Some((id, true)) => return Ok(Some(id)),
            Some((id, false)) => self.remove(id),
            None => {}
        }
        match held.store.check() {
            Ok(()) => self.offer(held, None).map(Some).map_err(|error| error.to_string()),
            Err(error) => {
                if matches!(error, disk::Error::Changed { .. }) {
                    self.forget(&key, &held.stamps);
                }
                self.events.push(Event::Withdrawn { path, reason: error.to_string() });
                Ok(None)
            }
        }
    }
}

impl Library {
    fn follow(&mut self, engine: &Arc<Engine>) {
        let state = &engine.state.0;
        let changed = state.groups_changed_at();
        if changed != self.groups_changed {
            self.groups_changed = changed;
            self.follow_groups(engine);
        }
        let joined: Vec<Id> = engine.core().groups.keys().copied().collect();
        let changed = state.holdings_changed_at();
        // What a passing fault has ended is loaded again.
        let (core, before) = (engine.core(), self.holdings.len());
        self.holdings.retain(|_, (_, id)| id.is_none_or(|id| core.transfers.served(id).is_some()));
        drop(core);
        if joined != self.joined_groups {
            self.joined_groups = joined;
            self.holdings.retain(|_, (_, id)| id.is_some());
        } else if changed == self.holdings_changed && self.holdings.len() == before {
            return;
        }
        self.holdings_changed = changed;
        self.follow_holdings(engine);
    }

    fn follow_groups(&mut self, engine: &Arc<Engine>) {
        let stored = engine.state.groups();
        stored.problems.iter().filter(|_| self.follows_groups).for_each(|problem| engine.events.warn(problem));
        let ids: BTreeSet<Id> = stored.entries.iter().map(|invite| invite.keys().fingerprint()).collect();
        self.stored_groups.difference(&ids).for_each(|&group| engine.leave(group));
        let to_join = stored.entries.iter().filter(|_| self.follows_groups);
        for error in to_join.filter_map(|invite| engine.join(invite).err()) {
            engine.events.warn(format_args!("a group is not served: {error}"));
        }
        self.stored_groups = ids;
    }

    fn follow_holdings(&mut self, engine: &Arc<Engine>) {
        let keys = match engine.state.0.holding_keys() {
            Ok(keys) => keys,
            Err(error) => return engine.events.warn(error),
        };
        let mut gone = std::mem::take(&mut self.holdings);
        let mut loaded = Vec::new();
        for (key, saved) in keys.into_iter().take_while(|_| !engine.is_stopping()) {
            let id = match gone.remove(&key) {
                Some((seen, id)) if seen == saved => id,
                _ => {
                    let id = engine.load(key).map_err(|problem| engine.events.warn(problem)).unwrap_or(None);
                    loaded.extend(id);
                    id
                }
            };
            self.holdings.insert(key, (saved, id));
        }
        gone.into_values().filter_map(|(_, id)| id).for_each(|id| engine.remove(id));
        // Only now is it known which files have their SHA-256 already.
        loaded.into_iter().for_each(|id| engine.digest_later(id));
    }
}
