//! Torrents between members.

use lanfirst_conformance::sim::{File, HostId, World};
use lanfirst_core::bt::{AllowedFast, FastSeed};
use lanfirst_core::node::{Error, Event, Failure, Fetch, Limits, Wanted};

use crate::{MIB, PIECE, blames, bytes_from, fail, finish, secs};

fn holders(world: &mut World, file: &File, count: usize, uplink: u64) -> Vec<HostId> {
    let hosts: Vec<_> = (0..count).map(|_| world.add_member_with(|host| host.uplink = uplink)).collect();
    hosts.iter().for_each(|host| _ = world.share(*host, file));
    world.run_for(secs(1.0));
    hosts
}

#[test]
fn every_shape_of_file_arrives() {
    for (length, piece_length) in [(0, 16384), (1, 16384), (16384, 16384), (100_001, 1000), (3 * MIB + 5, PIECE)] {
        let (mut world, file) = (World::new(1), File::random(1, length, piece_length));
        holders(&mut world, &file, 1, 125_000_000);
        let fetcher = world.add_member();
        let download = world.fetch_link(fetcher, &file);
        assert!(finish(&mut world, &[download]) < 0.1);
        assert!(world.has_stored(download, &file));
        assert_eq!(world.progress(download).lan_bytes, length as u64);
        assert!(world.events(fetcher).any(|event| matches!(event, Event::Quiet { .. })), "nobody waits for it");
    }
}

#[test]
fn metadata_of_many_pieces_arrives() {
    let (mut world, file) = (World::new(1), File::random(1, 20_000 * 16, 16));
    holders(&mut world, &file, 1, 125_000_000);
    let fetcher = world.add_member();
    let download = world.fetch_link(fetcher, &file);
    finish(&mut world, &[download]);
    assert_eq!(world.node(fetcher).unwrap().content(download.id), Some(file.torrent()));
}

#[test]
fn four_holders_are_nearly_four_times_as_fast() {
    let file = File::random(1, 128 * MIB, PIECE);
    let [one, four] = [1, 4].map(|count| {
        let mut world = World::new(2).without_record_ciphers();
        let hosts = holders(&mut world, &file, count, 25_000_000);
        let fetcher = world.add_member();
        let download = world.fetch_link(fetcher, &file);
        let time = finish(&mut world, &[download]);
        assert!(hosts.iter().all(|host| bytes_from(&world, download, *host) >= 24 * MIB as u64));
        time
    });
    assert!(one < 1.01 * (128 * MIB) as f64 / 25e6 && one / four > 3.7, "{one} and {four}");
}

#[test]
fn at_most_four_holders_are_asked_at_once() {
    let (mut world, file) = (World::new(3).without_record_ciphers(), File::random(1, 32 * MIB, PIECE));
    holders(&mut world, &file, 8, 25_000_000);
    let fetcher = world.add_member();
    let download = world.fetch_link(fetcher, &file);
    assert!(finish(&mut world, &[download]) > (32 * MIB) as f64 / (4.1 * 25e6));
}

#[test]
fn slow_sources_make_way_for_a_fast_one() {
    let (mut world, file) = (World::new(3).without_record_ciphers(), File::random(1, 32 * MIB, PIECE));
    holders(&mut world, &file, 4, 200_000);
    let fetcher = world.add_member();
    let download = world.fetch_link(fetcher, &file);
    holders(&mut world, &file, 1, 125_000_000);
    assert!(finish(&mut world, &[download]) < 3.0);
}

#[test]
fn a_holder_may_die_vanish_or_lie() {
    let file = File::random(1, 32 * MIB, PIECE);
    for mishap in 0..3 {
        let mut world = World::new(4).without_record_ciphers();
        let hosts = holders(&mut world, &file, 4, 25_000_000);
        let fetcher = world.add_member();
        let download = world.fetch_link(fetcher, &file);
        world.run_for(secs(0.1));
        match mishap {
            0 => world.kill(hosts[0]),
            1 => world.vanish(hosts[0]),
            _ => world.configure(hosts[0], |host| host.lies = true),
        }
        assert!(finish(&mut world, &[download]) < 1.0);
        assert!(world.has_stored(download, &file));
        let blamed: Vec<_> = hosts.iter().map(|host| blames(&world, fetcher, *host)).collect();
        assert_eq!(blamed, [mishap == 2, false, false, false]);
    }
}

