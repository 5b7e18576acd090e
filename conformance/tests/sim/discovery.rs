//! Finding neighbours on awkward networks.

use std::net::{IpAddr, SocketAddr};

use lanfirst_conformance::sim::{File, HostId, OFFICE, World};
use lanfirst_core::announce::{GROUP_V4, Refusal};
use lanfirst_core::kad::Method;
use lanfirst_core::node::{Error, Event, Interface, MessageKind, Refused};

use crate::{MIB, finish, knows, secs};

fn on(index: u32, address: &str, network: u32) -> (Interface, u32) {
    (Interface { index, address: address.parse().unwrap() }, network)
}

fn seen_at(world: &World, host: HostId, other: HostId) -> Option<SocketAddr> {
    let id = world.node(other).unwrap().id();
    world.node(host).unwrap().contacts(World::office()).find(|contact| contact.id == id).map(|contact| contact.address)
}

fn all_know_each_other(world: &World, hosts: &[HostId]) -> bool {
    hosts.iter().all(|one| hosts.iter().all(|other| one == other || knows(world, *one, *other)))
}

#[test]
fn a_node_without_a_group_neither_announces_nor_links() {
    let mut world = World::new(1);
    let (loner, member) = (world.add_host(), world.add_member());
    world.start(loner);
    let addresses = (world.address(loner), world.address(member));
    world.with(member, |node, now| node.add_peer(now, addresses.0));
    world.with(loner, |node, now| node.add_peer(now, addresses.1));
    world.run_for(secs(600.0));
    let counters = world.node(loner).unwrap().counters();
    assert_eq!((counters.announced, counters.dials, world.connections_between(loner, member)), (0, 0, 0));
    assert!(counters.refused[&Refusal::Foreign] > 0);
    world.join(loner, OFFICE);
    assert!(world.run_until(secs(0.01), |world| all_know_each_other(world, &[loner, member])));
}

#[test]
fn a_lonely_node_tries_four_times_and_then_every_three_minutes() {
    let mut world = World::new(2);
    let host = world.add_member();
    let mut times = Vec::new();
    for round in 1..=6 {
        world.run_until(secs(300.0), |world| world.node(host).unwrap().counters().announced == round);
        times.push(world.now().as_micros() / 1000);
    }
    assert!(matches!(times[..], [0, 45..60, 135..175, 355..450, 180_000..225_000, 360_000..450_000]), "{times:?}");
}

#[test]
fn each_network_sees_its_own_address() {
    let mut world = World::new(3);
    let a = world.add_member_with(|host| host.interfaces = vec![on(2, "10.1.0.1", 1), on(3, "10.2.0.1", 2)]);
    let b = world.add_member_with(|host| host.interfaces = vec![on(2, "10.1.0.2", 1)]);
    let c = world.add_member_with(|host| host.interfaces = vec![on(2, "10.2.0.2", 2)]);
    world.run_for(secs(0.1));
    assert_eq!(seen_at(&world, b, a), Some("10.1.0.1:17500".parse().unwrap()));
    assert_eq!(seen_at(&world, c, a), Some("10.2.0.1:17500".parse().unwrap()));
    assert!(!knows(&world, b, c), "a contact enters a table only after a link has proved it");
}

#[test]
fn a_dial_that_reaches_ourselves_is_skipped() {
    let mut world = World::new(4);
    let a = world.add_member_with(|host| host.interfaces.insert(0, on(9, "172.17.0.1", 1)));
    // A container on A's bridge, at the address that B's own bridge has.
    world.add_member_with(|host| host.interfaces = vec![on(2, "172.17.0.2", 1)]);
    world.run_for(secs(0.1));
    let b = world.add_member_with(|host| host.interfaces.insert(0, on(9, "172.17.0.2", 2)));
    world.run_for(secs(1.0));
    assert_eq!(seen_at(&world, b, a).unwrap().ip(), world.host(a).interfaces[1].0.address);
    assert_eq!(world.node(b).unwrap().contacts(World::office()).count(), 1);
    assert!(world.node(b).unwrap().counters().dials > 0 && world.connections_between(b, b) == 0);
    assert!(!world.events(b).any(|event| matches!(event, Event::Clone { .. })));
}

