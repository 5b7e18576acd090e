//! Hundreds and thousands of nodes. Each test prints its figures.

use lanfirst_conformance::sim::{File, HostId, World};
use lanfirst_core::node::Counters;

use crate::origin::{big, copies, kill_those_at_the_origin, newcomers, serving};
use crate::{finish, secs};

fn group(world: &mut World, size: usize, island: u32) -> Vec<HostId> {
    let join = |_| {
        world.run_for(secs(0.05));
        world.add_member_with(|host| host.island = island)
    };
    (0..size).map(join).collect()
}

fn total(world: &World, hosts: &[HostId], count: impl Fn(&Counters) -> u64) -> u64 {
    hosts.iter().filter_map(|host| world.node(*host)).map(|node| count(node.counters())).sum()
}

/// Whether a download finds the file's holder. It is then forgotten, so that the holder stays the only one.
fn finds(world: &mut World, host: HostId, file: &File) -> bool {
    let download = world.fetch_link(host, file);
    world.run_until(secs(30.0), |world| world.outcome(download).is_some());
    world.with(host, |node, now| node.remove(now, download.id));
    world.is_complete(download)
}

fn share_files(world: &mut World, holders: &[HostId]) -> Vec<(HostId, File)> {
    let seeds = world.now().as_micros()..;
    let share = |(seed, &host): (u64, &HostId)| {
        let file = File::random(seed, 100, 16384);
        world.share(host, &file);
        (host, file)
    };
    seeds.zip(holders).map(share).collect()
}

/// Lookups that found their holder, lookups made, requests for each, and the most answers to a newcomer.
fn churn(size: usize, minutes: usize, lookups_a_minute: usize) -> (usize, usize, f64, u64) {
    let (mut world, mut rng) = (World::new(size as u64).without_record_ciphers(), fastrand::Rng::with_seed(1));
    let mut hosts = group(&mut world, size, 0);
    let mut files = share_files(&mut world, &hosts[..size / 5]);
    let (mut found, mut made, mut requests, mut lookups, mut most_answers) = (0, 0, 0, 0, 0);
    for minute in 0..minutes {
        let end = world.now() + secs(60.0);
        let replaced = |minutes: usize| size * minutes * 3 / 600;
        for _ in replaced(minute)..replaced(minute + 1) {
            let leaver = hosts.swap_remove(rng.usize(..size));
            if rng.bool() {
                world.vanish(leaver)
            } else {
                world.kill(leaver)
            }
            let before = total(&world, &hosts, |counters| counters.answers);
            let newcomer = world.add_member();
            world.run_for(secs(1.0));
            most_answers = most_answers.max(total(&world, &hosts, |counters| counters.answers) - before);
            hosts.push(newcomer);
            if files.extract_if(.., |(holder, _)| *holder == leaver).count() > 0 {
                files.extend(share_files(&mut world, &[newcomer]));
            }
        }
        world.run_for(secs(5.0));
        for _ in 0..lookups_a_minute {
            let ((holder, file), asker) = (rng.choice(&files).unwrap().clone(), hosts[rng.usize(..size)]);
            if holder != asker {
                let before = world.node(asker).unwrap().counters().clone();
                found += usize::from(finds(&mut world, asker, &file));
                made += 1;
                world.run_for(secs(0.5));
                let after = world.node(asker).unwrap().counters();
                (requests, lookups) =
                    (requests + after.requests - before.requests, lookups + after.lookups - before.lookups);
            }
        }
        world.run_for(end - world.now());
    }
    let figures = (found, made, requests as f64 / lookups as f64, most_answers);
    println!(
        "{size} nodes: found {found} of {made}, {:.1} requests a lookup, at most {most_answers} answers",
        figures.2
    );
    figures
}

