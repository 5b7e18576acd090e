//! The one pool of threads for all that blocks: the disk, hashing and name look-ups.
//!
//! A thread starts only when all the others are taken, so a small job needs one or two. Long jobs, look-ups and
//! rounds each have a share of the pool, and so can never keep blocks from being read and written.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use async_lock::Semaphore;
use futures_lite::FutureExt;

use crate::sync::{Signal, after, lock, sleep_until};

const LONG_JOBS: usize = 4;
const LOOK_UPS: usize = 2;
/// The library's keeper has this many jobs that repeat.
const ROUNDS: usize = 2;
/// Four threads hash about 5 GB/s, which is more than the node's lock lets through.
pub(crate) const BLOCK_JOBS: usize = 4;
const MAX_THREADS: usize = LONG_JOBS + LOOK_UPS + ROUNDS + BLOCK_JOBS;

/// Clones are handles to one pool.
#[derive(Clone)]
pub(crate) struct Workers {
    pool: Arc<Pool>,
    long_jobs: Arc<Semaphore>,
    look_ups: Arc<Semaphore>,
}

#[derive(Default)]
struct Pool {
    queue: Mutex<Queue>,
    has_work: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    threads: usize,
    occupied: usize,
    is_closed: bool,
}

type Job = Box<dyn FnOnce(Occupied<'_>) + Send>;

/// Counts a thread as taken. A job drops it before it gives its result, so that the next job finds this thread free.
struct Occupied<'a>(&'a Pool);

/// Ends a repeating job when it is dropped.
struct Repeating {
    is_over: Arc<AtomicBool>,
    wake: Arc<Signal>,
}

impl Workers {
    pub(crate) fn new() -> Self {
        let [long_jobs, look_ups] = [LONG_JOBS, LOOK_UPS].map(|count| Arc::new(Semaphore::new(count)));
        Self { pool: Arc::default(), long_jobs, look_ups }
    }

    /// Starts a job that reads or writes a few blocks.
    pub(crate) fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        self.pool.push(Box::new(move |_occupied| job()));
    }

    /// Runs a job that reads or writes a few blocks. Once begun, a job ends even if its future is dropped.
    pub(crate) async fn run_short<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, result) = async_channel::bounded(1);
        self.pool.push(Box::new(move |occupied| {
            let outcome = panic::catch_unwind(AssertUnwindSafe(job));
            drop(occupied);
            let _ = sender.try_send(outcome);
        }));
        result.recv().await.expect("every job runs").unwrap_or_else(|panic| panic::resume_unwind(panic))
    }

    /// Runs a job that may take long, such as hashing or syncing a file.
    pub(crate) async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.long_jobs.acquire_arc().await;
        self.run_short(move || (job(), permit).0).await
    }

    /// Runs a job that waits for a name server.
    pub(crate) async fn look_up<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.look_ups.acquire_arc().await;
        self.run_short(move || (job(), permit).0).await
    }

    /// Runs `job` after `pause`, then after each pause that it gives, and at once when `wake` is raised, until the future
    /// is dropped. From its first run it keeps a thread, so that a round wakes no other thread of an idle process.
    pub(crate) async fn repeat(
        &self,
        pause: Duration,
        wake: Arc<Signal>,
        mut job: impl FnMut() -> Duration + Send + 'static,
    ) {
        wake.raised().or(sleep_until(after(pause))).await;
        let is_over = Arc::new(AtomicBool::new(false));
        let _repeating = Repeating { is_over: is_over.clone(), wake: wake.clone() };
        let rounds = move || {
            while !is_over.load(Ordering::SeqCst) {
                wake.wait(after(job()));
            }
        };
        self.run_short(rounds).await;
    }

    /// Lets each thread end as soon as there is nothing to do. Later jobs still run.
    pub(crate) fn close(&self) {
        lock(&self.pool.queue).is_closed = true;
        self.pool.has_work.notify_all();
    }
}

impl Pool {
    fn push(self: &Arc<Self>, job: Job) {
        let mut queue = lock(&self.queue);
        queue.jobs.push_back(job);
        if queue.occupied + queue.jobs.len() > queue.threads && queue.threads < MAX_THREADS {
            let pool = self.clone();
            match thread::Builder::new().name("lanfirst-worker".into()).spawn(move || pool.work()) {
                Ok(_) => queue.threads += 1,
                // The job waits for another thread, or for the next attempt to start one.
                Err(error) => log::warn!("cannot start a thread: {error}"),
            }
        }
        drop(queue);
        self.has_work.notify_one();
    }

    fn work(&self) {
        loop {
            let is_idle = |queue: &mut Queue| queue.jobs.is_empty() && !queue.is_closed;
            let mut queue =
                self.has_work.wait_while(lock(&self.queue), is_idle).unwrap_or_else(PoisonError::into_inner);
            let Some(job) = queue.jobs.pop_front() else {
                queue.threads -= 1;
                return;
            };
            queue.occupied += 1;
            drop(queue);
            // The panic has been reported, and need not cost the pool a thread.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| job(Occupied(self))));
        }
    }
}

impl Drop for Occupied<'_> {
    fn drop(&mut self) {
        lock(&self.0.queue).occupied -= 1;
    }
}

impl Drop for Repeating {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
        self.wake.raise();
    }
}

#[cfg(test)]
mod tests {
    use futures_lite::future::{block_on, poll_once};

    use super::*;

    #[test]
    fn jobs_in_turn_share_one_thread() {
        let workers = Workers::new();
        let threads: Vec<_> = (0..100).map(|_| block_on(workers.run(|| thread::current().id()))).collect();
        assert!(threads.iter().all(|id| *id == threads[0]));
    }

    #[test]
    fn a_repeating_job_runs_when_woken_and_ends_with_its_future() {
        let (workers, wake, (ran, runs)) = (Workers::new(), Arc::<Signal>::default(), std::sync::mpsc::channel());
        let job = move || ran.send(()).map(|()| Duration::MAX).unwrap();
        let mut repeating = Box::pin(workers.repeat(Duration::MAX, wake.clone(), job));
        assert!(block_on(poll_once(&mut repeating)).is_none());
        assert_eq!(lock(&workers.pool.queue).threads, 0);
        for _ in 0..3 {
            wake.raise();
            assert!(block_on(poll_once(&mut repeating)).is_none());
            runs.recv().unwrap();
        }
        drop(repeating);
        assert!(runs.recv().is_err());
    }

    #[test]
    fn stuck_long_jobs_and_look_ups_leave_room_for_blocks() {
        let (workers, (_held, stuck)) = (Workers::new(), async_channel::bounded::<()>(1));
        let hang = || {
            let stuck = stuck.clone();
            move || _ = stuck.recv_blocking()
        };
        for _ in 0..2 * MAX_THREADS {
            assert!(block_on(poll_once(workers.run(hang()))).is_none());
            assert!(block_on(poll_once(workers.look_up(hang()))).is_none());
        }
        assert_eq!(block_on(workers.run_short(|| 7)), 7);
        assert_eq!(lock(&workers.pool.queue).threads, LONG_JOBS + LOOK_UPS + 1);
    }
}
