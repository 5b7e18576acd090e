//! The state of one link, from the dial on.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;

use super::TransferId;
use super::context::{Context, Order};
use super::socket::Socket;
use super::{Refused, groups::Slot as GroupSlot};
use crate::kad::Contact;
use crate::link::{self, Aead, Frame, Handshake, MIN_RECORD, Role};
use crate::pool::Lease;
use crate::{Id, Instant};

pub(super) struct Member {
    pub(super) socket: Socket,
    pub(super) phase: Phase,
    /// Why we dialled, until the link has proved a group.
    pub(super) dial: Option<Dial>,
    /// Whole frames that wait to be sealed.
    pub(super) frames: Vec<u8>,
    /// Frames that wait until the far end has proved their group.
    pub(super) held: Vec<(GroupSlot, Vec<u8>)>,
    pub(super) channels: Vec<ChannelSlot>,
    /// Our Kademlia requests in flight.
    pub(super) requests: u32,
    /// Bytes of content sent since the last report of our load.
    pub(super) uploaded: u64,
    pub(super) rpc_lease: Option<Lease>,
    pub(super) download_lease: Option<Lease>,
    /// Whether it has been silent for so long that its deadline is that of a Ping.
    pub(super) suspect: bool,
    /// Whether it closes once its frames are out.
    pub(super) parting: bool,
}

#[allow(clippy::large_enum_variant, reason = "a link spends its life in the large one")]
pub(super) enum Phase {
    Connecting,
    Handshake(Box<Handshake>),
    Up(Link),
}

pub(super) struct Link {
    pub(super) cipher: link::Link<Box<dyn Aead + Send>>,
    /// A port of zero means that it accepts no links.
    pub(super) contact: Contact,
    pub(super) nonce: u64,
    pub(super) role: Role,
    pub(super) hash: [u8; 32],
    pub(super) since: Instant,
    pub(super) heard: Instant,
    /// The far end's number for each group that it has proved, and our slot.
    pub(super) groups: Vec<(u8, GroupSlot)>,
    pub(super) next_channel: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Dial {
    /// Whose key opens the handshake.
    pub(super) group: GroupSlot,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// We want this node.
    Contact(Id),
    /// The node with this nonce has announced itself. Until the timer fires, we hope to get through.
    Answer { nonce: u64, beckon_at: Option<Instant> },
    /// We want to get to know the group through whoever is there.
    Introduction,
}

#[derive(Clone, Copy)]
pub(super) struct ChannelSlot {
    pub(super) number: u32,
    pub(super) transfer: TransferId,
    pub(super) group: GroupSlot,
    pub(super) content: Id,
    /// False while our Open waits for its answer.
    pub(super) is_open: bool,
}

impl Member {
    pub(super) fn new(socket: Socket, phase: Phase, dial: Option<Dial>) -> Box<Self> {
        Box::new(Self {
            socket,
            phase,
            dial,
            frames: Vec::new(),
            held: Vec::new(),
            channels: Vec::new(),
            requests: 0,
            uploaded: 0,
            rpc_lease: None,
            download_lease: None,
            suspect: false,
            parting: false,
        })
    }

    pub(super) fn link(&self) -> Option<&Link> {
        if let Phase::Up(link) = &self.phase { Some(link) } else { None }
    }

    pub(super) fn link_mut(&mut self) -> Option<&mut Link> {
        if let Phase::Up(link) = &mut self.phase { Some(link) } else { None }
    }

    /// Who is at the far end, or is expected to be.
    pub(super) fn peer(&self) -> Option<Id> {
        match (self.link(), self.dial) {
            _ if self.parting => None,
            (Some(link), _) => Some(link.contact.id),
            (None, Some(Dial { cause: Cause::Contact(id), .. })) => Some(id),
            (None, _) => None,
        }
    }

    /// Where the far end accepts links.
    pub(super) fn address(&self) -> SocketAddr {
        self.link().map_or(self.socket.remote, |link| link.contact.address)
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = GroupSlot> {
        self.link().into_iter().flat_map(|link| &link.groups).map(|(_, slot)| *slot)
    }

    pub(super) fn has_proved(&self, group: GroupSlot) -> bool {
        self.groups().any(|slot| slot == group)
    }

    pub(super) fn take_slot(&mut self, matches: impl Fn(&ChannelSlot) -> bool) -> Option<ChannelSlot> {
        let place = self.channels.iter().position(matches)?;
        Some(self.channels.remove(place))
    }

    pub(super) fn send(&mut self, cx: &mut Context, frame: &Frame<'_>) {
        let mut buffer = [0; MIN_RECORD];
        if let Some(length) = frame.encode(&mut buffer) {
            self.send_encoded(cx, &buffer[..length]);
        }
    }

    /// Sends a frame that names `group` as soon as the far end has proved it. False if too many wait.
    pub(super) fn send_in(&mut self, cx: &mut Context, group: GroupSlot, frame: &Frame<'_>) -> bool {
        if self.has_proved(group) {
            self.send(cx, frame);
            return true;
        }
        let mut buffer = [0; MIN_RECORD];
        let has_room = self.held.len() * MIN_RECORD < cx.config.limits.backlog;
        let length = frame.encode(&mut buffer).filter(|_| has_room);
        length.map(|length| self.held.push((group, buffer[..length].to_vec()))).is_some()
    }

    pub(super) fn send_encoded(&mut self, cx: &mut Context, frame: &[u8]) {
        if self.frames.len() > cx.config.limits.backlog {
            cx.order(Order::Refuse(self.socket.conn, Refused::Limit("backlog")));
        } else if self.link().is_some() && !self.parting {
            self.frames.extend_from_slice(frame);
            self.socket.signal(cx);
        }
    }
}
