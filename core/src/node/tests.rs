//! The components that face the network, each without a node, and what all components' tests share.

use core::iter::from_fn;
use core::net::SocketAddr;
use core::time::Duration;
use std::vec::Vec;

use super::catalog::{Catalog, Holding};
use super::context::Context;
use super::dht::Dht;
use super::discovery::Discovery;
use super::links::Links;
use super::notice::Notice;
use super::socket::{Socket, crowded_out};
use super::timers::{Timer, Timers};
use super::transfers::Transfers;
use super::{Action, Config, ConnId, Content, Event, Interface, TransferId, Transmit};
use crate::kad::Contact;
use crate::link::{Frame, Identity};
use crate::pool::Purpose;
use crate::torrent::InfoBuilder;
use crate::{GroupKeys, Id, Instant};

pub const GROUP: Id = Id([7; 20]);
pub const HASH: [u8; 20] = [1; 20];
pub const PIECE: u32 = 32 << 10;

pub fn address(host: u8) -> SocketAddr {
    ([10, 0, 0, host], 17500).into()
}

pub fn contact(host: u8) -> Contact {
    Contact { id: Identity::new([host; 32]).id(), address: address(host) }
}

/// That of a machine in [`GROUP`], which is its group number 0.
pub fn context(host: u8, change: impl FnOnce(&mut Config)) -> Context {
    let mut config = Config::default();
    change(&mut config);
    let mut cx = Context::new(Instant::ZERO, contact(host).id, config, [host; 32]);
    cx.groups_mut().add(GROUP, GroupKeys::new(&[7; 32])).unwrap();
    cx.replace_interfaces(&[Interface { index: 1, address: address(host).ip() }]);
    cx
}

pub fn torrent(pieces: u32) -> Content {
    let (length, hashes) = (u64::from(pieces * PIECE), HASH.repeat(pieces as usize));
    Content::torrent(InfoBuilder::new("file", PIECE).single(length, false).finish(&hashes)).unwrap()
}

pub fn actions(cx: &mut Context) -> Vec<Action> {
    from_fn(|| cx.poll_action()).collect()
}

pub fn events(cx: &mut Context) -> Vec<Event> {
    from_fn(|| cx.poll_event()).collect()
}

pub fn notices(cx: &mut Context) -> Vec<Notice> {
    from_fn(|| cx.poll_notice()).collect()
}

pub fn at(millis: u64) -> Instant {
    Instant::from_millis(millis)
}

#[test]
fn a_timer_fires_once_at_its_latest_setting() {
    let mut timers = Timers::default();
    timers.set(Timer::Loads, at(1));
    timers.set(Timer::Loads, at(5));
    timers.set_by(Timer::Rechoke, at(3));
    timers.set_by(Timer::Rechoke, at(9));
    timers.set(Timer::Bridge, at(2));
    assert!(timers.cancel(Timer::Bridge) && timers.pop_due(at(2)).is_none());
    assert_eq!(from_fn(|| timers.pop_due(at(9))).collect::<Vec<_>>(), [Timer::Rechoke, Timer::Loads]);
}

#[test]
fn the_address_with_most_idle_sockets_loses_its_oldest() {
    let mut cx = context(1, |_| {});
    let sockets = [2, 3, 3].map(|host| Socket::accepted(&mut cx, address(1), address(host)));
    assert_eq!([4, 3].map(|limit| crowded_out(sockets.iter(), limit)), [None, Some(sockets[1].conn())]);
}

#[test]
fn the_catalog_finds_a_holding_only_under_its_present_id_and_group() {
    let (mut catalog, id, [old, new]) = (Catalog::default(), TransferId(1), [1, 2].map(torrent));
    catalog.insert(id, Holding::whole(old.clone(), Some(GROUP), false));
    assert_eq!([GROUP, Id(HASH)].map(|group| catalog.serving(group, old.id())), [Some(id), None]);
    assert_eq!(catalog.in_swarm(old.id(), None), None);
    catalog.update(id, |holding| holding.adopt(new.clone()));
    assert_eq!([&old, &new].map(|content| catalog.serving(GROUP, content.id())), [None, Some(id)]);
    catalog.update(id, Holding::make_private);
    assert_eq!(catalog.serving(GROUP, new.id()), None);
}

#[test]
fn a_search_has_four_rounds_unless_it_is_answered() {
    for (is_answered, rounds) in [(false, 4), (true, 1)] {
        let (mut member, mut discovery) = (Member::new(1), Discovery::new(&context(1, |_| {}), 1));
        discovery.join(&mut member.cx, 0);
        if is_answered {
            discovery.handle_proved(&member.cx, 0, true);
        }
        for millis in 0..1000 {
            member.cx.advance(at(millis));
            while let Some(Timer::Discovery(timer)) = member.cx.poll_timer() {
                discovery.handle_timer(&mut member.cx, &member.links, timer);
            }
        }
        assert_eq!(member.cx.counters().announced, rounds);
    }
}

#[test]
fn an_announcement_is_answered_once_and_never_by_its_sender() {
    let mut ends = [1, 2].map(|host| (context(host, |_| {}), Discovery::new(&context(host, |_| {}), host.into())));
    ends.iter_mut().for_each(|(cx, discovery)| discovery.join(cx, 0));
    let Some(Action::Multicast { datagram, .. }) = ends[0].0.poll_action() else { panic!() };
    let answers = ends.map(|(mut cx, mut discovery)| {
        [(); 2].map(|()| {
            discovery.handle_datagram(&mut cx, address(1), &datagram);
            matches!(notices(&mut cx)[..], [Notice::Answer(0, to, _)] if to == address(1))
        })
    });
    assert_eq!(answers, [[false, false], [true, false]]);
}

