//! The origin server, behind a line that all hosts share, and a tracker.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use lanfirst_core::node::{Family, Job, OriginFault, Probe};
use lanfirst_core::{Id, Instant};

use super::{File, HostId, Transfer, World};

const ROUND_TRIP: Duration = Duration::from_millis(20);
const CHUNK: u64 = 64 << 10;

/// The server of the one URL. Its fields may be changed at any time.
#[non_exhaustive]
pub struct Origin {
    /// What it serves; a 404 without one.
    pub file: Option<File>,
    /// What a torrent's further web seeds serve, in the same way. The first is `file`.
    pub mirrors: Vec<Option<File>>,
    /// How long it takes to begin any answer, beyond the round trip.
    pub delay: Duration,
    /// Bytes a second, for all hosts together.
    pub rate: u64,
    /// Whether it honours Range.
    pub has_ranges: bool,
    /// Whether it gives a validator.
    pub has_validator: bool,
    /// Whether it forbids shared caches.
    pub is_private: bool,
    /// Whether it can be reached.
    pub is_up: bool,
    /// It answers 429 to requests for a body until then.
    pub busy_until: Instant,
    /// The probes and requests that it has had.
    pub requests: u64,
    /// The bytes of body that it has sent.
    pub sent: u64,
    /// The downloads that nodes have handed back as plain ones.
    pub plain_downloads: Vec<Transfer>,
    /// What any tracker answers.
    pub tracker_reply: Vec<u8>,
    /// The trackers that answer otherwise, by the start of their URL. `None` cannot be reached.
    pub other_trackers: BTreeMap<String, Option<Vec<u8>>>,
    /// The URLs that trackers have been asked for.
    pub announces: Vec<String>,
    /// The address family that each of those was held to.
    pub announce_families: Vec<Option<Family>>,
    /// The trackers that never answer, by the start of their URL.
    pub silent_trackers: Vec<String>,
    /// Whether trackers can be reached over IPv6.
    pub trackers_have_ipv6: bool,
    /// What the name server knows.
    pub names: BTreeMap<String, IpAddr>,
    /// The names that it has been asked for.
    pub resolved: Vec<String>,
    free_at: Instant,
}

impl Origin {
    /// The key of the URL.
    pub fn name() -> Id {
        Id::of_name(b"http://origin.example/file")
    }

    /// The content ID that `file` has as a version of the URL.
    pub fn version_id(file: &File) -> Id {
        Self::version_of(Self::name(), file)
    }

    /// The same for another name, which the one server answers alike.
    pub fn version_of(name: Id, file: &File) -> Id {
        Id::of_version(name, validator_of(file).as_bytes(), file.bytes().len() as u64)
    }

    fn serving(&self, web_seed: usize) -> Result<&File, OriginFault> {
        let file = web_seed.checked_sub(1).map_or(&self.file, |mirror| &self.mirrors[mirror]);
        if self.is_up { file.as_ref().ok_or(OriginFault::NotFound) } else { Err(OriginFault::Unreachable) }
    }
}

impl Default for Origin {
    /// It sends 100 Mbit/s.
    fn default() -> Self {
        Self {
            file: None,
            mirrors: Vec::new(),
            delay: Duration::ZERO,
            rate: 12_500_000,
            has_ranges: true,
            has_validator: true,
            is_private: false,
            is_up: true,
            busy_until: Instant::ZERO,
            requests: 0,
            sent: 0,
            plain_downloads: Vec::new(),
            tracker_reply: Vec::new(),
            other_trackers: BTreeMap::new(),
            announces: Vec::new(),
            announce_families: Vec::new(),
            silent_trackers: Vec::new(),
            trackers_have_ipv6: false,
            names: BTreeMap::new(),
            resolved: Vec::new(),
            free_at: Instant::ZERO,
        }
    }
}

fn validator_of(file: &File) -> String {
    format!("\"{}\"", file.torrent().id())
}

impl World {
    pub(super) fn probe(&mut self, host: HostId, job: Job) {
        self.origin.requests += 1;
        self.later_on(host, ROUND_TRIP + self.origin.delay, move |world| {
            let answer = world.origin.serving(0).map(|file| {
                let mut probe = Probe::default();
                probe.length = Some(file.bytes().len() as u64);
                probe.validator = world.origin.has_validator.then(|| validator_of(file));
                (probe.private, probe.seen) = (world.origin.is_private, world.now.as_micros() / 1_000_000);
                probe
            });
            world.with(host, |node, now| node.handle_probe(now, job, answer));
        });
    }

