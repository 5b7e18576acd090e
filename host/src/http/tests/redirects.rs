//! Redirects, and what may follow them.

use super::*;

/// Signs a new URL on `store` for each request.
fn signer(store: &HttpServer) -> HttpServer {
    let url = store.url("/blob?signature=");
    HttpServer::start(move |request| Response::redirect(format!("{url}{}", request.index)))
}

#[test]
fn an_expired_signed_url_is_resolved_again_and_progress_is_kept() {
    let file = version(1);
    let served = file.clone();
    let store = HttpServer::start(move |request| match (request.index, request.target.as_str()) {
        (0 | 1, "/blob?signature=0") | (_, "/blob?signature=2") => served.answer(request),
        (3, "/blob?signature=1") => served.answer(request).cut_after(1000),
        _ => Response::new(403),
    });
    let front = signer(&store);
    let origin = origin_of(&front);
    fetch_exactly_at(&origin, "/blob", 0..100, &file);
    fetch_exactly_at(&origin, "/blob", 100..200, &file);
    assert_eq!(front.requests().len(), 1, "the signed URL is used while it lasts");

    fetch_exactly_at(&origin, "/blob", 200..LENGTH, &file);
    assert_eq!(sent(&front, "Range"), ["bytes=0-99", "bytes=200-999999", "bytes=1200-999999"]);
    assert_eq!(store.body_bytes(), LENGTH);
}

#[test]
fn an_expired_url_that_shows_a_page_is_resolved_again_too() {
    let file = version(1);
    let served = file.clone();
    let store = HttpServer::start(move |request| match request.index {
        0 | 2 => served.answer(request),
        _ => Response::new(200).body(*b"this link has expired"),
    });
    let front = signer(&store);
    let origin = origin_of(&front);
    fetch_exactly_at(&origin, "/blob", 0..100, &file);
    fetch_exactly_at(&origin, "/blob", 100..200, &file);
    assert_eq!(fetch_at(&origin, "/blob", 200..300, &file).0, Err(Error::Changed));
    assert_eq!(front.requests().len(), 3);
}

#[test]
fn a_mirror_is_kept_while_it_delivers_and_left_when_it_stops() {
    let file = version(1);
    let served = file.clone();
    let store = HttpServer::start(move |request| match request.target.as_str() {
        "/blob?signature=0" => served.answer(request).cut_after(if request.index < 3 { 1000 } else { 0 }),
        _ => served.answer(request),
    });
    let front = signer(&store);
    fetch_exactly_at(&origin_of(&front), "/blob", 0..9000, &file);
    assert_eq!(sent(&front, "Range"), ["bytes=0-8999", "bytes=3000-8999"]);
}

#[test]
fn credentials_stay_with_the_server_they_were_given_for() {
    let file = version(1);
    let store = HttpServer::serving(file.clone());
    let next = store.url("/blob");
    let front = HttpServer::start(move |request| match request.target.as_str() {
        "/file" => Response::redirect("/moved"),
        _ => Response::redirect(&next),
    });
    let url = format!("http://me:p%40ss@{}/file", front.address());
    let origin = open(&url, &[(" X-Token ", " secret\r\n")]).unwrap();
    describe(&origin).unwrap();
    fetch_exactly_at(&origin, "/blob", 0..100, &file);

    assert_eq!(sent(&front, "X-Token"), ["secret", "secret"]);
    assert_eq!(sent(&front, "Authorization"), ["Basic bWU6cEBzcw==", "Basic bWU6cEBzcw=="]);
    for name in ["X-Token", "Authorization", "Referer"] {
        assert_eq!(sent(&store, name), ["-", "-"]);
    }
}

#[test]
fn a_cookie_that_a_redirect_sets_goes_back_to_its_own_host_alone() {
    let file = version(1);
    let store = HttpServer::serving(file.clone());
    let next = format!("http://localhost:{}/blob", store.address().port());
    let front = HttpServer::start(move |request| match request.header("Cookie") {
        None => Response::redirect("/file").header("Set-Cookie", "seen=1; Path=/; HttpOnly"),
        Some(_) => Response::redirect(&next),
    });
    fetch_exactly_at(&origin_of(&front), "/blob", 0..100, &file);
    assert_eq!((sent(&front, "Cookie"), sent(&store, "Cookie")), (vec!["-".into(), "seen=1".into()], vec!["-".into()]));
}

#[test]
fn no_error_or_description_holds_a_secret() {
    let scripts: [fn(&server::Request) -> Response; 7] = [
        |_| Response::new(403).body(*b"secret"),
        |_| Response::new(500),
        |_| Response::new(503),
        |_| Response::new(200).header("bad secret", "secret"),
        |_| Response::redirect("/again?signature=secret"),
        |_| Response::redirect("ftp://me:secret@127.0.0.1/?signature=secret"),
        |_| Response::new(200).body(*b"x").cut_after(0),
    ];
    let mut texts = Vec::new();
    for script in scripts {
        let server = HttpServer::start(script);
        let url = format!("http://secret:secret@{}/file?token=secret#secret", server.address());
        let origin = open(&url, &[("X-Token", "secret")]).unwrap();
        let error = stream(&origin).0.unwrap_err();
        texts.push(format!("{error} {error:?} {:?}", origin.resource()));
    }
    for (url, headers) in [
        ("http://me:secret@127.0.0.1:port/?secret", &[][..]),
        ("secret:secret@127.0.0.1/", &[]),
        ("http://127.0.0.1/", &[("Bearer secret", "")]),
        ("http://127.0.0.1/", &[("X-Token", "secret\nsecret")]),
    ] {
        let error = open(url, headers).err().unwrap();
        texts.push(format!("{error} {error:?}"));
    }
    for text in texts {
        assert!(!text.contains("secret"), "{text}");
    }
}

#[test]
fn a_relative_location_is_escaped_once() {
    let file = version(1);
    for status in [301, 302, 303, 307, 308] {
        let moved =
            move |_: &_| Response::new(status).header("Location", "../b/да 1%20%23.bin?s=a%2Bb#part").body(*b"moved");
        let server = first_then(moved, honest(&file));
        fetch_exactly_at(
            &open(&server.url("/top/a/file"), &[]).unwrap(),
            "/top/b/да 1%20%23.bin?s=a%2Bb",
            5..10,
            &file,
        );
        assert_eq!(targets(&server), ["/top/a/file", "/top/b/%D0%B4%D0%B0%201%20%23.bin?s=a%2Bb"]);
    }
}

#[test]
fn a_redirect_loop_ends_in_an_error() {
    let server = HttpServer::start(|_| Response::redirect("file"));
    assert_eq!(fetch(&origin_of(&server), 0..1, &version(1)).0, Err(Error::TooManyRedirects { limit: 10 }));
    assert_eq!(server.requests().len(), 11);
}
