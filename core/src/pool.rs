//! Decides which dialled sockets exist. It opens none itself.
//!
//! - A peer has at most one socket, which all operations share through [`Lease`]s.
//! - Sockets are as many as there are slots. `reserved` of them are never all taken by RPCs, nor
//!   by downloads, so neither can starve the other.
//! - A socket without a lease is idle. It stays for reuse, and the longest idle makes room first.
//! - A dial has a deadline, a lease can be returned at any moment, and a socket that is returned
//!   as unhealthy closes.
//!
//! ```
//! use core::time::Duration;
//! use lanfirst_core::Instant;
//! use lanfirst_core::pool::{Pool, Purpose, Slot};
//!
//! let mut pool = Pool::new([const { Slot::EMPTY }; 16], 4, Duration::from_secs(3));
//! let first = pool.acquire(Instant::ZERO, "printer", Purpose::Rpc).unwrap();
//! assert!(first.must_dial);
//! pool.handle_connected(&"printer");
//! pool.release(Instant::ZERO, first.lease, true);
//! assert!(!pool.acquire(Instant::ZERO, "printer", Purpose::Download).unwrap().must_dial);
//! ```

use core::time::Duration;

use crate::Instant;

/// What a socket is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// Discovery and Kademlia.
    Rpc,
    /// Taking pieces.
    Download,
}

/// The right to use a socket, until it is [released](Pool::release).
#[derive(Debug, PartialEq, Eq)]
#[must_use]
pub struct Lease {
    serial: u64,
    purpose: Purpose,
}

/// A lease, and what the caller must do to honour it.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grant<P> {
    /// The lease.
    pub lease: Lease,
    /// Close this peer's idle socket first.
    pub evicted: Option<P>,
    /// Dial the peer. Otherwise its socket exists, or is being dialled.
    pub must_dial: bool,
}

/// Room for one socket.
#[derive(Clone, Debug)]
pub struct Slot<P>(Option<Socket<P>>);

impl<P> Slot<P> {
    /// An unused slot.
    pub const EMPTY: Self = Self(None);
}

#[derive(Clone, Debug)]
struct Socket<P> {
    peer: P,
    /// Tells a lease on this socket from one on an earlier socket to the same peer.
    serial: u64,
    dial_deadline: Option<Instant>,
    leases: [u32; 2],
    used: Instant,
}

/// A pool of sockets to peers named by `P`, over the caller's slots.
#[derive(Clone, Debug)]
pub struct Pool<P, S> {
    slots: S,
    reserved: usize,
    dial_timeout: Duration,
    next_serial: u64,
    peer: core::marker::PhantomData<P>,
}

impl<P: Copy + Eq, S: AsRef<[Slot<P>]> + AsMut<[Slot<P>]>> Pool<P, S> {
    /// An empty pool.
    pub fn new(mut slots: S, reserved: usize, dial_timeout: Duration) -> Self {
        slots.as_mut().fill(Slot::EMPTY);
        Self { slots, reserved, dial_timeout, next_serial: 0, peer: core::marker::PhantomData }
    }

    /// Leases the socket to `peer`. `None` means: try again after a release, holding nothing.
    pub fn acquire(&mut self, now: Instant, peer: P, purpose: Purpose) -> Option<Grant<P>> {
        let serving = |socket: &&Socket<P>| socket.leases[purpose as usize] > 0;
        let quota = self.slots.as_ref().len().saturating_sub(self.reserved).max(1);
        if self.sockets().filter(serving).filter(|socket| socket.peer != peer).count() >= quota {
            return None;
        }
        let (mut evicted, must_dial) = (None, self.sockets().all(|socket| socket.peer != peer));
        if must_dial {
            let slots = self.slots.as_mut().iter_mut();
            let unleased = slots.filter(|slot| slot.0.as_ref().is_none_or(|socket| socket.leases == [0, 0]));
            let slot = unleased.min_by_key(|slot| slot.0.as_ref().map(|socket| (socket.used, socket.serial)))?;
            self.next_serial += 1;
            let dial_deadline = Some(now + self.dial_timeout);
            let socket = Socket { peer, serial: self.next_serial, dial_deadline, leases: [0, 0], used: now };
            evicted = slot.0.replace(socket).map(|old| old.peer);
        }
        let socket = self.find(|socket| socket.peer == peer)?.as_mut()?;
        socket.leases[purpose as usize] += 1;
        socket.used = now;
        Some(Grant { lease: Lease { serial: socket.serial, purpose }, evicted, must_dial })
    }

    /// Ends or cancels an operation. If the socket is not `healthy`, it returns the peer to close.
    pub fn release(&mut self, now: Instant, lease: Lease, healthy: bool) -> Option<P> {
        let slot = self.find(|socket| socket.serial == lease.serial)?;
        let socket = slot.as_mut()?;
        socket.leases[lease.purpose as usize] = socket.leases[lease.purpose as usize].saturating_sub(1);
        socket.used = now;
        slot.take_if(|_| !healthy).map(|socket| socket.peer)
    }

    /// The dial to `peer` has succeeded.
    pub fn handle_connected(&mut self, peer: &P) {
        if let Some(Some(socket)) = self.find(|socket| socket.peer == *peer) {
            socket.dial_deadline = None;
        }
    }

    /// The far end is using the socket, which makes it the last to be evicted.
    pub fn handle_activity(&mut self, now: Instant, peer: &P) {
        if let Some(Some(socket)) = self.find(|socket| socket.peer == *peer) {
            socket.used = now;
        }
    }

    /// The socket to `peer` is gone. Its leases are void, and releasing them does nothing.
    pub fn handle_closed(&mut self, peer: &P) {
        self.find(|socket| socket.peer == *peer).map(Option::take);
    }

    /// Gives up one dial whose deadline has come, and returns the peer to close.
    pub fn poll_expired(&mut self, now: Instant) -> Option<P> {
        Some(self.find(|socket| socket.dial_deadline.is_some_and(|at| at <= now))?.take()?.peer)
    }

    /// After an interface has come or gone: gives up one socket that is `stale`, and returns the
    /// peer to close.
    pub fn poll_rebuild(&mut self, stale: impl Fn(&P) -> bool) -> Option<P> {
        Some(self.find(|socket| stale(&socket.peer))?.take()?.peer)
    }

    /// The earliest deadline of a dial.
    pub fn poll_timeout(&self) -> Option<Instant> {
        self.sockets().filter_map(|socket| socket.dial_deadline).min()
    }

    /// The peers that have a socket.
    pub fn peers(&self) -> impl Iterator<Item = P> {
        self.sockets().map(|socket| socket.peer)
    }

    fn sockets(&self) -> impl Iterator<Item = &Socket<P>> {
        self.slots.as_ref().iter().filter_map(|slot| slot.0.as_ref())
    }

    fn find(&mut self, wanted: impl Fn(&Socket<P>) -> bool) -> Option<&mut Option<Socket<P>>> {
        self.slots.as_mut().iter_mut().map(|slot| &mut slot.0).find(|slot| slot.as_ref().is_some_and(&wanted))
    }
}
