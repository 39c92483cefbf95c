//! The limits that `SPEC.md` states. Readers refuse what is past them, and writers stay within.

/// The most that the definitions in force at one time may cost.
pub(crate) const MAX_TABLE_BYTES: u64 = 256 << 20;

/// What one definition costs, besides the text of a string.
pub(crate) const ENTRY_BYTES: u64 = 40;

/// The blocks of a chunk may inflate to this many times the chunk's size.
pub(crate) const MAX_CHUNK_RATIO: u64 = 1024;

/// CPython's sample section may inflate to this size, plus [`MAX_SECTION_RATIO`] times its own.
pub(crate) const SECTION_ALLOWANCE: u64 = 64 << 20;
pub(crate) const MAX_SECTION_RATIO: u64 = 4096;

/// The deepest stack that CPython's reader accepts.
pub(crate) const MAX_CPYTHON_DEPTH: usize = 256;
