//! pip and uv: wheels and source archives, listed by a simple index in HTML (PEP 503) or JSON (PEP 691).

use std::collections::BTreeMap;

use lanfirst_core::origin::{Algorithm, Digest, Head, Resource, Url};
use serde::Deserialize;

use super::common::{Cover, Ecosystem, ends_in};
use crate::facts::{Fact, Learnt};
use crate::message::Request;
use crate::programs::{NO_SETTING, Program};

pub struct Python;

#[derive(Deserialize)]
struct Index {
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    url: String,
    hashes: BTreeMap<String, String>,
}

impl Ecosystem for Python {
    /// Neither program checks a file that it was given by its URL alone. uv names its subcommand.
    fn recognise(&self, request: &Request) -> Option<Cover> {
        let does = |verb| request.field("user-agent").contains(&format!(r#""subcommand":["{verb}"]"#));
        let cover =
            if request.is_from(&["uv/"]) && (does("sync") || does("run")) { Cover::Lock } else { Cover::Nothing };
        ends_in(&request.url, &[".whl", ".tar.gz", ".zip"]).then_some(cover)
    }

    fn is_index(&self, request: &Request) -> bool {
        let (path, accepted) = (request.url.path(), request.field("accept"));
        accepted.contains("vnd.pypi.simple")
            || (request.is_from(&["pip/", "uv/"]) && accepted.contains("text/html"))
            || (path.contains("/simple/") && path.ends_with('/'))
    }

    fn learn(&self, request: &Request, _: &Head, body: &[u8]) -> Learnt {
        if let Ok(Index { files }) = serde_json::from_slice(body) {
            let digest = |file: &File| Digest::parse(Algorithm::Sha256, file.hashes.get("sha256")?);
            return files
                .iter()
                .filter_map(|file| Some((request.url.join(&file.url).ok()?, Fact::new(digest(file)))))
                .collect();
        }
        let page = String::from_utf8_lossy(body);
        let links = page
            .split("href=")
            .skip(1)
            .filter_map(|rest| rest.trim_start_matches(['"', '\'']).split(['"', '\'', '>']).next());
        let urls = links.filter_map(|link| request.url.join(&link.replace("&amp;", "&")).ok());
        urls.filter_map(|url| {
            Some((url.clone(), Fact::new(Resource::parse(url.as_str(), &[]).ok()?.digests().to_vec())))
        })
        .collect()
    }

    fn lock_files(&self) -> &'static [&'static str] {
        &["uv.lock"]
    }

    /// uv writes each file on a line of its own, as `{ url = "…", hash = "sha256:…" }`.
    ///
    /// A package's own URL gets no digest: another project may name it too, and want what it holds now.
    fn read_lock(&self, text: &str) -> Learnt {
        let value = |line: &'_ str, start: &str| Some(line.split_once(start)?.1.split('"').next()?.to_owned());
        let file = |line: &str| {
            let digest = value(line, "hash = \"sha256:").and_then(|hex| Digest::parse(Algorithm::Sha256, &hex));
            Some((Url::parse(&value(line, "{ url = \"")?).ok()?, Fact::new(digest)))
        };
        text.lines().filter_map(file).collect()
    }

    fn programs(&self) -> &'static [Program] {
        &[
            Program {
                agents: &["pip/"],
                variables: &["PIP_CERT"],
                setting: ("cert", &["~/.config/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf"]),
                fallbacks: &["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"],
            },
            Program {
                agents: &["python-requests/", "poetry/"],
                variables: &["REQUESTS_CA_BUNDLE"],
                setting: NO_SETTING,
                fallbacks: &["CURL_CA_BUNDLE"],
            },
        ]
    }

    fn other_agents(&self) -> &'static [&'static str] {
        &["uv/"]
    }
}
