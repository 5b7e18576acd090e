//! Members' questions: held back while we fetch the object, answered from the catalog, or put to the driver.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::vec::Vec;
use core::time::Duration;

use super::{BODY_PART, Thread};
use crate::inquiry::{Keys, MAX_OBJECT, Says};
use crate::kad::Version;
use crate::node::catalog::{Catalog, Holding};
use crate::node::context::Context;
use crate::node::links::Links;
use crate::node::timers::Timer;
use crate::node::{Action, ConnId, Held, InquiryId, LookUp};
use crate::{Id, Instant};

/// How often a member that waits for us is told that we are alive.
const BEAT: Duration = Duration::from_millis(250);
/// Look-ups at the driver, each of which may bring a body: for one link, and in all.
const LOOK_UPS_PER_LINK: usize = 4;
const LOOK_UPS: usize = 16;

#[derive(Default)]
pub struct Answers {
    /// Questions that wait for an inquiry of ours to end.
    deferred: BTreeMap<InquiryId, Vec<Question>>,
    /// Questions that wait for room at the driver, or on their link.
    queued: BTreeMap<ConnId, VecDeque<Question>>,
    at_driver: BTreeMap<LookUp, Question>,
    /// How many questions are deferred or queued.
    waiting: usize,
    last_useful: Option<Instant>,
}

struct Question {
    thread: Thread,
    keys: Keys,
    wants_body: bool,
}

impl Answers {
    /// When a member was last told that we have what it wants, or are getting it.
    pub fn last_useful(&self) -> Option<Instant> {
        self.last_useful
    }

    /// The answer waits for the inquiry of ours that is `ahead`, if there is one.
    pub fn handle_question(
        &mut self,
        cx: &mut Context,
        links: &mut Links,
        thread: Thread,
        (keys, wants_body): (Keys, bool),
        ahead: Option<InquiryId>,
    ) {
        if self.waiting >= cx.limits().records {
            return thread.send(cx, links, Says::No);
        }
        self.waiting += 1;
        let question = Question { thread, keys, wants_body };
        match ahead {
            Some(inquiry) => {
                self.deferred.entry(inquiry).or_default().push(question);
                thread.send(cx, links, Says::Wait);
                cx.wake_by(Timer::Answers, cx.now() + BEAT);
            }
            None => self.queued.entry(thread.conn).or_default().push_back(question),
        }
    }

    /// An inquiry of ours has ended.
    pub fn release(&mut self, cx: &Context, inquiry: InquiryId) {
        for question in self.deferred.remove(&inquiry).unwrap_or_default() {
            self.queued.entry(question.thread.conn).or_default().push_back(question);
            self.last_useful = Some(cx.now());
        }
    }

    pub fn handle_timeout(&mut self, cx: &mut Context, links: &mut Links) {
        let mut told = BTreeSet::new();
        for question in self.deferred.values().flatten().filter(|question| told.insert(question.thread.conn)) {
            question.thread.send(cx, links, Says::Wait);
            cx.wake_by(Timer::Answers, cx.now() + BEAT);
        }
    }

    pub fn handle_held(&mut self, cx: &mut Context, links: &mut Links, look_up: LookUp, held: Held<'_>) {
        let Some(question) = self.at_driver.remove(&look_up) else { return };
        match held {
            Held::Nothing => question.thread.send(cx, links, Says::No),
            Held::Small { length, version, body } if length <= largest_body(cx) => {
                let body = body.filter(|body| question.wants_body && body.len() as u64 == length);
                self.say(cx, links, &question, question.have(length, version, body.is_some()));
                cx.count_served(body.map_or(0, <[u8]>::len));
                body.unwrap_or_default()
                    .chunks(BODY_PART)
                    .for_each(|part| question.thread.send(cx, links, Says::Body(part)));
            }
            Held::Small { .. } | Held::Shared => self.say(cx, links, &question, Says::Transfer),
        }
    }

    /// Answers the questions that wait, as far as there is room.
    pub fn advance(&mut self, cx: &mut Context, links: &mut Links, catalog: &Catalog) {
        for (conn, mut queue) in core::mem::take(&mut self.queued) {
            while self.has_room(cx, links, conn)
                && let Some(question) = queue.pop_front()
            {
                self.waiting -= 1;
                if links.get(conn).is_some() {
                    self.answer(cx, links, catalog, question);
                }
            }
            if !queue.is_empty() {
                self.queued.insert(conn, queue);
            }
        }
    }

    /// The bodies that may come from the driver must not take a link past its limit.
    fn has_room(&self, cx: &Context, links: &Links, conn: ConnId) -> bool {
        let Some(link) = links.get(conn) else { return true };
        let own = self.at_driver.values().filter(|question| question.thread.conn == conn).count();
        self.at_driver.len() < LOOK_UPS && own < LOOK_UPS_PER_LINK && link.backlog() <= cx.limits().backlog / 8
    }

    fn answer(&mut self, cx: &mut Context, links: &mut Links, catalog: &Catalog, question: Question) {
        let Some(group) = cx.groups().id(question.thread.group) else { return };
        let held = question.keys.iter().find_map(|key| catalog.whole(group, *key));
        let small = held
            .and_then(|id| catalog.get(id))
            .and_then(Holding::content)
            .filter(|content| cx.config().look_ups && content.layout().length() <= largest_body(cx));
        let is_listed = || held.is_some() || question.keys.iter().any(|key| catalog.lists(group, *key));
        match small {
            Some(content) if !question.wants_body => {
                self.say(cx, links, &question, question.have(content.layout().length(), content.version, false));
            }
            None if is_listed() => self.say(cx, links, &question, Says::Transfer),
            None if !cx.config().look_ups => question.thread.send(cx, links, Says::No),
            _ => {
                let (look_up, keys, wants_body) = (LookUp(cx.serial()), question.keys.clone(), question.wants_body);
                cx.act(Action::LookUp { look_up, group, keys, wants_body, shared: held });
                self.at_driver.insert(look_up, question);
            }
        }
    }

    fn say(&mut self, cx: &mut Context, links: &mut Links, question: &Question, says: Says<'_>) {
        question.thread.send(cx, links, says);
        self.last_useful = Some(cx.now());
    }
}

impl Question {
    /// The version of another URL is none of the asker's business.
    fn have(&self, length: u64, version: Option<(Id, Version)>, sends_body: bool) -> Says<'static> {
        let asked_for =
            version.filter(|(name, version)| self.keys.contains(name) || self.keys.contains(&version.content));
        Says::Have { length: length as u32, sends_body, version: asked_for.map(|(_, version)| version) }
    }
}

fn largest_body(cx: &Context) -> u64 {
    MAX_OBJECT.min(cx.limits().backlog / 8) as u64
}
