//! Learning what a file is now. A probe is a GET, since HEAD may be answered otherwise, or not at all.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use futures_lite::future;
use lanfirst_core::Id;
use lanfirst_core::inquiry::MAX_OBJECT;
use lanfirst_core::kad::Version;
use lanfirst_core::origin::{self, Description, Digest, HEAD_SAMPLE, Hop, Sample, Validator};

use super::error::Error;
use super::origin::{Origin, Request};
use super::reply::Reply;
use super::transfer::Expect;

/// How many more times a URL is asked, to meet another of its backends or mirrors.
const BACKEND_TRIES: usize = 7;
/// An origin that takes longer to answer gets its sample requests side by side, and no tries for other backends.
const SLOW: Duration = Duration::from_secs(1);
/// For a small file the samples take most of the time, so they go side by side unless the origin is this near.
const NEAR: Duration = Duration::from_millis(10);

/// What a probe has found.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub description: Description,
    /// When the origin said so, in Unix seconds by its own clock.
    pub seen: u64,
    /// The head, the tail and a random place, as far as the origin gives them. `None` if they were not asked for.
    pub samples: Option<Vec<Sample>>,
    redirects: Vec<Hop>,
    pub hop: Hop,
    /// Whether the URL's backends have validators of their own.
    has_backends: bool,
}

/// Asks for the whole file. The reply goes on to be the download, so this costs no request of its own.
pub(crate) async fn open(origin: &Origin) -> Result<(Finding, Option<Reply>), Error> {
    let reply = ask(origin, None).await?;
    let mut found = Finding::of(origin, &reply);
    // A body that comes in chunks has no stated length, but a part of it has.
    if found.lacks_only_length()
        && let Ok(part) = origin.request(&ranged(&(0..1))).await
        && part.head().status == 206
        && found.validator().is_some_and(|validator| validator.matches(part.head()))
    {
        found.description.length = part.head().file_length();
    }
    Ok((found, Some(reply)))
}

/// Asks for samples of the file, to compare a copy with. Where backends differ, it looks for one of the versions that
/// are `held` nearby. An origin without ranges sends the whole file, and that reply is given too.
pub(crate) async fn sample(origin: &Origin, held: &[Version]) -> Result<(Finding, Option<Reply>), Error> {
    let guess = held.iter().map(|version| origin::head_sample(version.length)).max().unwrap_or(HEAD_SAMPLE);
    let (mut found, mut whole) = glance(origin, guess.max(1)).await?;
    if whole.is_none() && found.description.length.is_some_and(|length| origin::head_sample(length) > guess) {
        (found, whole) = glance(origin, HEAD_SAMPLE).await?;
    }
    let name = origin.resource().name();
    if found.could_have_length() {
        let is_this = |version: &&Version| found.with_length(version.length).is_version(name, version.content);
        found.description.length = held.iter().find(is_this).map(|version| version.length);
    }
    // The second validator needs the same sample from everyone.
    if let Some((head, length)) = found.samples.iter_mut().flatten().next().zip(found.description.length) {
        head.bytes.truncate(origin::head_sample(length) as usize);
    }
    let Some(length) = found.description.length.filter(|_| whole.is_none()) else { return Ok((found, whole)) };
    found.has_backends = take_samples(origin, &mut found, length).await;

    let is_held = |found: &Finding| held.iter().any(|version| found.is_version(name, version.content));
    let may_be_held = held.iter().any(|version| version.length == length);
    if is_held(&found) || !(found.has_backends || may_be_held) {
        return Ok((found, None));
    }
    // Whatever any backend says now is a current version. With none held, all who ask settle on the same one.
    let mut others = other_backends(origin, &found, is_held).await;
    let is_erratic = found.has_backends && others.len() == BACKEND_TRIES;
    others.push(found.clone());
    if is_erratic && !others.iter().any(is_held) {
        found.disregard_etag(origin);
    } else if let Some(best) = others.into_iter().min_by_key(|it| (!is_held(it), it.description.validator.clone())) {
        found = best;
    }
    origin.remember_redirect(Some(&found.hop.url));
    Ok((found, None))
}

/// Learns the version for the price of one byte.
pub(crate) async fn identify(origin: &Origin) -> Result<Finding, Error> {
    Ok(glance(origin, 1).await?.0)
}

