use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lanfirst_core::Instant;
use lanfirst_core::pool::{Lease, Pool, Purpose, Slot};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const DIAL_TIMEOUT: Duration = Duration::from_millis(40);

#[derive(Clone, Debug)]
enum Step {
    Acquire(Purpose),
    Release { lease: Index, healthy: bool },
    Connected,
    Activity,
    Closed,
    Expire,
    Rebuild,
}

fn steps() -> impl Strategy<Value = Step> {
    let releases = (any::<Index>(), proptest::bool::weighted(0.9));
    prop_oneof![
        24 => select(vec![Purpose::Rpc, Purpose::Rpc, Purpose::Download]).prop_map(Step::Acquire),
        20 => releases.prop_map(|(lease, healthy)| Step::Release { lease, healthy }),
        16 => select(vec![Step::Connected, Step::Connected, Step::Activity]),
        3 => select(vec![Step::Closed, Step::Closed, Step::Expire, Step::Expire, Step::Rebuild]),
    ]
}

/// What a driver holds that does just what the pool says. Each step takes a millisecond.
#[derive(Default)]
struct Driver {
    sockets: BTreeMap<u8, Socket>,
    /// A lease loses its peer when the socket closes.
    leases: Vec<(Lease, Option<u8>, Purpose)>,
}

struct Socket {
    used: Instant,
    dial_deadline: Option<Instant>,
}

impl Driver {
    fn busy(&self, wanted: impl Fn(Purpose) -> bool) -> BTreeSet<u8> {
        self.leases.iter().filter(|lease| wanted(lease.2)).filter_map(|lease| lease.1).collect()
    }

    fn longest_idle(&self) -> Option<u8> {
        let busy = self.busy(|_| true);
        self.sockets.keys().copied().filter(|peer| !busy.contains(peer)).min_by_key(|peer| self.sockets[peer].used)
    }

    fn touch(&mut self, now: Instant, peer: u8) {
        self.sockets.entry(peer).and_modify(|socket| socket.used = now);
    }

    fn close(&mut self, peer: u8) {
        self.sockets.remove(&peer);
        self.leases.iter_mut().for_each(|lease| lease.1 = lease.1.filter(|&other| other != peer));
    }

    /// Closes what `poll` names, which must be exactly the sockets that are `due`.
    fn close_all(&mut self, poll: impl FnMut() -> Option<u8>, due: impl Fn(u8, &Socket) -> bool) {
        let mut closed: Vec<_> = std::iter::from_fn(poll).take(100).collect();
        closed.sort_unstable();
        let expected = self.sockets.iter().filter(|(peer, socket)| due(**peer, socket));
        assert_eq!(closed, expected.map(|(peer, _)| *peer).collect::<Vec<_>>());
        closed.into_iter().for_each(|peer| self.close(peer));
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_pool_follows_the_model(
        (slots, reserved) in select(vec![(16, 4), (16, 4), (4, 1), (2, 0)]),
        steps in vec((any::<u8>(), steps()), 0..500),
    ) {
        let mut pool = Pool::new(vec![Slot::EMPTY; slots], reserved, DIAL_TIMEOUT);
        let mut driver = Driver::default();
        for (now, (peer, step)) in (0..).map(Instant::from_millis).zip(steps) {
            let peer = peer % (2 * slots as u8);
            match step {
                Step::Acquire(purpose) => {
                    let others = driver.busy(|other| other == purpose).iter().filter(|&&other| other != peer).count();
                    let must_dial = !driver.sockets.contains_key(&peer);
                    let must_evict = must_dial && driver.sockets.len() == slots;
                    let evicted = driver.longest_idle().filter(|_| must_evict);
                    let is_granted = others < slots - reserved && must_evict == evicted.is_some();
                    let grant = pool.acquire(now, peer, purpose);
                    prop_assert_eq!(grant.is_some(), is_granted);
                    prop_assert!(grant.is_some() || others >= reserved, "{purpose:?} is starved");
                    if let Some(grant) = grant {
                        prop_assert_eq!((grant.must_dial, grant.evicted), (must_dial, evicted));
                        evicted.into_iter().for_each(|peer| driver.close(peer));
                        let dialled = Socket { used: now, dial_deadline: Some(now + DIAL_TIMEOUT) };
                        driver.sockets.entry(peer).or_insert(dialled).used = now;
                        driver.leases.push((grant.lease, Some(peer), purpose));
                    }
                }
                Step::Release { .. } if driver.leases.is_empty() => {}
                Step::Release { lease, healthy } => {
                    let (lease, peer, _) = driver.leases.remove(lease.index(driver.leases.len()));
                    prop_assert_eq!(pool.release(now, lease, healthy), peer.filter(|_| !healthy));
                    peer.into_iter().for_each(|peer| if healthy { driver.touch(now, peer) } else { driver.close(peer) });
                }
                Step::Connected => {
                    pool.handle_connected(&peer);
                    driver.sockets.entry(peer).and_modify(|socket| socket.dial_deadline = None);
                }
                Step::Activity => {
                    pool.handle_activity(now, &peer);
                    driver.touch(now, peer);
                }
                Step::Closed => {
                    pool.handle_closed(&peer);
                    driver.close(peer);
                }
                Step::Expire => driver.close_all(
                    || pool.poll_expired(now),
                    |_, socket| socket.dial_deadline.is_some_and(|deadline| deadline <= now),
                ),
                Step::Rebuild => {
                    let is_stale = |other: &u8| other % 3 == peer % 3;
                    driver.close_all(|| pool.poll_rebuild(is_stale), |peer, _| is_stale(&peer));
                }
            }
            let mut peers: Vec<_> = pool.peers().collect();
            peers.sort_unstable();
            prop_assert!(peers.iter().eq(driver.sockets.keys()) && peers.len() <= slots);
            prop_assert!(driver.busy(|purpose| purpose == Purpose::Rpc).len() <= slots - reserved);
            prop_assert_eq!(pool.poll_timeout(), driver.sockets.values().filter_map(|socket| socket.dial_deadline).min());
        }
    }
}
