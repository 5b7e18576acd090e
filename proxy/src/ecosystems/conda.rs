//! conda and mamba: packages beside their channel's `repodata.json`, against which the program checks them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use lanfirst_core::origin::{Algorithm, Digest, Head, Url};
use serde::Deserialize;

use super::common::{Cover, Ecosystem, checked_by, ends_in, has_token, segments};
use crate::facts::{Fact, Key, Learnt};
use crate::lock;
use crate::message::Request;
use crate::programs::Program;

const AGENTS: &[&str] = &["conda/", "mamba/", "libmamba/", "micromamba/"];
const MAX_CHANNELS: usize = 4096;

/// The folders whose repodata has been asked for. It may be too large to read, or unchanged and so not sent.
#[derive(Default)]
pub struct Conda(Mutex<HashSet<Key>>);

#[derive(Deserialize)]
struct Repodata {
    #[serde(default)]
    packages: BTreeMap<String, Package>,
    #[serde(default, rename = "packages.conda")]
    newer: BTreeMap<String, Package>,
}

#[derive(Deserialize)]
struct Package {
    sha256: Option<String>,
}

impl Ecosystem for Conda {
    /// A package that is given by its URL is checked against nothing.
    fn recognise(&self, request: &Request) -> Option<Cover> {
        let is_listed = || folder(&request.url).is_some_and(|folder| lock(&self.0).contains(&folder));
        ends_in(&request.url, &[".conda", ".tar.bz2"])
            .then(|| checked_by(request, if is_listed() { AGENTS } else { &[] }))
    }

    /// A private channel has it after `/t/`.
    fn has_token(&self, url: &Url) -> bool {
        segments(url).contains(&"t") || has_token(url)
    }

    fn is_index(&self, request: &Request) -> bool {
        ends_in(&request.url, &["repodata.json", "repodata.json.zst"])
    }

    fn learn(&self, request: &Request, head: &Head, body: &[u8]) -> Learnt {
        let is_repodata = segments(&request.url).last().is_some_and(|name| name.contains("repodata"));
        if is_repodata && head.status < 400 && request.is_from(AGENTS) && lock(&self.0).len() < MAX_CHANNELS {
            lock(&self.0).extend(folder(&request.url));
        }
        let packages =
            serde_json::from_slice(body).into_iter().flat_map(|it: Repodata| it.packages.into_iter().chain(it.newer));
        let fact = |package: Package| Fact::new(package.sha256.and_then(|hex| Digest::parse(Algorithm::Sha256, &hex)));
        packages
            .filter_map(|(name, package)| Some((request.url.join(&format!("./{name}")).ok()?, fact(package))))
            .collect()
    }

    fn programs(&self) -> &'static [Program] {
        &[Program {
            agents: AGENTS,
            variables: &["MAMBA_SSL_VERIFY", "CONDA_SSL_VERIFY"],
            setting: ("ssl_verify", &["~/.mambarc", "~/.condarc", "/etc/conda/.condarc"]),
            fallbacks: &["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"],
        }]
    }
}

fn folder(url: &Url) -> Option<Key> {
    url.join(".").ok().map(|folder| Key::of(&folder))
}
