//! Making sense of what is to be downloaded, before anything is touched.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanfirst_core::invite::Link;
use lanfirst_core::node::{Content, Fetch, Wanted};
use lanfirst_core::torrent::{self, Torrent};

use crate::engine::{Engine, Remote};
use crate::error::OrOutcome;
use crate::text::printable;
use crate::{Error, Id, Swarm, disk};

/// What to download. Start from [`Get::new`] and set fields.
#[derive(Clone)]
#[non_exhaustive]
pub struct Get {
    /// An HTTP or HTTPS URL, a link or other magnet URI, or the path of a `.torrent` file.
    pub source: String,
    /// The resulting file or folder itself. By default it has its own name, in the current folder.
    pub output: Option<PathBuf>,
    /// The group to ask. By default a URL takes the only one that is joined, and a torrent all.
    pub group: Option<Id>,
    /// The file's SHA-256. It is checked, and finds the file under any URL.
    pub sha256: Option<[u8; 32]>,
    /// Headers for the URL's own host, and for no other.
    pub headers: Vec<(String, String)>,
    /// Trade the file in the group even if it took credentials, or its origin calls it private.
    pub share_private: bool,
    /// Make no request to an origin.
    pub lan_only: bool,
    /// The most bytes a second to take from the origin.
    pub origin_limit: Option<u64>,
    /// Replace the target if it exists.
    pub force: bool,
    /// Go on serving the result until the client stops.
    pub stay: bool,
    /// Trade a torrent with peers outside the group too.
    pub swarm: Option<Swarm>,
}

/// A download that has been checked.
pub(super) struct Plan {
    pub fetch: Fetch,
    pub remote: Option<Arc<Remote>>,
    /// The secret of the link's one-off group.
    pub one_off: Option<[u8; 32]>,
    /// `None` until a magnet's metadata gives its name.
    pub target: Option<PathBuf>,
    /// The name that a magnet says it has.
    pub likely_target: Option<PathBuf>,
    /// The current folder at the start.
    pub folder: PathBuf,
    pub get: Get,
}

impl Get {
    /// Gets `source` with the defaults.
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            output: None,
            group: None,
            sha256: None,
            headers: Vec::new(),
            share_private: false,
            lan_only: false,
            origin_limit: None,
            force: false,
            stay: false,
            swarm: None,
        }
    }

    /// Sets [`output`](Self::output).
    pub fn to(self, output: impl Into<PathBuf>) -> Self {
        Self { output: Some(output.into()), ..self }
    }

    /// Whether the source is a URL rather than a link or a `.torrent` file.
    pub fn is_url(&self) -> bool {
        self.scheme().is_some_and(|scheme| scheme != "magnet") && self.source.contains("://")
    }

    /// Whether the source is a link that carries the secret of a one-off group.
    pub fn is_one_off(&self) -> bool {
        self.source.parse::<Link>().is_ok_and(|link| link.secret.is_some())
    }

    fn scheme(&self) -> Option<String> {
        let text = self.source.trim_start_matches(|c: char| c.is_whitespace() || "\"'`<‘“".contains(c));
        let (scheme, _) = text.split_once(':')?;
        (scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphabetic())).then(|| scheme.to_ascii_lowercase())
    }
}

/// Leaves out the source and the headers, which may hold secrets.
impl std::fmt::Debug for Get {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Get").field("output", &self.output).finish_non_exhaustive()
    }
}

impl Plan {
    pub(super) fn new(engine: &Engine, get: Get) -> Result<Self, Error> {
        let target = get.output.as_deref().map(disk::resolve_target).transpose().or_outcome()?;
        let folder = match &target {
            Some(_) => PathBuf::new(),
            None => Path::new(".").canonicalize().map_err(|error| bad(format!("no current folder: {error}")))?,
        };
        let fetch = Fetch::new(Wanted::InfoHash(Id::default()));
        let mut plan = Self { fetch, remote: None, one_off: None, target, likely_target: None, folder, get };
        if plan.get.is_url() {
            plan.read_url(engine)?;
        } else if plan.get.scheme().as_deref() == Some("magnet") {
            plan.read_link(engine)?;
        } else {
            plan.read_torrent(engine)?;
        }
        plan.fetch.origin = plan.remote.is_some();
        plan.fetch.origin_capped = plan.get.origin_limit.is_some();
        plan.fetch.share_private = plan.get.share_private;
        Ok(plan)
    }

    /// Where content of this name goes by default.
    pub(super) fn named(&self, name: &[u8]) -> Result<PathBuf, Error> {
        Ok(self.folder.join(disk::file_name(name).or_outcome()?))
    }

