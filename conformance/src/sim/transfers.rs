//! Sharing and fetching in a world, and what came of it.

use lanfirst_core::node::{Content, Event, Fetch, Progress, Swarm, TransferId, Wanted};
use lanfirst_core::{GroupKeys, Id, Instant};

use super::files::Store;
use super::{File, HostId, OFFICE, Origin, World};

/// A share or a download on some machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// The machine.
    pub host: HostId,
    /// Its node's name for it.
    pub id: TransferId,
}

impl World {
    /// The fingerprint of the group [`OFFICE`].
    pub fn office() -> Id {
        GroupKeys::new(&OFFICE).fingerprint()
    }

    /// Shares a file as a torrent in the office.
    pub fn share(&mut self, host: HostId, file: &File) -> Transfer {
        self.share_as(host, file, file.torrent().clone(), Some(Self::office()), None)
    }

    /// Shares the bytes of `file` as `content`, which need not describe them truly.
    pub fn share_as(
        &mut self,
        host: HostId,
        file: &File,
        content: Content,
        group: Option<Id>,
        swarm: Option<Swarm>,
    ) -> Transfer {
        self.shared.push((content.id(), file.sha256()));
        let node = self.machines[host.0].node.as_mut().expect("the node runs");
        let id = node.share(self.now, content, group, swarm).expect("the node can share");
        self.add_store(host, id, Store::whole(file))
    }

    /// Fetches a file from the office by its info hash.
    pub fn fetch_link(&mut self, host: HostId, file: &File) -> Transfer {
        let mut fetch = Fetch::new(Wanted::InfoHash(file.torrent().id()));
        fetch.groups = vec![Self::office()];
        self.fetch(host, file, fetch)
    }

    /// Fetches the origin's URL, which should turn out to be `file`, from the office first.
    pub fn fetch_url(&mut self, host: HostId, file: &File, change: impl FnOnce(&mut Fetch)) -> Transfer {
        let mut fetch = Fetch::new(Wanted::Name(Origin::name()));
        (fetch.groups, fetch.origin) = (vec![Self::office()], true);
        change(&mut fetch);
        self.fetch(host, file, fetch)
    }

    /// Starts any download, which should turn out to be `file`.
    pub fn fetch(&mut self, host: HostId, file: &File, fetch: Fetch) -> Transfer {
        let mut store = Store::empty(file);
        store.follows_origin = fetch.origin && self.origin.is_up && matches!(fetch.wanted, Wanted::Name(_));
        self.fetch_into(host, store, fetch)
    }

    /// Starts a download on what an earlier one on the same machine has left.
    pub fn resume(&mut self, earlier: Transfer, fetch: Fetch) -> Transfer {
        let store = self.machines[earlier.host.0].stores[&earlier.id].clone();
        self.fetch_into(earlier.host, store, fetch)
    }

    /// Flips a stored byte behind the node's back.
    pub fn damage(&mut self, transfer: Transfer, offset: usize) {
        let store = self.machines[transfer.host.0].stores.get_mut(&transfer.id).expect("it is stored");
        store.write(offset as u64, &[!store.expected.bytes()[offset]]);
    }

    /// Deletes a transfer's file behind the node's back.
    pub fn lose(&mut self, transfer: Transfer) {
        self.machines[transfer.host.0].stores.entry(transfer.id).and_modify(|store| store.is_lost = true);
    }

    /// How a download of the machine's latest node has ended, and when.
    pub fn outcome(&self, transfer: Transfer) -> Option<(Instant, &Event)> {
        let machine = &self.machines[transfer.host.0];
        let since_start = machine.events[machine.first_event..].iter();
        since_start.map(|(at, event)| (*at, event)).rfind(|(_, event)| match event {
            Event::Complete { transfer: id }
            | Event::Partial { transfer: id, .. }
            | Event::Failed { transfer: id, .. } => *id == transfer.id,
            _ => false,
        })
    }

    /// Whether a download is complete.
    pub fn is_complete(&self, transfer: Transfer) -> bool {
        matches!(self.outcome(transfer), Some((_, Event::Complete { .. })))
    }

    /// Whether what is on disk is exactly this file.
    pub fn has_stored(&self, transfer: Transfer, file: &File) -> bool {
        self.machines[transfer.host.0].stores[&transfer.id].sha256() == file.sha256()
    }

    /// A transfer's progress; none if its node has ended.
    pub fn progress(&self, transfer: Transfer) -> Progress {
        self.node(transfer.host).and_then(|node| node.progress(transfer.id)).unwrap_or_default()
    }

    /// Complete must mean right, unless a bare URL has trusted a member who shares a forgery.
    pub(super) fn check_event(&self, host: HostId, event: &Event) {
        let Event::Complete { transfer: id } = *event else { return };
        let store = &self.machines[host.0].stores[&id];
        let version = Origin::version_id(&store.expected);
        let is_forged = self.shared.iter().any(|(id, sha256)| *id == version && *sha256 != store.expected.sha256());
        // A transfer that was removed before its event was polled has no counts any more.
        let progress = self.node(host).and_then(|node| node.progress(id));
        let took_from_peers = progress.as_ref().is_some_and(|progress| progress.lan_bytes > 0);
        assert!(
            store.is_right() || (store.follows_origin && is_forged && took_from_peers),
            "{host:?} completed wrongly"
        );
        let Some(progress) = progress else { return };
        let counted = progress.lan_bytes + progress.origin_bytes + progress.reused_bytes;
        assert_eq!(progress.length, Some(counted), "the counts of {host:?} are {progress:?}");
    }

    fn fetch_into(&mut self, host: HostId, store: Store, fetch: Fetch) -> Transfer {
        let node = self.machines[host.0].node.as_mut().expect("the node runs");
        let id = node.fetch(self.now, fetch).expect("the node can fetch");
        self.add_store(host, id, store)
    }

    fn add_store(&mut self, host: HostId, id: TransferId, store: Store) -> Transfer {
        self.machines[host.0].stores.insert(id, store);
        self.drive(host);
        Transfer { host, id }
    }
}
