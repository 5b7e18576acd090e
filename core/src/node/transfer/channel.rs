//! One peer wire of one transfer: on a link, a plain TCP connection or an I2P stream.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use heapless::HistoryBuf;

use super::active::{Owner, UNIT};
use super::bits::Bits;
use super::pace::{Meter, Pace};
use super::tally::SourceIndex;
use super::{Stage, Transfer};
use crate::bt::extension::ExtensionHandshake;
use crate::bt::{AllowedFast, Block, Decoder, FastSeed, Message, Peer, PeerConfig};
use crate::link::Frame;
use crate::node::context::{Context, Order};
use crate::node::{ConnId, Refused, Source};
use crate::{Id, Instant};

/// Our open requests. With 16 KiB blocks that is 2 MiB, a peer's share of the window.
pub(super) const MAX_REQUESTS: usize = 128;
/// The peer's requests that we queue.
pub(super) const MAX_UPLOADS: usize = 256;
const BIG_BLOCK: u32 = 128 << 10;

/// What the connection has settled before the peer wire starts.
pub(in crate::node) struct Terms {
    pub(in crate::node) conn: ConnId,
    /// The channel's number on its link.
    pub(in crate::node) number: u32,
    pub(in crate::node) source: Source,
    pub(in crate::node) group: Option<Id>,
    /// Whether it was opened under the URL's version, by or with a download by SHA-256.
    pub(in crate::node) is_alias: bool,
    pub(in crate::node) fast: bool,
    pub(in crate::node) extended: bool,
    pub(in crate::node) big_blocks: bool,
    /// What the peer derives our allowed-fast set from.
    pub(in crate::node) own_seed: FastSeed,
}

pub(super) struct Channel {
    pub(super) terms: Terms,
    pub(super) pace: Pace,
    pub(super) peer: Peer<MAX_REQUESTS, MAX_UPLOADS>,
    pub(super) decoder: Decoder,
    pub(super) outbox: Outbox,
    /// The parts so far of an extension message.
    pub(super) extended: Vec<u8>,
    pub(super) told: ExtensionHandshake,

    pub(super) has: Bits,
    pub(super) has_all: bool,
    /// How many of `has` we lack.
    pub(super) lacked: u32,
    pub(super) suggested: HistoryBuf<u32, 4>,

    /// The bytes and the number of our open requests.
    pub(super) requested: usize,
    pub(super) open_requests: usize,
    pub(super) block: u32,
    /// The piece whose blocks are being requested.
    pub(super) current: Option<u32>,
    pub(super) cursor: u32,
    /// Whether the last pick found nothing, and nothing has changed since.
    pub(super) is_dry: bool,
    pub(super) meter: Meter,
    pub(super) busy_since: Instant,
    pub(super) heard: Instant,
    pub(super) stall: Duration,
    /// It gets no requests until then.
    pub(super) benched: Option<Instant>,
    /// Pieces that it has rejected, and until when it is not asked for them.
    pub(super) avoided: heapless::Vec<(u32, Instant), 4>,
    pub(super) account: Option<SourceIndex>,
    /// How many downloads on our machine the peer serves, how fast in all, and when it said so.
    pub(super) load: Option<(u32, u32, Instant)>,

    /// Its allowed-fast set, once that has been offered.
    pub(super) fast_set: Option<AllowedFast>,
    /// The block being sent, and how much of it has been.
    pub(super) sending: Option<(Block, u32)>,
    /// When it last got or lost an upload slot, or began to wait for one.
    pub(super) slot_since: Instant,
}

/// The peer wire's bytes that wait to go out.
pub(super) struct Outbox {
    conn: ConnId,
    pub(super) bytes: Vec<u8>,
}

impl Outbox {
    pub(super) fn send(&mut self, cx: &mut Context, message: Message<'_>) {
        if self.bytes.len() > cx.config.limits.backlog {
            return cx.order(Order::Refuse(self.conn, Refused::Limit("backlog")));
        }
        message.encode(|bytes| self.bytes.extend_from_slice(bytes));
        cx.flush(self.conn);
    }
}

impl Channel {
    pub(super) fn conn(&self) -> ConnId {
        self.terms.conn
    }

    pub(super) fn is_link(&self) -> bool {
        self.terms.group.is_some()
    }

    pub(super) fn holds(&self, piece: u32) -> bool {
        self.has_all || self.has.contains(piece)
    }

    /// Whether it has a piece that we lack.
    pub(super) fn offers(&self) -> bool {
        self.has_all || self.lacked > 0
    }

    pub(super) fn is_useful(&self) -> bool {
        self.offers() && self.benched.is_none()
    }

    pub(super) fn can_supply(&self, piece: u32) -> bool {
        self.holds(piece) && self.peer.may_request(piece) && self.avoided.iter().all(|(other, _)| *other != piece)
    }

    pub(super) fn has_uploads(&self) -> bool {
        self.sending.is_some() || !self.peer.uploads().is_empty()
    }

