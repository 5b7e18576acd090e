//! Less than a whole folder: `inspect`, `--only`, `so=` and `--exclude`.

use std::path::Path;

use serde_json::json;

use crate::machine::{Machine, PIECE, noise, tree};

const FILES: [&str; 6] = [".git/config", "a.csv", "docs/b.csv", "docs/c [1].txt", "src/docs/d.o", "z.bin"];

fn publisher() -> Machine {
    let alice = Machine::new();
    FILES.iter().zip(0..).for_each(|(path, index)| alice.write(Path::new("set").join(path), noise(100_000 + index)));
    alice
}

/// Which of the files are in `folder`, which has no others.
fn arrived(alice: &Machine, folder: &Path) -> Vec<usize> {
    let original = tree(&alice.home.join("set"));
    let files = tree(folder).into_iter().filter(|(_, hash)| hash != "folder");
    let files = files.inspect(|(path, hash)| assert_eq!(original[path], *hash));
    files.map(|(path, _)| FILES.iter().position(|file| path == Path::new(file)).unwrap()).collect()
}

#[test]
fn a_link_is_inspected_without_fetching_its_content() {
    let (alice, bob) = (publisher(), Machine::new());
    let holder = alice.share("set");
    let inspect = ["inspect", &holder.link, "--peer", &holder.address, "--json"];
    assert_eq!(bob.run(&inspect).ok().event("torrent")["files"][1], json!({"path": "a.csv", "length": 100_001}));
    assert!(bob.run(&inspect[..4]).ok().stdout.contains("file       docs/c [1].txt"));
    assert!(bob.names().is_empty());
    bob.run(&["inspect", "http://127.0.0.1/file"]).refuses(2, "a URL has no list");
}

#[test]
fn only_the_chosen_files_arrive() {
    let (alice, bob) = (publisher(), Machine::new());
    let holder = alice.share("set");
    let cases: [(&str, &[usize]); 7] = [
        ("*.csv", &[1, 2]),
        ("docs", &[2, 3, 4]),
        ("./docs/", &[2, 3]),
        ("set/docs/c [1].txt", &[3]),
        ("/*.{csv,bin}", &[1, 5]),
        ("src/**", &[4]),
        ("z.bin", &[5]),
    ];
    for (case, (glob, expected)) in cases.into_iter().enumerate() {
        let done = bob.get(&holder, &["--only", glob, "-o", &case.to_string()]).done();
        assert_eq!(arrived(&alice, &bob.home.join(case.to_string())), expected, "{glob}");
        assert!(done["lan_bytes"].as_u64().unwrap() <= (3 * PIECE * expected.len()) as u64);
    }
    let select = |so: &str| bob.run(&["get", &format!("{}&so={so}", holder.link), "--peer", &holder.address]);
    select("6-99").refuses(2, "chooses none");
    select("3-1").refuses(2, "file numbers");
    bob.get(&holder, &["--only", "a.csv", "--only", "typo"]).refuses(2, "matches \"typo\"");
    for _ in 0..2 {
        select("4-5,1").ok();
        assert_eq!(arrived(&alice, &bob.home.join("set")), [1, 4, 5]);
    }

    bob.get(&holder, &["--only", "b.csv"]).refuses(2, "--update");
    bob.get(&holder, &["--only", "b.csv", "--update"]).done();
    assert_eq!(arrived(&alice, &bob.home.join("set")), [1, 2, 4, 5]);
    assert_ne!(bob.get(&holder, &["--update"]).done()["reused_bytes"], 0);
    assert_eq!(tree(&bob.home.join("set")), tree(&alice.home.join("set")));
    assert!(bob.names().iter().all(|name| !name.starts_with('.')));
}

#[test]
fn what_is_excluded_is_counted_and_not_named() {
    let (alice, bob) = (publisher(), Machine::new());
    let flags = ["--exclude", ".git", "--exclude", "*.o", "--exclude", "typo", "--torrent-out", "t"];
    let mut holder = alice.share_with("set", &flags);
    holder.process.output().says("nothing is excluded by \"typo\"");
    assert_eq!(bob.get(&holder, &[]).says("excluded 2 items").done()["excluded"], 2);
    assert_eq!(arrived(&alice, &bob.home.join("set")), [1, 2, 3, 5]);
    assert!(!String::from_utf8_lossy(&alice.read("t")).contains(".git"));
}
