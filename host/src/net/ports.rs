//! The TCP ports that a client listens on.

use std::net::TcpListener;
use std::ops::RangeInclusive;

use lanfirst_core::node::Listener;

use super::sockets;
use crate::config::Config;
use crate::error::Error;
use crate::event::Events;

const BITTORRENT_PORTS: RangeInclusive<u16> = 6881..=6889;

#[derive(Clone)]
pub(crate) struct Ports {
    pub link: Option<u16>,
    pub bittorrent: Option<u16>,
    /// The UDP ports of announcements, which are also the usual ones for links.
    pub announce: RangeInclusive<u16>,
}

impl Ports {
    /// Binds the sockets. Only the first process on a state folder expects the usual ports to be free.
    pub(crate) fn bind(
        config: &Config,
        loopback_only: bool,
        events: &Events,
        is_first: bool,
    ) -> Result<(Self, Vec<(Listener, TcpListener)>), Error> {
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
        let announce = config.node.announce_ports.clone();
        let has_links = config.listen && config.i2p.is_none();
        let link = has_links.then(|| bind(Listener::Link, config.port, announce.clone())).transpose()?;
        let plain = config.bittorrent.as_ref().map(|plain| bind(Listener::BitTorrent, plain.port, BITTORRENT_PORTS));
        Ok((Self { link, bittorrent: plain.transpose()?, announce }, listeners))
    }

    /// What a firewall must let in.
    pub(crate) fn firewall_rule(&self) -> String {
        let (first, last) = (*self.announce.start(), *self.announce.end());
        let tcp = match self.link.filter(|port| !self.announce.contains(port)) {
            Some(port) => port.to_string(),
            None => format!("{first}-{last}"),
        };
        format!("let in UDP {first}-{last} and TCP {tcp} (`lanfirst firewall` checks that)")
    }
}
