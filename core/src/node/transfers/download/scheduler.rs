//! Which peer is asked for which block.
//!
//! A piece has one owner at a time. It changes hands, keeping the bytes that it has, when its owner
//! goes, rejects it, stalls, or is much slower than a peer with nothing to do.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::time::Duration;

use super::picker::Picker;
use super::piece::{Owner, Piece, Trust, UNIT};
use super::verifier::Verifier;
use crate::bt::Block;
use crate::node::ConnId;
use crate::node::tally::Account;
use crate::node::transfers::channel::Channel;
use crate::node::transfers::pace::{Meter, bytes_in};
use crate::node::transfers::scope::Scope;
use crate::node::transfers::window::Window;
use crate::{Instant, Layout};

const BIG_BLOCK: u32 = 128 << 10;
/// Pieces under way. Past half of it, those that nobody works on lose what they have.
const MAX_PIECES: usize = 2048;
/// Blocks requested of a peer whose rate is low or unknown.
const MIN_DEPTH: u64 = 4;

pub struct Scheduler {
    picker: Picker,
    suppliers: BTreeMap<ConnId, Supplier>,
    /// False only if every open piece has an owner.
    may_have_unowned: bool,
}

/// How one channel is doing as a source.
#[derive(Default)]
struct Supplier {
    account: Option<Account>,
    /// Its share of the window.
    requested: usize,
    /// The piece whose blocks are being requested, and where the search for the next one starts.
    current: Option<u32>,
    cursor: u32,
    /// Whether the last search found nothing, and nothing has changed since.
    is_exhausted: bool,
    meter: Meter,
    busy_since: Instant,
    heard: Instant,
    /// Pieces that it has rejected, and until when it is not asked for them.
    avoided: heapless::Vec<(u32, Instant), 4>,
}

impl Scheduler {
    pub fn new(scope: &mut Scope<'_>, layout: Layout, in_order: bool) -> Self {
        let mut picker = Picker::new(layout.pieces(), scope.holding.have(), in_order);
        scope.holding.unwanted().iter().for_each(|piece| _ = picker.take(piece));
        let mut scheduler = Self { picker, suppliers: BTreeMap::new(), may_have_unowned: false };
        for channel in scope.channels.iter_mut() {
            channel.has().iter().for_each(|piece| scheduler.count_copy(piece));
            channel.update_interest(scope.cx);
        }
        let conns: Vec<_> = scope.channels.iter().map(Channel::conn).collect();
        conns.into_iter().for_each(|conn| scheduler.add(scope, conn));
        scheduler
    }

    /// Gives back its share of the window.
    pub fn stop(&mut self, scope: &mut Scope<'_>) {
        for (conn, supplier) in core::mem::take(&mut self.suppliers) {
            scope.window.handle_requested(supplier.requested, 0);
            scope.channels.get_mut(conn).into_iter().for_each(|channel| channel.cancel(scope.cx, |_| true));
        }
    }

    pub fn add(&mut self, scope: &mut Scope<'_>, conn: ConnId) {
        let cursor = scope.cx.random() as u32 % scope.holding.layout().map_or(1, |layout| layout.pieces().max(1));
        self.suppliers.insert(conn, Supplier { cursor, ..Supplier::default() });
    }

    pub fn remove(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier, channel: &Channel) {
        let Some(supplier) = self.suppliers.remove(&channel.conn()) else { return };
        scope.window.handle_requested(supplier.requested, 0);
        channel.has().iter().for_each(|piece| self.picker.count_copy(piece, -1));
        self.release_where(scope, pieces, |piece| piece.owner() == Some(Owner::Peer(channel.conn())));
    }

    /// One more peer has this piece.
    pub fn count_copy(&mut self, piece: u32) {
        self.picker.count_copy(piece, 1);
    }

    pub fn account(&mut self, scope: &mut Scope<'_>, conn: ConnId) -> Option<Account> {
        let (supplier, channel) = self.suppliers.get_mut(&conn).zip(scope.channels.get(conn))?;
        Some(*supplier.account.get_or_insert_with(|| scope.holding.tally_mut().account(channel.terms().source)))
    }

    pub fn conn_of(&self, account: Account) -> Option<ConnId> {
        self.suppliers.iter().find(|(_, supplier)| supplier.account == Some(account)).map(|(conn, _)| *conn)
    }

