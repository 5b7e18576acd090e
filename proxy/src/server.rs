//! Starting a proxy, and taking its connections.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, fs, thread};

use async_channel::Sender;
use async_executor::Executor;
use async_io::{Async, Timer};
use async_lock::Semaphore;
use data_encoding::HEXLOWER;
use lanfirst_host::{Client, Error, Route};

use crate::authority::Authority;
use crate::connection::Connection;
use crate::conversation::{Conversation, Role, Shared};
use crate::published::Published;
use crate::settings::Settings;
use crate::supply::{Savings, Supply};
use crate::trust::Trust;
use crate::tunnel::Opener;

const THREADS: usize = 2;
/// Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 512;
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
const PODMAN: &str = "CONTAINERS_CONF_OVERRIDE";
/// How long neighbours may keep a finished command waiting.
const LINGER: Duration = Duration::from_secs(3);

/// A running proxy, on threads of its own. It stops when it is dropped.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    running: Sender<()>,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Proxy {
    /// A proxy on 127.0.0.1 for one command, which must be given its [`environment`](Self::environment).
    pub fn for_child(client: Client, settings: Settings) -> Result<Self, Error> {
        let mut route = Route::default();
        // curl ignores this spelling, and package managers do not.
        route.http_proxy = env::var("HTTP_PROXY").ok().filter(|_| env::var_os("http_proxy").is_none());
        let authority = Authority::new().map_err(cannot("make a certificate"))?;
        let trust =
            Trust::new(&authority.pem(), &settings.folder, &route).map_err(cannot("write the trusted roots"))?;
        let (login, opener) =
            (format!("lanfirst:{}", secret()?), Opener::new(authority, client.outbound(&trust.widest)?));
        let published = Published::new(Some(settings.folder.clone()));
        Self::start(
            client,
            settings,
            (Ipv4Addr::LOCALHOST, 0).into(),
            Role::ForChild { login, trust, opener },
            published,
        )
    }

    /// A proxy for daemons: an HTTP proxy, and a pull-through mirror of images.
    ///
    /// On any address but loopback it fetches only published files, and never from loopback or link-local addresses.
    pub fn standing(client: Client, settings: Settings, address: SocketAddr) -> Result<Self, Error> {
        let (mut route, is_open) = (Route::default(), !address.ip().is_loopback());
        route.refuses_local = is_open;
        let role = Role::Standing { route, is_open, mark: format!("lanfirst-{}", secret()?) };
        Self::start(client, settings, address, role, Published::new(None))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The variables that point a child at the proxy, and add its authority to those that the child had.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let Role::ForChild { login, trust, .. } = &self.shared.role else { return Vec::new() };
        let proxies = PROXY_VARIABLES.map(|name| (name, format!("http://{login}@{}", self.address).into()));
        // The hub's other protocol fetches chunks that no digest names.
        let whole_files = env::var_os("HF_HUB_DISABLE_XET").is_none().then(|| ("HF_HUB_DISABLE_XET", "1".into()));
        // podman would hand our address on to containers, in which it leads nowhere.
        let path = trust.folder.path().join("containers.conf");
        let is_written =
            env::var_os(PODMAN).is_none() && fs::write(&path, "[containers]\nhttp_proxy = false\n").is_ok();
        let containers = is_written.then(|| (PODMAN, path.into()));
        proxies.into_iter().chain(trust.environment.clone()).chain(whole_files).chain(containers).collect()
    }

    /// Stops, once neighbours have had a moment to take what they are after. It blocks.
    pub fn finish(self) -> Savings {
        self.shared.supply.finish(LINGER)
    }

    fn start(
        client: Client,
        settings: Settings,
        address: SocketAddr,
        role: Role,
        published: Published,
    ) -> Result<Self, Error> {
        let listener = Async::<TcpListener>::bind(address).map_err(cannot(&format!("listen on {address}")))?;
        let address = listener.get_ref().local_addr().map_err(cannot("listen"))?;
        let shared = Arc::new(Shared {
            supply: Supply::new(client.clone(), settings.clone()),
            client,
            settings,
            role,
            published,
        });
        let (tasks, (running, stopped)) = (Arc::new(Executor::new()), async_channel::bounded(1));
        tasks.spawn(accept(listener, shared.clone(), Arc::downgrade(&tasks))).detach();
        let spawn = |_| {
            let (tasks, stopped) = (tasks.clone(), stopped.clone());
            thread::Builder::new()
                .name("lanfirst-proxy".into())
                .spawn(move || _ = async_io::block_on(tasks.run(stopped.recv())))
        };
        let threads = (0..THREADS).map(spawn).collect::<Result<_, _>>().map_err(cannot("start a thread"))?;
        Ok(Self { address, shared, running, threads })
    }
}

impl Drop for Proxy {
    /// The threads hold the bundles of roots, which must be gone before the process is.
    fn drop(&mut self) {
        self.running.close();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Proxy").field(&self.address).finish()
    }
}

async fn accept(listener: Async<TcpListener>, shared: Arc<Shared>, tasks: std::sync::Weak<Executor<'static>>) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let (place, shared) = (room.acquire_arc().await, shared.clone());
        let Ok((socket, _)) = listener.accept().await else {
            // There may be no descriptor to be had for a while.
            Timer::after(Duration::from_millis(50)).await;
            continue;
        };
        let _ = socket.get_ref().set_nodelay(true);
        let converse = async move {
            if let Err(error) = Box::pin(Conversation::new(&shared, Connection::new(socket)).run()).await {
                log::debug!("a connection to the proxy has ended: {error}");
            }
            drop(place);
        };
        let Some(tasks) = tasks.upgrade() else { return };
        tasks.spawn(converse).detach();
    }
}

fn secret() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map(|()| HEXLOWER.encode(&bytes)).map_err(cannot("get randomness"))
}

fn cannot<E: fmt::Display>(what: &str) -> impl FnOnce(E) -> Error {
    move |error| Error::Other(format!("cannot {what}: {error}"))
}
