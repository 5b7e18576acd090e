//! One peer wire of one transfer: on a link, a plain TCP connection or an I2P stream. It keeps what
//! the peer has said, and answers whatever needs only the holding.

use alloc::vec::Vec;
use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use core::time::Duration;

use heapless::HistoryBuf;

use super::pace::Pace;
use crate::bt::extension::{ExtensionHandshake, METADATA_PIECE, MetadataMessage};
use crate::bt::{
    AllowedFast, Block, Decoder, FastCheck, FastSeed, Message, Part, Peer, PeerConfig, PeerEvent, Violation,
};
use crate::kad::Contact;
use crate::link::{Frame, Load};
use crate::node::bits::Bits;
use crate::node::catalog::Holding;
use crate::node::context::Context;
use crate::node::notice::Notice;
use crate::node::socket::drain_into;
use crate::node::{ConnId, Content, Refused, Source};
use crate::{Id, Instant, Layout};

/// Our open requests. With 16 KiB blocks that is 2 MiB, a lone peer's share of the window.
const MAX_REQUESTS: usize = 128;
/// The peer's requests that we queue.
const MAX_UPLOADS: usize = 256;
const MAX_TIMEOUT: Duration = Duration::from_secs(120);

/// Our numbers for extension messages. A load is sent only on a link.
const HANDSHAKE: u8 = 0;
const METADATA: u8 = 1;
const LOAD: u8 = Load::EXTENSION_ID;
/// A piece of metadata with its dictionary. No extension message that we know is longer.
const MAX_EXTENDED: u32 = METADATA_PIECE as u32 + 1024;

/// What the connection has settled before the peer wire starts.
#[derive(Clone, Copy)]
pub struct Terms {
    pub conn: ConnId,
    pub source: Source,
    /// On a link: the channel's number, and its group.
    pub link: Option<(u32, Id)>,
    /// Whether it was opened under the holding's alias.
    pub under_alias: bool,
    pub fast: bool,
    pub extended: bool,
    pub big_blocks: bool,
    /// What the peer derives our allowed-fast set from.
    pub own_seed: FastSeed,
}

impl Terms {
    pub fn new(conn: ConnId, source: Source, own_seed: FastSeed) -> Self {
        Self { conn, source, link: None, under_alias: false, fast: true, extended: true, big_blocks: false, own_seed }
    }
}

/// What a peer's message means for the transfer.
pub enum Heard<'a> {
    Block(Block, Part<'a>),
    Rejected(u32),
    Choked,
    /// It has unchoked us, or allowed us a piece.
    Invited,
    Interest(bool),
    /// It has gained one piece.
    Have,
    /// It has told of many pieces.
    Bitfield,
    ExtensionHandshake,
    /// A piece of the metadata.
    Metadata(u32, Vec<u8>),
    MetadataRejected,
}

pub struct Channel {
    terms: Terms,
    peer: Peer<MAX_REQUESTS, MAX_UPLOADS>,
    decoder: Decoder,
    outbox: Outbox,
    /// The parts so far of an extension message.
    extended: Vec<u8>,
    told: ExtensionHandshake,
    has: Bits,
    has_all: bool,
    /// The pieces whose last block we have sent it. It may leave before it says that it has them.
    given: Bits,
    /// How many of `has` we lack.
    lacked: u32,
    suggested: HistoryBuf<u32, 4>,
    machine: Option<IpAddr>,
    load: Option<(Load, Instant)>,
    /// How long it may leave a request unanswered, and until when it gets none.
    timeout: Duration,
    snubbed: Option<Instant>,
    /// Its allowed-fast set, once that has been offered.
    fast_set: Option<AllowedFast>,
    /// The block being sent, and how much of it has been.
    sending: Option<(Block, u32)>,
}

/// The peer wire's bytes that wait to go out.
struct Outbox(ConnId, Vec<u8>);

impl Outbox {
    fn send(&mut self, cx: &mut Context, message: Message<'_>) {
        if self.1.len() > cx.limits().backlog {
            return cx.notice(Notice::Refuse(self.0, Refused::Limit("backlog")));
        }
        message.encode(|bytes| self.1.extend_from_slice(bytes));
        cx.notice(Notice::Flush(self.0));
    }
}

/// What is known of the peer.
impl Channel {
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn conn(&self) -> ConnId {
        self.terms.conn
    }