/// Asks whether the origin still has what was found `earlier`, and gives what it has now.
pub(crate) async fn recheck(origin: &Origin, earlier: Finding) -> Result<(Finding, Option<Reply>), Error> {
    let reply = ask(origin, Some(0..1)).await?;
    // An expired link often leads to a page that asks for a login, which is no new version.
    let is_page = |hop: &Hop| hop.head.has_token("content-type", "text/html");
    if is_page(&reply.hop) && !is_page(&earlier.hop) {
        return Err(reply.bad("a web page in place of the file"));
    }
    let now = Finding::of(origin, &reply);
    finish(origin, reply).await;
    let is_same = |other: &Finding| {
        other.description.length.is_none_or(|length| Some(length) == earlier.description.length)
            && earlier.validator().is_none_or(|validator| validator.matches(&other.hop.head))
            && other.hop.continues(&earlier.hop)
    };
    if is_same(&now) {
        return Ok((earlier, None));
    }
    if now.description.length == earlier.description.length {
        // A redirector may sign another path each time, or name another mirror with validators of its own.
        if (now.hop.url.origin() != earlier.hop.url.origin() || now.validator() == earlier.validator())
            && let Ok(again) = origin.follow(&earlier.hop.url, &ranged(&(0..1))).await
            && is_same(&Finding::of(origin, &again))
        {
            origin.remember_redirect(Some(&earlier.hop.url));
            finish(origin, again).await;
            return Ok((earlier, None));
        }
        if other_backends(origin, &now, is_same).await.iter().any(is_same) {
            return Ok((Finding { has_backends: true, ..earlier }, None));
        }
    }
    sample(origin, &[]).await
}

impl Finding {
    /// What every later answer must belong to.
    pub(crate) fn expect(&self, length: u64) -> Expect {
        let version = self.validator().map(|validator| (validator, self.hop.clone()));
        Expect { length, version, has_backends: self.has_backends }
    }

    /// The validator to use when the group's copy of this version has proved to differ from the origin's.
    pub(crate) fn second_validator(&self) -> Option<String> {
        let samples = self.samples.as_ref()?;
        Some(origin::second_validator(self.description.validator.as_ref()?, &samples[..samples.len().min(2)]))
    }

    /// Whether `content` is this version of `name`, under either of its validators.
    pub(crate) fn is_version(&self, name: Id, content: Id) -> bool {
        let mut validators = self.description.validator.clone().into_iter().chain(self.second_validator());
        let id = |validator: String| Some(Id::of_version(name, validator.as_bytes(), self.description.length?));
        validators.any(|validator| id(validator) == Some(content))
    }

    /// The whole file, if the first sample is all of it.
    pub(crate) fn whole_file(&self) -> Option<&[u8]> {
        let head = &self.samples.as_ref()?.first()?.bytes;
        (Some(head.len() as u64) == self.description.length).then_some(head)
    }

    /// The same, with the length that the file has turned out to have, unless it would not come out the same twice.
    pub(crate) fn with_length(&self, length: u64) -> Self {
        let mut found = self.clone();
        found.description.length = self.description.length.or(self.could_have_length().then_some(length));
        found
    }

    /// Whether only its length is missing for it to be a version. What is zipped as it is sent has none.
    fn lacks_only_length(&self) -> bool {
        self.description.length.is_none() && self.validator().is_some() && !self.hop.head.is_encoded()
    }

    /// Whether a download shows its length too. A body that ends with its connection may have been cut.
    fn could_have_length(&self) -> bool {
        self.lacks_only_length() && self.hop.head.has_token("transfer-encoding", "chunked")
    }

    fn of(origin: &Origin, reply: &Reply) -> Self {
        Self {
            description: Description::of(origin.resource(), &reply.redirects, &reply.hop),
            seen: reply.date().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            samples: None,
            redirects: reply.redirects.clone(),
            hop: reply.hop.clone(),
            has_backends: false,
        }
    }

    fn validator(&self) -> Option<Validator> {
        Validator::of(&self.hop.head)
    }

    /// An ETag that never comes twice says nothing about the file.
    fn disregard_etag(&mut self, origin: &Origin) {
        self.hop.head.remove("etag");
        self.description.validator = Description::of(origin.resource(), &self.redirects, &self.hop).validator;
    }
}

/// Takes the head sample. If the origin sends the whole file instead, that reply is given too.
async fn glance(origin: &Origin, length: u64) -> Result<(Finding, Option<Reply>), Error> {
    let mut retry = origin.retry();
    let (reply, bytes) = loop {
        let mut reply = ask(origin, Some(0..length)).await?;
        match reply.peek(HEAD_SAMPLE as usize, origin.patience()).await.map(Vec::from) {
            Ok(bytes) => break (reply, bytes),
            Err(error) => retry.failed(error).await?,
        }
    };
    let found = Finding { samples: Some(vec![Sample { offset: 0, bytes }]), ..Finding::of(origin, &reply) };
    if reply.head().is_whole() {
        return Ok((found, Some(reply)));
    }
    finish(origin, reply).await;
    Ok((found, None))
}

