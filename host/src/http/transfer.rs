//! Bytes of a file, over as many requests as it takes.
//!
//! No byte is given twice, and none before its response is shown to belong to the expected version.

use std::io::ErrorKind;
use std::ops::Range;
use std::time::Duration;

use lanfirst_core::origin::{Hop, Validator};

use super::error::Error;
use super::origin::{Origin, Request};
use super::reply::Reply;
use super::retry::Retry;

const READ_SIZE: usize = 128 * 1024;
/// A range drops a connection that falls silent for this part of the patience, which leaves time to try another.
const RANGE_SILENCE: f32 = 2.0 / 3.0;
/// A read that is given less time than this could fail on a healthy but distant origin.
const SHORTEST_SILENCE: Duration = Duration::from_secs(2);
/// An origin that has taken longer than this to answer is announced as waiting.
const SLOW: Duration = Duration::from_secs(1);
/// How many times in a row a request may reach a backend with another validator.
const BACKEND_TRIES: u32 = 16;
/// Stands for the end of a file of unknown length.
const UNKNOWN_END: u64 = u64::MAX;

/// The version of a file that every response must belong to.
#[derive(Clone, Debug)]
pub(crate) struct Expect {
    pub length: u64,
    /// Its validator, and the response that gave it. Without them the caller must check the bytes by their hash.
    pub version: Option<(Validator, Hop)>,
    /// Whether another validator may only mean that another backend has answered.
    pub has_backends: bool,
}

/// What a transfer gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Flow<Bytes> {
    /// Part of the file, at most 128 KiB.
    Data { offset: u64, bytes: Bytes },
    /// The origin sends the whole file whatever is asked. All that has not been given yet follows, in order.
    RangesIgnored,
    /// Nothing is expected for this long, since the origin is busy or slow to answer.
    Waiting(Duration),
}

/// It gives up after the client's patience has passed without progress.
pub(crate) struct Transfer<'a> {
    origin: &'a Origin,
    retry: Retry<'a>,
    kind: Kind,
    length: Option<u64>,
    version: Option<(Validator, Hop)>,
    /// How many more responses may come from other backends, and how many may in a row.
    backend_tries: (u32, u32),
    /// What is still to give, in order. There are two when an origin stops honouring ranges part-way.
    missing: Vec<Range<u64>>,
    step: Step,
    /// A response with the whole file, in case a link that works once refuses a range.
    spare: Option<Reply>,
    buffer: Vec<u8>,
    /// The part of the file that is in the buffer.
    buffered: Range<u64>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Part of a known version, starting at this offset.
    Range { start: u64 },
    /// All of a known version, since the origin ignores ranges.
    Widened,
    /// All of the version that the first byte comes from.
    Plain { is_resumable: bool },
}

enum Step {
    /// Say how long the next response will take, if that is long.
    Announce,
    Request,
    /// Check a probe's response, which is open already.
    Adopt(Box<Reply>),
    /// Read a body, of which these bytes of the file should be left.
    Read(Box<Reply>, Range<u64>),
}

impl<'a> Transfer<'a> {
    /// Gives `range` of the expected version, resuming after cuts. `open` is a response that holds the whole file.
    pub(crate) fn range(origin: &'a Origin, range: Range<u64>, expect: Expect, open: Option<Reply>) -> Self {
        let tries = if expect.has_backends { BACKEND_TRIES } else { 0 };
        let (open, spare) = if range.start == 0 { (open, None) } else { (None, open) };
        let mut transfer = Self {
            spare,
            kind: Kind::Range { start: range.start },
            length: Some(expect.length),
            version: expect.version,
            backend_tries: (tries, tries),
            ..Self::whole(origin, open)
        };
        transfer.set_missing([range]);
        transfer
    }

    /// Gives whatever the file is now, in order from offset 0. A cut is an error unless resuming is safe.
    pub(crate) fn whole(origin: &'a Origin, open: Option<Reply>) -> Self {
        Self {
            origin,
            retry: origin.retry(),
            kind: Kind::Plain { is_resumable: false },
            length: None,
            version: None,
            backend_tries: (0, 0),
            missing: std::iter::once(0..UNKNOWN_END).collect(),
            step: open.map_or(Step::Announce, |reply| Step::Adopt(Box::new(reply))),
            buffer: vec![0; origin.limit().map_or(READ_SIZE, |limit| limit.read_size().min(READ_SIZE))],
            spare: None,
            buffered: 0..0,
        }
    }

    /// `None` once all is given.
    pub(crate) async fn next(&mut self) -> Result<Option<Flow<&[u8]>>, Error> {
        while let Some(wanted) = self.wanted() {
            if let Some(part) = self.take_buffered() {
                let in_buffer = (part.start - self.buffered.start) as usize..(part.end - self.buffered.start) as usize;
                return Ok(Some(Flow::Data { offset: part.start, bytes: &self.buffer[in_buffer] }));
            }
            match self.advance(wanted).await {
                Ok(None) => {}
                Ok(notice) => return Ok(notice),
                Err(error) => self.recover(error).await?,
            }
        }
        Ok(None)
    }

