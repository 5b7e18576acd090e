//! Which interfaces to use, and why not the others.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr};

use crate::error::{Error, cannot};
use crate::text::printable;

/// A network interface, and what a client does with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InterfaceStatus {
    /// The system's name for it.
    pub name: String,
    /// Its addresses.
    pub addresses: Vec<IpAddr>,
    /// Why it is not used, if it is not.
    pub skipped: Option<&'static str>,
    /// The UDP port on which announcements are heard there.
    pub announce_port: Option<u16>,
    /// What has failed on it, such as joining a multicast group.
    pub problems: Vec<String>,
    pub(crate) index: u32,
}

impl InterfaceStatus {
    pub(crate) fn loopback() -> Self {
        Self { addresses: vec![Ipv4Addr::LOCALHOST.into()], ..Self::new("lo".into()) }
    }

    fn new(name: String) -> Self {
        Self { name, addresses: Vec::new(), skipped: None, announce_port: None, problems: Vec::new(), index: 0 }
    }
}

/// All the interfaces, in the order of their names. One that is chosen by name need only be up.
pub(crate) fn survey(chosen: &[String]) -> io::Result<Vec<InterfaceStatus>> {
    let multicasts = multicast_flags()?;
    let mut found = BTreeMap::new();
    for address in if_addrs::get_if_addrs()? {
        // Linux names an alias address `eth0:1`.
        let name = if cfg!(target_os = "linux") { address.name.split(':').next() } else { None };
        let name = name.unwrap_or(&address.name).to_owned();
        let skipped = match () {
            _ if !chosen.is_empty() && !chosen.contains(&name) => Some("another interface was asked for"),
            _ if !address.is_oper_up() => Some("it is down"),
            _ if !chosen.is_empty() => None,
            _ if address.is_loopback() => Some("it is loopback"),
            _ if address.is_p2p() => Some("it is a point-to-point tunnel"),
            _ if multicasts.get(&name) == Some(&false) => Some("it cannot multicast"),
            _ => None,
        };
        let status = found.entry(name.clone()).or_insert_with(|| InterfaceStatus::new(name));
        status.index = address.index.unwrap_or(status.index);
        status.skipped = status.skipped.or(skipped);
        status.addresses.push(address.ip());
    }
    for name in multicasts.into_keys().filter(|name| !name.contains(':')) {
        let bare = InterfaceStatus { skipped: Some("it has no address"), ..InterfaceStatus::new(name.clone()) };
        found.entry(name).or_insert(bare);
    }
    Ok(found.into_values().collect())
}

/// Refuses a name that no interface has, which is more likely a typo than a device yet to come.
pub(super) fn check_names(chosen: &[String]) -> Result<(), Error> {
    if chosen.is_empty() {
        return Ok(());
    }
    let all = survey(chosen).map_err(cannot("list the interfaces"))?;
    let names: Vec<&str> = all.iter().map(|interface| interface.name.as_str()).collect();
    match chosen.iter().find(|name| !names.contains(&name.as_str())) {
        Some(name) => Err(Error::BadArgument(printable(format!(
            "no interface is named \"{name}\"; choose from {}",
            names.join(", ")
        )))),
        None => Ok(()),
    }
}

/// Whether each interface can multicast, with or without an address.
#[cfg(unix)]
fn multicast_flags() -> io::Result<BTreeMap<String, bool>> {
    let flag = nix::net::if_::InterfaceFlags::IFF_MULTICAST;
    Ok(nix::ifaddrs::getifaddrs()?.map(|entry| (entry.interface_name, entry.flags.contains(flag))).collect())
}

/// Windows shows such an interface by refusing the join.
#[cfg(not(unix))]
fn multicast_flags() -> io::Result<BTreeMap<String, bool>> {
    Ok(BTreeMap::new())
}
