//! A scenario and what came of it, as text for a person.

use std::fmt::Write;

use lanfirst_core::Instant;
use lanfirst_core::node::{Event, Refused, Source};

use super::shrink::PLAIN;
use super::{Kind, Role, Scenario, Step};
use crate::sim::{HostId, World};

impl Scenario {
    /// Runs it, and tells who took part, what was done to them, what they reported, and how it ended.
    pub fn timeline(&self) -> String {
        let mut world = self.world();
        let outcome = self.run_in(&mut world);
        let mut text = self.describe();
        let (mut lines, mut millis) = (Vec::new(), 0u64);
        for &(pause, step) in &self.steps {
            millis = millis.saturating_add(pause);
            lines.push((Instant::from_millis(millis), step.describe()));
        }
        lines.push((Instant::from_millis(millis), "all faults end, and each host that is down starts".into()));
        for (host, machine) in world.machines.iter().enumerate() {
            let told = machine.events.iter().filter_map(|(at, event)| Some((*at, describe(&world, event)?)));
            lines.extend(told.map(|(at, what)| (at, format!("  host {host} {what}"))));
        }
        lines.retain(|(at, _)| *at <= world.now());
        lines.sort_by_key(|(at, _)| *at);
        lines.push((world.now(), outcome.map_or_else(|reason| format!("FAILED: {reason}"), |_| "passed".into())));
        for (at, line) in lines {
            let _ = writeln!(text, "{:9.3} s  {line}", (at - Instant::ZERO).as_secs_f64());
        }
        text
    }

    fn describe(&self) -> String {
        let Self { length, piece_length, faults, .. } = self;
        let way = match self.kind {
            Kind::Link => "link",
            Kind::Url => "URL",
            Kind::Sha256 => "SHA-256",
            Kind::Mixed => "SHA-256 on even hosts, and by URL on odd ones",
        };
        let faults = [
            (faults.loss.into(), "% of datagrams lost"),
            (faults.duplication.into(), "% of datagrams doubled"),
            (faults.jitter_ms, " ms of jitter"),
            (faults.disk_ms, " ms for a disk job"),
            (faults.late_polls.into(), "% of polls late"),
            (faults.splits.into(), "% of reads and writes split"),
        ];
        let faults =
            faults.into_iter().filter(|(amount, _)| *amount > 0).map(|(amount, what)| format!("{amount}{what}"));
        let faults = faults.chain((!self.origin_has_ranges).then(|| "an origin without ranges".into()));
        let faults = faults.reduce(|all, next| all + ", " + &next).unwrap_or("none".into());
        let hosts: String =
            self.hosts.iter().enumerate().map(|(host, it)| format!("host {host}: {}\n", it.describe())).collect();
        format!("file:   {length} B in pieces of {piece_length} B, fetched by {way}\nfaults: {faults}\n{hosts}")
    }
}

impl Role {
    fn describe(&self) -> String {
        let traits = [
            (self.lies, "damages what it serves".into()),
            (self.uplink != PLAIN.uplink, format!("sends {} bytes a second", self.uplink)),
            (self.upload_slots != PLAIN.upload_slots, format!("unchokes {} at once", self.upload_slots)),
            (self.asks_before_probe, "asks the group before it probes".into()),
            (self.has_small_window, "has a small window".into()),
        ];
        let first = String::from(if self.holds { "holds it" } else { "fetches it" });
        traits.into_iter().filter(|(applies, _)| *applies).fold(first, |all, (_, next)| all + ", " + &next)
    }
}

impl Step {
    fn describe(self) -> String {
        match self {
            Self::Start(host) => format!("host {host} starts"),
            Self::Kill(host) => format!("host {host} is killed"),
            Self::Stop(host) => format!("host {host} is stopped"),
            Self::Reset(host) => format!("a connection of host {host} is reset"),
            Self::MoveToIsland(host, island) => format!("host {host} moves to island {island}"),
            Self::OriginUp(true) => "the origin is up".into(),
            Self::OriginUp(false) => "the origin goes down".into(),
        }
    }
}

/// `None` for what is routine.
fn describe(world: &World, event: &Event) -> Option<String> {
    let host_at = |address| (0..world.machines.len()).find(|host| world.address(HostId(*host)) == address);
    Some(match event {
        Event::PeerFound { contact, .. } => format!("finds host {}", host_at(contact.address)?),
        Event::Refused { from, reason } if !matches!(reason, Refused::Datagram(_)) => {
            format!("refuses {from}: {reason}")
        }
        Event::UsingOrigin { reason, .. } => format!("goes to the origin: {reason}"),
        Event::BadSource { source: Source::Member(contact), .. } => format!("bans host {}", host_at(contact.address)?),
        Event::BadSource { source, .. } => format!("bans {source}"),
        Event::Complete { .. } => "has the file".into(),
        Event::Partial { failure, .. } | Event::Failed { failure, .. } => format!("gives up: {failure}"),
        Event::Withdrawn { .. } => "withdraws the file".into(),
        _ => return None,
    })
}