fn islands_merge(size: usize) {
    let mut world = World::new(3).without_record_ciphers();
    let (west, east) = (group(&mut world, size, 0), group(&mut world, size, 1));
    let files = share_files(&mut world, &east[..size.min(30)]);
    world.run_for(secs(60.0));
    east.iter().for_each(|host| world.configure(*host, |it| it.island = 0));
    world.run_for(secs(360.0));
    let is_eastern = |id| east.iter().any(|host| world.node(*host).unwrap().id() == id);
    assert!(west.iter().all(|host| world.node(*host).unwrap().contacts(World::office()).any(|it| is_eastern(it.id))));
    // Nobody hears a hungry download's announcements, so the tables must do it alone.
    west.iter().chain(&east).for_each(|host| world.configure(*host, |it| it.hears_multicast = false));
    assert!(files.iter().zip(&west).all(|((_, file), asker)| finds(&mut world, *asker, file)));
}

fn idle_announcements(size: usize) {
    let mut world = World::new(4).without_record_ciphers();
    let hosts = group(&mut world, size, 0);
    world.run_for(secs(60.0));
    let before = total(&world, &hosts, |counters| counters.announced);
    world.run_for(secs(15.0 * 60.0));
    let rounds = total(&world, &hosts, |counters| counters.announced) - before;
    println!("{size} idle nodes: {rounds} rounds of announcements in 15 minutes");
    assert!((4..=15).contains(&rounds));
}

fn one_url(size: usize, file: &File, kills: bool) -> f64 {
    let mut world = serving(5, file);
    let mut downloads = newcomers(&mut world, file, size, 0.0);
    if kills {
        world.run_until(secs(60.0), |world| copies(world, file) > 0.45);
        kill_those_at_the_origin(&mut world, &mut downloads);
    }
    finish(&mut world, &downloads);
    println!("{size} nodes, kills {kills}: {:.3} copies, all done at {:?}", copies(&world, file), world.now());
    copies(&world, file)
}

#[test]
fn lookups_succeed_among_sixty_under_churn() {
    let (found, made, _, most_answers) = churn(60, 40, 3);
    assert!(found == made && most_answers <= 20);
}

#[test]
fn small_islands_merge() {
    islands_merge(2);
    islands_merge(30);
}

#[test]
fn a_small_idle_group_is_quiet() {
    idle_announcements(30);
}

#[test]
fn forty_nodes_take_one_copy() {
    assert!(one_url(40, &big(), true) <= 1.1);
}

#[test]
#[ignore = "takes minutes without --release"]
fn lookups_succeed_among_a_thousand_under_churn() {
    let (found, made, requests, most_answers) = churn(1000, 70, 30);
    assert!(found as f64 >= 0.999 * made as f64 && most_answers <= 20);
    assert!(requests <= 2.0 * churn(100, 70, 10).2);
}

#[test]
#[ignore = "takes minutes without --release"]
fn islands_of_five_hundred_merge() {
    islands_merge(500);
}

#[test]
#[ignore = "takes minutes without --release"]
fn a_thousand_idle_nodes_are_quiet() {
    idle_announcements(1000);
}

#[test]
#[ignore = "takes minutes without --release"]
fn two_hundred_and_fifty_nodes_take_one_copy() {
    assert!(one_url(250, &big(), false) <= 1.1);
    assert!(one_url(250, &big(), true) <= 1.3);
}

#[test]
fn an_idle_nodes_work_does_not_grow_with_its_holdings() {
    let [(few_timers, few_cost), (many_timers, many_cost)] = [1, 20_000].map(|holdings: u32| {
        let (mut world, file) = (World::new(1), File::random(1, 100, 100));
        let (holder, _) = (world.add_member(), world.add_member());
        for number in 0..holdings {
            let content = file.under(lanfirst_core::Id::of_name(&number.to_be_bytes()));
            world.with(holder, |node, now| node.share(now, content, Some(World::office()), None).unwrap());
        }
        world.run_for(secs(2.0 * 3600.0));
        // A sweep would fire no more timers, and shows only in the time that a wake-up takes.
        let cost = (0..10).map(|_| {
            let start = std::time::Instant::now();
            (0..200).for_each(|_| _ = world.with(holder, |node, now| node.handle_timeout(now)));
            start.elapsed()
        });
        let cost = cost.min().unwrap();
        (world.node(holder).unwrap().counters().timers, cost)
    });
    assert!(few_timers > 0 && many_timers <= few_timers, "{few_timers} timers grew to {many_timers}");
    assert!(many_cost < 20 * few_cost, "{few_cost:?} grew to {many_cost:?}");
}
