use std::fs;
use std::sync::atomic::AtomicBool;

use lanfirst_core::Id;
use lanfirst_core::kad::Version;
use lanfirst_core::node::Content;
use tempfile::TempDir;

use super::{Cache, Record};
use crate::disk::{self, Loose, Store};
use crate::library::Offer;
use crate::stored::State;

const GROUP: Id = Id([7; 20]);
const LENGTH: usize = 100_000;
static GO_ON: AtomicBool = AtomicBool::new(false);

fn cache(limit: u64) -> (TempDir, Cache) {
    let folder = tempfile::tempdir().unwrap();
    let cache = State::open(Some(folder.path())).unwrap().cache();
    cache.set_limit(limit).unwrap();
    (folder, cache)
}

/// An object full of `byte`, under a key full of it.
fn add(cache: &Cache, byte: u8, length: usize) -> bool {
    add_store(cache, byte, &Store::loose(Loose::Bytes(vec![byte; length]), length as u64))
}

fn add_store(cache: &Cache, byte: u8, store: &Store) -> bool {
    let content = Offer::content_of_file(store, Id::default(), None, &GO_ON).unwrap();
    let record = Record::new(disk::sha256(store, &GO_ON).unwrap(), &content, &content);
    cache.add(GROUP, &record, &[Id([byte; 20])], store, 0, &GO_ON).is_ok()
}

fn reads(cache: &Cache, byte: u8) -> bool {
    cache.find(GROUP, &[Id([byte; 20])]).and_then(|object| object.open(&GO_ON)).is_some()
}

#[test]
fn the_least_recently_used_object_makes_room() {
    let (_folder, cache) = cache(350_000);
    assert!((1..=3).all(|byte| add(&cache, byte, LENGTH)) && reads(&cache, 1) && add(&cache, 4, LENGTH));
    assert_eq!([2, 3, 4, 1].map(|byte| reads(&cache, byte)), [false, true, true, true]);
    cache.set_limit(150_000).unwrap();
    assert_eq!((cache.usage().bytes, reads(&cache, 1)), (LENGTH as u64, true));
    cache.clear().unwrap();
    assert_eq!((cache.usage().objects, cache.usage().limit), (0, 150_000));
}

#[test]
fn an_object_past_the_limit_displaces_nothing() {
    let (_folder, cache) = cache(350_000);
    assert!(add(&cache, 1, LENGTH) && !add(&cache, 2, 4 * LENGTH) && reads(&cache, 1));
}

#[test]
fn a_spool_becomes_an_object_that_outlives_it() {
    let (_folder, cache) = cache(1_000_000);
    for byte in 1..=2 {
        let store = Store::loose(cache.spool(LENGTH as u64, 0).unwrap(), LENGTH as u64);
        store.write(0, &[byte; LENGTH]).unwrap();
        assert!(add_store(&cache, byte, &store) && add_store(&cache, byte, &store));
    }
    assert!(reads(&cache, 1) && reads(&cache, 2));
    assert_eq!(cache.usage().objects, 2);
}

#[test]
fn another_group_finds_nothing() {
    let (_folder, cache) = cache(350_000);
    assert!(add(&cache, 1, LENGTH) && cache.find(Id([8; 20]), &[Id([1; 20])]).is_none());
}

#[test]
fn damage_costs_only_the_object() {
    let (_folder, cache) = cache(350_000);
    assert!(add(&cache, 1, LENGTH) && add(&cache, 2, LENGTH));
    fs::write(cache.find(GROUP, &[Id([1; 20])]).unwrap().path, vec![9; LENGTH]).unwrap();
    fs::write(cache.path().join("ledger"), [0; 16]).unwrap();
    assert!(!reads(&cache, 1) && reads(&cache, 2) && (3..9).all(|byte| add(&cache, byte, LENGTH)));
    assert_eq!(cache.usage().objects, 3);
    fs::remove_dir_all(cache.path()).unwrap();
    assert!(!reads(&cache, 8) && add(&cache, 1, LENGTH) && reads(&cache, 1));
}

#[test]
fn a_named_share_is_offered_with_its_metadata() {
    let info = [&b"d6:lengthi3e4:name1:a12:piece lengthi16384e6:pieces20:"[..], &[1; 20], b"e"].concat();
    let mut shared = Content::torrent(info).unwrap();
    shared.version = Some((Id([2; 20]), Version { content: shared.id(), length: 3, seen: 5 }));
    let record = Record::new([3; 32], &Content::file(Id::default(), 3, vec![1; 20]).unwrap(), &shared);
    assert_eq!(record.contents().filter(|it| it.id() == shared.id()).collect::<Vec<_>>(), [shared]);
}

#[test]
fn a_record_of_format_1_is_read_and_a_later_one_is_not() {
    let stored = include_str!("../../tests/fixtures/cache-name-1.json");
    let record = Record::parse(stored.as_bytes()).unwrap();
    assert_eq!((record.length, record.version().unwrap().1.seen, record.contents().count()), (3, 1_700_000_000, 2));
    assert_eq!(serde_json::to_string(&record).unwrap(), stored.trim_end());
    assert_eq!(Record::parse(stored.replace("\"version\":1", "\"version\":2").as_bytes()), None);
}
