//! Making sense of what is to be downloaded, before anything is touched.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::SystemTime;

use lanfirst_core::Id;
use lanfirst_core::invite::Link;
use lanfirst_core::node::{Content, Fetch, Wanted};
use lanfirst_core::origin::{self, Digest, Resource};
use lanfirst_core::torrent::{self, Torrent};

use super::part::Choice;
use super::request::Get;
use super::url_origin::UrlOrigin;
use crate::engine::Audience;
use crate::error::{Error, bad_argument};
use crate::host::Host;
use crate::http::{self, Origin, RateLimit};
use crate::reach::{self, MAX_HINTS};
use crate::text::printable;

const MAX_WEB_SEEDS: usize = 8;

/// A download that has been checked.
pub(super) struct Plan {
    pub fetch: Fetch,
    /// The link's one-off group, or nobody.
    pub audience: Audience,
    /// The URL's server, unless it is ruled out.
    pub url: Option<UrlOrigin>,
    /// The URL without whatever may be a secret.
    pub shown_url: Option<String>,
    pub web_seeds: Vec<Origin>,
    /// What the content is called, as far as the source says.
    pub file_name: Option<Vec<u8>>,
    /// The digests that the user has given.
    pub digests: Vec<Digest>,
    pub choice: Choice,
    pub trusts_digest: bool,
    pub keeps: bool,
    pub is_one_of_many: bool,
    pub stays: bool,
}

