//! When the library's upkeep runs. Each loop goes on until it is dropped.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_channel::Receiver;
use futures_lite::FutureExt;
use lanfirst_core::Id;
use lanfirst_core::node::{Action, TransferId};

use super::cached::CacheServer;
use super::follower::Follower;
use super::rotations::Rotations;
use super::serving::Library;
use crate::accounts::Accounts;
use crate::engine::Engine;
use crate::event::Events;
use crate::state::Lock;
use crate::stored::{STATE_POLL, State};
use crate::sync::{Signal, lock};
use crate::workers::Workers;

/// How often served files are compared with their stamps.
const CHECK_POLL: Duration = Duration::from_secs(10);
/// With very many files, checks are spaced so that they take one part in this of the time.
const CHECK_DUTY: u32 = 200;
/// How many look-ups a thread does before others get their turn at it.
const LOOK_UPS_AT_ONCE: usize = 64;

pub(crate) struct Keeper {
    library: Arc<Library>,
    cached: Arc<CacheServer>,
    engine: Arc<Engine>,
    workers: Workers,
    follower: Mutex<Follower>,
    rotations: Mutex<Rotations>,
    accounts: Arc<Accounts>,
    state: State,
    is_serving: AtomicBool,
    /// Tells other processes that the holdings are offered.
    mark: Mutex<Option<Lock>>,
    /// Makes `serve` look at the state folder now.
    wake: Arc<Signal>,
}

impl Keeper {
    pub(crate) fn new(
        library: Arc<Library>,
        engine: Arc<Engine>,
        accounts: Arc<Accounts>,
        state: State,
        events: Events,
        wake: Arc<Signal>,
    ) -> Self {
        let cached = Arc::new(CacheServer::new(state.cache(), engine.clone(), library.clone()));
        Self {
            follower: Follower::new(library.clone(), engine.clone(), state.clone(), events.clone()).into(),
            rotations: Rotations::new(library.clone(), engine.clone(), state.clone(), events).into(),
            workers: engine.workers.clone(),
            is_serving: AtomicBool::new(false),
            mark: Mutex::default(),
            library,
            cached,
            engine,
            accounts,
            state,
            wake,
        }
    }

    /// Serves the stored holdings from now on. It blocks while they are first checked, and gives the number of paths.
    pub(crate) fn serve(&self, joins_groups: bool) -> usize {
        let mut follower = lock(&self.follower);
        if joins_groups {
            follower.join_groups();
        }
        self.is_serving.store(true, Ordering::Relaxed);
        follower.follow();
        self.cached.publish();
        *lock(&self.mark) = self.state.0.identities.mark_serving();
        self.wake.raise();
        self.library.paths()
    }

    /// It blocks.
    pub(crate) fn close(&self) {
        *lock(&self.mark) = None;
        self.accounts.book_served();
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.is_serving.load(Ordering::Relaxed)
    }

    pub(crate) async fn keep(
        self: Arc<Self>,
        withdrawals: Receiver<TransferId>,
        look_ups: Receiver<Action>,
        askers: Receiver<(Id, Id)>,
    ) {
        let upkeep = self.follow().or(self.check_files()).or(self.withdraw(withdrawals)).or(self.add_digests());
        upkeep.or(self.answer(look_ups)).or(self.accounts.answer(askers, || self.is_serving())).await;
    }

    async fn answer(&self, look_ups: Receiver<Action>) {
        while let Ok(first) = look_ups.recv().await {
            let (cached, look_ups) = (self.cached.clone(), look_ups.clone());
            let waiting = std::iter::from_fn(move || look_ups.try_recv().ok()).take(LOOK_UPS_AT_ONCE);
            self.workers.run_short(move || [first].into_iter().chain(waiting).for_each(|it| cached.handle(it))).await;
        }
    }

    async fn follow(self: &Arc<Self>) {
        let keeper = self.clone();
        let look = move || {
            lock(&keeper.rotations).follow();
            if keeper.is_serving() {
                lock(&keeper.follower).follow();
            }
            keeper.accounts.book_served();
            STATE_POLL
        };
        self.workers.repeat(STATE_POLL, self.wake.clone(), look).await;
    }

    async fn check_files(self: &Arc<Self>) {
        let keeper = self.clone();
        let check = move || {
            let started = Instant::now();
            keeper.engine.trim();
            keeper.library.check_files();
            if keeper.is_serving() {
                keeper.cached.publish();
            }
            keeper.cached.tidy();
            CHECK_POLL.max(started.elapsed() * CHECK_DUTY)
        };
        self.workers.repeat(CHECK_POLL, Arc::default(), check).await;
    }

    async fn withdraw(&self, withdrawals: Receiver<TransferId>) {
        while let Ok(id) = withdrawals.recv().await {
            let library = self.library.clone();
            self.workers.run_short(move || library.withdraw(id, None)).await;
        }
    }

    async fn add_digests(&self) {
        while let Some(id) = self.library.next_undigested().await {
            let library = self.library.clone();
            if let Err(error) = self.workers.run(move || library.add_digest(id)).await {
                log::debug!("a file gets no SHA-256: {error}");
            }
        }
    }
}
