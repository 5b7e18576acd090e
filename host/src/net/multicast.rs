//! The multicast sockets, which follow the interfaces as they come and go.
//!
//! Each interface has its own socket for each family, so that no limit on a socket's joins is
//! reached, and a datagram leaves by the interface that is meant.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use lanfirst_core::bt::lsd;
use lanfirst_core::node::Interface;

use super::{InterfaceStatus, Network, interfaces, sockets};
use crate::Error;
use crate::driver::{Receiver, Running};
use crate::engine::Engine;
use crate::sync::{after, lock, spawn};

/// Notifications get lost, and none comes when only the carrier changes.
const SLOW_POLL: Duration = Duration::from_secs(10);
/// The poll while no interface is of use, and just after a change, which a carrier may follow.
const QUICK_POLL: Duration = Duration::from_millis(1500);

/// The interfaces as they were last seen, and their sockets.
#[derive(Default)]
pub(super) struct Attached {
    interfaces: Vec<InterfaceStatus>,
    sockets: BTreeMap<Key, Multicaster>,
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

struct Multicaster {
    /// `None` if it could not be opened, which is tried again at each poll.
    socket: Option<(Arc<UdpSocket>, Running)>,
    port: Option<u16>,
    problem: Option<String>,
    send_problem: Option<String>,
}

impl Attached {
    pub(super) fn has_address(&self, address: IpAddr) -> bool {
        self.in_use().any(|interface| interface.addresses.contains(&address))
    }

    pub(super) fn statuses(&self) -> Vec<InterfaceStatus> {
        let mut statuses = self.interfaces.clone();
        for status in &mut statuses {
            for (key, socket) in self.sockets.iter().filter(|(key, _)| key.index == status.index) {
                status.announce_port = status.announce_port.or(socket.port.filter(|_| !key.is_local_discovery));
                status.problems.extend(socket.problem.iter().chain(&socket.send_problem).cloned());
            }
        }
        statuses
    }

    /// Gives the sockets, to be dropped outside the lock.
    pub(super) fn close(&mut self) -> impl Sized + use<> {
        self.is_closed = true;
        std::mem::take(&mut self.sockets)
    }

    fn in_use(&self) -> impl Iterator<Item = &InterfaceStatus> {
        self.interfaces.iter().filter(|interface| interface.skipped.is_none())
    }
}

impl Network {
    /// Sends from the announcement socket of each interface.
    pub(crate) fn multicast(&self, mut to: SocketAddr, datagram: &[u8]) {
        for (key, multicaster) in &mut lock(&self.attached).sockets {
            let is_meant = !key.is_local_discovery && key.address.is_ipv4() == to.is_ipv4();
            let Some((socket, _)) = multicaster.socket.as_ref().filter(|_| is_meant) else { continue };
            if let SocketAddr::V6(to) = &mut to {
                to.set_scope_id(key.index);
            }
            let sent = socket.send_to(datagram, to);
            multicaster.send_problem = sent.err().map(|error| format!("cannot send to {}: {error}", to.ip()));
        }
    }
}

/// Opens the sockets now, and keeps them in step with the interfaces from then on.
pub(super) fn follow_interfaces(engine: &Arc<Engine>) -> Result<(), Error> {
    refresh(engine);
    let engine = engine.clone();
    spawn("network", move || {
        let changed = &engine.network.changed;
        let signal = changed.clone();
        let watch = netwatcher::watch_interfaces_with_callback(move |_| signal.raise());
        let _watch = watch.inspect_err(|error| log::debug!("interfaces are only polled: {error:?}"));
        let mut is_unsettled = true;
        loop {
            let was_notified = changed.wait(after(if is_unsettled { QUICK_POLL } else { SLOW_POLL }));
            if engine.is_stopping() {
                return;
            }
            refresh(&engine);
            is_unsettled = was_notified || lock(&engine.network.attached).in_use().next().is_none();
        }
    })
}

fn refresh(engine: &Arc<Engine>) {
    let network = &engine.network;
    let interfaces = match interfaces::survey(&network.chosen) {
        Ok(interfaces) => interfaces,
        Err(error) => return log::debug!("cannot list the interfaces: {error}"),
    };
    let mut attached = lock(&network.attached);
    if attached.is_closed {
        return;
    }
    let has_changed = attached.interfaces != interfaces;
    attached.interfaces = interfaces;
    let mut old = std::mem::take(&mut attached.sockets);
    let wanted: Vec<Key> = attached.in_use().flat_map(|interface| keys(engine, interface)).collect();
    for key in wanted {
        let kept = old.remove(&key).filter(|multicaster| multicaster.socket.is_some());
        attached.sockets.insert(key, kept.unwrap_or_else(|| Multicaster::open(engine, key)));
    }

    let first = *network.announce_ports.start();
    let mut ports = attached.sockets.iter().filter(|(key, _)| !key.is_local_discovery).map(|(_, socket)| socket.port);
    if let Some(port) = ports.find(|&port| port > Some(first)).flatten().filter(|_| !attached.has_warned_of_port) {
        attached.has_warned_of_port = true;
        engine.events.warn(format_args!("UDP port {first} is taken by another program; using {port}"));
    }
    let addresses = attached
        .in_use()
        .flat_map(|interface| interface.addresses.iter().map(|&address| Interface { index: interface.index, address }));
    let addresses: Vec<Interface> = addresses.collect();
    drop(attached);
    drop(old);
    if has_changed {
        engine.with(|core, now| core.node.set_interfaces(now, &addresses));
    }
}

fn keys(engine: &Engine, interface: &InterfaceStatus) -> Vec<Key> {
    let local_discovery = engine.config.bittorrent.as_ref().is_some_and(|plain| plain.local_discovery);
    let mut keys = Vec::new();
    if engine.network.port.is_some() || local_discovery {
        for is_ipv4 in [true, false] {
            let Some(&address) = interface.addresses.iter().find(|ip| ip.is_ipv4() == is_ipv4) else { continue };
            let key = Key { index: interface.index, address, is_local_discovery: false };
            keys.push(key);
            keys.extend(local_discovery.then_some(Key { is_local_discovery: true, ..key }));
        }
    }
    keys
}

impl Multicaster {
    fn open(engine: &Arc<Engine>, key: Key) -> Self {
        Self::try_open(engine, key).unwrap_or_else(|error| {
            let problem = Some(format!("cannot open a UDP socket for {}: {error}", key.address));
            Self { socket: None, port: None, problem, send_problem: None }
        })
    }

    fn try_open(engine: &Arc<Engine>, Key { index, address, is_local_discovery }: Key) -> io::Result<Self> {
        let node = &engine.config.node;
        let (v4, v6, ports) = match is_local_discovery {
            true => (lsd::GROUP_V4, lsd::GROUP_V6, lsd::PORT..=lsd::PORT),
            false => (node.multicast_v4, node.multicast_v6, node.announce_ports.clone()),
        };
        let group: IpAddr = if address.is_ipv4() { v4.into() } else { v6.into() };
        let socket = Arc::new(sockets::multicaster(index, address, ports)?);
        // Without the join we are deaf here, but those who hear us can still dial.
        let problem = sockets::join(&socket, group, index).err().map(|error| format!("cannot join {group}: {error}"));
        let port = Some(socket.local_addr()?.port());
        let receiver = Receiver { engine: engine.clone(), interface: index, is_local_discovery };
        let running = engine.runtime.receive(socket.clone(), receiver)?;
        Ok(Self { socket: Some((socket, running)), port, problem, send_problem: None })
    }
}
