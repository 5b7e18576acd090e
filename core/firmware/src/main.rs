//! A fleet update on a Cortex-M4, with no allocator. The device takes an image from its group,
//! checks it, and passes it on for as long as it runs.
//!
//! Every decision is the [`Member`]'s. This file is the loop that drives it.
#![no_std]
#![no_main]

#[allow(unsafe_code, reason = "it reaches the hardware")]
mod board;
#[cfg_attr(not(feature = "tcp"), path = "no_network.rs")]
mod network;

use core::net::Ipv4Addr;

use lanfirst_core::link::Identity;
use lanfirst_core::member::{Action, BUFFER_SIZE, Config, Event, Member, Slot, read_link};
use lanfirst_core::{ConnId, GroupKeys, Id, Instant};
use semihosting::println;
use static_cell::{ConstStaticCell, StaticCell};

use crate::board::{Board, Flash, Provision};
use crate::network::Network;

const LINKS: usize = 3;
const MAX_PIECES: usize = 10_000;

static MEMBER: StaticCell<Member<'static, Flash>> = StaticCell::new();
static SLOTS: ConstStaticCell<[Slot; LINKS]> = ConstStaticCell::new([Slot::EMPTY; _]);
static BITS: ConstStaticCell<[u8; MAX_PIECES.div_ceil(8)]> = ConstStaticCell::new([0; _]);
static SOCKETS: ConstStaticCell<[Socket; LINKS]> = ConstStaticCell::new([Socket::FREE; _]);

/// What the member knows one of the network's TCP sockets as.
struct Socket {
    conn: Option<ConnId>,
    is_connected: bool,
    wants_to_send: bool,
    /// The start of a record, until the rest comes.
    unread: [u8; BUFFER_SIZE],
    length: usize,
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let Board { mut clock, flash } = Board::take();
    let (member, address, image) = start_member(flash);
    let (network, sockets) = (Network::take(address), SOCKETS.take());
    member.fetch(clock.now(), image);
    loop {
        let now = clock.now();
        let mut is_busy = network.poll(now);
        network.receive_datagrams(|from, datagram| member.handle_datagram(now, from, datagram));
        for (index, socket) in sockets.iter_mut().enumerate() {
            is_busy |= socket.receive(now, index, network, member);
            is_busy |= socket.send(now, index, network, member);
        }
        if member.poll_timeout().is_some_and(|deadline| deadline <= now) {
            member.handle_timeout(now);
            is_busy = true;
        }
        while let Some(action) = member.poll_action() {
            perform(now, action, sockets, network);
            is_busy = true;
        }
        while let Some(event) = member.poll_event() {
            report(event);
        }
        if !is_busy {
            clock.sleep();
        }
    }
}

/// It is not inlined, so that the stack on which it builds the member is free again afterwards.
#[inline(never)]
fn start_member(flash: Flash) -> (&'static mut Member<'static, Flash>, Ipv4Addr, Id) {
    let Provision { node_key, group_secret, address, link } = Provision::read();
    let (image, one_off_secret) = read_link(link).unwrap_or_else(|error| panic!("the link is of no use: {error}"));
    let (identity, group) = (Identity::new(node_key), GroupKeys::new(&one_off_secret.unwrap_or(group_secret)));
    let (slots, bits) = (&mut SLOTS.take()[..], &mut BITS.take()[..]);
    let member = Member::new(identity, group, Config::default(), board::random(), slots, bits, flash);
    (MEMBER.init(member), address, image)
}

fn perform(now: Instant, action: Action, sockets: &mut [Socket], network: &mut Network) {
    let mut sockets = sockets.iter_mut().enumerate();
    let mut find = |conn| sockets.find(|(_, socket)| socket.conn == conn);
    match action {
        Action::Multicast { to, datagram } => network.multicast(now, to, &datagram),
        Action::Dial { conn, address } => {
            let (index, socket) = find(None).expect("there is a socket for each slot");
            socket.conn = Some(conn);
            network.dial(now, index, address);
        }
        Action::Transmit { conn } => find(Some(conn)).into_iter().for_each(|(_, socket)| socket.wants_to_send = true),
        Action::Close { conn } => {
            find(Some(conn)).into_iter().for_each(|(index, socket)| socket.close(now, index, network))
        }
    }
}

fn report(event: Event) {
    match event {
        Event::Linked { address, .. } => println!("linked over IPv{}", if address.is_ipv4() { 4 } else { 6 }),
        Event::Started { layout, reused } => println!("started with {reused} of {} pieces", layout.pieces()),
        Event::Banned { offence, .. } => println!("banned a member: {offence}"),
        Event::Damaged { piece } => println!("piece {piece} has gone bad"),
        // A real device would now mark the image for its boot loader, and restart once its neighbours are served.
        Event::Complete => println!("the image is whole"),
        Event::Failed(failure) => println!("failed: {failure}"),
        _ => {}
    }
}

impl Socket {
    const FREE: Self = Self { conn: None, is_connected: false, wants_to_send: false, unread: [0; _], length: 0 };

    /// Tells the member what has happened to the socket. Says whether bytes have come.
    fn receive(&mut self, now: Instant, index: usize, network: &mut Network, member: &mut Member<'_, Flash>) -> bool {
        if let Some(remote) = network.remote(index).filter(|_| !self.is_connected) {
            self.is_connected = true;
            match self.conn {
                Some(conn) => member.handle_connected(now, conn),
                None => self.conn = member.handle_accept(now, remote),
            }
        }
        let count = network.receive(index, &mut self.unread[self.length..]);
        match (self.conn, count) {
            (Some(conn), Some(count @ 1..)) => {
                self.length += count;
                let used = member.handle_stream(now, conn, &mut self.unread[..self.length]);
                self.unread.copy_within(used..self.length, 0);
                self.length -= used;
                return true;
            }
            (Some(conn), None) => member.handle_closed(now, conn),
            (None, _) if self.is_connected || count.is_none() => {}
            _ => return false,
        }
        self.close(now, index, network);
        false
    }

    /// Sends one record if there is one, and room for it. Says whether it has.
    ///
    /// It is not inlined, so that its buffer and the handshake take turns on the stack.
    #[inline(never)]
    fn send(&mut self, now: Instant, index: usize, network: &mut Network, member: &mut Member<'_, Flash>) -> bool {
        let Some(conn) = self.conn.filter(|_| self.wants_to_send && network.room(index) >= BUFFER_SIZE) else {
            return false;
        };
        let mut buffer = [0; BUFFER_SIZE];
        let length = member.poll_transmit(now, conn, &mut buffer);
        self.wants_to_send = length.inspect(|&length| network.send(index, &buffer[..length])).is_some();
        self.wants_to_send
    }

    fn close(&mut self, now: Instant, index: usize, network: &mut Network) {
        network.close_and_listen(now, index);
        (self.conn, self.is_connected, self.wants_to_send, self.length) = (None, false, false, 0);
    }
}
