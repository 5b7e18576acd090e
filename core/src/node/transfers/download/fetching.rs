//! The phase in which pieces come in. Each piece is in exactly one place: the scheduler's picker
//! while nobody works on it, the verifier until its hash is right, and then the holding.

use core::time::Duration;

use super::piece::{Culprit, Owner, Piece, Sender, Trust};
use super::relay::Relay;
use super::scheduler::Scheduler;
use super::verifier::{Sink, Verdict, Verifier};
use crate::Layout;
use crate::node::tally::Provider;
use crate::node::transfers::channel::{Channel, Heard};
use crate::node::transfers::scope::Scope;
use crate::node::{ConnId, Job};

pub struct Fetching {
    layout: Layout,
    scheduler: Scheduler,
    pieces: Verifier,
    relay: Relay,
}

impl Fetching {
    pub fn new(scope: &mut Scope<'_>, layout: Layout, in_order: bool) -> Self {
        Self {
            layout,
            scheduler: Scheduler::new(scope, layout, in_order),
            pieces: Verifier::new(scope, layout),
            relay: Relay::default(),
        }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn pieces(&self) -> &Verifier {
        &self.pieces
    }

    pub fn scheduler(&mut self) -> &mut Scheduler {
        &mut self.scheduler
    }

    pub fn pending_bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| u64::from(piece.received())).sum()
    }

    /// Asks one peer, or all, for as much as there is room for.
    pub fn request(&mut self, scope: &mut Scope<'_>, only: Option<ConnId>) {
        match only {
            Some(conn) => self.scheduler.request(scope, &mut self.pieces, conn),
            None => self.scheduler.request_everywhere(scope, &mut self.pieces),
        }
    }

    /// Gives the number of new bytes that it has stored. `is_pinned` is for a download by SHA-256.
    pub fn handle_heard(
        &mut self,
        scope: &mut Scope<'_>,
        conn: ConnId,
        heard: Heard<'_>,
        is_pinned: bool,
        sink: &mut Sink<'_>,
    ) -> usize {
        match heard {
            Heard::Block(block, data) => {
                self.scheduler.handle_block(scope, conn, data.bytes.len());
                let by_digest = is_pinned && scope.channels.get(conn).is_some_and(|it| !it.terms().under_alias);
                let sender = self.scheduler.account(scope, conn).map(|account| Sender::Peer { account, by_digest });
                // A cancelled block is welcome too, though it has no room in the window.
                let is_welcome = |piece: &Piece| piece.takes_from(Owner::Peer(conn), scope.window.has_slack());
                if let Some(sender) = sender.filter(|_| self.pieces.get(block.piece).is_some_and(is_welcome)) {
                    return self.store(scope, (block.piece, block.begin + data.offset), data.bytes, sender, sink);
                }
            }
            Heard::Rejected(piece) => self.scheduler.handle_rejected(scope, &mut self.pieces, conn, piece),
            Heard::Choked => self.scheduler.handle_choked(scope, &mut self.pieces, conn),
            Heard::Invited | Heard::Have | Heard::Bitfield => {
                self.scheduler.handle_offer(conn);
                scope.channels.get_mut(conn).into_iter().for_each(|channel| channel.update_interest(scope.cx));
            }
            _ => {}
        }
        0
    }

    /// Stores bytes at a piece's index and offset, and gives the number of those that were new.
    pub fn store(
        &mut self,
        scope: &mut Scope<'_>,
        at: (u32, u32),
        bytes: &[u8],
        sender: Sender,
        sink: &mut Sink<'_>,
    ) -> usize {
        let stored = self.pieces.store(scope, at, bytes, sender, sink);
        if stored > 0 && self.pieces.get(at.0).is_some_and(|piece| piece.is_full() && piece.is_contested()) {
            self.scheduler.handle_full(scope, at.0);
        }
        stored
    }

    /// If members disagree on a piece, it starts over with those that `trust` names.
    pub fn handle_vouch(&mut self, scope: &mut Scope<'_>, conn: ConnId, index: u32, hash: [u8; 20], trust: Trust) {
        let Some((piece, account)) = self.pieces.get_mut(index).zip(self.scheduler.account(scope, conn)) else {
            return;
        };
        if let Some(contradicts_itself) = piece.handle_vouch(conn, account, hash) {
            debug!("members disagree on piece {:?}", index);
            if contradicts_itself {
                scope.ban(account, None);
            }
            self.scheduler.start_over(scope, &mut self.pieces, index, trust);
        }
    }

    pub fn handle_written(&mut self, scope: &mut Scope<'_>, index: u32) {
        if self.pieces.handle_written(scope, index) {
            self.scheduler.offer_again();
            scope.hurry();
        }
    }

    /// Deals with the peers, and leaves the rest of the verdict to the caller.
    pub fn handle_hash(
        &mut self,
        scope: &mut Scope<'_>,
        job: Job,
        index: u32,
        hash: Option<[u8; 20]>,
    ) -> Option<Verdict> {
        let verdict = self.pieces.handle_hash(scope, job, index, hash)?;
        match verdict {
            Verdict::Gained { provider, .. } => {
                if let Provider::Peer(account) = provider {
                    self.scheduler.conn_of(account).into_iter().for_each(|conn| scope.settle_on_group_of(conn));
                }
                self.relay.tell(scope, index, provider == Provider::Origin);
                for channel in scope.channels.iter_mut() {
                    if channel.handle_gained(index) && !scope.holding.has_every_piece() {
                        channel.update_interest(scope.cx);
                    }
                }
            }
            Verdict::Wrong(ref culprit, trust) => {
                if let Culprit::Peer(account) = *culprit {
                    scope.ban(account, Some(index));
                }
                self.scheduler.start_over(scope, &mut self.pieces, index, trust);
            }
            Verdict::Unreadable => {}
        }
        Some(verdict)
    }

    pub fn handle_channel_closed(&mut self, scope: &mut Scope<'_>, channel: &Channel) {
        self.scheduler.remove(scope, &mut self.pieces, channel);
    }

    pub fn handle_tick(&mut self, scope: &mut Scope<'_>, elapsed: Duration, origin_rate: u64) {
        self.scheduler.handle_tick(scope, &mut self.pieces, elapsed, origin_rate);
    }

    /// Tells peers of the pieces that were held back from them: those that are due, or all.
    pub fn release_news(&mut self, scope: &mut Scope<'_>, everything: bool) {
        self.relay.release(scope, everything);
    }

    pub fn give_to_origin(&mut self, scope: &mut Scope<'_>, index: u32) {
        self.scheduler.give_to_origin(scope, &mut self.pieces, index);
    }

    pub fn take_from_origin(&mut self, scope: &mut Scope<'_>) {
        self.scheduler.release_where(scope, &mut self.pieces, |piece| piece.owner() == Some(Owner::Origin));
    }

    pub fn end_disputes(&mut self) {
        self.pieces.iter_mut().for_each(Piece::end_dispute);
    }
}
