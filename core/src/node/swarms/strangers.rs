//! Connections outside any group: plain BitTorrent, and the sockets to an I2P bridge.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::time::Duration;

use super::bridge::{Bridge, Errand};
use crate::bt::priority::priority;
use crate::bt::{FastSeed, Handshake, tracker};
use crate::i2p::{DestinationHash, sam};
use crate::node::context::Context;
use crate::node::notice::Notice;
use crate::node::socket::Socket;
use crate::node::timers::Timer;
use crate::node::transfers::{BLOCK_HEADERS, Sink, Terms, Transfers};
use crate::node::{Action, ConnId, Refused, Source, TransferId, Transmit};
use crate::{Id, Instant};

const DIAL_TIMEOUT: Duration = Duration::from_secs(8);
/// On IP and on I2P: how long a dial keeps others waiting. One that takes longer is probably to a dead peer.
const DIAL_TURNS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(20)];
/// A router may take minutes to build a session's tunnels, and SAM asks clients not to give up on that.
const SESSION_TIMEOUT: Duration = Duration::from_secs(600);
/// How often a session that is not up yet is looked at. A bridge answers `HELLO` far sooner.
const SESSION_CHECK: Duration = Duration::from_secs(30);
/// For finding a peer on I2P, and again for its first bytes.
const STREAM_TIMEOUT: Duration = Duration::from_secs(90);
const KEEP_ALIVE: Duration = Duration::from_secs(60);
/// BEP 3 has keep-alives every two minutes.
const SILENCE: Duration = Duration::from_secs(180);

/// A transfer, with its info hash.
pub type Torrent = (TransferId, Id);

pub struct Strangers {
    peer_id: [u8; 20],
    bridge: Option<Box<Bridge>>,
    all: BTreeMap<ConnId, Box<Stranger>>,
}

struct Stranger {
    socket: Socket,
    phase: Phase,
    since: Instant,
    /// Known from the start if we dialled.
    torrent: Option<Torrent>,
}

enum Phase {
    Bridge(sam::Socket, Errand),
    /// The far end's BitTorrent handshake is awaited.
    Greeting(Source),
    Open {
        peer_id: [u8; 20],
        heard: Instant,
    },
    /// The response so far of a tracker on I2P.
    Tracker(Vec<u8>),
}

impl Strangers {
    pub fn new(cx: &mut Context) -> Self {
        let mut peer_id = cx.random_bytes();
        peer_id[..8].copy_from_slice(b"-LF0100-");
        let bridge = cx.config().i2p.clone().map(|i2p| Box::new(Bridge::new(i2p)));
        let mut strangers = Self { peer_id, bridge, all: BTreeMap::new() };
        strangers.handle_bridge_timeout(cx);
        strangers
    }

    pub fn peer_id(&self) -> [u8; 20] {
        self.peer_id
    }

    /// Our destination on I2P, while the session is up.
    pub fn destination(&self) -> Option<&(String, DestinationHash)> {
        self.bridge.as_ref()?.destination()
    }

    pub fn socket_mut(&mut self, conn: ConnId) -> Option<&mut Socket> {
        self.all.get_mut(&conn).map(|stranger| &mut stranger.socket)
    }

    pub fn sockets(&self) -> impl Iterator<Item = &Socket> {
        self.all.values().map(|stranger| &stranger.socket)
    }

    /// The sockets whose far ends have not sent a handshake yet.
    pub fn greeting(&self) -> impl Iterator<Item = &Socket> {
        self.all.values().filter(|it| matches!(it.phase, Phase::Greeting(_))).map(|stranger| &stranger.socket)
    }

    /// How many connections belong to some torrent, and how many of those are new and not open yet.
    pub fn count(&self, cx: &Context) -> (usize, usize) {
        let turn = DIAL_TURNS[usize::from(self.bridge.is_some())];
        let peers = self.all.values().filter(|stranger| stranger.torrent.is_some());
        (
            peers.clone().count(),
            peers.filter(|stranger| !stranger.is_open() && cx.now() - stranger.since < turn).count(),
        )
    }

    pub fn accept(&mut self, cx: &Context, socket: Socket) {
        self.insert(cx, Phase::Greeting(Source::Tcp(socket.remote())), socket, None);
    }

