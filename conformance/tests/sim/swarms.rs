//! How a node behaves among other BitTorrent software: trackers, dead peers and pad files.

use std::net::SocketAddr;

use lanfirst_conformance::sim::{File, HostId, Transfer, World};
use lanfirst_core::bt::priority::priority;
use lanfirst_core::node::{Config, Event, Fetch, Swarm, Wanted};

use crate::puppet::{BLOCK, BT_PORT};
use crate::{finish, secs};

fn file() -> File {
    File::random(1, 4 * BLOCK as usize, BLOCK)
}

fn node(world: &mut World, change: impl FnOnce(&mut Config)) -> HostId {
    let host = world.add_host();
    world.configure(host, |host| {
        host.config.bittorrent_port = Some(BT_PORT);
        change(&mut host.config);
    });
    world.start(host);
    host
}

fn peer_address(world: &World, host: HostId) -> SocketAddr {
    (world.address(host).ip(), BT_PORT).into()
}

fn share(world: &mut World, host: HostId, file: &File, change: impl FnOnce(&mut Swarm)) -> Transfer {
    let mut swarm = Swarm::default();
    change(&mut swarm);
    world.share_as(host, file, file.torrent().clone(), None, Some(swarm))
}

fn seed(world: &mut World, file: &File) -> Transfer {
    let host = node(world, |_| {});
    share(world, host, file, |_| {})
}

fn fetch(world: &mut World, host: HostId, file: &File, change: impl FnOnce(&mut Swarm)) -> Transfer {
    let mut fetch = Fetch::new(Wanted::Torrent(file.torrent().clone()));
    change(fetch.swarm.insert(Swarm::default()));
    world.fetch(host, file, fetch)
}

/// A tracker's reply that lists peers as dictionaries.
fn listing(peers: impl IntoIterator<Item = String>) -> Vec<u8> {
    let peers: String = peers.into_iter().map(|ip| format!("d2:ip{}:{ip}4:porti{BT_PORT}ee", ip.len())).collect();
    format!("d8:intervali60e5:peersl{peers}ee").into_bytes()
}

fn parameter<'a>(url: &'a str, name: &str) -> &'a str {
    url.split(['?', '&']).find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
}

/// The announces since the last call, each as its tracker's host and its event.
fn announces(world: &mut World) -> Vec<String> {
    let describe = |url: String| format!("{} {}", url.split('/').nth(2).unwrap(), parameter(&url, "event"));
    world.origin.announces.drain(..).map(|url| describe(url).trim().into()).collect()
}

#[test]
fn peers_that_drop_dials_do_not_hold_up_the_others() {
    for dead in [16, 49] {
        let (mut world, file) = (World::new(1), file());
        let host = node(&mut world, |_| {});
        let mut peers: Vec<_> = (0..50).map(|_| node(&mut world, |_| {})).collect();
        peers.sort_by_key(|peer| !priority(peer_address(&world, host), peer_address(&world, *peer)));
        peers[..dead].iter().for_each(|peer| world.configure(*peer, |it| it.accepts_dials = false));
        peers[dead..].iter().for_each(|peer| _ = share(&mut world, *peer, &file, |_| {}));
        world.origin.tracker_reply = listing(peers.iter().map(|peer| world.address(*peer).ip().to_string()));
        let download = fetch(&mut world, host, &file, |swarm| swarm.trackers = vec!["http://a/".into()]);
        assert!(finish(&mut world, &[download]) < if dead == 16 { 3.0 } else { 12.0 });
    }
}

#[test]
fn a_download_that_ends_while_started_is_in_flight_says_all_in_order() {
    for stops_node in [true, false] {
        let (mut world, file) = (World::new(2), file());
        let seed = seed(&mut world, &file);
        let (host, address) = (node(&mut world, |_| {}), peer_address(&world, seed.host));
        world.origin.tracker_reply = listing([]);
        let download = fetch(&mut world, host, &file, |swarm| {
            (swarm.peers, swarm.trackers) = (vec![address], vec!["http://a/".into()]);
        });
        finish(&mut world, &[download]);
        world.with(host, |node, now| if stops_node { node.stop(now) } else { node.remove(now, download.id) });
        assert_eq!(announces(&mut world), ["a started"]);
        assert!(world.run_until(secs(0.1), |world| !world.origin.announces.is_empty()));
        assert_eq!(parameter(&world.origin.announces[0], "left"), "0");
        assert_eq!(announces(&mut world), ["a completed"]);
        assert!(!world.events(host).any(|event| *event == Event::Stopped));
        world.run_for(secs(0.1));
        assert_eq!(announces(&mut world), ["a stopped"]);
        assert_eq!(world.events(host).any(|event| *event == Event::Stopped), stops_node);
    }
}

