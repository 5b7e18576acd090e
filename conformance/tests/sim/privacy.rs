//! What must not be traded: private downloads and private torrents.

use std::net::SocketAddr;

use lanfirst_conformance::sim::{File, HostId, OFFICE, Origin, Transfer, World};
use lanfirst_core::Id;
use lanfirst_core::node::{Event, Fetch, MessageKind, Swarm, Wanted};

use crate::origin::{by_sha256, serving};
use crate::puppet::BT_PORT;
use crate::{MIB, PIECE, bytes_from, fail, finish, secs};

fn pinned(world: &mut World, file: &File, change: impl FnOnce(&mut Fetch)) -> Transfer {
    let host = world.add_member();
    world.fetch_url(host, file, |fetch| {
        by_sha256(file)(fetch);
        change(fetch);
    })
}

/// A member who knows the digest and the name, and has no access to the origin.
fn nosy(world: &mut World, file: &File) -> Transfer {
    pinned(world, file, |fetch| fetch.origin = false)
}

#[test]
fn a_private_pinned_download_offers_nothing_unless_it_is_told_to() {
    let file = File::random(1, 16 * MIB, PIECE);
    for (has_credentials, share_private) in [(true, false), (false, false), (true, true), (false, true)] {
        let mut world = serving(1, &file);
        world.origin.is_private = !has_credentials;
        let early = nosy(&mut world, &file);
        let download =
            pinned(&mut world, &file, |it| (it.private, it.share_private) = (has_credentials, share_private));
        finish(&mut world, &[download]);
        let late = nosy(&mut world, &file);
        world.run_for(secs(2.0));
        assert_eq!([early, late].map(|it| world.progress(it).lan_bytes > 0), [share_private; 2]);
        assert_eq!(world.node(download.host).unwrap().group_of(download.id).is_some(), share_private);
    }
}

#[test]
fn a_private_pinned_download_is_not_found_by_name_and_claims_nothing() {
    let file = File::random(1, 16 * MIB, PIECE);
    let mut world = serving(2, &file);
    let private = pinned(&mut world, &file, |fetch| fetch.private = true);
    world.run_for(secs(0.3));
    let host = world.add_member();
    let bare = world.fetch_url(host, &file, |fetch| fetch.origin = false);
    world.run_for(secs(0.1));
    assert!(!world.node(host).unwrap().demand(bare.id).is_known);

    let public = pinned(&mut world, &file, |_| {});
    assert!(world.run_until(secs(0.3), |world| world.progress(public).pending_bytes > 0), "it has heard no claim");
    finish(&mut world, &[private, public]);
    assert_eq!(bytes_from(&world, public, private.host), 0);
}

#[test]
fn a_private_pinned_download_takes_from_the_group_by_digest() {
    let file = File::random(1, 5 * MIB, PIECE);
    let mut world = serving(3, &file);
    world.origin.is_private = true;
    let host = world.add_member();
    world.share_as(host, &file, file.under(Id::of_sha256(&file.sha256())), Some(World::office()), None);
    for has_credentials in [true, false] {
        let download = pinned(&mut world, &file, |fetch| fetch.private = has_credentials);
        finish(&mut world, &[download]);
        assert_eq!(world.node(download.host).unwrap().group_of(download.id), None);
    }
    assert_eq!(world.origin.sent, 0);
}

#[test]
fn resumed_pieces_are_not_offered_before_a_probe_has_called_them_public() {
    let file = File::random(1, 16 * MIB, PIECE);
    for is_up in [true, false] {
        let mut world = serving(4, &file);
        world.origin.is_private = true;
        let first = pinned(&mut world, &file, |_| {});
        world.run_for(secs(1.0));
        assert!(world.progress(first).origin_bytes > 0);
        world.start(first.host);

        // This member states the length, so the resumed download need not wait for the origin's.
        let other = File::random(2, 16 * MIB, PIECE);
        let teller = world.add_member_with(|host| (host.config.upload_slots, host.config.allowed_fast) = (0, 0));
        world.share_as(teller, &other, other.under(Id::of_sha256(&file.sha256())), Some(World::office()), None);
        let nosy = nosy(&mut world, &file);
        (world.origin.delay, world.origin.is_up) = (secs(2.0), is_up);
        let mut fetch = Fetch::new(Wanted::Sha256 { digest: file.sha256(), name: Some(Origin::name()) });
        (fetch.groups, fetch.origin) = (vec![world.join(first.host, OFFICE)], true);
        let second = world.resume(first, fetch);
        world.run_for(secs(4.0));
        assert!(world.progress(second).reused_bytes > 0);
        assert_eq!(world.progress(nosy).lan_bytes, 0);
    }
}

