//! The node's jobs on HTTP: a URL's server, a torrent's web seeds, and trackers.
//!
//! Each call blocks until its job is over, and so runs on a thread of its own.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use lanfirst_core::node::{Job, OriginFault, Probe};

use super::writers::Backlog;
use super::{Core, Engine};
use crate::disk::{Entry, Kind, Manifest};
use crate::error::{OrOutcome, Outcome};
use crate::http::{self, Expect, Flow, Options, Origin};
use crate::sync::lock;
use crate::{Error, Get};

/// With this many bytes waiting to be written, origins are not read.
const MAX_BACKLOG: usize = 4 << 20;
const MAX_TRACKER_REPLY: usize = 1 << 20;
const MAX_WEB_SEEDS: usize = 8;
static ZEROS: [u8; 16 << 10] = [0; 16 << 10];

/// A download's origin.
pub(crate) struct Remote {
    /// The URL, or the web seeds in the order in which they are tried.
    origins: Vec<Origin>,
    are_web_seeds: bool,
    current: AtomicUsize,
    probed_length: Mutex<Option<u64>>,
    last_error: Mutex<Option<Error>>,
}

/// One [`Action::Origin`](lanfirst_core::node::Action::Origin) under way.
struct Delivery<'a> {
    engine: &'a Arc<Engine>,
    backlog: Arc<Backlog>,
    job: Job,
    /// What the node still waits for.
    rest: Range<u64>,
    /// The server sends the whole of a single file, and the node has been told.
    is_widened: bool,
    is_unwanted: bool,
}

impl Remote {
    pub(crate) fn of_url(engine: &Engine, get: &Get) -> Result<Self, Error> {
        // With no request to come, the URL is only a name, and may be anywhere.
        let loopback_only = engine.network.loopback_only && !get.lan_only;
        let options = Options { headers: get.headers.clone(), loopback_only, limit: get.origin_limit };
        Ok(Self::new(vec![Origin::new(&get.source, options).or_outcome()?], false))
    }

    /// `None` if none of them can be used. They get no custom headers, since a torrent can name any host.
    pub(crate) fn of_web_seeds(engine: &Engine, get: &Get, urls: &[String]) -> Result<Option<Self>, Error> {
        let options =
            Options { headers: Vec::new(), loopback_only: engine.network.loopback_only, limit: get.origin_limit };
        let mut origins = Vec::new();
        for url in urls.iter().take(MAX_WEB_SEEDS) {
            match Origin::new(url, options.clone()) {
                Ok(origin) => origins.push(origin),
                Err(error @ http::Error::ZeroLimit) => return Err(error.outcome()),
                Err(error) => engine.events.warn(format_args!("a web seed is left out: {error}")),
            }
        }
        Ok((!origins.is_empty()).then(|| Self::new(origins, true)))
    }

    /// A URL that is to go in a link, in its clean form.
    pub(crate) fn check_url(url: &str) -> Result<String, Error> {
        let origin = Origin::new(url, Options::default()).or_outcome()?;
        if origin.has_credentials() {
            return Err(Error::BadArgument(
                "a link is passed on, so leave the user and password out of its URLs".into(),
            ));
        }
        Ok(origin.canonical().into())
    }

    /// The URL in the one spelling that every member gives it.
    pub(crate) fn name(&self) -> &str {
        self.origins[0].canonical()
    }

    pub(crate) fn file_name(&self) -> Option<Vec<u8>> {
        self.origins[0].file_name()
    }

    pub(crate) fn has_credentials(&self) -> bool {
        self.origins[0].has_credentials()
    }

    pub(crate) fn probed_length(&self) -> Option<u64> {
        *lock(&self.probed_length)
    }

    /// What lies behind the last [`OriginFault`].
    pub(crate) fn last_error(&self) -> Option<Error> {
        lock(&self.last_error).clone()
    }

    pub(crate) fn probe(&self, engine: &Arc<Engine>, job: Job, cancel: &AtomicBool) {
        let result = self.origins[0].probe(cancel).map_err(|error| self.fault(error)).map(|found| {
            *lock(&self.probed_length) = found.length;
            let mut probe = Probe::default();
            probe.length = found.length;
            probe.validator = found.validator;
            probe.private = found.private || self.has_credentials();
            probe.seen = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
            probe
        });
        engine.with(|core, now| core.node.handle_probe(now, job, result));
    }

    /// Delivers a range of the content to the node.
    pub(crate) fn fetch(
        &self,
        engine: &Arc<Engine>,
        job: Job,
        manifest: &Manifest,
        range: Range<u64>,
        validator: Option<String>,
        cancel: &AtomicBool,
    ) {
        let backlog = engine.core().writers.backlog.clone();
        let mut delivery = Delivery { engine, backlog, job, rest: range, is_widened: false, is_unwanted: false };
        let first = self.current.load(Ordering::Relaxed);
        let mut result = Ok(());
        for index in (first..self.origins.len()).chain(0..first) {
            self.current.store(index, Ordering::Relaxed);
            result = self.fetch_from(&self.origins[index], &mut delivery, manifest, &validator, cancel);
            if result.is_ok() || delivery.is_widened {
                break;
            }
        }
        let result = result.map_err(|error| self.fault(error));
        engine.with(|core, now| core.node.handle_origin_end(now, job, result));
    }

