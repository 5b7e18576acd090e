//! Proxies, and keeping to loopback. Were a guard to fail, its test would still reach only its own servers.

use super::*;

fn chosen(variables: &[(&str, &str)], url: &str) -> Result<Option<String>, Error> {
    Ok(environment(variables).proxies.choose(&url.parse().unwrap())?.map(String::from))
}

fn behind(variables: &[(&str, &str)], url: &str) -> Result<Origin, Error> {
    open_in(environment(variables), url, &[])
}

/// An address of `server` that does not count as loopback.
fn in_disguise(server: &HttpServer) -> String {
    format!("http://[::ffff:127.0.0.1]:{}/", server.address().port())
}

#[test]
fn plain_http_is_handed_to_the_proxy_by_its_whole_url() {
    let file = version(1);
    let (server, proxy) = (HttpServer::serving(file.clone()), HttpServer::serving(file.clone()));
    let (url, variable) = (server.url("/a%20b?c"), format!("me:p%40ss@{}", proxy.address()));
    let origin = behind(&[("http_proxy", &variable)], &url).unwrap();
    fetch_exactly(&origin, 0..5, &file);
    fetch_exactly(&origin, 5..300_000, &file);

    assert_eq!(targets(&proxy), [url.as_str(); 2]);
    assert_eq!(sent(&proxy, "Host"), [server.address().to_string().as_str(); 2]);
    assert_eq!(sent(&proxy, "Proxy-Authorization"), ["Basic bWU6cEBzcw=="; 2]);
    assert_eq!(sent(&proxy, "Authorization"), ["-"; 2]);
    assert_eq!((proxy.connections(), server.connections()), (1, 0));
}

#[test]
fn each_hop_of_a_redirect_chooses_its_own_route() {
    let file = version(1);
    let server = HttpServer::serving(file.clone());
    let direct = server.url("/direct");
    let proxy = HttpServer::start(move |_| Response::redirect(&direct));
    let variable = format!("http://me:pass@{}", proxy.address());
    let url = format!("http://localhost:{}/proxied", server.address().port());
    fetch_exactly_at(
        &behind(&[("http_proxy", &variable), ("NO_PROXY", "127.0.0.0/8")], &url).unwrap(),
        "/direct",
        0..9,
        &file,
    );

    assert_eq!((targets(&proxy), targets(&server)), (vec![url], vec!["/direct".into()]));
    assert_eq!(sent(&server, "Proxy-Authorization"), ["-"]);
}

#[test]
fn variables_apply_by_scheme() {
    let (http, https) = ("http://files.invalid/", "https://files.invalid/");
    let cases: [(&[_], _, _); 9] = [
        (&[("http_proxy", "a.invalid:3128")], http, Some("http://a.invalid:3128/")),
        (&[("http_proxy", "a.invalid:3128")], https, None),
        (&[("HTTP_PROXY", "a.invalid:3128")], http, None),
        (&[("HTTPS_PROXY", "a.invalid:3128")], http, None),
        (&[("HTTPS_PROXY", " HTTP://a.invalid\n")], https, Some("http://a.invalid:1080/")),
        (&[("HTTPS_PROXY", "a.invalid"), ("https_proxy", "http://b.invalid:80/")], https, Some("http://b.invalid/")),
        (&[("ALL_PROXY", "https://a.invalid")], http, Some("https://a.invalid/")),
        (&[("all_proxy", "a.invalid"), ("http_proxy", "b.invalid:1")], http, Some("http://b.invalid:1/")),
        (&[("http_proxy", "")], http, None),
    ];
    for (variables, url, proxy) in cases {
        assert_eq!(chosen(variables, url).unwrap().as_deref(), proxy, "{variables:?}");
    }
    for value in ["socks4://a.invalid:1080", "http://", "a b"] {
        assert_eq!(chosen(&[("all_proxy", value)], http), Err(Error::BadProxy { variable: "all_proxy" }));
    }
}

