//! Takes the place of the network when the firmware's size is measured without a TCP stack. The
//! compiler cannot see through any of it, so it keeps all of the member's code.

use core::hint::black_box;
use core::net::{Ipv4Addr, SocketAddr};

use lanfirst_core::Instant;

pub struct Network;

impl Network {
    pub fn take(_: Ipv4Addr) -> &'static mut Self {
        cortex_m::singleton!(: Network = Network).unwrap()
    }

    pub fn poll(&mut self, _: Instant) -> bool {
        black_box(false)
    }

    pub fn receive_datagrams(&mut self, mut handle: impl FnMut(SocketAddr, &[u8])) {
        black_box(None).into_iter().for_each(|(from, datagram)| handle(from, datagram));
    }

    pub fn multicast(&mut self, _: Instant, to: SocketAddr, datagram: &[u8]) {
        black_box((to, datagram));
    }

    pub fn dial(&mut self, _: Instant, index: usize, address: SocketAddr) {
        black_box((index, address));
    }

    pub fn close_and_listen(&mut self, _: Instant, index: usize) {
        black_box(index);
    }

    pub fn remote(&mut self, _: usize) -> Option<SocketAddr> {
        black_box(None)
    }

    pub fn receive(&mut self, _: usize, buffer: &mut [u8]) -> Option<usize> {
        black_box(buffer);
        black_box(None)
    }

    pub fn room(&mut self, _: usize) -> usize {
        black_box(0)
    }

    pub fn send(&mut self, _: usize, bytes: &[u8]) {
        black_box(bytes);
    }
}
