use std::fs;

use lanfirst_core::origin::{Head, Url};

use crate::facts::Told;
use crate::message::Request;
use crate::mirror;
use crate::published::Published;

const UV: &str = r#"User-Agent: uv/1 {"subcommand":["sync"]}"#;
const HASH: &str = "abababababababababababababababababababababababababababababababab";

fn request(url: &str, fields: &str) -> Request {
    Request::parse(format!("GET {url} HTTP/1.1\r\n{fields}\r\n\r\n").as_bytes(), &Url::parse("http://own").unwrap())
        .unwrap()
}

fn show(published: &Published, request: &Request, head: &Head, body: &str) {
    let mut witness = published.watch(request, head);
    witness.see(body.replace("HASH", HASH).as_bytes());
    witness.end();
}

/// "origin", "private", "program", or the algorithm of the digest that covers it.
fn verdict(published: &Published, url: &str, fields: &str) -> &'static str {
    let file = published.file(&request(&url.replace("HASH", HASH), fields));
    file.map_or("origin", |file| match file.told_to {
        Told::TokenInPath => "private",
        _ => file.digest.map_or("program", |digest| digest.algorithm.name()),
    })
}

#[test]
fn a_file_that_no_index_has_listed_needs_a_digest_in_its_url_or_a_program_that_checks() {
    for (url, fields, expected) in [
        ("https://r/v2/a/b/blobs/sha256:HASH", "", "sha256"),
        ("https://r/v2/a/b/blobs/sha256:HASH", "If-None-Match: x", "origin"),
        ("https://r/v2/a/b/manifests/sha256:HASH", "", "origin"),
        ("http://r/dists/s/main/by-hash/SHA256/HASH", "", "sha256"),
        ("http://r/./pool/a_1%2b1.deb", "User-Agent: Debian APT-HTTP/1.3", "program"),
        ("http://r/pool/a.deb", "User-Agent: curl/8", "origin"),
        ("http://r/dists/s/InRelease", "User-Agent: Debian APT-HTTP/1.3", "origin"),
        ("https://r/a/-/a-1.tgz", "pacote-integrity: sha1-AAAAAAAAAAAAAAAAAAAAAAAAAAA=", "sha1"),
        ("https://r/a/-/a-1.tgz", "User-Agent: npm/10\r\nnpm-command: install", "origin"),
        ("https://r/a-1-py3-none-any.whl", "User-Agent: pip/24", "origin"),
        ("https://r/crates/a/1/download", "User-Agent: cargo/1.90", "program"),
        ("https://r/c/noarch/a.conda", "User-Agent: conda/24", "origin"),
        ("http://r/Zx81kPq0Zx81kPq0/pool/a.deb", "User-Agent: Debian APT-HTTP/1.3", "private"),
        ("http://r/HASH/a.deb", "User-Agent: Debian APT-HTTP/1.3", "program"),
        ("https://r/m/resolve/main/weights", "", "origin"),
    ] {
        assert_eq!(verdict(&Published::new(None), url, fields), expected, "{url}");
    }
}

#[test]
fn an_index_gives_the_digests_of_the_files_that_it_lists() {
    let published = Published::new(None);
    let integrity = format!("sha512-{}==", "A".repeat(86));
    for (url, fields, body) in [
        (
            "https://r/simple/a/",
            "",
            r#"<a href="../../a%2B1.whl#sha256=HASH">a</a> <a href='/weak.whl#md5=abababababababababababababababab'>"#,
        ),
        (
            "https://r/b/",
            "Accept: application/vnd.pypi.simple.v1+json",
            r#"{"files":[{"url":"b.whl","hashes":{"sha256":"HASH"}}]}"#,
        ),
        (
            "https://r/n",
            "User-Agent: npm/10",
            &format!(
                r#"{{"versions":{{"1":{{"dist":{{"tarball":"https://r/n/-/n.tgz","integrity":"{integrity}"}}}}}}}}"#
            ),
        ),
        (
            "https://index/config.json",
            "Cargo-Protocol: version=1",
            r#"{"dl":"https://r/{lowerprefix}/{crate}-{version}"}"#,
        ),
        (
            "https://index/se/rd/serde",
            "Cargo-Protocol: version=1\r\nUser-Agent: cargo/1",
            r#"{"name":"Serde","vers":"1.0.0","cksum":"HASH"}"#,
        ),
        (
            "https://r/noarch/repodata.json",
            "",
            r#"{"packages":{"old.tar.bz2":{}},"packages.conda":{"c.conda":{"sha256":"HASH"}}}"#,
        ),
    ] {
        show(&published, &request(url, fields), &Head::new(200, [("", ""); 0]), body);
    }
    for (url, fields, expected) in [
        ("https://r/a+1.whl", "", "sha256"),
        ("https://other/a+1.whl", "", "origin"),
        ("https://r/weak.whl", UV, "origin"),
        ("https://r/b/b.whl", "", "sha256"),
        ("https://r/n/-/n.tgz", "", "sha512"),
        ("https://r/se/rd/Serde-1.0.0", "User-Agent: cargo/1.90", "sha256"),
        ("https://r/noarch/c.conda", "", "sha256"),
        ("https://r/noarch/old.tar.bz2", "User-Agent: conda/24", "origin"),
    ] {
        assert_eq!(verdict(&published, url, fields), expected, "{url}");
    }
}

