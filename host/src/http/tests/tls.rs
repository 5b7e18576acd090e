//! HTTPS, directly and through a proxy's tunnel.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use ureq::tls::Certificate;

use super::*;

/// A server with a self-signed certificate.
struct Secure {
    server: HttpServer,
    certificate: rcgen::Certificate,
}

impl Secure {
    fn start(name: &str, script: impl Fn(&server::Request) -> Response + Send + Sync + 'static) -> Self {
        let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        let config = ServerConfig::builder_with_provider(client::crypto()).with_safe_default_protocol_versions();
        let config = config.unwrap().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key);
        let config = Arc::new(config.unwrap());
        let wrap = move |socket| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
        Self { server: HttpServer::start_over(wrap, script), certificate: made.cert }
    }

    fn url(&self) -> String {
        format!("https://{}/file", self.server.address())
    }

    fn trusted(&self, options: Options, variables: &[(&str, &str)]) -> Origin {
        let roots = RootCerts::new_with_certs(&[Certificate::from_der(self.certificate.der()).to_owned()]);
        Origin::in_environment(&self.url(), options, Environment { roots, ..environment(variables) }).unwrap()
    }
}

#[test]
fn a_cut_download_resumes_over_tls() {
    let file = version(1);
    let secure = Secure::start("127.0.0.1", spoiled(&file, |response| response.cut_after(400_000)));
    fetch_exactly(&secure.trusted(loopback(), &[]), 0..LENGTH, &file);
    assert_eq!(sent(&secure.server, "Range"), ["-", "bytes=400000-999999", "bytes=800000-999999"]);
}

#[test]
fn an_untrusted_or_misnamed_certificate_is_refused_at_once() {
    let [untrusted, misnamed] = ["127.0.0.1", "other.invalid"].map(|name| Secure::start(name, |_| Response::new(200)));
    let origins = [open(&untrusted.url(), loopback()).unwrap(), misnamed.trusted(loopback(), &[])];
    for (origin, secure) in origins.iter().zip([&untrusted, &misnamed]) {
        let result = stream(origin).0;
        assert!(matches!(result, Err(Error::Tls { .. })), "{result:?}");
        assert_eq!((secure.server.connections(), secure.server.requests().len()), (1, 0));
    }
}

/// Runs itself again as the client, in a process with variables of its own.
#[test]
#[cfg(target_os = "linux")]
fn the_systems_roots_include_ssl_cert_file() {
    const URL: &str = "LANFIRST_TEST_TLS_URL";
    if let Ok(url) = std::env::var(URL) {
        return assert_eq!(get_small(&url, 10, true).unwrap(), b"trusted");
    }
    let secure = Secure::start("127.0.0.1", |_| Response::new(200).body(*b"trusted"));
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, secure.certificate.pem()).unwrap();
    let client = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("the_systems_roots_include_ssl_cert_file")
        .envs([(URL, secure.url().as_str()), ("no_proxy", "*")])
        .env("SSL_CERT_FILE", roots.path())
        .output()
        .unwrap();
    assert!(client.status.success(), "{}", String::from_utf8_lossy(&client.stdout));
    assert_eq!(secure.server.requests().len(), 1);
}

#[test]
fn h3_a_token_does_not_follow_a_redirect_out_of_tls() {
    let file = version(1);
    let plain = HttpServer::serving(file.clone());
    let url = plain.url("/file");
    let secure = Secure::start("127.0.0.1", move |_| Response::redirect(&url));
    fetch_exactly(&secure.trusted(with_header("Authorization", "Bearer a"), &[]), 0..9, &file);
    assert_eq!(sent(&secure.server, "Authorization"), ["Bearer a"]);
    assert_eq!(sent(&plain, "Authorization"), ["-"]);
}

#[test]
fn h9_https_goes_through_a_tunnel_that_sees_no_token() {
    let file = version(1);
    let secure = Secure::start("127.0.0.1", honest(&file));
    let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").unwrap(), secure.server.address());
    let variable = format!("http://me:p%40ss@{}", listener.local_addr().unwrap());
    let (report, reported) = std::sync::mpsc::channel();
    thread::spawn(move || {
        let (client, server) = (listener.accept().unwrap().0, TcpStream::connect(upstream).unwrap());
        report.send(server::Request::read(&mut BufReader::new(&client)).unwrap()).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &server, &mut &client));
            let _ = io::copy(&mut &client, &mut &server);
            let _ = server.shutdown(Shutdown::Both);
        });
    });
    let origin = secure.trusted(with_header("X-Token", "a"), &[("https_proxy", &variable)]);
    origin.probe(&NEVER).unwrap();
    fetch_exactly(&origin, 5..LENGTH, &file);

    let connect = reported.try_recv().unwrap();
    assert_eq!((connect.method.as_str(), &connect.target), ("CONNECT", &upstream.to_string()));
    assert_eq!((connect.header("Proxy-Authorization"), connect.header("X-Token")), (Some("Basic bWU6cEBzcw=="), None));
    assert_eq!(sent(&secure.server, "Proxy-Authorization"), ["-", "-"]);
}

#[test]
fn h9_a_proxy_that_wants_a_password_is_named() {
    let (server, proxy) = (HttpServer::start(|_| Response::new(200)), HttpServer::start(|_| Response::new(407)));
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://{}/", server.address());
        let origin = Origin::in_environment(&url, loopback(), environment(&[("all_proxy", &proxy.url(""))])).unwrap();
        assert_eq!(stream(&origin).0, Err(Error::ProxyRefused { host: server.address().to_string() }));
    }
}
