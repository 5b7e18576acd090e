//! A [`Member`] on a machine of the world, with a driver like a small TCP stack's: it has one socket
//! for each link, and refuses connections while all are in use.

use std::cell::{Ref, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use lanfirst_core::link::{Aead, Ciphers, Identity};
use lanfirst_core::member::{Action, BUFFER_SIZE, Config, Event, Member, Slot};
use lanfirst_core::{ConnId, GroupKeys, Id, Instant};

use super::flash::Flash;
use super::{Host, HostId, OFFICE, Socket, World};

const LINKS: usize = 3;
/// The least time between two timeouts, since hashing a stored piece is not free.
const TICK: Duration = Duration::from_micros(200);

/// The member that a simulated device runs.
pub type SimMember = Member<'static, Flash, Box<dyn Aead + Send>>;

/// A device with three links and a bit for each piece. A clone is the same device.
#[derive(Clone)]
pub struct Device {
    host: HostId,
    image: Id,
    pieces: usize,
    state: Rc<RefCell<State>>,
}

struct State {
    power: Power,
    events: Vec<Event>,
    is_updated: bool,
}

enum Power {
    Off(Flash),
    On(Box<Running>),
}

struct Running {
    member: SimMember,
    sockets: Vec<Tcp>,
    timer: Option<Instant>,
    /// Timeouts in a row that have left a deadline in the past.
    spins: usize,
    /// Whether its next turn is late on purpose.
    is_put_off: bool,
}

struct Tcp {
    conn: ConnId,
    socket: Socket,
    is_connected: bool,
    wants_to_send: bool,
    unread: Vec<u8>,
}

impl Device {
    /// A device on a 10 Mbit/s port, which fetches the file of its `flash` whenever it is switched on.
    pub fn new(world: &mut World, flash: Flash, change: impl FnOnce(&mut Host)) -> Self {
        let host = world.add_host();
        world.configure(host, |it| it.uplink = 1_250_000);
        world.configure(host, change);
        let torrent = flash.expected().torrent();
        let (image, pieces) = (torrent.id(), torrent.layout().pieces() as usize);
        let state = State { power: Power::Off(flash), events: Vec::new(), is_updated: false };
        Self { host, image, pieces, state: Rc::new(RefCell::new(state)) }
    }

    /// Starts it, after cutting its power if it is running.
    pub fn switch_on(&self, world: &mut World) {
        self.switch_on_with(world, |_| {});
    }

    /// The same, with changes to its member's configuration.
    pub fn switch_on_with(&self, world: &mut World, change: impl FnOnce(&mut Config<Box<dyn Aead + Send>>)) {
        self.cut_power(world);
        let (identity, group) = (Identity::new(world.host(self.host).key), GroupKeys::new(&OFFICE));
        let mut config = Config::with_ciphers(Ciphers::boxed(world.host(self.host).config.aes));
        change(&mut config);
        let seed = std::array::from_fn(|_| world.rng.u8(..));
        let (slots, bits) = (Vec::from([Slot::EMPTY; LINKS]), vec![0; self.pieces.div_ceil(8)]);
        let member = Member::new(identity, group, config, seed, slots, bits, self.flash().clone());
        let running = Running { member, sockets: Vec::new(), timer: None, spins: 0, is_put_off: false };
        self.state.borrow_mut().power = Power::On(Box::new(running));
        let device = self.clone();
        let program = move |world: &mut World, datagram: Option<(SocketAddr, &[u8])>| {
            device.with(world, |member, now| datagram.map(|(from, bytes)| member.handle_datagram(now, from, bytes)));
        };
        world.run_program(self.host, Rc::new(program));
        self.with(world, |member, now| member.fetch(now, self.image));
    }

    /// Stops it in the middle of whatever it does. Its peers are not told.
    pub fn cut_power(&self, world: &mut World) {
        let mut flash = self.flash().clone();
        flash.lose_power(&mut world.rng);
        let mut state = self.state.borrow_mut();
        state.power = Power::Off(flash);
        state.is_updated = false;
        world.end_program(self.host);
    }

    /// Breaks one of its connections, if it has any. Both ends notice.
    pub fn reset_a_connection(&self, world: &mut World) {
        self.drive(world, |running, world| {
            let Some(place) = world.rng.choice(0..running.sockets.len()) else { return };
            let Tcp { conn, socket, .. } = running.sockets.swap_remove(place);
            world.close(socket);
            running.member.handle_closed(world.now, conn);
        });
    }

    /// Calls its member, if it is running, and then does what that asks.
    pub fn with<T>(&self, world: &mut World, call: impl FnOnce(&mut SimMember, Instant) -> T) -> Option<T> {
        self.drive(world, |running, world| call(&mut running.member, world.now))
    }

    /// Its machine.
    pub fn host(&self) -> HostId {
        self.host
    }

    /// Its member, if it is running.
    pub fn member(&self) -> Option<Ref<'_, SimMember>> {
        Ref::filter_map(self.state.borrow(), |state| match &state.power {
            Power::Off(_) => None,
            Power::On(running) => Some(&running.member),
        })
        .ok()
    }

    /// Its flash.
    pub fn flash(&self) -> Ref<'_, Flash> {
        Ref::map(self.state.borrow(), |state| match &state.power {
            Power::Off(flash) => flash,
            Power::On(running) => running.member.storage(),
        })
    }

    /// The events of all its runs.
    pub fn events(&self) -> Vec<Event> {
        self.state.borrow().events.clone()
    }

    /// Whether it has reported the whole file since it was switched on, and no damage since.
    pub fn is_updated(&self) -> bool {
        self.state.borrow().is_updated
    }

    /// Makes a change to a running device, and wakes it.
    fn drive<T>(&self, world: &mut World, change: impl FnOnce(&mut Running, &mut World) -> T) -> Option<T> {
        let result = match &mut self.state.borrow_mut().power {
            Power::On(running) => change(running, world),
            Power::Off(_) => return None,
        };
        self.wake(world);
        Some(result)
    }

    /// Gives its loop a turn, now or a little later.
    fn wake(&self, world: &mut World) {
        let State { power: Power::On(running), events, is_updated } = &mut *self.state.borrow_mut() else { return };
        if running.is_put_off {
            return;
        }
        if world.chance(world.faults.late_polls) {
            running.is_put_off = true;
            let delay = world.up_to(world.faults.jitter_ms + 20);
            self.later(world, delay, |running, _| running.is_put_off = false);
            return;
        }
        running.turn(world, self.host);
        if let Some(deadline) = running.set_timer(world.now) {
            let pieces = self.pieces;
            self.later(world, deadline - world.now, move |running, world| running.handle_timeout(world.now, pieces));
        }
        while let Some(event) = running.member.poll_event() {
            assert!(event != Event::Complete || running.member.storage().is_right(), "a device completes wrongly");
            *is_updated &= matches!(event, Event::Linked { .. } | Event::Banned { .. });
            *is_updated |= event == Event::Complete;
            events.push(event);
        }
    }

    fn later(&self, world: &mut World, delay: Duration, change: impl FnOnce(&mut Running, &mut World) + 'static) {
        let device = self.clone();
        world.later_on(self.host, delay, move |world| _ = device.drive(world, change));
    }
}