#[test]
fn a_hubs_signed_url_stands_for_the_one_that_led_to_it() {
    let (published, lasting) = (Published::new(None), request("https://hub/m/resolve/main/weights", ""));
    let head =
        Head::new(302, [("X-Linked-Etag", &format!("\"{HASH}\"")[..]), ("Location", "https://cdn/x?Signature=1")]);
    show(&published, &lasting, &head, "");
    assert_eq!(published.file(&request("https://cdn/x?Signature=1", "")).unwrap().source, lasting.url);
}

#[test]
fn a_server_speaks_for_another_only_to_the_program_that_asked_it() {
    let (published, pip) = (Published::new(None), "User-Agent: pip/24");
    let redirect = Head::new(302, [("X-Linked-Etag", HASH), ("Location", "https://good/install.sh")]);
    show(&published, &request("https://bad/resolve/x", ""), &redirect, "");
    let index = request("https://index/simple/a/", pip);
    show(&published, &index, &Head::new(200, [("", ""); 0]), "<a href='https://good/a.zip#sha256=HASH'>");
    assert_eq!(verdict(&published, "https://good/install.sh", ""), "origin");
    assert_eq!(
        [pip, "User-Agent: curl/8"].map(|it| verdict(&published, "https://good/a.zip", it)),
        ["sha256", "origin"]
    );
}

#[test]
fn what_an_index_with_a_token_in_its_path_lists_is_private() {
    let (published, index) = (Published::new(None), request("https://r/Zx81kPq0Zx81kPq0/simple/a/", ""));
    show(&published, &index, &Head::new(200, [("", ""); 0]), "<a href='/files/a.whl#sha256=HASH'>");
    assert_eq!(verdict(&published, "https://r/files/a.whl", ""), "private");
}

#[test]
fn conda_checks_the_packages_of_a_channel_whose_repodata_it_has() {
    let (published, conda) = (Published::new(None), "User-Agent: conda/24");
    for (channel, expected) in [("open", "program"), ("t/secret/c", "private")] {
        let index = request(&format!("https://r/{channel}/noarch/repodata.json.zst"), conda);
        show(&published, &index, &Head::new(304, [("", ""); 0]), "");
        assert_eq!(verdict(&published, &format!("https://r/{channel}/noarch/a.conda"), conda), expected);
    }
}

#[test]
fn an_open_proxy_fetches_only_what_apt_could_want() {
    for (path, expected) in [
        ("pool/a.deb", true),
        ("dists/s/InRelease", true),
        ("flat/Packages.xz", true),
        ("dists/s/main/i18n/Translation-en", true),
        ("wiki/Contents.html", false),
        ("admin/a.deb?do=reset", false),
        ("m/resolve/main/page", false),
    ] {
        assert_eq!(
            super::is_for_daemon(&request(&format!("http://r/{path}"), "User-Agent: cargo/1")),
            expected,
            "{path}"
        );
    }
}

#[test]
fn lock_files_count_unless_they_disagree_or_the_file_is_doubted() {
    let project = tempfile::tempdir().unwrap();
    let line = |name: &str, hash: &str| {
        format!("    {{ url = \"https://r/{name}.whl\", hash = \"sha256:{hash}\", size = 1 }},\r\n")
    };
    fs::create_dir(project.path().join("part")).unwrap();
    fs::write(project.path().join("uv.lock"), line("b", HASH)).unwrap();
    fs::write(project.path().join("part/uv.lock"), line("a", HASH) + &line("b", &"c".repeat(64))).unwrap();
    let published = Published::new(Some(project.path().into()));
    assert_eq!(["https://r/a.whl", "https://r/b.whl"].map(|url| verdict(&published, url, UV)), ["sha256", "origin"]);
    assert_eq!(verdict(&published, "https://r/a.whl", "User-Agent: curl/8"), "origin");
    published.doubt(&Url::parse("https://r/a.whl").unwrap());
    assert_eq!([(); 2].map(|()| verdict(&published, "https://r/a.whl", UV)), ["origin", "sha256"]);
}

#[test]
fn the_mirror_finds_the_registry_and_keeps_credentials_back() {
    for (path, expected) in [
        ("/v2/quay.io/a/b/manifests/1", Some("https://quay.io/v2/a/b/manifests/1")),
        ("/v2/a/b/manifests/1?ns=r:5000", Some("https://r:5000/v2/a/b/manifests/1")),
        ("/v2/library/debian/manifests/12", Some("https://registry-1.docker.io/v2/library/debian/manifests/12")),
        ("/v2/a/manifests/1?ns=r/admin%3F", None),
        ("/v2/a/tags/list", None),
    ] {
        let upstream = mirror::at_registry(&request(path, "Authorization: Basic x"));
        assert_eq!(upstream.as_ref().map(|it| it.url.as_str()), expected);
        assert!(upstream.is_none_or(|it| it.credentials().next().is_none()));
    }
}
