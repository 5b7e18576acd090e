//! cargo: crates, which lie where a sparse index's `config.json` says, and which cargo always checks.

use std::collections::BTreeMap;
use std::sync::Mutex;

use lanfirst_core::origin::{Algorithm, Digest, Head, Url};
use serde::Deserialize;

use super::common::{Cover, Ecosystem, checked_by, ends_in};
use crate::facts::{Fact, Learnt};
use crate::lock;
use crate::message::Request;
use crate::programs::Program;

const AGENTS: &[&str] = &["cargo"];
const MAX_INDEXES: usize = 64;

/// For the URL of each index, the pattern of its crates' URLs.
pub struct Cargo(Mutex<BTreeMap<String, String>>);

#[derive(Deserialize)]
struct Config {
    dl: String,
}

#[derive(Deserialize)]
struct Release {
    name: String,
    vers: String,
    cksum: String,
}

impl Cargo {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }
}

impl Ecosystem for Cargo {
    fn recognise(&self, request: &Request) -> Option<Cover> {
        // A pattern can give a crate's URL any shape, but only requests to the index name a protocol.
        let is_download = request.is_from(AGENTS)
            && request.field("cargo-protocol").is_empty()
            && !request.url.path().contains("/api/v1/");
        let is_crate = ends_in(&request.url, &[".crate", "/download"]);
        (is_crate || is_download).then(|| checked_by(request, if is_crate { AGENTS } else { &[] }))
    }

    fn is_index(&self, request: &Request) -> bool {
        !request.field("cargo-protocol").is_empty()
    }

    fn learn(&self, request: &Request, _: &Head, body: &[u8]) -> Learnt {
        let (mut patterns, url) = (lock(&self.0), request.url.as_str());
        if let Some((index, Config { dl })) = url.strip_suffix("config.json").zip(serde_json::from_slice(body).ok()) {
            if patterns.len() < MAX_INDEXES {
                patterns.insert(index.into(), dl);
            }
            return Learnt::default();
        }
        let Some((_, pattern)) = patterns.iter().rfind(|(index, _)| url.starts_with(*index)) else {
            return Learnt::default();
        };
        let releases = serde_json::Deserializer::from_slice(body).into_iter::<Release>().map_while(Result::ok);
        releases
            .filter_map(|it| Some((it.url(pattern)?, Fact::new(Digest::parse(Algorithm::Sha256, &it.cksum)))))
            .collect()
    }

    fn programs(&self) -> &'static [Program] {
        &[Program {
            agents: AGENTS,
            variables: &["CARGO_HTTP_CAINFO"],
            setting: ("cainfo", &["../.cargo/config.toml", "~/.cargo/config.toml"]),
            fallbacks: &["SSL_CERT_FILE"],
        }]
    }
}

impl Release {
    fn url(&self, pattern: &str) -> Option<Url> {
        let prefix = match self.name.len() {
            length @ ..3 => length.to_string(),
            3 => format!("3/{}", self.name.get(..1)?),
            _ => format!("{}/{}", self.name.get(..2)?, self.name.get(2..4)?),
        };
        let pattern =
            if pattern.contains('{') { pattern.into() } else { format!("{pattern}/{{crate}}/{{version}}/download") };
        let values = [
            ("crate", &self.name),
            ("version", &self.vers),
            ("sha256-checksum", &self.cksum),
            ("prefix", &prefix),
            ("lowerprefix", &prefix.to_lowercase()),
        ];
        Url::parse(&values.iter().fold(pattern, |url, (marker, value)| url.replace(&format!("{{{marker}}}"), value)))
            .ok()
    }
}