impl Running {
    fn turn(&mut self, world: &mut World, host: HostId) {
        self.accept(world, host);
        self.receive(world);
        self.perform(world, host);
        while self.transmit(world, host) {
            self.perform(world, host);
        }
    }

    fn accept(&mut self, world: &mut World, host: HostId) {
        while let Some(socket) = world.accept(host, world.host(host).config.port) {
            match world.remote(socket).and_then(|remote| self.member.handle_accept(world.now, remote)) {
                Some(conn) => self.add(conn, socket, true),
                None => world.close(socket),
            }
        }
    }

    fn receive(&mut self, world: &mut World) {
        self.sockets.retain_mut(|tcp| {
            if !tcp.is_connected && world.remote(tcp.socket).is_some() {
                tcp.is_connected = true;
                self.member.handle_connected(world.now, tcp.conn);
            }
            while let Some(bytes) = world.receive(tcp.socket) {
                if bytes.is_empty() {
                    return true;
                }
                let mut rest = &bytes[..];
                while !rest.is_empty() {
                    let room = (BUFFER_SIZE - tcp.unread.len()).min(rest.len());
                    assert!(room > 0, "a member leaves too much unread");
                    let length = if world.chance(world.faults.splits) { world.rng.usize(1..=room) } else { room };
                    tcp.unread.extend_from_slice(rest.split_off(..length).unwrap_or_default());
                    let used = self.member.handle_stream(world.now, tcp.conn, &mut tcp.unread);
                    tcp.unread.drain(..used);
                }
            }
            world.close(tcp.socket);
            self.member.handle_closed(world.now, tcp.conn);
            false
        });
    }

