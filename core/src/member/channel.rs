//! One peer wire: what the peer has, what we are fetching from it, and what we owe it.

use super::action::{Events, Offence};
use super::content::Content;
use super::extended::{Extended, Reader};
use super::frontier::Frontier;
use super::outbox::{MAX_REQUESTS, Outbox, Source, Wire};
use super::storage::{Appender, Storage};
use super::task::{BLOCK, Target, Task};
use super::upload::Upload;
use crate::Instant;
use crate::bt::extension::ExtensionHandshake;
use crate::bt::{Decoder, Message, Part, PeerConfig, PeerEvent, Violation};

/// Why a link must close.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The peer breaks the protocol, stalls, or refuses what it has offered.
    Useless,
    Offence(Offence),
}

impl From<Violation> for Fault {
    fn from(_: Violation) -> Self {
        Self::Useless
    }
}

pub(super) struct Channel {
    wire: Wire,
    decoder: Decoder,
    extended: Reader,
    outbox: Outbox,
    upload: Upload,
    task: Option<Task>,
    /// The pieces that the peer has, among those that we lack.
    theirs: Frontier,
    /// What the peer has said of itself.
    told: ExtensionHandshake,
    is_seed: bool,
    /// When content or metadata last moved, in either direction.
    active: Instant,
    has_delivered: bool,
}

impl Channel {
    pub(super) fn new(now: Instant, content: &Content<'_, impl Storage>) -> Self {
        let mut outbox = Outbox::default();
        let mut wire =
            Wire::new(PeerConfig::new(true, content.layout()), content.bitfield(), |message| match message {
                Message::Bitfield(Part { total, .. }) => {
                    let header = Message::Bitfield(Part { total, offset: 0, bytes: &[] });
                    outbox.send_from(header, Source::Bitfield, 0..total.into());
                }
                _ => outbox.send(message),
            });
        // A member has so few links that each can have an upload slot.
        wire.set_choking(false, |message| outbox.send(message));
        Self {
            wire,
            decoder: Decoder::default(),
            extended: Reader::default(),
            upload: Upload::new(&mut outbox, content),
            outbox,
            task: None,
            theirs: Frontier::default(),
            told: ExtensionHandshake::default(),
            is_seed: false,
            active: now,
            has_delivered: false,
        }
    }

    pub(super) fn handle_bytes(
        &mut self,
        now: Instant,
        mut bytes: &[u8],
        content: &mut Content<'_, impl Storage>,
        events: &mut Events,
    ) -> Result<(), Fault> {
        while let Some(message) = self.decoder.decode(&mut bytes)? {
            if let Some(layout) = content.layout() {
                self.wire.set_layout(layout);
            }
            let has = |piece| content.has(piece);
            match self.wire.handle_message(message, has, |message| self.outbox.send(message))? {
                Some(PeerEvent::Has(piece)) => self.theirs.insert(piece, has),
                Some(PeerEvent::HasBits(part)) => part.pieces().for_each(|piece| self.theirs.insert(piece, has)),
                Some(PeerEvent::HasAll) => {
                    self.theirs = Frontier::ALL;
                    self.is_seed = true;
                    self.upload.stop_telling();
                }
                Some(PeerEvent::Data { block, data }) => {
                    let (target, offset) = (Target::Piece(block.piece), u64::from(block.begin + data.offset));
                    let appender = self.task.as_mut().and_then(|it| it.accept(now, target, offset, data.bytes.len()));
                    let stored = appender.and_then(|appender| store(appender, [data.bytes, &[]], content, events));
                    self.handle_stored(now, stored, content, events)?;
                }
                Some(PeerEvent::Rejected(_)) if !self.wire.is_choked() => return Err(Fault::Useless),
                Some(PeerEvent::Unchoked) if self.wire.requests().next().is_none() => {
                    self.task.iter_mut().for_each(|task| task.extend(now));
                }
                Some(PeerEvent::Extended { id, payload }) => self.handle_extended(now, id, payload, content, events)?,
                _ => {}
            }
        }
        if self.outbox.has_overflowed() { Err(Fault::Useless) } else { Ok(()) }
    }

    /// The first thing that we lack, that the peer can send now, and that is `free`.
    pub(super) fn choose(&self, content: &Content<'_, impl Storage>, free: impl Fn(Target) -> bool) -> Option<Target> {
        let mut offers = self.offers(content);
        offers.find(|&target| {
            free(target) && if let Target::Piece(piece) = target { self.wire.may_request(piece) } else { true }
        })
    }

    pub(super) fn assign(&mut self, now: Instant, target: Target, content: &Content<'_, impl Storage>) {
        self.task = match target {
            Target::Metadata => self.told.metadata_size.map(|size| Task::metadata(now, size)),
            Target::Piece(piece) => content.layout().map(|layout| Task::piece(now, layout, piece)),
        };
    }

    /// Says whether we are interested, which depends on whether we `may_take`, and sends the
    /// requests that are due.
    pub(super) fn request(&mut self, content: &Content<'_, impl Storage>, may_take: bool) {
        let is_interested =
            content.layout().is_some() && (self.task.is_some() || (may_take && self.has_offer(content)));
        if self.outbox.has_room() {
            self.wire.set_interested(is_interested, |message| self.outbox.send(message));
        }
        let depth = self.told.queue.map_or(MAX_REQUESTS, |queue| (queue as usize).clamp(1, MAX_REQUESTS));
        let metadata_id = self.told.metadata_id.unwrap_or(0);
        if let Some(task) = &mut self.task {
            task.request(&mut self.wire, &mut self.outbox, depth, metadata_id);
        }
    }

