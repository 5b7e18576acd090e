//! Finding strangers for a torrent: given addresses, trackers, and local discovery.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use super::bridge::Errand;
use super::socket::{Socket, canonical};
use super::strangers::{Phase, Stranger};
use super::transfer::Transfer;
use super::{Action, ConnId, Event, Job, Node, Source, Swarm, TransferId};
use crate::Instant;
use crate::bt::lsd;
use crate::bt::priority::priority;
use crate::bt::tracker::{self, Reply};

const MAX_CANDIDATES: usize = 256;
const MAX_TRACKERS: usize = 16;
const DIALS_AT_ONCE: usize = 8;
const DIAL_TIMEOUT: Duration = Duration::from_secs(8);
/// A peer that we were not given is forgotten after so many dials in vain.
const MAX_TRIES: u32 = 5;
/// BEP 14 allows one announcement a minute, and suggests one in five.
const LSD_PAUSES: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(300)];

pub(super) struct Outreach {
    candidates: Vec<Candidate>,
    trackers: Vec<Tracker>,
    /// When to announce by BEP 14, if ever.
    lsd_at: Option<Instant>,
    /// Whether the torrent is known to be private. Then only the first tracker is asked (BEP 27).
    is_private: bool,
}

struct Candidate {
    address: Address,
    is_given: bool,
    conn: Option<ConnId>,
    next: Instant,
    tries: u32,
}

#[derive(Clone, PartialEq, Eq)]
enum Address {
    Ip(SocketAddr),
    I2p(String),
}

struct Tracker {
    url: String,
    next: Instant,
    failures: u32,
    asking: Option<Asking>,
    /// Whether we were complete when it last heard from us; `None` if it never has.
    told_complete: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Asking {
    Driver(Job),
    OnI2p(ConnId),
}

impl Outreach {
    fn add(&mut self, now: Instant, address: Address, is_given: bool) {
        let is_full = self.candidates.len() >= MAX_CANDIDATES;
        match self.candidates.iter_mut().find(|candidate| candidate.address == address) {
            Some(known) => known.next = known.next.min(now + Duration::from_secs(1)),
            None if is_full => {}
            None => self.candidates.push(Candidate { address, is_given, conn: None, next: now, tries: 0 }),
        }
    }
}

/// Doubles from a second, up to `longest` seconds.
fn backoff(failures: u32, longest: u64) -> Duration {
    Duration::from_secs(longest.min(1 << failures.min(16)))
}

impl Node {
    /// A datagram has come to a socket for BEP 14.
    pub fn handle_lsd(&mut self, now: Instant, from: SocketAddr, datagram: &[u8]) {
        self.step(now, |node| {
            let Some(announce) = lsd::Announce::parse(datagram).filter(|it| !it.has_cookie(node.lsd_cookie())) else {
                return;
            };
            let mut address = canonical(from);
            address.set_port(announce.port);
            for (id, outreach) in node.swarms.iter_mut().filter(|(_, outreach)| outreach.lsd_at.is_some()) {
                let key = node.transfers.get(id).and_then(|transfer| transfer.key());
                if announce.info_hashes().any(|hash| Some(hash) == key) {
                    outreach.add(node.cx.after(Duration::ZERO), Address::Ip(address), false);
                }
            }
        });
    }

    /// Ends an [`Action::Tracker`] with the response's body, or with why there is none.
    pub fn handle_tracker(&mut self, now: Instant, job: Job, body: Result<&[u8], &str>) {
        self.step(now, |node| node.handle_tracker_body(job.transfer, Asking::Driver(job), body.map_err(String::from)));
    }

    pub(super) fn join_swarm(&mut self, id: TransferId, swarm: Swarm) {
        let (now, on_i2p) = (self.cx.after(Duration::ZERO), self.bridge.is_some());
        let is_usable = |url: &String| {
            let is_i2p = tracker::split_url(url).is_some_and(|(host, _)| host.to_ascii_lowercase().ends_with(".i2p"));
            is_i2p == on_i2p && url.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http"))
        };
        if !swarm.trackers.is_empty() && !swarm.trackers.iter().any(is_usable) {
            let kind = if on_i2p { "on I2P" } else { "outside I2P" };
            let reason = format!("none of the torrent's is an HTTP tracker {kind}; name a peer instead");
            self.cx.notify(Event::TrackerFailed { transfer: id, reason });
        }
        let tracker = |url| Tracker { url, next: now, failures: 0, asking: None, told_complete: None };
        let mut outreach = Outreach {
            candidates: Vec::new(),
            is_private: false,
            trackers: swarm.trackers.into_iter().filter(is_usable).take(MAX_TRACKERS).map(tracker).collect(),
            lsd_at: (swarm.local_discovery && !on_i2p).then_some(now),
        };
        let on_ip = swarm.peers.into_iter().filter(|_| !on_i2p).map(|address| Address::Ip(canonical(address)));
        for address in on_ip.chain(swarm.i2p_peers.into_iter().filter(|_| on_i2p).map(Address::I2p)) {
            outreach.add(now, address, true);
        }
        self.swarms.insert(id, outreach);
    }

