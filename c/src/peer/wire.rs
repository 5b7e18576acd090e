//! The core's peer, with what C would otherwise need callbacks for: our bitfield, and the bytes
//! that wait to be sent.

use std::collections::VecDeque;

use lanfirst_core::bt::{Block, Decoder, FastCheck, FastSeed, Message, Part, Peer, PeerConfig, PeerEvent, Violation};
use lanfirst_core::{Id, Layout};

use crate::status::{Result, Status};

/// Requests in each direction: 4 MiB, in blocks of the usual size.
const REQUESTS: usize = 256;
/// Once this much waits to be sent, every call that could add to it is refused.
const BACKLOG: usize = 256 << 10;
/// The longest payload that the core's own decoder takes.
const MAX_EXTENDED: usize = 1 << 20;

pub(super) type Machine = Peer<REQUESTS, REQUESTS>;

/// What the offers that we get are compared with.
pub(super) struct OfferCheck {
    pub(super) policy: FastCheck,
    pub(super) own: FastSeed,
    pub(super) info_hash: Id,
}

pub(super) struct Wire {
    machine: Machine,
    decoder: Decoder,
    check: OfferCheck,
    layout: Option<Layout>,
    bitfield: Vec<u8>,
    outbox: VecDeque<u8>,
    violation: Option<Violation>,
}

impl Wire {
    /// An empty `bitfield` stands for no pieces.
    pub(super) fn new(config: PeerConfig, check: OfferCheck, bitfield: &[u8]) -> Result<Self> {
        let pieces = config.layout.map_or(0, Layout::pieces);
        let size = pieces.div_ceil(8) as usize;
        let has_spare_bit = (pieces..size as u32 * 8).any(|piece| has(bitfield, piece));
        if has_spare_bit || !(bitfield.is_empty() || bitfield.len() == size) {
            return Err(Status::Invalid);
        }
        let (mut bitfield, mut outbox) = (bitfield.to_vec(), VecDeque::new());
        bitfield.resize(size, 0);
        let machine = Machine::new(config, &bitfield, |message| queue(&mut outbox, message));
        let (decoder, layout) = (Decoder::default(), config.layout);
        Ok(Self { machine, decoder, check, layout, bitfield, outbox, violation: None })
    }

    /// Takes one message, or one part of it, off the front of `bytes`. A violation is final.
    pub(super) fn handle_bytes<'a>(
        &mut self,
        bytes: &mut &'a [u8],
    ) -> std::result::Result<Option<PeerEvent<'a>>, Violation> {
        self.violation.map_or(Ok(()), Err)?;
        self.read(bytes).inspect_err(|&violation| self.violation = Some(violation))
    }

    /// Moves waiting bytes to `buffer`, and says how many.
    pub(super) fn poll_transmit(&mut self, buffer: &mut [u8]) -> usize {
        std::io::Read::read(&mut self.outbox, buffer).unwrap_or(0)
    }

    pub(super) fn set_layout(&mut self, layout: Layout) -> Result {
        if *self.layout.get_or_insert(layout) != layout {
            return Err(Status::Invalid);
        }
        self.bitfield.resize(layout.pieces().div_ceil(8) as usize, 0);
        self.machine.set_layout(layout);
        self.machine.retain_allowed(|piece| self.check.accepts(self.layout, piece));
        Ok(())
    }

    pub(super) fn have(&mut self, piece: u32) -> Result {
        self.check_piece(piece)?;
        if !has(&self.bitfield, piece) {
            self.act(|_, send| send(Message::Have(piece)))?;
            self.bitfield[piece as usize / 8] |= 0x80 >> (piece % 8);
        }
        Ok(())
    }

    pub(super) fn request(&mut self, block: Block) -> Result {
        let size = self.layout.map_or(0, |layout| layout.size(block.piece));
        if block.length == 0 || block.begin.checked_add(block.length).is_none_or(|end| end > size) {
            return Err(Status::Invalid);
        }
        self.act(|machine, send| machine.request(block, send))?.then_some(()).ok_or(Status::Nothing)
    }

    /// Answers the oldest of the peer's requests with its `data`, or else with a Reject.
    pub(super) fn answer(&mut self, block: Block, data: Option<&[u8]>) -> Result {
        if self.machine.uploads().first() != Some(&block) {
            return Err(Status::Stale);
        }
        let data = data.map(|data| data.get(..block.length as usize).ok_or(Status::ShortBuffer)).transpose()?;
        self.act(|machine, send| {
            machine.poll_upload();
            match data.map(Part::whole) {
                Some(data) => send(Message::Piece { piece: block.piece, begin: block.begin, data }),
                None => machine.reject(block, send),
            }
        })
    }

    pub(super) fn send_extended(&mut self, id: u8, payload: &[u8]) -> Result {
        if payload.len() > MAX_EXTENDED {
            return Err(Status::Invalid);
        }
        self.act(|_, send| send(Message::Extended { id, payload: Part::whole(payload) }))
    }

    /// Lets the machine send, if there is room.
    pub(super) fn act<T>(&mut self, call: impl FnOnce(&mut Machine, &mut dyn FnMut(Message<'_>)) -> T) -> Result<T> {
        self.check_room()?;
        Ok(call(&mut self.machine, &mut |message| queue(&mut self.outbox, message)))
    }

    pub(super) fn check_room(&self) -> Result {
        if self.outbox.len() < BACKLOG { Ok(()) } else { Err(Status::Backlog) }
    }

    pub(super) fn check_piece(&self, piece: u32) -> Result {
        if piece < self.layout.map_or(0, Layout::pieces) { Ok(()) } else { Err(Status::Invalid) }
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.machine
    }

    fn read<'a>(&mut self, bytes: &mut &'a [u8]) -> std::result::Result<Option<PeerEvent<'a>>, Violation> {
        let Some(message) = self.decoder.decode(bytes)? else { return Ok(None) };
        let send = |message: Message<'_>| queue(&mut self.outbox, message);
        match self.machine.handle_message(message, |piece| has(&self.bitfield, piece), send)? {
            Some(PeerEvent::AllowedFast(offer)) if !self.check.accepts(self.layout, offer) => {
                self.machine.retain_allowed(|piece| piece != offer);
                Ok(None)
            }
            event => Ok(event),
        }
    }
}

impl OfferCheck {
    /// An offer that comes before the layout is kept until that is known.
    fn accepts(&self, layout: Option<Layout>, piece: u32) -> bool {
        layout.is_none_or(|layout| self.policy.accepts(self.own, &self.info_hash, layout.pieces(), piece))
    }
}

fn queue(outbox: &mut VecDeque<u8>, message: Message<'_>) {
    message.encode(|bytes| outbox.extend(bytes));
}

fn has(bitfield: &[u8], piece: u32) -> bool {
    bitfield.get(piece as usize / 8).is_some_and(|byte| byte & (0x80 >> (piece % 8)) != 0)
}
