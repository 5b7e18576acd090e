//! Which certificates are trusted: those that the system's verifier accepts, and those that are themselves roots.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;

/// The system's verifier refuses an authority's certificate as a server's own. But that is what `openssl req -x509`
/// makes, and curl takes it if it is among the roots.
#[derive(Debug)]
struct Verifier {
    system: rustls_platform_verifier::Verifier,
    /// They are read again only once the system has refused a certificate.
    roots: LazyLock<Vec<CertificateDer<'static>>>,
}

/// Blocks while the system's roots are read.
pub(super) fn configuration() -> Result<Arc<ClientConfig>, Error> {
    // TLS runs on `ring`, like the links, so that the program holds one crypto library.
    #[allow(deprecated, reason = "rustls warns that ring has no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier {
        system: rustls_platform_verifier::Verifier::new(provider.clone())?,
        roots: LazyLock::new(|| rustls_native_certs::load_native_certs().certs),
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".into()];
    Ok(Arc::new(config))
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
            if is_revoked || !self.roots.contains(certificate) {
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
