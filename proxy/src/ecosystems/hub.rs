//! A model hub: files at `…/resolve/REVISION/FILE`. The program asks for the head first, which has the digest, and
//! then goes straight to where that leads. It checks nothing itself.

use lanfirst_core::origin::{self, Algorithm, Digest, Head, Resource, Url};

use super::common::{Cover, Ecosystem};
use crate::facts::{Fact, Learnt};
use crate::message::Request;

pub struct Hub;

impl Ecosystem for Hub {
    fn recognise(&self, request: &Request) -> Option<Cover> {
        ["/resolve/", "/resolve-cache/"].iter().any(|part| request.url.path().contains(part)).then_some(Cover::Nothing)
    }

    /// Its tokens go in headers, and its paths are full of hashes.
    fn has_token(&self, _: &Url) -> bool {
        false
    }

    /// A large file has its SHA-256 on the redirect. A small one's ETag is the hash that git gives it.
    fn learn(&self, request: &Request, head: &Head, _: &[u8]) -> Learnt {
        let own_tag = || head.text("x-repo-commit").and(head.text("etag")).filter(|_| head.is_whole());
        let Some(tag) = self.recognise(request).and(head.text("x-linked-etag").or_else(own_tag)) else {
            return Learnt::default();
        };
        let read = |algorithm| Digest::parse(algorithm, tag.trim_start_matches("W/"));
        let fact = Fact::new(read(Algorithm::Sha256).or_else(|| read(Algorithm::GitBlob)));
        // A server may not speak for a URL of another that a program could come by in any other way.
        let is_its_own = |url: &Url| {
            url.origin() == request.url.origin()
                || Resource::parse(url.as_str(), &[]).is_ok_and(|it| it.with_public_path().has_credential())
        };
        let signed =
            head.location().and_then(|location| origin::redirect(&request.url, location).ok()).filter(is_its_own);
        let elsewhere = signed.map(|url| (url, Fact { source: Some(request.url.clone().into()), ..fact.clone() }));
        [(request.url.clone(), fact)].into_iter().chain(elsewhere).collect()
    }

    fn other_agents(&self) -> &'static [&'static str] {
        &["huggingface", "python-httpx"]
    }
}
