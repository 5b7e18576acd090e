//! The known fault in a few lines, without the kit. It fails once that is mended.

use librqbit_peer_protocol::{Message, MessageDeserializeError};

fn main() {
    // 3 is the library's own ID for metadata messages.
    let outcome = Message::deserialize(b"\0\0\0\x1b\x14\x03d8:msg_typei9e5:piecei0ee", &[]);
    assert!(matches!(outcome, Err(MessageDeserializeError::UtMetadataTypeUnknown(9))), "{outcome:?}");
}
