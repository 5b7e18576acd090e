//! The duties of a driver, and how a program has fared with them.

use std::fmt;

use serde::Serialize;

use crate::probe::{Level, Verdict};

/// One part of the driving contract, or of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Duty::demand` describes each")]
pub enum Duty {
    Accept,
    Dial,
    Connected,
    Transmit,
    UnusedBytes,
    ReadOn,
    BufferSize,
    Close,
    Timer,
    Channel,
    ReadGap,
    NoBlocking,
    UnsentBytes,
    Reset,
    Prepare,
    Written,
    Store,
    Verify,
    Content,
    FreshSeed,
    Closed,
    HonestHash,
}

/// The outcome of a check.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// One finding for each duty, in the order in which they were tried.
    pub duties: Vec<Finding>,
}

/// The verdict on one duty.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The duty.
    pub duty: Duty,
    /// What it demands.
    pub demand: &'static str,
    /// Whether the program does that.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What was seen, unless it passed.
    pub reason: String,
}

/// The duty that was neglected, and what showed that.
pub(super) struct Breach(pub(super) Duty, pub(super) String);

impl Duty {
    /// Its name in reports.
    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(Into::into)).unwrap_or_default()
    }

    /// What it demands, in the words of the driving contract.
    pub fn demand(self) -> &'static str {
        match self {
            Self::Accept => "give each accepted socket to handle_accept, and its bytes to handle_stream",
            Self::Dial => "connect for each Action::Dial; the first comes only after handle_timeout",
            Self::Connected => "call handle_connected once a dial has connected",
            Self::Transmit => "after Action::Transmit, call poll_transmit until it gives None",
            Self::UnusedBytes => "keep the bytes that handle_stream has not used, and append to them",
            Self::ReadOn => "read a socket for as long as it has bytes",
            Self::BufferSize => "keep a buffer of Limits::buffer_size() for each connection",
            Self::Close => "close the socket for each Action::Close",
            Self::Timer => "call handle_timeout at the time of poll_timeout, even if no socket stirs",
            Self::Channel => "answer an Open for shared content with Accept, and give its metadata",
            Self::ReadGap => "fill the gap of a Transmit::Read from its offset, and then call handle_read",
            Self::NoBlocking => "serve other connections while one socket has no room",
            Self::UnsentBytes => "keep what a socket has not taken, and go on when it has room",
            Self::Reset => "outlive a connection that is reset in the middle of a write",
            Self::Prepare => "answer Action::Prepare with handle_prepared",
            Self::Written => "give every Write back to handle_written",
            Self::Store => "store each Write at its offset, and hash the range of an Action::Verify",
            Self::Verify => "answer Action::Verify with handle_verified, and end at Event::Complete",
            Self::Content => "deliver the bytes that were stored",
            Self::FreshSeed => "make each node with a fresh random seed",
            Self::Closed => "give the end of any socket to handle_closed",
            Self::HonestHash => "answer Action::Verify with the hash of what is stored",
        }
    }
}

impl Report {
    /// The duty that the program neglects, if there is one.
    pub fn breach(&self) -> Option<&Finding> {
        self.duties.iter().find(|finding| matches!(finding.verdict, Verdict::Fail(_)))
    }

    /// Those of the `duties` that come before a breach have passed, unless they are `unseen` for a reason.
    pub(super) fn new(duties: &[Duty], outcome: Result<(), Breach>, unseen: &[(Duty, &str)]) -> Self {
        let breach = outcome.err();
        let last = breach.as_ref().and_then(|Breach(duty, _)| duties.iter().position(|other| other == duty));
        let judge = |(place, &duty): (usize, &Duty)| {
            let (verdict, reason) = match (&breach, unseen.iter().find(|(other, _)| *other == duty)) {
                (Some(Breach(_, reason)), _) if Some(place) == last => (Verdict::Fail(Level::Must), &reason[..]),
                (Some(_), _) if Some(place) > last => (Verdict::NotObservable, "it rests on the duty that failed"),
                (_, Some(&(_, reason))) => (Verdict::NotObservable, reason),
                _ => (Verdict::Pass, ""),
            };
            Finding { duty, demand: duty.demand(), verdict, reason: reason.into() }
        };
        Self { duties: duties.iter().enumerate().map(judge).collect() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut has_failed = false;
        for Finding { duty, demand, verdict, reason } in &self.duties {
            writeln!(f, "{verdict:14}  {:12}  {demand}", duty.name())?;
            if !reason.is_empty() && !has_failed {
                writeln!(f, "{:30}{reason}", "")?;
            }
            has_failed |= matches!(verdict, Verdict::Fail(_));
        }
        Ok(())
    }
}

/// Turns what went wrong into a breach.
pub(super) trait Blame<T> {
    fn blame(self, duty: Duty, occasion: &str) -> Result<T, Breach>;
}

impl<T, E: fmt::Display> Blame<T> for Result<T, E> {
    fn blame(self, duty: Duty, occasion: &str) -> Result<T, Breach> {
        self.map_err(|trouble| Breach(duty, format!("{occasion}, {trouble}")))
    }
}
