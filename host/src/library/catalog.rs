//! The list of what is being served, by transfer and by path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanfirst_core::Id;
use lanfirst_core::node::Swarm;

use crate::disk::Store;
use crate::state::HoldingKey;

/// `T` stands for a transfer.
pub(super) struct Catalog<T> {
    entries: BTreeMap<T, Entry>,
    /// The transfers that serve each path: one for each group and content ID.
    by_path: BTreeMap<PathBuf, Vec<T>>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub store: Arc<Store>,
    pub group: Option<Id>,
    /// Its holding in the state folder, unless its group is one-off.
    pub key: Option<HoldingKey>,
    pub by_sha256: bool,
    pub swarm: Option<Swarm>,
}

impl<T: Copy + Ord> Catalog<T> {
    pub(super) fn new() -> Self {
        Self { entries: BTreeMap::new(), by_path: BTreeMap::new() }
    }

    pub(super) fn insert(&mut self, id: T, entry: Entry) {
        self.by_path.entry(entry.store.root()).or_default().push(id);
        self.entries.insert(id, entry);
    }

    pub(super) fn remove(&mut self, id: T) {
        let Some(path) = self.entries.remove(&id).map(|entry| entry.store.root()) else { return };
        let ids = self.by_path.entry(path.clone()).or_default();
        ids.retain(|&other| other != id);
        if ids.is_empty() {
            self.by_path.remove(&path);
        }
    }

    pub(super) fn get(&self, id: T) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (T, &Entry)> {
        self.entries.iter().map(|(&id, entry)| (id, entry))
    }

    pub(super) fn at(&self, path: &Path) -> impl Iterator<Item = (T, &Entry)> {
        self.by_path.get(path).into_iter().flatten().filter_map(|&id| Some((id, self.get(id)?)))
    }

    /// The entries for the very files that `entry` serves, itself included.
    pub(super) fn same_files(&self, entry: &Entry) -> Vec<(T, Entry)> {
        let (path, stamps) = (entry.store.root(), entry.store.stamps());
        self.at(&path)
            .filter(|(_, other)| other.store.stamps() == stamps)
            .map(|(id, other)| (id, other.clone()))
            .collect()
    }

    pub(super) fn paths(&self) -> usize {
        self.by_path.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::{Manifest, Stamp};

    fn entry(path: &str, modified: i64) -> Entry {
        let stamps = vec![Stamp { length: 1, modified, followed: false }];
        let store = Store::open(Path::new(path), Arc::new(Manifest::single([], 1)), stamps);
        Entry { store: Arc::new(store), group: None, key: None, by_sha256: false, swarm: None }
    }

    #[test]
    fn a_path_counts_once_and_a_newer_file_there_is_another_file() {
        let mut catalog = Catalog::new();
        (0..)
            .zip([entry("/a", 1), entry("/a", 1), entry("/a", 2), entry("/b", 1)])
            .for_each(|(id, it)| catalog.insert(id, it));
        assert!(catalog.same_files(&entry("/a", 1)).iter().map(|(id, _)| *id).eq([0, 1]));
        assert_eq!(catalog.paths(), 2);
        (0..3).for_each(|id| catalog.remove(id));
        assert_eq!(catalog.paths(), 1);
    }
}
