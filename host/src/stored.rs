//! The state folder, as its user sees it.

use std::path::Path;
use std::thread;
use std::time::Duration;

use lanfirst_core::Id;
use lanfirst_core::announce::MAX_GROUPS;
use lanfirst_core::card::Card;
use lanfirst_core::invite::Invite;
use lanfirst_core::link::Identity;

use crate::cache::Cache;
use crate::disk::Partial;
use crate::error::{Error, cannot};
use crate::held::{self, Dropped, Holding};
use crate::state::{self, StateDir, StoredGroup};
use crate::sync::random;
use crate::text::printable;

/// How often a running client looks at the state folder.
pub(crate) const STATE_POLL: Duration = Duration::from_secs(2);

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

/// All the bytes that finished downloads have taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// From peers, and so saved at origins.
    pub lan_bytes: u64,
    /// From origins.
    pub origin_bytes: u64,
    /// And all that has been sent to peers.
    pub served_bytes: u64,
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
        Ok(Identity::new(self.0.identities.first_key()?).id())
    }

    /// Stores a new group with a fresh secret.
    pub fn create_group(&self, name: &str) -> Result<Invite, Error> {
        let invite = fresh_invite(name)?;
        self.add_group(&invite)?;
        Ok(invite)
    }

    /// Stores a group. Another group of the same name is never replaced, and there are at most 32.
    pub fn add_group(&self, invite: &Invite) -> Result<(), Error> {
        self.check_room(invite.name())?;
        self.0.groups.add(&StoredGroup::new(invite.name(), *invite.secret())).map_err(Error::from)
    }

    /// Gives a group a fresh secret, as [`replace_group`](Self::replace_group) does.
    pub fn rotate_group(&self, group: &Invite) -> Result<Invite, Error> {
        let invite = fresh_invite(group.name())?;
        self.replace_group(&invite).map(|()| invite)
    }

    /// Stores a group in the place of the one with its name, whose holdings and cache it takes over. Running clients
    /// [follow](Self::await_clients).
    pub fn replace_group(&self, invite: &Invite) -> Result<(), Error> {
        self.check_room(invite.name())?;
        self.0.groups.replace(StoredGroup::new(invite.name(), *invite.secret()))?;
        Ok(held::follow_rotations(&self.0, &self.1)?)
    }

    /// Blocks until the clients that run on this folder have had time to see what has changed in it.
    pub fn await_clients(&self) {
        if self.0.identities.is_any_taken() {
            thread::sleep(STATE_POLL + STATE_POLL / 8);
        }
    }

    /// Whether some process offers all the holdings, as `serve` does.
    pub fn is_served(&self) -> bool {
        self.0.identities.is_serving()
    }

    /// Stops offering the holding with this path, URL or link, and any copy of it in the cache.
    pub fn drop_holding(&self, named: &Path) -> Result<Dropped, Error> {
        Ok(held::drop(&self.0, &self.1, named)?)
    }

    /// The node IDs that this machine's processes take.
    pub fn own_ids(&self) -> Vec<Id> {
        self.0.identities.ids()
    }

    /// What this machine tells members of itself.
    pub fn card(&self) -> Result<Card, Error> {
        let (mut card, counts) = (Card::default(), self.0.totals.read().unwrap_or_default());
        card.machine = self.id()?;
        card.name = gethostname::gethostname().to_string_lossy().into();
        card.total = counts.total();
        card.days = counts.days().collect();
        Ok(card)
    }

    /// Forgets the group of this name, in any letter case. Returns whether there was one.
    pub fn remove_group(&self, name: &str) -> Result<bool, Error> {
        self.0.groups.remove(name.trim()).map_err(Error::from)
    }

    /// The stored groups, in the order of their names.
    pub fn groups(&self) -> Listing<Invite> {
        let Listing { entries: stored, mut problems } = listing(self.0.groups.list());
        let mut entries = Vec::new();
        for StoredGroup { name, secret, .. } in stored {
            match Invite::new(&name, secret) {
                Ok(invite) => entries.push(invite),
                Err(error) => problems.push(Error::FileSystem(format!("group \"{}\": {error}", printable(name)))),
            }
        }
        Listing { entries, problems }
    }

    /// What this machine can serve, in the order of the paths. Paths that are not there now are left out.
    pub fn holdings(&self) -> Listing<Holding> {
        listing(held::list(&self.0))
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
        let counts = self.0.totals.read()?;
        Ok(Totals { lan_bytes: counts.lan_bytes, origin_bytes: counts.origin_bytes, served_bytes: counts.served_bytes })
    }

    /// With one group more, no command that joins them all could start.
    fn check_room(&self, name: &str) -> Result<(), Error> {
        let stored = self.0.groups.list().entries;
        if stored.len() >= MAX_GROUPS && stored.iter().all(|group| group.name.to_lowercase() != name.to_lowercase()) {
            return Err(Error::BadArgument(format!(
                "this machine is at the limit of {MAX_GROUPS} groups; leave one first"
            )));
        }
        Ok(())
    }
}

fn fresh_invite(name: &str) -> Result<Invite, Error> {
    Invite::new(name, random().map_err(cannot("get randomness"))?)
        .map_err(|error| Error::BadArgument(error.to_string()))
}

fn listing<T>(state::Listing { entries, problems }: state::Listing<T>) -> Listing<T> {
    Listing { entries, problems: problems.into_iter().map(Error::from).collect() }
}
