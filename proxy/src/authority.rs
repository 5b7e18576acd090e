//! The certificate authority of one run. Its key is never written anywhere, so nothing can use it afterwards.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::{NamedGroup, ServerConfig};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// Some clients refuse a certificate that lasts more than 398 days.
const LIFE: Duration = Duration::from_secs(365 * 24 * 3600);

type Error = Box<dyn std::error::Error + Send + Sync>;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Result<Self, Error> {
        // A name of its own keeps it apart from the authority of a run around this one.
        let mut parameters = dated(&format!("lanfirst run {:016x}", getrandom::u64()?), Vec::new())?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// What it takes to answer as `host`, which is a name or an address.
    pub fn certify(&self, host: &str) -> Result<Arc<ServerConfig>, Error> {
        let (mut parameters, key) = (
            dated("lanfirst", vec![host.trim_matches(['[', ']']).into()])?,
            KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?,
        );
        parameters.use_authority_key_identifier_extension = true;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let chain = vec![parameters.signed_by(&key, &self.0)?.der().clone()];
        #[allow(deprecated, reason = "rustls warns that ring has no post-quantum key exchange")]
        let mut provider = rustls::crypto::ring::default_provider();
        // uv would choose it, and it costs milliseconds for each of its many connections.
        provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
        let builder = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
        let mut config =
            builder.with_no_client_auth().with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(config.into())
    }
}

fn dated(name: &str, hosts: Vec<String>) -> Result<CertificateParams, Error> {
    let (mut parameters, now) =
        (CertificateParams::new(hosts)?, rcgen::date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed()?);
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.not_before = now - DAY;
    parameters.not_after = now + LIFE;
    Ok(parameters)
}
