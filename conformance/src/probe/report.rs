//! What the probe found, for people and as JSON.

use std::fmt;

use serde::Serialize;

const SEED_TITLES: [&str; 12] = [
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

/// Several of a downloader's duties can follow from one rule.
const DOWNLOADER_TITLES: [(u8, &str); 11] = [
    (2, "A rejected block is asked for again"),
    (3, "Requests outlive a Choke"),
    (4, "An unrequested Piece closes"),
    (5, "One Bitfield, Have All or Have None"),
    (5, "Have All gives every piece"),
    (5, "Have None gives no piece"),
    (6, "An unrequested Reject closes"),
    (8, "Only allowed pieces are requested while choked"),
    (9, "Allowed Fast is not Have"),
    (9, "Allowed pieces are requested while choked"),
    (12, "Suggest is not Have"),
];

/// What I2P proposal 172 adds.
const I2P_TITLES: [(u8, &str); 2] =
    [(11, "Offers are checked against its own set"), (9, "An offer past the end is ignored")];

/// The outcome of a probe.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The first eight bytes of the client's peer ID, escaped.
    pub client: String,
    /// What it was judged as.
    pub role: Role,
    /// Where its allowed-fast set comes from. Only a seed shows that.
    pub allowed_fast: Derivation,
    /// Which offers it takes up. Only a downloader shows that.
    pub offer_check: OfferCheck,
    /// For a seed, one finding for each rule, in order. A downloader has several for some rules, and none for others.
    pub rules: Vec<Finding>,
}

/// The client's part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Role {
    Seed,
    Downloader,
}

/// Which allowed-fast offers a downloader takes up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OfferCheck {
    /// Any.
    Off,
    /// Those in its own set, and in the set for four zero bytes.
    Lenient,
    /// Only those in its own set.
    Strict,
    /// Only those in the set for four zero bytes.
    ZeroBytes,
    /// It took none, or was not tried.
    Unknown,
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
    /// The start of the destination hash, as in I2P proposal 172.
    DestinationHash,
    /// The same with its last byte zeroed, as if it were an address.
    MaskedHash,
}

impl Report {
    /// Whether a rule passed and none failed.
    pub fn is_success(&self) -> bool {
        let verdicts = || self.rules.iter().map(|finding| finding.verdict);
        verdicts().any(|verdict| verdict == Verdict::Pass)
            && !verdicts().any(|verdict| matches!(verdict, Verdict::Fail(_)))
    }

    pub(super) fn of_seed(client: String, allowed_fast: Derivation, judgements: [Judgement; 12]) -> Self {
        let rules = judgements.into_iter().zip((1..).zip(SEED_TITLES)).map(|(it, rule)| it.on(rule)).collect();
        Self { client, role: Role::Seed, allowed_fast, offer_check: OfferCheck::Unknown, rules }
    }

    pub(super) fn of_downloader(
        client: String,
        offer_check: OfferCheck,
        judgements: [Judgement; 11],
        on_i2p: Option<[Judgement; 2]>,
    ) -> Self {
        let all = judgements.into_iter().chain(on_i2p.into_iter().flatten());
        let rules = all.zip(DOWNLOADER_TITLES.into_iter().chain(I2P_TITLES)).map(|(it, rule)| it.on(rule)).collect();
        Self { client, role: Role::Downloader, allowed_fast: Derivation::Unknown, offer_check, rules }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "client: {}", self.client)?;
        for Finding { rule, title, verdict, reason } in &self.rules {
            writeln!(f, "{rule:2}  {verdict:14}  {title}: {reason}")?;
        }
        match self.role {
            Role::Seed => writeln!(f, "allowed-fast derivation: {}", self.allowed_fast),
            Role::Downloader => writeln!(f, "check of offers: {}", self.offer_check),
        }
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
            Self::DestinationHash => "destination hash",
            Self::MaskedHash => "masked hash",
            Self::None => "none",
            Self::Unknown => "unknown",
        })
    }
}

impl fmt::Display for OfferCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::Lenient => "lenient",
            Self::Strict => "strict",
            Self::ZeroBytes => "zero bytes",
            Self::Unknown => "unknown",
        })
    }
}

/// A verdict and its reason, before they have a rule's number.
#[derive(Clone)]
pub(super) struct Judgement(Verdict, String);

impl Judgement {
    fn on(self, (rule, title): (u8, &'static str)) -> Finding {
        Finding { rule, title, verdict: self.0, reason: self.1 }
    }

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
