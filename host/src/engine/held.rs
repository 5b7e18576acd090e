//! Finished content: offering it, recording it, and withdrawing it.

use std::sync::Arc;

use lanfirst_core::kad::Version;
use lanfirst_core::node::{Content, Swarm, TransferId};
use lanfirst_core::torrent::Info;
use lanfirst_core::{GroupKeys, Instant};

use super::transfers::Served;
use super::{Core, Engine};
use crate::disk::{self, Entry, Kind, Manifest, RelativePath, Stamp, Store};
use crate::error::OrOutcome;
use crate::state::{Holding, HoldingKey, Pieces};
use crate::sync::lock;
use crate::{Error, Event, Group, Id};

/// Finished content, and where it lies.
#[derive(Clone)]
pub(crate) struct Held {
    pub content: Content,
    pub store: Arc<Store>,
    pub stamps: Arc<[Stamp]>,
    pub audience: Audience,
    /// Whether the content ID is that of the file's SHA-256.
    pub by_sha256: bool,
}

/// The group in which content is served.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Nobody,
    Group(Id),
    /// The group with this secret, which lasts as long as its transfers and is never stored.
    OneOff([u8; 32]),
}

impl Held {
    /// Makes sense of a stored holding, without looking at its files.
    pub(crate) fn from_holding(holding: Holding) -> Option<Self> {
        let Holding { id, group, path, stamps, length, pieces, version, by_sha256, .. } = holding;
        let (mut content, manifest) = match pieces {
            Pieces::Info(info) => {
                let manifest = manifest_of(Info::parse(&info).ok()?);
                (Content::torrent(info).ok().filter(|content| content.id() == id)?, manifest)
            }
            Pieces::Hashes(hashes) => (Content::file(id, length, hashes)?, Manifest::single([], length)),
        };
        content.version = version.map(|(name, seen)| (name, Version { content: id, length, seen }));
        let store = Arc::new(Store::open(&path, Arc::new(manifest), stamps.clone()));
        Some(Self { content, store, stamps: stamps.into(), audience: Audience::Group(group), by_sha256 })
    }

    /// The same file under the content ID of the version that it is known to be, if that is another.
    pub(crate) fn as_version(&self) -> Option<Self> {
        let (name, version) = self.content.version.filter(|(_, version)| version.content != self.content.id())?;
        let hashes = self.content.hashes().as_flattened().to_vec();
        let mut content = Content::file(version.content, self.content.layout().length(), hashes)?;
        content.version = Some((name, version));
        Some(Self { content, by_sha256: false, ..self.clone() })
    }

    fn key(&self) -> Option<HoldingKey> {
        let Audience::Group(group) = self.audience else { return None };
        Some(HoldingKey::new(self.content.id(), group, &self.store.root()))
    }

    fn served(&self, group: Option<Id>) -> Served {
        let (path, stamps) = (self.store.root(), self.stamps.clone());
        Served { path, stamps, group, key: self.key(), by_sha256: self.by_sha256 }
    }
}

impl Core {
    /// The audience's group, which is joined if it is one-off. `one_off` is for the transfer to keep.
    pub(crate) fn admit(&mut self, now: Instant, audience: Audience) -> Result<Admitted, Error> {
        Ok(match audience {
            Audience::Nobody => Admitted { group: None, one_off: None },
            Audience::Group(group) => Admitted { group: Some(group), one_off: None },
            Audience::OneOff(secret) => {
                let id = self.node.join(now, GroupKeys::new(&secret)).or_outcome()?;
                self.groups.entry(id).or_insert(Group { id, name: None });
                Admitted { group: Some(id), one_off: Some(id) }
            }
        })
    }
}

pub(crate) struct Admitted {
    pub group: Option<Id>,
    pub one_off: Option<Id>,
}

impl Engine {
    /// Serves content until it is removed or withdrawn.
    pub(crate) fn offer(self: &Arc<Self>, held: Held, swarm: Option<Swarm>) -> Result<TransferId, Error> {
        self.start_keeper()?;
        let served = held.served(None);
        self.with(|core, now| {
            let Admitted { group, one_off } = core.admit(now, held.audience)?;
            let id = core.node.share(now, held.content, group, swarm).or_outcome()?;
            let transfer = core.transfers.add(id);
            (transfer.store, transfer.one_off) = (Some(held.store), one_off);
            core.transfers.set_served(id, Served { group, ..served });
            Ok(id)
        })
    }

