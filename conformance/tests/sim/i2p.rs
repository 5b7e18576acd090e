//! An I2P node against a scripted SAM bridge.

use std::mem::take;

use data_encoding::BASE64;
use lanfirst_conformance::sim::{File, HostId, Socket, Transfer, World};
use lanfirst_core::bt::Message::*;
use lanfirst_core::bt::{AllowedFast, FastSeed};
use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::node::{Error, Event, Fetch, I2p, Swarm, Wanted};
use lanfirst_core::{GroupKeys, Instant};

use crate::puppet::{BLOCK, Puppet};
use crate::secs;

const SAM_PORT: u16 = 7656;
const OURS: u8 = 1;
const THEIRS: u8 = 2;

fn destination(who: u8) -> Vec<u8> {
    [&[who; 384][..], &[0; 3]].concat()
}

fn base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes).replace('+', "-").replace('/', "~")
}

fn hash(who: u8) -> DestinationHash {
    DestinationHash::of_destination(&destination(who))
}

struct Bridge {
    host: HostId,
    node: HostId,
    sockets: Vec<Socket>,
    accepting: Option<Socket>,
    commands: Vec<String>,
    /// Until then, a new session gets no answer.
    busy_until: Instant,
    building: Option<Socket>,
}

impl Bridge {
    fn new(world: &mut World) -> Self {
        let (host, node) = (world.add_host(), world.add_host());
        world.listen(host, SAM_PORT);
        let address = (world.address(host).ip(), SAM_PORT).into();
        world.configure(node, |host| host.config.i2p = Some(I2p::new(address)));
        world.start(node);
        let (sockets, accepting, commands, building) = Default::default();
        Self { host, node, sockets, accepting, commands, busy_until: Instant::ZERO, building }
    }

    /// Answers commands for up to `seconds`, or until the node has opened a stream.
    fn run(&mut self, world: &mut World, seconds: u32) -> Option<Socket> {
        for _ in 0..seconds * 100 {
            world.run_for(secs(0.01));
            self.sockets.extend(std::iter::from_fn(|| world.accept(self.host, SAM_PORT)));
            if let Some(socket) = self.building.take_if(|_| world.now() >= self.busy_until) {
                let key = base64(&[destination(OURS), vec![9; 288]].concat());
                world.send(socket, format!("SESSION STATUS RESULT=OK DESTINATION={key}\n").into_bytes());
            }
            for socket in self.sockets.clone() {
                let line = String::from_utf8(world.receive(socket).unwrap_or_default()).unwrap();
                let reply = match line.split(' ').take(2).collect::<Vec<_>>()[..] {
                    ["HELLO", _] => "HELLO REPLY RESULT=OK VERSION=3.1".into(),
                    ["SESSION", _] => {
                        self.building = Some(socket);
                        self.commands.push(line);
                        continue;
                    }
                    _ if line.contains("unknown.i2p") => {
                        let refusal = "STREAM STATUS RESULT=INVALID_KEY MESSAGE=\"no such host\"\n";
                        world.send(socket, refusal.into());
                        continue;
                    }
                    ["NAMING", _] => format!("NAMING REPLY RESULT=OK NAME=x VALUE={}", base64(&destination(THEIRS))),
                    ["STREAM", _] => "STREAM STATUS RESULT=OK".into(),
                    _ => continue,
                };
                world.send(socket, format!("{reply}\n").into_bytes());
                self.commands.push(line.clone());
                if line.starts_with("STREAM") {
                    self.sockets.retain(|other| *other != socket);
                    if line.starts_with("STREAM CONNECT") {
                        return Some(socket);
                    }
                    self.accepting = Some(socket);
                }
            }
        }
        None
    }

    fn fetch(&self, world: &mut World, file: &File, change: impl FnOnce(&mut Swarm)) -> Transfer {
        let (mut fetch, mut swarm) = (Fetch::new(Wanted::Torrent(file.torrent().clone())), Swarm::default());
        change(&mut swarm);
        fetch.swarm = Some(swarm);
        world.fetch(self.node, file, fetch)
    }

