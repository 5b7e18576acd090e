//! A running node's parts: putting them together, and stopping them.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_executor::Executor;
use futures_lite::FutureExt;
use lanfirst_core::node::{self, Listener, Node};
use lanfirst_core::{Instant, link};

use crate::accounts::Accounts;
use crate::config::Config;
use crate::engine::{Engine, Inboxes, Reporter};
use crate::error::{Error, bad_argument, cannot};
use crate::event::{Event, Events};
use crate::http::{self, Route};
use crate::library::{Keeper, Library};
use crate::net::{AddressError, Ports, Scope};
use crate::network::Network;
use crate::records::Records;
use crate::runtime::{Alarm, Runtime};
use crate::state::{self, Identity};
use crate::stored::State;
use crate::sync::{Signal, after, lock, random};
use crate::turns::Turns;
use crate::workers::Workers;

/// How long [`Host::stop`] waits for goodbyes to go out and for downloads to put their files away.
const STOP_PATIENCE: Duration = Duration::from_millis(500);
/// Before that, the node takes up to 10 s to tell its trackers.
const NODE_STOP_PATIENCE: Duration = Duration::from_secs(11);
const SAM_PORT: u16 = 7656;

/// What jobs work with. Dropping it stops nothing.
pub(crate) struct Host {
    pub config: Config,
    pub state: State,
    pub records: Arc<Records>,
    pub events: Events,
    pub engine: Arc<Engine>,
    pub network: Arc<Network>,
    pub http: http::Clients,
    pub turns: Turns,
    pub library: Arc<Library>,
    pub keeper: Arc<Keeper>,
    /// Runs the downloads and the upkeep, on one thread that the runtime chooses.
    pub tasks: Arc<Executor<'static>>,
    /// Holds our slot of the state folder. The lock is held while we stop, so that a second stop waits for the first.
    identity: Mutex<Option<Identity>>,
}

impl Host {
    pub(crate) fn start(config: Config, runtime: Arc<dyn Runtime>) -> Result<Arc<Self>, Error> {
        let (state, events) = (State::open(config.state_dir.as_deref())?, Events::default());
        let records = Arc::new(Records::new(state.0.clone(), events.clone()));
        let identity = claim_identity(&records)?;
        let scope = Scope::new(&config)?;
        let is_first = identity.as_ref().is_some_and(|identity| identity.slot == 0);
        let (ports, listeners) = Ports::bind(&config, scope.loopback_only, &events, is_first)?;

        let (workers, neighbour_stirred) = (Workers::new(), Arc::<Signal>::default());
        let http = http::Clients::new(config.node.patience, scope.loopback_only, workers.clone());
        let node = new_node(&config, &ports, &scope, identity.as_ref())?;
        let reporter = Reporter::new(events.clone(), ports.firewall_rule(), neighbour_stirred.clone());
        let (engine, inboxes) = Engine::new(node, config.node.limits.buffer_size(), reporter, workers);
        let library = Arc::new(Library::new(engine.clone(), records.clone(), events.clone()));
        let host = Arc::new(Self {
            network: Arc::new(Network::new(&config, ports, scope, engine.clone(), runtime.clone(), events.clone())),
            keeper: Arc::new(Keeper::new(
                library.clone(),
                engine.clone(),
                Accounts::new(engine.clone(), records.clone(), state.clone()).into(),
                state.clone(),
                events.clone(),
                neighbour_stirred,
            )),
            http,
            turns: Turns::new(config.parallel, records.clone(), engine.workers.clone()),
            tasks: Arc::default(),
            identity: Mutex::new(identity),
            config,
            state,
            records,
            events,
            engine,
            library,
        });
        host.run(&*runtime, listeners, inboxes).inspect_err(|_| host.stop())?;
        Ok(host)
    }

