//! A download on its way to a target: locked, checked, written, and moved into place.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanfirst_core::{Id, Layout};

use super::error::At;
use super::folder::{Content, Record, StagingFolder, space_at};
use super::journal::{self, Journal};
use super::names::Rules;
use super::update::Steps;
use super::{Error, MAX_FILES, Manifest, Reuse, STAGING_FORMAT, Skipped, Store, Syncing, Update};
use super::{finish, links, platform, rename, walk};

/// The sole right to download to one target. Dropping it keeps any data for a resume.
#[derive(Debug)]
pub(crate) struct Staging {
    /// How many bytes must stay free on the target's file system.
    pub keep_free: u64,
    force: bool,
    // Before `folder`, so that its files are closed by the time the folder is removed.
    body: Option<(Arc<Store>, Rules)>,
    folder: StagingFolder,
}

#[derive(Debug)]
pub(crate) struct Prepared {
    pub store: Arc<Store>,
    /// Earlier data may be there. None of it has been verified.
    pub resumed: bool,
    /// Pieces of other content were there, and are gone.
    pub dropped_pieces: bool,
    /// The latest hash recorded for each piece, in the order of the pieces.
    pub journal: Vec<(u32, [u8; 20])>,
}

/// A staged file that grows at its end, but not into the space that must stay free.
#[derive(Debug)]
pub(crate) struct Stream {
    file: File,
    folder: PathBuf,
    target: PathBuf,
    keep_free: u64,
    /// How many more bytes are known to fit.
    room: u64,
    length: u64,
}

impl Staging {
    pub(crate) const DEFAULT_KEEP_FREE: u64 = 100_000_000;

    /// Takes the staging folder beside `target`, without looking at whether the target exists.
    pub(crate) fn lock(target: &Path, force: bool) -> Result<Self, Error> {
        Ok(Self { keep_free: Self::DEFAULT_KEEP_FREE, force, body: None, folder: StagingFolder::lock(target)? })
    }

    /// The target as an absolute path.
    pub(crate) fn target(&self) -> &Path {
        &self.folder.target
    }

    /// The ID and the length of the content whose pieces an earlier run has left.
    pub(crate) fn earlier_content(&self) -> Option<(Id, u64)> {
        let content = self.folder.record().ok()??.content.filter(|_| self.folder.part().exists())?;
        Some((content.key.parse().ok()?, content.length))
    }

    /// Checks the names and the space, and only then makes room for the content.
    ///
    /// It may be called again for other content; the earlier store then refuses writes. If only some files are `chosen`,
    /// only those need space, or are taken from what there is to `reuse`.
    pub(crate) fn prepare(
        &mut self,
        key: Id,
        manifest: Arc<Manifest>,
        layout: Layout,
        chosen: Option<&[usize]>,
        reuse: Option<Reuse<'_>>,
    ) -> Result<Prepared, Error> {
        let wanted: Vec<usize> = chosen.map_or_else(|| (0..manifest.files.len()).collect(), Into::into);
        self.check_shape(&manifest, layout)?;
        let rules = self.check_names(&manifest)?;
        let files = wanted.iter().map(|&index| &manifest.files[index]).filter(|entry| entry.kind.is_stored());
        self.check_space(files.map(|entry| entry.length))?;
        self.end_body();

        let record = Record {
            version: STAGING_FORMAT,
            content: Some(Content {
                key: key.to_string(),
                length: layout.length(),
                piece_length: layout.piece_length(),
            }),
        };
        let part = self.folder.part();
        let earlier = self.folder.record()?;
        let resumed = earlier.as_ref().is_none_or(|earlier| *earlier == record)
            && fs::symlink_metadata(&part)
                .is_ok_and(|found| if manifest.is_folder { found.is_dir() } else { found.is_file() });
        let dropped_pieces = !resumed && journal::version(&self.folder.path).is_some();
        if !resumed {
            self.folder.remove_data()?;
        }
        if !resumed || earlier.is_none() {
            self.folder.write_record(&record)?;
        }
        match (manifest.is_folder, resumed) {
            (true, true) => drop(finish::cut_strays(&part, &manifest, &rules)?),
            (true, false) => fs::create_dir(&part).at(self.target())?,
            (false, _) => {}
        }
        reuse.map(|reuse| reuse.stage(&manifest, &wanted, &self.folder.path, &part)).transpose()?;
        if !manifest.is_folder {
            self.reserve(layout.length(), resumed)?;
        }

        let (journal, hashes) = Journal::load(&self.folder.path, key, layout);
        let store = Arc::new(Store::staged(&part, manifest, Some(journal)));
        self.body = Some((store.clone(), rules));
        Ok(Prepared { store, resumed, dropped_pieces, journal: hashes })
    }

    /// Makes the `chosen` files the content, once they are whole. `part` lists them.
    pub(crate) fn narrow(&mut self, part: Arc<Manifest>, chosen: &[usize]) -> Result<Arc<Store>, Error> {
        let (whole, rules) = self.body.take().ok_or_else(|| self.invalid("nothing was staged"))?;
        whole.seal();
        Ok(self.body.insert((whole.narrowed(part, chosen).into(), rules)).0.clone())
    }

    /// An empty file for a body that has no pieces, in place of any earlier data.
    pub(crate) fn stream(&mut self, expected_length: Option<u64>) -> Result<Stream, Error> {
        let room = expected_length.unwrap_or(0);
        self.check_space([room].into_iter())?;
        self.end_body();
        self.folder.remove_data()?;
        self.folder.write_record(&Record { version: STAGING_FORMAT, content: None })?;
        let file = self.folder.open_part()?;
        let (folder, target) = (self.folder.path.clone(), self.target().into());
        Ok(Stream { file, folder, target, keep_free: self.keep_free, room, length: 0 })
    }

