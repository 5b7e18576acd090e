//! Giving a download's bytes to its reader, in order and while they arrive.
//!
//! What has been given cannot be taken back. So its hash is kept, and if the download turns to other content, that must
//! begin with the same bytes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_channel::Sender;
use async_io::Timer;
use lanfirst_core::node::TransferId;
use sha2::{Digest, Sha256};

use super::url_origin::UrlOrigin;
use crate::disk::{self, Store};
use crate::engine::Engine;
use crate::error::Error;
use crate::sync::lock;

const CHUNK: u64 = 256 << 10;
/// What is given only once the whole is confirmed. It covers the trailer of any archive.
pub(super) const HELD_BACK: u64 = 16 << 10;
const POLL: Duration = Duration::from_millis(10);
/// Members' bytes wait this long. Most files are whole and confirmed by then, so a wrong copy costs the reader nothing.
const TRIAL: Duration = Duration::from_millis(500);

pub(super) struct Outlet {
    engine: Arc<Engine>,
    chunks: Sender<Vec<u8>>,
    /// The store that the node is filling, and since when.
    filling: Mutex<Option<(Arc<Store>, TransferId, Instant)>>,
    given: Mutex<Given>,
}

#[derive(Clone, Default)]
struct Given {
    length: u64,
    hash: Sha256,
    /// The store that is known to begin with those bytes.
    from: Option<Arc<Store>>,
}

impl Outlet {
    pub(super) fn new(engine: Arc<Engine>, chunks: Sender<Vec<u8>>) -> Self {
        Self { engine, chunks, filling: Mutex::default(), given: Mutex::default() }
    }

    pub(super) fn set_filling(&self, store: Arc<Store>, transfer: TransferId) {
        *lock(&self.filling) = Some((store, transfer, Instant::now()));
    }

    pub(super) fn is_untouched(&self) -> bool {
        lock(&self.given).length == 0
    }

    /// Gives what the node has stored, for as long as that goes well. It may be dropped at any moment.
    pub(super) async fn follow(&self, url: Option<&UrlOrigin>) -> Error {
        loop {
            Timer::after(POLL).await;
            let Some((store, transfer, since)) = lock(&self.filling).clone() else { continue };
            let (readable, progress) = self.engine.read(|node| (node.readable(transfer), node.progress(transfer)));
            let is_on_trial = since.elapsed() < TRIAL && progress.is_some_and(|progress| progress.lan_bytes > 0);
            let is_current = lock(&self.filling).as_ref().is_some_and(|(current, ..)| Arc::ptr_eq(current, &store));
            let end = readable.min(store.manifest().length().saturating_sub(HELD_BACK));
            if !is_on_trial && is_current && end > lock(&self.given).length {
                let evidence = url.map(UrlOrigin::evidence).unwrap_or_default();
                match self.give(&store, end, |offset, bytes| !evidence.contradicts(offset, bytes)).await {
                    Ok(true) => {}
                    Ok(false) => _ = lock(&self.filling).take_if(|(current, ..)| Arc::ptr_eq(current, &store)),
                    Err(error) => return error,
                }
            }
        }
    }

    /// Gives the rest of confirmed content, which has this SHA-256 if that is known.
    pub(super) async fn finish(&self, store: &Arc<Store>, sha256: Option<[u8; 32]>) -> Result<(), Error> {
        let length = store.manifest().length();
        self.give(store, length.saturating_sub(HELD_BACK), |_, _| true).await?;
        let (mut given, last) = (lock(&self.given).clone(), store.clone());
        let read = move || {
            let mut rest = vec![0; length.saturating_sub(given.length) as usize];
            last.read(given.length, &mut rest)?;
            given.hash.update(&rest);
            // The node may have repaired bytes that had been given.
            if sha256.is_none_or(|it| given.hash.finalize() == it) { Ok(rest) } else { Err(Error::WrongHash) }
        };
        self.pass(self.engine.workers.run_short(read).await?).await
    }

    /// Gives bytes that come from no store.
    pub(super) async fn pass(&self, chunk: Vec<u8>) -> Result<(), Error> {
        if chunk.is_empty() { Ok(()) } else { self.chunks.send(chunk).await.map_err(|_| Error::Cancelled) }
    }

    /// After this the reader gets the download's result.
    pub(super) fn close(&self) {
        self.chunks.close();
    }

    /// Gives the store's bytes up to `end`. False if it has stopped at a chunk that `is_sound` refuses.
    pub(super) async fn give(
        &self,
        store: &Arc<Store>,
        end: u64,
        is_sound: impl Fn(u64, &[u8]) -> bool,
    ) -> Result<bool, Error> {
        let mut given = lock(&self.given).clone();
        if !given.from.as_ref().is_some_and(|from| Arc::ptr_eq(from, store)) {
            given.from = Some(store.clone());
            if given.length > 0 {
                let earlier = given.clone();
                self.engine.workers.run(move || earlier.check()).await?;
            }
        }
        while given.length < end {
            let (offset, store) = (given.length, store.clone());
            let read = move || {
                let mut chunk = vec![0; (end - offset).min(CHUNK) as usize];
                store.read(offset, &mut chunk)?;
                given.hash.update(&chunk);
                given.length += chunk.len() as u64;
                Ok::<_, disk::Error>((given, chunk))
            };
            let chunk;
            (given, chunk) = self.engine.workers.run_short(read).await?;
            if !is_sound(offset, &chunk) {
                return Ok(false);
            }
            self.pass(chunk).await?;
            *lock(&self.given) = given.clone();
        }
        Ok(true)
    }
}

impl Given {
    /// Whether the store begins with the bytes that were given.
    fn check(self) -> Result<(), Error> {
        let mut hash = Sha256::new();
        if let Some(store) = self.from.filter(|store| store.manifest().length() >= self.length) {
            store.visit(0..self.length, &Default::default(), |_, bytes| {
                hash.update(bytes);
                Ok(())
            })?;
        }
        if hash.finalize() == self.hash.finalize() { Ok(()) } else { Err(Error::WrongHash) }
    }
}
