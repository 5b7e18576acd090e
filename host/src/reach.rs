//! Whom a share or a download deals with: its groups, and its swarm.

use lanfirst_core::{Id, i2p, node};

use crate::config::Swarm;
use crate::error::{Error, bad_argument};
use crate::host::Host;
use crate::text::printable;

/// A link or a torrent can list any number of peers and trackers, and each may cost a look-up.
pub(crate) const MAX_HINTS: usize = 32;

/// The group that was chosen, or else all the named groups that are joined.
pub(crate) fn groups(host: &Host, chosen: Option<Id>) -> Result<Vec<Id>, Error> {
    let joined = host.engine.groups();
    match chosen {
        Some(group) if joined.iter().any(|joined| joined.id == group) => Ok(vec![group]),
        Some(_) => Err(bad_argument("that group is not joined")),
        None => Ok(joined.iter().filter(|group| group.name.is_some()).map(|group| group.id).collect()),
    }
}

/// Like [`groups`], for a job that must not guess who is to see its file.
pub(crate) fn only_group(host: &Host, chosen: Option<Id>) -> Result<Option<Id>, Error> {
    match groups(host, chosen)?[..] {
        [] => Ok(None),
        [group] => Ok(Some(group)),
        _ => Err(bad_argument("several groups are joined; choose one")),
    }
}

/// The key of a share's name, and the group in which it counts.
pub(crate) fn share_name(host: &Host, name: &str, chosen: Option<Id>) -> Result<(Id, Id), Error> {
    match only_group(host, chosen)?.filter(|_| host.config.i2p.is_none()) {
        _ if name.trim().is_empty() => Err(bad_argument("the share's name is empty")),
        Some(group) => Ok((Id::of_share_name(name), group)),
        None => Err(bad_argument("a share has a name only in a group; make or join one first")),
    }
}

/// How a torrent meets strangers, if it is to. `hints` are the peers that its link names.
pub(crate) fn swarm(
    host: &Host,
    asked: Option<&Swarm>,
    trackers: &[String],
    hints: &[String],
) -> Result<Option<node::Swarm>, Error> {
    let Some(asked) = asked else { return Ok(None) };
    let (mut swarm, scope, hints) = (node::Swarm::default(), &host.network.scope, hints.iter().take(MAX_HINTS));
    if host.config.i2p.is_some() {
        for peer in &asked.peers {
            let bad = || bad_argument(format!("\"{}\" is not on I2P; give a .b32.i2p name", printable(peer)));
            swarm.i2p_peers.push(i2p_name(peer).ok_or_else(bad)?);
        }
        swarm.i2p_peers.extend(hints.filter_map(|hint| i2p_name(hint)));
    } else if let Some(plain) = &host.config.bittorrent {
        for peer in &asked.peers {
            if i2p_name(peer).is_some() {
                return Err(bad_argument(format!("\"{}\" can be reached only through I2P", printable(peer))));
            }
            swarm.peers.push(scope.resolve(peer, None)?);
        }
        for hint in hints.filter(|hint| i2p_name(hint).is_none()) {
            match scope.resolve(hint, None) {
                Ok(address) => swarm.peers.push(address),
                Err(error) => host.events.warn(format_args!("a peer in the link is left out: {error}")),
            }
        }
        swarm.local_discovery = plain.local_discovery && !scope.loopback_only;
    } else {
        return Err(bad_argument("a swarm needs plain BitTorrent or I2P in the client's settings"));
    }
    if asked.use_trackers {
        swarm.trackers = trackers.iter().take(MAX_HINTS).cloned().collect();
    }
    Ok(Some(swarm))
}

fn i2p_name(peer: &str) -> Option<String> {
    let name = peer.trim().split(':').next().unwrap_or_default();
    if let Ok(destination) = i2p::public_part(name) {
        return Some(destination);
    }
    let name = name.to_ascii_lowercase();
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    (is_plain && name.ends_with(".i2p")).then_some(name)
}
