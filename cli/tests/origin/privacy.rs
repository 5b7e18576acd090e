//! What only one user may have reaches no neighbour.

use super::*;

/// Has a member that serves get `url`, and checks that it names the flag and that the group is offered nothing.
fn stays_private(file: &File, url: &str, options: &[&str]) {
    let office = Office::new();
    let server = office.start("a", "serve");
    let mut run = office.start_with("a", &format!("get {url}"), |command| command.args(options));
    run.delivers(&file.bytes);
    assert!(run.event("done")["private"] == true && run.stderr().contains("--share-private"), "{}", run.stderr());
    office.start_with("a", &format!("get {url}"), |command| command.args(options)).delivers(&file.bytes);
    assert!(files_in(&office.home("a").join("state/holdings")).is_empty(), "{url}");

    let asking = format!("{url} --lan-only --share-private --patience 1");
    let mut runs = [String::new(), format!(" --sha256 {}", sha256(file))]
        .map(|pin| get_beside(&office, &format!("b{}", pin.len()), &server, &format!("{asking}{pin}")));
    assert_eq!(runs.each_mut().map(Run::status), [3, 3]);
}

#[test]
fn a_private_redirect_or_a_private_get_is_not_traded() {
    let file = noise(PIECE, 1);
    let served = file.clone();
    let origin = HttpServer::start(move |request| match (request.target.as_str(), request.method.as_str()) {
        ("/redirect", _) => Response::redirect("/public").header("Cache-Control", "private"),
        ("/get-only", "GET") => served.answer(request).header("Cache-Control", "private"),
        _ => served.answer(request),
    });
    stays_private(&file, &origin.url("/redirect"), &[]);
    stays_private(&file, &origin.url("/get-only"), &["--sha256", &sha256(&file)]);
}

#[test]
fn a_credential_keeps_a_download_private_pinned_or_not() {
    let file = noise(PIECE, 1);
    let (origin, digest) = (HttpServer::serving(file.clone()), sha256(&file));
    stays_private(&file, &origin.url("/file"), &["--sha256", &digest, "--header", "Authorization: Bearer a"]);
    stays_private(&file, &origin.url("/file?X-Amz-Signature=1"), &["--sha256", &digest]);
    stays_private(&file, &origin.url("/file?token=1"), &[]);
    stays_private(&file, &origin.url("/s/x7Kq2mWz9RbT4nVc/file.pdf"), &[]);
    stays_private(&file, &format!("http://me:pass@{}/file", origin.address()), &[]);
}

#[test]
fn a_private_download_takes_from_the_group_by_its_digest() {
    let (office, file) = (Office::new(), noise(SIZE, 1));
    let (origin, pin) = (HttpServer::serving(file.clone()), format!("--sha256 {}", sha256(&file)));
    let holder = office.holder("a", &format!("{} {pin}", origin.url("/file")));
    let mut private = get_beside(&office, "b", &holder, &format!("{} {pin}", origin.url("/file?token=1")));
    assert_eq!(private.delivers(&file.bytes).lan, SIZE);
    assert!(files_in(&office.home("b").join("state/holdings")).is_empty());
}
