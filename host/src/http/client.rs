//! One request to one URL: routed directly or through a proxy, on a pooled connection or a new one.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use lanfirst_core::node::Family;
use lanfirst_core::origin::{Head, Hop, Url, basic_credentials, is_local};
use url::{Host, Position};

use super::clock::{Clock, within};
use super::connection::{Connection, Stream};
use super::error::{Error, host_of};
use super::pool::Pool;
use super::proxy::{Proxies, is_socks};
use super::reply::Reply;
use super::route::Route;
use super::tls::Tls;
use super::{dial, socks};
use crate::sync::lock;
use crate::workers::Workers;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(15);
/// Past this many routes, those that are in no use are forgotten.
const MAX_ROUTES: usize = 16;
const USER_AGENT: &str = concat!("lanfirst/", env!("CARGO_PKG_VERSION"));

/// What the client takes from the process and its settings, which tests replace.
pub(super) struct Environment {
    pub(super) clock: Clock,
    pub(super) proxies: Proxies,
    /// How long a job goes on without progress. Each step on the way to a response gets as long.
    pub(super) patience: Duration,
    /// Refuses every host and proxy but 127.0.0.0/8, `::1` and `localhost`, before any name is looked up.
    pub(super) loopback_only: bool,
}

/// The HTTP clients of a node, one for each route.
pub(crate) struct Clients {
    patience: Option<Duration>,
    loopback_only: bool,
    workers: Workers,
    by_route: Mutex<BTreeMap<Route, Arc<Client>>>,
}

/// All the downloads on one route share its connections.
pub(crate) struct Client {
    pub(super) environment: Environment,
    workers: Workers,
    pool: Arc<Pool>,
    tls: Arc<Tls>,
    /// The one address family in which it connects, if it is held to one.
    family: Option<Family>,
    refuses_local: bool,
    /// How far the addresses of a host are rotated before they are tried.
    rotation: AtomicUsize,
}

/// A connection that is ready for a request.
pub struct Line {
    /// With TLS, if the URL has it.
    pub stream: Box<dyn Stream>,
    /// Whether it leads to a proxy, which takes the whole URL.
    pub forwards: bool,
    /// That proxy's Proxy-Authorization.
    pub proxy_credential: Option<String>,
}

impl Line {
    /// One that leads to the origin itself.
    pub fn direct(stream: Box<dyn Stream>) -> Self {
        Self { stream, forwards: false, proxy_credential: None }
    }
}

impl Environment {
    pub(super) fn of_process(patience: Option<Duration>, loopback_only: bool) -> Self {
        Self {
            clock: Clock::Real(Instant::now()),
            proxies: Proxies::from_variables(|name| std::env::var(name).ok()),
            patience: patience.unwrap_or_default().max(DEFAULT_PATIENCE),
            loopback_only,
        }
    }
}

impl Clients {
    pub(crate) fn new(patience: Option<Duration>, loopback_only: bool, workers: Workers) -> Self {
        Self { patience, loopback_only, workers, by_route: Mutex::default() }
    }

    /// A new route's files of authorities are read now.
    pub(crate) fn on(&self, route: &Route) -> Result<Arc<Client>, Error> {
        let mut clients = lock(&self.by_route);
        if let Some(client) = clients.get(route) {
            return Ok(client.clone());
        } else if clients.len() >= MAX_ROUTES {
            clients.retain(|_, client| Arc::strong_count(client) > 1);
        }
        let mut environment = Environment::of_process(self.patience, self.loopback_only);
        environment.proxies = environment.proxies.on(route);
        let client = Client {
            tls: Tls::new(route)?.into(),
            refuses_local: route.refuses_local,
            ..Client::new(environment, self.workers.clone())
        };
        Ok(clients.entry(route.clone()).or_insert(client.into()).clone())
    }
}

impl Client {
    pub(super) fn new(environment: Environment, workers: Workers) -> Self {
        Self {
            environment,
            workers,
            pool: Arc::default(),
            tls: Arc::default(),
            family: None,
            refuses_local: false,
            rotation: AtomicUsize::new(0),
        }
    }