fn peer(world: &mut World, uplink: u64) -> HostId {
    world.add_member_with(|host| (host.config.bittorrent_port, host.uplink) = (Some(BT_PORT), uplink))
}

fn swarm(change: impl FnOnce(&mut Swarm)) -> Option<Swarm> {
    let mut swarm = Swarm::default();
    swarm.local_discovery = true;
    change(&mut swarm);
    Some(swarm)
}

#[test]
fn a_private_torrent_uses_neither_the_group_nor_local_discovery() {
    let file = File::random(1, MIB, 65536).private();
    for wanted in [Wanted::Torrent(file.torrent().clone()), Wanted::InfoHash(file.torrent().id())] {
        let mut world = World::new(5);
        let (seed, host, colleague) =
            (peer(&mut world, 1_000_000), peer(&mut world, 1 << 30), peer(&mut world, 1 << 30));
        let share = world.share_as(seed, &file, file.torrent().clone(), Some(World::office()), swarm(|_| {}));
        let mut fetch = Fetch::new(wanted.clone());
        fetch.groups = vec![World::office()];
        fetch.swarm = swarm(|it| it.peers = vec![SocketAddr::new(world.address(seed).ip(), BT_PORT)]);
        let download = world.fetch(host, &file, fetch.clone());
        world.run_for(secs(0.3));
        assert_eq!([share, download].map(|it| world.node(it.host).unwrap().group_of(it.id)), [None; 2]);

        (fetch.wanted, fetch.swarm) = (Wanted::InfoHash(file.torrent().id()), swarm(|_| {}));
        let nosy = world.fetch(colleague, &file, fetch);
        finish(&mut world, &[download]);
        assert!(!fail(&mut world, nosy).0 && world.progress(nosy).length.is_none());
        let is_open = |event: &Event| matches!(event, Event::Accepted { kind: MessageKind::Open, .. });
        assert!(matches!(wanted, Wanted::InfoHash(_)) || !world.events(colleague).any(is_open));
    }
}

#[test]
fn a_private_torrent_has_the_peers_of_one_tracker_at_a_time() {
    let file = File::random(1, 16 * MIB, 65536).private();
    for wanted in [Wanted::Torrent(file.torrent().clone()), Wanted::InfoHash(file.torrent().id())] {
        let mut world = World::new(6).without_record_ciphers();
        let seeds = [(); 2].map(|()| peer(&mut world, 50_000));
        world.origin.other_trackers.insert("http://dead".into(), None);
        for (number, seed) in (1..).zip(seeds) {
            world.share_as(seed, &file, file.torrent().clone(), None, swarm(|_| {}));
            let reply = [&b"d8:intervali60e5:peers6:\x0a\0\0"[..], &[number], b"\x1a\xe1e"].concat();
            world.origin.other_trackers.insert(format!("http://{number}"), Some(reply));
        }
        let host = peer(&mut world, 1 << 30);
        let mut fetch = Fetch::new(wanted);
        fetch.swarm = swarm(|it| it.trackers = ["http://dead/a", "http://1/a", "http://2/a"].map(Into::into).into());
        let download = world.fetch(host, &file, fetch);
        let supplied = |world: &mut World| {
            world.run_for(secs(10.0));
            let before = world.progress(download).sources;
            world.run_for(secs(10.0));
            let grown = world.progress(download).sources.into_iter().filter(|it| !before.contains(it));
            grown.map(|(source, _)| source.to_string()).collect::<Vec<_>>()
        };
        assert_eq!(supplied(&mut world), ["10.0.0.1:6881"]);
        world.origin.announces.clear();
        world.run_for(secs(60.0));
        assert!(matches!(&world.origin.announces[..], [only] if only.starts_with("http://1/")));

        world.origin.other_trackers.insert("http://1".into(), None);
        world.run_for(secs(60.0));
        assert_eq!(supplied(&mut world), ["10.0.0.2:6881"]);
    }
}
