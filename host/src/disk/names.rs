//! Which names a file system accepts, and which it cannot tell apart.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use icu_normalizer::DecomposingNormalizerBorrowed;

use super::component::{NOT_UNICODE, check_component, is_staging_name};
use super::error::At;
use super::{Error, MAX_DEPTH, Manifest, RelativePath, platform};

/// How one file system treats names.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub windows: bool,
    /// Names must be Unicode, and their length counts in UTF-16 units instead of bytes.
    pub unicode: bool,
    pub folds_case: bool,
    pub folds_normalization: bool,
    pub longest_name: usize,
    /// What is left of the system's longest path after the root, in bytes.
    pub longest_path: usize,
}

/// A name from a torrent or a URL as one path component, if it is safe to create.
pub(crate) fn file_name(name: &[u8]) -> Result<PathBuf, Error> {
    let bad = |reason| Error::BadName { name: name.into(), reason };
    Rules::NATIVE.check_name(name).map_err(bad)?;
    let name = platform::os_str(name).ok_or_else(|| bad(NOT_UNICODE))?;
    Ok(name.into())
}

impl Rules {
    /// What holds for this operating system, whatever the file system.
    pub(super) const NATIVE: Self = Self {
        windows: cfg!(windows),
        unicode: cfg!(any(windows, target_vendor = "apple")),
        folds_case: false,
        folds_normalization: false,
        longest_name: 255,
        longest_path: platform::LONGEST_PATH,
    };

    /// Finds the rules by trying names in `scratch`, a folder of ours. The operating system does
    /// not settle them: Linux mounts FAT and case-folding ext4, and macOS case-sensitive APFS.
    pub(super) fn probe(scratch: &Path, root_length: usize) -> Result<Self, Error> {
        let probe = scratch.join("probe-\u{e9}");
        File::create(&probe).at(&probe)?;
        let folds_case = scratch.join("PROBE-\u{e9}").exists();
        let folds_normalization = scratch.join("probe-e\u{301}").exists();
        fs::remove_file(&probe).at(&probe)?;

        let probe = scratch.join("probe-?");
        let windows = cfg!(windows) || folds_case && File::create(&probe).is_err();
        let _ = fs::remove_file(&probe);
        Ok(Self {
            windows,
            unicode: windows || Self::NATIVE.unicode,
            folds_case,
            folds_normalization,
            longest_name: platform::longest_name(scratch),
            longest_path: platform::LONGEST_PATH.saturating_sub(root_length),
        })
    }

    /// Checks that every path of a folder can be created, and that no two collide.
    pub(super) fn check(&self, manifest: &Manifest) -> Result<(), Error> {
        let files = manifest.made().map(|(_, entry)| (&entry.path, true));
        let folders = manifest.empty_folders.iter().map(|path| (path, false));
        let mut listed = Vec::new();
        for (path, is_file) in files.chain(folders) {
            self.check_path(path).map_err(|reason| Error::BadName { name: path.joined(), reason })?;
            let key = self.key(path);
            listed.push(Listed { key, path, is_file });
        }
        // Sorting makes neighbours of all that share a folder, so only neighbours can clash.
        listed.sort_unstable();
        for (first, second) in listed.iter().zip(listed.iter().skip(1)) {
            if let Some(reason) = first.clash_with_next(second) {
                return Err(Error::Clash { first: first.path.joined(), second: second.path.joined(), reason });
            }
        }
        Ok(())
    }

    /// The same bytes for all paths that name the same file. Each component ends in a zero.
    pub(super) fn key(&self, path: &RelativePath) -> Vec<u8> {
        let mut key = Vec::new();
        for component in path.components() {
            if self.folds_case || self.folds_normalization {
                for chunk in component.utf8_chunks() {
                    key.extend_from_slice(self.fold(chunk.valid()).as_bytes());
                    key.extend_from_slice(chunk.invalid());
                }
            } else {
                key.extend_from_slice(component);
            }
            key.push(0);
        }
        key
    }

    /// Folds at least as much as any file system does: too much refuses, too little overwrites.
    fn fold(&self, text: &str) -> String {
        let mut text = text.to_owned();
        if self.folds_case {
            text = text.to_lowercase().to_uppercase();
        }
        if self.folds_normalization {
            let normalizer = DecomposingNormalizerBorrowed::new_nfd();
            text = normalizer.normalize(&text).into_owned();
        }
        text
    }

    fn check_path(&self, path: &RelativePath) -> Result<(), &'static str> {
        if path.is_empty() {
            return Err("the path is empty");
        }
        if path.components().count() > MAX_DEPTH {
            return Err("it is nested deeper than the limit of 64 levels");
        }
        let lengths = path.components().map(|name| name.len() + 1);
        if lengths.sum::<usize>() > self.longest_path {
            return Err("the path is too long for this system");
        }
        path.components().try_for_each(|name| self.check_name(name))
    }

    fn check_name(&self, name: &[u8]) -> Result<(), &'static str> {
        check_component(name, self.windows)?;
        if is_staging_name(name) {
            return Err("the name is reserved for unfinished downloads");
        }
        let length = match str::from_utf8(name) {
            _ if !self.unicode => name.len(),
            Ok(text) => text.encode_utf16().count(),
            Err(_) => return Err(NOT_UNICODE),
        };
        if length > self.longest_name {
            return Err("the name is too long for this file system");
        }
        Ok(())
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Listed<'a> {
    key: Vec<u8>,
    path: &'a RelativePath,
    is_file: bool,
}

impl Listed<'_> {
    fn clash_with_next(&self, next: &Self) -> Option<&'static str> {
        let common = self.key.iter().zip(&next.key).take_while(|(a, b)| a == b);
        let shared = common.filter(|(byte, _)| **byte == 0).count();
        let spellings = self.path.components().zip(next.path.components());
        if spellings.take(shared).any(|(a, b)| a != b) {
            return Some("this file system does not tell such names apart");
        }
        let same = self.key == next.key;
        if same && self.is_file && next.is_file {
            return Some("the file is listed twice");
        }
        (same && next.is_file || self.is_file && next.key.starts_with(&self.key))
            .then_some("one name is both a file and a folder")
    }
}
