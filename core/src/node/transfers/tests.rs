use core::net::Ipv4Addr;
use std::vec::Vec;

use super::*;
use crate::bt::extension::ExtensionHandshake;
use crate::bt::{Block, Decoder, FastSeed, Message, Part};
use crate::kad::Contact;
use crate::link::Load;
use crate::node::tests::{GROUP, HASH, PIECE, actions, at, contact, context, events, torrent};
use crate::node::{Action, Event, Source, Wanted};

/// A node's transfers, with one transfer, and peers that a test speaks for.
pub struct Rig {
    pub cx: Context,
    pub transfers: Transfers,
    pub id: TransferId,
    pub writes: Vec<Write>,
}

impl Rig {
    pub fn fetching(wanted: Wanted, has_origin: bool) -> Self {
        let mut cx = context(1, |_| {});
        let mut transfers = Transfers::new(&cx);
        let id = transfers.fetch(&mut cx, Fetch { groups: [GROUP].into(), origin: has_origin, ..Fetch::new(wanted) });
        Self { cx, transfers, id: id.unwrap(), writes: Vec::new() }
    }

    fn sharing() -> Self {
        let mut cx = context(1, |_| {});
        let mut transfers = Transfers::new(&cx);
        let id = transfers.share(&mut cx, torrent(4), Some(GROUP), false).unwrap();
        Self { cx, transfers, id, writes: Vec::new() }
    }

