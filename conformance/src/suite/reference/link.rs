use std::cell::Cell;

use aes_gcm::{AeadInOut, Aes256Gcm, KeyInit};
use lanfirst_core::GroupKeys;
use lanfirst_core::link::{
    Aead, ChaCha20Poly1305, Cipher, Ciphers, Connection, Error, Frames, Handshake, Hello, Identity, Link, MIN_RECORD,
    RECORD_HEADER, RECORD_OVERHEAD, Role, Session,
};
use serde_json::{Value, json};

use super::{Answer, Input, Stop, bad, frames, hex, refuse};

pub(super) fn run(input: Input<'_>) -> Answer {
    let mut end = End::start(input)?;
    for chunk in input.byte_strings("chunks")? {
        if let Err(error) = end.receive(&chunk) {
            return Err(Stop::Refused(json!({"reason": error.to_string(), "sent": hex(&end.sent)})));
        }
    }
    let Some((session, link)) = &mut end.established else {
        return Ok(json!({"sent": hex(&end.sent), "session": null}));
    };
    for _ in 0..input.get::<u32>("discard")? {
        link.sealer.seal(&mut [0; RECORD_OVERHEAD], 0).map_err(refuse)?;
    }
    let mut sealed = Vec::new();
    for plaintext in input.byte_strings("seal")? {
        let mut record = vec![0; plaintext.len() + RECORD_OVERHEAD];
        record[RECORD_HEADER..][..plaintext.len()].copy_from_slice(&plaintext);
        link.sealer.seal(&mut record, plaintext.len()).map_err(refuse)?;
        sealed.push(hex(&record));
    }
    Ok(json!({"sent": hex(&end.sent), "session": session, "opened": end.opened, "sealed": sealed}))
}

pub(super) fn proofs(input: Input<'_>) -> Answer {
    let ((identity, hello, ephemeral), groups) = (own_side(input)?, input.groups()?);
    let mut end = match (role(input, "role")?, groups.first()) {
        (Role::Initiator, Some(group)) => Connection::initiator(&identity, group, hello, ephemeral, Ciphers::PORTABLE),
        (Role::Initiator, None) => return Err(bad("secrets")),
        (Role::Responder, _) => Connection::responder(&identity, hello, ephemeral, Ciphers::PORTABLE),
    };
    let mut unread = input.byte_strings("chunks")?.concat();
    loop {
        _ = end.poll_handshake();
        match end.handle_bytes(&mut unread, (0..).zip(&groups)).map_err(refuse)?.0 {
            0 => break,
            used => _ = unread.drain(..used),
        }
    }
    let mut buffer = [0; MIN_RECORD + RECORD_OVERHEAD];
    let length = end.start_record(&mut buffer, (0..).zip(&groups)).map_or(0, |record| record.len());
    let sent = Frames::new(&buffer[RECORD_HEADER..][..length]).collect::<Result<Vec<_>, _>>().map_err(refuse)?;
    Ok(json!({"frames": sent.into_iter().filter_map(frames::describe).collect::<Value>()}))
}

pub(super) fn verify_proof(input: Input<'_>) -> Answer {
    let group = GroupKeys::new(&input.array("secret")?);
    let holds = group.verify_proof(&input.array("handshake_hash")?, role(input, "sender")?, &input.array("proof")?);
    if holds { Ok(json!({})) } else { Err(refuse("not this group's proof")) }
}

fn role(input: Input<'_>, key: &str) -> Answer<Role> {
    match input.text(key)? {
        "initiator" => Ok(Role::Initiator),
        "responder" => Ok(Role::Responder),
        _ => Err(bad(key)),
    }
}

/// Our identity, hello and ephemeral key.
fn own_side(input: Input<'_>) -> Answer<(Identity, Hello, [u8; 32])> {
    let fields = input.field("hello");
    let mut hello = Hello::new(fields.token("nonce")?, fields.get("port")?);
    (hello.max_record, hello.aes) = (fields.get("record_size")?, fields.get("aes")?);
    Ok((Identity::new(input.array("static_key")?), hello, input.array("ephemeral_key")?))
}

