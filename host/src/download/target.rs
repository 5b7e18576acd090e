//! The place of a download's result, and the staging folder beside it. Every method may block.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use lanfirst_core::Id;
use lanfirst_core::node::Content;

use super::destination::Destination;
use super::part::Part;
use super::request::Get;
use crate::disk::{self, Manifest, Prepared, Reuse, Skipped, Staging, Store, Stream, Syncing, Update};
use crate::error::{Error, bad_argument};
use crate::library::Offer;
use crate::records::Records;
use crate::state::Receipts;
use crate::sync::lock;
use crate::text::printable_path;

/// A smaller download is listed as partial only if it lasts, since the note costs two syncs.
const NOTE_AT_ONCE: u64 = 16 << 20;

pub(super) struct Target {
    destination: Destination,
    force: bool,
    update: bool,
    keep_free: u64,
    records: Arc<Records>,
    path: OnceLock<PathBuf>,
    work: Mutex<Work>,
}

#[derive(Default)]
struct Work {
    staging: Option<Staging>,
    data: Data,
    is_noted: bool,
}

/// What this run has made of the staging folder.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Data {
    #[default]
    Untouched,
    Begun,
    Resumed,
    /// It cannot be resumed.
    Stream,
}

impl Target {
    pub(super) fn new(destination: Destination, get: &Get, keep_free: u64, records: Arc<Records>) -> Self {
        let (force, update) = (get.force, get.update);
        Self { destination, force, update, keep_free, records, path: OnceLock::new(), work: Mutex::default() }
    }

    /// The files and folders that exist, would not be replaced unseen, and may be the result of an earlier run.
    pub(super) fn obstacles(&self, name: Option<&[u8]>) -> Vec<PathBuf> {
        self.destination.guesses(name).into_iter().filter(|path| (!self.force || self.update) && exists(path)).collect()
    }

    /// Settles the result's path, the first time that it is called.
    pub(super) fn choose(&self, manifest: &Manifest) -> Result<&Path, Error> {
        if let Some(path) = self.path.get() {
            return Ok(path);
        }
        let state = &self.records.state;
        let is_ours = |folder: &Path| {
            let mut held = state.holdings.all().filter(|holding| holding.path == folder).filter_map(Offer::of_holding);
            !state.receipts.of(Receipts::source_of_folder(folder, &manifest.name)).is_empty()
                || held.any(|offer| offer.store.manifest().name == manifest.name)
        };
        // Names and lengths can agree by chance, so they never decide what is overwritten.
        let has_the_files =
            |folder: &Path| !manifest.files.is_empty() && Store::find(folder, manifest.clone().into()).is_some();
        // An update destroys only what a download has put there, so a likeness is enough.
        let is_earlier = |folder: &Path| {
            let holds_it = disk::file_name(&manifest.name).is_ok_and(|name| exists(&folder.join(name)));
            !holds_it && (!state.baselines.of(folder).is_empty() || manifest.is_mostly_at(folder))
        };
        let is_result =
            |it: &Path| is_ours(it) || (!self.force && has_the_files(it)) || (self.update && is_earlier(it));
        let path = self.destination.resolve(manifest, is_result)?;
        if state.has_secrets_in(&path) {
            return Err(bad_argument(format!(
                "{} holds this machine's keys; name something else",
                printable_path(&path)
            )));
        } else if (self.force || self.update) && !(manifest.is_folder && path.is_dir()) {
            disk::refuse_special(&path)?;
        }
        Ok(self.path.get_or_init(|| path))
    }

    /// It is empty until it has been chosen.
    pub(super) fn path(&self) -> &Path {
        self.path.get().map_or(Path::new(""), PathBuf::as_path)
    }

    /// Whether something is there that must not be replaced.
    pub(super) fn is_taken(&self) -> bool {
        !self.force && !self.update && exists(self.path())
    }

    /// Whether something is there that is to be brought up to date.
    pub(super) fn is_updated(&self) -> bool {
        self.update && exists(self.path())
    }

    /// Whether something is there that is the result if it proves to be the content.
    pub(super) fn may_be_result(&self) -> bool {
        self.is_taken() || self.is_updated()
    }

    pub(super) fn wants_update(&self) -> bool {
        self.update
    }

    pub(super) fn is_forced(&self) -> bool {
        self.force
    }

