//! Fetching the info dictionary (BEP 9) from one peer after another.

use alloc::vec::Vec;

use sha1::{Digest, Sha1};

use crate::bt::extension::{METADATA_PIECE, MetadataMessage};
use crate::node::ConnId;
use crate::node::transfers::channel::Channel;
use crate::node::transfers::scope::Scope;
use crate::{Id, Instant};

/// Pieces requested at once.
const DEPTH: usize = 16;

#[derive(Default)]
pub struct Metadata(Option<Incoming>);

struct Incoming {
    from: ConnId,
    size: usize,
    /// It grows as the pieces come, so that a mere claim of size costs nothing.
    bytes: Vec<u8>,
    /// The pieces that have been requested and have not come, which they may in any order.
    awaited: Vec<usize>,
    requested: usize,
    deadline: Instant,
}

pub enum Arrival {
    Useless,
    Part,
    /// The whole dictionary, with the right hash.
    Whole(Vec<u8>),
}

impl Metadata {
    /// Moves on from a peer that has gone or is late, to the one that has failed us least. True if
    /// some peer is being asked.
    pub fn ask(&mut self, scope: &mut Scope<'_>) -> bool {
        if let Some(late) =
            self.0.as_ref().filter(|it| it.deadline <= scope.now() || scope.channels.get(it.from).is_none())
        {
            self.give_up_on(scope, late.from);
        }
        let (limit, is_free) = (scope.cx.limits().metadata, self.0.is_none());
        let size_at = |channel: &Channel| channel.metadata_size().filter(|size| (1..=limit).contains(size));
        let willing = scope.channels.iter_mut().filter(|it| is_free && it.serves_metadata() && !it.is_snubbed());
        let offers = willing.filter_map(|channel| Some((size_at(channel)?, channel)));
        if let Some((size, channel)) = offers.min_by_key(|(_, channel)| channel.timeout()) {
            let (from, deadline, bytes, awaited) = (channel.conn(), scope.cx.now(), Vec::new(), Vec::new());
            self.0.insert(Incoming { from, size, bytes, awaited, requested: 0, deadline }).request(scope);
        }
        self.0.is_some()
    }

    pub fn give_up_on(&mut self, scope: &mut Scope<'_>, conn: ConnId) {
        if let Some(channel) = self.0.take_if(|incoming| incoming.from == conn).and(scope.channels.get_mut(conn)) {
            channel.snub(scope.cx.now());
        }
    }

    pub fn handle_piece(&mut self, scope: &mut Scope<'_>, conn: ConnId, piece: usize, bytes: &[u8]) -> Arrival {
        let Some(incoming) = self.0.as_mut().filter(|it| it.from == conn && it.awaited.contains(&piece)) else {
            return Arrival::Useless;
        };
        let range = piece * METADATA_PIECE..incoming.size.min((piece + 1) * METADATA_PIECE);
        if bytes.len() != range.len() {
            self.give_up_on(scope, conn);
            return Arrival::Useless;
        }
        incoming.bytes.resize(incoming.bytes.len().max(range.end), 0);
        incoming.bytes[range].copy_from_slice(bytes);
        incoming.awaited.retain(|other| *other != piece);
        incoming.request(scope);
        let Some(Incoming { bytes, .. }) = self.0.take_if(|it| it.awaited.is_empty()) else { return Arrival::Part };
        if scope.holding.key() == Some(Id(Sha1::digest(&bytes).into())) {
            return Arrival::Whole(bytes);
        } else if let Some(source) = scope.channels.get(conn).map(|channel| channel.terms().source) {
            let account = scope.holding.tally_mut().account(source);
            scope.ban(account, None);
        }
        Arrival::Useless
    }
}

impl Incoming {
    fn request(&mut self, scope: &mut Scope<'_>) {
        let Some(channel) = scope.channels.get_mut(self.from) else { return };
        self.deadline = scope.cx.now() + channel.timeout();
        while self.awaited.len() < DEPTH && self.requested * METADATA_PIECE < self.size {
            channel.send_metadata(scope.cx, MetadataMessage::Request { piece: self.requested as u32 });
            self.awaited.push(self.requested);
            self.requested += 1;
        }
    }
}
