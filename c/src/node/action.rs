//! What a node asks of its driver.

use std::mem::MaybeUninit;
use std::ptr;

use lanfirst_core::node::{self, Job};

use super::state::{Node, State, Task};
use crate::raw::required;
use crate::status::Status;
use crate::values::Address;

/// What to do. Each kind names the fields that it sets, and the call that reports its end.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum ActionKind {
    /// Connect `conn` to `address`. Then: `handle_connected` or `handle_closed`.
    Dial,
    /// Call `poll_transmit` for `conn` until it has nothing. This comes again only after that.
    Transmit,
    /// Close `conn`, or give up its dial.
    Close,
    /// Make room for the `length` bytes of `transfer`. Then: `handle_prepared` with `job`.
    Prepare,
    /// Take the SHA-1 of `transfer` from `start` to `end`. Then: `handle_verified` with `job`.
    Verify,
    /// Send `data` to `address` from the announcement socket of each interface. It comes only after
    /// `set_interfaces`.
    Multicast,
    /// Take the SHA-256 of all of `transfer`. Then: `handle_digest` with `job`. This kind and those
    /// below come only for `fetch_url`.
    Digest,
    /// Ask the origin of `transfer` for its length and version. Then: `handle_probe` with `job`.
    Probe,
    /// Fetch `transfer` from `start` to `end` into `handle_origin_data`. The origin must still have
    /// this `length`, and the validator in `data` if that is not null. Then: `handle_origin_end`.
    Origin,
    /// The origin cannot be fetched in pieces. Download it without the node, which has forgotten
    /// `transfer`.
    PlainDownload,
}

/// Something for the driver to do. Jobs may end in any order.
#[repr(C)]
pub struct Action {
    pub kind: ActionKind,
    /// Never zero, and never used again.
    pub conn: u64,
    pub address: Address,
    pub job: u64,
    pub transfer: u64,
    pub start: u64,
    pub end: u64,
    pub length: u64,
    /// It lasts until the next `poll_action` on this node, or until the node is freed.
    pub data: *const u8,
    pub data_length: usize,
}

/// Gives the next action, or `LANFIRST_STATUS_NOTHING`.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_poll_action(node: Node, action: Option<&mut MaybeUninit<Action>>) -> Status {
    node.with(|state| {
        let action = required(action)?;
        loop {
            let next = state.node.poll_action().ok_or(Status::Nothing)?;
            if let Some(next) = translate(next, state) {
                action.write(next);
                return Ok(());
            }
        }
    })
}

/// `None` for the work of a transfer that has been removed since.
fn translate(action: node::Action, state: &mut State) -> Option<Action> {
    let mut job = |kind, job: Job, task| {
        let transfer = state.numbers.of_transfer(job.transfer())?;
        Some(Action { transfer, job: state.numbers.add_job(job, task), ..blank(kind) })
    };
    let (action, data) = match action {
        node::Action::Dial { conn, address } => {
            (Action { conn: conn.as_u64(), address: address.into(), ..blank(ActionKind::Dial) }, None)
        }
        node::Action::Transmit { conn } => (Action { conn: conn.as_u64(), ..blank(ActionKind::Transmit) }, None),
        node::Action::Close { conn } => {
            state.numbers.end_read(conn);
            (Action { conn: conn.as_u64(), ..blank(ActionKind::Close) }, None)
        }
        node::Action::Multicast { to, datagram } => {
            (Action { address: to.into(), ..blank(ActionKind::Multicast) }, Some(datagram))
        }
        node::Action::Prepare { job: it, layout, .. } => {
            (Action { length: layout.length(), ..job(ActionKind::Prepare, it, Task::Prepare)? }, None)
        }
        node::Action::Verify { job: it, piece, range } => {
            (Action { start: range.start, end: range.end, ..job(ActionKind::Verify, it, Task::Verify(piece))? }, None)
        }
        node::Action::Digest { job: it } => (job(ActionKind::Digest, it, Task::Digest)?, None),
        node::Action::Probe { job: it } => (job(ActionKind::Probe, it, Task::Probe)?, None),
        node::Action::Origin { job: it, range, length, validator } => (
            Action { start: range.start, end: range.end, length, ..job(ActionKind::Origin, it, Task::Origin)? },
            validator.map(String::into_bytes),
        ),
        node::Action::PlainDownload { transfer } => {
            (Action { transfer: state.numbers.remove_transfer(transfer)?, ..blank(ActionKind::PlainDownload) }, None)
        }
        _ => return None,
    };
    let Some(data) = data else { return Some(action) };
    state.lent = data;
    Some(Action { data: state.lent.as_ptr(), data_length: state.lent.len(), ..action })
}

fn blank(kind: ActionKind) -> Action {
    let (address, data) = (Address::default(), ptr::null());
    Action { kind, conn: 0, address, job: 0, transfer: 0, start: 0, end: 0, length: 0, data, data_length: 0 }
}
