//! smoltcp, with a TCP socket for each link and a UDP socket for announcements. A TCP socket
//! listens whenever it is not in use.

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use cortex_m::singleton;
use lanfirst_core::Instant;
use lanfirst_core::announce::{GROUP_V4, GROUP_V6, PORTS};
use smoltcp::iface::{Config, Interface, PollResult, SocketHandle, SocketSet, SocketStorage};
use smoltcp::socket::{tcp, udp};
use smoltcp::time::Duration;
use smoltcp::wire::{EthernetAddress, IpCidr};

use crate::LINKS;
use crate::board::{self, Ethernet};

const PORT: u16 = *PORTS.start();
/// In each direction of each socket: two records.
const WINDOW: usize = 4200;

pub struct Network {
    ethernet: Ethernet,
    interface: Interface,
    sockets: SocketSet<'static>,
    tcp: [SocketHandle; LINKS],
    udp: SocketHandle,
}

impl Network {
    /// The network at `address`/24, and at the IPv6 link-local address that ends in the same bytes.
    #[inline(never)]
    pub fn take(address: Ipv4Addr) -> &'static mut Self {
        let [a, b, c, d] = address.octets();
        let mac = [2, 0, a, b, c, d];
        let (mut ethernet, mut config) = (Ethernet::new(mac), Config::new(EthernetAddress(mac).into()));
        config.random_seed = u64::from_ne_bytes(board::random());
        let mut interface = Interface::new(config, &mut ethernet, time(Instant::ZERO));
        let link_local = Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(address.to_bits()));
        interface
            .update_ip_addrs(|it| it.extend([IpCidr::new(address.into(), 24), IpCidr::new(link_local.into(), 64)]));
        interface.join_multicast_group(GROUP_V4).and(interface.join_multicast_group(GROUP_V6)).unwrap();

        let mut sockets =
            SocketSet::new(&mut singleton!(: [SocketStorage; LINKS + 1] = [SocketStorage::EMPTY; _]).unwrap()[..]);
        let mut buffers = singleton!(: [u8; 2 * LINKS * WINDOW + 2048] = [0; _]).unwrap().chunks_mut(WINDOW);
        let mut buffer = || buffers.next().unwrap();
        let tcp = [(); LINKS].map(|()| {
            sockets.add(tcp::Socket::new(tcp::SocketBuffer::new(buffer()), tcp::SocketBuffer::new(buffer())))
        });
        let (sent, received) = buffer().split_at_mut(128);
        let headers =
            singleton!(: [udp::PacketMetadata; 16] = [udp::PacketMetadata::EMPTY; _]).unwrap().split_at_mut(2);
        let mut udp =
            udp::Socket::new(udp::PacketBuffer::new(headers.1, received), udp::PacketBuffer::new(headers.0, sent));
        udp.bind(PORT).unwrap();
        udp.set_hop_limit(Some(1));
        let udp = sockets.add(udp);
        singleton!(: Network = Network { ethernet, interface, sockets, tcp, udp }).unwrap()
    }

    /// Moves packets, and says whether that may have changed a socket.
    pub fn poll(&mut self, now: Instant) -> bool {
        self.interface.poll(time(now), &mut self.ethernet, &mut self.sockets) != PollResult::None
    }

    pub fn receive_datagrams(&mut self, mut handle: impl FnMut(SocketAddr, &[u8])) {
        while let Ok((datagram, from)) = self.sockets.get_mut::<udp::Socket>(self.udp).recv() {
            handle(SocketAddr::new(from.endpoint.addr.into(), from.endpoint.port), datagram);
        }
    }

    pub fn multicast(&mut self, now: Instant, to: SocketAddr, datagram: &[u8]) {
        // Announcements are repeated, so one that finds no room is not missed.
        _ = self.sockets.get_mut::<udp::Socket>(self.udp).send_slice(datagram, to);
        self.poll(now);
    }

    /// A dial that cannot start leaves the socket closed, which `receive` reports.
    pub fn dial(&mut self, now: Instant, index: usize, address: SocketAddr) {
        self.abort(now, index);
        let port = u16::from_ne_bytes(board::random()) | 0xc000;
        _ = self.sockets.get_mut::<tcp::Socket>(self.tcp[index]).connect(self.interface.context(), address, port);
    }

    pub fn close_and_listen(&mut self, now: Instant, index: usize) {
        self.abort(now, index);
        self.tcp(index).listen(PORT).unwrap();
    }

    /// The far end, once the socket is connected.
    pub fn remote(&mut self, index: usize) -> Option<SocketAddr> {
        let socket = self.tcp(index);
        let remote = socket.remote_endpoint().filter(|_| socket.may_send())?;
        socket.set_timeout(None);
        Some(SocketAddr::new(remote.addr.into(), remote.port))
    }

    /// How many bytes have come. `None` means that the connection has ended.
    pub fn receive(&mut self, index: usize, buffer: &mut [u8]) -> Option<usize> {
        match self.tcp(index).state() {
            tcp::State::Listen | tcp::State::SynSent | tcp::State::SynReceived => Some(0),
            _ => self.tcp(index).recv_slice(buffer).ok(),
        }
    }

    pub fn room(&mut self, index: usize) -> usize {
        WINDOW - self.tcp(index).send_queue()
    }

    /// Bytes for a connection that has ended are dropped, and `receive` reports the end.
    pub fn send(&mut self, index: usize, bytes: &[u8]) {
        _ = self.tcp(index).send_slice(bytes);
    }

    /// Sends what waits and then a reset, since an orderly close would hold the socket for seconds.
    fn abort(&mut self, now: Instant, index: usize) {
        self.poll(now);
        self.tcp(index).abort();
        self.poll(now);
        self.tcp(index).set_nagle_enabled(false);
        self.tcp(index).set_ack_delay(None);
        // Until it is connected. From then on, the member keeps the deadlines.
        self.tcp(index).set_timeout(Some(Duration::from_secs(3)));
    }

    fn tcp(&mut self, index: usize) -> &mut tcp::Socket<'static> {
        self.sockets.get_mut(self.tcp[index])
    }
}

fn time(now: Instant) -> smoltcp::time::Instant {
    smoltcp::time::Instant::from_micros(now.as_micros() as i64)
}
