//! The bytes that open a BitTorrent connection.

use std::mem::MaybeUninit;

use lanfirst_core::bt;

use crate::raw::{self, required};
use crate::status::{Status, guard};
use crate::values::Id;

/// The length of a BitTorrent handshake.
pub const HANDSHAKE_SIZE: usize = 68;

/// A BitTorrent handshake.
#[repr(C)]
pub struct Handshake {
    /// The Fast bit of BEP 6.
    pub fast: bool,
    /// The extension bit of BEP 10.
    pub extended: bool,
    pub info_hash: Id,
    pub peer_id: Id,
}

/// Writes `LANFIRST_HANDSHAKE_SIZE` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_handshake_encode(handshake: Handshake, buffer: *mut u8, capacity: usize) -> Status {
    guard(|| {
        let Handshake { fast, extended, info_hash, peer_id } = handshake;
        let bytes: [u8; HANDSHAKE_SIZE] =
            bt::Handshake { fast, extended, info_hash: info_hash.into(), peer_id: peer_id.bytes }.encode();
        // SAFETY: the header's rule for pointers.
        unsafe { raw::give(&bytes, buffer, capacity, Some(&mut MaybeUninit::uninit())) }
    })
}

/// Reads the start of a stream. It is `LANFIRST_STATUS_NOTHING` until the whole handshake is there,
/// and `LANFIRST_STATUS_VIOLATION` as soon as it cannot be one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_handshake_decode(
    bytes: *const u8,
    length: usize,
    handshake: Option<&mut MaybeUninit<Handshake>>,
) -> Status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let (bytes, handshake) = (unsafe { raw::items(bytes, length) }?, required(handshake)?);
        let bt::Handshake { fast, extended, info_hash, peer_id } =
            bt::Handshake::decode(bytes).map_err(|_| Status::Violation)?.ok_or(Status::Nothing)?;
        handshake.write(Handshake { fast, extended, info_hash: info_hash.into(), peer_id: Id { bytes: peer_id } });
        Ok(())
    })
}
