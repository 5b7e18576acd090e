//! `Noise_XXpsk0_25519_ChaChaPoly_SHA256`, each message behind a two-byte length.
//!
//! The first message can be replayed, so a responder trusts nothing before the third.

use heapless::Vec;
use zeroize::Zeroizing;

use super::noise::{self, Identity, Secret};
use super::{Aead, ChaCha20Poly1305, Cipher, Error, Link, MAX_RECORD, MIN_RECORD};
use crate::bytes::{Reader, Writer};
use crate::group::Role;
use crate::{Few, GroupKeys, Id};

/// The longest handshake message, with its length prefix.
pub const MAX_HANDSHAKE_MESSAGE: usize = 258;

const PREFIX: usize = 2;
const HELLO: usize = 15;
/// An ephemeral key and a tag.
const SHORTEST_MESSAGE: usize = 48;

/// What each end says of itself inside the handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hello {
    /// Random for each run: a new one means that the node has restarted.
    pub nonce: u64,
    /// The TCP port on which it accepts links; zero if it accepts none.
    pub port: u16,
    /// The most plaintext that it takes in one record.
    pub max_record: u32,
    /// Whether it has AES-256-GCM in hardware.
    pub aes: bool,
    /// Whether it answers [inquiries](crate::inquiry).
    pub inquiries: bool,
}

impl Hello {
    /// A hello for the smallest records and the portable cipher.
    pub fn new(nonce: u64, port: u16) -> Self {
        Self { nonce, port, max_record: MIN_RECORD as u32, aes: false, inquiries: false }
    }

    fn encode(&self) -> [u8; HELLO] {
        let mut bytes = [0; HELLO];
        let flags = u8::from(self.aes) | u8::from(self.inquiries) << 1;
        Writer::new(&mut bytes).u64(self.nonce).u16(self.port).u32(self.max_record).u8(flags);
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = Reader(bytes);
        let (nonce, port, max_record, flags) = (fields.u64()?, fields.u16()?, fields.u32()?, fields.u8()?);
        let hello = Self { nonce, port, max_record, aes: flags & 1 != 0, inquiries: flags & 2 != 0 };
        (hello.max_record >= MIN_RECORD as u32).then_some(hello)
    }
}

/// What a finished handshake has established.
///
/// It makes one [`Link`](super::Link), since a second would repeat the nonces of the first:
///
/// ```
/// # use lanfirst_core::link::{Link, Session};
/// fn link(session: Session) -> Link {
///     Link::portable(session)
/// }
/// ```
///
/// ```compile_fail,E0382
/// # use lanfirst_core::link::{Link, Session};
/// fn links(session: Session) -> [Link; 2] {
///     [Link::portable(session), Link::portable(session)]
/// }
/// ```
///
/// ```compile_fail,E0599
/// # use lanfirst_core::link::{Link, Session};
/// fn links(session: Session) -> [Link; 2] {
///     [Link::portable(session.clone()), Link::portable(session)]
/// }
/// ```
pub struct Session {
    /// The far end's ID, proved by its key.
    pub peer: Id,
    /// What the far end said of itself.
    pub hello: Hello,
    /// Our role.
    pub role: Role,
    /// The Noise handshake hash, which is the same at both ends.
    pub hash: [u8; 32],
    /// The record cipher.
    pub cipher: Cipher,
    /// The most plaintext in one record, in either direction.
    pub max_record: usize,
    pub(super) send_key: Secret,
    pub(super) receive_key: Secret,
}

impl Link {
    /// The link for a session in which our [`Hello`] did not offer AES.
    pub fn portable(session: Session) -> Self {
        Self::new(session, ChaCha20Poly1305::new)
    }
}

impl<A: Aead> Link<A> {
    /// The link for `session`; `keyed` must give the cipher that the session names.
    pub fn new(session: Session, keyed: impl Fn(&[u8; 32]) -> A) -> Self {
        Self::with(keyed(&session.send_key.0), keyed(&session.receive_key.0), session.cipher, session.max_record)
    }
}

/// One end of a handshake. After an error it does nothing more.
pub struct Handshake {
    role: Role,
    hello: Hello,
    /// A responder's keys, until the first message says which group they go with.
    keys: Option<(Identity, Secret)>,
    state: Option<noise::State>,
    theirs: Option<Hello>,
}