    pub fn is_link(&self) -> bool {
        self.terms.link.is_some()
    }

    pub fn pace(&self) -> Pace {
        Pace::of(&self.terms.source)
    }

    pub fn peer(&self) -> &Peer<MAX_REQUESTS, MAX_UPLOADS> {
        &self.peer
    }

    /// The pieces that it has named one by one, or in a bitfield.
    pub fn has(&self) -> &Bits {
        &self.has
    }

    pub fn has_all(&self) -> bool {
        self.has_all
    }

    pub fn holds(&self, piece: u32) -> bool {
        self.has_all || self.has.contains(piece)
    }

    /// Whether it has a piece that we lack.
    pub fn offers(&self) -> bool {
        self.has_all || self.lacked > 0
    }

    pub fn is_snubbed(&self) -> bool {
        self.snubbed.is_some()
    }

    pub fn is_useful(&self) -> bool {
        self.offers() && !self.is_snubbed()
    }

    /// Content without pieces is still wanted for its metadata, until the peer says otherwise.
    pub fn wants_nothing(&self, pieces: u32) -> bool {
        self.has_all || self.told.upload_only || (pieces > 0 && self.has.count() == pieces)
    }

    /// Whether it has taken pieces from us, and lacks none.
    pub fn was_supplied(&self, pieces: u32) -> bool {
        self.given.count() > 0
            && (self.wants_nothing(pieces) || self.given.absent(0..pieces).all(|it| self.has.contains(it)))
    }

    pub fn note_given(&mut self, piece: u32) {
        self.given.insert(piece);
    }

    pub fn has_uploads(&self) -> bool {
        self.sending.is_some() || !self.peer.uploads().is_empty()
    }

    pub fn is_busy(&self) -> bool {
        self.peer.requested().0 > 0 || self.has_uploads()
    }

    pub fn takes_requests(&self) -> bool {
        let queue = self.told.queue.map_or(MAX_REQUESTS / 2, |queue| (queue as usize).clamp(1, MAX_REQUESTS));
        self.peer.requested().0 < queue
    }

    pub fn suggested(&self) -> impl Iterator<Item = u32> {
        self.suggested.oldest_ordered().copied()
    }

    pub fn metadata_size(&self) -> Option<usize> {
        self.told.metadata_size.map(|size| size as usize)
    }

    pub fn serves_metadata(&self) -> bool {
        self.told.metadata_id.is_some_and(|id| id != 0)
    }

    /// What stands for a member's machine, over IPv4 and IPv6 alike. Its first extension handshake settles it.
    pub fn machine(&self) -> Option<IpAddr> {
        self.machine
    }

    /// What it last said of its line to this machine, and when.
    pub fn load(&self) -> Option<(Load, Instant)> {
        self.load
    }

    /// How many downloads take turns with ours on that line.
    pub fn sharers(&self) -> u32 {
        self.load.map_or(1, |(load, _)| load.downloads.clamp(1, 16))
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }
}

/// What comes in.
impl Channel {
    pub fn new(cx: &mut Context, terms: Terms, holding: &Holding) -> Self {
        let mut config = PeerConfig::new(terms.fast, holding.layout());
        config.k = cx.config().allowed_fast;
        config.late_bitfields = terms.link.is_none();
        let (mut outbox, mut shown) = (Outbox(terms.conn, Vec::new()), holding.have().clone());
        if terms.under_alias || holding.is_private() {
            let hidden = holding.have().iter().filter(|piece| !holding.shows(*piece, terms.under_alias));
            hidden.for_each(|piece| _ = shown.remove(piece));
        }
        let bitfield = shown.to_bitfield(holding.layout().map_or(0, Layout::pieces));
        let peer = Peer::new(config, &bitfield, |message| outbox.send(cx, message));
        let (decoder, extended, told, has, given, suggested, load, snubbed, fast_set, sending) = Default::default();
        let (timeout, has_all, lacked, machine) = (Pace::of(&terms.source).timeout, false, 0, None);
        #[rustfmt::skip]
        let mut channel = Self {
            terms, peer, decoder, outbox, extended, told, has, has_all, given, lacked, suggested, machine, load,
            timeout, snubbed, fast_set, sending,
        };
        channel.send_extension_handshake(cx, holding);
        channel
    }

