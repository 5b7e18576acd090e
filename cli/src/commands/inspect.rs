//! `lanfirst inspect`.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use lanfirst_core::text::unquote;
use lanfirst_core::torrent::{self, Components, Info, Torrent};
use lanfirst_host::text::{printable, printable_path};
use lanfirst_host::{Error, Get};
use serde_json::json;

use crate::args::Options;
use crate::console::{bytes, console};
use crate::session::Session;

pub fn run(source: OsString, name: Option<String>, options: &Options) -> Result<(), Error> {
    let get = name.map_or_else(|| Get::new(source.to_string_lossy()), Get::named);
    let is_link = unquote(&get.source).get(..7).is_some_and(|scheme| scheme.eq_ignore_ascii_case("magnet:"));
    let (raw, shown) = match is_link || get.is_url() || get.name.is_some() {
        true => (fetch(get, options)?, "the share".into()),
        false => (read(source.as_ref())?, printable_path(source.as_ref())),
    };
    let torrent = Torrent::parse(&raw).map_err(|error| Error::BadArgument(format!("{shown}: {error}")))?;
    if console().is_json { console().json(&as_json(torrent)) } else { console().raw(as_text(torrent).as_bytes()) }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut raw = Vec::new();
    let read = File::open(path).and_then(|file| file.take(torrent::MAX_METADATA as u64 + 1).read_to_end(&mut raw));
    read.map_err(|error| Error::BadArgument(format!("{}: {error}; check the path", printable_path(path))))?;
    Ok(raw)
}

fn fetch(mut get: Get, options: &Options) -> Result<Vec<u8>, Error> {
    let groups = match () {
        _ if get.is_one_off() => Vec::new(),
        _ if get.name.is_some() => options.only_group()?,
        _ => options.groups()?,
    };
    get.swarm = options.swarm();
    let session = Session::start(options, options.config()?, &groups)?;
    let fetched = session.beside(|client| client.inspect(&get));
    session.end();
    fetched
}

fn as_json(torrent: Torrent<'_>) -> serde_json::Value {
    let (info, layout) = (torrent.info(), torrent.info().layout());
    let files = files(info).map(|(path, file)| {
        let mut object = json!({"path": path, "length": file.length});
        if file.is_link {
            object["link"] = String::from_utf8_lossy(&file.link_text()).into();
        }
        object
    });
    let skipped = info.omissions().map(|(path, why)| json!({"path": joined(path), "reason": why.reason()}));
    json!({
        "event": "torrent",
        "info_hash": info.info_hash().to_string(),
        "name": String::from_utf8_lossy(info.name()),
        "length": layout.length(),
        "piece_length": layout.piece_length(),
        "pieces": layout.pieces(),
        "files": files.collect::<Vec<_>>(),
        "skipped": skipped.collect::<Vec<_>>(),
        "excluded": info.excluded(),
        "private": info.is_private(),
        "trackers": torrent.trackers().collect::<Vec<_>>(),
        "web_seeds": torrent.web_seeds().collect::<Vec<_>>(),
    })
}

fn as_text(torrent: Torrent<'_>) -> String {
    let (info, layout) = (torrent.info(), torrent.info().layout());
    let mut text = format!("info hash  {}\nname       {}\n", info.info_hash(), printable(info.name()));
    text += &format!("length     {} ({})\n", layout.length(), bytes(layout.length()));
    text += &format!("pieces     {} of {} bytes\n", layout.pieces(), layout.piece_length());
    text.extend(info.is_private().then_some("private    yes\n"));
    text.extend(torrent.trackers().map(|url| format!("tracker    {}\n", printable(url))));
    text.extend(torrent.web_seeds().map(|url| format!("web seed   {}\n", printable(url))));
    text.extend(files(info).map(|(path, file)| match file.is_link {
        true => format!("link       {} -> {}\n", printable(path), printable(file.link_text())),
        false => format!("file       {} ({})\n", printable(path), bytes(file.length)),
    }));
    text.extend(
        info.omissions().map(|(path, why)| format!("skipped    {}: {}\n", printable(joined(path)), why.reason())),
    );
    text.extend((info.excluded() > 0).then(|| format!("excluded   {}\n", info.excluded())));
    text
}

/// Each with its path.
fn files(info: Info<'_>) -> impl Iterator<Item = (String, torrent::File<'_>)> {
    info.files().filter(|file| !file.is_padding).map(move |file| {
        (if info.is_folder() { joined(file.path()) } else { String::from_utf8_lossy(info.name()).into() }, file)
    })
}

fn joined(path: Components<'_>) -> String {
    String::from_utf8_lossy(&path.collect::<Vec<_>>().join(&b'/')).into()
}