    /// Closes a stream that has ended, and gives its bytes as a store.
    pub(crate) fn end_stream(&mut self, stream: Stream) -> Arc<Store> {
        let store = Arc::new(Store::staged(&self.folder.part(), Arc::new(Manifest::single([], stream.length)), None));
        self.body = Some((store.clone(), Rules::NATIVE));
        store
    }

    /// Syncs the content and gives it the target's name. The store goes on serving from there.
    ///
    /// On failure the data is kept, unless it could not be synced. It lists the links that it could not make.
    pub(crate) fn finish(mut self, syncing: Syncing, update: Option<&Update<'_>>) -> Result<Vec<Skipped>, Error> {
        let (part, target) = (self.folder.part(), self.target().to_owned());
        let (store, rules) = self.body.take().ok_or_else(|| self.invalid("nothing was staged"))?;
        store.seal();
        let mut stamps = finish::complete(&part, &store, &rules)?;
        let skipped = links::make(&part, &target, store.manifest())?;
        if syncing == Syncing::Here
            && let Err(error) = finish::sync(&part, store.manifest())
        {
            // The kernel reports a lost write once, and goes on showing the bytes from its cache.
            self.discard();
            return Err(error);
        }
        let plan = |update| Steps::plan(update, (&part, &target), store.manifest(), &rules, &mut stamps);
        match update.map(plan).transpose()? {
            Some(steps) => store.move_to(&target, stamps, || steps.take(&part))?,
            None => store.move_to(&target, stamps, || rename::move_into_place(&part, &target, self.force))?,
        }
        let parent = target.parent().unwrap_or(&target);
        if syncing == Syncing::Here {
            platform::sync_folder(parent).at(parent)?;
        }
        self.discard();
        Ok(skipped)
    }

    /// Does the rest of an update whose files are all at the target already, where `store` has them.
    pub(crate) fn finish_in_place(&self, store: &Store, update: &Update<'_>) -> Result<(), Error> {
        let (target, manifest) = (self.target(), store.manifest());
        Steps::plan(update, (target, target), manifest, &self.check_names(manifest)?, &mut store.stamps().to_vec())?
            .take(target)
    }

    /// Removes the staging folder and all that is in it.
    pub(crate) fn discard(mut self) {
        self.end_body();
        if let Err(error) = self.folder.remove_data() {
            log::warn!("a staging folder is left behind: {error}");
        }
    }

    /// Stops the store's writes, which must not outlive our claim to its files.
    fn end_body(&mut self) {
        if let Some((store, _)) = self.body.take() {
            store.seal();
        }
    }

    fn check_shape(&self, manifest: &Manifest, layout: Layout) -> Result<(), Error> {
        let files = manifest.stored().count();
        for (what, count) in [("files", files), ("folders", manifest.empty_folders.len())] {
            if count > MAX_FILES {
                return Err(Error::TooMany { path: self.target().into(), what, limit: MAX_FILES });
            }
        }
        if manifest.length() != layout.length() {
            return Err(self.invalid("the files do not add up to the content's length"));
        }
        let is_single = manifest.empty_folders.is_empty()
            && matches!(&manifest.files[..], [only] if only.path.is_empty() && files == 1);
        if !manifest.is_folder && !is_single {
            return Err(self.invalid("the content is neither one plain file nor a folder"));
        }
        Ok(())
    }

    fn check_names(&self, manifest: &Manifest) -> Result<Rules, Error> {
        if !manifest.is_folder {
            return Ok(Rules::NATIVE);
        }
        let staged = self.folder.part().as_os_str().len();
        let root_length = staged.max(self.target().as_os_str().len());
        let rules = Rules::probe(&self.folder.path, root_length)?;
        rules.check(manifest)?;
        Ok(rules)
    }

    /// Staged data counts as free space, since it is either used or removed.
    fn check_space(&self, lengths: impl Iterator<Item = u64>) -> Result<(), Error> {
        let Some(space) = space_at(&self.folder.path) else { return Ok(()) };
        // Network file systems give their transfer size here, which can be megabytes.
        let block = space.allocation_granularity().clamp(1, 4096);
        let blocks = lengths.map(|length| length.div_ceil(block));
        let needed = blocks.sum::<u64>().saturating_mul(block);
        let held = walk::allocated_bytes(&self.folder.part());
        if needed > 0 && held >= needed {
            return Ok(());
        }
        let available = space.available_space().saturating_add(held);
        match needed.saturating_add(self.keep_free).saturating_sub(available) {
            0 => Ok(()),
            short_by => Err(Error::NoSpace { path: self.target().into(), short_by: Some(short_by) }),
        }
    }

    fn reserve(&self, length: u64, resumed: bool) -> Result<(), Error> {
        let reserved = platform::reserve(&self.folder.open_part()?, length);
        if reserved.is_err() && !resumed {
            // A failed reservation keeps what it got, which would leave the disk full.
            self.folder.remove_data()?;
        }
        reserved.at(self.target())
    }

    fn invalid(&self, reason: &'static str) -> Error {
        let path = self.target().into();
        Error::Invalid { path, reason }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        self.end_body();
    }
}

impl Stream {
    /// How much is written between two looks at the free space.
    const STEP: u64 = 1 << 20;

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let length = bytes.len() as u64;
        if length > self.room {
            self.room = length.max(Self::STEP);
            let wanted = self.room.saturating_add(self.keep_free);
            if space_at(&self.folder).is_some_and(|space| space.available_space() < wanted) {
                return Err(Error::NoSpace { path: self.target.clone(), short_by: None });
            }
        }
        self.room -= length;
        self.length += length;
        self.file.write_all(bytes).at(&self.target)
    }
}
