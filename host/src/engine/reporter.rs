//! Turning the node's events into the client's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use lanfirst_core::i2p::DestinationHash;
use lanfirst_core::node::{self, MessageKind};

use crate::event::{Event, Events, Message};
use crate::sync::Signal;
use crate::text::printable;

pub(crate) struct Reporter {
    events: Events,
    /// What a firewall must let in.
    firewall_rule: String,
    /// Raised when a neighbour is about to ask, or a `get` on this machine may have ended.
    neighbour_stirred: Arc<Signal>,
    handlers: BTreeMap<u8, SyncSender<Message>>,
    /// The last warning, which is not repeated.
    last_warning: String,
    seems_firewalled: bool,
    i2p_address: Option<DestinationHash>,
}

impl Reporter {
    pub(crate) fn new(events: Events, firewall_rule: String, neighbour_stirred: Arc<Signal>) -> Self {
        let (handlers, last_warning, seems_firewalled, i2p_address) = Default::default();
        Self { events, firewall_rule, neighbour_stirred, handlers, last_warning, seems_firewalled, i2p_address }
    }

    /// Whether a member has failed to dial us.
    pub(crate) fn seems_firewalled(&self) -> bool {
        self.seems_firewalled
    }

    pub(crate) fn i2p_address(&self) -> Option<DestinationHash> {
        self.i2p_address
    }

    /// Sends the messages of one kind to `handler`. While that is full, they are dropped.
    pub(crate) fn set_handler(&mut self, kind: u8, handler: SyncSender<Message>) {
        self.handlers.insert(kind, handler);
    }

    pub(super) fn end_handlers(&mut self) {
        self.handlers.clear();
    }

    /// Takes an event that is not about one transfer.
    pub(super) fn report(&mut self, event: node::Event) {
        use node::Event as Node;
        if matches!(event, Node::PeerLost { .. } | Node::Accepted { kind: MessageKind::Announcement, .. }) {
            self.neighbour_stirred.raise();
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
                match self.handlers.get(&kind) {
                    Some(handler) => drop(handler.try_send(message)),
                    None => self.events.push(Event::Message(message)),
                }
            }
            Node::Card { from, card } => self.events.push(Event::Card { from, card }),
            Node::Delivered { content, to } => self.events.push(Event::Delivered { content, to }),
            Node::Clone { address } => {
                let cure = "give one of them another host name, or delete identity.json from its state folder";
                self.warn(format!("the machine at {} is a clone with our identity; {cure}", address.ip()));
            }
            Node::Unreachable { from } if !self.seems_firewalled => {
                self.seems_firewalled = true;
                self.warn(format!(
                    "{} could not dial us, so a firewall may be in the way; {}",
                    from.ip(),
                    self.firewall_rule
                ));
            }
            Node::TrackerFailed { reason, .. } => self.warn(format!("a tracker gave no peers: {}", printable(reason))),
            Node::I2pLost { reason } => {
                let advice = "check that the router runs with its SAM bridge on; trying again";
                self.warn(format!("no I2P session: {}; {advice}", printable(reason)));
            }
            Node::I2pReady(address) => self.i2p_address = Some(address),
            _ => {}
        }
    }

    fn warn(&mut self, line: String) {
        if self.last_warning != line {
            self.events.warn(&line);
            self.last_warning = line;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_warning_is_not_repeated_and_stays_text() {
        let events = Events::default();
        let mut reporter = Reporter::new(events.clone(), String::new(), Arc::default());
        (0..3).for_each(|_| reporter.report(node::Event::I2pLost { reason: "\x1b[2J".into() }));
        let told: Vec<Event> = std::iter::from_fn(|| events.recv_timeout(Duration::ZERO)).collect();
        assert!(matches!(&told[..], [Event::Warning(line)] if line.contains(r"\u{1b}[2J")), "{told:?}");
    }
}
