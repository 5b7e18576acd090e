//! The groups that a node is in. Only this table knows their keys: links and Kademlia know a group
//! by its number, and transfers by its ID.

use alloc::vec::Vec;

use super::Error;
use crate::announce::MAX_GROUPS;
use crate::{GroupKeys, Id};

/// Our number for a group, which is also what our frames call it.
pub type GroupNumber = u8;

#[derive(Default)]
pub struct Groups(Vec<(GroupNumber, Id, GroupKeys)>);

impl Groups {
    pub fn add(&mut self, id: Id, keys: GroupKeys) -> Result<GroupNumber, Error> {
        let free = (0..MAX_GROUPS as GroupNumber).find(|number| self.id(*number).is_none());
        let number = free.ok_or(Error::Limit("groups"))?;
        self.0.push((number, id, keys));
        Ok(number)
    }

    pub fn remove(&mut self, group: GroupNumber) {
        self.0.retain(|(number, ..)| *number != group);
    }

    pub fn keys(&self) -> impl Iterator<Item = (GroupNumber, &GroupKeys)> + Clone {
        self.0.iter().map(|(number, _, keys)| (*number, keys))
    }

    pub fn id(&self, group: GroupNumber) -> Option<Id> {
        self.0.iter().find(|(number, ..)| *number == group).map(|(_, id, _)| *id)
    }

    pub fn number(&self, group: Id) -> Option<GroupNumber> {
        self.0.iter().find(|(_, id, _)| *id == group).map(|(number, ..)| *number)
    }
}
