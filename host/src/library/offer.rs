//! Finished content under one of its IDs, and its stored form.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use lanfirst_core::kad::Version;
use lanfirst_core::node::Content;
use lanfirst_core::{Id, Layout};

use crate::disk::{self, Manifest, Store};
use crate::engine::Audience;
use crate::state::{Holding, HoldingKey, Pieces, Receipt};

/// Finished content, where it lies, and who may have it. A file is offered once for each of its IDs.
#[derive(Clone)]
pub(crate) struct Offer {
    pub content: Content,
    pub store: Arc<Store>,
    pub audience: Audience,
    /// Whether the content ID is that of the file's SHA-256.
    pub by_sha256: bool,
}

impl Offer {
    /// Makes sense of a stored holding, without looking at its files.
    pub(crate) fn of_holding(holding: Holding) -> Option<Self> {
        let Holding { id, group, path, stamps, length, pieces, version, by_sha256, .. } = holding;
        let mut content = match pieces {
            Pieces::Info(info) => Content::torrent(info).ok().filter(|content| content.id() == id)?,
            Pieces::Hashes(hashes) => Content::file(id, length, hashes)?,
        };
        content.version = version.map(|(name, seen)| (name, Version { content: id, length, seen }));
        let store = Arc::new(Store::open(&path, Arc::new(Manifest::of(&content)), stamps));
        Some(Self { content, store, audience: Audience::Group(group), by_sha256 })
    }

    /// A single file under an ID that has no torrent. Its pieces are hashed, unless `known` has them.
    pub(crate) fn content_of_file(
        store: &Store,
        id: Id,
        known: Option<&Content>,
        cancel: &AtomicBool,
    ) -> Result<Content, disk::Error> {
        let too_large = || disk::Error::Invalid { path: store.root(), reason: "it is larger than the limit" };
        let layout = Layout::standard(store.manifest().length()).map_err(|_| too_large())?;
        let hashes = match known.filter(|known| known.layout() == layout) {
            Some(known) => known.hashes().as_flattened().to_vec(),
            None => disk::hash_pieces(store, layout, cancel, &|_| {})?,
        };
        Content::file(id, layout.length(), hashes).ok_or_else(too_large)
    }

    /// Its group, unless that is one-off and so never stored.
    pub(crate) fn group(&self) -> Option<Id> {
        if let Audience::Group(group) = self.audience { Some(group) } else { None }
    }

    pub(super) fn key(&self) -> Option<HoldingKey> {
        Some(HoldingKey::new(self.content.id(), self.group()?, &self.store.root()))
    }

    pub(crate) fn holding(&self) -> Option<Holding> {
        let (content, layout) = (&self.content, self.content.layout());
        Some(Holding {
            id: content.id(),
            group: self.group()?,
            path: self.store.root(),
            stamps: self.store.stamps().to_vec(),
            length: layout.length(),
            piece_length: layout.piece_length(),
            pieces: match content.info() {
                Some(info) => Pieces::Info(info.to_vec()),
                None => Pieces::Hashes(content.hashes().as_flattened().to_vec()),
            },
            version: content.version.map(|(name, version)| (name, version.seen)),
            by_sha256: self.by_sha256,
            source: None,
            since: None,
        })
    }

    /// Its receipt, and the source under which that is kept.
    pub(crate) fn receipt(&self) -> (Id, Receipt) {
        let content = &self.content;
        let hashes = if content.info().is_some() { Vec::new() } else { content.hashes().as_flattened().to_vec() };
        let (path, group, length) = (self.store.root(), self.group().unwrap_or_default(), content.layout().length());
        (
            content.version.filter(|_| content.info().is_none()).map_or(content.id(), |(name, _)| name),
            Receipt { path, group, content: content.id(), length, hashes },
        )
    }
}
