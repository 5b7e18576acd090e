//! Hashing the content of a store.
//!
//! Both functions end by checking the stamps, so a hash never describes a file edited meanwhile.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;

use lanfirst_core::Layout;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::{Error, Store};

/// Small enough to be still in the core's own cache when it is hashed.
const BUFFER_LENGTH: usize = 128 << 10;
/// Each thread holds a file open, and this many outrun any disk.
const MAX_THREADS: usize = 32;

/// The SHA-1 of every piece, end to end. `progress` gets the rising total of bytes hashed.
pub(crate) fn hash_pieces(
    store: &Store,
    layout: Layout,
    cancel: &AtomicBool,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Vec<u8>, Error> {
    let mut hashes = vec![0; layout.pieces() as usize * 20];
    let queue = Mutex::new(hashes.chunks_exact_mut(20).zip(0..));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let hashed = Mutex::new(0);
    let failure = OnceLock::new();

    let work = || {
        let mut buffer = vec![0; BUFFER_LENGTH];
        while failure.get().is_none()
            && let Some((slot, piece)) = next()
        {
            let range = layout.offset(piece)..layout.offset(piece + 1);
            match digest::<Sha1>(store, range, &mut buffer, cancel) {
                Ok(hash) => slot.copy_from_slice(&hash.finalize()),
                Err(error) => return drop(failure.set(error)),
            }
            let mut hashed = hashed.lock().unwrap_or_else(PoisonError::into_inner);
            *hashed += u64::from(layout.size(piece));
            progress(*hashed);
        }
    };
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        for _ in 1..cores.min(MAX_THREADS).min(layout.pieces() as usize) {
            // If a thread cannot start, the others take its pieces.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });

    failure.into_inner().map_or_else(|| store.check(), Err)?;
    Ok(hashes)
}

/// The SHA-256 of the first `length` bytes.
pub(crate) fn sha256(store: &Store, length: u64, cancel: &AtomicBool) -> Result<[u8; 32], Error> {
    let hash = digest::<Sha256>(store, 0..length, &mut vec![0; BUFFER_LENGTH], cancel)?;
    store.check()?;
    Ok(hash.finalize().into())
}

fn digest<D: Digest>(store: &Store, range: Range<u64>, buffer: &mut [u8], cancel: &AtomicBool) -> Result<D, Error> {
    let mut hash = D::new();
    for offset in range.clone().step_by(buffer.len()) {
        if cancel.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let length = (range.end - offset).min(buffer.len() as u64) as usize;
        store.read(offset, &mut buffer[..length])?;
        hash.update(&buffer[..length]);
    }
    Ok(hash)
}
