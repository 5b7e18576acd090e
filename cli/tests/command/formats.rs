//! The stored formats: format 1 opens, damage costs one entry, and a newer format is left alone.

use std::fs;
use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use serde_json::{Value, json};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::machine::{Holder, INVITE, Machine, entries, put, tree, wait_for};
use crate::stopping::abandon_url;

const STAGING: &str = "partial/.lanfirst-2b9ba8ffae54f60a";

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../host/tests/fixtures/format-1").join(path)
}

fn copy(from: &Path, to: &Path) {
    for path in tree(from).into_keys().filter(|path| from.join(path).is_file()) {
        put(&to.join(&path), fs::read(from.join(&path)).unwrap());
    }
}

fn parse(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The keys and types of an entry, and its version.
fn shape(value: &Value) -> Value {
    let field =
        |(key, value): (&String, &Value)| (key.clone(), if key == "version" { value.clone() } else { shape(value) });
    match value {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => items.iter().take(1).map(shape).collect(),
        Value::String(_) => "text".into(),
        Value::Number(_) => "number".into(),
        other => other.clone(),
    }
}

/// A journal entry of format 1, for the content that `record` names.
fn journal_entry(record: &Value, piece: u32, bytes: &[u8]) -> Vec<u8> {
    let (content, entry) = (&record["content"], [&piece.to_be_bytes()[..], &Sha1::digest(bytes)].concat());
    let check = Sha256::new_with_prefix(HEXLOWER.decode(content["key"].as_str().unwrap().as_bytes()).unwrap())
        .chain_update(content["length"].as_u64().unwrap().to_be_bytes())
        .chain_update((content["piece_length"].as_u64().unwrap() as u32).to_be_bytes())
        .chain_update(&entry);
    [&entry[..], &check.finalize()[..4]].concat()
}

#[test]
fn a_state_folder_of_format_1_opens() {
    let bob = Machine::new();
    copy(&fixture("state"), &bob.state);
    let output = bob.run(&["status", "--json"]).ok();
    let status = output.event("status");
    assert_eq!(json!([status["groups"], status["lan_bytes"], status["origin_bytes"]]), json!([["Office"], 3000, 1000]));
    assert_eq!(output.stderr, "");
    assert!(!bob.run(&["partials"]).ok().stderr.contains("warning"));
    assert_eq!(fs::read(bob.state.join("identity.json")).unwrap(), fs::read(fixture("state/identity.json")).unwrap());

    let carol = Machine::new();
    carol.run(&["group", "join", &bob.run(&["group", "invite", "office"]).ok().stdout]).ok();
    assert_eq!(tree(&carol.state.join("groups")), tree(&fixture("state/groups")));
}

#[test]
fn the_optional_parts_of_format_1_open() {
    let bob = Machine::new();
    copy(&fixture("state-with-additions"), &bob.state);
    let output = bob.run(&["savings", "--json"]).ok();
    let savings = output.event("savings");
    assert_eq!(
        json!([savings["saved_bytes"], savings["served_bytes"], savings["origin_bytes"]]),
        json!([2500, 700, 1000])
    );
    assert_eq!(output.stderr, "");
    assert_eq!(bob.run(&["cache", "--json"]).ok().event("cache")["limit"], 1_000_000_000);
    assert_eq!(bob.run(&["group", "list"]).ok().stdout, "Office\n");
}

#[test]
fn a_partial_download_of_format_1_resumes() {
    let (alice, bob) = (Machine::new(), Machine::new());
    alice.write("report.bin", "halfdone");
    let holder = Holder::new(alice.start(&["share", "report.bin", "--piece-size", "4", "--json"]));
    copy(&fixture("partial"), &bob.home);
    // The fixture's content ID is made up.
    let record = bob.staging("report.bin").join("record.json");
    let text = fs::read_to_string(&record).unwrap();
    fs::write(record, text.replace(&"07".repeat(20), holder.sharing["info_hash"].as_str().unwrap())).unwrap();

    assert_eq!(bob.get(&holder, &[]).done()["reused_bytes"], 4);
    assert_eq!(tree(&bob.home), tree(&alice.home));
}

#[test]
fn the_fixtures_are_what_the_command_writes() {
    let bob = Machine::member();
    let (origin, content) = abandon_url(&bob);
    let (staging, kept) = (bob.staging("data.bin"), fixture(STAGING));
    assert!(tree(&staging).keys().eq(tree(&kept).keys()));
    let [record, kept_record] = [&staging, &kept].map(|folder| parse(&folder.join("record.json")));
    assert_eq!(shape(&record), shape(&kept_record));
    let [journal, kept_journal] = [&staging, &kept].map(|folder| fs::read(folder.join("journal")).unwrap());
    assert_eq!(
        (&journal[..20], &kept_journal[20..]),
        (&kept_journal[..20], &journal_entry(&kept_record, 0, b"half")[..])
    );
    let first = journal_entry(&record, 0, &content[..2 << 20]);
    assert!(journal[20..].chunks(28).any(|entry| entry == first));

    bob.run(&["get", &origin.url("/data.bin"), "-o", "other"]).ok();
    bob.write("project/file", "text");
    drop(bob.share("project"));
    bob.run(&["cache", "--limit", "1GB"]).ok();
    bob.run(&["group", "rotate", "office"]).ok();
    let shapes = |state: &Path| {
        let files = tree(state).into_keys().filter(|path| path.extension().is_some_and(|it| it == "json"));
        let mut shapes: Vec<_> =
            files.map(|path| format!("{:?} {}", path.parent(), shape(&parse(&state.join(&path))))).collect();
        shapes.sort();
        shapes.dedup_by(|a, b| a == b && a.contains("receipts"));
        shapes
    };
    assert_eq!(shapes(&bob.state), shapes(&fixture("state-with-additions")));
}

#[test]
fn a_damaged_entry_costs_only_that_entry() {
    let (alice, bob) = (Machine::new(), Machine::member());
    alice.run(&["group", "new", "lab"]).ok();
    let lab = entries(&alice.state.join("groups")).remove(0);
    alice.run(&["group", "join", INVITE]).ok();
    fs::write(&lab, r#"{"version":1,"na"#).unwrap();
    alice.write("lost/file", "lost");
    alice.write("kept/file", "kept");
    alice.run(&["share", "lost"]).exits(2).says("choose with --group");
    let share = |path| alice.start(&["share", path, "--group", "office", "--json"]).event("sharing");
    share("lost");
    fs::write(&entries(&alice.state.join("holdings"))[0], [0; 300]).unwrap();
    fs::write(alice.state.join("totals.json"), "").unwrap();
    let link = share("kept")["link"].as_str().unwrap().to_owned();

    assert_eq!(alice.run(&["group", "list"]).ok().says("is damaged").stdout, "office\n");
    alice.run(&["status"]).ok().says("totals.json is damaged");
    let mut server = alice.start(&["serve", "--json"]);
    let serving = server.event("serving");
    assert_eq!(serving["holdings"], 1);
    wait_for("a warning", || server.output().stderr.contains("holdings/").then_some(()));
    bob.run(&["get", &link, "--peer", &format!("127.0.0.1:{}", serving["port"])]).ok();
    assert_eq!(bob.read("kept/file"), b"kept");

    alice.run(&["group", "new", "lab"]).refuses(5, "is damaged");
    assert_eq!(fs::read(&lab).unwrap(), br#"{"version":1,"na"#);
    alice.run(&["group", "leave", "lab"]).ok();
    assert!(!lab.exists());
}

#[test]
fn a_damaged_or_newer_key_is_named_and_never_replaced() {
    let bob = Machine::member();
    bob.write("file", "text");
    let key = bob.state.join("identity.json");
    for (text, words) in
        [("", "is damaged"), (r#"{"version":1,"secret":"AAAA"}"#, "is damaged"), (r#"{"version":2}"#, "has format 2")]
    {
        fs::write(&key, text).unwrap();
        for arguments in [&["status"][..], &["serve"], &["share", "file"]] {
            bob.run(arguments).refuses(5, &format!("identity.json {words}"));
            assert_eq!(fs::read_to_string(&key).unwrap(), text);
        }
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_untouched() {
    let bob = Machine::member();
    let (origin, _) = abandon_url(&bob);
    for path in [bob.staging("data.bin").join("record.json"), entries(&bob.state.join("groups")).remove(0)] {
        fs::write(path, r#"{"version":2}"#).unwrap();
    }
    let stored = || (tree(&bob.home), tree(&bob.state));
    let before = stored();
    bob.run(&["get", &origin.url("/data.bin"), "--force"]).exits(5).says("record.json has format 2");
    bob.run(&["partials", "--clear"]).says("record.json has format 2");
    bob.run(&["group", "join", INVITE]).refuses(5, "has format 2");
    bob.run(&["group", "leave", "office"]).refuses(5, "has format 2");
    assert_eq!(stored(), before);
}
