//! One end of a peer wire. These rules hold in both directions:
//!
//! - The Fast messages exist only if both handshakes set the bit.
//! - With Fast, the first message is exactly one of Bitfield, Have All and Have None. Extension
//!   messages and keep-alives may come before it, as some clients send them so.
//! - With Fast, each request gets exactly one answer, Piece or Reject, even if it was cancelled;
//!   Choke drops none; and an answer to no request closes the connection.
//! - Without Fast, Choke drops all requests, and Cancel drops one.
//! - While choked, only allowed-fast pieces are requested and served.

use heapless::Vec;

use super::{AllowedFast, Block, Message, Part, Violation};
use crate::Layout;

/// Allowed Fast offers kept in each direction. Further ones are ignored.
const OFFERS: usize = 32;

/// The terms of one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PeerConfig {
    /// Whether both handshakes set the Fast bit.
    pub fast: bool,
    /// The torrent's layout, unless its metadata is still to come.
    pub layout: Option<Layout>,
    /// The longest block that we serve.
    pub max_block: u32,
    /// A peer with more pieces than this is no longer starting, and gets no allowed-fast pieces.
    pub k: usize,
    /// Whether a later Bitfield or Have All counts as the Haves that it stands for. aria2 sends them so.
    pub late_bitfields: bool,
}

impl PeerConfig {
    /// The usual terms: blocks of up to 128 KiB, and a `k` of 10.
    pub fn new(fast: bool, layout: Option<Layout>) -> Self {
        Self { fast, layout, max_block: 128 << 10, k: AllowedFast::DEFAULT_K, late_bitfields: false }
    }
}

/// What a message means for whoever keeps the pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PeerEvent<'a> {
    /// The peer chokes us. Without Fast, our requests are gone with that.
    Choked,
    /// The peer has unchoked us.
    Unchoked,
    /// The peer's interest has changed to this.
    Interest(bool),
    /// The peer has this piece. Before the layout is known, the index is unchecked.
    Has(u32),
    /// The peer has the pieces in this part of its bitfield.
    HasBits(Part<'a>),
    /// The peer has every piece.
    HasAll,
    /// The peer wants this block, which now waits in [`Peer::poll_upload`].
    Requested(Block),
    /// Part of a block that we requested, and may have cancelled since.
    Data {
        /// The request.
        block: Block,
        /// The bytes.
        data: Part<'a>,
    },
    /// The peer will not send this block, which we still wanted.
    Rejected(Block),
    /// We may request this piece while choked. It does not say that the peer has it.
    AllowedFast(u32),
    /// The peer advises this piece. It does not say that the peer has it.
    Suggested(u32),
    /// Part of a BEP 10 message.
    Extended {
        /// Zero for the handshake; else an ID that we chose.
        id: u8,
        /// The bytes.
        payload: Part<'a>,
    },
}

#[derive(Clone, Copy, Debug)]
struct Sent {
    block: Block,
    cancelled: bool,
}

/// The BEP 3 and BEP 6 state of one connection, with room for `OUT` of our requests and `IN` of
/// the peer's. It keeps neither pieces nor bitfields.
///
/// Whatever must be sent is passed to the `send` argument at once, in order.
///
/// ```
/// use lanfirst_core::Layout;
/// use lanfirst_core::bt::{Block, Message, Peer, PeerConfig};
///
/// let layout = Layout::new(1 << 20, 16384)?;
/// let mut sent = Vec::new();
/// let mut send = |message: Message<'_>| message.encode(|bytes| sent.extend_from_slice(bytes));
/// let mut peer = Peer::<8, 8>::new(PeerConfig::new(true, Some(layout)), &[], &mut send);
/// peer.handle_message(Message::HaveAll, |_| false, &mut send)?;
/// peer.handle_message(Message::AllowedFast(7), |_| false, &mut send)?;
///
/// // Still choked, so only the allowed-fast piece can be requested.
/// assert!(!peer.request(Block { piece: 6, begin: 0, length: 16384 }, &mut send));
/// assert!(peer.request(Block { piece: 7, begin: 0, length: 16384 }, &mut send));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Peer<const OUT: usize, const IN: usize> {
    config: PeerConfig,
    choking: bool,
    choked: bool,
    interested: bool,
    peer_interested: bool,
    /// Whether the place for the peer's Bitfield, Have All or Have None has passed.
    opened: bool,
    peer_pieces: u32,
    sent: Vec<Sent, OUT>,
    /// The number and the bytes of those that are not cancelled.
    wanted: (u32, u64),
    /// Cancelled requests that had to make room before their answer came.
    forgotten: u32,
    /// Whether the Piece now arriving was requested.
    receiving: bool,
    uploads: Vec<Block, IN>,
    offered: Vec<u32, OFFERS>,
    allowed: Vec<u32, OFFERS>,
}

