//! One connection, from its first byte to frames in proven groups. These rules hold at both ends:
//!
//! - The handshake comes first, and then only records.
//! - Each end proves all of its groups before it sends any other frame. It answers a new proof with
//!   its own again, since the far end may have joined too late to check the first.
//! - A frame counts only in a group that its sender has proved on this connection.
//! - The initiator opens channels with even numbers, and the responder with odd ones.
//! - After an error nothing more is taken or sent.

use super::handshake::MAX_HANDSHAKE_MESSAGE;
use super::proofs::Proofs;
use super::{
    Aead, ChaCha20Poly1305, Ciphers, Error, Frame, Frames, Handshake, Hello, Identity, Link, Record, Role, Session,
    Terms,
};
use crate::{Few, GroupKeys};

/// The state of one connection between two members. It never allocates, and knows nothing of the
/// byte stream that carries it.
///
/// Several methods take `groups`: our groups, each with our number for it, which is below
/// [`MAX_GROUPS`](crate::announce::MAX_GROUPS). Every group number that goes in or comes out is ours.
///
/// To receive, call [`handle_bytes`](Self::handle_bytes), and pass each record to
/// [`poll_event`](Self::poll_event) until that gives `None`. To send, take
/// [`poll_handshake`](Self::poll_handshake) first. Then [`start_record`](Self::start_record), add
/// frames, and [`seal`](Self::seal) it unless it is empty.
///
/// ```
/// use lanfirst_core::GroupKeys;
/// use lanfirst_core::link::{Ciphers, Connection, Event, Hello, Identity, Received};
///
/// let office = GroupKeys::new(&[7; 32]);
/// let (alice, bob) = (Identity::new([1; 32]), Identity::new([2; 32]));
/// // The ephemeral keys are, in real use, 32 fresh random bytes each.
/// let mut dialler = Connection::initiator(&alice, &office, Hello::new(1, 17500), [3; 32], Ciphers::PORTABLE);
/// let mut listener = Connection::responder(&bob, Hello::new(2, 17500), [4; 32], Ciphers::PORTABLE);
/// while let Some(mut message) = dialler.poll_handshake() {
///     listener.handle_bytes(&mut message, [(5, &office)])?;
///     if let Some(mut reply) = listener.poll_handshake() {
///         dialler.handle_bytes(&mut reply, [(0, &office)])?;
///     }
/// }
///
/// // The first record starts with the proofs.
/// let mut buffer = [0; 128];
/// let length = dialler.start_record(&mut buffer, [(0, &office)]).unwrap().len();
/// let length = dialler.seal(&mut buffer, length)?;
/// let (_, received) = listener.handle_bytes(&mut buffer[..length], [(5, &office)])?;
/// let Received::Record(mut frames) = received else { panic!() };
/// assert_eq!(listener.poll_event(&mut frames, [(5, &office)])?, Some(Event::Proved { group: 5 }));
/// # Ok::<(), lanfirst_core::link::Error>(())
/// ```
pub struct Connection<A = ChaCha20Poly1305> {
    phase: Phase<A>,
    /// Our next handshake message, which goes out before any record.
    message: Option<Few<u8, MAX_HANDSHAKE_MESSAGE>>,
    error: Option<Error>,
}

#[allow(clippy::large_enum_variant, reason = "there may be no allocator to box it with")]
enum Phase<A> {
    Handshake(Handshake, Ciphers<A>),
    Up(Up<A>),
}

struct Up<A> {
    terms: Terms,
    /// `None` once the caller seals and opens records itself.
    link: Option<Link<A>>,
    proofs: Proofs,
    next_channel: u32,
}

/// What [`Connection::handle_bytes`] found at the front of its input.
#[derive(Clone, Debug)]
pub enum Received<'a> {
    /// Too little. Call again when more has arrived.
    Incomplete,
    /// The first handshake message, which has an answer waiting.
    Greeting,
    /// The last handshake message that this end reads. There is something to send now.
    Established(Terms),
    /// A record, whose frames are for [`Connection::poll_event`].
    Record(Frames<'a>),
}

