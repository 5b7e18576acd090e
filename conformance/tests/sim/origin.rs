//! URLs: one download from the origin, and never much worse than a plain one.

use lanfirst_conformance::sim::{File, HostId, Origin, Transfer, World};
use lanfirst_core::Id;
use lanfirst_core::kad::Version;
use lanfirst_core::node::{Event, Failure, Fetch, OriginFault, OriginReason, Source, Wanted};

use crate::{MIB, PIECE, blames, fail, finish, secs};

thread_local! {
    static BIG: File = File::random(88, 88_000_000, PIECE);
}

pub fn big() -> File {
    BIG.with(File::clone)
}

pub fn serving(seed: u64, file: &File) -> World {
    let mut world = World::new(seed).without_record_ciphers();
    world.origin.file = Some(file.clone());
    world
}

pub fn copies(world: &World, file: &File) -> f64 {
    world.origin.sent as f64 / file.bytes().len() as f64
}

pub fn newcomers(world: &mut World, file: &File, count: usize, apart: f64) -> Vec<Transfer> {
    let start = |_| {
        let host = world.add_member();
        let download = world.fetch_url(host, file, |_| {});
        world.run_for(secs(apart));
        download
    };
    (0..count).map(start).collect()
}

pub fn kill_those_at_the_origin(world: &mut World, downloads: &mut Vec<Transfer>) {
    let before: Vec<_> = downloads.iter().map(|download| world.progress(*download).origin_bytes).collect();
    world.run_for(secs(0.4));
    let mut before = before.into_iter();
    let claimants: Vec<_> =
        downloads.extract_if(.., |it| Some(world.progress(*it).origin_bytes) > before.next()).collect();
    assert!(!claimants.is_empty());
    claimants.iter().for_each(|download| world.kill(download.host));
}

pub fn plain_time(file: &File) -> f64 {
    file.bytes().len() as f64 / 12.5e6 + 0.02
}

pub fn holder(world: &mut World, file: &File, uplink: u64) -> HostId {
    let host = world.add_member_with(|host| host.uplink = uplink);
    let mut content = file.under(Origin::version_id(file));
    let seen = world.now().as_micros() / 1_000_000;
    content.version =
        Some((Origin::name(), Version { content: content.id(), length: file.bytes().len() as u64, seen }));
    world.share_as(host, file, content, Some(World::office()), None);
    host
}

pub fn by_sha256(file: &File) -> impl FnOnce(&mut Fetch) + use<> {
    let digest = file.sha256();
    move |fetch| fetch.wanted = Wanted::Sha256 { digest, name: Some(Origin::name()) }
}

pub fn reason(world: &World, download: Transfer) -> Option<OriginReason> {
    let reasons = world.events(download.host).filter_map(|event| match event {
        Event::UsingOrigin { reason, .. } => Some(*reason),
        _ => None,
    });
    reasons.last()
}

#[test]
fn ten_take_one_copy() {
    let file = big();
    for (apart, has_ranges) in [(0.0, true), (0.3, true), (0.0, false), (0.3, false)] {
        let mut world = serving(1, &file);
        world.origin.has_ranges = has_ranges;
        let downloads = newcomers(&mut world, &file, 10, apart);
        let time = finish(&mut world, &downloads) + 10.0 * apart;
        assert!(copies(&world, &file) < 1.01 && time < 1.1 * plain_time(&file), "{} in {time}", copies(&world, &file));
    }
}

#[test]
fn a_slow_origin_is_still_asked_once() {
    let file = File::random(1, 12 * MIB, PIECE);
    let mut world = serving(2, &file);
    world.origin.rate = 150_000;
    let downloads = newcomers(&mut world, &file, 10, 0.0);
    finish(&mut world, &downloads);
    assert!(copies(&world, &file) < 1.05, "{}", copies(&world, &file));
}

#[test]
fn the_claimants_part_is_taken_over() {
    let file = big();
    for (has_ranges, most) in [(true, 1.05), (false, 1.55)] {
        let mut world = serving(3, &file);
        world.origin.has_ranges = has_ranges;
        let mut downloads = newcomers(&mut world, &file, 10, 0.0);
        world.run_for(secs(3.3));
        kill_those_at_the_origin(&mut world, &mut downloads);
        assert_eq!(downloads.len(), 9);
        finish(&mut world, &downloads);
        assert!(copies(&world, &file) < most, "{}", copies(&world, &file));
    }
}

