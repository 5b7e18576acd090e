//! Kademlia lookups, and what is done with their results.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use super::groups::Slot;
use super::rpc::{Query, Why};
use super::{Node, TransferId};
use crate::kad::{Contact, K, Lookup, Value};
use crate::pool::Purpose;
use crate::{Few, Id};

/// The life of a downloader's record. Most downloaders exit soon, and must not crowd out holders.
const BRIEF: Duration = Duration::from_secs(120);

/// A lookup that waits for its turn, most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wish {
    /// Who holds this download's content, or which version does its name have?
    Find(TransferId, Slot, Id),
    /// Who is near us?
    Bootstrap(Slot),
    /// Who is near us, going by this one member alone?
    Introduction(Slot, Id, SocketAddr),
    /// Who is near a random ID?
    Refresh(Slot),
    PublishHolder(TransferId),
    PublishVersion(TransferId),
}

pub(super) struct Search {
    serial: u64,
    wish: Wish,
    group: Slot,
    lookup: Lookup,
    /// What to store at the closest nodes, and for how long.
    publish: Option<(Value, Duration)>,
    /// Our own neighbourhood before an introduction.
    known: Few<Id>,
    /// Whether all have answered but those who are probably dead.
    settled: bool,
}

impl Node {
    pub(super) fn wish(&mut self, wish: Wish) {
        let is_introduction = |wish: &Wish| matches!(wish, Wish::Introduction(..));
        let introductions = self.kademlia.wishes.iter().take_while(|wish| **wish < Wish::Refresh(0));
        if !is_introduction(&wish) || introductions.filter(|wish| is_introduction(wish)).count() < 16 {
            self.kademlia.wishes.insert(wish);
            self.kademlia.may_proceed = true;
        }
    }

    /// Asks the linked members directly, and the rest through Kademlia.
    pub(super) fn look_for(&mut self, id: TransferId) {
        for conn in self.members.keys().copied().collect::<Vec<_>>() {
            self.ask(conn, id);
        }
        let groups = self.transfers.get(&id).map_or(&[][..], |transfer| transfer.groups());
        for slot in groups.iter().filter_map(|id| Some(self.groups.find(id)?.slot)).collect::<Vec<_>>() {
            for &key in self.transfers[&id].sought(self.cx.now).iter() {
                self.wish(Wish::Find(id, slot, key));
            }
        }
    }

    pub(super) fn look_for_all(&mut self) {
        for id in self.downloads.iter().copied().collect::<Vec<_>>() {
            self.look_for(id);
        }
    }

    pub(super) fn publish(&mut self, id: TransferId) {
        self.wish(Wish::PublishHolder(id));
        self.wish(Wish::PublishVersion(id));
    }

    pub(super) fn abandon_searches(&mut self, slot: Slot) {
        self.kademlia.searches.retain(|search| search.group != slot);
        self.kademlia.stores.retain(|(group, ..)| *group != slot);
        self.kademlia.wishes.retain(|wish| !matches!(wish, Wish::Introduction(group, ..) if *group == slot));
        self.cancel_requests_in(slot);
    }

    pub(super) fn offer_to_searches(&mut self, slot: Slot, contact: Contact) {
        for search in self.kademlia.searches.iter_mut().filter(|search| search.group == slot) {
            if !matches!(search.wish, Wish::Introduction(..)) {
                search.lookup.add(contact);
                self.kademlia.may_proceed = true;
            }
        }
    }

    pub(super) fn handle_search_reply(&mut self, serial: u64, from: &Id, values: &[Value], contacts: &[Contact]) {
        let Some(search) = self.kademlia.searches.iter_mut().find(|search| search.serial == serial) else { return };
        search.lookup.handle_answer(from);
        contacts.iter().for_each(|contact| search.lookup.add(*contact));
        if let Wish::Find(transfer, group, key) = search.wish {
            self.handle_values(transfer, group, key, values);
        }
    }

