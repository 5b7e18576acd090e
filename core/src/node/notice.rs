//! What one component has to say to another. The node delivers each before its call returns.

use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;

use super::groups::GroupNumber;
use super::{ConnId, Refused, TransferId};
use crate::Id;
use crate::announce::Announcement;
use crate::kad::Value;
use crate::link::Frame;

#[derive(Debug, PartialEq)]
pub enum Notice {
    /// A channel has something to send.
    Flush(ConnId),
    /// A channel has a frame for its link.
    Send(ConnId, Frame<'static>),
    /// A transfer has closed its channel on this connection.
    Detach(ConnId, TransferId),
    /// The peer is at fault, and the whole connection must go.
    Refuse(ConnId, Refused),
    /// A download wants to know who holds its content.
    FindPeers(TransferId),
    /// A download finds nobody, so perhaps we do not know every member.
    Search,
    /// A holding is complete, or has become lasting.
    Publish(TransferId),
    /// A download has learnt its layout, or is complete.
    Advanced(TransferId),
    /// The driver takes a download over.
    Abandoned(TransferId),

    /// The connection that carried this transfer's channel is gone.
    ChannelLost(ConnId, TransferId),
    /// A member's handshake is under way.
    Handshaking,
    /// The far end of a link has proved a group. An introduction is a link dialled to meet the group.
    Proved { conn: ConnId, group: GroupNumber, is_introduction: bool },
    /// This link has outlived its duplicate, and takes over its work.
    Inherited(ConnId),
    /// This link may be dead, which a Ping will show.
    Doubted(ConnId),
    /// No reply will come on this link.
    RequestsLost { conn: ConnId, may_retry: bool },
    /// A member is not at this address; or, without one, has left.
    ContactLost(Id, Option<SocketAddr>),
    /// Our answer to the node with this nonce could not connect.
    AnswerFailed { conn: ConnId, group: GroupNumber, nonce: u64 },

    /// Dial the sender of an announcement.
    Answer(GroupNumber, SocketAddr, Announcement),
    /// Get to know a group through whoever is at this address.
    Introduce(GroupNumber, SocketAddr),
    /// The network has changed, so what lookups have found may be out of date.
    LookAround,

    /// A download's lookup has found a value.
    Found { transfer: TransferId, group: GroupNumber, key: Id, value: Value },
    /// A contact has entered or left a routing table.
    TableChanged(GroupNumber),
    /// A lookup through one member has shown a part of the group that we did not know.
    Islands(GroupNumber),
    /// There are new members to ask about every download.
    NewMembers,

    /// A connection of a swarm has closed. One to an I2P tracker leaves the body of its response.
    StrangerLost { conn: ConnId, transfer: TransferId, was_open: bool, body: Result<Vec<u8>, String> },
    /// The router is still building the I2P session.
    I2pBuilding,
    /// The I2P session is up.
    I2pReady,
}
