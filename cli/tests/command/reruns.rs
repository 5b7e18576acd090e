//! The same `get` again, after it has finished or has been cut off.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::http_server::{File, HttpServer};
use crate::machine::{Machine, noise};
use crate::stopping::abandon_url;

#[test]
fn a_download_with_no_group_resumes() {
    let bob = Machine::new();
    let (origin, content) = abandon_url(&bob);
    assert_eq!(bob.run(&["get", &origin.url("/data.bin"), "--json"]).done()["reused_bytes"], 4 << 20);
    assert!(bob.read("data.bin") == content);
}

#[test]
fn a_finished_download_is_left_alone_with_no_group_or_when_private() {
    let origin = HttpServer::serving(File::new(noise(100_000)));
    for (bob, path) in [(Machine::new(), "/file"), (Machine::member(), "/file?token=1")] {
        assert_eq!(bob.run(&["get", &origin.url(path), "--json"]).done()["origin_bytes"], 100_000);
        let before = origin.body_bytes();
        assert_eq!(bob.run(&["get", &origin.url(path), "--json"]).done()["reused_bytes"], 100_000);
        assert!(origin.body_bytes() - before < 2000);
    }
}

#[test]
fn a_file_with_no_version_is_compared_with_a_new_download() {
    let bob = Machine::new();
    let origin = HttpServer::start(|request| {
        File { etag: None, ..File::new(if request.index < 6 { *b"first" } else { *b"other" }) }.answer(request)
    });
    let (url, inode) = (origin.url("/file"), || fs::metadata(bob.home.join("file")).unwrap().ino());
    bob.run(&["get", &url]).ok();
    let before = inode();
    bob.run(&["get", &url]).ok();
    let first_failure = (0..6).map(|_| bob.run(&["get", &url])).find(|output| output.status != Some(0));
    first_failure.unwrap().refuses(2, "already exists");
    assert_eq!((inode(), bob.read("file"), bob.names()), (before, b"first".into(), vec!["file".into()]));
}