    pub(super) fn handle_search_failure(&mut self, serial: u64, contact: &Id) {
        if let Some(search) = self.kademlia.searches.iter_mut().find(|search| search.serial == serial) {
            search.lookup.handle_failure(contact);
        }
    }

    pub(super) fn run_searches(&mut self) {
        self.start_searches();
        for serial in self.kademlia.searches.iter().map(|search| search.serial).collect::<Vec<_>>() {
            self.advance_search(serial);
        }
        self.run_stores();
    }

    /// Dials the holders that lookups have named, as far as the pool has room.
    pub(super) fn dial_holders(&mut self) {
        for id in self.downloads.iter().copied().collect::<Vec<_>>() {
            while let Some(transfer) = self.transfers.get_mut(&id).filter(|transfer| transfer.wants_peers(&self.cx))
                && let Some((slot, contact)) = transfer.looks.holders.pop_front()
            {
                match self.reach(contact, slot, Purpose::Download) {
                    Some(conn) => self.ask(conn, id),
                    None => {
                        self.transfers
                            .entry(id)
                            .and_modify(|transfer| transfer.looks.holders.push_front((slot, contact)));
                        break;
                    }
                }
            }
        }
    }

    fn handle_values(&mut self, id: TransferId, group: Slot, key: Id, values: &[Value]) {
        let Some(transfer) = self.transfers.get_mut(&id) else { return };
        for value in values {
            match *value {
                Value::Holder(contact) if contact.id != self.cx.id => {
                    transfer.handle_holder(&mut self.cx, group, key, contact)
                }
                Value::Holder(_) => {}
                Value::Version(version) => transfer.handle_version(&mut self.cx, version),
            }
        }
        self.kademlia.may_proceed = true;
    }

    /// Half of the lookups are kept for downloads. A settled one only waits for the dead, so it
    /// gives way.
    fn start_searches(&mut self) {
        while let Some(&wish) = self.kademlia.wishes.first() {
            // Lookups yield Stores faster than those go out.
            if wish >= Wish::PublishHolder(TransferId(0)) && self.kademlia.stores.len() > 3 * K {
                return;
            }
            let (most, searches) = (self.cx.config.limits.lookups, &mut self.kademlia.searches);
            let most = if matches!(wish, Wish::Find(..)) { most } else { most.div_ceil(2) };
            if searches.len() >= most {
                let Some(settled) = searches.iter().position(|search| search.settled) else { return };
                searches.remove(settled);
                continue;
            }
            self.kademlia.wishes.remove(&wish);
            if let Some(search) = self.new_search(wish) {
                self.cx.counters.lookups += 1;
                self.kademlia.searches.push(search);
            }
        }
    }

