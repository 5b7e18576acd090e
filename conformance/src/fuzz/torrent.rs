//! What users paste and open.

use lanfirst_core::Id;
use lanfirst_core::bencode::{Error, Value};
use lanfirst_core::torrent::{self, Info, MAX_PATH_DEPTH, Magnet, Torrent};

/// Reads the bytes as bencode, a `.torrent` file, an info dictionary, a magnet URI and an ID.
pub fn torrent(input: &[u8]) {
    if let Ok((value, rest)) = Value::parse(input) {
        assert_eq!([value.raw(), rest].concat(), input);
        assert_eq!(Value::parse(&value.raw()[..value.raw().len() - 1]), Err(Error::Truncated));
        let mut copy = Vec::new();
        encode(value, &mut copy);
        assert_eq!(copy, value.raw());
    }
    if let Ok(info) = Info::parse(input) {
        check_info(info);
    }
    if let Ok(parsed) = Torrent::parse(input) {
        check_info(parsed.info());
        let (trackers, seeds): (Vec<_>, Vec<_>) = (parsed.trackers().collect(), parsed.web_seeds().collect());
        let bytes = torrent::encode(parsed.info().raw(), &trackers, &seeds);
        let again = Torrent::parse(&bytes).expect("we read what we write");
        assert!(again.trackers().eq(trackers) && again.web_seeds().eq(seeds));
        assert_eq!(again.info().raw(), parsed.info().raw());
    }
    let text = String::from_utf8_lossy(input);
    if let Ok(magnet) = text.parse::<Magnet>() {
        let written = magnet.to_string();
        assert!(written.bytes().all(|byte| byte.is_ascii_graphic()));
        assert!(written.len() > Magnet::MAX_LENGTH || written.parse() == Ok(magnet));
    }
    if let Ok(id) = text.parse::<Id>() {
        assert!(id.to_string().eq_ignore_ascii_case(&text));
    }
}

/// Writes a value anew from its getters.
fn encode(value: Value<'_>, out: &mut Vec<u8>) {
    let string =
        |bytes: &[u8], out: &mut Vec<u8>| out.extend(format!("{}:", bytes.len()).as_bytes().iter().chain(bytes));
    if let Some(items) = value.list() {
        out.push(b'l');
        items.for_each(|item| encode(item, out));
        out.push(b'e');
    } else if let Some(entries) = value.entries() {
        out.push(b'd');
        for (key, value) in entries {
            string(key, out);
            encode(value, out);
        }
        out.push(b'e');
    } else if let Some(bytes) = value.bytes() {
        string(bytes, out);
    } else if let Some(number) = value.int() {
        out.extend(format!("i{number}e").bytes());
    } else {
        assert!(value.raw().len() > 20, "only an integer past 64 bits has no getter");
        out.extend(value.raw());
    }
}

fn check_info(info: Info<'_>) {
    let layout = info.layout();
    assert_eq!(info.files().map(|file| u128::from(file.length)).sum::<u128>(), layout.length().into());
    assert_eq!(info.piece_hashes().len(), 20 * layout.pieces() as usize);
    let stored = info.files().filter(|file| info.is_folder() && !file.is_padding);
    for path in stored.map(|file| file.path()).chain(info.empty_folders()) {
        assert!((1..=MAX_PATH_DEPTH).contains(&path.clone().count()));
        path.for_each(check_name);
    }
    check_name(info.name());
}

fn check_name(name: &[u8]) {
    assert!(!matches!(name, b"" | b"." | b"..") && !name.iter().any(|byte| b"/\0".contains(byte)), "{name:?}");
}
