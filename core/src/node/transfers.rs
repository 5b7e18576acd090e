//! Starting, finding and ending transfers, and sharing the upload slots among them.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::net::IpAddr;
use core::ops::Range;
use core::time::Duration;

use super::transfer::Transfer;
use super::{ConnId, Content, Demand, Error, Fetch, Job, Node, Progress, Swarm, TransferId};
use crate::kad::Version;
use crate::{Id, Instant};

const LOAD_INTERVAL: Duration = Duration::from_millis(200);

impl Node {
    /// Serves content that the driver has stored whole: to a group, to a swarm, or to both. Only a
    /// torrent can have a swarm.
    pub fn share(
        &mut self,
        now: Instant,
        content: Content,
        group: Option<Id>,
        swarm: Option<Swarm>,
    ) -> Result<TransferId, Error> {
        self.step(now, |node| {
            let id = node.new_transfer(group.as_slice())?;
            let transfer = Transfer::share(&mut node.cx, id, content, group);
            node.add_transfer(id, transfer, swarm);
            Ok(id)
        })
    }

    /// Starts a download. It ends in one of the events `Complete`, `Partial` and `Failed`, or in
    /// [`Action::PlainDownload`](super::Action::PlainDownload).
    pub fn fetch(&mut self, now: Instant, mut fetch: Fetch) -> Result<TransferId, Error> {
        self.step(now, |node| {
            let id = node.new_transfer(&fetch.groups)?;
            if node.bridge.is_some() && fetch.origin {
                return Err(Error::I2pOnly);
            }
            let swarm = fetch.swarm.take();
            let transfer = Transfer::fetch(&mut node.cx, id, fetch, swarm.is_some());
            node.downloads.insert(id);
            node.add_transfer(id, transfer, swarm);
            Ok(id)
        })
    }

    /// Cancels a download or stops serving, and forgets the transfer. No event follows.
    pub fn remove(&mut self, now: Instant, transfer: TransferId) {
        self.step(now, |node| node.forget(transfer));
    }

    /// How far a transfer has come.
    pub fn progress(&self, transfer: TransferId) -> Option<Progress> {
        self.transfers.get(&transfer).map(|transfer| transfer.progress())
    }

    /// A transfer's content. A download has it from [`Action::Prepare`](super::Action::Prepare) on.
    pub fn content(&self, transfer: TransferId) -> Option<&Content> {
        self.transfers.get(&transfer)?.content()
    }

    /// The group to which a transfer is served. A private download or torrent has none, and nor has one that
    /// is still asking several.
    pub fn group_of(&self, transfer: TransferId) -> Option<Id> {
        self.transfers.get(&transfer)?.group()
    }

    /// What a download has learnt from its groups so far.
    pub fn demand(&self, transfer: TransferId) -> Demand {
        self.transfers.get(&transfer).map(|transfer| transfer.looks.demand.clone()).unwrap_or_default()
    }

    /// Which of the [web seeds](Fetch::web_seeds) an [`Action::Origin`](super::Action::Origin) is
    /// to use, counted from zero.
    pub fn origin_of(&self, job: Job) -> usize {
        job.origin
    }

    /// The ranges of the content that are not stored and verified.
    pub fn missing(&self, transfer: TransferId) -> Vec<Range<u64>> {
        self.transfers.get(&transfer).map(|transfer| transfer.missing()).unwrap_or_default()
    }

    /// The transfer that best serves `content` to the members of `group`.
    pub(super) fn holding(&self, group: Id, content: &Id) -> Option<TransferId> {
        let served = self.indexed(content).filter(|(_, it)| it.answers_to(content) && it.group() == Some(group));
        served.max_by_key(|(_, transfer)| transfer.is_complete()).map(|(id, _)| id)
    }

    /// Whether one of our downloads is after this name.
    pub(super) fn is_after(&self, group: Id, name: &Id) -> bool {
        self.indexed(name)
            .any(|(_, it)| it.is_downloading() && it.name() == Some(*name) && it.groups().contains(&group))
    }

    pub(super) fn latest_version(&self, group: Id, name: &Id) -> Option<Version> {
        let held = self.indexed(name).filter(|(_, transfer)| transfer.is_complete() && transfer.group() == Some(group));
        let versions = held.filter_map(|(_, transfer)| transfer.version()).filter(|(key, _)| key == name);
        versions.map(|(_, version)| version).max_by_key(|version| version.seen)
    }

    pub(super) fn indexed(&self, key: &Id) -> impl Iterator<Item = (TransferId, &Transfer)> {
        let entries = self.index.range((*key, TransferId(0))..=(*key, TransferId(u64::MAX)));
        entries.filter_map(|(_, id)| Some((*id, &**self.transfers.get(id)?)))
    }

    pub(super) fn forget(&mut self, id: TransferId) {
        self.leave_swarm(id);
        let Some(mut transfer) = self.transfers.remove(&id) else { return };
        transfer.end(&mut self.cx);
        self.downloads.remove(&id);
        // Each transfer has up to three keys, so most entries are stale by then.
        if self.index.len() > 6 * self.transfers.len() {
            self.index.retain(|(_, id)| self.transfers.contains_key(id));
        }
    }

