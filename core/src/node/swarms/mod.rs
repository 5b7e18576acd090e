//! Finding strangers for torrents: at given addresses, through trackers, and by local discovery.

mod announcer;
mod bridge;
mod candidates;
mod farewells;
mod strangers;
#[cfg(test)]
mod tests;
mod trackers;

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use core::time::Duration;

use self::announcer::Announcer;
use self::bridge::Errand;
use self::candidates::{Address, Candidates};
use self::farewells::Farewells;
pub use self::strangers::Strangers;
pub use self::trackers::Carrier;
use self::trackers::Trackers;
use super::catalog::{Catalog, Holding};
use super::context::Context;
use super::socket::canonical;
use super::timers::Timer;
use super::{Action, ConnId, Content, Event, Job, Swarm, TransferId};
use crate::bt::lsd;
use crate::bt::tracker::Reply;
use crate::{Id, Instant};

const DIALS_AT_ONCE: usize = 8;
/// For each torrent. Further names in a tracker's reply are left out.
const NAMES_AT_ONCE: usize = 16;
/// For a download and for a seed. BEP 14 allows one announcement a minute, and suggests one in five.
const LSD_PAUSES: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(300)];

#[derive(Default)]
pub struct Swarms {
    torrents: BTreeMap<TransferId, Torrent>,
    farewells: Farewells,
}

struct Torrent {
    info_hash: Id,
    candidates: Candidates,
    trackers: Trackers,
    key: u32,
    /// The names that the driver is looking up, each with its peer's port.
    resolving: Vec<(Job, u16)>,
    /// When to announce by BEP 14, if ever.
    lsd_due: Option<Instant>,
    /// Whether it has candidates that only a closed connection can make room for.
    needs_room: bool,
}

impl Swarms {
    pub fn is_empty(&self) -> bool {
        self.torrents.is_empty()
    }

    pub fn join(&mut self, cx: &mut Context, catalog: &Catalog, id: TransferId, swarm: Option<Swarm>) {
        let info_hash = catalog.get(id).filter(|holding| holding.has_swarm()).and_then(Holding::key);
        let Some((swarm, info_hash)) = swarm.zip(info_hash) else { return };
        self.farewells.cancel(info_hash);
        let on_i2p = cx.config().i2p.is_some();
        let has_trackers = !swarm.trackers.is_empty() || !swarm.tracker_tiers.is_empty();
        let (trackers, mut candidates) =
            (Trackers::new(cx, swarm.trackers, swarm.tracker_tiers), Candidates::default());
        if has_trackers && trackers.is_empty() {
            let kind = if on_i2p { "on I2P" } else { "outside I2P" };
            let reason = format!("none of the torrent's is an HTTP tracker {kind}; name a peer instead");
            cx.report_if_room(Event::TrackerFailed { transfer: id, reason });
        }
        let on_ip = swarm.peers.into_iter().filter(|_| !on_i2p).map(|address| Address::Ip(canonical(address)));
        for address in on_ip.chain(swarm.i2p_peers.into_iter().filter(|_| on_i2p).map(Address::I2p)) {
            candidates.add(cx.now(), address, true);
        }
        let lsd_due = (swarm.local_discovery && !on_i2p).then_some(cx.now());
        let (key, resolving) = (cx.random() as u32, Vec::new());
        self.torrents
            .insert(id, Torrent { info_hash, candidates, trackers, key, resolving, lsd_due, needs_room: false });
        self.wake(cx, id);
    }

    pub fn leave(&mut self, cx: &mut Context, strangers: &mut Strangers, catalog: &Catalog, id: TransferId) {
        let Some((torrent, holding)) = self.torrents.remove(&id).zip(catalog.get(id)) else { return };
        cx.cancel(Timer::Swarm(id));
        strangers.close_peers(cx, |_, transfer| transfer == Some(id));
        let announcer = Announcer::new((id, torrent.info_hash), torrent.key, holding);
        self.farewells.add(cx, strangers, announcer, torrent.trackers.into_unsaid(cx.now(), holding.is_complete()));
    }

    pub fn stop(&mut self, cx: &mut Context, strangers: &mut Strangers, catalog: &Catalog) {
        while let Some(&id) = self.torrents.keys().next() {
            self.leave(cx, strangers, catalog, id);
        }
        strangers.close_peers(cx, |_, _| true);
    }

