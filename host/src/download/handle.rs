//! A download as its user sees it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use lanfirst_core::node::{Progress, TransferId};

use crate::engine::Engine;
use crate::error::{Cause, Error};
use crate::outcome::{Done, DownloadId};
use crate::sync::{Bell, after, lock};

/// A download under way. Dropping this does not cancel it.
#[derive(Clone)]
pub struct Download(pub(super) Arc<Ticket>);

/// What a download needs next, and so what holds it up if nothing moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Waiting {
    /// Other downloads, of which only [so many](crate::Config::parallel) run at once.
    #[default]
    Turn,
    /// Members or other peers.
    Neighbours,
    /// The origin.
    Origin,
    /// Reading, checking or syncing on this machine.
    Disk,
    /// Its [`Reader`](crate::Reader).
    Reader,
}

/// What a download's task shares with its handles.
pub(super) struct Ticket {
    id: DownloadId,
    engine: Arc<Engine>,
    is_cancelled: AtomicBool,
    tally: Mutex<Tally>,
    waiting: Mutex<Waiting>,
    result: OnceLock<Result<Done, Cause>>,
    is_released: AtomicBool,
    changed: Bell,
}

/// Who knows the progress.
enum Tally {
    Node(TransferId),
    Own(Progress),
}

impl Download {
    /// The ID that its events carry.
    pub fn id(&self) -> DownloadId {
        self.0.id
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.0.progress()
    }

    /// What it needs next.
    pub fn waiting_for(&self) -> Waiting {
        *lock(&self.0.waiting)
    }

    /// Ends it with [`Error::Cancelled`]. What has arrived is kept for a resume.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Blocks until it is in place, or has failed.
    pub fn wait(&self) -> Result<Done, Error> {
        self.0.changed.wait(None, || self.result()).unwrap_or(Err(Error::Cancelled))
    }

    /// Like [`wait`](Self::wait), but gives `None` after `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<Done, Error>> {
        self.0.changed.wait(after(timeout), || self.result())
    }

    /// Completes when it is in place, or has failed.
    pub async fn finished(&self) -> Result<Done, Error> {
        self.0.changed.until(|| self.result()).await
    }

    /// What lies behind its error, once it has failed: an HTTP status, say, or both digests.
    pub fn cause(&self) -> Option<Cause> {
        self.0.result.get()?.clone().err()
    }

    /// Blocks until stopping the client would cost nobody: the download is recorded, and no
    /// neighbour has taken a piece of it for a second. That is at most 30 s after it is in place.
    pub fn wait_released(&self) {
        self.0.changed.wait(None, || self.0.is_released.load(Ordering::SeqCst).then_some(()));
    }

    /// Completes when [`wait_released`](Self::wait_released) would return.
    pub async fn released(&self) {
        self.0.changed.until(|| self.0.is_released.load(Ordering::SeqCst).then_some(())).await;
    }

    fn result(&self) -> Option<Result<Done, Error>> {
        Some(self.0.result.get()?.clone().map_err(Error::from))
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Download").field(&self.id()).finish()
    }
}

impl Ticket {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        let (is_cancelled, waiting, result, is_released, changed) = Default::default();
        let tally = Mutex::new(Tally::Own(Progress::default()));
        Self { id: DownloadId::next(), engine, is_cancelled, tally, waiting, result, is_released, changed }
    }

    pub(super) fn id(&self) -> DownloadId {
        self.id
    }

    pub(super) fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
        self.changed.ring();
    }

    /// Stops the download's hashing and copying.
    pub(super) fn cancel_flag(&self) -> &AtomicBool {
        &self.is_cancelled
    }

    pub(super) async fn cancelled(&self) {
        self.changed.until(|| self.is_cancelled.load(Ordering::SeqCst).then_some(())).await;
    }

    pub(super) fn progress(&self) -> Progress {
        match &*lock(&self.tally) {
            Tally::Node(transfer) => self.engine.read(|node| node.progress(*transfer)).unwrap_or_default(),
            Tally::Own(progress) => progress.clone(),
        }
    }

    /// From now on the progress is that of the node's transfer.
    pub(super) fn follow(&self, transfer: TransferId) {
        *lock(&self.tally) = Tally::Node(transfer);
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        *lock(&self.tally) = Tally::Own(progress);
    }

    pub(super) fn set_waiting(&self, waiting: Waiting) {
        *lock(&self.waiting) = waiting;
    }

    /// Only the first result counts.
    pub(super) fn settle(&self, result: Result<Done, Cause>) {
        self.result.get_or_init(|| result);
        self.changed.ring();
    }

    pub(super) fn release(&self) {
        self.is_released.store(true, Ordering::SeqCst);
        self.changed.ring();
    }
}
