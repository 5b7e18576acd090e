//! Which certificates are trusted: those that the system's verifier accepts, and those that are themselves roots.

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, LazyLock, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, WebPkiServerVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, NamedGroup, RootCertStore, SignatureScheme,
};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;

use super::route::Route;
use crate::text::printable_path;

const MAX_BUNDLE: u64 = 16 << 20;

/// The system's verifier refuses an authority's certificate as a server's own. But that is what `openssl req -x509`
/// makes, and curl takes it if it is among the roots.
#[derive(Debug)]
struct Verifier {
    system: Arc<dyn ServerCertVerifier>,
    given: Roots,
    /// They are read again only once the system has refused a certificate.
    system_roots: LazyLock<Vec<CertificateDer<'static>>>,
}

/// The authorities that a route names.
#[derive(Clone, Debug, Default)]
pub(super) struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    are_all: bool,
}

/// It has no client certificate, and notes that one was asked for.
#[derive(Debug, Default)]
pub(super) struct Asked(pub OnceLock<()>);

impl ResolvesClientCert for Asked {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let _ = self.0.set(());
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

impl Roots {
    pub(super) fn read(route: &Route) -> Result<Self, super::Error> {
        let mut certificates = Vec::new();
        for path in &route.roots {
            let bad = |reason: String| super::Error::BadRoots { path: printable_path(path), reason };
            let mut pem = Vec::new();
            let read = File::open(path).and_then(|file| file.take(MAX_BUNDLE).read_to_end(&mut pem));
            read.map_err(|error| bad(error.to_string()))?;
            let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
            let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
            certificates.extend(Some(found).filter(|it| !it.is_empty()).ok_or_else(|| bad("it has none".into()))?);
        }
        Ok(Self { certificates, are_all: route.only_these_roots })
    }

    /// Blocks while the system's roots are read.
    pub(super) fn configuration(self) -> Result<Arc<ClientConfig>, Error> {
        // TLS runs on `ring`, like the links, so that the program holds one crypto library.
        #[allow(deprecated, reason = "rustls warns that ring has no post-quantum key exchange")]
        let mut provider = rustls::crypto::ring::default_provider();
        // The first is guessed in the hello. Servers expect this one, and P-384 costs milliseconds.
        provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
        let provider = Arc::new(provider);
        let system: Arc<dyn ServerCertVerifier> = if self.are_all {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(self.certificates.clone());
            let verifier = WebPkiServerVerifier::builder_with_provider(store.into(), provider.clone()).build();
            verifier.map_err(|error| Error::General(error.to_string()))?
        } else if self.certificates.is_empty() {
            // On Windows, even an empty list of extra roots takes a chain engine of its own.
            Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?)
        } else {
            Arc::new(rustls_platform_verifier::Verifier::new_with_extra_roots(
                self.certificates.clone(),
                provider.clone(),
            )?)
        };
        let system_roots = LazyLock::new((|| rustls_native_certs::load_native_certs().certs) as fn() -> _);
        let verifier = Arc::new(Verifier { system, given: self, system_roots });
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.system.verify_server_cert(certificate, chain, name, ocsp, now).or_else(|refusal| {
            let is_revoked = refusal == CertificateError::Revoked.into();
            let is_root = self.given.certificates.contains(certificate)
                || (!self.given.are_all && self.system_roots.contains(certificate));
            if is_revoked || !is_root {
                return Err(refusal);
            }
            check_root(certificate, name, now).map(|()| ServerCertVerified::assertion())
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.system.supported_verify_schemes()
    }
}

/// Checks the dates and the name of a certificate that is trusted as it stands.
fn check_root(certificate: &CertificateDer<'_>, name: &ServerName<'_>, now: UnixTime) -> Result<(), Error> {
    let parsed = Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let fields = parsed.tbs_certificate();
    if now.as_secs() < fields.validity().not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    } else if now.as_secs() > fields.validity().not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    } else if !matches!(fields.get_extension::<SubjectAltName>(), Ok(None)) {
        return rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name);
    }
    // As with curl, the common name counts only where there are no alternative names.
    match fields.subject().common_name() {
        Ok(Some(common)) if common.value().eq_ignore_ascii_case(&name.to_str()) => Ok(()),
        _ => Err(CertificateError::NotValidForName.into()),
    }
}
