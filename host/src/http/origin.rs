//! One URL's server: requests that follow its redirects, each hop with the headers and the cookies that are its own.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cookie_store::{CookieStore, RawCookie};
use lanfirst_core::origin::{self, Digest, Head, Resource, Url};

use super::client::Client;
use super::clock::{Clock, within};
use super::error::{Error, host_of};
use super::limit::RateLimit;
use super::reply::Reply;
use super::retry::{Pause, Retry};
use crate::sync::lock;

const MAX_REDIRECTS: usize = 10;
/// Past this many, further cookies are ignored.
const MAX_COOKIES: usize = 150;
/// A redirect's body is read, to keep its connection, if it is this short and this prompt.
const MAX_REDIRECT_BODY: usize = 16 << 10;
const REDIRECT_BODY_WAIT: Duration = Duration::from_millis(100);

/// A file on an HTTP server.
pub(crate) struct Origin {
    resource: Resource,
    site: Arc<Site>,
    memory: Mutex<Memory>,
}

/// What an origin shares with its children.
struct Site {
    client: Arc<Client>,
    limit: Option<Arc<RateLimit>>,
    pause: Pause,
    /// Some hosts set a cookie on a redirect, and want it back at once. They are never stored.
    cookies: Mutex<CookieStore>,
}

#[derive(Default)]
struct Memory {
    /// Where redirects last led.
    resolved: Option<Url>,
    /// How long the last response took to begin.
    latency: Duration,
    /// The head of the last response that held the whole file.
    whole: Option<Head>,
}

/// What to ask for, besides the URL.
#[derive(Default)]
pub(super) struct Request {
    pub is_head: bool,
    pub range: Option<String>,
    /// If-Range or If-Match, with its value.
    pub condition: Option<(&'static str, String)>,
}

impl Origin {
    /// Nothing is sent yet.
    pub(crate) fn new(client: Arc<Client>, resource: Resource, limit: Option<Arc<RateLimit>>) -> Result<Self, Error> {
        client.permit(resource.url())?;
        let site = Site { client, limit, pause: Pause::default(), cookies: Mutex::default() };
        Ok(Self { resource, site: Arc::new(site), memory: Mutex::default() })
    }

    pub(crate) fn resource(&self) -> &Resource {
        &self.resource
    }

    /// The file at `components` below this URL. It shares the rate limit, and any pause that the server asks for.
    pub(crate) fn child<'a>(&self, components: impl Iterator<Item = &'a [u8]>) -> Self {
        Self { resource: self.resource.child(components), site: self.site.clone(), memory: Mutex::default() }
    }

    /// The digests that came with the whole file, if that was of the version in `probed`. A part comes with fewer.
    pub(crate) fn digests_of_whole(&self, probed: &Head) -> Option<Vec<Digest>> {
        let is_same =
            |whole: &&Head| ["etag", "last-modified"].iter().all(|name| whole.text(name) == probed.text(name));
        lock(&self.memory).whole.as_ref().filter(is_same).map(Digest::in_response)
    }

    /// Takes a short answer, such as a tracker's, in one attempt.
    pub(crate) async fn get_small(&self, limit: usize) -> Result<Vec<u8>, Error> {
        let mut reply = self.resolve(&Request::default()).await?;
        if !reply.head().is_whole() {
            return Err(self.refusal(&reply));
        }
        let body =
            within(self.patience(), async { Ok(reply.peek(limit + 1, self.patience()).await.map(Vec::from)) }).await;
        let body = body.map_err(|error| Error::talking(&error, &reply.hop.url))??;
        if body.len() > limit { Err(Error::TooLarge { limit }) } else { Ok(body) }
    }

    /// Asks where redirects last led, and starts over if that fails, since signed URLs expire.
    pub(super) async fn request(&self, request: &Request) -> Result<Reply, Error> {
        let resolved = lock(&self.memory).resolved.clone();
        if let Some(url) = resolved {
            let reply = self.follow(&url, request).await;
            if reply.as_ref().is_ok_and(|reply| reply.head().is_content() || reply.head().status == 412) {
                return reply;
            }
            self.forget_redirects();
            // These are retried after a wait, and then from the original URL.
            if reply.as_ref().map_or_else(Error::is_transient, |reply| self.refusal(reply).is_transient()) {
                return reply;
            }
        }
        self.resolve(request).await
    }

