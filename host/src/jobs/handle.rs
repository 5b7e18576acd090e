//! A download as its user sees it, and the mailbox of the thread that runs it.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use lanfirst_core::node::{self, TransferId};

use crate::engine::Engine;
use crate::sync::{Bell, after, lock};
use crate::{Error, OriginReason, Progress, Source};

/// A download under way. Dropping this does not cancel it.
#[derive(Clone)]
pub struct Download {
    pub(super) engine: Arc<Engine>,
    pub(super) ticket: Arc<Ticket>,
}

/// Tells one download's events from another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DownloadId(u64);

/// A download that is verified, synced and in place. The three counts add up to `bytes`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Done {
    /// The file or the folder, as an absolute path.
    pub path: PathBuf,
    /// Its length.
    pub bytes: u64,
    /// The bytes that came from peers.
    pub lan_bytes: u64,
    /// The bytes that came from the origin.
    pub origin_bytes: u64,
    /// The bytes that were there already.
    pub reused_bytes: u64,
    /// Each source that gave any, with how many.
    pub sources: Vec<(Source, u64)>,
    /// Why the origin was used, if it was.
    pub origin_reason: Option<OriginReason>,
    /// When members last saw this version, if the origin could not confirm it.
    pub possibly_stale: Option<SystemTime>,
    /// Whether others can get it from us: false if it is private, or has no group or swarm.
    pub is_offered: bool,
}

/// What a download's thread, its handles and the engine share.
pub(crate) struct Ticket {
    pub id: DownloadId,
    mailbox: Sender<Mail>,
    /// Stops its hashing and its requests.
    pub(super) cancelled: AtomicBool,
    pub(super) tally: Mutex<Tally>,
    result: OnceLock<Result<Done, Error>>,
    is_released: AtomicBool,
    changed: Bell,
}

/// Where the progress is kept.
pub(super) enum Tally {
    Node(TransferId),
    Own(Progress),
}

/// What a download's thread is told.
pub(crate) enum Mail {
    Action(node::Action),
    Event(node::Event),
    /// A piece without a torrent has this hash.
    Verified(u32, [u8; 20]),
    /// A plain download has ended, with this SHA-256 if one is expected.
    Streamed(Result<Option<[u8; 32]>, Error>),
    Removed(TransferId),
    Cancel,
}

impl Download {
    /// The ID that its events carry.
    pub fn id(&self) -> DownloadId {
        self.ticket.id
    }

    /// How far it has come.
    pub fn progress(&self) -> Progress {
        self.ticket.progress(&self.engine)
    }

    /// Ends it with [`Error::Cancelled`]. What has arrived is kept for a resume.
    pub fn cancel(&self) {
        self.ticket.cancel();
    }

    /// Blocks until it is in place, or has failed.
    pub fn wait(&self) -> Result<Done, Error> {
        self.ticket.changed.wait(None, || self.result()).unwrap_or(Err(Error::Cancelled))
    }

    /// Like [`wait`](Self::wait), but gives `None` after `timeout`.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<Done, Error>> {
        self.ticket.changed.wait(after(timeout), || self.result())
    }

    /// Completes when it is in place, or has failed.
    pub async fn finished(&self) -> Result<Done, Error> {
        self.ticket.changed.until(|| self.result()).await
    }

    /// Blocks until stopping the client would cost nobody: the download is recorded, and no
    /// neighbour has taken a piece of it for a second. That is at most 30 s after it is in place.
    pub fn wait_released(&self) {
        self.ticket.changed.wait(None, || self.ticket.is_released.load(Ordering::SeqCst).then_some(()));
    }

    /// Completes when [`wait_released`](Self::wait_released) would return.
    pub async fn released(&self) {
        self.ticket.changed.until(|| self.ticket.is_released.load(Ordering::SeqCst).then_some(())).await;
    }

    fn result(&self) -> Option<Result<Done, Error>> {
        self.ticket.result.get().cloned()
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Download").field(&self.id()).finish()
    }
}

impl Ticket {
    pub(super) fn new() -> (Arc<Self>, Receiver<Mail>) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (mailbox, mail) = mpsc::channel();
        let ticket = Self {
            id: DownloadId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            mailbox,
            cancelled: AtomicBool::new(false),
            tally: Mutex::new(Tally::Own(Progress::default())),
            result: OnceLock::new(),
            is_released: AtomicBool::new(false),
            changed: Bell::default(),
        };
        (Arc::new(ticket), mail)
    }

    /// Mail for a thread that has ended is dropped.
    pub(crate) fn post(&self, mail: Mail) {
        let _ = self.mailbox.send(mail);
    }

    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, Ordering::SeqCst);
        self.post(Mail::Cancel);
    }

    pub(super) fn progress(&self, engine: &Engine) -> Progress {
        // The engine's lock comes first, so that the transfer cannot go between the two.
        let core = engine.core();
        match &*lock(&self.tally) {
            Tally::Node(transfer) => core.node.progress(*transfer).unwrap_or_default(),
            Tally::Own(progress) => progress.clone(),
        }
    }

    /// Only the first result counts.
    pub(super) fn settle(&self, result: Result<Done, Error>) {
        self.result.get_or_init(|| result);
        self.changed.ring();
    }

    pub(super) fn release(&self) {
        self.is_released.store(true, Ordering::SeqCst);
        self.changed.ring();
    }
}
