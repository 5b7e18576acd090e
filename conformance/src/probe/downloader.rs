//! The half of BEP 6 that a downloader does. Each trial takes a connection and pieces of its own.
//!
//! That a request does not come is never judged by a pause alone. The probe then makes another piece
//! available, and judges once the client has asked for that one.

use lanfirst_core::bt::{AllowedFast, FastSeed, Message, Part};

use super::connection::{Connection, Seen};
use super::seeding::Seeding;
use super::{Error, Judgement, OfferCheck, Probe, Report, closing, offers, one_opening};

/// Enough that a few pieces lie outside the largest sets of both derivations.
pub(super) const MIN_PIECES: u32 = 2 * AllowedFast::MAX_K as u32 + 16;

const CLOSED: &str = "it closed the connection early";
const IDLE: &str = "it requested nothing";

struct Trials<'a> {
    probe: &'a Probe,
    content: &'a [u8],
    /// Pieces that lie in no set that the client could expect, and that no trial has used.
    spare: Vec<u32>,
    /// The first few of the client's own set.
    own: Vec<u32>,
}

pub(super) fn judge(probe: &Probe, content: &[u8]) -> Result<Report, Error> {
    let mut main = Connection::retrying(probe, || Connection::open(probe, true))?;
    let (name, client) = (main.client(), main.far_end());
    if !main.is_fast() {
        let absent = Judgement::unseen("the client does not offer the Fast extension");
        let checked = client.is_on_i2p().then(|| [absent.clone(), absent.clone()]);
        return Ok(Report::of_downloader(name, OfferCheck::Unknown, std::array::from_fn(|_| absent.clone()), checked));
    }
    main.send([Message::HaveAll]);
    main.wait(probe.patience, |main| main.seen().iter().any(Seen::is_opening))?;
    if main.held() > 0 {
        return Err(Error::HasPieces);
    }

    let set = |seed, k| offers::canonical(probe, seed, k);
    let [own, zero] = [client.seed(), FastSeed([0; 4])].map(|seed| set(seed, AllowedFast::MAX_K));
    let spare = (0..probe.layout.pieces()).filter(|piece| !own.contains(piece) && !zero.contains(piece)).collect();
    let of_zero = set(FastSeed([0; 4]), AllowedFast::DEFAULT_K).into_iter().find(|piece| !own.contains(piece));
    // A check may use a k as small as 10, so the offers that must pass come from those.
    let own = set(client.seed(), AllowedFast::DEFAULT_K).into_iter().collect();
    let mut trials = Trials { probe, content, spare, own };

    let mut main = Seeding::new(probe, content, main);
    let (check, [patient, uses_offers]) = trials.while_choked(&mut main, of_zero)?;
    let have_all = after_unchoke(&mut main)?;
    let is_idle = main.requests().is_empty() && !main.is_closed();
    let uses_offers = if is_idle { Judgement::unseen("it requested nothing even when unchoked") } else { uses_offers };
    let opening = one_opening(main.connection().seen());
    drop(main);

    // A client that takes no further connection leaves only the rest unjudged.
    let [have_none, offer, suggest] =
        trials.advice().unwrap_or_else(|error| [(); 3].map(|()| Judgement::unseen(&error)));
    let asks_again = trials.rejects().unwrap_or_else(Judgement::unseen);
    let keeps = trials.choke().unwrap_or_else(Judgement::unseen);
    let on_i2p =
        client.is_on_i2p().then(|| [judge_check(check), trials.past_the_end().unwrap_or_else(Judgement::unseen)]);
    let reject = closing::unrequested_reject(probe, &[Message::HaveAll]).unwrap_or_else(Judgement::unseen);
    // Last, since a client may ban whoever sends it a wrong block.
    let piece = closing::unrequested_piece(probe, &[Message::HaveAll]).unwrap_or_else(Judgement::unseen);
    let judgements =
        [asks_again, keeps, piece, opening, have_all, have_none, reject, patient, offer, uses_offers, suggest];
    Ok(Report::of_downloader(name, check, judgements, on_i2p))
}