    /// Asks at the original URL, and remembers where that leads.
    pub(super) async fn resolve(&self, request: &Request) -> Result<Reply, Error> {
        let reply = self.follow(self.resource.url(), request).await?;
        self.remember_redirect(reply.head().is_content().then_some(&reply.hop.url));
        Ok(reply)
    }

    /// Gives the first response that is not a redirect, whatever its status.
    pub(super) async fn follow(&self, url: &Url, request: &Request) -> Result<Reply, Error> {
        let (mut url, mut redirects, started) = (url.clone(), Vec::new(), self.clock().now());
        while redirects.len() <= MAX_REDIRECTS {
            let mut reply = self.send(&url, request).await?;
            let Some(location) = reply.head().location() else {
                let mut memory = lock(&self.memory);
                memory.latency = self.clock().now() - started;
                if reply.head().is_whole() && !request.is_head {
                    memory.whole = Some(reply.head().clone());
                }
                reply.redirects = redirects;
                return Ok(reply);
            };
            url = origin::redirect(&url, location)
                .map_err(|reason| Error::BadRedirect { host: host_of(&url), reason })?;
            redirects.push(reply.hop.clone());
            let _ =
                within(REDIRECT_BODY_WAIT, async { Ok(reply.peek(MAX_REDIRECT_BODY, self.patience()).await.is_ok()) })
                    .await;
        }
        Err(Error::TooManyRedirects { limit: MAX_REDIRECTS })
    }

    /// Has later requests go straight to `url`.
    pub(super) fn remember_redirect(&self, url: Option<&Url>) {
        lock(&self.memory).resolved = url.filter(|url| *url != self.resource.url()).cloned();
    }

    /// Makes the next request to `url` take a new connection, to another address if its host has several.
    pub(super) fn try_another_backend(&self, url: &Url) {
        self.site.client.try_another_backend(url);
    }

    /// Returns whether there were any.
    pub(super) fn forget_redirects(&self) -> bool {
        lock(&self.memory).resolved.take().is_some()
    }

    /// A response that brings no file, as an error. It names the user's URL, since a redirect's may be signed.
    pub(super) fn refusal(&self, reply: &Reply) -> Error {
        Error::Status { url: origin::redacted(self.resource.url()), status: reply.head().status }
    }

    pub(super) fn retry(&self) -> Retry<'_> {
        Retry::new(self.clock(), &self.site.pause, self.patience())
    }

    pub(super) fn clock(&self) -> &Clock {
        &self.site.client.environment.clock
    }

    pub(super) fn patience(&self) -> Duration {
        self.site.client.patience()
    }

    pub(super) fn latency(&self) -> Duration {
        lock(&self.memory).latency
    }

    pub(super) fn limit(&self) -> Option<&RateLimit> {
        self.site.limit.as_deref()
    }

    async fn send(&self, url: &Url, request: &Request) -> Result<Reply, Error> {
        let custom = self.resource.headers_for(url).map(|(name, value)| (&name[..], &value[..]));
        let (own_cookies, mut fields): (Vec<_>, Vec<_>) = custom.partition(|(name, _)| *name == "cookie");
        let mut cookies: Vec<String> = own_cookies.into_iter().map(|(_, value)| value.into()).collect();
        cookies.extend(lock(&self.site.cookies).get_request_values(url).map(|(name, value)| format!("{name}={value}")));
        let cookies = cookies.join("; ");
        fields.extend((!cookies.is_empty()).then_some(("Cookie", &cookies[..])));
        // S3 states its checksums only when asked. On a signed GET the field would break the signature.
        fields.extend(request.is_head.then_some(("x-amz-checksum-mode", "ENABLED")));
        fields.extend(request.range.as_deref().map(|range| ("Range", range)));
        fields.extend(request.condition.as_ref().map(|(name, value)| (*name, &value[..])));

        let mut reply = self.site.client.send(if request.is_head { "HEAD" } else { "GET" }, url, &fields).await?;
        reply.hop.sent_cookie = !cookies.is_empty();
        let mut jar = lock(&self.site.cookies);
        let room = MAX_COOKIES.saturating_sub(jar.iter_any().count());
        let lines = reply.head().values("set-cookie").filter_map(|line| str::from_utf8(line).ok());
        let is_for_one_site =
            |cookie: &RawCookie<'_>| cookie.domain().is_none_or(|it| it.contains('.') || url.domain() == Some(it));
        for cookie in lines.flat_map(RawCookie::parse).filter(is_for_one_site).take(room) {
            // One that is for another site is ignored, as a browser would.
            let _ = jar.insert_raw(&cookie, url);
        }
        Ok(reply)
    }
}