    /// Reads on to the next message that concerns the transfer. Each piece that the peer newly has
    /// goes to `on_piece`. `fast_set` is the size of the allowed-fast set to offer.
    pub fn receive<'a>(
        &mut self,
        cx: &mut Context,
        holding: &Holding,
        fast_set: usize,
        bytes: &mut &'a [u8],
        on_piece: impl FnMut(u32),
    ) -> Result<Option<Heard<'a>>, Violation> {
        // Until the group is settled, what an earlier attempt has left may belong to another.
        let (may_serve, under_alias) = (holding.groups().len() <= 1 || !self.is_link(), self.terms.under_alias);
        while let Some(message) = self.decoder.decode(bytes)? {
            let serves = |piece| may_serve && holding.shows(piece, under_alias);
            let event = self.peer.handle_message(message, serves, |message| self.outbox.send(cx, message))?;
            if self.fast_set.is_none() && message.part().is_none_or(|part| part.is_last()) {
                self.offer_allowed_fast(cx, holding, fast_set);
            }
            let heard = match event {
                None => continue,
                Some(PeerEvent::Data { block, data }) => Heard::Block(block, data),
                Some(PeerEvent::Rejected(block)) => Heard::Rejected(block.piece),
                Some(PeerEvent::Choked) => Heard::Choked,
                Some(PeerEvent::Unchoked) => Heard::Invited,
                Some(PeerEvent::Interest(is_interested)) => Heard::Interest(is_interested),
                Some(PeerEvent::Has(piece)) => self.add(cx, holding, [piece], on_piece).map(|()| Heard::Have)?,
                Some(PeerEvent::HasBits(part)) => {
                    let bytes = (part.offset..).zip(part.bytes).filter(|(_, byte)| **byte != 0);
                    let bits = |(at, byte): (u32, &'a u8)| {
                        (0..8).filter(move |bit| byte << bit >= 0x80).map(move |bit| at * 8 + bit)
                    };
                    self.add(cx, holding, bytes.flat_map(bits), on_piece).map(|()| Heard::Bitfield)?
                }
                Some(PeerEvent::HasAll) => {
                    self.has_all = true;
                    Heard::Bitfield
                }
                Some(PeerEvent::AllowedFast(piece)) => {
                    self.check_allowed_fast(cx, holding, Some(piece));
                    Heard::Invited
                }
                Some(PeerEvent::Requested(_)) => {
                    cx.notice(Notice::Flush(self.conn()));
                    continue;
                }
                Some(PeerEvent::Suggested(piece)) => {
                    self.suggested.write(piece);
                    continue;
                }
                Some(PeerEvent::Extended { id, payload }) => {
                    let info = holding.content().and_then(Content::info).filter(|_| may_serve).unwrap_or_default();
                    let Some(heard) = self.receive_extended(cx, id, payload, info)? else { continue };
                    heard
                }
            };
            return Ok(Some(heard));
        }
        Ok(None)
    }

    /// Applies what could not be judged before the layout was known.
    pub fn handle_layout(&mut self, cx: &mut Context, holding: &Holding, layout: Layout, fast_set: usize) {
        self.peer.set_layout(layout);
        self.check_allowed_fast(cx, holding, None);
        if holding.is_torrent() {
            self.send_extension_handshake(cx, holding);
        } else if !holding.is_private() {
            let (length, piece_length) = holding.stated_layout();
            self.send_frame(cx, |channel| Frame::Accept { channel, length, piece_length });
        }
        self.offer_allowed_fast(cx, holding, fast_set);
    }

    /// We have gained a piece. True if that was the last one that the peer could give us.
    pub fn handle_gained(&mut self, piece: u32) -> bool {
        self.lacked = self.lacked.saturating_sub(self.has.contains(piece).into());
        self.has.contains(piece) && self.lacked == 0
    }

    /// It gets no requests for a while, and is then given twice as long to answer.
    pub fn snub(&mut self, now: Instant) {
        self.rest_until(now + self.timeout);
        self.timeout = (2 * self.timeout).min(MAX_TIMEOUT);
    }

    pub fn rest_until(&mut self, until: Instant) {
        self.snubbed = Some(until);
    }

    pub fn end_snub_if_due(&mut self, now: Instant) {
        self.snubbed.take_if(|until| *until <= now);
    }

    fn add(
        &mut self,
        cx: &Context,
        holding: &Holding,
        pieces: impl IntoIterator<Item = u32>,
        mut on_piece: impl FnMut(u32),
    ) -> Result<(), Violation> {
        let limit = holding.layout().map_or(cx.limits().pieces, Layout::pieces);
        for piece in pieces {
            if piece >= limit {
                return Err(Violation::PieceIndex);
            } else if self.has.insert(piece) {
                self.lacked += u32::from(holding.needs(piece));
                on_piece(piece);
            }
        }
        Ok(())
    }

    fn receive_extended(
        &mut self,
        cx: &mut Context,
        id: u8,
        part: Part<'_>,
        info: &[u8],
    ) -> Result<Option<Heard<'static>>, Violation> {
        if id > if self.is_link() { LOAD } else { METADATA } {
            return Ok(None);
        } else if part.total > MAX_EXTENDED {
            return Err(Violation::Extension);
        }
        self.extended.reserve_exact(part.total as usize - self.extended.len());
        self.extended.extend_from_slice(part.bytes);
        if !part.is_last() {
            return Ok(None);
        }
        let mut payload = core::mem::take(&mut self.extended);
        if id == LOAD {
            self.load = Some((Load::decode(&payload).ok_or(Violation::Extension)?, cx.now()));
            return Ok(None);
        } else if id == HANDSHAKE {
            self.told.update(ExtensionHandshake::decode(&payload)?);
            if let Source::Member(contact) = self.terms.source {
                let stated = self.told.ipv4.filter(|_| contact.address.is_ipv6());
                self.machine.get_or_insert(stated.map_or(contact.address.ip(), IpAddr::V4));
            }
            return Ok(Some(Heard::ExtensionHandshake));
        }
        Ok(match MetadataMessage::decode(&payload)? {
            Some(MetadataMessage::Request { piece }) => {
                let has_room = self.outbox.1.len() < cx.limits().backlog / 2;
                let bytes = info.chunks(METADATA_PIECE).nth(piece as usize).filter(|_| has_room);
                let data = bytes.map(|bytes| MetadataMessage::Data { piece, total_size: info.len() as u32, bytes });
                self.send_metadata(cx, data.unwrap_or(MetadataMessage::Reject { piece }));
                None
            }
            Some(MetadataMessage::Data { piece, bytes, .. }) => {
                payload.drain(..payload.len() - bytes.len());
                Some(Heard::Metadata(piece, payload))
            }
            Some(MetadataMessage::Reject { .. }) => Some(Heard::MetadataRejected),
            None => None,
        })
    }

    /// Checks one received offer, or all of them.
    fn check_allowed_fast(&mut self, cx: &Context, holding: &Holding, only: Option<u32>) {
        let Some(content) = holding.content() else { return };
        let default = if matches!(self.terms.source, Source::I2p(_)) { FastCheck::Lenient } else { FastCheck::Off };
        let (check, own, pieces) =
            (cx.config().fast_check.unwrap_or(default), self.terms.own_seed, content.layout().pieces());
        let is_exempt = |piece| only.is_some_and(|only| only != piece);
        self.peer.retain_allowed(|piece| is_exempt(piece) || check.accepts(own, &content.id(), pieces, piece));
    }
}

