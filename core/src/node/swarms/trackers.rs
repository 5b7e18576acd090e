//! One torrent's HTTP trackers: which is told what, and when.
//!
//! Trackers without a tier are all in use. Those in tiers take turns (BEP 12): each is in use only
//! while all before it fail.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::candidates::backoff;
use crate::Instant;
use crate::bt::tracker::{self, Event};
use crate::i2p::DestinationHash;
use crate::node::context::Context;
use crate::node::{ConnId, Job};

const MAX_TRACKERS: usize = 16;
/// The pause for a tracker that could not even be asked.
const UNUSABLE: Duration = Duration::from_secs(300);
/// On IP and on I2P: how long a silent tracker keeps the next one waiting. A download's patience has room for several.
const SLOW: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(60)];

/// Who carries an announce. One that goes out in both address families has two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Driver(Job),
    I2p(ConnId),
}

pub struct Trackers {
    /// Those without a tier come first.
    list: Vec<Tracker>,
    /// A private torrent uses only the first, and moves on when that fails (BEP 27).
    is_private: bool,
    slow: Duration,
}

struct Tracker {
    url: String,
    tier: Option<usize>,
    due: Instant,
    failures: u32,
    asking: Option<Asking>,
    /// Whether we were complete when it last heard from us; `None` if it never has.
    told_complete: Option<bool>,
}

/// An announce in flight.
struct Asking {
    carriers: Vec<Carrier>,
    since: Instant,
    is_complete: bool,
    is_answered: bool,
}

/// What a tracker has yet to hear from a torrent that leaves.
pub struct Unsaid {
    pub url: String,
    /// The announce in flight, which the others must not overtake.
    pub awaited: Vec<Carrier>,
    pub events: &'static [Event],
}

