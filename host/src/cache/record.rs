//! What a name in the cache says of its object. It has no URL, as one can hold a token.

use lanfirst_core::Id;
use lanfirst_core::kad::Version;
use lanfirst_core::node::Content;
use serde::{Deserialize, Serialize};

use crate::state::encoding;

const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u64,
    #[serde(with = "encoding::bytes")]
    pub sha256: [u8; 32],
    pub length: u64,
    /// The SHA-1 of each piece of the standard layout, end to end.
    #[serde(with = "encoding::bytes")]
    hashes: Vec<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version_of: Option<VersionOf>,
    /// The info dictionary of the torrent that it came as, or nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "encoding::bytes")]
    info: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct VersionOf {
    #[serde(with = "encoding::id")]
    name: Id,
    #[serde(with = "encoding::id")]
    content: Id,
    seen: u64,
}

impl Record {
    /// `file` has the pieces of the standard layout, and `source` is the content as it was fetched.
    pub(crate) fn new(sha256: [u8; 32], file: &Content, source: &Content) -> Self {
        Self {
            version: FORMAT,
            sha256,
            length: file.layout().length(),
            hashes: file.hashes().as_flattened().into(),
            version_of: source.version.map(|(name, it)| VersionOf { name, content: it.content, seen: it.seen }),
            info: source.info().unwrap_or_default().into(),
        }
    }

    /// `None` if it is damaged, or of a later format.
    pub(super) fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(|record: &Self| record.version == FORMAT)
    }

    /// The name that it is a version of.
    pub(crate) fn version(&self) -> Option<(Id, Version)> {
        self.version_of
            .as_ref()
            .map(|it| (it.name, Version { content: it.content, length: self.length, seen: it.seen }))
    }

    /// The content under its SHA-256.
    pub(crate) fn file(&self) -> Option<Content> {
        Content::file(Id::of_sha256(&self.sha256), self.length, self.hashes.clone())
    }

    pub(crate) fn torrent(&self) -> Option<Content> {
        Content::torrent(self.info.clone()).ok().filter(|torrent| torrent.layout().length() == self.length)
    }

    /// The content under each of its IDs.
    pub(crate) fn contents(&self) -> impl Iterator<Item = Content> + use<> {
        let (version, torrent) = (self.version(), self.torrent());
        // A named share's version is its torrent, which members can fetch only with the metadata.
        let of_url = version.filter(|(_, it)| torrent.as_ref().is_none_or(|torrent| torrent.id() != it.content));
        let of_url = of_url.and_then(|(_, it)| Content::file(it.content, self.length, self.hashes.clone()));
        [self.file(), of_url, torrent].into_iter().flatten().map(move |mut content| {
            content.version = version.filter(|(_, it)| it.content == content.id());
            content
        })
    }

    /// The keys that follow from the record itself.
    pub(super) fn keys(&self) -> impl Iterator<Item = Id> + use<> {
        self.contents().map(|content| content.id()).chain(self.version().map(|(name, _)| name))
    }
}
