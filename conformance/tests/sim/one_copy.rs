//! One copy from the origin in the usual mix of downloads, lines and neighbours.

use lanfirst_conformance::sim::{File, Origin, Transfer, World};
use lanfirst_core::Id;
use lanfirst_core::node::{Fetch, OriginReason};

use crate::origin::{by_sha256, copies, holder, kill_those_at_the_origin, newcomers, plain_time, reason, serving};
use crate::{MIB, PIECE, finish, secs};

/// A new member's download, which asks the group before it probes.
fn start(world: &mut World, file: &File, is_pinned: bool) -> Transfer {
    let host = world.add_member();
    world.fetch_url(host, file, |fetch| {
        fetch.ask_before_probe = true;
        if is_pinned {
            by_sha256(file)(fetch);
        }
    })
}

fn is_known(world: &World, download: Transfer) -> bool {
    world.node(download.host).unwrap().demand(download.id).is_known
}

#[test]
fn with_no_neighbour_the_probe_waits_for_the_grace_and_nothing_else_does() {
    let file = File::random(1, 8 * MIB, PIECE);
    for is_pinned in [false, true] {
        let mut world = serving(1, &file);
        let download = start(&mut world, &file, is_pinned);
        world.run_for(secs(0.249));
        assert_eq!(world.origin.requests, 0);
        world.run_for(secs(0.022));
        assert!(world.origin.requests == 2 && !is_known(&world, download));
    }
}

#[test]
fn the_probe_goes_out_as_soon_as_a_member_knows_the_name() {
    let file = File::random(1, MIB, PIECE);
    let mut world = serving(2, &file);
    holder(&mut world, &file, 125_000_000);
    for is_pinned in [false, true] {
        let download = start(&mut world, &file, is_pinned);
        assert!(finish(&mut world, &[download]) < 0.1);
        let demand = world.node(download.host).unwrap().demand(download.id);
        assert!(demand.is_known && demand.versions[0].content == Origin::version_id(&file));
    }
    assert_eq!(world.origin.sent, 0);
}

#[test]
fn a_download_is_found_under_its_name_for_as_long_as_it_runs() {
    let file = File::random(1, 8 * MIB, PIECE);
    for bystanders in [0, 60] {
        let mut world = serving(3, &file);
        world.origin.rate = 20_000;
        (0..bystanders).for_each(|_| _ = world.add_member());
        world.run_for(secs(5.0));
        start(&mut world, &file, false);
        for pause in [0.1, 200.0] {
            world.run_for(secs(pause));
            let download = start(&mut world, &file, false);
            assert!(world.run_until(secs(0.1), |world| is_known(world, download)), "{bystanders} after {pause}");
            world.kill(download.host);
        }
    }
}

#[test]
fn ten_elect_one_though_their_probes_take_different_times() {
    let file = File::random(1, 16 * MIB, PIECE);
    for step in [0.0, 0.01, 0.1] {
        let mut world = serving(4, &file);
        let mut downloads = Vec::new();
        for place in 0..10 {
            world.origin.delay = secs(0.3 + step * f64::from(place));
            let host = world.add_member();
            downloads.push(world.fetch_url(host, &file, |fetch| fetch.ask_before_probe = place >= 3));
            world.run_for(secs(0.002));
        }
        world.origin.delay = secs(0.0);
        finish(&mut world, &downloads);
        assert_eq!((copies(&world, &file), world.origin.requests), (1.0, 11), "{step}");
    }
}

#[test]
fn pinned_and_bare_downloads_take_one_copy() {
    let file = File::random(1, 16 * MIB, PIECE);
    for (count, apart) in [(2, 0.0), (2, 0.7), (2, 5.0), (10, 0.0), (10, 0.3)] {
        for first in 0..2 {
            let mut world = serving(5 + first, &file);
            let mut downloads = Vec::new();
            for place in first..first + count {
                downloads.push(start(&mut world, &file, place % 2 == 0));
                world.run_for(secs(apart));
            }
            finish(&mut world, &downloads);
            assert_eq!(copies(&world, &file), 1.0, "{count} at {apart} s, from {first}");
        }
    }
}

#[test]
fn a_pinned_download_passes_on_to_bare_ones_what_it_took_from_a_pinned_one() {
    let file = File::random(1, 32 * MIB, PIECE);
    let mut world = serving(6, &file);
    let mut downloads = vec![start(&mut world, &file, true), start(&mut world, &file, true)];
    world.run_for(secs(1.2));
    kill_those_at_the_origin(&mut world, &mut downloads);
    downloads.push(start(&mut world, &file, false));
    finish(&mut world, &downloads);
    assert!(copies(&world, &file) < 1.1, "{}", copies(&world, &file));
}

