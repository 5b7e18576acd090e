//! Plays a peer against a running BitTorrent client, on TCP or on I2P, and judges its BEP 6 from outside.
//!
//! The probe opens one connection at a time: to a seed as a peer with no pieces, and to a downloader
//! as a seed. It breaks the protocol on some of them, to see them close. It takes the client to be
//! idle, so load excuses no refusal.
//!
//! ```no_run
//! use lanfirst_conformance::probe::Probe;
//! use lanfirst_core::torrent::Torrent;
//!
//! let bytes = std::fs::read("seeded.torrent")?;
//! let info = Torrent::parse(&bytes)?.info();
//! print!("{}", Probe::new("127.0.0.1:6881".parse()?, info.info_hash(), info.layout()).run()?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod closing;
mod connection;
mod downloader;
mod offers;
mod report;
mod requests;
mod route;
mod seeding;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use lanfirst_core::bt::{Block, Message, Violation};
use lanfirst_core::i2p::sam;
use lanfirst_core::{Id, Layout};

use self::connection::{Connection, Seen};
use self::report::Judgement;
pub use self::report::{Derivation, Finding, Level, OfferCheck, Report, Role, Verdict};
pub use self::route::I2pSession;
use self::route::Route;

/// The largest request that every client serves.
const BLOCK: u32 = 16 << 10;

/// A client to probe, and the torrent that it seeds or downloads.
#[derive(Clone, Debug)]
pub struct Probe {
    route: Route,
    info_hash: Id,
    layout: Layout,
    patience: Duration,
}

/// Why a client cannot be probed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No connection could be made.
    #[error("cannot connect ({0}); check that the client is running and that this is its peer port")]
    Connect(io::Error),
    /// The client closed the connection at its start, or sent no handshake.
    #[error("the client turned the probe away; check that it has this torrent and allows unencrypted peers")]
    TurnedAway,
    /// The client lacks pieces.
    #[error("the client has {held} of {pieces} pieces; let it finish checking or downloading first")]
    NotSeeding {
        /// How many it announced.
        held: u64,
        /// How many the torrent has.
        pieces: u32,
    },
    /// The client has pieces, and was to be judged as a downloader.
    #[error("the client has pieces already; start it on an empty folder, with no other peer")]
    HasPieces,
    /// The torrent is too small to judge a downloader with.
    #[error("the torrent has fewer than {} pieces; use one with a few hundred", downloader::MIN_PIECES)]
    FewPieces,
    /// The content to seed does not have the torrent's length.
    #[error("the content is not the torrent's")]
    Content,
    /// The SAM bridge cannot be reached, or has stopped answering.
    #[error("cannot talk to the SAM bridge ({0}); check that the router runs with its bridge on")]
    Bridge(io::Error),
    /// The SAM bridge has refused, or is none.
    #[error(transparent)]
    Sam(#[from] sam::Error),
    /// The torrent has no pieces.
    #[error("the torrent is empty; use one with a few hundred pieces")]
    Empty,
    /// The client's bytes are not the peer wire.
    #[error("cannot read the client ({0}); check that this is its peer port")]
    Wire(Violation),
    /// The client sends messages without end.
    #[error("the client sent more than the limit of {} messages on one connection", connection::MAX_MESSAGES)]
    Flood,
}

impl Probe {
    /// Long enough for Transmission, which holds small messages back for up to 10 s.
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(15);

    /// A probe of the client at `address`.
    pub fn new(address: SocketAddr, info_hash: Id, layout: Layout) -> Self {
        Self { route: Route::Tcp(address), info_hash, layout, patience: Self::DEFAULT_PATIENCE }
    }

    /// A probe of the client that has this `name` on I2P.
    pub fn over_i2p(session: I2pSession, name: &str, info_hash: Id, layout: Layout) -> Self {
        Self { route: Route::I2p(session, name.into()), info_hash, layout, patience: Self::DEFAULT_PATIENCE }
    }