    /// The peer may have something new for us.
    pub fn handle_offer(&mut self, conn: ConnId) {
        self.suppliers.entry(conn).and_modify(|supplier| supplier.is_exhausted = false);
    }

    pub fn handle_block(&mut self, scope: &mut Scope<'_>, conn: ConnId, bytes: usize) {
        if let Some((supplier, channel)) = self.suppliers.get_mut(&conn).zip(scope.channels.get(conn)) {
            supplier.heard = scope.cx.now();
            supplier.meter.count(bytes);
            supplier.recount(channel, scope.window);
        }
    }

    pub fn handle_rejected(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier, conn: ConnId, index: u32) {
        let Some((supplier, channel)) = self.suppliers.get_mut(&conn).zip(scope.channels.get_mut(conn)) else { return };
        supplier.recount(channel, scope.window);
        // After a Choke, the Rejects are routine and the rest of them are on their way.
        let is_refusal = !channel.peer().is_choked() && !supplier.avoids(index);
        if is_refusal && supplier.avoided.push((index, scope.cx.now() + channel.pace().timeout)).is_err() {
            channel.snub(scope.cx.now());
        }
        self.release_where(scope, pieces, |piece| piece.index() == index && piece.owner() == Some(Owner::Peer(conn)));
        self.request_everywhere(scope, pieces);
    }

    pub fn handle_choked(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier, conn: ConnId) {
        self.cancel(scope, conn, |_| false);
        self.release_unrequested(scope, pieces);
        self.request_everywhere(scope, pieces);
    }

    /// A piece is full, so whatever else is requested of it would be wasted.
    pub fn handle_full(&mut self, scope: &mut Scope<'_>, index: u32) {
        let mut conn = ConnId(0);
        while let Some(next) = self.after(conn) {
            conn = next;
            self.cancel(scope, conn, |block| block.piece == index);
        }
    }

    pub fn request_everywhere(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier) {
        let mut conn = ConnId(0);
        while let Some(next) = self.after(conn) {
            conn = next;
            self.request(scope, pieces, conn);
        }
    }

    /// Keeps as much requested of a peer as it delivers in a round trip or so.
    pub fn request(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier, conn: ConnId) {
        let (now, window, sources) = (scope.now(), scope.cx.limits().window, scope.cx.config().sources);
        let is_ready = |it: &Supplier| !it.is_exhausted && (it.requested > 0 || self.sources() < sources);
        let is_ready = self.suppliers.get(&conn).is_some_and(is_ready);
        // A lone peer leaves half of the window to the next.
        let share = window / self.sources().max(2).min(sources.max(1));
        let channel = scope.channels.get_mut(conn).filter(|channel| is_ready && channel.is_useful());
        let Some((supplier, channel)) = self.suppliers.get_mut(&conn).zip(channel) else { return };
        if supplier.requested == 0 {
            supplier.heard = now;
            supplier.busy_since = now;
        }
        let length = if channel.terms().big_blocks && window >= 16 * BIG_BLOCK as usize { BIG_BLOCK } else { UNIT };
        let depth = bytes_in(channel.pace().horizon, supplier.meter.rate()).max(MIN_DEPTH * u64::from(length));
        let depth = depth.min(share.max(1) as u64) as usize;
        while supplier.requested < depth && channel.takes_requests() && scope.window.admits(length) {
            let current = supplier.current.filter(|index| channel.peer().may_request(*index));
            let current =
                current.and_then(|index| pieces.get_mut(index)).filter(|it| it.owner() == Some(Owner::Peer(conn)));
            match current.and_then(|piece| piece.next_block(length)) {
                Some(block) if channel.request(scope.cx, block) => supplier.recount(channel, scope.window),
                Some(_) => return,
                None => {
                    supplier.current = supplier.choose(channel, &mut self.picker, pieces, &mut self.may_have_unowned);
                    let Some(index) = supplier.current else { return supplier.is_exhausted = true };
                    pieces.get_or_begin(index).assign(Owner::Peer(conn), now);
                }
            }
        }
    }

    /// The origin's response has reached a piece that is needed from there.
    pub fn give_to_origin(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier, index: u32) {
        self.release_where(scope, pieces, |it| {
            it.owner() == Some(Owner::Origin) || (it.index() == index && it.owner().is_some())
        });
        self.picker.take(index);
        pieces.get_or_begin(index).assign(Owner::Origin, scope.now());
    }

