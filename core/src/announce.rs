//! Multicast announcements, and the checks that come before any answer.
//!
//! ```
//! use lanfirst_core::announce::{Announcement, Kind, MAX_SIZE, Refusal, Validator};
//! use lanfirst_core::{GroupKeys, Instant};
//!
//! let office = GroupKeys::new(&[7; 32]);
//! let sent = Announcement { kind: Kind::Seek, message_id: 1, nonce: 2, port: 17500, round: 0 };
//! let mut buffer = [0; MAX_SIZE];
//! let datagram = sent.encode([&office], &mut buffer);
//!
//! let mut validator = Validator::<16>::default();
//! let heard = validator.check(Instant::ZERO, 17500, datagram, [&office])?;
//! assert_eq!(heard.announcement, sent);
//! assert_eq!(validator.check(Instant::ZERO, 17500, datagram, [&office]), Err(Refusal::Duplicate));
//! # Ok::<(), Refusal>(())
//! ```

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use core::ops::RangeInclusive;
use core::time::Duration;

use crate::bytes::{Reader, Writer};
use crate::{DuplicateWindow, GroupKeys, Instant};

/// The IPv4 multicast group.
pub const GROUP_V4: Ipv4Addr = Ipv4Addr::new(239, 255, 0, 251);
/// The IPv6 multicast group.
pub const GROUP_V6: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 0xd);
/// The working range of ports. A node takes the first one that it can.
pub const PORTS: RangeInclusive<u16> = 17500..=17510;
/// The most groups that one announcement speaks for.
pub const MAX_GROUPS: usize = 32;
/// The size of the longest announcement.
pub const MAX_SIZE: usize = BECKON_HEADER + MAX_GROUPS * TAG;
/// The size of the longest announcement for one group.
pub const ONE_GROUP_SIZE: usize = BECKON_HEADER + TAG;

/// An answer that has not connected by then may be up against a firewall.
pub(crate) const BECKON_AFTER: Duration = Duration::from_millis(120);
/// The pauses after the first three rounds of a search.
pub(crate) const PAUSES: [Duration; 3] =
    [Duration::from_millis(45), Duration::from_millis(90), Duration::from_millis(220)];
/// How many members should answer each round. Later rounds allow for tables full of the departed.
const ANSWERS: [u64; 5] = [6, 6, 10, 50, 250];
/// In a group this small, everyone answers.
const SMALL_GROUP: u64 = 12;

const VERSION: u8 = 1;
const HEADER: usize = 21;
const BECKON_HEADER: usize = HEADER + 8;
const TAG: usize = 16;

/// What an announcement asks of the members who hear it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A few of you, dial me.
    Seek,
    /// I could not dial the node with this nonce; it should dial me.
    Beckon {
        /// The nonce from that node's announcement.
        target: u64,
    },
    /// The group was split into islands: all of you, look yourselves up through me.
    Rejoin,
}

/// The fields of an announcement that its group tags cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Announcement {
    /// The message type.
    pub kind: Kind,
    /// Random, and the same on every copy of one announcement.
    pub message_id: u64,
    /// The sender's per-run nonce, by which members know that they are linked with it already.
    pub nonce: u64,
    /// The TCP port on which the sender accepts links.
    pub port: u16,
    /// Zero for a group's routine announcement; else which try of a search this is.
    pub round: u8,
}

/// An announcement that passed every check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Heard {
    /// What it says.
    pub announcement: Announcement,
    /// Bit `i` is set if it carries the tag of the `i`th group that was tried.
    pub groups: u32,
}

/// Why a datagram gets no answer, in the order of the checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The first byte is no known type.
    #[error("not a lanfirst announcement")]
    Type,
    /// No message of that type has that size.
    #[error("implausible size")]
    Size,
    /// The version is not 1.
    #[error("another protocol version")]
    Version,
    /// The TCP port is zero.
    #[error("malformed")]
    Malformed,
    /// The datagram came from outside the working range of ports.
    #[error("source port out of range")]
    SourcePort,
    /// The message ID is in the duplicate window.
    #[error("duplicate")]
    Duplicate,
    /// No tag belongs to one of our groups.
    #[error("from another group")]
    Foreign,
}

impl Announcement {
    /// Writes the datagram, with a tag for each of the first [`MAX_GROUPS`] groups.
    pub fn encode<'a, 'g>(
        &self,
        groups: impl IntoIterator<Item = &'g GroupKeys>,
        buffer: &'a mut [u8; MAX_SIZE],
    ) -> &'a [u8] {
        let mut header = Writer::new(buffer);
        header.u8(match self.kind {
            Kind::Seek => 1,
            Kind::Beckon { .. } => 2,
            Kind::Rejoin => 3,
        });
        header.u8(VERSION).u64(self.message_id).u64(self.nonce).u16(self.port).u8(self.round);
        if let Kind::Beckon { target } = self.kind {
            header.u64(target);
        }
        let mut length = header.finish().unwrap_or_default();
        let (header, tags) = buffer.split_at_mut(length);
        for (tag, group) in tags.as_chunks_mut().0.iter_mut().zip(groups).take(MAX_GROUPS) {
            *tag = group.tag(header);
            length += TAG;
        }
        &buffer[..length]
    }

    fn decode(header: &[u8]) -> Option<Self> {
        let mut fields = Reader(header);
        let [kind, _version] = fields.array()?;
        let (message_id, nonce, port, round) = (fields.u64()?, fields.u64()?, fields.u16()?, fields.u8()?);
        let kind = match kind {
            1 => Kind::Seek,
            2 => Kind::Beckon { target: fields.u64()? },
            _ => Kind::Rejoin,
        };
        (port != 0).then_some(Self { kind, message_id, nonce, port, round })
    }
}

