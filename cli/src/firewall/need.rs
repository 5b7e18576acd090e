//! What a firewall must let in, and what one can say to that.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use ipnet::{IpNet, Ipv4Net};

use super::tool::Line;

pub struct Need {
    pub program: PathBuf,
    /// Announcements, and then links.
    pub ports: [Ports; 2],
    /// The private networks that this machine is on, each with its interface.
    pub networks: Vec<(String, Ipv4Net)>,
}

#[derive(Clone)]
pub struct Ports {
    /// `udp` or `tcp`.
    pub protocol: &'static str,
    pub range: RangeInclusive<u16>,
}

#[derive(Debug, PartialEq)]
pub enum Finding {
    Off,
    Open,
    /// These commands add what is missing.
    Missing(Vec<Line>),
    /// Only an administrator can read the rules. These commands add them, and do no harm if they are there.
    Unreadable(Vec<Line>),
    /// A person must take this step.
    Manual(String),
}

impl Need {
    pub fn new(
        program: PathBuf,
        announce: RangeInclusive<u16>,
        link: Option<u16>,
        networks: Vec<(String, Ipv4Net)>,
    ) -> Self {
        let links = link.filter(|&port| port != 0).map_or(announce.clone(), |port| port..=port);
        Self {
            program,
            ports: [Ports { protocol: "udp", range: announce }, Ports { protocol: "tcp", range: links }],
            networks,
        }
    }

    /// Each network with each kind of port.
    pub(super) fn openings(&self) -> impl Iterator<Item = (&str, Ipv4Net, &Ports)> {
        self.networks
            .iter()
            .flat_map(|(interface, network)| self.ports.iter().map(move |it| (&interface[..], *network, it)))
    }
}

impl Ports {
    /// With `dash` between the ends of a range.
    pub(super) fn text(&self, dash: char) -> String {
        let (first, last) = self.range.clone().into_inner();
        if first == last { first.to_string() } else { format!("{first}{dash}{last}") }
    }
}

impl Finding {
    /// For a firewall that is on, and whose rules name networks.
    pub(super) fn of(need: &Need, missing: Vec<Line>) -> Self {
        match missing.is_empty() {
            _ if need.networks.is_empty() => {
                Self::Manual("this machine is on no private network; connect it to one".into())
            }
            true => Self::Open,
            false => Self::Missing(missing),
        }
    }
}

/// Whether a list such as `80,17500-17510` has this port.
pub(super) fn lists_port(list: &str, port: u16) -> bool {
    list.split(',').any(|item| {
        let (first, last) = item.split_once(['-', ':']).unwrap_or((item, item));
        first.trim().parse().is_ok_and(|first: u16| first <= port)
            && last.trim().parse().is_ok_and(|last: u16| port <= last)
    })
}

/// Whether `source`, an address or a network, covers all of `network`.
pub(super) fn covers(source: &str, network: Ipv4Net) -> bool {
    let source = source.parse().or_else(|_| source.parse::<IpAddr>().map(IpNet::from));
    source.is_ok_and(|source| source.contains(&IpNet::V4(network)))
}

#[cfg(test)]
pub(super) fn example() -> Need {
    let networks = vec![("eth0".into(), "10.1.2.0/24".parse().unwrap())];
    Need::new(r"C:\Users\O’Neil's\lanfirst.exe".into(), 17500..=17510, None, networks)
}
