//! Files that change under a holder, and targets that are taken.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use crate::http_server::{self, HttpServer};
use crate::machine::{Machine, PIECE, noise, overwrite_secretly, sha256, tree};
use crate::relay::Stalled;

const LENGTH: usize = 20 * PIECE;

fn is_withdrawn(spoil: fn(&Path), reason: &str) {
    let (alice, bob, carol, content) = (Machine::member(), Machine::member(), Machine::member(), noise(LENGTH));
    alice.write("data.bin", &content);
    carol.write("data.bin", &content);
    let mut spoiled = alice.share("data.bin");
    spoil(&alice.home.join("data.bin"));

    let alone = bob.get(&spoiled, &["--patience", "3"]).says("nobody has");
    assert!(matches!(alone.status, Some(3 | 4)), "{alone:?}");
    assert!(!bob.home.join("data.bin").exists());
    assert!(spoiled.process.event("withdrawn")["reason"].as_str().unwrap().contains(reason));
    spoiled.process.wait().exits(5).says("withdrew");
    assert_eq!(alice.run(&["status", "--json"]).event("status")["holdings"], serde_json::json!([]));

    alice.write("data.bin", &content);
    let (spoiled, sound) = (alice.share("data.bin"), carol.share("data.bin"));
    spoil(&alice.home.join("data.bin"));
    bob.get(&spoiled, &["--peer", &sound.address]).done();
    assert!(bob.read("data.bin") == content);
}

#[test]
fn a_deleted_file_is_withdrawn() {
    is_withdrawn(|path| fs::remove_file(path).unwrap(), "deleted");
}

#[test]
fn a_cut_file_is_withdrawn() {
    is_withdrawn(|path| File::options().write(true).open(path).unwrap().set_len(1000).unwrap(), "changed");
}

#[test]
fn an_edited_file_is_withdrawn() {
    is_withdrawn(|path| fs::write(path, vec![1; LENGTH]).unwrap(), "changed");
}

#[test]
fn an_edit_that_keeps_the_time_is_found_by_a_peers_report() {
    is_withdrawn(|path| overwrite_secretly(path, &vec![1; LENGTH]), "hashes");
}

