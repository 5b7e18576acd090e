//! What downloads that run side by side take turns at, or do together.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_lock::{Semaphore, SemaphoreGuard};

use lanfirst_core::card::Traffic;
use lanfirst_core::node::Source;

use crate::batches::Batches;
use crate::disk;
use crate::error::Error;
use crate::records::Records;
use crate::state::Holding;
use crate::workers::Workers;

pub(crate) struct Turns {
    fetching: Semaphore,
    /// Each path comes with its target's folder. The outcome has the folders that could not be synced.
    syncs: Batches<(PathBuf, PathBuf), BTreeMap<PathBuf, Arc<io::Error>>>,
    notes: Batches<Note, ()>,
    records: Arc<Records>,
    workers: Workers,
}

/// What a finished download leaves in the state folder.
pub(crate) struct Note {
    pub holdings: Vec<Holding>,
    pub lan_bytes: u64,
    pub origin_bytes: u64,
    /// What each peer has given in place of an origin.
    pub spared: Vec<(Source, u64)>,
}

impl Turns {
    pub(crate) fn new(parallel: usize, records: Arc<Records>, workers: Workers) -> Self {
        Self {
            fetching: Semaphore::new(parallel.max(1)),
            syncs: Batches::new(),
            notes: Batches::new(),
            records,
            workers,
        }
    }

    pub(crate) async fn fetching(&self) -> SemaphoreGuard<'_> {
        self.fetching.acquire().await
    }

    /// Makes `path` durable, which is `folder` or a file below it.
    pub(crate) async fn sync(&self, folder: &Path, path: PathBuf) -> Result<(), Error> {
        let work = |paths: Vec<(PathBuf, PathBuf)>| {
            let mut by_folder = BTreeMap::<&Path, BTreeSet<&Path>>::new();
            paths.iter().for_each(|(folder, path)| _ = by_folder.entry(folder).or_default().insert(path));
            let failure =
                |(folder, paths): (&Path, _)| Some((folder.into(), disk::sync_together(folder, &paths).err()?.into()));
            by_folder.into_iter().filter_map(failure).collect()
        };
        match self.syncs.run(&self.workers, (folder.into(), path), work).await.ok_or(Error::Cancelled)?.remove(folder) {
            Some(error) => Err(disk::Error::io(folder, io::Error::new(error.kind(), error)).into()),
            None => Ok(()),
        }
    }

    pub(crate) async fn record(&self, note: Note) {
        let records = self.records.clone();
        let work = move |notes: Vec<Note>| {
            let spared = notes.iter().flat_map(|note| &note.spared);
            let is_ours = |source: &Source| matches!(source, Source::Member(member) if records.is_own(member.id));
            let traffic = Traffic {
                saved: spared.filter(|(source, _)| !is_ours(source)).map(|(_, bytes)| bytes).sum(),
                origin: notes.iter().map(|note| note.origin_bytes).sum(),
                served: 0,
            };
            let lan: u64 = notes.iter().map(|note| note.lan_bytes).sum();
            let holdings: Vec<Holding> = notes.into_iter().flat_map(|note| note.holdings).collect();
            records.write(|state| state.holdings.save_all(&holdings));
            if lan + traffic.origin > 0 {
                records.write(|state| state.totals.add(lan, traffic));
            }
        };
        self.notes.run(&self.workers, note, work).await;
    }
}
