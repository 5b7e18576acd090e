//! Sharing a file or a folder.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::invite::Link;
use lanfirst_core::kad::Version;
use lanfirst_core::node::{Content, TransferId};
use lanfirst_core::origin::{Resource, redacted};
use lanfirst_core::torrent::{self, InfoBuilder, Magnet};
use lanfirst_core::{Id, Layout};

use crate::compare::Evidence;
use crate::config::Swarm;
use crate::disk::{self, Kind, Scan, Skipped, Store};
use crate::engine::Audience;
use crate::error::{Error, bad_argument, cannot};
use crate::event::Event;
use crate::host::Host;
use crate::http::{self, Origin, probe};
use crate::library::Offer;
use crate::reach;
use crate::sync::{after, random};
use crate::text::{printable, printable_path};

const I2P_PATIENCE: Duration = Duration::from_secs(10 * 60);
/// How long a share waits to be compared with its origins. After that the comparison goes on in the background.
const ORIGIN_WAIT: Duration = Duration::from_secs(2);
/// How many seconds a share's date may be ahead of the clock. Members rank one that is further ahead last.
const MAX_LEAD: u64 = 4 * 60;

/// What to share. Start from [`Share::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Share {
    /// The file or the folder. A link inside a folder is shared as a link, unless it may lead out of the folder.
    pub path: PathBuf,
    /// A name by which members [get](crate::Get::named) it, until something later is shared under that name. Case does
    /// not count. It needs a named group.
    pub name: Option<String>,
    /// Globs for what to leave out. One with no slash matches a name at any depth, and any other a path from the top.
    /// Receivers are told how many files and folders matched, and not which.
    pub exclude: Vec<String>,
    /// Share what each link leads to in its place, even if that lies outside the folder.
    pub follow_links: bool,
    /// The group to share it in. By default it is the only one that is joined; with none, a one-off
    /// group is made, whose secret is in the link.
    pub group: Option<Id>,
    /// Make a one-off group for it, whatever groups are joined, so that a guest can have it and nothing else.
    pub one_off: bool,
    /// The length of a piece. By default it is 2 MiB.
    pub piece_length: Option<u32>,
    /// URLs that have the same content, as web seeds (BEP 19): the file itself, or the folder that
    /// holds the shared name. In a named group, a file that agrees with such a URL also answers to it.
    pub origins: Vec<String>,
    /// Trackers to name in the link and the torrent.
    pub trackers: Vec<String>,
    /// Serve it to peers outside the group too.
    pub swarm: Option<Swarm>,
}

/// What is being shared. It is served until the client stops, or the files change.
#[derive(Clone)]
#[non_exhaustive]
pub struct Shared {
    /// The magnet URI by which others get it.
    pub link: String,
    /// Its content ID.
    pub info_hash: Id,
    /// The same as a `.torrent` file, which holds no secret.
    pub torrent: Vec<u8>,
    /// Where it lies, as an absolute path.
    pub path: PathBuf,
    /// Its length.
    pub bytes: u64,
    /// The number of its files.
    pub files: usize,
    /// What was left out of a folder, and why.
    pub skipped: Vec<(PathBuf, &'static str)>,
    /// How many more files and folders [`Share::exclude`] has left out.
    pub excluded: u64,
    pub(crate) transfer: TransferId,
}

/// Leaves out the link, which may hold a secret.
impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").field("info_hash", &self.info_hash).field("path", &self.path).finish_non_exhaustive()
    }
}

impl Share {
    /// Shares `path` with the defaults.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            name: None,
            exclude: Vec::new(),
            follow_links: false,
            group: None,
            one_off: false,
            piece_length: None,
            origins: Vec::new(),
            trackers: Vec::new(),
            swarm: None,
        }
    }
}

