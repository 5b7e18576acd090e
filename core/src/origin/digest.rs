//! The digests of a whole file that a URL or an origin's headers give.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use data_encoding::{BASE64, HEXLOWER, HEXLOWER_PERMISSIVE};
use sha2::{Digest as _, Sha256, Sha512};

use super::head::Head;
use crate::Id;

/// A hash function or a checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is named by its standard")]
pub enum Algorithm {
    Sha256,
    Sha512,
    Sha1,
    /// The SHA-1 of `blob `, the length in decimal, a zero byte, and the file.
    GitBlob,
    Md5,
    Crc64Nvme,
    Crc32c,
    Crc32,
}

/// Each algorithm with its name in headers and in fragments, and the length of its digests.
const ALGORITHMS: [(Algorithm, &str, usize); 8] = [
    (Algorithm::Sha256, "sha256", 32),
    (Algorithm::Sha512, "sha512", 64),
    (Algorithm::Sha1, "sha1", 20),
    (Algorithm::GitBlob, "gitblob", 20),
    (Algorithm::Md5, "md5", 16),
    (Algorithm::Crc64Nvme, "crc64nvme", 8),
    (Algorithm::Crc32c, "crc32c", 4),
    (Algorithm::Crc32, "crc32", 4),
];

/// A digest of the whole file. A copy from the LAN that lacks it is dropped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest {
    /// How it is computed.
    pub algorithm: Algorithm,
    /// Its bytes. A checksum is big-endian.
    pub value: Vec<u8>,
    /// Whether the origin's own bytes must have it too. It is false where the header may cover something else.
    pub is_binding: bool,
}

impl Algorithm {
    /// Its name in lower case, such as `sha256`.
    pub fn name(self) -> &'static str {
        ALGORITHMS[self as usize].1
    }

    /// Reads `sha256`, `SHA-256` and their like.
    fn named(name: &str) -> Option<Self> {
        let name: String = name.trim().to_ascii_lowercase().replace('-', "");
        let name = if name == "sha" { "sha1" } else { &name };
        ALGORITHMS.iter().find(|(_, known, _)| *known == name).map(|&(algorithm, ..)| algorithm)
    }

    fn length(self) -> usize {
        ALGORITHMS[self as usize].2
    }
}

impl Digest {
    /// A SHA-256 that the user has given.
    pub fn sha256(value: [u8; 32]) -> Self {
        Self { algorithm: Algorithm::Sha256, value: value.into(), is_binding: true }
    }

    /// Reads a digest in hex or in base64, which a user or a publisher has given.
    pub fn parse(algorithm: Algorithm, text: &str) -> Option<Self> {
        Self::decode(algorithm, text, true)
    }

    /// The key under which members ask for the file. Only hashes that name one file have one, and SHA-1 does not.
    pub fn key(&self) -> Option<Id> {
        match self.algorithm {
            Algorithm::Sha256 => self.as_sha256().map(|digest| Id::of_sha256(&digest)),
            Algorithm::Sha512 => Some(Id::derive("lanfirst sha512", &[&self.value])),
            _ => None,
        }
    }

    /// Its bytes, if it is a SHA-256.
    pub fn as_sha256(&self) -> Option<[u8; 32]> {
        self.value[..].try_into().ok().filter(|_| self.algorithm == Algorithm::Sha256)
    }

    /// The digests in a response that holds the file or a part of it.
    pub fn in_response(head: &Head) -> Vec<Self> {
        let mut digests = Vec::new();
        // RFC 9530 and RFC 3230. These cover the bytes as they are sent, with any content coding.
        digests.extend(listed(head, "repr-digest", true).chain(listed(head, "digest", true)));
        if head.is_whole() {
            digests.extend(listed(head, "content-digest", true));
            digests.extend(single(head, "content-md5", Algorithm::Md5, false));
        }
        // Google's covers the stored bytes, which it may unzip on the way.
        let coding = |field| head.text(field).filter(|it| !it.is_empty()).unwrap_or("identity");
        if coding("x-goog-stored-content-encoding").eq_ignore_ascii_case(coding("content-encoding")) {
            digests.extend(listed(head, "x-goog-hash", true));
        }
        // The rest cover the stored bytes, which a cache in between may have zipped.
        if !head.is_encoded() {
            // Amazon's can be a checksum of the parts' checksums, or that of the one part that was asked for.
            let kind = head.text("x-amz-checksum-type");
            if kind != Some("COMPOSITE") {
                digests.extend(prefixed(head, "x-amz-checksum-", head.is_whole()));
            }
            digests.extend(prefixed(head, "x-checksum-", true));
            // Whoever uploads to Azure can set this to anything.
            digests.extend(single(head, "x-ms-blob-content-md5", Algorithm::Md5, false));
            digests.extend(linked(head));
        }
        digests
    }

