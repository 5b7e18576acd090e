//! Go to the origin now? This is the whole rule, from facts alone.

use core::time::Duration;

use super::election::{ELECTION, Standing};
use crate::Instant;
use crate::node::OriginReason;

/// How long a holder has to answer an Open. On a full line, one lost packet takes longer than the grace.
const HOLDER_TIME: Duration = Duration::from_secs(1);

/// What a download knows when it asks. The origin is known to be usable.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub now: Instant,
    /// Until then a new download leaves the origin alone, so that the group can answer.
    pub grace_ends: Instant,
    /// When it began to ask for its present content ID, if there are members who could hear that.
    pub asked_members: Option<Instant>,
    /// Whether one of them has said that it has the content, and has yet to open a channel or decline.
    pub awaits_holder: bool,
    pub standing: Standing,
    /// Whether a response is arriving already, and has reached a new piece.
    pub is_streaming: bool,
    /// Whether members disagree on the hash of a piece in question.
    pub is_disputed: bool,
    /// Whether some peer has a piece that we lack; and whether one of those also answers requests.
    pub is_offered: bool,
    pub is_supplied: bool,
    /// Whether peers deliver too little.
    pub is_starved: bool,
    /// Whether the members' pieces have failed the hash of the whole file.
    pub is_repairing: bool,
    pub is_private: bool,
    /// Whether there is a group or a swarm to ask, and whether anyone there has been heard.
    pub may_ask: bool,
    pub has_heard: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Start a request, or go on with it.
    Fetch(OriginReason),
    /// Claim the origin, and then ask again.
    Claim,
    /// Ask again at this time.
    Wait(Instant),
    /// Another member goes to the origin for the group.
    Follow,
    /// The origin is not needed: end any request, and withdraw any claim.
    LeaveOff,
}

/// `lacks_source` says whether a piece in question can be had from no peer, which takes a search.
pub fn decide(facts: &Facts, lacks_source: impl FnOnce() -> bool) -> Decision {
    // A piece that no neighbour has may be one hop further, so a first claim waits for a lull.
    let awaits_lull =
        facts.is_supplied && !facts.is_starved && !facts.is_streaming && facts.standing != Standing::Elected;
    if facts.is_disputed {
        return Decision::Fetch(OriginReason::WrongPieces);
    } else if awaits_lull || !lacks_source() {
        return Decision::LeaveOff;
    }
    let elected = match facts.standing {
        // A claimant that passes on too little does not hold us back.
        Standing::Rival { .. } if facts.is_starved => facts.now,
        Standing::Rival { .. } if facts.is_streaming => return Decision::Follow,
        _ if facts.is_streaming => return Decision::Fetch(reason(facts)),
        Standing::Rival { outranks_us: true } => return Decision::Follow,
        Standing::Rival { outranks_us: false } | Standing::Vacant => return Decision::Claim,
        Standing::Candidate { until } => until,
        Standing::Elected => facts.now,
    };
    // Members who are after the same content need a moment to hear of us.
    let moment = if facts.awaits_holder { HOLDER_TIME } else { ELECTION };
    let heard = facts.asked_members.map_or(facts.now, |asked| asked + moment);
    match elected.max(heard).max(facts.grace_ends) {
        at if at > facts.now && !facts.is_streaming => Decision::Wait(at),
        _ => Decision::Fetch(reason(facts)),
    }
}

fn reason(facts: &Facts) -> OriginReason {
    match facts {
        Facts { is_repairing: true, .. } => OriginReason::WrongPieces,
        Facts { is_supplied: true, is_starved: false, .. } => OriginReason::NobodyHasIt,
        Facts { is_offered: true, .. } => OriginReason::Starved,
        Facts { is_private: true, .. } => OriginReason::Private,
        Facts { may_ask: false, .. } => OriginReason::NoGroup,
        Facts { has_heard: true, .. } => OriginReason::NobodyHasIt,
        _ => OriginReason::NobodyHeard,
    }
}

#[cfg(test)]
mod tests {
    use Decision::*;
    use OriginReason::*;
    use Standing::*;

    use super::*;

    #[test]
    fn the_origin_is_asked_only_when_nobody_else_will_do() {
        let at = Instant::from_millis;
        let (ahead, behind) = (Rival { outranks_us: true }, Rival { outranks_us: false });
        let alone = Facts { now: at(300), grace_ends: at(250), may_ask: true, ..Facts::default() };
        let won = Facts { standing: Candidate { until: at(0) }, ..alone };
        let supplied = Facts { is_offered: true, is_supplied: true, ..won };
        let streaming = Facts { is_streaming: true, ..supplied };
        // The facts, whether some piece has no source, and the decision.
        let cases = [
            ("nobody claims", alone, true, Claim),
            ("nothing is lacking", won, false, LeaveOff),
            ("the grace", Facts { now: at(100), ..won }, true, Wait(at(250))),
            ("the election", Facts { standing: Candidate { until: at(380) }, ..won }, true, Wait(at(380))),
            ("members have just been asked", Facts { asked_members: Some(at(290)), ..won }, true, Wait(at(370))),
            (
                "a holder is late",
                Facts { asked_members: Some(at(0)), awaits_holder: true, ..won },
                true,
                Wait(at(1000)),
            ),
            ("no member is known", won, true, Fetch(NobodyHeard)),
            ("members lack it", Facts { has_heard: true, ..won }, true, Fetch(NobodyHasIt)),
            ("no group", Facts { may_ask: false, ..won }, true, Fetch(NoGroup)),
            ("private", Facts { is_private: true, ..won }, true, Fetch(Private)),
            ("the whole hash failed", Facts { is_repairing: true, ..won }, true, Fetch(WrongPieces)),
            ("a better claim", Facts { standing: ahead, ..alone }, true, Follow),
            ("a worse claim", Facts { standing: behind, ..alone }, true, Claim),
            (
                "a claimant that starves us",
                Facts { standing: ahead, is_starved: true, ..supplied },
                true,
                Fetch(Starved),
            ),
            ("other pieces are arriving", supplied, true, LeaveOff),
            ("the same, as the claimant", Facts { standing: Elected, ..supplied }, true, Fetch(NobodyHasIt)),
            ("slow peers", Facts { is_starved: true, ..supplied }, true, Fetch(Starved)),
            ("stalled peers", Facts { is_offered: true, ..won }, true, Fetch(Starved)),
            ("a dispute", Facts { is_disputed: true, standing: ahead, ..supplied }, false, Fetch(WrongPieces)),
            ("a response reaches a lacking piece", streaming, true, Fetch(NobodyHasIt)),
            ("a response reaches a piece on offer", streaming, false, LeaveOff),
            ("a response is outbid", Facts { standing: behind, ..streaming }, true, Follow),
        ];
        for (case, facts, lacks_source, decision) in cases {
            assert_eq!(decide(&facts, || lacks_source), decision, "{case}");
        }
    }
}
