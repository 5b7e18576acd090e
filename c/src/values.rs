//! The small values that cross the boundary whole.

use std::ffi::c_char;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use crate::status::{Result, Status};

/// An info hash, a SHA-1, a peer ID, a node's ID or a group's fingerprint.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Id {
    pub bytes: [u8; 20],
}

/// A node's key, a random seed or a group's secret.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Secret {
    pub bytes: [u8; 32],
}

/// The SHA-256 of a file, or of an I2P destination.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Sha256 {
    pub bytes: [u8; 32],
}

/// An IP address and a port.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Address {
    /// 4 or 6.
    pub version: u8,
    /// In network order. IPv4 takes the first four bytes.
    pub ip: [u8; 16],
    /// In the machine's own order.
    pub port: u16,
    /// The index of the interface, which a link-local IPv6 address needs.
    pub scope: u32,
}

impl Address {
    pub(crate) fn ip(self) -> Result<IpAddr> {
        match (self.version, self.ip) {
            (4, [a, b, c, d, ..]) => Ok([a, b, c, d].into()),
            (6, bytes) => Ok(IpAddr::from(bytes).to_canonical()),
            _ => Err(Status::Invalid),
        }
    }

    pub(crate) fn socket(self) -> Result<SocketAddr> {
        Ok(match self.ip()? {
            IpAddr::V6(ip) => SocketAddrV6::new(ip, self.port, 0, self.scope).into(),
            ip => SocketAddr::new(ip, self.port),
        })
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        match address {
            SocketAddr::V4(v4) => {
                let mut ip = [0; 16];
                ip[..4].copy_from_slice(&v4.ip().octets());
                Self { version: 4, ip, port: v4.port(), scope: 0 }
            }
            SocketAddr::V6(v6) => Self { version: 6, ip: v6.ip().octets(), port: v6.port(), scope: v6.scope_id() },
        }
    }
}

impl From<lanfirst_core::Id> for Id {
    fn from(id: lanfirst_core::Id) -> Self {
        Self { bytes: id.0 }
    }
}

impl From<Id> for lanfirst_core::Id {
    fn from(id: Id) -> Self {
        Self(id.bytes)
    }
}

/// A string for a field of `N` bytes, cut to leave room for its zero.
pub(crate) fn fixed_text<const N: usize>(text: impl Display) -> [c_char; N] {
    let mut field = [0; N];
    field.iter_mut().zip(text.to_string().bytes().take(N - 1)).for_each(|(slot, byte)| *slot = byte as c_char);
    field
}
