//! What a client tells its user.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use lanfirst_core::Id;
use lanfirst_core::card::Card;
use lanfirst_core::node::{MessageKind, OriginReason, Progress, Refused, Source};

use crate::error::Error;
use crate::outcome::{Done, DownloadId};
use crate::sync::{Bell, after, lock};

/// With this many events waiting, the frequent kinds are dropped. At twice as many, the oldest are.
const BACKLOG: usize = 1024;

/// Something that has happened. A `group` is a [`Group::id`](crate::Group::id).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Event {
    /// An address has come into use.
    #[non_exhaustive]
    InterfaceFound { address: IpAddr },
    /// An address has gone.
    #[non_exhaustive]
    InterfaceLost { address: IpAddr },
    /// A datagram or a connection was refused.
    #[non_exhaustive]
    Refused { from: SocketAddr, reason: Refused },
    /// A member's message was accepted.
    #[non_exhaustive]
    Accepted { from: SocketAddr, kind: MessageKind },
    /// A member of a group has been found.
    #[non_exhaustive]
    PeerFound { group: Id, id: Id, address: SocketAddr },
    /// A member has left, or no longer answers.
    #[non_exhaustive]
    PeerLost { group: Id, id: Id },
    /// A member has sent a message of a kind that has no [handler](crate::Client::on_message).
    Message(Message),

    /// A member has sent the card that it was [asked for](crate::Client::ask_for_card).
    #[non_exhaustive]
    Card { from: Id, card: Card },
    /// A peer that has taken pieces of this content from us now has them all, as far as we can tell.
    #[non_exhaustive]
    Delivered { content: Id, to: Source },
    /// Something that is to be shared has been read this far.
    #[non_exhaustive]
    Hashing { hashed: u64, length: u64 },
    /// Served content has changed or gone, and is served no more.
    #[non_exhaustive]
    Withdrawn { path: PathBuf, reason: String },

    /// A download has moved on. It comes at most four times a second.
    #[non_exhaustive]
    Progress { download: DownloadId, progress: Progress },
    /// A download has turned to its origin.
    #[non_exhaustive]
    UsingOrigin { download: DownloadId, reason: OriginReason },
    /// A download takes the version that members saw at this time. The origin may have a newer one.
    #[non_exhaustive]
    PossiblyStale { download: DownloadId, seen: SystemTime },
    /// A source has sent wrong bytes, and the download takes no more from it.
    #[non_exhaustive]
    BadSource { download: DownloadId, source: Source },
    /// A download is verified, synced and in place.
    #[non_exhaustive]
    Complete { download: DownloadId, done: Done },
    /// A download has ended with an [`Error::Partial`], and can be resumed.
    #[non_exhaustive]
    Partial { download: DownloadId, error: Error },
    /// A download has ended with any other error.
    #[non_exhaustive]
    Failed { download: DownloadId, error: Error },

    /// A line for a person to read, on something that does not stop the client.
    Warning(String),
    /// The client has stopped. No event follows.
    Stopped,
}

/// One of the embedder's own messages.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The member that sent it.
    pub from: Id,
    /// The group in which it was sent.
    pub group: Id,
    /// The kind, from 0 to 127.
    pub kind: u8,
    /// The content.
    pub payload: Vec<u8>,
}

/// A client's events since its start. Each goes to one reader, and the iterator blocks.
///
/// The queue is bounded. If it is not read, refusals, acceptances and progress are dropped first.
#[derive(Clone, Debug, Default)]
pub struct Events(Arc<(Mutex<Queue>, Bell)>);

#[derive(Debug, Default)]
struct Queue {
    waiting: VecDeque<Event>,
    ended: bool,
}

impl Events {
    /// The next event, or `None` after [`Event::Stopped`].
    pub async fn recv(&self) -> Option<Event> {
        self.0.1.until(|| self.pop()).await
    }

    /// Blocks for the next event. `None` also means that `timeout` has passed.
    pub fn recv_timeout(&self, timeout: Duration) -> Option<Event> {
        self.0.1.wait(after(timeout), || self.pop())?
    }

    pub(crate) fn push(&self, event: Event) {
        let is_frequent = matches!(
            event,
            Event::Refused { .. } | Event::Accepted { .. } | Event::Hashing { .. } | Event::Progress { .. }
        );
        let mut queue = lock(&self.0.0);
        if queue.ended || (is_frequent && queue.waiting.len() >= BACKLOG) {
            return;
        }
        if queue.waiting.len() >= 2 * BACKLOG {
            queue.waiting.pop_front();
        }
        queue.ended = matches!(event, Event::Stopped);
        queue.waiting.push_back(event);
        drop(queue);
        self.0.1.ring();
    }

    pub(crate) fn warn(&self, line: impl ToString) {
        self.push(Event::Warning(line.to_string()));
    }

    fn pop(&self) -> Option<Option<Event>> {
        let mut queue = lock(&self.0.0);
        let event = queue.waiting.pop_front();
        (event.is_some() || queue.ended).then_some(event)
    }
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.0.1.wait(None, || self.pop())?
    }
}
