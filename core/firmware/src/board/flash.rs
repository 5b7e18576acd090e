//! The board has no flash that a program can write, so part of its PSRAM plays NOR flash: erasing
//! sets a sector's bits, and writing can only clear them. QEMU keeps it in a file, across restarts.

use lanfirst_core::member::{Area, Geometry, Storage, StorageError};

const START: *mut u8 = 0x2110_0000 as _;
/// Enough for the hashes of 13,000 pieces.
const METADATA: usize = 256 << 10;
const CONTENT: usize = 12 << 20;
const SECTOR: usize = 4096;

pub struct Flash(&'static mut [u8]);

impl Flash {
    /// # Safety
    ///
    /// There must be no other `Flash`.
    pub(super) unsafe fn new() -> Self {
        // SAFETY: this lies in the PSRAM, above the part that memory.x gives to the program.
        Self(unsafe { core::slice::from_raw_parts_mut(START, METADATA + CONTENT) })
    }

    fn range(&mut self, area: Area, offset: u64, length: usize) -> Result<&mut [u8], StorageError> {
        let (metadata, content) = self.0.split_at_mut(METADATA);
        let area = if area == Area::Metadata { metadata } else { content };
        area.get_mut(offset as usize..offset as usize + length).ok_or(StorageError)
    }
}

impl Storage for Flash {
    fn geometry(&self) -> Geometry {
        Geometry { capacity: CONTENT as u64, sector: SECTOR as u32, word: 8 }
    }

    fn metadata(&self) -> &[u8] {
        &self.0[..METADATA]
    }

    fn read(&mut self, offset: u64, buffer: &mut [u8]) -> Result<(), StorageError> {
        self.range(Area::Content, offset, buffer.len()).map(|stored| buffer.copy_from_slice(stored))
    }

    fn erase(&mut self, area: Area, offset: u64) -> Result<(), StorageError> {
        self.range(area, offset, SECTOR).map(|sector| sector.fill(0xff))
    }

    fn write(&mut self, area: Area, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        let stored = self.range(area, offset, bytes.len())?;
        stored.iter_mut().zip(bytes).for_each(|(stored, byte)| *stored &= byte);
        Ok(())
    }
}
