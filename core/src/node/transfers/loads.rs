//! How many downloads of each machine we serve, and how fast in all.
//!
//! Downloads on one machine share our line to it, though they may be separate processes. Each alone
//! would take its own share for a slow holder and turn to the origin, so they are told the total.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::IpAddr;
use core::time::Duration;

use super::pace::Meter;
use super::slots::ChannelId;
use crate::Instant;
use crate::link::Load;
use crate::node::context::Context;
use crate::node::timers::Timer;

const INTERVAL: Duration = Duration::from_millis(200);
/// The line idles for a moment when several downloads end at once, which says nothing of its speed.
const MEMORY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Loads {
    machines: BTreeMap<IpAddr, Machine>,
    /// When the present measurement began; `None` while nobody is interested.
    since: Option<Instant>,
}

#[derive(Default)]
struct Machine {
    sent: Meter,
    /// Its channels, and whether each is interested.
    channels: BTreeMap<ChannelId, bool>,
}

impl Loads {
    /// Notes a new channel or a change of interest, and gives the number of the machine's channels.
    pub fn set(&mut self, cx: &mut Context, id: ChannelId, machine: Option<IpAddr>, is_interested: bool) -> u32 {
        let Some(machine) = machine.map(|address| self.machines.entry(address).or_default()) else { return 0 };
        machine.channels.insert(id, is_interested);
        if is_interested && self.since.is_none() {
            self.since = Some(cx.now());
            cx.wake_in(Timer::Loads, INTERVAL);
        }
        machine.channels.len() as u32
    }

    pub fn remove(&mut self, id: ChannelId, machine: Option<IpAddr>) {
        let Some(address) = machine else { return };
        self.machines.entry(address).and_modify(|machine| _ = machine.channels.remove(&id));
        self.machines.retain(|_, machine| !machine.channels.is_empty());
    }

    pub fn count_sent(&mut self, machine: Option<IpAddr>, bytes: usize) {
        if let Some(machine) = machine.and_then(|address| self.machines.get_mut(&address)) {
            machine.sent.count(bytes);
        }
    }

    /// What to tell the channels of the machines that have several downloads.
    pub fn report(&mut self, cx: &mut Context) -> Vec<(ChannelId, Load)> {
        let (span, mut reports) = (self.since.take().map_or(INTERVAL, |since| cx.now() - since), Vec::new());
        for machine in self.machines.values_mut() {
            let interested = machine.channels.iter().filter(|(_, is_interested)| **is_interested);
            let downloads = interested.clone().count() as u32;
            machine.sent.sample(span, MEMORY, downloads > 0);
            let load = Load { downloads, rate: machine.sent.rate().try_into().unwrap_or(u32::MAX) };
            reports.extend(interested.filter(|_| load.downloads > 1).map(|(id, _)| (*id, load)));
            if load.downloads > 0 && self.since.replace(cx.now()).is_none() {
                cx.wake_in(Timer::Loads, INTERVAL);
            }
        }
        reports
    }
}
