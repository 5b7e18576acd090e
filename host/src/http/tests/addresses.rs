//! URLs, names and headers as people give them.

use super::*;

fn parsed(url: &str) -> Origin {
    open(url, Options::default()).unwrap()
}

#[test]
fn h8_pasted_forms_name_the_same_file() {
    for url in [
        "https://files.invalid/a%20b/%D0%AF+1%25.bin?v=1",
        "  HTTPS://Files.Invalid:443/a b/Я+1%.bin?v=1#top\r\n",
        "\"https://files.invalid/x/../a b/%d0%af+1%25.bin?v=1\"",
        "' https://me:pass@files.invalid/a%20b/\nЯ+1%25.bin?v=1 '",
        "<https://files.invalid/a b/Я+1%25.bin?v=1>",
        "“https://files.invalid/a b/Я+1%25.bin?v=1”",
    ] {
        let origin = parsed(url);
        assert_eq!(origin.canonical(), "https://files.invalid/a%20b/%D0%AF+1%25.bin?v=1", "{url}");
        assert_eq!(origin.file_name().unwrap(), "Я+1%.bin".as_bytes());
        assert_eq!(origin.has_credentials(), url.contains("pass"));
    }
    assert_eq!(parsed("http://me:pass@files.invalid:81/a?token=1").redacted(), "http://files.invalid:81/a");
}

#[test]
fn h8_names_reach_the_server_escaped_once() {
    let server = HttpServer::serving(File::new(*b"x"));
    let folder = open(&server.url("/my files/%23/?key=a b"), loopback()).unwrap();
    let names: [&[u8]; 4] = [b"..", b"a/b", "я #%20+?.bin".as_bytes(), b"\xff"];
    let child = folder.child(names.into_iter());
    let odd = open(&server.url("/[a]|^{b}`\"?[c]|^{d}`\\\""), loopback()).unwrap();
    for origin in [&folder, &child, &odd] {
        origin.probe(&NEVER).unwrap();
    }
    assert!(folder.is_folder_url() && !child.is_folder_url());
    assert_eq!(
        targets(&server)[..2],
        ["/my%20files/%23/?key=a%20b", "/my%20files/%23/a%2Fb/%D1%8F%20%23%2520%2B%3F.bin/%FF?key=a%20b"]
    );
    let below_file = parsed("http://files.invalid/seed").child([&b"a"[..]].into_iter());
    assert_eq!(below_file.canonical(), "http://files.invalid/seed/a");
}

#[test]
fn an_unsafe_last_segment_is_no_file_name() {
    for path in ["", "/a/", "/a/..", "/%2e%2e", "/..%2Fa", "/a%5Cb", "/a%00", "/a%0Ab", "/%1b[2J"] {
        assert_eq!(parsed(&format!("http://files.invalid{path}")).file_name(), None, "{path}");
    }
}

#[test]
fn what_is_not_an_http_url_is_refused() {
    let long = format!("http://files.invalid/{}", "a".repeat(40_000));
    for url in ["", "\"", "files.invalid/a", "ftp://files.invalid/a", "file:///a", "http://", "http://a b/", &long] {
        assert!(matches!(open(url, Options::default()), Err(Error::BadUrl { .. })), "{url}");
    }
}

#[test]
fn headers_that_would_change_the_request_are_refused() {
    let long = "a".repeat(40_000);
    for (name, value) in
        [("A", "1\r\nB: 2"), ("A", "1\n2"), ("A", "\0"), ("A B", "1"), ("", "1"), ("RANGE", "bytes=1-"), ("A", &long)]
    {
        let result = open("http://127.0.0.1/", with_header(name, value));
        assert!(matches!(result, Err(Error::BadHeader { position: 1, .. })), "{name}");
    }
}

#[test]
fn a_custom_header_replaces_ours_and_counts_as_a_credential() {
    let server = HttpServer::serving(File::new(*b"x"));
    let origin = open(&server.url("/"), with_header("user-agent", "builder/1")).unwrap();
    origin.probe(&NEVER).unwrap();
    assert!(origin.has_credentials());
    assert_eq!(sent(&server, "User-Agent"), ["builder/1"]);
}
