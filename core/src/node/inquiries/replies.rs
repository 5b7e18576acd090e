//! One inquiry of ours: what each member has answered, and what follows from that.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::inquiry::Says;
use crate::kad::Version;
use crate::node::ConnId;

#[derive(Default)]
pub struct Replies {
    by_link: BTreeMap<ConnId, Reply>,
    /// The one member that has been asked for the body.
    sender: Option<ConnId>,
    arriving: Option<Arriving>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reply {
    Awaited,
    Wait,
    No,
    /// It said Wait, and then No.
    GaveUp,
    Transfer,
    Have,
    /// It answers no inquiries, and can only be asked by a transfer.
    Mute,
}

pub struct Arriving {
    pub from: ConnId,
    pub version: Option<Version>,
    pub bytes: Vec<u8>,
    length: usize,
}

/// What to do next.
pub enum Step {
    Wait,
    AskForBody(ConnId),
    Deliver(Arriving),
    Transfer(ConnId),
    /// Some member cannot be asked in this way.
    Unsure,
    /// The member that we waited for cannot share it, so there is no point in taking turns.
    EachAlone,
    /// Every member that was asked has said No, or is gone.
    Nobody,
}

impl Replies {
    pub fn len(&self) -> usize {
        self.by_link.len()
    }

    pub fn contains(&self, conn: ConnId) -> bool {
        self.by_link.contains_key(&conn)
    }

    pub fn has_sender(&self) -> bool {
        self.sender.is_some()
    }

    pub fn note_asked(&mut self, conn: ConnId, wants_body: bool) {
        self.by_link.insert(conn, Reply::Awaited);
        if wants_body {
            self.sender = Some(conn);
            self.arriving = None;
        }
    }

    pub fn note_mute(&mut self, conn: ConnId) {
        self.by_link.insert(conn, Reply::Mute);
    }

    pub fn handle_closed(&mut self, conn: ConnId) {
        self.by_link.remove(&conn);
        self.arriving.take_if(|arriving| arriving.from == conn && arriving.bytes.len() < arriving.length);
    }

    pub fn handle_answer(&mut self, from: ConnId, says: Says<'_>) {
        let Some(reply) = self.by_link.get_mut(&from) else { return };
        *reply = match (says, self.arriving.as_mut().filter(|arriving| arriving.from == from)) {
            (Says::Body(bytes), Some(arriving)) if arriving.bytes.len() + bytes.len() <= arriving.length => {
                return arriving.bytes.extend_from_slice(bytes);
            }
            (Says::Have { length, sends_body: true, version }, _) if self.sender == Some(from) => {
                let length = length as usize;
                self.arriving = Some(Arriving { from, version, bytes: Vec::with_capacity(length), length });
                Reply::Awaited
            }
            // It was asked for the body, and has none to give.
            (Says::Have { .. }, _) if self.sender == Some(from) => Reply::No,
            (Says::Have { .. }, _) => Reply::Have,
            (Says::Body(_), None) => return,
            (Says::Wait, _) => Reply::Wait,
            (Says::Transfer, _) => Reply::Transfer,
            (Says::No, _) if *reply == Reply::Wait => Reply::GaveUp,
            _ => Reply::No,
        };
    }

    /// Nobody waits for a member that `is_silent`.
    pub fn step(&mut self, is_silent: impl Fn(ConnId) -> bool) -> Step {
        if let Some(whole) = self.arriving.take_if(|arriving| arriving.bytes.len() == arriving.length) {
            return Step::Deliver(whole);
        }
        let who = |wanted| self.by_link.iter().filter(move |(_, it)| **it == wanted).map(|(conn, _)| *conn);
        let first = |wanted| who(wanted).find(|conn| !is_silent(*conn));
        if who(Reply::Awaited).any(|conn| Some(conn) == self.sender && !is_silent(conn)) {
            Step::Wait
        } else if let Some(holder) = who(Reply::Have).next() {
            Step::AskForBody(holder)
        } else if let Some(holder) = who(Reply::Transfer).next() {
            Step::Transfer(holder)
        } else if who(Reply::GaveUp).next().is_some() && first(Reply::Awaited).is_none() {
            Step::EachAlone
        } else if first(Reply::Awaited).or(first(Reply::Wait)).is_some() {
            Step::Wait
        } else if who(Reply::Mute).next().is_some() {
            Step::Unsure
        } else {
            Step::Nobody
        }
    }
}
