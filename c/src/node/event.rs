//! What a node tells its user.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use lanfirst_core::node;

use super::state::{Node, Numbers};
use crate::raw::required;
use crate::status::Status;
use crate::values::{Address, Id, fixed_text};

/// What has happened. Each kind names the fields that it sets. Later versions may add kinds.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum EventKind {
    /// `transfer` is stored and verified. It is served until it is removed.
    Complete,
    /// After `COMPLETE`: nobody is taking pieces of `transfer` any more, or they have had 30 s.
    Quiet,
    /// `transfer` has ended with some pieces stored: `failure` and `text`. Remove it.
    Partial,
    /// `transfer` has ended with nothing to resume from: `failure` and `text`. Remove it.
    Failed,
    /// `transfer` could not be read, and is no longer served. Remove it.
    Withdrawn,
    /// `transfer` has turned to its origin, for the reason in `text`.
    UsingOrigin,
    /// `transfer` takes the version that members last saw, which may be out of date.
    PossiblyStale,
    /// The source in `text` has sent wrong bytes for `transfer`, and is not asked again.
    BadSource,
    /// The member `peer` at `address` has entered the routing table of `group`.
    PeerFound,
    /// The member `peer` has left the routing table of `group`.
    PeerLost,
    /// A datagram or a connection from `address` was refused, for the reason in `text`.
    Refused,
    /// The node at `address` has our key.
    Clone,
    /// The member at `address` could not dial us, which points to a firewall on our side.
    Unreachable,
    /// After `stop`: every connection is closed.
    Stopped,
}

/// Why a download has ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Failure {
    /// The event is no failure.
    None,
    /// Nobody has the missing pieces.
    NoSource,
    /// Nobody has them, and the origin has failed.
    Origin,
    /// The content does not have the hash that was asked for.
    WrongHash,
    /// The driver could not store or read the content.
    Storage,
    /// The node has stopped, or has left the group.
    Cancelled,
    /// Any other reason, such as metadata that is unusable or too large.
    Other,
}

/// Something that has happened.
#[repr(C)]
pub struct Event {
    pub kind: EventKind,
    pub transfer: u64,
    pub failure: Failure,
    pub group: Id,
    pub peer: Id,
    pub address: Address,
    /// For people to read.
    pub text: [c_char; 128],
}

/// Gives the next event, or `LANFIRST_STATUS_NOTHING`.
#[unsafe(no_mangle)]
pub extern "C" fn lanfirst_node_poll_event(node: Node, event: Option<&mut MaybeUninit<Event>>) -> Status {
    node.with(|state| {
        let event = required(event)?;
        let mut events = std::iter::from_fn(|| state.node.poll_event());
        event.write(events.find_map(|it| translate(it, &state.numbers)).ok_or(Status::Nothing)?);
        Ok(())
    })
}

/// `None` for a kind that C is not told of, and for a transfer that has been removed since.
fn translate(event: node::Event, numbers: &Numbers) -> Option<Event> {
    use EventKind as Kind;
    let about = |kind, transfer| Some(Event { transfer: numbers.of_transfer(transfer)?, ..blank(kind) });
    let failed = |kind, transfer, failure: node::Failure| {
        Some(Event { failure: failure.into(), text: fixed_text(failure), ..about(kind, transfer)? })
    };
    Some(match event {
        node::Event::Complete { transfer } => about(Kind::Complete, transfer)?,
        node::Event::Quiet { transfer } => about(Kind::Quiet, transfer)?,
        node::Event::Partial { transfer, failure } => failed(Kind::Partial, transfer, failure)?,
        node::Event::Failed { transfer, failure } => failed(Kind::Failed, transfer, failure)?,
        node::Event::Withdrawn { transfer } => about(Kind::Withdrawn, transfer)?,
        node::Event::UsingOrigin { transfer, reason } => {
            Event { text: fixed_text(reason), ..about(Kind::UsingOrigin, transfer)? }
        }
        node::Event::PossiblyStale { transfer, .. } => about(Kind::PossiblyStale, transfer)?,
        node::Event::BadSource { transfer, source } => {
            Event { text: fixed_text(source), ..about(Kind::BadSource, transfer)? }
        }
        node::Event::PeerFound { group, contact } => {
            let (peer, address) = (contact.id.into(), contact.address.into());
            Event { group: group.into(), peer, address, ..blank(Kind::PeerFound) }
        }
        node::Event::PeerLost { group, id } => Event { group: group.into(), peer: id.into(), ..blank(Kind::PeerLost) },
        node::Event::Refused { from, reason } => {
            Event { address: from.into(), text: fixed_text(reason), ..blank(Kind::Refused) }
        }
        node::Event::Clone { address } => Event { address: address.into(), ..blank(Kind::Clone) },
        node::Event::Unreachable { from } => Event { address: from.into(), ..blank(Kind::Unreachable) },
        node::Event::Stopped => blank(Kind::Stopped),
        _ => return None,
    })
}

fn blank(kind: EventKind) -> Event {
    let (group, peer, address) = Default::default();
    Event { kind, transfer: 0, failure: Failure::None, group, peer, address, text: [0; _] }
}

impl From<node::Failure> for Failure {
    fn from(failure: node::Failure) -> Self {
        match failure {
            node::Failure::NoSource => Self::NoSource,
            node::Failure::Origin(_) => Self::Origin,
            node::Failure::WrongHash => Self::WrongHash,
            node::Failure::Storage => Self::Storage,
            node::Failure::Cancelled => Self::Cancelled,
            _ => Self::Other,
        }
    }
}
