//! Routing the node's actions and events to those whom they concern.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use lanfirst_core::Instant;
use lanfirst_core::node::{self, Action, Job, MessageKind, TransferId};

use super::{Core, Engine, remote};
use crate::driver::{Connection, Dial};
use crate::jobs::Mail;
use crate::sync::spawn;
use crate::text::printable;
use crate::{Event, Message, net};

/// How long a closed connection's writer may take over its last bytes.
const LINGER: Duration = Duration::from_millis(100);

/// Work that waits until the lock is released.
pub(super) enum Chore {
    Multicast(SocketAddr, Vec<u8>),
    Dial(Arc<Connection>, SocketAddr),
    Wake(Arc<Connection>),
    Tracker(Job, String),
    Withdraw(TransferId),
    Changed,
}

impl Engine {
    /// Drains the node. Whatever must keep its order is queued here, under the lock.
    pub(super) fn dispatch(&self, core: &mut Core, now: Instant) -> Vec<Chore> {
        let mut chores = Vec::new();
        while let Some(action) = core.node.poll_action() {
            chores.extend(core.act(now, action));
        }
        while let Some(event) = core.node.poll_event() {
            chores.extend(self.tell(core, event));
        }
        chores
    }

    pub(super) fn run(self: &Arc<Self>, chore: Chore) {
        match chore {
            Chore::Multicast(to, datagram) => self.network.multicast(to, &datagram),
            Chore::Dial(connection, address) => {
                let dial = Dial::new(self.clone(), connection, address);
                if self.network.permits_remote(address.ip()) {
                    self.runtime.dial(dial);
                }
            }
            Chore::Wake(connection) => connection.ready.raise(),
            Chore::Tracker(job, url) => {
                // It may be our goodbye, which a stop must give a moment.
                let busy = self.busy();
                if let Err(error) = spawn("tracker", move || remote::ask_tracker(&busy.0, job, &url)) {
                    self.with(|core, now| core.node.handle_tracker(now, job, Err(&error.to_string())));
                }
            }
            Chore::Withdraw(transfer) => {
                let engine = self.clone();
                if spawn("withdraw", move || engine.withdraw(transfer)).is_err() {
                    self.withdraw(transfer);
                }
            }
            Chore::Changed => {
                self.changed.ring();
                self.alarm.raise();
            }
        }
    }

    fn tell(&self, core: &mut Core, event: node::Event) -> Option<Chore> {
        use node::Event as Node;
        if matches!(event, Node::PeerLost { .. } | Node::Accepted { kind: MessageKind::Announcement, .. }) {
            // A local `get` has just ended, or a neighbour is about to ask.
            self.keeper.nudge();
        }
        match event {
            Node::InterfaceFound(found) => self.events.push(Event::InterfaceFound { address: found.address }),
            Node::InterfaceLost(lost) => self.events.push(Event::InterfaceLost { address: lost.address }),
            Node::Refused { from, reason } => self.events.push(Event::Refused { from, reason }),
            Node::Accepted { from, kind } => self.events.push(Event::Accepted { from, kind }),
            Node::PeerFound { group, contact } => {
                self.events.push(Event::PeerFound { group, id: contact.id, address: contact.address });
            }
            Node::PeerLost { group, id } => self.events.push(Event::PeerLost { group, id }),
            Node::Message { from, group, kind, payload } => {
                let message = Message { from, group, kind, payload };
                match core.handlers.get(&kind) {
                    Some(handler) => drop(handler.try_send(message)),
                    None => self.events.push(Event::Message(message)),
                }
            }
            Node::Clone { address } => {
                let cure = "give one of them another host name, or delete identity.json from its state folder";
                self.warn_once(core, format!("the machine at {} is a clone with our identity; {cure}", address.ip()));
            }
            Node::Unreachable { from } if !core.seems_firewalled => {
                core.seems_firewalled = true;
                let rule = net::firewall_rule(&self.network);
                self.events
                    .warn(format_args!("{} could not dial us, so a firewall may be in the way; {rule}", from.ip()));
            }
            Node::TrackerFailed { reason, .. } => {
                self.warn_once(core, format!("a tracker gave no peers: {}", printable(reason)));
            }
            Node::I2pLost { reason } => {
                let advice = "check that the router runs with its SAM bridge on; trying again";
                self.warn_once(core, format!("no I2P session: {}; {advice}", printable(reason)));
            }
            Node::I2pReady(address) => {
                core.i2p_address = Some(address);
                return Some(Chore::Changed);
            }
            Node::Stopped => {
                core.stopped = true;
                return Some(Chore::Changed);
            }
            Node::Withdrawn { transfer } => return Some(Chore::Withdraw(transfer)),
            Node::Complete { transfer }
            | Node::Quiet { transfer }
            | Node::Partial { transfer, .. }
            | Node::Failed { transfer, .. }
            | Node::UsingOrigin { transfer, .. }
            | Node::PossiblyStale { transfer, .. }
            | Node::BadSource { transfer, .. } => core.transfers.post(transfer, Mail::Event(event)),
            _ => {}
        }
        None
    }

    fn warn_once(&self, core: &mut Core, line: String) {
        if core.last_warning != line {
            self.events.warn(&line);
            core.last_warning = line;
        }
    }
}

impl Core {
    fn act(&mut self, now: Instant, action: Action) -> Option<Chore> {
        match action {
            Action::Multicast { to, datagram } => return Some(Chore::Multicast(to, datagram)),
            Action::Dial { conn, address } => return Some(Chore::Dial(self.add_connection(conn), address)),
            Action::Transmit { conn } => return self.connections.get(&conn).cloned().map(Chore::Wake),
            Action::Tracker { job, url } => return Some(Chore::Tracker(job, url)),
            Action::Close { conn } => {
                let connection = self.connections.remove(&conn)?;
                connection.close();
                self.lingering.push_back((now + LINGER, Arc::downgrade(&connection)));
            }
            Action::Verify { job, piece, range } => self.writers.verify(&self.transfers, job, piece, range),
            Action::Prepare { job, .. } => {
                self.transfers.set_store(job.transfer(), None);
                self.transfers.post(job.transfer(), Mail::Action(action));
            }
            Action::Probe { job } | Action::Digest { job } | Action::Origin { job, .. } => {
                self.transfers.post(job.transfer(), Mail::Action(action));
            }
            Action::PlainDownload { transfer } => self.transfers.post(transfer, Mail::Action(action)),
            _ => {}
        }
        None
    }
}
