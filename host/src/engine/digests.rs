//! Letting a served file answer to its SHA-256 as well.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lanfirst_core::Layout;
use lanfirst_core::node::{Content, TransferId};

use super::{Audience, Engine, Held};
use crate::disk::{self, Store};
use crate::error::OrOutcome;
use crate::sync::lock;
use crate::{Error, Id};

impl Held {
    /// The content of a finished file whose SHA-256 is known. Its pieces are hashed, unless `known` has them.
    pub(crate) fn content_by_sha256(
        store: &Store,
        digest: &[u8; 32],
        known: Option<&Content>,
        cancel: &AtomicBool,
    ) -> Result<Content, Error> {
        let too_large = || Error::BadArgument("the file is larger than the limit".into());
        let layout = Layout::standard(store.manifest().length()).map_err(|_| too_large())?;
        let hashes = match known.filter(|known| known.layout() == layout) {
            Some(known) => known.hashes().as_flattened().to_vec(),
            None => disk::hash_pieces(store, layout, cancel, &|_| {}).or_outcome()?,
        };
        Content::file(Id::of_sha256(digest), layout.length(), hashes).ok_or_else(too_large)
    }
}

impl Engine {
    /// Reads a served file once more, and then serves and records it by its SHA-256 too.
    pub(super) fn add_digest(self: &Arc<Self>, id: TransferId) -> Result<(), Error> {
        let Some(held) = self.lacking_digest(id) else { return Ok(()) };
        // A store of its own, so that the file that it keeps open does not hide a change from those who serve it.
        let store = Store::open(&held.store.root(), held.store.manifest().clone(), held.stamps.to_vec());
        let digest = disk::sha256(&store, held.content.layout().length(), &self.stopping).or_outcome()?;
        let content = Held::content_by_sha256(&store, &digest, Some(&held.content), &self.stopping)?;
        let _retiring = lock(&self.retiring);
        // Meanwhile it may have been withdrawn, or another process may have done the same.
        if self.lacking_digest(id).is_some() {
            let held = Held { content, by_sha256: true, ..held };
            self.offer(held.clone(), None)?;
            self.record(&held);
        }
        Ok(())
    }

    /// Folders have no SHA-256, and the members of a one-off group ask only by their link.
    fn lacking_digest(&self, id: TransferId) -> Option<Held> {
        let core = self.core();
        let served = core.transfers.served(id).filter(|served| served.key.is_some())?;
        let store = core.transfers.store(id).filter(|store| !store.manifest().is_folder)?;
        let mut copies = core.transfers.served_at(&served.path);
        if copies.any(|(_, copy)| copy.by_sha256 && copy.group == served.group && copy.stamps == served.stamps) {
            return None;
        }
        let (content, audience) = (core.node.content(id)?.clone(), Audience::Group(served.group?));
        Some(Held { content, store, stamps: served.stamps.clone(), audience, by_sha256: false })
    }
}
