//! How long a download waits for its neighbours before it turns to a seed, or searches for others.
//!
//! A fleet should cost its seed about one copy. So each device that sees the seed waits a random
//! time. The first to stop waiting fetches the metadata, which then crosses the fleet in moments,
//! and each delivery from a neighbour makes a device wait afresh.

use core::time::Duration;

use crate::random::Random;
use crate::{Instant, Layout};

/// The least wait for a seed that has just been seen, in which a fleet that starts together links up.
const SEED_WAIT: Duration = Duration::from_secs(1);
/// The random part of each wait. It is long beside the time that metadata takes to cross a fleet.
const SPREAD: Duration = Duration::from_secs(2);
/// How long neighbours may deliver nothing, beyond the time that a piece takes at `SLOW`.
const SILENCE: Duration = Duration::from_secs(2);
/// Bytes a second. A piece must cross several links before it reaches us.
const SLOW: u32 = 64 << 10;
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// The pause between searches doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LAST_PAUSE: Duration = Duration::from_secs(16);

#[derive(Default)]
pub(super) struct Patience {
    spare_until: Option<Instant>,
    sees_seed: bool,
    search_at: Instant,
    pause: Duration,
}

impl Patience {
    /// The metadata or a piece has come.
    pub(super) fn handle_delivery(&mut self, now: Instant, from_seed: bool, layout: Layout, random: &mut Random) {
        let transit = Duration::from_secs((layout.piece_length() / SLOW).into());
        let until = now + (SILENCE + transit).min(LONGEST_SILENCE) + random.up_to(SPREAD);
        if !from_seed {
            self.spare_until = Some(until);
        }
        self.search_at = until;
        self.pause = FIRST_PAUSE;
    }

    /// Starts the wait when the first seed appears.
    pub(super) fn set_sees_seed(&mut self, now: Instant, sees_seed: bool, random: &mut Random) {
        if sees_seed && !self.sees_seed {
            self.spare_until = self.spare_until.max(Some(now + SEED_WAIT + random.up_to(SPREAD)));
        }
        self.sees_seed = sees_seed;
    }

    pub(super) fn may_use_seeds(&self) -> bool {
        self.spare_until.is_none()
    }

    /// Says whether it is time to search.
    pub(super) fn handle_timeout(&mut self, now: Instant, random: &mut Random) -> bool {
        self.spare_until.take_if(|until| *until <= now);
        if now < self.search_at {
            return false;
        }
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LAST_PAUSE);
        self.search_at = now + random.about(self.pause);
        true
    }

    pub(super) fn poll_timeout(&self) -> Instant {
        self.spare_until.map_or(self.search_at, |until| until.min(self.search_at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_is_used_only_while_no_neighbour_delivers() {
        let (mut patience, random) = (Patience::default(), &mut Random::new([0; 32]));
        let layout = Layout::new(1 << 20, 16 << 10).unwrap();
        patience.set_sees_seed(Instant::ZERO, true, random);
        let deliveries =
            [(999, None), (3000, None), (3001, Some(true)), (3002, Some(false)), (5001, None), (7002, None)];
        let verdicts = deliveries.map(|(millis, from_seed)| {
            let now = Instant::from_millis(millis);
            from_seed.inspect(|&from_seed| patience.handle_delivery(now, from_seed, layout, random));
            patience.handle_timeout(now, random);
            patience.may_use_seeds()
        });
        assert_eq!(verdicts, [false, true, true, false, false, true]);
    }

    #[test]
    fn searches_that_bring_nothing_grow_rare() {
        let (mut patience, random) = (Patience::default(), &mut Random::new([0; 32]));
        let mut searches = |seconds: core::ops::Range<u64>| {
            seconds.filter(|second| patience.handle_timeout(Instant::from_millis(second * 1000), random)).count()
        };
        assert!(searches(0..10) >= 5);
        assert!((29..=38).contains(&searches(10..610)));
    }
}
