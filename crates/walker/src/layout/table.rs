//! The form of a generated table of offsets.

use crate::fields::Fields;

/// One column for each supported build.
pub(crate) type Cells = [u32; 11];

/// A field that a build does not have.
pub(crate) const NO: u32 = u32::MAX;

/// No structure that we read is this large.
const MAX_OFFSET: u64 = 1 << 22;

pub(crate) trait Cell {
    fn from_cell(cell: u32) -> Self;
}

impl Cell for usize {
    fn from_cell(cell: u32) -> Self {
        cell as usize
    }
}

impl Cell for Option<usize> {
    fn from_cell(cell: u32) -> Self {
        (cell != NO).then_some(cell as usize)
    }
}

/// The target's own value for a row, if it publishes one. `None` means that it is absurd.
pub(crate) fn published(table: Option<&[u8]>, position: u32, measured: u32) -> Option<u32> {
    match table.filter(|_| position != NO) {
        None => Some(measured),
        Some(table) => {
            let value = table.u64_at(position as usize)?;
            (value < MAX_OFFSET).then_some(value as u32)
        }
    }
}

/// Defines `Offsets`. A row has its cells on x86-64 Linux, those of each platform that differs,
/// and after `@` its position in `_Py_DebugOffsets`.
macro_rules! offsets {
    ($($name:ident: $kind:ty = $cells:tt $(, $platform:ident $other:tt)* $(@ $position:tt)?;)*) => {
        #[derive(Clone, Debug)]
        pub(crate) struct Offsets {
            $(pub(crate) $name: $kind,)*
        }

        impl Offsets {
            /// The measured offsets of a build, overridden by the target's `_Py_DebugOffsets`.
            pub(crate) fn of(build: $crate::layout::Build, table: Option<&[u8]>) -> Option<Self> {
                use $crate::layout::table::{Cell, Cells, published};
                Some(Self {
                    $($name: {
                        let cells: Cells = match build.platform {
                            $($crate::layout::Platform::$platform => $other,)*
                            _ => $cells,
                        };
                        let position = [$($position[build.column],)? NO][0];
                        Cell::from_cell(published(table, position, cells[build.column])?)
                    },)*
                })
            }

            /// The position and the value of each entry that a build's `_Py_DebugOffsets` has.
            #[allow(dead_code, reason = "only the table of frames is laid out in fake memory")]
            pub(crate) fn publications(build: $crate::layout::Build) -> Vec<(usize, u64)> {
                let rows = [$(([$($position[build.column],)? NO][0], $cells[build.column])),*];
                let rows = rows.into_iter().filter(|&(position, _)| position != NO);
                rows.map(|(position, value): (u32, u32)| (position as usize, value.into())).collect()
            }
        }
    };
}

pub(crate) use offsets;
