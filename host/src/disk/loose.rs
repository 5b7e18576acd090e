//! One file's content that has no place of its own: it is in memory, in the cache, or on its way to a reader.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::error::At;
use super::folder::space_at;
use super::{Error, platform};

#[derive(Debug)]
pub(crate) enum Loose {
    Bytes(Vec<u8>),
    /// It stays readable whatever becomes of its name.
    File(File),
    /// It has no name.
    Spool(File),
}

impl Loose {
    /// A nameless file of this length in `folder`, which no kill can leave behind.
    pub(crate) fn spool(folder: &Path, length: u64, keep_free: u64) -> Result<Self, Error> {
        if space_at(folder).is_some_and(|space| space.available_space() < length.saturating_add(keep_free)) {
            return Err(Error::NoSpace { path: folder.into(), short_by: None });
        }
        let file = tempfile::tempfile_in(folder).at(folder)?;
        platform::reserve(&file, length).at(folder)?;
        Ok(Self::Spool(file))
    }

    pub(super) fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let filled = match self {
            Self::Bytes(bytes) => io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer)?,
            Self::File(file) | Self::Spool(file) => platform::read_up_to(file, buffer, offset)?,
        };
        if filled == buffer.len() { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    pub(super) fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Bytes(_) => Err(ErrorKind::Unsupported.into()),
            Self::File(file) | Self::Spool(file) => platform::write_all_at(file, bytes, offset),
        }
    }
}