    /// Sets how long the client has to answer or to close, from 10 ms to an hour. It has three times
    /// as long to unchoke, and to take a new connection.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience: patience.clamp(Duration::from_millis(10), Duration::from_secs(3600)), ..self }
    }

    /// Plays a seed with the torrent's `content`, and judges the client as a downloader. The client must
    /// have no piece and no other peer. It is given only a few pieces, so it does not finish.
    pub fn run_as_seed(&self, content: &[u8]) -> Result<Report, Error> {
        if self.layout.pieces() < downloader::MIN_PIECES {
            return Err(Error::FewPieces);
        } else if content.len() as u64 != self.layout.length() {
            return Err(Error::Content);
        }
        downloader::judge(self, content)
    }

    /// Judges a seed by all twelve rules. With the default patience this takes from one to a few minutes.
    pub fn run(&self) -> Result<Report, Error> {
        if self.layout.pieces() == 0 {
            return Err(Error::Empty);
        }
        let mut main = Connection::open(self, true)?;
        let client = main.client();
        if !main.is_fast() {
            let absent = Judgement::unseen("the client does not offer the Fast extension");
            return Ok(Report::of_seed(client, Derivation::None, std::array::from_fn(|_| absent.clone())));
        }
        main.send([Message::HaveNone, Message::Interested]);
        self.expect_seed(&mut main)?;
        main.wait(3 * self.patience, |main| !main.is_choked())?;
        main.wait(self.patience, |main| !main.offered().is_empty())?;
        main.listen()?;

        let (answers, room) = requests::one_answer_each(self, &mut main)?;
        let [kept, rejected] = requests::choking(self, &mut main, room)?;
        let offers = offers::honoured(self, &mut main)?;
        let (derivation, canonical) = offers::derivation(self, main.own_end(), &main.offered());
        let opening = one_opening(main.seen());
        drop(main);

        // A client that takes no further connection leaves only the rest unjudged.
        let apart = |check: fn(&Self) -> Result<Judgement, Error>| check(self).unwrap_or_else(Judgement::unseen);
        let judgements = [
            apart(closing::fast_is_off),
            answers,
            kept,
            apart(|probe| closing::unrequested_piece(probe, closing::STARTING)),
            opening,
            apart(|probe| closing::unrequested_reject(probe, closing::STARTING)),
            rejected,
            apart(requests::while_choked),
            apart(closing::allowed_fast_is_taken),
            offers,
            canonical,
            apart(closing::suggest_is_taken),
        ];
        Ok(Report::of_seed(client, derivation, judgements))
    }

    fn expect_seed(&self, main: &mut Connection) -> Result<(), Error> {
        let pieces = self.layout.pieces();
        // Some clients leave a few pieces out of their bitfield, and follow it with Haves.
        let is_seed = main.wait(self.patience, |main| main.held() >= pieces.into())?;
        match main.seen().iter().any(Seen::is_opening) {
            true if !is_seed => Err(Error::NotSeeding { held: main.held(), pieces }),
            false if main.is_closed() => Err(Error::TurnedAway),
            _ => Ok(()),
        }
    }

    /// How long to listen for something that should not come.
    fn moment(&self) -> Duration {
        self.patience / 10
    }

    fn first_block(&self, piece: u32) -> Block {
        Block { piece, begin: 0, length: self.layout.size(piece).min(BLOCK) }
    }

    fn blocks(&self, piece: u32) -> impl Iterator<Item = Block> + use<> {
        let size = self.layout.size(piece);
        (0..size).step_by(BLOCK as usize).map(move |begin| Block { piece, begin, length: BLOCK.min(size - begin) })
    }
}

/// Rule 5. The probe does not set the extension bit, so nothing may come first.
fn one_opening(seen: &[Seen]) -> Judgement {
    match (seen.first(), seen.iter().filter(|seen| seen.is_opening()).count()) {
        (Some(first), 1) if first.is_opening() => Judgement::pass(format!("{first} came first, and once")),
        (Some(first), 1) => Judgement::must(format!("{first} came first")),
        (_, count) => Judgement::must(format!("sent {count} of Bitfield, Have All and Have None")),
    }
}