    /// Lets a finished download go on as a share.
    pub(crate) fn adopt(self: &Arc<Self>, id: TransferId, held: &Held) -> Result<(), Error> {
        let served = held.served(None);
        let mut core = self.core();
        let group = core.node.group_of(id);
        core.transfers.set_served(id, Served { group, ..served });
        drop(core);
        self.start_keeper()
    }

    /// Notes content in the state folder, for `serve`. A failure costs only that.
    pub(crate) fn record(&self, held: &Held) {
        let Audience::Group(group) = held.audience else { return };
        let (content, layout) = (&held.content, held.content.layout());
        let version = content.version.filter(|(_, version)| version.content == content.id());
        let holding = Holding {
            id: content.id(),
            group,
            path: held.store.root(),
            stamps: held.stamps.to_vec(),
            length: layout.length(),
            piece_length: layout.piece_length(),
            pieces: match content.info() {
                Some(info) => Pieces::Info(info.to_vec()),
                None => Pieces::Hashes(content.hashes().as_flattened().to_vec()),
            },
            version: version.map(|(name, version)| (name, version.seen)),
            by_sha256: held.by_sha256,
        };
        if let Err(error) = self.state.0.save_holding(&holding) {
            self.events.warn(format_args!("this will not be served after a restart: {error}"));
        }
    }

    /// Stops serving a file that has changed, under all its IDs and in all its groups, and says so.
    pub(super) fn withdraw(self: &Arc<Self>, id: TransferId) {
        let mut core = self.core();
        let (served, fault) = (core.transfers.served(id).cloned(), core.transfers.take_fault(id));
        drop(core);
        let Some(served) = served else { return self.remove(id) };
        // An error that may pass, such as too many open files, leaves the holding for the next run.
        let is_lasting = matches!(fault, None | Some(disk::Error::Changed { .. }));
        if self.end_serving(&served, is_lasting, |_| true) {
            let reason = fault.map_or("its content no longer matches its hashes".into(), |fault| fault.to_string());
            self.events.push(Event::Withdrawn { path: served.path, reason });
        }
    }

    /// Stops serving a file in one group, at its owner's wish.
    pub(crate) fn retire(self: &Arc<Self>, id: TransferId) {
        let _retiring = lock(&self.retiring);
        let served = self.core().transfers.served(id).cloned();
        if let Some(served) = served {
            self.end_serving(&served, true, |other| other.group == served.group);
        }
    }

    /// Forgets a holding, unless another process has recorded a newer copy in its place.
    pub(super) fn forget(&self, key: &HoldingKey, stamps: &[Stamp]) {
        if self.state.0.load_holding(key).is_ok_and(|holding| holding.stamps == stamps)
            && let Err(error) = self.state.0.remove_holding(key)
        {
            self.events.warn(error);
        }
    }

    /// Returns whether anything was still served.
    fn end_serving(self: &Arc<Self>, like: &Served, forget: bool, chosen: impl Fn(&Served) -> bool) -> bool {
        let core = self.core();
        let same =
            core.transfers.served_at(&like.path).filter(|(_, other)| other.stamps == like.stamps && chosen(other));
        let same: Vec<_> = same.map(|(id, served)| (id, served.key)).collect();
        drop(core);
        for &(id, key) in &same {
            self.remove(id);
            if let Some(key) = key.filter(|_| forget) {
                self.forget(&key, &like.stamps);
            }
        }
        !same.is_empty()
    }
}

/// The files that an info dictionary lists.
pub(crate) fn manifest_of(info: Info<'_>) -> Manifest {
    let files = info.files().map(|file| Entry {
        path: RelativePath::from_components(file.path()),
        length: file.length,
        kind: match file {
            _ if file.is_padding => Kind::Padding,
            _ if file.is_link => Kind::Link,
            _ if file.is_executable => Kind::Executable,
            _ => Kind::Plain,
        },
    });
    Manifest {
        name: info.name().to_vec(),
        is_folder: info.is_folder(),
        files: files.collect(),
        empty_folders: info.empty_folders().map(RelativePath::from_components).collect(),
    }
}
