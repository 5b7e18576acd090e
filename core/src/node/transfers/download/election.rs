//! Who goes to the origin for the whole group.
//!
//! A download that needs the origin first states its *intent*, a claim of seniority zero. Each node
//! passes on the best claim that it knows, and gives up its own for a better one. The claimant
//! repeats its claim while it makes progress; a claim that is not repeated lapses.

use core::time::Duration;

use heapless::HistoryBuf;

use crate::link::Claim;
use crate::{Id, Instant};

/// How long an intent must stand unopposed.
pub const ELECTION: Duration = Duration::from_millis(80);
const BEAT: Duration = Duration::from_millis(250);
/// Four beats, so that a busy machine does not cause a second download.
const LAPSE: Duration = Duration::from_millis(1100);
/// How long a lapsed claim is remembered, so that its echoes are not taken for news.
const MEMORY: Duration = Duration::from_secs(5);
/// Far more changes of claimant than one election brings.
const MAX_CHANGES: u8 = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// Nobody claims the origin.
    #[default]
    Vacant,
    /// Another member does, and an intent of ours would lose to that claim, or would not.
    Rival { outranks_us: bool },
    /// Our intent holds from this time on, unless a better claim comes.
    Candidate { until: Instant },
    /// We have won, and have been to the origin.
    Elected,
}

/// How our own request to the origin is going.
pub struct Effort {
    pub fetched: u64,
    /// Whether it is so slow that another member had better try.
    pub is_too_slow: bool,
}

#[derive(Default)]
pub struct Election {
    /// Our claim, with when it was made and when it was last sent.
    own: Option<(Claim, Instant, Instant)>,
    /// The best claim, if it is not ours, and when it was last renewed.
    rival: Option<(Claim, Instant)>,
    beats: u32,
    lapsed: HistoryBuf<(Claim, Instant), 4>,
    /// When the best claimant last changed, how often it has in a row, and whether that is news.
    changed: Instant,
    changes: u8,
    has_new_claimant: bool,
    /// Whether others had better go to the origin: our rate there is limited, or has proved low.
    is_capped: bool,
    /// Whether our next claim starts as that of a claimant, since members have let us go first.
    has_precedence: bool,
    /// The first claimant that was seen to be capped.
    first_capped: Option<Id>,
}

impl Election {
    pub fn new(is_capped: bool) -> Self {
        Self { is_capped, ..Self::default() }
    }

    pub fn take_precedence(&mut self) {
        self.has_precedence = true;
    }

    pub fn rival(&self) -> Option<Claim> {
        self.rival.map(|(claim, _)| claim)
    }

    pub fn best(&self) -> Option<Claim> {
        self.own.map(|(claim, ..)| claim).or(self.rival())
    }

    pub fn is_capped(&self) -> bool {
        self.is_capped
    }

    pub fn is_handing_over(&self) -> bool {
        self.is_capped && self.own.is_some()
    }

    /// An intent needs no time to stand unless it `may_be_opposed`.
    pub fn standing(&self, us: Id, content: Id, may_be_opposed: bool) -> Standing {
        match (self.own, self.rival()) {
            (Some(_), _) if self.is_elected() => Standing::Elected,
            (Some((_, since, _)), _) => {
                Standing::Candidate { until: if may_be_opposed { since + ELECTION } else { since } }
            }
            (None, Some(rival)) => Standing::Rival { outranks_us: rival.outranks(&self.intent(us), content) },
            (None, None) => Standing::Vacant,
        }
    }

    /// States our intent, which goes out with the next [`renew`](Self::renew).
    pub fn claim(&mut self, now: Instant, us: Id) {
        self.rival = None;
        self.own = Some((self.intent(us), now, now));
        self.has_precedence = false;
    }

    pub fn is_renewal_due(&self, now: Instant) -> bool {
        self.own.is_some_and(|(.., sent)| now - sent >= BEAT)
    }

    /// Our claim, if we have one, to be sent anew.
    pub fn renew(&mut self, now: Instant, rate: u64, effort: Option<Effort>) -> Option<Claim> {
        let (claim, _, sent) = self.own.as_mut()?;
        if let Some(effort) = effort {
            self.is_capped |= effort.is_too_slow;
            claim.seniority = Claim::seniority_after(effort.fetched);
        }
        self.beats = self.beats.saturating_add(1);
        *claim =
            Claim { beat: self.beats, capped: self.is_capped, rate: rate.try_into().unwrap_or(u32::MAX), ..*claim };
        *sent = now;
        if claim.capped && claim.seniority > 0 {
            self.first_capped.get_or_insert(claim.node);
        }
        Some(*claim)
    }

    /// Whether we had a claim.
    pub fn withdraw(&mut self) -> bool {
        self.own.take().is_some()
    }

    /// Forgets all claims, as for other content.
    pub fn reset(&mut self) {
        self.own = None;
        self.rival = None;
    }

    /// Whether a member's claim is news, to be passed on. Any claim of ours must then be withdrawn.
    pub fn handle_claim(&mut self, now: Instant, content: Id, claim: Claim) -> bool {
        let is_renewal = self.best().is_some_and(|best| best.node == claim.node);
        let is_better = |best: Claim| {
            if is_renewal { claim.beat > best.beat } else { claim.outranks(&best, content) }
        };
        if self.is_stale(now, &claim) || !self.best().is_none_or(is_better) {
            return false;
        }
        // Two slow claimants show that the origin is slow for everyone.
        self.is_capped |=
            claim.capped && claim.seniority > 0 && *self.first_capped.get_or_insert(claim.node) != claim.node;
        self.rival = Some((claim, now));
        if !is_renewal {
            self.note_change(now);
        }
        true
    }

    /// Lets a rival's claim lapse if it is old, or if we are cut off from all who could renew it.
    pub fn expire(&mut self, now: Instant, is_cut_off: bool) {
        if let Some((claim, _)) = self.rival.take_if(|(_, heard)| is_cut_off || now - *heard >= LAPSE) {
            debug!("the claim of {:?} has lapsed", claim.node);
            self.lapsed.write((claim, now));
            self.note_change(now);
        }
    }

    /// Whether the claimant has changed, so that what was measured of the last one no longer holds.
    pub fn take_new_claimant(&mut self) -> bool {
        core::mem::take(&mut self.has_new_claimant)
    }

    fn is_elected(&self) -> bool {
        self.own.is_some_and(|(claim, ..)| claim.seniority > 0)
    }

    fn intent(&self, us: Id) -> Claim {
        Claim { node: us, beat: 0, seniority: self.has_precedence.into(), capped: self.is_capped, rate: 0 }
    }

    /// An echo of a lapsed claim, or a claimant that keeps lapsing while we get on with it.
    fn is_stale(&self, now: Instant, claim: &Claim) -> bool {
        let lapsed = self.lapsed.iter().filter(|(old, at)| old.node == claim.node && now - *at < MEMORY);
        lapsed.clone().any(|(old, _)| old.beat >= claim.beat) || (self.is_elected() && lapsed.count() > 1)
    }

    /// Each claimant gets a fair trial, but an endless line of them must not keep us waiting.
    fn note_change(&mut self, now: Instant) {
        self.changes = if now - self.changed >= MEMORY { 0 } else { self.changes.saturating_add(1) };
        self.changed = now;
        self.has_new_claimant |= self.changes < MAX_CHANGES;
    }
}
