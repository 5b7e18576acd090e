//! The host's side of each of the node's transfers: its storage, and the download that waits on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_channel::Sender;
use lanfirst_core::Id;
use lanfirst_core::node::{Action, Event, TransferId};

use crate::disk;
use crate::storage::Storage;

/// What a download is told of its transfer. The channel closes when the transfer is removed.
pub(crate) enum Notice {
    Action(Action),
    Event(Event),
}

#[derive(Default)]
pub(super) struct Transfers(BTreeMap<TransferId, Transfer>);

#[derive(Default)]
pub(super) struct Transfer {
    pub storage: Option<Arc<dyn Storage>>,
    pub download: Option<Sender<Notice>>,
    /// The one-off group that it has joined.
    pub one_off: Option<Id>,
    /// The first failure of its storage.
    pub fault: Option<disk::Error>,
}

impl Transfers {
    pub(super) fn add(&mut self, id: TransferId, transfer: Transfer) {
        self.0.insert(id, transfer);
    }

    pub(super) fn remove(&mut self, id: TransferId) -> Option<Transfer> {
        self.0.remove(&id)
    }

    pub(super) fn storage(&self, id: TransferId) -> Option<Arc<dyn Storage>> {
        self.0.get(&id)?.storage.clone()
    }

    pub(super) fn set_storage(&mut self, id: TransferId, storage: Option<Arc<dyn Storage>>) {
        if let Some(transfer) = self.0.get_mut(&id) {
            transfer.storage = storage;
        }
    }

    pub(super) fn notify(&self, id: TransferId, notice: Notice) {
        if let Some(download) = self.0.get(&id).and_then(|transfer| transfer.download.as_ref()) {
            // A download that has ended needs no news.
            let _ = download.try_send(notice);
        }
    }

    /// Keeps a storage's error, to explain the failure that the node is about to report.
    pub(super) fn note_fault<T>(&mut self, id: TransferId, result: Result<T, disk::Error>) -> Option<T> {
        result.map_err(|error| self.0.get_mut(&id).map(|transfer| transfer.fault.get_or_insert(error))).ok()
    }

    pub(super) fn take_fault(&mut self, id: TransferId) -> Option<disk::Error> {
        self.0.get_mut(&id)?.fault.take()
    }
}
