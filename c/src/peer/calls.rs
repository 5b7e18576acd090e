//! The functions on a peer wire.

use std::mem::MaybeUninit;

use lanfirst_core::Layout;
use lanfirst_core::bt::{self, FastCheck, FastSeed, Message};

use super::event::{Block, PeerEvent};
use super::wire::{OfferCheck, Wire};
use crate::allowed_fast::Receiver;
use crate::handles::Table;
use crate::raw::{self, required};
use crate::status::{Status, guard};
use crate::values::Id;

static WIRES: Table<Wire> = Table::new();

/// One end of a BitTorrent connection, from just after the handshakes. It keeps the rules of BEP 3
/// and BEP 6, and up to 256 requests in each direction. The pieces and the policies are the client's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Peer {
    pub handle: u64,
}

/// Which of the Allowed Fast offers that we get are kept. No policy closes the connection.
#[repr(C)]
pub enum OfferPolicy {
    /// Any piece that exists. Use it on IP, where libtorrent does not mask the address.
    Off,
    /// Our own set, and that of four zero bytes, which libtorrent sends on I2P. Use it on I2P.
    Lenient,
    /// Only our own set.
    Strict,
}

/// The terms of one connection.
#[repr(C)]
pub struct PeerConfig {
    /// Whether both handshakes have set the Fast bit.
    pub fast: bool,
    /// The torrent's length.
    pub length: u64,
    /// Zero while the metadata is still to come.
    pub piece_length: u32,
    /// Whether a later Bitfield or Have All counts as Haves. aria2 sends them so.
    pub late_bitfields: bool,
    /// A `lanfirst_offer_policy`. All but the first need the two fields that follow.
    pub offer_policy: u32,
    /// What stands for us.
    pub own: Receiver,
    pub info_hash: Id,
}

/// Starts a peer wire, and queues our Bitfield, Have All or Have None. `bitfield` is as on the wire,
/// or empty if we have no piece.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_peer_new(
    config: PeerConfig,
    bitfield: *const u8,
    length: usize,
    peer: Option<&mut MaybeUninit<Peer>>,
) -> Status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let (bitfield, peer) = (unsafe { raw::items(bitfield, length) }?, required(peer)?);
        let policy = match config.offer_policy {
            it if it == OfferPolicy::Off as u32 => FastCheck::Off,
            it if it == OfferPolicy::Lenient as u32 => FastCheck::Lenient,
            it if it == OfferPolicy::Strict as u32 => FastCheck::Strict,
            _ => return Err(Status::Invalid),
        };
        let layout = (config.piece_length != 0).then(|| Layout::new(config.length, config.piece_length));
        let mut terms = bt::PeerConfig::new(config.fast, layout.transpose().map_err(|_| Status::Invalid)?);
        terms.late_bitfields = config.late_bitfields;
        let check = OfferCheck { policy, own: FastSeed(config.own.bytes), info_hash: config.info_hash.into() };
        peer.write(Peer { handle: WIRES.insert(Wire::new(terms, check, bitfield)?) });
        Ok(())
    })
}

/// Ends a peer wire.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_free(peer: Peer) -> Status {
    WIRES.remove(peer.handle)
}

/// Takes at most one message from bytes that have arrived, which may be split anywhere. Call it
/// again with those that it has not `used`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_peer_handle_bytes(
    peer: Peer,
    bytes: *const u8,
    length: usize,
    used: Option<&mut MaybeUninit<usize>>,
    event: Option<&mut MaybeUninit<PeerEvent>>,
) -> Status {
    WIRES.with(peer.handle, |wire| {
        // SAFETY: the header's rule for pointers.
        let (mut rest, used, event) = (unsafe { raw::items(bytes, length) }?, required(used)?, required(event)?);
        wire.check_room()?;
        let outcome = wire.handle_bytes(&mut rest);
        used.write(length - rest.len());
        event.write(outcome.map_or_else(PeerEvent::of_violation, PeerEvent::new));
        outcome.map(drop).map_err(|_| Status::Violation)
    })
}

/// Gives the next bytes to send, or `LANFIRST_STATUS_NOTHING`. While 256 KiB wait, the other calls
/// that could add to them give `LANFIRST_STATUS_BACKLOG`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_peer_poll_transmit(
    peer: Peer,
    buffer: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    WIRES.with(peer.handle, |wire| {
        // SAFETY: the header's rule for pointers.
        let (buffer, length) = (unsafe { raw::items_mut(buffer, capacity) }?, required(length)?);
        match *length.write(wire.poll_transmit(buffer)) {
            _ if capacity == 0 => Err(Status::ShortBuffer),
            0 => Err(Status::Nothing),
            _ => Ok(()),
        }
    })
}

