use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, vec};

use bendy::decoding::Decoder;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Id;

const HASH: [u8; 20] = *b"hhhhhhhhhhhhhhhhhhhh";

/// A folder of one 16-byte piece with these entries in its file list.
fn folder(entries: &str) -> Vec<u8> {
    let hash = "h".repeat(20);
    format!("d5:filesl{entries}e4:name1:n12:piece lengthi16e6:pieces20:{hash}e").into_bytes()
}

fn refusal(info: &[u8]) -> Error {
    Info::parse(info).unwrap_err()
}

fn joined(path: Components<'_>) -> String {
    String::from_utf8(path.collect::<Vec<_>>().join(&b'/')).unwrap()
}

fn sample() -> Vec<u8> {
    let info = InfoBuilder::new("top", 16)
        .add_file(["bin", "run"], 20, true)
        .add_file(["пусто"], 0, false)
        .add_empty_folder(["a", "b"])
        .finish(&[7; 40]);
    encode(&info, &["http://a/", "http://b/"], &["http://c/"])
}

#[test]
fn a_built_folder_is_canonical_and_reads_back() {
    let bytes = sample();
    // Unlike our reader, bendy insists on sorted keys.
    assert!(Decoder::new(&bytes).tokens().all(|token| token.is_ok()));
    let torrent = Torrent::parse(&bytes).unwrap();
    assert!(torrent.trackers().eq(["http://a/", "http://b/"]));
    assert!(torrent.web_seeds().eq(["http://c/"]));

    let info = torrent.info();
    assert!(info.is_folder() && !info.is_private());
    assert_eq!((info.name(), info.layout().pieces()), (&b"top"[..], 2));
    assert_eq!(info.piece_hashes(), [7; 40]);
    let files = info.files().map(|f| (joined(f.path()), f.length, f.is_executable));
    assert!(files.eq([("bin/run".into(), 20, true), ("пусто".into(), 0, false)]));
    assert!(info.empty_folders().map(joined).eq(["a/b"]));
}

#[test]
fn a_single_file_has_an_empty_path() {
    let bytes = InfoBuilder::new("a", 16).single(3, true).finish(&HASH);
    let expected = b"d4:attr1:x6:lengthi3e4:name1:a12:piece lengthi16e6:pieces20:";
    assert_eq!(bytes, [expected, &HASH[..], b"e"].concat());
    let info = Info::parse(&bytes).unwrap();
    // From `sha1sum`.
    assert_eq!(info.info_hash().to_string(), "0a915ffe755577d154be1cb925ca2eb1112113ac");
    assert!(!info.is_folder());
    let files = info.files().map(|f| (f.path().count(), f.length, f.is_executable));
    assert!(files.eq([(0, 3, true)]));
}

#[test]
fn content_may_be_empty() {
    let mut builder = InfoBuilder::new("a", 16);
    for (bytes, files) in [(builder.finish(&[]), 0), (builder.single(0, false).finish(&[]), 1)] {
        let info = Info::parse(&bytes).unwrap();
        assert_eq!((info.layout().pieces(), info.files().count()), (0, files));
    }
}

#[test]
fn padding_needs_no_path_and_a_link_no_length() {
    let bytes = folder("d6:lengthi3e4:pathl1:aeed4:attr1:p6:lengthi13eed4:attr2:hl4:pathl1:bee");
    let info = Info::parse(&bytes).unwrap();
    let files = info.files().map(|f| (f.length, f.is_padding, f.is_link));
    assert!(files.eq([(3, false, false), (13, true, false), (0, false, true)]));
}

#[test]
fn no_name_can_escape() {
    for bad in ["", ".", "..", "/etc", "a/../..", "a\0b"] {
        let builder = || InfoBuilder::new("n", 16);
        let utf8_path = format!("10:path.utf-8l{}:{bad}e", bad.len());
        for info in [
            InfoBuilder::new(bad, 16).finish(&[]),
            builder().add_file(["a", bad], 0, false).finish(&[]),
            builder().add_empty_folder([bad, "a"]).finish(&[]),
            folder(&format!("d6:lengthi1e4:pathl1:ae{utf8_path}e")),
        ] {
            assert_eq!(refusal(&info), Error::UnsafePath, "{bad:?}");
        }
    }
}

