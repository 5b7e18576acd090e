use std::string::{String, ToString};
use std::vec::Vec;

use super::bridge::Bridge;
use super::*;
use crate::bt::Handshake;
use crate::bt::tracker;
use crate::bt::tracker::Event::{Completed, Started};
use crate::node::socket::Socket;
use crate::node::tests::{GROUP, actions, address, at, context, events, torrent};
use crate::node::transfers::Transfers;
use crate::node::{I2p, Refused};

fn announces(trackers: &mut Trackers, millis: u64, is_complete: bool) -> Vec<(String, tracker::Event)> {
    let mut sent = Vec::new();
    trackers.announce(at(millis), is_complete, |url, event| {
        sent.push((url.to_string(), event));
        [Carrier::I2p(ConnId(url.len() as u64))].into()
    });
    sent
}

#[test]
fn a_download_that_ends_while_started_is_in_flight_still_says_completed() {
    let mut trackers =
        Trackers::new(&mut context(1, |_| {}), ["http://a/".into(), "udp://b/".into()].into(), Vec::new());
    assert_eq!(announces(&mut trackers, 0, false), [("http://a/".into(), Started)]);
    assert_eq!(announces(&mut trackers, 1, true), []);
    trackers.handle_reply(at(2), Carrier::I2p(ConnId(9)), Duration::from_secs(900));
    assert_eq!(announces(&mut trackers, 2, true), [("http://a/".into(), Completed)]);
}

#[test]
fn untried_peers_are_dialled_before_those_that_have_failed() {
    let (mut cx, mut candidates) = (context(1, |_| {}), Candidates::default());
    (2..10).for_each(|host| candidates.add(at(0), Address::Ip(address(host)), false));
    let mut dialled = Vec::new();
    for second in 0..8 {
        cx.advance(at(second * 2000));
        candidates.dial_next(&mut cx, |_, address| {
            assert!(!dialled.contains(address));
            dialled.push(address.clone());
            Some(ConnId(1))
        });
        candidates.handle_closed(&mut cx, ConnId(1), false, false);
    }
    assert_eq!(dialled.len(), 8);
}

#[test]
fn a_bridge_that_keeps_failing_is_tried_again_and_reported_once() {
    let (mut cx, mut bridge) = (context(1, |_| {}), Bridge::new(I2p::new(address(2))));
    for _ in 0..3 {
        let (_, errand) = bridge.handle_timeout(&mut cx).unwrap();
        assert!(errand == Errand::Session && bridge.connect("peer.i2p", &Errand::Peer).is_none());
        bridge.handle_failure(&mut cx, &errand, "no");
        assert!(cx.cancel(Timer::Bridge));
    }
    assert!(matches!(events(&mut cx)[..], [Event::I2pLost { .. }]));
}

#[test]
fn a_stranger_gets_only_a_torrent_that_has_a_swarm() {
    for has_swarm in [true, false] {
        let (mut cx, content) = (context(1, |_| {}), torrent(1));
        let (mut strangers, mut transfers) = (Strangers::new(&mut cx), Transfers::new(&cx));
        let greeting = Handshake { fast: true, extended: true, info_hash: content.id(), peer_id: [9; 20] }.encode();
        transfers.share(&mut cx, content, Some(GROUP), has_swarm).unwrap();
        let socket = Socket::accepted(&mut cx, address(1), address(2));
        let conn = socket.conn();
        strangers.accept(&cx, socket);
        let used = strangers.handle_stream(&mut cx, conn, &mut transfers, &greeting, &mut |_, _| {});
        assert_eq!(used, if has_swarm { Ok(Handshake::SIZE) } else { Err(Refused::UnknownTorrent) });
    }
}

#[test]
fn a_swarm_dials_a_few_of_its_peers_at_a_time() {
    let (mut cx, mut swarms, mut catalog, id) =
        (context(1, |_| {}), Swarms::default(), Catalog::default(), TransferId(99));
    let mut strangers = Strangers::new(&mut cx);
    catalog.insert(id, Holding::whole(torrent(1), None, true));
    swarms.join(&mut cx, &catalog, id, Some(Swarm { peers: (2..50).map(address).collect(), ..Swarm::default() }));
    swarms.handle_timeout(&mut cx, &mut strangers, &catalog, id);
    assert_eq!(actions(&mut cx).iter().filter(|action| matches!(action, Action::Dial { .. })).count(), DIALS_AT_ONCE);
    swarms.leave(&mut cx, &mut strangers, &catalog, id);
    assert_eq!((actions(&mut cx).len(), cx.timers().next()), (DIALS_AT_ONCE, None));
}
