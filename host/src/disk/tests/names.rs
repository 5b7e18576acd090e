use super::*;
use crate::disk::names::Rules;

const EXACT: Rules = Rules {
    windows: false,
    unicode: false,
    folds_case: false,
    folds_normalization: false,
    longest_name: 255,
    longest_path: 1000,
};

fn check(rules: Rules, paths: &[&str]) -> Result<(), Error> {
    let files: Vec<_> = paths.iter().map(|&path| (path, 1)).collect();
    rules.check(&tree(&files))
}

#[test]
fn a_path_keeps_any_components() {
    let long = [0x80; 20_000];
    let components: [&[u8]; 5] = [b"", b"a/b", &long, b"\0\xff", &long[..128]];
    let path = RelativePath::from_components(components.into_iter());
    assert!(path.components().eq(components));
}

#[test]
fn twins_clash_only_where_they_are_folded() {
    let case = Rules { folds_case: true, ..EXACT };
    let form = Rules { folds_normalization: true, ..EXACT };
    for (rules, paths) in [
        (case, ["Notes.txt", "other", "notes.txt"]),
        (case, ["Docs/a", "docs.txt", "docs/b"]),
        (case, ["ΟΔΟΣ", "other", "οδοσ"]),
        (form, ["caf\u{e9}", "caff", "cafe\u{301}"]),
    ] {
        assert!(matches!(check(rules, &paths), Err(Error::Clash { .. })), "{paths:?}");
        check(EXACT, &paths).unwrap();
        check(rules, &paths[..2]).unwrap();
    }
}

#[test]
fn twins_arrive_exact_or_are_refused_before_any_write() {
    let (folder, target) = scratch();
    let names = ["Notes", "notes", "\u{e9}", "e\u{301}"];
    let mut staging = Staging::lock(&target, false).unwrap();
    match prepare(&mut staging, KEY, &tree(&names.map(|name| (name, 1)))) {
        Ok(prepared) => {
            prepared.store.write(0, b"1234").unwrap();
            staging.finish(crate::disk::Syncing::Here, None).unwrap();
            assert_eq!(names.map(|name| text(target.join(name))).concat(), "1234");
        }
        Err(error) => {
            assert!(matches!(error, Error::Clash { .. }));
            drop(staging);
            assert!(names_in(&folder).is_empty());
        }
    }
}

#[test]
fn windows_names_are_refused_only_under_windows_rules() {
    let windows = Rules { windows: true, ..EXACT };
    for name in ["aux.txt", "CON", "d/Nul .tar.gz", "lpt1", "COM²", "a:b", "a\\b", "a.", "a ", "\t"] {
        assert!(matches!(check(windows, &[name]), Err(Error::BadName { .. })), "{name}");
        check(EXACT, &[name]).unwrap();
    }
    check(windows, &["auxiliary", "com10", "com", ".con", "a b.c"]).unwrap();
}

#[test]
fn duplicates_and_files_that_are_also_folders_clash() {
    for paths in [["a", "b", "a"], ["a/b", "a.b", "a"]] {
        assert!(matches!(check(EXACT, &paths), Err(Error::Clash { .. })));
    }
    let mut manifest = tree(&[("a/b", 1)]);
    manifest.empty_folders = vec![relative("a"), relative("a")];
    EXACT.check(&manifest).unwrap();
    manifest.empty_folders.push(relative("a/b"));
    assert!(matches!(EXACT.check(&manifest), Err(Error::Clash { .. })));
}

#[test]
fn a_bad_path_anywhere_in_the_list_leaves_nothing_behind() {
    let (folder, target) = scratch();
    let (long, deep) = ("n".repeat(256), ["d"; 65].join("/"));
    let mut paths = ["../out", "/abs", "a/./b", "a\0b", &long, &deep].map(relative).to_vec();
    paths.push(RelativePath::from_components([&b"../out"[..]].into_iter()));
    paths.push(RelativePath::default());
    for path in paths {
        let mut manifest = tree(&[("fine", 1), ("last", 1)]);
        manifest.files[1].path = path;
        let refusal = prepare(&mut Staging::lock(&target, false).unwrap(), KEY, &manifest);
        assert!(matches!(refusal, Err(Error::BadName { .. })), "{manifest:?}");
        assert!(names_in(&folder).is_empty());
    }
    let message = file_name(b"../\x1b[2J").unwrap_err().to_string();
    assert_eq!(message, r#"cannot use "../\u{1b}[2J": a name contains a slash"#);
}

#[test]
fn long_and_foreign_names_arrive_after_a_resume() {
    let (folder, _) = scratch();
    let long = "n".repeat(255);
    let target = folder.path().join(&long);
    let manifest = tree(&[(&long, 2), ("Отчёт 2/日本 é", 2)]);
    let (staging, prepared) = stage(&target, false, &manifest);
    prepared.store.write(0, b"abc").unwrap();
    drop(staging);

    let (staging, prepared) = stage(&target, false, &manifest);
    prepared.store.write(3, b"d").unwrap();
    staging.finish(crate::disk::Syncing::Here, None).unwrap();
    assert_eq!(scan(&target).unwrap().manifest.files, manifest.files);
    assert_eq!(content(&serve(&target)).unwrap(), b"abcd");
}
