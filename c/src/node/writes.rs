//! The one callback, through which content reaches the driver's storage.

use std::ffi::c_void;

use lanfirst_core::Instant;
use lanfirst_core::node::{self, Write};

use super::state::State;
use crate::raw::required;
use crate::status::Result;

/// Stores bytes of a transfer, which lie within the length of its `PREPARE`. It says whether it has;
/// false ends the download. It must not unwind or jump out. Calls on its own node are `BUSY`.
pub type WriteCallback = Option<
    unsafe extern "C" fn(context: *mut c_void, transfer: u64, offset: u64, bytes: *const u8, length: usize) -> bool,
>;

/// Makes a `call` that hands out content, stores that by `write`, and tells the node how it went.
///
/// # Safety
///
/// `write` can be called with `context`.
pub(super) unsafe fn storing<T>(
    state: &mut State,
    now: Instant,
    write: WriteCallback,
    context: *mut c_void,
    call: impl FnOnce(&mut node::Node, &mut dyn FnMut(Write, &[u8])) -> T,
) -> Result<T> {
    let (write, mut done) = (required(write)?, Vec::new());
    let result = call(&mut state.node, &mut |it, bytes| {
        // SAFETY: the caller's promise, and the bytes outlast the call.
        let store = |transfer| unsafe { write(context, transfer, it.offset, bytes.as_ptr(), bytes.len()) };
        let is_stored = state.numbers.of_transfer(it.transfer).is_some_and(store);
        done.push((it, is_stored));
    });
    for (write, is_stored) in done {
        state.node.handle_written(now, write, is_stored);
    }
    Ok(result)
}
