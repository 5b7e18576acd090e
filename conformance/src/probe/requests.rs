//! What becomes of requests: plain ones, cancelled ones, and those that meet a Choke.

use std::collections::BTreeSet;

use lanfirst_core::bt::{Block, Message};

use super::connection::{Connection, Seen, is_choked_after};
use super::{Error, Judgement, Probe, offers};

/// Enough that some still wait when a Cancel or a Choke comes, and below the usual queue of 250.
const BURST: usize = 128;
/// Few enough that no client may call them excessive.
const BURST_WHILE_CHOKED: usize = 4;

/// Rule 2. It also gives the number of requests that the client queued without a Reject.
pub(super) fn one_answer_each(probe: &Probe, main: &mut Connection) -> Result<(Judgement, usize), Error> {
    let blocks = if main.is_choked() { blocks_while_choked(probe, main) } else { ordinary_blocks(probe, main, BURST) };
    let plain = exchange(probe, main, &blocks, [])?;
    let room = blocks.iter().take_while(|&&block| plain.contains(&Seen::Piece(block))).count();
    if let Some(fault) = miscount(main, &blocks, &plain, Judgement::must, "requests") {
        return Ok((fault, room));
    }
    if room == 0 {
        return Ok((Judgement::pass("one answer each; it queued none that we could cancel"), room));
    }
    // The BEP guarantees one answer, but says only "should" of a cancelled request.
    let blocks = &blocks[..room];
    let cancelled = exchange(probe, main, blocks, blocks[room / 2..].iter().copied().map(Message::Cancel))?;
    let fault = miscount(main, blocks, &cancelled, Judgement::should, "requests, of which half were cancelled,");
    Ok((fault.unwrap_or_else(|| Judgement::pass("one each, cancelled or not")), room))
}

/// Rules 3 and 7. Losing interest is the only way for a peer to bring a Choke on itself.
pub(super) fn choking(probe: &Probe, main: &mut Connection, room: usize) -> Result<[Judgement; 2], Error> {
    let both = |reason: &str| Ok([Judgement::unseen(reason), Judgement::unseen(reason)]);
    if main.is_closed() {
        return both("it closed the connection early");
    }
    if main.is_choked() || room < 2 {
        return both("it queued no requests that a Choke could meet");
    }
    let offered = main.offered();
    let allowed = offered.first().map(|&piece| probe.first_block(piece)).filter(|block| block.length > 0);
    let mut blocks = ordinary_blocks(probe, main, room - 1);
    blocks.extend(allowed.filter(|block| !blocks.contains(block)));
    let seen = exchange(probe, main, &blocks, [Message::NotInterested])?;
    let Some(choke) = seen.iter().position(|seen| *seen == Seen::Choke) else {
        return both("it did not choke us while requests were pending");
    };
    let (before, after) = seen.split_at(choke);
    let rejects = |seen: &[Seen]| seen.iter().filter(|seen| matches!(seen, Seen::Reject(_))).count();
    let (early, late) = (rejects(before), rejects(after));
    let pending = blocks.iter().filter(|block| !answered(before).contains(block)).count();
    if pending + early == 0 {
        return both("it served every request before it choked us");
    }
    if let Some(fault) = miscount(main, &blocks, &seen, Judgement::must, "requests that met a Choke") {
        return Ok([fault.clone(), fault]);
    }
    let order = if early > 0 {
        Judgement::should(format!("rejected {early} requests before its Choke"))
    } else if allowed.is_some_and(|block| seen.contains(&Seen::Reject(block))) {
        Judgement::should("rejected an allowed-fast request with the others")
    } else if late == 0 {
        Judgement::unseen("it served what was pending, which may all have been under way")
    } else {
        Judgement::pass(format!("Choke, then {late} Rejects; {} blocks were allowed or under way", pending - late))
    };
    Ok([Judgement::pass("each request that met a Choke was still answered"), order])
}