    /// Trackers on IP are told; there is no waiting for those on I2P.
    pub(super) fn leave_swarm(&mut self, id: TransferId) {
        let Some((outreach, transfer)) = self.swarms.remove(&id).zip(self.transfers.get(&id)) else { return };
        for tracker in outreach.trackers.iter().filter(|it| it.told_complete.is_some()) {
            if let Some(url) =
                self.announce_url(transfer, &tracker.url, tracker::Event::Stopped).filter(|_| self.bridge.is_none())
            {
                let job = self.cx.job(id);
                self.cx.act(Action::Tracker { job, url });
            }
        }
        let own = self.strangers.iter().filter(|(_, stranger)| stranger.transfer == Some(id));
        own.map(|(conn, _)| *conn).collect::<Vec<_>>().into_iter().for_each(|conn| self.close(conn));
    }

    pub(super) fn restart_local_discovery(&mut self) {
        for at in self.swarms.values_mut().filter_map(|outreach| outreach.lsd_at.as_mut()) {
            *at = self.cx.after(Duration::ZERO);
        }
    }

    pub(super) fn retry_swarms_now(&mut self) {
        let now = self.cx.after(Duration::ZERO);
        for outreach in self.swarms.values_mut() {
            outreach.candidates.iter_mut().for_each(|candidate| (candidate.next, candidate.tries) = (now, 0));
            outreach.trackers.iter_mut().for_each(|tracker| tracker.next = now);
        }
    }

    pub(super) fn tend_swarms(&mut self) {
        if self.bridge.as_ref().is_some_and(|bridge| bridge.destination().is_none()) {
            return;
        }
        for id in self.swarms.keys().copied().collect::<Vec<_>>() {
            if self.transfers.get(&id).is_some_and(|transfer| transfer.key().is_some()) {
                self.notice_privacy(id);
                self.announce_locally(id);
                self.ask_trackers(id);
                self.dial_candidates(id);
            }
        }
    }

    pub(super) fn handle_swarm_conn_lost(&mut self, stranger: &Stranger) {
        let Some((id, outreach)) = stranger.transfer.and_then(|id| Some((id, self.swarms.get_mut(&id)?))) else {
            return;
        };
        let (conn, is_complete) = (stranger.socket.conn, self.transfers.get(&id).is_some_and(|it| it.is_complete()));
        // There is room for another dial now.
        self.cx.after(Duration::ZERO);
        if let Some(place) = outreach.candidates.iter().position(|candidate| candidate.conn == Some(conn)) {
            let candidate = &mut outreach.candidates[place];
            candidate.tries = if stranger.is_open() { 1 } else { candidate.tries.saturating_add(1) };
            let longest = if is_complete { 60 } else { 4 };
            let pause =
                if is_complete && stranger.is_open() { LSD_PAUSES[0] } else { backoff(candidate.tries - 1, longest) };
            (candidate.conn, candidate.next) = (None, self.cx.after_about(pause));
            if !candidate.is_given && (candidate.tries >= MAX_TRIES || (is_complete && stranger.is_open())) {
                outreach.candidates.remove(place);
            }
        }
        let body = match &stranger.phase {
            Phase::Tracker(response) => tracker::http_body_at_end(response).map_err(|error| error.to_string()),
            _ => Err("it cannot be reached".into()),
        };
        self.handle_tracker_body(id, Asking::OnI2p(conn), body);
    }

    /// The response is read when the connection closes, which we do once it is whole.
    pub(super) fn read_i2p_tracker(&mut self, conn: ConnId, bytes: &[u8]) {
        if let Some(Phase::Tracker(response)) = self.strangers.get_mut(&conn).map(|stranger| &mut stranger.phase) {
            response.extend_from_slice(bytes);
            if !matches!(tracker::http_body(response), Ok(None)) {
                self.close(conn);
            }
        }
    }

