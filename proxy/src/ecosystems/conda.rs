//! conda and mamba: packages beside their channel's `repodata.json`, against which the program checks them.

use std::collections::BTreeMap;

use lanfirst_core::origin::{Algorithm, Digest, Head};
use serde::Deserialize;

use super::common::{Cover, Ecosystem, Learnt, checked_by, ends_in, segments};
use crate::facts::Fact;
use crate::message::Request;
use crate::programs::Program;

const AGENTS: &[&str] = &["conda/", "mamba/", "libmamba/", "micromamba/"];

pub struct Conda;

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
    /// A private channel has its token in the path, after `/t/`, and would pass for a public one.
    fn recognise(&self, request: &Request) -> Option<Cover> {
        let has_token = segments(&request.url).contains(&"t");
        (ends_in(&request.url, &[".conda", ".tar.bz2"]) && !has_token).then(|| checked_by(request, AGENTS))
    }

    fn is_index(&self, request: &Request) -> bool {
        ends_in(&request.url, &["repodata.json", "repodata.json.zst"])
    }

    fn learn(&self, request: &Request, _: &Head, body: &[u8]) -> Learnt {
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
