//! What an ecosystem must tell, and the tests of shape that several use.

use lanfirst_core::origin::{self, Digest, Head, Url};

use crate::facts::Learnt;
use crate::message::Request;
use crate::programs::Program;

/// What would cover a file that has the shape of a published one, if no index has listed it.
#[derive(Debug, PartialEq, Eq)]
pub enum Cover {
    /// The digest that the request itself names.
    Named(Digest),
    /// The digest in a lock file, since the program works from one.
    Lock,
    /// The program checks it, against a hash that it has from elsewhere.
    Program,
    Nothing,
}

pub trait Ecosystem: Sync {
    /// `None` if the request is for no published file of this ecosystem.
    fn recognise(&self, request: &Request) -> Option<Cover>;

    /// Whether a URL may have a token among its folders, and so would pass for a public one.
    fn has_token(&self, url: &Url) -> bool {
        has_token(url)
    }

    /// Whether the response's body lists files.
    fn is_index(&self, _request: &Request) -> bool {
        false
    }

    /// What a response says of files. `body` is decoded, and is empty unless it is an index.
    fn learn(&self, _request: &Request, _head: &Head, _body: &[u8]) -> Learnt {
        Learnt::default()
    }

    fn lock_files(&self) -> &'static [&'static str] {
        &[]
    }

    fn read_lock(&self, _text: &str) -> Learnt {
        Learnt::default()
    }

    /// Its programs that have variables of their own.
    fn programs(&self) -> &'static [Program] {
        &[]
    }

    /// How the User-Agent begins of those that read `SSL_CERT_FILE`.
    fn other_agents(&self) -> &'static [&'static str] {
        &[]
    }
}

pub fn segments(url: &Url) -> Vec<&str> {
    url.path_segments().into_iter().flatten().collect()
}

pub fn ends_in(url: &Url, endings: &[&str]) -> bool {
    endings.iter().any(|ending| url.path().ends_with(ending))
}

pub fn checked_by(request: &Request, agents: &[&str]) -> Cover {
    if request.is_from(agents) { Cover::Program } else { Cover::Nothing }
}

/// Indexes file archives under their long hashes, so those are no tokens.
pub fn has_token(url: &Url) -> bool {
    let is_hash = |folder: &str| matches!(folder.len(), 60 | 64) && folder.bytes().all(|byte| byte.is_ascii_hexdigit());
    segments(url).iter().rev().skip(1).any(|folder| origin::looks_random(folder) && !is_hash(folder))
}
