//! A transfer's channels, and what its upload and its download are lent for one call.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use super::channel::Channel;
use super::slots::Slots;
use super::window::Window;
use crate::Instant;
use crate::link::Frame;
use crate::node::catalog::Holding;
use crate::node::context::Context;
use crate::node::notice::Notice;
use crate::node::tally::{Account, is_same};
use crate::node::timers::Timer;
use crate::node::{Action, ConnId, Event, Job, TransferId};

#[derive(Default)]
pub struct Channels {
    open: BTreeMap<ConnId, Box<Channel>>,
    /// Channels whose end the other components have yet to hear of.
    #[allow(clippy::vec_box, reason = "a channel takes 6 KiB, and is boxed already")]
    closed: Vec<Box<Channel>>,
}

impl Channels {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn get(&self, conn: ConnId) -> Option<&Channel> {
        self.open.get(&conn).map(|channel| &**channel)
    }

    pub fn get_mut(&mut self, conn: ConnId) -> Option<&mut Channel> {
        self.open.get_mut(&conn).map(|channel| &mut **channel)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Channel> + Clone {
        self.open.values().map(|channel| &**channel)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Channel> {
        self.open.values_mut().map(|channel| &mut **channel)
    }

    pub fn any(&self, test: impl Fn(&Channel) -> bool) -> bool {
        self.iter().any(test)
    }

    pub fn insert(&mut self, channel: Channel) {
        self.open.insert(channel.conn(), Box::new(channel));
    }

    pub fn remove(&mut self, conn: ConnId) {
        self.closed.extend(self.open.remove(&conn));
    }

    pub fn poll_closed(&mut self) -> Option<Box<Channel>> {
        self.closed.pop()
    }
}

/// One transfer's part of the node.
pub struct Scope<'a> {
    pub id: TransferId,
    pub cx: &'a mut Context,
    pub holding: &'a mut Holding,
    pub channels: &'a mut Channels,
    pub window: &'a mut Window,
    pub slots: &'a mut Slots,
    /// Whether any member of any group is known.
    pub has_neighbours: bool,
}

impl Scope<'_> {
    pub fn now(&self) -> Instant {
        self.cx.now()
    }

    /// Has the download's timed rules run soon, rather than from inside whatever is happening.
    pub fn hurry(&mut self) {
        self.cx.wake_by(Timer::Download(self.id), self.cx.now());
    }

    /// Has the driver hash a piece as it is stored.
    pub fn verify(&mut self, piece: u32) -> Job {
        let job = self.cx.job(self.id);
        let range = self.holding.layout().map_or(0..0, |layout| layout.offset(piece)..layout.offset(piece + 1));
        self.cx.act(Action::Verify { job, piece, range });
        job
    }

    pub fn close_where(&mut self, unwanted: impl Fn(&Channel) -> bool) {
        for conn in self.channels.iter().filter(|channel| unwanted(channel)).map(Channel::conn).collect::<Vec<_>>() {
            self.cx.notice(Notice::Detach(conn, self.id));
            self.channels.remove(conn);
        }
    }

    /// Takes no more from a peer. If a wrong `piece` is the cause, a member is told of it.
    pub fn ban(&mut self, account: Account, piece: Option<u32>) {
        let Some(source) = self.holding.tally_mut().ban(account) else { return };
        self.cx.report(Event::BadSource { transfer: self.id, source });
        let is_culprit = |channel: &Channel| is_same(&channel.terms().source, &source);
        for (channel, piece) in self.channels.iter().filter(|it| is_culprit(it)).filter_map(|it| Some((it, piece?))) {
            channel.send_frame(self.cx, |channel| Frame::BadPiece { channel, piece });
        }
        self.close_where(is_culprit);
    }

    /// A file belongs to one group: the first to deliver something that verifies.
    pub fn settle_on_group_of(&mut self, conn: ConnId) {
        let link = self.channels.get(conn).and_then(|channel| channel.terms().link);
        if let Some((_, group)) = link.filter(|_| self.holding.groups().len() > 1) {
            self.holding.retain_groups(|other| *other == group);
            self.close_where(|channel| channel.terms().link.is_some_and(|(_, other)| other != group));
        }
    }
}