impl<'a> Trials<'a> {
    /// Rules 8 and 9. The offer that is surely good comes last, so its request shows that the others were weighed.
    fn while_choked(
        &mut self,
        seed: &mut Seeding<'_>,
        of_zero: Option<u32>,
    ) -> Result<(OfferCheck, [Judgement; 2]), Error> {
        let (foreign, own) = (self.spare_piece(), self.own_piece());
        let offered: Vec<_> = [Some(foreign), of_zero, Some(own)].into_iter().flatten().collect();
        seed.connection().send(offered.iter().copied().map(Message::AllowedFast));
        let takes_own = seed.answer_until(own, |piece| offered.contains(&piece))?;
        // What it has not asked for by the time that it has one piece, it is not going to.
        seed.connection().listen()?;
        let requests = seed.requests();
        let takes = |piece| requests.iter().any(|block| block.piece == piece);
        let check = match of_zero {
            _ if takes(foreign) => OfferCheck::Off,
            Some(piece) if takes_own && takes(piece) => OfferCheck::Lenient,
            Some(piece) if takes(piece) => OfferCheck::ZeroBytes,
            Some(_) if takes_own => OfferCheck::Strict,
            _ => OfferCheck::Unknown,
        };
        let patient = match requests.iter().filter(|block| !offered.contains(&block.piece)).count() {
            0 if seed.is_closed() => Judgement::unseen(CLOSED),
            0 => Judgement::pass("requested no other piece"),
            count => Judgement::should(format!("requested {count} blocks of pieces that we had not allowed")),
        };
        let uses_offers = match offered.iter().any(|piece| takes(*piece)) {
            true => Judgement::pass("requested an allowed piece"),
            false if seed.is_closed() => Judgement::must("closed on offers that a peer may send at any time"),
            false => Judgement::should("requested none, not even of its own set"),
        };
        Ok((check, [patient, uses_offers]))
    }

    /// Rules 5, 9 and 12: none of Have None, Allowed Fast and Suggest gives us a piece.
    fn advice(&mut self) -> Result<[Judgement; 3], Error> {
        let (offered, suggested, held) = (self.own_piece(), self.spare_piece(), self.spare_piece());
        let mut seed = self.open(&[Message::HaveNone])?;
        let unseen = |reason: &str| Judgement::unseen(reason);
        if !seed.say([Message::AllowedFast(offered)])? {
            return Ok([unseen(CLOSED), Judgement::must("closed on an offer of a piece that we lack"), unseen(CLOSED)]);
        } else if !seed.say([Message::Suggest(suggested)])? {
            return Ok([unseen(CLOSED), unseen(CLOSED), Judgement::must("closed on a suggestion")]);
        }
        seed.say([Message::Unchoke])?;
        seed.say([Message::Have(held)])?;
        let is_at_work = seed.answer_until(held, |_| false)?;
        let requests = seed.requests();
        let takes = |piece| requests.iter().any(|block| block.piece == piece);
        if requests.iter().any(|block| ![offered, suggested, held].contains(&block.piece)) {
            let blind = unseen("it requests pieces that we never named");
            return Ok([Judgement::must("requested pieces that we never announced"), blind.clone(), blind]);
        }
        let judge = |piece: Option<u32>, failure: fn(&'static str) -> Judgement| match piece.is_some_and(takes) {
            true => failure("requested that piece, which we never announced"),
            false if is_at_work => Judgement::pass("requested only the piece of a later Have"),
            false => unseen(if seed.is_closed() { CLOSED } else { IDLE }),
        };
        // BEP 6 has a MUST NOT for Allowed Fast, and calls Suggest advisory.
        Ok([
            judge(None, Judgement::must),
            judge(Some(offered), Judgement::must),
            judge(Some(suggested), Judgement::should),
        ])
    }

    /// Rule 2. A client may well wait for a new Unchoke before it believes that a second try is any use.
    fn rejects(&mut self) -> Result<Judgement, Error> {
        let Some(mut seed) = self.requested()? else { return Ok(Judgement::unseen(IDLE)) };
        let rejected = seed.take_requests();
        seed.connection().send(rejected.iter().copied().map(Message::Reject));
        let count = rejected.len();
        let asks_again = |connection: &Connection| {
            connection.seen().iter().filter(|seen| **seen == Seen::Request(rejected[0])).count() > 1
        };
        if seed.connection().wait(self.probe.patience, asks_again)? {
            return Ok(Judgement::pass("asked again"));
        }
        seed.say([Message::Choke])?;
        let crossed = seed.take_requests();
        seed.connection().send(crossed.into_iter().map(Message::Reject).chain([Message::Unchoke]));
        Ok(match seed.connection().wait(self.probe.patience, asks_again)? {
            true => Judgement::pass("asked again after the next Unchoke"),
            false if seed.is_closed() => Judgement::must(format!("closed on the Rejects of its {count} requests")),
            false => Judgement::should("never asked again, though nobody else has the block"),
        })
    }

