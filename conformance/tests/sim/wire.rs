//! Plain BitTorrent: a whole node against peers that misbehave in known ways.

use std::mem::take;

use lanfirst_conformance::sim::{File, HostId, Transfer, World};
use lanfirst_core::bt::Message::*;
use lanfirst_core::bt::{AllowedFast, Block, FastCheck, FastSeed, Part};
use lanfirst_core::node::{Config, Event, Fetch, Refused, Swarm, Wanted};

use crate::puppet::{BLOCK, BT_PORT, Puppet};
use crate::{finish, secs};

/// A hundred pieces of four blocks.
fn file() -> File {
    File::random(1, 400 * BLOCK as usize, 4 * BLOCK)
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

fn seed(world: &mut World, file: &File, swarm: Swarm) -> HostId {
    let host = node(world, |_| {});
    world.share_as(host, file, file.torrent().clone(), None, Some(swarm));
    host
}

fn leech(world: &mut World, host: HostId, file: &File, wanted: Wanted, swarm: Swarm) -> Transfer {
    let mut fetch = Fetch::new(wanted);
    fetch.swarm = Some(swarm);
    world.fetch(host, file, fetch)
}

/// A download, and a seed that has unchoked it and holds its first requests.
fn unchoked_by_puppet(world: &mut World, file: &File, fast: bool) -> (Transfer, Puppet) {
    let host = node(world, |_| {});
    let download = leech(world, host, file, Wanted::Torrent(file.torrent().clone()), Swarm::default());
    let puppet = join_as_seed(world, host, file, fast);
    assert!(!puppet.requests.is_empty());
    (download, puppet)
}

fn join_as_seed(world: &mut World, host: HostId, file: &File, fast: bool) -> Puppet {
    let mut puppet = Puppet::dial(world, host, file, fast);
    let bits = [&[0xff; 12][..], &[0xf0]].concat();
    puppet.say(world, &[if fast { HaveAll } else { Bitfield(Part::whole(&bits)) }, Unchoke]);
    puppet.wait(world, 0.002);
    puppet
}

/// Serves until the download is complete, and gives the time that took.
fn serve_all(world: &mut World, puppet: &mut Puppet, file: &File, download: Transfer) -> f64 {
    let start = world.now();
    while !world.is_complete(download) {
        assert!(world.now() - start < secs(20.0) && !puppet.is_closed, "{:?}", world.progress(download));
        take(&mut puppet.requests).into_iter().for_each(|block| puppet.serve(world, file, block));
        puppet.wait(world, 0.002);
    }
    (world.now() - start).as_secs_f64()
}

#[test]
fn any_answer_to_our_cancel_is_survived() {
    let file = file();
    for answer in 0..3 {
        let mut world = World::new(1);
        let (download, mut puppet) = unchoked_by_puppet(&mut world, &file, true);
        let asked = take(&mut puppet.requests);
        puppet.wait(&mut world, 3.2);
        assert_eq!(puppet.count(|message| matches!(message, Cancel(_))), asked.len());
        for block in asked {
            match answer {
                0 => {}
                1 => puppet.serve(&mut world, &file, block),
                _ => puppet.say(&mut world, &[Reject(block)]),
            }
        }
        serve_all(&mut world, &mut puppet, &file, download);
    }
}

#[test]
fn a_choke_rejects_all_but_the_allowed_request() {
    let (mut world, file) = (World::new(2), file());
    let host = seed(&mut world, &file, Swarm::default());
    let mut puppet = Puppet::dial(&mut world, host, &file, true);
    puppet.say(&mut world, &[HaveNone, Interested]);
    puppet.wait(&mut world, 0.01);
    let allowed = Block { piece: puppet.offers()[0], begin: 0, length: BLOCK };
    let ordinary = (0..100).find(|piece| !puppet.offers().contains(piece)).unwrap();
    let [first, second] = [0, BLOCK].map(|begin| Block { piece: ordinary, begin, length: BLOCK });
    puppet.heard.clear();
    puppet.say(&mut world, &[Request(first), Request(allowed), Request(second), NotInterested]);
    puppet.wait(&mut world, 0.01);
    assert_eq!((puppet.heard, puppet.blocks), (vec![Choke, Reject(first), Reject(second)], vec![allowed]));
}

#[test]
fn a_choke_requeues_at_once_without_fast_and_on_reject_with_it() {
    let file = File::random(1, 100 * 2 * BLOCK as usize, 2 * BLOCK);
    for (fast, rejects, soonest, latest) in [(false, false, 0.0, 0.3), (true, true, 0.0, 0.3), (true, false, 0.9, 3.5)]
    {
        let mut world = World::new(3);
        let (download, choker) = unchoked_by_puppet(&mut world, &file, fast);
        choker.say(&mut world, &[Choke]);
        choker.requests.iter().filter(|_| rejects).for_each(|block| choker.say(&mut world, &[Reject(*block)]));
        let mut other = join_as_seed(&mut world, download.host, &file, true);
        let time = serve_all(&mut world, &mut other, &file, download);
        assert!((soonest..latest).contains(&time), "{fast} {rejects} {time}");
    }
}

#[test]
fn a_block_that_is_always_rejected_causes_no_tight_loop() {
    let (mut world, file) = (World::new(4), file());
    let (download, mut puppet) = unchoked_by_puppet(&mut world, &file, true);
    let cursed = puppet.requests[1];
    for _ in 0..2500 {
        for block in take(&mut puppet.requests) {
            if block == cursed {
                puppet.say(&mut world, &[Reject(block)])
            } else {
                puppet.serve(&mut world, &file, block)
            }
        }
        puppet.wait(&mut world, 0.004);
    }
    assert!((2..=5).contains(&puppet.count(|message| *message == Request(cursed))));
    let mut other = join_as_seed(&mut world, download.host, &file, true);
    assert_eq!(other.requests, [cursed]);
    serve_all(&mut world, &mut other, &file, download);
}

#[test]
fn what_comes_before_the_metadata_is_kept() {
    let (mut world, file) = (World::new(5), file());
    let host = node(&mut world, |_| {});
    leech(&mut world, host, &file, Wanted::InfoHash(file.torrent().id()), Swarm::default());
    let (mut seed, mut other) =
        (Puppet::dial(&mut world, host, &file, true), Puppet::dial(&mut world, host, &file, true));
    other.say(&mut world, &[HaveNone, Have(90), AllowedFast(90)]);
    let info = file.torrent().info().unwrap();
    let hello = format!("d1:md11:ut_metadatai3ee13:metadata_sizei{}ee", info.len());
    seed.say(&mut world, &[Extended { id: 0, payload: Part::whole(hello.as_bytes()) }, HaveAll]);
    seed.wait(&mut world, 0.01);
    assert!(seed.extended.ends_with(b"d8:msg_typei0e5:piecei0ee"));
    let data = [format!("d8:msg_typei1e5:piecei0e10:total_sizei{}ee", info.len()).as_bytes(), info].concat();
    seed.say(&mut world, &[Extended { id: 1, payload: Part::whole(&data) }]);
    seed.wait(&mut world, 0.01);
    other.wait(&mut world, 0.0);
    assert!(seed.heard.contains(&Interested) && seed.requests.is_empty());
    assert!(other.requests.len() == 4 && other.requests.iter().all(|block| block.piece == 90));
}

#[test]
fn reqq_is_honoured_and_a_flood_of_requests_is_rejected() {
    let (mut world, file) = (World::new(6), file());
    let (download, mut puppet) = unchoked_by_puppet(&mut world, &file, true);
    puppet.say(&mut world, &[Extended { id: 0, payload: Part::whole(b"d4:reqqi8ee") }]);
    let mut most = 0;
    while !world.is_complete(download) {
        most = most.max(puppet.requests.len());
        take(&mut puppet.requests).into_iter().for_each(|block| puppet.serve(&mut world, &file, block));
        puppet.wait(&mut world, 0.02);
    }
    assert_eq!(most, 8);

    let mut greedy = Puppet::dial(&mut world, download.host, &file, true);
    let requests = (0..2000).map(|n| Request(Block { piece: n % 100, begin: n / 100, length: 10 }));
    greedy.say(&mut world, &[HaveNone, Interested].into_iter().chain(requests).collect::<Vec<_>>());
    greedy.wait(&mut world, 1.0);
    assert_eq!((greedy.blocks.len(), greedy.count(|message| matches!(message, Reject(_)))), (256, 2000 - 256));
}

#[test]
fn the_last_blocks_are_asked_of_the_fast_seed() {
    let (mut world, file) = (World::new(7), file());
    let (download, idler) = unchoked_by_puppet(&mut world, &file, true);
    let mut fast = join_as_seed(&mut world, download.host, &file, true);
    for _ in 0..150 {
        idler.say(&mut world, &[KeepAlive]);
        take(&mut fast.requests).into_iter().for_each(|block| fast.serve(&mut world, &file, block));
        fast.wait(&mut world, 0.01);
    }
    assert!(world.is_complete(download));
}

#[test]
fn offers_are_canonical_and_stop_for_a_peer_with_more_than_k_pieces() {
    let (mut world, file) = (World::new(8), file());
    let host = seed(&mut world, &file, Swarm::default());
    let mut starter = Puppet::dial(&mut world, host, &file, true);
    starter.say(&mut world, &[HaveNone]);
    starter.wait(&mut world, 0.01);
    let set = AllowedFast::new(FastSeed([10, 0, 0, 0]), &file.torrent().id(), 100, 10);
    assert_eq!(starter.offers(), set.pieces());

    let mut veteran = Puppet::dial(&mut world, host, &file, true);
    veteran.say(&mut world, &[Bitfield(Part::whole(&[&[0xff, 0xe0][..], &[0; 11]].concat())), Interested]);
    veteran.wait(&mut world, 0.01);
    assert_eq!((veteran.offers(), veteran.count(|message| *message == Suggest(11))), (vec![], 1));
}

#[test]
fn under_load_the_set_is_a_prefix() {
    let (mut world, file) = (World::new(9), file());
    let host = node(&mut world, |config| config.upload_slots = 0);
    world.share_as(host, &file, file.torrent().clone(), None, Some(Swarm::default()));
    let offers = [(); 7].map(|()| {
        let mut puppet = Puppet::dial(&mut world, host, &file, true);
        puppet.say(&mut world, &[HaveNone, Interested]);
        puppet.wait(&mut world, 0.01);
        puppet.offers()
    });
    assert_eq!((offers[0].len(), &offers[6][..]), (10, &offers[0][..5]));
}

#[test]
fn a_suggestion_is_honoured_and_a_strict_check_drops_strange_offers() {
    let (mut world, file) = (World::new(10), file());
    let host = node(&mut world, |config| config.fast_check = Some(FastCheck::Strict));
    leech(&mut world, host, &file, Wanted::Torrent(file.torrent().clone()), Swarm::default());
    let own = AllowedFast::new(FastSeed([10, 0, 0, 0]), &file.torrent().id(), 100, 64);
    let strange = (0..100).find(|piece| !own.pieces().contains(piece)).unwrap();
    let mut puppet = Puppet::dial(&mut world, host, &file, true);
    puppet.say(&mut world, &[HaveAll, AllowedFast(strange)]);
    puppet.wait(&mut world, 0.01);
    assert!(puppet.requests.is_empty() && !puppet.is_closed);
    puppet.say(&mut world, &[Suggest(42), Unchoke]);
    puppet.wait(&mut world, 0.01);
    assert_eq!(puppet.requests[0].piece, 42);
}

#[test]
fn a_seed_that_chokes_for_long_and_then_reconnects_is_waited_for() {
    let (file, mut world) = (file(), World::new(17));
    let (download, mut choker) = unchoked_by_puppet(&mut world, &file, false);
    choker.say(&mut world, &[Choke]);
    choker.wait(&mut world, 30.0);
    world.close(choker.socket);
    world.run_for(secs(5.0));
    let mut seed = join_as_seed(&mut world, download.host, &file, false);
    serve_all(&mut world, &mut seed, &file, download);
    assert!(world.has_stored(download, &file));
}

#[test]
fn later_bitfields_count_as_haves() {
    let (mut world, file) = (World::new(11), file());
    let host = node(&mut world, |_| {});
    let download = leech(&mut world, host, &file, Wanted::Torrent(file.torrent().clone()), Swarm::default());
    let mut puppet = Puppet::dial(&mut world, host, &file, true);
    puppet.say(&mut world, &[HaveNone, Bitfield(Part::whole(&[&[0x40][..], &[0; 12]].concat())), Unchoke]);
    puppet.wait(&mut world, 0.01);
    assert_eq!(puppet.requests[0].piece, 1);
    puppet.say(&mut world, &[HaveAll]);
    serve_all(&mut world, &mut puppet, &file, download);
}

#[test]
fn only_the_named_torrent_is_served_in_clear() {
    let (mut world, public, private) = (World::new(12), file(), File::random(2, 1000, BLOCK));
    let host = seed(&mut world, &public, Swarm::default());
    world.join(host, lanfirst_conformance::sim::OFFICE);
    world.share(host, &private);
    let stranger = Puppet::dial(&mut world, host, &private, true);
    world.run_for(secs(0.01));
    assert_eq!(world.receive(stranger.socket), None);
    assert!(world.events(host).any(|event| matches!(event, Event::Refused { reason: Refused::UnknownTorrent, .. })));
}

#[test]
fn a_partial_seed_is_dropped_by_a_seed() {
    let (mut world, file) = (World::new(13), file());
    let host = seed(&mut world, &file, Swarm::default());
    let mut puppet = Puppet::dial(&mut world, host, &file, true);
    puppet.say(&mut world, &[HaveNone, Have(1)]);
    puppet.wait(&mut world, 0.01);
    assert!(String::from_utf8_lossy(&puppet.extended).contains("11:upload_onlyi1e") && !puppet.is_closed);
    puppet.say(&mut world, &[Extended { id: 0, payload: Part::whole(b"d11:upload_onlyi1ee") }]);
    puppet.wait(&mut world, 0.01);
    assert!(puppet.is_closed);
}

#[test]
fn a_peer_that_never_reads_is_dropped_at_the_backlog() {
    let (mut world, file) = (World::new(14), file());
    let host = node(&mut world, |config| config.limits.backlog = 10_000);
    world.share_as(host, &file, file.torrent().clone(), None, Some(Swarm::default()));
    let puppet = Puppet::dial(&mut world, host, &file, true);
    let requests = vec![Request(Block { piece: 0, begin: 0, length: 1 }); 2000];
    puppet.say(&mut world, &[&[HaveNone], &requests[..]].concat());
    world.run_for(secs(0.01));
    assert!(world.events(host).any(|event| matches!(event, Event::Refused { reason: Refused::Limit("backlog"), .. })));
}

#[test]
fn at_the_limit_the_highest_priorities_stay() {
    let (mut world, file) = (World::new(15), file());
    let host = node(&mut world, |config| config.limits.strangers = 3);
    world.share_as(host, &file, file.torrent().clone(), None, Some(Swarm::default()));
    let mut puppets: Vec<_> = (0..8).map(|_| Puppet::dial(&mut world, host, &file, true)).collect();
    for _ in 0..2 {
        puppets.iter_mut().for_each(|puppet| puppet.wait(&mut world, 0.01));
    }
    let priority = |n: &u8| lanfirst_core::bt::priority::priority(world.address(host), ([10, 0, 0, 2 + n], 1).into());
    let mut best: Vec<u8> = (0..8).collect();
    best.sort_by_key(priority);
    best[5..].sort();
    assert_eq!((0..8).filter(|n| !puppets[*n as usize].is_closed).collect::<Vec<u8>>(), best[5..]);
}

#[test]
fn nodes_meet_by_address_by_tracker_and_by_local_discovery_and_not_otherwise() {
    let file = file();
    for way in 0..4 {
        let mut world = World::new(16);
        let mut swarm = Swarm::default();
        swarm.local_discovery = way == 2;
        let holder = seed(&mut world, &file, swarm.clone());
        world.run_for(secs(1.0));
        world.origin.tracker_reply = b"d8:intervali900e5:peers6:\x0a\x00\x00\x01\x1a\xe1e".to_vec();
        swarm.peers.extend((way == 0).then_some(std::net::SocketAddr::new(world.address(holder).ip(), BT_PORT)));
        swarm.trackers.extend((way == 1).then_some("http://tracker.example/announce".into()));
        let host = node(&mut world, |_| {});
        let download = leech(&mut world, host, &file, Wanted::InfoHash(file.torrent().id()), swarm);
        if way == 3 {
            assert!(crate::fail(&mut world, download).2 < 20.0 && world.connections_made() == 0);
            continue;
        }
        assert!(finish(&mut world, &[download]) < 0.5);
        world.run_for(secs(1.0));
        world.with(host, |node, now| node.stop(now));
        let events: Vec<_> = world
            .origin
            .announces
            .iter()
            .map(|url| url.split("event=").nth(1).unwrap().split('&').next().unwrap())
            .collect();
        assert_eq!(events, if way == 1 { vec!["started", "completed", "stopped"] } else { vec![] });
    }
}

#[test]
fn metadata_may_come_in_any_order() {
    let (mut world, file) = (World::new(18), File::random(1, 20_000 * 16, 16));
    let host = node(&mut world, |_| {});
    let download = leech(&mut world, host, &file, Wanted::InfoHash(file.torrent().id()), Swarm::default());
    let (mut seed, info) = (Puppet::dial(&mut world, host, &file, true), file.torrent().info().unwrap());
    let hello = format!("d1:md11:ut_metadatai3ee13:metadata_sizei{}ee", info.len());
    seed.say(&mut world, &[Extended { id: 0, payload: Part::whole(hello.as_bytes()) }, HaveAll]);
    for _ in 0..4 {
        seed.wait(&mut world, 0.01);
        let asked = String::from_utf8(take(&mut seed.extended)).unwrap();
        for (piece, bytes) in info.chunks(16384).enumerate().rev() {
            if asked.contains(&format!("d8:msg_typei0e5:piecei{piece}ee")) {
                let head = format!("d8:msg_typei1e5:piecei{piece}e10:total_sizei{}ee", info.len());
                seed.say(&mut world, &[Extended { id: 1, payload: Part::whole(&[head.as_bytes(), bytes].concat()) }]);
            }
        }
    }
    assert_eq!(world.node(host).unwrap().content(download.id), Some(file.torrent()));
}
