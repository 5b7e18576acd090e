//! Multicast and TCP. A sender's uplink is the only bottleneck.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use lanfirst_core::Instant;
use lanfirst_core::bt::lsd;
use lanfirst_core::node::{ConnId, Interface, Listener};

use super::{Host, HostId, World};

const LATENCY: Duration = Duration::from_micros(150);
/// What a sender may have on its way before it must wait.
const SOCKET_BUFFER: usize = 256 << 10;
/// How a TLS client starts.
const TLS_RECORD: [u8; 3] = [0x16, 3, 1];

/// One end of a connection. Those that [`World::connect`] and [`World::accept`] give are for a
/// test to play a peer with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Socket(u64, bool);

/// What a filter does to the bytes of a connection that is not TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// It ends the connection.
    Resets,
    /// It drops them in silence.
    Drops,
    /// It answers them with a page that says no.
    Answers,
}

impl Socket {
    fn far_end(self) -> Self {
        Self(self.0, !self.1)
    }
}

pub(super) struct End {
    pub(super) host: HostId,
    /// `None` for a test's end.
    pub(super) conn: Option<ConnId>,
    local: SocketAddr,
    /// Once it is connected.
    far: Option<(HostId, IpAddr)>,
    network: u32,
    /// Whether a node dialled it as a link.
    is_dialled_link: bool,
    /// TLS is only this mark, and adds no bytes and no round trip.
    pub(super) is_tls: bool,
    /// On their way here, with their times of arrival. An empty one is the end of the stream.
    incoming: VecDeque<(Instant, Vec<u8>)>,
    pub(super) received: Vec<u8>,
    has_ended: bool,
    /// Bytes sent from here that have not arrived.
    unacknowledged: usize,
    pub(super) wants_to_send: bool,
    pub(super) is_reading: bool,
}

/// What runs on a machine in place of a node. It is called when one of its sockets has news, and with
/// each datagram and its source.
pub(super) type Program = Rc<dyn Fn(&mut World, Option<(SocketAddr, &[u8])>)>;

#[derive(Default)]
pub(super) struct Net {
    pub(super) ends: BTreeMap<Socket, End>,
    /// Who has, or once had, an address on a network, the latest last. Hosts with one address and
    /// different ports are processes on one machine.
    owners: BTreeMap<(u32, IpAddr), Vec<HostId>>,
    /// The connections that wait at a test's listeners.
    listeners: BTreeMap<(HostId, u16), VecDeque<Socket>>,
    programs: BTreeMap<HostId, Program>,
    connections: u64,
}

impl Net {
    pub(super) fn register(&mut self, id: HostId, host: &Host) {
        for (interface, network) in &host.interfaces {
            let owners = self.owners.entry((*network, interface.address)).or_default();
            owners.retain(|owner| *owner != id);
            owners.push(id);
        }
    }
}

fn scoped(interface: Interface, address: IpAddr, port: u16) -> SocketAddr {
    let mut address = SocketAddr::new(address, port);
    if let SocketAddr::V6(address) = &mut address
        && address.ip().is_unicast_link_local()
    {
        address.set_scope_id(interface.index);
    }
    address
}

impl World {
    /// Where a machine's node accepts links, at its first address.
    pub fn address(&self, host: HostId) -> SocketAddr {
        SocketAddr::new(self.host(host).interfaces[0].0.address, self.host(host).config.port)
    }

    /// How many connections have ever been made.
    pub fn connections_made(&self) -> u64 {
        self.net.connections
    }

    /// How many connections stand between the nodes of two machines.
    pub fn connections_between(&self, one: HostId, other: HostId) -> usize {
        let far_ends = self.machines[one.0].conns.values().filter_map(|socket| self.net.ends.get(&socket.far_end()));
        far_ends.filter(|end| end.host == other).count()
    }

    /// Lets a test accept connections on a machine's port.
    pub fn listen(&mut self, host: HostId, port: u16) {
        self.net.listeners.entry((host, port)).or_default();
    }

    /// Has that port refuse connections again.
    pub fn stop_listening(&mut self, host: HostId, port: u16) {
        self.net.listeners.remove(&(host, port));
    }

    /// The next connection to a test's listener.
    pub fn accept(&mut self, host: HostId, port: u16) -> Option<Socket> {
        self.net.listeners.get_mut(&(host, port))?.pop_front()
    }

    /// Dials from a machine for a test. Let a millisecond pass before sending.
    pub fn connect(&mut self, host: HostId, to: SocketAddr) -> Socket {
        self.dial(host, None, to)
    }

