//! Describing a file, and the text that people pass on: links and invites.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use lanfirst_core::invite::{self, Invite};
use lanfirst_core::torrent::{Info, InfoBuilder, Magnet};
use sha1::{Digest, Sha1};

use crate::raw::{self, required};
use crate::status::{Status, guard};
use crate::values::{Id, Secret, fixed_text};

/// The room for a link that `lanfirst_link_format` writes, with its zero.
pub const LINK_SIZE: usize = 160;

/// What a link says.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Link {
    pub info_hash: Id,
    /// Whether it holds the secret of a one-off group. If not, it is for a group that both are in.
    pub has_secret: bool,
    pub secret: Secret,
}

/// A link, as a string.
#[repr(C)]
pub struct LinkText {
    pub text: [c_char; LINK_SIZE],
}

/// The SHA-1 of some bytes, for a driver that has none of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_sha1(bytes: *const u8, length: usize, hash: Option<&mut MaybeUninit<Id>>) -> Status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let bytes = unsafe { raw::items(bytes, length) }?;
        required(hash)?.write(Id { bytes: Sha1::digest(bytes).into() });
        Ok(())
    })
}

/// Writes the info dictionary of one file, given the SHA-1 of each of its pieces. Its own SHA-1 is
/// the info hash. It takes the name's length, 20 bytes a piece, and at most 100 more.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_info_build(
    name: *const c_char,
    file_length: u64,
    piece_length: u32,
    hashes: *const Id,
    pieces: usize,
    info: *mut u8,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let (name, hashes) = unsafe { (raw::text(name)?, raw::items(hashes, pieces)?) };
        let hashes: Vec<u8> = hashes.iter().flat_map(|hash| hash.bytes).collect();
        let built = InfoBuilder::new(name, piece_length).single(file_length, false).finish(&hashes);
        Info::parse(&built).map_err(|_| Status::Invalid)?;
        // SAFETY: the header's rule for pointers.
        unsafe { raw::give(&built, info, capacity, length) }
    })
}

/// Reads a link, or any other magnet URI. A mistyped one is `LANFIRST_STATUS_INVALID`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_link_parse(text: *const c_char, link: Option<&mut MaybeUninit<Link>>) -> Status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let (text, link) = (unsafe { raw::text(text) }?, required(link)?);
        let parsed: invite::Link = text.parse().map_err(|_| Status::Invalid)?;
        link.write(Link {
            info_hash: parsed.magnet.info_hash.into(),
            has_secret: parsed.secret.is_some(),
            secret: Secret { bytes: parsed.secret.unwrap_or_default() },
        });
        Ok(())
    })
}

/// Writes a link that `lanfirst get` takes.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_link_format(link: Link, text: Option<&mut MaybeUninit<LinkText>>) -> Status {
    guard(|| {
        let link = invite::Link::new(Magnet::new(link.info_hash.into()), link.has_secret.then_some(link.secret.bytes));
        required(text)?.write(LinkText { text: fixed_text(link) });
        Ok(())
    })
}

/// Reads the group's secret from an invite, as `lanfirst group new` prints it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lanfirst_invite_parse(
    text: *const c_char,
    secret: Option<&mut MaybeUninit<Secret>>,
) -> Status {
    guard(|| {
        // SAFETY: the header's rule for pointers.
        let (text, secret) = (unsafe { raw::text(text) }?, required(secret)?);
        let invite: Invite = text.parse().map_err(|_| Status::Invalid)?;
        secret.write(Secret { bytes: *invite.secret() });
        Ok(())
    })
}
