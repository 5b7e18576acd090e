//! Binding sockets, with the options that each system needs.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::RangeInclusive;

use socket2::{Domain, InterfaceIndexOrAddress, SockRef, Socket, Type};

use crate::error::Error;

const BACKLOG: i32 = 1024;
/// How often to ask for any port, which may be free for IPv4 and taken for IPv6.
const ANY_PORT_ATTEMPTS: usize = 8;

/// Listens on the port that was asked for, or else on the first free one of `usual`, or else on any.
pub(super) fn listen(
    asked: Option<u16>,
    usual: RangeInclusive<u16>,
    loopback_only: bool,
) -> Result<(u16, Vec<TcpListener>), Error> {
    let any = [0; ANY_PORT_ATTEMPTS];
    let ports: Vec<u16> = match asked {
        None => usual.chain(any).collect(),
        Some(0) => any.into(),
        Some(port) => vec![port],
    };
    let mut failure = String::new();
    for port in ports {
        match listen_on(port, loopback_only) {
            Ok(bound) => return Ok(bound),
            Err(error) => failure = format!("cannot listen on TCP port {port}: {error}; choose another port"),
        }
    }
    Err(Error::Other(failure))
}

fn listen_on(port: u16, loopback_only: bool) -> io::Result<(u16, Vec<TcpListener>)> {
    let ip = if loopback_only { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
    let v4 = tcp((ip, port).into())?;
    let port = v4.local_addr()?.port();
    match (!loopback_only).then(|| tcp((Ipv6Addr::UNSPECIFIED, port).into())) {
        Some(Ok(v6)) => Ok((port, vec![v4, v6])),
        Some(Err(error)) if error.kind() == ErrorKind::AddrInUse => Err(error),
        // A system may have no IPv6.
        _ => Ok((port, vec![v4])),
    }
}

fn tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = open(address, Type::STREAM)?;
    // On Windows this would let another program take over the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// A socket that multicasts on one interface, on the first of `ports` that is free or can be shared.
pub(crate) fn multicaster(index: u32, address: IpAddr, ports: RangeInclusive<u16>) -> io::Result<UdpSocket> {
    let any: IpAddr = if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = open((any, 0).into(), Type::DGRAM)?;
    socket.set_reuse_address(true)?;
    #[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
    socket.set_reuse_port(true)?;
    match address {
        IpAddr::V4(address) => {
            socket.set_multicast_if_v4(&address)?;
            socket.set_multicast_ttl_v4(1)?;
            socket.set_multicast_loop_v4(true)?;
        }
        IpAddr::V6(_) => {
            socket.set_multicast_if_v6(index)?;
            socket.set_multicast_hops_v6(1)?;
            socket.set_multicast_loop_v6(true)?;
        }
    }
    // Linux gives a socket the groups that any socket has joined, on any interface. Older kernels
    // keep the second cure for root, and then `Receiver` tells the interfaces apart.
    #[cfg(target_os = "linux")]
    {
        let _ = if address.is_ipv4() { socket.set_multicast_all_v4(false) } else { socket.set_multicast_all_v6(false) };
        let _ = socket.bind_device_by_index_v4(std::num::NonZero::new(index));
    }
    let mut bound = Err(ErrorKind::AddrNotAvailable.into());
    for port in ports {
        bound = bound.or_else(|_| socket.bind(&SocketAddr::new(any, port).into()));
    }
    bound.map(|()| socket.into())
}

pub(crate) fn join(socket: &UdpSocket, group: IpAddr, index: u32) -> io::Result<()> {
    match group {
        IpAddr::V4(group) => SockRef::from(socket).join_multicast_v4_n(&group, &InterfaceIndexOrAddress::Index(index)),
        IpAddr::V6(group) => socket.join_multicast_v6(&group, index),
    }
}

fn open(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    Ok(socket)
}
