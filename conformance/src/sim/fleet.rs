//! A fleet update drawn from a seed: devices take an image from one whole node and from each other,
//! first under faults and then in calm, in which all must finish.

use std::time::Duration;

use lanfirst_core::Instant;
use lanfirst_core::link::Identity;
use lanfirst_core::member::Event;

use super::device::Device;
use super::files::File;
use super::flash::Flash;
use super::{Faults, HostId, OFFICE, World};

/// For everything to finish once the faults have stopped.
const CALM: Duration = Duration::from_secs(6 * 60);

/// Everything about one update. Start from one of the constructors, and set fields.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fleet {
    /// What the keys, the image and the mishaps are drawn from.
    pub seed: u64,
    /// What goes wrong all the time, until the last mishap.
    pub faults: Faults,
    /// How many devices there are.
    pub devices: usize,
    /// How many of them lose power, each from one to three times.
    pub resets: usize,
    /// How many of them damage every block that they serve.
    pub liars: usize,
    /// How many whole nodes fetch the image beside them.
    pub nodes: usize,
    /// How many times a device loses a connection, or is cut off for a while.
    pub breaks: usize,
    /// The devices are switched on within so many milliseconds.
    pub start_ms: u32,
    /// The mishaps come within so many milliseconds.
    pub mishaps_ms: u32,
    /// The image's length.
    pub length: usize,
    /// Its piece length: a multiple of `sector`.
    pub piece_length: u32,
    /// The size of the devices' sectors.
    pub sector: u32,
}

/// How an update went.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// How many copies of the image the seed has sent.
    pub copies: f64,
    /// When the last download ended.
    pub took: Duration,
    /// The run's [trace](World::trace).
    pub trace: u64,
}

#[derive(Clone, Copy)]
enum Step {
    SwitchOn,
    CutPower,
    BreakConnection,
    MoveToIsland(u32),
}

impl Fleet {
    /// Fifty devices that start within a second and take 8 MiB, with no faults.
    pub fn calm(seed: u64) -> Self {
        Self {
            seed,
            faults: Faults::default(),
            devices: 50,
            resets: 0,
            liars: 0,
            nodes: 0,
            breaks: 0,
            start_ms: 1000,
            mishaps_ms: 20_000,
            length: 8 << 20,
            piece_length: 64 << 10,
            sector: 4096,
        }
    }

    /// The same, but a third of them lose power at random moments of the update.
    pub fn with_resets(seed: u64) -> Self {
        Self { resets: 17, ..Self::calm(seed) }
    }

    /// A few devices and whole nodes, with every kind of fault.
    pub fn mixed(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (devices, sector) = (rng.usize(1..=10), [250, 1024, 4096][rng.usize(..3)]);
        Self {
            seed,
            faults: Faults::draw(&mut rng),
            devices,
            resets: rng.usize(..=devices),
            liars: rng.usize(..=devices / 4),
            nodes: rng.usize(..3),
            breaks: rng.usize(..8),
            start_ms: rng.u32(..4000),
            mishaps_ms: rng.u32(..8000),
            length: rng.usize(..1 << 20),
            piece_length: sector * [4, 16, 160][rng.usize(..3)],
            sector,
        }
    }

    /// Plays the update.
    ///
    /// # Panics
    ///
    /// If an invariant breaks, or a download does not end with the right bytes.
    pub fn run(&self) -> Update {
        let mut world = World::new(self.seed).without_record_ciphers();
        let file = File::random(self.seed, self.length, self.piece_length);
        world.faults = self.faults;
        let seed = world.add_member();
        let share = world.share(seed, &file);
        let nodes: Vec<HostId> = (0..self.nodes).map(|_| world.add_member()).collect();
        let mut downloads: Vec<_> = nodes.iter().map(|&node| world.fetch_link(node, &file)).collect();
        let add = |place| Device::new(&mut world, Flash::blank(&file, self.sector), |it| it.lies = place < self.liars);
        let devices: Vec<Device> = (0..self.devices).map(add).collect();

        for (millis, place, step) in self.steps() {
            world.run_for(Instant::from_millis(millis.into()) - world.now());
            match step {
                Step::SwitchOn => devices[place].switch_on(&mut world),
                Step::CutPower => devices[place].cut_power(&mut world),
                Step::BreakConnection => devices[place].reset_a_connection(&mut world),
                Step::MoveToIsland(island) => world.configure(devices[place].host(), |host| host.island = island),
            }
        }
        world.faults = Faults::default();
        // A node gives up after a while with no source, and must then finish when it is run again.
        world.run_until(CALM, |world| downloads.iter().all(|it| world.outcome(*it).is_some()));
        for download in &mut downloads {
            if !world.is_complete(*download) {
                world.start(download.host);
                world.join(download.host, OFFICE);
                *download = world.fetch_link(download.host, &file);
            }
        }
        world.run_until(CALM, |world| {
            devices.iter().all(Device::is_updated) && downloads.iter().all(|it| world.is_complete(*it))
        });
        let liars: Vec<_> =
            devices[..self.liars].iter().map(|it| Identity::new(world.host(it.host()).key).id()).collect();
        for device in &devices {
            let (host, progress) = (device.host(), device.member().and_then(|member| member.progress()));
            assert!(device.is_updated(), "{host:?} hangs at {progress:?}");
            assert!(device.flash().is_right(), "{host:?} has wrong bytes");
            let is_unfair = |event: &Event| matches!(event, Event::Banned { peer, .. } if !liars.contains(peer));
            assert!(!device.events().iter().any(is_unfair), "{host:?} bans an honest member");
        }
        for &download in &downloads {
            assert!(world.is_complete(download), "{download:?} ends as {:?}", world.outcome(download));
        }
        let copies = world.progress(share).uploaded_bytes as f64 / self.length.max(1) as f64;
        Update { copies, took: world.now() - Instant::ZERO, trace: world.trace() }
    }

    /// Each with its time in milliseconds and its device, in order of time.
    fn steps(&self) -> Vec<(u32, usize, Step)> {
        let mut rng = fastrand::Rng::with_seed(!self.seed);
        let mut steps: Vec<_> = (0..self.devices).map(|it| (rng.u32(..=self.start_ms), it, Step::SwitchOn)).collect();
        for device in rng.choose_multiple(0..self.devices, self.resets) {
            for _ in 0..rng.usize(1..=3) {
                let at = rng.u32(..=self.mishaps_ms);
                steps.extend([(at, device, Step::CutPower), (at + rng.u32(..1000), device, Step::SwitchOn)]);
            }
        }
        for _ in 0..self.breaks {
            let (at, device) = (rng.u32(..=self.mishaps_ms), rng.usize(..self.devices));
            match rng.bool() {
                true => steps.push((at, device, Step::BreakConnection)),
                false => steps.extend([
                    (at, device, Step::MoveToIsland(1)),
                    (at + rng.u32(..8000), device, Step::MoveToIsland(0)),
                ]),
            }
        }
        steps.sort_by_key(|(at, ..)| *at);
        steps
    }
}
