//! Filters that allow only TLS.

use lanfirst_conformance::sim::{File, Filter, HostId, OFFICE, World};
use lanfirst_core::node::{Event, Refused, Tls};

use crate::origin::{copies, serving};
use crate::{MIB, PIECE, finish, knows, secs};

const FILTERS: [Filter; 3] = [Filter::Resets, Filter::Drops, Filter::Answers];

fn member(world: &mut World, tls: Tls, filter: Option<Filter>) -> HostId {
    world.add_member_with(|host| (host.config.tls, host.filter) = (tls, filter))
}

/// `None` if `host` does not know `other`.
fn uses_tls(world: &World, host: HostId, other: HostId) -> Option<bool> {
    let (node, id) = (world.node(host).unwrap(), world.node(other).unwrap().id());
    node.contacts(World::office()).find(|contact| contact.id == id).map(|contact| node.uses_tls(contact))
}

/// Starts a new node on `visitor`, and gives the number of dials by which `host` has answered it.
fn dials_to_answer(world: &mut World, host: HostId, visitor: HostId) -> u64 {
    world.with(visitor, |node, now| node.stop(now));
    world.run_for(secs(5.0));
    let before = world.node(host).unwrap().counters().dials;
    world.start(visitor);
    world.join(visitor, OFFICE);
    assert!(world.run_until(secs(1.0), |world| knows(world, host, visitor)));
    world.node(host).unwrap().counters().dials - before
}

#[test]
fn a_file_crosses_a_filter_at_either_end_a_moment_later() {
    let time = |filters: [Option<Filter>; 2]| {
        let (mut world, file) = (World::new(1), File::random(1, 4 * MIB, PIECE));
        let holder = member(&mut world, Tls::Auto, filters[0]);
        world.share(holder, &file);
        world.run_for(secs(5.0));
        let fetcher = member(&mut world, Tls::Auto, filters[1]);
        let download = world.fetch_link(fetcher, &file);
        let time = finish(&mut world, &[download]);
        let is_filtered = Some(filters != [None; 2]);
        assert_eq!([uses_tls(&world, holder, fetcher), uses_tls(&world, fetcher, holder)], [is_filtered; 2]);
        assert_eq!(world.connections_between(holder, fetcher), 1);
        time
    };
    let open = time([None; 2]);
    for (filter, delay) in FILTERS.into_iter().zip([0.01, 0.21, 0.01]) {
        assert!(time([Some(filter), None]).max(time([None, Some(filter)])) < open + delay, "{filter:?}");
    }
}

#[test]
fn an_office_with_a_filter_on_each_machine_takes_one_copy() {
    let file = File::random(1, 20 * MIB, PIECE);
    for (seed, filter) in (0..6).zip(FILTERS.into_iter().cycle()) {
        let mut world = serving(seed, &file);
        let hosts: Vec<_> = (0..10).map(|_| member(&mut world, Tls::Auto, Some(filter))).collect();
        let downloads: Vec<_> = hosts.iter().map(|host| world.fetch_url(*host, &file, |_| {})).collect();
        finish(&mut world, &downloads);
        let copies = copies(&world, &file);
        assert!(copies < 1.1, "{filter:?}, seed {seed}: {copies}");
    }
}

#[test]
fn a_newcomer_finds_the_only_holder_among_sixty_behind_silent_filters() {
    let (mut world, file) = (World::new(8), File::random(1, MIB, PIECE));
    let hosts: Vec<_> = (0..60).map(|_| member(&mut world, Tls::Auto, Some(Filter::Drops))).collect();
    world.share(hosts[0], &file);
    world.run_for(secs(30.0));
    for _ in 0..5 {
        let newcomer = member(&mut world, Tls::Auto, Some(Filter::Drops));
        let download = world.fetch_link(newcomer, &file);
        let time = finish(&mut world, &[download]);
        assert!(time < 1.5, "{time}");
        world.with(newcomer, |node, now| node.stop(now));
        world.run_for(secs(5.0));
    }
}

