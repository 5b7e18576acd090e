//! The host's side of each of the node's transfers: its files, and who is waiting on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanfirst_core::node::TransferId;

use super::{Core, Engine};
use crate::Id;
use crate::disk::{self, Stamp, Store};
use crate::jobs::{Mail, Ticket};
use crate::state::HoldingKey;

#[derive(Default)]
pub(crate) struct Transfers {
    all: BTreeMap<TransferId, Transfer>,
    /// The transfers that serve each path: one for each group and content ID.
    by_path: BTreeMap<PathBuf, Vec<TransferId>>,
}

#[derive(Default)]
pub(crate) struct Transfer {
    pub store: Option<Arc<Store>>,
    pub download: Option<Arc<Ticket>>,
    /// A one-off group, which is left with its last transfer.
    pub one_off: Option<Id>,
    /// The first failure of the disk.
    pub fault: Option<disk::Error>,
    pub(super) served: Option<Served>,
}

/// Finished content on offer.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Served {
    pub path: PathBuf,
    pub stamps: Arc<[Stamp]>,
    pub group: Option<Id>,
    /// Its entry in the state folder, unless its group is one-off.
    pub key: Option<HoldingKey>,
    pub by_sha256: bool,
}

impl Transfers {
    pub(crate) fn add(&mut self, id: TransferId) -> &mut Transfer {
        self.all.entry(id).or_default()
    }

    pub(crate) fn store(&self, id: TransferId) -> Option<Arc<Store>> {
        self.all.get(&id)?.store.clone()
    }

    pub(crate) fn set_store(&mut self, id: TransferId, store: Option<Arc<Store>>) {
        if let Some(transfer) = self.all.get_mut(&id) {
            transfer.store = store;
        }
    }

    pub(crate) fn take_fault(&mut self, id: TransferId) -> Option<disk::Error> {
        self.all.get_mut(&id)?.fault.take()
    }

    pub(super) fn post(&self, id: TransferId, mail: Mail) {
        if let Some(ticket) = self.all.get(&id).and_then(|transfer| transfer.download.as_ref()) {
            ticket.post(mail);
        }
    }

    pub(super) fn set_served(&mut self, id: TransferId, served: Served) {
        if let Some(transfer) = self.all.get_mut(&id) {
            self.by_path.entry(served.path.clone()).or_default().push(id);
            transfer.served = Some(served);
        }
    }

    pub(super) fn served(&self, id: TransferId) -> Option<&Served> {
        self.all.get(&id)?.served.as_ref()
    }

    pub(super) fn served_at(&self, path: &Path) -> impl Iterator<Item = (TransferId, &Served)> {
        self.by_path.get(path).into_iter().flatten().filter_map(|&id| Some((id, self.served(id)?)))
    }

    pub(super) fn all_served(&self) -> impl Iterator<Item = (TransferId, &Served)> {
        self.all.iter().filter_map(|(&id, transfer)| Some((id, transfer.served.as_ref()?)))
    }

    pub(super) fn served_in(&self, group: Id) -> Vec<TransferId> {
        self.all_served().filter(|(_, served)| served.group == Some(group)).map(|(id, _)| id).collect()
    }

    pub(super) fn paths_served(&self) -> usize {
        self.by_path.len()
    }

    fn remove(&mut self, id: TransferId) -> Option<Transfer> {
        let transfer = self.all.remove(&id)?;
        if let Some(Served { path, .. }) = &transfer.served
            && let Some(ids) = self.by_path.get_mut(path)
        {
            ids.retain(|&other| other != id);
            if ids.is_empty() {
                self.by_path.remove(path);
            }
        }
        Some(transfer)
    }
}

impl Core {
    /// Keeps a disk error, to explain the failure that the node is about to report.
    pub(crate) fn note_fault<T>(&mut self, id: TransferId, result: Result<T, disk::Error>) -> Option<T> {
        let transfer = self.transfers.all.get_mut(&id);
        result.map_err(|error| transfer.map(|transfer| transfer.fault.get_or_insert(error))).ok()
    }
}

impl Engine {
    /// Ends a transfer. A download that still waits on it is told.
    pub(crate) fn remove(self: &Arc<Self>, id: TransferId) {
        // Given back, so that its files are closed outside the lock.
        let _transfer = self.with(|core, now| {
            core.node.remove(now, id);
            core.transfers.post(id, Mail::Removed(id));
            let transfer = core.transfers.remove(id)?;
            if let Some(group) = transfer.one_off
                && core.groups.get(&group).is_some_and(|group| group.name.is_none())
                && core.transfers.all.values().all(|other| other.one_off != Some(group))
            {
                core.groups.remove(&group);
                core.node.leave(now, group);
            }
            Some(transfer)
        });
    }
}
