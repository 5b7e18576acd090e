//! Handing sockets to the runtime, following the interfaces, and carrying out the node's commands.

use std::net::{TcpListener, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_channel::Receiver;
use async_executor::Executor;
use async_io::Timer;
use futures_lite::{FutureExt, future};
use lanfirst_core::node::{Family, Job, Listener};
use lanfirst_core::origin::Resource;
use netwatcher::async_adapter::AsyncIo;

use super::multicast::Multicast;
use crate::config::Config;
use crate::engine::{Command, Engine};
use crate::error::{Error, cannot};
use crate::event::Events;
use crate::http::{self, Origin};
use crate::net::{InterfaceStatus, Ports, Scope};
use crate::runtime::{Acceptor, Dial, Running, Runtime};
use crate::sync::lock;

/// Notifications get lost, and none comes when only the carrier changes.
const SLOW_POLL: Duration = Duration::from_secs(10);
/// The poll while no interface is of use, and just after a change, which a carrier may follow.
const QUICK_POLL: Duration = Duration::from_millis(1500);
/// The waits between look-ups of a peer's name double from the first of these to the second.
const LOOK_UP_WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];
const MAX_TRACKER_REPLY: usize = 1 << 20;

pub(crate) struct Network {
    pub ports: Ports,
    pub scope: Arc<Scope>,
    engine: Arc<Engine>,
    runtime: Arc<dyn Runtime>,
    listening: Mutex<Vec<Running>>,
    multicast: Multicast,
}

impl Network {
    pub(crate) fn new(
        config: &Config,
        ports: Ports,
        scope: Scope,
        engine: Arc<Engine>,
        runtime: Arc<dyn Runtime>,
        events: Events,
    ) -> Self {
        let scope = Arc::new(scope);
        let multicast =
            Multicast::new(config, ports.link.is_some(), scope.clone(), engine.clone(), runtime.clone(), events);
        Self { ports, scope, engine, runtime, listening: Mutex::default(), multicast }
    }

    /// Hands the sockets to the runtime. Says whether the interfaces need to be followed from now on.
    pub(crate) fn open(&self, listeners: Vec<(Listener, TcpListener)>) -> Result<bool, Error> {
        let uses_interfaces = !(self.scope.loopback_only || (listeners.is_empty() && self.scope.chosen.is_empty()));
        for (listener, socket) in listeners {
            let acceptor = Acceptor { engine: self.engine.clone(), scope: self.scope.clone(), listener };
            lock(&self.listening).push(self.runtime.listen(socket, acceptor).map_err(cannot("listen"))?);
        }
        if uses_interfaces {
            self.multicast.refresh();
        }
        Ok(uses_interfaces)
    }

    /// Closes the listening and multicast sockets, for good.
    pub(crate) fn close(&self) {
        let listening = std::mem::take(&mut *lock(&self.listening));
        drop(listening);
        self.multicast.close();
    }

    pub(crate) fn interfaces(&self) -> Vec<InterfaceStatus> {
        if self.scope.loopback_only { vec![InterfaceStatus::loopback()] } else { self.multicast.statuses() }
    }

    /// Carries out the node's commands, for ever.
    pub(crate) async fn obey(
        self: Arc<Self>,
        commands: Receiver<Command>,
        http: Arc<http::Client>,
        tasks: Arc<Executor<'static>>,
    ) {
        let [on_ipv4, on_ipv6] = [Family::V4, Family::V6].map(|family| Arc::new(http.in_family(family)));
        while let Ok(command) = commands.recv().await {
            match command {
                Command::Multicast(to, datagram) => self.multicast.send(to, &datagram),
                Command::Dial { connection, address, is_tls } => {
                    let dial = Dial::new(self.engine.clone(), self.scope.clone(), connection, address, is_tls);
                    if self.scope.permits_remote(address.ip()) {
                        self.runtime.dial(dial);
                    }
                }
                Command::Tracker(job, url, family, busy) => {
                    let http = family.map_or(&http, |family| if family == Family::V4 { &on_ipv4 } else { &on_ipv6 });
                    let asking = ask_tracker(self.engine.clone(), http.clone(), job, url);
                    tasks.spawn(async move { (asking.await, drop(busy)) }).detach();
                }
                Command::Resolve(job, name) => tasks.spawn(resolve(self.engine.clone(), job, name)).detach(),
            }
        }
    }

    /// Keeps the multicast sockets in step with the interfaces, for ever.
    pub(crate) async fn follow_interfaces(self: Arc<Self>) {
        let watch = netwatcher::watch_interfaces_async::<AsyncIo>();
        let mut watch = watch.inspect_err(|error| log::debug!("interfaces are only polled: {error:?}")).ok();
        let mut is_unsettled = true;
        loop {
            let notified = async {
                let Some(watch) = &mut watch else { return future::pending().await };
                while watch.changed().await.is_initial {}
                true
            };
            let polled = async {
                Timer::after(if is_unsettled { QUICK_POLL } else { SLOW_POLL }).await;
                false
            };
            let was_notified = notified.or(polled).await;
            let network = self.clone();
            let is_any_in_use = self.engine.workers.run_short(move || network.multicast.refresh()).await;
            is_unsettled = was_notified || !is_any_in_use;
        }
    }

    /// Looks up a peer's name until it resolves, and then has the node dial it.
    pub(crate) async fn await_peer(self: Arc<Self>, name: String) {
        let [mut wait, longest] = LOOK_UP_WAITS;
        loop {
            Timer::after(wait).await;
            wait = longest.min(2 * wait);
            let (scope, name, port) = (self.scope.clone(), name.clone(), *self.ports.announce.start());
            if let Ok(address) = self.engine.workers.look_up(move || scope.resolve(&name, Some(port))).await {
                return self.engine.with(|node, now| node.add_peer(now, address));
            }
        }
    }
}

async fn resolve(engine: Arc<Engine>, job: Job, name: String) {
    let found = engine.workers.look_up(move || (name, 0).to_socket_addrs()).await;
    let addresses: Vec<_> = found.into_iter().flatten().map(|address| address.ip()).collect();
    engine.with(|node, now| node.handle_resolved(now, job, &addresses));
}

async fn ask_tracker(engine: Arc<Engine>, http: Arc<http::Client>, job: Job, url: String) {
    let ask = async { Origin::new(http, Resource::parse(&url, &[])?, None)?.get_small(MAX_TRACKER_REPLY).await };
    let reply = ask.await.map_err(|error| error.to_string());
    engine.with(|node, now| node.handle_tracker(now, job, reply.as_deref().map_err(String::as_str)));
}
