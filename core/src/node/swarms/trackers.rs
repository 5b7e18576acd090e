//! One torrent's HTTP trackers: which is told what, and when.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::candidates::backoff;
use crate::Instant;
use crate::bt::tracker::{self, Event};
use crate::node::context::Context;
use crate::node::{ConnId, Job};

const MAX_TRACKERS: usize = 16;
/// The pause for a tracker that could not even be asked.
const UNUSABLE: Duration = Duration::from_secs(300);

/// Who carries an announce.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    Driver(Job),
    I2p(ConnId),
}

pub struct Trackers {
    list: Vec<Tracker>,
    /// A private torrent uses only the first, and moves on when that fails (BEP 27).
    is_private: bool,
}

struct Tracker {
    url: String,
    due: Instant,
    failures: u32,
    /// The announce in flight, and whether it says that we are complete.
    asking: Option<(Carrier, bool)>,
    /// Whether we were complete when it last heard from us; `None` if it never has.
    told_complete: Option<bool>,
}

impl Trackers {
    /// An I2P node uses only the trackers on I2P, and any other node only the rest.
    pub fn new(urls: Vec<String>, on_i2p: bool) -> Self {
        let is_usable = |url: &String| {
            let is_i2p = tracker::split_url(url).is_some_and(|(host, _)| host.to_ascii_lowercase().ends_with(".i2p"));
            is_i2p == on_i2p && url.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http"))
        };
        let tracker = |url| Tracker { url, due: Instant::ZERO, failures: 0, asking: None, told_complete: None };
        Self { list: urls.into_iter().filter(is_usable).take(MAX_TRACKERS).map(tracker).collect(), is_private: false }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Those that count us among their peers.
    pub fn told(&self) -> impl Iterator<Item = &str> {
        self.list.iter().filter(|tracker| tracker.told_complete.is_some()).map(|tracker| &tracker.url[..])
    }

    /// Sends the announces that are due, through `send`, and says when the next one is.
    pub fn announce(
        &mut self,
        now: Instant,
        is_complete: bool,
        mut send: impl FnMut(&str, Event) -> Option<Carrier>,
    ) -> Option<Instant> {
        let in_use = self.list.iter_mut().take(if self.is_private { 1 } else { usize::MAX });
        let idle = in_use.filter(|tracker| tracker.asking.is_none()).filter_map(|tracker| {
            let event = match tracker.told_complete {
                None => Event::Started,
                Some(false) if is_complete => Event::Completed,
                Some(_) => Event::None,
            };
            if tracker.due <= now || (event == Event::Completed && tracker.failures == 0) {
                tracker.asking = send(&tracker.url, event).map(|carrier| (carrier, is_complete));
                tracker.due = now + UNUSABLE;
            }
            tracker.asking.is_none().then_some(tracker.due)
        });
        idle.min()
    }

    pub fn awaits(&self, carrier: Carrier) -> bool {
        self.list.iter().any(|tracker| tracker.is_asked_by(carrier))
    }

    pub fn handle_reply(&mut self, now: Instant, carrier: Carrier, interval: Duration) {
        if let Some(tracker) = self.list.iter_mut().find(|tracker| tracker.is_asked_by(carrier)) {
            tracker.told_complete = tracker.asking.take().map(|(_, is_complete)| is_complete);
            tracker.failures = 0;
            tracker.due = now + interval;
        }
    }

    /// True if a private torrent has moved to another tracker, whose peers must not meet the old one's.
    pub fn handle_failure(&mut self, cx: &mut Context, carrier: Carrier) -> bool {
        if let Some(tracker) = self.list.iter_mut().find(|tracker| tracker.is_asked_by(carrier)) {
            tracker.asking = None;
            tracker.failures = tracker.failures.saturating_add(1);
            tracker.due = cx.now() + cx.about(backoff(tracker.failures, 1800));
        }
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
    fn is_asked_by(&self, carrier: Carrier) -> bool {
        self.asking.is_some_and(|(own, _)| own == carrier)
    }
}
