use std::vec::Vec;

use super::election::{Election, Standing};
use super::picker::Picker;
use super::piece::{Owner, Sender, UNIT};
use super::starvation::{Gauge, Starvation};
use super::*;
use crate::bt::{Block, Message, Part};
use crate::node::OriginReason;
use crate::node::bits::Bits;
use crate::node::object::Precedence;
use crate::node::tests::{HASH, PIECE, actions, at, contact, context, events, notices, torrent};
use crate::node::transfers::tests::Rig;

const SEED: [Message<'_>; 2] = [Message::HaveAll, Message::Unchoke];

impl Rig {
    /// A download of a torrent, in the phase that follows `prepared`.
    fn prepared(pieces: u32, has_origin: bool, prepared: Prepared) -> Self {
        let mut rig = Self::fetching(Wanted::Torrent(torrent(pieces)), has_origin);
        let [Action::Prepare { job, .. }] = actions(&mut rig.cx)[..] else { panic!() };
        rig.download(|download, scope| download.handle_prepared(scope, job, prepared));
        rig
    }

    fn download<T: Default>(&mut self, input: impl FnOnce(&mut Download, &mut Scope<'_>) -> T) -> T {
        self.transfers.with_download(&mut self.cx, self.id, input)
    }

    fn requests(&mut self, peer: u8) -> Vec<Block> {
        self.sent(peer, |message| if let Message::Request(block) = message { Some(block) } else { None })
    }

    fn serve(&mut self, peer: u8) {
        for Block { piece, begin, .. } in self.requests(peer) {
            self.hear(peer, &[Message::Piece { piece, begin, data: Part::whole(&[0; UNIT as usize]) }]);
        }
    }

    /// Lands the writes, and gives every piece that is to be verified this hash.
    fn verify(&mut self, hash: [u8; 20]) {
        self.writes.drain(..).for_each(|write| self.transfers.handle_written(&mut self.cx, &write, true));
        for action in actions(&mut self.cx) {
            let Action::Verify { job, piece, .. } = action else { continue };
            self.transfers.handle_verified(&mut self.cx, job, piece, Some(hash));
        }
    }
}

#[test]
fn a_wrong_piece_bans_its_source_and_is_fetched_from_another() {
    let mut rig = Rig::prepared(1, false, Prepared::Empty);
    for (peer, hash) in [(2, [0; 20]), (3, HASH)] {
        rig.hear(peer, &SEED);
        rig.serve(peer);
        rig.verify(hash);
    }
    let (transfer, source) = (rig.id, Source::Member(contact(2)));
    assert_eq!(events(&mut rig.cx)[..2], [Event::BadSource { transfer, source }, Event::Complete { transfer }]);
    assert_eq!(rig.transfers.progress(transfer).unwrap().sources, [(Source::Member(contact(3)), PIECE.into())]);
}

#[test]
fn a_stalled_peer_loses_its_piece_but_the_bytes_that_it_brought_are_kept() {
    let mut rig = Rig::prepared(1, false, Prepared::Empty);
    rig.hear(2, &SEED);
    rig.hear(2, &[Message::Piece { piece: 0, begin: 0, data: Part::whole(&[0; UNIT as usize]) }]);
    rig.hear(3, &SEED);
    assert_eq!(rig.requests(3), []);
    rig.run_until(1100);
    assert_eq!(rig.requests(3), [Block { piece: 0, begin: UNIT, length: UNIT }]);
}

#[test]
fn the_origin_waits_a_second_for_a_member_that_has_the_file_unless_it_declines() {
    for (declining, millis) in [(ConnId(2), 250), (ConnId(3), 1000)] {
        let mut rig = Rig::prepared(1, true, Prepared::Empty);
        rig.transfers.set_has_neighbours(true);
        rig.download(|download, _| {
            download.follow_inquiry(Turn { started: at(0), precedence: Precedence::None, holder: Some(ConnId(2)) });
            download.handle_declined(declining);
        });
        let uses_origin = [millis - 1, millis].map(|millis| {
            rig.run_until(millis);
            events(&mut rig.cx).iter().any(|event| matches!(event, Event::UsingOrigin { .. }))
        });
        assert_eq!(uses_origin, [false, true]);
    }
}

#[test]
fn four_peers_have_requests_at_once() {
    let mut rig = Rig::prepared(100, false, Prepared::Empty);
    let asked = [2, 3, 4, 5, 6].map(|peer| {
        rig.hear(peer, &SEED);
        rig.requests(peer).len()
    });
    assert_eq!(asked, [4, 4, 4, 4, 0]);
}

#[test]
fn an_earlier_attempt_counts_only_where_it_verifies() {
    let mut rig = Rig::prepared(10, false, Prepared::Resumed(Vec::new()));
    rig.verify(HASH);
    rig.verify([0; 20]);
    assert_eq!(rig.transfers.progress(rig.id).unwrap().reused_bytes, 8 * u64::from(PIECE));
}

#[test]
fn a_part_takes_only_the_pieces_that_hold_it() {
    let piece = u64::from(PIECE);
    let wanted = [3 * piece - 1..3 * piece + 1, 7 * piece + 1..7 * piece + 1, 10 * piece..u64::MAX].into();
    let mut rig = Rig::prepared(10, false, Prepared::Part { wanted, resumed: false });
    rig.hear(2, &SEED);
    for _ in 0..4 {
        rig.serve(2);
        rig.verify(HASH);
    }
    assert_eq!(events(&mut rig.cx), [Event::Complete { transfer: rig.id }]);
    let progress = rig.transfers.progress(rig.id).unwrap();
    assert_eq!((progress.length, progress.lan_bytes), (Some(2 * piece), 2 * piece));
    assert!(!rig.transfers.catalog().get(rig.id).unwrap().is_complete());
}

#[test]
fn a_share_s_name_stands_for_the_latest_torrent_that_is_heard_of_in_time() {
    let name = Id::of_share_name("data");
    let mut rig = Rig::fetching(Wanted::Share(name), false);
    let group = rig.cx.groups().number(rig.transfers.catalog().get(rig.id).unwrap().groups()[0]).unwrap();
    for (millis, pieces, seen) in [(0, 1, 10), (900, 2, 30), (950, 3, 20), (1100, 4, 40)] {
        rig.run_until(millis);
        let version = Value::Version(Version { content: torrent(pieces).id(), length: 0, seen });
        rig.download(|download, scope| download.handle_found(scope, group, name, version));
    }
    assert_eq!(rig.transfers.catalog().get(rig.id).unwrap().key(), Some(torrent(2).id()));
}

#[test]
fn the_origin_is_asked_after_the_grace_and_two_peers_hear_first_of_its_pieces() {
    let mut rig = Rig::prepared(2, true, Prepared::Empty);
    (2..6).for_each(|peer| rig.hear(peer, &[Message::HaveNone]));
    rig.run_until(249);
    assert_eq!(actions(&mut rig.cx), []);
    rig.run_until(250);
    let [Action::Origin { job, .. }] = actions(&mut rig.cx)[..] else { panic!() };
    assert_eq!(events(&mut rig.cx), [Event::UsingOrigin { transfer: rig.id, reason: OriginReason::NobodyHeard }]);
    let mut writes = Vec::new();
    rig.download(|it, scope| {
        it.handle_origin_data(scope, job, (0, &[0; PIECE as usize]), &mut |write, _| writes.push(write))
    });
    rig.writes = writes;
    rig.verify(HASH);
    for millis in [250, 900] {
        rig.run_until(millis);
        assert_eq!((2..6).flat_map(|peer| rig.sent(peer, |it| (it == Message::Have(0)).then_some(()))).count(), 2);
    }
}

#[test]
fn forged_metadata_bans_its_source() {
    let mut rig = Rig::fetching(Wanted::InfoHash(torrent(1).id()), false);
    let extended = |id, payload: &'static [u8]| Message::Extended { id, payload: Part::whole(payload) };
    rig.hear(2, &[Message::HaveAll, extended(0, b"d1:md11:ut_metadatai3ee13:metadata_sizei2ee")]);
    rig.hear(2, &[extended(1, b"d8:msg_typei1e5:piecei0e10:total_sizei2eede")]);
    assert_eq!(events(&mut rig.cx), [Event::BadSource { transfer: rig.id, source: Source::Member(contact(2)) }]);
}

#[test]
fn a_download_that_nobody_answers_looks_ever_less_often_and_gives_up() {
    let mut rig = Rig::fetching(Wanted::InfoHash(torrent(1).id()), false);
    let lookups = [1000, 2000, 3700].map(|millis| {
        let looks = (rig.cx.now().as_micros() / 1000..=millis).filter(|millis| {
            rig.run_until(*millis);
            notices(&mut rig.cx).contains(&Notice::FindPeers(rig.id))
        });
        looks.count()
    });
    assert_eq!((lookups, events(&mut rig.cx)), ([5, 1, 1], Vec::new()));
    rig.run_until(3800);
    assert_eq!(events(&mut rig.cx), [Event::Failed { transfer: rig.id, failure: Failure::NoSource }]);
}

#[test]
fn each_byte_of_a_piece_is_written_once_and_a_spoiled_piece_waits_for_its_writes() {
    let (mut piece, sender) = (Piece::new(0, 2 * UNIT, None), Sender::WebSeed(0));
    assert_eq!([0..100, 0..100, 0..300].map(|range| piece.fill(range, sender)), [Some(0..100), None, Some(100..300)]);
    assert!(!piece.spoil(Trust::OneSource) && !piece.handle_written() && !piece.is_open());
    assert!(piece.handle_written() && piece.received() == 0 && !piece.takes_from(Owner::Origin, true));
}

#[test]
fn the_rarest_piece_that_a_peer_has_is_picked() {
    let mut picker = Picker::new(4, &Bits::default(), false);
    [0, 0, 1, 1, 1, 2].into_iter().for_each(|piece| picker.count_copy(piece, 1));
    assert_eq!([(); 4].map(|()| picker.take_next(Some(&Bits::full(3)), 0)), [Some(2), Some(0), Some(1), None]);
}

#[test]
fn a_senior_claim_wins_until_it_lapses_and_its_echo_is_no_news() {
    let (mut election, content) = (Election::new(false), Id([0; 20]));
    let claim = |node, seniority| Claim { node: Id([node; 20]), beat: 1, seniority, capped: false, rate: 0 };
    election.claim(at(0), Id([2; 20]));
    assert_eq!(election.standing(Id([2; 20]), content, true), Standing::Candidate { until: at(80) });
    assert!(!election.handle_claim(at(0), content, claim(3, 0)));
    assert!(election.handle_claim(at(0), content, claim(3, 1)) && election.withdraw());
    assert_eq!(election.standing(Id([2; 20]), content, true), Standing::Rival { outranks_us: true });
    election.expire(at(1100), false);
    assert!(election.rival().is_none() && !election.handle_claim(at(1100), content, claim(3, 1)));
}

#[test]
fn a_download_is_starved_by_a_slow_line_and_not_by_its_share_of_a_fast_one() {
    for (machine_rate, bytes_left, is_starved) in [(0, 1 << 30, true), (12_000_000, 1 << 30, false), (0, 1000, false)] {
        let mut starvation = Starvation::new(at(0));
        starvation.count(1_000_000);
        let gauge = Gauge { slow: 2_000_000, sharers: 1, machine_rate, bytes_left, ..Gauge::default() };
        starvation.judge(at(1000), TICK, &gauge);
        assert_eq!(starvation.is_starved(), is_starved, "{machine_rate} {bytes_left}");
    }
}

#[test]
fn patience_depends_on_the_prospect() {
    for (prospect, millis) in [(Prospect::Poor, 3750), (Prospect::Fair, 15_000), (Prospect::Promised, 60_000)] {
        let (mut cx, mut patience) = (context(1, |_| {}), Patience::new(at(0)));
        let has_run_out = [millis - 1, millis].map(|millis| {
            cx.advance(at(millis));
            patience.has_run_out(&cx, prospect)
        });
        assert_eq!(has_run_out, [false, true]);
    }
}

#[test]
fn the_origin_fails_only_with_its_last_web_seed() {
    let mut origin = Origin::new(State::Ready, 2);
    origin.discard(Failure::WrongHash);
    assert!(origin.is_ready() && origin.web_seed() == 1);
    origin.discard(Failure::Origin(OriginFault::NotFound));
    assert_eq!(origin.state(), State::Failed(Failure::Origin(OriginFault::NotFound)));
}
