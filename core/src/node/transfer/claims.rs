//! One origin download for the whole group.
//!
//! A download that needs the origin first states its *intent*, a claim of seniority zero. Each node
//! passes on the best claim that it knows, and gives up its own for a better one. The claimant
//! repeats its claim while it makes progress; a claim that is not repeated lapses.

use core::cmp::Reverse;
use core::time::Duration;

use heapless::HistoryBuf;

use super::Transfer;
use super::pace::bytes_in;
use crate::link::{Claim, Frame};
use crate::node::ConnId;
use crate::node::context::Context;
use crate::{Distance, Id, Instant};

const BEAT: Duration = Duration::from_millis(250);
/// Four beats, so that a busy machine does not cause a second download.
const LAPSE: Duration = Duration::from_millis(1100);
/// How long an intent must stand unopposed.
pub(super) const ELECTION: Duration = Duration::from_millis(80);
/// How long a lapsed claim is remembered, so that its echoes are not taken for news.
const MEMORY: Duration = Duration::from_secs(5);
/// A claimant that is still below the starvation rate by then lets another try.
const TRIAL: Duration = Duration::from_millis(1500);
const LONG_WAIT: Duration = Duration::from_secs(10);
/// Far more than one election brings.
const MAX_CHANGES: u8 = 24;

#[derive(Default)]
pub(super) struct Claims {
    own: Option<Own>,
    /// The best claim, if it is not ours, and when it was last renewed.
    foreign: Option<(Claim, Instant)>,
    beats: u32,
    /// When the best claimant last changed, and how often it has in a row.
    changed: Instant,
    changes: u8,
    lapsed: HistoryBuf<(Claim, Instant), 4>,
    /// Whether others had better go to the origin: our rate there is limited, or has proved low.
    pub(super) is_capped: bool,
    /// The first claimant that was seen to be capped.
    first_capped: Option<Id>,
}

#[derive(Clone, Copy)]
struct Own {
    claim: Claim,
    since: Instant,
    sent: Instant,
}

impl Claims {
    pub(super) fn foreign(&self) -> Option<Claim> {
        self.foreign.map(|(claim, _)| claim)
    }

    pub(super) fn best(&self) -> Option<Claim> {
        self.own.map(|own| own.claim).or(self.foreign())
    }

    /// Whether we have won, and have been to the origin.
    pub(super) fn is_established(&self) -> bool {
        self.own.is_some_and(|own| own.claim.seniority > 0)
    }

    pub(super) fn is_handing_over(&self) -> bool {
        self.is_capped && self.own.is_some()
    }

    pub(super) fn withdraw(&mut self) {
        self.own = None;
    }

    pub(super) fn reset(&mut self) {
        (self.own, self.foreign) = (None, None);
    }

    /// An echo of a lapsed claim, or a claimant that keeps lapsing while we get on with it.
    fn is_stale(&self, now: Instant, claim: &Claim) -> bool {
        let lapsed = self.lapsed.iter().filter(|(old, at)| old.node == claim.node && now - *at < MEMORY);
        lapsed.clone().any(|(old, _)| old.beat >= claim.beat) || (self.is_established() && lapsed.count() > 1)
    }
}

/// The greater wins. Seniority keeps a claimant that makes progress from being displaced.
fn rank(claim: &Claim, content: &Id) -> (bool, u8, Reverse<Distance>) {
    (!claim.capped, claim.seniority, Reverse(claim.node.distance(content)))
}

impl Transfer {
    pub(in crate::node) fn handle_claim(&mut self, cx: &mut Context, from: ConnId, claim: Claim) {
        let Some(key) = self.keys().next().filter(|_| self.is_downloading() && claim.node != cx.id) else { return };
        let best = self.claims.best();
        let is_renewal = best.is_some_and(|best| best.node == claim.node);
        let is_news = match best {
            _ if self.claims.is_stale(cx.now, &claim) => false,
            Some(best) if is_renewal => claim.beat > best.beat,
            Some(best) => rank(&claim, &key) > rank(&best, &key),
            None => true,
        };
        if !is_news {
            return;
        }
        // Two slow claimants show that the origin is slow for everyone.
        if claim.capped && claim.seniority > 0 && *self.claims.first_capped.get_or_insert(claim.node) != claim.node {
            self.claims.is_capped = true;
        }
        self.claims.foreign = Some((claim, cx.now));
        if claim.rate > 0 {
            self.origin.reported_rate = Some(claim.rate.into());
        }
        if !is_renewal {
            self.note_new_claimant(cx);
        }
        if self.claims.own.take().is_some() {
            self.stop_run(cx);
        }
        self.spread(cx, claim, Some(from));
    }

