//! Asking the group for an object, and what a driver says of the objects that it keeps.

use alloc::vec::Vec;
use core::fmt;

use super::ConnId;
use crate::inquiry::Keys;
use crate::kad::{Contact, Version};
use crate::{Id, Instant};

/// One inquiry. IDs are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InquiryId(pub(super) u64);

/// A question to the linked members of a group. Start from [`Inquiry::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inquiry {
    /// The group's fingerprint.
    pub group: Id,
    /// The object's names. There must be one at least.
    pub keys: Keys,
    /// Whether we will offer the object once we have it, so that later askers should wait for us.
    pub will_share: bool,
}

/// How an inquiry has turned out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// A member has sent this. It is yet to be compared with the digests and the origin.
    Object(Object),
    /// Only a download can get it from the group, or can tell whether the group has it.
    Transfer,
    /// Nobody has it, and it is our turn to go to the origin.
    Nobody,
}

/// A small object from a member.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    /// Who has sent it.
    pub from: Contact,
    /// Which version of the URL it is, if the member has it by that URL.
    pub version: Option<Version>,
    /// Its content.
    pub bytes: Vec<u8>,
}

/// What a look-up has found.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum Held<'a> {
    /// No object with any of the keys is offered to that group.
    Nothing,
    /// An object of at most [`MAX_OBJECT`](crate::inquiry::MAX_OBJECT) bytes, with the name that it is a
    /// `version` of. Its `body` is checked, and given if it was wanted.
    Small { length: u64, version: Option<(Id, Version)>, body: Option<&'a [u8]> },
    /// A larger object, which the driver has now [shared](super::Node::share).
    Shared,
}

/// What a download inherits from the inquiry that led to it.
#[derive(Clone, Copy)]
pub struct Turn {
    pub started: Instant,
    pub precedence: Precedence,
    /// The link of a member that has said that it has the object.
    pub holder: Option<ConnId>,
}

/// Who has left the origin to us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precedence {
    None,
    /// The members that we have met. There may be others.
    OverLinked,
    OverAll,
}

impl Inquiry {
    /// For an object that we will share.
    pub fn new(group: Id, keys: impl IntoIterator<Item = Id>) -> Self {
        Self { group, keys: keys.into_iter().collect(), will_share: true }
    }
}

/// Leaves out the content.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("from", &self.from).field("length", &self.bytes.len()).finish_non_exhaustive()
    }
}