    /// What has come to a test's socket since the last call; `None` once it has ended.
    pub fn receive(&mut self, socket: Socket) -> Option<Vec<u8>> {
        let end = self.net.ends.get_mut(&socket).filter(|end| !end.has_ended || !end.received.is_empty())?;
        Some(std::mem::take(&mut end.received))
    }

    /// Sends bytes, however many are on their way.
    pub fn send(&mut self, socket: Socket, bytes: Vec<u8>) {
        let plain = self.net.ends.get(&socket).filter(|end| !end.is_tls);
        let filter = plain.and_then(|end| self.host(end.host).filter.or(self.host(end.far?.0).filter));
        match filter {
            _ if bytes.is_empty() => {}
            None => self.put_on_wire(socket, bytes),
            Some(Filter::Resets) => self.arrive(socket, self.now + LATENCY, Vec::new()),
            Some(Filter::Drops) => {}
            Some(Filter::Answers) => self.put_on_wire(socket.far_end(), b"HTTP/1.1 403 Forbidden\r\n\r\n".into()),
        }
    }

    /// Closes a socket. What it has sent still arrives. If the way is cut, the far end learns of it
    /// only when it sends over a mended one.
    pub fn close(&mut self, socket: Socket) {
        if self.net.ends.get(&socket).is_some_and(|end| !self.is_cut(end)) {
            self.put_on_wire(socket, Vec::new());
        }
        self.net.ends.remove(&socket);
    }

    /// Sends a datagram from a machine to all on its networks.
    pub fn multicast(&mut self, from: HostId, to: SocketAddr, datagram: &[u8]) {
        self.note(datagram);
        let (island, source_port) = (self.host(from).island, *self.host(from).config.announce_ports.start());
        for (source, network) in self.host(from).interfaces.clone() {
            for receiver in (0..self.machines.len()).map(HostId) {
                let host = self.host(receiver);
                let is_bound = to.port() == lsd::PORT || to.port() == *host.config.announce_ports.start();
                let is_running = self.node(receiver).is_some() || self.net.programs.contains_key(&receiver);
                let listens = is_bound && host.hears_multicast && host.island == island && is_running;
                let is_on_it = |(own, other): &&(Interface, u32)| {
                    *other == network
                        && own.address.is_ipv4() == to.is_ipv4()
                        && source.address.is_ipv4() == to.is_ipv4()
                };
                let Some(&(own, _)) = host.interfaces.iter().find(is_on_it).filter(|_| listens) else { continue };
                let from = scoped(own, source.address, source_port);
                let copies =
                    if self.chance(self.faults.loss) { 0 } else { 1 + u8::from(self.chance(self.faults.duplication)) };
                for _ in 0..copies {
                    let (delay, datagram) = (LATENCY + self.up_to(self.faults.jitter_ms), datagram.to_vec());
                    self.later_on(receiver, delay, move |world| {
                        world.wake(receiver, Some((from, &datagram)));
                        world.with(receiver, |node, now| match to.port() {
                            lsd::PORT => node.handle_lsd(now, from, &datagram),
                            _ => node.handle_datagram(now, from, &datagram),
                        });
                    });
                }
            }
        }
    }

    /// Breaks one of a machine's connections, if it has any. Both ends notice.
    pub fn reset_a_connection(&mut self, host: HostId) {
        let conns = &self.machines[host.0].conns;
        if let Some((&conn, &socket)) = self.rng.choice(conns) {
            self.end_connection(host, conn, socket);
        }
    }

    pub(super) fn dial(&mut self, host: HostId, conn: Option<ConnId>, to: SocketAddr) -> Socket {
        self.net.connections += 1;
        let socket = Socket(self.net.connections, false);
        let route = self.route(host, to);
        let (local, network) = route.map_or((to, u32::MAX), |(local, network, _)| (local, network));
        let is_dialled_link = conn.is_some() && self.machines.iter().any(|it| it.host.config.port == to.port());
        self.net.ends.insert(socket, End::new(host, conn, local, network, is_dialled_link));
        if let Some(conn) = conn {
            let conns = &mut self.machines[host.0].conns;
            conns.insert(conn, socket);
            let dialled = conns.values().filter(|socket| self.net.ends[socket].is_dialled_link).count();
            assert!(dialled <= self.host(host).config.limits.dialled, "{host:?} has {dialled} dialled links");
        }
        if let Some((_, _, target)) = route {
            let delay = LATENCY + self.up_to(self.faults.jitter_ms);
            self.later(delay, move |world| world.answer_dial(socket, target, to));
        }
        socket
    }

    pub(super) fn run_program(&mut self, host: HostId, program: Program) {
        self.net.programs.insert(host, program);
    }

