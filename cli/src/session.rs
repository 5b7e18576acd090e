//! From the options to a running client, and from its events to the terminal.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{env, thread};

use indicatif::HumanDuration;
use lanfirst_core::bt;
use lanfirst_host::text::{printable, printable_path};
use lanfirst_host::{BitTorrent, Client, Config, Error, Event, I2p, Invite, Progress, State, Swarm};
use serde_json::json;

use crate::args::{FastCheck, Options, Runtime};
use crate::console::{bytes, console};
use crate::interrupt;

pub const GROUP_VARIABLE: &str = "LANFIRST_GROUP";

/// A running client whose events are being shown.
pub struct Session {
    pub client: Client,
    /// The paths that are withdrawn. It ends when the client has stopped.
    withdrawn: Receiver<PathBuf>,
}

impl Session {
    pub fn start(options: &Options, config: Config, groups: &[Invite]) -> Result<Self, Error> {
        let client = match options.runtime {
            Runtime::Smol => lanfirst_smol::start(config),
            Runtime::Std => lanfirst_std::start(config),
        }?;
        interrupt::register(&client)?;
        groups.iter().try_for_each(|invite| client.join(invite).map(drop))?;

        let (sender, withdrawn) = mpsc::channel();
        let events = client.events();
        let show_all = move || {
            for event in events {
                show(&event);
                if let Event::Withdrawn { path, .. } = event {
                    let _ = sender.send(path);
                }
            }
        };
        thread::Builder::new()
            .spawn(show_all)
            .map_err(|error| Error::Other(format!("cannot start a thread: {error}")))?;
        if let Some(port) = client.status().port.filter(|_| log::log_enabled!(log::Level::Info)) {
            log::info!("node {} accepts links on TCP port {port}", client.id());
        }
        Ok(Self { client, withdrawn })
    }

    /// Serves one thing until stopped, or until it has changed.
    pub fn serve_one(&self) -> Result<(), Error> {
        let gone = |path: PathBuf| format!("{} is no longer served; share it again", printable_path(&path));
        self.withdrawn.recv().map_or(Ok(()), |path| Err(Error::FileSystem(gone(path))))
    }

    pub fn serve_all(&self) {
        self.withdrawn.iter().for_each(drop);
    }

    /// Gives neighbours this long to answer.
    pub fn listen_for(&self, span: Duration) -> Result<(), Error> {
        match self.withdrawn.recv_timeout(span) {
            Err(mpsc::RecvTimeoutError::Disconnected) => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }

    /// Stops the client, and waits until its last events are shown.
    pub fn end(self) {
        self.client.stop();
        self.serve_all();
    }
}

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
        let mut groups: Vec<Invite> = from_environment()?.into_iter().collect();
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
        if from_environment()?.is_some() {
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

fn from_environment() -> Result<Option<Invite>, Error> {
    let text = env::var_os(GROUP_VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
    let bad = |error| Error::BadArgument(format!("cannot use {GROUP_VARIABLE}: {error}; set it to a whole invite"));
    (!text.trim().is_empty()).then(|| text.parse().map_err(bad)).transpose()
}

fn show(event: &Event) {
    let console = console();
    match event {
        Event::Warning(line) => console.warn(line),
        Event::Hashing { hashed, length, .. } => console.progress(*hashed, Some(*length), "reading".into()),
        Event::Progress { progress, .. } => {
            let Progress { length, lan_bytes, origin_bytes, reused_bytes, pending_bytes, .. } = *progress;
            let split = format!("neighbours {}, origin {}", bytes(lan_bytes), bytes(origin_bytes));
            console.progress(lan_bytes + origin_bytes + reused_bytes + pending_bytes, length, split);
        }
        Event::Withdrawn { path, reason, .. } => {
            console.warn(format_args!("withdrew {}: {reason}", printable_path(path)));
            let _ = console.json(&json!({"event": "withdrawn", "path": path.to_string_lossy(), "reason": reason}));
        }
        Event::PossiblyStale { seen, .. } => {
            let age = HumanDuration(seen.elapsed().unwrap_or_default());
            console.warn(format_args!("possibly stale: this is the version that a neighbour saw {age} ago"));
        }
        Event::BadSource { source, .. } => console.warn(format_args!("{source} sent wrong bytes, and is dropped")),
        Event::UsingOrigin { reason, .. } => log::info!("going to the origin: {reason}"),
        Event::InterfaceFound { address, .. } => log::info!("using {address}"),
        Event::InterfaceLost { address, .. } => log::info!("lost {address}"),
        Event::PeerFound { id, address, .. } => log::info!("found {id} at {address}"),
        Event::PeerLost { id, .. } => log::info!("lost {id}"),
        Event::Refused { from, reason, .. } => log::debug!("refused {from}: {reason}"),
        Event::Accepted { from, kind, .. } => log::debug!("accepted {kind:?} from {from}"),
        _ => {}
    }
}