/// Adds the other samples, and the digests that come only with the whole file. Says whether any validator differed.
async fn take_samples(origin: &Origin, found: &mut Finding, length: u64) -> bool {
    let random = getrandom::u64().unwrap_or_default();
    let tail = take_sample(origin, origin::tail_sample(length), length);
    let middle = take_sample(origin, origin::middle_sample(length, random), length);
    let whole = async { origin.request(&Request { is_head: true, ..Request::default() }).await.ok() };
    let ((tail, middle), whole) = match origin.latency() > if length <= MAX_OBJECT as u64 { NEAR } else { SLOW } {
        true => future::zip(future::zip(tail, middle), whole).await,
        false => ((tail.await, middle.await), whole.await),
    };

    let validator = found.validator();
    let is_same = |hop: &Hop| validator.as_ref().is_none_or(|validator| validator.matches(&hop.head));
    if let Some(whole) = whole.filter(|it| it.head().file_length() == Some(length) && is_same(&it.hop)) {
        found.description.digests.extend(Digest::in_head_response(whole.head()));
    }
    let (samples, hops): (Vec<Sample>, Vec<Hop>) = [tail, middle].into_iter().flatten().unzip();
    found.samples.get_or_insert_default().extend(samples);
    !hops.iter().all(is_same)
}

async fn take_sample(origin: &Origin, range: Range<u64>, length: u64) -> Option<(Sample, Hop)> {
    if range.is_empty() {
        return None;
    }
    let request = ranged(&range);
    let mut reply = persist(origin, || origin.request(&request)).await.ok()?;
    let part = reply.head().content_range().filter(|part| reply.head().status == 206 && part.total == Some(length))?;
    let size = (range.end - range.start).min(part.bytes.end - part.bytes.start);
    let bytes = reply.peek(size as usize, origin.patience()).await.ok()?.into();
    let hop = reply.hop.clone();
    finish(origin, reply).await;
    Some((Sample { offset: part.bytes.start, bytes }, hop))
}

/// Probes again until one finding `is_enough`. Gives those that differ from `first` in their validator alone, each once.
async fn other_backends(origin: &Origin, first: &Finding, is_enough: impl Fn(&Finding) -> bool) -> Vec<Finding> {
    let mut others = Vec::<Finding>::new();
    for _ in 0..if origin.latency() > SLOW { 0 } else { BACKEND_TRIES } {
        origin.try_another_backend(&first.hop.url);
        let Ok(reply) = ask(origin, Some(0..1)).await else { break };
        let mut other = Finding::of(origin, &reply);
        let has_ranges = !reply.head().is_whole();
        finish(origin, reply).await;
        let is_known = |known: &Finding| known.description.validator == other.description.validator;
        if other.description.length == first.description.length && !is_known(first) && !others.iter().any(is_known) {
            other.samples.clone_from(&first.samples);
            other.has_backends = true;
            others.push(other);
        }
        if !has_ranges || others.last().is_some_and(&is_enough) {
            break;
        }
    }
    others
}

/// Asks at the original URL for the start of the file. It falls back on all of it for a server that refuses ranges,
/// and for an empty file, which has none.
async fn ask(origin: &Origin, start: Option<Range<u64>>) -> Result<Reply, Error> {
    if let Some(request) = start.as_ref().map(ranged) {
        let is_start =
            |reply: &Reply| reply.head().content_range().is_some_and(|it| it.bytes.start == 0 && it.total.is_some());
        match persist(origin, || origin.resolve(&request)).await {
            Ok(reply) if reply.head().is_whole() || is_start(&reply) => return Ok(reply),
            Ok(_) | Err(Error::Status { status: 400 | 403 | 405 | 406 | 416 | 501, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    let whole = Request::default();
    persist(origin, || origin.resolve(&whole)).await
}

/// Repeats a request while the server is waking, busy or hanging up. One that cannot be reached is not waited for.
async fn persist<F>(origin: &Origin, request: impl Fn() -> F) -> Result<Reply, Error>
where
    F: Future<Output = Result<Reply, Error>>,
{
    let mut retry = origin.retry();
    loop {
        retry.wait_for_origin().await;
        let error = match request().await {
            Ok(reply) if reply.head().is_content() => return Ok(reply),
            Ok(reply) if matches!(reply.head().status, 429 | 503) => {
                retry.busy(reply.retry_after(), origin.refusal(&reply))?;
                continue;
            }
            Ok(reply) => origin.refusal(&reply),
            Err(error) => error,
        };
        let is_out_of_reach = matches!(error, Error::Unreachable { was_connected: false, .. });
        if !error.is_transient() || is_out_of_reach || retry.time_left().is_zero() {
            return Err(error);
        }
        retry.failed(error).await?;
    }
}

/// Reads a short part to its end, which frees its connection.
async fn finish(origin: &Origin, mut reply: Reply) {
    if let Some(part) = reply.head().content_range().filter(|part| part.bytes.end - part.bytes.start <= 64 << 10) {
        let _ = reply.peek((part.bytes.end - part.bytes.start) as usize + 1, origin.patience().min(SLOW)).await;
    }
}

fn ranged(range: &Range<u64>) -> Request {
    Request { range: Some(format!("bytes={}-{}", range.start, range.end - 1)), ..Request::default() }
}