#[test]
fn peers_return_with_the_link() {
    for (outage, address) in [(5.0, "10.0.0.1"), (5.0, "10.0.0.77"), (7200.0, "10.0.0.77")] {
        let (mut world, file) = (World::new(5), File::random(1, MIB, 65536));
        let (holder, other) = (world.add_member(), world.add_member());
        world.share(holder, &file);
        world.run_for(secs(10.0));
        world.configure(holder, |host| host.interfaces.clear());
        world.run_for(secs(outage));
        assert_eq!(knows(&world, other, holder), outage < 100.0);
        world.configure(holder, |host| host.interfaces = vec![on(2, address, 0)]);
        let download = world.fetch_link(other, &file);
        assert!(finish(&mut world, &[download]) < 1.0);
        assert_eq!(seen_at(&world, other, holder).unwrap().ip(), address.parse::<IpAddr>().unwrap());
        assert!(world.events(holder).any(|event| matches!(event, Event::InterfaceLost(_))));
    }
}

#[test]
fn a_link_local_contact_gets_the_receivers_scope() {
    let mut world = World::new(6);
    let a = world.add_member_with(|host| host.interfaces = vec![on(2, "fe80::a", 0)]);
    let b = world.add_member_with(|host| host.interfaces = vec![on(3, "fe80::b", 0)]);
    world.run_for(secs(0.1));
    world.configure(a, |host| host.hears_multicast = false);
    let c = world.add_member_with(|host| host.interfaces = vec![on(8, "fe80::c", 1), on(7, "fe80::c", 0)]);
    world.run_for(secs(0.1));
    assert_eq!(seen_at(&world, c, a), Some("[fe80::a%7]:17500".parse().unwrap()));
    assert_eq!(seen_at(&world, a, b), Some("[fe80::b%2]:17500".parse().unwrap()));
}

#[test]
fn a_node_further_up_the_port_range_is_not_deaf() {
    let mut world = World::new(7);
    let moved = world.add_member_with(|host| (host.config.announce_ports, host.config.port) = (17501..=17510, 17501));
    world.run_for(secs(1.0));
    let newcomer = world.add_member_with(|host| host.config.announce_ports = 17500..=17510);
    // The first node refuses a source port below its own range, which shows that it was reached.
    world.run_for(secs(0.1));
    assert!(world.node(moved).unwrap().counters().refused[&Refusal::SourcePort] > 0);
    assert_eq!(world.node(newcomer).unwrap().counters().announced, 2);
}

#[test]
fn a_clone_is_named_at_both_ends() {
    let mut world = World::new(8);
    let original = world.add_member();
    let key = world.host(original).key;
    world.run_for(secs(1.0));
    let clone = world.add_member_with(|host| host.key = key);
    world.run_for(secs(0.1));
    for (host, other) in [(original, clone), (clone, original)] {
        assert!(world.events(host).any(|event| *event == Event::Clone { address: world.address(other) }));
        assert_eq!(world.node(host).unwrap().contacts(World::office()).count(), 0);
    }
}

#[test]
fn one_given_peer_is_enough_without_multicast() {
    let mut world = World::new(9);
    let hosts: Vec<_> = (0..6).map(|_| world.add_member_with(|host| host.hears_multicast = false)).collect();
    let address = world.address(hosts[0]);
    // The given peer is not up yet, and is in only the second of a newcomer's groups.
    world.kill(hosts[0]);
    for &host in &hosts[1..] {
        world.with(host, |node, now| node.leave(now, World::office()));
        world.join(host, [1; 32]);
        world.join(host, OFFICE);
        world.with(host, |node, now| node.add_peer(now, address));
        world.run_for(secs(0.1));
    }
    world.start(hosts[0]);
    world.join(hosts[0], OFFICE);
    assert!(world.run_until(secs(3.0), |world| all_know_each_other(world, &hosts)));
}

#[test]
fn a_newcomer_behind_a_firewall_is_beckoned() {
    let (mut world, file) = (World::new(10), File::random(1, MIB, 65536));
    let holder = world.add_member();
    world.share(holder, &file);
    world.run_for(secs(1.0));
    let walled = world.add_member_with(|host| host.accepts_dials = false);
    let download = world.fetch_link(walled, &file);
    assert!(finish(&mut world, &[download]) < 0.2);
    world.run_for(secs(2.5));
    assert!(world.events(walled).any(|event| *event == Event::Unreachable { from: world.address(holder) }));
}

#[test]
fn multicast_that_works_one_way_is_enough() {
    for (first_hears, limit) in [(true, 0.01), (false, 230.0)] {
        let mut world = World::new(11);
        let first = world.add_member_with(|host| host.hears_multicast = first_hears);
        world.run_for(secs(1.0));
        let second = world.add_member_with(|host| host.hears_multicast = !first_hears);
        assert!(world.run_until(secs(limit), |world| all_know_each_other(world, &[first, second])));
    }
}

