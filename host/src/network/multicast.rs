//! The multicast sockets, which follow the interfaces as they come and go.
//!
//! Each interface has its own socket for each family, so that no limit on a socket's joins is
//! reached, and a datagram leaves by the interface that is meant.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use lanfirst_core::bt::lsd;
use lanfirst_core::node::Interface;

use crate::config::Config;
use crate::engine::Engine;
use crate::event::Events;
use crate::net::{InterfaceStatus, Scope, interfaces, sockets};
use crate::runtime::{Receiver, Running, Runtime};
use crate::sync::lock;

pub(super) struct Multicast {
    /// The group addresses and the ports of announcements.
    announcements: (Ipv4Addr, Ipv6Addr, RangeInclusive<u16>),
    has_links: bool,
    has_local_discovery: bool,
    scope: Arc<Scope>,
    engine: Arc<Engine>,
    runtime: Arc<dyn Runtime>,
    events: Events,
    attached: Mutex<Attached>,
}

/// The interfaces as they were last seen, and their sockets.
#[derive(Default)]
struct Attached {
    interfaces: Vec<InterfaceStatus>,
    sockets: BTreeMap<Key, Socket>,
    is_closed: bool,
    has_warned_of_port: bool,
}

/// A socket is rebuilt when the address that it sends from changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    index: u32,
    address: IpAddr,
    is_local_discovery: bool,
}

#[derive(Default)]
struct Socket {
    /// `None` if it could not be opened, which is tried again at each refresh.
    open: Option<(Arc<UdpSocket>, Running)>,
    port: Option<u16>,
    problem: Option<String>,
    send_problem: Option<String>,
}

impl Multicast {
    pub(super) fn new(
        config: &Config,
        has_links: bool,
        scope: Arc<Scope>,
        engine: Arc<Engine>,
        runtime: Arc<dyn Runtime>,
        events: Events,
    ) -> Self {
        let announcements = (config.node.multicast_v4, config.node.multicast_v6, config.node.announce_ports.clone());
        let has_local_discovery = config.bittorrent.as_ref().is_some_and(|plain| plain.local_discovery);
        Self {
            announcements,
            has_links,
            has_local_discovery,
            scope,
            engine,
            runtime,
            events,
            attached: Mutex::default(),
        }
    }

    pub(super) fn statuses(&self) -> Vec<InterfaceStatus> {
        let attached = lock(&self.attached);
        let mut statuses = attached.interfaces.clone();
        for status in &mut statuses {
            for (key, socket) in attached.sockets.iter().filter(|(key, _)| key.index == status.index) {
                status.announce_port = status.announce_port.or(socket.port.filter(|_| !key.is_local_discovery));
                status.problems.extend(socket.problem.iter().chain(&socket.send_problem).cloned());
            }
        }
        statuses
    }

    /// Sends from the announcement socket of each interface.
    pub(super) fn send(&self, mut to: SocketAddr, datagram: &[u8]) {
        for (key, socket) in &mut lock(&self.attached).sockets {
            let is_meant = !key.is_local_discovery && key.address.is_ipv4() == to.is_ipv4();
            let Some((open, _)) = socket.open.as_ref().filter(|_| is_meant) else { continue };
            if let SocketAddr::V6(to) = &mut to {
                to.set_scope_id(key.index);
            }
            socket.send_problem =
                open.send_to(datagram, to).err().map(|error| format!("cannot send to {}: {error}", to.ip()));
        }
    }

    /// Opens and closes sockets to match the interfaces, and says whether any is in use. It waits for the runtime to let
    /// go of a socket, so it must not be called on the runtime's thread.
    pub(super) fn refresh(&self) -> bool {
        let survey = interfaces::survey(&self.scope.chosen);
        let Ok(interfaces) = survey.inspect_err(|error| log::debug!("cannot list the interfaces: {error}")) else {
            return false;
        };
        let in_use: Vec<&InterfaceStatus> = interfaces.iter().filter(|interface| interface.skipped.is_none()).collect();
        let mut attached = lock(&self.attached);
        if attached.is_closed {
            return false;
        }
        let mut old = std::mem::take(&mut attached.sockets);
        for key in in_use.iter().flat_map(|interface| self.keys(interface)) {
            let kept = old.remove(&key).filter(|socket| socket.open.is_some());
            attached.sockets.insert(key, kept.unwrap_or_else(|| self.open(key)));
        }
        let first = *self.announcements.2.start();
        let ports =
            attached.sockets.iter().filter(|(key, _)| !key.is_local_discovery).filter_map(|(_, socket)| socket.port);
        if let Some(port) = ports.max().filter(|&port| port > first && !attached.has_warned_of_port) {
            attached.has_warned_of_port = true;
            self.events.warn(format_args!("UDP port {first} is taken by another program; using {port}"));
        }
        let has_changed = std::mem::replace(&mut attached.interfaces, interfaces.clone()) != interfaces;
        drop(attached);
        drop(old);

        if has_changed {
            let of = |status: &&InterfaceStatus| {
                status.addresses.iter().map(|&address| Interface { index: status.index, address }).collect::<Vec<_>>()
            };
            let addresses: Vec<Interface> = in_use.iter().flat_map(of).collect();
            self.scope.set_own_addresses(addresses.iter().map(|interface| interface.address).collect());
            self.engine.with(|node, now| node.set_interfaces(now, &addresses));
        }
        !in_use.is_empty()
    }

    /// Closes the sockets for good, outside the lock.
    pub(super) fn close(&self) {
        let mut attached = lock(&self.attached);
        attached.is_closed = true;
        let sockets = std::mem::take(&mut attached.sockets);
        drop(attached);
        drop(sockets);
    }

    fn keys(&self, interface: &InterfaceStatus) -> Vec<Key> {
        let mut keys = Vec::new();
        for is_ipv4 in [true, false].into_iter().filter(|_| self.has_links || self.has_local_discovery) {
            let Some(&address) = interface.addresses.iter().find(|ip| ip.is_ipv4() == is_ipv4) else { continue };
            let key = Key { index: interface.index, address, is_local_discovery: false };
            keys.push(key);
            keys.extend(self.has_local_discovery.then_some(Key { is_local_discovery: true, ..key }));
        }
        keys
    }

    fn open(&self, key: Key) -> Socket {
        let problem = |error| Some(format!("cannot open a UDP socket for {}: {error}", key.address));
        self.try_open(key).unwrap_or_else(|error| Socket { problem: problem(error), ..Socket::default() })
    }

    fn try_open(&self, Key { index, address, is_local_discovery }: Key) -> io::Result<Socket> {
        let (v4, v6, ports) = match is_local_discovery {
            true => (lsd::GROUP_V4, lsd::GROUP_V6, lsd::PORT..=lsd::PORT),
            false => self.announcements.clone(),
        };
        let group: IpAddr = if address.is_ipv4() { v4.into() } else { v6.into() };
        let socket = Arc::new(sockets::multicaster(index, address, ports)?);
        // Without the join we are deaf here, but those who hear us can still dial.
        let problem = sockets::join(&socket, group, index).err().map(|error| format!("cannot join {group}: {error}"));
        let port = Some(socket.local_addr()?.port());
        let receiver = Receiver { engine: self.engine.clone(), interface: index, is_local_discovery };
        let running = self.runtime.receive(socket.clone(), receiver)?;
        Ok(Socket { open: Some((socket, running)), port, problem, send_problem: None })
    }
}
