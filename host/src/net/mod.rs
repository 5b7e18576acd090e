//! The sockets that a client binds, and the addresses that it may use.

mod interfaces;
mod multicast;
mod sockets;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use lanfirst_core::node::{self, Listener};

pub use self::interfaces::InterfaceStatus;
use self::multicast::Attached;
use crate::driver::{Acceptor, Running};
use crate::engine::Engine;
use crate::sync::{Signal, lock};
use crate::text::printable;
use crate::{Config, Error, Events, I2p};

const BITTORRENT_PORTS: RangeInclusive<u16> = 6881..=6889;
const SAM_PORT: u16 = 7656;
const LOOPBACK_NAMES: [&str; 2] = ["lo", "lo0"];

pub(crate) struct Network {
    pub port: Option<u16>,
    pub bittorrent_port: Option<u16>,
    pub loopback_only: bool,
    announce_ports: RangeInclusive<u16>,
    /// The interfaces that were asked for by name. If there are any, no other carries a connection.
    chosen: Vec<String>,
    listening: Mutex<Vec<Running>>,
    attached: Mutex<Attached>,
    /// Raised when the interfaces may have changed.
    changed: Arc<Signal>,
}

/// Bound, and not yet handed to the runtime.
pub(crate) struct Listeners(Vec<(Listener, TcpListener)>);

impl Network {
    /// Binds the TCP ports. Only the first process on a state folder expects the usual ones to be free.
    pub(crate) fn bind(config: &Config, events: &Events, is_first: bool) -> Result<(Self, Listeners), Error> {
        let loopback_only = config.interfaces.iter().any(|name| LOOPBACK_NAMES.contains(&name.as_str()));
        if loopback_only && config.interfaces.len() > 1 {
            return Err(Error::BadArgument("the loopback interface cannot be used with others; name it alone".into()));
        }
        if config.i2p.is_some() && (config.bittorrent.is_some() || !config.peers.is_empty()) {
            return Err(Error::BadArgument("I2P is used alone; leave out plain BitTorrent and peers on IP".into()));
        }
        let chosen = if loopback_only || config.i2p.is_some() { Vec::new() } else { config.interfaces.clone() };
        interfaces::check_names(&chosen)?;

        let mut listeners = Vec::new();
        let mut bind = |listener, asked: Option<u16>, usual: RangeInclusive<u16>| {
            let first = *usual.start();
            let (port, sockets) = sockets::listen(asked, usual, loopback_only)?;
            if asked.is_none() && port != first && is_first {
                events.warn(format_args!("TCP port {first} is taken; using {port}"));
            }
            listeners.extend(sockets.into_iter().map(|socket| (listener, socket)));
            Ok::<_, Error>(port)
        };
        let announce_ports = config.node.announce_ports.clone();
        let links = config.listen && config.i2p.is_none();
        let port = links.then(|| bind(Listener::Link, config.port, announce_ports.clone())).transpose()?;
        let plain = config.bittorrent.as_ref().map(|plain| bind(Listener::BitTorrent, plain.port, BITTORRENT_PORTS));
        let bittorrent_port = plain.transpose()?;
        let (listening, attached, changed) = Default::default();
        let network =
            Self { port, bittorrent_port, loopback_only, announce_ports, chosen, listening, attached, changed };
        Ok((network, Listeners(listeners)))
    }

    /// Looks up `HOST:PORT`, or just `HOST` if there is a usual port.
    pub(crate) fn resolve(&self, text: &str, usual_port: Option<u16>) -> Result<SocketAddr, Error> {
        let bad = |reason: &str| Error::BadArgument(format!("cannot use \"{}\": {reason}", printable(text)));
        let (host, port) = match text.trim().rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, port.parse().ok()),
            _ => (text.trim(), usual_port),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let port = port.filter(|&port| port != 0 && !host.is_empty()).ok_or_else(|| bad("give it as HOST:PORT"))?;
        let literal = match host.parse::<IpAddr>() {
            Err(_) if host.eq_ignore_ascii_case("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
            literal => literal.ok(),
        };
        if self.loopback_only && !literal.is_some_and(|ip| ip.is_loopback()) {
            return Err(bad("it is not on loopback; choose another interface to reach it"));
        }
        if let Some(ip) = literal {
            return Ok(canonical(SocketAddr::new(ip, port)));
        }
        let found = (host, port).to_socket_addrs().map_err(|_| bad("no such host; check its name"))?;
        found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| bad("it has no address"))
    }

    pub(crate) fn bridge(&self, i2p: &I2p) -> Result<node::I2p, Error> {
        let mut bridge = node::I2p::new(self.resolve(&i2p.bridge, Some(SAM_PORT))?);
        bridge.options.clone_from(&i2p.options);
        Ok(bridge)
    }

    pub(crate) fn permits_remote(&self, address: IpAddr) -> bool {
        !self.loopback_only || address.to_canonical().is_loopback()
    }

    /// Whether a connection may have this address at our end.
    pub(crate) fn permits_local(&self, address: IpAddr) -> bool {
        self.chosen.is_empty() || address.is_loopback() || lock(&self.attached).has_address(address)
    }

    pub(crate) fn interfaces(&self) -> Vec<InterfaceStatus> {
        if self.loopback_only { vec![InterfaceStatus::loopback()] } else { lock(&self.attached).statuses() }
    }

    /// Closes the listening and multicast sockets, for good.
    pub(crate) fn close(&self) {
        let listening = std::mem::take(&mut *lock(&self.listening));
        let attached = lock(&self.attached).close();
        drop((listening, attached));
        self.changed.raise();
    }
}

/// Hands the sockets to the runtime, and starts to follow the interfaces.
pub(crate) fn start(engine: &Arc<Engine>, listeners: Listeners) -> Result<(), Error> {
    let network = &engine.network;
    let listens = !listeners.0.is_empty();
    for (listener, socket) in listeners.0 {
        let running = engine.runtime.listen(socket, Acceptor { engine: engine.clone(), listener });
        lock(&network.listening).push(running.map_err(|error| Error::Other(format!("cannot listen: {error}")))?);
    }
    if !network.loopback_only && (listens || !network.chosen.is_empty()) {
        multicast::follow_interfaces(engine)?;
    }
    Ok(())
}

/// What a firewall must let in, and how to tell this system's usual one.
pub(crate) fn firewall_rule(network: &Network) -> String {
    let (first, last) = (*network.announce_ports.start(), *network.announce_ports.end());
    let tcp = match network.port.filter(|port| !network.announce_ports.contains(port)) {
        Some(port) => port.to_string(),
        None => format!("{first}-{last}"),
    };
    let how = if cfg!(windows) {
        "allow lanfirst on private networks in Windows Defender Firewall".into()
    } else if cfg!(target_os = "macos") {
        "allow lanfirst under Firewall and under Local Network in System Settings".into()
    } else {
        format!("with ufw: `ufw allow {first}:{last}/udp; ufw allow {}/tcp`", tcp.replace('-', ":"))
    };
    format!("let in UDP {first}-{last} and TCP {tcp} ({how})")
}

/// With an IPv4-mapped address as plain IPv4.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    match address.ip().to_canonical() {
        ip @ IpAddr::V4(_) => SocketAddr::new(ip, address.port()),
        IpAddr::V6(_) => address,
    }
}