/// The metadata has arrived.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_set_layout(peer: Peer, length: u64, piece_length: u32) -> Status {
    WIRES.with(peer.handle, |wire| wire.set_layout(Layout::new(length, piece_length).map_err(|_| Status::Invalid)?))
}

/// We have gained a piece. It sends Have, and takes requests for the piece from now on.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_have(peer: Peer, piece: u32) -> Status {
    WIRES.with(peer.handle, |wire| wire.have(piece))
}

/// Chokes or unchokes the peer. Choke goes first, and then a Reject for each request that it ends.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_set_choking(peer: Peer, choking: bool) -> Status {
    WIRES.with(peer.handle, |wire| wire.act(|machine, send| machine.set_choking(choking, send)))
}

/// Says whether the peer has something that we want.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_set_interested(peer: Peer, interested: bool) -> Status {
    WIRES.with(peer.handle, |wire| wire.act(|machine, send| machine.set_interested(interested, send)))
}

/// Lets the peer request a piece while choked. It sends nothing the second time, without Fast, past
/// 32 offers, or once the peer has more than 10 pieces.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_offer(peer: Peer, piece: u32) -> Status {
    WIRES.with(peer.handle, |wire| {
        wire.check_piece(piece)?;
        wire.act(|machine, send| machine.offer(piece, send))
    })
}

/// Advises a piece, which we should have: some clients read Suggest as Have. It needs Fast.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_suggest(peer: Peer, piece: u32) -> Status {
    WIRES.with(peer.handle, |wire| {
        wire.check_piece(piece)?;
        wire.act(|machine, send| machine.suggest(piece, send))
    })
}

/// Requests a block. It is `LANFIRST_STATUS_NOTHING` if we are choked for its piece, or if too many
/// requests are open.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_request(peer: Peer, block: Block) -> Status {
    WIRES.with(peer.handle, |wire| wire.request(block.into()))
}

/// Cancels a request, if it is open. Its block may still arrive.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_cancel(peer: Peer, block: Block) -> Status {
    WIRES.with(peer.handle, |wire| wire.act(|machine, send| machine.cancel(|open| open == block.into(), send)))
}

/// Sends the first block of `lanfirst_peer_uploads`. Any other, such as one that the peer has
/// cancelled while it was being read, is `LANFIRST_STATUS_STALE`. So each request gets one answer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_peer_serve(peer: Peer, block: Block, data: *const u8, length: usize) -> Status {
    // SAFETY: the header's rule for pointers.
    WIRES.with(peer.handle, |wire| wire.answer(block.into(), Some(unsafe { raw::items(data, length) }?)))
}

/// Declines that block instead.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_reject(peer: Peer, block: Block) -> Status {
    WIRES.with(peer.handle, |wire| wire.answer(block.into(), None))
}

/// Sends a BEP 10 message of up to 1 MiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_peer_send_extended(
    peer: Peer,
    extension: u8,
    payload: *const u8,
    length: usize,
) -> Status {
    // SAFETY: the header's rule for pointers.
    WIRES.with(peer.handle, |wire| wire.send_extended(extension, unsafe { raw::items(payload, length) }?))
}

/// Sends a keep-alive.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_peer_keep_alive(peer: Peer) -> Status {
    WIRES.with(peer.handle, |wire| wire.act(|_, send| send(Message::KeepAlive)))
}

/// Lists the peer's requests that wait for an answer, oldest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_peer_uploads(
    peer: Peer,
    blocks: *mut Block,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    WIRES.with(peer.handle, |wire| {
        let list: Vec<Block> = wire.machine().uploads().iter().map(|&block| block.into()).collect();
        // SAFETY: the header's rule for pointers.
        unsafe { raw::give(&list, blocks, capacity, count) }
    })
}

/// Lists our requests that are neither answered nor cancelled, oldest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_peer_requests(
    peer: Peer,
    blocks: *mut Block,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    WIRES.with(peer.handle, |wire| {
        let list: Vec<Block> = wire.machine().requests().map(Block::from).collect();
        // SAFETY: the header's rule for pointers.
        unsafe { raw::give(&list, blocks, capacity, count) }
    })
}

/// Lists the pieces that we may request while choked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_peer_allowed(
    peer: Peer,
    pieces: *mut u32,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    // SAFETY: the header's rule for pointers.
    WIRES.with(peer.handle, |wire| unsafe { raw::give(wire.machine().allowed(), pieces, capacity, count) })
}
