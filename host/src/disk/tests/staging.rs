use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use sha1::{Digest, Sha1};

use super::*;

fn single() -> Manifest {
    Manifest::single("file", 8)
}

/// Stages the first four of `single`'s bytes, and gives the staging folder.
fn abandon(target: &Path) -> PathBuf {
    let (_staging, prepared) = stage(target, false, &single());
    prepared.store.write(0, b"half").unwrap();
    prepared.store.record(0, [1; 20]);
    prepared.store.root().parent().unwrap().into()
}

#[test]
fn a_folder_arrives_exact() {
    let (folder, target) = scratch();
    let files = [("a/run", 2), ("pad", 2), ("b/empty", 0), ("link", 0), ("c", 3), ("zeros", 2)];
    let mut manifest = tree(&files);
    manifest.files[0].kind = Kind::Executable;
    manifest.files[1].kind = Kind::Padding;
    manifest.files[3].kind = Kind::Link;
    manifest.empty_folders = vec![relative("d/hollow")];
    let (staging, Prepared { store, resumed, .. }) = stage(&target, false, &manifest);
    assert!(!resumed);
    assert_eq!(manifest.unmade_links().next().unwrap().path, Path::new("link"));
    assert_eq!(content(&store).unwrap(), [0; 9]);
    store.write(0, b"abXXcd").unwrap();
    put(store.root().join("a/stray"), "x");
    put(store.root().join("stray/deep"), "x");

    staging.finish(crate::disk::Syncing::Here, None).unwrap();
    let stamps = store.stamps().to_vec();
    assert_eq!(names_in(&folder), ["target"]);
    assert_eq!(names_in(&target), ["a", "b", "c", "d", "zeros"]);
    assert_eq!(names_in(target.join("a")), ["run"]);
    assert!(target.join("d/hollow").is_dir() && target.join("b/empty").is_file());
    let kinds = scan(&target).unwrap().manifest.files;
    assert_eq!(kinds[0].kind == Kind::Executable, cfg!(unix));
    assert_eq!(store.root(), target);
    for store in [&store, &Store::open(&target, Arc::new(manifest), stamps)] {
        store.check().unwrap();
        assert_eq!(content(store).unwrap(), b"ab\0\0cd\0\0\0");
    }
}

#[test]
fn reads_go_on_through_the_move() {
    // So many files flush their whole file system, which on a disk would wait for the build's.
    let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    let target = folder.path().join("target");
    let names: Vec<String> = (0..200).map(|n| format!("{}/{n}", n % 7)).collect();
    let files: Vec<_> = names.iter().map(|name| (&name[..], 3)).collect();
    let (staging, Prepared { store, .. }) = stage(&target, false, &tree(&files));
    let expected: Vec<u8> = (0..600).map(|n| (n % 251) as u8).collect();
    thread::scope(|scope| {
        for (index, chunk) in expected.chunks(100).enumerate() {
            let store = &store;
            scope.spawn(move || store.write(index as u64 * 100, chunk).unwrap());
        }
    });
    thread::scope(|scope| {
        let finishing = scope.spawn(|| staging.finish(crate::disk::Syncing::Here, None).unwrap());
        for _ in (0..10_000).take_while(|_| !finishing.is_finished()) {
            assert_eq!(content(&store).unwrap(), expected);
        }
    });
    assert_eq!(content(&store).unwrap(), expected);
}

