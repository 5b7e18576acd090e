//! The digests in the project's lock files, for the installs that fetch no index.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::ecosystems;
use crate::facts::{Fact, Facts, Key};

/// A script may make or fetch its project as it goes, so a miss looks again after this long.
const LOOK_AGAIN: Duration = Duration::from_secs(2);
const DEPTH: usize = 2;
const MAX_ENTRIES: usize = 5000;
const MAX_LOCK: u64 = 64 << 20;

pub struct Locks {
    folder: PathBuf,
    looked: Option<Instant>,
    read: BTreeMap<PathBuf, SystemTime>,
    facts: Facts,
    /// URLs that lock files disagree on.
    disputed: Facts,
}

impl Locks {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, looked: None, read: BTreeMap::new(), facts: Facts::default(), disputed: Facts::default() }
    }

    pub fn get(&mut self, key: Key) -> Option<Fact> {
        if self.looked.is_none_or(|looked| looked.elapsed() >= LOOK_AGAIN) {
            self.folders().iter().for_each(|folder| self.read_in(folder));
            self.looked = Some(Instant::now());
        }
        self.facts.get(key).filter(|_| self.disputed.get(key).is_none()).cloned()
    }

    /// The project's own, those above it, and the nearest below.
    fn folders(&self) -> Vec<PathBuf> {
        let (mut folders, mut level) =
            (Vec::from_iter(self.folder.ancestors().map(PathBuf::from)), vec![self.folder.clone()]);
        for _ in 0..DEPTH {
            let entries = level.iter().flat_map(fs::read_dir).flatten().flatten().take(MAX_ENTRIES);
            let is_project = |entry: &fs::DirEntry| {
                let name = entry.file_name();
                entry.file_type().is_ok_and(|it| it.is_dir())
                    && name != "node_modules"
                    && !name.as_encoded_bytes().starts_with(b".")
            };
            level = entries.filter(is_project).map(|entry| entry.path()).collect();
            folders.extend(level.clone());
        }
        folders
    }

    fn read_in(&mut self, folder: &Path) {
        for ecosystem in ecosystems::all() {
            for path in ecosystem.lock_files().iter().map(|name| folder.join(name)) {
                let found = fs::metadata(&path).ok().filter(|found| found.is_file() && found.len() <= MAX_LOCK);
                let Some(changed) = found.and_then(|found| found.modified().ok()) else { continue };
                if self.read.insert(path.clone(), changed) != Some(changed) {
                    for (key, fact) in ecosystem.read_lock(&fs::read_to_string(path).unwrap_or_default()).0 {
                        let differs = self.facts.get(key).is_some_and(|earlier| *earlier != fact);
                        if differs { &mut self.disputed } else { &mut self.facts }.insert(key, fact);
                    }
                }
            }
        }
    }
}