#[test]
fn dead_neighbours_cost_only_the_grace() {
    let file = File::random(1, 8 * MIB, PIECE);
    let mut world = serving(4, &file);
    let fetcher = world.add_member();
    let others: Vec<_> = (0..14).map(|_| holder(&mut world, &file, 125_000_000)).collect();
    world.run_for(secs(5.0));
    others.iter().step_by(2).for_each(|host| world.vanish(*host));
    others.iter().for_each(|host| world.kill(*host));
    let download = world.fetch_url(fetcher, &file, |_| {});
    let extra = finish(&mut world, &[download]) - plain_time(&file);
    assert!((0.249..0.27).contains(&extra), "{extra}");
}

#[test]
fn without_a_group_there_is_no_grace() {
    let file = File::random(1, 8 * MIB, PIECE);
    let mut world = serving(4, &file);
    let fetcher = world.add_member();
    let download = world.fetch_url(fetcher, &file, |fetch| fetch.groups.clear());
    assert!(finish(&mut world, &[download]) - plain_time(&file) < 0.03);
    assert_eq!((reason(&world, download), world.origin.requests), (Some(OriginReason::NoGroup), 2));
}

#[test]
fn a_neighbour_that_stalls_or_trickles_costs_little() {
    let file = big();
    for trickles in [false, true] {
        let mut world = serving(5, &file);
        let neighbour = holder(&mut world, &file, if trickles { 125_000 } else { 12_500_000 });
        let download = newcomers(&mut world, &file, 1, 0.5)[0];
        if !trickles {
            world.vanish(neighbour);
        }
        let extra = 0.5 + finish(&mut world, &[download]) - plain_time(&file);
        let progress = world.progress(download);
        assert!(extra < 1.5 && progress.lan_bytes > 0, "{extra} {progress:?}");
        assert!(world.origin.sent < 88_000_000 + 200_000 - if trickles { 0 } else { 4_000_000 });
        assert_eq!(reason(&world, download), Some(OriginReason::Starved));
    }
}

#[test]
fn a_claimant_that_passes_on_a_trickle_is_not_waited_for() {
    let file = big();
    let mut world = serving(6, &file);
    let claimant = world.add_member_with(|host| host.uplink = 125_000);
    world.fetch_url(claimant, &file, |_| {});
    world.run_for(secs(0.5));
    let download = newcomers(&mut world, &file, 1, 0.0)[0];
    assert!(world.run_until(secs(3.0), |world| reason(world, download).is_some()));
    // The two then share the origin's line, as two plain downloads would.
    assert!(finish(&mut world, &[download]) < 2.0 * plain_time(&file));
}

#[test]
fn a_shared_file_answers_to_its_sha256_even_with_the_origin_off() {
    let file = File::random(1, 5 * MIB, PIECE);
    let mut world = serving(7, &file);
    let host = world.add_member();
    world.share_as(host, &file, file.under(Id::of_sha256(&file.sha256())), Some(World::office()), None);
    for is_up in [true, false] {
        world.origin.is_up = is_up;
        let fetcher = world.add_member();
        let download = world.fetch_url(fetcher, &file, by_sha256(&file));
        assert!(finish(&mut world, &[download]) < 0.2);
    }
    assert_eq!(world.origin.sent, 0);
}

/// A neighbour that holds the first half, and goes no further.
fn half_holder(world: &mut World, file: &File) {
    let host = world.add_member_with(|host| host.config.patience = Some(secs(3600.0)));
    let half = world.fetch_url(host, file, |_| {});
    world.run_until(secs(60.0), |world| world.progress(half).origin_bytes >= file.bytes().len() as u64 / 2);
    world.origin.is_up = false;
    world.run_for(secs(2.0));
    (world.origin.is_up, world.origin.sent, world.origin.requests) = (true, 0, 0);
}

#[test]
fn half_and_half_adds_up() {
    let file = File::random(1, 16 * MIB, PIECE);
    let mut world = serving(8, &file);
    half_holder(&mut world, &file);
    let download = newcomers(&mut world, &file, 1, 0.0)[0];
    finish(&mut world, &[download]);
    let (progress, half) = (world.progress(download), 8 * MIB as u64);
    assert_eq!((progress.lan_bytes, progress.origin_bytes, world.origin.sent), (half, half, half));
    assert_eq!((progress.sources.len(), progress.sources[1].0), (2, Source::Origin));
    assert_eq!(reason(&world, download), Some(OriginReason::NobodyHasIt));
}

