//! Members with no allocator, among themselves and beside whole nodes.

use lanfirst_conformance::sim::{Device, File, Flash, Fleet, World};
use lanfirst_core::member::{Event, Failure, Offence, StorageError};
use lanfirst_core::node::Interface;

use crate::{MIB, bytes_from, finish, knows, secs};

const SECTOR: u32 = 4096;
const PIECE: u32 = 64 << 10;

fn blank_device(world: &mut World, file: &File) -> Device {
    let device = Device::new(world, Flash::blank(file, SECTOR), |_| {});
    device.switch_on(world);
    device
}

fn full_device(world: &mut World, file: &File, lies: bool) -> Device {
    let device = Device::new(world, Flash::holding(file, SECTOR), |host| host.lies = lies);
    device.switch_on(world);
    device
}

/// How long the device takes from now.
#[track_caller]
fn update(world: &mut World, device: &Device) -> f64 {
    let start = world.now();
    assert!(world.run_until(secs(300.0), |_| device.is_updated()), "{:?}", device.events());
    assert!(device.flash().is_right());
    (world.now() - start).as_secs_f64()
}

fn pieces(device: &Device) -> u32 {
    device.member().and_then(|member| member.progress()).map_or(0, |progress| progress.pieces)
}

fn uploaded(device: &Device) -> u64 {
    device.member().unwrap().progress().unwrap().uploaded
}

#[test]
fn a_device_takes_a_file_from_a_node_and_gives_it_to_another() {
    for length in [0, 1, 700_001] {
        let (mut world, file) = (World::new(1), File::random(1, length, PIECE));
        let sharer = world.add_member();
        world.share(sharer, &file);
        let device = blank_device(&mut world, &file);
        assert!(update(&mut world, &device) < 3.5);
        world.kill(sharer);
        let fetcher = world.add_member();
        let download = world.fetch_link(fetcher, &file);
        assert!(finish(&mut world, &[download]) < 1.0);
        assert_eq!(bytes_from(&world, download, device.host()), length as u64);
    }
}

#[test]
fn fifty_devices_cost_the_seed_at_most_three_copies() {
    let update = Fleet::calm(0).run();
    assert!((1.0..=3.0).contains(&update.copies) && update.took < secs(30.0), "{update:?}");
}

#[test]
fn a_fleet_finishes_though_a_third_of_it_loses_power() {
    let mut fleet = Fleet::with_resets(0);
    (fleet.length, fleet.mishaps_ms) = (2 * MIB, 7000);
    fleet.run();
}

#[test]
fn devices_and_nodes_finish_once_the_faults_stop() {
    for seed in 0..60 {
        println!("lanfirst-conformance simulate --fleet mixed --first {seed} --seeds 1");
        Fleet::mixed(seed).run();
    }
    assert_eq!(Fleet::mixed(1).run(), Fleet::mixed(1).run());
}

#[test]
fn ten_thousand_pieces_need_only_their_bits() {
    let mut fleet = Fleet::calm(2);
    (fleet.devices, fleet.resets, fleet.nodes, fleet.mishaps_ms) = (4, 2, 1, 8000);
    (fleet.length, fleet.piece_length, fleet.sector) = (10_000 * 512, 512, 512);
    fleet.run();
}

#[test]
fn a_device_fetches_from_three_others_at_once() {
    let (mut world, file) = (World::new(3), File::random(3, 3 * MIB, PIECE));
    let holders = [(); 3].map(|()| full_device(&mut world, &file, false));
    world.run_for(secs(10.0));
    let device = blank_device(&mut world, &file);
    // One holder alone would take 2.5 s.
    assert!(update(&mut world, &device) < 1.2);
    assert!(holders.iter().all(|holder| uploaded(holder) > MIB as u64 / 2));
}

#[test]
fn a_device_serves_while_it_fetches() {
    let (mut world, file) = (World::new(4), File::random(4, 4 * MIB, PIECE));
    let sharer = world.add_member_with(|host| host.uplink = 500_000);
    world.share(sharer, &file);
    let devices = [(); 2].map(|()| blank_device(&mut world, &file));
    world.run_until(secs(60.0), |_| devices.iter().all(|device| pieces(device) >= 32));
    assert!(devices.iter().all(|device| !device.is_updated()));
    assert!(devices.iter().map(uploaded).sum::<u64>() >= 2 * MIB as u64);
}

#[test]
fn a_restart_keeps_the_pieces_that_were_stored() {
    let (mut world, file) = (World::new(5), File::random(5, 2 * MIB, PIECE));
    full_device(&mut world, &file, false);
    let device = blank_device(&mut world, &file);
    world.run_until(secs(60.0), |_| pieces(&device) == 20);
    device.switch_on(&mut world);
    update(&mut world, &device);
    assert!(device.events().contains(&Event::Started { layout: file.torrent().layout(), reused: 20 }));
    let once = 1 + 2 * MIB as u64 / u64::from(SECTOR);
    assert!(device.flash().erases() <= once + u64::from(PIECE / SECTOR));
}

#[test]
fn a_source_that_vanishes_is_replaced() {
    let (mut world, file) = (World::new(6), File::random(6, 2 * MIB, PIECE));
    let first = full_device(&mut world, &file, false);
    let device = blank_device(&mut world, &file);
    world.run_until(secs(60.0), |_| pieces(&device) == 10);
    first.cut_power(&mut world);
    full_device(&mut world, &file, false);
    assert!(update(&mut world, &device) < 6.0);
}

