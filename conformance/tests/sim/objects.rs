//! Small objects, which members ask each other for before anyone goes to the origin.

use lanfirst_conformance::sim::{HostId, Objects, World};
use lanfirst_core::Id;

use crate::secs;

fn key(kilobytes: u8, serial: u8) -> Id {
    let mut key = Id([serial; 20]);
    key.0[0] = kilobytes;
    key
}

fn member(world: &mut World) -> HostId {
    world.add_member_with(|host| host.config.look_ups = true)
}

fn office(seed: u64, members: usize) -> (World, Vec<HostId>) {
    let mut world = World::new(seed);
    let hosts = (0..members).map(|_| member(&mut world)).collect();
    world.run_for(secs(2.0));
    (world, hosts)
}

/// How long it takes until each of the hosts has each of the objects.
#[track_caller]
fn until_all_have(world: &mut World, hosts: &[HostId], keys: &[Id]) -> f64 {
    let start = world.now();
    assert!(
        world.run_until(secs(60.0), |world| hosts
            .iter()
            .all(|host| keys.iter().all(|key| world.objects.has(*host, *key))))
    );
    (world.now() - start).as_secs_f64()
}

#[test]
fn a_miss_and_a_hit_take_no_fixed_wait() {
    let (mut world, hosts) = office(1, 4);
    for host in &hosts {
        Objects::get(&mut world, *host, key(60, 1));
        assert!(until_all_have(&mut world, &[*host], &[key(60, 1)]) < 0.005);
    }
    assert_eq!(world.objects.origin_requests, 1);
}

#[test]
fn a_newcomer_waits_only_for_the_members_to_answer() {
    let (mut world, hosts) = office(2, 3);
    Objects::get(&mut world, hosts[2], key(60, 1));
    world.run_for(secs(0.1));
    for (serial, most) in [(1, 0.008), (2, 0.022)] {
        let newcomer = member(&mut world);
        Objects::get(&mut world, newcomer, key(60, serial));
        assert!(until_all_have(&mut world, &[newcomer], &[key(60, serial)]) < most);
    }
    assert_eq!(world.objects.origin_requests, 2);
}

#[test]
fn members_who_miss_together_make_one_request_whatever_the_timing() {
    for seed in 0..20 {
        let (mut world, hosts) = office(seed, 6);
        let (mut random, keys) = (fastrand::Rng::with_seed(seed), [0, 1, 30, 250].map(|size| key(size, 1)));
        world.faults.jitter_ms = 30;
        world.faults.disk_ms = 20;
        world.faults.splits = 20;
        world.objects.origin_delay = secs(random.f64() * 3.0);
        let mut wishes: Vec<_> = hosts.iter().flat_map(|host| keys.map(|key| (*host, key))).collect();
        random.shuffle(&mut wishes);
        for (host, key) in wishes {
            Objects::get(&mut world, host, key);
            world.run_for(secs(random.f64() * 0.004));
        }
        until_all_have(&mut world, &hosts, &keys);
        assert_eq!(world.objects.origin_requests, keys.len(), "seed {seed}");
    }
}

#[test]
fn many_bodies_at_once_stay_within_a_links_backlog() {
    let (mut world, hosts) = office(3, 2);
    let keys: Vec<Id> = (0..100).map(|serial| key(255, serial)).collect();
    world.configure(hosts[0], |host| host.uplink = 10_000_000);
    for host in &hosts {
        keys.iter().for_each(|key| Objects::get(&mut world, *host, *key));
        until_all_have(&mut world, &[*host], &keys);
    }
    assert_eq!(world.objects.origin_requests, keys.len());
}

#[test]
fn when_the_one_at_the_origin_dies_or_vanishes_one_other_takes_over() {
    for (end, most) in [(World::kill as fn(&mut World, HostId), 0.6), (World::vanish, 2.0)] {
        let (mut world, hosts) = office(4, 4);
        world.objects.origin_delay = secs(0.5);
        for host in &hosts {
            Objects::get(&mut world, *host, key(50, 1));
            world.run_for(secs(0.01));
        }
        end(&mut world, hosts[0]);
        assert!(until_all_have(&mut world, &hosts[1..], &[key(50, 1)]) < most);
        assert_eq!(world.objects.origin_requests, 2);
    }
}

#[test]
fn a_member_that_has_vanished_is_waited_for_only_once() {
    let (mut world, hosts) = office(5, 3);
    world.vanish(hosts[0]);
    for (serial, most) in [(1, 1.3), (2, 0.005)] {
        Objects::get(&mut world, hosts[1], key(50, serial));
        assert!(until_all_have(&mut world, &hosts[1..2], &[key(50, serial)]) < most);
    }
}
