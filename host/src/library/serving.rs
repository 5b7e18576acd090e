//! Starting and ending the serving of finished content. All but `offer` and `adopt` may block on the disk.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use async_channel::{Receiver, Sender};
use lanfirst_core::Id;
use lanfirst_core::node::{Swarm, TransferId};

use super::catalog::{Catalog, Entry};
use super::offer::Offer;
use crate::disk::{self, Store};
use crate::engine::{Audience, Engine};
use crate::error::Error;
use crate::event::{Event, Events};
use crate::records::Records;
use crate::state::HoldingKey;
use crate::sync::lock;

pub(crate) struct Library {
    engine: Arc<Engine>,
    records: Arc<Records>,
    events: Events,
    /// Taken before the engine's lock.
    catalog: Mutex<Catalog<TransferId>>,
    /// Keeps a file from being offered under another ID just as its owner takes it back.
    retiring: Mutex<()>,
    /// The files that wait for their SHA-256.
    undigested: (Sender<TransferId>, Receiver<TransferId>),
}

impl Library {
    pub(crate) fn new(engine: Arc<Engine>, records: Arc<Records>, events: Events) -> Self {
        let (catalog, undigested) = (Mutex::new(Catalog::new()), async_channel::unbounded());
        Self { engine, records, events, catalog, retiring: Mutex::default(), undigested }
    }

    /// Serves content until it is removed or withdrawn.
    pub(crate) fn offer(&self, offer: &Offer, swarm: Option<Swarm>) -> Result<TransferId, Error> {
        let mut catalog = lock(&self.catalog);
        let id = self.engine.share(offer.content.clone(), offer.store.clone(), offer.audience, swarm.clone())?;
        catalog.insert(id, self.entry(id, offer, swarm));
        Ok(id)
    }

    /// Lets a finished download's transfer go on as a share.
    pub(crate) fn adopt(&self, id: TransferId, offer: &Offer, swarm: Option<Swarm>) {
        lock(&self.catalog).insert(id, self.entry(id, offer, swarm));
    }

    /// Notes content in the state folder, for `serve` and for later downloads.
    pub(crate) fn record(&self, offer: &Offer) {
        if let Some(holding) = offer.holding() {
            let (source, receipt) = offer.receipt();
            self.records.write(|state| state.holdings.save(&holding).and_then(|_| state.receipts.add(source, receipt)));
        }
    }

    /// Serves and records the file of transfer `id` under one more ID, unless it has been withdrawn meanwhile.
    pub(crate) fn offer_again(&self, id: TransferId, offer: &Offer) -> Result<(), Error> {
        let _retiring = lock(&self.retiring);
        if self.is_served(id) && self.served_as(offer).is_none() {
            self.offer(offer, None)?;
            self.record(offer);
        }
        Ok(())
    }

    /// Has a served file's SHA-256 computed in the background.
    pub(crate) fn digest_later(&self, id: TransferId) {
        let _ = self.undigested.0.try_send(id);
    }

    /// Ends one transfer, and leaves its holding.
    pub(crate) fn remove(&self, id: TransferId) {
        lock(&self.catalog).remove(id);
        self.engine.remove(id);
    }

    /// Stops serving a file in one group, at its owner's wish.
    pub(crate) fn retire(&self, id: TransferId) {
        let _retiring = lock(&self.retiring);
        let Some((entry, copies)) = self.with_copies(id) else { return };
        copies.iter().filter(|(_, copy)| copy.group == entry.group).for_each(|(id, copy)| self.end(*id, copy, true));
    }

    /// Leaves a group, and stops serving what was served in it.
    pub(crate) fn leave(&self, group: Id) {
        self.transfers_where(|entry| entry.group == Some(group)).into_iter().for_each(|id| self.remove(id));
        self.engine.leave(group);
    }

    /// What is served in a group, so that it can be offered in another.
    pub(super) fn offers_in(&self, group: Id) -> Vec<(Offer, Option<Swarm>)> {
        let catalog = lock(&self.catalog);
        let offer = |(id, entry): (TransferId, &Entry)| {
            let (content, audience) = (self.engine.read(|node| node.content(id).cloned())?, Audience::Group(group));
            Some((
                Offer { content, store: entry.store.clone(), audience, by_sha256: entry.by_sha256 },
                entry.swarm.clone(),
            ))
        };
        catalog.all().filter(|(_, entry)| entry.group == Some(group)).filter_map(offer).collect()
    }

    pub(super) fn offer_in(&self, group: Id, offers: Vec<(Offer, Option<Swarm>)>) {
        for (offer, swarm) in offers {
            let _ = self
                .offer(&Offer { audience: Audience::Group(group), ..offer }, swarm)
                .inspect_err(|it| self.events.warn(it));
        }
    }

    pub(crate) fn paths(&self) -> usize {
        lock(&self.catalog).paths()
    }

    pub(crate) fn close(&self) {
        *lock(&self.catalog) = Catalog::new();
    }

    pub(super) fn is_served(&self, id: TransferId) -> bool {
        lock(&self.catalog).get(id).is_some()
    }

