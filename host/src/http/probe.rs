//! Learning what a file is without taking it.

use std::io::Read;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ureq::http::Method;
use url::Url;

use super::client::Request;
use super::reply::Reply;
use super::retry::{PATIENCE, Retry};
use super::{Error, Origin, address, lock};

/// A HEAD that fails sooner than this may have been hung up on. A slower failure is not worth repeating.
const QUICK_FAILURE: Duration = Duration::from_secs(1);

/// What an origin says of a file without sending it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Probe {
    pub length: Option<u64>,
    /// A strong ETag, else Last-Modified.
    pub validator: Option<String>,
    /// Marked `private` or `no-store`, or varying by more than Accept-Encoding.
    pub private: bool,
}

/// What a probe found, and where redirects led it.
#[derive(Clone)]
pub(super) struct Sighting {
    probe: Probe,
    url: Url,
    is_web_page: bool,
}

impl Origin {
    /// Asks what the file is now, without taking its body.
    pub(crate) fn probe(&self, cancel: &AtomicBool) -> Result<Probe, Error> {
        let mut found = self.look_at(&self.url, cancel)?;
        let earlier = lock(&self.probed).clone();
        if let Some(earlier) = earlier {
            // An expired link often leads to a page that asks for a login, which is no new version.
            if found.is_web_page && !earlier.is_web_page {
                let host = address::host(&found.url);
                return Err(Error::BadResponse { host, what: "a web page in place of the file" });
            }
            // A redirector may name another mirror each time, and each mirror has validators of its own.
            let may_be_mirror = found.url != earlier.url
                && found.probe.length == earlier.probe.length
                && found.probe.validator != earlier.probe.validator;
            if may_be_mirror && self.look_at(&earlier.url, cancel).is_ok_and(|again| again.probe == earlier.probe) {
                found = earlier;
            }
        }
        *lock(&self.resolved) = (found.url != self.url).then(|| found.url.clone());
        *lock(&self.probed) = Some(found.clone());
        Ok(found.probe)
    }

    fn look_at(&self, url: &Url, cancel: &AtomicBool) -> Result<Sighting, Error> {
        let mut reply = self.headers_of(url, cancel)?;
        let length = match reply.status() {
            200 => reply.length(),
            206 => {
                // Taking the one byte frees the connection for the download.
                let _ = reply.body().read(&mut [0]);
                reply.content_range()?.total
            }
            416 => reply.unsatisfied_length(),
            _ => return Err(reply.error()),
        };
        let probe = Probe { length, validator: reply.validator(), private: reply.is_private() };
        Ok(Sighting { probe, url: reply.url().clone(), is_web_page: reply.is_content() && reply.is_web_page() })
    }

    /// The answer to HEAD, or else to a request for the first byte. Only a busy origin is asked more often.
    fn headers_of(&self, url: &Url, cancel: &AtomicBool) -> Result<Reply, Error> {
        let clock = &*self.shared.clock;
        let mut retry = Retry::new(clock, &self.shared.pause, cancel);
        let mut request = Request { method: Method::HEAD, ..Request::get(PATIENCE) };
        loop {
            retry.wait_for_origin()?;
            let (is_head, sent) = (request.method == Method::HEAD, clock.now());
            match self.shared.client.follow(url, &request, cancel) {
                Ok(reply) if reply.is_busy() => {
                    retry.busy(reply.retry_after(), reply.error())?;
                    continue;
                }
                // Signed URLs refuse HEAD, and servers that build their answer on demand give its length as 0.
                Ok(reply) if is_head && (reply.status() != 200 || reply.length() == Some(0)) => {}
                Err(error) if is_head && error.is_transient() && clock.now() < sent + QUICK_FAILURE => {}
                outcome => return outcome,
            }
            request = Request { range: Some("bytes=0-0".into()), ..Request::get(PATIENCE) };
        }
    }
}
