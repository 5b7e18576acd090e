//! Folders as people have them.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::machine::{Machine, PIECE, entries, noise, tree, wait_for};
use crate::relay;

#[test]
fn long_and_foreign_names_arrive_byte_for_byte_after_a_resume() {
    let (alice, bob) = (Machine::new(), Machine::new());
    let root = "é".repeat(127) + "x";
    let (long, wide) = ("n".repeat(255), "語".repeat(85));
    let names = [&long, &wide, " two  spaces ", "Отчёт/تقرير 📎", "-rf", "a%20b#c+d&e", &format!("{long}/{long}")[1..]];
    for (index, name) in names.iter().enumerate() {
        alice.write(Path::new(&root).join(name), noise(4 * PIECE + index));
    }
    let holder = alice.share(&root);

    let fetcher = bob.start(&["get", &holder.link, "--peer", &relay::stalling(&holder, 20 * PIECE)]);
    let (original, staged) = (tree(&alice.home.join(&root)), bob.staging(&root).join("content.part"));
    let is_whole = |(path, content)| content != "folder" && original.get(&path) == Some(&content);
    let stored = || tree(&staged).values().filter(|content| *content != "folder").count();
    wait_for("some files", || (stored() >= 4 && tree(&staged).into_iter().any(is_whole)).then_some(()));
    drop(fetcher);
    assert!(!bob.home.join(&root).exists());

    assert_ne!(bob.get(&holder, &[]).done()["reused_bytes"], 0);
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[cfg(target_os = "linux")]
#[test]
fn twins_and_names_that_only_unix_allows_are_kept() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let (alice, bob) = (Machine::new(), Machine::new());
    let names = ["Notes.txt", "notes.txt", "\u{e9}", "e\u{301}", "aux.txt", "CON", "a:b", "dot.", "back\\slash"];
    for name in names.map(str::as_bytes).into_iter().chain([&b"caf\xe9"[..]]) {
        alice.write(Path::new("project").join(OsStr::from_bytes(name)), name);
    }
    bob.get(&alice.share("project"), &[]).done();
    assert_eq!(entries(&bob.home.join("project")).len(), 10);
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[test]
fn empty_files_and_folders_are_kept() {
    let (alice, bob) = (Machine::new(), Machine::new());
    for path in ["file", "mixed/first", "mixed/z/last", "only-empty-files/a"] {
        alice.write(path, "");
    }
    alice.write("mixed/middle", "text");
    for path in ["folder", "mixed/hollow/inside", "only-folders/a/b"] {
        fs::create_dir_all(alice.home.join(path)).unwrap();
    }
    for name in alice.names() {
        bob.get(&alice.share(&name), &[]).done();
    }
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[test]
fn executable_bits_are_kept_and_no_special_permission() {
    let (alice, bob) = (Machine::new(), Machine::new());
    let modes = [("alone", 0o755), ("tools/run", 0o4700), ("tools/empty", 0o755), ("tools/text", 0o444)];
    for (path, mode) in modes {
        alice.write(path, path.repeat((path != "tools/empty").into()));
        fs::set_permissions(alice.home.join(path), Permissions::from_mode(mode)).unwrap();
    }
    for name in ["alone", "tools"] {
        bob.get(&alice.share(name), &[]).done();
    }
    for (path, mode) in modes {
        let arrived = fs::metadata(bob.home.join(path)).unwrap().permissions().mode();
        assert_eq!(arrived & 0o7700, 0o600 | mode & 0o100, "{path}");
    }
}

#[test]
fn a_file_that_only_its_owner_could_read_arrives_so() {
    let (alice, bob) = (Machine::new(), Machine::new());
    let files = ["key", "home/key", "home/empty", "home/closed/inner/note", "home/open"];
    files.iter().for_each(|path| alice.write(path, path.repeat((*path != "home/empty").into())));
    let set = |path, mode| fs::set_permissions(alice.home.join(path), Permissions::from_mode(mode)).unwrap();
    [0o600, 0o700, 0o400, 0o644, 0o644].into_iter().zip(files).for_each(|(mode, path)| set(path, mode));
    [("home", 0o700), ("home/closed", 0o700)].into_iter().for_each(|(path, mode)| set(path, mode));
    for name in ["key", "home"] {
        bob.get(&alice.share(name), &[]).done();
    }
    bob.write("usual", "");
    let mode = |path| fs::metadata(bob.home.join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!(files.map(mode), [0o600, 0o700, 0o600, 0o600, mode("usual")]);

    set("home/open", 0o600);
    set("home/key", 0o600);
    bob.get(&alice.share("home"), &["--update"]).done();
    assert_eq!(["home/open", "home/key"].map(mode), [0o600; 2]);
}

#[test]
fn nothing_is_written_through_a_link_at_the_target() {
    let (alice, bob) = (Machine::new(), Machine::new());
    alice.write("project/file", "new");
    bob.write("mine/file", "old");
    let (folder, file, before) = (alice.share("project"), alice.share("project/file"), tree(&bob.home.join("mine")));
    for (holder, name, to) in [(&folder, "a", "mine"), (&file, "b", "mine/file"), (&file, "c", "mine/absent")] {
        symlink(to, bob.home.join(name)).unwrap();
        bob.get(holder, &["-o", name]).refuses(2, "already exists");
        assert!(bob.home.join(name).is_symlink());
        bob.get(holder, &["-o", name, "--force"]).done();
        assert!(!bob.home.join(name).is_symlink());
    }
    fs::create_dir(bob.home.join("project")).unwrap();
    symlink("../mine/file", bob.home.join("project/file")).unwrap();
    bob.get(&folder, &["--force"]).done();

    assert_eq!(["a/file", "b", "c", "project/file"].map(|path| bob.read(path)), [b"new"; 4]);
    assert_eq!(tree(&bob.home.join("mine")), before);
}