    fn notice_privacy(&mut self, id: TransferId) {
        let is_private =
            self.transfers.get(&id).and_then(|it| it.content()).is_some_and(|content| content.is_private());
        let Some(outreach) = self.swarms.get_mut(&id).filter(|it| is_private && !it.is_private) else { return };
        (outreach.is_private, outreach.lsd_at) = (true, None);
        let working = outreach.trackers.iter().position(|tracker| tracker.failures == 0).unwrap_or(0);
        outreach.trackers.rotate_left(working);
        self.start_swarm_over(id);
    }

    /// Drops every peer that we were not given, and asks the first tracker for new ones.
    fn start_swarm_over(&mut self, id: TransferId) {
        let Some(outreach) = self.swarms.get_mut(&id) else { return };
        outreach.candidates.retain(|candidate| candidate.is_given);
        for tracker in &mut outreach.trackers {
            (tracker.asking, tracker.told_complete) = (None, None);
            if tracker.failures == 0 {
                tracker.next = self.cx.after(Duration::ZERO);
            }
        }
        let is_given = |conn: &ConnId| outreach.candidates.iter().any(|candidate| candidate.conn == Some(*conn));
        let others = self.strangers.iter().filter(|(conn, it)| it.transfer == Some(id) && !is_given(conn));
        others.map(|(conn, _)| *conn).collect::<Vec<_>>().into_iter().for_each(|conn| self.close(conn));
    }

    fn lsd_cookie(&self) -> u32 {
        u32::from_be_bytes(self.peer_id.as_chunks().0[4])
    }

    fn announce_locally(&mut self, id: TransferId) {
        let cookie = self.lsd_cookie();
        let Some((outreach, transfer)) = self.swarms.get_mut(&id).zip(self.transfers.get(&id)) else { return };
        if !self.cx.fires(&mut outreach.lsd_at) {
            return;
        }
        outreach.lsd_at = Some(self.cx.after(LSD_PAUSES[usize::from(transfer.is_complete())]));
        let Some((port, key)) = self.cx.config.bittorrent_port.zip(transfer.key()) else { return };
        for to in [(lsd::GROUP_V4, lsd::PORT).into(), SocketAddr::from((lsd::GROUP_V6, lsd::PORT))] {
            let mut text = String::new();
            let has_family = self.interfaces.iter().any(|interface| interface.address.is_ipv4() == to.is_ipv4());
            if has_family && lsd::write(&mut text, to, port, key, cookie).is_ok() {
                self.cx.act(Action::Multicast { to, datagram: text.into_bytes() });
            }
        }
    }

    fn announce_url(&self, transfer: &Transfer, tracker: &str, event: tracker::Event) -> Option<String> {
        let progress = transfer.progress();
        let downloaded = progress.lan_bytes + progress.origin_bytes;
        let announce = tracker::Announce {
            info_hash: transfer.content().map(|content| content.id()).or(transfer.key())?,
            peer_id: self.peer_id,
            port: self.cx.config.bittorrent_port.unwrap_or(6881),
            uploaded: progress.uploaded_bytes,
            downloaded,
            // Without the metadata, anything but zero keeps us from passing for a seed.
            left: progress.length.map_or(1, |length| length - downloaded - progress.reused_bytes),
            event,
            i2p_destination: self.bridge.as_ref().and_then(|bridge| bridge.destination()).map(|(text, _)| &text[..]),
        };
        Some(announce.url(tracker))
    }

    fn ask_trackers(&mut self, id: TransferId) {
        for place in
            0..self.swarms.get(&id).map_or(0, |it| it.trackers.len().min(if it.is_private { 1 } else { usize::MAX }))
        {
            let Some((outreach, transfer)) = self.swarms.get(&id).zip(self.transfers.get(&id)) else { return };
            let (tracker, is_complete) = (&outreach.trackers[place], transfer.is_complete());
            let event = match tracker.told_complete {
                None => tracker::Event::Started,
                Some(false) if is_complete => tracker::Event::Completed,
                Some(_) => tracker::Event::None,
            };
            let is_urgent = event == tracker::Event::Completed && tracker.failures == 0;
            if tracker.asking.is_some() || !(is_urgent || self.cx.is_due(tracker.next)) {
                continue;
            }
            let Some(url) = self.announce_url(transfer, &tracker.url, event) else { continue };
            let asking = match tracker::split_url(&url).zip(tracker::http_request(&url)) {
                _ if self.bridge.is_none() => {
                    let job = self.cx.job(id);
                    self.cx.act(Action::Tracker { job, url });
                    Some(Asking::Driver(job))
                }
                Some(((host, _), request)) => {
                    self.connect_on_i2p(host, Errand::Tracker(request), id).map(Asking::OnI2p)
                }
                None => None,
            };
            if let Some(tracker) = self.swarms.get_mut(&id).and_then(|outreach| outreach.trackers.get_mut(place)) {
                (tracker.asking, tracker.next) = (asking, self.cx.after(LSD_PAUSES[1]));
            }
        }
    }

