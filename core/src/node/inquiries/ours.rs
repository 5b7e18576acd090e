//! Our own inquiries: whom to ask, how long to wait, and whether we come before another asker.

use alloc::collections::{BTreeMap, BTreeSet};
use core::time::Duration;

use super::Thread;
use super::replies::{Replies, Step};
use crate::inquiry::{Keys, Says};
use crate::node::context::Context;
use crate::node::dht::Dht;
use crate::node::groups::GroupNumber;
use crate::node::links::{Link, Links};
use crate::node::object::{Precedence, Turn};
use crate::node::timers::Timer;
use crate::node::{Answer, ConnId, Error, Event, Inquiry, InquiryId, Object};
use crate::{Id, Instant};

/// A node that has just joined cannot know who is there. Members answer its announcement within this.
const ANSWER_TIME: Duration = Duration::from_millis(15);
/// How often open inquiries are looked at: while the group is being met, and after that.
const QUICK_TICK: Duration = Duration::from_millis(3);
const TICK: Duration = Duration::from_millis(250);
/// A member that holds an answer back says so four times in this.
const SILENCE: Duration = Duration::from_secs(1);
/// The longest wait for members that keep saying Wait, or for a body.
const PATIENCE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Inquiries {
    open: BTreeMap<InquiryId, Open>,
    /// Those whose replies have changed since they were looked at.
    changed: BTreeSet<InquiryId>,
    /// Later than that of every question seen so far.
    clock: u64,
    joined: BTreeMap<GroupNumber, Instant>,
    /// For each link: when it last said anything, or else was first asked after that.
    words: BTreeMap<ConnId, Word>,
    /// The member that last had an object, and so is asked for the next one's body at once.
    supplier: Option<ConnId>,
}

struct Open {
    group: GroupNumber,
    keys: Keys,
    clock: u64,
    will_share: bool,
    turn: Turn,
    /// `None` once the driver has its answer.
    replies: Option<Replies>,
}

#[derive(Clone, Copy)]
enum Word {
    Heard(Instant),
    Asked(Instant),
}

impl Inquiries {
    pub fn join(&mut self, cx: &Context, group: GroupNumber) {
        self.joined.insert(group, cx.now());
    }

    pub fn leave(&mut self, cx: &mut Context, group: GroupNumber) {
        self.joined.remove(&group);
        self.open.retain(|id, open| {
            if open.group == group && open.replies.is_some() {
                cx.report(Event::Answered { inquiry: *id, answer: Answer::Transfer });
            }
            open.group != group
        });
    }

    pub fn start(&mut self, cx: &mut Context, links: &mut Links, inquiry: Inquiry) -> Result<InquiryId, Error> {
        let Inquiry { group, keys, will_share } = inquiry;
        let group = cx.groups().number(group).ok_or(Error::UnknownGroup)?;
        if self.open.len() >= cx.limits().channels || keys.is_empty() {
            return Err(Error::Limit("inquiries"));
        }
        self.clock = self.clock.saturating_add(1);
        let id = InquiryId(cx.serial());
        let turn = Turn { started: cx.now(), precedence: Precedence::None, holder: None };
        self.open
            .insert(id, Open { group, keys, clock: self.clock, will_share, turn, replies: Some(Replies::default()) });
        for conn in links.conns() {
            self.ask(cx, links, id, conn);
        }
        self.changed.insert(id);
        Ok(id)
    }

    pub fn end(&mut self, id: InquiryId) -> Option<Turn> {
        self.open.remove(&id).map(|open| open.turn)
    }

    /// The inquiry of ours for which this asker must wait, if there is one.
    pub fn ahead_of(&mut self, cx: &Context, asker: (u64, Id), group: GroupNumber, keys: &Keys) -> Option<InquiryId> {
        self.clock = self.clock.max(asker.0);
        let is_same = |open: &Open| open.group == group && open.keys.iter().any(|key| keys.contains(key));
        let is_first = |open: &Open| open.replies.is_none() || (open.clock, cx.id()) < asker;
        self.open.iter().find(|(_, open)| open.will_share && is_same(open) && is_first(open)).map(|(id, _)| *id)
    }

    /// A member has proved a group.
    pub fn handle_link(&mut self, cx: &mut Context, links: &mut Links, conn: ConnId) {
        self.changed.extend(self.open.keys());
        self.changed.clone().into_iter().for_each(|id| self.ask(cx, links, id, conn));
    }

    pub fn handle_closed(&mut self, conn: ConnId) {
        self.words.remove(&conn);
        self.supplier.take_if(|supplier| *supplier == conn);
        self.open.values_mut().flat_map(|open| &mut open.replies).for_each(|replies| replies.handle_closed(conn));
        self.changed.extend(self.open.keys());
    }