    pub(super) fn taken(&self) -> Error {
        Error::Exists(self.path().into())
    }

    /// Claims the staging folder, and gives the ID and the length of what an earlier run has left in it.
    pub(super) fn claim(&self) -> Result<Option<(Id, u64)>, Error> {
        Ok(self.staging(&mut lock(&self.work))?.earlier_content())
    }

    pub(super) fn prepare(
        &self,
        content: &Content,
        manifest: Arc<Manifest>,
        chosen: Option<&[usize]>,
        reuse: Option<Reuse<'_>>,
    ) -> Result<Prepared, Error> {
        let (mut work, layout) = (lock(&self.work), content.layout());
        let prepared = self.staging(&mut work)?.prepare(content.id(), manifest, layout, chosen, reuse)?;
        work.data = if prepared.resumed { Data::Resumed } else { Data::Begun };
        drop(work);
        if layout.length() >= NOTE_AT_ONCE {
            self.note_partial();
        }
        Ok(prepared)
    }

    pub(super) fn narrow(&self, part: &Part) -> Result<Arc<Store>, Error> {
        Ok(self.staging(&mut lock(&self.work))?.narrow(part.manifest.clone(), &part.chosen)?)
    }

    pub(super) fn stream(&self, expected_length: Option<u64>) -> Result<Stream, Error> {
        let mut work = lock(&self.work);
        let stream = self.staging(&mut work)?.stream(expected_length)?;
        work.data = Data::Stream;
        Ok(stream)
    }

    pub(super) fn end_stream(&self, stream: Stream) -> Result<Arc<Store>, Error> {
        Ok(self.staging(&mut lock(&self.work))?.end_stream(stream))
    }

    /// Lists the download in the state folder, so that its data can be found if it is abandoned.
    pub(super) fn note_partial(&self) {
        let mut work = lock(&self.work);
        if !work.is_noted && work.data != Data::Untouched {
            work.is_noted = true;
            self.records.write(|state| state.partials.note(self.path()));
        }
    }

    /// Gives the staged content the result's name.
    pub(super) fn finish(&self, syncing: Syncing, update: Option<&Update<'_>>) -> Result<Vec<Skipped>, Error> {
        let staging = lock(&self.work).staging.take().ok_or(Error::Cancelled)?;
        Ok(staging.finish(syncing, update)?)
    }

    pub(super) fn finish_in_place(&self, store: &Store, update: &Update<'_>) -> Result<(), Error> {
        Ok(self.staging(&mut lock(&self.work))?.finish_in_place(store, update)?)
    }

    /// Removes what is staged.
    pub(super) fn discard(&self) {
        let mut work = lock(&self.work);
        work.staging.take().into_iter().for_each(Staging::discard);
        work.data = Data::Untouched;
    }

    pub(super) fn discard_if_staged(&self, content: Id) {
        if matches!(disk::inspect_staging(self.path()), Ok(Some(_)))
            && matches!(self.claim(), Ok(Some((id, _))) if id == content)
        {
            self.discard();
        }
    }

    /// After a failure, keeps what a later run could resume from.
    pub(super) fn abandon(&self, has_new_pieces: bool) {
        let data = lock(&self.work).data;
        if data == Data::Stream || (data == Data::Begun && !has_new_pieces) {
            self.discard();
        }
        self.note_partial();
        self.tidy();
    }

    /// Lets go of the staging folder, and removes what a killed run has left. Other content that is staged stays.
    pub(super) fn tidy(&self) {
        *lock(&self.work) = Work::default();
        let Some(path) = self.path.get() else { return };
        if disk::has_spent_staging(path) {
            let _ = disk::clear_staging(path);
            self.records.state.sweep();
        }
        if let Ok(None) = disk::inspect_staging(path)
            && let Err(error) = self.records.state.partials.forget(path)
        {
            log::debug!("a partial download stays listed: {error}");
        }
    }

    fn staging<'a>(&self, work: &'a mut Work) -> Result<&'a mut Staging, Error> {
        let mut staging = work.staging.take().map_or_else(|| Staging::lock(self.path(), self.force), Ok)?;
        staging.keep_free = self.keep_free;
        Ok(work.staging.insert(staging))
    }
}

/// A link counts, even one that leads nowhere.
fn exists(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok()
}
