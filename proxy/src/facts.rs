//! What indexes and lock files have said about URLs.

use std::collections::HashMap;

use lanfirst_core::origin::{Algorithm, Digest, Url};
use percent_encoding::percent_decode_str;
use sha2::{Digest as _, Sha256};

/// Once there are twice as many, the older half is forgotten.
const GENERATION: usize = 200_000;

/// A URL that its publisher lists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fact {
    /// `None` if it is listed with no hash that is fit to rely on.
    pub digest: Option<Digest>,
    /// The lasting URL of the same file, if this one is signed.
    pub source: Option<Box<Url>>,
}

#[derive(Default)]
pub struct Facts {
    newer: HashMap<[u8; 16], Fact>,
    older: HashMap<[u8; 16], Fact>,
}

impl Fact {
    pub fn new(digests: impl IntoIterator<Item = Digest>) -> Self {
        let is_hash = |digest: &Digest| digest.algorithm <= Algorithm::GitBlob;
        Self { digest: digests.into_iter().filter(is_hash).min(), source: None }
    }
}

impl Facts {
    pub fn get(&self, url: &Url) -> Option<&Fact> {
        let key = key(url);
        self.newer.get(&key).or_else(|| self.older.get(&key))
    }
}

impl Extend<(Url, Fact)> for Facts {
    fn extend<T: IntoIterator<Item = (Url, Fact)>>(&mut self, facts: T) {
        for (url, fact) in facts {
            if self.newer.len() >= GENERATION {
                self.older = std::mem::take(&mut self.newer);
            }
            self.newer.insert(key(&url), fact);
        }
    }
}

/// Programs escape a URL in their own ways before they ask for it.
fn key(url: &Url) -> [u8; 16] {
    let text = format!("{}{}?{}", url.origin().ascii_serialization(), url.path(), url.query().unwrap_or_default());
    Sha256::digest(percent_decode_str(&text).collect::<Vec<_>>()).0.as_chunks().0[0]
}
