//! Where each CPython build keeps the fields that we read.

pub(crate) mod table;
pub(crate) mod tables;

use std::ops::{Deref, RangeInclusive};

use stackglass_model::PythonVersion;

use self::tables::frames::Offsets;

/// The minor versions of CPython 3 that have tables.
pub(crate) const MINORS: RangeInclusive<u8> = 8..=15;
const FIRST_FREE_THREADED: u8 = 13;

/// The ABI that the target was compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    LinuxX64,
    LinuxArm64,
    Windows,
    MacOs,
}

/// Picks the cells of a table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Build {
    pub(crate) platform: Platform,
    pub(crate) version: PythonVersion,
    pub(crate) column: usize,
}

impl Build {
    pub(crate) fn new(platform: Platform, version: PythonVersion) -> Option<Self> {
        let PythonVersion { major, minor, free_threaded, .. } = version;
        if major != 3 || !MINORS.contains(&minor) || (free_threaded && minor < FIRST_FREE_THREADED)
        {
            return None;
        }
        let earlier_free_threaded = minor.saturating_sub(FIRST_FREE_THREADED);
        let column = minor - MINORS.start() + earlier_free_threaded + u8::from(free_threaded);
        Some(Self { platform, version, column: column.into() })
    }
}

/// The offsets of one target, and the few places where versions differ in more than offsets.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) build: Build,
    offsets: Offsets,
}

impl Deref for Layout {
    type Target = Offsets;

    fn deref(&self) -> &Offsets {
        &self.offsets
    }
}

impl Layout {
    /// `None` if the published table holds an absurd offset.
    pub(crate) fn new(build: Build, published: Option<&[u8]>) -> Option<Self> {
        let (measured, mut offsets) = (Offsets::of(build, None)?, Offsets::of(build, published)?);
        // A patch release may move a structure's tail. What the target does not publish moves
        // with the published field beside it.
        if let Some((actual, expected)) = offsets.thread_chunk.zip(measured.thread_chunk) {
            let moved = |offset: usize| (offset + actual).checked_sub(expected);
            offsets.thread_context = moved(offsets.thread_context)?;
            offsets.thread_context_version = moved(offsets.thread_context_version)?;
            offsets.thread_serial = moved(offsets.thread_serial)?;
            offsets.thread_chunk_top = offsets.thread_chunk_top.and_then(moved);
            offsets.thread_chunk_limit = offsets.thread_chunk_limit.and_then(moved);
        }
        offsets.thread_exception_stack = (offsets.thread_exception_stack + offsets.thread_handle)
            .checked_sub(measured.thread_handle)?;
        Some(Self { build, offsets })
    }

    /// Whether the target is CPython 3.`minor` or later.
    #[inline]
    pub(crate) fn since(&self, minor: u8) -> bool {
        self.build.version.minor >= minor
    }

    pub(crate) fn free_threaded(&self) -> bool {
        self.build.version.free_threaded
    }
}