    /// Takes the next announce, answers it with no peers, and gives its request.
    fn announce(&mut self, world: &mut World) -> String {
        let socket = self.run(world, 5).expect("the node dials its tracker");
        world.run_for(secs(2.0));
        let request = String::from_utf8(world.receive(socket).expect("the stream stays open")).unwrap();
        world.send(socket, b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nde".into());
        world.run_for(secs(0.01));
        request
    }

    fn seed(&mut self, world: &mut World, file: &File) -> Puppet {
        let socket = self.run(world, 10).expect("the node dials its peer");
        let mut puppet = Puppet::greet(world, socket, file, true);
        puppet.say(world, &[HaveAll, Unchoke]);
        puppet.wait(world, 0.01);
        puppet
    }
}

#[test]
fn a_caller_is_offered_the_set_of_its_destination() {
    let (mut world, file) = (World::new(1), File::random(1, 100 * BLOCK as usize, BLOCK));
    let mut bridge = Bridge::new(&mut world);
    world.share_as(bridge.node, &file, file.torrent().clone(), None, Some(Swarm::default()));
    bridge.run(&mut world, 1);
    assert!(world.events(bridge.node).any(|event| *event == Event::I2pReady(hash(OURS))));
    let socket = bridge.accepting.take().unwrap();
    world.send(socket, format!("{}\n", base64(&destination(THEIRS))).into_bytes());
    let mut puppet = Puppet::greet(&mut world, socket, &file, true);
    puppet.say(&mut world, &[HaveNone]);
    puppet.wait(&mut world, 0.01);
    let set = AllowedFast::new(FastSeed::of_destination_hash(&hash(THEIRS).0), &file.torrent().id(), 100, 10);
    assert_eq!(puppet.offers(), set.pieces());
    bridge.run(&mut world, 1);
    assert!(bridge.accepting.is_some(), "it waits for the next caller");
}

#[test]
fn a_slow_stream_is_waited_for() {
    let (mut world, file) = (World::new(2), File::random(1, 40 * BLOCK as usize, 4 * BLOCK));
    let mut bridge = Bridge::new(&mut world);
    let download = bridge.fetch(&mut world, &file, |swarm| swarm.i2p_peers = vec![hash(THEIRS).to_string()]);
    let mut puppet = bridge.seed(&mut world, &file);
    puppet.wait(&mut world, 10.0);
    for _ in 0..40 {
        let block = puppet.requests.remove(0);
        puppet.serve(&mut world, &file, block);
        puppet.wait(&mut world, 2.0);
    }
    assert!(world.is_complete(download));
    assert_eq!(puppet.count(|message| matches!(message, Request(_) | Cancel(_))), 40);
}

#[test]
fn the_session_is_rebuilt_and_nothing_goes_direct() {
    let (mut world, file) = (World::new(3), File::random(1, 8 * BLOCK as usize, 4 * BLOCK));
    let mut bridge = Bridge::new(&mut world);
    let direct = world.add_host();
    world.listen(direct, 6881);
    let direct_address = (world.address(direct).ip(), 6881).into();
    let download = bridge.fetch(&mut world, &file, |swarm| {
        (swarm.i2p_peers, swarm.peers) = (vec![hash(THEIRS).to_string()], vec![direct_address]);
        (swarm.trackers, swarm.local_discovery) = (vec!["http://tracker.example/announce".into()], true);
    });
    let mut puppet = bridge.seed(&mut world, &file);
    take(&mut puppet.requests).into_iter().for_each(|block| puppet.serve(&mut world, &file, block));
    world.run_for(secs(0.1));

    world.stop_listening(bridge.host, SAM_PORT);
    take(&mut bridge.sockets).into_iter().for_each(|socket| world.close(socket));
    world.run_for(secs(5.0));
    assert!(world.events(bridge.node).any(|event| matches!(event, Event::I2pLost { .. })));
    world.listen(bridge.host, SAM_PORT);
    let mut puppet = bridge.seed(&mut world, &file);
    assert_eq!(puppet.requests.len(), 4);
    take(&mut puppet.requests).into_iter().for_each(|block| puppet.serve(&mut world, &file, block));
    crate::finish(&mut world, &[download]);

    let sessions: Vec<_> = bridge.commands.iter().filter(|line| line.starts_with("SESSION")).collect();
    assert!(sessions[0].contains("DESTINATION=TRANSIENT") && sessions[1].contains(&base64(&destination(OURS))));
    assert!(world.accept(direct, 6881).is_none() && world.origin.announces.is_empty());
    assert_eq!(
        world.with(bridge.node, |node, now| node.join(now, GroupKeys::new(&[1; 32]))),
        Some(Err(Error::I2pOnly))
    );
}

#[test]
fn a_tracker_on_i2p_names_peers_by_hash() {
    let (mut world, file) = (World::new(4), File::random(1, BLOCK as usize, BLOCK));
    let mut bridge = Bridge::new(&mut world);
    bridge.fetch(&mut world, &file, |swarm| swarm.trackers = vec!["http://tracker.i2p/a".into()]);
    let socket = bridge.run(&mut world, 1).unwrap();
    world.run_for(secs(0.01));
    let request = String::from_utf8(world.receive(socket).unwrap()).unwrap();
    assert!(request.starts_with("GET /a?") && request.contains(&format!("ip={}.i2p", base64(&destination(OURS)))));
    let body = [&b"d8:intervali900e5:peers64:"[..], &hash(OURS).0, &hash(THEIRS).0, b"e"].concat();
    world.send(
        socket,
        [format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).into_bytes(), body].concat(),
    );
    assert_eq!(bridge.seed(&mut world, &file).requests.len(), 1);
    let looked_up = |who| bridge.commands.iter().any(|line| line.contains(&hash(who).to_string()));
    assert!(looked_up(THEIRS) && !looked_up(OURS));
}

