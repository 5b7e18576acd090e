//! Starting, watching and removing shares and downloads.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use lanfirst_core::Instant;
use lanfirst_core::node::{Content, Fetch, Wanted};

use super::state::{Node, State};
use crate::raw::{self, required};
use crate::status::{Result, Status};
use crate::values::{Id, Sha256};

/// How far a transfer has come, in verified bytes.
#[repr(C)]
pub struct Progress {
    /// Whether `length` is known yet.
    pub has_length: bool,
    pub length: u64,
    pub lan_bytes: u64,
    pub origin_bytes: u64,
    /// Bytes that were there already.
    pub reused_bytes: u64,
    pub uploaded_bytes: u64,
    /// Peers with an open channel.
    pub peers: usize,
}

/// Serves a torrent that the driver has stored whole, given its info dictionary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_share(
    node: Node,
    now: u64,
    group: Id,
    info: *const u8,
    length: usize,
    transfer: Option<&mut MaybeUninit<u64>>,
) -> Status {
    node.with(|state| {
        // SAFETY: the header's rule for pointers.
        let (info, transfer) = (unsafe { raw::items(info, length) }?, required(transfer)?);
        let content = Content::torrent(info.to_vec()).map_err(|_| Status::Invalid)?;
        let shared = state.node.share(Instant::from_micros(now), content, Some(group.into()), None)?;
        transfer.write(state.numbers.add_transfer(shared));
        Ok(())
    })
}

/// Fetches a torrent from a group, and serves it there. It ends in `COMPLETE`, `PARTIAL` or `FAILED`.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_fetch(
    node: Node,
    now: u64,
    group: Id,
    info_hash: Id,
    transfer: Option<&mut MaybeUninit<u64>>,
) -> Status {
    node.with(|state| start(state, now, group, Fetch::new(Wanted::InfoHash(info_hash.into())), transfer))
}

/// Fetches a URL from a group, and asks the driver for what nobody has. Members meet only if they
/// spell the URL alike. `sha256` may be null. If the origin `takes_credentials`, nothing is offered.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_fetch_url(
    node: Node,
    now: u64,
    group: Id,
    url: *const c_char,
    sha256: Option<&Sha256>,
    takes_credentials: bool,
    transfer: Option<&mut MaybeUninit<u64>>,
) -> Status {
    node.with(|state| {
        // SAFETY: the header's rule for pointers.
        let name = lanfirst_core::Id::of_name(unsafe { raw::text(url) }?.as_bytes());
        let mut fetch = Fetch::new(match sha256 {
            Some(digest) => Wanted::Sha256 { digest: digest.bytes, name: Some(name) },
            None => Wanted::Name(name),
        });
        fetch.origin = true;
        fetch.private = takes_credentials;
        start(state, now, group, fetch, transfer)
    })
}

/// Cancels a download or stops serving, and forgets the transfer and its jobs. No event follows.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_remove(node: Node, now: u64, transfer: u64) -> Status {
    node.with(|state| {
        let transfer = state.numbers.transfer(transfer)?;
        state.node.remove(Instant::from_micros(now), transfer);
        state.numbers.remove_transfer(transfer);
        Ok(())
    })
}

/// How far a transfer has come.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_progress(
    node: Node,
    transfer: u64,
    progress: Option<&mut MaybeUninit<Progress>>,
) -> Status {
    node.with(|state| {
        let progress = required(progress)?;
        let it = state.node.progress(state.numbers.transfer(transfer)?).ok_or(Status::Stale)?;
        progress.write(Progress {
            has_length: it.length.is_some(),
            length: it.length.unwrap_or(0),
            lan_bytes: it.lan_bytes,
            origin_bytes: it.origin_bytes,
            reused_bytes: it.reused_bytes,
            uploaded_bytes: it.uploaded_bytes,
            peers: it.peers,
        });
        Ok(())
    })
}

/// Copies a torrent's info dictionary, which names its files. It is `LANFIRST_STATUS_NOTHING` before
/// the transfer's `PREPARE`, and for a URL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_info(
    node: Node,
    transfer: u64,
    info: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    node.with(|state| {
        let known = state.node.content(state.numbers.transfer(transfer)?).and_then(Content::info);
        // SAFETY: the header's rule for pointers.
        unsafe { raw::give(known.ok_or(Status::Nothing)?, info, capacity, length) }
    })
}

fn start(state: &mut State, now: u64, group: Id, mut fetch: Fetch, transfer: Option<&mut MaybeUninit<u64>>) -> Result {
    let transfer = required(transfer)?;
    fetch.groups.push(group.into());
    let started = state.node.fetch(Instant::from_micros(now), fetch)?;
    transfer.write(state.numbers.add_transfer(started));
    Ok(())
}
