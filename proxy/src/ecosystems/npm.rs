//! npm: tarballs at `NAME/-/FILE.tgz`, listed with their integrity by a package's document or by the lock file.

use std::collections::BTreeMap;

use lanfirst_core::origin::{Algorithm, Digest, Head, Url};
use serde::Deserialize;

use super::common::{Cover, Ecosystem, Learnt, checked_by, ends_in};
use crate::facts::Fact;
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
struct Lock {
    packages: BTreeMap<String, Tarball>,
}

#[derive(Deserialize)]
struct Tarball {
    #[serde(alias = "resolved")]
    tarball: Option<String>,
    integrity: Option<String>,
    shasum: Option<String>,
}

impl Ecosystem for Npm {
    /// Only `npm ci` is sure to have a hash for a tarball that no document has listed.
    fn recognise(&self, request: &Request) -> Option<Cover> {
        let agents = if request.field("npm-command") == "ci" { AGENTS } else { &[] };
        (request.url.path().contains("/-/") && ends_in(&request.url, &[".tgz"])).then(|| checked_by(request, agents))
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

    fn lock_files(&self) -> &'static [&'static str] {
        &["package-lock.json", "npm-shrinkwrap.json"]
    }

    fn read_lock(&self, text: &str) -> Learnt {
        serde_json::from_str(text)
            .into_iter()
            .flat_map(|lock: Lock| lock.packages.into_values())
            .filter_map(Tarball::fact)
            .collect()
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
        let listed = self.integrity.iter().flat_map(|list| list.split_whitespace()).filter_map(|hash| {
            match hash.split_once('-')? {
                ("sha512", value) => Digest::parse(Algorithm::Sha512, value),
                ("sha256", value) => Digest::parse(Algorithm::Sha256, value),
                ("sha1", value) => Digest::parse(Algorithm::Sha1, value),
                _ => None,
            }
        });
        let old = self.shasum.and_then(|hex| Digest::parse(Algorithm::Sha1, &hex));
        Some((Url::parse(&self.tarball?).ok()?, Fact::new(listed.chain(old))))
    }
}
