//! The addresses that a client may use, at either end of a connection.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Mutex;

use super::interfaces;
use crate::config::Config;
use crate::error::{Error, bad_argument};
use crate::sync::lock;
use crate::text::printable;

const LOOPBACK_NAMES: [&str; 2] = ["lo", "lo0"];

#[derive(Default)]
pub(crate) struct Scope {
    pub loopback_only: bool,
    /// The interfaces that were asked for by name. If there are any, no other carries a connection.
    pub chosen: Vec<String>,
    /// The addresses of the interfaces that are in use.
    own: Mutex<Vec<IpAddr>>,
}

/// Why a `HOST:PORT` is of no use.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum AddressError {
    #[error("cannot use \"{}\": give it as HOST:PORT", printable(.0))]
    Malformed(String),
    #[error("cannot use \"{}\": it is not on loopback; choose another interface to reach it", printable(.0))]
    NotLoopback(String),
    #[error("cannot use \"{}\": no such host; check its name", printable(.0))]
    Unknown(String),
}

impl Scope {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let loopback_only = config.interfaces.iter().any(|name| LOOPBACK_NAMES.contains(&name.as_str()));
        if loopback_only && config.interfaces.len() > 1 {
            return Err(bad_argument("the loopback interface cannot be used with others; name it alone"));
        }
        if config.i2p.is_some() && (config.bittorrent.is_some() || !config.peers.is_empty()) {
            return Err(bad_argument("I2P is used alone; leave out plain BitTorrent and peers on IP"));
        }
        let chosen = if loopback_only || config.i2p.is_some() { Vec::new() } else { config.interfaces.clone() };
        interfaces::check_names(&chosen)?;
        Ok(Self { loopback_only, chosen, own: Mutex::default() })
    }

    /// Looks up `HOST:PORT`, or just `HOST` if there is a usual port. It blocks for a name.
    pub(crate) fn resolve(&self, text: &str, usual_port: Option<u16>) -> Result<SocketAddr, AddressError> {
        let (host, port) = match text.trim().rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, port.parse().ok()),
            _ => (text.trim(), usual_port),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let port =
            port.filter(|&port| port != 0 && !host.is_empty()).ok_or_else(|| AddressError::Malformed(text.into()))?;
        let literal = match host.parse::<IpAddr>() {
            Err(_) if host.eq_ignore_ascii_case("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
            literal => literal.ok(),
        };
        if self.loopback_only && !literal.is_some_and(|ip| ip.is_loopback()) {
            return Err(AddressError::NotLoopback(text.into()));
        }
        let look_up = || (host, port).to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
        let found = literal.map(|ip| canonical(SocketAddr::new(ip, port))).or_else(look_up);
        found.ok_or_else(|| AddressError::Unknown(text.into()))
    }

    pub(crate) fn permits_remote(&self, address: IpAddr) -> bool {
        !self.loopback_only || address.to_canonical().is_loopback()
    }

    /// Whether a connection may have this address at our end.
    pub(crate) fn permits_local(&self, address: IpAddr) -> bool {
        self.chosen.is_empty() || address.is_loopback() || lock(&self.own).contains(&address)
    }

    pub(crate) fn set_own_addresses(&self, addresses: Vec<IpAddr>) {
        *lock(&self.own) = addresses;
    }
}

impl From<AddressError> for Error {
    fn from(error: AddressError) -> Self {
        Self::BadArgument(error.to_string())
    }
}

/// With an IPv4-mapped address as plain IPv4.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    match address.ip().to_canonical() {
        ip @ IpAddr::V4(_) => SocketAddr::new(ip, address.port()),
        IpAddr::V6(_) => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_takes_its_own_addresses_in_any_spelling_and_looks_nothing_up() {
        let scope = Scope { loopback_only: true, ..Scope::default() };
        let resolve = |text: &str| scope.resolve(text, Some(7)).map(|address| address.to_string());
        assert_eq!(
            [" LocalHost ", "[::1]:9", "::1"].map(|text| resolve(text).unwrap()),
            ["127.0.0.1:7", "[::1]:9", "[::1]:7"]
        );
        assert_eq!(resolve("peer.invalid"), Err(AddressError::NotLoopback("peer.invalid".into())));
        assert_eq!(resolve("127.0.0.1:0"), Err(AddressError::Malformed("127.0.0.1:0".into())));
    }
}
