//! Asking linked members for an object before going to its origin, and answering them.
//!
//! Members who miss together make one request, by Ricart and Agrawala's rule. Each question carries a
//! logical clock. A member that is itself after the object, and asked first, holds its answer back
//! until it has the object or has given up. So exactly one asker hears No from everybody, and no
//! timer is involved unless a member falls silent.

mod answers;
mod ours;
mod replies;
#[cfg(test)]
mod tests;

pub use self::answers::Answers;
pub use self::ours::Inquiries;

use super::ConnId;
use super::context::Context;
use super::groups::GroupNumber;
use super::links::Links;
use crate::inquiry::{Message, Says};
use crate::link::{FRAME_HEADER, Frame, MIN_RECORD};

/// The most of a body in one message, so that its frame fits the smallest record.
const BODY_PART: usize = MIN_RECORD - FRAME_HEADER - 16;

/// One inquiry on one link.
#[derive(Clone, Copy)]
pub struct Thread {
    pub conn: ConnId,
    pub group: GroupNumber,
    pub number: u64,
}

impl Thread {
    fn send(self, cx: &mut Context, links: &mut Links, says: Says<'_>) {
        let mut buffer = [0; MIN_RECORD];
        let message = Message { number: self.number, says };
        if let Some((length, link)) = message.encode(&mut buffer).zip(links.get_mut(self.conn)) {
            link.send(cx, &Frame::Inquiry { group: self.group, message: &buffer[..length] });
        }
    }
}
