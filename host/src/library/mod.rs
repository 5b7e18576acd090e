//! Finished content: offering it, recording it, and keeping both in step with the files and the state folder.

mod cached;
mod catalog;
mod follower;
mod keeper;
mod offer;
mod rotations;
mod serving;

pub(crate) use self::keeper::Keeper;
pub(crate) use self::offer::Offer;
pub(crate) use self::serving::Library;
