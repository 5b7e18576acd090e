//! The reading end of a download that has no target.

use std::io::{self, Cursor};

use async_channel::Receiver;
use futures_lite::future;

use super::handle::Download;
use crate::error::Error;

/// A file's bytes in order, as they arrive. Dropping it before the end cancels the download.
///
/// Each piece is verified before it is given. The last bytes are held back until the whole agrees with every digest and
/// with the origin, so a wrong file never ends in good order. What has not been read yet waits on disk, in the cache's
/// folder.
#[derive(Debug)]
pub struct Reader {
    chunks: Receiver<Vec<u8>>,
    /// What [`io::Read`] has left of a chunk.
    rest: Cursor<Vec<u8>>,
    download: Download,
}

impl Reader {
    pub(super) fn new(chunks: Receiver<Vec<u8>>, download: Download) -> Self {
        Self { chunks, rest: Cursor::default(), download }
    }

    /// Its progress and its result. The length is known by the first chunk, if the origin states one.
    pub fn download(&self) -> &Download {
        &self.download
    }

    /// The next bytes, or `None` at the end.
    pub async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut chunk = Vec::new();
        if io::Read::read_to_end(&mut self.rest, &mut chunk).is_ok_and(|count| count > 0) {
            return Ok(Some(chunk));
        }
        match self.chunks.recv().await {
            Ok(chunk) => Ok(Some(chunk)),
            Err(_) => self.download.finished().await.map(|_| None),
        }
    }
}

/// It blocks. An error holds the download's [`Error`].
impl io::Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.position() == self.rest.get_ref().len() as u64 {
            self.rest = Cursor::new(future::block_on(self.next_chunk()).map_err(io::Error::other)?.unwrap_or_default());
        }
        self.rest.read(buffer)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if !self.chunks.is_closed() {
            self.download.cancel();
        }
    }
}