impl Handshake {
    /// The dialling end. `ephemeral` must be fresh and random.
    pub fn initiator(identity: &Identity, group: &GroupKeys, hello: Hello, ephemeral: [u8; 32]) -> Self {
        let state = noise::start(true, identity, &Secret(Zeroizing::new(ephemeral)), group);
        Self { role: Role::Initiator, hello, keys: None, state: Some(state), theirs: None }
    }

    /// The accepting end. `ephemeral` must be fresh and random.
    pub fn responder(identity: &Identity, hello: Hello, ephemeral: [u8; 32]) -> Self {
        let keys = Some((identity.clone(), Secret(Zeroizing::new(ephemeral))));
        Self { role: Role::Responder, hello, keys, state: None, theirs: None }
    }

    /// Takes one message off the front of `input` and returns its length: zero until it is whole.
    ///
    /// A responder tries the first message with each of `groups`.
    pub fn handle_bytes<'g>(
        &mut self,
        input: &[u8],
        groups: impl IntoIterator<Item = &'g GroupKeys>,
    ) -> Result<usize, Error> {
        if self.state.as_ref().is_some_and(noise::State::completed) {
            return Ok(0);
        }
        let mut fields = Reader(input);
        let Some(length) = fields.u16().map(usize::from) else { return Ok(0) };
        if !(SHORTEST_MESSAGE..=MAX_HANDSHAKE_MESSAGE - PREFIX).contains(&length) {
            (self.keys, self.state) = (None, None);
            return Err(Error::NotHandshake);
        }
        let Some(message) = fields.take(length) else { return Ok(0) };
        let mut buffer = [0; MAX_HANDSHAKE_MESSAGE];
        if let Some((identity, ephemeral)) = self.keys.take() {
            let opened = groups.into_iter().find_map(|group| {
                let mut state = noise::start(false, &identity, &ephemeral, group);
                read(&mut state, message, &mut buffer).is_ok().then_some(state)
            });
            self.state = Some(opened.ok_or(Error::Foreign)?);
        } else {
            let state = self.state.as_mut().ok_or(Error::NotHandshake)?;
            let hello = read(state, message, &mut buffer).and_then(|bytes| Hello::decode(bytes).ok_or(Error::Hello));
            self.theirs = Some(hello.inspect_err(|_| self.state = None)?);
        }
        debug!("{:?} read a handshake message of {:?} bytes", self.role, length);
        Ok(PREFIX + length)
    }

    /// The next message to send, if it is our turn.
    pub fn poll_transmit(&mut self) -> Option<Few<u8, MAX_HANDSHAKE_MESSAGE>> {
        let state = self.state.as_mut().filter(|state| !state.completed() && state.is_write_turn())?;
        let hello = self.hello.encode();
        let is_first = self.role == Role::Initiator && self.theirs.is_none();
        let payload = if is_first { &[][..] } else { &hello };
        let length = payload.len() + state.get_next_message_overhead();
        let mut message = Vec::from_slice(&(length as u16).to_be_bytes()).ok()?;
        message.resize_default(PREFIX + length).ok()?;
        if state.write_message(payload, &mut message[PREFIX..]).is_err() {
            self.state = None;
            return None;
        }
        Some(Few(message))
    }

    /// The outcome, once all three messages have passed. It is given only once.
    pub fn poll_session(&mut self) -> Option<Session> {
        let state = self.state.take_if(|state| state.completed())?;
        let hello = self.theirs?;
        let (first, second) = state.get_ciphers();
        let (send, receive) = if self.role == Role::Initiator { (first, second) } else { (second, first) };
        Some(Session {
            peer: Id::of_public_key(&state.get_rs()?),
            hello,
            role: self.role,
            hash: state.get_hash().try_into().ok()?,
            cipher: if hello.aes && self.hello.aes { Cipher::Aes256Gcm } else { Cipher::ChaCha20Poly1305 },
            max_record: hello.max_record.min(self.hello.max_record).clamp(MIN_RECORD as u32, MAX_RECORD as u32)
                as usize,
            send_key: send.extract().0,
            receive_key: receive.extract().0,
        })
    }
}

/// `noise-protocol` panics on a message that is short or out of turn, so both are checked first.
fn read<'a>(state: &mut noise::State, message: &[u8], buffer: &'a mut [u8]) -> Result<&'a [u8], Error> {
    if state.is_write_turn() {
        return Err(Error::NotHandshake);
    }
    let length = message.len().checked_sub(state.get_next_message_overhead()).ok_or(Error::NotHandshake)?;
    let payload = &mut buffer[..length];
    state.read_message(message, payload).map_err(|_| Error::Authentication)?;
    Ok(payload)
}