#[test]
fn other_content_is_replaced_only_by_force() {
    let (alice, bob) = (Machine::new(), Machine::new());
    for (machine, text) in [(&alice, "hers"), (&bob, "mine")] {
        machine.write("file", text);
        machine.write("folder/file", text);
    }
    bob.write("folder/more", "work");
    let (holders, before) = ([alice.share("file"), alice.share("folder")], tree(&bob.home));
    for holder in &holders {
        for target in ["file", "folder", "."] {
            bob.get(holder, &["-o", target]).refuses(2, "--force");
        }
    }
    assert_eq!(tree(&bob.home), before);
    holders.iter().for_each(|holder| drop(bob.get(holder, &["--force"]).done()));
    alice.write("folder/more", "work");
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[test]
fn force_keeps_the_old_file_until_the_new_one_is_whole() {
    let bob = Machine::new();
    bob.write("file", "mine");
    let origin = HttpServer::serving(http_server::File::new(noise(LENGTH)));
    bob.run(&["get", &origin.url("/file"), "--force", "--sha256", &sha256("other")]).exits(6);
    assert_eq!((bob.names(), bob.read("file")), (vec!["file".into()], b"mine".into()));
}

#[test]
fn nothing_replaces_a_folder_with_things_in_it() {
    let (alice, bob) = (Machine::new(), Machine::new());
    alice.write("project/first", "hers");
    alice.write("project/notes", "hers");
    bob.write("project/first", "mine");
    bob.write("project/notes/thesis", "mine");
    let origin = HttpServer::serving(http_server::File::new(*b"text"));
    bob.get(&alice.share("project"), &["--force"]).refuses(2, "is a folder");
    bob.get(&alice.share("project/notes"), &["-o", "project", "--force"]).refuses(2, "is a folder");
    bob.run(&["get", &origin.url("/project"), "--force"]).refuses(2, "is a folder");
    assert_eq!(["project/first", "project/notes/thesis"].map(|path| bob.read(path)), [b"mine"; 2]);
}

#[test]
fn content_goes_inside_a_folder_and_missing_folders_are_made() {
    let (alice, bob) = (Machine::new(), Machine::new());
    alice.write("folder/file", "text");
    bob.write("Downloads/thesis", "mine");
    std::os::unix::fs::symlink("Downloads", bob.home.join("link")).unwrap();
    let (folder, origin) = (alice.share("folder"), HttpServer::serving(http_server::File::new(*b"text")));
    for (output, file, in_folder) in [
        ("Downloads", "Downloads/a", "Downloads/folder/file"),
        ("new/deep/", "new/deep/a", "new/deep/folder/file"),
        ("link/", "Downloads/a", "Downloads/folder/file"),
    ] {
        bob.run(&["get", &origin.url("/a"), "-o", output, "--force"]).ok();
        bob.get(&folder, &["-o", output, "--force"]).done();
        assert_eq!([file, in_folder].map(|path| bob.read(path)), [b"text"; 2]);
    }
    bob.run(&["get", &origin.url("/b"), "-o", "link"]).ok();
    bob.run(&["get", &origin.url("/a"), "-o", "more/parents/c"]).ok();
    assert_eq!(
        ["Downloads/b", "more/parents/c", "Downloads/thesis"].map(|path| bob.read(path)),
        [b"text", b"text", b"mine"]
    );
}

#[test]
fn a_folder_that_an_earlier_run_made_is_the_result_and_keeps_the_users_files() {
    let (alice, bob) = (Machine::new(), Machine::new());
    alice.write("folder/file", "first");
    let first = alice.share("folder");
    bob.get(&first, &["-o", "copy"]).done();
    assert_eq!(bob.get(&first, &["-o", "copy"]).done()["reused_bytes"], 5);

    alice.write("other/file", "other");
    bob.get(&alice.share("other"), &["-o", "copy", "--force"]).done();
    assert_eq!([bob.read("copy/file"), bob.read("copy/other/file")], [b"first", b"other"]);
    fs::remove_dir_all(bob.home.join("copy/other")).unwrap();

    bob.write("copy/mine", "work");
    alice.write("folder/file", "second");
    let second = alice.share("folder");
    bob.get(&second, &["-o", "copy"]).refuses(2, "--force");
    bob.get(&second, &["-o", "copy", "--force"]).done();
    alice.write("folder/mine", "work");
    assert_eq!(tree(&bob.home.join("copy")), tree(&alice.home.join("folder")));
}

#[test]
fn the_keys_are_neither_replaced_nor_shared() {
    let (alice, bob) = (Machine::new(), Machine::member());
    alice.write("folder/file", "hers");
    alice.write("state/identity.json", "hers");
    for (shared, path) in [("state", bob.state.clone()), ("folder", bob.state.join("groups"))] {
        let inside = if shared == "state" { path.parent().unwrap() } else { &path };
        bob.get(&alice.share(shared), &["-o", inside.to_str().unwrap(), "--force"]).refuses(2, "keys");
        bob.run(&["share", path.to_str().unwrap()]).refuses(2, "secrets");
    }
    assert_eq!(bob.run(&["group", "list"]).ok().stdout, "office\n");
}

#[test]
fn a_pipe_is_never_replaced() {
    let (bob, origin) = (Machine::new(), HttpServer::serving(http_server::File::new(*b"text")));
    assert!(Command::new("mkfifo").arg(bob.home.join("pipe")).status().unwrap().success());
    bob.run(&["get", &origin.url("/pipe"), "--force"]).refuses(2, "is a pipe");
    assert!(!bob.home.join("pipe").is_file());
}

#[test]
fn identical_content_is_left_alone() {
    let (alice, bob, content) = (Machine::new(), Machine::new(), noise(LENGTH));
    alice.write("folder/file", &content);
    bob.write("folder/file", &content);
    let stamp = || fs::metadata(bob.home.join("folder/file")).map(|it| (it.ino(), it.modified().unwrap())).unwrap();
    let (before, origin) = (stamp(), HttpServer::serving(http_server::File::new(content.clone())));
    for output in [
        bob.get(&alice.share("folder"), &[]),
        bob.get(&alice.share("folder/file"), &["-o", "folder/file"]),
        bob.run(&["get", &origin.url("/file"), "--sha256", &sha256(&content), "-o", "folder/file", "--json"]),
    ] {
        assert_eq!(output.done()["reused_bytes"], LENGTH);
    }
    assert_eq!((stamp(), bob.names()), (before, vec!["folder".into()]));
    // The head, and a thousandth each for the two other samples.
    assert_eq!(origin.body_bytes() as usize, 1024 + 2 * (LENGTH / 1000));
}

#[test]
fn a_second_download_to_one_path_is_refused() {
    let Stalled { fetcher, holder, bob, content, alice: _alice } = Stalled::new(&[]);
    let target = bob.home.join("data.bin");
    bob.get(&holder, &[]).refuses(2, "another download");
    Machine::new().get(&holder, &["--force", "-o", target.to_str().unwrap()]).refuses(2, "another download");
    drop(fetcher);
    assert!(bob.get(&holder, &[]).done()["reused_bytes"].as_u64() >= Some(80 * PIECE as u64));
    assert!(bob.read("data.bin") == content);
}

#[test]
fn a_target_that_appears_during_the_download_is_kept() {
    let (bob, content) = (Machine::new(), noise(LENGTH));
    let (file, target) = (http_server::File::new(content.clone()), bob.home.join("file"));
    let origin = HttpServer::start(move |request| {
        if !target.exists() {
            fs::write(&target, "mine").unwrap();
        }
        file.answer(request)
    });
    bob.run(&["get", &origin.url("/file")]).refuses(2, "already exists");
    assert_eq!(bob.read("file"), b"mine");
}

#[test]
fn the_state_folder_is_never_shared() {
    let machine = Machine::new();
    machine.write("home/notes.txt", "notes");
    machine.run(&["share", "home", "--state-dir", "home/.state"]).refuses(2, "secrets");
}

#[test]
fn the_torrent_is_not_written_over_what_is_shared() {
    let machine = Machine::new();
    machine.write("folder/old.torrent", "");
    machine.run(&["share", "folder", "--torrent-out", "folder/old.torrent"]).refuses(2, "elsewhere");
    assert!(machine.read("folder/old.torrent").is_empty());
}

#[test]
fn a_url_without_its_scheme_is_not_echoed() {
    let refusal = Machine::new().run(&["get", "example.com/file?token=hunter2"]).refuses(2, "give a URL");
    assert!(!format!("{refusal:?}").contains("hunter2"));
}
