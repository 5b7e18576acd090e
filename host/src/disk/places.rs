//! What a folder has at each path, for following its links before they exist.

use std::path::Path;

use lanfirst_core::torrent::symlink::{self, Place};

use super::{RelativePath, platform};

pub(super) struct Places<'a> {
    /// In the order of the paths. A link has its text, a file an empty one, and a folder none.
    listed: Vec<(&'a RelativePath, Option<&'a [u8]>)>,
    /// The folder on disk that has whatever is not listed.
    existing: Option<&'a Path>,
}

impl<'a> Places<'a> {
    pub(super) fn new(
        files: impl Iterator<Item = (&'a RelativePath, &'a [u8])>,
        folders: &'a [RelativePath],
        existing: Option<&'a Path>,
    ) -> Self {
        let files = files.map(|(path, text)| (path, Some(text)));
        let mut listed: Vec<_> = files.chain(folders.iter().map(|path| (path, None))).collect();
        listed.sort_unstable();
        Self { listed, existing }
    }

    pub(super) fn leads_out(&self, link: &RelativePath, text: &[u8]) -> bool {
        let look = |names: &[Vec<u8>]| self.at(&RelativePath::from_components(names.iter().map(Vec::as_slice)));
        !symlink::stays_inside(link.components(), text, look)
    }

    fn at(&self, path: &RelativePath) -> Place {
        let next = self.listed.get(self.listed.partition_point(|(other, _)| *other < path));
        match next.filter(|(next, _)| next.starts_with(path)) {
            Some((next, Some([]))) if *next == path => Place::Other,
            Some((next, Some(text))) if *next == path => Place::Link(text.to_vec()),
            Some(_) => Place::Folder,
            None => self.existing.and_then(|root| on_disk(path, root)).unwrap_or(Place::Other),
        }
    }
}

pub(super) fn on_disk(path: &RelativePath, root: &Path) -> Option<Place> {
    match path.find(root)? {
        found if found.is_symlink() => platform::link_text(&path.below(root).ok()?).ok().map(Place::Link),
        found => found.is_dir().then_some(Place::Folder),
    }
}
