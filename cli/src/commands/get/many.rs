//! Getting many sources side by side. One failure does not stop the rest.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use async_executor::LocalExecutor;
use futures_lite::FutureExt;
use lanfirst_host::{Cause, Client, Done, Download, DownloadId, Error, Get};
use serde_json::json;

use super::{report, sources};
use crate::console::{bytes, console, count};
use crate::failure::Failure;
use crate::interrupt;
use crate::progress::{Meter, Reading};
use crate::session::Session;

/// More are begun than the client fetches at once, so that waiting for the disk costs no time at the origin.
const MOST_BEGUN: u64 = 256;
const FILES_PER_DOWNLOAD: u64 = 6;
/// Neighbours with the same list may be this far behind.
const LINGER: Duration = Duration::from_secs(120);
const NAMED_FAILURES: usize = 10;

#[derive(Default)]
struct Batch {
    running: BTreeMap<DownloadId, Download>,
    finished: Vec<Download>,
    /// Each failed source as it is shown, with its exit status.
    failed: Vec<(String, i32)>,
    lan_bytes: u64,
    origin_bytes: u64,
    reused_bytes: u64,
    is_any_offered: bool,
}

pub fn fetch(session: Session, mut gets: Vec<Get>) -> Result<(), Failure> {
    sources::separate(&mut gets);
    let (started, total, stays) = (Instant::now(), gets.len(), gets.iter().any(|get| get.stay));
    let (waiting, batch, tasks) =
        (RefCell::new(gets.into_iter()), RefCell::new(Batch::default()), LocalExecutor::new());
    let take_turns = async || {
        while let Some(get) = { waiting.borrow_mut().next() } {
            fetch_one(&session.client, get, &batch).await?;
        }
        Ok::<(), Error>(())
    };
    let open_files = rlimit::increase_nofile_limit(MOST_BEGUN * FILES_PER_DOWNLOAD).unwrap_or(256);
    let workers: Vec<_> =
        (0..(open_files / FILES_PER_DOWNLOAD).clamp(1, MOST_BEGUN)).map(|_| tasks.spawn(take_turns())).collect();
    let all = async {
        for worker in workers {
            worker.await?;
        }
        Ok::<(), Error>(())
    };
    session.until(tasks.run(all).or(Meter::new().show(|| batch.borrow().reading(total))))?;
    drop(tasks);
    let batch = batch.into_inner();
    batch.summarise(started.elapsed())?;
    if stays && batch.is_any_offered {
        if batch.failed.is_empty() {
            interrupt::serving();
        }
        console().note("Serving them. Ctrl-C stops.");
        session.serve_all();
    } else {
        if batch.is_any_offered {
            report::hint_if_not_offered(session.client.state());
        }
        batch.finished.iter().for_each(|download| session.until(download.released()));
        session.end();
    }
    batch.verdict(total)
}

/// Only an interrupt, or stdout that cannot be written, is an error.
async fn fetch_one(client: &Client, mut get: Get, batch: &RefCell<Batch>) -> Result<(), Error> {
    let source = sources::shown(&get);
    get.linger = LINGER;
    get.is_one_of_many = true;
    let result = match client.get(get) {
        Ok(download) => {
            batch.borrow_mut().running.insert(download.id(), download.clone());
            let result = download.finished().await.map_err(|error| download.cause().unwrap_or(error.into()));
            batch.borrow_mut().running.remove(&download.id());
            result.map(|done| (done, download))
        }
        Err(error) => Err(error.into()),
    };
    match result {
        Ok((done, download)) => batch.borrow_mut().add(&source, &done, download),
        Err(Cause::Other(Error::Cancelled)) => Err(Error::Cancelled),
        Err(cause) => {
            let status = Failure { cause, hint: None }.report_for(&source);
            batch.borrow_mut().failed.push((source, status));
            Ok(())
        }
    }
}

impl Batch {
    fn add(&mut self, source: &str, done: &Done, download: Download) -> Result<(), Error> {
        self.lan_bytes += done.lan_bytes;
        self.origin_bytes += done.origin_bytes;
        self.reused_bytes += done.reused_bytes;
        self.is_any_offered |= done.is_offered;
        self.finished.push(download);
        log::info!("got {}", done.path.display());
        report::warn_of_gaps(done);
        let mut object = report::describe(done);
        object["source"] = source.into();
        console().json(&object)
    }

    fn reading(&self, total: usize) -> Reading {
        let name = format!("{} of {}", self.finished.len() + self.failed.len(), count(total, "source"));
        let mut reading = Reading::of(name, self.running.values());
        reading.length = None;
        reading.lan_bytes += self.lan_bytes;
        reading.origin_bytes += self.origin_bytes;
        reading.reused_bytes += self.reused_bytes;
        reading
    }

    fn summarise(&self, elapsed: Duration) -> Result<(), Error> {
        let (console, total) = (console(), self.lan_bytes + self.origin_bytes + self.reused_bytes);
        let [lan, origin, reused] = [self.lan_bytes, self.origin_bytes, self.reused_bytes].map(bytes);
        console.end_progress();
        console.note(format_args!(
            "Got {} ({}) in {:.2} s: {lan} from neighbours, {origin} from origins, {reused} from this machine.",
            count(self.finished.len(), "source"),
            bytes(total),
            elapsed.as_secs_f64(),
        ));
        console.json(&json!({
            "event": "summary",
            "done": self.finished.len(),
            "failed": self.failed.iter().map(|(source, _)| source).collect::<Vec<_>>(),
            "bytes": total,
            "lan_bytes": self.lan_bytes,
            "origin_bytes": self.origin_bytes,
            "reused_bytes": self.reused_bytes,
        }))
    }

    /// The status is that of the failures if they all have one, and otherwise 1.
    fn verdict(&self, total: usize) -> Result<(), Failure> {
        let Some((_, first)) = self.failed.first() else { return Ok(()) };
        let named: Vec<&str> = self.failed.iter().take(NAMED_FAILURES).map(|(source, _)| &source[..]).collect();
        let more = if self.failed.len() > named.len() { ", and more above" } else { "" };
        console().error(format_args!("{} of {total} failed: {}{more}", self.failed.len(), named.join(", ")));
        interrupt::stop_client();
        interrupt::exit(if self.failed.iter().all(|(_, status)| status == first) { *first } else { 1 })
    }
}
