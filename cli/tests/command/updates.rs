//! `get --update`, and shares that keep their name as they change.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::http_server::{File, HttpServer};
use crate::machine::{Holder, Machine, PIECE, noise, overwrite_secretly, tree};

/// Alice has these files in `set`, and Bob has fetched them.
fn pair(files: &[(&str, usize)]) -> (Machine, Machine) {
    let (alice, bob) = (Machine::new(), Machine::new());
    files.iter().for_each(|(path, length)| alice.write(format!("set/{path}"), noise(*length)));
    bob.get(&alice.share("set"), &[]).done();
    (alice, bob)
}

fn remove(machine: &Machine, path: &str) {
    let path = machine.home.join(path);
    fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
}

#[test]
fn only_what_has_changed_moves_though_every_piece_has_shifted() {
    let (alice, bob) = (Machine::new(), Machine::new());
    let content = noise(8 * 300_000);
    content.chunks(300_000).zip(0..).for_each(|(bytes, index)| alice.write(format!("set/f{index}"), bytes));
    bob.get(&alice.share("set"), &[]).done();
    let inode = || fs::metadata(bob.home.join("set/f0")).unwrap().ino();
    let before = inode();

    alice.write("set/a", "in front");
    overwrite_secretly(&alice.home.join("set/f3"), b"edit");
    for (from, to) in [("set/f5", "set/z"), ("set/f6", "set/y")] {
        fs::rename(alice.home.join(from), alice.home.join(to)).unwrap();
    }
    let holder = alice.share("set");
    let done = bob.get(&holder, &["--update"]).says("Updated").done();
    assert_eq!((&done["lan_bytes"], &done["changes"]), (&(2 * PIECE).into(), &6.into()));
    assert_eq!((tree(&bob.home), inode()), (tree(&alice.home), before));
    bob.get(&holder, &["--update", "-o", "set"]).says("was here already").done();
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[test]
fn nothing_of_the_user_s_is_lost() {
    let names = ["both", "mine-only", "old/edited", "old/untouched", "older/untouched", "secretly", "theirs"];
    let (alice, bob) = pair(&names.into_iter().zip(3 * PIECE..).collect::<Vec<_>>());
    for path in ["both", "mine-only", "old/edited", "own", "clash"] {
        bob.write(format!("set/{path}"), format!("my {path}"));
    }
    let secretly = [&noise(3 * PIECE + 5)[..PIECE + 100], b"my edit"].concat();
    overwrite_secretly(&bob.home.join("set/secretly"), &secretly);
    ["both", "clash", "theirs"].iter().for_each(|path| alice.write(format!("set/{path}"), "new"));
    ["set/old", "set/older", "set/secretly"].iter().for_each(|path| remove(&alice, path));

    let output = bob.get(&alice.share("set"), &["--update"]).says("set/both.mine").says("edited is no longer");
    assert_eq!(output.done()["kept"].as_array().unwrap().len(), 5);
    assert!(bob.read("set/secretly").starts_with(&secretly));
    for path in ["both.mine", "mine-only.mine", "old/edited", "own", "clash.mine"] {
        assert_eq!(bob.read(format!("set/{path}")), format!("my {}", path.trim_end_matches(".mine")).as_bytes());
        remove(&bob, &format!("set/{path}"));
    }
    remove(&bob, "set/secretly");
    fs::remove_dir(bob.home.join("set/old")).unwrap();
    assert_eq!(tree(&bob.home), tree(&alice.home));

    bob.write("set/both", "again");
    bob.get(&alice.share("set"), &["--update", "--force"]).says("set/both are overwritten").done();
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[test]
fn files_folders_and_links_trade_places_and_no_link_is_written_through() {
    let (alice, bob) = pair(&[("file", 5), ("folder/deep/a", 6), ("linked/a", 7), ("to-link", 8)]);
    fs::create_dir(bob.home.join("mine")).unwrap();
    remove(&bob, "set/linked");
    symlink("../mine", bob.home.join("set/linked")).unwrap();
    ["set/file", "set/folder", "set/to-link"].iter().for_each(|path| remove(&alice, path));
    ["set/file/a", "set/folder"].iter().for_each(|path| alice.write(path, path));
    symlink("folder", alice.home.join("set/to-link")).unwrap();

    bob.get(&alice.share("set"), &["--update"]).says("linked.mine").done();
    fs::remove_dir(bob.home.join("mine")).unwrap();
    remove(&bob, "set/linked.mine");
    assert_eq!(tree(&bob.home), tree(&alice.home));

    // A removal alone leaves nothing to fetch.
    remove(&alice, "set/to-link");
    assert_eq!(bob.get(&alice.share("set"), &["--update"]).done()["changes"], 1);
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[test]
fn without_a_record_every_file_is_taken_for_the_user_s() {
    let (alice, bob) = pair(&[("a", 4 * PIECE), ("b", 5), ("c", 6)]);
    fs::remove_dir_all(bob.state.join("baselines")).unwrap();
    fs::rename(bob.home.join("set"), bob.home.join("copy")).unwrap();
    alice.write("set/b", "new");
    remove(&alice, "set/c");
    assert_eq!(bob.get(&alice.share("set"), &["--update", "-o", "copy"]).done()["lan_bytes"], 3);
    assert_eq!(["copy/b", "copy/b.mine", "copy/c"].map(|path| bob.read(path)), [b"new".into(), noise(5), noise(6)]);
}

#[test]
fn an_update_of_a_part_leaves_the_rest_for_later() {
    let (alice, bob) = pair(&[("a/gone", 1), ("a/new", 2), ("b/gone", 3), ("b/new", 4)]);
    ["set/a/gone", "set/b/gone"].iter().for_each(|path| remove(&alice, path));
    ["set/a/new", "set/b/new"].iter().for_each(|path| alice.write(path, path));
    let (holder, before) = (alice.share("set"), tree(&bob.home.join("set/b")));
    bob.get(&holder, &["--update", "--only", "a"]).done();
    assert_eq!(["set/a", "set/b"].map(|path| tree(&bob.home.join(path))), [tree(&alice.home.join("set/a")), before]);
    bob.get(&holder, &["--update"]).done();
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[test]
fn a_single_file_is_updated_from_a_link_or_a_url() {
    let (alice, bob) = (Machine::new(), Machine::new());
    alice.write("data", noise(9 * PIECE));
    bob.get(&alice.share("data"), &["--update"]).done();
    alice.write("data", [noise(9 * PIECE), b"more".into()].concat());
    assert_eq!(bob.get(&alice.share("data"), &["--update"]).done()["lan_bytes"], 4);
    assert_eq!(tree(&bob.home), tree(&alice.home));

    let (bob, length) = (Machine::new(), Arc::new(AtomicUsize::new(9000)));
    let served = length.clone();
    let origin = HttpServer::start(move |request| File::new(noise(served.load(Ordering::SeqCst))).answer(request));
    let get = |next: usize, flag| {
        length.store(next, Ordering::SeqCst);
        let done = bob.run(&["get", &origin.url("/file"), "--json", flag]).done();
        assert!(bob.read("file") == noise(next));
        (done["origin_bytes"].as_u64().unwrap(), bob.names().len())
    };
    let steps = [(9000, "-q"), (9001, "--update"), (9001, "--update")];
    assert_eq!(steps.map(|(next, flag)| get(next, flag)), [(9000, 1), (9001, 1), (0, 1)]);
    bob.write("file", "my edit");
    assert_eq!((get(9002, "--update"), bob.read("file.mine")), ((9002, 2), b"my edit".into()));
}

#[test]
fn a_name_stands_for_the_latest_share_and_never_takes_an_update_back() {
    let [alice, bob, carol] = [(); 3].map(|()| Machine::member());
    let get = |who: &Machine, peer: &str| who.run(&["get", "--name", " Nightly", "--update", "--json", "--peer", peer]);
    let publish = |text: &str| -> Holder {
        alice.write("set/file", text);
        alice.share_with("set", &["--name", "nightly"])
    };
    let first = publish("first");
    [&bob, &carol].iter().for_each(|who| _ = get(who, &first.address).done());
    drop(first);
    let mut behind = carol.start(&["serve", "--json"]);
    let behind_at = format!("127.0.0.1:{}", behind.event("serving")["port"]);

    let second = publish("second");
    bob.run(&["get", "--name", "nightly", "--update", "--peer", &behind_at, "--peer", &second.address]).ok();
    drop(second);
    get(&bob, &behind_at).exits(3).says("only an older share");
    assert_eq!(tree(&bob.home), tree(&alice.home));

    let stranger = Machine::new();
    stranger.write("file", "text");
    stranger.run(&["share", "file", "--name", "nightly"]).refuses(2, "only in a group");
    stranger.run(&["get", "--name", "nightly"]).refuses(2, "only in a group");
}
