//! Copies of the wanted content that this machine may have already. None is trusted before it has been hashed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lanfirst_core::Id;
use lanfirst_core::kad::Version;
use lanfirst_core::node::Content;

use super::target::Target;
use crate::cache::{OWN, Object};
use crate::disk::{self, Manifest, Store};
use crate::library::Offer;
use crate::records::Records;
use crate::state::{HoldingKey, Receipt, StateDir};

/// What the state folder says of earlier downloads and shares.
#[derive(Default)]
pub(super) struct Copies(Vec<Recorded>);

#[derive(Clone)]
struct Recorded {
    path: PathBuf,
    group: Option<Id>,
    /// `None` if its origin named no version, or its torrent is not stored.
    content: Option<Content>,
}

/// A copy that has the wanted hashes.
pub(super) struct OwnCopy {
    pub store: Arc<Store>,
    pub content: Content,
    /// The group in which it is a holding.
    pub group: Option<Id>,
}

impl Copies {
    /// The copies of `sources` that lie at one of the `obstacles`, or are holdings of one of the `groups`. To use any
    /// other would hand it to a group that was never offered it.
    pub(super) fn recorded(records: &Records, sources: &[Id], obstacles: &[PathBuf], groups: &[Id]) -> Self {
        let state = &records.state;
        let receipts = sources.iter().flat_map(|&source| state.receipts.of(source)).filter(|it| it.path.exists());
        let usable = receipts.filter(|receipt| obstacles.contains(&receipt.path) || groups.contains(&receipt.group));
        let mut copies: Vec<Recorded> = usable.map(|receipt| Recorded::of_receipt(state, receipt)).collect();
        // Receipts are dropped in time, and holdings are not.
        for path in obstacles {
            if copies.iter().all(|copy| copy.path != *path) {
                let held = records.held_at(path).filter_map(Offer::of_holding);
                copies.extend(held.map(|it| Recorded {
                    path: path.clone(),
                    group: it.group(),
                    content: Some(it.content),
                }));
            }
        }
        Self(copies)
    }

    /// A torrent's file that lies in the cache.
    pub(super) fn add_cached(&mut self, object: &Object, group: Id) {
        object.touch();
        let (path, group) = (object.path.clone(), Some(group).filter(|group| *group != OWN));
        self.0.push(Recorded { path, group, content: object.record.torrent() });
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has_any_at(&self, path: &Path) -> bool {
        self.0.iter().any(|copy| copy.path == path)
    }

    /// Whether the file at `path` came from an origin that named no version, so that only a download can vouch for it.
    pub(super) fn is_unversioned_at(&self, path: &Path) -> bool {
        self.0.iter().any(|copy| copy.path == path && copy.content.is_none())
    }

    /// The versions of the URL that lie at `path`, or anywhere. `pinned` is the ID of its SHA-256, which is no version.
    pub(super) fn versions(&self, path: Option<&Path>, pinned: Option<Id>) -> Vec<Version> {
        let copies = self.0.iter().filter(|copy| path.is_none_or(|path| copy.path == path));
        let contents = copies.filter_map(|copy| copy.content.as_ref()).filter(|content| Some(content.id()) != pinned);
        contents.map(version_of).collect()
    }

    pub(super) fn torrent(&self, info_hash: Id) -> Option<Content> {
        self.0
            .iter()
            .filter_map(|copy| copy.content.as_ref())
            .find(|content| content.id() == info_hash && content.info().is_some())
            .cloned()
    }

    /// A copy of a torrent, or of a URL's version.
    pub(super) fn with_content(
        &self,
        wanted: &Content,
        target: Option<&Target>,
        cancel: &AtomicBool,
    ) -> Result<Option<OwnCopy>, disk::Error> {
        let torrent = wanted.info().map(|_| wanted);
        self.first(target, |copy| {
            // A torrent that is forced is fetched anew, which costs the uplink nothing.
            if torrent.is_some() && target.is_some_and(|target| copy.path == target.path() && !target.may_be_result()) {
                return Ok(None);
            }
            let recorded = copy.content.as_ref().filter(|content| content.id() == wanted.id());
            let Some(mut content) = torrent.or(recorded).cloned() else { return Ok(None) };
            let Some(store) = Store::find(&copy.path, Manifest::of(&content).into()) else { return Ok(None) };
            content.version = wanted.version;
            let hashes = disk::hash_pieces(&store, content.layout(), cancel, &|_| {})?;
            Ok((hashes == content.hashes().as_flattened()).then_some((store, content)))
        })
    }

    pub(super) fn with_sha256(
        &self,
        digest: [u8; 32],
        target: Option<&Target>,
        cancel: &AtomicBool,
    ) -> Result<Option<OwnCopy>, disk::Error> {
        self.first(target, |copy| {
            let length = fs::symlink_metadata(&copy.path).map_or(0, |found| found.len());
            match Store::find(&copy.path, Manifest::single([], length).into()) {
                Some(store) if disk::sha256(&store, cancel)? == digest => {
                    let content = Offer::content_of_file(&store, Id::of_sha256(&digest), None, cancel)?;
                    Ok(Some((store, content)))
                }
                _ => Ok(None),
            }
        })
    }

    /// Tries the target first, and the others only if the target may be replaced. What cannot be read is passed over.
    fn first(
        &self,
        target: Option<&Target>,
        check: impl Fn(&Recorded) -> Result<Option<(Store, Content)>, disk::Error>,
    ) -> Result<Option<OwnCopy>, disk::Error> {
        let taken = target.filter(|target| target.is_taken());
        let (mut copies, others): (Vec<Recorded>, _) =
            self.0.iter().cloned().partition(|copy| target.is_some_and(|target| copy.path == target.path()));
        if let Some(target) = target.filter(|target| target.may_be_result() && copies.is_empty()) {
            copies.push(Recorded { path: target.path().into(), group: None, content: None });
        }
        copies.extend(others.into_iter().filter(|_| taken.is_none()));
        for copy in copies {
            match check(&copy) {
                Ok(Some((store, content))) => {
                    return Ok(Some(OwnCopy { store: store.into(), content, group: copy.group }));
                }
                Err(disk::Error::Cancelled) => return Err(disk::Error::Cancelled),
                Ok(None) | Err(_) => {}
            }
        }
        Ok(None)
    }
}

impl Recorded {
    fn of_receipt(state: &StateDir, Receipt { path, group, content, length, hashes }: Receipt) -> Self {
        let given = |id: Id| Some(id).filter(|id| *id != Id::default());
        let held = || Offer::of_holding(state.holdings.load(&HoldingKey::new(content, group, &path)).ok()?);
        let described = |id| {
            if hashes.is_empty() { held().map(|offer| offer.content) } else { None }
                .or_else(|| Content::file(id, length, hashes.clone()))
        };
        Self { group: given(group), content: given(content).and_then(described), path }
    }
}

pub(super) fn version_of(content: &Content) -> Version {
    Version { content: content.id(), length: content.layout().length(), seen: 0 }
}
