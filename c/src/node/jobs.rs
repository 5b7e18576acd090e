//! The driver's answers to jobs: those of storage, and those of an origin.

use std::ffi::{c_char, c_void};

use lanfirst_core::Instant;
use lanfirst_core::node::{self, OriginFault};

use super::state::{Node, Task};
use super::writes::{WriteCallback, storing};
use crate::raw;
use crate::status::{Result, Status};
use crate::values::{Id, Sha256};

/// What `PREPARE` has found.
#[repr(C)]
pub enum Prepared {
    /// Nothing is stored yet.
    Empty,
    /// An earlier attempt's bytes are there. Each piece of a torrent is verified before it counts.
    Resumed,
    /// There is no room.
    Failed,
}

/// How a request to an origin went. The driver has done its own retries by then.
#[repr(C)]
pub enum Origin {
    Ok,
    NotFound,
    Unreachable,
    /// It has another version than the one being fetched.
    Changed,
    /// It answered, but not with the file.
    Refused,
}

/// What an origin says of its file.
#[repr(C)]
pub struct Probe {
    /// A `lanfirst_origin`. The other fields count only with the first.
    pub outcome: u32,
    pub has_length: bool,
    pub length: u64,
    /// A strong ETag, or else the Last-Modified date, or else null.
    pub validator: *const c_char,
    /// Whether the response forbids shared caches.
    pub is_private: bool,
    /// When it said so, in Unix seconds.
    pub seen: u64,
}

/// Ends a `PREPARE` with a `lanfirst_prepared`.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_prepared(node: Node, now: u64, job: u64, prepared: u32) -> Status {
    node.with(|state| {
        let prepared = match prepared {
            it if it == Prepared::Empty as u32 => node::Prepared::Empty,
            it if it == Prepared::Resumed as u32 => node::Prepared::Resumed(Vec::new()),
            it if it == Prepared::Failed as u32 => node::Prepared::Failed,
            _ => return Err(Status::Invalid),
        };
        state.node.handle_prepared(Instant::from_micros(now), state.numbers.end_job(job, Task::Prepare)?, prepared);
        Ok(())
    })
}

/// Ends a `VERIFY`. `hash` is null if the bytes could not be read.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_verified(node: Node, now: u64, job: u64, hash: Option<&Id>) -> Status {
    node.with(|state| {
        let (_, task @ Task::Verify(piece)) = state.numbers.job(job)? else { return Err(Status::Invalid) };
        let job = state.numbers.end_job(job, task)?;
        state.node.handle_verified(Instant::from_micros(now), job, piece, hash.map(|it| it.bytes));
        Ok(())
    })
}

/// Ends a `DIGEST`. `digest` is null if the bytes could not be read.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_digest(node: Node, now: u64, job: u64, digest: Option<&Sha256>) -> Status {
    node.with(|state| {
        let job = state.numbers.end_job(job, Task::Digest)?;
        state.node.handle_digest(Instant::from_micros(now), job, digest.map(|it| it.bytes));
        Ok(())
    })
}

/// Ends a `PROBE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_handle_probe(node: Node, now: u64, job: u64, probe: Probe) -> Status {
    node.with(|state| {
        let mut found = node::Probe::default();
        let fault = fault_of(probe.outcome)?;
        if fault.is_none() && !probe.validator.is_null() {
            // SAFETY: the header's rule for pointers.
            found.validator = Some(unsafe { raw::text(probe.validator) }?.into());
        }
        found.length = probe.has_length.then_some(probe.length);
        found.private = probe.is_private;
        found.seen = probe.seen;
        let job = state.numbers.end_job(job, Task::Probe)?;
        state.node.handle_probe(Instant::from_micros(now), job, fault.map_or(Ok(found), Err));
        Ok(())
    })
}

/// Takes the next bytes of an `ORIGIN`, which start at `offset` in the file, and passes those that
/// are needed to `write`. `LANFIRST_STATUS_NOTHING` means that the job has ended, and should stop.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_handle_origin_data(
    node: Node,
    now: u64,
    job: u64,
    offset: u64,
    bytes: *const u8,
    length: usize,
    write: WriteCallback,
    context: *mut c_void,
) -> Status {
    node.with(|state| {
        // SAFETY: the header's rule for pointers.
        let (bytes, now) = (unsafe { raw::items(bytes, length) }?, Instant::from_micros(now));
        let running = state.numbers.job_for(job, Task::Origin)?;
        // SAFETY: the header's rule for the callback.
        let goes_on = unsafe {
            storing(state, now, write, context, |it, write| it.handle_origin_data(now, running, offset, bytes, write))
        }?;
        if goes_on { Ok(()) } else { state.numbers.end_job(job, Task::Origin).and(Err(Status::Nothing)) }
    })
}

/// The origin ignores ranges: this job's data starts at zero, and runs to the file's end.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_origin_without_ranges(node: Node, now: u64, job: u64) -> Status {
    node.with(|state| {
        state.node.handle_origin_without_ranges(Instant::from_micros(now), state.numbers.job_for(job, Task::Origin)?);
        Ok(())
    })
}

/// Ends an `ORIGIN` with a `lanfirst_origin`.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_origin_end(node: Node, now: u64, job: u64, outcome: u32) -> Status {
    node.with(|state| {
        let outcome = fault_of(outcome)?.map_or(Ok(()), Err);
        state.node.handle_origin_end(Instant::from_micros(now), state.numbers.end_job(job, Task::Origin)?, outcome);
        Ok(())
    })
}

fn fault_of(outcome: u32) -> Result<Option<OriginFault>> {
    Ok(match outcome {
        it if it == Origin::Ok as u32 => None,
        it if it == Origin::NotFound as u32 => Some(OriginFault::NotFound),
        it if it == Origin::Unreachable as u32 => Some(OriginFault::Unreachable),
        it if it == Origin::Changed as u32 => Some(OriginFault::Changed),
        it if it == Origin::Refused as u32 => Some(OriginFault::Refused),
        _ => return Err(Status::Invalid),
    })
}
