//! apt: packages, which it checks against a signed index, and index files that are named by their hash.

use lanfirst_core::origin::{Algorithm, Digest, Url};

use super::common::{Cover, Ecosystem, checked_by, ends_in, segments};
use crate::message::Request;

pub struct Apt;

impl Ecosystem for Apt {
    fn recognise(&self, request: &Request) -> Option<Cover> {
        match segments(&request.url)[..] {
            [.., "by-hash", "SHA256", hex] => Digest::parse(Algorithm::Sha256, hex).map(Cover::Named),
            [.., "by-hash", "SHA512", hex] => Digest::parse(Algorithm::Sha512, hex).map(Cover::Named),
            _ => ends_in(&request.url, &[".deb", ".udeb", ".ddeb"]).then(|| checked_by(request, &["Debian APT"])),
        }
    }
}

/// Whether it is one of the files that describe a repository.
pub fn is_repository_index(url: &Url) -> bool {
    let name = segments(url).pop().unwrap_or_default();
    let name =
        [".gz", ".xz", ".bz2", ".lzma", ".zst", ".gpg"].iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name);
    ["InRelease", "Release", "Packages", "Sources"].contains(&name)
        || (name.starts_with("Translation-") || name.starts_with("Contents-")) && !name.contains('.')
        || (url.path().contains("/dists/") && ends_in(url, &[".gz", ".xz", ".diff/Index"]))
}