impl<const OUT: usize, const IN: usize> Peer<OUT, IN> {
    /// Starts after the handshake, by telling the peer which pieces we have. An empty `bitfield`
    /// stands for none.
    pub fn new(config: PeerConfig, bitfield: &[u8], mut send: impl FnMut(Message<'_>)) -> Self {
        let held = count_bits(bitfield);
        match config.layout {
            Some(layout) if config.fast && held == layout.pieces() => send(Message::HaveAll),
            _ if held > 0 => send(Message::Bitfield(Part::whole(bitfield))),
            _ if config.fast => send(Message::HaveNone),
            _ => {}
        }
        Self {
            config,
            choking: true,
            choked: true,
            interested: false,
            peer_interested: false,
            opened: false,
            peer_pieces: 0,
            sent: Vec::new(),
            wanted: (0, 0),
            forgotten: 0,
            receiving: false,
            uploads: Vec::new(),
            offered: Vec::new(),
            allowed: Vec::new(),
        }
    }

    /// Applies a message from the peer; `have` says whether we can serve a piece. An error means
    /// that the connection must close.
    pub fn handle_message<'a>(
        &mut self,
        message: Message<'a>,
        have: impl Fn(u32) -> bool,
        mut send: impl FnMut(Message<'_>),
    ) -> Result<Option<PeerEvent<'a>>, Violation> {
        self.check_order(&message)?;
        Ok(match message {
            Message::KeepAlive | Message::HaveNone | Message::Unknown { .. } => None,
            Message::Extended { id, payload } => Some(PeerEvent::Extended { id, payload }),
            Message::Choke => {
                if !self.config.fast {
                    self.sent.clear();
                    self.wanted = (0, 0);
                }
                self.choked = true;
                Some(PeerEvent::Choked)
            }
            Message::Unchoke => {
                self.choked = false;
                Some(PeerEvent::Unchoked)
            }
            Message::Interested | Message::NotInterested => {
                self.peer_interested = message == Message::Interested;
                Some(PeerEvent::Interest(self.peer_interested))
            }
            Message::Have(piece) if !self.exists(piece) => return Err(Violation::PieceIndex),
            Message::Have(piece) => {
                self.peer_pieces = self.peer_pieces.saturating_add(1);
                Some(PeerEvent::Has(piece))
            }
            Message::HaveAll => {
                self.peer_pieces = u32::MAX;
                Some(PeerEvent::HasAll)
            }
            Message::Bitfield(part) => Some(self.handle_bitfield(part)?),
            Message::Request(block) => self.handle_request(block, have, send)?,
            Message::Cancel(block) => {
                if let Some(place) = self.uploads.iter().position(|queued| *queued == block) {
                    self.uploads.remove(place);
                    self.reject(block, &mut send);
                }
                None
            }
            Message::Piece { piece, begin, data } => {
                let block = Block { piece, begin, length: data.total };
                if data.is_first() {
                    self.receiving = self.sent.iter().any(|sent| sent.block == block);
                    // Without Fast, a block may have crossed a Choke or a Cancel.
                    if !self.receiving && self.config.fast {
                        self.forgotten = self.forgotten.checked_sub(1).ok_or(Violation::UnrequestedPiece)?;
                    }
                }
                // If the request made room while its block arrived, this was its one answer.
                if self.receiving && data.is_last() && self.take_sent(block, false).is_none() {
                    self.forgotten = self.forgotten.saturating_sub(1);
                }
                self.receiving.then_some(PeerEvent::Data { block, data })
            }
            Message::Reject(block) => self.handle_reject(block)?,
            Message::Suggest(piece) => self.exists(piece).then_some(PeerEvent::Suggested(piece)),
            Message::AllowedFast(piece) => {
                let is_new = self.exists(piece) && !self.allowed.contains(&piece) && self.allowed.push(piece).is_ok();
                is_new.then_some(PeerEvent::AllowedFast(piece))
            }
        })
    }

    /// The metadata has arrived. Offers that turn out to be past the end are dropped.
    pub fn set_layout(&mut self, layout: Layout) {
        self.config.layout = Some(layout);
        self.retain_allowed(|piece| piece < layout.pieces());
    }

    /// Drops the received offers that fail a check, such as a [`FastCheck`](super::FastCheck).
    pub fn retain_allowed(&mut self, keep: impl Fn(u32) -> bool) {
        self.allowed.retain(|&piece| keep(piece));
    }

