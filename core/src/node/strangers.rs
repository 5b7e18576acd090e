//! Connections outside any group: plain BitTorrent, and the sockets to an I2P bridge.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use super::bridge::Errand;
use super::socket::Socket;
use super::transfer::{Sink, Terms};
use super::{ConnId, Node, Refused, Source, TransferId};
use crate::Instant;
use crate::bt::priority::priority;
use crate::bt::{FastSeed, Handshake};
use crate::i2p::sam;

const KEEP_ALIVE: Duration = Duration::from_secs(60);
/// BEP 3 has keep-alives every two minutes.
const SILENCE: Duration = Duration::from_secs(180);

pub(super) struct Stranger {
    pub(super) socket: Socket,
    pub(super) phase: Phase,
    /// Known from the start if we dialled.
    pub(super) transfer: Option<TransferId>,
}

pub(super) enum Phase {
    Bridge(sam::Socket, Errand),
    /// The far end's BitTorrent handshake is awaited.
    Greeting(Source),
    Open {
        peer_id: [u8; 20],
        keep_alive_at: Instant,
    },
    /// The response so far of a tracker on I2P.
    Tracker(Vec<u8>),
}

impl Stranger {
    pub(super) fn is_greeting(&self) -> bool {
        matches!(self.phase, Phase::Greeting(_))
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }

    /// I2P has no such order, so there the newest connection loses.
    fn priority(&self) -> (u32, u64) {
        let local = self.socket.local.filter(|_| !self.socket.remote.ip().is_loopback());
        (local.map_or(0, |local| priority(local, self.socket.remote)), !self.socket.conn.0)
    }
}

impl Node {
    pub(super) fn accept_stranger(&mut self, socket: Socket) {
        let phase = Phase::Greeting(Source::Tcp(socket.remote));
        self.strangers.insert(socket.conn, Box::new(Stranger { socket, phase, transfer: None }));
    }

    pub(super) fn send_greeting(&mut self, conn: ConnId) {
        let Some(stranger) = self.strangers.get_mut(&conn) else { return };
        match stranger.transfer.and_then(|id| self.transfers.get(&id)?.key()) {
            Some(info_hash) => {
                let handshake = Handshake { fast: true, extended: true, info_hash, peer_id: self.peer_id };
                stranger.socket.send(&mut self.cx, &handshake.encode());
            }
            None => self.close(conn),
        }
    }

    pub(super) fn read_stranger(&mut self, conn: ConnId, bytes: &[u8], sink: &mut Sink<'_>) -> Result<usize, Refused> {
        let mut rest = bytes;
        while let Some(stranger) = self.strangers.get_mut(&conn).filter(|_| !rest.is_empty()) {
            match stranger.phase {
                Phase::Bridge(..) => self.read_bridge(conn, &mut rest),
                Phase::Tracker(_) => self.read_i2p_tracker(conn, core::mem::take(&mut rest)),
                Phase::Greeting(source) => {
                    let Some(handshake) = Handshake::decode(rest).map_err(Refused::Wire)? else { break };
                    rest = &rest[Handshake::SIZE..];
                    self.handle_greeting(conn, source, handshake)?;
                }
                Phase::Open { .. } => {
                    stranger.socket.deadline = self.cx.now + SILENCE;
                    if let Some(transfer) = stranger.transfer.and_then(|id| self.transfers.get_mut(&id)) {
                        transfer.handle_wire(&mut self.cx, conn, rest, sink).map_err(Refused::Wire)?;
                    }
                    rest = &[];
                }
            }
        }
        Ok(bytes.len() - rest.len())
    }

    pub(super) fn drop_stranger(&mut self, conn: ConnId) {
        let Some(stranger) = self.strangers.remove(&conn) else { return };
        if let Some(transfer) = stranger.transfer.and_then(|id| self.transfers.get_mut(&id)) {
            transfer.handle_channel_lost(&mut self.cx, conn);
        }
        self.handle_swarm_conn_lost(&stranger);
        if let Phase::Bridge(_, errand) = &stranger.phase {
            let reason =
                if stranger.socket.local.is_some() { "it closed the connection" } else { "it cannot be reached" };
            self.handle_errand_failed(errand, reason);
        }
    }