    /// Takes open pieces from their owners, cancelling what is still requested of them.
    pub fn release_where(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier, chosen: impl Fn(&Piece) -> bool) {
        pieces.iter_mut().filter(|piece| piece.is_open() && chosen(piece)).for_each(|piece| self.release(scope, piece));
    }

    /// Drops what a piece has. From now on only those that `trust` names may bring it.
    pub fn start_over(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier, index: u32, trust: Trust) {
        let Some(piece) = pieces.get_mut(index) else { return };
        self.release(scope, piece);
        if piece.spoil(trust) && trust == Trust::Anyone {
            pieces.remove(index);
            self.picker.put_back(index);
        }
        scope.hurry();
    }

    /// Some piece has no owner, so every peer may have something to do again.
    pub fn offer_again(&mut self) {
        self.may_have_unowned = true;
        self.suppliers.values_mut().for_each(|supplier| supplier.is_exhausted = false);
    }

    /// The timed rules. `elapsed` is the time since they last ran.
    pub fn handle_tick(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier, elapsed: Duration, origin_rate: u64) {
        let now = scope.now();
        for (conn, supplier) in &mut self.suppliers {
            let Some(channel) = scope.channels.get_mut(*conn) else { continue };
            supplier.meter.sample(elapsed, 2 * channel.pace().horizon, supplier.requested > 0);
            supplier.avoided.retain(|(_, until)| *until > now);
            if supplier.requested > 0 && now - supplier.heard >= channel.timeout() * channel.sharers() {
                debug!("{:?} has stalled", channel.terms().source);
                channel.cancel(scope.cx, |_| true);
                channel.snub(now);
                supplier.recount(channel, scope.window);
            }
        }
        self.displace_slowest(scope);
        self.release_unrequested(scope, pieces);
        if pieces.iter().len() > MAX_PIECES / 2 {
            let unowned: Vec<_> =
                pieces.iter().filter(|it| it.owner().is_none() && it.is_open()).map(Piece::index).collect();
            unowned.into_iter().for_each(|index| self.start_over(scope, pieces, index, Trust::Anyone));
        }
        self.offer_again();
        self.request_everywhere(scope, pieces);
        let idle = self.suppliers.iter().filter(|(_, supplier)| supplier.is_exhausted && supplier.requested == 0);
        for conn in idle.map(|(conn, _)| *conn).collect::<Vec<_>>() {
            if let Some(piece) = self.lagging(scope, pieces, conn, origin_rate).and_then(|index| pieces.get_mut(index))
            {
                self.release(scope, piece);
                self.request(scope, pieces, conn);
            }
        }
    }

    /// How many peers have requests open.
    fn sources(&self) -> usize {
        self.suppliers.values().filter(|supplier| supplier.requested > 0).count()
    }

    /// Steps through the peers without making a list, which a block must not cost.
    fn after(&self, conn: ConnId) -> Option<ConnId> {
        self.suppliers.range(ConnId(conn.0 + 1)..).next().map(|(conn, _)| *conn)
    }

    fn cancel(&mut self, scope: &mut Scope<'_>, conn: ConnId, unwanted: impl Fn(Block) -> bool) {
        if let Some((supplier, channel)) = self.suppliers.get_mut(&conn).zip(scope.channels.get_mut(conn)) {
            channel.cancel(scope.cx, unwanted);
            supplier.recount(channel, scope.window);
        }
    }

    fn release(&mut self, scope: &mut Scope<'_>, piece: &mut Piece) {
        if let Some(Owner::Peer(conn)) = piece.release() {
            self.cancel(scope, conn, |block| block.piece == piece.index());
        }
        self.offer_again();
    }

    /// Frees the pieces whose owners are asked for nothing of them, as after a Choke.
    fn release_unrequested(&mut self, scope: &mut Scope<'_>, pieces: &mut Verifier) {
        for piece in pieces.iter_mut().filter(|piece| piece.is_open()) {
            let Some(Owner::Peer(conn)) = piece.owner() else { continue };
            let waits_for_room = |it: &Supplier| it.current == Some(piece.index()) && it.requested > 0;
            let is_requested = |it: &Channel| it.peer().requests().any(|block| block.piece == piece.index());
            if !self.suppliers.get(&conn).is_some_and(waits_for_room)
                && !scope.channels.get(conn).is_some_and(is_requested)
            {
                self.release(scope, piece);
            }
        }
    }

