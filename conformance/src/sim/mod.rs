//! A deterministic simulator: real [`Node`]s, with their handshakes and records, on a pretend LAN
//! under a virtual clock. Equal seeds and calls give equal traces.
//!
//! It checks its invariants after every step, and panics when one breaks.
//!
//! ```
//! use std::time::Duration;
//! use lanfirst_conformance::sim::{File, World};
//!
//! let mut world = World::new(1);
//! let (holder, fetcher) = (world.add_member(), world.add_member());
//! let file = File::random(7, 300_000, 65_536);
//! world.share(holder, &file);
//! let download = world.fetch_link(fetcher, &file);
//! assert!(world.run_until(Duration::from_secs(1), |world| world.is_complete(download)));
//! assert_eq!(world.progress(download).lan_bytes, 300_000);
//! ```

mod device;
mod driver;
mod files;
mod flash;
mod fleet;
mod net;
mod objects;
mod origin;
mod scenario;
mod transfers;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use lanfirst_core::link::{Aead, Identity};
use lanfirst_core::node::{Config, ConnId, Event, Interface, Node, TransferId};
use lanfirst_core::{GroupKeys, Id, Instant};

pub use self::device::{Device, SimMember};
pub use self::files::File;
pub use self::flash::Flash;
pub use self::fleet::{Fleet, Update};
pub use self::net::{Filter, Socket};
pub use self::objects::Objects;
pub use self::origin::Origin;
pub use self::scenario::{Faults, Scenario};
pub use self::transfers::Transfer;

/// The secret of the group that [`World::add_member`] joins.
pub const OFFICE: [u8; 32] = [7; 32];

/// A machine, which keeps its key and its disk across restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostId(usize);

/// A machine's place on the network and its habits. Change them with [`World::configure`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Host {
    /// The secret key of its node.
    pub key: [u8; 32],
    /// The configuration of its next node.
    pub config: Config,
    /// Its addresses, each with the number of its network.
    pub interfaces: Vec<(Interface, u32)>,
    /// Only hosts on the same island reach each other. Connections wait for a way.
    pub island: u32,
    /// Bytes a second that it can send.
    pub uplink: u64,
    /// Whether multicast reaches it.
    pub hears_multicast: bool,
    /// Whether its firewall lets dials in.
    pub accepts_dials: bool,
    /// What happens to its connections, in or out, that are not TLS.
    pub filter: Option<Filter>,
    /// Whether it damages every block that it serves.
    pub lies: bool,
}

struct Machine {
    host: Host,
    node: Option<Node>,
    /// Counts its starts and ends, so that work for an earlier node is dropped.
    run: u32,
    conns: BTreeMap<ConnId, Socket>,
    stores: BTreeMap<TransferId, files::Store>,
    events: Vec<(Instant, Event)>,
    /// Where those of the present node begin.
    first_event: usize,
    timer: Option<Instant>,
    /// How often the timer has fired at one instant.
    spins: (Instant, u32),
    uplink_free: Instant,
    /// Bytes from peers that wait for the disk.
    unwritten: usize,
}

type Task = Box<dyn FnOnce(&mut World)>;

/// The network, the origin, the clock and every machine.
pub struct World {
    /// What goes wrong from now on.
    pub faults: Faults,
    /// The one origin server.
    pub origin: Origin,
    /// Small objects, which are asked for by inquiries.
    pub objects: Objects,
    now: Instant,
    rng: fastrand::Rng,
    agenda: BTreeMap<(Instant, u64), Task>,
    serial: u64,
    machines: Vec<Machine>,
    net: net::Net,
    /// What has been shared under each content ID, truly or not.
    shared: Vec<(Id, [u8; 32])>,
    trace: u64,
    ciphers: bool,
    buffer: Vec<u8>,
}

impl World {
    /// An empty world without faults.
    pub fn new(seed: u64) -> Self {
        Self {
            faults: Faults::default(),
            origin: Origin::default(),
            objects: Objects::default(),
            now: Instant::ZERO,
            rng: fastrand::Rng::with_seed(seed),
            agenda: BTreeMap::new(),
            serial: 0,
            machines: Vec::new(),
            net: net::Net::default(),
            shared: Vec::new(),
            trace: 0,
            ciphers: true,
            buffer: Vec::new(),
        }
    }

    /// Leaves records unencrypted, which makes runs that move gigabytes quick. Handshakes stay real.
    pub fn without_record_ciphers(self) -> Self {
        Self { ciphers: false, ..self }
    }

    /// A machine with a gigabit link to network 0, and no node yet.
    pub fn add_host(&mut self) -> HostId {
        let id = HostId(self.machines.len());
        let address = IpAddr::from(Ipv4Addr::from_bits(0x0a00_0001 + id.0 as u32));
        let mut config = Config::default();
        if !self.ciphers {
            config.aes = Some(|_| Box::new(Clear));
        }
        let host = Host {
            key: std::array::from_fn(|_| self.rng.u8(..)),
            config,
            interfaces: vec![(Interface { index: 2, address }, 0)],
            island: 0,
            uplink: 125_000_000,
            hears_multicast: true,
            accepts_dials: true,
            filter: None,
            lies: false,
        };
        self.net.register(id, &host);
        self.machines.push(Machine {
            host,
            node: None,
            run: 0,
            conns: BTreeMap::new(),
            stores: BTreeMap::new(),
            events: Vec::new(),
            first_event: 0,
            timer: None,
            spins: (Instant::ZERO, 0),
            uplink_free: Instant::ZERO,
            unwritten: 0,
        });
        id
    }

    /// A machine whose node is running, in the group [`OFFICE`].
    pub fn add_member(&mut self) -> HostId {
        self.add_member_with(|_| {})
    }

