//! What the engine needs of the place where content is kept.

use crate::disk::{Error, Store};

/// Content as one range of bytes. It is called from any number of threads at once, and may block.
pub(crate) trait Storage: Send + Sync {
    /// Fills `buffer` from `offset`.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error>;

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error>;

    /// Remembers the hash of a verified piece that no torrent gives, so that a later run can resume.
    fn record(&self, piece: u32, hash: [u8; 20]);
}

impl Storage for Store {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        self.read(offset, buffer)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.write(offset, bytes)
    }

    fn record(&self, piece: u32, hash: [u8; 20]) {
        self.record(piece, hash);
    }
}
