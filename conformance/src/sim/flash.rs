//! A device's flash, which insists on the rules of [`Storage`]. It keeps only the sectors that differ
//! from the file that it should come to hold, so a fleet costs little more memory than one copy.

use lanfirst_core::member::{Area, Geometry, Storage, StorageError};

use super::files::File;

const ERASED: u8 = 0xff;

/// The storage of a simulated device.
#[derive(Clone)]
pub struct Flash {
    is_broken: bool,
    /// Whether what is read comes back damaged.
    misreads: bool,
    expected: File,
    geometry: Geometry,
    metadata: Vec<u8>,
    /// The sectors of the metadata, whose bytes are in `metadata`, and then those of the content.
    sectors: Vec<Sector>,
    /// The sector that was last erased or written.
    latest: Option<usize>,
    erases: u64,
}

#[derive(Clone, Default)]
struct Sector {
    /// Where the next word must go. It is `None` until the sector has been erased in this run.
    next: Option<usize>,
    /// The sector starts with this many right bytes, and the rest is erased.
    right: usize,
    /// Its bytes, if they are anything else.
    other: Option<Vec<u8>>,
}

impl Flash {
    /// Just enough room for `file`, in sectors of this size and in words of up to 8 bytes.
    pub fn blank(file: &File, sector: u32) -> Self {
        let sectors = |length: usize| length.div_ceil(sector as usize);
        let (metadata, content) = (sectors(info(file).len()), sectors(file.bytes().len()));
        let word = 1 << sector.trailing_zeros().min(3);
        Self {
            is_broken: false,
            misreads: false,
            expected: file.clone(),
            geometry: Geometry { capacity: content as u64 * u64::from(sector), sector, word },
            metadata: vec![ERASED; metadata * sector as usize],
            sectors: vec![Sector::default(); metadata + content],
            latest: None,
            erases: 0,
        }
    }

    /// The same with the file and its metadata in it, as from the factory.
    pub fn holding(file: &File, sector: u32) -> Self {
        let mut flash = Self::blank(file, sector);
        flash.metadata[..info(file).len()].copy_from_slice(info(file));
        flash.sectors.iter_mut().for_each(|it| it.right = sector as usize);
        flash
    }

    /// The same, but every call fails.
    pub fn broken(self) -> Self {
        Self { is_broken: true, ..self }
    }

    /// The same, but a sector too short for the file.
    pub fn shortened(mut self) -> Self {
        self.geometry.capacity -= u64::from(self.geometry.sector);
        self
    }

    /// Whether it holds exactly the file.
    pub fn is_right(&self) -> bool {
        let mut stored = vec![0; self.geometry.sector as usize];
        self.expected.bytes().chunks(stored.len()).enumerate().all(|(index, expected)| {
            self.copy_out(index, 0, &mut stored);
            stored.starts_with(expected)
        })
    }

    /// How many sectors have been erased.
    pub fn erases(&self) -> u64 {
        self.erases
    }

    /// Flips a byte of the content.
    pub fn damage(&mut self, offset: usize) {
        let size = self.geometry.sector as usize;
        self.bytes_of(offset / size)[offset % size] ^= 1;
    }

    /// The file that it should come to hold.
    pub(super) fn expected(&self) -> &File {
        &self.expected
    }

    pub(super) fn set_misreading(&mut self, misreads: bool) {
        self.misreads = misreads;
    }

    /// A power cut leaves noise in the sector that was being worked on, unless that was finished.
    pub(super) fn lose_power(&mut self, random: &mut fastrand::Rng) {
        let size = self.geometry.sector as usize;
        if let Some(place) = self.latest.take().filter(|&place| self.sectors[place].next < Some(size)) {
            random.fill(match place.checked_sub(self.first_of_content()) {
                Some(index) => self.bytes_of(index),
                None => &mut self.metadata[place * size..][..size],
            });
        }
        self.sectors.iter_mut().for_each(|sector| sector.next = None);
    }

    fn first_of_content(&self) -> usize {
        self.metadata.len() / self.geometry.sector as usize
    }

    /// The sector's place in `sectors`, and the offset within it.
    fn locate(&mut self, area: Area, offset: u64) -> Result<(usize, usize), StorageError> {
        let (offset, size) = (offset as usize, self.geometry.sector as usize);
        assert!(area == Area::Content || offset < self.metadata.len(), "metadata runs into the content");
        let place = offset / size + if area == Area::Content { self.first_of_content() } else { 0 };
        self.latest = Some(place);
        if self.is_broken { Err(StorageError) } else { Ok((place, offset % size)) }
    }

    fn right_bytes(&self, index: usize, start: usize, end: usize) -> &[u8] {
        let (bytes, base) = (self.expected.bytes(), index * self.geometry.sector as usize);
        &bytes[(base + start).min(bytes.len())..(base + end.max(start)).min(bytes.len())]
    }

    fn copy_out(&self, index: usize, start: usize, out: &mut [u8]) {
        let (sector, end) = (&self.sectors[self.first_of_content() + index], start + out.len());
        let stored = sector.other.as_ref().map(|bytes| &bytes[start..end]);
        let stored = stored.unwrap_or_else(|| self.right_bytes(index, start, end.min(sector.right)));
        out[..stored.len()].copy_from_slice(stored);
        out[stored.len()..].fill(ERASED);
    }

    fn bytes_of(&mut self, index: usize) -> &mut [u8] {
        let (place, mut bytes) = (self.first_of_content() + index, vec![0; self.geometry.sector as usize]);
        self.copy_out(index, 0, &mut bytes);
        self.sectors[place].other.insert(bytes)
    }
}

impl Storage for Flash {
    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn metadata(&self) -> &[u8] {
        &self.metadata
    }

    fn read(&mut self, offset: u64, mut buffer: &mut [u8]) -> Result<(), StorageError> {
        let (mut offset, size) = (offset as usize, self.geometry.sector as usize);
        while let Some(part) =
            buffer.split_off_mut(..buffer.len().min(size - offset % size)).filter(|it| !it.is_empty())
        {
            self.copy_out(offset / size, offset % size, part);
            part[0] ^= u8::from(self.misreads);
            offset += part.len();
        }
        if self.is_broken { Err(StorageError) } else { Ok(()) }
    }

    fn erase(&mut self, area: Area, offset: u64) -> Result<(), StorageError> {
        let (place, within) = self.locate(area, offset)?;
        assert_eq!(within, 0, "an erase starts inside a sector");
        self.sectors[place] = Sector { next: Some(0), right: 0, other: None };
        self.erases += 1;
        if area == Area::Metadata {
            self.metadata[offset as usize..][..self.geometry.sector as usize].fill(ERASED);
        }
        Ok(())
    }

    fn write(&mut self, area: Area, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        let (place, start) = self.locate(area, offset)?;
        let end = start + bytes.len();
        assert_eq!(
            self.sectors[place].next.replace(end),
            Some(start),
            "a write is out of order, or was not erased for"
        );
        assert!(end <= self.geometry.sector as usize, "a write crosses a sector's end");
        assert!(bytes.len().is_multiple_of(self.geometry.word as usize), "a write is not of whole words");
        let Some(index) = place.checked_sub(self.first_of_content()) else {
            self.metadata[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            return Ok(());
        };
        if self.sectors[place].other.is_none() && bytes == self.right_bytes(index, start, end) {
            self.sectors[place].right = end;
        } else {
            self.bytes_of(index)[start..end].copy_from_slice(bytes);
        }
        Ok(())
    }
}

fn info(file: &File) -> &[u8] {
    file.torrent().info().expect("a file is a torrent")
}
