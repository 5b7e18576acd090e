//! Finding, reading and adding objects.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use data_encoding::HEXLOWER;
use lanfirst_core::Id;

use super::ledger::{self, Ledger, NAME_COST};
use super::record::Record;
use crate::disk::platform::{self, Access};
use crate::disk::{self, Loose, Store};
use crate::error::Error;
use crate::state::CacheLimit;

/// Stands for the group of what was fetched in none. No member can ask for it.
pub(crate) const OWN: Id = Id([0; 20]);
/// The default limit, or a tenth of the disk if that is less.
const DEFAULT_LIMIT: u64 = 20_000_000_000;
/// An object of this length is published by Kademlia. The default limit holds few enough of them.
const LARGE: u64 = 8 << 20;
const MAX_RECORD: u64 = 64 << 20;

/// Copies of downloads that outlive their files. Any number of processes may use it at once, and losing it loses nothing.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    limit: CacheLimit,
}

/// How full a [`Cache`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheUsage {
    /// The length of all its objects.
    pub bytes: u64,
    /// Their number.
    pub objects: u64,
    /// The most bytes that it may take, with 4 KiB for each name of an object.
    pub limit: u64,
}

/// An object that is there with its length. Its bytes are yet to be checked.
pub(crate) struct Object {
    pub record: Record,
    pub path: PathBuf,
    /// The names of its group, and the key that it was found by.
    names: PathBuf,
    key: Id,
}

impl Cache {
    pub(crate) fn new(folder: PathBuf, limit: CacheLimit) -> Self {
        Self { folder, limit }
    }

    /// Its folder, which is made when it is first needed.
    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Counts its files.
    pub fn usage(&self) -> CacheUsage {
        let mut usage = CacheUsage { bytes: 0, objects: 0, limit: self.limit() };
        ledger::count(&self.folder, &mut |file| {
            usage.bytes += if file.is_object { file.cost } else { 0 };
            usage.objects += u64::from(file.is_object);
        });
        usage
    }

    /// Remembers a limit in the state folder, and drops the least recently used objects that are past it.
    pub fn set_limit(&self, bytes: u64) -> Result<(), Error> {
        self.limit.write(bytes)?;
        self.shrink(bytes)
    }

    /// Drops every object.
    pub fn clear(&self) -> Result<(), Error> {
        self.shrink(0)
    }

    /// The object that `group` may have under the first of these keys.
    pub(crate) fn find(&self, group: Id, keys: &[Id]) -> Option<Object> {
        let names = self.names(group);
        keys.iter().find_map(|&key| {
            let mut json = Vec::new();
            platform::open_regular(&names.join(key.to_string())).ok()?.take(MAX_RECORD).read_to_end(&mut json).ok()?;
            let record = Record::parse(&json)?;
            let path = self.object(&record);
            let is_there =
                fs::symlink_metadata(&path).is_ok_and(|found| found.is_file() && found.len() == record.length);
            is_there.then(|| Object { record, path, names: names.clone(), key })
        })
    }

    /// The keys of a group's large objects.
    pub(crate) fn large(&self, group: Id) -> impl Iterator<Item = Id> + use<> {
        let names = fs::read_dir(self.names(group).join("large")).into_iter().flatten().flatten();
        names.filter_map(|name| name.file_name().to_str()?.parse().ok())
    }

    /// Adds an object for `group`, under the keys of its record and some `more`.
    pub(crate) fn add(
        &self,
        group: Id,
        record: &Record,
        more: &[Id],
        from: &Store,
        keep_free: u64,
        cancel: &AtomicBool,
    ) -> Result<(), disk::Error> {
        let (names, path, json) = (self.names(group), self.object(record), serde_json::to_vec(record));
        let mut named: Vec<PathBuf> =
            record.keys().chain(more.iter().copied()).map(|key| names.join(key.to_string())).collect();
        named.extend(large_name(&names, record));
        named.sort();
        named.dedup();
        let failed = |error| disk::Error::io(&self.folder, error);
        let json = json.map_err(io::Error::from).map_err(failed)?;
        // It takes its name when it is whole, since a reader that has checked a piece does not check it again.
        let unnamed =
            path.with_extension(format!("{:016x}", getrandom::u64().map_err(io::Error::other).map_err(failed)?));
        let ledger = self.make_room(record.length, named.len(), json.len(), keep_free).map_err(failed)?;
        // The files have their full length before anyone else can count them.
        let create = |path: &Path, bytes: &[u8], length| {
            let file = platform::open_below(&self.folder, path, Access::Create)?;
            platform::write_all_at(&file, bytes, 0).and_then(|()| file.set_len(length)).map(|()| file)
        };
        let names = named.iter().map(|name| create(name, &json, json.len() as u64));
        let names: Vec<File> = names.collect::<Result<_, _>>().map_err(failed)?;
        let uncopied = if from.name_spool(&unnamed) { 0 } else { record.length };
        let file = create(&unnamed, &[], record.length).map_err(failed)?;
        drop(ledger);
        let copy = |offset, bytes: &[u8]| platform::write_all_at(&file, bytes, offset).map_err(failed);
        let name = || {
            let now = SystemTime::now();
            names.iter().chain([&file]).try_for_each(|file| file.set_modified(now))?;
            fs::rename(&unnamed, &path)
        };
        let copied = from.visit(0..uncopied, cancel, copy).and_then(|()| from.check());
        let added = copied.and_then(|()| name().map_err(failed));
        // A rename leaves it too, if both names are of one file.
        let _ = fs::remove_file(&unnamed);
        added
    }