    fn read_url(&mut self, engine: &Engine) -> Result<(), Error> {
        if engine.config.i2p.is_some() {
            return Err(bad("a URL cannot be fetched through I2P; give a link or a .torrent file"));
        }
        let remote = Remote::of_url(engine, &self.get)?;
        self.fetch.groups.extend(super::only_group(engine, self.get.group)?);
        if self.get.lan_only && self.fetch.groups.is_empty() {
            return Err(Error::NobodyHasIt(
                "there is no group to ask, and the origin is ruled out; join a group".into(),
            ));
        }
        if self.target.is_none() {
            let name = remote.file_name().ok_or_else(|| bad("the URL does not end in a file name; name the output"))?;
            self.target = Some(self.named(&name)?);
        }
        let name = Id::of_name(remote.name().as_bytes());
        self.fetch.private = remote.has_credentials();
        self.fetch.wanted = match self.get.sha256 {
            Some(digest) => Wanted::Sha256 { digest, name: Some(name) },
            None => Wanted::Name(name),
        };
        self.remote = (!self.get.lan_only).then(|| Arc::new(remote));
        Ok(())
    }

    fn read_link(&mut self, engine: &Engine) -> Result<(), Error> {
        let link = self.get.source.parse::<Link>();
        let link = link.map_err(|error| bad(format!("cannot use the link: {error}; copy all of it, and quote it")))?;
        let magnet = &link.magnet;
        self.fetch.wanted = Wanted::InfoHash(magnet.info_hash);
        self.one_off = link.secret.filter(|_| engine.config.i2p.is_none());
        self.likely_target = magnet.name.as_ref().and_then(|name| self.named(name.as_bytes()).ok());
        self.find_sources(engine, &magnet.web_seeds, &magnet.trackers, &magnet.peers)?;
        // A web seed has no metadata to give.
        if self.has_peers() {
            Ok(())
        } else if magnet.peers.iter().any(|peer| peer.contains(".i2p")) {
            Err(bad("the link is shared on I2P; turn on I2P (--i2p)"))
        } else if link.is_from_lanfirst {
            Err(Error::NobodyHasIt("the link is for a group that this machine is not in; ask for its invite".into()))
        } else {
            Err(bad(
                "there is nobody to ask for this magnet link: quote all of it, join its group, or turn on --bittorrent",
            ))
        }
    }

    fn read_torrent(&mut self, engine: &Engine) -> Result<(), Error> {
        // A URL that lacks its scheme, or an invite, ends up here too.
        let may_be_secret = self.get.source.contains(['?', '@']) || self.get.source.starts_with("lanfirst-");
        let source = if may_be_secret { "the source".into() } else { printable(&self.get.source) };
        let mut bytes = Vec::new();
        let read = File::open(&self.get.source)
            .and_then(|file| file.take(torrent::MAX_METADATA as u64 + 1).read_to_end(&mut bytes));
        read.map_err(|error| bad(format!("{source}: {error}; give a URL, a link or a .torrent file")))?;
        let unfit = |error: torrent::Error| bad(format!("{source}: {error}"));
        let torrent = Torrent::parse(&bytes).map_err(unfit)?;
        self.fetch.wanted = Wanted::Torrent(Content::torrent(torrent.info().raw().to_vec()).map_err(unfit)?);
        if self.target.is_none() {
            self.target = Some(self.named(torrent.info().name())?);
        }
        let web_seeds: Vec<String> = torrent.web_seeds().take(super::MAX_HINTS).map(Into::into).collect();
        let trackers: Vec<String> = torrent.trackers().take(super::MAX_HINTS).map(Into::into).collect();
        self.find_sources(engine, &web_seeds, &trackers, &[])?;
        if !self.has_peers() && self.remote.is_none() {
            return Err(bad("there is nobody to ask for this torrent: join its group, or turn on --bittorrent"));
        }
        Ok(())
    }

    fn find_sources(
        &mut self,
        engine: &Engine,
        web_seeds: &[String],
        trackers: &[String],
        peers: &[String],
    ) -> Result<(), Error> {
        if self.one_off.is_none() {
            self.fetch.groups = super::groups(engine, self.get.group)?;
        }
        self.fetch.swarm = super::swarm(engine, self.get.swarm.as_ref(), trackers, peers)?;
        if !self.get.lan_only && engine.config.i2p.is_none() {
            self.remote = Remote::of_web_seeds(engine, &self.get, web_seeds)?.map(Arc::new);
        }
        let only_waits = self.fetch.swarm.as_ref().is_some_and(|swarm| {
            swarm.peers.is_empty() && swarm.i2p_peers.is_empty() && swarm.trackers.is_empty() && !swarm.local_discovery
        });
        if only_waits && self.one_off.is_none() && self.fetch.groups.is_empty() && self.remote.is_none() {
            let ways = if engine.config.i2p.is_some() { "--bt-peer" } else { "--bt-peer, --lsd" };
            engine.events.warn(format_args!("only waiting for a peer to call; find one with {ways} or --use-trackers"));
        }
        Ok(())
    }

    fn has_peers(&self) -> bool {
        self.one_off.is_some() || !self.fetch.groups.is_empty() || self.fetch.swarm.is_some()
    }
}

fn bad(line: impl Into<String>) -> Error {
    Error::BadArgument(line.into())
}
