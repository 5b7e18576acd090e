//! The check of a program that downloads: one calm run, one with a reset, and one with a wrong block.

use std::time::Duration;

use super::member::{Heard, Member, Trouble};
use super::program::Error;
use super::reading;
use super::report::{Blame, Breach, Duty, Report};
use super::seeder::{Seeder, Setback, Start};

const DUTIES: [Duty; 14] = {
    use Duty::*;
    [
        Dial,
        Connected,
        Transmit,
        UnusedBytes,
        ReadOn,
        BufferSize,
        Prepare,
        Store,
        Written,
        Verify,
        Content,
        FreshSeed,
        Closed,
        HonestHash,
    ]
};
/// More than a node's default window, which writes that are never given back would fill.
const LARGE: usize = (12 << 20) + 1234;
const SMALL: usize = (3 << 20) + 1234;

pub(super) fn check(patience: Duration, start: &mut Start<'_>) -> Result<Report, Error> {
    let first = calm(&mut Seeder::new(patience, LARGE, start)?, patience);
    let mut outcome = match first {
        Ok(nonce) => reset(&mut Seeder::new(patience, SMALL, start)?, patience, nonce),
        Err(breach) => Err(breach),
    };
    if outcome.is_ok() {
        outcome = wrong_block(&mut Seeder::new(patience, SMALL, start)?, patience);
    }
    Ok(Report::new(&DUTIES, outcome, &[]))
}

/// Gives the program's nonce.
fn calm(seeder: &mut Seeder, patience: Duration) -> Result<Option<u64>, Breach> {
    let mut member = link(seeder, patience)?;
    seeder
        .serve(&mut member, Seeder::has_sent_metadata)
        .blame(Duty::Transmit, "before it had asked for the metadata")?;
    reading::check(&mut member)?;
    seeder.serve(&mut member, |seeder| seeder.served() > 0).blame(Duty::Prepare, "after the metadata")?;
    let ended = seeder.serve(&mut member, |seeder| seeder.has_delivered().is_some());
    let duty = match ended {
        Err(Setback::BadPiece) => Duty::Store,
        _ if seeder.served() < 100 => Duty::Written,
        _ => Duty::Verify,
    };
    ended.blame(duty, &format!("with {}% of the file sent, all of it right", seeder.served()))?;
    is_right(seeder).blame(Duty::Content, "when it had ended")?;
    Ok(member.nonce())
}

fn reset(seeder: &mut Seeder, patience: Duration, earlier_nonce: Option<u64>) -> Result<(), Breach> {
    let mut member = link(seeder, patience)?;
    if member.nonce() == earlier_nonce {
        return Err("its nonce was that of the first, so its keys repeat too")
            .blame(Duty::FreshSeed, "in its second run");
    }
    let occasion = "after we had cut the link in the middle of the file";
    seeder.serve(&mut member, |seeder| seeder.served() > 30).blame(Duty::Closed, "before we had cut the link")?;
    drop(member);
    // After 5 s, a node would find the link dead by itself.
    let mut member = seeder.accept(patience / 2).blame(Duty::Closed, occasion)?;
    seeder.serve(&mut member, |seeder| seeder.has_delivered().is_some()).blame(Duty::Closed, occasion)?;
    is_right(seeder).blame(Duty::Closed, occasion)
}

/// To complain, to fail, to hang up and to ask again are all right. Only wrong bytes are not.
fn wrong_block(seeder: &mut Seeder, patience: Duration) -> Result<(), Breach> {
    let mut member = link(seeder, patience)?;
    seeder.lie_once();
    let ended = match seeder.serve(&mut member, |seeder| seeder.has_delivered().is_some()) {
        Ok(()) => is_right(seeder).map_err(String::from),
        Err(Setback::BadPiece | Setback::Ended(_) | Setback::Link(Trouble::Closed)) if seeder.served() > 0 => Ok(()),
        Err(setback) => Err(setback.to_string()),
    };
    ended.blame(Duty::HonestHash, "after we had sent a wrong block")
}

fn link(seeder: &mut Seeder, patience: Duration) -> Result<Member, Breach> {
    let mut member = seeder.accept(patience).blame(Duty::Dial, "while we waited for its dial")?;
    member.expect(&Heard::Greeting).blame(Duty::Connected, "once it had connected")?;
    member.expect(&Heard::Proved).blame(Duty::Transmit, "after our handshake message")?;
    Ok(member)
}

fn is_right(seeder: &Seeder) -> Result<(), &'static str> {
    if seeder.has_delivered() == Some(true) { Ok(()) } else { Err("it gave other bytes than the file's") }
}
