//! Hashing the pieces of a store.

use std::num::NonZero;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock};
use std::thread;

use lanfirst_core::Layout;
use sha1::{Digest, Sha1};

use super::{Error, Store};
use crate::sync::lock;

/// Each thread holds a file open, and this many outrun any disk.
const MAX_THREADS: usize = 32;

/// The SHA-1 of every piece, end to end. `progress` gets the rising total of bytes hashed.
///
/// It ends by checking the stamps, so the hashes never describe a file that was edited meanwhile.
pub(crate) fn hash_pieces(
    store: &Store,
    layout: Layout,
    cancel: &AtomicBool,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Vec<u8>, Error> {
    let mut hashes = vec![0; layout.pieces() as usize * 20];
    let queue = Mutex::new(hashes.chunks_exact_mut(20).zip(0..));
    let next = || lock(&queue).next();
    let hashed = Mutex::new(0);
    let failure = OnceLock::new();

    let work = || {
        while failure.get().is_none()
            && let Some((slot, piece)) = next()
        {
            match hash_piece(store, layout, piece, cancel) {
                Ok(hash) => slot.copy_from_slice(&hash),
                Err(error) => return drop(failure.set(error)),
            }
            let mut hashed = lock(&hashed);
            *hashed += u64::from(layout.size(piece));
            progress(*hashed);
        }
    };
    // Asking for the number of cores reads several files, which would double the cost of a small one.
    let cores = if layout.pieces() > 1 { thread::available_parallelism().map_or(1, NonZero::get) } else { 1 };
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

pub(crate) fn hash_piece(store: &Store, layout: Layout, piece: u32, cancel: &AtomicBool) -> Result<[u8; 20], Error> {
    let mut hash = Sha1::new();
    store.visit(layout.offset(piece)..layout.offset(piece + 1), cancel, |_, bytes| {
        hash.update(bytes);
        Ok(())
    })?;
    Ok(hash.finalize().into())
}
