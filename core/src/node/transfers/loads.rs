//! How many downloads of each machine we serve, and how fast in all.
//!
//! Downloads on one machine share our line to it, though they may be separate processes. Each alone
//! would take its own share for a slow holder and turn to the origin, so they are told the total.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::IpAddr;
use core::time::Duration;

use super::pace::rate_of;
use super::slots::ChannelId;
use crate::Instant;
use crate::node::Source;
use crate::node::context::Context;
use crate::node::timers::Timer;

const INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    pub downloads: u32,
    /// Bytes a second.
    pub rate: u32,
}

#[derive(Default)]
pub struct Loads {
    machines: BTreeMap<IpAddr, Machine>,
    /// When the present measurement began; `None` while nobody is interested.
    since: Option<Instant>,
}

#[derive(Default)]
struct Machine {
    sent: u64,
    /// Its channels, and whether each is interested.
    channels: BTreeMap<ChannelId, bool>,
}

impl Loads {
    /// Notes a new channel or a change of interest, and gives the number of the machine's channels.
    pub fn set(&mut self, cx: &mut Context, id: ChannelId, source: &Source, is_interested: bool) -> u32 {
        let Some(machine) = machine_of(source).map(|address| self.machines.entry(address).or_default()) else {
            return 0;
        };
        machine.channels.insert(id, is_interested);
        if is_interested && self.since.is_none() {
            self.since = Some(cx.now());
            cx.wake_in(Timer::Loads, INTERVAL);
        }
        machine.channels.len() as u32
    }

    pub fn remove(&mut self, id: ChannelId, source: &Source) {
        let Some(address) = machine_of(source) else { return };
        self.machines.entry(address).and_modify(|machine| _ = machine.channels.remove(&id));
        self.machines.retain(|_, machine| !machine.channels.is_empty());
    }

    pub fn count_sent(&mut self, source: &Source, bytes: usize) {
        if let Some(machine) = machine_of(source).and_then(|address| self.machines.get_mut(&address)) {
            machine.sent += bytes as u64;
        }
    }

    /// What to tell the channels of the machines that have several downloads.
    pub fn report(&mut self, cx: &mut Context) -> Vec<(ChannelId, Load)> {
        let (span, mut reports) = (self.since.take().map_or(INTERVAL, |since| cx.now() - since), Vec::new());
        for machine in self.machines.values_mut() {
            let rate = rate_of(core::mem::take(&mut machine.sent), span).try_into().unwrap_or(u32::MAX);
            let interested = machine.channels.iter().filter(|(_, is_interested)| **is_interested);
            let load = Load { downloads: interested.clone().count() as u32, rate };
            reports.extend(interested.filter(|_| load.downloads > 1).map(|(id, _)| (*id, load)));
            if load.downloads > 0 && self.since.replace(cx.now()).is_none() {
                cx.wake_in(Timer::Loads, INTERVAL);
            }
        }
        reports
    }
}

/// Only members understand a load.
fn machine_of(source: &Source) -> Option<IpAddr> {
    if let Source::Member(contact) = source { Some(contact.address.ip()) } else { None }
}
