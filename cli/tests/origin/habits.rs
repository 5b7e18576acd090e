//! Servers' odd habits cost neither the right file nor a second copy.

use super::*;

/// Two members in turn get the file, and the second takes all of it from the first.
#[track_caller]
fn costs_one_copy(script: impl Fn(&File, &Request) -> Response + Send + Sync + 'static) {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let served = file.clone();
    let origin = HttpServer::start(move |request| script(&served, request));
    let holder = office.holder("a", &origin.url("/file"));
    assert!(fs::read(office.home("a").join("file")).unwrap() == *file.bytes);
    assert_eq!(get_beside(&office, "b", &holder, &origin.url("/file")).delivers(&file.bytes).lan, SIZE);
}

#[test]
fn head_is_refused_or_describes_something_else() {
    for status in [200, 403, 404, 405] {
        costs_one_copy(move |file, request| match request.method.as_str() {
            "HEAD" => Response::new(status).header("ETag", "\"other\"").chunked(),
            _ => file.answer(request),
        });
    }
}

#[test]
fn vary_lists_harmless_headers() {
    costs_one_copy(|file, request| {
        file.answer(request).header("Vary", "Origin, Accept, User-Agent, Authorization, Cookie")
    });
}

#[test]
fn a_cookie_that_a_redirect_sets_is_wanted_back() {
    costs_one_copy(|file, request| match (request.target.as_str(), request.header("Cookie")) {
        ("/file", _) => Response::redirect("/gate").header("Set-Cookie", "pass=1"),
        (_, Some("pass=1")) => file.answer(request),
        _ => Response::new(403),
    });
}

#[test]
fn the_server_fails_while_it_wakes() {
    costs_one_copy(|file, request| {
        [500, 502, 503, 522].get(request.index).map_or_else(|| file.answer(request), |&it| Response::new(it))
    });
}

#[test]
fn each_backend_has_its_own_etag() {
    costs_one_copy(|file, request| {
        File { etag: Some(format!("\"backend {}\"", request.index % 3)), ..file.clone() }.answer(request)
    });
}

#[test]
fn the_body_comes_in_chunks_or_whole_whatever_is_asked() {
    costs_one_copy(|file, request| file.answer(request).chunked());
    costs_one_copy(|file, request| File { ranges: false, ..file.clone() }.answer(request));
    costs_one_copy(|file, request| File { ranges: false, ..file.clone() }.answer(request).chunked());
}

#[test]
fn a_redirect_leads_to_a_link_that_works_once() {
    let used = Mutex::new(Vec::new());
    costs_one_copy(move |file, request| match request.target.strip_prefix("/blob?ticket=") {
        None => Response::redirect(format!("/blob?ticket={}", request.index)),
        Some(ticket) if used.lock().unwrap().contains(&ticket.to_owned()) => Response::new(410),
        Some(ticket) => {
            used.lock().unwrap().push(ticket.to_owned());
            file.answer(request)
        }
    });
}

#[test]
fn a_link_that_works_once_is_asked_once() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let neighbour = office.start("a", "serve");
    for (machine, pin) in [("b", String::new()), ("c", format!(" --sha256 {}", sha256(&file)))] {
        let served = file.clone();
        let origin = HttpServer::start(
            move |request| if request.index == 0 { served.answer(request) } else { Response::new(410) },
        );
        get_beside(&office, machine, &neighbour, &format!("{}{pin}", origin.url("/file"))).delivers(&file.bytes);
    }
}

#[test]
fn an_origin_that_always_takes_twelve_seconds_works_in_a_group() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let served = file.clone();
    let origin = HttpServer::start(move |request| {
        thread::sleep(Duration::from_secs(12));
        served.answer(request)
    });
    let neighbour = office.start("a", "serve");
    get_beside(&office, "b", &neighbour, &origin.url("/file")).delivers(&file.bytes);
    assert_eq!(origin.requests().len(), 1);
}