    /// Runs `task` until it ends or the client stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let lifecycle = self.engine.lifecycle.clone();
        self.tasks.spawn(async move { lifecycle.stopping().or(task).await }).detach();
    }

    pub(crate) fn stop(&self) {
        let (mut identity, lifecycle) = (lock(&self.identity), &self.engine.lifecycle);
        if !lifecycle.begin_stop() {
            return;
        }
        // First, while the runtime still runs: it ends once the node has stopped.
        self.network.close();
        self.engine.with(|node, now| node.stop(now));
        lifecycle.wait(after(NODE_STOP_PATIENCE), || lifecycle.has_node_stopped().then_some(()));
        lifecycle.wait(after(STOP_PATIENCE), || lifecycle.has_ended().then_some(()));

        self.keeper.close();
        self.library.close();
        self.engine.close();
        self.engine.workers.close();
        self.events.push(Event::Stopped);
        *identity = None;
    }

    fn run(
        &self,
        runtime: &dyn Runtime,
        listeners: Vec<(Listener, TcpListener)>,
        inboxes: Inboxes,
    ) -> Result<(), Error> {
        let (tasks, lifecycle) = (self.tasks.clone(), self.engine.lifecycle.clone());
        let obeying = self.network.clone().obey(inboxes.commands, self.http.on(&Route::default())?, tasks.clone());
        let jobs = async move {
            tasks.run(lifecycle.ended().or(obeying)).await;
            // Tasks that were cancelled let go of what they hold when they are next run.
            while tasks.try_tick() {}
        };
        let started = runtime.keep_time(Alarm(self.engine.clone())).and_then(|()| runtime.run_jobs(Box::pin(jobs)));
        started.map_err(cannot("start the runtime"))?;

        self.spawn(self.keeper.clone().keep(inboxes.withdrawals, inboxes.look_ups, inboxes.askers));
        if self.network.open(listeners)? {
            self.spawn(self.network.clone().follow_interfaces());
        }
        for peer in &self.config.peers {
            match self.network.scope.resolve(peer, Some(*self.network.ports.announce.start())) {
                Ok(address) => self.engine.with(|node, now| node.add_peer(now, address)),
                Err(error @ AddressError::Unknown(_)) => {
                    self.events.warn(format_args!("{error}; it is tried again later"));
                    self.spawn(self.network.clone().await_peer(peer.clone()));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// `None` if the state folder cannot keep an identity, so that this run needs one of its own.
fn claim_identity(records: &Records) -> Result<Option<Identity>, Error> {
    match records.state.identities.claim() {
        Ok(identity) => Ok(Some(identity)),
        Err(state::Error::NoLocks) => Ok(None),
        Err(error @ state::Error::Io { .. }) => {
            records.write(|_| Err::<(), _>(error));
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}

fn new_node(config: &Config, ports: &Ports, scope: &Scope, identity: Option<&Identity>) -> Result<Node, Error> {
    let mut settings = config.node.clone();
    settings.port = ports.link.unwrap_or(settings.port);
    settings.bittorrent_port = ports.bittorrent;
    settings.look_ups = true;
    settings.pads_with_zeros = true;
    settings.resolves_names = !scope.loopback_only;
    settings.chooses_family = !scope.loopback_only;
    settings.i2p = None;
    if let Some(i2p) = &config.i2p {
        settings
            .i2p
            .insert(node::I2p::new(scope.resolve(&i2p.bridge, Some(SAM_PORT))?))
            .options
            .clone_from(&i2p.options);
    }
    #[cfg(feature = "ring")]
    {
        settings.aes = settings.aes.or_else(crate::cipher::hardware_aes);
    }
    if !cfg!(feature = "http") && std::mem::replace(&mut settings.tls, node::Tls::Never) == node::Tls::Always {
        return Err(bad_argument("this build has no TLS; build it with the `http` feature"));
    }
    let fresh = || random().map_err(cannot("get randomness"));
    let key = identity.map_or_else(fresh, |identity| Ok(identity.secret_key))?;
    Ok(Node::new(Instant::ZERO, link::Identity::new(key), settings, fresh()?))
}