/// Rule 8. A peer without interest stays choked, but a client need not heed its requests: unless
/// that first try passes, an interested one decides.
pub(super) fn while_choked(probe: &Probe) -> Result<Judgement, Error> {
    let mut outcome = Judgement::unseen("it unchokes at once; give it no upload slots to see this");
    for is_interested in [false, true] {
        let mut connection = Connection::retrying(probe, || {
            let mut connection = Connection::open(probe, true)?;
            connection.send([Message::HaveNone].into_iter().chain(is_interested.then_some(Message::Interested)));
            connection.wait(probe.patience, |connection| !connection.seen().is_empty())?;
            if connection.is_closed() { Err(Error::TurnedAway) } else { Ok(connection) }
        })?;
        let block = probe.first_block(offers::unlikely_piece(probe, connection.own_end()));
        exchange(probe, &mut connection, &[block], [])?;
        let seen = connection.seen();
        let answer = seen.iter().position(|seen| seen.answered() == Some(block));
        outcome = match answer.map(|place| seen[place]) {
            _ if !is_choked_after(&seen[..answer.unwrap_or(0)]) => continue,
            Some(Seen::Reject(_)) => return Ok(Judgement::pass("rejected")),
            _ if !is_interested => continue,
            _ if connection.offered().contains(&block.piece) => Judgement::unseen("the piece was allowed fast"),
            Some(_) => Judgement::should("served a piece that it had not allowed"),
            None if connection.is_closed() => Judgement::should("closed on a single request"),
            None => Judgement::should("did not answer"),
        };
    }
    Ok(outcome)
}

/// Sends requests and then `more`, in one write. Returns what came until each had an answer, and a
/// moment longer. A slow client has its patience anew with every answer.
pub(super) fn exchange(
    probe: &Probe,
    connection: &mut Connection,
    blocks: &[Block],
    more: impl IntoIterator<Item = Message<'static>>,
) -> Result<Vec<Seen>, Error> {
    let start = connection.seen().len();
    connection.send(blocks.iter().copied().map(Message::Request).chain(more));
    for count in 1..=blocks.len() {
        if !connection.wait(probe.patience, |connection| answered(&connection.seen()[start..]).len() >= count)? {
            break;
        }
    }
    connection.listen()?;
    Ok(connection.seen()[start..].to_vec())
}

/// Allowed blocks if there are any, since some clients close on others. The last offer is kept for rule 10.
fn blocks_while_choked(probe: &Probe, connection: &Connection) -> Vec<Block> {
    let offered = connection.offered();
    let allowed = offered.iter().rev().skip(1).flat_map(|&piece| probe.blocks(piece));
    let allowed: Vec<_> = allowed.take(BURST_WHILE_CHOKED).collect();
    if allowed.is_empty() { ordinary_blocks(probe, connection, BURST_WHILE_CHOKED) } else { allowed }
}

/// Blocks outside the allowed-fast set, unless it has every piece.
fn ordinary_blocks(probe: &Probe, connection: &Connection, count: usize) -> Vec<Block> {
    let (offered, pieces) = (connection.offered(), 0..probe.layout.pieces());
    let has_all = pieces.clone().all(|piece| offered.contains(&piece));
    pieces
        .filter(|piece| has_all || !offered.contains(piece))
        .flat_map(|piece| probe.blocks(piece))
        .take(count)
        .collect()
}

fn answered(seen: &[Seen]) -> BTreeSet<Block> {
    seen.iter().filter_map(Seen::answered).collect()
}

/// The fault, unless each of `blocks` got exactly one answer and nothing else did.
fn miscount(
    connection: &Connection,
    blocks: &[Block],
    seen: &[Seen],
    unanswered: fn(String) -> Judgement,
    what: &str,
) -> Option<Judgement> {
    let answered = answered(seen);
    let missing = blocks.iter().filter(|block| !answered.contains(block)).count();
    let extra = seen.iter().filter_map(Seen::answered).count() - (blocks.len() - missing);
    match (missing, extra) {
        (0, 0) => None,
        (_, 1..) => Some(Judgement::must(format!("{} {what} got {extra} answers too many", blocks.len()))),
        _ if connection.is_closed() => Some(Judgement::unseen("it closed the connection with requests pending")),
        _ => Some(unanswered(format!("{missing} of {} {what} got no answer", blocks.len()))),
    }
}