    pub fn dial(&mut self, cx: &mut Context, address: SocketAddr, torrent: Torrent) -> ConnId {
        let conn = ConnId(cx.serial());
        let mut socket = Socket::dial(cx, conn, address, DIAL_TIMEOUT);
        socket.send(cx, &handshake(torrent, self.peer_id));
        self.insert(cx, Phase::Greeting(Source::Tcp(address)), socket, Some(torrent))
    }

    /// Opens a stream to `name`, if the session is up and the name is well formed.
    pub fn dial_on_i2p(&mut self, cx: &mut Context, name: &str, errand: Errand, torrent: Torrent) -> Option<ConnId> {
        let sam = self.bridge.as_ref()?.connect(name, &errand)?;
        self.dial_bridge(cx, sam, errand, Some(torrent))
    }

    pub fn close(&mut self, cx: &mut Context, conn: ConnId) {
        if self.all.contains_key(&conn) {
            cx.act(Action::Close { conn });
            self.handle_closed(cx, conn);
        }
    }

    pub fn close_where(&mut self, cx: &mut Context, chosen: impl Fn(ConnId, Option<TransferId>) -> bool) {
        let all = self.all.iter().filter(|(conn, stranger)| chosen(**conn, stranger.torrent.map(|(id, _)| id)));
        all.map(|(conn, _)| *conn).collect::<Vec<_>>().into_iter().for_each(|conn| self.close(cx, conn));
    }

    /// Like `close_where`, but it spares the I2P session and the streams to trackers.
    pub fn close_peers(&mut self, cx: &mut Context, chosen: impl Fn(ConnId, Option<TransferId>) -> bool) {
        let is_spared = |it: &Stranger| {
            matches!(it.phase, Phase::Bridge(_, Errand::Session | Errand::Tracker(_)) | Phase::Tracker(_))
        };
        let spared: Vec<_> = self.all.iter().filter(|(_, it)| is_spared(it)).map(|(conn, _)| *conn).collect();
        self.close_where(cx, |conn, transfer| !spared.contains(&conn) && chosen(conn, transfer));
    }

    pub fn stop(&mut self, cx: &mut Context) {
        self.bridge = None;
        self.close_where(cx, |_, _| true);
    }

    pub fn handle_closed(&mut self, cx: &mut Context, conn: ConnId) {
        let is_connected = self.all.get(&conn).is_some_and(|stranger| stranger.socket.local().is_some());
        self.remove(cx, conn, if is_connected { "it closed the connection" } else { "it cannot be reached" });
    }

    pub fn handle_bridge_timeout(&mut self, cx: &mut Context) {
        if let Some((sam, errand)) = self.bridge.as_mut().and_then(|bridge| bridge.handle_timeout(cx)) {
            self.dial_bridge(cx, sam, errand, None);
        }
    }

    pub fn handle_timeout(&mut self, cx: &mut Context, conn: ConnId, transfers: &mut Transfers) {
        let Some(stranger) = self.all.get(&conn) else { return };
        match (&stranger.phase, stranger.torrent) {
            (Phase::Bridge(sam, Errand::Session), _)
                if sam.is_greeted() && cx.now() - stranger.since < SESSION_TIMEOUT =>
            {
                cx.wake_in(Timer::Socket(conn), SESSION_CHECK);
                self.bridge.iter().for_each(|bridge| bridge.handle_building(cx));
            }
            (&Phase::Open { heard, .. }, Some((id, _))) if cx.now() - heard < SILENCE => {
                transfers.keep_alive(cx, id, conn);
                cx.wake_in(Timer::Socket(conn), KEEP_ALIVE.min(SILENCE - (cx.now() - heard)));
            }
            _ => self.close(cx, conn),
        }
    }

    /// Gives the number of bytes used.
    pub fn handle_stream(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        transfers: &mut Transfers,
        bytes: &[u8],
        sink: &mut Sink<'_>,
    ) -> Result<usize, Refused> {
        let mut rest = bytes;
        while let Some(stranger) = self.all.get_mut(&conn).filter(|_| !rest.is_empty()) {
            match &mut stranger.phase {
                Phase::Bridge(..) => self.read_bridge(cx, conn, &mut rest),
                &mut Phase::Greeting(source) => {
                    let Some(theirs) = Handshake::decode(rest).map_err(Refused::Wire)? else { break };
                    rest = &rest[Handshake::SIZE..];
                    self.handle_greeting(cx, conn, transfers, source, theirs)?;
                }
                Phase::Open { heard, .. } => {
                    *heard = cx.now();
                    let Some((id, _)) = stranger.torrent else { break };
                    transfers.handle_wire(cx, id, conn, core::mem::take(&mut rest), sink).map_err(Refused::Wire)?;
                }
                // The response is read when the connection closes, which we do once it is whole.
                Phase::Tracker(response) => {
                    response.extend_from_slice(core::mem::take(&mut rest));
                    if !matches!(tracker::http_body(response), Ok(None)) {
                        self.close(cx, conn);
                    }
                }
            }
        }
        Ok(bytes.len() - rest.len())
    }

