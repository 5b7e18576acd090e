//! One program's connection: each of its requests is refused, passed on, or answered with a published file.

use std::io;
use std::time::Duration;

use data_encoding::BASE64;
use futures_lite::AsyncWriteExt;
use lanfirst_core::origin::{self, Url, Validator};
use lanfirst_host::outbound::Outbound;
use lanfirst_host::{Client, OriginError, Route};
use sha2::{Digest, Sha256};

use crate::connection::Connection;
use crate::ecosystems::{self, images};
use crate::facts::Told;
use crate::message::{Request, Response, refusal, send, within};
use crate::mirror;
use crate::published::{File, Published};
use crate::relay::{Fault, Relay, Then};
use crate::settings::Settings;
use crate::supply::{self, Supply};
use crate::trust::Trust;
use crate::tunnel::{self, Opener};

/// How long a connection that has proved nothing may take over its request.
const FIRST_REQUEST: Duration = Duration::from_secs(30);
/// A smaller file that no hash covers is not worth the request that learns its version.
const WORTH_TRUSTING: u64 = 32 << 10;

/// What all of a proxy's connections work with.
pub struct Shared {
    pub client: Client,
    pub settings: Settings,
    pub role: Role,
    pub published: Published,
    pub supply: Supply,
}

#[allow(clippy::large_enum_variant, reason = "there is only one")]
pub enum Role {
    /// It serves whoever has the login, and looks inside TLS.
    ForChild { login: String, trust: Trust, opener: Opener },
    /// It has no certificate. Its `mark` on requests shows up one that has come round in a loop.
    Standing { route: Route, is_open: bool, mark: String },
}

pub struct Conversation<'a> {
    shared: &'a Shared,
    near: Connection,
    relay: Relay,
    /// The server at the end of the tunnel that we are inside.
    inside: Option<Url>,
}

impl<'a> Conversation<'a> {
    pub fn new(shared: &'a Shared, near: Connection) -> Self {
        Self { shared, near, relay: Relay::default(), inside: None }
    }

