use core::time::Duration;

use heapless::Vec;

use super::{Contact, K};
use crate::{Id, Instant};

/// Requests in flight at once.
const PARALLEL: usize = 3;
/// A LAN answers in milliseconds, so a slower request no longer holds up the next.
const PATIENCE: Duration = Duration::from_millis(100);
/// The closest twenty, and as many dead contacts again.
const CANDIDATES: usize = 2 * K + 4;
/// Ends a lookup that a liar keeps feeding with ever closer contacts.
const MAX_REQUESTS: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    New,
    Asked(Instant),
    Answered,
    Failed,
}

/// An iterative search for the [`K`] live nodes closest to a target.
///
/// It only chooses whom to ask. The caller sends the requests, and reports how each one ended.
///
/// ```
/// use lanfirst_core::kad::{Contact, Lookup};
/// use lanfirst_core::{Id, Instant};
///
/// let contact = Contact { id: Id([1; 20]), address: ([192, 168, 1, 1], 17500).into() };
/// let mut lookup = Lookup::new(Id([9; 20]));
/// lookup.add(contact);
/// assert_eq!(lookup.peek(Instant::ZERO), Some(contact));
/// lookup.handle_asked(Instant::ZERO, &contact.id);
/// lookup.handle_answer(&contact.id);
/// assert!(lookup.is_finished());
/// ```
#[derive(Clone, Debug)]
pub struct Lookup {
    target: Id,
    /// Closest first.
    candidates: Vec<(Contact, State), CANDIDATES>,
    /// Kept apart, since closer contacts may push one that was asked out of the candidates.
    fresh: Vec<(Id, Instant), PARALLEL>,
    requests: u32,
}

impl Lookup {
    /// A lookup that knows nobody yet.
    pub fn new(target: Id) -> Self {
        Self { target, candidates: Vec::new(), fresh: Vec::new(), requests: 0 }
    }

    /// What it looks for.
    pub fn target(&self) -> Id {
        self.target
    }

    /// Offers a contact, from our table or from a reply. When full, the farthest is dropped.
    pub fn add(&mut self, contact: Contact) {
        let distance = contact.id.distance(&self.target);
        let search = self.candidates.binary_search_by_key(&distance, |(other, _)| other.id.distance(&self.target));
        if let Err(place @ ..CANDIDATES) = search {
            self.candidates.truncate(CANDIDATES - 1);
            let _ = self.candidates.insert(place, (contact, State::New));
        }
    }

    /// Whom to ask now, if anyone.
    pub fn peek(&self, now: Instant) -> Option<Contact> {
        if self.fresh_requests(now).count() >= PARALLEL || self.requests >= MAX_REQUESTS {
            return None;
        }
        let overdue = |state| matches!(state, State::Asked(at) if now - at >= PATIENCE);
        let mut front = self.living().filter(|(_, state)| !overdue(*state)).take(K);
        front.find(|(_, state)| *state == State::New).map(|(contact, _)| *contact)
    }

    /// A request is on its way to `id`.
    pub fn handle_asked(&mut self, now: Instant, id: &Id) {
        self.requests = self.requests.saturating_add(1);
        self.set(id, State::Asked(now));
        self.fresh.retain(|&(_, at)| now - at < PATIENCE);
        let _ = self.fresh.push((*id, now));
    }

    /// `id` has answered.
    pub fn handle_answer(&mut self, id: &Id) {
        self.set(id, State::Answered);
    }

    /// `id` will not answer.
    pub fn handle_failure(&mut self, id: &Id) {
        self.set(id, State::Failed);
    }

    /// When [`peek`](Self::peek) may change without any other input.
    pub fn poll_timeout(&self, now: Instant) -> Option<Instant> {
        self.fresh_requests(now).min().map(|at| at + PATIENCE)
    }

    /// Whether the closest [`K`] that have not failed have all answered.
    pub fn is_finished(&self) -> bool {
        let spent = self.requests >= MAX_REQUESTS;
        self.living().take(K).all(|(_, state)| *state == State::Answered || (spent && *state == State::New))
    }

    /// The closest [`K`] that have answered so far.
    pub fn closest(&self) -> impl Iterator<Item = Contact> {
        self.candidates.iter().filter(|(_, state)| *state == State::Answered).take(K).map(|(contact, _)| *contact)
    }

    fn living(&self) -> impl Iterator<Item = &(Contact, State)> {
        self.candidates.iter().filter(|(_, state)| *state != State::Failed)
    }

    fn fresh_requests(&self, now: Instant) -> impl Iterator<Item = Instant> {
        self.fresh.iter().map(|&(_, at)| at).filter(move |&at| now - at < PATIENCE)
    }

    fn set(&mut self, id: &Id, new: State) {
        self.fresh.retain(|(asked, _)| asked != id);
        if let Some((_, state)) = self.candidates.iter_mut().find(|(contact, _)| contact.id == *id) {
            *state = new;
        }
    }
}