    /// Rule 3. The blocks follow the Choke in one write, so a client has no time to give them up.
    fn choke(&mut self) -> Result<Judgement, Error> {
        let next = self.spare_piece();
        let Some(mut seed) = self.requested()? else { return Ok(Judgement::unseen(IDLE)) };
        let served = seed.take_requests();
        let answers: Vec<_> = served.iter().map(|block| seed.answer(*block)).collect();
        if !seed.say([Message::Choke].into_iter().chain(answers))? {
            return Ok(Judgement::must("closed on blocks that it had requested before the Choke"));
        }
        let crossed = seed.take_requests();
        seed.say(crossed.into_iter().map(Message::Reject).chain([Message::Unchoke]))?;
        seed.say([Message::Have(next)])?;
        let is_at_work = seed.answer_until(next, |_| true)?;
        let later = seed.requests().split_off(served.len());
        let repeated: Vec<_> = served.iter().filter(|block| later.contains(block)).collect();
        Ok(match repeated.iter().filter(|block| !seed.has_cancelled(***block)).count() {
            0 if !repeated.is_empty() => Judgement::unseen("it cancelled its requests at the Choke, as it may"),
            0 if !is_at_work => Judgement::unseen(if seed.is_closed() { CLOSED } else { "it requested nothing more" }),
            0 => Judgement::pass(format!("kept the {} blocks that followed the Choke", served.len())),
            count => {
                Judgement::must(format!("dropped {count} blocks that followed the Choke, and asked for them again"))
            }
        })
    }

    /// Proposal 172 has a receiver ignore such an offer.
    fn past_the_end(&mut self) -> Result<Judgement, Error> {
        let pieces = self.probe.layout.pieces();
        let mut seed = self.open(&[Message::HaveAll])?;
        let is_open = seed.say([Message::AllowedFast(pieces)])? && seed.say([])?;
        Ok(match seed.requests().iter().any(|block| block.piece >= pieces) {
            true => Judgement::must("requested it"),
            false if is_open => Judgement::pass("ignored it"),
            false => Judgement::must("closed on it"),
        })
    }

    /// A connection on which we hold one piece, and the client has requested some of it.
    fn requested(&mut self) -> Result<Option<Seeding<'a>>, Error> {
        let (piece, mut bits) = (self.spare_piece(), vec![0; self.probe.layout.pieces().div_ceil(8) as usize]);
        bits[piece as usize / 8] = 0x80 >> (piece % 8);
        let mut seed = self.open(&[Message::Bitfield(Part::whole(&bits))])?;
        seed.connection().send([Message::Unchoke]);
        Ok(seed.await_request(|block| block.piece == piece)?.then_some(seed))
    }

    fn open(&self, first: &[Message<'_>]) -> Result<Seeding<'a>, Error> {
        Ok(Seeding::new(self.probe, self.content, Connection::settled(self.probe, true, first)?))
    }

    fn spare_piece(&mut self) -> u32 {
        self.spare.remove(0)
    }

    fn own_piece(&mut self) -> u32 {
        self.own.remove(0)
    }
}

/// Rule 5, on a connection that began with Have All.
fn after_unchoke(seed: &mut Seeding<'_>) -> Result<Judgement, Error> {
    let earlier = seed.requests();
    seed.connection().send([Message::Unchoke]);
    Ok(match seed.await_request(|block| earlier.iter().all(|other| other.piece != block.piece))? {
        true => Judgement::pass("requested pieces once it was unchoked"),
        false if seed.is_closed() => Judgement::unseen(CLOSED),
        false => Judgement::must("requested nothing, though it was unchoked"),
    })
}

fn judge_check(check: OfferCheck) -> Judgement {
    match check {
        OfferCheck::Strict => Judgement::pass("took only the offer from its own set"),
        OfferCheck::Lenient => Judgement::pass("took the offers from its own set and from that of four zero bytes"),
        OfferCheck::ZeroBytes => Judgement::should("checks against the set of four zero bytes, and not its own"),
        OfferCheck::Off => Judgement::should("took an offer from outside its set"),
        OfferCheck::Unknown => Judgement::unseen("it took no offer"),
    }
}
