//! Connections to origins, made as downloads make them, for a proxy that speaks HTTP itself.

use std::sync::Arc;

use lanfirst_core::Id;
use lanfirst_core::origin::{Resource, Url};

use crate::http::{self, Error, Origin, Route, probe};
pub use crate::http::{Line, Stream};

/// One route. Two are equal if they make the same connections.
#[derive(Clone)]
pub struct Outbound {
    client: Arc<http::Client>,
    route: Route,
}

impl Outbound {
    pub(crate) fn new(clients: &http::Clients, route: &Route) -> Result<Self, Error> {
        Ok(Self { client: clients.on(route)?, route: route.clone() })
    }

    /// Its route.
    pub fn route(&self) -> &Route {
        &self.route
    }

    /// A new connection on which `url` can be asked for.
    pub async fn connect(&self, url: &Url) -> Result<Line, Error> {
        self.client.line(url).await
    }

    /// A stream to the URL's host and port, with nothing spoken on it yet.
    pub async fn tunnel(&self, url: &Url) -> Result<Box<dyn Stream>, Error> {
        Ok(self.client.reach(url).await?.0)
    }

    /// Starts TLS on such a stream. It fails if the server asks for a client certificate.
    pub async fn secure(&self, url: &Url, stream: Box<dyn Stream>) -> Result<Box<dyn Stream>, Error> {
        self.client.secure(url, stream, true).await
    }

    /// The body of a short answer.
    pub async fn get(&self, url: &Url, limit: usize) -> Result<Vec<u8>, Error> {
        self.origin(url, &[])?.get_small(limit).await
    }

    /// The content ID of the version that a request with these headers would get.
    pub async fn version(&self, url: &Url, headers: &[(String, String)]) -> Option<Id> {
        let origin = self.origin(url, headers).ok()?;
        probe::identify(&origin).await.ok()?.description.content_id(origin.resource().name())
    }

    fn origin(&self, url: &Url, headers: &[(String, String)]) -> Result<Origin, Error> {
        Origin::new(self.client.clone(), Resource::parse(url.as_str(), headers)?, None)
    }
}

impl PartialEq for Outbound {
    fn eq(&self, other: &Self) -> bool {
        self.route == other.route
    }
}
