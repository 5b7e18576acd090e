//! From a request to the image mirror to the same request at the registry.

use lanfirst_core::origin::Url;

use crate::ecosystems::images;
use crate::message::Request;

pub const PING: &[u8] =
    b"HTTP/1.1 200 OK\r\nDocker-Distribution-API-Version: registry/2.0\r\nContent-Length: 0\r\n\r\n";

/// The registry is in `?ns=`, or is the first part of the name if that looks like a host, or else is Docker's own.
///
/// The program's credentials are meant for the mirror, and stay here.
pub fn at_registry(request: &Request) -> Option<Request> {
    let (name, kind @ ("manifests" | "blobs"), reference) = images::parts(&request.url)? else { return None };
    let named = request.url.query_pairs().find(|(key, _)| key == "ns").map(|(_, registry)| registry);
    let (registry, name) = match (named.as_deref(), name.split_once('/')) {
        (Some(registry), _) => (registry, name),
        (None, Some((host, rest))) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
        (None, _) => ("docker.io", name),
    };
    let registry = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
    if registry.contains(['/', '\\', '@', '?', '#']) || !request.is_read() {
        return None;
    }
    let mut upstream =
        Request::new(&request.method, Url::parse(&format!("https://{registry}/v2/{name}/{kind}/{reference}")).ok()?);
    for name in ["User-Agent", "Range"].into_iter().filter(|name| !request.field(name).is_empty()) {
        upstream.set_field(name, request.field(name));
    }
    upstream.set_field("Accept", &request.list("accept"));
    Some(upstream)
}
