use std::collections::BTreeMap;

use lanfirst_core::Id;
use lanfirst_core::torrent::symlink::{Place, stays_inside};
use serde_json::json;

use super::{Answer, Input, hex, refuse};

pub(super) fn share_name(input: Input<'_>) -> Answer {
    Ok(json!({"id": hex(&Id::of_share_name(input.text("name")?).0)}))
}

pub(super) fn symlink(input: Input<'_>) -> Answer {
    let (folders, links): (Vec<String>, BTreeMap<String, String>) = (input.get("folders")?, input.get("links")?);
    let look = |names: &[Vec<u8>]| {
        let path = String::from_utf8_lossy(&names.join(&b'/')).into_owned();
        let other = if folders.contains(&path) { Place::Folder } else { Place::Other };
        links.get(&path).map_or(other, |text| Place::Link(text.clone().into()))
    };
    let is_inside =
        stays_inside(input.text("path")?.split('/').map(str::as_bytes), input.text("text")?.as_bytes(), look);
    if is_inside { Ok(json!({})) } else { Err(refuse("outside")) }
}