/// What a frame means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// The far end has proved that it is in this group. A proof of ours now waits to be sent.
    Proved {
        /// Our number for the group.
        group: u8,
    },
    /// The far end has opened a channel in a group that it has not proved. Answer with Close.
    Forbidden {
        /// The channel.
        channel: u32,
    },
    /// A frame of a known type other than Proof. If it names a group, the number is ours.
    Frame(Frame<'a>),
}

impl<A: Aead> Connection<A> {
    /// The dialling end, which names one of its groups. `ephemeral` must be fresh and random.
    pub fn initiator(
        identity: &Identity,
        group: &GroupKeys,
        hello: Hello,
        ephemeral: [u8; 32],
        ciphers: Ciphers<A>,
    ) -> Self {
        let mut handshake = Handshake::initiator(identity, group, ciphers.offer(hello), ephemeral);
        Self { message: handshake.poll_transmit(), phase: Phase::Handshake(handshake, ciphers), error: None }
    }

    /// The accepting end. `ephemeral` must be fresh and random.
    pub fn responder(identity: &Identity, hello: Hello, ephemeral: [u8; 32], ciphers: Ciphers<A>) -> Self {
        let handshake = Handshake::responder(identity, ciphers.offer(hello), ephemeral);
        Self { message: None, phase: Phase::Handshake(handshake, ciphers), error: None }
    }

    /// Takes one handshake message or one record off the front of `input`, decrypting in place.
    /// Gives the number of bytes used. An error means that the connection must close.
    pub fn handle_bytes<'a, 'g>(
        &mut self,
        input: &'a mut [u8],
        groups: impl IntoIterator<Item = (u8, &'g GroupKeys)>,
    ) -> Result<(usize, Received<'a>), Error> {
        self.guard(|this| match &mut this.phase {
            Phase::Up(up) => Ok(match up.link.as_mut().ok_or(Error::NoKeys)?.opener.open(input)? {
                Some(opened) => (opened.consumed, Received::Record(Frames::new(&input[opened.plaintext]))),
                None => (0, Received::Incomplete),
            }),
            Phase::Handshake(handshake, ciphers) => {
                let used = handshake.handle_bytes(input, groups.into_iter().map(|(_, keys)| keys))?;
                if used == 0 {
                    return Ok((0, Received::Incomplete));
                }
                this.message = handshake.poll_transmit();
                let Some(session) = handshake.poll_session() else { return Ok((used, Received::Greeting)) };
                let up = Up::new(session, ciphers);
                let terms = up.terms;
                this.phase = Phase::Up(up);
                Ok((used, Received::Established(terms)))
            }
        })
    }

    /// Reads on in a record, up to the next frame that means something. An error means that the
    /// connection must close.
    pub fn poll_event<'a, 'g>(
        &mut self,
        frames: &mut Frames<'a>,
        groups: impl IntoIterator<Item = (u8, &'g GroupKeys), IntoIter: Clone>,
    ) -> Result<Option<Event<'a>>, Error> {
        self.guard(|this| {
            let Phase::Up(up) = &mut this.phase else { return Ok(None) };
            let groups = groups.into_iter();
            frames.find_map(|frame| frame.and_then(|frame| up.interpret(frame, groups.clone())).transpose()).transpose()
        })
    }

    /// Our next handshake message, which is sent as it is.
    pub fn poll_handshake(&mut self) -> Option<Few<u8, MAX_HANDSHAKE_MESSAGE>> {
        self.message.take()
    }

    /// Starts a record in `buffer`, with the proofs that are due. One that is not empty must be
    /// sealed and sent. It is `None` until all of our handshake has been taken.
    pub fn start_record<'a, 'g>(
        &mut self,
        buffer: &'a mut [u8],
        groups: impl IntoIterator<Item = (u8, &'g GroupKeys)>,
    ) -> Option<Record<'a>> {
        let (Phase::Up(up), None, None) = (&mut self.phase, &self.message, self.error) else { return None };
        let mut record = Record::new(buffer, up.terms.max_record)?;
        up.proofs.write(&up.terms, groups, &mut record);
        Some(record)
    }

    /// Encrypts a record of `length` bytes of frames, and gives the number of bytes to send from the
    /// start of `buffer`. Records must be sent in the order in which they are sealed.
    pub fn seal(&mut self, buffer: &mut [u8], length: usize) -> Result<usize, Error> {
        match (&mut self.phase, self.error) {
            (_, Some(error)) => Err(error),
            (Phase::Up(Up { link: Some(link), .. }), None) => link.sealer.seal(buffer, length),
            _ => Err(Error::NoKeys),
        }
    }

    /// Hands over the two ciphers, once, so that records can be sealed and opened on other threads.
    /// They then stand in for [`seal`](Self::seal) and [`handle_bytes`](Self::handle_bytes); the
    /// rest works as before.
    pub fn take_link(&mut self) -> Option<Link<A>> {
        self.up_mut()?.link.take()
    }

    /// Proves a group that we have joined since the handshake.
    pub fn prove(&mut self, group: u8) {
        if let Some(up) = self.up_mut() {
            up.proofs.owe(group);
        }
    }

    /// The number for a channel that we open. It is `None` during the handshake, and once all
    /// numbers have been used.
    pub fn next_channel(&mut self) -> Option<u32> {
        let up = self.up_mut()?;
        let channel = up.next_channel;
        up.next_channel = channel.checked_add(2)?;
        Some(channel)
    }

    /// What the handshake has settled, once it has ended.
    pub fn terms(&self) -> Option<&Terms> {
        self.up().map(|up| &up.terms)
    }

    /// The groups that the far end has proved.
    pub fn groups(&self) -> impl Iterator<Item = u8> + use<A> {
        self.up().map(|up| up.proofs.proved()).into_iter().flatten()
    }

    /// Whether the far end has proved `group`.
    pub fn has_proved(&self, group: u8) -> bool {
        self.groups().any(|proved| proved == group)
    }

    /// Whether a handshake message or a proof may be waiting to be sent.
    pub fn wants_to_send(&self) -> bool {
        self.error.is_none() && (self.message.is_some() || self.up().is_some_and(|up| up.proofs.are_due()))
    }

    fn guard<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        self.error.map_or(Ok(()), Err)?;
        step(self).inspect_err(|&error| {
            self.error = Some(error);
            self.message = None;
        })
    }