    pub(super) fn start_origin_job(
        &mut self,
        host: HostId,
        job: Job,
        mut range: Range<u64>,
        length: u64,
        validator: Option<String>,
    ) {
        self.origin.requests += 1;
        let delay = self.origin.delay;
        let Some(node) = &mut self.machines[host.0].node else { return };
        let web_seed = node.origin_of(job);
        if !delay.is_zero() {
            node.handle_origin_waiting(self.now, job, delay);
        }
        self.later_on(host, ROUND_TRIP + delay, move |world| {
            if world.now < world.origin.busy_until {
                let pause = world.origin.busy_until - world.now;
                world.with(host, |node, now| node.handle_origin_waiting(now, job, pause));
                return world
                    .later_on(host, pause, move |world| world.start_origin_job(host, job, range, length, validator));
            }
            let is_same = |file: &&File| {
                file.bytes().len() as u64 == length && validator.is_none_or(|it| it == validator_of(file))
            };
            match world
                .origin
                .serving(web_seed)
                .and_then(|file| Some(file).filter(is_same).ok_or(OriginFault::Changed))
                .cloned()
            {
                Ok(file) => {
                    if !world.origin.has_ranges && range != (0..length) {
                        range = 0..length;
                        world.with(host, |node, now| node.handle_origin_without_ranges(now, job));
                    }
                    world.send_chunk(host, job, file, range);
                }
                Err(fault) => _ = world.with(host, |node, now| node.handle_origin_end(now, job, Err(fault))),
            }
        });
    }

    pub(super) fn ask_tracker(&mut self, host: HostId, job: Job, url: String) {
        let family = self.node(host).and_then(|node| node.family_of(job));
        self.origin.announces.push(url.clone());
        self.origin.announce_families.push(family);
        if self.origin.silent_trackers.iter().any(|start| url.starts_with(start)) {
            return;
        }
        self.later_on(host, ROUND_TRIP, move |world| {
            let other = world.origin.other_trackers.iter().find(|(start, _)| url.starts_with(*start));
            let reply = other.map_or(Some(world.origin.tracker_reply.clone()), |(_, reply)| reply.clone());
            let reply = reply.filter(|_| family != Some(Family::V6) || world.origin.trackers_have_ipv6);
            world.with(host, |node, now| node.handle_tracker(now, job, reply.as_deref().ok_or("no route")));
        });
    }

    pub(super) fn resolve(&mut self, host: HostId, job: Job, name: String) {
        let address = self.origin.names.get(&name).copied();
        self.origin.resolved.push(name);
        self.later_on(host, ROUND_TRIP, move |world| {
            world.with(host, |node, now| node.handle_resolved(now, job, address.as_slice()));
        });
    }

    /// A response goes on with the file that it began with, as a real one would.
    fn send_chunk(&mut self, host: HostId, job: Job, file: File, range: Range<u64>) {
        if range.is_empty() || !self.origin.is_up {
            let outcome = if range.is_empty() { Ok(()) } else { Err(OriginFault::Unreachable) };
            self.with(host, |node, now| node.handle_origin_end(now, job, outcome));
            return;
        }
        let (origin, end) = (&mut self.origin, range.end.min(range.start + CHUNK));
        origin.sent += end - range.start;
        origin.free_at =
            origin.free_at.max(self.now) + Duration::from_nanos((end - range.start) * 1_000_000_000 / origin.rate);
        self.later_on(host, self.origin.free_at - self.now, move |world| {
            let (machine, mut writes) = (&mut world.machines[host.0], Vec::new());
            let bytes = &file.bytes()[range.start as usize..end as usize];
            let goes_on = machine.node.as_mut().is_some_and(|node| {
                node.handle_origin_data(world.now, job, range.start, bytes, |write, bytes| {
                    machine
                        .stores
                        .get_mut(&write.transfer)
                        .expect("a write is for a transfer")
                        .write(write.offset, bytes);
                    // The window does not cover the origin's bytes.
                    writes.push((write, 0));
                })
            });
            world.finish_writes(host, writes);
            world.drive(host);
            if goes_on {
                world.send_chunk(host, job, file, end..range.end);
            }
        });
    }
}