    /// The transfer that serves this very offer. One that serves an earlier file under its key is ended.
    pub(super) fn served_as(&self, offer: &Offer) -> Option<TransferId> {
        let (key, path) = (offer.key(), offer.store.root());
        let earlier =
            lock(&self.catalog).at(&path).find(|(_, entry)| entry.key == key).map(|(id, it)| (id, it.store.stamps()));
        let (id, stamps) = earlier?;
        if stamps == offer.store.stamps() && self.engine.read(|node| node.content(id) == Some(&offer.content)) {
            return Some(id);
        }
        self.remove(id);
        None
    }

    /// Stops serving a file that has changed, under all its IDs and in all its groups, and says so.
    pub(super) fn withdraw(&self, id: TransferId, fault: Option<disk::Error>) {
        let fault = fault.or_else(|| self.engine.take_fault(id));
        let Some((entry, copies)) = self.with_copies(id) else { return self.engine.remove(id) };
        let path = entry.store.root();
        let is_lasting = fault.as_ref().is_none_or(|fault| is_lasting(fault, &path));
        copies.iter().for_each(|(id, copy)| self.end(*id, copy, is_lasting));
        let reason = fault.map_or("its content no longer matches its hashes".into(), |fault| fault.to_string());
        self.events.push(Event::Withdrawn { path, reason });
    }

    /// Compares every served file with its stamps. Each read compares them too.
    pub(super) fn check_files(&self) {
        for id in self.transfers_where(|_| true).into_iter().take_while(|_| !self.engine.lifecycle.is_stopping()) {
            let store = lock(&self.catalog).get(id).map(|entry| entry.store.clone());
            if let Some(Err(changed @ disk::Error::Changed { .. })) = store.map(|store| store.check()) {
                self.withdraw(id, Some(changed));
            }
        }
    }

    /// Forgets a holding, unless another process has recorded a newer copy in its place.
    pub(super) fn forget(&self, key: &HoldingKey, store: &Store) {
        if self.records.state.holdings.load(key).is_ok_and(|holding| *holding.stamps == *store.stamps()) {
            self.records.write(|state| state.holdings.remove(key));
        }
    }

    /// The next served file that lacks its SHA-256.
    pub(super) async fn next_undigested(&self) -> Option<TransferId> {
        self.undigested.1.recv().await.ok()
    }

    /// Reads a served file once more, and then serves and records it by its SHA-256 too. Folders have none, and the
    /// members of a one-off group ask only by their link.
    pub(super) fn add_digest(&self, id: TransferId) -> Result<(), Error> {
        let Some((entry, copies)) = self.with_copies(id) else { return Ok(()) };
        let has_digest = copies.iter().any(|(_, copy)| copy.by_sha256 && copy.group == entry.group);
        let is_due = entry.key.is_some() && !entry.store.manifest().is_folder && !has_digest;
        let Some(group) = entry.group.filter(|_| is_due) else { return Ok(()) };
        // A store of its own, so that the file that it keeps open does not hide a change from those who serve it.
        let store = Store::open(&entry.store.root(), entry.store.manifest().clone(), entry.store.stamps().to_vec());
        let (cancel, known) = (self.engine.lifecycle.stop_flag(), self.engine.read(|node| node.content(id).cloned()));
        let content =
            Offer::content_of_file(&store, Id::of_sha256(&disk::sha256(&store, cancel)?), known.as_ref(), cancel)?;
        self.offer_again(id, &Offer { content, store: entry.store, audience: Audience::Group(group), by_sha256: true })
    }

    fn entry(&self, id: TransferId, offer: &Offer, swarm: Option<Swarm>) -> Entry {
        let group = self.engine.read(|node| node.group_of(id));
        Entry { store: offer.store.clone(), group, key: offer.key(), by_sha256: offer.by_sha256, swarm }
    }

    fn with_copies(&self, id: TransferId) -> Option<(Entry, Vec<(TransferId, Entry)>)> {
        let catalog = lock(&self.catalog);
        catalog.get(id).map(|entry| (entry.clone(), catalog.same_files(entry)))
    }

    fn transfers_where(&self, is_chosen: impl Fn(&Entry) -> bool) -> Vec<TransferId> {
        lock(&self.catalog).all().filter(|(_, entry)| is_chosen(entry)).map(|(id, _)| id).collect()
    }

    fn end(&self, id: TransferId, entry: &Entry, is_for_good: bool) {
        self.remove(id);
        if let Some(key) = entry.key.filter(|_| is_for_good) {
            self.forget(&key, &entry.store);
        }
    }
}

/// Whether the holding at `path` is lost for good. Too many open files may pass, and a path whose folder is missing or
/// empty may be on a disk that is not mounted just now.
pub(super) fn is_lasting(fault: &disk::Error, path: &Path) -> bool {
    let is_folder_in_use = |folder| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
    let is_present = if path.is_dir() { is_folder_in_use(path) } else { path.parent().is_some_and(is_folder_in_use) };
    matches!(fault, disk::Error::Changed { .. }) && is_present
}