    fn new_search(&mut self, wish: Wish) -> Option<Box<Search>> {
        let lasting = self.cx.config.refresh_interval.saturating_mul(13) / 6;
        let (slot, target, publish) = match wish {
            Wish::Bootstrap(slot) | Wish::Introduction(slot, ..) => (slot, self.cx.id, None),
            Wish::Refresh(slot) => (slot, Id(self.cx.random_bytes()), None),
            Wish::Find(id, slot, target) => {
                let (transfer, group) = (self.transfers.get(&id)?, self.groups.get(slot)?);
                if !transfer.groups().contains(&group.id) || !transfer.sought(self.cx.now).contains(&target) {
                    return None;
                }
                let is_ours = self.holding(group.id, &target).is_some() || self.is_after(group.id, &target);
                let registers = is_ours && group.needs_records();
                self.handle_values(id, slot, target, &self.values_under(slot, &target));
                (slot, target, registers.then(|| (self.own_holder_value(), BRIEF)))
            }
            Wish::PublishHolder(id) | Wish::PublishVersion(id) => {
                let group = self.groups.find(&self.group_of(id)?).filter(|group| group.needs_records())?;
                let transfer = self.transfers.get(&id).filter(|transfer| transfer.is_complete())?;
                let (key, value) = match wish {
                    Wish::PublishHolder(_) => (transfer.key()?, self.own_holder_value()),
                    _ => transfer.version().map(|(name, version)| (name, Value::Version(version)))?,
                };
                (group.slot, key, Some((value, if transfer.may_exit_soon() { BRIEF } else { lasting })))
            }
        };
        let is_running = |search: &Search| search.wish == wish && search.lookup.target() == target && !search.settled;
        if self.kademlia.searches.iter().any(|search| is_running(search)) {
            return None;
        }
        let closest = self.groups.get(slot)?.table.closest(&target);
        let mut lookup = Lookup::new(target);
        match wish {
            Wish::Introduction(_, id, address) => lookup.add(Contact { id, address }),
            _ if closest.is_empty() => return None,
            _ => closest.iter().for_each(|contact| lookup.add(*contact)),
        }
        let newcomer = if let Wish::Introduction(_, id, _) = wish { Some(id) } else { None };
        let known = closest.iter().map(|contact| contact.id).filter(|id| Some(*id) != newcomer).collect();
        let serial = self.cx.next_serial();
        Some(Box::new(Search { serial, wish, group: slot, lookup, publish, known, settled: false }))
    }

    fn advance_search(&mut self, serial: u64) {
        let now = self.cx.now;
        while let Some(place) = self.kademlia.searches.iter().position(|search| search.serial == serial) {
            let search = &mut self.kademlia.searches[place];
            let (group, target, wish) = (search.group, search.lookup.target(), search.wish);
            if let Some(contact) = search.lookup.peek(now) {
                let query =
                    if matches!(wish, Wish::Find(..)) { Query::FindValue(target) } else { Query::FindNode(target) };
                if !self.request(group, contact, query, Why::Search(serial)) {
                    return;
                }
                let search = self.kademlia.searches.iter_mut().find(|search| search.serial == serial);
                search.into_iter().for_each(|search| search.lookup.handle_asked(now, &contact.id));
                continue;
            }
            let is_finished = search.lookup.is_finished();
            match search.lookup.poll_timeout(now) {
                Some(at) if !is_finished => return self.cx.wake_at(at),
                _ if search.settled || (!is_finished && search.lookup.closest().next().is_none()) => {}
                _ => self.conclude_search(place),
            }
            if is_finished {
                self.kademlia.searches.retain(|search| search.serial != serial);
                self.kademlia.may_proceed = true;
            }
            return;
        }
    }

    fn conclude_search(&mut self, place: usize) {
        let search = &mut self.kademlia.searches[place];
        search.settled = true;
        self.kademlia.may_proceed = true;
        let (group, key, wish) = (search.group, search.lookup.target(), search.wish);
        let (closest, mut publish): (Few<Contact>, _) = (search.lookup.closest().collect(), search.publish);
        match wish {
            Wish::Introduction(..) => {
                let strange = closest.iter().filter(|contact| !search.known.contains(&contact.id)).count();
                if !search.known.is_empty() && strange > 1 && 4 * strange >= 3 * closest.len() {
                    self.report_islands(group);
                }
                self.look_for_all();
            }
            Wish::Find(id, ..) => {
                let keepers =
                    closest.iter().fold(0, |sum, contact| sum ^ u32::from_be_bytes(contact.id.0.as_chunks().0[4]));
                let transfer = self.transfers.get_mut(&id);
                publish =
                    publish.filter(|_| transfer.is_some_and(|it| it.looks.should_register(self.cx.now, key, keepers)));
            }
            _ => {}
        }
        if let Some((value, lifetime)) = publish {
            let seconds = lifetime.as_secs().try_into().unwrap_or(u32::MAX);
            closest.iter().for_each(|contact| self.store_at(group, *contact, key, seconds, value));
        }
    }
}
