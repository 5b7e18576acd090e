//! Many sources in one command.

use super::*;

/// Each path's file is full of that path.
fn server() -> HttpServer {
    HttpServer::start(|request| match request.target.as_str() {
        "/missing" => Response::new(404),
        path => File::new(path.repeat(5000).into_bytes()).answer(request),
    })
}

fn holds(office: &Office, file: &str, path: &str) -> bool {
    fs::read(office.home("a").join(file)).is_ok_and(|bytes| bytes == path.repeat(5000).as_bytes())
}

#[test]
fn a_list_is_read_as_people_save_it() {
    let (office, server) = (Office::new(), server());
    let list =
        format!("\u{feff}{}\r\n\r\n# tools\r\n\t {}  # the second\r\n{0}", server.url("/one"), server.url("/two"));
    let utf16: Vec<u8> = list.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (folder, bytes) in [("utf8", list.into_bytes()), ("utf16", utf16)] {
        fs::write(office.home("a").join("list"), bytes).unwrap();
        let mut run = office.start("a", &format!("get --input list --dir {folder}"));
        assert_eq!((run.status(), &run.event("summary")["done"]), (0, &2.into()), "{}", run.stderr());
        assert!(holds(&office, &format!("{folder}/one"), "/one") && holds(&office, &format!("{folder}/two"), "/two"));
    }
    fs::write(office.home("a").join("list"), b"\xff\x00\x01").unwrap();
    assert_eq!(office.start("a", "get --input list").status(), 2);
}

#[test]
fn one_failure_stops_no_other_and_the_summary_names_it() {
    let (office, server) = (Office::new(), server());
    let mut run = office.start("a", &format!("get {} {}", server.url("/missing"), server.url("/good")));
    assert_eq!((run.status(), &run.event("summary")["failed"][0]), (3, &server.url("/missing").into()));
    assert!(
        holds(&office, "good", "/good") && run.stderr().contains(&format!("1 of 2 failed: {}", server.url("/missing")))
    );
    let mut run =
        office.start("a", &format!("get {} no-such.torrent {}", server.url("/missing"), server.url("/other")));
    assert!(run.status() == 1 && holds(&office, "other", "/other"));
}

#[test]
fn sources_with_one_file_name_each_get_their_own_even_with_force() {
    let (office, server) = (Office::new(), server());
    let urls = ["/a/f", "/b/F", "/c/f.1", "/d/f"].map(|path| server.url(path)).join(" ");
    for flags in ["", "", " --force"] {
        assert_eq!(office.start("a", &format!("get {urls}{flags}")).status(), 0);
        assert!(
            [("f", "/a/f"), ("F.2", "/b/F"), ("f.1", "/c/f.1"), ("f.3", "/d/f")]
                .iter()
                .all(|(file, path)| holds(&office, file, path))
        );
    }
}

#[test]
fn flags_that_fit_only_one_source_are_refused_for_several() {
    let (office, server) = (Office::new(), server());
    for flag in ["-o one".into(), format!("--sha256 {}", "a".repeat(64))] {
        assert_eq!(office.start("a", &format!("get {} {} {flag}", server.url("/a"), server.url("/b"))).status(), 2);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn machines_that_run_one_list_together_take_each_file_once() {
    let (office, server) = (Office::new(), server());
    let list: Vec<String> = (100..300).map(|number| server.url(&format!("/file-{number}"))).collect();
    let mut hub = office.start("hub", "serve");
    hub.event("serving");
    let mut runs = ["a", "b", "c"].map(|machine| {
        fs::write(office.home(machine).join("list"), list.join("\n")).unwrap();
        get_beside(&office, machine, &hub, "--input list --stay")
    });
    let from_origin: u64 = runs.iter_mut().map(|run| run.event("summary")["origin_bytes"].as_u64().unwrap()).sum();
    assert!(holds(&office, "file-299", "/file-299") && runs.iter_mut().all(|run| run.event("summary")["done"] == 200));
    assert!(from_origin < 200 * 45_000 * 3 / 2, "{from_origin}");
}
