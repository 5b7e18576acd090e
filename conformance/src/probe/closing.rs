//! What must close a connection, and what must not. Each try takes a connection of its own.

use lanfirst_core::bt::{Message, Part};

use super::connection::{Connection, Seen};
use super::{Error, Judgement, Probe};

pub(super) const STARTING: &[Message<'static>] = &[Message::HaveNone, Message::Interested];

/// Rule 1.
pub(super) fn fast_is_off(probe: &Probe) -> Result<Judgement, Error> {
    let block = probe.first_block(0);
    // A request while choked, and then interest, tempt it to send Reject and Allowed Fast.
    let mut connection = Connection::settled(probe, false, &[])?;
    connection.send([Message::Request(block), Message::Interested]);
    connection.listen()?;
    if let Some(seen) = connection.seen().iter().find(|seen| seen.needs_fast()) {
        return Ok(Judgement::must(format!("sent {seen} to a peer without the Fast bit")));
    }
    drop(connection);

    let mut tolerated = Vec::new();
    for (name, message) in [
        (Seen::HaveAll, Message::HaveAll),
        (Seen::HaveNone, Message::HaveNone),
        (Seen::Suggest, Message::Suggest(0)),
        (Seen::Reject(block), Message::Reject(block)),
        (Seen::AllowedFast(0), Message::AllowedFast(0)),
    ] {
        if !closes(probe, Connection::settled(probe, false, &[])?, message)? {
            tolerated.push(name.to_string());
        }
    }
    Ok(match tolerated.is_empty() {
        true => Judgement::pass("sent none of the five, and closed on each"),
        false => Judgement::must(format!("stayed open after {}", tolerated.join(", "))),
    })
}

/// Rule 4, on a connection that begins with `first`.
pub(super) fn unrequested_piece(probe: &Probe, first: &[Message<'_>]) -> Result<Judgement, Error> {
    let zeros = vec![0; probe.first_block(0).length as usize];
    let piece = Message::Piece { piece: 0, begin: 0, data: Part::whole(&zeros) };
    Ok(match closes(probe, Connection::settled(probe, true, first)?, piece)? {
        true => Judgement::pass("closed"),
        false => Judgement::must("stayed open"),
    })
}

/// Rule 6, likewise.
pub(super) fn unrequested_reject(probe: &Probe, first: &[Message<'_>]) -> Result<Judgement, Error> {
    Ok(match closes(probe, Connection::settled(probe, true, first)?, Message::Reject(probe.first_block(0)))? {
        true => Judgement::pass("closed"),
        false => Judgement::should("stayed open"),
    })
}

/// Rule 9, as far as a seed shows it. One that took the offers for possession of a small torrent
/// would drop us as another seed.
pub(super) fn allowed_fast_is_taken(probe: &Probe) -> Result<Judgement, Error> {
    Ok(match survives(probe, Message::AllowedFast)? {
        true => Judgement::pass("took late offers of pieces that we lack; a seed cannot show how it would use them"),
        false => Judgement::must("closed on offers that a peer may send at any time"),
    })
}

/// Rule 12, as far as one peer sees it.
pub(super) fn suggest_is_taken(probe: &Probe) -> Result<Judgement, Error> {
    Ok(match survives(probe, Message::Suggest)? {
        true => Judgement::pass("took several at once; one peer cannot see how it spreads its own"),
        false => Judgement::must("closed on suggestions that a peer may send"),
    })
}

fn closes(probe: &Probe, mut connection: Connection, message: Message<'_>) -> Result<bool, Error> {
    connection.send([message]);
    connection.wait(probe.patience, Connection::is_closed)
}

fn survives(probe: &Probe, advice: fn(u32) -> Message<'static>) -> Result<bool, Error> {
    let mut connection = Connection::settled(probe, true, STARTING)?;
    connection.send((0..probe.layout.pieces().min(10)).map(advice));
    Ok(!connection.wait(2 * probe.moment(), Connection::is_closed)?)
}
