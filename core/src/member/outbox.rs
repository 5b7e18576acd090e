//! The bytes that wait to go out on a peer wire. Long payloads are described and not held.

use core::ops::Range;

use heapless::Vec;

use crate::bt::extension::MetadataMessage;
use crate::bt::{Message, Part, Peer};

/// Our open requests. With blocks of 16 KiB, that is more than a small TCP stack's window.
pub(super) const MAX_REQUESTS: usize = 4;
/// The peer's requests that we queue.
pub(super) const MAX_UPLOADS: usize = 8;

pub(super) type Wire = Peer<MAX_REQUESTS, MAX_UPLOADS>;

/// Room for the opening messages, our requests, and a Reject for each request that we queue.
const CAPACITY: usize = 384;

/// Where the bytes of a long payload are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Bitfield,
    Metadata,
    Content,
}

#[derive(Default)]
pub(super) struct Outbox {
    bytes: Vec<u8, CAPACITY>,
    payload: Option<Payload>,
    has_overflowed: bool,
}

struct Payload {
    /// How many of the waiting bytes go before it.
    after: usize,
    source: Source,
    range: Range<u64>,
}

impl Outbox {
    pub(super) fn send(&mut self, message: Message<'_>) {
        message.encode(|bytes| self.has_overflowed |= self.bytes.extend_from_slice(bytes).is_err());
    }

    /// Sends a message of which `start` is the first part, and whose rest is read when its turn
    /// comes. No other such message may be waiting.
    pub(super) fn send_from(&mut self, start: Message<'_>, source: Source, range: Range<u64>) {
        self.send(start);
        if !range.is_empty() {
            self.payload = Some(Payload { after: self.bytes.len(), source, range });
        }
    }

    /// Sends a message of the metadata extension, which ends with this `range` of the metadata.
    pub(super) fn send_metadata(&mut self, id: u8, message: MetadataMessage<'_>, range: Range<u64>) {
        let (dictionary, _) = message.encode();
        let bytes = dictionary.as_ref();
        let total = bytes.len() as u32 + (range.end - range.start) as u32;
        self.send_from(Message::Extended { id, payload: Part { total, offset: 0, bytes } }, Source::Metadata, range);
    }

    /// Moves the next run of bytes to `out`, and gives its length. `None` if `read` has failed.
    pub(super) fn take(&mut self, out: &mut [u8], read: impl FnOnce(Source, u64, &mut [u8]) -> bool) -> Option<usize> {
        if let Some(Payload { after: 0, source, range }) = &mut self.payload {
            let length = (range.end - range.start).min(out.len() as u64) as usize;
            read(*source, range.start, &mut out[..length]).then_some(())?;
            range.start += length as u64;
            self.payload.take_if(|payload| payload.range.is_empty());
            return Some(length);
        }
        let length = self.payload.as_ref().map_or(self.bytes.len(), |payload| payload.after).min(out.len());
        out[..length].copy_from_slice(&self.bytes[..length]);
        self.bytes.drain(..length);
        if let Some(payload) = &mut self.payload {
            payload.after -= length;
        }
        Some(length)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.payload.is_none()
    }

    /// Whether there is room for a message that could also wait. The rest is kept for answers.
    pub(super) fn has_room(&self) -> bool {
        self.bytes.len() < CAPACITY / 4
    }

    /// Whether a message was lost because the peer asks faster than it reads. The wire is then broken.
    pub(super) fn has_overflowed(&self) -> bool {
        self.has_overflowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_sent_during_a_payload_follows_it() {
        let (mut outbox, mut sent) = (Outbox::default(), std::vec::Vec::new());
        outbox.send_from(Message::Bitfield(Part { total: 5, offset: 0, bytes: &[] }), Source::Bitfield, 2..7);
        outbox.send(Message::Unchoke);
        while !outbox.is_empty() {
            let mut out = [0; 3];
            let count_up = |_, offset, out: &mut [u8]| {
                out.iter_mut().zip(offset as u8..).for_each(|(byte, number)| *byte = number);
                true
            };
            let length = outbox.take(&mut out, count_up).unwrap();
            sent.extend_from_slice(&out[..length]);
        }
        assert_eq!(sent, [0, 0, 0, 6, 5, 2, 3, 4, 5, 6, 0, 0, 0, 1, 1]);
    }
}
