//! A whole node: discovery, Kademlia, links and transfers, behind one interface.

// What the driver sees.
mod action;
mod config;
mod content;
mod event;
mod object;
// What the components are built on.
mod bits;
mod catalog;
mod context;
mod groups;
mod notice;
mod socket;
mod tally;
mod timers;
// The components, and the node that routes between them.
mod dht;
mod discovery;
mod inquiries;
mod links;
mod router;
mod swarms;
mod transfers;

#[cfg(test)]
mod tests;

pub use action::{
    Action, ConnId, Family, Interface, Job, Listener, LookUp, OriginFault, Prepared, Probe, Read, TransferId, Transmit,
    Write,
};
pub use config::{Config, I2p, Limits, MakeAes, Tls};
pub use content::{Content, Demand, Fetch, Progress, Swarm, Wanted};
pub use context::Counters;
pub use event::{Error, Event, Failure, MessageKind, OriginReason, Refused, Source};
pub use object::{Answer, Held, Inquiry, InquiryId, Object};
pub use router::Node;