impl Plan {
    pub(super) fn new(host: &Host, get: &Get) -> Result<Self, Error> {
        let mut plan = Self {
            fetch: Fetch::new(Wanted::InfoHash(Id::default())),
            audience: Audience::Nobody,
            url: None,
            shown_url: None,
            web_seeds: Vec::new(),
            file_name: None,
            digests: get.sha256.map(Digest::sha256).into_iter().chain(get.digests.iter().cloned()).collect(),
            choice: Choice { globs: get.only.clone(), numbers: Vec::new() },
            trusts_digest: get.trust_digest,
            keeps: get.keep,
            is_one_of_many: get.is_one_of_many,
            stays: get.stay,
        };
        if let Some(name) = &get.name {
            plan.read_name(host, get, name)?;
        } else if get.is_url() && !get.only.is_empty() {
            return Err(bad_argument("a URL is one file, so there is no part to choose; leave out --only"));
        } else if get.is_url() {
            plan.read_url(host, get)?;
        } else if get.is_link() {
            plan.read_link(host, get)?;
        } else {
            plan.read_torrent(host, get)?;
        }
        plan.fetch.origin = plan.url.is_some() || !plan.web_seeds.is_empty();
        plan.fetch.web_seeds = plan.web_seeds.len();
        plan.fetch.origin_capped = get.origin_limit.is_some();
        plan.fetch.unix_time = SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs());
        Ok(plan)
    }

    /// The ID of the URL, if the source is one.
    pub(super) fn name(&self) -> Option<Id> {
        match self.fetch.wanted {
            Wanted::Name(name) => Some(name),
            Wanted::Sha256 { name, .. } => name,
            _ => None,
        }
    }

    /// The SHA-256 by which a URL's file is sought.
    pub(super) fn pin(&self) -> Option<[u8; 32]> {
        if let Wanted::Sha256 { digest, .. } = self.fetch.wanted { Some(digest) } else { None }
    }

    /// Whether the user has given a digest that only one file can have.
    pub(super) fn has_exact_digest(&self) -> bool {
        self.digests.iter().any(|digest| digest.key().is_some())
    }

    /// Whether it is known to be private before the origin has been asked.
    pub(super) fn is_private(&self) -> bool {
        self.fetch.private && !self.fetch.share_private
    }

    /// What the cache and the group are asked for, the most exact first. A private URL is never named.
    pub(super) fn keys(&self) -> Vec<Id> {
        let Some(name) = self.name() else { return self.content_id().into_iter().collect() };
        let mut keys: Vec<Id> = self.digests.iter().filter_map(Digest::key).take(3).collect();
        keys.extend((!self.is_private()).then_some(name));
        keys
    }

    /// The content ID, if the source alone gives it.
    pub(super) fn content_id(&self) -> Option<Id> {
        match &self.fetch.wanted {
            Wanted::Torrent(content) => Some(content.id()),
            Wanted::InfoHash(id) => Some(*id),
            _ => self.pin().map(|digest| Id::of_sha256(&digest)),
        }
    }

    fn read_url(&mut self, host: &Host, get: &Get) -> Result<(), Error> {
        if host.config.i2p.is_some() {
            return Err(bad_argument("a URL cannot be fetched through I2P; give a link or a .torrent file"));
        }
        let resource = Resource::parse(&get.source, &get.headers).map_err(http::Error::from)?;
        let resource = if get.has_public_path { resource.with_public_path() } else { resource };
        self.file_name = resource.file_name();
        self.shown_url = Some(origin::redacted(resource.url()));
        self.digests.extend_from_slice(resource.digests());
        self.fetch.wanted = match self.digests.iter().find_map(Digest::as_sha256) {
            Some(digest) => Wanted::Sha256 { digest, name: Some(resource.name()) },
            None => Wanted::Name(resource.name()),
        };
        // The members of a client that keeps to loopback are all on this machine.
        let trades_local = host.network.scope.loopback_only;
        let is_local = resource.is_local() && !trades_local;
        self.fetch.groups.extend(reach::only_group(host, get.group)?);
        self.fetch.private = is_local || resource.has_credential();
        self.fetch.share_private = get.share_private && !is_local;
        if !get.lan_only {
            let origin = Origin::new(host.http.on(&get.route)?, resource, rate_limit(get)?)?;
            self.url = Some(UrlOrigin::new(origin, trades_local, self.fetch.share_private));
            return Ok(());
        }
        let obstacle = match self.fetch.private && !self.fetch.share_private && self.pin().is_none() {
            _ if self.fetch.groups.is_empty() => "there is no group to ask, and the origin is ruled out; join a group",
            true if is_local => "this URL names another file on each machine, so no neighbour has it; give --sha256",
            true => "a URL with a credential is not asked of the group; give --sha256 or --share-private",
            false => return Ok(()),
        };
        Err(Error::NobodyHasIt(obstacle.into()))
    }

    fn read_name(&mut self, host: &Host, get: &Get, name: &str) -> Result<(), Error> {
        if !get.source.is_empty() {
            return Err(bad_argument("give a source or a share's name, and not both"));
        } else if get.swarm.is_some() {
            return Err(bad_argument("a share's name is known only in its group; give a link for BitTorrent or I2P"));
        }
        let (key, group) = reach::share_name(host, name, get.group)?;
        self.fetch.wanted = Wanted::Share(key);
        self.fetch.groups = vec![group];
        Ok(())
    }

    fn read_link(&mut self, host: &Host, get: &Get) -> Result<(), Error> {
        let unfit = |error| bad_argument(format!("cannot use the link: {error}; copy all of it, and quote it"));
        let link = get.source.parse::<Link>().map_err(unfit)?;
        let magnet = &link.magnet;
        self.fetch.wanted = Wanted::InfoHash(magnet.info_hash);
        self.choice.numbers =
            magnet.selection().map_err(|error| bad_argument(format!("cannot use the link: {error}")))?;
        self.audience = link.secret.filter(|_| host.config.i2p.is_none()).map_or(Audience::Nobody, Audience::OneOff);
        self.file_name = magnet.name.clone().map(String::into_bytes);
        self.find_sources(host, get, &magnet.web_seeds, &magnet.trackers, &magnet.peers)?;
        // A web seed has no metadata to give.
        if self.has_peers() {
            Ok(())
        } else if magnet.peers.iter().any(|peer| peer.contains(".i2p")) {
            Err(bad_argument("the link is shared on I2P; turn on I2P (--i2p)"))
        } else if link.is_from_lanfirst {
            Err(Error::NobodyHasIt("the link is for a group that this machine is not in; ask for its invite".into()))
        } else {
            let advice = "quote all of it, join its group, or turn on --bittorrent";
            Err(bad_argument(format!("there is nobody to ask for this magnet link: {advice}")))
        }
    }

    fn read_torrent(&mut self, host: &Host, get: &Get) -> Result<(), Error> {
        // A URL that lacks its scheme, or an invite, ends up here too.
        let may_be_secret = get.source.contains(['?', '@']) || get.source.starts_with("lanfirst-");
        let source = if may_be_secret { "the source".into() } else { printable(&get.source) };
        let mut bytes = Vec::new();
        let read = |file: File| file.take(torrent::MAX_METADATA as u64 + 1).read_to_end(&mut bytes);
        let unreadable = |error| bad_argument(format!("{source}: {error}; give a URL, a link or a .torrent file"));
        File::open(&get.source).and_then(read).map_err(unreadable)?;
        let unfit = |error: torrent::Error| bad_argument(format!("{source}: {error}"));
        let torrent = Torrent::parse(&bytes).map_err(unfit)?;
        self.fetch.wanted = Wanted::Torrent(Content::torrent(torrent.info().raw().to_vec()).map_err(unfit)?);
        self.file_name = Some(torrent.info().name().into());
        let web_seeds: Vec<String> = torrent.web_seeds().take(MAX_HINTS).map(Into::into).collect();
        let trackers: Vec<String> = torrent.trackers().take(MAX_HINTS).map(Into::into).collect();
        self.find_sources(host, get, &web_seeds, &trackers, &[])?;
        if let Some(swarm) = self.fetch.swarm.as_mut().filter(|swarm| !swarm.trackers.is_empty()) {
            let tiers = torrent.tracker_tiers().take(MAX_HINTS);
            swarm.tracker_tiers = tiers.map(|tier| tier.take(MAX_HINTS).map(Into::into).collect()).collect();
            swarm.trackers.clear();
        }
        if torrent.info().is_private() && self.fetch.swarm.is_none() && self.web_seeds.is_empty() {
            Err(bad_argument("a private torrent is never traded in a group; turn on --bittorrent"))
        } else if !self.has_peers() && self.web_seeds.is_empty() {
            Err(bad_argument("there is nobody to ask for this torrent: join its group, or turn on --bittorrent"))
        } else {
            Ok(())
        }
    }

    fn find_sources(
        &mut self,
        host: &Host,
        get: &Get,
        web_seeds: &[String],
        trackers: &[String],
        peers: &[String],
    ) -> Result<(), Error> {
        if self.audience == Audience::Nobody {
            self.fetch.groups = reach::groups(host, get.group)?;
        }
        self.fetch.swarm = reach::swarm(host, get.swarm.as_ref(), trackers, peers)?;
        let limit = rate_limit(get)?;
        for url in web_seeds.iter().take(MAX_WEB_SEEDS).filter(|_| !get.lan_only && host.config.i2p.is_none()) {
            // They get none of the user's headers, since a torrent can name any host.
            let resource = Resource::parse(url, &[]).map_err(http::Error::from);
            match resource.and_then(|resource| Origin::new(host.http.on(&get.route)?, resource, limit.clone())) {
                Ok(origin) => self.web_seeds.push(origin),
                Err(error) => host.events.warn(format_args!("a web seed is left out: {error}")),
            }
        }
        let only_waits = self.fetch.swarm.as_ref().is_some_and(|swarm| {
            swarm.peers.is_empty() && swarm.i2p_peers.is_empty() && swarm.trackers.is_empty() && !swarm.local_discovery
        });
        if only_waits && !self.has_group() && self.web_seeds.is_empty() {
            let ways = if host.config.i2p.is_some() { "--bt-peer" } else { "--bt-peer, --lsd" };
            host.events.warn(format_args!("only waiting for a peer to call; find one with {ways} or --use-trackers"));
        }
        Ok(())
    }

    fn has_group(&self) -> bool {
        self.audience != Audience::Nobody || !self.fetch.groups.is_empty()
    }

    fn has_peers(&self) -> bool {
        self.has_group() || self.fetch.swarm.is_some()
    }
}

fn rate_limit(get: &Get) -> Result<Option<Arc<RateLimit>>, http::Error> {
    get.origin_limit.map(|rate| RateLimit::new(rate).map(Arc::new)).transpose()
}