    /// Delivers the whole file in order, without the node.
    pub(crate) fn stream(
        &self,
        cancel: &AtomicBool,
        sink: &mut dyn FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut written = Ok(());
        let read = self.origins[0].stream(cancel, &mut |flow| {
            if let Flow::Data { bytes, .. } = flow {
                written = sink(bytes);
            }
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        written.and(read.or_outcome())
    }

    fn new(origins: Vec<Origin>, are_web_seeds: bool) -> Self {
        let (probed_length, last_error) = Default::default();
        Self { origins, are_web_seeds, current: AtomicUsize::new(0), probed_length, last_error }
    }

    fn fetch_from(
        &self,
        origin: &Origin,
        delivery: &mut Delivery<'_>,
        manifest: &Manifest,
        validator: &Option<String>,
        cancel: &AtomicBool,
    ) -> Result<(), http::Error> {
        let mut end = 0;
        for file in &manifest.files {
            let start = end;
            end += file.length;
            if delivery.is_over() {
                break;
            }
            if end <= delivery.rest.start {
                continue;
            }
            if file.kind == Kind::Padding {
                delivery.pad(end);
                continue;
            }
            let range = delivery.rest.start - start..delivery.rest.end.min(end) - start;
            let expect = Expect { length: file.length, validator: validator.clone() };
            let mut sink = |flow: Flow<'_>| delivery.take(flow, start, !manifest.is_folder);
            self.locate(origin, manifest, file).fetch(range, &expect, cancel, &mut sink)?;
        }
        Ok(())
    }

    /// By BEP 19, a web seed is the folder that holds the torrent's name, or else the single file itself.
    fn locate(&self, origin: &Origin, manifest: &Manifest, file: &Entry) -> Origin {
        if self.are_web_seeds && (manifest.is_folder || origin.is_folder_url()) {
            origin.child([&manifest.name[..]].into_iter().chain(file.path.components()))
        } else {
            origin.clone()
        }
    }

    fn fault(&self, error: http::Error) -> OriginFault {
        use http::Error as Http;
        let fault = match error {
            Http::NotFound => OriginFault::NotFound,
            Http::Changed => OriginFault::Changed,
            Http::Unreachable { .. } | Http::Busy { .. } | Http::Status { status: 500.., .. } | Http::Cancelled => {
                OriginFault::Unreachable
            }
            _ => OriginFault::Refused,
        };
        *lock(&self.last_error) = Some(error.outcome());
        fault
    }
}

impl Delivery<'_> {
    fn is_over(&self) -> bool {
        self.is_unwanted || (self.rest.is_empty() && !self.is_widened)
    }

    /// Takes what comes for the file that starts at `start` in the content.
    fn take(&mut self, flow: Flow<'_>, start: u64, is_only_file: bool) -> ControlFlow<()> {
        match flow {
            Flow::Data { offset, bytes } if self.is_widened => self.deliver(offset, bytes),
            Flow::Data { offset, bytes } => {
                // A server that ignores ranges also sends the parts of a folder's file that were not asked for.
                let within = |at: u64| at.saturating_sub(start + offset).min(bytes.len() as u64) as usize;
                let wanted = &bytes[within(self.rest.start)..within(self.rest.end)];
                if !wanted.is_empty() {
                    self.deliver(self.rest.start, wanted);
                    self.rest.start += wanted.len() as u64;
                }
                // Its answer is cut off once it has passed our range. Any other is left to end, to keep its connection.
                if self.rest.is_empty() && within(self.rest.end) < bytes.len() {
                    return ControlFlow::Break(());
                }
            }
            Flow::RangesIgnored if is_only_file => {
                self.is_widened = true;
                self.engine.with(|core, now| core.node.handle_origin_without_ranges(now, self.job));
            }
            Flow::RangesIgnored => {}
            Flow::Waiting(span) => self.engine.with(|core, now| core.node.handle_origin_waiting(now, self.job, span)),
        }
        if self.is_unwanted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn pad(&mut self, end: u64) {
        while !self.is_over() && self.rest.start < end {
            let length = (self.rest.end.min(end) - self.rest.start).min(ZEROS.len() as u64);
            self.deliver(self.rest.start, &ZEROS[..length as usize]);
            self.rest.start += length;
        }
    }

    fn deliver(&mut self, offset: u64, bytes: &[u8]) {
        let has_room = || self.backlog.bytes.load(Ordering::SeqCst) < MAX_BACKLOG || self.engine.is_stopping();
        self.backlog.shrunk.wait(None, || has_room().then_some(()));
        self.is_unwanted = !self.engine.with(|core, now| {
            let Core { node, transfers, writers, .. } = core;
            node.handle_origin_data(now, self.job, offset, bytes, |write, bytes| writers.write(transfers, write, bytes))
        });
    }
}

pub(super) fn ask_tracker(engine: &Arc<Engine>, job: Job, url: &str) {
    let reply =
        http::get_small(url, MAX_TRACKER_REPLY, engine.network.loopback_only).map_err(|error| error.to_string());
    engine.with(|core, now| core.node.handle_tracker(now, job, reply.as_deref().map_err(String::as_str)));
}

impl Outcome for http::Error {
    fn outcome(self) -> Error {
        let line = crate::text::printable(self.to_string());
        match self {
            Self::Cancelled => Error::Cancelled,
            Self::BadUrl { .. }
            | Self::BadHeader { .. }
            | Self::BadProxy { .. }
            | Self::ZeroLimit
            | Self::NotLoopback { .. } => Error::BadArgument(line),
            Self::NotFound | Self::Unreachable { .. } | Self::Busy { .. } | Self::Status { status: 500.., .. } => {
                Error::NobodyHasIt(line)
            }
            _ => Error::Other(line),
        }
    }
}
