//! CONNECT: whether to look inside, and passing bytes blindly if not.
//!
//! A tunnel is opened up only if the program can be expected to trust us and the origin has a certificate that it would
//! have taken, and asks for none of the program's. In any other case the program meets the origin itself, and judges it as it always did.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_lite::AsyncBufReadExt;
use futures_rustls::TlsAcceptor;
use lanfirst_core::origin::Url;
use lanfirst_host::outbound::{Outbound, Stream};
use rustls::ServerConfig;
use rustls::server::Acceptor;

use crate::authority::Authority;
use crate::connection::Connection;
use crate::message::{Request, refusal, send, within};
use crate::relay::Relay;
use crate::{ecosystems, lock};

const ESTABLISHED: &[u8] = b"HTTP/1.1 200 Connection established\r\n\r\n";
/// A program that has said nothing by then is waiting for the server to speak, which is not TLS.
const HELLO_WAIT: Duration = Duration::from_secs(2);
const MAX_SERVERS: usize = 4096;

/// What has been found out about each server: how to answer as it, or `None` if it is left alone.
pub struct Opener {
    authority: Authority,
    /// It trusts whom any of the child's programs does.
    outbound: Outbound,
    servers: Mutex<BTreeMap<String, Option<Arc<ServerConfig>>>>,
}

impl Opener {
    pub fn new(authority: Authority, outbound: Outbound) -> Self {
        Self { authority, outbound, servers: Mutex::default() }
    }

    pub fn leave_alone(&self, url: &Url) {
        lock(&self.servers).insert(url.origin().ascii_serialization(), None);
    }

    /// Gives the inside of the tunnel and a way to its origin, unless the tunnel has been passed blindly to its end.
    pub async fn open(&self, request: &Request, mut near: Connection) -> io::Result<Option<(Connection, Relay)>> {
        let (url, outbound) = (&request.url, &self.outbound);
        let known = lock(&self.servers).get(&url.origin().ascii_serialization()).cloned();
        let (config, relay) = match known {
            _ if !may_trust_us(request) => return pass(outbound, url, near).await.map(|()| None),
            Some(None) => return pass(outbound, url, near).await.map(|()| None),
            Some(Some(config)) => {
                send(&mut near.writer, ESTABLISHED).await?;
                if !speaks_http_in_tls(&mut near).await {
                    return join(outbound, url, near).await.map(|()| None);
                }
                (config, Relay::default())
            }
            None => {
                let Some(far) = establish(outbound, url, &mut near).await? else { return Ok(None) };
                if !speaks_http_in_tls(&mut near).await {
                    return near.join(&mut Connection::new(far)).await.map(|()| None);
                }
                let secured =
                    outbound.secure(url, far).await.inspect_err(|error| log::info!("passing blindly: {error}"));
                let Some((far, config)) = secured.ok().zip(self.certify(url)) else {
                    self.leave_alone(url);
                    return join(outbound, url, near).await.map(|()| None);
                };
                (config, Relay::with(url, outbound.clone(), far))
            }
        };
        match TlsAcceptor::from(config).accept(near).await {
            Ok(inside) => Ok(Some((Connection::new(inside), relay))),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                let host = url.host_str().unwrap_or_default();
                log::warn!(
                    "a program refused our certificate for {host}, which is left alone from now on; add --bypass {host}"
                );
                self.leave_alone(url);
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    fn certify(&self, url: &Url) -> Option<Arc<ServerConfig>> {
        let (mut servers, host) = (lock(&self.servers), url.host_str()?);
        if servers.len() >= MAX_SERVERS {
            servers.pop_first();
        }
        servers.entry(url.origin().ascii_serialization()).or_insert_with(|| self.authority.certify(host).ok()).clone()
    }
}

/// Answers a CONNECT, and passes bytes blindly.
pub async fn pass(outbound: &Outbound, url: &Url, mut near: Connection) -> io::Result<()> {
    match establish(outbound, url, &mut near).await? {
        Some(far) => near.join(&mut Connection::new(far)).await,
        None => Ok(()),
    }
}

async fn establish(outbound: &Outbound, url: &Url, near: &mut Connection) -> io::Result<Option<Box<dyn Stream>>> {
    match outbound.tunnel(url).await {
        Ok(far) => send(&mut near.writer, ESTABLISHED).await.map(|()| Some(far)),
        Err(error) => send(&mut near.writer, &refusal(502, "", &error.to_string())).await.map(|()| None),
    }
}

async fn join(outbound: &Outbound, url: &Url, mut near: Connection) -> io::Result<()> {
    near.join(&mut Connection::new(outbound.tunnel(url).await.map_err(io::Error::other)?)).await
}

/// Many programs say who they are when they ask for a tunnel. One that is not known, such as wget or git, may read none
/// of our variables, and fetches no published file.
fn may_trust_us(request: &Request) -> bool {
    let is_known = ecosystems::programs().any(|program| request.is_from(program.agents))
        || ecosystems::all().iter().any(|ecosystem| request.is_from(ecosystem.other_agents()));
    is_known || request.field("user-agent").is_empty()
}

/// Looks at the program's first bytes, and leaves them to be read.
async fn speaks_http_in_tls(near: &mut Connection) -> bool {
    let (mut acceptor, Ok(mut hello)) = (Acceptor::default(), within(HELLO_WAIT, near.reader.fill_buf()).await) else {
        return false;
    };
    let is_tls = hello.first() == Some(&0x16);
    while acceptor.read_tls(&mut hello).is_ok_and(|count| count > 0) {}
    match acceptor.accept() {
        Ok(Some(accepted)) => {
            accepted.client_hello().alpn().is_none_or(|mut names| names.any(|name| name == b"http/1.1"))
        }
        Ok(None) => is_tls,
        Err(_) => false,
    }
}
