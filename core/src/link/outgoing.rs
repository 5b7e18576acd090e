//! Fills a record with frames, in the caller's buffer.

use core::ops::Range;

use super::{DATA_HEADER, Frame, Frames, RECORD_HEADER, RECORD_OVERHEAD};

/// A record that is being filled. It always leaves room for its header and its tag.
#[derive(Debug)]
pub struct Record<'a> {
    /// The part of the caller's buffer that frames may take.
    plaintext: &'a mut [u8],
    length: usize,
}

impl<'a> Record<'a> {
    pub(super) fn new(buffer: &'a mut [u8], max_record: usize) -> Option<Self> {
        let room = buffer.len().checked_sub(RECORD_OVERHEAD)?.min(max_record);
        Some(Self { plaintext: &mut buffer[RECORD_HEADER..][..room], length: 0 })
    }

    /// Adds a frame, and says whether it fitted.
    #[must_use]
    pub fn push(&mut self, frame: &Frame<'_>) -> bool {
        frame.encode(self.spare()).map(|length| self.length += length).is_some()
    }

    /// Adds as many whole frames from the front of `encoded` as fit, and gives their length.
    pub fn push_encoded(&mut self, encoded: &[u8]) -> usize {
        let mut frames = Frames::new(&encoded[..encoded.len().min(self.room())]);
        let (offered, mut length) = (frames.rest().len(), 0);
        while let Some(Ok(_)) = frames.next() {
            length = offered - frames.rest().len();
        }
        self.spare()[..length].copy_from_slice(&encoded[..length]);
        self.length += length;
        length
    }

    /// Adds a Data frame, unless it would be empty. `fill` gets the room for its bytes, and says how
    /// many it has.
    ///
    /// The result is where those bytes lie in the buffer. So `fill` may count bytes that it has not
    /// written, and leave that gap to be filled from storage before the record is sealed.
    pub fn push_data(&mut self, channel: u32, fill: impl FnOnce(&mut [u8]) -> usize) -> Option<Range<usize>> {
        let (header, room) = self.spare().split_first_chunk_mut::<DATA_HEADER>()?;
        let length = Some(fill(room).min(room.len())).filter(|&length| length > 0)?;
        *header = Frame::data_header(channel, length);
        self.length += DATA_HEADER + length;
        let end = RECORD_HEADER + self.length;
        Some(end - length..end)
    }

    /// The length of its frames, which is what sealing takes.
    pub fn len(&self) -> usize {
        self.length
    }

    /// Whether it has no frame.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// How many more bytes of frames fit.
    pub fn room(&self) -> usize {
        self.plaintext.len() - self.length
    }

    /// Lets nothing more in.
    pub(super) fn close(&mut self) {
        self.plaintext = &mut core::mem::take(&mut self.plaintext)[..self.length];
    }

    fn spare(&mut self) -> &mut [u8] {
        &mut self.plaintext[self.length..]
    }
}