    pub fn handle_answer(&mut self, cx: &Context, thread: Thread, says: Says<'_>) {
        self.words.insert(thread.conn, Word::Heard(cx.now()));
        let id = InquiryId(thread.number);
        if let Some(replies) = self.open.get_mut(&id).and_then(|open| open.replies.as_mut()) {
            replies.handle_answer(thread.conn, says);
            self.changed.insert(id);
        }
    }

    pub fn handle_timeout(&mut self) {
        self.changed.extend(self.open.keys());
    }

    /// Takes the next step in each inquiry that has changed.
    pub fn advance(&mut self, cx: &mut Context, links: &mut Links, dht: &Dht) {
        while let Some(id) = self.changed.pop_first() {
            let Some(open) = self.open.get_mut(&id) else { continue };
            let Some(replies) = &mut open.replies else { continue };
            let age = cx.now() - self.joined.get(&open.group).copied().unwrap_or_default();
            let (is_young, known) = (age < cx.config().origin_grace, dht.contacts(open.group).count());
            let is_meeting = || {
                let is_shaking_hands = links.iter().any(|link| link.groups().next().is_none());
                known == 0 || age < ANSWER_TIME || is_shaking_hands || dht.is_meeting(open.group)
            };
            let answer = match replies.step(|conn| self.words.get(&conn).is_some_and(|it| it.is_stale(cx.now()))) {
                Step::Deliver(body) => {
                    self.supplier = Some(body.from);
                    let from = links.get(body.from).and_then(Link::contact);
                    from.map_or(Answer::Transfer, |from| {
                        Answer::Object(Object { from, version: body.version, bytes: body.bytes })
                    })
                }
                // The download needs its whole grace to find the member.
                Step::Transfer(holder) => {
                    open.turn = Turn { started: cx.now(), holder: Some(holder), ..open.turn };
                    Answer::Transfer
                }
                Step::Unsure => Answer::Transfer,
                Step::EachAlone => Answer::Nobody,
                _ if cx.now() - open.turn.started >= PATIENCE => Answer::Nobody,
                Step::AskForBody(holder) => {
                    self.send_question(cx, links, id, holder, true);
                    continue;
                }
                Step::Wait => {
                    cx.wake_by(Timer::Inquiries, cx.now() + TICK);
                    continue;
                }
                Step::Nobody if is_young && is_meeting() => {
                    cx.wake_by(Timer::Inquiries, cx.now() + QUICK_TICK);
                    continue;
                }
                // A download dials the members that we know of.
                Step::Nobody if known > 0 && replies.len() == 0 => Answer::Transfer,
                Step::Nobody => {
                    let is_whole_group = !is_young && replies.len() >= known;
                    open.turn.precedence = if is_whole_group { Precedence::OverAll } else { Precedence::OverLinked };
                    Answer::Nobody
                }
            };
            open.replies = None;
            cx.report(Event::Answered { inquiry: id, answer });
        }
    }

    /// Asks a member of the inquiry's group, unless that has been done.
    fn ask(&mut self, cx: &mut Context, links: &mut Links, id: InquiryId, conn: ConnId) {
        let Some(Open { group, replies: Some(replies), .. }) = self.open.get_mut(&id) else { return };
        match links.get(conn).filter(|link| link.has_proved(*group) && !replies.contains(conn)).and_then(Link::terms) {
            Some(terms) if terms.hello.inquiries => {
                let wants_body = *self.supplier.get_or_insert(conn) == conn && !replies.has_sender();
                self.send_question(cx, links, id, conn, wants_body);
            }
            Some(_) => replies.note_mute(conn),
            None => {}
        }
    }

    fn send_question(&mut self, cx: &mut Context, links: &mut Links, id: InquiryId, conn: ConnId, wants_body: bool) {
        let Some(Open { group, keys, clock, replies: Some(replies), .. }) = self.open.get_mut(&id) else { return };
        replies.note_asked(conn, wants_body);
        if !matches!(self.words.get(&conn), Some(Word::Asked(_))) {
            self.words.insert(conn, Word::Asked(cx.now()));
        }
        let says = Says::Ask { clock: *clock, wants_body, keys: keys.clone() };
        Thread { conn, group: *group, number: id.0 }.send(cx, links, says);
        cx.wake_by(Timer::Inquiries, cx.now() + TICK);
    }
}

impl Word {
    fn is_stale(self, now: Instant) -> bool {
        let (Self::Heard(since) | Self::Asked(since)) = self;
        now - since >= SILENCE
    }
}
