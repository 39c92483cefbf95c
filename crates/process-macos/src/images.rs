//! Picks the Mach-O images out of a process's regions.

use stackglass_process::{Image, Memory};

const MH_MAGIC_64: u32 = 0xfeed_facf;
const MH_EXECUTE: u32 = 2;
const FILE_TYPE_OFFSET: usize = 12;

/// Of the executable regions that a file backs, those that start with a header, the program first.
///
/// The offset in the file would not tell, because a part of a fat file does not start at 0.
pub(crate) fn select(mut regions: Vec<Image>, memory: &dyn Memory) -> Vec<Image> {
    regions.retain(|region| memory.read_u32(region.base) == Ok(MH_MAGIC_64));
    regions.sort_by_cached_key(|image| {
        memory.read_u32(image.base + FILE_TYPE_OFFSET) != Ok(MH_EXECUTE)
    });
    regions
}

#[cfg(test)]
mod tests {
    use stackglass_process::fake::FakeMemory;
    use stackglass_process::{Address, FileId};

    use super::*;

    #[test]
    fn the_program_comes_first_and_regions_without_a_header_are_dropped() {
        const DYLIB: &[u8] = b"\xcf\xfa\xed\xfe\x0c\0\0\x01\0\0\0\0\x06\0\0\0";
        const PROGRAM: &[u8] = b"\xcf\xfa\xed\xfe\x0c\0\0\x01\0\0\0\0\x02\0\0\0";
        let mut memory = FakeMemory::default();
        let contents = [(0x1000, DYLIB), (0x2000, &[0x1f; 16]), (0x3000, PROGRAM), (0x4000, &[])];
        let regions = contents.map(|(base, bytes)| {
            memory.map(Address(base), bytes.to_vec());
            Image { base: Address(base), path: "Python".into(), file: FileId([base; 4]) }
        });
        let bases: Vec<_> =
            select(regions.into(), &memory).iter().map(|image| image.base.0).collect();
        assert_eq!(bases, [0x3000, 0x1000]);
    }
}