#[cfg(unix)]
#[test]
fn nothing_is_written_through_a_link() {
    use std::os::unix::fs::symlink;

    let (_folder, target) = scratch();
    let (_other, outside) = scratch();
    put(outside.join("file"), "mine");
    symlink(&outside, &target).unwrap();
    let manifest = tree(&[("sub/file", 4)]);

    let (staging, Prepared { store, .. }) = stage(&target, false, &manifest);
    symlink(&outside, store.root().join("sub")).unwrap();
    assert!(store.write(0, b"evil").is_err());
    drop(staging);
    for force in [false, true] {
        let (staging, prepared) = stage(&target, force, &manifest);
        prepared.store.write(0, b"ours").unwrap();
        assert_eq!(staging.finish(crate::disk::Syncing::Here, None).is_ok(), force);
        assert_eq!(target.is_symlink(), !force);
    }
    symlink(&outside, store.root().parent().unwrap()).unwrap();
    assert!(matches!(Staging::lock(&target, true), Err(Error::Foreign { .. })));
    assert!(matches!(clear_staging(&target), Err(Error::Foreign { .. })));
    assert_eq!(names_in(&outside), ["file"]);
    assert_eq!(text(outside.join("file")), "mine");
}

#[test]
fn too_little_space_is_refused_and_costs_no_data() {
    let (_folder, target) = scratch();
    abandon(&target);
    let mut staging = Staging::lock(&target, false).unwrap();
    staging.keep_free = u64::MAX;
    let mut prepare = |length| {
        let manifest = Arc::new(Manifest::single("file", length));
        staging.prepare(KEY, manifest, Layout::new(length, 4).unwrap(), None, None)
    };
    assert!(matches!(prepare(1 << 22), Err(Error::NoSpace { short_by: Some(_), .. })));
    // This one has all its space already.
    assert_eq!(content(&prepare(8).unwrap().store).unwrap(), b"half\0\0\0\0");
    assert!(matches!(Error::io("file", ErrorKind::StorageFull.into()), Error::NoSpace { .. }));
}

#[test]
fn a_lost_staged_file_never_reaches_the_final_name() {
    let (_folder, target) = scratch();
    let (staging, Prepared { store, .. }) = stage(&target, false, &tree(&[("a", 2), ("b", 2)]));
    store.write(0, b"data").unwrap();
    fs::remove_file(store.root().join("b")).unwrap();
    assert!(matches!(staging.finish(crate::disk::Syncing::Here, None), Err(Error::Changed { .. })));
    assert!(!target.exists());
    assert_eq!(text(store.root().join("a")), "da");
}

#[test]
fn data_outlives_its_record_and_a_torn_journal() {
    let (_folder, target) = scratch();
    let staged = abandon(&target);
    fs::write(staged.join("record.json"), "").unwrap();
    let mut journal = fs::File::options().append(true).open(staged.join("journal")).unwrap();
    journal.write_all(&[0; 28 + 9]).unwrap();

    let (staging, prepared) = stage(&target, false, &single());
    assert!(prepared.resumed);
    assert_eq!(prepared.journal, [(0, [1; 20])]);
    assert_eq!(content(&prepared.store).unwrap(), b"half\0\0\0\0");
    prepared.store.record(1, [2; 20]);
    prepared.store.record(0, [3; 20]);
    drop(staging);
    assert!(prepared.store.write(0, b"late").is_err());
    assert_eq!(stage(&target, false, &single()).1.journal, [(0, [3; 20]), (1, [2; 20])]);
}

#[test]
fn other_content_inherits_no_hashes() {
    for has_record in [true, false] {
        let (_folder, target) = scratch();
        let staged = abandon(&target);
        if !has_record {
            fs::remove_file(staged.join("record.json")).unwrap();
        }
        let mut staging = Staging::lock(&target, false).unwrap();
        let prepared = prepare(&mut staging, Id([8; 20]), &single()).unwrap();
        assert!(prepared.journal.is_empty());
        assert_eq!(prepared.resumed, !has_record);
        assert_eq!(content(&prepared.store).unwrap() == [0; 8], has_record);
    }
}