#[test]
fn each_fault_is_named() {
    let file = |length: i64| format!("d6:lengthi{length}e4:pathl1:aee");
    let deep = format!("d6:lengthi1e4:pathl{}ee", "1:a".repeat(MAX_PATH_DEPTH + 1));
    for (info, error) in [
        (folder(&file(-1)), Error::Field("length")),
        (folder(&file(17)), Error::PieceHashes),
        (folder(&file(1 << 40)), LayoutError::TooManyPieces.into()),
        (folder(&file(i64::MAX).repeat(3)), Error::LengthOverflow),
        (folder("d6:lengthi1ee"), Error::Field("path")),
        (folder("d6:lengthi1e4:pathlee"), Error::UnsafePath),
        (folder(&deep), Error::PathTooDeep),
        (folder(&"de".repeat(MAX_FILES + 1)), Error::TooManyFiles),
        ([folder(&file(1)), vec![0]].concat(), Error::TrailingBytes),
        (InfoBuilder::new("a", 0).finish(&[]), LayoutError::PieceLength.into()),
        (b"d9:file treede12:meta versioni2e4:name1:ae".to_vec(), Error::V2Only),
        (vec![b'l'; 1 << 20], Error::Bencode(bencode::Error::TooDeep)),
        (vec![0; MAX_METADATA + 1], Error::TooLarge),
    ] {
        assert_eq!(refusal(&info), error);
    }
    assert_eq!(Torrent::parse(b"de").unwrap_err(), Error::Field("info"));
}

#[test]
fn a_hundred_thousand_files_read_back() {
    let mut builder = InfoBuilder::new("many", 1 << 20);
    for index in 0..100_000 {
        builder.add_file(["folder", &index.to_string()], 1, false);
    }
    let bytes = builder.finish(&HASH);
    let info = Info::parse(&bytes).unwrap();
    assert_eq!(info.layout().length(), 100_000);
    assert_eq!(joined(info.files().last().unwrap().path()), "folder/99999");
}

#[test]
fn a_lone_tracker_or_web_seed_may_be_a_bare_string() {
    let info = InfoBuilder::new("a", 16).finish(&[]);
    let head = b"d8:announce3: t 13:announce-listll0:ee8:url-list1:w4:info";
    let bytes = [head, &info[..], b"e\n"].concat();
    let torrent = Torrent::parse(&bytes).unwrap();
    assert!(torrent.trackers().eq(["t"]) && torrent.web_seeds().eq(["w"]));
}

#[test]
fn magnets_work_as_pasted() {
    let hex = "68".repeat(20);
    for text in [
        format!(" \"magnet:?xt=urn:btih:{hex}\"\r\n"),
        format!("MAGNET:?XT=URN:BTIH:{}", "NBUGQ2DI".repeat(4)),
        format!("‘magnet:?xt=urn%3Abtih%3A{}’", "nbugq2di".repeat(4)),
        format!("magnet:?xt=urn:btmh:1220ab&xt=urn:btih:{hex}&"),
        format!("magnet:?xt.1=urn:btih:{hex}&xt.2=urn:btmh:1220ab"),
    ] {
        assert_eq!(text.parse(), Ok(Magnet::new(Id(HASH))), "{text}");
    }
    let text = format!("magnet:?dn=a+b%2B&tr.1=http://t/a+b&xt=urn:btih:{hex}&X.Key=hush");
    let magnet: Magnet = text.parse().unwrap();
    assert_eq!(magnet.name.as_deref(), Some("a b+"));
    assert_eq!(magnet.trackers, ["http://t/a+b"]);
    assert_eq!(magnet.other, [("x.key".into(), "hush".into())]);
    assert!(!format!("{magnet:?}").contains("hush"));
}

