//! The state folder's holdings as their user sees them: listing them, dropping them, and taking them to a new secret.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use lanfirst_core::Id;
use lanfirst_core::invite::Link;
use lanfirst_core::origin::{self, Resource};
use lanfirst_core::torrent::{Info, Magnet};

use crate::cache::Cache;
use crate::state::{self, Listing, Pieces, StateDir};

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
    /// When it was fetched or shared.
    pub since: SystemTime,
    /// The URL that it came from, without a query or a credential.
    pub source: Option<String>,
    /// The link by which members get it, if it was shared or came by one.
    pub link: Option<String>,
}

/// What is no longer offered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// The holdings' paths. Nothing there has been touched.
    pub paths: Vec<PathBuf>,
    /// How many copies have gone from the cache.
    pub cached: usize,
}

/// One file is held under several content IDs, and is listed once.
pub(crate) fn list(state: &StateDir) -> Listing<Holding> {
    let (mut found, mut problems) = (BTreeMap::<_, Holding>::new(), Vec::new());
    for (key, saved) in state.holdings.keys().map_err(|error| problems.push(error)).unwrap_or_default() {
        match state.holdings.load(&key) {
            Ok(stored) if stored.path.exists() => {
                let since =
                    stored.since.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(since)));
                let (since, link, state::Holding { path, group, length, source, .. }) =
                    (since.unwrap_or(saved), link(&stored), stored);
                let first = Holding { path: path.clone(), group, length, since, source: None, link: None };
                let holding = found.entry((path, group, length)).or_insert(first);
                holding.since = holding.since.min(since);
                holding.source = holding.source.take().or(source);
                holding.link = holding.link.take().or(link);
            }
            Ok(_) | Err(state::Error::Missing { .. }) => {}
            Err(error) => problems.push(error),
        }
    }
    Listing { entries: found.into_values().collect(), problems }
}

/// `named` is a holding's path, URL or link.
pub(crate) fn drop(state: &StateDir, cache: &Cache, named: &Path) -> Result<Dropped, state::Error> {
    let text = named.to_string_lossy();
    let (resource, link) = (Resource::parse(&text, &[]).ok(), text.parse::<Link>().ok());
    let mut keys: Vec<Id> = resource.iter().map(Resource::name).chain(link.map(|link| link.magnet.info_hash)).collect();
    let source = resource.map(|resource| origin::redacted(resource.url()));
    let path = named.canonicalize().or_else(|_| std::path::absolute(named)).unwrap_or_default();
    let is_named = |holding: &state::Holding| {
        let ids = [Some(holding.id), holding.version.map(|(name, _)| name)];
        holding.path == path
            || ids.iter().flatten().any(|id| keys.contains(id))
            || (source.is_some() && holding.source == source)
    };
    let paths: BTreeSet<PathBuf> = state.holdings.all().filter(is_named).map(|holding| holding.path).collect();
    for holding in state.holdings.all().filter(|holding| paths.contains(&holding.path)) {
        state.holdings.remove(&holding.key())?;
        keys.push(holding.id);
    }
    Ok(Dropped { paths: paths.into_iter().collect(), cached: cache.discard(&keys) })
}

/// Moves what was held under a group's former secrets to its present one. It may be cut short, and run again.
pub(crate) fn follow_rotations(state: &StateDir, cache: &Cache) -> Result<(), state::Error> {
    let groups = state.groups.list().entries;
    let mut successors: BTreeMap<Id, Id> =
        groups.iter().flat_map(|it| it.former().map(|former| (former, it.fingerprint()))).collect();
    // An old secret that has been joined again, under another name, is a group of its own.
    groups.iter().for_each(|group| _ = successors.remove(&group.fingerprint()));
    if successors.is_empty() {
        return Ok(());
    }
    for keys in state.holdings.keys()?.chunks(64) {
        let moved = |&(key, saved): &(_, SystemTime)| {
            let old = state.holdings.load(&key).ok()?;
            let since = old.since.or(saved.duration_since(SystemTime::UNIX_EPOCH).ok().map(|since| since.as_secs()));
            Some((key, state::Holding { group: *successors.get(&old.group)?, since, ..old }))
        };
        let (old, new): (Vec<_>, Vec<_>) = keys.iter().filter_map(moved).unzip();
        state.holdings.save_all(&new)?;
        old.iter().try_for_each(|key| state.holdings.remove(key))?;
    }
    successors.iter().for_each(|(former, present)| cache.move_group(*former, *present));
    state.receipts.regroup(|group| successors.get(&group).copied())
}

fn link(holding: &state::Holding) -> Option<String> {
    let Pieces::Info(info) = &holding.pieces else { return None };
    let mut magnet = Magnet::new(holding.id);
    magnet.name = Some(String::from_utf8_lossy(Info::parse(info).ok()?.name()).into());
    Some(Link::new(magnet, None).to_string())
}
