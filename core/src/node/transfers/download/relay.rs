//! Telling peers of the pieces that we gain.
//!
//! If everyone heard at once of a piece from the origin, all would ask its only holder for it, and
//! the whole group would move at a fraction of that one uplink. So two peers, taking turns, hear
//! first, and the rest once those have had time to pass it on.

use alloc::collections::VecDeque;
use core::time::Duration;

use crate::node::ConnId;
use crate::node::transfers::channel::Channel;
use crate::node::transfers::scope::Scope;
use crate::{Few, Instant};

const RELAYS: usize = 2;
const HEAD_START: Duration = Duration::from_millis(600);

#[derive(Default)]
pub struct Relay {
    /// Pieces, when the others hear of each, and who has heard already.
    held_back: VecDeque<(u32, Instant, Few<ConnId, RELAYS>)>,
    turn: usize,
}

impl Relay {
    pub fn tell(&mut self, scope: &mut Scope<'_>, piece: u32, is_new_to_the_lan: bool) {
        let relays = || scope.channels.iter().filter(|channel| channel.is_link() && !channel.holds(piece));
        let (count, mut first) = (if is_new_to_the_lan { relays().count() } else { 0 }, Few::new());
        if count > RELAYS {
            self.turn = (self.turn + RELAYS) % count;
            first = relays().cycle().skip(self.turn).map(Channel::conn).collect();
            self.held_back.push_back((piece, scope.now() + HEAD_START, first.clone()));
        }
        let told = scope.channels.iter_mut().filter(|channel| first.is_empty() || first.contains(&channel.conn()));
        told.for_each(|channel| channel.send_have(scope.cx, scope.holding, piece));
    }

    /// Tells the others of what is due, or of everything.
    pub fn release(&mut self, scope: &mut Scope<'_>, everything: bool) {
        while self.held_back.front().is_some_and(|(_, due, _)| everything || *due <= scope.now())
            && let Some((piece, _, told)) = self.held_back.pop_front()
        {
            let others = scope.channels.iter_mut().filter(|channel| !told.contains(&channel.conn()));
            others.for_each(|channel| channel.send_have(scope.cx, scope.holding, piece));
        }
    }
}
