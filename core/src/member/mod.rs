//! A whole group member with no allocator, for firmware.
//!
//! A [`Member`] finds its group, keeps a few links, answers Kademlia, fetches one torrent from
//! several members at once, and serves what it has meanwhile. It carries on after a lost link, a bad
//! piece or a power cut. The torrent's size costs it one bit of RAM for each piece.

mod action;
mod channel;
mod content;
mod discovery;
mod extended;
mod frontier;
mod link;
mod links;
mod outbox;
mod patience;
mod rpc;
mod slot;
mod storage;
mod task;
#[cfg(all(test, feature = "alloc"))]
mod tests;
mod upload;

use core::fmt;
use core::net::SocketAddr;

pub use action::{Action, Config, Event, Failure, Offence, Progress};
use managed::ManagedSlice;
pub use slot::Slot;
pub use storage::{Area, Geometry, MAX_WORD, Storage, StorageError};

use self::action::Events;
use self::channel::Fault;
use self::content::Content;
use self::discovery::{Answer, Discovery};
use self::link::Link;
use self::links::{Links, is_whole_seed};
use self::patience::Patience;
use self::rpc::Knowledge;
use crate::kad::Contact;
use crate::link::{
    Aead, ChaCha20Poly1305, Ciphers, Connection, Hello, Identity, MIN_RECORD, RECORD_OVERHEAD, Received,
};
use crate::random::Random;
pub use crate::token::{LinkError, read_link};
use crate::{ConnId, GroupKeys, Id, Instant};

/// The size of the buffer for each connection's incoming bytes, and of the one for sending.
pub const BUFFER_SIZE: usize = MIN_RECORD + RECORD_OVERHEAD;

/// One member of one group, in memory that the caller gives it.
///
/// It is driven as a `Node` is. The driver passes what happens to the `handle_*` methods, with the
/// time. After any call it takes what has come of that from [`poll_action`](Self::poll_action) and
/// [`poll_event`](Self::poll_event), and sets its timer by [`poll_timeout`](Self::poll_timeout). It
/// may do so late, in part and in any order. A call about a connection that has ended is ignored.
///
/// Unlike a node, it calls its [`Storage`] itself. It hashes a piece within the call that completes it.
///
/// ```
/// use lanfirst_core::link::Identity;
/// use lanfirst_core::member::{Action, Config, Member, Slot, Storage};
/// use lanfirst_core::{GroupKeys, Id, Instant};
///
/// fn boot(flash: impl Storage, key: [u8; 32], secret: [u8; 32], seed: [u8; 32], image: Id) {
///     // Three links, and up to 1,024 pieces.
///     let (mut slots, mut bits) = ([Slot::EMPTY; 3], [0; 128]);
///     let (identity, group) = (Identity::new(key), GroupKeys::new(&secret));
///     let mut member = Member::new(identity, group, Config::default(), seed, &mut slots[..], &mut bits[..], flash);
///     member.fetch(Instant::ZERO, image);
///     member.handle_timeout(Instant::ZERO);
///     while let Some(action) = member.poll_action() {
///         // The first are the announcements of its search.
///         assert!(matches!(action, Action::Multicast { .. }));
///     }
/// }
/// ```
pub struct Member<'a, S, A = ChaCha20Poly1305> {
    identity: Identity,
    group: GroupKeys,
    ciphers: Ciphers<A>,
    port: u16,
    peer: Option<SocketAddr>,
    spares_seeds: bool,
    is_stopped: bool,
    now: Instant,
    random: Random,
    discovery: Discovery,
    /// An answer that waits for the driver to close the socket that it will take.
    answer: Option<Answer>,
    patience: Patience,
    links: Links<'a, A>,
    content: Content<'a, S>,
    events: Events,
}

impl<'a, S: Storage, A: Aead> Member<'a, S, A> {
    /// A member that holds nothing yet. `seed` must be fresh and random at each start, since the
    /// keys of every link follow from it.
    ///
    /// It keeps one link in each of `slots`; a fleet needs three to pass an image on well. `bits` has
    /// one bit for each piece of the largest torrent. Both are slices, or with `alloc`, `Vec`s.
    pub fn new(
        identity: Identity,
        group: GroupKeys,
        config: Config<A>,
        seed: [u8; 32],
        slots: impl Into<ManagedSlice<'a, Slot<A>>>,
        bits: impl Into<ManagedSlice<'a, u8>>,
        storage: S,
    ) -> Self {
        let mut random = Random::new(seed);
        Self {
            identity,
            group,
            discovery: Discovery::new(&config, random.u64()),
            ciphers: config.ciphers,
            port: config.port,
            peer: config.peer,
            spares_seeds: config.spares_seeds,
            is_stopped: false,
            now: Instant::ZERO,
            random,
            answer: None,
            patience: Patience::default(),
            links: Links::new(slots.into()),
            content: Content::new(storage, bits.into()),
            events: Events::default(),
        }
    }

