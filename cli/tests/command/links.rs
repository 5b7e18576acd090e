//! Symbolic links in a shared folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use lanfirst_core::torrent::{InfoBuilder, encode};
use serde_json::Value;

use crate::machine::{Machine, tree};

fn link(machine: &Machine, links: &[(&str, &str)]) {
    for (path, text) in links {
        let path = machine.home.join("project").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        symlink(text, path).unwrap();
    }
}

fn skipped(event: &Value) -> Vec<&str> {
    event["skipped"].as_array().unwrap().iter().map(|entry| entry["path"].as_str().unwrap()).collect()
}

#[test]
fn links_that_stay_inside_arrive_and_both_ends_are_told_of_the_others() {
    let (alice, bob) = (Machine::new(), Machine::new());
    alice.write("private/diary", "secret");
    alice.write("project/lib/kept", "text");
    let inside = [("a/b/top", "../.."), ("file", "./lib//kept"), ("lib64", "lib/"), ("self", "self"), ("gone", "x/y")];
    link(&alice, &inside);
    link(&alice, &[("a/round", "../lib/../lib64/kept")]);
    let expected = tree(&alice.home.join("project"));
    let outside = [("a/chain", "../up"), ("absolute", "/etc"), ("sly", "a/b/top/.."), ("up", "../private/diary")];
    link(&alice, &outside);

    let holder = alice.share("project");
    assert_eq!(skipped(&holder.sharing), outside.map(|(path, _)| path));
    for reused in [0, 4] {
        let done = bob.get(&holder, &[]).says("skipped up: it is a link that may lead out").done();
        assert_eq!((skipped(&done), &done["reused_bytes"]), (skipped(&holder.sharing), &reused.into()));
        assert_eq!(tree(&bob.home.join("project")), expected);
    }
}

#[test]
fn a_torrent_s_link_that_leads_out_is_not_made_and_none_is_written_through() {
    let bob = Machine::member();
    let write = |links: &[(&'static str, &'static str)], file: &str| {
        let mut info = InfoBuilder::new("project", 4);
        links.iter().for_each(|(path, text)| _ = info.add_link(path.split('/').map(str::as_bytes), text.as_bytes()));
        bob.write("t.torrent", encode(&info.add_file(file.split('/'), 0, false).finish(&[]), &[], &[]));
    };
    write(&[("here", "."), ("up", "here/.."), ("root", "/"), ("via", "root/etc"), ("d/far", "../../x")], "file");
    assert_eq!(skipped(&bob.run(&["get", "t.torrent", "--json"]).done()), ["up", "root", "via", "d/far"]);
    assert!(tree(&bob.home.join("project")).keys().eq(["file", "here"].map(Path::new)));

    write(&[("here", ".")], "here/file");
    bob.run(&["get", "t.torrent", "-o", "other"]).refuses(2, "clash");

    // The user's own link would carry this one out.
    link(&bob, &[("mine", "..")]);
    write(&[("via", "mine/t.torrent")], "file");
    for flag in ["--update", "--force"] {
        assert_eq!(skipped(&bob.run(&["get", "t.torrent", "--json", flag]).done()), ["via"]);
        assert!(!bob.home.join("project/via").is_symlink());
    }
}

#[test]
fn followed_links_arrive_as_what_they_lead_to_and_are_still_served_later() {
    let (alice, bob) = (Machine::member(), Machine::member());
    alice.write("elsewhere/file", "text");
    link(&alice, &[("file", "../elsewhere/file"), ("folder", "../elsewhere"), ("gone", "x"), ("up", "..")]);
    symlink("../project", alice.home.join("elsewhere/back")).unwrap();
    let link_text = alice.share_with("project", &["--follow-links"]).link;
    let mut server = alice.start(&["serve", "--json"]);
    let peer = format!("127.0.0.1:{}", server.event("serving")["port"]);

    let done = bob.run(&["get", &link_text, "--peer", &peer, "--json"]).done();
    assert_eq!(skipped(&done), ["folder/back", "gone", "up"]);
    assert_eq!(["project/file", "project/folder/file"].map(|path| bob.read(path)), [b"text"; 2]);
    assert!(tree(&bob.home).values().all(|kind| !kind.starts_with("link")));

    link(&alice, &[("keys", "../../state")]);
    alice.run(&["share", "project", "--follow-links"]).exits(2).says("secrets");
}
