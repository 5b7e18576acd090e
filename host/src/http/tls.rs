//! TLS to origins and proxies, trusting what the system trusts or what the route names.

use std::io;

use lanfirst_core::origin::Url;

use super::connection::Stream;
use super::error::Error;
use super::route::Route;
use crate::workers::Workers;

/// Starts TLS on streams. The system's roots are read when they are first needed.
#[derive(Default)]
pub(super) struct Tls {
    #[cfg(feature = "http")]
    roots: super::trust::Roots,
    #[cfg(feature = "http")]
    connector: async_lock::OnceCell<futures_rustls::TlsConnector>,
}

impl Tls {
    #[cfg(feature = "http")]
    pub(super) fn new(route: &Route) -> Result<Self, Error> {
        Ok(Self { roots: super::trust::Roots::read(route)?, ..Self::default() })
    }

    #[cfg(not(feature = "http"))]
    pub(super) fn new(_: &Route) -> Result<Self, Error> {
        Ok(Self {})
    }

    #[cfg(feature = "http")]
    pub(super) async fn connect(
        &self,
        url: &Url,
        stream: Box<dyn Stream>,
        workers: &Workers,
    ) -> io::Result<Box<dyn Stream>> {
        let configure = || {
            let roots = self.roots.clone();
            workers.run(|| roots.configuration().map(Into::into))
        };
        let connector = self.connector.get_or_try_init(configure).await.map_err(io::Error::other)?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = host.try_into().map_err(|_| io::Error::other(rustls::Error::UnsupportedNameType))?;
        Ok(Box::new(connector.connect(name, stream).await?))
    }

    #[cfg(not(feature = "http"))]
    pub(super) async fn connect(&self, _: &Url, _: Box<dyn Stream>, _: &Workers) -> io::Result<Box<dyn Stream>> {
        Err(super::error::malformed("TLS, which this build lacks; build it with the `http` feature"))
    }
}