    /// The same, with changes made before its node starts.
    pub fn add_member_with(&mut self, change: impl FnOnce(&mut Host)) -> HostId {
        let host = self.add_host();
        self.configure(host, change);
        self.start(host);
        self.join(host, OFFICE);
        host
    }

    /// Changes a machine. A running node is told of its new addresses.
    pub fn configure(&mut self, host: HostId, change: impl FnOnce(&mut Host)) {
        change(&mut self.machines[host.0].host);
        self.net.register(host, &self.machines[host.0].host);
        let interfaces: Vec<_> = self.host(host).interfaces.iter().map(|(interface, _)| *interface).collect();
        self.with(host, |node, now| node.set_interfaces(now, &interfaces));
        self.wake_sockets_of(host);
    }

    /// Starts a new node on a machine, killing any that runs there.
    pub fn start(&mut self, host: HostId) {
        self.kill(host);
        let seed = std::array::from_fn(|_| self.rng.u8(..));
        let machine = &mut self.machines[host.0];
        machine.first_event = machine.events.len();
        machine.node = Some(Node::new(self.now, Identity::new(machine.host.key), machine.host.config.clone(), seed));
        self.configure(host, |_| {});
    }

    /// Ends a node without a word. Its system closes its sockets.
    pub fn kill(&mut self, host: HostId) {
        let machine = &mut self.machines[host.0];
        (machine.node, machine.timer, machine.unwritten) = (None, None, 0);
        machine.run += 1;
        for socket in std::mem::take(&mut machine.conns).into_values() {
            self.close(socket);
        }
    }

    /// Pulls a machine's cable and then kills its node, so that nobody is told.
    pub fn vanish(&mut self, host: HostId) {
        self.configure(host, |it| it.island = u32::MAX - host.0 as u32);
        self.kill(host);
    }

    /// Has a running node join a group, and gives the group's fingerprint.
    pub fn join(&mut self, host: HostId, secret: [u8; 32]) -> Id {
        let joined = self.with(host, |node, now| node.join(now, GroupKeys::new(&secret)));
        joined.and_then(Result::ok).expect("the node runs, and has room for a group")
    }

    /// Calls a machine's node, if one runs, and then does what that asks.
    pub fn with<T>(&mut self, host: HostId, call: impl FnOnce(&mut Node, Instant) -> T) -> Option<T> {
        let result = call(self.machines[host.0].node.as_mut()?, self.now);
        self.drive(host);
        Some(result)
    }

    /// Lets time pass.
    pub fn run_for(&mut self, span: Duration) {
        self.run_until(span, |_| false);
    }

    /// Lets time pass until `is_done`, which is asked at most once a virtual millisecond, or for at
    /// most `limit`. Says whether it is done.
    pub fn run_until(&mut self, limit: Duration, is_done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + limit;
        while !is_done(self) {
            let Some(&(next, _)) = self.agenda.keys().next().filter(|(at, _)| *at <= end) else {
                self.now = end;
                return false;
            };
            let pause_at = end.min(next + Duration::from_millis(1));
            while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= pause_at) {
                let ((at, _), task) = entry.remove_entry();
                self.now = at;
                task(self);
            }
        }
        true
    }

    /// The virtual time.
    pub fn now(&self) -> Instant {
        self.now
    }

    /// A machine's settings.
    pub fn host(&self, host: HostId) -> &Host {
        &self.machines[host.0].host
    }

    /// A machine's node, if one runs.
    pub fn node(&self, host: HostId) -> Option<&Node> {
        self.machines[host.0].node.as_ref()
    }

    /// The events of a machine's nodes, without `Accepted`, `PeerFound` and `PeerLost` once there
    /// are a thousand.
    pub fn events(&self, host: HostId) -> impl Iterator<Item = &Event> {
        self.machines[host.0].events.iter().map(|(_, event)| event)
    }

    /// A digest of every byte that has been sent, and of when.
    pub fn trace(&self) -> u64 {
        self.trace
    }

    fn later(&mut self, delay: Duration, task: impl FnOnce(&mut Self) + 'static) {
        self.serial += 1;
        self.agenda.insert((self.now + delay, self.serial), Box::new(task));
    }

    /// Dropped if the machine's node has ended by then.
    fn later_on(&mut self, host: HostId, delay: Duration, task: impl FnOnce(&mut Self) + 'static) {
        let run = self.machines[host.0].run;
        self.later(delay, move |world| {
            if world.machines[host.0].run == run {
                task(world);
            }
        });
    }

    fn up_to(&mut self, millis: u32) -> Duration {
        Duration::from_micros(self.rng.u64(..=u64::from(millis) * 1000))
    }

    fn chance(&mut self, percent: u8) -> bool {
        percent > 0 && self.rng.u8(..100) < percent
    }

    /// A long message counts by its ends, which include its tag.
    fn note(&mut self, bytes: &[u8]) {
        let ends = bytes.iter().take(32).chain(bytes.iter().rev().take(32)).map(|byte| u64::from(*byte));
        for value in [self.now.as_micros(), bytes.len() as u64].into_iter().chain(ends) {
            self.trace = (self.trace ^ value).wrapping_mul(0x0100_0000_01b3);
        }
    }
}

/// A cipher that does nothing, for runs that are not about ciphers.
pub(crate) struct Clear;

impl Aead for Clear {
    fn seal(&self, _: &[u8; 12], _: &[u8], _: &mut [u8]) -> [u8; 16] {
        [0; 16]
    }

    fn open(&self, _: &[u8; 12], _: &[u8], _: &mut [u8], _: &[u8; 16]) -> bool {
        true
    }

    fn set_key(&mut self, _: &[u8; 32]) {}
}
