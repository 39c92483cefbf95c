//! One flush's worth of encoded bytes, not yet compressed.

use stackglass_model::PythonVersion;

/// What CPython's header and footer say about everything written so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) samples: u64,
    pub(super) threads: u32,
    pub(super) strings: u64,
    pub(super) frames: u64,
    pub(super) python: Option<PythonVersion>,
}

#[derive(Debug, Default)]
pub(super) struct Chunk {
    /// The records that are stored as they are.
    pub(super) plain: Vec<u8>,
    pub(super) definitions: Vec<u8>,
    pub(super) samples: Vec<u8>,
    pub(super) cpython_records: Vec<u8>,
    pub(super) cpython_strings: Vec<u8>,
    pub(super) cpython_frames: Vec<u8>,
    pub(super) counts: Counts,
}

impl Chunk {
    /// A chunk is closed by the sample that takes it to this size.
    pub(super) const FULL: usize = 512 << 10;

    /// The size, less the table entries, which the definitions stand for.
    #[inline]
    pub(super) fn size(&self) -> usize {
        self.definitions.len() + self.samples.len() + self.cpython_records.len()
    }

    pub(super) fn clear(&mut self) {
        for buffer in [
            &mut self.plain,
            &mut self.definitions,
            &mut self.samples,
            &mut self.cpython_records,
            &mut self.cpython_strings,
            &mut self.cpython_frames,
        ] {
            buffer.clear();
            buffer.shrink_to(2 * Self::FULL);
        }
    }
}
