//! Telling peers of the pieces that we gain.
//!
//! If everyone heard at once of a piece from the origin, all would ask its only holder for it, and
//! the whole group would move at a fraction of that one uplink. So two peers, taking turns, hear
//! first, and the rest once those have had time to pass it on.

use alloc::collections::VecDeque;
use core::time::Duration;

use super::Transfer;
use super::channel::Channel;
use crate::Instant;
use crate::bt::Message;
use crate::node::ConnId;
use crate::node::context::Context;

const RELAYS: usize = 2;
const HEAD_START: Duration = Duration::from_millis(600);

#[derive(Default)]
pub(super) struct News {
    /// Pieces, when the others hear of each, and who has heard already.
    held_back: VecDeque<(u32, Instant, heapless::Vec<ConnId, RELAYS>)>,
    turn: usize,
}

impl Transfer {
    pub(super) fn tell_of(&mut self, cx: &mut Context, piece: u32, is_new_to_the_lan: bool) {
        if self.origin.is_private {
            return;
        } else if self.unconfirmed.contains(piece) {
            return self.channels.values_mut().filter(|it| !it.terms.is_alias).for_each(|it| it.tell_of(cx, piece));
        }
        let relays = self.channels.values().filter(|channel| channel.is_link() && !channel.holds(piece));
        let count = if is_new_to_the_lan { relays.clone().count() } else { 0 };
        let mut first = heapless::Vec::new();
        if count > RELAYS {
            self.news.turn = (self.news.turn + RELAYS) % count;
            first.extend(relays.cycle().skip(self.news.turn).take(RELAYS).map(|channel| channel.conn()));
            self.news.held_back.push_back((piece, cx.now + HEAD_START, first.clone()));
        }
        for channel in self.channels.values_mut().filter(|it| first.is_empty() || first.contains(&it.conn())) {
            channel.tell_of(cx, piece);
        }
        self.tell_of_news(cx);
    }

    /// Nothing is held back once the download is whole, since its node may be about to exit. Nor
    /// is it when another is to take over at the origin, who must know what not to fetch.
    pub(super) fn tell_of_news(&mut self, cx: &mut Context) {
        let is_urgent = self.is_whole() || self.claims.is_handing_over();
        while self.news.held_back.front().is_some_and(|(_, due, _)| is_urgent || *due <= cx.now)
            && let Some((piece, _, told)) = self.news.held_back.pop_front()
        {
            let others = self.channels.values_mut().filter(|channel| !told.contains(&channel.conn()));
            others.for_each(|channel| channel.tell_of(cx, piece));
        }
    }
}

impl Channel {
    /// A piece of its allowed-fast set is offered as soon as we have it.
    fn tell_of(&mut self, cx: &mut Context, piece: u32) {
        self.outbox.send(cx, Message::Have(piece));
        if self.fast_set.as_ref().is_some_and(|set| set.pieces().contains(&piece)) {
            self.peer.offer(piece, |message| self.outbox.send(cx, message));
        }
    }
}
