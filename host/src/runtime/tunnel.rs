//! TLS 1.3 around a link, for filters that allow nothing else.
//!
//! It is only a wrapping. The link's own handshake proves who is a member and keeps the secrets, so any certificate
//! will do, and a filter that opens TLS and signs it again learns nothing.

use std::io::{self, ErrorKind, Read, Write};
use std::net::IpAddr;
use std::sync::{Arc, LazyLock, Mutex};

use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::version::TLS13;
use rustls::{
    CipherSuite, ClientConfig, ClientConnection, Connection, DigitallySignedStruct, Error, ServerConfig,
    ServerConnection, SignatureScheme,
};

use crate::sync::lock;

/// The most plaintext in a TLS record. Sealing one at a time keeps the copies in cache.
const RECORD: usize = 16 << 10;

// They are made when first needed, which on an open LAN is never.
static CLIENT: LazyLock<Result<Arc<ClientConfig>, Error>> = LazyLock::new(client_settings);
static SERVER: LazyLock<Result<Arc<ServerConfig>, Error>> = LazyLock::new(server_settings);

/// One TLS session, which a connection's reader and its writer share.
pub(super) struct Tunnel(Mutex<Session>);

struct Session {
    tls: Connection,
    /// Whether the far end has closed it or broken its rules.
    has_ended: bool,
}

#[derive(Debug)]
struct AnyCertificate(Vec<SignatureScheme>);

impl Tunnel {
    /// An address in place of a name means that no name is sent.
    pub(super) fn client(to: IpAddr) -> Option<Self> {
        Self::new(CLIENT.clone().and_then(|settings| ClientConnection::new(settings, to.into())))
    }

    pub(super) fn server() -> Option<Self> {
        Self::new(SERVER.clone().and_then(ServerConnection::new))
    }

    /// Takes bytes off the front of `wrapped`, and puts what they carry in `out`. Zero means that all are used.
    pub(super) fn open(&self, wrapped: &mut &[u8], out: &mut [u8]) -> usize {
        let (mut session, mut filled) = (lock(&self.0), 0);
        while filled < out.len() && !session.has_ended {
            match session.tls.reader().read(&mut out[filled..]) {
                // What came before the end must reach the node before the writer hangs up.
                Ok(0) if filled > 0 => break,
                Ok(0) => session.has_ended = true,
                Ok(length) => filled += length,
                Err(error) if error.kind() != ErrorKind::WouldBlock => session.fail(&error),
                Err(_) if wrapped.is_empty() => break,
                Err(_) => session.take_in(wrapped).unwrap_or_else(|error| session.fail(&error)),
            }
        }
        filled
    }

    /// Replaces what is in `wrapped` with the session's own bytes, and the records that carry `bytes`.
    pub(super) fn seal(&self, bytes: &[u8], wrapped: &mut Vec<u8>) {
        wrapped.clear();
        wrapped.reserve(bytes.len() + bytes.len() / 512);
        for chunk in bytes.chunks(RECORD).chain([&[][..]]) {
            let mut session = lock(&self.0);
            session.put_out(chunk, wrapped).unwrap_or_else(|error| session.fail(&error));
        }
    }

    /// Whether a handshake message or an alert waits. For a connection that `is_closing`, the goodbye is one, once.
    pub(super) fn has_own_bytes(&self, is_closing: bool) -> bool {
        let mut session = lock(&self.0);
        if is_closing && !session.tls.is_handshaking() {
            session.tls.send_close_notify();
        }
        session.tls.wants_write()
    }

    /// Whether what was opened has left the writer something to do.
    pub(super) fn needs_writer(&self) -> bool {
        let session = lock(&self.0);
        session.has_ended || session.tls.wants_write()
    }

    pub(super) fn has_ended(&self) -> bool {
        lock(&self.0).has_ended
    }

    fn new(tls: Result<impl Into<Connection>, Error>) -> Option<Self> {
        let tls = tls.inspect_err(|error| log::warn!("cannot put a link inside TLS: {error}")).ok()?.into();
        Some(Self(Mutex::new(Session { tls, has_ended: false })))
    }
}

impl Session {
    fn take_in(&mut self, wrapped: &mut &[u8]) -> io::Result<()> {
        self.tls.read_tls(wrapped)?;
        self.tls.process_new_packets().map(drop).map_err(io::Error::other)
    }

