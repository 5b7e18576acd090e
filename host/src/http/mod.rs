//! The client for HTTP and HTTPS origins, web seeds and trackers.
//!
//! Every call blocks. Cancellation is noticed between reads and during waits, so give each call its own thread.

mod address;
mod client;
mod clock;
mod connection;
mod credentials;
mod error;
mod limit;
mod probe;
mod proxy;
mod reply;
mod retry;
#[cfg(test)]
mod tests;
mod transfer;

use std::io::Read;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use url::Url;

use self::client::{Client, Environment, Request};
use self::credentials::Credentials;
pub use self::error::Error;
use self::limit::RateLimit;
use self::probe::Sighting;
use self::reply::Reply;
use self::retry::{PATIENCE, Pause};
use self::transfer::Transfer;

/// How to talk to an origin.
#[derive(Clone, Default)]
pub(crate) struct Options {
    /// Sent to the URL's own scheme, host and port, and nowhere else.
    pub headers: Vec<(String, String)>,
    /// Refuses every host and proxy but 127.0.0.0/8, `::1` and `localhost`, before any name is looked up.
    pub loopback_only: bool,
    /// Bytes a second, shared by all clones and children of the [`Origin`].
    pub limit: Option<u64>,
}

/// The version of a file that every answer must belong to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Expect {
    pub length: u64,
    /// Without one only the length is checked, and the caller must check the bytes by their hash.
    pub validator: Option<String>,
}

/// What a transfer tells its sink.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow<'a> {
    /// Part of the file, at most 128 KiB. One call never delivers a byte twice.
    Data { offset: u64, bytes: &'a [u8] },
    /// The origin sends the whole file whatever is asked. All that this call has not yet delivered follows, in order.
    RangesIgnored,
    /// The origin is busy, and is left alone for this long.
    Waiting(Duration),
}

/// A file on an HTTP server. Clones share connections, the rate limit and any pause that the server asks for.
#[derive(Clone)]
pub(crate) struct Origin {
    url: Url,
    canonical: String,
    /// Where redirects last led.
    resolved: Arc<Mutex<Option<Url>>>,
    probed: Arc<Mutex<Option<Sighting>>>,
    shared: Arc<Shared>,
}

struct Shared {
    client: Client,
    clock: Arc<dyn clock::Clock>,
    limit: Option<RateLimit>,
    pause: Pause,
}

impl Origin {
    /// Checks a URL as it was typed or pasted. Nothing is sent.
    pub(crate) fn new(url: &str, options: Options) -> Result<Self, Error> {
        Self::in_environment(url, options, Environment::of_process())
    }

    fn in_environment(url: &str, options: Options, environment: Environment) -> Result<Self, Error> {
        let mut url = address::parse(url)?;
        let credentials = Credentials::take(&mut url, &options.headers)?;
        let limit = options.limit.map(RateLimit::new).transpose()?;
        let clock = environment.clock.clone();
        let client = Client::new(environment, credentials, options.loopback_only);
        client.permit(&url)?;
        Ok(Self::at(url, Arc::new(Shared { client, clock, limit, pause: Pause::default() })))
    }

    fn at(url: Url, shared: Arc<Shared>) -> Self {
        Self { canonical: address::canonical(&url), url, resolved: Arc::default(), probed: Arc::default(), shared }
    }

    /// The normalised URL, without fragment or user. It keeps the query, so it is for hashing and not for showing.
    pub(crate) fn canonical(&self) -> &str {
        &self.canonical
    }

    /// The URL without query or user, for messages.
    pub(crate) fn redacted(&self) -> String {
        self.url[..url::Position::AfterPath].to_owned()
    }

    /// The decoded last segment of the path, unless it is empty or unsafe as a name.
    pub(crate) fn file_name(&self) -> Option<Vec<u8>> {
        address::file_name(&self.url)
    }

    /// Whether a user name, a password or any custom header goes with requests.
    pub(crate) fn has_credentials(&self) -> bool {
        self.shared.client.has_credentials()
    }

    /// Whether the path ends with a slash.
    pub(crate) fn is_folder_url(&self) -> bool {
        self.url.path().ends_with('/')
    }

    /// The file at `components` below this URL, as BEP 19 web seeds name them. `.` and `..` are left out.
    pub(crate) fn child<'a>(&self, components: impl Iterator<Item = &'a [u8]>) -> Self {
        Self::at(address::child(&self.url, components), self.shared.clone())
    }

    /// Delivers `range` of the expected version to `sink`, resuming after cuts.
    ///
    /// Returns `Ok` when all is delivered, or as soon as the sink breaks. Gives up after about 15 s without progress.
    pub(crate) fn fetch(
        &self,
        range: Range<u64>,
        expect: &Expect,
        cancel: &AtomicBool,
        sink: &mut dyn FnMut(Flow<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        Transfer::of_range(self, range, expect, cancel, sink).run()
    }

    /// Delivers whatever the file is now, in order from offset 0. A cut is an error unless resuming is safe.
    ///
    /// Returns `Ok` at the end of the file, or as soon as the sink breaks. Never emits [`Flow::RangesIgnored`].
    pub(crate) fn stream(
        &self,
        cancel: &AtomicBool,
        sink: &mut dyn FnMut(Flow<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        Transfer::of_unknown(self, cancel, sink).run()
    }

    /// Asks where redirects last led, and starts over if that fails: signed URLs expire.
    fn request(&self, request: &Request, cancel: &AtomicBool) -> Result<Reply, Error> {
        let resolved = lock(&self.resolved).clone();
        if let Some(url) = resolved {
            let reply = self.shared.client.follow(&url, request, cancel);
            if reply.as_ref().is_ok_and(Reply::is_content) {
                return reply;
            }
            self.forget_redirects();
            // These are retried after a wait, and then from the original URL.
            if reply.as_ref().map_or_else(Error::is_transient, Reply::is_busy) {
                return reply;
            }
        }
        self.resolve(request, cancel)
    }

    fn resolve(&self, request: &Request, cancel: &AtomicBool) -> Result<Reply, Error> {
        let reply = self.shared.client.follow(&self.url, request, cancel)?;
        *lock(&self.resolved) = (reply.is_content() && *reply.url() != self.url).then(|| reply.url().clone());
        Ok(reply)
    }

    /// Returns whether there were any.
    fn forget_redirects(&self) -> bool {
        lock(&self.resolved).take().is_some()
    }

    fn get_small(&self, max_bytes: usize) -> Result<Vec<u8>, Error> {
        let request = Request { deadline: Some(PATIENCE), ..Request::get(PATIENCE) };
        let mut reply = self.resolve(&request, &AtomicBool::new(false))?;
        if reply.status() != 200 {
            return Err(reply.error());
        }
        let mut body = Vec::new();
        let read = reply.body().take((max_bytes as u64).saturating_add(1)).read_to_end(&mut body);
        read.map_err(|error| Error::from_client(error.into(), reply.url()))?;
        if body.len() > max_bytes {
            return Err(Error::TooLarge { limit: max_bytes });
        }
        Ok(body)
    }
}

impl std::fmt::Debug for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Origin").field(&self.redacted()).finish()
    }
}

/// Takes a short answer, such as a tracker's, in one attempt.
pub(crate) fn get_small(url: &str, max_bytes: usize, loopback_only: bool) -> Result<Vec<u8>, Error> {
    Origin::new(url, Options { loopback_only, ..Options::default() })?.get_small(max_bytes)
}

/// Every value locked here is replaced whole, so a panic elsewhere cannot leave it half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
