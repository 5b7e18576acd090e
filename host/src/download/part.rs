//! The part of a folder that the user has chosen.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use lanfirst_core::node::Content;

use crate::disk::{Kind, Manifest, Patterns, RelativePath};
use crate::error::{Error, bad_argument};
use crate::text::printable;

/// A file is chosen if it passes both lists. An empty one passes all.
pub(super) struct Choice {
    pub globs: Vec<String>,
    /// Places in the torrent's list of files (BEP 53).
    pub numbers: Vec<RangeInclusive<usize>>,
}

pub(super) struct Part {
    /// The whole torrent.
    pub content: Content,
    /// The places of the chosen files in its list, and where their bytes lie.
    pub chosen: Vec<usize>,
    pub ranges: Vec<Range<u64>>,
    /// The chosen files alone.
    pub manifest: Arc<Manifest>,
    /// `None` if files were chosen by number, which says nothing of those that the torrent lacks.
    patterns: Option<Patterns>,
}

impl Choice {
    /// `None` stands for the whole.
    pub(super) fn apply(&self, content: &Content, whole: &Manifest) -> Result<Option<Part>, Error> {
        if self.globs.is_empty() && self.numbers.is_empty() {
            return Ok(None);
        }
        let patterns = Patterns::new(&self.globs, &whole.name)?;
        let name = RelativePath::from_components([&whole.name[..]].into_iter());
        let matches =
            |path: &RelativePath| patterns.is_empty() || patterns.matches(if whole.is_folder { path } else { &name });
        let is_numbered = self.numbered(whole.files.len());
        let (mut manifest, mut chosen, mut ranges) = (Manifest { files: Vec::new(), ..whole.clone() }, vec![], vec![]);
        for (index, (entry, range)) in whole.files.iter().zip(whole.ranges()).enumerate() {
            if entry.kind != Kind::Padding && matches(&entry.path) && is_numbered[index] {
                manifest.files.push(entry.clone());
                chosen.push(index);
                ranges.push(range);
            }
        }
        manifest.empty_folders.retain(|path| matches(path) && self.numbers.is_empty());

        let advice = "`lanfirst inspect` lists its files";
        if let Some(pattern) = patterns.unused().next() {
            return Err(bad_argument(format!("nothing in the share matches \"{}\"; {advice}", printable(pattern))));
        } else if manifest.files.is_empty() && manifest.empty_folders.is_empty() {
            return Err(bad_argument(format!("the link's `so` chooses none of the share's files; {advice}")));
        }
        let (content, patterns) = (content.clone(), self.numbers.is_empty().then_some(patterns));
        Ok(whole.is_folder.then(|| Part { content, chosen, ranges, manifest: manifest.into(), patterns }))
    }

    /// Each file is marked once, however the ranges overlap.
    fn numbered(&self, files: usize) -> Vec<bool> {
        let (mut marks, mut numbers, mut next) = (vec![self.numbers.is_empty(); files], self.numbers.clone(), 0);
        numbers.sort_unstable_by_key(|range| *range.start());
        for range in numbers {
            let end = range.end().saturating_add(1).clamp(next, files);
            marks[(*range.start()).clamp(next, end)..end].fill(true);
            next = end;
        }
        marks
    }
}

impl Part {
    /// Whether a path that the torrent lacks would have been chosen.
    pub(super) fn covers(&self, path: &RelativePath) -> bool {
        self.patterns.as_ref().is_some_and(|patterns| patterns.matches(path))
    }
}