#[test]
fn a_silent_tracker_delays_a_stop_by_a_second() {
    let (mut world, file) = (World::new(3), file());
    let host = node(&mut world, |_| {});
    world.origin.silent_trackers.push("http://a/".into());
    share(&mut world, host, &file, |swarm| swarm.trackers = vec!["http://a/".into()]);
    world.run_for(secs(0.1));
    world.with(host, |node, now| node.stop(now));
    assert!(world.run_until(secs(1.01), |world| world.events(host).any(|event| *event == Event::Stopped)));
    assert_eq!(announces(&mut world), ["a started", "a stopped"]);
}

#[test]
fn a_torrent_that_is_back_at_once_is_not_stopped_behind_its_back() {
    let (mut world, file) = (World::new(3), file());
    let host = node(&mut world, |_| {});
    world.origin.tracker_reply = listing([]);
    for stays in [false, true] {
        let shared = share(&mut world, host, &file, |swarm| swarm.trackers = vec!["http://a/".into()]);
        world.run_for(secs(0.001));
        world.with(host, |node, now| (!stays).then(|| node.remove(now, shared.id)));
    }
    world.run_for(secs(2.0));
    assert_eq!(announces(&mut world), ["a started", "a started"]);
}

fn tiers(tiers: &[&[&str]]) -> Vec<Vec<String>> {
    tiers.iter().map(|tier| tier.iter().map(|host| format!("http://{host}/")).collect()).collect()
}

#[test]
fn a_later_tier_is_used_only_while_the_earlier_ones_fail() {
    let (mut world, file) = (World::new(4), file());
    let host = node(&mut world, |_| {});
    world.origin.tracker_reply = listing([]);
    share(&mut world, host, &file, |swarm| swarm.tracker_tiers = tiers(&[&["a"], &["b"], &["c"]]));
    world.run_for(secs(59.0));
    assert_eq!(announces(&mut world), ["a started"]);

    world.origin.other_trackers.insert("http://a/".into(), None);
    world.run_for(secs(2.0));
    assert_eq!(announces(&mut world), ["a", "b started"]);

    world.origin.other_trackers.clear();
    world.run_for(secs(100.0));
    assert_eq!(announces(&mut world), ["a", "a"]);
    world.with(host, |node, now| node.stop(now));
    assert_eq!(announces(&mut world), ["a stopped", "b stopped"]);
}

#[test]
fn a_tier_is_shuffled_and_keeps_the_tracker_that_answers_in_front() {
    let mut tries = Vec::new();
    for seed in 0..16 {
        let (mut world, file) = (World::new(seed), file());
        let host = node(&mut world, |_| {});
        world.origin.tracker_reply = listing([]);
        world.origin.other_trackers.insert("http://dead".into(), None);
        share(&mut world, host, &file, |swarm| swarm.tracker_tiers = tiers(&[&["dead1", "dead2", "a"], &["b"]]));
        world.run_for(secs(1.0));
        tries.push(announces(&mut world).len());
        world.run_for(secs(100.0));
        assert_eq!(announces(&mut world), ["a"]);
    }
    assert!([1, 2, 3].iter().all(|count| tries.contains(count)), "{tries:?}");
}

#[test]
fn a_silent_tier_leaves_the_next_one_time_to_help() {
    let (mut world, file) = (World::new(5), file());
    let (seed, host) = (seed(&mut world, &file), node(&mut world, |_| {}));
    world.origin.tracker_reply = listing([world.address(seed.host).ip().to_string()]);
    world.origin.silent_trackers.push("http://a/".into());
    let download = fetch(&mut world, host, &file, |swarm| swarm.tracker_tiers = tiers(&[&["a"], &["b"]]));
    assert!((3.0..4.0).contains(&finish(&mut world, &[download])));
}