    /// Fetches and serves the torrent with this info hash, in place of any other.
    ///
    /// If the storage holds its metadata, the pieces there are checked first, one for each
    /// [`handle_timeout`](Self::handle_timeout). So the same call resumes after a restart, and serves
    /// an image that is whole. It never gives up looking.
    pub fn fetch(&mut self, now: Instant, info_hash: Id) {
        let now = self.advance(now);
        self.links.iter_mut().filter_map(Slot::link_mut).for_each(|link| link.close_channel(now));
        self.content.fetch(info_hash, &mut self.events);
        self.patience = Patience::default();
        self.review();
    }

    /// Searches at once. Call it when the device gains an address.
    pub fn seek(&mut self, now: Instant) {
        let now = self.advance(now);
        self.discovery.start_search(now);
        if let Some(address) = self.peer.filter(|address| !self.is_stopped && !self.links.reaches(*address))
            && let Some((slot, conn)) = self.links.vacancy()
        {
            slot.dial(now, conn, address, None);
        }
    }

    /// Says goodbye, and closes every connection within 100 ms. It makes and takes no more.
    pub fn stop(&mut self, now: Instant) {
        let now = self.advance(now);
        self.is_stopped = true;
        self.answer = None;
        self.links.iter_mut().for_each(|slot| slot.part(now, None, true));
    }

    /// A datagram has come to the announcement socket.
    pub fn handle_datagram(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) {
        let now = self.advance(now);
        self.discovery.handle_datagram(now, from, datagram, &self.group, &mut self.random);
    }

    /// A connection has come in. `None` means that the driver must close it.
    pub fn handle_accept(&mut self, now: Instant, remote: SocketAddr) -> Option<ConnId> {
        let (now, hello) = (self.advance(now), self.hello());
        let (slot, conn) = self.links.vacancy().filter(|_| !self.is_stopped)?;
        slot.connect(
            now,
            conn,
            remote,
            Connection::responder(&self.identity, hello, self.random.bytes(), self.ciphers),
        );
        Some(conn)
    }

    /// An [`Action::Dial`] has connected.
    pub fn handle_connected(&mut self, now: Instant, conn: ConnId) {
        let (now, hello) = (self.advance(now), self.hello());
        let Some(slot) = self.links.get_mut(conn) else { return };
        let Some(remote) = slot.dialling() else { return };
        let connection = Connection::initiator(&self.identity, &self.group, hello, self.random.bytes(), self.ciphers);
        slot.connect(now, conn, remote, connection);
    }

    /// A connection has ended, or a dial has failed. No [`Action::Close`] follows.
    pub fn handle_closed(&mut self, now: Instant, conn: ConnId) {
        self.advance(now);
        self.links.get_mut(conn).map(Slot::clear);
        self.review();
    }

    /// Takes bytes that have arrived, decrypting in place, and says how many it has used. The rest,
    /// always less than [`BUFFER_SIZE`], must come again with what follows it.
    pub fn handle_stream(&mut self, now: Instant, conn: ConnId, bytes: &mut [u8]) -> usize {
        let (now, mut used) = (self.advance(now), 0);
        loop {
            match self.read(conn, &mut bytes[used..]) {
                Ok(0) => break,
                Ok(length) => used += length,
                Err(fault) => {
                    self.handle_fault(now, conn, fault);
                    used = bytes.len();
                    break;
                }
            }
        }
        self.review();
        used
    }

    /// Runs the timers that are due. Calling it early or often does no harm.
    pub fn handle_timeout(&mut self, now: Instant) {
        let now = self.advance(now);
        self.links.handle_timeout(now, &self.content);
        if self.is_stopped {
            return;
        }
        if self.content.check_next(&mut self.events) {
            self.seek(now);
        }
        if self.content.is_wanted() && self.patience.handle_timeout(now, &mut self.random) {
            self.look_further(now);
        }
        if let Some(answer) = self.discovery.handle_timeout(now, &mut self.random) {
            self.plan_answer(now, answer);
        }
        let is_dialling = |conn| self.links.iter().any(|slot| slot.holds(conn) && slot.dialling().is_some());
        // The member that we beckon needs a socket to reach us on.
        if let Some(conn) = self.discovery.beckon(now, is_dialling, &mut self.random)
            && !self.links.has_room()
        {
            self.links.get_mut(conn).map(Slot::close);
        }
        self.review();
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_timeout(&self) -> Option<Instant> {
        let own = [
            self.discovery.poll_timeout(),
            self.content.is_checking().then_some(self.now),
            self.content.is_wanted().then(|| self.patience.poll_timeout()),
        ];
        let own = own.into_iter().flatten().filter(|_| !self.is_stopped);
        self.links.iter().filter_map(Slot::poll_timeout).chain(own).min()
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        if let Some(Answer { address, nonce, is_beckoned, .. }) = self.answer
            && let Some((slot, conn)) = self.links.vacancy()
        {
            self.answer = None;
            slot.dial(self.now, conn, address, Some(nonce));
            if !is_beckoned {
                self.discovery.watch_dial(self.now, conn, nonce, &mut self.random);
            }
        }
        let action = self.links.iter_mut().find_map(|slot| slot.poll_action(&self.content));
        action.or_else(|| self.discovery.poll_action(&self.group))
    }

    /// Puts the next bytes for a connection at the start of `buffer`, and says how many they are.
    /// All of them must be sent, so call it only while the socket has room for the buffer.
    pub fn poll_transmit(&mut self, now: Instant, conn: ConnId, buffer: &mut [u8; BUFFER_SIZE]) -> Option<usize> {
        let now = self.advance(now);
        let (slot, others) = self.links.split(conn)?;
        let known = Knowledge {
            // Whoever gets this puts in the address at which it sees us.
            own: Contact { id: self.identity.id(), address: ([0; 4], self.port).into() },
            holding: self.content.is_open().then(|| self.content.id()),
            contacts: others.filter_map(Link::contact).filter(|contact| contact.address.port() != 0),
        };
        let (content, events) = (&mut self.content, &mut self.events);
        let length = slot.poll_transmit(|link| link.poll_transmit(now, buffer, &self.group, known, content, events));
        self.review();
        length
    }

    /// The next thing for the device's program to know.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop()
    }