#[test]
fn a_liar_is_banned_and_its_piece_is_fetched_elsewhere() {
    let (mut world, file) = (World::new(7), File::random(7, MIB, PIECE));
    let liar = full_device(&mut world, &file, true);
    let device = blank_device(&mut world, &file);
    world.run_for(secs(20.0));
    let ban = Event::Banned { peer: liar.member().unwrap().id(), offence: Offence::BadPiece(0) };
    assert_eq!((device.events().iter().filter(|event| **event == ban).count(), pieces(&device)), (1, 0));
    full_device(&mut world, &file, false);
    update(&mut world, &device);
}

#[test]
fn a_device_that_hears_of_a_worn_piece_fetches_it_again() {
    let (mut world, file) = (World::new(8), File::random(8, MIB, PIECE));
    let worn = full_device(&mut world, &file, false);
    update(&mut world, &worn);
    worn.with(&mut world, |member, _| member.storage_mut().damage(3 * PIECE as usize));
    blank_device(&mut world, &file);
    world.run_for(secs(5.0));
    assert!(worn.events().contains(&Event::Damaged { piece: 3 }) && !worn.is_updated());
    let sharer = world.add_member();
    world.share(sharer, &file);
    update(&mut world, &worn);
}

#[test]
fn what_a_device_cannot_store_ends_in_a_clear_failure() {
    let file = File::random(9, 100_000, 8192);
    for (flash, failure) in [
        (Flash::blank(&file, SECTOR).shortened(), Failure::TooLong),
        (Flash::blank(&file, 3000), Failure::PieceLength),
        (Flash::blank(&file, SECTOR).broken(), Failure::Storage(StorageError)),
    ] {
        let mut world = World::new(9);
        full_device(&mut world, &file, false);
        let device = Device::new(&mut world, flash, |_| {});
        device.switch_on(&mut world);
        world.run_for(secs(5.0));
        assert_eq!(device.events().last(), Some(&Event::Failed(failure)));
    }
}

#[test]
fn devices_link_over_ipv6_alone_past_a_firewall_and_without_multicast() {
    let file = File::random(10, 200_000, PIECE);
    for case in 0..3 {
        let mut world = World::new(10);
        let link_local = |last| vec![(Interface { index: 2, address: [0xfe80, 0, 0, 0, 0, 0, 0, last].into() }, 0)];
        let [holder, device] =
            [(Flash::holding(&file, SECTOR), 1), (Flash::blank(&file, SECTOR), 2)].map(|(flash, last)| {
                Device::new(&mut world, flash, |host| match case {
                    0 => host.interfaces = link_local(last),
                    1 => host.accepts_dials = last == 1,
                    _ => host.hears_multicast = false,
                })
            });
        holder.switch_on(&mut world);
        world.run_for(secs(5.0));
        let peer = Some(world.address(holder.host())).filter(|_| case == 2);
        device.switch_on_with(&mut world, |config| config.peer = peer);
        assert!(update(&mut world, &device) < 1.0, "case {case}");
    }
}

#[test]
fn a_device_with_one_free_socket_reaches_one_behind_a_firewall() {
    let (mut world, file) = (World::new(14), File::random(14, 8 * MIB, PIECE));
    let holder = full_device(&mut world, &file, false);
    world.run_for(secs(5.0));
    // These two keep their links busy, and neither hear nor answer a search.
    for _ in 0..2 {
        let busy = Device::new(&mut world, Flash::blank(&file, SECTOR), |host| host.hears_multicast = false);
        let peer = Some(world.address(holder.host()));
        busy.switch_on_with(&mut world, |config| (config.peer, config.announce_ports) = (peer, 1..=1));
    }
    world.run_for(secs(0.5));
    let device = Device::new(&mut world, Flash::blank(&file, SECTOR), |host| host.accepts_dials = false);
    device.switch_on(&mut world);
    assert!(world.run_until(secs(2.0), |_| pieces(&device) > 0));
}

#[test]
fn a_device_introduces_the_nodes_that_it_is_linked_with() {
    let (mut world, file) = (World::new(11), File::random(11, 1000, PIECE));
    let device = full_device(&mut world, &file, false);
    let address = world.address(device.host());
    let nodes = [(); 2].map(|()| {
        let node = world.add_member_with(|host| host.config.announce_ports = 0..=0);
        world.configure(node, |host| host.hears_multicast = false);
        world.with(node, |node, now| node.add_peer(now, address));
        world.run_for(secs(0.5));
        node
    });
    assert!(knows(&world, nodes[1], nodes[0]));
}

#[test]
fn a_fleet_that_is_done_falls_silent() {
    let (mut world, file) = (World::new(12), File::random(12, 200_000, PIECE));
    full_device(&mut world, &file, false);
    let devices = [(); 6].map(|()| blank_device(&mut world, &file));
    world.run_for(secs(60.0));
    let is_asleep = |device: &Device| device.is_updated() && device.member().unwrap().poll_timeout().is_none();
    assert!(devices.iter().all(is_asleep));
}

#[test]
fn a_device_that_stops_says_goodbye() {
    let (mut world, file) = (World::new(13), File::random(13, 1000, PIECE));
    let node = world.add_member();
    let device = blank_device(&mut world, &file);
    world.run_for(secs(0.2));
    let contacts = |world: &World| world.node(node).unwrap().contacts(World::office()).count();
    assert_eq!(contacts(&world), 1);
    device.with(&mut world, |member, now| member.stop(now));
    world.run_for(secs(30.0));
    assert_eq!((contacts(&world), device.member().unwrap().poll_timeout()), (0, None));
}
