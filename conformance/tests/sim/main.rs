//! Whole nodes in the simulator.

mod discovery;
mod faults;
mod i2p;
mod members;
mod objects;
mod one_copy;
mod origin;
mod privacy;
mod puppet;
mod scale;
mod swarms;
mod tls;
mod transfer;
mod wire;

use std::time::Duration;

use lanfirst_conformance::sim::{HostId, Transfer, World};
use lanfirst_core::node::{Event, Failure, Source};

const MIB: usize = 1 << 20;
const PIECE: u32 = 2 << 20;

fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// How long the downloads take from now. They must all complete.
#[track_caller]
fn finish(world: &mut World, downloads: &[Transfer]) -> f64 {
    let start = world.now();
    world.run_until(secs(600.0), |world| downloads.iter().all(|download| world.outcome(*download).is_some()));
    for download in downloads {
        assert!(world.is_complete(*download), "{:?} at {:?}", world.outcome(*download), world.progress(*download));
    }
    (downloads.iter().map(|download| world.outcome(*download).unwrap().0).max().unwrap() - start).as_secs_f64()
}

/// Whether the download left something to resume, why it ended, and how long that took from now.
#[track_caller]
fn fail(world: &mut World, download: Transfer) -> (bool, Failure, f64) {
    let start = world.now();
    world.run_until(secs(600.0), |world| world.outcome(download).is_some());
    match world.outcome(download) {
        Some((at, Event::Partial { failure, .. })) => (true, *failure, (at - start).as_secs_f64()),
        Some((at, Event::Failed { failure, .. })) => (false, *failure, (at - start).as_secs_f64()),
        other => panic!("it ended as {other:?}"),
    }
}

fn knows(world: &World, host: HostId, other: HostId) -> bool {
    let id = world.node(other).unwrap().id();
    world.node(host).unwrap().contacts(World::office()).any(|contact| contact.id == id)
}

fn is(world: &World, source: &Source, host: HostId) -> bool {
    matches!(source, Source::Member(contact) if contact.address == world.address(host))
}

fn bytes_from(world: &World, download: Transfer, host: HostId) -> u64 {
    world.progress(download).sources.iter().filter(|(source, _)| is(world, source, host)).map(|(_, bytes)| bytes).sum()
}

fn blames(world: &World, host: HostId, culprit: HostId) -> bool {
    world.events(host).any(|event| matches!(event, Event::BadSource { source, .. } if is(world, source, culprit)))
}
