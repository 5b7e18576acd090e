//! The last announces of torrents that have left. Each waits for the answer to the one before, since a
//! `started` that overtook `stopped` would leave us in the tracker's list.

use alloc::vec::Vec;
use core::time::Duration;

use super::announcer::Announcer;
use super::strangers::Strangers;
use super::trackers::{Carrier, Unsaid};
use crate::node::context::Context;
use crate::node::timers::Timer;
use crate::{Id, Instant};

/// On IP and on I2P: how long a farewell may take, and so may hold up a stop.
const LIMITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];

#[derive(Default)]
pub struct Farewells(Vec<Farewell>);

struct Farewell {
    announcer: Announcer,
    unsaid: Unsaid,
    until: Instant,
}

impl Farewells {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(
        &mut self,
        cx: &mut Context,
        strangers: &mut Strangers,
        announcer: Announcer,
        all: impl Iterator<Item = Unsaid>,
    ) {
        let until = cx.now() + LIMITS[usize::from(cx.config().i2p.is_some())];
        self.0.extend(all.map(|unsaid| Farewell { announcer, unsaid, until }));
        self.advance(cx, strangers);
    }

    /// The torrent is back, and a late `stopped` would take it off the trackers' lists.
    pub fn cancel(&mut self, info_hash: Id) {
        self.0.retain(|farewell| farewell.announcer.info_hash() != info_hash);
    }

    /// One family's answer is enough, and one family's failure is not.
    pub fn handle_end(&mut self, cx: &mut Context, strangers: &mut Strangers, carrier: Carrier, is_answered: bool) {
        if let Some(farewell) = self.0.iter_mut().find(|farewell| farewell.unsaid.awaited.contains(&carrier)) {
            farewell.unsaid.awaited.retain(|other| *other != carrier && !is_answered);
            self.advance(cx, strangers);
        }
    }

    /// Sends whatever no longer has to wait.
    pub fn advance(&mut self, cx: &mut Context, strangers: &mut Strangers) {
        self.0.retain_mut(|Farewell { announcer, unsaid, until }| {
            let is_late = *until <= cx.now();
            while (unsaid.awaited.is_empty() || is_late)
                && let Some(&event) = unsaid.events.split_off_first()
            {
                unsaid.awaited = announcer.send(cx, strangers, &unsaid.url, event);
            }
            // The driver sends the last announce by itself, but a stream ends with our session.
            let is_needed = !unsaid.events.is_empty() || matches!(unsaid.awaited[..], [Carrier::I2p(_)]);
            is_needed && !is_late
        });
        match self.0.iter().map(|farewell| farewell.until).min() {
            Some(until) => cx.wake_by(Timer::Farewell, until),
            None => _ = cx.cancel(Timer::Farewell),
        }
    }
}
