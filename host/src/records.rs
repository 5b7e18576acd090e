//! Writing to the state folder on behalf of jobs, none of which fails for want of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use lanfirst_core::Id;

use crate::event::Events;
use crate::state::{self, Holding, HoldingKey, StateDir};

pub(crate) struct Records {
    pub state: StateDir,
    events: Events,
    has_warned: AtomicBool,
    own_ids: OnceLock<Vec<Id>>,
    /// Where the holdings lay when that was first asked. Later ones have receipts.
    places: OnceLock<BTreeMap<PathBuf, Vec<HoldingKey>>>,
}

impl Records {
    pub(crate) fn new(state: StateDir, events: Events) -> Self {
        Self { state, events, has_warned: AtomicBool::new(false), own_ids: OnceLock::new(), places: OnceLock::new() }
    }

    /// Whether a node is one of this machine's processes.
    pub(crate) fn is_own(&self, node: Id) -> bool {
        self.own_ids.get_or_init(|| self.state.identities.ids()).contains(&node)
    }

    /// The holdings that lie at `path`. The first call reads them all.
    pub(crate) fn held_at(&self, path: &Path) -> impl Iterator<Item = Holding> + use<'_> {
        let places = self.places.get_or_init(|| {
            let mut places = BTreeMap::<_, Vec<_>>::new();
            self.state
                .holdings
                .all()
                .for_each(|holding| places.entry(holding.path.clone()).or_default().push(holding.key()));
            places
        });
        places.get(path).into_iter().flatten().flat_map(|key| self.state.holdings.load(key))
    }

    /// Makes a change, and warns if it fails. A folder that is full or read-only gets one line for all its failures.
    pub(crate) fn write<T>(&self, change: impl FnOnce(&StateDir) -> Result<T, state::Error>) {
        match change(&self.state) {
            Ok(_) => {}
            Err(state::Error::Io { .. }) if self.has_warned.swap(true, Ordering::Relaxed) => {}
            Err(error @ state::Error::Io { .. }) => self.events.warn(format_args!(
                "the state folder cannot be written, so this run's files are not remembered for `serve` or the totals: {error}"
            )),
            Err(error) => self.events.warn(format_args!("something is not remembered: {error}")),
        }
    }
}