    /// Cuts the power of a machine that runs a program. The far ends of its sockets are not told.
    pub(super) fn end_program(&mut self, host: HostId) {
        self.net.programs.remove(&host);
        self.net.ends.retain(|_, end| end.host != host);
        self.net.listeners.retain(|(owner, _), _| *owner != host);
        self.kill(host);
    }

    fn wake(&mut self, host: HostId, datagram: Option<(SocketAddr, &[u8])>) {
        if let Some(program) = self.net.programs.get(&host).cloned() {
            program(self, datagram);
        }
    }

    /// The far end's address, once the socket is connected.
    pub(super) fn remote(&self, socket: Socket) -> Option<SocketAddr> {
        let end = self.net.ends.get(&socket)?;
        let (_, address) = end.far?;
        Some(scoped(self.interface_at(end.host, end.network, end.local.ip())?, address, 0))
    }

    pub(super) fn has_room(&self, socket: Socket) -> bool {
        self.net.ends.get(&socket).is_some_and(|end| end.unacknowledged < SOCKET_BUFFER)
    }

    pub(super) fn wake_sockets_of(&mut self, host: HostId) {
        let concerns = |end: &End| end.host == host || end.far.is_some_and(|(far, _)| far == host);
        let waiting = self.net.ends.iter().filter(|(_, end)| !end.incoming.is_empty() && concerns(end));
        for socket in waiting.map(|(socket, _)| *socket).collect::<Vec<_>>() {
            self.later(LATENCY, move |world| world.deliver(socket));
        }
        // What is sent again to a socket that has gone meanwhile draws a reset.
        let is_orphan =
            |socket: &Socket, end: &End| end.unacknowledged > 0 && !self.net.ends.contains_key(&socket.far_end());
        let orphans = self.net.ends.iter().filter(|(socket, end)| concerns(end) && is_orphan(socket, end));
        for socket in orphans.map(|(socket, _)| *socket).collect::<Vec<_>>() {
            self.arrive(socket, self.now + 2 * LATENCY, Vec::new());
        }
    }

    /// Our address, the network, and who has `to` there. Our own addresses lead to ourselves.
    fn route(&self, host: HostId, to: SocketAddr) -> Option<(SocketAddr, u32, HostId)> {
        let interfaces = self.host(host).interfaces.iter().filter(|(own, _)| match to {
            SocketAddr::V6(to) => {
                own.address.is_ipv6() && (!to.ip().is_unicast_link_local() || to.scope_id() == own.index)
            }
            SocketAddr::V4(_) => own.address.is_ipv4(),
        });
        let port = 32768 + (self.net.connections % 32768) as u16;
        let routes = interfaces.filter_map(|&(own, network)| {
            let owners = self.net.owners.get(&(network, to.ip()))?.iter().copied();
            let is_listening = |owner: HostId| self.host(owner).config.port == to.port();
            let owner = owners.max_by_key(|&owner| (is_listening(owner), owner == host && own.address == to.ip()))?;
            Some((scoped(own, own.address, port), network, owner))
        });
        routes.min_by_key(|(.., owner)| *owner != host)
    }

    fn interface_at(&self, host: HostId, network: u32, address: IpAddr) -> Option<Interface> {
        let mut interfaces = self.host(host).interfaces.iter();
        interfaces.find(|(own, other)| *other == network && own.address == address).map(|(own, _)| *own)
    }