    fn up(&self) -> Option<&Up<A>> {
        if let Phase::Up(up) = &self.phase { Some(up) } else { None }
    }

    fn up_mut(&mut self) -> Option<&mut Up<A>> {
        if let Phase::Up(up) = &mut self.phase { Some(up) } else { None }
    }
}

impl<A> Ciphers<A> {
    pub(super) fn offer(&self, hello: Hello) -> Hello {
        Hello { aes: self.has_aes(), ..hello }
    }
}

impl<A: Aead> Up<A> {
    fn new(session: Session, ciphers: &Ciphers<A>) -> Self {
        let Session { peer, hello, role, hash, cipher, max_record, .. } = session;
        Self {
            terms: Terms { peer, hello, role, hash, cipher, max_record },
            link: Some(Link::new(session, ciphers.constructor(cipher))),
            proofs: Proofs::new(),
            next_channel: (role == Role::Responder).into(),
        }
    }

    fn interpret<'a, 'g>(
        &mut self,
        mut frame: Frame<'a>,
        groups: impl Iterator<Item = (u8, &'g GroupKeys)>,
    ) -> Result<Option<Event<'a>>, Error> {
        match &mut frame {
            Frame::Proof { group, proof } => {
                return Ok(self.proofs.check(&self.terms, *group, proof, groups).map(|group| Event::Proved { group }));
            }
            Frame::Open { channel, .. } if *channel % 2 == self.next_channel % 2 => return Err(Error::Frame),
            Frame::Open { channel, group, .. } => match self.proofs.ours(*group) {
                Some(ours) => *group = ours,
                None => return Ok(Some(Event::Forbidden { channel: *channel })),
            },
            Frame::Rpc { group, .. }
            | Frame::Inquiry { group, .. }
            | Frame::Card { group, .. }
            | Frame::Custom { group, .. } => match self.proofs.ours(*group) {
                Some(ours) => *group = ours,
                None => return Ok(None),
            },
            Frame::Goodbye { .. } => {}
            Frame::Unknown { .. } => return Ok(None),
            // The other frames belong to a channel, and there is none outside a group.
            _ if self.proofs.proved().next().is_none() => return Ok(None),
            _ => {}
        }
        Ok(Some(Event::Frame(frame)))
    }
}