    pub(super) fn tend_strangers(&mut self) {
        let mut expired = Vec::new();
        for (&conn, stranger) in &mut self.strangers {
            if self.cx.is_due(stranger.socket.deadline) {
                expired.push(conn);
            } else if let Phase::Open { keep_alive_at, .. } = &mut stranger.phase
                && self.cx.is_due(*keep_alive_at)
                && let Some(transfer) = stranger.transfer.and_then(|id| self.transfers.get_mut(&id))
            {
                *keep_alive_at = self.cx.after(KEEP_ALIVE);
                transfer.keep_alive(&mut self.cx, conn);
            }
        }
        expired.into_iter().for_each(|conn| self.close(conn));
    }

    fn handle_greeting(&mut self, conn: ConnId, source: Source, handshake: Handshake) -> Result<(), Refused> {
        let Some(stranger) = self.strangers.get(&conn) else { return Ok(()) };
        let (asked, local) = (stranger.transfer, stranger.socket.local);
        let is_public = |id: &TransferId| self.swarms.contains_key(id) && asked.is_none_or(|asked| asked == *id);
        let served =
            self.indexed(&handshake.info_hash).find(|(id, transfer)| is_public(id) && transfer.key().is_some());
        let (id, transfer) = served.ok_or(Refused::UnknownTorrent)?;
        let own_seed = match (&self.bridge, local) {
            (Some(bridge), _) => bridge.own_seed(),
            (None, local) => local.map(|local| FastSeed::of_ip(local.ip())),
        };
        let (fast, extended, own_seed) = (handshake.fast, handshake.extended, own_seed.unwrap_or(FastSeed([0; 4])));
        let terms = Terms {
            conn,
            number: 0,
            source,
            group: None,
            is_alias: false,
            fast,
            extended,
            big_blocks: false,
            own_seed,
        };
        if !transfer.admits(&self.cx, &terms) {
            return Err(Refused::Limit("channels"));
        }
        if let Some(loser) = self.duplicate_of(conn, id, &handshake.peer_id, asked.is_some()) {
            self.close(loser);
        }
        let Some(stranger) = self.strangers.get_mut(&conn) else { return Ok(()) };
        stranger.transfer = Some(id);
        stranger.phase = Phase::Open { peer_id: handshake.peer_id, keep_alive_at: self.cx.after(KEEP_ALIVE) };
        stranger.socket.deadline = self.cx.now + SILENCE;
        if asked.is_none() {
            self.send_greeting(conn);
        }
        self.transfers.entry(id).and_modify(|transfer| transfer.add_channel(&mut self.cx, terms));

        let open = self.strangers.values().filter(|stranger| stranger.is_open());
        if open.clone().count() > self.cx.config.limits.strangers
            && let Some(lowest) = open.min_by_key(|stranger| stranger.priority())
        {
            self.refuse(lowest.socket.conn, Refused::Limit("strangers"));
        }
        Ok(())
    }

    /// Of two connections that crossed, the one dialled by the lower peer ID stays. Otherwise the
    /// newer does, since the far end has given the older one up.
    fn duplicate_of(&self, conn: ConnId, id: TransferId, theirs: &[u8; 20], we_dialled: bool) -> Option<ConnId> {
        if *theirs == self.peer_id {
            return Some(conn);
        }
        let is_same = |it: &&Stranger| {
            it.transfer == Some(id) && matches!(it.phase, Phase::Open { peer_id, .. } if peer_id == *theirs)
        };
        let old = &self.strangers.values().map(|it| &**it).find(is_same)?.socket;
        let crossed = old.dialled != we_dialled;
        Some(if crossed && old.dialled == (self.peer_id < *theirs) { conn } else { old.conn })
    }
}