    /// A member's channel opens if need be, and brings these messages.
    pub fn hear(&mut self, peer: u8, messages: &[Message<'_>]) {
        self.hear_from(peer, contact(peer), messages);
    }

    fn hear_from(&mut self, peer: u8, contact: Contact, messages: &[Message<'_>]) {
        let (conn, mut bytes) = (ConnId(peer.into()), Vec::new());
        let terms = Terms::new(conn, Source::Member(contact), FastSeed([0; 4]));
        self.transfers.attach(&mut self.cx, self.id, Terms { link: Some((0, GROUP)), ..terms }, (0, 0));
        messages.iter().for_each(|message| message.encode(|part| bytes.extend(part)));
        self.transfers
            .handle_wire(&mut self.cx, self.id, conn, &bytes, &mut |write, _| self.writes.push(write))
            .unwrap();
    }

    /// What `pick` takes from the messages that wait for a peer.
    pub fn sent<T>(&mut self, peer: u8, pick: impl Fn(Message<'_>) -> Option<T>) -> Vec<T> {
        let (mut buffer, mut decoder) = ([0; 8192], Decoder::default());
        let length = self.transfers.poll_messages(self.id, ConnId(peer.into()), &mut buffer);
        let mut bytes = &buffer[..length];
        core::iter::from_fn(|| decoder.decode(&mut bytes).unwrap()).filter_map(pick).collect()
    }

    pub fn run_until(&mut self, millis: u64) {
        while let Some((next, _)) = self.cx.timers().next().filter(|(next, _)| *next <= at(millis)) {
            self.cx.advance(next);
            self.cx.poll_timer().into_iter().for_each(|timer| self.transfers.handle_timer(&mut self.cx, timer));
        }
    }
}

#[test]
fn the_window_holds_requests_back_until_writes_land() {
    let mut window = Window::new(100);
    assert!(window.admits(500));
    window.handle_requested(0, 80);
    window.handle_received(60);
    window.handle_requested(80, 20);
    assert!(window.admits(20) && !window.admits(21) && window.waits_for_disk());
    assert!(window.handle_written(60) && window.admits(80) && !window.handle_written(0));
}

#[test]
fn a_slot_passes_on_after_a_turn_or_when_its_peer_wants_nothing() {
    let (mut cx, mut slots) = (context(1, |config| config.upload_slots = 1), Slots::default());
    let ([first, second], source) = ([1, 2].map(|conn| (TransferId(1), ConnId(conn))), Source::Member(contact(2)));
    assert_eq!([first, second].map(|id| slots.handle_interest(&mut cx, id, &source, true)), [false, true]);
    assert_eq!(slots.rechoke(&mut cx), []);
    cx.advance(at(2000));
    assert_eq!(slots.rechoke(&mut cx), [(first, true), (second, false)]);
    assert!(!slots.handle_interest(&mut cx, second, &source, false));
    assert_eq!(slots.rechoke(&mut cx), [(second, true), (first, false)]);
}

#[test]
fn only_downloads_that_share_a_machine_are_told_their_total() {
    let (mut cx, mut loads) = (context(1, |_| {}), Loads::default());
    let channels =
        [(1, 2), (2, 2), (3, 3)].map(|(conn, host)| ((TransferId(1), ConnId(conn)), Some(contact(host).address.ip())));
    for (id, machine) in channels {
        loads.set(&mut cx, id, machine, true);
        loads.count_sent(machine, 1000);
    }
    cx.advance(at(200));
    let load = Load { downloads: 2, rate: 10_000 };
    assert_eq!(loads.report(&mut cx), [(channels[0].0, load), (channels[1].0, load)]);
    // A moment without traffic lowers it only a little.
    cx.advance(at(400));
    assert_eq!(loads.report(&mut cx)[0].1.rate, 8333);
}

#[test]
fn a_machine_is_one_over_ipv4_and_ipv6() {
    let mut rig = Rig::sharing();
    let over_ipv6 = Contact { address: "[fe80::2%1]:17501".parse().unwrap(), ..contact(3) };
    for (peer, contact, ipv4) in [(2, contact(2), None), (3, over_ipv6, Some(Ipv4Addr::new(10, 0, 0, 2)))] {
        let handshake = ExtensionHandshake { ipv4, ..ExtensionHandshake::default() }.encode();
        let handshake = Message::Extended { id: 0, payload: Part::whole(handshake.as_ref()) };
        rig.hear_from(peer, contact, &[Message::HaveNone, handshake, Message::Interested]);
        let stated = rig.sent(peer, |message| match message {
            Message::Extended { id: 0, payload } => Some(ExtensionHandshake::decode(payload.bytes).unwrap().ipv4),
            _ => None,
        });
        assert_eq!(stated, [ipv4.map(|_| Ipv4Addr::new(10, 0, 0, 1))]);
    }
    rig.run_until(200);
    for peer in [2, 3] {
        let loads = rig.sent(peer, |message| match message {
            Message::Extended { id: Load::EXTENSION_ID, payload } => Load::decode(payload.bytes),
            _ => None,
        });
        assert_eq!(loads, [Load { downloads: 2, rate: 0 }]);
    }
}

#[test]
fn a_share_is_served_with_no_download_and_leaves_nothing_behind() {
    let (mut rig, conn) = (Rig::sharing(), ConnId(2));
    assert!(rig.transfers.active.is_empty() && rig.cx.timers().next().is_none());
    rig.hear(2, &[Message::HaveNone, Message::Interested, Message::Request(Block { piece: 1, begin: 5, length: 100 })]);
    assert_eq!(rig.sent(2, |message| (message == Message::Unchoke).then_some(())).len(), 1);
    let reads = [60, 60].map(|most| rig.transfers.poll_block(&mut rig.cx, rig.id, conn, most).unwrap().read(conn, 60));
    assert_eq!(reads.map(|read| (read.offset - u64::from(PIECE), read.gap.len())), [(5, 60), (65, 40)]);
    assert!(rig.transfers.downloads().is_empty());
    rig.transfers.handle_channel_lost(&mut rig.cx, rig.id, conn);
    rig.run_until(1000);
    assert!(rig.transfers.active.is_empty() && rig.cx.timers().next().is_none());
    assert_eq!(rig.transfers.progress(rig.id).unwrap().uploaded_bytes, 100);
}

#[test]
fn complaints_cause_one_check_which_withdraws_only_damaged_content() {
    for hash in [HASH, [0; 20]] {
        let mut rig = Rig::sharing();
        rig.hear(2, &[Message::HaveNone]);
        for piece in [1, 2] {
            rig.transfers.handle_frame(&mut rig.cx, rig.id, ConnId(2), Frame::BadPiece { channel: 0, piece });
        }
        let [Action::Verify { job, piece: 1, .. }] = actions(&mut rig.cx)[..] else { panic!() };
        rig.transfers.handle_verified(&mut rig.cx, job, 1, Some(hash));
        assert_eq!(events(&mut rig.cx) == [Event::Withdrawn { transfer: rig.id }], hash != HASH);
    }
}
