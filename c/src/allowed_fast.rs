//! The allowed-fast set of BEP 6, on IP and on I2P.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use lanfirst_core::bt::{AllowedFast, FastSeed};
use lanfirst_core::i2p::DestinationHash;

use crate::raw::{self, required};
use crate::status::{Status, guard};
use crate::values::{Address, Id, Sha256, fixed_text};

/// The size of the largest allowed-fast set.
pub const MAX_ALLOWED_FAST: usize = 64;
const _: () = assert!(MAX_ALLOWED_FAST == AllowedFast::MAX_K);

/// The four bytes that stand for the receiver of an allowed-fast set.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Receiver {
    pub bytes: [u8; 4],
}

/// An I2P peer's address.
#[repr(C)]
pub struct Destination {
    pub hash: Sha256,
    /// Its `.b32.i2p` name.
    pub name: [c_char; 61],
}

/// The receiver at an IP address: its /24, or for IPv6 a hash of its /48.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_receiver_of_ip(address: Address, receiver: Option<&mut MaybeUninit<Receiver>>) -> Status {
    guard(|| {
        required(receiver)?.write(Receiver { bytes: FastSeed::of_ip(address.ip()?).0 });
        Ok(())
    })
}

/// The receiver on I2P with this destination hash.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_receiver_of_i2p(hash: Sha256) -> Receiver {
    Receiver { bytes: FastSeed::of_destination_hash(&hash.bytes).0 }
}

/// Writes the canonical set of `k` pieces, in order, or all the pieces if they are fewer. A `k`
/// above `LANFIRST_MAX_ALLOWED_FAST` is invalid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_allowed_fast(
    receiver: Receiver,
    info_hash: Id,
    pieces: u32,
    k: usize,
    set: *mut u32,
    capacity: usize,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| {
        if k > MAX_ALLOWED_FAST {
            return Err(Status::Invalid);
        }
        let allowed = AllowedFast::new(FastSeed(receiver.bytes), &info_hash.into(), pieces, k);
        // SAFETY: the header's rule for pointers.
        unsafe { raw::give(allowed.pieces(), set, capacity, count) }
    })
}

/// Reads an I2P destination in base64, or the private key that starts with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_destination_of_base64(
    base64: *const c_char,
    destination: Option<&mut MaybeUninit<Destination>>,
) -> Status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let (base64, destination) = (unsafe { raw::text(base64) }?, required(destination)?);
        destination.write(DestinationHash::of_base64(base64).map_err(|_| Status::Invalid)?.into());
        Ok(())
    })
}

/// Reads a `.b32.i2p` name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_destination_of_name(
    name: *const c_char,
    destination: Option<&mut MaybeUninit<Destination>>,
) -> Status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let (name, destination) = (unsafe { raw::text(name) }?, required(destination)?);
        destination.write(name.parse::<DestinationHash>().map_err(|_| Status::Invalid)?.into());
        Ok(())
    })
}

impl From<DestinationHash> for Destination {
    fn from(hash: DestinationHash) -> Self {
        Self { hash: Sha256 { bytes: hash.0 }, name: fixed_text(hash) }
    }
}