#[test]
fn a_target_is_replaced_only_by_force() {
    for (old, new) in [(false, false), (false, true), (true, false), (true, true)] {
        let (folder, target) = scratch();
        let file = |is_folder, name| {
            if is_folder { target.join(name) } else { target.clone() }
        };
        let manifest = if new { tree(&[("new", 8)]) } else { single() };
        let (staging, prepared) = stage(&target, false, &manifest);
        prepared.store.write(0, b"new data").unwrap();
        put(file(old, "old"), "mine");
        assert!(matches!(staging.finish(crate::disk::Syncing::Here, None), Err(Error::Exists { .. })));
        assert_eq!(text(file(old, "old")), "mine");

        let forced = stage(&target, true, &manifest).0.finish(crate::disk::Syncing::Here, None);
        if old {
            assert_eq!(text(target.join("old")), "mine", "the content does not name it");
        }
        if old && !new {
            assert!(matches!(forced, Err(Error::BadName { .. })));
            continue;
        }
        assert_eq!(text(file(new, "new")), "new data");
        assert_eq!(names_in(&folder), ["target"]);
    }
}

#[test]
fn one_download_at_a_time_holds_a_target() {
    let (folder, target) = scratch();
    let first = Staging::lock(&target, false).unwrap();
    assert!(matches!(Staging::lock(&target, true), Err(Error::Busy { .. })));
    drop(first);
    assert!(names_in(&folder).is_empty());

    let holders = AtomicU32::new(0);
    let contend = || match Staging::lock(&target, false) {
        Ok(_staging) => {
            assert_eq!(holders.fetch_add(1, Ordering::SeqCst), 0);
            thread::yield_now();
            holders.fetch_sub(1, Ordering::SeqCst);
        }
        Err(error) => assert!(cfg!(windows) || matches!(error, Error::Busy { .. }), "{error}"),
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..100).for_each(|_| contend()));
        }
    });
}

#[test]
fn a_target_needs_a_name_and_a_parent() {
    let (folder, target) = scratch();
    assert!(matches!(Staging::lock(&target.join("a"), false), Err(Error::Missing { .. })));
    for name in ["..".into(), "n".repeat(256)] {
        let refusal = Staging::lock(&folder.path().join(name), true);
        assert!(matches!(refusal, Err(Error::BadName { .. })));
    }
}

#[test]
fn a_stream_starts_empty_and_a_discard_leaves_nothing() {
    let (folder, target) = scratch();
    abandon(&target);
    let mut staging = Staging::lock(&target, false).unwrap();
    let mut stream = staging.stream(None).unwrap();
    stream.append(b"abc").unwrap();
    let store = staging.end_stream(stream);
    staging.finish(crate::disk::Syncing::Here, None).unwrap();
    assert_eq!(store.stamps().to_vec(), scan(&target).unwrap().stamps);

    abandon(&target);
    Staging::lock(&target, true).unwrap().discard();
    assert_eq!(names_in(&folder), ["target"]);
    assert_eq!(text(&target), "abc");
}

#[test]
fn a_newer_staging_format_is_left_untouched() {
    for (name, newer) in [("record.json", r#"{"version":2}"#), ("journal", "lanfirst journal\0\0\0\x02")] {
        let (_folder, target) = scratch();
        let staged = abandon(&target);
        put(staged.join(name), newer);
        let before = names_in(&staged);
        for refused in [Staging::lock(&target, true).map(drop), clear_staging(&target)] {
            assert!(matches!(refused, Err(Error::NewerFormat { version: 2, .. })));
        }
        assert_eq!((names_in(&staged), text(staged.join(name))), (before, newer.into()));
    }
}

#[test]
fn a_partial_download_of_format_1_resumes() {
    let folder = fixture("partial");
    let target = folder.path().join("report.bin");
    assert_eq!(inspect_staging(&target).unwrap().unwrap().length, Some(8));
    let (staging, prepared) = stage(&target, false, &single());
    assert!(prepared.resumed);
    assert_eq!(prepared.journal, [(0, Sha1::digest("half").into())]);
    prepared.store.write(4, b"done").unwrap();
    staging.finish(crate::disk::Syncing::Here, None).unwrap();
    assert_eq!(text(&target), "halfdone");
}
