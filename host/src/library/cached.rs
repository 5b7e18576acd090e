//! Answering members from the cache, whose objects are looked up and not loaded.
//!
//! A small one is read for each question. A larger one is shared with the node for as long as it is asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lanfirst_core::Id;
use lanfirst_core::inquiry::MAX_OBJECT;
use lanfirst_core::node::{Action, Content, Held, TransferId};
use sha1::{Digest, Sha1};

use super::serving::Library;
use crate::cache::{Cache, Object};
use crate::disk::{self, Loose, Store, platform};
use crate::engine::{Audience, Engine};
use crate::storage::Storage;
use crate::sync::lock;

/// An object that no peer has a channel for is taken back after this long.
const IDLE: Duration = Duration::from_secs(20);
/// The most content IDs that are shared at once. Half of them may be of published objects.
const MAX_SHARED: usize = 8192;

pub(crate) struct CacheServer {
    cache: Cache,
    engine: Arc<Engine>,
    library: Arc<Library>,
    /// By group and content ID, each with when it was last wanted.
    shared: Mutex<BTreeMap<(Id, Id), (TransferId, Instant)>>,
}

/// A cached object as the node reads it. It holds no file open, and checks each piece before its first block goes out.
struct CheckedFile {
    path: PathBuf,
    content: Content,
    checked: Mutex<BTreeSet<u32>>,
}

/// Every method may block.
impl CacheServer {
    pub(crate) fn new(cache: Cache, engine: Arc<Engine>, library: Arc<Library>) -> Self {
        Self { cache, engine, library, shared: Mutex::default() }
    }

    pub(super) fn handle(&self, action: Action) {
        match action {
            Action::Wanted { group, key } => {
                _ = self.cache.find(group, &[key]).map(|object| self.share(group, &object))
            }
            Action::LookUp { look_up, group, keys, wants_body, shared } => {
                let mut body = Vec::new();
                let held = match shared {
                    Some(transfer) => self.read_shared(transfer, &mut body),
                    None => self.look_up(group, &keys, wants_body.then_some(&mut body)),
                };
                self.engine.with(|node, now| node.handle_held(now, look_up, held.unwrap_or(Held::Nothing)));
            }
            _ => {}
        }
    }

    /// Shares the large objects, so that Kademlia leads members to them who have no link to us.
    pub(super) fn publish(&self) {
        for group in self.engine.groups().into_iter().map(|group| group.id) {
            let large = self.cache.large(group).take(MAX_SHARED / 4).filter_map(|key| self.cache.find(group, &[key]));
            large.for_each(|object| _ = self.share_untouched(group, &object));
        }
    }

    /// Takes back what is no longer wanted.
    pub(super) fn tidy(&self) {
        lock(&self.shared).retain(|_, (transfer, wanted)| {
            let has_peers = || self.engine.read(|node| node.progress(*transfer)).is_some_and(|it| it.peers > 0);
            let is_kept = wanted.elapsed() < IDLE || has_peers();
            if !is_kept {
                self.engine.remove(*transfer);
            }
            is_kept
        });
    }

    fn look_up<'a>(&self, group: Id, keys: &[Id], body: Option<&'a mut Vec<u8>>) -> Option<Held<'a>> {
        let object = self.cache.find(group, keys)?;
        let (length, version) = (object.record.length, object.record.version());
        if length > MAX_OBJECT as u64 {
            return self.share(group, &object).then_some(Held::Shared);
        }
        let Some(body) = body else { return Some(Held::Small { length, version, body: None }) };
        body.resize(length as usize, 0);
        object.open(self.engine.lifecycle.stop_flag())?.read(0, body).ok()?;
        Some(Held::Small { length, version, body: Some(body) })
    }

    fn read_shared<'a>(&self, transfer: TransferId, body: &'a mut Vec<u8>) -> Option<Held<'a>> {
        let (content, storage) =
            self.engine.read(|node| node.content(transfer).cloned()).zip(self.engine.storage(transfer))?;
        let (length, piece_length) = (content.layout().length(), content.layout().piece_length() as usize);
        body.resize(length as usize, 0);
        let fault = storage.read(0, body).err();
        if fault.is_some()
            || !body.chunks(piece_length).map(|piece| Sha1::digest(piece).0).eq(content.hashes().iter().copied())
        {
            self.library.withdraw(transfer, fault);
            return None;
        }
        Some(Held::Small { length, version: content.version, body: Some(body) })
    }

    fn share(&self, group: Id, object: &Object) -> bool {
        object.touch();
        self.share_untouched(group, object)
    }

    /// False if there is no room.
    fn share_untouched(&self, group: Id, object: &Object) -> bool {
        let mut shared = lock(&self.shared);
        object.record.contents().all(|content| {
            let key = (group, content.id());
            let is_served = |transfer: &TransferId| self.engine.read(|node| node.group_of(*transfer)).is_some();
            let transfer = shared.get(&key).map(|(transfer, _)| *transfer).filter(is_served).or_else(|| {
                let file =
                    CheckedFile { path: object.path.clone(), content: content.clone(), checked: Mutex::default() };
                let share = || self.engine.share(content, Arc::new(file), Audience::Group(group), None).ok();
                (shared.len() < MAX_SHARED).then(share)?
            });
            transfer.map(|transfer| shared.insert(key, (transfer, Instant::now()))).is_some()
        })
    }
}

impl Storage for CheckedFile {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), disk::Error> {
        let file = platform::open_regular(&self.path).map_err(|error| disk::Error::io(&self.path, error))?;
        let layout = self.content.layout();
        let (store, piece_of) =
            (Store::loose(Loose::File(file), layout.length()), |at| (at / u64::from(layout.piece_length())) as u32);
        for piece in (piece_of(offset)..).take_while(|piece| layout.offset(*piece) < offset + buffer.len() as u64) {
            if !lock(&self.checked).contains(&piece) {
                if Some(&disk::hash_piece(&store, layout, piece, &Default::default())?)
                    != self.content.hashes().get(piece as usize)
                {
                    let _ = fs::remove_file(&self.path);
                    return Err(disk::Error::Changed { path: self.path.clone() });
                }
                lock(&self.checked).insert(piece);
            }
        }
        store.read(offset, buffer)
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<(), disk::Error> {
        Err(disk::Error::Invalid { path: self.path.clone(), reason: "it is only served" })
    }

    fn record(&self, _: u32, _: [u8; 20]) {}
}
