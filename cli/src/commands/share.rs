//! `lanfirst share` and `lanfirst serve`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::path::Path;

use lanfirst_core::torrent::{MAX_METADATA, Torrent};
use lanfirst_host::text::{printable, printable_path};
use lanfirst_host::{Client, Error, Share};
use serde_json::json;

use crate::args::{Options, ShareArgs};
use crate::console::{bytes, console, count};
use crate::interrupt;
use crate::session::Session;

pub fn share(args: ShareArgs, options: &Options) -> Result<(), Error> {
    let (config, groups, console) =
        (options.config()?, if args.one_off { Vec::new() } else { options.only_group()? }, console());
    args.torrent_out.as_deref().map(|path| check_torrent_out(path, &args.path)).transpose()?;
    let mut share = Share::new(args.path);
    (share.origins, share.trackers) = (args.origin, args.tracker);
    (share.name, share.exclude, share.follow_links) = (args.name.clone(), args.exclude, args.follow_links);
    (share.piece_length, share.swarm) = (args.piece_size, options.swarm());

    let mut session = Session::start(options, config, &groups)?;
    let shared = session.beside(|client| client.share(share))?;
    session.shared = Some(shared.info_hash);
    console.end_progress();
    for (path, reason) in &shared.skipped {
        console.warn(format_args!("skipped {}: {reason}", printable_path(path)));
    }
    if let Some(path) = &args.torrent_out {
        let written = fs::write(path, &shared.torrent).map_err(|error| unwritable(path, &error));
        written.inspect_err(|_| session.client.unshare(&shared))?;
    }

    interrupt::serving();
    let status = session.client.status();
    let skipped = shared.skipped.iter().map(|(path, reason)| json!({"path": path.to_string_lossy(), "reason": reason}));
    let object = json!({
        "event": "sharing",
        "link": shared.link,
        "info_hash": shared.info_hash.to_string(),
        "path": shared.path.to_string_lossy(),
        "bytes": shared.bytes,
        "files": shared.files,
        "skipped": skipped.collect::<Vec<_>>(),
        "excluded": shared.excluded,
        "port": status.port,
        "bt_port": status.bittorrent_port,
    });
    console.result(&shared.link, &object)?;
    let (audience, flag) = match groups.first() {
        _ if options.i2p => ("anyone on I2P who has the link".into(), " --i2p"),
        Some(group) => (format!("the group {}", group.name()), ""),
        None => ("anyone who has the link".into(), ""),
    };
    let (files, size) = (count(shared.files, "file"), bytes(shared.bytes));
    let clear = if options.bittorrent { ", and in clear by BitTorrent" } else { "" };
    console.note(format_args!("Sharing {files} ({size}) with {audience}{clear}. Ctrl-C stops."));
    if !groups.is_empty() && !options.i2p {
        console.note("After that, `lanfirst serve` offers it until it is moved, changed or dropped.");
    }
    match &args.name {
        Some(name) => console.note(format_args!("Members run `lanfirst get --name '{}' --update`.", printable(name))),
        None => console.note(format_args!("On the other machine, run `lanfirst get{flag} 'LINK'`.")),
    }
    session.serve_one()
}

pub fn serve(proxy: Option<SocketAddr>, options: &Options) -> Result<(), Error> {
    if options.swarm().is_some() {
        return Err(Error::BadArgument("serve is for groups alone; use `share` with --bittorrent or --i2p".into()));
    }
    let session = Session::start(options, options.config()?, &options.groups()?)?;
    let client = &session.client;
    let holdings =
        session.beside(|client| if options.group.is_some() { client.serve_joined() } else { client.serve() })?;
    let groups: Vec<String> = client.groups().into_iter().filter_map(|group| group.name).collect();
    if groups.is_empty() {
        console()
            .warn("this machine is in no group yet; run `lanfirst group new NAME` or `lanfirst group join INVITE`");
    }

    let proxy = proxy.map(|address| start_proxy(address, client, options)).transpose()?;
    let address = proxy.as_ref().map(|(address, _)| address.to_string());
    interrupt::serving();
    let (id, port) = (client.id().to_string(), client.status().port);
    let object =
        json!({"event": "serving", "id": id, "port": port, "groups": groups, "holdings": holdings, "proxy": address});
    let (holdings, groups, port) = (count(holdings, "holding"), count(groups.len(), "group"), port.unwrap_or_default());
    let also = address.map(|address| format!(", and a proxy on {address}")).unwrap_or_default();
    console().result(format_args!("serving {holdings} in {groups} on TCP port {port}{also}"), &object)?;
    session.serve_all();
    Ok(())
}

/// Gives its address, and what keeps it running.
#[cfg(feature = "http")]
fn start_proxy(
    address: SocketAddr,
    client: &Client,
    options: &Options,
) -> Result<(SocketAddr, impl Sized + use<>), Error> {
    let mut settings = lanfirst_proxy::Settings::default();
    // With several groups, what the proxy fetches goes to the one that is chosen.
    settings.group =
        options.only_group()?.first().filter(|_| client.groups().len() > 1).map(|group| group.keys().fingerprint());
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    lanfirst_proxy::Proxy::standing(client.clone(), settings, address).map(|proxy| (proxy.address(), proxy))
}

#[cfg(not(feature = "http"))]
fn start_proxy(_: SocketAddr, _: &Client, _: &Options) -> Result<(SocketAddr, ()), Error> {
    Err(Error::Other("this build has no proxy; build it with the `http` feature".into()))
}

/// Only an earlier torrent or an empty file is written over, and nothing that is being shared.
fn check_torrent_out(path: &Path, shared: &Path) -> Result<(), Error> {
    if path.canonicalize().is_ok_and(|path| shared.canonicalize().is_ok_and(|shared| path.starts_with(shared))) {
        return Err(Error::BadArgument("--torrent-out is part of what is shared; put it elsewhere".into()));
    }
    let mut earlier = Vec::new();
    if fs::metadata(path).is_ok_and(|found| found.is_file()) {
        let read = File::open(path).and_then(|file| file.take(MAX_METADATA as u64).read_to_end(&mut earlier));
        read.map_err(|error| unwritable(path, &error))?;
    }
    if earlier.is_empty() || Torrent::parse(&earlier).is_ok() {
        return Ok(());
    }
    Err(Error::BadArgument(format!(
        "{} exists and is no torrent; give --torrent-out another name",
        printable_path(path)
    )))
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    let line = format!("cannot write {}: {error}", printable_path(path));
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::IsADirectory => Error::BadArgument(format!("{line}; check --torrent-out")),
        _ => Error::FileSystem(line),
    }
}
