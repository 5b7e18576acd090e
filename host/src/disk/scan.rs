//! Listing a file or a folder that is to be shared.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use lanfirst_core::torrent::Omission;

use super::error::At;
use super::walk::{Found, walk_through};
use super::{Entry, Error, Kind, Manifest, Patterns, RelativePath, Stamp, component, platform};

#[derive(Debug)]
pub(crate) struct Scan {
    pub manifest: Manifest,
    /// One for each of the manifest's files.
    pub stamps: Vec<Stamp>,
    pub omitted: Vec<(RelativePath, Omission)>,
    /// How many files and folders the patterns have left out, and which patterns matched nothing.
    pub excluded: u64,
    pub unused_patterns: Vec<String>,
    /// Absolute, with links resolved.
    pub root: PathBuf,
    /// Where the links that were followed lead, in the same form.
    pub followed: Vec<PathBuf>,
}

/// A file or a link with its stamp, or a folder with none.
type Kept = (Entry, Option<Stamp>);

/// Lists `path` in the byte order of its names. It may be a link itself.
pub(crate) fn scan(path: &Path, exclude: &[String], follow_links: bool) -> Result<Scan, Error> {
    let root = fs::canonicalize(path).map_err(|error| Error::lookup(path, error))?;
    let metadata = fs::metadata(&root).map_err(|error| Error::lookup(path, error))?;
    let name = path.file_name().or(root.file_name());
    let name = name.ok_or_else(|| Error::bad_path(path, "it has no name to share it under"))?.as_encoded_bytes();
    let patterns = Patterns::new(exclude, name)?;
    let (stamps, omitted, unused_patterns, followed) = Default::default();
    let manifest = Manifest { name: name.into(), is_folder: metadata.is_dir(), files: vec![], empty_folders: vec![] };
    let mut scan = Scan { manifest, stamps, omitted, excluded: 0, unused_patterns, root, followed };

    if metadata.is_dir() {
        let kept = scan.walk(&patterns, follow_links)?;
        let kept = scan.omit_links_that_lead_out(kept);
        scan.list(kept);
        scan.omitted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    } else if metadata.is_file() {
        scan.list(vec![(file(RelativePath::default(), &metadata), Some(Stamp::of(&metadata)))]);
    } else {
        return Err(Error::bad_path(path, "it is neither a file nor a folder"));
    }
    scan.unused_patterns = patterns.unused().map(Into::into).collect();
    Ok(scan)
}

impl Scan {
    /// Gives what is kept, in order.
    fn walk(&mut self, exclude: &Patterns, follow_links: bool) -> Result<Vec<Kept>, Error> {
        let (root, mut kept) = (self.root.clone(), Vec::new());
        let follow = |link: &Path| follow_links.then(|| follow(link, &root)).flatten();
        walk_through(&root, follow, |found| {
            if exclude.matches(&found.relative) {
                self.excluded += 1;
                return Ok(false);
            } else if let Some(why) = reason_to_omit(&found, follow_links) {
                self.omitted.push((found.relative, why));
                return Ok(false);
            }
            if found.is_followed && found.entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                self.followed.push(fs::canonicalize(found.entry.path()).at(&found.entry.path())?);
            }
            kept.push(describe(found)?);
            Ok(true)
        })?;
        kept.sort_unstable_by(|a, b| a.0.path.cmp(&b.0.path));
        Ok(kept)
    }

    fn omit_links_that_lead_out(&mut self, mut kept: Vec<Kept>) -> Vec<Kept> {
        if kept.iter().all(|(entry, _)| entry.kind != Kind::Link) {
            return kept;
        }
        let mut all = self.manifest.clone();
        for (entry, stamp) in &kept {
            if stamp.is_some() { all.files.push(entry.clone()) } else { all.empty_folders.push(entry.path.clone()) }
        }
        let outside: Vec<_> = all.links_leading_out(None).into_iter().map(|index| &all.files[index].path).collect();
        kept.retain(|(entry, _)| outside.binary_search(&&entry.path).is_err());
        self.omitted.extend(outside.into_iter().map(|path| (path.clone(), Omission::Outside)));
        kept
    }

    fn list(&mut self, kept: Vec<Kept>) {
        let mut kept = kept.into_iter().peekable();
        while let Some((entry, stamp)) = kept.next() {
            if let Some(stamp) = stamp {
                self.manifest.files.push(entry);
                self.stamps.push(stamp);
            } else if kept.peek().is_none_or(|(next, _)| !next.path.starts_with(&entry.path)) {
                self.manifest.empty_folders.push(entry.path);
            }
        }
    }
}

/// What a link leads to, unless that is nothing, or holds a folder through which the link was reached.
fn follow(link: &Path, root: &Path) -> Option<Metadata> {
    let target = fs::canonicalize(link).ok()?;
    let metadata = fs::metadata(&target).ok()?;
    let mut passed = link.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
    let is_circle = metadata.is_dir() && passed.any(|it| fs::canonicalize(it).is_ok_and(|it| it.starts_with(&target)));
    (!is_circle).then_some(metadata)
}

fn describe(Found { relative: path, entry, metadata, is_followed, is_enclosed }: Found<'_>) -> Result<Kept, Error> {
    Ok(if metadata.is_symlink() {
        let link = platform::link_text(&entry.path()).at(&entry.path())?.into();
        (Entry { path, kind: Kind::Link, link, ..Entry::default() }, Some(Stamp::default()))
    } else if metadata.is_file() {
        let mut entry = file(path, &metadata);
        entry.is_private |= is_enclosed;
        (entry, Some(Stamp { followed: is_followed, ..Stamp::of(&metadata) }))
    } else {
        (Entry { path, ..Entry::default() }, None)
    })
}

fn file(path: RelativePath, metadata: &Metadata) -> Entry {
    let (kind, is_private) = (Kind::of_file(metadata), platform::is_private(metadata));
    Entry { path, length: metadata.len(), kind, is_private, ..Entry::default() }
}

fn reason_to_omit(found: &Found<'_>, follow_links: bool) -> Option<Omission> {
    let metadata = &found.metadata;
    if metadata.is_symlink() && follow_links {
        Some(Omission::Broken)
    } else if !metadata.is_file() && !metadata.is_dir() && !metadata.is_symlink() {
        Some(Omission::Special)
    } else if found.relative.components().any(component::is_staging_name) {
        Some(Omission::Unfinished)
    } else if found.relative.below(Path::new("")).is_err() {
        Some(Omission::Name)
    } else {
        None
    }
}