    pub fn poll_transmit(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        transfers: &mut Transfers,
        buffer: &mut [u8],
    ) -> Option<Transmit> {
        let stranger = self.all.get_mut(&conn)?;
        let torrent = stranger.torrent.filter(|_| stranger.socket.is_clear());
        let wire = torrent.and_then(|(id, _)| match transfers.poll_messages(id, conn, buffer) {
            0 => {
                let block = transfers.poll_block(cx, id, conn, buffer.len().checked_sub(BLOCK_HEADERS)?)?;
                Some(Transmit::Read(block.read(conn, block.write_header(buffer))))
            }
            length => Some(Transmit::Bytes(length)),
        });
        stranger.socket.poll_transmit(wire, buffer)
    }

    fn insert(&mut self, cx: &Context, phase: Phase, socket: Socket, torrent: Option<Torrent>) -> ConnId {
        let conn = socket.conn();
        self.all.insert(conn, Box::new(Stranger { socket, phase, since: cx.now(), torrent }));
        conn
    }

    fn remove(&mut self, cx: &mut Context, conn: ConnId, reason: &str) {
        let Some(stranger) = self.all.remove(&conn) else { return };
        cx.cancel(Timer::Socket(conn));
        if let Some((transfer, _)) = stranger.torrent {
            let body = match &stranger.phase {
                Phase::Tracker(it) => tracker::http_body_at_end(it).map(Vec::from).map_err(|error| error.to_string()),
                _ => Err(reason.into()),
            };
            cx.notice(Notice::ChannelLost(conn, transfer));
            cx.notice(Notice::StrangerLost { conn, transfer, was_open: stranger.is_open(), body });
        }
        if let (Phase::Bridge(_, errand), Some(bridge)) = (&stranger.phase, &mut self.bridge) {
            bridge.handle_failure(cx, errand, reason);
            self.close_where(cx, |_, _| *errand == Errand::Session);
        }
    }

    fn dial_bridge(
        &mut self,
        cx: &mut Context,
        mut sam: sam::Socket,
        errand: Errand,
        torrent: Option<Torrent>,
    ) -> Option<ConnId> {
        let (address, conn) = (self.bridge.as_ref()?.address(), ConnId(cx.serial()));
        let timeout = if errand == Errand::Session { SESSION_CHECK } else { STREAM_TIMEOUT };
        let mut socket = Socket::dial(cx, conn, address, timeout);
        socket.send(cx, &sam.poll_transmit().unwrap_or_default());
        Some(self.insert(cx, Phase::Bridge(sam, errand), socket, torrent))
    }

    fn read_bridge(&mut self, cx: &mut Context, conn: ConnId, bytes: &mut &[u8]) {
        let Some(stranger) = self.all.get_mut(&conn) else { return };
        let Phase::Bridge(sam, errand) = &mut stranger.phase else { return };
        let event = sam.handle_bytes(bytes);
        if let Some(command) = sam.poll_transmit() {
            stranger.socket.send(cx, &command);
        }
        match event {
            Ok(None) => {}
            // These two sockets are silent for as long as all is well.
            Ok(Some(sam::Event::Accepting)) => _ = cx.cancel(Timer::Socket(conn)),
            Ok(Some(sam::Event::Session { private_key, destination, hash })) => {
                cx.cancel(Timer::Socket(conn));
                if let Some(bridge) = &mut self.bridge {
                    bridge.handle_ready(cx, private_key, destination, hash);
                }
            }
            Ok(Some(sam::Event::Connected)) => {
                cx.wake_in(Timer::Socket(conn), STREAM_TIMEOUT);
                if let Errand::Tracker(request) = errand {
                    stranger.socket.send(cx, request.as_bytes());
                }
                stranger.phase = Phase::Tracker(Vec::new());
            }
            Ok(Some(sam::Event::Stream { peer })) => {
                cx.wake_in(Timer::Socket(conn), STREAM_TIMEOUT);
                stranger.phase = Phase::Greeting(Source::I2p(peer));
                match stranger.torrent {
                    Some(torrent) => stranger.socket.send(cx, &handshake(torrent, self.peer_id)),
                    None => self.await_next_caller(cx),
                }
            }
            Err(error) => {
                debug!("the bridge: {:?}", error);
                cx.act(Action::Close { conn });
                self.remove(cx, conn, &error.to_string());
            }
        }
    }

