//! Answering a request with a file from the cache, the group or the origin.
//!
//! The download never gets the program's credentials, unless the user shares private files. So what it can fetch is
//! public, and what it cannot is left to the program's own request, which nobody else hears of.

use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_lite::{AsyncWrite, future};
use lanfirst_host::outbound::Outbound;
use lanfirst_host::{Client, Download, Get, Reader};

use crate::facts::Told;
use crate::lock;
use crate::message::{Request, send};
use crate::published::File;
use crate::settings::Settings;
use crate::tokens::Tokens;

/// A program that looks at the end of an archive is likely to want all of it, so one up to this long is fetched whole.
const MAX_RANGED: u64 = 8 << 20;

/// Where the bytes of the published files came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Savings {
    /// How many files there were.
    pub files: u64,
    /// From neighbours.
    pub lan_bytes: u64,
    /// From this machine.
    pub reused_bytes: u64,
    /// From origins.
    pub origin_bytes: u64,
}

pub struct Supply {
    client: Client,
    settings: Settings,
    pub tokens: Tokens,
    savings: Mutex<Savings>,
    /// The downloads that neighbours may still be taking from.
    lingering: Mutex<Vec<Download>>,
}

/// A file whose first bytes are at hand, so that a response can begin.
pub struct Begun {
    reader: Reader,
    first: Option<Vec<u8>>,
    pub length: Option<u64>,
}

impl Supply {
    pub fn new(client: Client, settings: Settings) -> Self {
        Self { client, settings, tokens: Tokens::default(), savings: Mutex::default(), lingering: Mutex::default() }
    }

    /// `None` leaves the request to the origin, which then answers for itself.
    pub async fn begin(&self, outbound: &Outbound, request: &Request, file: &File) -> Option<Begun> {
        if file.told_to == Told::TokenInPath && !self.settings.share_private {
            return None;
        }
        let mut get = self.get(outbound, request, file);
        let credentials: Vec<_> =
            request.credentials().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        if self.settings.share_private && file.source.origin() == request.url.origin() && !credentials.is_empty() {
            get.headers.extend(credentials);
        } else if let Some(token) = self.tokens.anonymous(outbound, &file.source).await {
            get.headers.push(("Authorization".into(), token));
            get.share_private = true;
        } else if !credentials.is_empty() || file.told_to == Told::Credential {
            // No neighbour hears of it until the origin has shown that strangers get the same file.
            let own = [get.headers.clone(), credentials].concat();
            let (anyones, own) =
                future::zip(outbound.version(&file.source, &get.headers), outbound.version(&file.source, &own)).await;
            anyones.filter(|anyones| Some(*anyones) == own)?;
        }
        let mut reader = self.client.open(get).ok()?;
        let first = reader.next_chunk().await.inspect_err(|error| log::info!("left to the origin: {error}")).ok()?;
        Some(Begun { length: reader.download().progress().length, reader, first })
    }

    /// Sends the file, or the `part` of it, behind a head that is out already. After an error the program must see a cut.
    pub async fn send(&self, begun: Begun, part: Range<u64>, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let (Begun { mut reader, first: mut chunk, length }, mut offset, mut last) = (begun, 0, Vec::new());
        while let Some(bytes) = chunk {
            let within = |at: u64| at.saturating_sub(offset).min(bytes.len() as u64) as usize;
            let wanted = &bytes[within(part.start)..within(part.end)];
            offset += bytes.len() as u64;
            match length {
                None => send(to, &[format!("{:x}\r\n", wanted.len()).as_bytes(), wanted, b"\r\n"].concat()).await?,
                // A part ends only once the whole is confirmed. A program that has its last byte may exit at once, so
                // by then the file must be in the cache, and counted.
                Some(_) if offset >= part.end => last.extend_from_slice(wanted),
                Some(_) => send(to, wanted).await?,
            }
            chunk = reader.next_chunk().await.map_err(io::Error::other)?;
        }
        self.count(reader.download(), length.is_none_or(|length| part == (0..length))).await;
        send(to, if length.is_none() { b"0\r\n\r\n" } else { &last }).await
    }

    /// Blocks until neighbours have stopped taking from our downloads, but no longer than `patience`.
    pub fn finish(&self, patience: Duration) -> Savings {
        let (downloads, deadline) = (std::mem::take(&mut *lock(&self.lingering)), Instant::now() + patience);
        let all = async {
            for download in &downloads {
                download.released().await;
            }
        };
        future::block_on(future::or(all, async { _ = async_io::Timer::at(deadline).await }));
        *lock(&self.savings)
    }

    fn get(&self, outbound: &Outbound, request: &Request, file: &File) -> Get {
        let mut get = Get::new(file.source.as_str());
        let anonymous = ["User-Agent", "Accept"].map(|name| (name.to_owned(), request.field(name).to_owned()));
        get.headers.extend(anonymous.into_iter().filter(|(_, value)| !value.is_empty()));
        get.digests.extend(file.digest.clone());
        get.trust_digest = true;
        get.has_public_path = file.told_to != Told::TokenInPath;
        get.group = self.settings.group;
        get.share_private = self.settings.share_private;
        get.route = outbound.route().clone();
        get
    }

    async fn count(&self, download: &Download, is_whole: bool) {
        let Ok(done) = download.finished().await else { return };
        let mut savings = lock(&self.savings);
        savings.files += u64::from(is_whole);
        savings.lan_bytes += done.lan_bytes;
        savings.origin_bytes += done.origin_bytes;
        savings.reused_bytes += if is_whole { done.reused_bytes } else { 0 };
        let mut lingering = lock(&self.lingering);
        lingering.retain(|download| future::block_on(future::poll_once(download.released())).is_none());
        lingering.push(download.clone());
    }
}

/// The bytes that a request asks for: all, or one range that is worth the whole file. `None` if it is neither.
pub fn wanted_part(request: &Request, file: &File) -> Option<Range<u64>> {
    let Some(range) = Some(request.field("range")).filter(|range| !range.is_empty()) else { return Some(0..u64::MAX) };
    let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
    let part = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    (!part.is_empty() && part.end <= MAX_RANGED && file.digest.is_some() && file.source.path().ends_with(".whl"))
        .then_some(part)
}
