//! The pieces that are under way, from the wire to the holding: written, hashed, and gained or not.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::padding::Padding;
use super::piece::{Culprit, Piece, Sender, Trust};
use crate::Layout;
use crate::node::tally::Provider;
use crate::node::transfers::scope::Scope;
use crate::node::{Content, Job, Write};
use crate::torrent::Info;

/// Where arriving content goes.
pub type Sink<'a> = dyn FnMut(Write, &[u8]) + 'a;

pub enum Verdict {
    /// The holding has the piece now. `differs` if an earlier copy of it had another hash.
    Gained {
        provider: Provider,
        differs: bool,
    },
    Wrong(Culprit, Trust),
    Unreadable,
}

pub struct Verifier {
    layout: Layout,
    padding: Padding,
    /// Sorted by index. Most pieces join at the back and leave at the front. Those that are being
    /// hashed have a job.
    pieces: VecDeque<(Piece, Option<Job>)>,
    /// Kept so that a new piece needs no allocation.
    spare: Vec<Piece>,
}

impl Verifier {
    pub fn new(scope: &Scope<'_>, layout: Layout) -> Self {
        let info = scope.holding.content().and_then(Content::info).filter(|_| scope.cx.config().pads_with_zeros);
        let padding = info.and_then(|info| Info::parse(info).ok()).map(Padding::of).unwrap_or_default();
        Self { layout, padding, pieces: VecDeque::new(), spare: Vec::new() }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Piece> + Clone {
        self.pieces.iter().map(|(piece, _)| piece)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Piece> {
        self.pieces.iter_mut().map(|(piece, _)| piece)
    }

    pub fn get(&self, index: u32) -> Option<&Piece> {
        self.place(index).ok().map(|place| &self.pieces[place].0)
    }

    pub fn get_mut(&mut self, index: u32) -> Option<&mut Piece> {
        self.place(index).ok().map(|place| &mut self.pieces[place].0)
    }

    pub fn get_or_begin(&mut self, index: u32) -> &mut Piece {
        let place = self.place(index).unwrap_or_else(|place| {
            self.pieces
                .insert(place, (Piece::new(index, self.padding.needed(self.layout, index), self.spare.pop()), None));
            place
        });
        &mut self.pieces[place].0
    }

    pub fn remove(&mut self, index: u32) {
        self.spare.extend(self.place(index).ok().and_then(|place| self.pieces.remove(place)).map(|(piece, _)| piece));
    }

    /// Passes on the bytes that are new, and says how many they were.
    pub fn store(
        &mut self,
        scope: &mut Scope<'_>,
        (index, begin): (u32, u32),
        bytes: &[u8],
        sender: Sender,
        sink: &mut Sink<'_>,
    ) -> usize {
        let (start, mut rest, mut stored) = (self.layout.offset(index), begin..begin + bytes.len() as u32, 0);
        let Some(piece) = self.get_mut(index) else { return 0 };
        while let Some(new) = piece.fill(rest.clone(), sender) {
            let (offset, length) = (start + u64::from(new.start), new.end - new.start);
            let write = Write { transfer: scope.id, offset, piece: index, begin: new.start, length };
            sink(write, &bytes[(new.start - begin) as usize..(new.end - begin) as usize]);
            stored += new.len();
            rest.start = new.end;
        }
        scope.window.handle_received(stored);
        stored
    }

    /// Has a piece hashed once its last write has landed. True if a spoiled piece can now start over.
    pub fn handle_written(&mut self, scope: &mut Scope<'_>, index: u32) -> bool {
        let Ok((piece, job)) = self.place(index).map(|place| &mut self.pieces[place]) else { return false };
        let starts_over = piece.handle_written();
        if piece.is_written() && job.is_none() {
            *job = Some(scope.verify(index));
        }
        starts_over
    }

    /// `None` if the job no longer matters.
    pub fn handle_hash(
        &mut self,
        scope: &mut Scope<'_>,
        job: Job,
        index: u32,
        hash: Option<[u8; 20]>,
    ) -> Option<Verdict> {
        let (piece, pending) = self.place(index).ok().map(|place| &mut self.pieces[place])?;
        pending.take_if(|pending| *pending == job)?;
        let Some(hash) = hash else { return Some(Verdict::Unreadable) };
        let known = scope.holding.content()?.hashes()[index as usize];
        if !(if scope.holding.is_torrent() { hash == known } else { piece.is_as_vouched(hash) }) {
            let (culprit, trust) = piece.blame();
            return Some(Verdict::Wrong(culprit, trust));
        }
        scope.holding.learn_hash(index, hash);
        scope.holding.gain(index, piece.is_unconfirmed());
        piece.providers().for_each(|(provider, bytes)| scope.holding.tally_mut().credit(provider, bytes.into()));
        let (provider, _) = piece.providers().next()?;
        // Padding counts as the source's, whether it was sent or not.
        scope.holding.tally_mut().credit(provider, (self.layout.size(index) - piece.received()).into());
        self.remove(index);
        Some(Verdict::Gained { provider, differs: hash != known })
    }

    fn place(&self, index: u32) -> Result<usize, usize> {
        self.pieces.binary_search_by_key(&index, |(piece, _)| piece.index())
    }
}