    fn answer_dial(&mut self, socket: Socket, target: HostId, to: SocketAddr) {
        let Some(&End { host, conn, local, network, is_tls, .. }) = self.net.ends.get(&socket) else { return };
        let is_reachable = self.host(target).island == self.host(host).island && self.host(target).accepts_dials;
        let Some(own) = self.interface_at(target, network, to.ip()).filter(|_| is_reachable) else { return };
        let (theirs, remote) = (scoped(own, to.ip(), to.port()), scoped(own, local.ip(), local.port()));
        let config = &self.host(target).config;
        let listener = [(Some(config.port), Listener::Link), (config.bittorrent_port, Listener::BitTorrent)];
        let listener = listener.into_iter().find(|(port, _)| *port == Some(to.port())).map(|(_, listener)| listener);
        let accepted = match (self.net.listeners.get_mut(&(target, to.port())), &mut self.machines[target.0].node) {
            (Some(waiting), _) => {
                waiting.push_back(socket.far_end());
                Some(None)
            }
            (None, Some(node)) => listener.and_then(|it| node.handle_accept(self.now, it, theirs, remote)).map(Some),
            (None, None) => None,
        };
        if let Some(far_conn) = accepted {
            let end =
                End { far: Some((host, local.ip())), is_tls, ..End::new(target, far_conn, theirs, network, false) };
            self.net.ends.insert(socket.far_end(), end);
            self.net.ends.entry(socket).and_modify(|end| end.far = Some((target, to.ip())));
            self.machines[target.0].conns.extend(far_conn.map(|conn| (conn, socket.far_end())));
            if let Some(conn) = far_conn.filter(|_| is_tls)
                && self.with(target, |node, now| node.handle_first_byte(now, conn, TLS_RECORD[0])) == Some(false)
            {
                let feed = move |world: &mut Self| world.feed(target, conn, socket.far_end(), TLS_RECORD.into());
                self.later_on(target, 2 * LATENCY, feed);
            }
            self.drive(target);
            self.wake(target, None);
        }
        match (conn, accepted) {
            (Some(conn), Some(_)) => {
                self.later_on(host, LATENCY, move |world| {
                    _ = world.with(host, |it, now| it.handle_connected(now, conn, local))
                });
            }
            (_, None) => self.arrive(socket, self.now + LATENCY, Vec::new()),
            (None, Some(_)) => self.later_on(host, LATENCY, move |world| world.wake(host, None)),
        }
    }

    fn put_on_wire(&mut self, socket: Socket, bytes: Vec<u8>) {
        self.note(&bytes);
        let jitter = self.up_to(self.faults.jitter_ms);
        let Some(end) = self.net.ends.get_mut(&socket) else { return };
        end.unacknowledged += bytes.len();
        let machine = &mut self.machines[end.host.0];
        let sending = Duration::from_nanos(bytes.len() as u64 * 1_000_000_000 / machine.host.uplink.max(1));
        machine.uplink_free = machine.uplink_free.max(self.now) + sending;
        let at = machine.uplink_free + LATENCY + jitter;
        let is_open = self.net.ends.contains_key(&socket.far_end());
        self.arrive(if is_open { socket.far_end() } else { socket }, at, if is_open { bytes } else { Vec::new() });
    }

    fn arrive(&mut self, socket: Socket, at: Instant, bytes: Vec<u8>) {
        if let Some(end) = self.net.ends.get_mut(&socket) {
            let at = end.incoming.back().map_or(at, |(last, _)| at.max(*last));
            end.incoming.push_back((at, bytes));
            self.later(at - self.now, move |world| world.deliver(socket));
        }
    }

    fn deliver(&mut self, socket: Socket) {
        while let Some(end) =
            self.net.ends.get(&socket).filter(|end| end.incoming.front().is_some_and(|it| it.0 <= self.now))
        {
            let is_cut = self.is_cut(end);
            let (host, conn) = (end.host, end.conn);
            let Some(end) = self.net.ends.get_mut(&socket).filter(|_| !is_cut) else { return };
            let Some((_, bytes)) = end.incoming.pop_front() else { return };
            end.has_ended |= bytes.is_empty();
            let length = bytes.len();
            match conn {
                None => end.received.extend(bytes),
                Some(conn) if bytes.is_empty() => self.end_connection(host, conn, socket),
                Some(conn) => self.feed(host, conn, socket, bytes),
            }
            if let Some(far) = self.net.ends.get_mut(&socket.far_end()) {
                far.unacknowledged -= length;
                let (sender, was_full) = (far.host, far.unacknowledged + length >= SOCKET_BUFFER);
                self.transmit(socket.far_end());
                if was_full {
                    self.wake(sender, None);
                }
            }
            self.wake(host, None);
        }
    }

    fn is_cut(&self, end: &End) -> bool {
        let island = |host, address| self.interface_at(host, end.network, address).map(|_| self.host(host).island);
        end.far.is_some_and(|(host, address)| {
            island(host, address).is_none() || island(host, address) != island(end.host, end.local.ip())
        })
    }

    fn end_connection(&mut self, host: HostId, conn: ConnId, socket: Socket) {
        self.machines[host.0].conns.remove(&conn);
        self.close(socket);
        self.with(host, |node, now| node.handle_closed(now, conn));
    }
}

impl End {
    fn new(host: HostId, conn: Option<ConnId>, local: SocketAddr, network: u32, is_dialled_link: bool) -> Self {
        Self {
            host,
            conn,
            local,
            far: None,
            network,
            is_dialled_link,
            is_tls: false,
            incoming: VecDeque::new(),
            received: Vec::new(),
            has_ended: false,
            unacknowledged: 0,
            wants_to_send: false,
            is_reading: false,
        }
    }
}