    fn perform(&mut self, world: &mut World, host: HostId) {
        while let Some(action) = self.member.poll_action() {
            match action {
                Action::Multicast { to, datagram } => world.multicast(host, to, &datagram),
                Action::Dial { conn, address } => self.add(conn, world.connect(host, address), false),
                Action::Transmit { conn } => {
                    self.sockets.iter_mut().filter(|tcp| tcp.conn == conn).for_each(|tcp| tcp.wants_to_send = true);
                }
                Action::Close { conn } => {
                    self.sockets.extract_if(.., |tcp| tcp.conn == conn).for_each(|tcp| world.close(tcp.socket));
                }
            }
        }
        let port = world.host(host).config.port;
        match self.sockets.len() {
            LINKS => {
                while let Some(socket) = world.accept(host, port) {
                    world.close(socket);
                }
                world.stop_listening(host, port);
            }
            _ => world.listen(host, port),
        }
    }

    /// Polls each socket that has room once, and says whether there was any.
    fn transmit(&mut self, world: &mut World, host: HostId) -> bool {
        let (mut buffer, mut has_polled) = ([0; BUFFER_SIZE], false);
        for tcp in self.sockets.iter_mut().filter(|tcp| tcp.wants_to_send) {
            if !world.has_room(tcp.socket) {
                continue;
            }
            self.member.storage_mut().set_misreading(world.host(host).lies);
            match self.member.poll_transmit(world.now, tcp.conn, &mut buffer) {
                Some(length) => world.send(tcp.socket, buffer[..length].to_vec()),
                None => tcp.wants_to_send = false,
            }
            self.member.storage_mut().set_misreading(false);
            has_polled = true;
        }
        has_polled
    }

    /// The deadline for a new timer, unless one that is set comes soon enough.
    fn set_timer(&mut self, now: Instant) -> Option<Instant> {
        let deadline = self.member.poll_timeout()?.max(now + TICK);
        self.timer.is_none_or(|armed| deadline < armed).then(|| *self.timer.insert(deadline))
    }

    fn handle_timeout(&mut self, now: Instant, pieces: usize) {
        if self.timer.take_if(|deadline| *deadline <= now).is_none() {
            return;
        }
        self.member.handle_timeout(now);
        self.spins = if self.member.poll_timeout().is_some_and(|at| at <= now) { self.spins + 1 } else { 0 };
        assert!(self.spins < pieces + 10, "a member's timer spins");
    }

    fn add(&mut self, conn: ConnId, socket: Socket, is_connected: bool) {
        assert!(self.sockets.len() < LINKS, "a member uses more sockets than it has slots");
        self.sockets.push(Tcp { conn, socket, is_connected, wants_to_send: false, unread: Vec::new() });
    }
}
