//! Idle connections, kept for the next request to the same server.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use lanfirst_core::origin::Url;

use super::connection::Connection;
use crate::sync::lock;

/// As many as downloads run at once by default. There are only ever as many as were in use together.
const CAPACITY: usize = 64;
/// Routers forget a silent connection without a word, and a request on it would wait in vain.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// Ordered from the longest idle to the newest.
#[derive(Default)]
pub(super) struct Pool(Mutex<Vec<Idle>>);

struct Idle {
    server: url::Origin,
    since: Instant,
    connection: Connection,
}

impl Pool {
    pub(super) fn take(&self, url: &Url) -> Option<Connection> {
        let (mut idle, server) = (lock(&self.0), url.origin());
        idle.retain(|idle| idle.since.elapsed() < MAX_IDLE);
        let newest = idle.iter().rposition(|idle| idle.server == server)?;
        Some(idle.remove(newest).connection)
    }

    pub(super) fn give(&self, url: &Url, connection: Connection) {
        let mut idle = lock(&self.0);
        if idle.len() >= CAPACITY {
            idle.remove(0);
        }
        idle.push(Idle { server: url.origin(), since: Instant::now(), connection });
    }
}