    /// Until the handshake has ended the bytes wait, and they are only the link's first message.
    fn put_out(&mut self, bytes: &[u8], wrapped: &mut Vec<u8>) -> io::Result<()> {
        let written = self.tls.writer().write_all(bytes);
        while self.tls.wants_write() {
            self.tls.write_tls(wrapped)?;
        }
        written
    }

    fn fail(&mut self, error: &io::Error) {
        log::debug!("the TLS around a link has failed: {error}");
        self.has_ended = true;
    }
}

/// The link inside is encrypted already, so the cheapest cipher comes first.
fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "rustls warns that ring has no post-quantum key exchange")]
    let mut provider = ring::default_provider();
    provider.cipher_suites.sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

fn client_settings() -> Result<Arc<ClientConfig>, Error> {
    let provider = provider();
    let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms.supported_schemes()));
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13])?;
    let mut settings = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    settings.resumption = Resumption::disabled();
    Ok(Arc::new(settings))
}

/// The certificate's key is new on each run. Its name and its dates say nothing of this program or this machine.
fn server_settings() -> Result<Arc<ServerConfig>, Error> {
    let failed = |error: rcgen::Error| Error::General(error.to_string());
    let (key, mut fields) = (rcgen::KeyPair::generate().map_err(failed)?, rcgen::CertificateParams::default());
    fields.distinguished_name.push(rcgen::DnType::CommonName, "localhost");
    let certificate = fields.self_signed(&key).map_err(failed)?.into();
    let builder = ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let mut settings = builder.with_no_client_auth().with_single_cert(vec![certificate], key)?;
    settings.send_tls13_tickets = 0;
    Ok(Arc::new(settings))
}

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Carries `bytes` and whatever else waits, in portions of `size` and into room of that size.
    fn carry(from: &Tunnel, bytes: &[u8], to: &Tunnel, size: usize) -> Vec<u8> {
        let (mut wrapped, mut room, mut carried) = (Vec::new(), vec![0; size], Vec::new());
        from.seal(bytes, &mut wrapped);
        for mut portion in wrapped.chunks(size) {
            while let length @ 1.. = to.open(&mut portion, &mut room) {
                carried.extend(&room[..length]);
            }
        }
        carried
    }

    fn connected(size: usize) -> (Tunnel, Tunnel) {
        let (client, server) = (Tunnel::client([10, 0, 0, 1].into()).unwrap(), Tunnel::server().unwrap());
        assert_eq!(carry(&client, b"early", &server, size), b"");
        assert!(server.needs_writer());
        assert_eq!(carry(&server, b"", &client, size), b"");
        assert_eq!(carry(&client, b"", &server, size), b"early");
        (client, server)
    }

    #[test]
    fn bytes_arrive_whole_however_they_are_cut() {
        let bytes: Vec<u8> = (0..100_000_u32).map(|number| (number % 251) as u8).collect();
        for size in [1, 7, 4096, 1 << 20] {
            let (client, server) = connected(size);
            assert!(carry(&server, &bytes, &client, size) == bytes && carry(&client, &bytes, &server, size) == bytes);
        }
    }

    #[test]
    fn the_last_bytes_come_out_before_the_end_shows() {
        let (client, server) = connected(4096);
        let (mut last, mut goodbye) = (Vec::new(), Vec::new());
        client.seal(b"bye", &mut last);
        assert!(client.has_own_bytes(true));
        client.seal(b"", &mut goodbye);
        assert!(!client.has_own_bytes(true));
        let mut both = &[last, goodbye, b"more".into()].concat()[..];
        assert_eq!((server.open(&mut both, &mut [0; 99]), server.has_ended()), (3, false));
        assert_eq!((server.open(&mut both, &mut [0; 99]), server.has_ended()), (0, true));
    }

    #[test]
    fn a_damaged_record_ends_the_session_with_an_alert() {
        let ((client, server), mut wrapped) = (connected(4096), Vec::new());
        client.seal(b"content", &mut wrapped);
        wrapped[7] ^= 1;
        assert_eq!((server.open(&mut &wrapped[..], &mut [0; 99]), server.has_ended()), (0, true));
        assert!(carry(&server, b"", &client, 4096).is_empty() && client.has_ended());
    }
}
