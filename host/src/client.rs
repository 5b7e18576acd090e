//! The handle through which jobs are run.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use lanfirst_core::node::Counters;

use crate::engine::Engine;
use crate::error::OrOutcome;
use crate::{Download, Error, Events, Get, Id, InterfaceStatus, Invite, Message, Share, Shared, State, jobs, net};

/// A running node. Clones are handles to the same one, which stops when the last is dropped.
///
/// It runs on threads of its own, and so works alike from blocking code and from any executor.
/// The methods that may take long say so; call those where blocking is allowed.
#[derive(Clone)]
pub struct Client(Arc<Running>);

struct Running(Arc<Engine>);

/// A group that a client has joined.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// A fingerprint of its secret, which stands for it in calls and events.
    pub id: Id,
    /// Its name. A one-off group has none.
    pub name: Option<String>,
}

/// A member that a client knows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    /// Its node ID.
    pub id: Id,
    /// Where it accepts links.
    pub address: SocketAddr,
    /// The groups that it shares with us.
    pub groups: Vec<Group>,
}

/// What a client is doing on the network.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The TCP port for links, if it listens.
    pub port: Option<u16>,
    /// The TCP port for plain BitTorrent, if it listens.
    pub bittorrent_port: Option<u16>,
    /// The interfaces, in use or skipped.
    pub interfaces: Vec<InterfaceStatus>,
    /// What was announced, dialled, accepted and refused.
    pub counters: Counters,
    /// Whether a member has failed to dial us.
    pub seems_firewalled: bool,
    /// What a firewall on this system must let in.
    pub firewall_rule: String,
}

impl Client {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        Self(Arc::new(Running(engine)))
    }

    /// The node's ID.
    pub fn id(&self) -> Id {
        self.engine().core().node.id()
    }

    /// The state folder.
    pub fn state(&self) -> &State {
        &self.engine().state
    }

    /// Joins a group for this run, and gives its [`Group::id`]. [`State::add_group`] stores one.
    pub fn join(&self, invite: &Invite) -> Result<Id, Error> {
        self.engine().join(invite)
    }

    /// Leaves a group, which cancels its downloads and ends its shares.
    pub fn leave(&self, group: Id) {
        self.engine().leave(group);
    }

    /// The groups that are joined.
    pub fn groups(&self) -> Vec<Group> {
        self.engine().core().groups.values().cloned().collect()
    }

    /// Serves a file or a folder where it lies. Blocks while it is hashed, and on I2P until the
    /// session is up.
    pub fn share(&self, share: Share) -> Result<Shared, Error> {
        jobs::share(self.engine(), share)
    }

    /// Stops serving what was shared, and takes it off the list of holdings.
    pub fn unshare(&self, shared: &Shared) {
        self.engine().retire(shared.transfer);
    }

    /// Starts a download. Only what is wrong with the request itself fails here.
    pub fn get(&self, get: Get) -> Result<Download, Error> {
        jobs::get(self.engine(), get)
    }

    /// Joins all the stored groups and serves all the holdings, following what other processes add
    /// and remove. Blocks while they are first checked, and gives the number of paths served.
    pub fn serve(&self) -> Result<usize, Error> {
        self.engine().serve(true)
    }

    /// Like [`Client::serve`], for only the groups that are joined. One that leaves the state folder is left.
    pub fn serve_joined(&self) -> Result<usize, Error> {
        self.engine().serve(false)
    }

    /// Announces again and looks round for members.
    pub fn seek(&self) {
        self.engine().with(|core, now| core.node.seek(now));
    }

    /// The members that are known now, in the order of their IDs.
    pub fn peers(&self) -> Vec<Peer> {
        let core = self.engine().core();
        let mut peers = BTreeMap::new();
        for group in core.groups.values() {
            for contact in core.node.contacts(group.id) {
                let peer = Peer { id: contact.id, address: contact.address, groups: Vec::new() };
                peers.entry(contact.id).or_insert(peer).groups.push(group.clone());
            }
        }
        peers.into_values().collect()
    }

    /// Ports, interfaces and counters.
    pub fn status(&self) -> Status {
        let network = &self.engine().network;
        let interfaces = network.interfaces();
        let core = self.engine().core();
        Status {
            port: network.port,
            bittorrent_port: network.bittorrent_port,
            interfaces,
            counters: core.node.counters().clone(),
            seems_firewalled: core.seems_firewalled,
            firewall_rule: net::firewall_rule(network),
        }
    }

    /// The events since the start.
    pub fn events(&self) -> Events {
        self.engine().events.clone()
    }

    /// Sends a member one of the embedder's own messages, of a `kind` from 0 to 127. It is
    /// encrypted and comes in order, but is lost if the member cannot be reached.
    pub fn send_message(&self, peer: Id, group: Id, kind: u8, payload: &[u8]) -> Result<(), Error> {
        self.engine().with(|core, now| core.node.send_message(now, peer, group, kind, payload)).or_outcome()
    }

    /// Sets the handler for messages of one kind. It runs on a thread of its own, after the
    /// built-in checks. While it is 256 messages behind, further ones are dropped.
    ///
    /// It is lent the client, since a clone inside it would keep the client from ever stopping.
    pub fn on_message(&self, kind: u8, mut handler: impl FnMut(&Self, Message) + Send + 'static) -> Result<(), Error> {
        let running = Arc::downgrade(&self.0);
        self.engine().on_message(kind, move |message| {
            if let Some(running) = running.upgrade() {
                handler(&Self(running), message);
            }
        })
    }

    /// Cancels the downloads, says goodbye and closes the sockets. Blocks for half a second at most.
    pub fn stop(&self) {
        self.engine().stop();
    }

    fn engine(&self) -> &Arc<Engine> {
        &self.0.0
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.id()).finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.stop();
    }
}