#[test]
fn a_choked_newcomer_gets_its_allowed_fast_pieces() {
    let (mut world, file) = (World::new(5), File::random(1, 100 * 16384, 16384));
    let holder = world.add_member_with(|host| host.config.upload_slots = 0);
    world.share(holder, &file);
    let fetcher = world.add_member();
    let download = world.fetch_link(fetcher, &file);
    let (can_resume, failure, time) = fail(&mut world, download);
    assert_eq!((can_resume, failure), (true, Failure::NoSource));
    assert!(time < 20.0);

    let node = world.node(fetcher).unwrap();
    let missing = node.missing(download.id);
    let held: Vec<u32> =
        (0..100).filter(|piece| !missing.iter().any(|it| it.contains(&(*piece as u64 * 16384)))).collect();
    let mut allowed = AllowedFast::new(FastSeed::of_node(&node.id()), &file.torrent().id(), 100, 10).pieces().to_vec();
    allowed.sort();
    assert_eq!(held, allowed);
}

#[test]
fn one_upload_slot_goes_round() {
    let (mut world, file) = (World::new(6).without_record_ciphers(), File::random(1, 8 * MIB, 65536));
    let holder = world.add_member_with(|host| (host.config.upload_slots, host.uplink) = (1, 1_000_000));
    world.share(holder, &file);
    let downloads = [(); 3].map(|()| {
        let fetcher = world.add_member_with(|host| (host.config.upload_slots, host.config.allowed_fast) = (0, 0));
        world.fetch_link(fetcher, &file)
    });
    world.run_for(secs(9.0));
    assert!(downloads.iter().all(|download| world.progress(*download).lan_bytes > 1_500_000));
    finish(&mut world, &downloads);
}

#[test]
fn a_member_of_one_group_gets_nothing_from_another() {
    let (mut world, file) = (World::new(7), File::random(1, 100_000, 16384));
    let (holder, colleague) = (world.add_member(), world.add_member());
    let private = world.join(holder, [9; 32]);
    world.share_as(holder, &file, file.torrent().clone(), Some(private), None);
    let download = world.fetch_link(colleague, &file);
    let (can_resume, failure, time) = fail(&mut world, download);
    assert_eq!((can_resume, failure), (false, Failure::NoSource));
    assert!(time < 5.0 && crate::knows(&world, colleague, holder));

    // The link that is up proves the second group too, and a download finds which group has the file.
    let mut fetch = Fetch::new(Wanted::InfoHash(file.torrent().id()));
    fetch.groups = vec![World::office(), world.join(colleague, [9; 32])];
    let download = world.fetch(colleague, &file, fetch);
    finish(&mut world, &[download]);
    assert_eq!(world.node(colleague).unwrap().group_of(download.id), Some(private));
    assert_eq!(world.connections_between(holder, colleague), 1);
}

#[test]
fn a_download_that_asks_several_groups_serves_none_before_one_delivers() {
    let (mut world, file) = (World::new(14), File::random(1, MIB, 65536));
    let host = world.add_member();
    let private = world.join(host, [9; 32]);
    let holder = world.add_member_with(|host| host.uplink = 1_000_000);
    world.join(holder, [9; 32]);
    world.share_as(holder, &file, file.torrent().clone(), Some(private), None);
    let mut fetch = Fetch::new(Wanted::Torrent(file.torrent().clone()));
    fetch.groups = vec![World::office(), private];
    let first = world.fetch(host, &file, fetch.clone());
    world.run_for(secs(0.5));
    world.kill(holder);
    world.with(host, |node, now| node.remove(now, first.id));

    let colleague = world.add_member();
    let nosy = world.fetch_url(colleague, &file, |it| (it.wanted, it.origin) = (fetch.wanted.clone(), false));
    let second = world.resume(first, fetch);
    world.run_for(secs(2.0));
    assert!(world.progress(second).reused_bytes > 0 && world.progress(nosy).peers == 1);
    assert_eq!(world.progress(nosy).lan_bytes, 0);
}

#[test]
fn leaving_or_stopping_cancels() {
    let file = File::random(1, 8 * MIB, 65536);
    for stops in [false, true] {
        let mut world = World::new(8);
        let holder = holders(&mut world, &file, 1, 1_000_000)[0];
        let fetcher = world.add_member();
        let download = world.fetch_link(fetcher, &file);
        world.run_for(secs(1.0));
        world.with(fetcher, |node, now| if stops { node.stop(now) } else { node.leave(now, World::office()) });
        assert_eq!(fail(&mut world, download), (true, Failure::Cancelled, 0.0));
        world.run_for(secs(0.1));
        assert_eq!(world.events(fetcher).any(|event| *event == Event::Stopped), stops);
        assert!(!crate::knows(&world, holder, fetcher));
        assert_eq!(world.connections_between(holder, fetcher), 0);
    }
}

