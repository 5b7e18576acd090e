//! The handle through which jobs are run.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::thread;

use lanfirst_core::Id;
use lanfirst_core::invite::Invite;
use lanfirst_core::node::Counters;

use crate::download::{self, Download, Get, Reader};
use crate::engine::{Engine, Group};
use crate::error::{Error, bad_argument, cannot};
use crate::event::{Events, Message};
use crate::host::Host;
use crate::http::Route;
use crate::net::InterfaceStatus;
use crate::outbound::Outbound;
use crate::share::{self, Share, Shared};
use crate::stored::State;

const HANDLER_BACKLOG: usize = 256;

/// A running node. Clones are handles to the same one, which stops when the last is dropped.
///
/// It runs on threads of its own, and so works alike from blocking code and from any executor.
/// The methods that may take long say so; call those where blocking is allowed.
#[derive(Clone)]
pub struct Client(Arc<Running>);

struct Running(Arc<Host>);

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
    /// Whether the link to it is inside TLS; or without one, whether the next would be.
    pub tls: bool,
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
    pub(crate) fn new(host: Arc<Host>) -> Self {
        Self(Arc::new(Running(host)))
    }

    /// The node's ID.
    pub fn id(&self) -> Id {
        self.engine().read(|node| node.id())
    }

    /// The state folder.
    pub fn state(&self) -> &State {
        &self.host().state
    }

    /// Joins a group for this run, and gives its [`Group::id`]. [`State::add_group`] stores one.
    pub fn join(&self, invite: &Invite) -> Result<Id, Error> {
        Ok(self.engine().join(invite)?)
    }

    /// Leaves a group, which cancels its downloads and ends its shares.
    pub fn leave(&self, group: Id) {
        self.host().library.leave(group);
    }

    /// The groups that are joined.
    pub fn groups(&self) -> Vec<Group> {
        self.engine().groups()
    }

    /// Serves a file or a folder where it lies. Blocks while it is hashed, for a moment while it is
    /// compared with its origins, and on I2P until the session is up.
    pub fn share(&self, share: Share) -> Result<Shared, Error> {
        share::start(self.host(), share)
    }

    /// Stops serving what was shared, and takes it off the list of holdings.
    pub fn unshare(&self, shared: &Shared) {
        self.host().library.retire(shared.transfer);
    }

    /// Starts a download. Only what is wrong with the request itself fails here.
    pub fn get(&self, get: Get) -> Result<Download, Error> {
        download::start(self.host(), get)
    }

    /// Starts a download of one file that is read as it arrives, and has no target. It ignores [`Get::output`].
    pub fn open(&self, get: Get) -> Result<Reader, Error> {
        download::open(self.host(), get)
    }

    /// Fetches the list of files of a link or of a share's name, as a `.torrent` file. Blocks until a peer has sent it.
    pub fn inspect(&self, get: &Get) -> Result<Vec<u8>, Error> {
        download::torrent(self.host(), get)
    }

    /// Joins all the stored groups and serves all the holdings, following what other processes add
    /// and remove. Blocks while they are first checked, and gives the number of paths served.
    pub fn serve(&self) -> Result<usize, Error> {
        self.start_serving(true)
    }

    /// Like [`Client::serve`], for only the groups that are joined. One that leaves the state folder is left.
    pub fn serve_joined(&self) -> Result<usize, Error> {
        self.start_serving(false)
    }

    /// For the proxy alone.
    #[doc(hidden)]
    pub fn outbound(&self, route: &Route) -> Result<Outbound, Error> {
        Ok(Outbound::new(&self.host().http, route)?)
    }

    /// Announces again and looks round for members.
    pub fn seek(&self) {
        self.engine().with(|node, now| node.seek(now));
    }

    /// The members that are known now, in the order of their IDs.
    pub fn peers(&self) -> Vec<Peer> {
        let mut peers = BTreeMap::new();
        for group in self.groups() {
            for contact in self.engine().read(|node| node.contacts(group.id).collect::<Vec<_>>()) {
                let tls = self.engine().read(|node| node.uses_tls(contact));
                let peer = Peer { id: contact.id, address: contact.address, groups: Vec::new(), tls };
                peers.entry(contact.id).or_insert(peer).groups.push(group.clone());
            }
        }
        peers.into_values().collect()
    }

    /// Ports, interfaces and counters.
    pub fn status(&self) -> Status {
        let network = &self.host().network;
        Status {
            port: network.ports.link,
            bittorrent_port: network.ports.bittorrent,
            interfaces: network.interfaces(),
            counters: self.engine().read(|node| node.counters().clone()),
            seems_firewalled: self.engine().reporter(|reporter| reporter.seems_firewalled()),
            firewall_rule: network.ports.firewall_rule(),
        }
    }

    /// The events since the start.
    pub fn events(&self) -> Events {
        self.host().events.clone()
    }

    /// Sends a member one of the embedder's own messages, of a `kind` from 0 to 127. It is
    /// encrypted and comes in order, but is lost if the member cannot be reached.
    pub fn send_message(&self, peer: Id, group: Id, kind: u8, payload: &[u8]) -> Result<(), Error> {
        self.engine().with(|node, now| node.send_message(now, peer, group, kind, payload)).map_err(Error::from)
    }

    /// Asks a member who it is and what it has saved. [`Event::Card`](crate::Event::Card) follows, unless it does not say.
    pub fn ask_for_card(&self, peer: Id, group: Id) -> Result<(), Error> {
        self.engine().with(|node, now| node.ask_for_card(now, peer, group)).map_err(Error::from)
    }

    /// Sets the handler for messages of one kind. It runs on a thread of its own, after the
    /// built-in checks. While it is 256 messages behind, further ones are dropped.
    ///
    /// It is lent the client, since a clone inside it would keep the client from ever stopping.
    pub fn on_message(&self, kind: u8, mut handler: impl FnMut(&Self, Message) + Send + 'static) -> Result<(), Error> {
        let (running, (sender, messages)) = (Arc::downgrade(&self.0), mpsc::sync_channel(HANDLER_BACKLOG));
        let handle = move |message| {
            if let Some(running) = running.upgrade() {
                handler(&Self(running), message);
            }
        };
        let thread = thread::Builder::new().name("lanfirst-handler".into());
        thread.spawn(move || messages.into_iter().for_each(handle)).map_err(cannot("start a thread"))?;
        self.engine().reporter(|reporter| reporter.set_handler(kind, sender));
        Ok(())
    }

    /// Cancels the downloads, says goodbye and closes the sockets. Blocks for half a second at most.
    pub fn stop(&self) {
        self.host().stop();
    }

    fn start_serving(&self, joins_groups: bool) -> Result<usize, Error> {
        if self.host().config.i2p.is_some() {
            return Err(bad_argument("on I2P there are no groups to serve; share one path instead"));
        } else if self.engine().lifecycle.is_stopping() {
            return Err(Error::Cancelled);
        }
        Ok(self.host().keeper.serve(joins_groups))
    }

    fn host(&self) -> &Arc<Host> {
        &self.0.0
    }

    fn engine(&self) -> &Arc<Engine> {
        &self.host().engine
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
