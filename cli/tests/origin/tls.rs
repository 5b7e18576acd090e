//! HTTPS, directly and through a proxy's tunnel.

// Elsewhere the system's roots cannot be added to for one process.
#![cfg(target_os = "linux")]

use std::io::BufReader;
use std::net::Shutdown;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, date_time_ymd};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::*;

/// A server with a self-signed certificate. It sends no closure alert when it hangs up.
struct Secure {
    server: HttpServer,
    certificate: rcgen::Certificate,
}

impl Secure {
    fn start(script: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::with(CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), script)
    }

    fn with(parameters: CertificateParams, script: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let key = KeyPair::generate().unwrap();
        let certificate = parameters.self_signed(&key).unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        #[allow(deprecated, reason = "rustls warns that ring has no post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key);
        let config = Arc::new(config.unwrap());
        let wrap = move |socket| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
        Self { server: HttpServer::start_over(wrap, script), certificate }
    }

    fn url(&self) -> String {
        format!("https://{}/file", self.server.address())
    }

    /// Gets its file, with its certificate as the only root.
    fn get(&self, office: &Office, options: &str, variables: &[(&str, &str)]) -> Run {
        let roots = office.home("roots").join("roots.pem");
        fs::write(&roots, self.certificate.pem()).unwrap();
        let line = format!("get {}{options}", self.url());
        office.start_with("a", &line, |get| get.env("SSL_CERT_FILE", roots).envs(variables.iter().copied()))
    }
}

fn sent(server: &HttpServer, name: &str) -> Vec<String> {
    server.requests().iter().map(|request| request.header(name).unwrap_or("-").to_owned()).collect()
}

#[test]
fn a_cut_download_resumes() {
    let (office, file) = (Office::new(), noise(1_000_000, 1));
    let served = file.clone();
    let secure = Secure::start(move |request| served.answer(request).cut_after(400_000));
    secure.get(&office, "", &[]).delivers(&file.bytes);
    assert_eq!(sent(&secure.server, "Range"), ["-", "bytes=400000-999999", "bytes=800000-999999"]);
}

#[test]
fn a_body_that_ends_without_a_closure_alert_is_not_whole() {
    let (office, file) = (Office::new(), noise(1_000_000, 1));
    let secure = Secure::start(move |_| Response::new(200).body(file.bytes.clone()).until_close().cut_after(400_000));
    let mut run = secure.get(&office, "", &[]);
    assert!(run.status() == 1 && run.stderr().contains("cut after 400000 bytes"), "{}", run.stderr());
    assert!(!office.home("a").join("file").exists());
}

#[test]
fn an_untrusted_certificate_is_refused_at_once() {
    let (office, secure) = (Office::new(), Secure::start(|_| Response::new(200)));
    let error = office.start("a", &format!("get {}", secure.url())).event("error");
    assert!(error["message"].as_str().unwrap().starts_with("no secure connection"), "{error}");
    assert_eq!((secure.server.connections(), secure.server.requests().len()), (1, 0));
}

#[test]
fn a_root_that_is_the_servers_own_certificate_is_checked_for_its_name_and_dates() {
    for (names, common_name, years, is_authority, is_accepted) in [
        (&["127.0.0.1"][..], "other", (2000, 3000), true, true),
        (&[], "127.0.0.1", (2000, 3000), true, true),
        (&[], "other", (2000, 3000), true, false),
        (&["other.invalid"], "127.0.0.1", (2000, 3000), true, false),
        (&["other.invalid"], "other", (2000, 3000), false, false),
        (&["127.0.0.1"], "other", (2000, 2001), true, false),
        (&["127.0.0.1"], "other", (2999, 3000), true, false),
    ] {
        let mut parameters = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, common_name);
        parameters.is_ca = if is_authority { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
        (parameters.not_before, parameters.not_after) = (date_time_ymd(years.0, 1, 1), date_time_ymd(years.1, 1, 1));
        let (office, secure) = (Office::new(), Secure::with(parameters, |_| Response::new(200)));
        let outcome = (secure.get(&office, "", &[]).status(), secure.server.requests().is_empty());
        assert_eq!(outcome, if is_accepted { (0, false) } else { (1, true) }, "{names:?} {common_name} {years:?}");
    }
}

#[test]
fn a_token_does_not_follow_a_redirect_out_of_tls() {
    let (office, file) = (Office::new(), noise(1000, 1));
    let plain = HttpServer::serving(file.clone());
    let url = plain.url("/file");
    let secure = Secure::start(move |_| Response::redirect(&url));
    secure.get(&office, " --header Authorization:a", &[]).delivers(&file.bytes);
    assert_eq!([sent(&secure.server, "Authorization"), sent(&plain, "Authorization")], [["a"], ["-"]]);
}

#[test]
fn https_goes_through_a_tunnel_that_sees_no_token() {
    let (office, file) = (Office::new(), noise(1_000_000, 1));
    let served = file.clone();
    let secure = Secure::start(move |request| served.answer(request));
    let (listener, upstream) = (TcpListener::bind("127.0.0.1:0").unwrap(), secure.server.address());
    let variable = format!("http://me:p%40ss@{}", listener.local_addr().unwrap());
    let (report, reported) = mpsc::channel();
    thread::spawn(move || {
        let (client, server) = (listener.accept().unwrap().0, TcpStream::connect(upstream).unwrap());
        report.send(Request::read(&mut BufReader::new(&client)).unwrap()).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &server, &mut &client));
            let _ = io::copy(&mut &client, &mut &server);
            let _ = server.shutdown(Shutdown::Both);
        });
    });
    secure.get(&office, " --header X-Token:a", &[("https_proxy", &variable)]).delivers(&file.bytes);

    let connect = reported.try_recv().unwrap();
    assert_eq!((connect.method.as_str(), &connect.target), ("CONNECT", &upstream.to_string()));
    assert_eq!((connect.header("Proxy-Authorization"), connect.header("X-Token")), (Some("Basic bWU6cEBzcw=="), None));
    assert_eq!(sent(&secure.server, "Proxy-Authorization"), ["-"]);
}

#[test]
fn cacert_takes_the_place_of_the_systems_roots() {
    let (office, file) = (Office::new(), noise(1000, 1));
    let [secure, other] = [(); 2].map(|()| file.clone()).map(|file| Secure::start(move |request| file.answer(request)));
    for (name, text) in [("right", secure.certificate.pem()), ("wrong", other.certificate.pem()), ("empty", "".into())]
    {
        fs::write(office.home("a").join(name), text).unwrap();
    }
    assert_eq!([" --cacert wrong", " --cacert empty"].map(|flag| secure.get(&office, flag, &[]).status()), [1, 2]);
    office.start("a", &format!("get {} --cacert right", secure.url())).delivers(&file.bytes);
}