#[test]
fn no_proxy_matches_domains_and_networks() {
    for (list, host, is_direct) in [
        ("*", "files.invalid", true),
        ("other.invalid, Files.Invalid", "files.invalid:8080", true),
        ("files.invalid", "eu.files.invalid.", true),
        (".files.invalid", "files.invalid", true),
        ("files.invalid", "myfiles.invalid", false),
        (",", "files.invalid", false),
        ("192.0.2.7", "192.0.2.7", true),
        ("2.7", "192.0.2.7", false),
        ("192.0.2.0/25", "192.0.2.127", true),
        ("192.0.2.0/25", "192.0.2.128", false),
        ("192.0.2.7/33", "192.0.2.7", false),
        ("::1", "[::1]", true),
        ("2001:db8::/32", "[2001:db8::5]", true),
        ("2001:db8::/32", "192.0.2.7", false),
    ] {
        let proxy = chosen(&[("http_proxy", "a.invalid"), ("no_proxy", list)], &format!("http://{host}/")).unwrap();
        assert_eq!(proxy.is_none(), is_direct, "{host} in {list}");
    }
}

#[test]
fn loopback_only_refuses_other_hosts_as_urls_and_as_redirects() {
    for host in ["files.invalid", "localhost.invalid", "127.0.0.1.invalid", "192.0.2.1", "[2001:db8::1]"] {
        let refusal = Error::NotLoopback { host: host.into() };
        let url = format!("http://localhost@{host}/");
        assert_eq!(open(&url, &[]).err().unwrap(), refusal);

        let proxy = HttpServer::start(move |_| Response::redirect(&url));
        let origin = behind(&[("all_proxy", &proxy.url(""))], &proxy.url("/")).unwrap();
        assert_eq!(describe(&origin), Err(refusal.clone()));
        assert_eq!(stream(&origin).0, Err(refusal));
        assert_eq!(targets(&proxy), [proxy.url("/").as_str(); 2]);
    }
    for host in ["127.0.0.1", "127.255.0.9:81", "[::1]", "LocalHost"] {
        assert!(open(&format!("http://{host}/"), &[]).is_ok(), "{host}");
    }
}

#[test]
fn loopback_only_refuses_other_proxies_and_trackers() {
    let server = HttpServer::serving(File::new(*b"x"));
    let origin = behind(&[("http_proxy", &in_disguise(&server))], &server.url("/")).unwrap();
    assert!(matches!(describe(&origin), Err(Error::NotLoopback { .. })));
    assert!(matches!(open(&in_disguise(&server), &[]), Err(Error::NotLoopback { .. })));
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_proxy_that_cannot_reach_the_host_is_asked_again_and_only_407_blames_the_password() {
    let server = HttpServer::start(|_| Response::new(200));
    let url = format!("https://{}/", server.address());
    for (status, attempts) in [(502, 9), (503, 9), (504, 9), (403, 1), (407, 1)] {
        let proxy = HttpServer::start(move |_| Response::new(status));
        let error = describe(&behind(&[("all_proxy", &proxy.url(""))], &url).unwrap()).unwrap_err();
        assert_eq!((proxy.requests().len(), error.to_string().contains("password")), (attempts, status == 407));
        assert_eq!(error, Error::Proxy { host: server.address().to_string(), status });
    }
    let hanging_up = HttpServer::start_over(|_| std::io::empty(), |_| Response::new(200));
    assert!(describe(&behind(&[("all_proxy", &hanging_up.url(""))], &url).unwrap()).unwrap_err().is_outage());
    assert_eq!((hanging_up.connections(), server.connections()), (9, 0));
}

#[test]
fn a_proxy_that_wants_a_password_for_plain_http_is_named() {
    let (server, proxy) = (HttpServer::start(|_| Response::new(200)), HttpServer::start(|_| Response::new(407)));
    let origin = behind(&[("all_proxy", &proxy.url(""))], &server.url("/")).unwrap();
    assert_eq!(stream(&origin).0, Err(Error::Proxy { host: server.address().to_string(), status: 407 }));
}
