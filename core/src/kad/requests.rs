use heapless::Vec;

use super::{Message, Method};
use crate::{Id, Instant};

/// Up to `N` requests in flight, each with the caller's context `T`.
///
/// Every request ends exactly once: by its reply, by its deadline, or by being cancelled.
///
/// ```
/// use lanfirst_core::kad::{Body, Message, Method, Requests, Unmatched};
/// use lanfirst_core::{Id, Instant};
///
/// let (peer, mut requests) = (Id([1; 20]), Requests::<&str, 4>::default());
/// requests.insert(Instant::from_millis(2000), peer, 42, Method::Ping, "my ping").unwrap();
/// let pong = |request_id| Message { request_id, body: Body::Pong };
/// assert_eq!(requests.handle_reply(peer, &pong(43)), Err(Unmatched::RequestId));
/// assert_eq!(requests.handle_reply(peer, &pong(42)), Ok("my ping"));
/// ```
#[derive(Clone, Debug)]
pub struct Requests<T, const N: usize>(Vec<Pending<T>, N>);

#[derive(Clone, Debug)]
struct Pending<T> {
    deadline: Instant,
    peer: Id,
    request_id: u64,
    method: Method,
    context: T,
}

/// Why a message ends no request. It is dropped, and any request stays in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unmatched {
    /// No request in flight has that ID.
    #[error("unknown request ID")]
    RequestId,
    /// The request went to another node.
    #[error("reply from another node")]
    Peer,
    /// The message is not the reply to that kind of request.
    #[error("reply of the wrong kind")]
    Method,
}

impl<T, const N: usize> Requests<T, N> {
    /// Notes a request. When full, or if the ID is in use, it gives the context back.
    pub fn insert(
        &mut self,
        deadline: Instant,
        peer: Id,
        request_id: u64,
        method: Method,
        context: T,
    ) -> Result<(), T> {
        if self.0.iter().any(|pending| pending.request_id == request_id) {
            return Err(context);
        }
        self.0.push(Pending { deadline, peer, request_id, method, context }).map_err(|pending| pending.context)
    }

    /// Ends the request that `reply` answers.
    pub fn handle_reply(&mut self, from: Id, reply: &Message) -> Result<T, Unmatched> {
        let place = self.0.iter().position(|pending| pending.request_id == reply.request_id);
        let place = place.ok_or(Unmatched::RequestId)?;
        if self.0[place].peer != from {
            return Err(Unmatched::Peer);
        }
        if !reply.body.is_reply() || self.0[place].method != reply.body.method() {
            return Err(Unmatched::Method);
        }
        Ok(self.0.remove(place).context)
    }

    /// Ends one request whose deadline has come.
    pub fn poll_expired(&mut self, now: Instant) -> Option<T> {
        let place = self.0.iter().position(|pending| pending.deadline <= now)?;
        Some(self.0.remove(place).context)
    }

    /// Ends the first request whose context `matches`.
    pub fn cancel(&mut self, matches: impl Fn(&T) -> bool) -> Option<T> {
        let place = self.0.iter().position(|pending| matches(&pending.context))?;
        Some(self.0.remove(place).context)
    }

    /// The earliest deadline.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.0.iter().map(|pending| pending.deadline).min()
    }

    /// The number of requests in flight.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether none is in flight.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T, const N: usize> Default for Requests<T, N> {
    fn default() -> Self {
        Self(Vec::new())
    }
}
