use std::fs::File;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Instant, UNIX_EPOCH};

use sha1::{Digest, Sha1};

use super::*;
use crate::disk::open_files::{MAX_AGE, OpenFiles};

#[test]
fn a_scan_is_sorted_and_keeps_what_is_empty() {
    let (_folder, root) = scratch();
    for (path, content) in [("b", "3"), ("a.txt", "2"), ("a/z", "1"), ("a/empty", "")] {
        put(root.join(path), content);
    }
    fs::create_dir_all(root.join("c/hollow")).unwrap();
    let _unfinished = Staging::lock(&root.join("c/hollow/download"), false).unwrap();

    let found = scan(&root).unwrap();
    let files = tree(&[("a/empty", 0), ("a/z", 1), ("a.txt", 1), ("b", 1)]).files;
    assert_eq!(found.manifest.files, files);
    assert_eq!(found.manifest.empty_folders, [relative("c/hollow")]);
    assert_eq!(found.omitted.len(), 1);
    assert_eq!(content(&serve(&root)).unwrap(), b"123");
    assert!(matches!(scan(root.join("absent")), Err(Error::Missing { .. })));
}

#[test]
fn a_scan_stops_at_the_depth_limit() {
    let (_folder, root) = scratch();
    let deepest = root.join(["d"; MAX_DEPTH].iter().collect::<PathBuf>());
    fs::create_dir_all(&deepest).unwrap();
    scan(&root).unwrap();
    put(deepest.join("file"), "");
    assert!(matches!(scan(&root), Err(Error::TooMany { limit: 64, .. })));
}

#[cfg(unix)]
#[test]
fn links_are_listed_and_never_read_through() {
    use std::os::unix::fs::symlink;

    let (folder, root) = scratch();
    put(root.join("sub/file"), "data");
    for (name, to) in [("a", "sub/file"), ("b", "sub"), ("c", "nothing"), ("d", "d")] {
        symlink(to, root.join(name)).unwrap();
    }
    let alias = folder.path().join("alias");
    symlink(&root, &alias).unwrap();
    let found = scan(&alias).unwrap();
    assert_eq!((&found.manifest.name[..], &found.root), (&b"alias"[..], &root));
    assert!(found.manifest.links().map(|(_, link)| link.path.clone()).eq(["a", "b", "c", "d"].map(relative)));
    let store = Store::open(&alias, Arc::new(found.manifest), found.stamps);
    assert_eq!(content(&store).unwrap(), b"data");

    // The very same file, with the same stamp, but now behind a link.
    for moved in ["sub/file", "sub"] {
        let (inside, outside) = (root.join(moved), folder.path().join("outside"));
        let direct = serve(&root);
        fs::rename(&inside, &outside).unwrap();
        symlink(&outside, &inside).unwrap();
        assert!(matches!(content(&direct), Err(Error::Changed { .. })));
        assert!(matches!(store.check(), Err(Error::Changed { .. })));
        fs::remove_file(&inside).unwrap();
        fs::rename(&outside, &inside).unwrap();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_hangs_neither_a_scan_nor_a_read() {
    let (_folder, root) = scratch();
    let path = root.join("file");
    put(path.clone(), "data");
    let store = serve(&root);
    fs::remove_file(&path).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    assert!(matches!(content(&store), Err(Error::Changed { .. })));
    assert_eq!(scan(&root).unwrap().omitted[0].0, relative("file"));
    assert!(matches!(scan(&path), Err(Error::BadName { .. })));
}

#[test]
fn a_deleted_cut_or_edited_file_is_noticed() {
    let changes: [fn(&Path); 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "da").unwrap(),
        |path| fs::write(path, "edit").unwrap(),
    ];
    for change in changes {
        let (_folder, file) = scratch();
        put(file.clone(), "data");
        File::options().write(true).open(&file).unwrap().set_modified(UNIX_EPOCH).unwrap();
        let store = serve(&file);
        assert_eq!(content(&store).unwrap(), b"data");
        change(&file);
        assert!(matches!(store.check(), Err(Error::Changed { path }) if path == file));
        assert!(matches!(content(&store), Err(Error::Changed { .. })));
    }
}

#[test]
fn an_open_file_is_not_trusted_for_long() {
    let (_folder, file) = scratch();
    put(file.clone(), "data");
    let (files, opened) = (OpenFiles::new(), Instant::now());
    files.insert(0, Arc::new(File::open(&file).unwrap()), opened);
    assert!(files.get(0, opened + MAX_AGE).is_none());

    let store = serve(&file);
    content(&store).unwrap();
    fs::write(&file, "da").unwrap();
    assert!(matches!(content(&store), Err(Error::Changed { .. })));
}

#[test]
fn a_store_refuses_what_makes_no_sense() {
    let (folder, file) = scratch();
    put(file.clone(), "data");
    let store = serve(&file);
    for refused in [store.read(1, &mut [0; 4]), store.read(u64::MAX, &mut [0]), store.write(0, b"x")] {
        assert!(matches!(refused, Err(Error::Invalid { .. })));
    }
    let (inside, stamps) = (folder.path().join("inside"), scan(&file).unwrap().stamps);
    fs::create_dir(&inside).unwrap();
    let escaping = Store::open(&inside, Arc::new(tree(&[("../target", 4)])), stamps);
    assert!(matches!(content(&escaping), Err(Error::BadName { .. })));
}

#[test]
fn hashes_span_files_and_can_be_cancelled() {
    let (_folder, root) = scratch();
    let whole: String = (0..100_000).map(|n| n.to_string()).collect();
    put(root.join("a"), &whole[..7]);
    put(root.join("b"), &whole[7..]);
    let (store, length) = (serve(&root), whole.len() as u64);
    let layout = Layout::new(length, 200_000).unwrap();
    let (running, cancelled) = (AtomicBool::new(false), AtomicBool::new(true));

    let seen = Mutex::new(Vec::new());
    let hashes = hash_pieces(&store, layout, &running, &|n| seen.lock().unwrap().push(n));
    let expected: Vec<u8> = whole.as_bytes().chunks(200_000).flat_map(Sha1::digest).collect();
    assert_eq!(hashes.unwrap(), expected);
    let seen = seen.into_inner().unwrap();
    assert!(seen.is_sorted() && seen.last() == Some(&length));
    assert_eq!(sha256(&store, &running).unwrap()[..], sha2::Sha256::digest(&whole)[..]);

    assert!(matches!(hash_pieces(&store, layout, &cancelled, &drop), Err(Error::Cancelled)));
    assert!(matches!(sha256(&store, &cancelled), Err(Error::Cancelled)));
}

#[cfg(target_os = "linux")]
#[test]
fn many_stores_keep_few_files_open() {
    let (_folder, root) = scratch();
    (0..100).for_each(|n| put(root.join(n.to_string()), "x"));
    let open_below_root = || {
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let paths = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
        paths.filter(|path| path.starts_with(&root)).count()
    };
    let stores: Vec<Store> = (0..8).map(|_| serve(&root)).collect();
    for store in &stores {
        assert_eq!(content(store).unwrap(), [b'x'; 100]);
    }
    assert!(open_below_root() <= 48);
    drop(stores);
    assert_eq!(open_below_root(), 0);
}
