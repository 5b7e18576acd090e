//! One call's bytes, over as many requests as it takes.
//!
//! No byte reaches the sink twice, and none before its answer is shown to belong to the expected version.

use std::io::Read;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::client::Request;
use super::reply::{self, Reply};
use super::retry::{PATIENCE, Retry};
use super::{Error, Expect, Flow, Origin, clock};

const READ_SIZE: usize = 128 * 1024;

/// A range drops a silent connection after this long, which leaves time to try another.
const RANGE_SILENCE: Duration = Duration::from_secs(10);

/// Stands for the end of a file of unknown length.
const UNKNOWN_END: u64 = u64::MAX;

type Sink<'a> = &'a mut dyn FnMut(Flow<'_>) -> ControlFlow<()>;

pub(super) struct Transfer<'a> {
    origin: &'a Origin,
    cancel: &'a AtomicBool,
    sink: Sink<'a>,
    retry: Retry<'a>,
    kind: Kind,
    length: Option<u64>,
    validator: Option<String>,
    /// What is still to deliver, in order. There are two when an origin stops honouring ranges part-way.
    missing: Vec<Range<u64>>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// Part of a known version, starting at this offset.
    Range { start: u64 },
    /// All of a known version, since the origin ignores ranges.
    Widened,
    /// All of the version that the first byte comes from.
    Plain { resumable: bool },
}

impl<'a> Transfer<'a> {
    pub(super) fn of_range(
        origin: &'a Origin,
        range: Range<u64>,
        expect: &Expect,
        cancel: &'a AtomicBool,
        sink: Sink<'a>,
    ) -> Self {
        let mut transfer = Self::of_unknown(origin, cancel, sink);
        transfer.kind = Kind::Range { start: range.start };
        transfer.length = Some(expect.length);
        transfer.validator.clone_from(&expect.validator);
        transfer.set_missing([range]);
        transfer
    }

    pub(super) fn of_unknown(origin: &'a Origin, cancel: &'a AtomicBool, sink: Sink<'a>) -> Self {
        let retry = Retry::new(&*origin.shared.clock, &origin.shared.pause, cancel);
        let missing = std::iter::once(0..UNKNOWN_END).collect();
        Self {
            origin,
            cancel,
            sink,
            retry,
            kind: Kind::Plain { resumable: false },
            length: None,
            validator: None,
            missing,
        }
    }

