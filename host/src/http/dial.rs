//! From a host to a TCP connection, racing its addresses as RFC 8305 does.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::task::Poll;
use std::time::Duration;

use async_io::{Async, Timer};
use futures_lite::{FutureExt, future};
use lanfirst_core::origin::Url;
use url::Host;

use super::clock::within;
use crate::workers::Workers;

/// The head start that each address has over the next.
const STAGGER: Duration = Duration::from_millis(200);
/// How long one address is given, which leaves room for three lost SYN packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ATTEMPTS: usize = 16;

/// The addresses of the URL's host, in the system's order of preference.
pub(super) async fn resolve(url: &Url, workers: &Workers) -> io::Result<Vec<IpAddr>> {
    match url.host() {
        Some(Host::Ipv4(address)) => Ok(vec![address.into()]),
        Some(Host::Ipv6(address)) => Ok(vec![address.into()]),
        name => {
            let name = name.map(|name| name.to_string()).unwrap_or_default();
            let found = workers.look_up(move || (name, 0).to_socket_addrs()).await?;
            Ok(found.map(|address| address.ip()).collect())
        }
    }
}

/// Tries the next address whenever one fails or is slow, and takes the first to answer.
pub(super) async fn connect(addresses: &[IpAddr], port: u16) -> io::Result<Async<TcpStream>> {
    let mut waiting = interleaved(addresses).into_iter().take(MAX_ATTEMPTS);
    let (mut attempts, mut failure) = (Vec::new(), io::Error::from(ErrorKind::AddrNotAvailable));
    loop {
        let mut stagger = Timer::never();
        if let Some(address) = waiting.next() {
            attempts.push(within(CONNECT_TIMEOUT, Async::<TcpStream>::connect(SocketAddr::new(address, port))).boxed());
            stagger.set_after(STAGGER);
        } else if attempts.is_empty() {
            return Err(failure);
        }
        let ended = future::poll_fn(|context| {
            for (index, attempt) in attempts.iter_mut().enumerate() {
                if let Poll::Ready(result) = attempt.poll(context) {
                    return Poll::Ready(Some((index, result)));
                }
            }
            stagger.poll(context).map(|_| None)
        });
        match ended.await {
            Some((_, Ok(stream))) => return stream.get_ref().set_nodelay(true).map(|()| stream),
            Some((index, Err(error))) => {
                drop(attempts.swap_remove(index));
                failure = error;
            }
            None => {}
        }
    }
}

/// Alternates the families, so that a broken one delays the other only once.
fn interleaved(addresses: &[IpAddr]) -> Vec<IpAddr> {
    let mut counts = [0, 0];
    let mut ranked = Vec::new();
    for &address in addresses {
        let count = &mut counts[usize::from(address.is_ipv4() != addresses[0].is_ipv4())];
        ranked.push((*count, address));
        *count += 1;
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}