    /// Queues a frame of the link itself. A stranger gets nothing.
    pub(super) fn send_frame(&self, cx: &mut Context, frame: impl FnOnce(u32) -> Frame<'static>) {
        if self.is_link() {
            cx.order(Order::Send(self.conn(), frame(self.terms.number)));
        }
    }

    pub(super) fn update_interest(&mut self, cx: &mut Context) {
        self.peer.set_interested(self.offers(), |message| self.outbox.send(cx, message));
    }

    pub(super) fn cancel(&mut self, cx: &mut Context, unwanted: impl Fn(Block) -> bool) {
        self.peer.cancel(unwanted, |message| self.outbox.send(cx, message));
        self.recount(cx);
    }

    /// Brings the window up to date with the requests that have ended.
    pub(super) fn recount(&mut self, cx: &mut Context) {
        cx.requested -= self.requested;
        (self.open_requests, self.requested) = self.peer.requested();
        debug_assert_eq!(self.requested, self.peer.requests().map(|block| block.length as usize).sum::<usize>());
        cx.requested += self.requested;
    }
}

impl Transfer {
    pub(in crate::node) fn admits(&self, cx: &Context, terms: &Terms) -> bool {
        !matches!(self.stage, Stage::Ended)
            && !self.origin.is_repairing
            && cx.channels < cx.config.limits.channels
            && !self.channels.contains_key(&terms.conn)
            && !self.tally.is_banned(&terms.source)
    }

    pub(in crate::node) fn add_channel(&mut self, cx: &mut Context, terms: Terms) {
        let (layout, pace) = (self.layout(), Pace::of(&terms.source));
        let pieces = layout.map_or(0, |layout| layout.pieces());
        let mut config = PeerConfig::new(terms.fast, layout);
        (config.k, config.late_bitfields) = (cx.config.allowed_fast, terms.group.is_none());
        let mut outbox = Outbox { conn: terms.conn, bytes: Vec::new() };
        let mut shown = self.have.clone();
        if terms.is_alias || self.origin.is_private {
            self.have
                .iter()
                .filter(|piece| !self.shown().has(terms.is_alias, *piece))
                .for_each(|it| _ = shown.remove(it));
        }
        let peer = Peer::new(config, &shown.to_bitfield(pieces), |message| outbox.send(cx, message));
        let has_room = cx.config.limits.window >= 16 * BIG_BLOCK as usize;
        let mut channel = Box::new(Channel {
            pace,
            peer,
            decoder: Decoder::default(),
            outbox,
            extended: Vec::new(),
            told: ExtensionHandshake::default(),
            has: Bits::default(),
            has_all: false,
            lacked: 0,
            suggested: HistoryBuf::new(),
            requested: 0,
            open_requests: 0,
            block: if terms.big_blocks && has_room { BIG_BLOCK } else { UNIT },
            current: None,
            cursor: cx.random() as u32 % pieces.max(1),
            is_dry: false,
            meter: Meter::default(),
            busy_since: cx.now,
            heard: cx.now,
            stall: pace.stall,
            benched: None,
            avoided: heapless::Vec::new(),
            account: None,
            load: None,
            fast_set: None,
            sending: None,
            slot_since: cx.now,
            terms,
        });
        channel.introduce(cx, self.is_torrent(), self.content.as_ref(), self.is_complete());
        if let Some(claim) = self.claims.best().filter(|_| !self.origin.is_private) {
            channel.send_frame(cx, |channel| Frame::Claim { channel, claim });
        }
        cx.channels += 1;
        self.note_demand(cx);
        self.channels.insert(channel.conn(), channel);
    }

    /// The far end, or the connection, has closed the channel.
    pub(in crate::node) fn handle_channel_lost(&mut self, cx: &mut Context, conn: ConnId) {
        let Some(channel) = self.channels.remove(&conn) else { return };
        cx.channels -= 1;
        cx.requested -= channel.requested;
        if !channel.peer.is_choking() {
            cx.unchoked -= 1;
        }
        if self.is_fetching() {
            channel.has.iter().for_each(|piece| self.picker.count_copy(piece, -1));
            self.release_where(cx, |active| active.owner == Some(Owner::Peer(conn)));
        }
        self.metadata.take_if(|incoming| incoming.from == conn);
        if channel.offers() {
            self.looks.hurry();
        }
        self.clock.hurry(cx);
    }

    pub(in crate::node) fn drop_channel(&mut self, cx: &mut Context, conn: ConnId) {
        if self.channels.contains_key(&conn) {
            cx.order(Order::Detach(conn, self.id));
            self.handle_channel_lost(cx, conn);
        }
    }

    pub(super) fn drop_channels(&mut self, cx: &mut Context, unwanted: impl Fn(&Channel) -> bool) {
        for conn in self.conns_where(unwanted) {
            self.drop_channel(cx, conn);
        }
    }

    pub(super) fn conns_where(&self, chosen: impl Fn(&Channel) -> bool) -> Vec<ConnId> {
        self.channels.values().filter(|channel| chosen(channel)).map(|channel| channel.conn()).collect()
    }
}