/// What goes out.
impl Channel {
    /// Queues a frame of the link itself. A stranger gets nothing.
    pub fn send_frame(&self, cx: &mut Context, frame: impl FnOnce(u32) -> Frame<'static>) {
        if let Some((number, _)) = self.terms.link {
            cx.notice(Notice::Send(self.conn(), frame(number)));
        }
    }

    /// Sent at the start, and whenever it has changed.
    pub fn send_extension_handshake(&mut self, cx: &mut Context, holding: &Holding) {
        let handshake = ExtensionHandshake {
            metadata_id: holding.is_torrent().then_some(METADATA),
            metadata_size: holding.content().and_then(Content::info).map(|info| info.len() as u32),
            queue: Some(MAX_UPLOADS as u32),
            upload_only: holding.is_complete(),
            ipv4: ipv4_to_state(cx, self.terms.source),
        };
        if self.terms.extended {
            self.outbox
                .send(cx, Message::Extended { id: HANDSHAKE, payload: Part::whole(handshake.encode().as_ref()) });
        }
    }

    pub fn send_metadata(&mut self, cx: &mut Context, message: MetadataMessage<'_>) {
        let Some(id) = self.told.metadata_id.filter(|id| *id != 0) else { return };
        let (head, tail) = message.encode();
        let (head, total) = (head.as_ref(), (head.as_ref().len() + tail.len()) as u32);
        for (offset, bytes) in [(0, head), (head.len() as u32, tail)] {
            self.outbox.send(cx, Message::Extended { id, payload: Part { total, offset, bytes } });
        }
    }

