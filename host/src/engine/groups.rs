//! The groups that are joined, by name or for the sake of a one-off link.

use std::collections::BTreeMap;

use lanfirst_core::Id;

/// A group that a client has joined.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Group {
    /// A fingerprint of its secret, which stands for it in calls and events.
    pub id: Id,
    /// Its name. A one-off group has none.
    pub name: Option<String>,
}

/// The group in which content is served.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    Nobody,
    Group(Id),
    /// The group with this secret, which lasts as long as its transfers and is never stored.
    OneOff([u8; 32]),
}

/// Each group with its name, and the number of transfers that have joined it by a link.
#[derive(Default)]
pub(super) struct Groups(BTreeMap<Id, (Option<String>, usize)>);

impl Groups {
    pub(super) fn list(&self) -> Vec<Group> {
        self.0.iter().map(|(&id, (name, _))| Group { id, name: name.clone() }).collect()
    }

    pub(super) fn add_named(&mut self, id: Id, name: &str) {
        self.0.entry(id).or_default().0 = Some(name.into());
    }

    pub(super) fn add_one_off(&mut self, id: Id) {
        self.0.entry(id).or_default().1 += 1;
    }

    pub(super) fn remove(&mut self, id: Id) {
        self.0.remove(&id);
    }

    /// A transfer of a one-off group has ended. True if that was its last, so that the node should leave it.
    pub(super) fn release_one_off(&mut self, id: Id) -> bool {
        let Some((name, transfers)) = self.0.get_mut(&id) else { return false };
        *transfers = transfers.saturating_sub(1);
        *transfers == 0 && name.is_none() && self.0.remove(&id).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_one_off_group_ends_with_its_last_transfer_unless_it_has_a_name() {
        let (mut groups, one_off, named) = (Groups::default(), Id([1; 20]), Id([2; 20]));
        [one_off, one_off, named].into_iter().for_each(|id| groups.add_one_off(id));
        groups.add_named(named, "office");
        assert_eq!([one_off, one_off, named].map(|id| groups.release_one_off(id)), [false, true, false]);
        assert_eq!(groups.list(), [Group { id: named, name: Some("office".into()) }]);
    }
}
