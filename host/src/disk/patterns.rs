//! Choosing paths in a folder by glob, much as `.gitignore` does.

use std::sync::atomic::{AtomicBool, Ordering};

use globset::{Candidate, GlobBuilder, GlobSet, GlobSetBuilder};

use super::{Error, RelativePath};

/// A pattern with no slash in it matches a name at any depth, and any other a path from the top. One that matches a
/// folder matches all that is in it.
#[derive(Debug, Default)]
pub(crate) struct Patterns {
    globs: GlobSet,
    /// The pattern that each glob is a reading of.
    owners: Vec<usize>,
    /// Each pattern, and whether it has matched.
    patterns: Vec<(String, AtomicBool)>,
}

impl Patterns {
    /// A pattern may begin with the `folder`'s own name, as a shell completes it.
    pub(crate) fn new(patterns: &[String], folder: &[u8]) -> Result<Self, Error> {
        let bad = |pattern: &str, reason| Error::BadName { name: pattern.into(), reason };
        let (mut globs, mut owners) = (GlobSetBuilder::new(), Vec::new());
        let folder = format!("{}/", String::from_utf8_lossy(folder));
        for (owner, pattern) in patterns.iter().enumerate() {
            let slashed = if cfg!(windows) { pattern.replace('\\', "/") } else { pattern.clone() };
            let text = slashed.trim_end_matches('/');
            let depth = if text.contains('/') { "" } else { "**/" };
            let text = text.trim_start_matches("./").trim_start_matches('/');
            if text.is_empty() {
                return Err(bad(pattern, "the pattern is empty"));
            }
            // A name such as `photo[1].jpg` is also taken as it stands.
            let spellings = [text].into_iter().chain(text.strip_prefix(&folder));
            for reading in spellings.flat_map(|text| [text.into(), globset::escape(text)]) {
                if let Ok(glob) = GlobBuilder::new(&format!("{depth}{reading}")).literal_separator(true).build() {
                    globs.add(glob);
                    owners.push(owner);
                }
            }
        }
        let globs = globs.build().map_err(|_| bad(&patterns.join(" "), "the patterns are too long"))?;
        Ok(Self { globs, owners, patterns: patterns.iter().map(|it| (it.clone(), false.into())).collect() })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub(crate) fn matches(&self, path: &RelativePath) -> bool {
        let (mut joined, mut is_matched) = (Vec::new(), false);
        for name in path.components().filter(|_| !self.is_empty()) {
            joined.extend_from_slice(name);
            for glob in self.globs.matches_candidate(&Candidate::from_bytes(&joined)) {
                self.patterns[self.owners[glob]].1.store(true, Ordering::Relaxed);
                is_matched = true;
            }
            joined.push(b'/');
        }
        is_matched
    }

    /// The patterns that have matched nothing so far.
    pub(crate) fn unused(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().filter(|(_, is_used)| !is_used.load(Ordering::Relaxed)).map(|(pattern, _)| &pattern[..])
    }
}
