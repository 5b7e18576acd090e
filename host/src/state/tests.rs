use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Barrier;
use std::thread;

use lanfirst_core::Id;
use lanfirst_core::card::Traffic;
use tempfile::TempDir;

use super::*;
use crate::disk::tests::{fixture, names_in, scratch, stage};
use crate::disk::{self, Manifest, Stamp};

fn state() -> (TempDir, StateDir) {
    let (folder, path) = scratch();
    (folder, StateDir::open(path).unwrap())
}

fn group(name: &str, secret: u8) -> StoredGroup {
    StoredGroup::new(name, [secret; 32])
}

fn holding() -> Holding {
    Holding {
        id: Id([1; 20]),
        group: Id([2; 20]),
        path: "/downloads/image.iso".into(),
        stamps: vec![Stamp { length: 8, modified: 1_700_000_000_123_456_789, followed: false }],
        length: 8,
        piece_length: 4,
        pieces: Pieces::Hashes(vec![3; 40]),
        version: Some((Id([4; 20]), 1_700_000_000)),
        by_sha256: false,
        source: None,
        since: None,
    }
}

fn folder_holding() -> Holding {
    Holding {
        path: "/downloads/project".into(),
        pieces: Pieces::Info(b"d4:name7:projecte".into()),
        version: None,
        ..holding()
    }
}

fn count(state: &StateDir, lan: u64, origin: u64) -> Result<(), Error> {
    state.totals.add(lan, Traffic { saved: lan, origin, served: 0 })
}

fn counted(state: &StateDir) -> (u64, u64) {
    let counts = state.totals.read().unwrap();
    (counts.lan_bytes, counts.origin_bytes)
}

fn receipt(path: PathBuf) -> Receipt {
    Receipt { path, group: Id([2; 20]), content: Id([1; 20]), length: 8, hashes: vec![3; 20] }
}

#[test]
fn a_source_keeps_its_latest_few_receipts_whose_files_are_there() {
    let (folder, state) = state();
    let paths = ["a", "b", "c", "d", "e", "gone", "c"].map(|name| folder.path().join(name));
    for path in &paths {
        fs::write(path, "").unwrap();
        state.receipts.add(Id([1; 20]), receipt(path.clone())).unwrap();
        let _ = fs::remove_file(&paths[5]);
    }
    assert_eq!(state.receipts.of(Id([1; 20])), [2, 4, 3].map(|index| receipt(paths[index].clone())));
}

#[test]
fn twenty_can_start_at_once_on_an_empty_folder() {
    let (_folder, path) = scratch();
    let barrier = Barrier::new(20);
    let start = || {
        barrier.wait();
        let state = StateDir::open(&path).unwrap();
        let identity = state.identities.claim().unwrap();
        state.groups.add(&group("office", 1)).unwrap();
        state.holdings.save(&holding()).unwrap();
        count(&state, 2, 1).unwrap();
        identity
    };
    let mut first: Vec<Identity> = thread::scope(|scope| {
        let threads: Vec<_> = (0..20).map(|_| scope.spawn(start)).collect();
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    });
    first.sort_by_key(|identity| identity.slot);
    let keys: Vec<_> = first.into_iter().map(|it| it.secret_key).collect();
    assert_eq!(keys.iter().collect::<BTreeSet<_>>().len(), 20);

    let state = StateDir::open(&path).unwrap();
    let second: Vec<_> = (0..20).map(|_| state.identities.claim().unwrap()).collect();
    assert!(second.iter().map(|it| it.secret_key).eq(keys));
    assert_eq!(counted(&state), (40, 20));
}

#[test]
fn a_copied_folder_is_another_node_on_another_machine() {
    let (_folder, state) = state();
    let key = |machine, host| state.identities.claim_on(machine, host).unwrap().secret_key;
    assert_eq!(key(b"one", b"a"), key(b"one", b"a"));
    assert_ne!(key(b"one", b"a"), key(b"two", b"a"));
    assert_ne!(key(b"one", b"a"), key(b"one", b"b"));
}

#[cfg(unix)]
#[test]
fn secrets_are_private() {
    use std::os::unix::fs::MetadataExt;

    let (_folder, state) = state();
    state.identities.claim().unwrap();
    state.groups.add(&group("office", 1)).unwrap();
    let mode = |path: PathBuf| fs::metadata(path).unwrap().mode() & 0o777;
    assert_eq!(mode(state.path.clone()), 0o700);
    assert_eq!(mode(state.path.join("identity.json")), 0o600);
    assert_eq!(mode(state.groups.path_of("office")), 0o600);
}

#[test]
fn groups_are_named_without_case_and_never_replaced() {
    let (_folder, state) = state();
    let odd = group(&"../\0CON".repeat(100), 3);
    for group in [&group("Büro", 1), &group("BÜRO", 1), &odd] {
        state.groups.add(group).unwrap();
    }
    assert!(matches!(state.groups.add(&group("büro", 2)), Err(Error::GroupExists { .. })));
    assert_eq!(state.groups.list().entries, [odd, group("Büro", 1)]);
    let before = state.groups.changed_at();
    assert!(state.groups.remove("büro").unwrap());
    assert_ne!(state.groups.changed_at(), before);
    assert!(!state.groups.remove("büro").unwrap());
}

