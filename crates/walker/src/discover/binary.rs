//! What an ELF, PE or Mach-O file says about the interpreter in it.

use std::ops::Range;

use object::read::elf::{ElfFile64, Sym, VersionTable};
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::{
    Architecture, BinaryFormat, Endianness, ExportTarget, File, FileKind, Object, ObjectSection,
    ObjectSegment, ObjectSymbol, ReadCache, elf,
};
use stackglass_process::ImageFile;

use super::blocks::Blocks;
use crate::Platform;

/// The names that matter, in the order of [`Symbols`]'s fields.
const NAMES: [&[u8]; 4] = [b"_PyRuntime", b"Py_Version", b"Py_GetVersion", b"pypy_setup_home"];

/// The section that holds only the runtime, from 3.10, as ELF, Mach-O and PE spell it.
const SECTIONS: [&str; 3] = [".PyRuntime", "PyRuntime", "PyRuntim"];

/// The section of string constants, likewise, and something that every CPython has there.
const CONSTANTS: [&str; 3] = [".rodata", "__cstring", ".rdata"];
const MESSAGE: &[u8] = b"Fatal Python error: ";
/// Searching more would hold up the sampler. CPython's own take under 4 MiB.
const MAX_CONSTANTS: u64 = 16 << 20;

/// Offsets from the image's base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Symbols {
    pub(super) runtime: Option<u64>,
    /// From 3.11.
    pub(super) version: Option<u64>,
    /// Every CPython has this function, even those too old to have a runtime.
    pub(super) get_version: Option<u64>,
    pub(super) pypy: Option<u64>,
}

impl Symbols {
    pub(super) fn look_up(find: impl FnMut(&[u8]) -> Option<u64>) -> Self {
        let [runtime, version, get_version, pypy] = NAMES.map(find);
        Self { runtime, version, get_version, pypy }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Binary {
    /// `None` for a processor whose layouts we do not have.
    pub(super) platform: Option<Platform>,
    pub(super) symbols: Symbols,
    /// Whether an executable with none of the symbols has CPython's messages in it.
    pub(super) embeds: bool,
    /// The writable segments, as offsets from the image's base.
    pub(super) data: Vec<Range<u64>>,
}

pub(super) fn platform(format: BinaryFormat, architecture: Architecture) -> Option<Platform> {
    match (format, architecture) {
        (BinaryFormat::Elf, Architecture::X86_64) => Some(Platform::LinuxX64),
        (BinaryFormat::Elf, Architecture::Aarch64) => Some(Platform::LinuxArm64),
        (BinaryFormat::Pe, Architecture::X86_64 | Architecture::Aarch64) => Some(Platform::Windows),
        (BinaryFormat::MachO, Architecture::X86_64 | Architecture::Aarch64) => {
            Some(Platform::MacOs)
        }
        _ => None,
    }
}

impl Binary {
    /// `cpu_type` reads that field of the mapped Mach-O header, which picks a part of a fat file.
    pub(super) fn parse(
        file: Box<dyn ImageFile>,
        main: bool,
        cpu_type: impl FnOnce() -> Option<u32>,
    ) -> Option<Self> {
        let cache = ReadCache::new(file);
        let blocks = Blocks::new(&cache);
        let start = match FileKind::parse(blocks).ok()? {
            FileKind::MachOFat32 => {
                part(MachOFatFile32::parse(blocks).ok()?.arches(), cpu_type()?)?
            }
            FileKind::MachOFat64 => {
                part(MachOFatFile64::parse(blocks).ok()?.arches(), cpu_type()?)?
            }
            _ => 0,
        };
        let file = File::parse(blocks.starting_at(start)).ok()?;
        let base = base(&file)?;
        // An ELF file can do without sections. Its exports are then read from memory.
        file.sections().next()?;
        let mut symbols = match &file {
            File::Elf64(file) => Symbols::look_up(|name| elf_export(file, name)?.checked_sub(base)),
            _ => {
                let found = addresses(&file);
                Symbols::look_up(|name| found.iter().find(|it| it.0 == name)?.1.checked_sub(base))
            }
        };
        symbols.runtime = symbols.runtime.or_else(|| {
            SECTIONS.iter().find_map(|name| file.section_by_name(name))?.address().checked_sub(base)
        });
        let embeds = main
            && symbols == Symbols::default()
            && CONSTANTS.iter().filter_map(|name| file.section_by_name(name)).any(|section| {
                let bytes = (section.size() <= MAX_CONSTANTS).then(|| section.data().ok());
                bytes.flatten().is_some_and(|bytes| memchr::memmem::find(bytes, MESSAGE).is_some())
            });
        let writable = file.segments().filter(|segment| segment.permissions().writable());
        let data = writable.filter_map(|segment| {
            let start = segment.address().checked_sub(base)?;
            Some(start..start.checked_add(segment.size())?)
        });
        let platform = platform(file.format(), file.architecture());
        Some(Self { platform, symbols, embeds, data: data.take(super::MAX_SEGMENTS).collect() })
    }
}

fn part(parts: &[impl FatArch], cpu_type: u32) -> Option<u64> {
    parts.iter().find(|part| part.cputype().0 == cpu_type).map(|part| part.file_range().0)
}

/// The address at which the file's header is linked.
fn base<'a>(file: &File<'a, Blocks<'a>>) -> Option<u64> {
    if file.format() == BinaryFormat::Pe {
        return Some(file.relative_address_base());
    }
    let first = file.segments().find(|segment| segment.file_range().1 > 0)?;
    first.address().checked_sub(first.file_range().0)
}

/// Uses the hash table, as the loader does. The full symbol table is too large to search in the
/// middle of a profile, and a runtime that is not exported is found without it.
fn elf_export<'a>(file: &ElfFile64<'a, Endianness, Blocks<'a>>, name: &[u8]) -> Option<u64> {
    let (endian, sections, symbols) =
        (file.endian(), file.elf_section_table(), file.elf_dynamic_symbol_table());
    let versions = &VersionTable::default();
    let (_, symbol) = match sections.gnu_hash(endian, file.data()).ok()? {
        Some((table, _)) => {
            table.find(endian, name, elf::gnu_hash(name), None, symbols, versions)?
        }
        None => {
            let (table, _) = sections.hash(endian, file.data()).ok()??;
            table.find(endian, name, elf::hash(name), None, symbols, versions)?
        }
    };
    (!symbol.is_undefined(endian)).then(|| symbol.st_value(endian))
}

/// The linked address of each of [`NAMES`] that the file defines.
fn addresses<'a>(file: &File<'a, Blocks<'a>>) -> Vec<(&'static [u8], u64)> {
    let prefix: &[u8] = if file.format() == BinaryFormat::MachO { b"_" } else { b"" };
    let wanted = |name: &[u8]| {
        let name = name.strip_prefix(prefix)?;
        NAMES.into_iter().find(|wanted| *wanted == name)
    };
    let symbols =
        if file.format() == BinaryFormat::Elf { file.dynamic_symbols() } else { file.symbols() };
    let symbols = symbols.filter(|it| it.is_definition());
    let mut found: Vec<_> =
        symbols.filter_map(|it| Some((wanted(it.name_bytes().ok()?)?, it.address()))).collect();
    if file.format() == BinaryFormat::Pe {
        let exports = file.exports().into_iter().flatten().map_while(Result::ok);
        found.extend(exports.filter_map(|export| match export.target() {
            ExportTarget::Address { address } => {
                Some((wanted(export.name().into_name()?)?, address))
            }
            _ => None,
        }));
    }
    found
}