    /// A client with connections of its own, all in one address family.
    pub(crate) fn in_family(&self, family: Family) -> Self {
        let mut environment = Environment::of_process(Some(self.patience()), self.environment.loopback_only);
        environment.proxies = self.environment.proxies.clone();
        let (tls, refuses_local) = (self.tls.clone(), self.refuses_local);
        Self { tls, family: Some(family), refuses_local, ..Self::new(environment, self.workers.clone()) }
    }

    pub(crate) fn patience(&self) -> Duration {
        self.environment.patience
    }

    pub(super) fn permit(&self, url: &Url) -> Result<(), Error> {
        let is_loopback = match url.host() {
            // A SOCKS proxy's address is not parsed as one.
            Some(Host::Domain(name)) => name == "localhost" || name.parse().is_ok_and(|it: IpAddr| it.is_loopback()),
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        if self.environment.loopback_only && !is_loopback {
            return Err(Error::NotLoopback { host: host_of(url) });
        }
        Ok(())
    }

    pub(super) fn try_another_backend(&self, url: &Url) {
        while self.pool.take(url).is_some() {}
        self.rotation.fetch_add(1, Ordering::Relaxed);
    }

    /// Gives the response, whatever its status. A `custom` header replaces ours of that name.
    pub(super) async fn send(&self, method: &str, url: &Url, custom: &[(&str, &str)]) -> Result<Reply, Error> {
        self.permit(url)?;
        let forwarder = self.forwarder(url)?;
        let forwarder = forwarder.as_ref();
        let target = if forwarder.is_some() { url.as_str() } else { &url[Position::BeforePath..] };
        let (host, password) = (host_of(url), forwarder.and_then(basic_credentials));
        let mut fields = vec![("Host", &host[..]), ("User-Agent", USER_AGENT), ("Accept", "*/*")];
        fields.push(("Accept-Encoding", "identity"));
        fields.extend(password.as_deref().map(|password| ("Proxy-Authorization", password)));
        fields.retain(|(ours, _)| custom.iter().all(|(name, _)| !name.eq_ignore_ascii_case(ours)));
        fields.extend(custom);

        let mut pooled = self.pool.take(url);
        loop {
            let is_pooled = pooled.is_some();
            let mut connection = match pooled.take() {
                Some(connection) => connection,
                None => self.connect(url).await.map(|(stream, addresses)| Connection::new(stream, addresses))?,
            };
            match within(self.patience(), connection.exchange(method, target, &fields)).await {
                // The server may have closed it while it was idle, in silence or with a 408.
                Err(error) if is_pooled && error.kind() != ErrorKind::TimedOut => {}
                Ok(Head { status: 408, .. }) if is_pooled => {}
                Err(error) => return Err(Error::talking(&error, forwarder.unwrap_or(url))),
                Ok(Head { status: status @ 407, .. }) => return Err(Error::Proxy { host, status }),
                Ok(head) => {
                    let mut hop = Hop::new(url.clone(), head);
                    hop.addresses = connection.addresses().into();
                    return Ok(Reply::new(hop, connection, self.pool.clone()));
                }
            }
        }
    }

    pub(crate) async fn line(&self, url: &Url) -> Result<Line, Error> {
        let (forwarder, (stream, _)) = (self.forwarder(url)?, self.connect(url).await?);
        Ok(Line {
            stream,
            forwards: forwarder.is_some(),
            proxy_credential: forwarder.as_ref().and_then(basic_credentials),
        })
    }

    /// A stream to the URL's host and port, with the host's addresses unless a proxy has looked them up.
    pub(crate) async fn reach(&self, url: &Url) -> Result<(Box<dyn Stream>, Vec<IpAddr>), Error> {
        self.permit(url)?;
        match self.environment.proxies.choose(url)? {
            Some(proxy) => Ok((self.tunnel(url, &proxy).await?, Vec::new())),
            None => self.dial(url, self.check_place(url, self.resolve(url).await?)?).await,
        }
    }

    /// Most proxies tunnel only to port 443, so plain HTTP is handed to them by its whole URL.
    fn forwarder(&self, url: &Url) -> Result<Option<Url>, Error> {
        Ok(self.environment.proxies.choose(url)?.filter(|proxy| url.scheme() == "http" && !is_socks(proxy)))
    }

    async fn connect(&self, url: &Url) -> Result<(Box<dyn Stream>, Vec<IpAddr>), Error> {
        if let Some(proxy) = self.forwarder(url)? {
            return Ok((self.open_proxy(&proxy, url).await?, Vec::new()));
        }
        let (stream, addresses) = self.reach(url).await?;
        Ok((if url.scheme() == "https" { self.secure(url, stream, false).await? } else { stream }, addresses))
    }

    fn check_place(&self, url: &Url, addresses: Vec<IpAddr>) -> Result<Vec<IpAddr>, Error> {
        if self.refuses_local && is_local(url, &addresses) {
            Err(Error::Local { host: host_of(url) })
        } else {
            Ok(addresses)
        }
    }

    /// Connects to the proxy that is to bring `url`.
    async fn open_proxy(&self, proxy: &Url, url: &Url) -> Result<Box<dyn Stream>, Error> {
        self.permit(url).and_then(|()| self.permit(proxy))?;
        if self.refuses_local {
            self.check_place(url, self.resolve(url).await.unwrap_or_default())?;
        }
        let (stream, _) = self.dial(proxy, self.resolve(proxy).await?).await?;
        if proxy.scheme() == "https" { self.secure(proxy, stream, false).await } else { Ok(stream) }
    }

    /// A stream to the URL's host and port, by way of a proxy.
    async fn tunnel(&self, url: &Url, proxy: &Url) -> Result<Box<dyn Stream>, Error> {
        let (mut stream, mut host) =
            (self.open_proxy(proxy, url).await?, url.host_str().unwrap_or_default().to_owned());
        let failed = |error| Error::talking(&error, proxy);
        if is_socks(proxy) {
            // As with curl, only socks5h leaves names to the proxy.
            if proxy.scheme() == "socks5" {
                host = self.resolve(url).await?.iter().min().map_or(host, IpAddr::to_string);
            }
            within(self.patience(), socks::connect(&mut stream, proxy, &host, port_of(url))).await.map_err(failed)?;
            return Ok(stream);
        }
        let (server, password) = (format!("{host}:{}", port_of(url)), basic_credentials(proxy));
        let mut fields = vec![("Host", &server[..]), ("User-Agent", USER_AGENT)];
        fields.extend(password.as_deref().map(|password| ("Proxy-Authorization", password)));
        let mut connection = Connection::new(stream, Vec::new());
        match within(self.patience(), connection.exchange("CONNECT", &server, &fields)).await.map_err(failed)?.status {
            200..300 => Ok(connection.into_tunnel()),
            status => Err(Error::Proxy { host: host_of(url), status }),
        }
    }

    /// Each step has its own time, so that a slow name server costs the rest nothing.
    async fn resolve(&self, url: &Url) -> Result<Vec<IpAddr>, Error> {
        within(self.patience(), dial::resolve(url, &self.workers)).await.map_err(|error| Error::connecting(&error, url))
    }

    async fn dial(&self, url: &Url, mut addresses: Vec<IpAddr>) -> Result<(Box<dyn Stream>, Vec<IpAddr>), Error> {
        addresses.retain(|address| self.family.is_none_or(|family| address.is_ipv4() == (family == Family::V4)));
        let turn = self.rotation.load(Ordering::Relaxed) % addresses.len().max(1);
        addresses.rotate_left(turn);
        let stream = dial::connect(&addresses, port_of(url)).await.map_err(|error| Error::connecting(&error, url))?;
        Ok((Box::new(stream), addresses))
    }

    pub(crate) async fn secure(
        &self,
        url: &Url,
        stream: Box<dyn Stream>,
        is_for_another: bool,
    ) -> Result<Box<dyn Stream>, Error> {
        let secured = within(self.patience(), self.tls.connect(url, stream, is_for_another, &self.workers)).await;
        secured.map_err(|error| Error::talking(&error, url))
    }
}

fn port_of(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or_default()
}
