//! Sharing a file or a folder.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lanfirst_core::Layout;
use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::invite::Link;
use lanfirst_core::node::{Content, TransferId};
use lanfirst_core::torrent::{self, InfoBuilder, Magnet};

use crate::disk::{self, Kind, Manifest, Scan, Store};
use crate::engine::{Audience, Engine, Held, Remote};
use crate::error::OrOutcome;
use crate::sync::{after, random};
use crate::text::{printable, printable_path};
use crate::{Error, Event, Id, Swarm};

const I2P_PATIENCE: Duration = Duration::from_secs(5 * 60);

/// What to share. Start from [`Share::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Share {
    /// The file or the folder. Links inside a folder are skipped.
    pub path: PathBuf,
    /// The group to share it in. By default it is the only one that is joined; with none, a one-off
    /// group is made, whose secret is in the link.
    pub group: Option<Id>,
    /// The length of a piece. By default it is 2 MiB.
    pub piece_length: Option<u32>,
    /// URLs that have the same content, as web seeds (BEP 19): the file itself, or the folder that
    /// holds the shared name.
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
            group: None,
            piece_length: None,
            origins: Vec::new(),
            trackers: Vec::new(),
            swarm: None,
        }
    }
}

pub(crate) fn share(engine: &Arc<Engine>, share: Share) -> Result<Shared, Error> {
    let on_i2p = engine.config.i2p.is_some();
    let audience = match super::only_group(engine, share.group)? {
        _ if on_i2p => Audience::Nobody,
        Some(group) => Audience::Group(group),
        None => Audience::OneOff(random()?),
    };
    let origins = share.origins.iter().map(|url| Remote::check_url(url)).collect::<Result<Vec<_>, _>>()?;
    let trackers = share.trackers.iter().map(|url| tracker_url(url)).collect::<Result<Vec<_>, _>>()?;
    let swarm = super::swarm(engine, share.swarm.as_ref(), &trackers, &[])?;

    let Scan { manifest, stamps, skipped, root } = disk::scan(&share.path).or_outcome()?;
    let (length, manifest) = (manifest.length(), Arc::new(manifest));
    let unfit = |reason: String| Error::BadArgument(format!("cannot share {}: {reason}", printable_path(&share.path)));
    if engine.state.0.has_secrets_in(&root) {
        return Err(unfit("it holds this machine's secrets, from the state folder; share something else".into()));
    }
    let layout = share.piece_length.map_or(Layout::standard(length), |piece_length| Layout::new(length, piece_length));
    let layout = layout.map_err(|error| unfit(format!("{error}; choose another piece size")))?;
    let store = Arc::new(Store::open(&root, manifest.clone(), stamps.clone()));
    let report = |hashed| engine.events.push(Event::Hashing { hashed, length });
    let hashes = disk::hash_pieces(&store, layout, &engine.stopping, &report).or_outcome()?;
    let info = describe(&manifest, layout).finish(&hashes);
    let torrent = torrent::encode(&info, &strs(&trackers), &strs(&origins));
    let content = Content::torrent(info).map_err(|error| unfit(error.to_string()))?;

    let mut magnet = Magnet::new(content.id());
    magnet.name = Some(String::from_utf8_lossy(&manifest.name).into_owned());
    (magnet.trackers, magnet.web_seeds) = (trackers, origins);
    let held = Held { content, store, stamps: stamps.into(), audience, by_sha256: false };
    let transfer = engine.offer(held.clone(), swarm)?;
    if on_i2p {
        magnet.peers.push(i2p_address(engine).inspect_err(|_| engine.remove(transfer))?.to_string());
    }
    engine.record(&held);
    engine.digest_later(transfer);

    let secret = if let Audience::OneOff(secret) = audience { Some(secret) } else { None };
    Ok(Shared {
        info_hash: magnet.info_hash,
        link: Link::new(magnet, secret).to_string(),
        torrent,
        path: root,
        bytes: length,
        files: manifest.files.len(),
        skipped: skipped.into_iter().map(|skipped| (skipped.path, skipped.reason)).collect(),
        transfer,
    })
}

/// Any scheme will do, since other clients read the torrent too.
fn tracker_url(text: &str) -> Result<String, Error> {
    let bad = || format!("the tracker \"{}\" is no URL; give one like http://host/announce", printable(text));
    let is_url = url::Url::parse(text).is_ok_and(|url| url.has_host());
    is_url.then(|| text.trim().into()).ok_or_else(|| Error::BadArgument(bad()))
}

fn describe(manifest: &Manifest, layout: Layout) -> InfoBuilder {
    let mut info = InfoBuilder::new(&manifest.name, layout.piece_length());
    for file in &manifest.files {
        match manifest.is_folder {
            true => info.add_file(file.path.components(), file.length, file.kind == Kind::Executable),
            false => info.single(file.length, file.kind == Kind::Executable),
        };
    }
    for folder in &manifest.empty_folders {
        info.add_empty_folder(folder.components());
    }
    info
}

fn i2p_address(engine: &Engine) -> Result<DestinationHash, Error> {
    let patience = engine.config.node.patience.unwrap_or(I2P_PATIENCE);
    let ready = || if engine.is_stopping() { Some(Err(Error::Cancelled)) } else { engine.core().i2p_address.map(Ok) };
    let silent = || Err(Error::Other("the I2P router made no session; check it and its SAM bridge".into()));
    engine.changed.wait(after(patience), ready).unwrap_or_else(silent)
}

fn strs(strings: &[String]) -> Vec<&str> {
    strings.iter().map(String::as_str).collect()
}
