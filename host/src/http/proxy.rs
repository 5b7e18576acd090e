//! The proxy variables, read as curl reads them.

use std::net::IpAddr;

use url::{Host, Url};

use super::error::Error;
use super::route::Route;

/// A variable's name and value.
type Variable = (&'static str, String);

#[derive(Clone, Default)]
pub(super) struct Proxies {
    http: Option<Variable>,
    https: Option<Variable>,
    exceptions: String,
}

impl Proxies {
    pub(super) fn from_variables(get: impl Fn(&str) -> Option<String>) -> Self {
        let first = |names: &[&'static str]| {
            let set = names.iter().filter_map(|&name| Some((name, get(name)?.trim().to_owned())));
            set.into_iter().find(|(_, value)| !value.is_empty())
        };
        Self {
            // Not HTTP_PROXY: under CGI, a request's Proxy header sets that.
            http: first(&["http_proxy", "all_proxy", "ALL_PROXY"]),
            https: first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            exceptions: first(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list.to_lowercase()).unwrap_or_default(),
        }
    }

    /// With the route's proxies in place of those that the variables name. An empty one means none.
    pub(super) fn on(self, route: &Route) -> Self {
        let named = |proxy: &String| Some(("the proxy", proxy.trim().to_owned())).filter(|(_, it)| !it.is_empty());
        let http = route.proxy.as_ref().or(route.http_proxy.as_ref()).map_or(self.http, named);
        Self { http, https: route.proxy.as_ref().map_or(self.https, named), exceptions: self.exceptions }
    }

    /// The proxy that requests for `url` go through.
    pub(super) fn choose(&self, url: &Url) -> Result<Option<Url>, Error> {
        let variable = if url.scheme() == "https" { &self.https } else { &self.http };
        match variable {
            Some((variable, value)) if !self.is_exception(url) => {
                parse(value).map(Some).ok_or(Error::BadProxy { variable })
            }
            _ => Ok(None),
        }
    }

    fn is_exception(&self, url: &Url) -> bool {
        let mut entries = self.exceptions.split([',', ' ', '\t']).filter(|entry| !entry.is_empty());
        entries.any(|entry| match url.host() {
            _ if entry == "*" => true,
            Some(Host::Domain(name)) => is_in_domain(name, entry),
            Some(Host::Ipv4(address)) => is_in_network(address.into(), entry),
            Some(Host::Ipv6(address)) => is_in_network(address.into(), entry),
            None => false,
        })
    }
}

pub(super) fn is_socks(proxy: &Url) -> bool {
    matches!(proxy.scheme(), "socks5" | "socks5h")
}

fn parse(value: &str) -> Option<Url> {
    let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
    let mut url = Url::parse(&format!("{scheme}://{rest}")).ok()?;
    // A parsed URL does not tell port 80 from none, and a proxy without one is on 1080.
    if url.scheme() == "http" && url.port().is_none() && !rest.trim_end_matches('/').ends_with(":80") {
        url.set_port(Some(1080)).ok()?;
    }
    if is_socks(&url) && url.port().is_none() {
        url.set_port(Some(1080)).ok()?;
    }
    (matches!(url.scheme(), "http" | "https") || is_socks(&url)).then_some(url)
}

fn is_in_domain(name: &str, domain: &str) -> bool {
    let prefix = name.trim_end_matches('.').strip_suffix(domain.trim_matches('.'));
    prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}

/// `network` is an address, or an address and a prefix length.
fn is_in_network(address: IpAddr, network: &str) -> bool {
    let (base, prefix) = network.split_once('/').map_or((network, None), |(base, prefix)| (base, Some(prefix)));
    let (common, width) = match (address, base.trim_matches(['[', ']']).parse()) {
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 32),
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) => ((a.to_bits() ^ b.to_bits()).leading_zeros(), 128),
        _ => return false,
    };
    prefix.map_or(Ok(width), str::parse).is_ok_and(|prefix| common >= prefix)
}