impl Trackers {
    /// An I2P node uses only the trackers on I2P, and any other node only the rest.
    pub fn new(cx: &mut Context, urls: Vec<String>, tiers: Vec<Vec<String>>) -> Self {
        let on_i2p = cx.config().i2p.is_some();
        let tiered = (0..).zip(tiers).flat_map(|(tier, urls)| urls.into_iter().map(move |url| (url, Some(tier))));
        let all = urls.into_iter().map(|url| (url, None)).chain(tiered);
        let usable = all.filter(|(url, _)| is_http(url) && is_on_i2p(url) == on_i2p).take(MAX_TRACKERS);
        let mut list: Vec<_> = usable.map(|(url, tier)| Tracker::new(url, tier)).collect();
        list.sort_by_cached_key(|tracker| tracker.tier.map(|tier| (tier, cx.random())));
        Self { list, is_private: false, slow: SLOW[usize::from(on_i2p)] }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Sends the announces that are due, through `send`, and says when to look again.
    pub fn announce(
        &mut self,
        now: Instant,
        is_complete: bool,
        mut send: impl FnMut(&str, Event) -> Vec<Carrier>,
    ) -> Option<Instant> {
        let mut next = None;
        let mut look_at = |time| next = Some(next.map_or(time, |next: Instant| next.min(time)));
        for tracker in &mut self.list {
            tracker.announce_if_due(now, is_complete, &mut send);
            let slow_at = tracker.asking.as_ref().filter(|it| !it.is_answered).map(|it| it.since + self.slow);
            match (&tracker.asking, slow_at) {
                (None, _) => look_at(tracker.due),
                (_, Some(slow_at)) if slow_at > now && tracker.tier.is_some() => look_at(slow_at),
                _ => {}
            }
            let serves = tracker.failures == 0 && slow_at.is_none_or(|slow_at| slow_at > now);
            if self.is_private || (tracker.tier.is_some() && serves) {
                break;
            }
        }
        next
    }

    pub fn awaits(&self, carrier: Carrier) -> bool {
        self.list.iter().any(|tracker| tracker.is_asked_by(carrier))
    }

    pub fn handle_reply(&mut self, now: Instant, carrier: Carrier, interval: Duration) {
        let Some(place) = self.list.iter().position(|tracker| tracker.is_asked_by(carrier)) else { return };
        let tracker = &mut self.list[place];
        if let Some(asking) = &mut tracker.asking {
            asking.is_answered = true;
            tracker.told_complete = Some(asking.is_complete);
        }
        tracker.drop_carrier(carrier);
        tracker.failures = 0;
        tracker.due = now + interval;
        let tier = tracker.tier;
        if let Some(front) = self.list.iter().position(|other| tier.is_some() && other.tier == tier) {
            self.list[front..=place].rotate_right(1);
        }
    }

    /// Whether the whole announce has failed with this carrier. A tracker's own refusal `is_final`.
    pub fn handle_failure(&mut self, cx: &mut Context, carrier: Carrier, is_final: bool) -> bool {
        let Some(tracker) = self.list.iter_mut().find(|tracker| tracker.is_asked_by(carrier)) else { return false };
        let has_failed =
            tracker.asking.as_ref().is_some_and(|it| !it.is_answered && (is_final || it.carriers.len() == 1));
        tracker.drop_carrier(carrier);
        if has_failed {
            tracker.asking = None;
            tracker.failures = tracker.failures.saturating_add(1);
            tracker.due = cx.now() + cx.about(backoff(tracker.failures, 1800));
        }
        has_failed
    }

    /// After a failure. True if a private torrent has moved to another tracker, whose peers must not meet the old one's.
    pub fn move_on_if_private(&mut self) -> bool {
        let moves_on = self.is_private && self.list.len() > 1;
        if moves_on {
            self.start_over_with(1);
        }
        moves_on
    }

    /// False if that was known.
    pub fn make_private(&mut self) -> bool {
        let is_news = !core::mem::replace(&mut self.is_private, true);
        if is_news {
            self.start_over_with(self.list.iter().position(|tracker| tracker.failures == 0).unwrap_or(0));
        }
        is_news
    }

    pub fn retry_all(&mut self) {
        self.list.iter_mut().for_each(|tracker| tracker.due = Instant::ZERO);
    }

    /// For each tracker that counts us among its peers, or is about to.
    pub fn into_unsaid(self, now: Instant, is_complete: bool) -> impl Iterator<Item = Unsaid> {
        self.list.into_iter().filter_map(move |tracker| {
            let is_hopeful = |it: &Asking| !it.is_answered && tracker.failures == 0 && now - it.since < self.slow;
            let asking = tracker.asking.filter(is_hopeful);
            let told_complete = asking.as_ref().map(|it| it.is_complete).or(tracker.told_complete)?;
            let events: &[_] =
                if is_complete && !told_complete { &[Event::Completed, Event::Stopped] } else { &[Event::Stopped] };
            Some(Unsaid { url: tracker.url, awaited: asking.map(|it| it.carriers).unwrap_or_default(), events })
        })
    }

    fn start_over_with(&mut self, place: usize) {
        self.list.rotate_left(place);
        for tracker in &mut self.list {
            tracker.asking = None;
            tracker.told_complete = None;
            if tracker.failures == 0 {
                tracker.due = Instant::ZERO;
            }
        }
    }
}

impl Tracker {
    fn new(url: String, tier: Option<usize>) -> Self {
        Self { url, tier, due: Instant::ZERO, failures: 0, asking: None, told_complete: None }
    }

    fn announce_if_due(&mut self, now: Instant, is_complete: bool, send: impl FnOnce(&str, Event) -> Vec<Carrier>) {
        let event = match self.told_complete {
            None => Event::Started,
            Some(false) if is_complete => Event::Completed,
            Some(_) => Event::None,
        };
        if self.asking.is_none() && (self.due <= now || (event == Event::Completed && self.failures == 0)) {
            let carriers = send(&self.url, event);
            self.due = now + UNUSABLE;
            if carriers.is_empty() {
                self.failures = self.failures.saturating_add(1);
            } else {
                self.asking = Some(Asking { carriers, since: now, is_complete, is_answered: false });
            }
        }
    }

    fn is_asked_by(&self, carrier: Carrier) -> bool {
        self.asking.as_ref().is_some_and(|asking| asking.carriers.contains(&carrier))
    }

    fn drop_carrier(&mut self, carrier: Carrier) {
        self.asking.take_if(|asking| {
            asking.carriers.retain(|other| *other != carrier);
            asking.carriers.is_empty()
        });
    }
}

fn is_http(url: &str) -> bool {
    url.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http"))
}

fn is_on_i2p(url: &str) -> bool {
    let is_i2p = |host: &str| host.to_ascii_lowercase().ends_with(".i2p") || DestinationHash::of_base64(host).is_ok();
    tracker::split_url(url).is_some_and(|(host, _)| is_i2p(host))
}
