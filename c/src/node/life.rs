//! Making a node, its groups and its timer, and ending it.

use std::mem::MaybeUninit;
use std::time::Duration;

use lanfirst_core::link::{Identity, MAX_RECORD, MIN_RECORD};
use lanfirst_core::{GroupKeys, Instant, node};

use super::state::Node;
use crate::raw::required;
use crate::status::{Status, guard};
use crate::values::{Id, Secret};

/// How a node behaves. Start from `lanfirst_config_default`.
#[repr(C)]
pub struct Config {
    /// The TCP port on which the driver accepts links.
    pub port: u16,
    /// The most plaintext in a link's record, from 2,048 to the default. It sets the buffers' size.
    pub record: usize,
    /// The most bytes that are requested at once.
    pub window: usize,
    /// How many peers are unchoked at once.
    pub upload_slots: usize,
    /// How long a download goes on with no source, in microseconds. Zero means 15 s.
    pub patience: u64,
}

/// The settings of the lanfirst command.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_config_default() -> Config {
    let node::Config { port, limits, upload_slots, .. } = node::Config::default();
    Config { port, record: limits.record, window: limits.window, upload_slots, patience: 0 }
}

/// Makes a node with no group and no transfer. `key` is its lasting identity. `seed` must be fresh
/// and random each time, since the keys of every link follow from it.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_new(
    now: u64,
    config: Config,
    key: Secret,
    seed: Secret,
    node: Option<&mut MaybeUninit<Node>>,
) -> Status {
    guard(|| {
        let node = required(node)?;
        if !(MIN_RECORD..=MAX_RECORD).contains(&config.record) || config.window == 0 {
            return Err(Status::Invalid);
        }
        let mut settings = node::Config::default();
        settings.port = config.port;
        settings.limits.record = config.record;
        settings.limits.window = config.window;
        settings.upload_slots = config.upload_slots;
        settings.patience = (config.patience != 0).then(|| Duration::from_micros(config.patience));
        let buffer_size = settings.limits.buffer_size();
        let made = node::Node::new(Instant::from_micros(now), Identity::new(key.bytes), settings, seed.bytes);
        node.write(Node::new(made, buffer_size));
        Ok(())
    })
}

/// Ends a node at once. To say goodbye first, use `lanfirst_node_stop`.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_free(node: Node) -> Status {
    node.free()
}

/// Cancels every download and closes every connection. Go on driving until the event `STOPPED`.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_stop(node: Node, now: u64) -> Status {
    node.tell(now, node::Node::stop)
}

/// The size of the buffers for a connection's bytes, in each direction.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_buffer_size(node: Node, size: Option<&mut MaybeUninit<usize>>) -> Status {
    node.with(|state| {
        required(size)?.write(state.buffer_size);
        Ok(())
    })
}

/// Joins a group, and gives its fingerprint.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_join(
    node: Node,
    now: u64,
    secret: Secret,
    group: Option<&mut MaybeUninit<Id>>,
) -> Status {
    node.with(|state| {
        let group = required(group)?;
        group.write(state.node.join(Instant::from_micros(now), GroupKeys::new(&secret.bytes))?.into());
        Ok(())
    })
}

/// Leaves a group. Its downloads fail as cancelled, and its shares are withdrawn.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_leave(node: Node, now: u64, group: Id) -> Status {
    node.tell(now, |node, now| node.leave(now, group.into()))
}

/// When to call `lanfirst_node_handle_timeout`, or `LANFIRST_STATUS_NOTHING`.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_poll_timeout(node: Node, deadline: Option<&mut MaybeUninit<u64>>) -> Status {
    node.with(|state| {
        required(deadline)?.write(state.node.poll_timeout().ok_or(Status::Nothing)?.as_micros());
        Ok(())
    })
}

/// Runs the timers that are due. Calling it early or often does no harm.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_handle_timeout(node: Node, now: u64) -> Status {
    node.tell(now, node::Node::handle_timeout)
}