pub(crate) fn start(host: &Arc<Host>, share: Share) -> Result<Shared, Error> {
    let on_i2p = host.config.i2p.is_some();
    let audience = match if share.one_off { None } else { reach::only_group(host, share.group)? } {
        _ if on_i2p => Audience::Nobody,
        Some(group) => Audience::Group(group),
        None => Audience::OneOff(random().map_err(cannot("get randomness"))?),
    };
    let origins = share.origins.iter().map(|url| web_seed(url)).collect::<Result<Vec<_>, _>>()?;
    let web_seeds: Vec<String> = origins.iter().map(Resource::canonical).collect();
    let trackers = share.trackers.iter().map(|url| tracker_url(url)).collect::<Result<Vec<_>, _>>()?;
    let swarm = reach::swarm(host, share.swarm.as_ref(), &trackers, &[])?;

    let name = share.name.as_ref().map(|name| reach::share_name(host, name, share.group)).transpose()?;
    if name.is_some_and(|(_, group)| audience != Audience::Group(group)) {
        return Err(bad_argument("a share has a name only in a named group, and not in a one-off one"));
    }

    let scan = disk::scan(&share.path, &share.exclude, share.follow_links)?;
    for pattern in &scan.unused_patterns {
        host.events.warn(format_args!("nothing is excluded by \"{}\"", printable(pattern)));
    }
    let (root, length) = (scan.root.clone(), scan.manifest.length());
    let unfit = |reason: String| Error::BadArgument(format!("cannot share {}: {reason}", printable_path(&share.path)));
    if scan.followed.iter().chain([&root]).any(|path| host.state.0.has_secrets_in(path)) {
        return Err(unfit("it holds this machine's secrets, from the state folder; share something else".into()));
    }
    let layout = share.piece_length.map_or(Layout::standard(length), |piece_length| Layout::new(length, piece_length));
    let layout = layout.map_err(|error| unfit(format!("{error}; choose another piece size")))?;
    let (info, Scan { manifest, stamps, omitted, excluded, .. }) = (describe(&scan, layout), scan);
    let manifest = Arc::new(manifest);
    let store = Arc::new(Store::open(&root, manifest.clone(), stamps));
    let report = |hashed| host.events.push(Event::Hashing { hashed, length });
    let hashes = disk::hash_pieces(&store, layout, host.engine.lifecycle.stop_flag(), &report)?;
    let info = info.finish(&hashes);
    let torrent = torrent::encode(&info, &strs(&trackers), &strs(&web_seeds));
    let mut content = Content::torrent(info).map_err(|error| unfit(error.to_string()))?;
    content.version = name.map(|(name, _)| (name, Version { content: content.id(), length, seen: date(host, name) }));

    let mut magnet = Magnet::new(content.id());
    magnet.name = Some(String::from_utf8_lossy(&manifest.name).into_owned());
    magnet.trackers = trackers;
    magnet.web_seeds = web_seeds;
    let offer = Offer { content, store, audience, by_sha256: false };
    let transfer = host.library.offer(&offer, swarm)?;
    if on_i2p {
        magnet.peers.push(i2p_address(host).inspect_err(|_| host.library.remove(transfer))?.to_string());
    }
    host.library.record(&offer);
    host.library.digest_later(transfer);
    if matches!(audience, Audience::Group(_)) && !manifest.is_folder {
        answer_to_origins(host, origins, transfer, &offer);
    }

    let secret = if let Audience::OneOff(secret) = audience { Some(secret) } else { None };
    Ok(Shared {
        info_hash: magnet.info_hash,
        link: Link::new(magnet, secret).to_string(),
        torrent,
        path: dunce::simplified(&root).into(),
        bytes: length,
        files: manifest.files.iter().filter(|file| file.kind.is_stored()).count(),
        skipped: omitted
            .iter()
            .map(|(path, why)| Skipped::new(path, why.reason()))
            .map(|it| (it.path, it.reason))
            .collect(),
        excluded,
        transfer,
    })
}

/// The time in Unix seconds, but later than each share under this name that is held here, which may be of this second.
fn date(host: &Host, name: Id) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
    let held = host.state.0.holdings.all().filter_map(|holding| holding.version);
    held.filter(|(of, seen)| *of == name && *seen < now + MAX_LEAD).map(|(_, seen)| seen + 1).fold(now, u64::max)
}

fn web_seed(text: &str) -> Result<Resource, Error> {
    let resource = Resource::parse(text, &[]).map_err(http::Error::from)?;
    if resource.headers_for(resource.url()).next().is_some() {
        return Err(bad_argument("a link is passed on, so leave the user and password out of its URLs"));
    }
    Ok(resource)
}

