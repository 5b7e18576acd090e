//! Which groups each end of a connection has proved, and what the far end calls them.

use super::{Frame, Record, Terms};
use crate::GroupKeys;
use crate::announce::MAX_GROUPS;

/// A set of our group numbers, with one bit for each.
type Set = u32;

const _: () = assert!(MAX_GROUPS == Set::BITS as usize);

pub(super) struct Proofs {
    proved: Set,
    /// The groups whose proofs we have yet to send.
    due: Set,
    /// The far end's number for each group in `proved`.
    theirs: [u8; MAX_GROUPS],
}

impl Proofs {
    pub(super) fn new() -> Self {
        Self { proved: 0, due: Set::MAX, theirs: [0; MAX_GROUPS] }
    }

    /// Gives our number for the group, if this proves one for the first time.
    pub(super) fn check<'g>(
        &mut self,
        terms: &Terms,
        theirs: u8,
        proof: &[u8; 16],
        groups: impl Iterator<Item = (u8, &'g GroupKeys)>,
    ) -> Option<u8> {
        let mut unproved = groups.filter(|(group, _)| !self.proved & bit(*group) != 0);
        let (ours, _) = unproved.find(|(_, keys)| keys.verify_proof(&terms.hash, terms.role.opposite(), proof))?;
        self.theirs[usize::from(ours)] = theirs;
        self.proved |= bit(ours);
        self.owe(ours);
        Some(ours)
    }

    /// Adds the proofs that are due. If one does not fit, the record takes no other frame, since
    /// that might name the group.
    pub(super) fn write<'g>(
        &mut self,
        terms: &Terms,
        groups: impl IntoIterator<Item = (u8, &'g GroupKeys)>,
        record: &mut Record<'_>,
    ) {
        if !self.are_due() {
            return;
        }
        for (group, keys) in groups {
            if self.due & bit(group) == 0 {
                continue;
            }
            if !record.push(&Frame::Proof { group, proof: keys.proof(&terms.hash, terms.role) }) {
                return record.close();
            }
            self.due &= !bit(group);
        }
        self.due = 0;
    }

    pub(super) fn owe(&mut self, group: u8) {
        self.due |= bit(group);
    }

    pub(super) fn are_due(&self) -> bool {
        self.due != 0
    }

    pub(super) fn proved(&self) -> impl Iterator<Item = u8> + use<> {
        let mut left = self.proved;
        core::iter::from_fn(move || {
            let group = (left != 0).then_some(left.trailing_zeros() as u8)?;
            left &= !bit(group);
            Some(group)
        })
    }

    /// Our number for the group that the far end calls `theirs`, if it has proved that group.
    pub(super) fn ours(&self, theirs: u8) -> Option<u8> {
        self.proved().find(|&ours| self.theirs[usize::from(ours)] == theirs)
    }
}

/// A number past the limit is in no set.
fn bit(group: u8) -> Set {
    Set::checked_shl(1, group.into()).unwrap_or(0)
}
