use lanfirst_core::torrent::{Components, File, Info, Omission};
use serde_json::{Value, json};

use super::{Answer, Input, refuse};

pub(super) fn decode(input: Input<'_>) -> Answer {
    let (mut bytes, size) = (input.bytes("bytes")?, 20 * input.get::<usize>("hashes")?);
    bytes.pop();
    let bytes = [bytes, format!("6:pieces{size}:").into(), vec![0; size], b"e".into()].concat();
    let info = Info::parse(&bytes).map_err(refuse)?;
    let omitted = info.omissions().map(|(path, why)| json!({"path": names(path), "why": word(why)}));
    Ok(json!({
        "piece_length": info.layout().piece_length(),
        "pieces": info.layout().pieces(),
        "files": info.files().map(describe).collect::<Value>(),
        "folders": info.empty_folders().map(names).collect::<Value>(),
        "omitted": omitted.collect::<Value>(),
        "excluded": info.excluded(),
    }))
}

fn describe(file: File<'_>) -> Value {
    let link = file.is_link.then(|| String::from_utf8_lossy(&file.link_text()).into_owned());
    json!({
        "path": names(file.path()), "length": file.length, "link": link,
        "executable": file.is_executable, "private": file.is_private,
    })
}

fn names(path: Components<'_>) -> Value {
    path.map(String::from_utf8_lossy).collect()
}

fn word(why: Omission) -> Option<&'static str> {
    Some(match why {
        Omission::Outside => "outside",
        Omission::Broken => "broken",
        Omission::Special => "special",
        Omission::Unfinished => "unfinished",
        Omission::Name => "name",
        _ => return None,
    })
}
