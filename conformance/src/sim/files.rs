//! Content, and a disk that stores hundreds of copies of it in the room of one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use lanfirst_core::node::{Content, Prepared};
use lanfirst_core::torrent::{Info, InfoBuilder};
use lanfirst_core::{Id, Layout};
use sha1::{Digest, Sha1};
use sha2::Sha256;

/// Some bytes with their hashes. Clones share them.
#[derive(Clone)]
pub struct File(Rc<Hashed>);

struct Hashed {
    bytes: Vec<u8>,
    torrent: Content,
    sha256: [u8; 32],
}

impl File {
    /// These bytes, in pieces of `piece_length`. To be fetched by URL it needs the default.
    pub fn new(bytes: Vec<u8>, piece_length: u32) -> Self {
        let hashes: Vec<u8> = bytes.chunks(piece_length as usize).flat_map(Sha1::digest).collect();
        let info = InfoBuilder::new("file", piece_length).single(bytes.len() as u64, false).finish(&hashes);
        let torrent = Content::torrent(info).expect("the layout is within the limits");
        Self(Rc::new(Hashed { sha256: Sha256::digest(&bytes).into(), bytes, torrent }))
    }

    /// `length` bytes drawn from `seed`.
    pub fn random(seed: u64, length: usize, piece_length: u32) -> Self {
        let mut bytes = vec![0; length];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        Self::new(bytes, piece_length)
    }

    /// A folder of files of these lengths, each padded to the end of a piece (BEP 47).
    pub fn padded(seed: u64, lengths: &[usize], piece_length: u32) -> Self {
        let (mut rng, mut bytes, mut files) = (fastrand::Rng::with_seed(seed), Vec::new(), String::new());
        for (number, &length) in lengths.iter().enumerate() {
            let padding = length.next_multiple_of(piece_length as usize) - length;
            files += &format!("d6:lengthi{length}e4:pathl8:{number:08}eed4:attr1:p6:lengthi{padding}ee");
            bytes.extend(std::iter::repeat_with(|| rng.u8(..)).take(length));
            bytes.resize(bytes.len() + padding, 0);
        }
        let hashes: Vec<u8> = bytes.chunks(piece_length as usize).flat_map(Sha1::digest).collect();
        let head = format!("d5:filesl{files}e4:name6:folder12:piece lengthi{piece_length}e6:pieces{}:", hashes.len());
        let torrent = Content::torrent([head.as_bytes(), &hashes, b"e"].concat()).expect("it is within the limits");
        Self(Rc::new(Hashed { sha256: Sha256::digest(&bytes).into(), bytes, torrent }))
    }

    /// The same bytes as a private torrent (BEP 27).
    pub fn private(&self) -> Self {
        let info = self.torrent().info().expect("it is a torrent");
        let info = [&info[..info.len() - 1], b"7:privatei1ee"].concat();
        let torrent = Content::torrent(info).expect("the key sorts last");
        Self(Rc::new(Hashed { bytes: self.0.bytes.clone(), torrent, sha256: self.0.sha256 }))
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// It as a torrent.
    pub fn torrent(&self) -> &Content {
        &self.0.torrent
    }

    /// Its SHA-256.
    pub fn sha256(&self) -> [u8; 32] {
        self.0.sha256
    }

    /// It as a file without a torrent, under any content ID.
    pub fn under(&self, id: Id) -> Content {
        let hashes = self.torrent().hashes().as_flattened().to_vec();
        Content::file(id, self.bytes().len() as u64, hashes).expect("the file has the default piece length")
    }
}

/// What one transfer has on disk, kept as its difference from the file that it should become.
#[derive(Clone)]
pub(super) struct Store {
    pub(super) expected: File,
    /// Whether `expected` is whatever the origin has when the download is prepared.
    pub(super) follows_origin: bool,
    /// Whether it is gone from the disk.
    pub(super) is_lost: bool,
    pub(super) journal: Vec<(u32, [u8; 20])>,
    content: Option<(Id, Layout)>,
    /// The ends of the ranges that have been written, by their starts. They do not touch.
    written: BTreeMap<usize, usize>,
    wrong: BTreeMap<usize, u8>,
}

impl Store {
    pub(super) fn empty(expected: &File) -> Self {
        Self {
            expected: expected.clone(),
            follows_origin: false,
            is_lost: false,
            journal: Vec::new(),
            content: None,
            written: BTreeMap::new(),
            wrong: BTreeMap::new(),
        }
    }

