//! The hashes of the pieces staged so far, for content that has no torrent to give them.
//!
//! The file is the magic, a big-endian `u32` version, and then entries of a big-endian `u32`
//! piece, its SHA-1 and four check bytes. The check covers the content's key and layout too, so
//! entries left by other content are as void as torn ones. Nothing is synced: a lost entry only
//! means that its piece is fetched again.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lanfirst_core::{Id, Layout};
use sha2::{Digest, Sha256};

use super::STAGING_FORMAT;
use super::platform::{self, Access};
use crate::sync::lock;

pub(super) const FILE_NAME: &str = "journal";
const MAGIC: &[u8; 16] = b"lanfirst journal";
const HEADER_LENGTH: u64 = 20;
const ENTRY_LENGTH: usize = 28;
/// Room to record each piece of the largest content four times.
const MAX_ENTRIES: u64 = 4 * Layout::MAX_PIECES as u64;

#[derive(Debug)]
pub(super) struct Journal {
    folder: PathBuf,
    key: Id,
    layout: Layout,
    tail: Mutex<Tail>,
}

#[derive(Debug, Default)]
struct Tail {
    /// Opened for the first new entry, since most downloads record none.
    file: Option<File>,
    entries: u64,
}

/// The version of the journal in `folder`, if it has a readable one.
pub(super) fn version(folder: &Path) -> Option<u64> {
    open(folder).map(|(version, _)| version)
}

impl Journal {
    /// Also gives the latest hash of each recorded piece, in the order of the pieces.
    pub(super) fn load(folder: &Path, key: Id, layout: Layout) -> (Self, Vec<(u32, [u8; 20])>) {
        let mut journal = Self { folder: folder.into(), key, layout, tail: Mutex::default() };
        let mut hashes = BTreeMap::new();
        let mut entries = 0;
        if let Some((STAGING_FORMAT, mut reader)) = open(folder) {
            let mut entry = [0; ENTRY_LENGTH];
            while entries < MAX_ENTRIES && reader.read_exact(&mut entry).is_ok() {
                hashes.extend(journal.decode(&entry));
                entries += 1;
            }
        }
        journal.tail = Mutex::new(Tail { file: None, entries });
        (journal, hashes.into_iter().collect())
    }

    /// Writes after the last whole entry, and so over a torn one.
    pub(super) fn append(&self, piece: u32, hash: [u8; 20]) -> io::Result<()> {
        let tail = &mut *lock(&self.tail);
        if tail.entries >= MAX_ENTRIES {
            return Err(io::Error::other("the journal is full"));
        }
        let file = match &mut tail.file {
            Some(file) => file,
            unopened => unopened.insert(self.open_for_appending(tail.entries)?),
        };
        platform::write_all_at(file, &self.encode(piece, hash), entry_offset(tail.entries))?;
        tail.entries += 1;
        Ok(())
    }

    fn open_for_appending(&self, entries: u64) -> io::Result<File> {
        let file = platform::open_in(&self.folder, FILE_NAME, Access::Create)?;
        let header = [&MAGIC[..], &(STAGING_FORMAT as u32).to_be_bytes()].concat();
        file.set_len(entry_offset(entries))?;
        platform::write_all_at(&file, &header, 0)?;
        Ok(file)
    }

    fn encode(&self, piece: u32, hash: [u8; 20]) -> [u8; ENTRY_LENGTH] {
        let mut entry = [0; ENTRY_LENGTH];
        entry[..4].copy_from_slice(&piece.to_be_bytes());
        entry[4..24].copy_from_slice(&hash);
        let check = Sha256::new_with_prefix(self.key.0)
            .chain_update(self.layout.length().to_be_bytes())
            .chain_update(self.layout.piece_length().to_be_bytes())
            .chain_update(&entry[..24]);
        entry[24..].copy_from_slice(&check.finalize()[..4]);
        entry
    }

    fn decode(&self, entry: &[u8; ENTRY_LENGTH]) -> Option<(u32, [u8; 20])> {
        let (piece, rest) = entry.split_first_chunk()?;
        let (piece, hash) = (u32::from_be_bytes(*piece), *rest.first_chunk()?);
        (piece < self.layout.pieces() && self.encode(piece, hash) == *entry).then_some((piece, hash))
    }
}

fn open(folder: &Path) -> Option<(u64, BufReader<File>)> {
    let mut reader = BufReader::new(platform::open_in(folder, FILE_NAME, Access::Read).ok()?);
    let mut header = [0; HEADER_LENGTH as usize];
    reader.read_exact(&mut header).ok()?;
    let version = header.strip_prefix(MAGIC)?.try_into().ok()?;
    Some((u32::from_be_bytes(version).into(), reader))
}

fn entry_offset(entries: u64) -> u64 {
    HEADER_LENGTH + entries * ENTRY_LENGTH as u64
}
