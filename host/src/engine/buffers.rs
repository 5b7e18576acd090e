//! Spare buffers, so that a block costs no allocation.

use std::sync::Mutex;

use crate::sync::lock;

const CAPACITY: usize = 64;

#[derive(Default)]
pub(crate) struct Buffers(Mutex<Vec<Vec<u8>>>);

impl Buffers {
    /// A spare buffer as it was given, or else a new one of `length` zeros.
    pub(crate) fn take(&self, length: usize) -> Vec<u8> {
        let spare = lock(&self.0).pop();
        spare.unwrap_or_else(|| vec![0; length])
    }

    pub(crate) fn give(&self, buffer: Vec<u8>) {
        let mut spare = lock(&self.0);
        if !buffer.is_empty() && spare.len() < CAPACITY {
            spare.push(buffer);
        }
    }

    /// Gives the memory back to the system.
    pub(super) fn trim(&self) {
        lock(&self.0).clear();
    }
}