    /// After a stop: ends the I2P session and says true, once the trackers have been told.
    pub fn finish_stopping(&self, cx: &mut Context, strangers: &mut Strangers) -> bool {
        if self.farewells.is_empty() {
            strangers.stop(cx);
        }
        self.farewells.is_empty()
    }

    pub fn handle_farewell_timeout(&mut self, cx: &mut Context, strangers: &mut Strangers) {
        self.farewells.advance(cx, strangers);
    }

    /// Has a torrent look at once at what is due.
    pub fn wake(&self, cx: &mut Context, id: TransferId) {
        if self.torrents.contains_key(&id) {
            cx.wake_in(Timer::Swarm(id), Duration::ZERO);
        }
    }

    /// There is a new address or a new I2P session, so everything is worth another try.
    pub fn handle_new_address(&mut self, cx: &mut Context) {
        for (id, torrent) in &mut self.torrents {
            torrent.lsd_due = torrent.lsd_due.map(|_| cx.now());
            if cx.config().i2p.is_some() {
                torrent.candidates.retry_all(cx.now());
                torrent.trackers.retry_all();
            }
            cx.wake_in(Timer::Swarm(*id), Duration::ZERO);
        }
    }

    pub fn handle_lsd(&mut self, cx: &mut Context, strangers: &Strangers, from: SocketAddr, datagram: &[u8]) {
        let Some(heard) = lsd::Announce::parse(datagram).filter(|it| !it.has_cookie(cookie(strangers))) else { return };
        let mut address = canonical(from);
        address.set_port(heard.port);
        for (id, torrent) in self.torrents.iter_mut().filter(|(_, torrent)| torrent.lsd_due.is_some()) {
            if heard.info_hashes().any(|hash| hash == torrent.info_hash) {
                torrent.candidates.add(cx.now(), Address::Ip(address), false);
                cx.wake_in(Timer::Swarm(*id), Duration::ZERO);
            }
        }
    }

    pub fn handle_closed(&mut self, cx: &mut Context, catalog: &Catalog, id: TransferId, conn: ConnId, was_open: bool) {
        if let Some(torrent) = self.torrents.get_mut(&id) {
            torrent.candidates.handle_closed(cx, conn, was_open, catalog.get(id).is_some_and(Holding::is_complete));
        }
        self.torrents
            .iter()
            .filter(|(other, it)| it.needs_room || **other == id)
            .for_each(|(id, _)| self.wake(cx, *id));
    }

    pub fn handle_tracker(
        &mut self,
        cx: &mut Context,
        strangers: &mut Strangers,
        id: TransferId,
        carrier: Carrier,
        body: Result<&[u8], &str>,
    ) {
        self.farewells.handle_end(cx, strangers, carrier, body.is_ok());
        let Some(torrent) = self.torrents.get_mut(&id).filter(|torrent| torrent.trackers.awaits(carrier)) else {
            return;
        };
        cx.wake_in(Timer::Swarm(id), Duration::ZERO);
        let parse = |body| Reply::parse(body, cx.config().i2p.is_some()).map_err(|error| error.to_string());
        match body.map_err(String::from).and_then(parse) {
            Ok(reply) => {
                torrent.trackers.handle_reply(cx.now(), carrier, reply.interval);
                let others =
                    reply.i2p_peers.iter().filter(|it| strangers.destination().is_none_or(|own| own.1 != **it));
                let on_i2p = others.map(|hash| Address::I2p(hash.to_string()));
                for address in reply.peers.iter().map(|address| Address::Ip(canonical(*address))).chain(on_i2p) {
                    torrent.candidates.add(cx.now(), address, false);
                }
                torrent.resolve(cx, id, reply.named_peers);
            }
            Err(reason) if torrent.trackers.handle_failure(cx, carrier, body.is_ok()) => {
                if torrent.trackers.move_on_if_private() {
                    torrent.drop_found_peers(cx, strangers, id);
                }
                cx.report_if_room(Event::TrackerFailed { transfer: id, reason });
            }
            Err(_) => {}
        }
    }