    /// States our intent, unless a better claim stands. Gives the time from which we may act on it.
    pub(super) fn stand_for_election(&mut self, cx: &mut Context) -> Option<Instant> {
        if self.origin.is_private {
            return self.claims.foreign.is_none().then_some(cx.now);
        } else if self.claims.own.is_none() {
            let claim = Claim { node: cx.id, beat: 0, seniority: 0, capped: self.claims.is_capped, rate: 0 };
            let key = self.keys().next()?;
            if self.claims.foreign().is_some_and(|best| rank(&best, &key) > rank(&claim, &key)) {
                return None;
            }
            self.claims.foreign = None;
            self.claims.own = Some(Own { claim, since: cx.now, sent: cx.now });
            self.beat(cx);
        }
        let is_opposed = !self.claims.is_established() && self.channels.values().any(|channel| channel.is_link());
        self.claims.own.map(|own| if is_opposed { own.since + ELECTION } else { own.since })
    }

    /// Renews our claim, if we have one.
    pub(super) fn beat(&mut self, cx: &mut Context) {
        let (length, left) = (self.layout().map_or(0, |layout| layout.length()), self.bytes_left());
        let begun =
            self.active.iter().filter(|active| active.is_hungry()).map(|it| u64::from(it.from_origin)).sum::<u64>();
        let Some(own) = &mut self.claims.own else { return };
        if let Some(run) = &self.origin.run {
            let is_slow = self.origin.meter.get() < cx.config.starvation_rate.into() && !run.ignores_ranges;
            let is_tried = run.first_byte.is_some_and(|at| cx.now - at >= TRIAL);
            // A change of claimant costs the piece that is under way, so it must promise much and cost little.
            let is_worth_it = left > bytes_in(LONG_WAIT, self.origin.meter.get()) && begun <= length / 100;
            self.claims.is_capped |= is_slow && is_tried && is_worth_it;
            own.claim.seniority = 1 + (self.origin.fetched >> 16).saturating_add(1).ilog2() as u8;
        }
        self.claims.beats = self.claims.beats.saturating_add(1);
        own.claim.beat = self.claims.beats;
        own.claim.capped = self.claims.is_capped;
        own.claim.rate = self.origin.meter.get().try_into().unwrap_or(u32::MAX);
        own.sent = cx.now;
        let claim = own.claim;
        if claim.capped && claim.seniority > 0 {
            self.claims.first_capped.get_or_insert(cx.id);
        }
        self.spread(cx, claim, None);
    }

    pub(super) fn tend_claims(&mut self, cx: &mut Context) {
        let is_cut_off = self.channels.is_empty();
        if let Some((claim, _)) = self.claims.foreign.take_if(|(_, heard)| is_cut_off || cx.now - *heard >= LAPSE) {
            debug!("the claim of {:?} has lapsed", claim.node);
            self.claims.lapsed.write((claim, cx.now));
            self.note_new_claimant(cx);
        }
        match (&self.origin.run, self.claims.own) {
            (Some(run), _) if run.alive_until <= cx.now => self.claims.withdraw(),
            (Some(_), None) if self.claims.foreign.is_none() => _ = self.stand_for_election(cx),
            (_, Some(own)) if cx.now - own.sent >= BEAT => self.beat(cx),
            _ => {}
        }
    }

    /// Each claimant gets a fair trial, but an endless line of them must not keep us waiting.
    fn note_new_claimant(&mut self, cx: &Context) {
        let is_first_lately = cx.now - self.claims.changed >= MEMORY;
        self.claims.changes = if is_first_lately { 0 } else { self.claims.changes.saturating_add(1) };
        self.claims.changed = cx.now;
        if self.claims.changes < MAX_CHANGES {
            self.clock.measure_anew(cx.now, None);
        }
    }

    fn spread(&self, cx: &mut Context, claim: Claim, except: Option<ConnId>) {
        if self.origin.is_private {
            return;
        }
        for channel in self.channels.values().filter(|channel| Some(channel.conn()) != except && !channel.has_all) {
            channel.send_frame(cx, |channel| Frame::Claim { channel, claim });
        }
    }
}
