//! Anonymous tokens for image registries, which want one even for public images.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_lock::{Mutex, OnceCell};
use lanfirst_core::origin::{Head, Url};
use lanfirst_host::outbound::Outbound;
use serde::Deserialize;

use crate::ecosystems::images;
use crate::message::Request;
use crate::relay::Relay;

/// A token lasts a minute at least.
const LIFE: Duration = Duration::from_secs(45);
const MAX_ANSWER: usize = 256 << 10;

type Token = Arc<OnceCell<Option<String>>>;

/// By registry and repository.
#[derive(Default)]
pub struct Tokens(Mutex<BTreeMap<String, (Instant, Token)>>);

#[derive(Deserialize)]
struct Answer {
    token: Option<String>,
    access_token: Option<String>,
}

impl Tokens {
    /// The Authorization with which anyone may ask for `url`, if it is a registry's and takes one.
    pub async fn anonymous(&self, outbound: &Outbound, url: &Url) -> Option<String> {
        let (repository, ..) = images::parts(url)?;
        let mut tokens = self.0.lock().await;
        tokens.retain(|_, (since, _)| since.elapsed() < LIFE);
        let key = format!("{}/{repository}", url.origin().ascii_serialization());
        let token = tokens.entry(key).or_insert_with(|| (Instant::now(), Token::default())).1.clone();
        drop(tokens);
        token.get_or_init(|| fetch(outbound, url, repository)).await.clone()
    }
}

async fn fetch(outbound: &Outbound, url: &Url, repository: &str) -> Option<String> {
    let mut relay = Relay::default();
    let challenge = relay.head(outbound, &Request::new("HEAD", url.clone())).await.ok()?.head;
    let mut realm = Url::parse(parameter(&challenge, "realm")?).ok()?;
    let service = parameter(&challenge, "service").map(|service| ("service", service));
    realm.query_pairs_mut().extend_pairs(service).append_pair("scope", &format!("repository:{repository}:pull"));
    let Answer { token, access_token } = serde_json::from_slice(&outbound.get(&realm, MAX_ANSWER).await.ok()?).ok()?;
    let token = token.or(access_token).filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))?;
    // A registry gives anyone a token for a private repository too, but one that opens nothing.
    let (authorization, mut trial) = (format!("Bearer {token}"), Request::new("HEAD", url.clone()));
    trial.set_field("Authorization", &authorization);
    (!matches!(relay.head(outbound, &trial).await.ok()?.head.status, 401 | 403)).then_some(authorization)
}

fn parameter<'a>(challenge: &'a Head, name: &str) -> Option<&'a str> {
    let (scheme, parameters) = challenge.text("www-authenticate")?.split_once(' ')?;
    parameters.split_once(&format!("{name}=\""))?.1.split('"').next().filter(|_| scheme.eq_ignore_ascii_case("bearer"))
}