#[test]
fn damage_costs_one_entry_and_a_key_is_never_replaced() {
    let (_folder, state) = state();
    state.groups.add(&group("sound", 1)).unwrap();
    let (identity, broken) = (state.path.join("identity.json"), state.groups.path_of("broken"));
    for damage in ["", r#"{"version":1,"name":"broken","secret":"AAAA"}"#] {
        for path in [&identity, &broken, &state.path.join("totals.json")] {
            fs::write(path, damage).unwrap();
        }
        let groups = state.groups.list();
        assert_eq!(groups.entries, [group("sound", 1)]);
        assert!(matches!(groups.problems[..], [Error::Damaged { .. }]));
        assert!(matches!(state.identities.claim(), Err(Error::Damaged { .. })));
        assert!(matches!(state.groups.add(&group("broken", 2)), Err(Error::Damaged { .. })));
        for path in [&identity, &broken] {
            assert_eq!(fs::read_to_string(path).unwrap(), damage);
        }
        count(&state, 1, 2).unwrap();
        assert_eq!(counted(&state), (1, 2));
    }
}

#[test]
fn a_newer_format_is_refused_and_left_untouched() {
    let (_folder, state) = state();
    state.groups.add(&group("office", 1)).unwrap();
    let key = state.holdings.save(&holding()).unwrap();
    let paths = [
        state.path.join("identity.json"),
        state.path.join("totals.json"),
        state.groups.path_of("office"),
        state.holdings.path_of(&key),
    ];
    let newer = r#"{"version":2}"#;
    paths.iter().for_each(|path| fs::write(path, newer).unwrap());
    for refused in [
        state.identities.claim().map(drop),
        count(&state, 1, 1),
        state.groups.add(&group("office", 1)),
        state.groups.remove("office").map(drop),
        state.holdings.load(&key).map(drop),
        state.holdings.save(&holding()).map(drop),
        state.holdings.remove(&key),
    ] {
        assert!(matches!(refused, Err(Error::NewerFormat { version: 2, .. })));
    }
    assert!(paths.iter().all(|path| fs::read_to_string(path).unwrap() == newer));
}

#[cfg(unix)]
#[test]
fn a_holding_keeps_a_path_of_any_bytes() {
    let (_folder, state) = state();
    let path = disk::platform::os_str(b"/caf\xe9").unwrap().into();
    let holding = Holding { path, ..holding() };
    let key = state.holdings.save(&holding).unwrap();
    assert_eq!(state.holdings.load(&key).unwrap(), holding);
    let before = state.holdings.changed_at();
    state.holdings.remove(&key).unwrap();
    assert_ne!(state.holdings.changed_at(), before);
    assert!(state.holdings.keys().unwrap().is_empty());
    assert!(matches!(state.holdings.load(&key), Err(Error::Missing { .. })));
}

#[test]
fn only_abandoned_partials_are_cleared() {
    let (_state_folder, state) = state();
    let (folder, target) = scratch();
    fs::write(&target, "mine").unwrap();
    let (staging, prepared) = stage(&target, true, &Manifest::single("file", 8));
    prepared.store.write(0, b"half").unwrap();
    state.partials.note(&target).unwrap();
    state.partials.note(&folder.path().join("gone")).unwrap();

    let [running] = &state.partials.list().entries[..] else { panic!("expected one partial") };
    assert_eq!((&running.target, running.length), (&target, Some(8)));
    assert!(running.in_use && running.staged_bytes >= 4);
    assert_eq!(names_in(state.path.join("partials")).len(), 1);
    assert!(matches!(state.partials.clear(running), Err(Error::Partial(disk::Error::Busy { .. }))));

    drop(staging);
    assert!(!state.partials.list().entries[0].in_use);
    state.partials.clear(running).unwrap();
    assert_eq!(names_in(&folder), ["target"]);
    assert!(names_in(state.path.join("partials")).is_empty());
}

#[test]
fn a_state_folder_of_format_1_opens() {
    let folder = fixture("state");
    let state = StateDir::open(&folder).unwrap();
    let key = state.identities.claim_on(b"machine", b"host").unwrap().secret_key;
    assert_eq!(
        data_encoding::HEXLOWER.encode(&key),
        "d01f02ed56901fbe0082a8466d48bdaef1c2cf040f596e061c8404c122316729"
    );
    assert_eq!(state.groups.list().entries, [group("Office", 1)]);
    assert_eq!(state.holdings.keys().unwrap().len(), 2);
    for holding in [holding(), folder_holding()] {
        assert_eq!(state.holdings.load(&holding.key()).unwrap(), holding);
    }
    assert_eq!(counted(&state), (3000, 1000));
    assert_eq!(state.receipts.of(Id([4; 20])), [receipt("/downloads/image.iso".into())]);
    // The note is understood, and then dropped because its staging folder is not here.
    assert!(state.partials.list().problems.is_empty());
    assert!(names_in(folder.path().join("partials")).is_empty());
}

#[test]
fn a_holding_of_format_1_remembers_which_files_are_behind_links() {
    let (_folder, state) = state();
    let mut holding = folder_holding();
    state.holdings.save(&holding).unwrap();
    let [name] = &names_in(state.path.join("holdings"))[..] else { panic!() };
    let fixture = include_str!("../../tests/fixtures/followed-holding-1.json");
    fs::write(state.path.join("holdings").join(name), fixture).unwrap();
    holding.stamps[0].followed = true;
    assert_eq!(state.holdings.load(&holding.key()).unwrap(), holding);
}
