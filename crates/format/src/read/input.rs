//! The bytes of a recording, up to the size that it had when it was opened.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

pub(super) trait Medium: Read + Seek + Send {}

impl<T: Read + Seek + Send> Medium for T {}

pub(super) struct Input {
    medium: Box<dyn Medium>,
    size: u64,
}

impl Input {
    pub(super) fn new(mut medium: Box<dyn Medium>) -> io::Result<Self> {
        let size = medium.seek(SeekFrom::End(0))?;
        Ok(Self { medium, size })
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    /// The caller has checked that the bytes are within the file.
    pub(super) fn fill(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.medium.seek(SeekFrom::Start(offset))?;
        self.medium.read_exact(buffer)
    }

    /// `N` bytes, unless the file ends before they do.
    pub(super) fn array<const N: usize>(&mut self, offset: u64) -> io::Result<Option<[u8; N]>> {
        if offset.saturating_add(N as u64) > self.size {
            return Ok(None);
        }
        let mut bytes = [0; N];
        self.fill(offset, &mut bytes).map(|()| Some(bytes))
    }

    /// The `N` bytes that start `distance` before the end, if the file is that long.
    pub(super) fn array_from_end<const N: usize>(
        &mut self,
        distance: u64,
    ) -> io::Result<Option<[u8; N]>> {
        self.size.checked_sub(distance).map_or(Ok(None), |offset| self.array(offset))
    }

    pub(super) fn hash(
        &mut self,
        range: Range<u64>,
        hasher: &mut crc32fast::Hasher,
    ) -> io::Result<()> {
        const STEP: u64 = 64 << 10;
        let mut buffer = Vec::new();
        for offset in range.clone().step_by(STEP as usize) {
            buffer.resize(STEP.min(range.end - offset) as usize, 0);
            self.fill(offset, &mut buffer)?;
            hasher.update(&buffer);
        }
        Ok(())
    }

    pub(super) fn into_section(
        mut self,
        range: Range<u64>,
    ) -> io::Result<io::Take<Box<dyn Medium>>> {
        self.medium.seek(SeekFrom::Start(range.start))?;
        Ok(self.medium.take(range.end - range.start))
    }
}
