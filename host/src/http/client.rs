//! One request to one URL: routed directly or through a proxy, on a pooled connection or a new one.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use lanfirst_core::origin::{Head, Hop, Url, basic_credentials};
use url::{Host, Position};

use super::clock::{Clock, within};
use super::connection::{Connection, Stream};
use super::dial;
use super::error::{Error, host_of};
use super::pool::Pool;
use super::proxy::Proxies;
use super::reply::Reply;
use super::tls::Tls;
use crate::workers::Workers;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(15);
const USER_AGENT: &str = concat!("lanfirst/", env!("CARGO_PKG_VERSION"));

/// What the client takes from the process and its settings, which tests replace.
pub(crate) struct Environment {
    pub(super) clock: Clock,
    pub(super) proxies: Proxies,
    /// How long a job goes on without progress. Each step on the way to a response gets as long.
    pub(super) patience: Duration,
    /// Refuses every host and proxy but 127.0.0.0/8, `::1` and `localhost`, before any name is looked up.
    pub(super) loopback_only: bool,
}

/// The one HTTP client of a node. All its downloads share the connections.
pub(crate) struct Client {
    pub(super) environment: Environment,
    workers: Workers,
    pool: Arc<Pool>,
    tls: Tls,
    /// How far the addresses of a host are rotated before they are tried.
    rotation: AtomicUsize,
}

impl Environment {
    pub(crate) fn of_process(patience: Option<Duration>, loopback_only: bool) -> Self {
        Self {
            clock: Clock::Real(Instant::now()),
            proxies: Proxies::from_variables(|name| std::env::var(name).ok()),
            patience: patience.unwrap_or_default().max(DEFAULT_PATIENCE),
            loopback_only,
        }
    }
}

impl Client {
    pub(crate) fn new(environment: Environment, workers: Workers) -> Self {
        Self { environment, workers, pool: Arc::default(), tls: Tls::default(), rotation: AtomicUsize::new(0) }
    }

    pub(crate) fn patience(&self) -> Duration {
        self.environment.patience
    }

    pub(super) fn permit(&self, url: &Url) -> Result<(), Error> {
        let is_loopback = match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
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
        let proxy = self.environment.proxies.choose(url)?;
        // Most proxies tunnel only to port 443, so plain HTTP is handed to them by its whole URL.
        let forwarder = proxy.as_ref().filter(|_| url.scheme() == "http");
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
                None => self.connect(url, proxy.as_ref()).await?,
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

    async fn connect(&self, url: &Url, proxy: Option<&Url>) -> Result<Connection, Error> {
        let Some(proxy) = proxy else {
            let (stream, addresses) = self.open(url).await?;
            return Ok(Connection::new(stream, addresses));
        };
        self.permit(proxy)?;
        let mut connection = Connection::new(self.open(proxy).await?.0, Vec::new());
        if url.scheme() == "http" {
            return Ok(connection);
        }
        let server = format!("{}:{}", url.host_str().unwrap_or_default(), port_of(url));
        let password = basic_credentials(proxy);
        let mut fields = vec![("Host", &server[..]), ("User-Agent", USER_AGENT)];
        fields.extend(password.as_deref().map(|password| ("Proxy-Authorization", password)));
        let answer = within(self.patience(), connection.exchange("CONNECT", &server, &fields)).await;
        match answer.map_err(|error| Error::talking(&error, proxy))?.status {
            200..300 => Ok(Connection::new(self.secure(url, connection.into_tunnel()).await?, Vec::new())),
            status => Err(Error::Proxy { host: host_of(url), status }),
        }
    }

    /// Connects to the URL's own host. Each step has its own time, so that a slow name server costs the rest nothing.
    async fn open(&self, url: &Url) -> Result<(Box<dyn Stream>, Vec<IpAddr>), Error> {
        let failed = |error| Error::connecting(&error, url);
        let mut addresses = within(self.patience(), dial::resolve(url, &self.workers)).await.map_err(failed)?;
        let turn = self.rotation.load(Ordering::Relaxed) % addresses.len().max(1);
        addresses.rotate_left(turn);
        let stream = Box::new(dial::connect(&addresses, port_of(url)).await.map_err(failed)?);
        let stream = if url.scheme() == "https" { self.secure(url, stream).await? } else { stream };
        Ok((stream, addresses))
    }

    async fn secure(&self, url: &Url, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, Error> {
        let secured = within(self.patience(), self.tls.connect(url, stream, &self.workers)).await;
        secured.map_err(|error| Error::talking(&error, url))
    }
}

fn port_of(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or_default()
}
