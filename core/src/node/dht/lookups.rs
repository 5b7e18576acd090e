//! The Kademlia lookups that wait and that run. A lookup is *settled* once all have answered but
//! those who are probably dead; its result is used then, and it gives way to any that waits.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use super::rpc::{Query, Request};
use crate::kad::{Contact, Lookup, Value};
use crate::node::TransferId;
use crate::node::context::Context;
use crate::node::groups::GroupNumber;
use crate::node::timers::Timer;
use crate::{Few, Id};

/// Introductions that may wait. Others can cause them at will.
const MAX_INTRODUCTIONS: usize = 16;

/// What a lookup is for, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Goal {
    /// Who holds this download's content, or which version does its name have?
    Find(TransferId, GroupNumber, Id),
    /// Who is near us?
    Bootstrap(GroupNumber),
    /// Who is near us, going by this one member alone?
    Introduction(GroupNumber, Id, SocketAddr),
    /// Who is near a random ID?
    Refresh(GroupNumber),
    PublishHolder(TransferId),
    PublishVersion(TransferId),
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub goal: Goal,
    pub group: GroupNumber,
    pub target: Id,
    /// What to store at the closest nodes, and for how long.
    pub publish: Option<(Value, Duration)>,
}

pub struct Settled {
    pub plan: Plan,
    pub closest: Few<Contact>,
    /// Whether those are mostly others than the closest that we knew before.
    pub is_elsewhere: bool,
}

#[derive(Default)]
#[allow(clippy::vec_box, reason = "a lookup takes 3 KiB, and a small node has few")]
pub struct Lookups {
    waiting: BTreeSet<Goal>,
    running: Vec<Box<Running>>,
}

struct Running {
    serial: u64,
    plan: Plan,
    lookup: Lookup,
    /// The closest contacts of our table when it began.
    known: Few<Id>,
    is_settled: bool,
}

impl Lookups {
    pub fn queue(&mut self, goal: Goal) {
        let introductions = self.waiting.range(Goal::Bootstrap(0)..Goal::Refresh(0)).filter(|it| it.is_introduction());
        if !goal.is_introduction() || introductions.count() < MAX_INTRODUCTIONS {
            self.waiting.insert(goal);
        }
    }

    pub fn has_unsettled(&self, is_chosen: impl Fn(Goal) -> bool) -> bool {
        let running = self.running.iter().filter(|running| !running.is_settled).map(|running| running.plan.goal);
        running.chain(self.waiting.iter().copied()).any(is_chosen)
    }

    /// The next goal that there is room for. Half of the room is kept for downloads.
    pub fn poll_goal(&mut self, cx: &Context, may_publish: bool) -> Option<Goal> {
        let goal = *self.waiting.first().filter(|goal| may_publish || **goal < Goal::PublishHolder(TransferId(0)))?;
        let most = if matches!(goal, Goal::Find(..)) { cx.limits().lookups } else { cx.limits().lookups.div_ceil(2) };
        while self.running.len() >= most {
            self.running.remove(self.running.iter().position(|running| running.is_settled)?);
        }
        self.waiting.pop_first()
    }

    /// Starts from the `closest` contacts of our table, unless the same lookup is under way.
    pub fn start(&mut self, cx: &mut Context, plan: Plan, closest: &[Contact]) {
        let mut unsettled = self.running.iter().filter(|running| !running.is_settled);
        let is_running = unsettled.any(|running| (running.plan.goal, running.plan.target) == (plan.goal, plan.target));
        let only =
            if let Goal::Introduction(_, id, address) = plan.goal { Some(Contact { id, address }) } else { None };
        let first = if only.is_some() { only.as_slice() } else { closest };
        if is_running || first.is_empty() {
            return;
        }
        let mut lookup = Lookup::new(plan.target);
        first.iter().for_each(|contact| lookup.add(*contact));
        let known = closest.iter().map(|contact| contact.id).filter(|id| only.is_none_or(|it| it.id != *id)).collect();
        cx.count(|it| &mut it.lookups);
        self.running.push(Box::new(Running { serial: cx.serial(), plan, lookup, known, is_settled: false }));
    }

    /// Sends the requests that are due, through `send`. Gives the lookups that have settled, and
    /// says whether any has ended.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        mut send: impl FnMut(&mut Context, Request) -> bool,
    ) -> (Vec<Settled>, bool) {
        let (mut settled, before) = (Vec::new(), self.running.len());
        self.running.retain_mut(|running| {
            let Plan { goal, group, target, .. } = running.plan;
            let query = Query::Find { lookup: running.serial, target, wants_values: matches!(goal, Goal::Find(..)) };
            while let Some(to) = running.lookup.peek(cx.now()) {
                if !send(cx, Request { group, to, query }) {
                    return true;
                }
                running.lookup.handle_asked(cx.now(), &to.id);
            }
            let is_finished = running.lookup.is_finished();
            match running.lookup.poll_timeout(cx.now()) {
                Some(at) if !is_finished => cx.wake_by(Timer::Kademlia, at),
                _ if running.is_settled || (!is_finished && running.lookup.closest().next().is_none()) => {}
                _ => settled.push(running.settle()),
            }
            !is_finished
        });
        (settled, self.running.len() < before)
    }

    /// A contact has entered the group's table.
    pub fn offer(&mut self, group: GroupNumber, contact: Contact) {
        let open = self.running.iter_mut().filter(|it| it.plan.group == group && !it.plan.goal.is_introduction());
        open.for_each(|running| running.lookup.add(contact));
    }

    pub fn handle_reply(&mut self, serial: u64, from: Id, contacts: impl Iterator<Item = Contact>) -> Option<Goal> {
        let running = self.running.iter_mut().find(|running| running.serial == serial)?;
        running.lookup.handle_answer(&from);
        contacts.for_each(|contact| running.lookup.add(contact));
        Some(running.plan.goal)
    }

    pub fn handle_failure(&mut self, request: &Request) {
        if let Query::Find { lookup, .. } = request.query
            && let Some(running) = self.running.iter_mut().find(|running| running.serial == lookup)
        {
            running.lookup.handle_failure(&request.to.id);
        }
    }

    pub fn leave(&mut self, group: GroupNumber) {
        self.running.retain(|running| running.plan.group != group);
        self.waiting.retain(|goal| !matches!(goal, Goal::Introduction(other, ..) if *other == group));
    }
}

impl Goal {
    fn is_introduction(&self) -> bool {
        matches!(self, Self::Introduction(..))
    }
}

impl Running {
    fn settle(&mut self) -> Settled {
        self.is_settled = true;
        let closest: Few<Contact> = self.lookup.closest().collect();
        let new = closest.iter().filter(|contact| !self.known.contains(&contact.id)).count();
        let is_elsewhere = !self.known.is_empty() && new > 1 && 4 * new >= 3 * closest.len();
        Settled { plan: self.plan, closest, is_elsewhere }
    }
}
