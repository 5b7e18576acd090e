//! A group member for a Cortex-M4, with no allocator: it finds one neighbour and fetches one file.
//!
//! It announces itself and takes the first link that comes, or dials the first member that it
//! hears. With the file stored it announces again, which a linked member answers with a Ping. It
//! ends once it has answered that, or at the first fault.
#![no_std]
#![no_main]

mod board;
mod download;
mod neighbour;

use core::net::SocketAddrV4;
use core::time::Duration;

use heapless::Vec;
use lanfirst_core::announce::{Announcement, Kind, MAX_SIZE, Validator};
use lanfirst_core::link::{self, Handshake, Hello, Identity, MIN_RECORD, RECORD_OVERHEAD, Role, Session};
use lanfirst_core::{GroupKeys, Id, Instant, bt, kad, torrent};
use semihosting::println;

use crate::board::{Input, MAX_PACKET, Module, PORT, Provision, random};
use crate::neighbour::Neighbour;

/// How long a connected neighbour may be silent.
const PATIENCE: Duration = Duration::from_secs(20);
const ANNOUNCE_INTERVAL: Duration = Duration::from_secs(3 * 60);
/// How often the device announces while it waits for a Ping.
const PING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Link(#[from] link::Error),
    #[error(transparent)]
    Rpc(#[from] kad::Malformed),
    #[error(transparent)]
    Wire(#[from] bt::Violation),
    #[error(transparent)]
    Torrent(#[from] torrent::Error),
    #[error("the neighbour has gone")]
    Gone,
    #[error("the neighbour does not serve the file")]
    NotServed,
    #[error("the metadata is longer than its buffer; share the file with a larger --piece-size")]
    MetadataTooLong,
    #[error("the neighbour's bytes have the wrong hash")]
    WrongHash,
}

struct Device {
    module: Module,
    group: GroupKeys,
    nonce: u64,
    now: Instant,
    /// When the neighbour last sent anything.
    heard: Instant,
    validator: Validator<16>,
    /// Stream bytes that are not used yet: part of a record, and one packet more.
    inbox: Vec<u8, { MIN_RECORD + RECORD_OVERHEAD + MAX_PACKET }>,
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let outcome = run();
    match &outcome {
        Ok(()) => println!("done"),
        Err(fault) => println!("failed: {fault}"),
    }
    semihosting::process::exit(outcome.is_err().into())
}

fn run() -> Result<(), Fault> {
    let provision = Provision::read();
    let mut device = Device {
        module: Module::open(),
        group: GroupKeys::new(&provision.group_secret),
        nonce: u64::from_ne_bytes(random()),
        now: Instant::ZERO,
        heard: Instant::ZERO,
        validator: Validator::default(),
        inbox: Vec::new(),
    };
    let role = device.connect();
    let session = device.shake_hands(&Identity::new(provision.node_key), role)?;
    println!("linked with {} as the {role:?}", session.peer);
    device.converse(session, provision.wanted)
}

impl Device {
    /// Returns when the TCP socket is up, whichever end has dialled.
    fn connect(&mut self) -> Role {
        let (mut buffer, mut announce_at) = ([0; MAX_PACKET], Instant::ZERO);
        loop {
            match self.module.receive(&mut buffer) {
                (now, Input::Connected(role)) => {
                    (self.now, self.heard) = (now, now);
                    return role;
                }
                (now, Input::Datagram(from, datagram)) => self.handle_datagram(now, from, datagram),
                (now, _) if now >= announce_at => {
                    self.announce();
                    announce_at = now + ANNOUNCE_INTERVAL;
                }
                _ => {}
            }
        }
    }

    fn handle_datagram(&mut self, now: Instant, from: SocketAddrV4, datagram: &[u8]) {
        match self.validator.check(now, from.port(), datagram, [&self.group]) {
            Ok(heard) if heard.announcement.nonce == self.nonce => {}
            Ok(heard) => {
                println!("accepted an announcement from {}", from.ip());
                self.module.dial(SocketAddrV4::new(*from.ip(), heard.announcement.port));
            }
            Err(refusal) => println!("refused a datagram: {refusal}"),
        }
    }

    /// Members answer by dialling, or with a Ping if they are linked with us already.
    fn announce(&mut self) {
        let message_id = u64::from_ne_bytes(random());
        let seek = Announcement { kind: Kind::Seek, message_id, nonce: self.nonce, port: PORT, round: 1 };
        self.module.multicast(seek.encode([&self.group], &mut [0; MAX_SIZE]));
        println!("announced");
    }

    /// Not inlined, like `converse`, so that the two take turns on the stack.
    #[inline(never)]
    fn shake_hands(&mut self, identity: &Identity, role: Role) -> Result<Session, Fault> {
        let hello = Hello::new(self.nonce, PORT);
        let mut handshake = match role {
            Role::Initiator => Handshake::initiator(identity, &self.group, hello, random()),
            Role::Responder => Handshake::responder(identity, hello, random()),
        };
        loop {
            if let Some(message) = handshake.poll_transmit() {
                self.module.send(&message);
            }
            if let Some(session) = handshake.poll_session() {
                return Ok(session);
            }
            match handshake.handle_bytes(&self.inbox, [&self.group])? {
                0 => self.fill_inbox()?,
                used => _ = self.inbox.drain(..used),
            }
        }
    }

    #[inline(never)]
    fn converse(&mut self, session: Session, wanted: Id) -> Result<(), Fault> {
        let terms = (session.hash, session.role);
        let link::Link { mut opener, sealer } = link::Link::portable(session);
        let mut neighbour = Neighbour::greet(&mut self.module, terms, sealer, &self.group, wanted);
        let mut announce_at = self.now;
        while !neighbour.is_done() {
            if neighbour.has_sent_the_file() && self.now >= announce_at {
                self.announce();
                announce_at = self.now + PING_INTERVAL;
            }
            let Some(opened) = opener.open(&mut self.inbox)? else {
                self.fill_inbox()?;
                continue;
            };
            for frame in link::Frames::new(&self.inbox[opened.plaintext]) {
                neighbour.handle_frame(&mut self.module, &self.group, frame?)?;
            }
            self.inbox.drain(..opened.consumed);
        }
        neighbour.say_goodbye(&mut self.module);
        Ok(())
    }

    /// Waits for one input. With its one socket taken, the device answers no announcement.
    fn fill_inbox(&mut self) -> Result<(), Fault> {
        let mut buffer = [0; MAX_PACKET];
        let (now, input) = self.module.receive(&mut buffer);
        self.now = now;
        match input {
            Input::Stream(bytes) => {
                self.heard = now;
                self.inbox.extend_from_slice(bytes).map_err(|_| link::Error::RecordSize.into())
            }
            Input::Closed => Err(Fault::Gone),
            _ if now - self.heard > PATIENCE => Err(Fault::Gone),
            _ => Ok(()),
        }
    }
}