    /// Chokes or unchokes the peer. Choke goes first, then a Reject for each request that it ends.
    pub fn set_choking(&mut self, choking: bool, mut send: impl FnMut(Message<'_>)) {
        if core::mem::replace(&mut self.choking, choking) == choking {
            return;
        }
        send(if choking { Message::Choke } else { Message::Unchoke });
        let (fast, offered) = (self.config.fast, &self.offered);
        self.uploads.retain(|block| {
            let stays = !choking || offered.contains(&block.piece);
            if !stays && fast {
                send(Message::Reject(*block));
            }
            stays
        });
    }

    /// Says whether the peer has something that we want.
    pub fn set_interested(&mut self, interested: bool, mut send: impl FnMut(Message<'_>)) {
        if core::mem::replace(&mut self.interested, interested) != interested {
            send(if interested { Message::Interested } else { Message::NotInterested });
        }
    }

    /// Lets a starting peer request `piece` while choked. Does nothing the second time, without
    /// Fast, or once the peer has more than `k` pieces.
    pub fn offer(&mut self, piece: u32, mut send: impl FnMut(Message<'_>)) {
        if self.config.fast && self.is_starting() && !self.offered.contains(&piece) && self.offered.push(piece).is_ok()
        {
            send(Message::AllowedFast(piece));
        }
    }

    /// Advises a piece, which we must have: some clients read Suggest as Have.
    pub fn suggest(&self, piece: u32, mut send: impl FnMut(Message<'_>)) {
        if self.config.fast {
            send(Message::Suggest(piece));
        }
    }

    /// Requests a block, unless we are choked for its piece or `OUT` requests are open.
    #[must_use]
    pub fn request(&mut self, block: Block, mut send: impl FnMut(Message<'_>)) -> bool {
        if !self.may_request(block.piece) {
            return false;
        }
        // Some peers never answer a Cancel, which must not use up the room for good.
        if self.sent.is_full()
            && let Some(oldest) = self.sent.iter().position(|sent| sent.cancelled)
        {
            self.sent.remove(oldest);
            self.forgotten = self.forgotten.saturating_add(1);
        }
        if self.sent.push(Sent { block, cancelled: false }).is_err() {
            return false;
        }
        self.wanted = (self.wanted.0 + 1, self.wanted.1 + u64::from(block.length));
        send(Message::Request(block));
        true
    }

    /// Cancels the open requests that are `unwanted`. Their blocks may still arrive.
    pub fn cancel(&mut self, unwanted: impl Fn(Block) -> bool, mut send: impl FnMut(Message<'_>)) {
        for sent in self.sent.iter_mut().filter(|sent| !sent.cancelled && unwanted(sent.block)) {
            sent.cancelled = true;
            self.wanted = without(self.wanted, sent.block);
            send(Message::Cancel(sent.block));
        }
    }

    /// The next block to serve. The caller now owes its one answer: the Piece, or
    /// [`reject`](Self::reject).
    pub fn poll_upload(&mut self) -> Option<Block> {
        (!self.uploads.is_empty()).then(|| self.uploads.remove(0))
    }

    /// Declines a block taken from [`poll_upload`](Self::poll_upload).
    pub fn reject(&self, block: Block, mut send: impl FnMut(Message<'_>)) {
        if self.config.fast {
            send(Message::Reject(block));
        }
    }

    /// Whether blocks of `piece` may be requested now.
    pub fn may_request(&self, piece: u32) -> bool {
        !self.choked || self.allowed.contains(&piece)
    }

    /// Our open requests that are not cancelled, oldest first.
    pub fn requests(&self) -> impl Iterator<Item = Block> {
        self.sent.iter().filter(|sent| !sent.cancelled).map(|sent| sent.block)
    }

    /// The number and the bytes of [`requests`](Self::requests), without a walk through them.
    #[cfg(feature = "alloc")]
    pub(crate) fn requested(&self) -> (usize, usize) {
        (self.wanted.0 as usize, self.wanted.1 as usize)
    }

    /// The peer's requests that wait to be served, oldest first.
    pub fn uploads(&self) -> &[Block] {
        &self.uploads
    }

    /// The pieces that we may request while choked.
    pub fn allowed(&self) -> &[u32] {
        &self.allowed
    }

    /// Whether the peer has said which pieces it starts with, or has passed the place for that.
    pub fn is_opened(&self) -> bool {
        self.opened
    }

    /// Whether the peer chokes us.
    pub fn is_choked(&self) -> bool {
        self.choked
    }

    /// Whether we choke the peer.
    pub fn is_choking(&self) -> bool {
        self.choking
    }

    /// Whether the peer wants something of ours.
    pub fn is_peer_interested(&self) -> bool {
        self.peer_interested
    }

    /// Whether the peer has announced at most `k` pieces.
    pub fn is_starting(&self) -> bool {
        self.peer_pieces as usize <= self.config.k
    }

    fn check_order(&mut self, message: &Message<'_>) -> Result<(), Violation> {
        use Message::{AllowedFast, Bitfield, Extended, HaveAll, HaveNone, KeepAlive, Reject, Suggest, Unknown};
        if !self.config.fast && matches!(message, Suggest(_) | HaveAll | HaveNone | Reject(_) | AllowedFast(_)) {
            return Err(Violation::FastIsOff);
        }
        match message {
            KeepAlive | Extended { .. } | Unknown { .. } => return Ok(()),
            Bitfield(part) if !part.is_first() => {}
            Bitfield(_) | HaveAll if self.config.late_bitfields => self.peer_pieces = 0,
            Bitfield(_) | HaveAll | HaveNone if self.opened => return Err(Violation::LateBitfield),
            Bitfield(_) | HaveAll | HaveNone => {}
            _ if self.config.fast && !self.opened => return Err(Violation::MissingBitfield),
            _ => {}
        }
        self.opened = true;
        Ok(())
    }

    fn handle_bitfield<'a>(&mut self, part: Part<'a>) -> Result<PeerEvent<'a>, Violation> {
        let pieces = self.config.layout.map(Layout::pieces);
        let spare_bits = pieces.map_or(0, |pieces| (1u8 << (pieces.wrapping_neg() % 8)) - 1);
        if pieces.map_or(part.total > Layout::MAX_PIECES / 8, |pieces| part.total != pieces.div_ceil(8))
            || (part.is_last() && part.bytes.last().is_some_and(|last| last & spare_bits != 0))
        {
            return Err(Violation::Bitfield);
        }
        self.peer_pieces = self.peer_pieces.saturating_add(count_bits(part.bytes));
        Ok(PeerEvent::HasBits(part))
    }

    fn handle_request<'a>(
        &mut self,
        block: Block,
        have: impl Fn(u32) -> bool,
        send: impl FnMut(Message<'_>),
    ) -> Result<Option<PeerEvent<'a>>, Violation> {
        let end = u64::from(block.begin) + u64::from(block.length);
        if block.length == 0 || self.config.layout.is_some_and(|layout| end > layout.size(block.piece).into()) {
            return Err(Violation::BlockRange);
        }
        let permitted = !self.choking || (self.offered.contains(&block.piece) && self.is_starting());
        let can_serve = self.config.layout.is_some() && block.length <= self.config.max_block && have(block.piece);
        if permitted && can_serve && self.uploads.push(block).is_ok() {
            return Ok(Some(PeerEvent::Requested(block)));
        }
        self.reject(block, send);
        Ok(None)
    }

    fn handle_reject<'a>(&mut self, block: Block) -> Result<Option<PeerEvent<'a>>, Violation> {
        let Some(sent) = self.take_sent(block, true) else {
            self.forgotten = self.forgotten.checked_sub(1).ok_or(Violation::UnrequestedReject)?;
            return Ok(None);
        };
        if sent.cancelled {
            return Ok(None);
        }
        if self.choked {
            // The offer is withdrawn in effect, and asking again would only loop.
            self.retain_allowed(|piece| piece != block.piece);
        }
        Ok(Some(PeerEvent::Rejected(block)))
    }

    /// A block may be requested again after a Cancel that is never answered. So its data ends the
    /// wanted request first, and a Reject the `cancelled` one.
    fn take_sent(&mut self, block: Block, cancelled: bool) -> Option<Sent> {
        let find = |cancelled| self.sent.iter().position(|sent| sent.block == block && sent.cancelled == cancelled);
        let sent = self.sent.remove(find(cancelled).or_else(|| find(!cancelled))?);
        if !sent.cancelled {
            self.wanted = without(self.wanted, block);
        }
        Some(sent)
    }

    fn exists(&self, piece: u32) -> bool {
        piece < self.config.layout.map_or(Layout::MAX_PIECES, Layout::pieces)
    }
}

fn without((count, bytes): (u32, u64), block: Block) -> (u32, u64) {
    (count - 1, bytes - u64::from(block.length))
}

fn count_bits(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |sum, byte| sum.saturating_add(byte.count_ones()))
}

#[cfg(all(test, feature = "alloc"))]
mod tests {
    use super::*;

    #[test]
    fn the_totals_follow_the_requests() {
        let mut peer = Peer::<8, 0>::new(PeerConfig::new(true, None), &[], |_| {});
        let block = |piece| Block { piece, begin: 0, length: 10 * piece };
        let receive = |peer: &mut Peer<8, 0>, message| _ = peer.handle_message(message, |_| false, |_| {}).unwrap();
        receive(&mut peer, Message::HaveAll);
        receive(&mut peer, Message::Unchoke);
        assert!((1..=4).all(|piece| peer.request(block(piece), |_| {})));
        assert_eq!(peer.requested(), (4, 100));
        peer.cancel(|block| block.piece == 1, |_| {});
        receive(&mut peer, Message::Reject(block(1)));
        assert_eq!(peer.requested(), (3, 90));
        receive(&mut peer, Message::Reject(block(3)));
        assert_eq!(peer.requested(), (2, 60));
    }
}