#[test]
fn a_peers_name_is_looked_up_by_a_driver_that_can() {
    for can in [true, false] {
        let (mut world, file) = (World::new(6), file());
        let (seed, host) = (seed(&mut world, &file), node(&mut world, |config| config.resolves_names = can));
        let address = world.address(seed.host).ip();
        world.origin.names.extend(["seed.example", "seed.i2p", "seed.onion"].map(|name| (name.into(), address)));
        world.origin.tracker_reply =
            listing(["seed.i2p", "seed.onion", "unknown.example", "bad name", "seed.example"].map(Into::into));
        let download = fetch(&mut world, host, &file, |swarm| swarm.trackers = vec!["http://a/".into()]);
        world.run_for(secs(1.0));
        assert_eq!(world.is_complete(download), can);
        let asked: Vec<_> = world.origin.resolved.iter().take(2).collect();
        assert_eq!(asked, if can { vec!["unknown.example", "seed.example"] } else { vec![] });
    }
}

#[test]
fn a_named_tracker_hears_from_each_family_under_one_key() {
    use lanfirst_core::node::Family::{V4, V6};
    for (tracker, has_ipv6, families) in [
        ("http://a/", true, &[Some(V4), Some(V6)][..]),
        ("http://a/", false, &[Some(V4), Some(V6)]),
        ("http://10.0.0.9:80/", true, &[None]),
        ("https://[fd00::9]/", true, &[None]),
    ] {
        let (mut world, file) = (World::new(7), file());
        let host = node(&mut world, |config| config.chooses_family = true);
        (world.origin.tracker_reply, world.origin.trackers_have_ipv6) = (listing([]), has_ipv6);
        share(&mut world, host, &file, |swarm| swarm.trackers = vec![tracker.into()]);
        world.run_for(secs(59.0));
        assert_eq!(world.origin.announce_families, families);
        assert_eq!(world.origin.announces.first(), world.origin.announces.last());
        world.run_for(secs(2.0));
        world.with(host, |node, now| node.stop(now));
        let keys: Vec<_> = world.origin.announces.iter().map(|url| parameter(url, "key")).collect();
        assert!(keys[0].len() == 8 && keys == vec![keys[0]; 3 * families.len()], "{keys:?}");
        assert!(!world.events(host).any(|event| matches!(event, Event::TrackerFailed { .. })));
    }
}

#[test]
fn blocks_that_are_all_padding_are_not_requested() {
    let (files, piece) = (100, 16 * BLOCK);
    let lengths = [vec![1000; files], vec![BLOCK as usize + 1, piece as usize + 1, 0, 7]].concat();
    let file = File::padded(1, &lengths, piece);
    let needed = (files as u64 + 2 + 17 + 1) * u64::from(BLOCK);
    for (pads, expected) in [(true, needed), (false, file.bytes().len() as u64)] {
        let mut world = World::new(8).without_record_ciphers();
        let (seed, host) = (seed(&mut world, &file), node(&mut world, |config| config.pads_with_zeros = pads));
        let address = peer_address(&world, seed.host);
        let download = fetch(&mut world, host, &file, |swarm| swarm.peers = vec![address]);
        finish(&mut world, &[download]);
        assert_eq!(world.progress(seed).uploaded_bytes, expected);
        assert!(world.has_stored(download, &file));
    }
}

#[test]
fn a_web_seed_may_send_the_padding_that_is_not_needed() {
    let (mut world, file) = (World::new(9), File::padded(1, &[1000, 70_000, 5], 4 * BLOCK));
    let host = node(&mut world, |config| config.pads_with_zeros = true);
    world.origin.file = Some(file.clone());
    let mut fetch = Fetch::new(Wanted::Torrent(file.torrent().clone()));
    fetch.origin = true;
    let download = world.fetch(host, &file, fetch);
    finish(&mut world, &[download]);
    assert_eq!((world.progress(download).origin_bytes, world.origin.requests), (file.bytes().len() as u64, 1));
}
