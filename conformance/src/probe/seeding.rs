//! The probe's side of one connection on which it is the seed.

use std::time::Instant;

use lanfirst_core::bt::{Block, Message, Part};

use super::connection::{Connection, Seen};
use super::{Error, Probe};

pub(super) struct Seeding<'a> {
    probe: &'a Probe,
    content: &'a [u8],
    connection: Connection,
    /// How many of the client's requests have been handed out to be answered.
    taken: usize,
}

impl<'a> Seeding<'a> {
    pub(super) fn new(probe: &'a Probe, content: &'a [u8], connection: Connection) -> Self {
        Self { probe, content, connection, taken: 0 }
    }

    pub(super) fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }

    pub(super) fn is_closed(&self) -> bool {
        self.connection.is_closed()
    }

    /// Every request so far, in order.
    pub(super) fn requests(&self) -> Vec<Block> {
        requests(&self.connection).collect()
    }

    pub(super) fn has_cancelled(&self, block: Block) -> bool {
        self.connection.seen().contains(&Seen::Cancel(block))
    }

    /// The requests since the last call, each of which the caller must answer.
    pub(super) fn take_requests(&mut self) -> Vec<Block> {
        let new = self.requests().split_off(self.taken);
        self.taken += new.len();
        new
    }

    /// Sends messages, and listens for a moment. False if the client has closed the connection.
    pub(super) fn say<'m>(&mut self, messages: impl IntoIterator<Item = Message<'m>>) -> Result<bool, Error> {
        self.connection.send(messages);
        self.connection.listen()?;
        Ok(!self.is_closed())
    }

    /// Waits for a request that has not been taken, and then a moment for those that follow it.
    pub(super) fn await_request(&mut self, is_wanted: impl Fn(Block) -> bool) -> Result<bool, Error> {
        let taken = self.taken;
        // Some clients decide on their interest only every ten seconds, and send their requests as late again.
        let has_come = self.connection.wait(2 * self.probe.patience, |it| requests(it).skip(taken).any(&is_wanted))?;
        self.connection.listen()?;
        Ok(has_come)
    }

    /// Answers requests until one for `piece` has come. Only the pieces that `is_served` get data.
    pub(super) fn answer_until(&mut self, piece: u32, is_served: impl Fn(u32) -> bool) -> Result<bool, Error> {
        let deadline = Instant::now() + 2 * self.probe.patience;
        let has_come = |this: &Self| requests(&this.connection).any(|block| block.piece == piece);
        while !has_come(self) && Instant::now() < deadline && self.await_request(|_| true)? {
            let answer =
                |block: Block| if is_served(block.piece) { self.answer(block) } else { Message::Reject(block) };
            let answers: Vec<_> = self.requests().split_off(self.taken).into_iter().map(answer).collect();
            self.taken += answers.len();
            self.connection.send(answers);
        }
        Ok(has_come(self))
    }

    /// The block, or a Reject if the torrent has no such block.
    pub(super) fn answer(&self, block: Block) -> Message<'a> {
        let (layout, Block { piece, begin, length }) = (self.probe.layout, block);
        if length == 0
            || u64::from(begin) + u64::from(length) > layout.size(piece).min(begin.saturating_add(1 << 17)).into()
        {
            return Message::Reject(block);
        }
        let bytes = &self.content[layout.offset(piece) as usize + begin as usize..][..length as usize];
        Message::Piece { piece, begin, data: Part::whole(bytes) }
    }
}

fn requests(connection: &Connection) -> impl Iterator<Item = Block> {
    connection.seen().iter().filter_map(|seen| if let Seen::Request(block) = seen { Some(*block) } else { None })
}
