//! One request, followed through its redirects. Each hop is checked, routed and given its headers afresh.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ureq::Agent;
use ureq::http::{self, HeaderValue, Method, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Connector, DefaultConnector};
use url::{Position, Url};

use super::clock::{self, Clock};
use super::connection::Corrections;
use super::credentials::{self, Credentials};
use super::proxy::Proxies;
use super::reply::Reply;
use super::retry::PATIENCE;
use super::{Error, address, lock};

pub(super) const MAX_REDIRECTS: usize = 10;

/// Leaves room for two lost SYN packets and a TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// Resolvers turn to their second name server after 5 s.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(6);

/// What the client takes from the process and the system, which tests replace.
pub(super) struct Environment {
    pub clock: Arc<dyn Clock>,
    pub proxies: Proxies,
    pub roots: RootCerts,
    /// The longest that any read waits.
    pub max_silence: Duration,
}

impl Environment {
    pub(super) fn of_process() -> Self {
        Self {
            clock: Arc::new(Instant::now()),
            proxies: Proxies::from_variables(|name| std::env::var(name).ok()),
            roots: RootCerts::PlatformVerifier,
            max_silence: PATIENCE,
        }
    }
}

pub(super) struct Request {
    pub method: Method,
    pub range: Option<String>,
    pub if_range: Option<String>,
    /// How long the server may send nothing.
    pub silence: Duration,
    /// How long each hop may take, with its body.
    pub deadline: Option<Duration>,
}

impl Request {
    pub(super) fn get(silence: Duration) -> Self {
        Self { method: Method::GET, range: None, if_range: None, silence, deadline: None }
    }
}

pub(super) struct Client {
    environment: Environment,
    credentials: Credentials,
    loopback_only: bool,
    /// A pool of connections for each route; there are at most three.
    agents: Mutex<HashMap<Route, Agent>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Route {
    Direct,
    /// Plain HTTP, handed to this proxy.
    Forward(Url),
    /// HTTPS, through a tunnel that this proxy makes.
    Tunnel(Url),
}

impl Client {
    pub(super) fn new(environment: Environment, credentials: Credentials, loopback_only: bool) -> Self {
        Self { environment, credentials, loopback_only, agents: Mutex::default() }
    }

    pub(super) fn has_credentials(&self) -> bool {
        !self.credentials.is_empty()
    }

    pub(super) fn permit(&self, url: &Url) -> Result<(), Error> {
        if self.loopback_only && !address::is_loopback(url) {
            return Err(Error::NotLoopback { host: address::host(url) });
        }
        Ok(())
    }

    /// Returns the first answer that is not a redirect, whatever its status.
    pub(super) fn follow(&self, url: &Url, request: &Request, cancel: &AtomicBool) -> Result<Reply, Error> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            clock::check(cancel)?;
            let reply = self.send(&url, request)?;
            match reply.location() {
                Some(location) => url = address::redirect(&url, location)?,
                None => return Ok(reply),
            }
        }
        Err(Error::TooManyRedirects)
    }

    fn send(&self, url: &Url, request: &Request) -> Result<Reply, Error> {
        let route = self.route(url)?;
        let first_hop = match &route {
            Route::Direct | Route::Tunnel(_) => url,
            Route::Forward(proxy) => proxy,
        };
        let response = self.agent(&route).and_then(|agent| {
            let silence = Some(request.silence.min(self.environment.max_silence));
            let message = agent
                .configure_request(self.message(url, &route, request)?)
                .timeout_recv_response(silence)
                .timeout_per_read(silence)
                .timeout_per_write(silence)
                .timeout_global(request.deadline)
                .build();
            agent.run(message)
        });
        let response = response.map_err(|error| Error::from_client(error, first_hop))?;
        Ok(Reply::new(url.clone(), response))
    }

    fn route(&self, url: &Url) -> Result<Route, Error> {
        self.permit(url)?;
        let Some(proxy) = self.environment.proxies.choose(url)? else { return Ok(Route::Direct) };
        self.permit(&proxy)?;
        Ok(if url.scheme() == "https" { Route::Tunnel(proxy) } else { Route::Forward(proxy) })
    }

    fn message(&self, url: &Url, route: &Route, request: &Request) -> Result<http::Request<()>, http::Error> {
        let mut headers = self.credentials.headers_for(url);
        for (name, value) in [(header::RANGE, &request.range), (header::IF_RANGE, &request.if_range)] {
            if let Some(value) = value {
                headers.insert(name, HeaderValue::from_str(value)?);
            }
        }
        let mut target = url.to_string();
        if let Route::Forward(proxy) = route {
            target = format!("{}://{}/{url}", proxy.scheme(), address::host(proxy));
            headers.entry(header::HOST).or_insert(HeaderValue::from_str(&address::host(url))?);
            headers.extend(credentials::basic(proxy).map(|basic| (header::PROXY_AUTHORIZATION, basic)));
        }
        let mut message = http::Request::builder().method(request.method.clone()).uri(target).body(())?;
        *message.headers_mut() = headers;
        Ok(message)
    }

    fn agent(&self, route: &Route) -> Result<Agent, ureq::Error> {
        let mut agents = lock(&self.agents);
        if let Some(agent) = agents.get(route) {
            return Ok(agent.clone());
        }
        let tunnel = match route {
            Route::Tunnel(proxy) => Some(ureq::Proxy::new(&proxy[..Position::AfterPort])?),
            Route::Direct | Route::Forward(_) => None,
        };
        let tls = TlsConfig::builder()
            .root_certs(self.environment.roots.clone())
            .unversioned_rustls_crypto_provider(crypto())
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .proxy(tunnel)
            .user_agent(concat!("lanfirst/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(RESOLVE_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .build();
        let corrections = Corrections { to_forward_proxy: matches!(route, Route::Forward(_)) };
        let agent = Agent::with_parts(config, DefaultConnector::new().chain(corrections), DefaultResolver::default());
        agents.insert(route.clone(), agent.clone());
        Ok(agent)
    }
}

/// TLS runs on `ring`, like the links, so that the program holds one crypto library.
#[allow(deprecated, reason = "rustls warns that ring has no post-quantum key exchange")]
pub(super) fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