struct End {
    skip: u32,
    groups: Vec<GroupKeys>,
    handshake: Handshake,
    established: Option<(Value, Link<Skipping>)>,
    unread: Vec<u8>,
    sent: Vec<u8>,
    opened: Vec<String>,
}

impl End {
    fn start(input: Input<'_>) -> Answer<Self> {
        let ((identity, hello, ephemeral), groups) = (own_side(input)?, input.groups()?);
        let skip = input.get::<Option<u32>>("skip")?.unwrap_or(0);
        let mut handshake = match (role(input, "role")?, groups.first()) {
            (Role::Initiator, Some(group)) => Handshake::initiator(&identity, group, hello, ephemeral),
            (Role::Initiator, None) => return Err(bad("secrets")),
            (Role::Responder, _) => Handshake::responder(&identity, hello, ephemeral),
        };
        let sent = handshake.poll_transmit().unwrap_or_default().to_vec();
        Ok(Self { skip, groups, handshake, established: None, unread: Vec::new(), sent, opened: Vec::new() })
    }

    fn receive(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.unread.extend(bytes);
        loop {
            let consumed = if let Some((_, link)) = &mut self.established {
                let Some(record) = link.opener.open(&mut self.unread)? else { return Ok(()) };
                self.opened.push(hex(&self.unread[record.plaintext]));
                record.consumed
            } else {
                let consumed = self.handshake.handle_bytes(&self.unread, &self.groups)?;
                if consumed == 0 {
                    return Ok(());
                }
                self.sent.extend_from_slice(&self.handshake.poll_transmit().unwrap_or_default());
                if let Some(session) = self.handshake.poll_session() {
                    let (description, cipher) = (describe(&session), session.cipher);
                    let mut link = Link::new(session, |key| Skipping(keyed(cipher, key), self.skip.into()));
                    let mut empty = [0; RECORD_OVERHEAD];
                    empty[RECORD_HEADER - 1] = (RECORD_OVERHEAD - RECORD_HEADER) as u8;
                    (0..self.skip).try_for_each(|_| link.opener.open(&mut empty).map(drop))?;
                    self.established = Some((description, link));
                }
                consumed
            };
            self.unread.drain(..consumed);
        }
    }
}

fn describe(session: &Session) -> Value {
    json!({
        "peer": hex(&session.peer.0),
        "nonce": hex(&session.hello.nonce.to_be_bytes()),
        "port": session.hello.port,
        "handshake_hash": hex(&session.hash),
        "cipher": if session.cipher == Cipher::Aes256Gcm { "aes256gcm" } else { "chacha20poly1305" },
        "record_size": session.max_record,
    })
}

fn keyed(cipher: Cipher, key: &[u8; 32]) -> Box<dyn Aead> {
    match cipher {
        Cipher::Aes256Gcm => Box::new(Aes(Aes256Gcm::new(key.into()))),
        _ => Box::new(ChaCha20Poly1305::new(key)),
    }
}

/// Takes so many records on trust, which lets the core count up to a rekeying without the far end's key.
struct Skipping(Box<dyn Aead>, Cell<u32>);

impl Aead for Skipping {
    fn seal(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8]) -> [u8; 16] {
        self.0.seal(nonce, associated, text)
    }

    fn open(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8], tag: &[u8; 16]) -> bool {
        self.1.replace(self.1.get().saturating_sub(1)) > 0 || self.0.open(nonce, associated, text, tag)
    }

    fn set_key(&mut self, key: &[u8; 32]) {
        self.0.set_key(key);
    }
}

/// The core picks the nonces and keys for AES-256-GCM, but leaves the cipher to its host.
struct Aes(Aes256Gcm);

impl Aead for Aes {
    fn seal(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8]) -> [u8; 16] {
        let tag = self.0.encrypt_inout_detached(nonce.into(), associated, text.into());
        tag.expect("a record is far below the cipher's limit").into()
    }

    fn open(&self, nonce: &[u8; 12], associated: &[u8], text: &mut [u8], tag: &[u8; 16]) -> bool {
        self.0.decrypt_inout_detached(nonce.into(), associated, text.into(), tag.into()).is_ok()
    }

    fn set_key(&mut self, key: &[u8; 32]) {
        self.0 = Aes256Gcm::new(key.into());
    }
}
