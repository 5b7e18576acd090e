//! Container images: blobs at `/v2/NAME/blobs/sha256:HEX`. Manifests always come from the registry.

use lanfirst_core::origin::{Algorithm, Digest, Url};

use super::common::{Cover, Ecosystem};
use crate::message::Request;

pub struct Images;

impl Ecosystem for Images {
    fn recognise(&self, request: &Request) -> Option<Cover> {
        let (_, "blobs", reference) = parts(&request.url)? else { return None };
        let hex = reference.strip_prefix("sha256:").or(reference.strip_prefix("sha256%3A"))?;
        Digest::parse(Algorithm::Sha256, hex).map(Cover::Named)
    }

    /// Its tokens go in headers, and its paths are full of hashes.
    fn has_token(&self, _: &Url) -> bool {
        false
    }

    /// Go reads the variable only where the system has no store of its own.
    fn other_agents(&self) -> &'static [&'static str] {
        if cfg!(target_os = "linux") { &["Go-http-client"] } else { &[] }
    }
}

/// The repository, the kind of object and its reference.
pub fn parts(url: &Url) -> Option<(&str, &str, &str)> {
    let (rest, reference) = url.path().strip_prefix("/v2/")?.rsplit_once('/')?;
    rest.rsplit_once('/').map(|(repository, kind)| (repository, kind, reference))
}