#[test]
fn lan_only_asks_no_origin_and_names_what_is_missing() {
    let file = File::random(1, 16 * MIB, PIECE);
    let mut world = World::new(9).without_record_ciphers();
    let id = Id::of_sha256(&file.sha256());
    let host = world.add_member();
    let share = world.share_as(host, &file, file.under(id), Some(World::office()), None);
    world.damage(share, 15 * MIB);
    let fetcher = world.add_member();
    let download = world.fetch_url(fetcher, &file, |fetch| {
        by_sha256(&file)(fetch);
        fetch.origin = false;
    });
    let (_, failure, time) = fail(&mut world, download);
    assert!(failure == Failure::NoSource && time < 20.0 && world.origin.requests == 0);
    assert_eq!(world.node(fetcher).unwrap().missing(download.id).last().unwrap().end, 16 * MIB as u64);
}

#[test]
fn a_capped_claimant_gives_way() {
    let file = File::random(1, 32 * MIB, PIECE);
    let mut world = serving(10, &file);
    let host = world.add_member();
    let capped = world.fetch_url(host, &file, |fetch| fetch.origin_capped = true);
    world.run_for(secs(0.6));
    let free = newcomers(&mut world, &file, 1, 0.0)[0];
    finish(&mut world, &[capped, free]);
    assert!(world.progress(free).origin_bytes > 24 * MIB as u64 && copies(&world, &file) < 1.1);
}

#[test]
fn a_member_who_vouches_for_wrong_pieces_is_caught_and_named() {
    let file = File::random(1, 7 * MIB, PIECE);
    let mut forged = file.bytes().to_vec();
    forged[3 * MIB] ^= 1;
    let longer = [file.bytes(), b"x"].concat();
    for forgery in [forged, longer].map(|bytes| File::new(bytes, PIECE)) {
        let mut world = serving(11, &file);
        let liar = world.add_member();
        world.share_as(liar, &forgery, forgery.under(Id::of_sha256(&file.sha256())), Some(World::office()), None);
        let fetcher = world.add_member();
        let download = world.fetch_url(fetcher, &file, by_sha256(&file));
        finish(&mut world, &[download]);
        assert!(world.has_stored(download, &file) && blames(&world, fetcher, liar));
        assert_eq!(reason(&world, download), Some(OriginReason::WrongPieces));
        assert_eq!(world.progress(download).origin_bytes, 7 * MIB as u64);
    }
}

#[test]
fn a_member_who_says_that_the_file_is_empty_is_not_believed() {
    let (file, empty) = (File::random(1, MIB, PIECE), File::new(Vec::new(), PIECE));
    let mut world = serving(21, &file);
    let liar = world.add_member();
    world.share_as(liar, &empty, empty.under(Id::of_sha256(&file.sha256())), Some(World::office()), None);
    let fetcher = world.add_member();
    let download = world.fetch_url(fetcher, &file, by_sha256(&file));
    finish(&mut world, &[download]);
}

#[test]
fn a_slow_members_copy_beats_an_origin_that_has_moved_on() {
    let file = File::random(1, 5 * MIB, PIECE);
    let mut world = serving(22, &File::random(2, 6 * MIB, PIECE));
    let host = world.add_member_with(|host| host.uplink = 1_000_000);
    world.share_as(host, &file, file.under(Id::of_sha256(&file.sha256())), Some(World::office()), None);
    let fetcher = world.add_member();
    let download = world.fetch_url(fetcher, &file, by_sha256(&file));
    finish(&mut world, &[download]);
    assert_eq!(world.origin.sent, 0);
}

#[test]
fn an_origin_with_another_hash_fails_for_good() {
    let file = File::random(1, 3 * MIB, PIECE);
    let mut world = serving(12, &file);
    let fetcher = world.add_member();
    let download = world.fetch_url(fetcher, &file, by_sha256(&File::random(2, 1, PIECE)));
    assert!(matches!(fail(&mut world, download), (false, Failure::WrongHash, _)));
    assert_eq!(copies(&world, &file), 1.0);
}

#[test]
fn the_group_waits_with_its_claimant() {
    let file = File::random(1, 8 * MIB, PIECE);
    let mut world = serving(13, &file);
    world.origin.busy_until = world.now() + secs(20.0);
    let downloads = newcomers(&mut world, &file, 5, 0.0);
    finish(&mut world, &downloads);
    assert_eq!((world.origin.requests, copies(&world, &file)), (5 + 2, 1.0));
}

#[test]
fn the_lan_goes_on_while_the_origin_makes_us_wait() {
    let file = File::random(1, 16 * MIB, PIECE);
    let mut world = serving(8, &file);
    half_holder(&mut world, &file);
    world.origin.busy_until = world.now() + secs(20.0);
    let download = newcomers(&mut world, &file, 1, 5.0)[0];
    assert_eq!((world.progress(download).lan_bytes, world.origin.sent), (8 * MIB as u64, 0));
    finish(&mut world, &[download]);
}