    pub(super) fn whole(file: &File) -> Self {
        Self { written: [(0, file.bytes().len())].into(), ..Self::empty(file) }
    }

    pub(super) fn is_right(&self) -> bool {
        self.wrong.is_empty() && self.covers(0..self.expected.bytes().len())
    }

    pub(super) fn prepare(&mut self, content: Id, layout: Layout, served: Option<File>) -> Prepared {
        let content = (content, layout);
        if self.content == Some(content) {
            return Prepared::Resumed(self.journal.clone());
        }
        let expected = served.filter(|_| self.follows_origin).unwrap_or(self.expected.clone());
        *self = Self { content: Some(content), follows_origin: self.follows_origin, ..Self::empty(&expected) };
        Prepared::Empty
    }

    /// Has the pad files read as zeros from now on.
    pub(super) fn pad(&mut self) {
        let (expected, mut offset) = (self.expected.clone(), 0);
        for file in expected.torrent().info().and_then(|info| Info::parse(info).ok()).into_iter().flat_map(Info::files)
        {
            if file.is_padding {
                self.write(offset, &vec![0; file.length as usize]);
            }
            offset += file.length;
        }
    }

    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) {
        let (mut start, mut end) = (offset as usize, offset as usize + bytes.len());
        while let Some((&at, _)) = self.wrong.range(start..end).next() {
            self.wrong.remove(&at);
        }
        let expected = self.expected.bytes();
        if expected.get(start..end) != Some(bytes) {
            let differing = (start..).zip(bytes).filter(|(at, byte)| expected.get(*at) != Some(byte));
            self.wrong.extend(differing.map(|(at, byte)| (at, *byte)));
        }
        while let Some((&from, &to)) = self.written.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            self.written.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.written.insert(start, end);
    }

    /// Appends to `out`. A node must never serve what it has not stored.
    pub(super) fn read(&self, offset: u64, length: usize, out: &mut Vec<u8>) -> bool {
        let range = offset as usize..offset as usize + length;
        assert!(self.covers(range.clone()), "{range:?} is served, and was never written");
        self.append(range, out);
        !self.is_lost
    }

    pub(super) fn sha1(&self, piece: u32, range: Range<u64>) -> Option<[u8; 20]> {
        let (torrent, layout) = (self.expected.torrent(), self.expected.torrent().layout());
        let is_own_piece = range == (layout.offset(piece)..layout.offset(piece + 1));
        let range = range.start as usize..range.end as usize;
        if !self.covers(range.clone()) {
            return Some([0; 20]);
        } else if is_own_piece && self.wrong.range(range.clone()).next().is_none() {
            return Some(torrent.hashes()[piece as usize]).filter(|_| !self.is_lost);
        }
        let mut bytes = Vec::new();
        self.append(range, &mut bytes);
        Some(Sha1::digest(bytes).into())
    }

    pub(super) fn sha256(&self) -> [u8; 32] {
        if self.is_right() {
            return self.expected.sha256();
        }
        let mut bytes = Vec::new();
        self.append(0..self.written.values().next_back().copied().unwrap_or(0), &mut bytes);
        Sha256::digest(bytes).into()
    }

    fn covers(&self, range: Range<usize>) -> bool {
        range.is_empty() || self.written.range(..=range.start).next_back().is_some_and(|(_, end)| *end >= range.end)
    }

    fn append(&self, range: Range<usize>, out: &mut Vec<u8>) {
        let (start, expected) = (out.len(), self.expected.bytes());
        out.extend_from_slice(&expected[range.start.min(expected.len())..range.end.min(expected.len())]);
        out.resize(start + range.len(), 0);
        self.wrong.range(range.clone()).for_each(|(at, byte)| out[start + at - range.start] = *byte);
    }
}
