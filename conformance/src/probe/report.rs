//! What the probe found, for people and as JSON.

use std::fmt;

use serde::Serialize;

const TITLES: [&str; 12] = [
    "Fast messages need both bits",
    "One answer for each request",
    "Choke drops no request",
    "An unrequested Piece closes",
    "One Bitfield, Have All or Have None",
    "An unrequested Reject closes",
    "Choke first, then Rejects",
    "A choked request is rejected",
    "Allowed Fast may come at any time",
    "A starting peer is offered pieces",
    "The set is a canonical prefix",
    "Suggest is advice",
];

/// The outcome of a probe.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The first eight bytes of the client's peer ID, escaped.
    pub client: String,
    /// Where its allowed-fast set comes from.
    pub allowed_fast: Derivation,
    /// One finding for each rule, in order.
    pub rules: Vec<Finding>,
}

/// The verdict on one rule.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule's number, from 1 to 12.
    pub rule: u8,
    /// The rule in a few words.
    pub title: &'static str,
    /// Whether the client keeps it.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What was seen.
    pub reason: String,
}

/// Whether a client keeps a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", content = "level", rename_all = "snake_case")]
pub enum Verdict {
    /// It keeps as much of it as can be seen.
    Pass,
    /// It departs from a demand of this strength.
    Fail(Level),
    /// The case did not arise.
    NotObservable,
}

/// How strongly BEP 6 demands something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A MUST, a guarantee, or bearing what a peer MAY do.
    Must,
    /// A SHOULD, or what the BEP describes without a key word.
    Should,
}

/// The four bytes from which a client derives the allowed-fast set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Derivation {
    /// The IPv4 address with its last byte zeroed, as in BEP 6.
    Masked,
    /// The whole IPv4 address.
    Unmasked,
    /// Four zero bytes.
    ZeroBytes,
    /// It offers no set.
    None,
    /// The set fits none of these, or all of them.
    Unknown,
}

impl Report {
    /// Whether a rule passed and none failed.
    pub fn is_success(&self) -> bool {
        let verdicts = || self.rules.iter().map(|finding| finding.verdict);
        verdicts().any(|verdict| verdict == Verdict::Pass)
            && !verdicts().any(|verdict| matches!(verdict, Verdict::Fail(_)))
    }

    pub(super) fn new(client: String, allowed_fast: Derivation, judgements: [Judgement; 12]) -> Self {
        let rules = (1..).zip(TITLES).zip(judgements);
        let rules = rules.map(|((rule, title), Judgement(verdict, reason))| Finding { rule, title, verdict, reason });
        Self { client, allowed_fast, rules: rules.collect() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "client: {}", self.client)?;
        for Finding { rule, title, verdict, reason } in &self.rules {
            writeln!(f, "{rule:2}  {verdict:14}  {title}: {reason}")?;
        }
        writeln!(f, "allowed-fast derivation: {}", self.allowed_fast)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Fail(Level::Must) => "fail (must)",
            Self::Fail(Level::Should) => "fail (should)",
            Self::NotObservable => "not observable",
        })
    }
}

impl fmt::Display for Derivation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Masked => "masked",
            Self::Unmasked => "unmasked",
            Self::ZeroBytes => "zero bytes",
            Self::None => "none",
            Self::Unknown => "unknown",
        })
    }
}

/// A verdict and its reason, before they have a rule's number.
#[derive(Clone)]
pub(super) struct Judgement(Verdict, String);

impl Judgement {
    pub(super) fn pass(reason: impl ToString) -> Self {
        Self(Verdict::Pass, reason.to_string())
    }

    pub(super) fn must(reason: impl ToString) -> Self {
        Self(Verdict::Fail(Level::Must), reason.to_string())
    }

    pub(super) fn should(reason: impl ToString) -> Self {
        Self(Verdict::Fail(Level::Should), reason.to_string())
    }

    pub(super) fn unseen(reason: impl ToString) -> Self {
        Self(Verdict::NotObservable, reason.to_string())
    }
}
