//! Passing a range of the content from a URL or a web seed to the node.

use std::ops::Range;
use std::sync::Arc;

use futures_lite::future;
use lanfirst_core::node::Job;

use super::url_origin::UrlOrigin;
use crate::disk::{Kind, Manifest};
use crate::engine::Engine;
use crate::http::{self, Expect, Flow, Origin, Transfer};

static ZEROS: [u8; 16 << 10] = [0; 16 << 10];

/// One [`Action::Origin`](lanfirst_core::node::Action::Origin) under way.
pub(super) struct Delivery<'a> {
    engine: &'a Arc<Engine>,
    job: Job,
    /// What the node still waits for.
    rest: Range<u64>,
}

impl<'a> Delivery<'a> {
    pub(super) fn new(engine: &'a Arc<Engine>, job: Job, range: Range<u64>) -> Self {
        Self { engine, job, rest: range }
    }

    pub(super) async fn take_url(mut self, url: &UrlOrigin, length: u64) -> Result<(), http::Error> {
        if let Some(bytes) = url.tiny_file().filter(|bytes| bytes.len() as u64 == length) {
            self.give_wanted(0, &bytes).await;
            return Ok(());
        }
        let transfer = url.range(self.rest.clone(), length).ok_or(http::Error::Changed)?;
        self.take_file(transfer, None).await
    }

    /// By BEP 19, a web seed is the folder that holds the torrent's name, or else the single file itself.
    pub(super) async fn take_web_seed(mut self, seed: &Origin, manifest: &Manifest) -> Result<(), http::Error> {
        let is_folder = manifest.is_folder || seed.resource().url().path().ends_with('/');
        let mut end = 0;
        for file in &manifest.files {
            let start = end;
            end += file.length;
            if self.rest.is_empty() {
                break;
            } else if end <= self.rest.start {
                continue;
            } else if file.kind == Kind::Padding {
                self.pad(end).await;
                continue;
            }
            let child = is_folder.then(|| seed.child([&manifest.name[..]].into_iter().chain(file.path.components())));
            let range = self.rest.start - start..self.rest.end.min(end) - start;
            let expect = Expect { length: file.length, version: None, has_backends: false };
            let transfer = Transfer::range(child.as_ref().unwrap_or(seed), range, expect, None);
            self.take_file(transfer, manifest.is_folder.then_some(start)).await?;
        }
        Ok(())
    }

    /// `start` is where the file lies in a folder's content.
    async fn take_file(&mut self, mut transfer: Transfer<'_>, start: Option<u64>) -> Result<(), http::Error> {
        let mut takes_all = false;
        while !self.rest.is_empty()
            && let Some(flow) = transfer.next().await?
        {
            match flow {
                Flow::Data { offset, bytes } if takes_all => self.give(offset, bytes).await,
                Flow::Data { offset, bytes } => self.give_wanted(start.unwrap_or(0) + offset, bytes).await,
                Flow::RangesIgnored if start.is_none() => {
                    takes_all = true;
                    self.engine.with(|node, now| node.handle_origin_without_ranges(now, self.job));
                }
                Flow::RangesIgnored => {}
                Flow::Waiting(span) => self.engine.with(|node, now| node.handle_origin_waiting(now, self.job, span)),
            }
        }
        Ok(())
    }

    async fn pad(&mut self, end: u64) {
        while !self.rest.is_empty() && self.rest.start < end {
            let length = (end - self.rest.start).min(ZEROS.len() as u64);
            self.give_wanted(self.rest.start, &ZEROS[..length as usize]).await;
        }
    }

    /// A server that ignores ranges also sends what was not asked for.
    async fn give_wanted(&mut self, offset: u64, bytes: &[u8]) {
        let within = |at: u64| at.saturating_sub(offset).min(bytes.len() as u64) as usize;
        let (start, wanted) = (self.rest.start, &bytes[within(self.rest.start)..within(self.rest.end)]);
        self.rest.start += wanted.len() as u64;
        self.give(start, wanted).await;
    }

    async fn give(&mut self, offset: u64, bytes: &[u8]) {
        self.engine.writers.has_room().await;
        if !self.engine.origin_data(self.job, offset, bytes) {
            self.rest.end = self.rest.start;
        }
        // An origin that is always ready would starve the sockets on this thread.
        future::yield_now().await;
    }
}