    /// Lets the downloads that were waiting for room in the window go on.
    pub(super) fn reopen_window(&mut self) {
        if core::mem::take(&mut self.cx.window_is_full) {
            for id in &self.downloads {
                self.transfers.entry(*id).and_modify(|transfer| transfer.request_everywhere(&mut self.cx));
            }
        }
    }

    pub(super) fn tend_transfers(&mut self) {
        self.transfers.values_mut().for_each(|transfer| transfer.handle_timeout(&mut self.cx));
        self.downloads.retain(|id| self.transfers.get(id).is_some_and(|transfer| transfer.is_downloading()));
        let mut rechoke_at = self.cx.rechoke_at;
        if self.cx.fires(&mut rechoke_at) {
            self.cx.rechoke_at = None;
            self.rechoke();
        }
        self.review_leases();
        self.report_loads();
    }

    /// Tells downloads that share our line to one machine how fast that is in all. Each alone would
    /// take its own share for a slow holder.
    fn report_loads(&mut self) {
        let elapsed = self.cx.now - self.cx.loads_reported;
        if !self.cx.is_uploading || !self.cx.is_due(self.cx.loads_reported + LOAD_INTERVAL) {
            return;
        }
        self.cx.loads_reported = self.cx.now;
        let mut machines = BTreeMap::<IpAddr, (u64, Vec<(TransferId, ConnId)>)>::new();
        for (&conn, member) in &mut self.members {
            let (sent, takers) = machines.entry(member.socket.remote.ip()).or_default();
            *sent += core::mem::take(&mut member.uploaded);
            let open = member
                .channels
                .iter()
                .filter(|slot| self.transfers.get(&slot.transfer).is_some_and(|it| it.is_wanted_on(conn)));
            takers.extend(open.map(|slot| (slot.transfer, conn)));
        }
        self.cx.is_uploading = machines.values().any(|(_, takers)| !takers.is_empty());
        self.cx.after(LOAD_INTERVAL);
        for (sent, takers) in machines.into_values().filter(|(_, takers)| takers.len() > 1) {
            let rate = (u128::from(sent) * 1_000_000 / elapsed.as_micros()).try_into().unwrap_or(u32::MAX);
            let count = takers.len().try_into().unwrap_or(u32::MAX);
            for (id, conn) in takers {
                self.transfers.entry(id).and_modify(|transfer| transfer.send_load(&mut self.cx, conn, count, rate));
            }
        }
    }

    pub(super) fn greet_taker(&mut self, conn: ConnId, id: TransferId) {
        let Some(machine) = self.members.get(&conn).map(|member| member.socket.remote.ip()) else { return };
        let links = self.members.values().filter(|member| member.socket.remote.ip() == machine);
        let count = links.map(|member| member.channels.len()).sum::<usize>() as u32;
        if let Some(transfer) = self.transfers.get_mut(&id).filter(|_| count > 1) {
            transfer.send_load(&mut self.cx, conn, count, 0);
        }
    }

    fn new_transfer(&mut self, groups: &[Id]) -> Result<TransferId, Error> {
        self.check_running()?;
        if groups.iter().any(|group| self.groups.find(group).is_none()) {
            return Err(Error::UnknownGroup);
        } else if self.transfers.len() >= self.cx.config.limits.transfers {
            return Err(Error::Limit("transfers"));
        }
        Ok(TransferId(self.cx.next_serial()))
    }

    fn add_transfer(&mut self, id: TransferId, transfer: Box<Transfer>, swarm: Option<Swarm>) {
        let swarm = swarm.filter(|_| transfer.is_torrent());
        self.transfers.insert(id, transfer);
        swarm.into_iter().for_each(|swarm| self.join_swarm(id, swarm));
    }

    /// Gives slots to those who have waited longest: the free ones, then those of peers that want
    /// nothing, then those of peers that have had their turn.
    fn rechoke(&mut self) {
        let (mut waiting, mut yielding) = (Vec::<(Instant, TransferId, ConnId)>::new(), Vec::new());
        for (&id, transfer) in &self.transfers {
            waiting.extend(transfer.waiting_for_slots().map(|(conn, since)| (since, id, conn)));
            yielding.extend(transfer.able_to_yield_slots(&self.cx).map(|(conn, since)| (since, id, conn)));
        }
        waiting.sort_unstable();
        yielding.sort_unstable();
        let mut yielding = yielding.into_iter();
        self.cx.waiting_for_slots = waiting.len();
        for (_, id, conn) in waiting {
            if self.cx.unchoked >= self.cx.config.upload_slots {
                let Some((_, id, conn)) = yielding.next() else { break };
                self.transfers.entry(id).and_modify(|transfer| transfer.set_choking(&mut self.cx, conn, true));
            }
            self.transfers.entry(id).and_modify(|transfer| transfer.set_choking(&mut self.cx, conn, false));
        }
        if self.cx.waiting_for_slots > 0 && self.cx.config.upload_slots > 0 {
            self.cx.rechoke_at = Some(self.cx.after(Duration::from_millis(250)));
        }
    }
}
