//! Runs with faults drawn from a seed: first the faults, then calm, in which everything must finish.

mod shrink;
mod timeline;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use lanfirst_core::node::{Fetch, Wanted};
use lanfirst_core::{Id, Layout};
use serde::{Deserialize, Serialize};

use super::{File, HostId, OFFICE, Origin, Transfer, World};

const FORMAT: u32 = 1;
/// For everything to finish once the faults have stopped, which allows for islands to merge.
const CALM: Duration = Duration::from_secs(6 * 60);

/// What goes wrong all the time. Chances are in percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Faults {
    /// The chance that a datagram is lost.
    pub loss: u8,
    /// The chance that a datagram comes twice.
    pub duplication: u8,
    /// The most extra delay on the network, which reorders datagrams.
    pub jitter_ms: u32,
    /// The longest that a disk takes. Its jobs end in any order.
    pub disk_ms: u32,
    /// The chance that a driver puts off polling.
    pub late_polls: u8,
    /// The chance that a driver passes bytes in parts, or polls with a small buffer.
    pub splits: u8,
}

/// Everything about one run. Saved as JSON, it outlives changes to how seeds are read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scenario {
    version: u32,
    seed: u64,
    faults: Faults,
    kind: Kind,
    length: usize,
    piece_length: u32,
    origin_has_ranges: bool,
    hosts: Vec<Role>,
    /// Each after a pause of so many milliseconds.
    steps: Vec<(u64, Step)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Link,
    Url,
    Sha256,
    /// Every other host gives the URL's SHA-256.
    Mixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Role {
    holds: bool,
    lies: bool,
    uplink: u64,
    upload_slots: usize,
    #[serde(default)]
    asks_before_probe: bool,
    /// The default window is larger than any file here, so only a small one is put to the test.
    #[serde(default)]
    has_small_window: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Step {
    Start(usize),
    Kill(usize),
    Stop(usize),
    Reset(usize),
    /// A partition, or with one host on the island, a stall.
    MoveToIsland(usize, u32),
    OriginUp(bool),
}

impl Faults {
    pub(super) fn draw(rng: &mut fastrand::Rng) -> Self {
        let mut sometimes = |most: u32| if rng.bool() { rng.u32(..=most) } else { 0 };
        Self {
            loss: sometimes(60) as u8,
            duplication: sometimes(50) as u8,
            jitter_ms: sometimes(30),
            disk_ms: sometimes(60),
            late_polls: sometimes(50) as u8,
            splits: sometimes(50) as u8,
        }
    }
}

impl Scenario {
    /// Draws the hosts, the fault rates and the mishaps.
    pub fn from_seed(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let faults = Faults::draw(&mut rng);
        let kind = [Kind::Link, Kind::Link, Kind::Url, Kind::Sha256, Kind::Mixed][rng.usize(..5)];
        let (length, piece_length) = match kind {
            Kind::Link => (rng.usize(..1 << 20), [1000, 16 << 10, 40_000, 256 << 10][rng.usize(..4)]),
            _ => (rng.usize(..7 << 20), Layout::DEFAULT_PIECE_LENGTH),
        };
        let count = rng.usize(2..=7);
        let role = |host| Role {
            holds: (host == 0 && kind == Kind::Link) || rng.u8(..5) == 0,
            lies: host > 0 && rng.u8(..6) == 0,
            uplink: [125_000_000, 125_000_000, 12_500_000, 1_000_000][rng.usize(..4)],
            upload_slots: [16, 16, 1][rng.usize(..3)],
            asks_before_probe: rng.bool(),
            has_small_window: seed.wrapping_add(host as u64).is_multiple_of(4),
        };
        let hosts = (0..count).map(role).collect();
        let mut steps: Vec<_> = (0..count).map(|host| (rng.u64(..3) * rng.u64(..100), Step::Start(host))).collect();
        for _ in 0..rng.usize(..16) {
            let host = rng.usize(..count);
            let step = match rng.u8(..10) {
                0 => Step::Kill(host),
                1 => Step::Stop(host),
                2 | 3 => Step::Start(host),
                4 | 5 => Step::Reset(host),
                6..=8 => Step::MoveToIsland(host, rng.u32(..3)),
                _ => Step::OriginUp(rng.bool()),
            };
            let longest = [20, 200, 3000][rng.usize(..3)];
            steps.push((rng.u64(..longest), step));
        }
        Self {
            version: FORMAT,
            seed,
            faults,
            kind,
            length,
            piece_length,
            origin_has_ranges: rng.u8(..4) > 0,
            hosts,
            steps,
        }
    }

    /// Gives the run's [trace](World::trace), or what went wrong.
    pub fn run(&self) -> Result<u64, String> {
        self.run_in(&mut self.world())
    }

    fn world(&self) -> World {
        World::new(self.seed).without_record_ciphers()
    }

    fn run_in(&self, world: &mut World) -> Result<u64, String> {
        if self.version != FORMAT {
            return Err(format!("the scenario has format {}, and this version reads {FORMAT}", self.version));
        }
        catch_unwind(AssertUnwindSafe(|| self.play(world))).map_err(|panic| match panic.downcast::<String>() {
            Ok(text) => *text,
            Err(panic) => panic.downcast::<&str>().map_or("a panic", |text| *text).into(),
        })
    }

    fn play(&self, world: &mut World) -> u64 {
        let file = File::random(self.seed, self.length, self.piece_length);
        world.faults = self.faults;
        (world.origin.file, world.origin.has_ranges) = (Some(file.clone()), self.origin_has_ranges);
        let hosts: Vec<HostId> = self.hosts.iter().map(|_| world.add_host()).collect();
        for (&host, role) in hosts.iter().zip(&self.hosts) {
            world.configure(host, |it| {
                (it.lies, it.uplink, it.config.upload_slots) = (role.lies, role.uplink, role.upload_slots);
                if role.has_small_window {
                    it.config.limits.window = 128 << 10;
                }
            });
        }
        let mut downloads = vec![None; hosts.len()];
        for &(pause, step) in &self.steps {
            world.run_for(Duration::from_millis(pause));
            match step {
                Step::Start(at) => self.start(world, &file, hosts[at], self.hosts[at], &mut downloads[at]),
                Step::Kill(at) => world.kill(hosts[at]),
                Step::Stop(at) => _ = world.with(hosts[at], |node, now| node.stop(now)),
                Step::Reset(at) => world.reset_a_connection(hosts[at]),
                Step::MoveToIsland(at, island) => world.configure(hosts[at], |host| host.island = island),
                Step::OriginUp(is_up) => world.origin.is_up = is_up,
            }
        }

        (world.faults, world.origin.is_up) = (Faults::default(), true);
        hosts.iter().for_each(|&host| world.configure(host, |it| it.island = 0));
        let has_stopped = |world: &mut World, host| {
            world.with(host, |node, now| node.join(now, lanfirst_core::GroupKeys::new(&OFFICE)).is_err()) != Some(false)
        };
        for (at, &host) in hosts.iter().enumerate() {
            if has_stopped(world, host) {
                self.start(world, &file, host, self.hosts[at], &mut downloads[at]);
            }
        }
        // A download that the faults have worn out may end, and must then finish when it is run again.
        for is_rerun in [false, true] {
            let have_ended = |world: &World| downloads.iter().flatten().all(|it| world.outcome(*it).is_some());
            world.run_until(CALM, have_ended);
            for &download in downloads.iter().flatten() {
                assert!(world.outcome(download).is_some(), "{download:?} hangs at {:?}", world.progress(download));
            }
            for (at, &host) in hosts.iter().enumerate() {
                if let Some(download) = downloads[at].filter(|download| !world.is_complete(*download)) {
                    assert!(!is_rerun, "{host:?} ends in calm as {:?}", world.outcome(download));
                    self.start(world, &file, host, self.hosts[at], &mut downloads[at]);
                }
            }
        }
        assert!(downloads.iter().flatten().all(|it| world.has_stored(*it, &file)), "a download has wrong bytes");
        world.run_for(CALM);
        for (&one, &other) in hosts.iter().flat_map(|one| hosts.iter().map(move |other| (one, other))) {
            assert!(world.connections_between(one, other) <= 1, "{one:?} and {other:?} keep a second link");
        }
        world.trace()
    }

    fn start(&self, world: &mut World, file: &File, host: HostId, role: Role, download: &mut Option<Transfer>) {
        world.start(host);
        let group = world.join(host, OFFICE);
        let (digest, name) = (file.sha256(), Origin::name());
        let kind = if self.kind == Kind::Mixed && host.0.is_multiple_of(2) { Kind::Sha256 } else { self.kind };
        if role.holds {
            let content = match kind {
                Kind::Link => file.torrent().clone(),
                Kind::Url | Kind::Mixed => file.under(Origin::version_id(file)),
                Kind::Sha256 => file.under(Id::of_sha256(&digest)),
            };
            world.share_as(host, file, content, Some(group), None);
            return;
        }
        let mut fetch = Fetch::new(match kind {
            Kind::Link => Wanted::InfoHash(file.torrent().id()),
            Kind::Url | Kind::Mixed => Wanted::Name(name),
            Kind::Sha256 => Wanted::Sha256 { digest, name: Some(name) },
        });
        (fetch.groups, fetch.origin) = (vec![group], self.kind != Kind::Link);
        fetch.ask_before_probe = role.asks_before_probe;
        *download = Some(match *download {
            Some(earlier) => world.resume(earlier, fetch),
            None => world.fetch(host, file, fetch),
        });
    }
}