#[test]
fn the_way_is_remembered_for_an_hour() {
    for filter in FILTERS {
        let mut world = World::new(2);
        let (host, visitor) = (member(&mut world, Tls::Auto, None), world.add_host());
        world.configure(visitor, |it| (it.config.tls, it.filter) = (Tls::Auto, Some(filter)));
        assert_eq!([(); 2].map(|()| dials_to_answer(&mut world, host, visitor)), [2, 1]);
        world.configure(visitor, |it| it.filter = None);
        for (wait, is_tls) in [(3000.0, true), (600.0, false)] {
            world.run_for(secs(wait));
            assert_eq!(
                (dials_to_answer(&mut world, host, visitor), uses_tls(&world, host, visitor)),
                (1, Some(is_tls))
            );
        }
    }
}

#[test]
fn an_address_that_no_longer_takes_tls_is_dialled_plainly_at_once() {
    let mut world = World::new(3);
    let (host, visitor) = (member(&mut world, Tls::Auto, None), world.add_host());
    world.configure(visitor, |it| it.config.tls = Tls::Always);
    assert_eq!((dials_to_answer(&mut world, host, visitor), uses_tls(&world, host, visitor)), (2, Some(true)));
    world.configure(visitor, |it| it.config.tls = Tls::Never);
    assert_eq!([(); 2].map(|()| dials_to_answer(&mut world, host, visitor)), [2, 1]);
    assert_eq!(uses_tls(&world, host, visitor), Some(false));
}

#[test]
fn the_two_settings_decide_whether_and_how_a_pair_links() {
    use Tls::{Always, Auto, Never};
    for (one, other, filter, expected) in [
        (Auto, Auto, None, Some(false)),
        (Auto, Never, None, Some(false)),
        (Auto, Always, None, Some(true)),
        (Always, Always, Some(Filter::Drops), Some(true)),
        (Always, Never, None, None),
        (Auto, Never, Some(Filter::Resets), None),
    ] {
        for order in [[one, other], [other, one]] {
            let mut world = World::new(4);
            let [first, second] = order.map(|tls| {
                world.run_for(secs(5.0));
                member(&mut world, tls, filter)
            });
            world.run_for(secs(5.0));
            assert_eq!([uses_tls(&world, first, second), uses_tls(&world, second, first)], [expected; 2], "{order:?}");
            assert!(world.connections_made() <= 8, "{order:?} go on dialling");
            let is_told = world.events(second).any(|it| matches!(it, Event::Refused { reason: Refused::NotTls, .. }));
            assert_eq!(is_told, order[0] != Always && order[1] == Always);
        }
    }
}

#[test]
fn a_peer_that_is_only_slow_keeps_the_plain_way() {
    let mut world = World::new(5);
    let host = member(&mut world, Tls::Auto, None);
    world.run_for(secs(5.0));
    let slow = world.add_member_with(|it| (it.config.tls, it.uplink) = (Tls::Auto, 300));
    assert!(world.run_until(secs(2.9), |world| knows(world, host, slow)));
    assert_eq!((world.node(host).unwrap().counters().dials, uses_tls(&world, host, slow)), (2, Some(false)));
}

#[test]
fn a_message_that_waits_for_a_dial_arrives_by_the_other_way() {
    for filter in FILTERS {
        let mut world = World::new(6);
        let [from, to] = [(); 2].map(|()| member(&mut world, Tls::Auto, None));
        world.run_for(secs(5.0));
        world.reset_a_connection(from);
        world.configure(to, |it| it.filter = Some(filter));
        let id = world.node(to).unwrap().id();
        world.with(from, |node, now| node.send_message(now, id, World::office(), 1, b"hello")).unwrap().unwrap();
        world.run_for(secs(5.0));
        assert_eq!(world.events(to).filter(|event| matches!(event, Event::Message { .. })).count(), 1, "{filter:?}");
    }
}

#[test]
fn a_filter_that_is_turned_on_in_mid_transfer_only_delays_it() {
    for filter in FILTERS {
        let (mut world, file) = (World::new(7).without_record_ciphers(), File::random(1, 20 * MIB, PIECE));
        let [holder, fetcher] = [(); 2].map(|()| member(&mut world, Tls::Auto, None));
        world.share(holder, &file);
        let download = world.fetch_link(fetcher, &file);
        assert!(world.run_until(secs(1.0), |world| world.progress(download).lan_bytes > 0));
        world.configure(fetcher, |it| it.filter = Some(filter));
        finish(&mut world, &[download]);
        assert_eq!(uses_tls(&world, fetcher, holder), Some(true), "{filter:?}");
    }
}
