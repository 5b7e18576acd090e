//! How a client is set up.

use std::path::PathBuf;

use lanfirst_core::node;

use crate::disk::Staging;

/// How a [`Client`](crate::Client) is set up. Start from `default()` or [`Config::loopback`], and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The state folder. By default it is the user's usual one.
    pub state_dir: Option<PathBuf>,
    /// The names of the interfaces to use; by default, all that suit.
    ///
    /// `lo` alone keeps everything on 127.0.0.1: there is no multicast, and any other origin,
    /// tracker or peer is refused before its name is looked up.
    pub interfaces: Vec<String>,
    /// The TCP port for links, or zero for any. By default it is the first free one from 17500.
    pub port: Option<u16>,
    /// Members to dial without discovery, each as `HOST` or `HOST:PORT`. A name that does not resolve is tried again.
    pub peers: Vec<String>,
    /// Whether to open the sockets by which members find us. A client in no group needs none.
    pub listen: bool,
    /// Speak plain BitTorrent too, for the jobs that have a [`Swarm`].
    pub bittorrent: Option<BitTorrent>,
    /// Use I2P alone: no socket is opened but the bridge's, and only jobs with a [`Swarm`] work.
    pub i2p: Option<I2p>,
    /// How many bytes a download must leave free on its file system.
    pub keep_free: u64,
    /// How many URLs are fetched at once. Further downloads wait their turn.
    pub parallel: usize,
    /// The protocol's own settings. Its ports, cipher and bridge are filled in at the start.
    /// A `patience` above 15 s holds for origins too. Here `tls` is `Auto` by default.
    pub node: node::Config,
}

/// Plain, unencrypted BitTorrent.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BitTorrent {
    /// The TCP port, or zero for any. By default it is the first free one from 6881.
    pub port: Option<u16>,
    /// Find peers by BEP 14, which shows info hashes to the whole LAN.
    pub local_discovery: bool,
}

/// BitTorrent through an I2P router.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct I2p {
    /// The router's SAM bridge, as `HOST` or `HOST:PORT`.
    pub bridge: String,
    /// Options for the session, such as `inbound.length`.
    pub options: Vec<(String, String)>,
}

/// Opens one job's torrent to peers outside any group, by [`Config::bittorrent`] or [`Config::i2p`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Swarm {
    /// Peers to dial, besides those in the link: `HOST:PORT`, or on I2P a `.b32.i2p` name.
    pub peers: Vec<String>,
    /// Announce to the torrent's HTTP trackers.
    pub use_trackers: bool,
}

impl Config {
    /// A client that stays on 127.0.0.1, on any free port. It meets others through [`Config::peers`].
    pub fn loopback(state_dir: impl Into<PathBuf>) -> Self {
        Self { state_dir: Some(state_dir.into()), interfaces: vec!["lo".into()], port: Some(0), ..Self::default() }
    }
}

impl Default for Config {
    fn default() -> Self {
        let mut node = node::Config::default();
        node.tls = node::Tls::Auto;
        Self {
            state_dir: None,
            interfaces: Vec::new(),
            port: None,
            peers: Vec::new(),
            listen: true,
            bittorrent: None,
            i2p: None,
            keep_free: Staging::DEFAULT_KEEP_FREE,
            parallel: 64,
            node,
        }
    }
}

impl Default for I2p {
    fn default() -> Self {
        Self { bridge: "127.0.0.1".into(), options: Vec::new() }
    }
}
