//! Reads extension messages as they arrive. Only their dictionaries are buffered, so 16 KiB of
//! metadata can pass through to storage.

use heapless::Vec;

use crate::bt::extension::{ExtensionHandshake, MetadataMessage};
use crate::bt::{Part, Violation};

pub(super) const HANDSHAKE_ID: u8 = 0;
/// The extension ID under which we take metadata messages.
pub(super) const METADATA_ID: u8 = 1;
/// About twice the longest dictionary that lanfirst sends. A longer one is ignored.
const MAX_DICTIONARY: usize = 224;

pub(super) enum Extended<'a> {
    Handshake(ExtensionHandshake),
    Request {
        piece: u32,
    },
    Reject,
    /// The next bytes of one piece of metadata, in two runs, and where they start in that piece.
    Data {
        piece: u32,
        offset: u32,
        runs: [&'a [u8]; 2],
    },
}

#[derive(Default)]
pub(super) struct Reader {
    start: Vec<u8, MAX_DICTIONARY>,
    /// The piece and the dictionary's length, once a message has turned out to be metadata.
    data: Option<(u32, u32)>,
}

impl Reader {
    pub(super) fn read<'a>(&'a mut self, id: u8, part: Part<'a>) -> Result<Option<Extended<'a>>, Violation> {
        if part.is_first() {
            self.start.clear();
            self.data = None;
        }
        if self.start.is_full() {
            let later = |(piece, dictionary)| Extended::Data {
                piece,
                offset: part.offset - dictionary,
                runs: [&[], part.bytes],
            };
            return Ok(self.data.map(later));
        }
        let (start, rest) = part.bytes.split_at(part.bytes.len().min(MAX_DICTIONARY - self.start.len()));
        self.start.extend_from_slice(start).map_err(|_| Violation::Extension)?;
        if !self.start.is_full() && !part.is_last() {
            return Ok(None);
        }
        let decoded = match id {
            HANDSHAKE_ID => ExtensionHandshake::decode(&self.start).map(|it| Some(Extended::Handshake(it))),
            METADATA_ID => MetadataMessage::decode(&self.start).map(|message| {
                Some(match message? {
                    MetadataMessage::Request { piece } => Extended::Request { piece },
                    MetadataMessage::Reject { .. } => Extended::Reject,
                    MetadataMessage::Data { piece, bytes, .. } => {
                        self.data = Some((piece, (self.start.len() - bytes.len()) as u32));
                        Extended::Data { piece, offset: 0, runs: [bytes, rest] }
                    }
                })
            }),
            _ => Ok(None),
        };
        if part.total as usize > MAX_DICTIONARY { Ok(decoded.unwrap_or(None)) } else { decoded }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_comes_out_whole_however_it_is_split() {
        let bytes: std::vec::Vec<u8> = (0..1000u32).map(|number| number as u8).collect();
        for (length, step) in [(0, 1), (5, 1), (1000, 1), (1000, 100), (1000, MAX_DICTIONARY), (1000, 2000)] {
            let (head, tail) = MetadataMessage::Data { piece: 3, total_size: 9, bytes: &bytes[..length] }.encode();
            let payload = [head.as_ref(), tail].concat();
            let (mut reader, mut read) = (Reader::default(), std::vec::Vec::new());
            for (chunk, offset) in payload.chunks(step).zip((0..).step_by(step)) {
                let part = Part { total: payload.len() as u32, offset, bytes: chunk };
                if let Some(Extended::Data { piece, offset, runs }) = reader.read(METADATA_ID, part).unwrap() {
                    assert_eq!((piece, offset as usize), (3, read.len()));
                    read.extend(runs.concat());
                }
            }
            assert_eq!(read, tail);
        }
    }

    #[test]
    fn a_long_handshake_is_ignored_and_a_broken_one_is_refused() {
        let long = std::format!("d1:v300:{}e", "x".repeat(300));
        assert!(matches!(Reader::default().read(HANDSHAKE_ID, Part::whole(long.as_bytes())), Ok(None)));
        assert!(matches!(Reader::default().read(HANDSHAKE_ID, Part::whole(b"d1:v")), Err(Violation::Extension)));
    }
}