    fn handle_tracker_body(&mut self, id: TransferId, asking: Asking, body: Result<&[u8], String>) {
        let Some((outreach, transfer)) = self.swarms.get_mut(&id).zip(self.transfers.get(&id)) else { return };
        let Some(tracker) = outreach.trackers.iter_mut().find(|tracker| tracker.asking == Some(asking)) else { return };
        tracker.asking = None;
        let reply = body.and_then(|body| Reply::parse(body, self.bridge.is_some()).map_err(|error| error.to_string()));
        let reply = match reply {
            Ok(reply) => reply,
            Err(reason) => {
                tracker.failures = tracker.failures.saturating_add(1);
                tracker.next = self.cx.after_about(backoff(tracker.failures, 1800));
                if outreach.is_private && outreach.trackers.len() > 1 {
                    outreach.trackers.rotate_left(1);
                    self.cx.after(Duration::ZERO);
                    self.start_swarm_over(id);
                }
                return self.cx.notify(Event::TrackerFailed { transfer: id, reason });
            }
        };
        (tracker.failures, tracker.told_complete) = (0, Some(transfer.is_complete()));
        tracker.next = self.cx.after(reply.interval);
        let own = self.bridge.as_ref().and_then(|bridge| bridge.destination()).map(|(_, hash)| *hash);
        let on_i2p =
            reply.i2p_peers.into_iter().filter(|hash| Some(*hash) != own).map(|it| Address::I2p(it.to_string()));
        for address in reply.peers.into_iter().map(|address| Address::Ip(canonical(address))).chain(on_i2p) {
            outreach.add(self.cx.after(Duration::ZERO), address, false);
        }
    }

    /// Given peers go first, then the others by their BEP 40 priority.
    fn dial_candidates(&mut self, id: TransferId) {
        let port = self.cx.config.bittorrent_port.unwrap_or(0);
        for _ in 0..DIALS_AT_ONCE {
            let peers = self.strangers.values().filter(|stranger| stranger.transfer.is_some());
            let dialling = peers.clone().filter(|stranger| !stranger.is_open()).count();
            let has_room = dialling < DIALS_AT_ONCE && peers.count() < self.cx.config.limits.strangers;
            let Some(outreach) = self.swarms.get(&id).filter(|_| has_room) else { return };
            let rank = |candidate: &Candidate| {
                let Address::Ip(address) = candidate.address else { return (candidate.is_given, None) };
                let own = self.interfaces.iter().find(|own| own.address.is_ipv4() == address.is_ipv4());
                (candidate.is_given, own.map(|own| priority((own.address, port).into(), address)))
            };
            let due =
                outreach.candidates.iter().enumerate().filter(|(_, it)| it.conn.is_none() && self.cx.is_due(it.next));
            let Some((place, candidate)) = due.max_by_key(|(_, candidate)| rank(candidate)) else { return };
            let conn = match candidate.address.clone() {
                Address::I2p(name) => self.connect_on_i2p(&name, Errand::Peer, id),
                Address::Ip(address) => Some(self.dial_stranger(address, id)),
            };
            if let Some(outreach) = self.swarms.get_mut(&id) {
                match conn {
                    Some(_) => outreach.candidates[place].conn = conn,
                    None => _ = outreach.candidates.remove(place),
                }
            }
        }
        self.cx.after(Duration::from_millis(100));
    }

    fn dial_stranger(&mut self, address: SocketAddr, id: TransferId) -> ConnId {
        let conn = ConnId(self.cx.next_serial());
        let socket = Socket::dial(&mut self.cx, conn, address, DIAL_TIMEOUT);
        let phase = Phase::Greeting(Source::Tcp(address));
        self.strangers.insert(conn, Box::new(Stranger { socket, phase, transfer: Some(id) }));
        self.send_greeting(conn);
        conn
    }
}