    /// A nameless file for a download that has no target. It is not counted against the limit.
    pub(crate) fn spool(&self, length: u64, keep_free: u64) -> Result<Loose, disk::Error> {
        self.make_folder().map_err(|error| disk::Error::io(&self.folder, error))?;
        Loose::spool(&self.folder, length, keep_free)
    }

    /// Offers what one group may have to the group that takes its place.
    pub(crate) fn move_group(&self, from: Id, to: Id) {
        for (from, to) in ["", "large"].map(|part| (self.names(from).join(part), self.names(to).join(part))) {
            if from.is_dir() && fs::rename(&from, &to).is_err() {
                fs::read_dir(&from)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .for_each(|it| _ = fs::rename(it.path(), to.join(it.file_name())));
            }
        }
    }

    /// Drops the objects that have any of these keys in any group, and counts them.
    pub(crate) fn discard(&self, keys: &[Id]) -> usize {
        let folders = fs::read_dir(self.folder.join("names")).into_iter().flatten().flatten();
        let groups = folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok());
        let objects = groups.flat_map(|group| keys.iter().filter_map(move |key| self.find(group, &[*key])));
        objects.filter(|object| fs::remove_file(&object.path).is_ok()).count()
    }

    fn limit(&self) -> u64 {
        let default =
            || self.folder.ancestors().find(|it| it.exists()).and_then(disk::space_at).map(|it| it.total_space());
        self.limit.read().unwrap_or_else(|| default().map_or(DEFAULT_LIMIT, |space| DEFAULT_LIMIT.min(space / 10)))
    }

    fn shrink(&self, goal: u64) -> Result<(), Error> {
        match Ledger::lock(&self.folder).and_then(|ledger| ledger.shrink(|_| Some(goal))) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(disk::Error::io(&self.folder, error).into()),
            _ => Ok(()),
        }
    }

    /// Books an object and its names.
    fn make_room(&self, length: u64, names: usize, record: usize, keep_free: u64) -> io::Result<Ledger<'_>> {
        self.make_folder()?;
        let ledger = Ledger::lock(&self.folder)?;
        let free = disk::space_at(&self.folder).map_or(u64::MAX, |space| space.available_space());
        let spare = i128::from(free) - i128::from(keep_free);
        let names_cost = names as u64 * NAME_COST.max(record as u64);
        ledger.book(length.saturating_add(names_cost), self.limit(), spare)?;
        Ok(ledger)
    }

    fn make_folder(&self) -> io::Result<()> {
        if self.folder.is_dir() {
            return Ok(());
        }
        fs::create_dir_all(&self.folder).and_then(|()| platform::make_private(&self.folder))
    }

    fn names(&self, group: Id) -> PathBuf {
        self.folder.join("names").join(group.to_string())
    }

    fn object(&self, record: &Record) -> PathBuf {
        self.folder.join("objects").join(HEXLOWER.encode(&record.sha256))
    }
}

impl Object {
    /// Its content, if that has its SHA-256. Otherwise the object is dropped.
    pub(crate) fn open(&self, cancel: &AtomicBool) -> Option<Store> {
        let store = self.open_unchecked()?;
        match disk::sha256(&store, cancel) {
            Ok(found) if found == self.record.sha256 => self.touch(),
            Err(disk::Error::Cancelled) => return None,
            _ => return fs::remove_file(&self.path).ok().and(None),
        }
        Some(store)
    }

    pub(crate) fn open_unchecked(&self) -> Option<Store> {
        Some(Store::loose(Loose::File(platform::open_regular(&self.path).ok()?), self.record.length))
    }

    /// Marks it as used now.
    pub(crate) fn touch(&self) {
        let large = large_name(&self.names, &self.record);
        let names = self.record.keys().chain([self.key]).map(|key| self.names.join(key.to_string())).chain(large);
        let now = SystemTime::now();
        for path in names.chain([self.path.clone()]) {
            let _ = platform::open_below(&path, &path, Access::Write).and_then(|file| file.set_modified(now));
        }
    }
}

fn large_name(names: &Path, record: &Record) -> Option<PathBuf> {
    (record.length >= LARGE).then(|| names.join("large").join(Id::of_sha256(&record.sha256).to_string()))
}
