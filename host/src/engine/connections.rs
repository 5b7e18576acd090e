//! The open TCP connections, and the closed ones whose last bytes may still be going out.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use lanfirst_core::Instant;
use lanfirst_core::node::ConnId;

use crate::sync::Signal;

/// How long a closed connection's writer may take over its last bytes.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Connections {
    open: BTreeMap<ConnId, Arc<Connection>>,
    /// Each with the time when its writer's turn is up, in that order.
    lingering: VecDeque<(Instant, Weak<Connection>)>,
}

/// What the engine shares with a connection's reader and its writer.
pub(crate) struct Connection {
    id: ConnId,
    ready: Signal,
    is_closed: AtomicBool,
    shutdown: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Connections {
    pub(super) fn add(&mut self, id: ConnId) -> Arc<Connection> {
        let (ready, is_closed, shutdown) = Default::default();
        self.open.entry(id).or_insert(Arc::new(Connection { id, ready, is_closed, shutdown })).clone()
    }

    pub(super) fn get(&self, id: ConnId) -> Option<Arc<Connection>> {
        self.open.get(&id).cloned()
    }

    /// Forgets a connection whose socket has ended. False if the node had closed it already.
    pub(super) fn remove(&mut self, id: ConnId) -> bool {
        self.open.remove(&id).is_some()
    }

    /// Lets the writer send what it has, and then shut the socket down.
    pub(super) fn close(&mut self, now: Instant, id: ConnId) {
        if let Some(connection) = self.open.remove(&id) {
            connection.close();
            self.lingering.push_back((now + LINGER, Arc::downgrade(&connection)));
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.lingering.front().map(|&(deadline, _)| deadline)
    }

    /// The closed connections whose writers have had their time, and are still at it.
    pub(super) fn take_overdue(&mut self, now: Instant) -> Vec<Arc<Connection>> {
        let due = self.lingering.partition_point(|&(deadline, _)| deadline <= now);
        self.lingering.drain(..due).filter_map(|(_, connection)| connection.upgrade()).collect()
    }
}

impl Connection {
    pub(crate) fn id(&self) -> ConnId {
        self.id
    }

    /// Raised when there is something to send, or the connection has closed.
    pub(crate) fn ready(&self) -> &Signal {
        &self.ready
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::SeqCst)
    }

    /// `shutdown` must make the socket's pending and later reads and writes return.
    pub(crate) fn attach(&self, shutdown: impl Fn() + Send + Sync + 'static) {
        self.shutdown.get_or_init(|| Box::new(shutdown));
    }

    /// Shuts the socket down, whatever the writer is doing.
    pub(super) fn abort(&self) {
        self.close();
        if let Some(shutdown) = self.shutdown.get() {
            shutdown();
        }
    }

    fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.ready.raise();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_writer_that_outlasts_its_turn_is_overdue() {
        let mut connections = Connections::default();
        let [stuck, prompt] = [1, 2].map(|number| connections.add(ConnId::from_u64(number)));
        [stuck.id(), prompt.id()].into_iter().for_each(|id| connections.close(Instant::ZERO, id));
        drop(prompt);
        assert!(stuck.is_closed() && !connections.remove(stuck.id()));
        assert!(connections.take_overdue(Instant::ZERO).is_empty());
        let overdue = connections.take_overdue(connections.deadline().unwrap());
        assert!(overdue.iter().map(|connection| connection.id()).eq([stuck.id()]));
    }
}
