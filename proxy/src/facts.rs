//! What indexes and lock files have said about URLs.

use std::collections::HashMap;

use lanfirst_core::origin::{Algorithm, Digest, Url};
use percent_encoding::percent_decode_str;
use sha2::{Digest as _, Sha256};

/// Once there are twice as many, the older half is forgotten. No document teaches more.
const GENERATION: usize = 200_000;

/// A URL that its publisher lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact {
    /// `None` if it is listed with no hash that is fit to rely on.
    pub digest: Option<Digest>,
    /// The lasting URL of the same file, if this one is signed.
    pub source: Option<Box<Url>>,
    /// If another server has said it, it holds only for the kind of program that chose to ask that server.
    pub only_for: Option<Tag>,
    /// Whether it was said to somebody with a credential, or with a token in the path.
    pub told_to: Told,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Told {
    Anyone,
    Credential,
    TokenInPath,
}

/// Stands for a text, in little room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag([u8; 16]);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub server: Tag,
    file: Tag,
}

/// What one document says.
#[derive(Default)]
pub struct Learnt(pub Vec<(Key, Fact)>);

#[derive(Default)]
pub struct Facts {
    newer: HashMap<Key, Fact>,
    older: HashMap<Key, Fact>,
}

impl Fact {
    pub fn new(digests: impl IntoIterator<Item = Digest>) -> Self {
        let digest = digests.into_iter().filter(|digest| digest.algorithm <= Algorithm::GitBlob).min();
        Self { digest, source: None, only_for: None, told_to: Told::Anyone }
    }
}

impl Tag {
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(text).0.as_chunks().0[0])
    }
}

impl Key {
    /// Programs escape a URL in their own ways before they ask for it.
    pub fn of(url: &Url) -> Self {
        let file = format!("{}?{}", url.path(), url.query().unwrap_or_default());
        let file = Tag::of(percent_decode_str(&file).collect::<Vec<_>>());
        Self { server: Tag::of(url.origin().ascii_serialization()), file }
    }
}

impl FromIterator<(Url, Fact)> for Learnt {
    fn from_iter<T: IntoIterator<Item = (Url, Fact)>>(facts: T) -> Self {
        Self(facts.into_iter().take(GENERATION).map(|(url, fact)| (Key::of(&url), fact)).collect())
    }
}

impl Facts {
    pub fn get(&self, key: Key) -> Option<&Fact> {
        self.newer.get(&key).or_else(|| self.older.get(&key))
    }

    pub fn insert(&mut self, key: Key, fact: Fact) {
        if self.newer.len() >= GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, fact);
    }
}