    /// Takes one step. After a failure, the next one is a new request.
    async fn advance(&mut self, wanted: Range<u64>) -> Result<Option<Flow<&'static [u8]>>, Error> {
        match std::mem::replace(&mut self.step, Step::Announce) {
            Step::Announce => {
                self.step = Step::Request;
                let latency = Some(self.origin.latency()).filter(|&latency| latency > SLOW).unwrap_or_default();
                Ok(Some(self.retry.pause_left() + 2 * latency).filter(|wait| !wait.is_zero()).map(Flow::Waiting))
            }
            Step::Request => {
                self.check_resumable()?;
                self.retry.wait_for_origin().await;
                let request = self.request(&wanted);
                let reply = self.origin.request(&request).await?;
                self.adopt(Box::new(reply), wanted.start, request.range.is_some())
            }
            Step::Adopt(reply) => self.adopt(reply, wanted.start, false),
            Step::Read(reply, body) => self.read(reply, body).await.map(|()| None),
        }
    }

    async fn recover(&mut self, error: Error) -> Result<(), Error> {
        if error.is_transient() {
            self.check_resumable()?;
            // One cut is no reason to leave a mirror, and the next may have other validators.
            if self.retry.is_retrying() {
                self.origin.forget_redirects();
            }
            self.retry.failed(error).await
        } else if error == Error::Changed && self.backend_tries.0 > 0 {
            self.backend_tries.0 -= 1;
            self.version.iter().for_each(|(_, hop)| self.origin.try_another_backend(&hop.url));
            Ok(())
        } else if error == Error::Changed && !self.retry.is_retrying() && self.origin.forget_redirects() {
            // An expired link may lead to some other page instead of failing.
            self.retry.failed(error).await
        } else {
            self.step = Step::Adopt(Box::new(self.spare.take().ok_or(error)?));
            Ok(())
        }
    }

    fn request(&self, wanted: &Range<u64>) -> Request {
        let mut request = Request::default();
        let validator = self.version.as_ref().and_then(|(validator, _)| validator.for_if_range());
        if !self.is_fresh(wanted.start) && *wanted != (0..self.length.unwrap_or(UNKNOWN_END)) {
            let last = self.length.map(|_| (wanted.end - 1).to_string());
            request.range = Some(format!("bytes={}-{}", wanted.start, last.unwrap_or_default()));
            request.condition = validator.map(|validator| ("If-Range", validator.into()));
        }
        // The wrong backend then answers 412, where it would send the whole file.
        if let Some(tag) = validator.filter(|validator| validator.starts_with('"') && self.backend_tries.1 > 0) {
            request.condition = Some(("If-Match", tag.into()));
        }
        request
    }

    /// Checks a response to a request for the bytes from `next` on, and makes it the one to read.
    fn adopt(&mut self, reply: Box<Reply>, next: u64, was_ranged: bool) -> Result<Option<Flow<&'static [u8]>>, Error> {
        let head = reply.head();
        let is_fresh = self.is_fresh(next);
        let (body, total) = match head.status {
            _ if head.is_whole() => {
                let expected = self.length.filter(|_| !is_fresh);
                (0..head.content_length().or(expected).unwrap_or(UNKNOWN_END), head.content_length())
            }
            206 => {
                let part = head.content_range().ok_or_else(|| reply.bad("a part without a valid Content-Range"))?;
                (part.bytes, part.total)
            }
            412 if self.version.is_some() => return Err(Error::Changed),
            416 if was_ranged => return self.end_at_unsatisfiable(&reply, next).map(|()| None),
            429 | 503 => return self.retry.busy(reply.retry_after(), self.origin.refusal(&reply)).map(|()| None),
            _ => return Err(self.origin.refusal(&reply)),
        };
        // What is compressed as it is sent need not come out the same twice, whatever its validator says.
        let is_made_on_demand = head.is_whole() && head.is_encoded() && total.is_none();
        if is_fresh {
            self.version = Validator::of(head).map(|validator| (validator, reply.hop.clone()));
            self.kind = Kind::Plain { is_resumable: self.version.is_some() && !is_made_on_demand };
            self.length = None;
            self.missing = std::iter::once(0..UNKNOWN_END).collect();
        } else if is_made_on_demand || !self.fits(&body, total, next) || !self.is_same_version(&reply) {
            return Err(Error::Changed);
        }
        if head.status == 206 && !body.contains(&next) {
            return Err(reply.bad("a different part than was asked for"));
        }
        self.length = self.length.or(total);
        self.set_missing(self.missing.clone());
        let ignores_ranges = was_ranged && head.is_whole();
        self.step = Step::Read(reply, body);
        self.spare = None;
        match self.kind {
            // The whole file is coming anyway, so all of it is taken.
            Kind::Range { start } if ignores_ranges => {
                self.kind = Kind::Widened;
                self.set_missing([0..start, next..UNKNOWN_END]);
                Ok(Some(Flow::RangesIgnored))
            }
            _ => Ok(None),
        }
    }

    /// Fills the buffer from a body that should hold the bytes `body` of the file.
    async fn read(&mut self, mut reply: Box<Reply>, body: Range<u64>) -> Result<(), Error> {
        let patience = self.origin.patience();
        let silence = match self.kind {
            Kind::Plain { .. } => patience,
            _ => self.retry.time_left().max(SHORTEST_SILENCE).min(patience.mul_f32(RANGE_SILENCE)),
        };
        self.buffered = 0..0;
        let count = reply.read(&mut self.buffer, silence).await?;
        if count == 0 {
            return self.end_early(&reply, &body);
        }
        let end = body.start.saturating_add(count as u64);
        // The last bytes are held back until the body is seen to end with them. A part states its extent, so a cut
        // just after it loses nothing.
        if end >= body.end {
            let rest = reply.peek(1, silence).await.map(|rest| !rest.is_empty());
            if end > body.end
                || rest.or_else(|error| if reply.head().status == 206 { Ok(false) } else { Err(error) })?
            {
                return Err(wrong_length(&reply));
            }
        } else {
            self.step = Step::Read(reply, end..body.end);
        }
        if let Some(limit) = self.origin.limit() {
            self.origin.clock().sleep(limit.charge(count, self.origin.clock().now())).await;
        }
        self.buffered = body.start..end;
        Ok(())
    }

    /// Handles a body that has ended in good order, with the bytes `body` not sent.
    fn end_early(&mut self, reply: &Reply, body: &Range<u64>) -> Result<(), Error> {
        if body.end == UNKNOWN_END && self.wanted().is_some_and(|wanted| wanted.start == body.start) {
            self.missing.clear();
            Ok(())
        } else if reply.head().has_token("transfer-encoding", "chunked") {
            Err(wrong_length(reply))
        } else {
            Err(Error::talking(&ErrorKind::UnexpectedEof.into(), &reply.hop.url))
        }
    }

    /// The origin has nothing at `next`. A file of unknown length may have been cut at its very end.
    fn end_at_unsatisfiable(&mut self, reply: &Reply, next: u64) -> Result<(), Error> {
        let was_conditional = self.version.as_ref().is_some_and(|(validator, _)| validator.for_if_range().is_some());
        match self.length {
            Some(_) => Err(Error::Changed),
            None if was_conditional && reply.head().file_length() == Some(next) => {
                self.missing.clear();
                Ok(())
            }
            None => Err(Error::Cut { received: next }),
        }
    }

    /// The next missing part of the file that is in the buffer, which counts as given from now on.
    fn take_buffered(&mut self) -> Option<Range<u64>> {
        let first = self.missing.first_mut().filter(|first| self.buffered.contains(&first.start))?;
        let part = first.start..first.end.min(self.buffered.end);
        first.start = part.end;
        self.missing.retain(|range| !range.is_empty());
        self.retry.progressed();
        self.backend_tries.0 = self.backend_tries.1;
        Some(part)
    }

    fn fits(&self, body: &Range<u64>, total: Option<u64>, next: u64) -> bool {
        match self.length {
            Some(length) => body.end <= length && total.is_none_or(|total| total == length),
            None => total.is_none_or(|total| total >= next),
        }
    }

    fn is_same_version(&self, reply: &Reply) -> bool {
        self.version.as_ref().is_none_or(|(validator, hop)| validator.matches(reply.head()) && reply.hop.continues(hop))
    }

    /// Whether nothing has been given of a file that may be any version.
    fn is_fresh(&self, next: u64) -> bool {
        matches!(self.kind, Kind::Plain { .. }) && next == 0
    }

    fn check_resumable(&self) -> Result<(), Error> {
        match (self.kind, self.wanted()) {
            (Kind::Plain { is_resumable: false }, Some(Range { start: received @ 1.., .. })) => {
                Err(Error::Cut { received })
            }
            _ => Ok(()),
        }
    }

    /// The one range that covers all that is missing.
    fn wanted(&self) -> Option<Range<u64>> {
        Some(self.missing.first()?.start..self.missing.last()?.end)
    }

    fn set_missing(&mut self, ranges: impl IntoIterator<Item = Range<u64>>) {
        let end = self.length.unwrap_or(UNKNOWN_END);
        let ranges = ranges.into_iter().map(|range| range.start..range.end.min(end));
        self.missing = ranges.filter(|range| !range.is_empty()).collect();
    }
}

fn wrong_length(reply: &Reply) -> Error {
    if reply.head().is_whole() { Error::Changed } else { reply.bad("a part of another length than it stated") }
}