    /// Makes room among the sources for a peer that may be much faster than the slowest.
    fn displace_slowest(&mut self, scope: &mut Scope<'_>) {
        let all = self.suppliers.iter().filter_map(|(conn, supplier)| Some((supplier, scope.channels.get(*conn)?)));
        let (sources, mut waiting) =
            (all.clone().filter(|(it, _)| it.requested > 0), all.filter(|(it, _)| it.requested == 0));
        let best = sources.clone().map(|(supplier, _)| supplier.meter.rate()).max().unwrap_or(0);
        let tried = sources.filter(|(supplier, channel)| scope.now() - supplier.busy_since >= channel.pace().timeout);
        let Some((rate, conn)) = tried.map(|(supplier, channel)| (supplier.meter.rate(), channel.conn())).min() else {
            return;
        };
        if self.sources() >= scope.cx.config().sources
            && rate < best.max(scope.cx.config().starvation_rate.into()) / 4
            && waiting.any(|(it, channel)| channel.is_useful() && !channel.peer().is_choked() && it.may_outrun(rate))
        {
            drop(waiting);
            self.cancel(scope, conn, |_| true);
            let now = scope.now();
            scope
                .channels
                .get_mut(conn)
                .into_iter()
                .for_each(|channel| channel.rest_until(now + channel.pace().timeout));
        }
    }

    /// A piece that an idle peer should take over from a much slower owner.
    fn lagging(&self, scope: &Scope<'_>, pieces: &Verifier, conn: ConnId, origin_rate: u64) -> Option<u32> {
        let channel =
            scope.channels.get(conn).filter(|it| it.is_useful() && self.sources() < scope.cx.config().sources)?;
        let (idle, takeover) = (self.suppliers.get(&conn)?, channel.pace().takeover);
        let is_lagging = |piece: &&Piece| {
            let (rate, requested) = match piece.owner() {
                Some(Owner::Peer(owner)) => {
                    self.suppliers.get(&owner).map_or((0, 0), |it| (it.meter.rate(), it.requested))
                }
                _ => (origin_rate, 0),
            };
            let backlog = u64::from(piece.lacked()).max(requested as u64);
            piece.is_owned_for(scope.now(), takeover) && bytes_in(takeover, rate) < backlog && idle.may_outrun(rate)
        };
        let takeable =
            |it: &&Piece| it.is_open() && it.trust() == Trust::Anyone && idle.can_supply(channel, it.index());
        pieces.iter().filter(takeable).find(is_lagging).map(Piece::index)
    }
}

impl Supplier {
    /// The choice of piece: one that is begun; while choked, an allowed one; a suggested one; or
    /// else the rarest. A download that is being read takes the first in place of those two.
    fn choose(
        &mut self,
        channel: &Channel,
        picker: &mut Picker,
        pieces: &Verifier,
        may_have_unowned: &mut bool,
    ) -> Option<u32> {
        if *may_have_unowned {
            let mut unowned = pieces.iter().filter(|piece| piece.owner().is_none() && piece.is_open());
            *may_have_unowned = unowned.clone().next().is_some();
            if let Some(piece) = unowned.find(|it| !it.is_disputed() && self.can_supply(channel, it.index())) {
                return Some(piece.index());
            }
        }
        let in_order = picker.is_in_order();
        let mut take = |index: &u32| self.can_supply(channel, *index) && picker.take(*index);
        if pieces.iter().len() >= MAX_PIECES {
            return None;
        } else if channel.peer().is_choked() {
            return channel.peer().allowed().iter().copied().find(take);
        } else if let Some(index) = channel.suggested().filter(|_| !in_order).find(&mut take) {
            return Some(index);
        }
        self.cursor = picker.take_next((!channel.has_all()).then(|| channel.has()), self.cursor)?;
        Some(self.cursor)
    }

    /// Brings the window up to date with the channel's requests.
    fn recount(&mut self, channel: &Channel, window: &mut Window) {
        let (_, requested) = channel.peer().requested();
        window.handle_requested(core::mem::replace(&mut self.requested, requested), requested);
    }

    fn avoids(&self, index: u32) -> bool {
        self.avoided.iter().any(|(other, _)| *other == index)
    }

    fn can_supply(&self, channel: &Channel, index: u32) -> bool {
        channel.holds(index) && channel.peer().may_request(index) && !self.avoids(index)
    }

    fn may_outrun(&self, rate: u64) -> bool {
        self.meter.measured().is_none_or(|own| own / 2 > rate)
    }
}