#[test]
fn a_file_taken_by_its_digest_is_not_passed_off_as_the_urls_version() {
    let (old, new) = (File::random(1, 8 * MIB, PIECE), File::random(2, 8 * MIB, PIECE));
    let mut world = serving(7, &new);
    let host = world.add_member_with(|host| host.uplink = 12_500_000);
    world.share_as(host, &old, old.under(Id::of_sha256(&old.sha256())), Some(World::office()), None);
    let pinned = start(&mut world, &old, true);
    finish(&mut world, &[pinned]);
    assert_eq!(world.node(pinned.host).unwrap().content(pinned.id).unwrap().version, None);
    let bare = start(&mut world, &new, false);
    finish(&mut world, &[bare]);
    assert_eq!(world.progress(bare).lan_bytes, 0);
}

#[test]
fn an_origin_that_is_slow_to_begin_is_asked_once() {
    let file = File::random(1, 32 * MIB, PIECE);
    for (delay, rate) in [(12.0, 12_500_000), (45.0, 12_500_000), (45.0, 3_000_000)] {
        let mut world = serving(8, &file);
        (world.origin.delay, world.origin.rate) = (secs(delay), rate);
        let downloads: Vec<_> = (0..4).map(|place| start(&mut world, &file, place == 1)).collect();
        let time = finish(&mut world, &downloads);
        assert!(time < 2.0 * delay + (32 * MIB) as f64 / rate as f64 + 1.0, "{time} s at {delay}");
        assert_eq!(copies(&world, &file), 1.0);
    }
}

#[test]
fn downloads_that_share_a_busy_line_leave_the_origin_alone() {
    for (processes, each, size) in [(10, 1, 6 * MIB), (10, 1, 20 * MIB), (1, 10, 6 * MIB), (6, 5, 3 * MIB)] {
        let file = File::random(1, size, PIECE);
        let mut world = serving(9, &file);
        world.origin.rate = 125_000_000;
        let holder = world.add_member_with(|host| host.uplink = 12_500_000);
        let machine = world.add_host();
        let interfaces = world.host(machine).interfaces.clone();
        let mut downloads = Vec::new();
        for process in 0..processes {
            let host =
                world.add_member_with(|it| (it.interfaces, it.config.port) = (interfaces.clone(), 100 + process));
            for number in 0..each {
                let name = Id::of_name(&[process as u8, number]);
                world.share_as(holder, &file, file.under(Origin::version_of(name, &file)), Some(World::office()), None);
                let rename = |fetch: &mut Fetch| fetch.wanted = lanfirst_core::node::Wanted::Name(name);
                downloads.push(world.fetch_url(host, &file, rename));
            }
        }
        finish(&mut world, &downloads);
        assert_eq!(world.origin.sent, 0, "{processes} processes with {each} each");
    }
}

#[test]
fn a_slow_uplink_carries_one_copy() {
    for (size, rate, most) in [(8 * MIB, 1_250_000, 1.0), (3 * MIB, 250_000, 1.03), (40 * MIB, 1_250_000, 1.03)] {
        for seed in 0..4 {
            let file = File::random(1, size, PIECE);
            let mut world = serving(seed, &file);
            world.origin.rate = rate;
            let downloads = newcomers(&mut world, &file, 4, 0.0);
            finish(&mut world, &downloads);
            assert!(copies(&world, &file) <= most, "{} of {size} at {rate}", copies(&world, &file));
        }
    }
}

#[test]
fn a_much_faster_origin_is_used_beside_a_slow_holder() {
    for size in [10 * MIB, 50 * MIB] {
        let file = File::random(1, size, PIECE);
        let mut world = serving(10, &file);
        world.origin.rate = 37_500_000;
        holder(&mut world, &file, 2_500_000);
        let download = start(&mut world, &file, false);
        let time = finish(&mut world, &[download]);
        assert!(time < plain_time(&file) / 3.0 + 1.3, "{time}");
        assert_eq!(reason(&world, download), Some(OriginReason::Starved));
    }
}

#[test]
fn an_origin_that_proves_no_faster_costs_one_piece() {
    let file = File::random(1, 100 * MIB, PIECE);
    let mut world = serving(11, &file);
    holder(&mut world, &file, 5_000_000);
    let download = start(&mut world, &file, false);
    finish(&mut world, &[download]);
    assert!(world.origin.sent <= u64::from(PIECE) + 65536, "{}", world.origin.sent);
}