    /// The member's ID.
    pub fn id(&self) -> Id {
        self.identity.id()
    }

    /// How far the download is, from [`Event::Started`] on.
    pub fn progress(&self) -> Option<Progress> {
        self.content.progress()
    }

    /// Its storage.
    pub fn storage(&self) -> &S {
        self.content.storage()
    }

    /// Its storage, for reading the content. After changing that, call [`fetch`](Self::fetch) again.
    pub fn storage_mut(&mut self) -> &mut S {
        self.content.storage_mut()
    }

    /// A clock that runs backwards stands still instead.
    fn advance(&mut self, now: Instant) -> Instant {
        self.now = self.now.max(now);
        self.now
    }

    fn hello(&self) -> Hello {
        Hello::new(self.discovery.nonce(), self.port)
    }

    /// Takes one handshake message or record, and gives its length.
    fn read(&mut self, conn: ConnId, bytes: &mut [u8]) -> Result<usize, Fault> {
        let Some(link) = self.links.get_mut(conn).and_then(Slot::link_mut) else { return Ok(bytes.len()) };
        let was_proved = link.is_proved();
        let (used, received) = link.read(self.now, bytes, &self.group)?;
        match received {
            Received::Incomplete | Received::Greeting => {}
            Received::Established(terms) => self.links.admit(self.now, conn, &terms, self.identity.id()),
            Received::Record(frames) => {
                link.handle_record(self.now, frames, &self.group, &mut self.content, &mut self.events)?;
                if let Some(Contact { id, address }) = link.contact().filter(|_| !was_proved) {
                    self.events.push(Event::Linked { peer: id, address });
                    self.discovery.end_search();
                }
            }
        }
        Ok(used)
    }

    fn handle_fault(&mut self, now: Instant, conn: ConnId, fault: Fault) {
        let Some(slot) = self.links.get_mut(conn) else { return };
        let (Fault::Offence(offence), Some(contact)) = (fault, slot.link().and_then(Link::contact)) else {
            return slot.close();
        };
        slot.part(now, Some(offence), false);
        self.links.ban(now, contact.id);
        self.events.push(Event::Banned { peer: contact.id, offence });
    }

    fn plan_answer(&mut self, now: Instant, answer: Answer) {
        if let Some(link) = self.links.with_nonce(answer.nonce) {
            return link.handle_seek();
        }
        let is_new = !self.links.iter().any(|slot| slot.is_calling(answer.nonce));
        if is_new && (self.links.has_room() || (answer.is_urgent && self.links.make_room(now, &self.content))) {
            self.answer = Some(answer);
        }
    }

    /// Nothing has come for a while.
    fn look_further(&mut self, now: Instant) {
        for link in self.links.iter_mut().filter_map(Slot::link_mut) {
            if link.channel().is_some_and(|channel| channel.may_have_more(&self.content)) {
                link.close_channel(now);
            }
        }
        if self.links.make_room(now, &self.content) {
            self.seek(now);
        }
    }

    /// Brings the channels and their requests up to date with whatever has happened.
    fn review(&mut self) {
        let (now, mut sees_seed) = (self.now, false);
        for slot in self.links.iter_mut() {
            let is_seed = is_whole_seed(slot);
            sees_seed |= is_seed;
            if slot.channel_mut().is_some_and(|channel| channel.poll_delivered())
                && let Some(layout) = self.content.layout()
            {
                self.patience.handle_delivery(now, is_seed, layout, &mut self.random);
            }
            if let Some(link) = slot.link_mut() {
                link.review(now, &self.content);
            }
        }
        self.patience.set_sees_seed(now, sees_seed, &mut self.random);
        self.links.schedule(now, &self.content, !self.spares_seeds || self.patience.may_use_seeds());
    }
}

impl<S, A> fmt::Debug for Member<'_, S, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member").field("id", &self.identity.id()).finish_non_exhaustive()
    }
}
