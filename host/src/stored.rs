//! The state folder, as its user sees it.

use std::path::{Path, PathBuf};

use lanfirst_core::Id;
use lanfirst_core::announce::MAX_GROUPS;
use lanfirst_core::invite::Invite;

use crate::cache::Cache;
use crate::error::{Error, cannot};
use crate::state::{self, Partial, StateDir, StoredGroup};
use crate::sync::random;
use crate::text::printable;

/// The folder that holds a machine's key, its groups, and the list of what it can serve.
///
/// Any number of processes may use it at once. No method here touches the network.
#[derive(Clone, Debug)]
pub struct State(pub(crate) StateDir, Cache);

/// The entries of one kind that could be read, and why the others could not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing<T> {
    /// The sound entries.
    pub entries: Vec<T>,
    /// One error for each entry that was left out.
    pub problems: Vec<Error>,
}

/// A file or a folder that this machine has fetched or shared in a group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Holding {
    /// Where it lies.
    pub path: PathBuf,
    /// The group to which it is offered.
    pub group: Id,
    /// Its length in bytes.
    pub length: u64,
}

/// All the bytes that finished downloads have taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// From peers, and so saved at origins.
    pub lan_bytes: u64,
    /// From origins.
    pub origin_bytes: u64,
}

impl State {
    /// Opens the folder at `path`, or else the user's usual one, and makes it if need be. One that cannot be
    /// written is no error until something is stored.
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        let folder = StateDir::open(path.map_or_else(StateDir::default_path, |path| Ok(path.into()))?)?;
        let cache = if path.is_some() { folder.path.join("cache") } else { StateDir::default_cache_path()? };
        Ok(Self(folder.clone(), Cache::new(cache, folder.cache_limit)))
    }

    /// The cache. It lies inside a state folder that was named, and otherwise in the user's usual place.
    pub fn cache(&self) -> Cache {
        self.1.clone()
    }

    /// The folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// This machine's node ID. A process that starts while another runs gets an ID of its own.
    pub fn id(&self) -> Result<Id, Error> {
        Ok(lanfirst_core::link::Identity::new(self.0.identities.first_key()?).id())
    }

    /// Stores a new group with a fresh secret.
    pub fn create_group(&self, name: &str) -> Result<Invite, Error> {
        let invite = Invite::new(name, random().map_err(cannot("get randomness"))?)
            .map_err(|error| Error::BadArgument(error.to_string()))?;
        self.add_group(&invite)?;
        Ok(invite)
    }

    /// Stores a group. Another group of the same name is never replaced, and there are at most 32.
    pub fn add_group(&self, invite: &Invite) -> Result<(), Error> {
        // With one more, no command that joins them all could start.
        let stored = self.0.groups.list().entries;
        if stored.len() >= MAX_GROUPS && stored.iter().all(|group| group.secret != *invite.secret()) {
            let line = format!("this machine is at the limit of {MAX_GROUPS} groups; leave one first");
            return Err(Error::BadArgument(line));
        }
        self.0.groups.add(&StoredGroup { name: invite.name().into(), secret: *invite.secret() }).map_err(Error::from)
    }

    /// Forgets the group of this name, in any letter case. Returns whether there was one.
    pub fn remove_group(&self, name: &str) -> Result<bool, Error> {
        self.0.groups.remove(name.trim()).map_err(Error::from)
    }

    /// The stored groups, in the order of their names.
    pub fn groups(&self) -> Listing<Invite> {
        let Listing { entries: stored, mut problems } = listing(self.0.groups.list());
        let mut entries = Vec::new();
        for StoredGroup { name, secret } in stored {
            match Invite::new(&name, secret) {
                Ok(invite) => entries.push(invite),
                Err(error) => problems.push(Error::FileSystem(format!("group \"{}\": {error}", printable(name)))),
            }
        }
        Listing { entries, problems }
    }

    /// What this machine can serve, in the order of the paths. Paths that are not there now are left out.
    pub fn holdings(&self) -> Listing<Holding> {
        let (mut entries, mut problems) = (Vec::new(), Vec::new());
        let keys = self.0.holdings.keys().map_err(|error| problems.push(error.into()));
        for (key, _) in keys.unwrap_or_default() {
            match self.0.holdings.load(&key) {
                Ok(state::Holding { path, group, length, .. }) => {
                    entries.push(Holding { path: dunce::simplified(&path).into(), group, length })
                }
                Err(state::Error::Missing { .. }) => {}
                Err(error) => problems.push(error.into()),
            }
        }
        entries.retain(|holding: &Holding| holding.path.exists());
        // One file is held under several content IDs.
        entries.sort();
        entries.dedup();
        Listing { entries, problems }
    }

    /// The unfinished downloads, in the order of their targets.
    pub fn partials(&self) -> Listing<Partial> {
        listing(self.0.partials.list())
    }

    /// Removes an unfinished download's data, and never its target. Fails if it is running.
    pub fn clear_partial(&self, partial: &Partial) -> Result<(), Error> {
        self.0.partials.clear(partial).map_err(Error::from)
    }

    /// All the bytes that finished downloads have taken.
    pub fn totals(&self) -> Result<Totals, Error> {
        let (lan_bytes, origin_bytes) = self.0.totals.read()?;
        Ok(Totals { lan_bytes, origin_bytes })
    }
}

fn listing<T>(state::Listing { entries, problems }: state::Listing<T>) -> Listing<T> {
    Listing { entries, problems: problems.into_iter().map(Error::from).collect() }
}
