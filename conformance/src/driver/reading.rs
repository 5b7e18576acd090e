//! Whether a driver passes on all that arrives, however it is cut. Each try ends in a Ping, which must get its Pong.

use std::thread;
use std::time::Duration;

use lanfirst_core::kad::Body;
use lanfirst_core::link::{FRAME_HEADER, Frame, MIN_RECORD};

use super::member::{Heard, Member, Trouble, rpc};
use super::report::{Blame, Breach, Duty};

/// Long enough for a program to read what has come so far.
const PAUSE: Duration = Duration::from_millis(40);
/// A type that no version of the protocol has, so the frame is skipped.
const FILLER: u8 = 127;

pub(super) fn check(member: &mut Member) -> Result<(), Breach> {
    in_parts(member).blame(Duty::UnusedBytes, "after two records that came in several parts")?;
    burst(member).blame(Duty::ReadOn, "after many small records in one write")?;
    let size = member.max_record();
    ping(member, size).blame(Duty::BufferSize, &format!("after a record of the agreed {size} bytes"))
}

/// Sends a Ping in a record of at least `size` bytes of frames, and waits for the Pong.
pub(super) fn ping(member: &mut Member, size: usize) -> Result<(), Trouble> {
    let (id, record) = seal_ping(member, size)?;
    member.write(&record)?;
    member.expect(&Heard::Pong(id))
}

/// The cuts fall inside a length, inside a text, just behind a whole record, and before the last byte.
fn in_parts(member: &mut Member) -> Result<(), Trouble> {
    let [(first_id, first), (second_id, second)] = [seal_ping(member, 100)?, seal_ping(member, 100)?];
    let bytes = [&first[..], &second].concat();
    for cuts in [0, 1, 50, first.len() + 2, bytes.len() - 1, bytes.len()].windows(2) {
        member.write(&bytes[cuts[0]..cuts[1]])?;
        thread::sleep(PAUSE);
    }
    member.expect(&Heard::Pong(first_id))?;
    member.expect(&Heard::Pong(second_id))
}

fn burst(member: &mut Member) -> Result<(), Trouble> {
    let filler = Frame::Unknown { kind: FILLER, body: &[0; MIN_RECORD / 2] };
    let records: Vec<_> = (0..512).map(|_| member.seal(&[filler])).collect::<Result<_, _>>()?;
    let (id, last) = seal_ping(member, 0)?;
    member.write(&[records.concat(), last].concat())?;
    member.expect(&Heard::Pong(id))
}

fn seal_ping(member: &mut Member, size: usize) -> Result<(u64, Vec<u8>), Trouble> {
    let id = fastrand::u64(..);
    let message = rpc(id, Body::Ping);
    let body = vec![0; size.saturating_sub(2 * FRAME_HEADER + 1 + message.len())];
    let frames = [Frame::Unknown { kind: FILLER, body: &body }, Frame::Rpc { group: 0, message: &message }];
    Ok((id, member.seal(&frames)?))
}