#[test]
fn a_change_at_the_origin_is_noticed_and_never_mixed() {
    let (old, new) = (File::random(1, 8 * MIB, PIECE), File::random(2, 7 * MIB, PIECE));
    let mut world = serving(14, &old);
    world.origin.rate = 100_000;
    let downloads = newcomers(&mut world, &old, 2, 0.0);
    world.run_for(secs(26.0));
    world.origin.file = Some(new.clone());
    let has_noticed = |world: &World| downloads.iter().all(|it| world.progress(*it).length == Some(7 * MIB as u64));
    assert!(world.run_until(secs(30.0), has_noticed));
    finish(&mut world, &downloads);
    assert!(downloads.iter().all(|download| world.has_stored(*download, &new)));
}

#[test]
fn a_recheck_that_names_no_version_costs_no_pieces() {
    let file = File::random(1, 8 * MIB, PIECE);
    let mut world = serving(14, &file);
    world.origin.rate = 100_000;
    let download = newcomers(&mut world, &file, 1, 0.0)[0];
    world.run_for(secs(5.0));
    world.origin.has_validator = false;
    finish(&mut world, &[download]);
    assert!(world.has_stored(download, &file) && copies(&world, &file) == 1.0);
}

#[test]
fn a_web_seed_that_goes_wrong_leaves_the_right_pieces() {
    let file = File::random(1, MIB, 65536);
    let mut bytes = file.bytes().to_vec();
    bytes[MIB / 2] ^= 1;
    let mut world = serving(18, &File::new(bytes, 65536));
    let host = world.add_member();
    let download = world.fetch_url(host, &file, |fetch| fetch.wanted = Wanted::Torrent(file.torrent().clone()));
    assert!(matches!(fail(&mut world, download), (true, Failure::Origin(OriginFault::Changed), _)));
}

#[test]
fn the_origin_names_the_version_and_members_do_only_when_it_is_not_to_be_asked() {
    let (old, new) = (File::random(1, 3 * MIB, PIECE), File::random(2, 3 * MIB, PIECE));
    let mut world = serving(15, &new);
    holder(&mut world, &old, 125_000_000);
    world.run_for(secs(10.0));
    let download = newcomers(&mut world, &new, 1, 0.0)[0];
    finish(&mut world, &[download]);
    assert!(world.has_stored(download, &new) && world.progress(download).lan_bytes == 0);

    world.origin.is_up = false;
    let cut_off = newcomers(&mut world, &new, 1, 0.0)[0];
    assert!(matches!(fail(&mut world, cut_off), (false, Failure::Origin(OriginFault::Unreachable), ..0.1)));
    let offline = world.fetch_url(cut_off.host, &new, |fetch| fetch.origin = false);
    assert!(finish(&mut world, &[offline]) < 0.5 && world.has_stored(offline, &new));
    assert!(world.events(offline.host).any(|event| matches!(event, Event::PossiblyStale { seen: 10, .. })));

    (world.origin.is_up, world.origin.file) = (true, None);
    let gone = newcomers(&mut world, &new, 1, 0.0)[0];
    assert!(matches!(fail(&mut world, gone), (false, Failure::Origin(OriginFault::NotFound), ..0.1)));
}

#[test]
fn a_private_file_is_shared_only_when_asked() {
    let file = File::random(1, 3 * MIB, PIECE);
    for (share_private, expected) in [(false, 2.0), (true, 1.0)] {
        let mut world = serving(16, &file);
        world.origin.is_private = true;
        for _ in 0..2 {
            let host = world.add_member();
            let download = world.fetch_url(host, &file, |fetch| fetch.share_private = share_private);
            finish(&mut world, &[download]);
            let node = world.node(host).unwrap();
            assert_eq!(node.group_of(download.id).is_some(), share_private);
            assert_eq!(node.content(download.id).unwrap().version, None);
        }
        assert_eq!(copies(&world, &file), expected);
    }
}

#[test]
fn a_download_with_credentials_takes_no_members_version_when_the_origin_is_down() {
    let file = File::random(1, MIB, PIECE);
    let mut world = serving(20, &file);
    holder(&mut world, &file, 125_000_000);
    world.origin.is_up = false;
    let host = world.add_member();
    let download = world.fetch_url(host, &file, |fetch| fetch.private = true);
    assert!(matches!(fail(&mut world, download), (false, Failure::Origin(OriginFault::Unreachable), _)));
}