    /// One address of each family is taken.
    pub fn handle_resolved(&mut self, cx: &mut Context, job: Job, addresses: &[IpAddr]) {
        let Some(torrent) = self.torrents.get_mut(&job.transfer) else { return };
        let Some(place) = torrent.resolving.iter().position(|(other, _)| *other == job) else { return };
        let (_, port) = torrent.resolving.swap_remove(place);
        let usable = addresses.iter().map(IpAddr::to_canonical).filter(|ip| !ip.is_unspecified() && !ip.is_multicast());
        for ip in [IpAddr::is_ipv4, IpAddr::is_ipv6].into_iter().filter_map(|family| usable.clone().find(family)) {
            torrent.candidates.add(cx.now(), Address::Ip((ip, port).into()), false);
        }
        self.wake(cx, job.transfer);
    }

    pub fn handle_timeout(&mut self, cx: &mut Context, strangers: &mut Strangers, catalog: &Catalog, id: TransferId) {
        let holding = catalog.get(id).filter(|holding| holding.key().is_some());
        let is_online = cx.config().i2p.is_none() || strangers.destination().is_some();
        let Some((torrent, holding)) = self.torrents.get_mut(&id).zip(holding).filter(|_| is_online) else { return };
        if holding.content().is_some_and(Content::is_private) && torrent.trackers.make_private() {
            torrent.lsd_due = None;
            torrent.drop_found_peers(cx, strangers, id);
        }
        if torrent.lsd_due.is_some_and(|due| due <= cx.now()) {
            torrent.lsd_due = Some(cx.now() + LSD_PAUSES[usize::from(holding.is_complete())]);
            announce_locally(cx, torrent.info_hash, cookie(strangers));
        }
        let (now, names, key) = (cx.now(), (id, torrent.info_hash), torrent.key);
        let send = |tracker: &str, event| Announcer::new(names, key, holding).send(cx, strangers, tracker, event);
        let next_announce = torrent.trackers.announce(now, holding.is_complete(), send);
        let next_dial = torrent.dial(cx, strangers, id);
        if let Some(next) = [torrent.lsd_due, next_announce, next_dial].into_iter().flatten().min() {
            cx.wake_by(Timer::Swarm(id), next);
        }
    }
}

impl Torrent {
    /// Dials as many as there is room for, and says when to try again.
    fn dial(&mut self, cx: &mut Context, strangers: &mut Strangers, id: TransferId) -> Option<Instant> {
        loop {
            let (connections, dialling) = strangers.count(cx);
            self.needs_room = connections >= cx.limits().strangers;
            if dialling >= DIALS_AT_ONCE || self.needs_room {
                let soon = cx.now() + Duration::from_millis(100);
                return self.candidates.next_due().filter(|_| !self.needs_room).map(|due| due.max(soon));
            }
            let dial = |cx: &mut Context, address: &Address| match address {
                Address::Ip(address) => Some(strangers.dial(cx, *address, (id, self.info_hash))),
                Address::I2p(name) => strangers.dial_on_i2p(cx, name, Errand::Peer, (id, self.info_hash)),
            };
            if !self.candidates.dial_next(cx, dial) {
                return self.candidates.next_due();
            }
        }
    }

    fn resolve(&mut self, cx: &mut Context, id: TransferId, peers: Vec<(String, u16)>) {
        let room = if cx.config().resolves_names { NAMES_AT_ONCE - self.resolving.len() } else { 0 };
        for (name, port) in peers.into_iter().take(room) {
            let job = cx.job(id);
            self.resolving.push((job, port));
            cx.act(Action::Resolve { job, name });
        }
    }

    fn drop_found_peers(&mut self, cx: &mut Context, strangers: &mut Strangers, id: TransferId) {
        self.resolving.clear();
        self.candidates.keep_given();
        strangers.close_where(cx, |conn, transfer| transfer == Some(id) && !self.candidates.uses(conn));
    }
}

fn announce_locally(cx: &mut Context, info_hash: Id, cookie: u32) {
    let Some(port) = cx.config().bittorrent_port else { return };
    for to in [(lsd::GROUP_V4, lsd::PORT).into(), SocketAddr::from((lsd::GROUP_V6, lsd::PORT))] {
        let mut text = String::new();
        let has_family = cx.interfaces().iter().any(|interface| interface.address.is_ipv4() == to.is_ipv4());
        if has_family && lsd::write(&mut text, to, port, info_hash, cookie).is_ok() {
            cx.act(Action::Multicast { to, datagram: text.into_bytes() });
        }
    }
}

/// Tells our own announcements by BEP 14 from those of others.
fn cookie(strangers: &Strangers) -> u32 {
    u32::from_be_bytes(strangers.peer_id().as_chunks().0[4])
}