/// Checks datagrams, with a duplicate window of `N` IDs.
///
/// Only authentic IDs enter the window, so a stranger's flood cannot flush it.
#[derive(Clone, Debug)]
pub struct Validator<const N: usize> {
    ports: RangeInclusive<u16>,
    window: DuplicateWindow<N>,
}

impl<const N: usize> Validator<N> {
    /// A validator for another range of source ports, or another span of the window.
    pub const fn new(ports: RangeInclusive<u16>, window: Duration) -> Self {
        Self { ports, window: DuplicateWindow::new(window) }
    }

    /// Checks the size, the form, the source port, the message ID and then the group tags.
    pub fn check<'g>(
        &mut self,
        now: Instant,
        source_port: u16,
        datagram: &[u8],
        groups: impl IntoIterator<Item = &'g GroupKeys>,
    ) -> Result<Heard, Refusal> {
        let header_size = match datagram.first() {
            None => return Err(Refusal::Size),
            Some(1 | 3) => HEADER,
            Some(2) => BECKON_HEADER,
            Some(_) => return Err(Refusal::Type),
        };
        let (header, tags) = datagram.split_at_checked(header_size).ok_or(Refusal::Size)?;
        let (tags, rest) = tags.as_chunks::<TAG>();
        if !rest.is_empty() || !(1..=MAX_GROUPS).contains(&tags.len()) {
            return Err(Refusal::Size);
        }
        if header[1] != VERSION {
            return Err(Refusal::Version);
        }
        let announcement = Announcement::decode(header).ok_or(Refusal::Malformed)?;
        if !self.ports.contains(&source_port) {
            return Err(Refusal::SourcePort);
        }
        if self.window.contains(now, announcement.message_id) {
            return Err(Refusal::Duplicate);
        }
        let groups = (0..MAX_GROUPS)
            .zip(groups)
            .filter(|(_, group)| group.is_among(header, tags))
            .fold(0, |found, (index, _)| found | 1 << index);
        if groups == 0 {
            return Err(Refusal::Foreign);
        }
        self.window.insert(now, announcement.message_id);
        Ok(Heard { announcement, groups })
    }
}

impl<const N: usize> Default for Validator<N> {
    fn default() -> Self {
        Self::new(PORTS, DuplicateWindow::<N>::DEFAULT_SPAN)
    }
}

/// How long a search waits after `round`. It is `None` after the last.
pub(crate) fn pause_after(round: u8) -> Option<Duration> {
    PAUSES.get(usize::from(round).checked_sub(1)?).copied()
}

/// Whether to be among the few who answer a Seek, in a group of about `size`.
pub(crate) fn should_answer(size: u64, round: u8, random: u64) -> bool {
    size <= SMALL_GROUP || random % size < ANSWERS[usize::from(round).min(ANSWERS.len() - 1)]
}

/// Where the copies of an announcement go, given the IPv4 and the IPv6 multicast group.
pub(crate) fn destinations(
    round: u8,
    mut groups: [IpAddr; 2],
    ports: RangeInclusive<u16>,
) -> impl Iterator<Item = SocketAddr> {
    // Only the first copy to arrive is answered, so the families take turns at being first.
    if round == 3 {
        groups.reverse();
    }
    let ports = ports.take(if round == 1 { 1 } else { usize::MAX });
    ports.flat_map(move |port| groups.map(|group| SocketAddr::new(group, port)))
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn a_search_has_four_rounds() {
        let pauses = [0, 1, 2, 3, 4].map(|round| pause_after(round).map(|pause| pause.as_millis()));
        assert_eq!(pauses, [None, Some(45), Some(90), Some(220), None]);
    }

    #[test]
    fn all_of_a_small_group_answer_and_a_few_of_a_large_one() {
        let answers = |size, round| (size..2 * size).filter(|random| should_answer(size, round, *random)).count();
        assert_eq!([answers(12, 0), answers(13, 0)], [12, 6]);
        assert_eq!([0, 1, 2, 3, 4, 255].map(|round| answers(1000, round)), [6, 6, 10, 50, 250, 250]);
    }

    #[test]
    fn the_first_round_goes_to_one_port_and_the_third_to_ipv6_first() {
        let sent = |round| {
            let all = destinations(round, [GROUP_V4.into(), GROUP_V6.into()], 1..=2);
            all.map(|to| (if to.is_ipv4() { 4 } else { 6 }, to.port())).collect::<Vec<_>>()
        };
        assert_eq!(sent(1), [(4, 1), (6, 1)]);
        assert_eq!(sent(2), [(4, 1), (6, 1), (4, 2), (6, 2)]);
        assert_eq!(sent(3), [(6, 1), (4, 1), (6, 2), (4, 2)]);
    }

    #[test]
    fn a_beckon_fills_the_buffer_that_is_sized_for_it() {
        let beckon = Announcement { kind: Kind::Beckon { target: 1 }, message_id: 2, nonce: 3, port: 4, round: 0 };
        let (group, mut buffer) = (GroupKeys::new(&[7; 32]), [0; MAX_SIZE]);
        assert_eq!(beckon.encode([&group], &mut buffer).len(), ONE_GROUP_SIZE);
        assert_eq!([beckon.encode([&group; MAX_GROUPS], &mut buffer).len(), MAX_SIZE], [29 + 32 * 16; 2]);
    }
}
