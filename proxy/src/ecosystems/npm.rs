//! npm: tarballs at `NAME/-/FILE.tgz`, listed with their integrity by a package's document.

use std::collections::BTreeMap;

use lanfirst_core::origin::{Algorithm, Digest, Head, Url};
use serde::Deserialize;

use super::common::{Cover, Ecosystem, ends_in};
use crate::facts::{Fact, Learnt};
use crate::message::Request;
use crate::programs::Program;

const AGENTS: &[&str] = &["npm/", "pnpm/", "yarn/", "node"];

pub struct Npm;

#[derive(Deserialize)]
struct Package {
    versions: BTreeMap<String, Version>,
}

#[derive(Deserialize)]
struct Version {
    dist: Option<Tarball>,
}

#[derive(Deserialize)]
struct Tarball {
    tarball: Option<String>,
    integrity: Option<String>,
    shasum: Option<String>,
}

impl Ecosystem for Npm {
    /// npm tells the hash that it will check the tarball against, if it has one.
    fn recognise(&self, request: &Request) -> Option<Cover> {
        let named = || Fact::new(digests(request.field("pacote-integrity"))).digest;
        (request.url.path().contains("/-/") && ends_in(&request.url, &[".tgz"]))
            .then(|| named().map_or(Cover::Nothing, Cover::Named))
    }

    fn is_index(&self, request: &Request) -> bool {
        let accepted = request.field("accept");
        accepted.contains("vnd.npm.")
            || ((request.is_from(AGENTS) || accepted.contains("json"))
                && !accepted.contains("vnd.")
                && !request.url.path().contains("/-/"))
    }

    fn learn(&self, _: &Request, _: &Head, body: &[u8]) -> Learnt {
        let versions =
            serde_json::from_slice(body).into_iter().flat_map(|package: Package| package.versions.into_values());
        versions.filter_map(|version| version.dist?.fact()).collect()
    }

    fn programs(&self) -> &'static [Program] {
        &[Program {
            agents: AGENTS,
            variables: &["npm_config_cafile", "NPM_CONFIG_CAFILE"],
            setting: ("cafile", &[".npmrc", "~/.npmrc", "/usr/local/etc/npmrc", "/usr/etc/npmrc", "/etc/npmrc"]),
            fallbacks: &[],
        }]
    }
}

impl Tarball {
    fn fact(self) -> Option<(Url, Fact)> {
        let old = self.shasum.and_then(|hex| Digest::parse(Algorithm::Sha1, &hex));
        Some((Url::parse(&self.tarball?).ok()?, Fact::new(digests(&self.integrity.unwrap_or_default()).chain(old))))
    }
}

fn digests(integrity: &str) -> impl Iterator<Item = Digest> {
    integrity.split_whitespace().filter_map(|hash| match hash.split_once('-')? {
        ("sha512", value) => Digest::parse(Algorithm::Sha512, value),
        ("sha256", value) => Digest::parse(Algorithm::Sha256, value),
        ("sha1", value) => Digest::parse(Algorithm::Sha1, value),
        _ => None,
    })
}