#[test]
fn with_no_source_it_ends_within_five_minutes() {
    let (mut world, file) = (World::new(5), File::random(1, BLOCK as usize, BLOCK));
    let bridge = Bridge::new(&mut world);
    let download = bridge.fetch(&mut world, &file, |_| {});
    assert!((240.0..300.0).contains(&crate::fail(&mut world, download).2));
}

#[test]
fn the_bridge_is_given_each_name_as_it_is() {
    let (whole, b32) = (base64(&destination(THEIRS)), hash(THEIRS).to_string());
    for (host, given) in [
        (format!("{whole}.i2p"), &whole[..]),
        (whole.clone(), &whole),
        (b32.to_uppercase(), &b32),
        ("Tracker.i2p".into(), "tracker.i2p"),
    ] {
        let (mut world, file) = (World::new(6), File::random(1, BLOCK as usize, BLOCK));
        let mut bridge = Bridge::new(&mut world);
        bridge.fetch(&mut world, &file, |swarm| swarm.trackers = vec![format!("http://{host}/a")]);
        assert!(bridge.announce(&mut world).contains("event=started"));
        let sent = |text: &str| bridge.commands.iter().any(|line| line.contains(text));
        assert!(sent(&format!(" DESTINATION={given} ")) && !sent("NAMING"), "{:?}", bridge.commands);
        assert!(sent(" inbound.quantity=3 outbound.quantity=3"));
    }
}

#[test]
fn the_bridges_reason_for_an_unknown_tracker_is_reported() {
    let (mut world, file) = (World::new(7), File::random(1, BLOCK as usize, BLOCK));
    let mut bridge = Bridge::new(&mut world);
    let transfer = bridge.fetch(&mut world, &file, |swarm| swarm.trackers = vec!["http://unknown.i2p/a".into()]).id;
    bridge.run(&mut world, 1);
    let reason = "the SAM bridge answered INVALID_KEY: no such host".into();
    assert_eq!(world.events(bridge.node).last(), Some(&Event::TrackerFailed { transfer, reason }));
}

#[test]
fn the_session_outlives_a_stop_until_the_tracker_is_told_or_has_had_its_time() {
    for answers in [true, false] {
        let (mut world, file) = (World::new(8), File::random(1, BLOCK as usize, BLOCK));
        let mut bridge = Bridge::new(&mut world);
        bridge.fetch(&mut world, &file, |swarm| swarm.trackers = vec!["http://tracker.i2p/a".into()]);
        bridge.announce(&mut world);
        let (node, session) = (bridge.node, bridge.sockets[0]);
        let has_stopped = |world: &World| world.events(node).any(|event| *event == Event::Stopped);
        world.with(node, |node, now| node.stop(now));
        if answers {
            assert!(bridge.announce(&mut world).contains("event=stopped"));
        } else {
            assert!(!world.run_until(secs(9.9), has_stopped) && world.receive(session).is_some());
        }
        world.run_for(secs(0.2));
        assert!(has_stopped(&world) && world.receive(session).is_none());
    }
}

#[test]
fn a_session_that_takes_five_minutes_is_waited_for() {
    let (mut world, file) = (World::new(9), File::random(1, BLOCK as usize, BLOCK));
    let mut bridge = Bridge::new(&mut world);
    bridge.busy_until = world.now() + secs(300.0);
    let download = bridge.fetch(&mut world, &file, |swarm| swarm.i2p_peers = vec![hash(THEIRS).to_string()]);
    bridge.run(&mut world, 299);
    assert_eq!(world.outcome(download), None);
    let puppet = bridge.seed(&mut world, &file);
    puppet.serve(&mut world, &file, puppet.requests[0]);
    crate::finish(&mut world, &[download]);
    assert_eq!(bridge.commands.iter().filter(|line| line.starts_with("SESSION")).count(), 1);
}

#[test]
fn a_session_that_is_never_built_is_not_waited_for_without_end() {
    let (mut world, file) = (World::new(10), File::random(1, BLOCK as usize, BLOCK));
    let mut bridge = Bridge::new(&mut world);
    bridge.busy_until = world.now() + secs(9999.0);
    let download = bridge.fetch(&mut world, &file, |_| {});
    bridge.run(&mut world, 900);
    assert!(matches!(world.outcome(download), Some((_, Event::Failed { .. }))));
}
