//! What happens on the driver's sockets.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use lanfirst_core::Instant;
use lanfirst_core::node::{self, ConnId, Interface, Listener};

use super::state::Node;
use super::writes::{WriteCallback, storing};
use crate::raw::{self, required};
use crate::status::{Result, Status};
use crate::values::Address;

/// What `lanfirst_node_poll_transmit` has put in the buffer.
#[repr(C)]
#[derive(Default)]
pub struct Transmit {
    /// The number of bytes to send, unless there is a gap.
    pub length: usize,
    /// If it is not zero, the buffer has a gap for content. Fill that, and call `handle_read`.
    pub gap_length: usize,
    /// Where the gap starts in the buffer.
    pub gap_start: usize,
    /// Whose content belongs in it, and from where.
    pub transfer: u64,
    pub offset: u64,
}

/// Turns multicast discovery on, with the whole list of this machine's addresses. The `scope` of each
/// is its interface's index, for IPv4 too. The driver has joined 239.255.0.251 and ff02::d on a UDP
/// port from 17500 to 17510.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_set_interfaces(
    node: Node,
    now: u64,
    addresses: *const Address,
    count: usize,
) -> Status {
    node.with(|state| {
        // SAFETY: the header's rule for pointers.
        let addresses = unsafe { raw::items(addresses, count) }?;
        let interface = |it: &Address| Ok(Interface { index: it.scope, address: it.ip()? });
        let interfaces: Vec<Interface> = addresses.iter().map(interface).collect::<Result<_>>()?;
        state.node.set_interfaces(Instant::from_micros(now), &interfaces);
        Ok(())
    })
}

/// Adds the address of a member, for networks that drop multicast.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_add_peer(node: Node, now: u64, address: Address) -> Status {
    node.with(|state| {
        state.node.add_peer(Instant::from_micros(now), address.socket()?);
        Ok(())
    })
}

/// A datagram has come to an announcement socket.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_handle_datagram(
    node: Node,
    now: u64,
    from: Address,
    datagram: *const u8,
    length: usize,
) -> Status {
    node.with(|state| {
        // SAFETY: the header's rule for pointers.
        let datagram = unsafe { raw::items(datagram, length) }?;
        state.node.handle_datagram(Instant::from_micros(now), from.socket()?, datagram);
        Ok(())
    })
}

/// A connection has come in. Unless this gives `LANFIRST_STATUS_OK`, close it.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_accept(
    node: Node,
    now: u64,
    local: Address,
    remote: Address,
    conn: Option<&mut MaybeUninit<u64>>,
) -> Status {
    node.with(|state| {
        let (conn, now) = (required(conn)?, Instant::from_micros(now));
        let accepted = state.node.handle_accept(now, Listener::Link, local.socket()?, remote.socket()?);
        conn.write(accepted.ok_or(Status::Nothing)?.as_u64());
        Ok(())
    })
}

/// A dial has connected. Like every call about a connection, it is ignored if that has ended.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_connected(node: Node, now: u64, conn: u64, local: Address) -> Status {
    node.with(|state| {
        state.node.handle_connected(Instant::from_micros(now), ConnId::from_u64(conn), local.socket()?);
        Ok(())
    })
}

/// A connection has ended, or a dial has failed. No `CLOSE` follows.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_closed(node: Node, now: u64, conn: u64) -> Status {
    node.with(|state| {
        state.numbers.end_read(ConnId::from_u64(conn));
        state.node.handle_closed(Instant::from_micros(now), ConnId::from_u64(conn));
        Ok(())
    })
}

/// Takes bytes that have arrived, decrypting in place, and passes their content to `write`. Those
/// that it has not `used`, always less than the buffer size, must come again with what follows them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_handle_stream(
    node: Node,
    now: u64,
    conn: u64,
    bytes: *mut u8,
    length: usize,
    write: WriteCallback,
    context: *mut c_void,
    used: Option<&mut MaybeUninit<usize>>,
) -> Status {
    node.with(|state| {
        // SAFETY: the header's rule for pointers.
        let (bytes, used) = (unsafe { raw::items_mut(bytes, length) }?, required(used)?);
        let (now, conn) = (Instant::from_micros(now), ConnId::from_u64(conn));
        // SAFETY: the header's rule for the callback.
        used.write(unsafe {
            storing(state, now, write, context, |it, write| it.handle_stream(now, conn, bytes, write))
        }?);
        Ok(())
    })
}

/// Puts the next bytes for a connection at the start of a buffer of the node's buffer size, or gives
/// `LANFIRST_STATUS_NOTHING`. All of them must be sent, so call it only once the last have gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_poll_transmit(
    node: Node,
    now: u64,
    conn: u64,
    buffer: *mut u8,
    capacity: usize,
    transmit: Option<&mut MaybeUninit<Transmit>>,
) -> Status {
    node.with(|state| {
        // SAFETY: the header's rule for pointers.
        let (buffer, transmit) = (unsafe { raw::items_mut(buffer, capacity) }?, required(transmit)?);
        let buffer = buffer.get_mut(..state.buffer_size).ok_or(Status::ShortBuffer)?;
        let conn = ConnId::from_u64(conn);
        transmit.write(match state.node.poll_transmit(Instant::from_micros(now), conn, buffer) {
            None => return Err(Status::Nothing),
            Some(node::Transmit::Bytes(length)) => Transmit { length, ..Transmit::default() },
            Some(node::Transmit::Read(read)) => {
                let transfer = state.numbers.of_transfer(read.transfer).ok_or(Status::Bug)?;
                let (gap_start, gap_length, offset) = (read.gap.start, read.gap.len(), read.offset);
                state.numbers.add_read(conn, read);
                Transmit { length: 0, gap_length, gap_start, transfer, offset }
            }
        });
        Ok(())
    })
}

/// Finishes the buffer whose gap has been filled, or could not be, and gives the number of bytes to
/// send. Go on polling after it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_node_handle_read(
    node: Node,
    now: u64,
    conn: u64,
    buffer: *mut u8,
    capacity: usize,
    is_filled: bool,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    node.with(|state| {
        // SAFETY: the header's rule for pointers.
        let (buffer, length) = (unsafe { raw::items_mut(buffer, capacity) }?, required(length)?);
        let buffer = buffer.get_mut(..state.buffer_size).ok_or(Status::ShortBuffer)?;
        let read = state.numbers.end_read(ConnId::from_u64(conn)).ok_or(Status::Stale)?;
        length.write(state.node.handle_read(Instant::from_micros(now), read, buffer, is_filled));
        Ok(())
    })
}