    /// A caller who never speaks holds a socket, so the oldest of those make room.
    fn await_next_caller(&mut self, cx: &mut Context) {
        let silent = self.all.values().filter(|it| matches!(it.phase, Phase::Greeting(_)) && it.torrent.is_none());
        if let Some(oldest) = silent.rev().nth(cx.limits().unauthenticated) {
            self.close(cx, oldest.socket.conn());
        }
        cx.wake_in(Timer::Bridge, Duration::ZERO);
    }

    fn handle_greeting(
        &mut self,
        cx: &mut Context,
        conn: ConnId,
        transfers: &mut Transfers,
        source: Source,
        theirs: Handshake,
    ) -> Result<(), Refused> {
        let Some(stranger) = self.all.get(&conn) else { return Ok(()) };
        let asked = stranger.torrent.map(|(id, _)| id);
        let id = transfers.catalog().in_swarm(theirs.info_hash, asked).ok_or(Refused::UnknownTorrent)?;
        let own_seed = match self.destination() {
            Some((_, hash)) => FastSeed::of_destination_hash(&hash.0),
            None => stranger.socket.local().map_or(FastSeed([0; 4]), |local| FastSeed::of_ip(local.ip())),
        };
        let duplicate = self.duplicate_of(conn, id, theirs.peer_id, asked.is_some());
        let terms = Terms { fast: theirs.fast, extended: theirs.extended, ..Terms::new(conn, source, own_seed) };
        if duplicate != Some(conn) && !transfers.attach(cx, id, terms, (0, 0)) {
            return Err(Refused::Limit("channels"));
        }
        duplicate.into_iter().for_each(|loser| self.close(cx, loser));
        let Some(stranger) = self.all.get_mut(&conn) else { return Ok(()) };
        stranger.phase = Phase::Open { peer_id: theirs.peer_id, heard: cx.now() };
        cx.wake_in(Timer::Socket(conn), KEEP_ALIVE);
        if stranger.torrent.replace((id, theirs.info_hash)).is_none() {
            stranger.socket.send(cx, &handshake((id, theirs.info_hash), self.peer_id));
        }
        let open = self.all.values().filter(|stranger| stranger.is_open());
        if open.clone().count() > cx.limits().strangers
            && let Some(lowest) = open.min_by_key(|stranger| stranger.priority())
        {
            cx.report_refusal(lowest.socket.remote(), Refused::Limit("strangers"));
            self.close(cx, lowest.socket.conn());
        }
        Ok(())
    }

    /// Of two connections that crossed, the one dialled by the lower peer ID stays. Otherwise the
    /// newer does, since the far end has given the older one up.
    fn duplicate_of(&self, conn: ConnId, id: TransferId, theirs: [u8; 20], we_dialled: bool) -> Option<ConnId> {
        if theirs == self.peer_id {
            return Some(conn);
        }
        let mut same_torrent = self.all.values().filter(|it| it.torrent.is_some_and(|(other, _)| other == id));
        let old = &same_torrent.find(|it| matches!(it.phase, Phase::Open { peer_id, .. } if peer_id == theirs))?.socket;
        let crossed = old.is_dialled() != we_dialled;
        Some(if crossed && old.is_dialled() == (self.peer_id < theirs) { conn } else { old.conn() })
    }
}

impl Stranger {
    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open { .. })
    }

    /// By BEP 40. I2P has no such order, so there the newest connection loses.
    fn priority(&self) -> (u32, u64) {
        let local = self.socket.local().filter(|_| !self.socket.remote().ip().is_loopback());
        (local.map_or(0, |local| priority(local, self.socket.remote())), !self.socket.conn().0)
    }
}

fn handshake((_, info_hash): Torrent, peer_id: [u8; 20]) -> [u8; Handshake::SIZE] {
    Handshake { fast: true, extended: true, info_hash, peer_id }.encode()
}