    /// After an error the connection is dropped without a goodbye, so that the program sees the cut.
    pub async fn run(mut self) -> io::Result<()> {
        let (own, mut patience) = (Url::parse("http://localhost").map_err(io::Error::other)?, FIRST_REQUEST);
        loop {
            let reading = Request::read(&mut self.near.reader, self.inside.as_ref().unwrap_or(&own));
            let request = match within(std::mem::replace(&mut patience, Duration::MAX), reading).await {
                Ok(Some(request)) => request,
                Ok(None) => break,
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    self.refuse(400, "", &format!("cannot use {error}")).await?;
                    break;
                }
                Err(error) => return Err(error),
            };
            if let Some((status, fields, reason)) = self.objection(&request) {
                self.refuse(status, fields, reason).await?;
                break;
            } else if request.method == "CONNECT" && self.inside.is_none() {
                let inside = match &self.shared.role {
                    Role::ForChild { opener, .. } if !self.shared.settings.bypasses(&request.url) => {
                        opener.open(&request, self.near).await?
                    }
                    _ => tunnel::pass(&self.outbound(&request)?, &request.url, self.near).await.map(|()| None)?,
                };
                let Some((near, relay)) = inside else { return Ok(()) };
                self = Self { shared: self.shared, near, relay, inside: Some(request.url) };
            } else if self.answer(request).await? == Then::Close {
                break;
            }
        }
        self.near.close().await
    }

    fn objection(&self, request: &Request) -> Option<(u16, &'static str, &'static str)> {
        match &self.shared.role {
            Role::ForChild { .. } if self.inside.is_some() => None,
            Role::ForChild { login, .. } => {
                let given = request
                    .field("proxy-authorization")
                    .split(' ')
                    .next_back()
                    .and_then(|it| BASE64.decode(it.as_bytes()).ok());
                // Comparing hashes takes a time that says nothing about the password.
                let is_child = Sha256::digest(given.unwrap_or_default()) == Sha256::digest(login);
                let challenge = "Proxy-Authenticate: Basic realm=\"lanfirst\"\r\n";
                (!is_child || !request.is_absolute).then_some((
                    407,
                    challenge,
                    "this proxy serves only the command that it was started for",
                ))
            }
            Role::Standing { mark, .. } if request.list("via").contains(mark) => {
                Some((508, "", "the proxy variables of serve lead back to it"))
            }
            Role::Standing { is_open: true, .. } if request.is_absolute => {
                (!ecosystems::is_for_daemon(request)).then_some((403, "", "this proxy fetches only published files"))
            }
            Role::Standing { .. } => None,
        }
    }

    async fn answer(&mut self, mut request: Request) -> io::Result<Then> {
        let (shared, outbound, is_last) = (self.shared, self.outbound(&request)?, request.is_last());
        let is_mirrored = self.inside.is_none() && !request.is_absolute;
        if is_mirrored {
            if request.url.path().trim_end_matches('/') == "/v2" && request.is_read() {
                return send(&mut self.near.writer, mirror::PING)
                    .await
                    .map(|()| if is_last { Then::Close } else { Then::GoOn });
            }
            let Some(upstream) = mirror::at_registry(&request) else {
                return self.refuse(404, "", "this is an HTTP proxy, and a mirror of images at /v2/").await;
            };
            request = upstream;
        } else if matches!(shared.role, Role::Standing { .. }) {
            // What one program is given is kept for others, so the URL alone must say who is asked.
            let host = Request::new("GET", request.url.clone());
            request.set_field("Host", host.field("host"));
        }
        let is_watched = !shared.settings.bypasses(&request.url);
        let is_supplied = match shared.published.file(&request).filter(|_| is_watched) {
            Some(file) => self.supply(&outbound, &request, &file).await?,
            None if shared.settings.trust_members && is_watched => self.supply_on_trust(&outbound, &request).await?,
            None => false,
        };
        if is_supplied {
            return Ok(if is_last { Then::Close } else { Then::GoOn });
        }
        if is_mirrored && let Some(token) = shared.supply.tokens.anonymous(&outbound, &request.url).await {
            request.set_field("Authorization", &token);
        }
        if let Role::Standing { mark, .. } = &shared.role {
            request.set_field("Via", format!("{}, 1.1 {mark}", request.list("via")).trim_start_matches(", "));
        }
        // An index in a coding that we cannot read would teach nothing.
        if is_watched && Published::is_index(&request) && request.field("accept-encoding").contains("br") {
            request.set_field("Accept-Encoding", "gzip");
        }
        self.pass(&outbound, &request).await.map(|then| if is_last { Then::Close } else { then })
    }

    async fn pass(&mut self, outbound: &Outbound, request: &Request) -> io::Result<Then> {
        let published = &self.shared.published;
        log::debug!("passing on {} {}", request.method, origin::redacted(&request.url));
        let watch = |response: &Response| published.watch(request, &response.head);
        let (status, reason) = match self.relay.pass(outbound, request, &mut self.near, watch).await {
            Ok(then) => return Ok(then),
            Err(Fault::Cut) => return Err(io::ErrorKind::ConnectionAborted.into()),
            Err(Fault::Unanswered(error)) => (502, format!("the origin did not answer: {error}")),
            Err(Fault::Origin(error)) => {
                // Another of the child's programs trusts this server. This one can judge it for itself when it asks again.
                if let (OriginError::Tls { .. }, Role::ForChild { opener, .. }) = (&error, &self.shared.role) {
                    log::warn!("{error}");
                    opener.leave_alone(&request.url);
                }
                (if matches!(error, OriginError::Local { .. }) { 403 } else { 502 }, error.to_string())
            }
        };
        match self.shared.role {
            // A child would take an answer of ours for the origin's, and might save it as the file.
            Role::ForChild { .. } => Err(io::Error::other(reason)),
            Role::Standing { .. } => self.refuse(status, "", &reason).await,
        }
    }

    /// False if the request is still to be answered.
    async fn supply(&mut self, outbound: &Outbound, request: &Request, file: &File) -> io::Result<bool> {
        let Shared { supply, published, .. } = self.shared;
        let Some(mut part) = supply::wanted_part(request, file) else { return Ok(false) };
        let Some(begun) = supply.begin(outbound, request, file).await else { return Ok(false) };
        let mut head = match (begun.length, part.end == u64::MAX) {
            (None, true) => "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n".into(),
            (Some(length), true) => {
                part.end = length;
                format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n")
            }
            (Some(length), false) if part.end <= length => format!(
                "HTTP/1.1 206 Partial Content\r\nContent-Range: bytes {}-{}/{length}\r\nContent-Length: {}\r\n",
                part.start,
                part.end - 1,
                part.end - part.start
            ),
            _ => return Ok(false),
        };
        if let Some(digest) = file.digest.as_ref().filter(|_| images::parts(&request.url).is_some()) {
            head += &format!("Docker-Content-Digest: {digest}\r\n");
        }
        send(&mut self.near.writer, (head + "Content-Type: application/octet-stream\r\n\r\n").as_bytes()).await?;
        let sent = supply.send(begun, part, &mut self.near.writer).await;
        if sent.is_err() || file.digest.is_none() {
            published.doubt(&request.url);
        }
        sent.map(|()| true)
    }

    /// For a file that no hash covers. Its head is the origin's own.
    async fn supply_on_trust(&mut self, outbound: &Outbound, request: &Request) -> io::Result<bool> {
        if !Published::is_unconditional(request) || Published::is_index(request) || !request.field("range").is_empty() {
            return Ok(false);
        }
        let mut question = request.clone();
        question.method = "HEAD".into();
        let Ok(response) = self.relay.head(outbound, &question).await else { return Ok(false) };
        let told_to = if ecosystems::has_token(&request.url) { Told::TokenInPath } else { Told::Anyone };
        let (head, file) = (&response.head, File { source: request.url.clone(), digest: None, told_to });
        let is_versioned = head.status == 200 && !head.is_encoded() && Validator::of(head).is_some();
        let Some(length) = head.content_length().filter(|length| is_versioned && *length >= WORTH_TRUSTING) else {
            return Ok(false);
        };
        let Some(begun) =
            self.shared.supply.begin(outbound, request, &file).await.filter(|it| it.length == Some(length))
        else {
            return Ok(false);
        };
        send(&mut self.near.writer, &response.bytes).await?;
        self.shared.supply.send(begun, 0..length, &mut self.near.writer).await.map(|()| true)
    }

    fn outbound(&self, request: &Request) -> io::Result<Outbound> {
        let route = match &self.shared.role {
            Role::ForChild { trust, .. } => trust.route_for(request),
            Role::Standing { route, .. } => route,
        };
        self.shared.client.outbound(route).map_err(io::Error::other)
    }

    async fn refuse(&mut self, status: u16, fields: &str, reason: &str) -> io::Result<Then> {
        log::info!("answering {status}: {reason}");
        send(&mut self.near.writer, &refusal(status, fields, reason)).await.map(|()| Then::Close)
    }
}