#[test]
fn a_holder_that_answers_late_joins_the_running_download() {
    let (mut world, file) = (World::new(12), File::random(1, MIB, 65536));
    let (holder, fetcher) = (world.add_member(), world.add_member());
    world.share(holder, &file);
    world.run_for(secs(1.0));
    world.configure(holder, |host| host.island = 1);
    let download = world.fetch_link(fetcher, &file);
    world.run_for(secs(1.0));
    // Its reply is lost with the link that would have carried it.
    world.reset_a_connection(holder);
    world.run_for(secs(1.0));
    world.configure(holder, |host| host.island = 0);
    finish(&mut world, &[download]);
}

#[test]
fn a_time_out_is_not_remembered_as_a_miss() {
    let (mut world, file) = (World::new(12), File::random(1, MIB, 65536));
    let (holder, fetcher) =
        (world.add_member(), world.add_member_with(|host| host.config.patience = Some(secs(120.0))));
    world.share(holder, &file);
    world.run_for(secs(1.0));
    let download = world.fetch_link(fetcher, &file);
    let is_open = |event: &Event| matches!(event, Event::Accepted { kind: MessageKind::Open, .. });
    assert!(world.run_until(secs(1.0), |world| world.events(holder).any(is_open)));
    world.configure(holder, |host| host.island = 1);
    // Longer than a dial and a request may take.
    world.run_for(secs(12.0));
    assert_eq!(world.progress(download).lan_bytes, 0);
    world.configure(holder, |host| host.island = 0);
    finish(&mut world, &[download]);
}

#[test]
fn a_restarted_node_replaces_its_link() {
    let mut world = World::new(13);
    let (steady, restless) = (world.add_member(), world.add_member());
    world.run_for(secs(0.1));
    let id = world.node(restless).unwrap().id();
    world.vanish(restless);
    world.configure(restless, |host| host.island = 0);
    world.start(restless);
    world.join(restless, OFFICE);
    assert!(world.run_until(secs(0.01), |world| knows(world, restless, steady)));
    assert_eq!((world.node(restless).unwrap().id(), world.connections_between(steady, restless)), (id, 1));
}

#[test]
fn a_hundred_requests_to_one_peer_use_one_connection() {
    let mut world = World::new(14);
    let asked = world.add_member();
    world.run_for(secs(1.0));
    let asker = world.add_member();
    for _ in 0..100 {
        world.run_for(secs(0.002));
        world.with(asker, |node, now| node.seek(now));
    }
    world.run_for(secs(1.0));
    let kind = MessageKind::Request(Method::FindNode);
    assert!(
        world.events(asked).filter(|event| matches!(event, Event::Accepted { kind: k, .. } if *k == kind)).count()
            >= 100
    );
    assert_eq!(world.connections_made(), 1);
}

#[test]
fn the_embedders_messages_reach_any_contact() {
    let mut world = World::new(15);
    let (a, b) = (world.add_member(), world.add_member());
    world.run_for(secs(0.1));
    world.reset_a_connection(a);
    world.run_for(secs(0.1));
    let (from, to, group) = (world.node(a).unwrap().id(), world.node(b).unwrap().id(), World::office());
    let send =
        |world: &mut World, to, payload: &[u8]| world.with(a, |it, now| it.send_message(now, to, group, 5, payload));
    assert_eq!(send(&mut world, to, &[1; 2043]), Some(Ok(())));
    assert!(matches!(send(&mut world, to, &[1; 2044]), Some(Err(Error::Limit(_)))));
    assert_eq!(send(&mut world, group, b""), Some(Err(Error::UnknownPeer)));
    world.run_for(secs(0.1));
    assert!(world.events(b).any(|event| *event == Event::Message { from, group, kind: 5, payload: vec![1; 2043] }));
}

#[test]
fn a_flood_keeps_no_member_out() {
    let (mut world, file) = (World::new(16), File::random(1, MIB, 65536));
    let (holder, stranger) = (world.add_member(), world.add_host());
    world.share(holder, &file);
    let fetcher = world.add_member_with(|host| host.hears_multicast = false);
    let download = world.fetch_link(fetcher, &file);
    let sockets: Vec<_> = (0..1000).map(|_| world.connect(stranger, world.address(holder))).collect();
    for length in 0..1000 {
        world.multicast(stranger, (GROUP_V4, 17500).into(), &vec![1; length % 100]);
    }
    assert!(finish(&mut world, &[download]) < 0.1);
    assert!(sockets.iter().filter(|socket| world.receive(**socket).is_some()).count() <= 48);
    let limit = Refused::Limit("unauthenticated");
    assert!(world.events(holder).any(|event| matches!(event, Event::Refused { reason, .. } if *reason == limit)));
    world.run_for(secs(3.1));
    assert!(sockets.iter().all(|socket| world.receive(*socket).is_none()));
}
