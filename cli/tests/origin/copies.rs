//! One copy leaves the origin, however members ask for it and however they came by it.

use super::*;

#[test]
fn pinned_and_bare_downloads_meet_in_either_order() {
    let file = noise(SIZE, 1);
    let pin = format!(" --sha256 {}", sha256(&file));
    for (first, second) in [(&pin[..], ""), ("", &pin[..])] {
        let (office, origin) = (Office::new(), HttpServer::serving(file.clone()));
        let holder = office.holder("a", &format!("{}{first}", origin.url("/file")));
        assert_eq!(
            get_beside(&office, "b", &holder, &format!("{}{second}", origin.url("/file"))).delivers(&file.bytes).lan,
            SIZE
        );
        assert_eq!(body_requests(&origin), 1);
    }
}

#[test]
fn a_machine_takes_its_own_copy_under_another_name() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let (origin, pin) = (HttpServer::serving(file.clone()), format!(" --sha256 {}", sha256(&file)));
    for (name, pin) in [("first", ""), ("second", ""), ("third", &pin), ("fourth", "")] {
        office.start("a", &format!("get {} -o {name}{pin}", origin.url("/file"))).delivers(&file.bytes);
    }
    assert_eq!(body_requests(&origin), 1);
}

#[test]
fn a_machine_takes_its_own_copy_of_a_folder_whose_sharer_has_gone() {
    let office = Office::new();
    fs::create_dir(office.home("a").join("folder")).unwrap();
    fs::write(office.home("a").join("folder/file"), "text").unwrap();
    let mut sharer = office.start("a", "share folder");
    let link = sharer.event("sharing")["link"].as_str().unwrap().to_owned();
    assert_eq!(get_beside(&office, "b", &sharer, &link).status(), 0);
    drop(sharer);
    assert_eq!(office.start("b", &format!("get {link} -o again")).event("done")["reused_bytes"], 4);
    assert_eq!(fs::read(office.home("b").join("again/file")).unwrap(), b"text");
}

#[test]
fn a_file_from_elsewhere_answers_to_its_url_once_it_is_shared_or_pinned() {
    let file = noise(SIZE, 1);
    let origin = HttpServer::serving(file.clone());
    let url = origin.url("/file");
    let pinned = format!("get {url} -o mine --sha256 {} --stay", sha256(&file));
    for (line, event) in [(format!("share mine --origin {url}"), "sharing"), (pinned, "done")] {
        let office = Office::new();
        fs::write(office.home("a").join("mine"), &file.bytes).unwrap();
        let mut holder = office.start("a", &line);
        holder.event(event);
        assert_eq!(get_beside(&office, "b", &holder, &url).delivers(&file.bytes).lan, SIZE);
    }
    assert_eq!(body_requests(&origin), 0);
}

#[test]
fn a_shared_file_that_differs_from_its_origin_does_not_answer_to_it() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let origin = HttpServer::serving(file.clone());
    fs::write(office.home("a").join("mine"), &noise(SIZE, 2).bytes).unwrap();
    let holder = office.start("a", &format!("share mine --origin {}", origin.url("/file")));
    wait_for("a warning", || holder.stderr().contains("the origin has other bytes").then_some(()));
    assert_eq!(get_beside(&office, "b", &holder, &origin.url("/file")).delivers(&file.bytes).lan, 0);
}