    pub fn send_load(&mut self, cx: &mut Context, load: Load) {
        self.outbox.send(cx, Message::Extended { id: LOAD, payload: Part::whole(&load.encode()) });
    }

    /// A piece of its allowed-fast set is offered as soon as we have it.
    pub fn send_have(&mut self, cx: &mut Context, holding: &Holding, piece: u32) {
        if holding.shows(piece, self.terms.under_alias) {
            self.outbox.send(cx, Message::Have(piece));
            if self.fast_set.as_ref().is_some_and(|set| set.pieces().contains(&piece)) {
                self.peer.offer(piece, |message| self.outbox.send(cx, message));
            }
        }
    }

    pub fn keep_alive(&mut self, cx: &mut Context) {
        self.outbox.send(cx, Message::KeepAlive);
    }

    pub fn suggest(&mut self, cx: &mut Context, piece: u32) {
        self.peer.suggest(piece, |message| self.outbox.send(cx, message));
    }

    pub fn set_choking(&mut self, cx: &mut Context, choking: bool) {
        self.peer.set_choking(choking, |message| self.outbox.send(cx, message));
    }

    pub fn update_interest(&mut self, cx: &mut Context) {
        self.peer.set_interested(self.offers(), |message| self.outbox.send(cx, message));
    }

    pub fn request(&mut self, cx: &mut Context, block: Block) -> bool {
        self.peer.request(block, |message| self.outbox.send(cx, message))
    }

    pub fn cancel(&mut self, cx: &mut Context, unwanted: impl Fn(Block) -> bool) {
        self.peer.cancel(unwanted, |message| self.outbox.send(cx, message));
    }

    /// Moves waiting messages to `out`, unless a block is half sent.
    pub fn poll_messages(&mut self, out: &mut [u8]) -> usize {
        if self.sending.is_some() { 0 } else { drain_into(&mut self.outbox.1, out) }
    }

    /// The next block to send, with the range of it, of at most `most` bytes, that goes now.
    pub fn poll_block(&mut self, most: usize) -> Option<(Block, core::ops::Range<u32>)> {
        let (block, sent) = match self.sending {
            Some(sending) => sending,
            None if self.outbox.1.is_empty() => (self.peer.poll_upload()?, 0),
            None => return None,
        };
        let end = sent + most.min((block.length - sent) as usize) as u32;
        self.sending = (end < block.length).then_some((block, end));
        Some((block, sent..end))
    }

    /// Offers the pieces of the peer's set that we have. The others follow as we get them.
    fn offer_allowed_fast(&mut self, cx: &mut Context, holding: &Holding, size: usize) {
        let Some(content) = holding.content().filter(|_| self.peer.is_opened()) else { return };
        let seed = match self.terms.source {
            Source::Member(contact) => FastSeed::of_node(&contact.id),
            Source::Tcp(address) => FastSeed::of_ip(address.ip()),
            Source::I2p(hash) => FastSeed::of_destination_hash(&hash.0),
            Source::Origin => return,
        };
        let key = holding.alias().filter(|_| self.terms.under_alias).unwrap_or(content.id());
        let set = AllowedFast::new(seed, &key, content.layout().pieces(), size);
        for &piece in set.pieces().iter().filter(|piece| holding.shows(**piece, self.terms.under_alias)) {
            self.peer.offer(piece, |message| self.outbox.send(cx, message));
        }
        self.fast_set = Some(set);
    }
}

/// A member that sees us over IPv6 is told our IPv4 address on that network. Strangers are not.
fn ipv4_to_state(cx: &Context, peer: Source) -> Option<Ipv4Addr> {
    let Source::Member(Contact { address: SocketAddr::V6(peer), .. }) = peer else { return None };
    let mut beside = cx.interfaces().iter().filter(|interface| [0, interface.index].contains(&peer.scope_id()));
    beside.find_map(|interface| if let IpAddr::V4(address) = interface.address { Some(address) } else { None })
}