/// Lets a shared file answer to each of its URLs, so that a member who asks by URL finds it.
fn answer_to_origins(host: &Arc<Host>, origins: Vec<Resource>, transfer: TransferId, offer: &Offer) {
    let (running, all_ended) = mpsc::channel::<()>();
    for mut resource in origins {
        if resource.url().path().ends_with('/') {
            resource = resource.child([&offer.store.manifest().name[..]].into_iter());
        }
        let (shared, offer, running) = (host.clone(), offer.clone(), running.clone());
        host.spawn(async move {
            let url = redacted(resource.url());
            if let Err(error) = answer_to_origin(shared.clone(), resource, transfer, offer).await {
                shared.events.warn(format_args!("members who ask for {url} are not given this file: {error}"));
            }
            drop(running);
        });
    }
    drop(running);
    let _ = all_ended.recv_timeout(ORIGIN_WAIT);
}

async fn answer_to_origin(
    host: Arc<Host>,
    resource: Resource,
    transfer: TransferId,
    offer: Offer,
) -> Result<(), Error> {
    let name = resource.name();
    // A URL that this client may not reach is still of use in the link.
    let Ok(origin) = host.http.on(&http::Route::default()).and_then(|client| Origin::new(client, resource, None))
    else {
        return Ok(());
    };
    let length = offer.content.layout().length();
    let finding = probe::sample(&origin, &[]).await?.0;
    let found = &finding.description;
    let is_shared = !found.is_private && (!found.is_local || host.network.scope.loopback_only);
    let id =
        found.content_id(name).filter(|_| is_shared).ok_or_else(|| bad_argument("it is private, or has no version"))?;
    let workers = host.engine.workers.clone();
    let compare = move || {
        let cancel = host.engine.lifecycle.stop_flag();
        if Evidence::of(&finding).compare(&offer.store, cancel)?.is_some() {
            return Err(bad_argument("the origin has other bytes"));
        }
        let mut content = Offer::content_of_file(&offer.store, id, Some(&offer.content), cancel)?;
        content.version = Some((name, Version { content: id, length, seen: finding.seen }));
        host.library.offer_again(transfer, &Offer { content, ..offer })
    };
    workers.run(compare).await
}

/// Any scheme will do, since other clients read the torrent too.
fn tracker_url(text: &str) -> Result<String, Error> {
    let bad = || format!("the tracker \"{}\" is no URL; give one like http://host/announce", printable(text));
    let is_url = url::Url::parse(text).is_ok_and(|url| url.has_host());
    is_url.then(|| text.trim().into()).ok_or_else(|| Error::BadArgument(bad()))
}

fn describe(Scan { manifest, omitted, excluded, .. }: &Scan, layout: Layout) -> InfoBuilder {
    let mut info = InfoBuilder::new(&manifest.name, layout.piece_length());
    for file in &manifest.files {
        info.mark_private(file.is_private);
        match manifest.is_folder {
            true if file.kind == Kind::Link => info.add_link(file.path.components(), &file.link),
            true => info.add_file(file.path.components(), file.length, file.kind == Kind::Executable),
            false => info.single(file.length, file.kind == Kind::Executable),
        };
    }
    for folder in &manifest.empty_folders {
        info.add_empty_folder(folder.components());
    }
    for (path, why) in omitted {
        info.add_omission(path.components(), *why);
    }
    info.excluded(*excluded);
    info
}

fn i2p_address(host: &Host) -> Result<DestinationHash, Error> {
    let (patience, lifecycle) = (host.config.node.patience.unwrap_or(I2P_PATIENCE), &host.engine.lifecycle);
    let address = || host.engine.reporter(|reporter| reporter.i2p_address());
    let ready = || if lifecycle.is_stopping() { Some(Err(Error::Cancelled)) } else { address().map(Ok) };
    let silent = || Err(Error::Other("the I2P router made no session; check it and its SAM bridge".into()));
    lifecycle.wait(after(patience), ready).unwrap_or_else(silent)
}

fn strs(strings: &[String]) -> Vec<&str> {
    strings.iter().map(String::as_str).collect()
}
