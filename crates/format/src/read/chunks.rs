//! Walks the chunks of a file for as long as they are intact.

use super::input::Input;
use crate::Problem;
use crate::layout::extension::ChunkHead;
use crate::limits::MAX_TABLE_BYTES;

pub(super) enum Next {
    Intact,
    /// The file ends before the chunk does.
    Missing,
    Damaged,
}

pub(super) struct Chunks {
    /// Where the next chunk starts.
    offset: u64,
    /// The number that it must have, if that is known.
    sequence: Option<u32>,
    bytes: Vec<u8>,
    records_size: usize,
}

impl Chunks {
    pub(super) fn new(offset: u64, sequence: Option<u32>) -> Self {
        Self { offset, sequence, bytes: Vec::new(), records_size: 0 }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The records of the chunk that was just read.
    pub(super) fn records(&self) -> &[u8] {
        &self.bytes[..self.records_size]
    }

    pub(super) fn read(&mut self, input: &mut Input) -> Result<Next, Problem> {
        self.records_size = 0;
        let Some(head) = input.array(self.offset)? else { return Ok(Next::Missing) };
        let in_order = |head: &ChunkHead| self.sequence.is_none_or(|next| next == head.sequence);
        let Some(head) = ChunkHead::decode(&head).filter(in_order) else {
            return Ok(Next::Damaged);
        };
        let start = self.offset + ChunkHead::SIZE as u64;
        let size = u64::from(head.records_size) + u64::from(head.companion_size);
        if size > 2 * MAX_TABLE_BYTES {
            return Ok(Next::Damaged);
        }
        if start + size > input.size() {
            return Ok(Next::Missing);
        }
        self.bytes.resize(size as usize, 0);
        input.fill(start, &mut self.bytes)?;
        let (records, companion) = self.bytes.split_at(head.records_size as usize);
        if head.checksum_of(records, companion) != head.checksum {
            return Ok(Next::Damaged);
        }
        self.records_size = records.len();
        self.offset = start + size;
        self.sequence = Some(head.sequence.wrapping_add(1));
        Ok(Next::Intact)
    }
}