    /// The digests in an answer to HEAD. That may describe another response than GET's, so none is binding.
    pub fn in_head_response(head: &Head) -> impl Iterator<Item = Self> {
        // By RFC 9530 its Content-Digest is that of no content, though many servers give the file's.
        let is_of_nothing = |it: &Self| it.value == Sha256::digest([])[..] || it.value == Sha512::digest([])[..];
        Self::in_response(head)
            .into_iter()
            .filter(move |it| !is_of_nothing(it))
            .map(|it| Self { is_binding: false, ..it })
    }

    /// The digests that a redirect gives of the file that it leads to. Mirror systems and repository managers send
    /// them, though by the standards they would cover the redirect's own body.
    pub(super) fn in_redirect(head: &Head) -> impl Iterator<Item = Self> {
        let fragment = head.text("location").and_then(|location| location.split_once('#')).unwrap_or_default().1;
        let named = Self::in_fragment(fragment).unwrap_or_default();
        named.into_iter().chain(linked(head)).chain(listed(head, "digest", false)).chain(prefixed(
            head,
            "x-checksum-",
            false,
        ))
    }

    /// The digests in a fragment such as `sha256=HEX`, or the name of one that is not valid.
    pub(super) fn in_fragment(fragment: &str) -> Result<Vec<Self>, &'static str> {
        let pairs = fragment.split('&').filter_map(|pair| pair.split_once('='));
        let named = pairs.filter_map(|(name, text)| Some((Algorithm::named(name)?, text)));
        named.map(|(algorithm, text)| Self::decode(algorithm, text, true).ok_or(algorithm.name())).collect()
    }

    /// Hex and base64 are told apart by their length.
    fn decode(algorithm: Algorithm, text: &str, is_binding: bool) -> Option<Self> {
        let text = text.split(';').next()?.trim().trim_matches([':', '"']).as_bytes();
        let decoded = [HEXLOWER_PERMISSIVE.decode(text), BASE64.decode(text)];
        let value = decoded.into_iter().flatten().find(|value| value.len() == algorithm.length())?;
        Some(Self { algorithm, value, is_binding })
    }
}

/// As `sha256:HEX`.
impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm.name(), HEXLOWER.encode_display(&self.value))
    }
}

/// A field that lists `algorithm=value` pairs.
fn listed(head: &Head, name: &'static str, is_binding: bool) -> impl Iterator<Item = Digest> {
    let pairs = head.items(name).filter_map(|item| item.split_once('='));
    pairs.filter_map(move |(name, text)| Digest::decode(Algorithm::named(name)?, text, is_binding))
}

/// The fields whose names end in an algorithm's.
fn prefixed(head: &Head, prefix: &'static str, is_binding: bool) -> impl Iterator<Item = Digest> {
    ALGORITHMS
        .iter()
        .filter_map(move |&(algorithm, name, _)| single(head, &[prefix, name].concat(), algorithm, is_binding))
}

fn single(head: &Head, name: &str, algorithm: Algorithm, is_binding: bool) -> Option<Digest> {
    Digest::decode(algorithm, head.text(name)?, is_binding)
}

/// A model hub gives the SHA-256 of a large file, and git's hash of a small one.
fn linked(head: &Head) -> Option<Digest> {
    let read = |algorithm, is_binding| single(head, "x-linked-etag", algorithm, is_binding);
    read(Algorithm::Sha256, true).or_else(|| read(Algorithm::GitBlob, false))
}
