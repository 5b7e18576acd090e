//! All that a port to real hardware replaces: a network module, storage and a random source.
//!
//! Under QEMU they are files of the host, reached by semihosting. The module has one TCP socket and
//! one multicast socket. `relay.py` plays it, and describes its packets.

use core::ffi::CStr;
use core::net::SocketAddrV4;

use lanfirst_core::link::Role;
use lanfirst_core::{Id, Instant};
use semihosting::fs::File;
use semihosting::io::{Read, Seek, SeekFrom, Write};

/// The most bytes in one [`Input`]. The longest announcement fits.
pub const MAX_PACKET: usize = 576;
/// The module's port, for announcements and for links.
pub const PORT: u16 = 17500;

const DATAGRAM: u8 = 1;
const DIAL: u8 = 2;
const ACCEPTED: u8 = 3;
const STREAM: u8 = 4;
const CLOSED: u8 = 5;

/// What the device was given at the factory.
pub struct Provision {
    pub node_key: [u8; 32],
    pub group_secret: [u8; 32],
    /// The info hash of the file to fetch.
    pub wanted: Id,
}

/// What the network module reports.
pub enum Input<'a> {
    /// Only time has passed.
    Tick,
    Datagram(SocketAddrV4, &'a [u8]),
    /// The TCP socket is up, and this is our end of it.
    Connected(Role),
    Stream(&'a [u8]),
    Closed,
}

pub struct Module {
    input: File,
    output: File,
}

pub struct Storage(File);

impl Provision {
    pub fn read() -> Self {
        let mut file = open(c"provision");
        Self { node_key: read(&mut file), group_secret: read(&mut file), wanted: Id(read(&mut file)) }
    }
}

impl Module {
    pub fn open() -> Self {
        Self { input: open(c"module-out"), output: create(c"module-in") }
    }

    /// Waits for the next input, which comes within a second, and gives the time too.
    pub fn receive<'a>(&mut self, buffer: &'a mut [u8; MAX_PACKET]) -> (Instant, Input<'a>) {
        let [kind, high, low, millis @ ..] = read::<11>(&mut self.input);
        let payload = &mut buffer[..u16::from_be_bytes([high, low]).into()];
        self.input.read_exact(payload).expect("the module answers");
        let input = match (kind, &*payload) {
            (DATAGRAM, &[a, b, c, d, high, low, ref datagram @ ..]) => {
                Input::Datagram(SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([high, low])), datagram)
            }
            (DIAL, _) => Input::Connected(Role::Initiator),
            (ACCEPTED, _) => Input::Connected(Role::Responder),
            (STREAM, bytes) => Input::Stream(bytes),
            (CLOSED, _) => Input::Closed,
            _ => Input::Tick,
        };
        (Instant::from_millis(u64::from_be_bytes(millis)), input)
    }

    pub fn multicast(&mut self, datagram: &[u8]) {
        self.command(DATAGRAM, datagram);
    }

    /// Does nothing while the TCP socket is in use.
    pub fn dial(&mut self, address: SocketAddrV4) {
        let ([a, b, c, d], [high, low]) = (address.ip().octets(), address.port().to_be_bytes());
        self.command(DIAL, &[a, b, c, d, high, low]);
    }

    pub fn send(&mut self, bytes: &[u8]) {
        self.command(STREAM, bytes);
    }

    fn command(&mut self, kind: u8, payload: &[u8]) {
        let [high, low] = (payload.len() as u16).to_be_bytes();
        for bytes in [&[kind, high, low], payload] {
            self.output.write_all(bytes).expect("the module listens");
        }
    }
}

impl Storage {
    pub fn open() -> Self {
        Self(create(c"storage"))
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        self.0.seek(SeekFrom::Start(offset)).and_then(|_| self.0.write_all(bytes)).expect("the storage has room");
    }
}

pub fn random<const N: usize>() -> [u8; N] {
    read(&mut open(c"/dev/urandom"))
}

fn open(name: &CStr) -> File {
    File::open(name).expect("run.py has made the board's files")
}

fn create(name: &CStr) -> File {
    File::create(name).expect("the board's folder is writable")
}

fn read<const N: usize>(file: &mut File) -> [u8; N] {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).expect("the board's files are whole");
    bytes
}