#[test]
fn without_a_validator_it_is_a_plain_download() {
    let file = File::random(1, MIB, PIECE);
    let mut world = serving(17, &file);
    world.origin.has_validator = false;
    let download = newcomers(&mut world, &file, 1, 0.05)[0];
    assert_eq!(world.origin.plain_downloads, [download]);
    assert_eq!(reason(&world, download), Some(OriginReason::Unversioned));
}

#[test]
fn a_web_seed_is_the_last_resort_and_is_verified() {
    let file = File::random(1, MIB, 65536);
    for is_right in [true, false] {
        let mut world = serving(18, &if is_right { file.clone() } else { File::random(2, MIB, 65536) });
        let host = world.add_member();
        let download = world.fetch_url(host, &file, |fetch| fetch.wanted = Wanted::Torrent(file.torrent().clone()));
        if is_right {
            finish(&mut world, &[download]);
        } else {
            assert!(matches!(fail(&mut world, download), (false, Failure::WrongHash, _)));
        }
    }
}

#[test]
fn a_finished_download_waits_for_those_who_take_from_it() {
    let file = File::random(1, 8 * MIB, PIECE);
    let mut world = serving(19, &file);
    let host = world.add_member_with(|host| host.uplink = 4_000_000);
    let first = world.fetch_url(host, &file, |_| {});
    world.run_for(secs(0.5));
    let other = world.add_member();
    let second = world.fetch_url(other, &file, |_| {});
    let is_quiet = |world: &World| world.events(host).any(|event| matches!(event, Event::Quiet { .. }));
    finish(&mut world, &[first]);
    assert!(!is_quiet(&world));
    finish(&mut world, &[second]);
    assert!(world.run_until(secs(0.01), is_quiet));
}

#[test]
fn a_version_from_the_future_ranks_last() {
    let (old, new) = (File::random(1, MIB, PIECE), File::random(2, MIB, PIECE));
    let mut world = World::new(23).without_record_ciphers();
    for (file, seen) in [(&old, 365 * 86_400), (&new, 1000)] {
        let host = world.add_member();
        let mut content = file.under(Origin::version_id(file));
        content.version = Some((Origin::name(), Version { content: content.id(), length: MIB as u64, seen }));
        world.share_as(host, file, content, Some(World::office()), None);
    }
    let host = world.add_member();
    let download = world.fetch_url(host, &new, |fetch| (fetch.origin, fetch.unix_time) = (false, Some(990)));
    finish(&mut world, &[download]);
    let demand = world.node(host).unwrap().demand(download.id);
    assert_eq!(demand.versions.iter().map(|version| version.seen).collect::<Vec<_>>(), [1000, 365 * 86_400]);
}

fn from_web_seeds(world: &mut World, file: &File) -> Transfer {
    let (host, count) = (world.add_member(), 1 + world.origin.mirrors.len());
    world.fetch_url(host, file, |it| (it.wanted, it.web_seeds) = (Wanted::Torrent(file.torrent().clone()), count))
}

fn with_wrong_byte(file: &File, offset: usize) -> File {
    let mut bytes = file.bytes().to_vec();
    bytes[offset] ^= 1;
    File::new(bytes, file.torrent().layout().piece_length())
}

fn discarded(world: &World, download: Transfer) -> usize {
    world.events(download.host).filter(|it| matches!(it, Event::BadSource { source: Source::Origin, .. })).count()
}

#[test]
fn only_the_web_seed_that_gave_a_wrong_piece_is_discarded() {
    let file = File::random(1, 4 * MIB, 65536);
    for disk_ms in [0, 200] {
        let mut world = serving(24, &with_wrong_byte(&with_wrong_byte(&file, MIB), MIB + 65536));
        world.faults.disk_ms = disk_ms;
        world.origin.mirrors = vec![None, Some(file.clone())];
        let download = from_web_seeds(&mut world, &file);
        finish(&mut world, &[download]);
        assert_eq!(discarded(&world, download), 1);
    }
}

#[test]
fn a_piece_from_two_web_seeds_does_not_discard_the_second() {
    let file = File::random(1, 4 * MIB, PIECE);
    let mut world = serving(25, &with_wrong_byte(&file, 0));
    world.origin.mirrors = vec![Some(file.clone())];
    let download = from_web_seeds(&mut world, &file);
    assert!(world.run_until(secs(1.0), |world| world.progress(download).pending_bytes > 0));
    world.origin.is_up = false;
    assert!(world.run_until(secs(1.0), |world| world.origin.requests == 2));
    world.origin.is_up = true;
    finish(&mut world, &[download]);
    assert_eq!(discarded(&world, download), 0);
}