struct Member {
    cx: Context,
    links: Links,
    dht: Dht,
    transfers: Transfers,
}

impl Member {
    fn new(host: u8) -> Self {
        let (mut cx, mut dht) = (context(host, |config| config.limits.dialled = 6), Dht::default());
        dht.join(&mut cx, 0, GROUP);
        Self { links: Links::new(&cx, Identity::new([host; 32]), host.into()), dht, transfers: Transfers::new(&cx), cx }
    }

    fn deliver(&mut self, conn: ConnId, to: &mut Self, far: ConnId) {
        let (Self { cx, links, dht, transfers }, mut buffer) = (to, [0; 4096]);
        while let Some(Transmit::Bytes(length)) =
            self.links.poll_transmit(&mut self.cx, conn, &mut self.transfers, &mut buffer)
        {
            let (_, mut frames) = links.receive(cx, far, &mut buffer[..length]).unwrap();
            while let Some(Frame::Rpc { group, message }) = links.poll_frame(cx, far, &mut frames).unwrap() {
                dht.handle_message(cx, links, transfers.catalog(), far, group, message).unwrap();
            }
        }
    }

    /// Connects a dial of ours, and passes bytes until both ends have said everything.
    fn connect(&mut self, conn: ConnId, to: &mut Self) -> ConnId {
        let socket = Socket::accepted(&mut to.cx, address(2), address(1));
        let far = socket.conn();
        to.links.accept(&mut to.cx, socket);
        self.links.handle_connected(&mut self.cx, conn, address(1));
        for _ in 0..4 {
            self.deliver(conn, to, far);
            to.deliver(far, self, conn);
        }
        far
    }
}

#[test]
fn both_ends_keep_the_same_one_of_two_links_that_cross() {
    let [mut one, mut other] = [1, 2].map(Member::new);
    let first = one.links.reach(&mut one.cx, 0, contact(2), Purpose::Rpc).unwrap();
    let second = other.links.reach(&mut other.cx, 0, contact(1), Purpose::Rpc).unwrap();
    let far = one.connect(first, &mut other);
    assert!(notices(&mut other.cx).contains(&Notice::Proved { conn: far, group: 0, is_introduction: false }));
    other.connect(second, &mut one);
    let kept = |end: &Member| end.links.iter().filter_map(|link| Some(link.terms()?.hash)).collect::<Vec<_>>();
    let (ours, theirs) = (kept(&one), kept(&other));
    assert!(ours.len() == 1 && ours == theirs, "{ours:?} {theirs:?}");
}

#[test]
fn kademlia_leaves_room_in_the_pool_for_downloads_and_a_failed_dial_loses_its_contact() {
    let Member { mut cx, mut links, .. } = Member::new(1);
    let dials = [2, 3, 4].map(|host| links.reach(&mut cx, 0, contact(host), Purpose::Rpc));
    assert!(dials[2].is_none() && links.reach(&mut cx, 0, contact(4), Purpose::Download).is_some());
    links.handle_timeout(&mut cx, dials[0].unwrap());
    assert_eq!(notices(&mut cx)[0], Notice::ContactLost(contact(2).id, Some(address(2))));
    assert!(links.review_leases(&cx, &Transfers::new(&cx)));
}

#[test]
fn a_lookup_finds_the_member_who_holds_the_content() {
    let ([mut seeker, mut holder], content) = ([1, 2].map(Member::new), torrent(1));
    holder.transfers.share(&mut holder.cx, content.clone(), Some(GROUP), false).unwrap();
    let mut fetch = super::Fetch::new(super::Wanted::InfoHash(content.id()));
    fetch.groups.push(GROUP);
    let (mut catalog, transfer) = (Catalog::default(), TransferId(99));
    catalog.insert(transfer, Holding::wanted(&fetch));
    let Member { cx, links, dht, .. } = &mut seeker;
    dht.observe(cx, links, &catalog, 0, contact(2));
    dht.find(cx, transfer, catalog.get(transfer).unwrap());
    dht.advance(cx, links, &catalog);
    let [Action::Dial { conn, .. }] = actions(cx)[..] else { panic!() };
    seeker.connect(conn, &mut holder);
    let found = Notice::Found { transfer, group: 0, key: content.id(), value: crate::kad::Value::Holder(contact(2)) };
    assert!(notices(&mut seeker.cx).contains(&found));
    assert!(holder.dht.contacts(0).eq([contact(1)]));
}

#[test]
fn a_request_that_is_never_answered_ends() {
    let (Member { mut cx, mut links, mut dht, .. }, catalog) = (Member::new(1), Catalog::default());
    dht.observe(&mut cx, &mut links, &catalog, 0, contact(2));
    dht.bootstrap();
    dht.advance(&mut cx, &mut links, &catalog);
    assert!(links.has_requests(links.conns()[0]));
    cx.advance(Instant::ZERO + Duration::from_secs(5));
    dht.handle_timeout(&mut cx, &mut links);
    assert!(!links.has_requests(links.conns()[0]) && !dht.has_contacts());
}
