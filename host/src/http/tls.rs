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
    configuration: async_lock::OnceCell<std::sync::Arc<rustls::ClientConfig>>,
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

    /// A stream that `is_for_another` program fails if the server asks for a certificate, which that program may have.
    #[cfg(feature = "http")]
    pub(super) async fn connect(
        &self,
        url: &Url,
        stream: Box<dyn Stream>,
        is_for_another: bool,
        workers: &Workers,
    ) -> io::Result<Box<dyn Stream>> {
        let configure = || {
            let roots = self.roots.clone();
            workers.run(|| roots.configuration())
        };
        let mut configuration = self.configuration.get_or_try_init(configure).await.map_err(io::Error::other)?.clone();
        let asked = std::sync::Arc::new(super::trust::Asked::default());
        if is_for_another {
            std::sync::Arc::make_mut(&mut configuration).client_auth_cert_resolver = asked.clone();
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = host.try_into().map_err(|_| io::Error::other(rustls::Error::UnsupportedNameType))?;
        let secured = futures_rustls::TlsConnector::from(configuration).connect(name, stream).await?;
        if asked.0.get().is_some() {
            Err(io::Error::other("it asks for a client certificate"))
        } else {
            Ok(Box::new(secured))
        }
    }

    #[cfg(not(feature = "http"))]
    pub(super) async fn connect(
        &self,
        _: &Url,
        _: Box<dyn Stream>,
        _: bool,
        _: &Workers,
    ) -> io::Result<Box<dyn Stream>> {
        Err(super::error::malformed("TLS, which this build lacks; build it with the `http` feature"))
    }
}
