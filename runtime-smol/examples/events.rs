//! Follows a client's events, and handles the program's own messages. All stays on 127.0.0.1.
//!
//! A worker asks the group's builder for the latest link, and downloads it. Two of the seven events
//! do not come in this run: loopback has no interfaces to find, and no source fails halfway.

use std::error::Error;
use std::fs;

use lanfirst_smol::{Config, Event, Get, Invite, Share};

/// The program's own kinds of message, from 0 to 127.
const WHAT_IS_LATEST: u8 = 1;
const LATEST_IS: u8 = 2;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    fs::write(path("build.tar"), vec![7; 5 << 20])?;

    let worker = lanfirst_smol::start(Config::loopback(path("worker")))?;
    let start_neighbour = |name| {
        let mut config = Config::loopback(path(name));
        config.peers.extend(worker.status().port.map(|port| format!("127.0.0.1:{port}")));
        lanfirst_smol::start(config)
    };
    let (builder, stranger) = (start_neighbour("builder")?, start_neighbour("stranger")?);

    // In real use a secret is random: see `State::create_group`.
    let invite = Invite::new("builds", [7; 32])?;
    worker.join(&invite)?;
    stranger.join(&Invite::new("builds", [8; 32])?)?;
    builder.join(&invite)?;
    let link = builder.share(Share::new(path("build.tar")))?.link;

    // A handler runs on a thread of its own, and only for messages from members.
    builder.on_message(WHAT_IS_LATEST, move |client, asked| {
        if let Err(error) = client.send_message(asked.from, asked.group, LATEST_IS, link.as_bytes()) {
            eprintln!("could not answer: {error}");
        }
    })?;
    let target = path("copy.tar");
    worker.on_message(LATEST_IS, move |client, answer| {
        // A source may also be a URL or a path, so a member's text is taken only as a link.
        let link = String::from_utf8(answer.payload).ok().filter(|text| text.starts_with("magnet:?"));
        if let Some(Err(error)) = link.map(|link| client.get(Get::new(link).to(&target))) {
            eprintln!("could not start the download: {error}");
        }
    })?;

    let events = worker.events();
    while let Some(event) = smol::block_on(events.recv()) {
        match event {
            Event::InterfaceFound { address, .. } => println!("interface found: {address}"),
            Event::InterfaceLost { address, .. } => println!("interface lost: {address}"),
            Event::Refused { from, reason, .. } => println!("refused {from}: {reason}"),
            Event::Accepted { from, kind, .. } => println!("accepted from {from}: {kind:?}"),
            Event::PeerFound { group, id, .. } => worker.send_message(id, group, WHAT_IS_LATEST, &[])?,
            Event::Complete { done, .. } => {
                println!("complete: {} bytes in {}", done.bytes, done.path.display());
                worker.stop();
            }
            Event::Partial { error, .. } => return Err(format!("partial, and can be resumed: {error}").into()),
            Event::Failed { error, .. } => return Err(format!("failed: {error}").into()),
            Event::Stopped => println!("stopped"),
            _ => {}
        }
    }
    assert!(fs::read(path("copy.tar"))? == fs::read(path("build.tar"))?);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