#[test]
fn a_holder_withdraws_what_is_lost_or_edited() {
    let file = File::random(1, MIB, 65536);
    for is_lost in [true, false] {
        let mut world = World::new(9);
        let (holder, fetcher) = (world.add_member(), world.add_member());
        let share = world.share(holder, &file);
        if is_lost {
            world.lose(share)
        } else {
            world.damage(share, 70_000)
        }
        let download = world.fetch_link(fetcher, &file);
        let (_, failure, time) = fail(&mut world, download);
        assert!(failure == Failure::NoSource && time < 20.0);
        assert!(world.events(holder).any(|event| *event == Event::Withdrawn { transfer: share.id }));
    }
}

#[test]
fn a_resume_fetches_only_what_is_damaged_or_missing() {
    let (mut world, file) = (World::new(10), File::random(1, 4 * MIB, 65536));
    holders(&mut world, &file, 1, 4_000_000);
    let fetcher = world.add_member();
    let first = world.fetch_link(fetcher, &file);
    world.run_for(secs(0.8));
    let (had, missing) = (world.progress(first).lan_bytes, world.node(fetcher).unwrap().missing(first.id));
    let held = (0..).step_by(65536).find(|at| !missing.iter().any(|range| range.contains(at))).unwrap();
    world.start(fetcher);
    world.damage(first, held as usize);
    let mut fetch = Fetch::new(Wanted::InfoHash(file.torrent().id()));
    fetch.groups = vec![world.join(fetcher, lanfirst_conformance::sim::OFFICE)];
    let second = world.resume(first, fetch);
    finish(&mut world, &[second]);
    assert!(had > 2 * MIB as u64 && world.has_stored(second, &file));
    assert_eq!(world.progress(second).reused_bytes, had - 65536);
}

#[test]
fn a_download_whose_holder_vanishes_ends_within_twenty_seconds() {
    let (mut world, file) = (World::new(11), File::random(1, 4 * MIB, 65536));
    let holder = holders(&mut world, &file, 1, 4_000_000)[0];
    let fetcher = world.add_member();
    let download = world.fetch_link(fetcher, &file);
    world.run_for(secs(0.5));
    world.vanish(holder);
    let (can_resume, failure, time) = fail(&mut world, download);
    assert!(can_resume && failure == Failure::NoSource && time < 20.0, "{time}");
}

#[test]
fn the_smallest_node_fetches_and_serves() {
    let (mut world, file) = (World::new(12), File::random(1, MIB, 32768));
    let holder = holders(&mut world, &file, 1, 125_000_000)[0];
    let small = world.add_member_with(|host| host.config.limits = Limits::SMALLEST);
    let download = world.fetch_link(small, &file);
    finish(&mut world, &[download]);
    world.kill(holder);
    let third = world.add_member();
    let download = world.fetch_link(third, &file);
    finish(&mut world, &[download]);
    assert_eq!(bytes_from(&world, download, small), MIB as u64);
}

#[test]
fn limits_are_refused_by_name() {
    let (mut world, file) = (World::new(13), File::random(1, 300 * 100, 100));
    holders(&mut world, &file, 1, 125_000_000);
    let small = world.add_member_with(|host| host.config.limits.pieces = 299);
    let download = world.fetch_link(small, &file);
    assert!(matches!(fail(&mut world, download), (false, Failure::TooLarge, ..0.1)));

    let small = world.add_member_with(|host| host.config.limits.metadata = 6000);
    let download = world.fetch_link(small, &file);
    assert!(matches!(fail(&mut world, download), (false, Failure::TooLarge, ..5.0)));

    let small = world.add_member_with(|host| host.config.limits.transfers = 1);
    world.share(small, &file);
    let second = world.with(small, |node, now| node.share(now, file.torrent().clone(), None, None));
    assert_eq!(second, Some(Err(Error::Limit("transfers"))));
    let joins = world
        .with(small, |node, now| (0..40).map(|n| node.join(now, lanfirst_core::GroupKeys::new(&[n; 32]))).collect());
    let joins: Vec<_> = joins.unwrap();
    assert_eq!((joins[31].is_ok(), joins[32]), (true, Err(Error::Limit("groups"))));
}