    /// A peer that has choked us keeps its piece, unless we `have_others` who may send it.
    pub(super) fn handle_timeout(&mut self, now: Instant, have_others: bool) -> Result<(), Fault> {
        let Some(task) = self.task.as_mut().filter(|task| task.deadline() <= now) else { return Ok(()) };
        if task.target() == Target::Metadata || !self.wire.is_choked() || self.wire.requests().next().is_some() {
            return Err(Fault::Useless);
        }
        task.extend(now);
        self.task.take_if(|_| have_others);
        Ok(())
    }

    /// Fills `out` as far as it can, and gives the number of bytes.
    pub(super) fn poll_transmit(
        &mut self,
        now: Instant,
        out: &mut [u8],
        content: &mut Content<'_, impl Storage>,
        events: &mut Events,
    ) -> usize {
        let mut length = 0;
        while length < out.len() {
            if self.outbox.is_empty() {
                self.upload.refill(&mut self.wire, &mut self.outbox, content, self.told.metadata_id.unwrap_or(0));
            }
            let read = |source, offset, out: &mut [u8]| {
                self.active = now;
                let bytes = match source {
                    Source::Content => return content.serve(offset, out, events),
                    Source::Metadata => content.metadata().unwrap_or_default(),
                    Source::Bitfield => content.bitfield(),
                };
                bytes.get(offset as usize..offset as usize + out.len()).map(|it| out.copy_from_slice(it)).is_some()
            };
            match self.outbox.take(&mut out[length..], read) {
                None | Some(0) => break,
                Some(taken) => length += taken,
            }
        }
        length
    }

    pub(super) fn wants_to_send(&self, content: &Content<'_, impl Storage>) -> bool {
        !self.outbox.is_empty() || self.upload.has_work(&self.wire, content)
    }

    /// Whether the peer has something that we lack.
    pub(super) fn has_offer(&self, content: &Content<'_, impl Storage>) -> bool {
        self.offers(content).next().is_some()
    }

    /// Whether a fresh bitfield may show pieces that we had no room to remember.
    pub(super) fn may_have_more(&self, content: &Content<'_, impl Storage>) -> bool {
        self.theirs.has_overflowed() && content.layout().is_some() && !self.has_offer(content)
    }

    /// Whether the peer had every piece from the start.
    pub(super) fn is_seed(&self) -> bool {
        self.is_seed
    }

    pub(super) fn peer_is_done(&self) -> bool {
        self.is_seed || self.told.upload_only
    }

    pub(super) fn task(&self) -> Option<&Task> {
        self.task.as_ref()
    }

    pub(super) fn active(&self) -> Instant {
        self.active
    }

    /// Whether the peer has finished a task since the last call.
    pub(super) fn poll_delivered(&mut self) -> bool {
        core::mem::take(&mut self.has_delivered)
    }

    fn offers(&self, content: &Content<'_, impl Storage>) -> impl Iterator<Item = Target> {
        let serves_metadata = self.told.metadata_id.unwrap_or(0) != 0 && self.told.metadata_size.unwrap_or(0) != 0;
        let metadata = (content.layout().is_none() && serves_metadata).then_some(Target::Metadata);
        let end = content.layout().map_or(0, |layout| layout.pieces()).min(self.theirs.reach().end);
        let pieces = (content.first_missing()..end).filter(|&piece| self.theirs.contains(piece) && !content.has(piece));
        metadata.into_iter().chain(pieces.map(Target::Piece))
    }

    fn handle_extended(
        &mut self,
        now: Instant,
        id: u8,
        part: Part<'_>,
        content: &mut Content<'_, impl Storage>,
        events: &mut Events,
    ) -> Result<(), Fault> {
        match self.extended.read(id, part)? {
            Some(Extended::Handshake(news)) => {
                self.told.update(news);
                let room = content.storage().metadata().len();
                if content.layout().is_none() && self.told.metadata_size.is_some_and(|size| size as usize > room) {
                    return Err(Fault::Offence(Offence::LongMetadata));
                }
            }
            Some(Extended::Request { .. }) if self.told.metadata_id.unwrap_or(0) == 0 => {}
            Some(Extended::Request { piece }) => {
                self.upload.queue_metadata(piece).then_some(()).ok_or(Fault::Useless)?
            }
            Some(Extended::Reject) => return Err(Fault::Useless),
            Some(Extended::Data { piece, offset, runs }) => {
                let offset = u64::from(piece) * u64::from(BLOCK) + u64::from(offset);
                let length = runs[0].len() + runs[1].len();
                let appender = self.task.as_mut().and_then(|task| task.accept(now, Target::Metadata, offset, length));
                let stored = appender.and_then(|appender| store(appender, runs, content, events));
                self.handle_stored(now, stored, content, events)?;
            }
            None => {}
        }
        Ok(())
    }

    /// `missing` is what the task lacks after bytes have been stored for it, if any were.
    fn handle_stored(
        &mut self,
        now: Instant,
        missing: Option<u32>,
        content: &mut Content<'_, impl Storage>,
        events: &mut Events,
    ) -> Result<(), Fault> {
        if missing.is_some() {
            self.active = now;
        }
        let Some(task) = self.task.take_if(|_| missing == Some(0)) else { return Ok(()) };
        match task.target() {
            Target::Metadata if !content.adopt_metadata(events) => Err(Fault::Offence(Offence::BadMetadata)),
            Target::Piece(piece) if !content.adopt_piece(piece, events) => {
                Err(Fault::Offence(Offence::BadPiece(piece)))
            }
            _ => {
                self.has_delivered = true;
                Ok(())
            }
        }
    }
}

fn store(
    appender: &mut Appender,
    runs: [&[u8]; 2],
    content: &mut Content<'_, impl Storage>,
    events: &mut Events,
) -> Option<u32> {
    runs.iter().all(|run| content.append(appender, run, events)).then(|| appender.missing())
}
