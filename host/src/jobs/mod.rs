//! Sharing and getting: from what the user asks for to the node's transfers, and back.

mod download;
mod existing;
mod handle;
mod plan;
mod share;

pub(crate) use self::download::get;
pub use self::handle::{Done, Download, DownloadId};
pub(crate) use self::handle::{Mail, Ticket};
pub use self::plan::Get;
pub(crate) use self::share::share;
pub use self::share::{Share, Shared};

use lanfirst_core::node;

use crate::engine::Engine;
use crate::text::printable;
use crate::{Error, Id, Swarm};

/// A link or a torrent can list any number of peers and trackers, and each may cost a look-up.
const MAX_HINTS: usize = 32;

/// The group that was chosen, or else all the named groups that are joined.
fn groups(engine: &Engine, chosen: Option<Id>) -> Result<Vec<Id>, Error> {
    let core = engine.core();
    match chosen {
        Some(group) if core.groups.contains_key(&group) => Ok(vec![group]),
        Some(_) => Err(Error::BadArgument("that group is not joined".into())),
        None => Ok(core.groups.values().filter(|group| group.name.is_some()).map(|group| group.id).collect()),
    }
}

/// Like [`groups`], for a job that must not guess who is to see its file.
fn only_group(engine: &Engine, chosen: Option<Id>) -> Result<Option<Id>, Error> {
    match groups(engine, chosen)?[..] {
        [] => Ok(None),
        [group] => Ok(Some(group)),
        _ => Err(Error::BadArgument("several groups are joined; choose one".into())),
    }
}

/// How a torrent meets strangers, if it is to. `hints` are the peers that its link names.
fn swarm(
    engine: &Engine,
    asked: Option<&Swarm>,
    trackers: &[String],
    hints: &[String],
) -> Result<Option<node::Swarm>, Error> {
    let (config, mut swarm) = (&engine.config, node::Swarm::default());
    let Some(asked) = asked else { return Ok(None) };
    let i2p_name = |peer: &String| {
        let name = peer.trim().split(':').next().unwrap_or_default().to_ascii_lowercase();
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        (is_plain && name.ends_with(".i2p")).then_some(name)
    };
    let hints = hints.iter().take(MAX_HINTS);
    if config.i2p.is_some() {
        for peer in &asked.peers {
            let bad = || Error::BadArgument(format!("\"{}\" is not on I2P; give a .b32.i2p name", printable(peer)));
            swarm.i2p_peers.push(i2p_name(peer).ok_or_else(bad)?);
        }
        swarm.i2p_peers.extend(hints.filter_map(i2p_name));
    } else if let Some(plain) = &config.bittorrent {
        for peer in &asked.peers {
            if i2p_name(peer).is_some() {
                return Err(Error::BadArgument(format!("\"{}\" can be reached only through I2P", printable(peer))));
            }
            swarm.peers.push(engine.network.resolve(peer, None)?);
        }
        for hint in hints.filter(|hint| i2p_name(hint).is_none()) {
            match engine.network.resolve(hint, None) {
                Ok(address) => swarm.peers.push(address),
                Err(error) => engine.events.warn(format_args!("a peer in the link is left out: {error}")),
            }
        }
        swarm.local_discovery = plain.local_discovery && !engine.network.loopback_only;
    } else {
        return Err(Error::BadArgument("a swarm needs plain BitTorrent or I2P in the client's settings".into()));
    }
    if asked.use_trackers {
        swarm.trackers = trackers.iter().take(MAX_HINTS).cloned().collect();
    }
    Ok(Some(swarm))
}
