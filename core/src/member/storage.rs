//! What a member needs of a device's flash, and writing to it as flash allows.

use heapless::Vec;

/// The largest [`Geometry::word`].
pub const MAX_WORD: usize = 32;

/// The two parts of a member's storage. Each starts at offset zero, on a sector's boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// The torrent's info dictionary: 20 bytes for each piece, and about 100 more.
    Metadata,
    /// The file's bytes. Those of a folder's files follow one another.
    Content,
}

/// The sizes of a [`Storage`], in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The size of [`Area::Content`]: a multiple of `sector`.
    pub capacity: u64,
    /// How much is erased at once: a multiple of `word`. A piece must be a multiple of it.
    pub sector: u32,
    /// How much is written at once: from 1 to [`MAX_WORD`].
    pub word: u32,
}

/// Storage has failed, which ends the download.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the storage has failed")]
pub struct StorageError;

/// A device's flash, or anything else that keeps bytes. Its calls may block.
///
/// A member erases a sector, and then writes each of its words at most once, in order. It may be at
/// work on one sector for each link. The power may fail at any moment: nothing that was stored
/// before a restart counts until its hash has been checked again.
pub trait Storage {
    /// Its sizes, which never change.
    fn geometry(&self) -> Geometry;

    /// All of [`Area::Metadata`], in whole sectors. It is parsed where it lies, so it must be mapped
    /// into memory, as a microcontroller's own flash is.
    fn metadata(&self) -> &[u8];

    /// Fills `buffer` from [`Area::Content`]. It may never have been written.
    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> Result<(), StorageError>;

    /// Erases the sector that starts at `offset`.
    fn erase(&mut self, area: Area, offset: u64) -> Result<(), StorageError>;

    /// Writes whole words, all within one sector.
    fn write(&mut self, area: Area, offset: u64, bytes: &[u8]) -> Result<(), StorageError>;
}

/// Stores a run of bytes that arrive in order and in parts of any length.
pub(super) struct Appender {
    area: Area,
    /// Where the next word goes.
    offset: u64,
    /// The start of that word.
    partial: Vec<u8, MAX_WORD>,
    length: u32,
    received: u32,
}

impl Appender {
    /// `offset` is the start of a sector.
    pub(super) fn new(area: Area, offset: u64, length: u32) -> Self {
        Self { area, offset, partial: Vec::new(), length, received: 0 }
    }

    pub(super) fn received(&self) -> u32 {
        self.received
    }

    pub(super) fn missing(&self) -> u32 {
        self.length - self.received
    }

    /// Bytes past the end of the run are dropped. Its last word is padded as if it were erased.
    pub(super) fn append(&mut self, storage: &mut impl Storage, bytes: &[u8]) -> Result<(), StorageError> {
        let Geometry { sector, word, .. } = storage.geometry();
        let (sector, word) = (sector as usize, word as usize);
        let mut bytes = &bytes[..bytes.len().min(self.missing() as usize)];
        self.received += bytes.len() as u32;
        while !bytes.is_empty() {
            let in_sector = (self.offset % sector as u64) as usize;
            let whole_words =
                if self.partial.is_empty() { (bytes.len() / word * word).min(sector - in_sector) } else { 0 };
            let taken = if whole_words > 0 { whole_words } else { bytes.len().min(word - self.partial.len()) };
            let (mut words, rest) = bytes.split_at(taken);
            bytes = rest;
            if whole_words == 0 {
                self.partial.extend_from_slice(words).map_err(|_| StorageError)?;
                if self.partial.len() < word && self.missing() > 0 {
                    break;
                }
                self.partial.resize(word, 0xff).map_err(|_| StorageError)?;
                words = &self.partial;
            }
            if in_sector == 0 {
                storage.erase(self.area, self.offset)?;
            }
            storage.write(self.area, self.offset, words)?;
            self.offset += words.len() as u64;
            self.partial.clear();
        }
        Ok(())
    }
}
