//! Answers to Kademlia's requests. A member has no routing table and keeps no values for others: it
//! names the members that it is linked with, who are sure to be alive, and its own holding.

use heapless::Deque;

use crate::kad::{Body, Contact, MAX_MESSAGE, Malformed, Message, Method, Value};
use crate::link::{Frame, Record};
use crate::{Few, Id};

/// Further requests go unanswered, and time out.
const MAX_WAITING: usize = 8;

/// What there is to tell.
pub(super) struct Knowledge<I> {
    pub(super) own: Contact,
    pub(super) holding: Option<Id>,
    /// The other linked members.
    pub(super) contacts: I,
}

/// The requests of one link. A reply is built only when it can be sent, since it may be long.
#[derive(Default)]
pub(super) struct Replies(Deque<(u64, Method, Id), MAX_WAITING>);

impl Replies {
    /// Not inlined, because a decoded message takes 2 KiB of the stack.
    #[inline(never)]
    pub(super) fn handle_message(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        match &Message::decode(bytes) {
            Ok(Message { request_id, body }) if !body.is_reply() => {
                let key = match body {
                    Body::FindNode { target: key } | Body::FindValue { key } => *key,
                    _ => Id::default(),
                };
                _ = self.0.push_back((*request_id, body.method(), key));
                Ok(())
            }
            Ok(_) | Err(Malformed::UnknownMethod) => Ok(()),
            Err(error) => Err(*error),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the oldest reply to a record, if it fits.
    #[inline(never)]
    pub(super) fn write(
        &mut self,
        record: &mut Record<'_>,
        group: u8,
        known: Knowledge<impl Iterator<Item = Contact>>,
    ) {
        let Some(&(request_id, method, key)) = self.0.front() else { return };
        let contacts = Few::closest(&key, known.contacts);
        let value = (known.holding == Some(key)).then_some(Value::Holder(known.own));
        // With one value at most, a reply is little more than half as long as the longest.
        let mut buffer = [0; MAX_MESSAGE / 2 + 64];
        let length = Message::encode_reply(&mut buffer, request_id, method, value.as_slice(), &contacts);
        if length.is_some_and(|length| record.push(&Frame::Rpc { group, message: &buffer[..length] })) {
            self.0.pop_front();
        }
    }
}

/// A Ping. Only the connection's reaction matters, so its reply is not waited for and needs no ID.
pub(super) fn ping() -> [u8; 9] {
    [Method::Ping as u8, 0, 0, 0, 0, 0, 0, 0, 0]
}
