//! From the responses to one request, redirects included, to the version and who may have it.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::IpAddr;

use url::Url;

use super::digest::{Algorithm, Digest};
use super::head::Head;
use super::resource::{self, Resource};
use super::secrets;
use super::validator::Validator;
use crate::Id;

/// One response on the way to a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hop {
    /// What was requested.
    pub url: Url,
    /// The response.
    pub head: Head,
    /// What the URL's host resolved to. It is empty behind a proxy.
    pub addresses: Vec<IpAddr>,
    /// Whether the request had a cookie that an earlier response had set.
    pub sent_cookie: bool,
}

/// What an origin says of its file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// Its length.
    pub length: Option<u64>,
    /// The text that tells this version from others, for [`Id::of_version`].
    pub validator: Option<String>,
    /// Whether it took a credential, or the origin forbids shared caches. Only its user can then allow it to be shared.
    pub is_private: bool,
    /// Whether it came by way of a host that means "this machine" or "this link". It is then never shared by its URL.
    pub is_local: bool,
    /// The digests that the origin offers, in order and each once.
    pub digests: Vec<Digest>,
}

impl Hop {
    /// A response whose request had no cookie, from a host whose addresses are not known.
    pub fn new(url: Url, head: Head) -> Self {
        Self { url, head, addresses: Vec::new(), sent_cookie: false }
    }

    /// Whether a download that began at `other` may go on here, if the validators agree. Some hosts sign the path.
    pub fn continues(&self, other: &Self) -> bool {
        let masked =
            |hop: &Self| (secrets::masked_path(&resource::canonical_path(&hop.url)), secrets::naming_query(&hop.url));
        masked(self) == masked(other)
    }

    /// Which file the URL names, without the host and the signed query, which mirrors vary.
    fn place(&self) -> String {
        match secrets::unsigned_query(&self.url) {
            query if query.is_empty() => resource::canonical_path(&self.url),
            query => format!("{}?{query}", resource::canonical_path(&self.url)),
        }
    }

    /// A credential of the user's makes the download private by itself, so only a cookie is left to vary by.
    fn forbids_sharing(&self) -> bool {
        self.head.has_token("cache-control", "private")
            || self.head.has_token("vary", "*")
            || (self.sent_cookie && self.head.has_token("vary", "cookie"))
    }

    /// The lowest private address of a host name. Such a name can lead each machine to another server.
    fn private_address(&self) -> Option<IpAddr> {
        let is_private = |address: &IpAddr| match address {
            // 100.64.0.0/10 is what carriers and overlay networks use.
            IpAddr::V4(address) => address.is_private() || address.to_bits() >> 22 == 0x6440 >> 6,
            IpAddr::V6(address) => address.is_unique_local(),
        };
        self.url.domain()?;
        self.addresses.iter().map(IpAddr::to_canonical).filter(is_private).min()
    }
}

impl Description {
    /// Describes the file in `last`, a 200 or a 206, to which the `redirects` have led from `resource`.
    pub fn of(resource: &Resource, redirects: &[Hop], last: &Hop) -> Self {
        let hops = || redirects.iter().chain([last]);
        // The redirects of the big public hosts are uncacheable, so `no-store` counts only for the file itself.
        let is_private = resource.has_credential()
            || hops().any(Hop::forbids_sharing)
            || last.head.has_token("cache-control", "no-store");
        let is_local = hops().any(|hop| resource::is_local(&hop.url, &hop.addresses));

        let mut digests = Digest::in_response(&last.head);
        digests
            .extend(redirects.iter().filter(|_| !last.head.is_encoded()).flat_map(|it| Digest::in_redirect(&it.head)));
        digests.sort();
        digests.dedup();

        let by_digest = || {
            let is_strong = |digest: &&Digest| digest.is_binding && digest.algorithm <= Algorithm::Sha512;
            digests.iter().find(is_strong).map(Digest::to_string)
        };
        let validator = Validator::of(&last.head).map(|validator| validator.to_string()).or_else(by_digest);
        let validator = validator.map(|validator| validator + &circumstances(resource, redirects, last));
        Self { length: last.head.file_length(), validator, is_private, is_local, digests }
    }

    /// The content ID of this version of `name`, if the origin has given both a length and a validator.
    pub fn content_id(&self, name: Id) -> Option<Id> {
        Some(Id::of_version(name, self.validator.as_ref()?.as_bytes(), self.length?))
    }
}

/// The lines that keep apart files which one validator could stand for. An ordinary URL has none.
fn circumstances(resource: &Resource, redirects: &[Hop], last: &Hop) -> String {
    let mut lines = String::new();
    let first = redirects.first().unwrap_or(last);
    if let Some(address) = first.private_address() {
        lines += &format!("\naddress {address}");
    }
    if last.place() != first.place() {
        lines += &format!("\nplace {}", last.place());
    }
    let mut varied: Vec<_> = resource.headers_for(&last.url).collect();
    varied.retain(|(name, _)| last.head.has_token("vary", name) && resource::is_anonymous(name));
    varied.sort();
    for (name, value) in varied {
        lines += &format!("\nheader {name}: {value}");
    }
    lines
}