    pub(super) fn run(mut self) -> Result<(), Error> {
        while let Some(wanted) = self.wanted() {
            match self.attempt(wanted) {
                Ok(()) => {}
                Err(error) if error.is_transient() => {
                    self.check_resumable()?;
                    // One cut is no reason to leave a mirror, and the next may have other validators.
                    if self.retry.is_retrying() {
                        self.origin.forget_redirects();
                    }
                    self.retry.failed(error)?;
                }
                // An expired link may lead to some other page instead of failing.
                Err(Error::Changed) if !self.retry.is_retrying() && self.origin.forget_redirects() => {
                    self.retry.failed(Error::Changed)?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn check_resumable(&self) -> Result<(), Error> {
        match (self.kind, self.wanted()) {
            (Kind::Plain { resumable: false }, Some(wanted)) if wanted.start > 0 => {
                Err(Error::Cut { received: wanted.start })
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

    /// A sink that breaks wants nothing more.
    fn emit(&mut self, flow: Flow<'_>) {
        if (self.sink)(flow).is_break() {
            self.missing.clear();
        }
    }

    /// Makes one request. `Ok` means progress, a pause or the end.
    fn attempt(&mut self, mut wanted: Range<u64>) -> Result<(), Error> {
        self.check_resumable()?;
        if let Some(left) = self.retry.pause_left() {
            self.emit(Flow::Waiting(left));
            if self.missing.is_empty() {
                return Ok(());
            }
            self.retry.wait_for_origin()?;
        }
        let is_fresh = matches!(self.kind, Kind::Plain { .. }) && wanted.start == 0;
        if is_fresh {
            (self.length, self.validator) = (None, None);
            wanted = 0..UNKNOWN_END;
            self.set_missing([wanted.clone()]);
        }
        let request = self.request(&wanted);
        let mut reply = self.origin.request(&request, self.cancel)?;
        let (body, total) = match reply.status() {
            200 => (0..reply.length().or(self.length).unwrap_or(UNKNOWN_END), reply.length()),
            206 => reply.content_range().map(|range| (range.bytes, range.total))?,
            412 | 416 if request.range.is_some() => return Err(self.unsatisfiable(wanted.start)),
            _ if reply.is_busy() => return self.retry.busy(reply.retry_after(), reply.error()),
            _ => return Err(reply.error()),
        };
        if is_fresh {
            self.adopt(&reply);
        } else if !self.is_same_version(&reply, &body, total, wanted.start) {
            return Err(Error::Changed);
        }
        if reply.status() == 206 && !body.contains(&wanted.start) {
            return Err(reply.bad("a different part than was asked for"));
        }
        self.length = self.length.or(total);
        self.set_missing(self.missing.clone());
        if reply.status() == 200 && request.range.is_some() {
            self.widen(wanted.start);
        }
        self.receive(&mut reply, body)
    }

    fn request(&self, wanted: &Range<u64>) -> Request {
        let mut request = Request::get(match self.kind {
            Kind::Plain { .. } => PATIENCE,
            Kind::Range { .. } | Kind::Widened => self.retry.time_left().min(RANGE_SILENCE),
        });
        if *wanted != (0..self.length.unwrap_or(UNKNOWN_END)) {
            let last = self.length.map(|_| (wanted.end - 1).to_string());
            request.range = Some(format!("bytes={}-{}", wanted.start, last.unwrap_or_default()));
            request.if_range = self.validator.clone().filter(|validator| reply::suits_if_range(validator));
        }
        request
    }

    /// The origin has nothing at `offset`. Of a file of unknown length, that may only mean a cut at its very end.
    fn unsatisfiable(&self, offset: u64) -> Error {
        if self.length.is_some() { Error::Changed } else { Error::Cut { received: offset } }
    }

    /// Makes this answer's version the expected one.
    fn adopt(&mut self, reply: &Reply) {
        self.validator = reply.validator();
        self.kind = Kind::Plain { resumable: self.validator.is_some() && !reply.is_encoded_on_demand() };
    }

    fn is_same_version(&self, reply: &Reply, body: &Range<u64>, total: Option<u64>, next: u64) -> bool {
        let length_fits = match self.length {
            Some(length) => body.end <= length && total.is_none_or(|total| total == length),
            None => total.is_none_or(|total| total >= next),
        };
        length_fits
            && !reply.is_encoded_on_demand()
            && self.validator.as_ref().is_none_or(|validator| reply.is_version(validator))
    }

    /// Takes the whole file, since it is coming anyway. This call has delivered its range up to `next`.
    fn widen(&mut self, next: u64) {
        if let Kind::Range { start } = self.kind {
            self.kind = Kind::Widened;
            self.set_missing([0..start, next..UNKNOWN_END]);
            self.emit(Flow::RangesIgnored);
        }
    }

    /// Reads a body that should hold the bytes `body` of the file.
    fn receive(&mut self, reply: &mut Reply, body: Range<u64>) -> Result<(), Error> {
        let shared = &self.origin.shared;
        let mut buffer = vec![0; shared.limit.as_ref().map_or(READ_SIZE, |limit| limit.read_size().min(READ_SIZE))];
        let mut offset = body.start;
        while offset < body.end && !self.missing.is_empty() {
            clock::check(self.cancel)?;
            let count = read(reply, &mut buffer)?;
            if count == 0 {
                return self.ended_at(offset, reply, &body);
            }
            let end = offset.saturating_add(count as u64);
            // The last bytes are held back until the body is seen to end with them.
            if end > body.end || (end == body.end && goes_on(reply)?) {
                return Err(wrong_length(reply));
            }
            if let Some(limit) = &shared.limit {
                shared.clock.sleep_until(limit.charge(count, shared.clock.now()), self.cancel)?;
            }
            self.deliver(offset, &buffer[..count]);
            offset = end;
        }
        Ok(())
    }

    /// Handles a body that ended in good order, but before `body.end`.
    fn ended_at(&mut self, offset: u64, reply: &Reply, body: &Range<u64>) -> Result<(), Error> {
        if body.end == UNKNOWN_END && self.wanted().is_some_and(|wanted| wanted.start == offset) {
            self.missing.clear();
            return Ok(());
        }
        if reply.is_chunked() {
            return Err(wrong_length(reply));
        }
        Err(Error::from_client(ureq::Error::Io(std::io::ErrorKind::UnexpectedEof.into()), reply.url()))
    }

    /// Passes on those of `bytes` that are missing.
    fn deliver(&mut self, offset: u64, bytes: &[u8]) {
        let end = offset + bytes.len() as u64;
        while let Some(first) = self.missing.first_mut().filter(|first| first.start < end) {
            let part = first.start..first.end.min(end);
            first.start = part.end;
            self.missing.retain(|range| !range.is_empty());
            let bytes = &bytes[(part.start - offset) as usize..(part.end - offset) as usize];
            self.emit(Flow::Data { offset: part.start, bytes });
            self.retry.progressed();
        }
    }
}

fn read(reply: &mut Reply, buffer: &mut [u8]) -> Result<usize, Error> {
    let result = reply.body().read(buffer);
    result.map_err(|error| Error::from_client(error.into(), reply.url()))
}

/// Whether a body holds more than was expected. A part states its extent, so a cut just after it loses nothing.
fn goes_on(reply: &mut Reply) -> Result<bool, Error> {
    match read(reply, &mut [0]) {
        Err(_) if reply.status() == 206 => Ok(false),
        result => Ok(result? > 0),
    }
}

fn wrong_length(reply: &Reply) -> Error {
    if reply.status() == 200 { Error::Changed } else { reply.bad("a part of another length than it stated") }
}