#[test]
fn bad_magnets_are_named() {
    for (text, error) in [
        ("http://a/", MagnetError::NotMagnet),
        ("magnet:?dn=a", MagnetError::NoInfoHash),
        ("magnet:?xt=urn:btih:abcd", MagnetError::BadInfoHash),
        ("magnet:?xt=urn:btmh:1220ab", MagnetError::V2Only),
        (&"m".repeat(Magnet::MAX_LENGTH + 1), MagnetError::TooLong),
    ] {
        assert_eq!(text.parse::<Magnet>(), Err(error));
    }
}

fn texts() -> impl Strategy<Value = Vec<String>> {
    let text = prop::collection::vec(any::<char>(), 1..12).prop_map(String::from_iter);
    prop::collection::vec(text, 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(9),
        ..ProptestConfig::default()
    })]

    #[test]
    fn magnets_round_trip(hash: [u8; 20], lists in [texts(), texts(), texts(), texts(), texts()]) {
        let [mut names, trackers, web_seeds, peers, other] = lists;
        let other = other.into_iter().map(|value| ("x.key".into(), value)).collect();
        let magnet = Magnet { info_hash: Id(hash), name: names.pop(), trackers, web_seeds, peers, other };
        prop_assert_eq!(magnet.to_string().parse(), Ok(magnet));
    }

    #[test]
    fn a_damaged_torrent_is_refused_or_consistent(place: Index, byte: u8) {
        let mut bytes = sample();
        *place.get_mut(&mut bytes) = byte;
        if let Ok(info) = Torrent::parse(&bytes).map(Torrent::info) {
            prop_assert_eq!(info.files().map(|file| file.length).sum::<u64>(), info.layout().length());
            prop_assert!(info.files().flat_map(File::path).all(|name| !name.contains(&b'/')));
        }
    }
}

#[test]
fn links_privacy_and_omissions_have_this_encoding() {
    let mut builder = InfoBuilder::new("n", 4);
    builder.add_link([&b"a"[..], b"l"], b"../f").add_link([&b"m"[..]], b"./f");
    builder.mark_private(true).add_file(["f"], 0, false).add_omission(["o"], Omission::Outside).excluded(2);
    let bytes = builder.finish(&[]);
    let expected = "d5:filesl\
        d4:attr1:l6:lengthi0e4:pathl1:a1:le12:symlink pathl1:fee\
        d4:attr1:l13:lanfirst.link3:./f6:lengthi0e4:pathl1:me12:symlink pathl1:fee\
        d16:lanfirst.privatei1e6:lengthi0e4:pathl1:feee\
        17:lanfirst.excludedi2e16:lanfirst.omittedld4:pathl1:oe3:why7:outsideee\
        4:name1:n12:piece lengthi4e6:pieces0:e";
    assert_eq!(str::from_utf8(&bytes), Ok(expected));
    let info = Info::parse(&bytes).unwrap();
    let files = [(&b"../f"[..], false), (b"./f", false), (b"", true)].map(|(text, private)| (text.to_vec(), private));
    assert!(info.files().map(|file| (file.link_text(), file.is_private)).eq(files));
    assert!(info.omissions().map(|(mut path, why)| (path.next(), why)).eq([(Some(&b"o"[..]), Omission::Outside)]));
    assert_eq!(info.excluded(), 2);
}

#[test]
fn a_magnet_selects_files_by_number() {
    let selection =
        |so| std::format!("magnet:?xt=urn:btih:{}&{so}", "a".repeat(40)).parse::<Magnet>().unwrap().selection();
    assert_eq!(selection("so=0,2%2C6-8&SO=4"), Ok([0..=0, 2..=2, 6..=8, 4..=4].into()));
    assert_eq!(selection("dn=all"), Ok([].into()));
    for bad in ["so=", "so=1,,2", "so=4-2", "so=-1", "so=one"] {
        assert_eq!(selection(bad), Err(MagnetError::BadSelection), "{bad}");
    }
}
