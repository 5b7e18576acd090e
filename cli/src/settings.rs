//! From the options to a client's settings and groups.

use std::env;

use lanfirst_core::{bt, node};
use lanfirst_host::text::printable;
use lanfirst_host::{BitTorrent, Config, Error, I2p, Invite, State, Swarm};

use crate::args::{FastCheck, Options, Tls};
use crate::console::console;

const GROUP_VARIABLE: &str = "LANFIRST_GROUP";
pub const NOT_OFFERED: &str =
    "nothing is offering this machine's holdings; run `lanfirst serve`, or `lanfirst service install` once";

impl Options {
    pub fn state(&self) -> Result<State, Error> {
        State::open(self.state_dir.as_deref())
    }

    pub fn config(&self) -> Result<Config, Error> {
        self.check()?;
        let mut config = Config::default();
        config.state_dir.clone_from(&self.state_dir);
        config.interfaces = self.interface.iter().map(|name| name.trim().into()).collect();
        config.port = self.port;
        config.peers.clone_from(&self.peer);
        config.node.tls = match self.tls {
            Tls::Auto => node::Tls::Auto,
            Tls::Always => node::Tls::Always,
            Tls::Never => node::Tls::Never,
        };
        config.node.upload_slots = self.upload_slots.unwrap_or(config.node.upload_slots);
        config.node.fast_check = self.allowed_fast_check.map(|check| match check {
            FastCheck::Off => bt::FastCheck::Off,
            FastCheck::Lenient => bt::FastCheck::Lenient,
            FastCheck::Strict => bt::FastCheck::Strict,
        });
        if self.bittorrent {
            let plain = config.bittorrent.insert(BitTorrent::default());
            (plain.port, plain.local_discovery) = (self.bt_port, self.lsd);
        }
        if self.i2p {
            let i2p = config.i2p.insert(I2p::default());
            i2p.bridge = self.sam.clone().unwrap_or(i2p.bridge.clone());
            i2p.options.clone_from(&self.i2p_option);
        }
        Ok(config)
    }

    pub fn swarm(&self) -> Option<Swarm> {
        let mut swarm = Swarm::default();
        (swarm.peers, swarm.use_trackers) = (self.bt_peer.clone(), self.use_trackers);
        (self.bittorrent || self.i2p).then_some(swarm)
    }

    /// The group that `--group` names, or else the environment's and all the stored ones.
    pub fn groups(&self) -> Result<Vec<Invite>, Error> {
        if self.i2p {
            return Ok(Vec::new());
        }
        let stored = self.state()?.groups();
        stored.problems.iter().for_each(|problem| console().warn(problem));
        let mut groups: Vec<Invite> = group_in_environment()?.into_iter().collect();
        for invite in stored.entries {
            if groups.iter().all(|other| other.secret() != invite.secret()) {
                groups.push(invite);
            }
        }
        match &self.group {
            Some(name) => Ok(vec![find_group(&groups, name)?.clone()]),
            None => Ok(groups),
        }
    }

    /// For a command that must not guess who is to see its file. The environment's group counts as chosen.
    pub fn only_group(&self) -> Result<Vec<Invite>, Error> {
        let mut groups = self.groups()?;
        if group_in_environment()?.is_some() {
            groups.truncate(1);
        } else if self.group.is_none() && groups.len() == 1 && !self.state()?.groups().problems.is_empty() {
            return Err(Error::BadArgument("one of this machine's groups cannot be read; choose with --group".into()));
        }
        if groups.len() > 1 {
            let names = group_names(&groups);
            return Err(Error::BadArgument(format!(
                "this machine is in several groups ({names}); choose one with --group"
            )));
        }
        Ok(groups)
    }

    /// An option that would do nothing is refused, so that nobody believes it is in force.
    fn check(&self) -> Result<(), Error> {
        let has_swarm = self.bittorrent || self.i2p;
        let rules = [
            (self.i2p && self.bittorrent, "--i2p is used alone; leave out --bittorrent"),
            (self.i2p && self.lsd, "--i2p is used alone; leave out --lsd"),
            (self.i2p && !self.peer.is_empty(), "--i2p is used alone; leave out --peer"),
            (self.i2p && self.group.is_some(), "--i2p is used alone; leave out --group"),
            (self.i2p && self.tls == Tls::Always, "--i2p is used alone; leave out --tls"),
            (!self.i2p && self.sam.is_some(), "--sam needs --i2p; add that"),
            (!self.i2p && !self.i2p_option.is_empty(), "--i2p-option needs --i2p; add that"),
            (!self.bittorrent && self.lsd, "--lsd finds plain BitTorrent peers; add --bittorrent"),
            (!self.bittorrent && self.bt_port.is_some(), "--bt-port needs --bittorrent; add that"),
            (!has_swarm && !self.bt_peer.is_empty(), "--bt-peer needs --bittorrent or --i2p; add one"),
            (!has_swarm && self.use_trackers, "--use-trackers needs --bittorrent or --i2p; add one"),
        ];
        rules.iter().find(|(is_broken, _)| *is_broken).map_or(Ok(()), |&(_, line)| Err(Error::BadArgument(line.into())))
    }
}

/// Enough of it for people to see whether two machines have the same secret.
pub fn fingerprint(group: &Invite) -> String {
    group.keys().fingerprint().to_string()[..8].into()
}

pub fn find_group<'a>(groups: &'a [Invite], name: &str) -> Result<&'a Invite, Error> {
    let wanted = name.trim().to_lowercase();
    groups.iter().find(|group| group.name().to_lowercase() == wanted).ok_or_else(|| {
        // An invite is a secret, and errors end up in logs.
        if name.parse::<Invite>().is_ok() {
            return Error::BadArgument(format!("that is an invite; give a group's name, or set {GROUP_VARIABLE}"));
        }
        let known =
            if groups.is_empty() { "join it first".into() } else { format!("it is in {}", group_names(groups)) };
        Error::BadArgument(format!("this machine is in no group named \"{}\"; {known}", printable(name)))
    })
}

fn group_names(groups: &[Invite]) -> String {
    printable(groups.iter().map(Invite::name).collect::<Vec<_>>().join(", "))
}

pub fn group_in_environment() -> Result<Option<Invite>, Error> {
    let text = env::var_os(GROUP_VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
    let bad = |error| Error::BadArgument(format!("cannot use {GROUP_VARIABLE}: {error}; set it to a whole invite"));
    (!text.trim().is_empty()).then(|| text.parse().map_err(bad)).transpose()
}
