//! Reads `str` and `bytes` objects, and the names of types.

use stackglass_process::{Address, Memory, Span};

use crate::Platform;
use crate::fields::Fields;
use crate::layout::Layout;

/// Where the characters of a `str` are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Characters {
    pub(crate) data: Address,
    pub(crate) count: usize,
    /// The bytes in each: 1, 2 or 4.
    pub(crate) width: usize,
}

impl Characters {
    pub(crate) fn of(memory: &dyn Memory, layout: &Layout, string: Address) -> Option<Self> {
        let mut header = [0; 128];
        let header = header.get_mut(..layout.string_ascii_data)?;
        memory.read(string, header).ok()?;
        let count = usize::try_from(header.u64_at(layout.string_length)? as i64).ok()?;
        // Free-threaded builds from 3.14 give `interned` a byte to itself, not two bits. After a
        // byte, Microsoft's ABI starts the bit fields in the next word.
        let interned_bits =
            match (layout.free_threaded() && layout.since(14), layout.build.platform) {
                (false, _) => 2,
                (true, Platform::Windows) => 32,
                (true, _) => 8,
            };
        let state = header.u64_at(layout.string_state)? >> interned_bits;
        let (width, compact, ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
        let data = match (compact, ascii) {
            (true, true) => string + layout.string_ascii_data,
            (true, false) => string + layout.string_compact_data,
            (false, _) => memory.read_address(string + layout.string_compact_data).ok()?,
        };
        matches!(width, 1 | 2 | 4).then_some(Self { data, count, width })
    }

    /// The memory of the first `limit` characters.
    pub(crate) fn span(&self, limit: usize) -> Span {
        Span { address: self.data, len: self.count.min(limit) * self.width }
    }

    /// A lone surrogate, as in a file name that is not UTF-8, becomes U+FFFD.
    pub(crate) fn decode(&self, bytes: &[u8]) -> String {
        let code_point =
            |unit: &[u8]| unit.iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte));
        let characters =
            bytes.chunks_exact(self.width).map(|unit| char::from_u32(code_point(unit)));
        characters.map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

/// The first `limit` characters of a `str`.
pub(crate) fn read_string(
    memory: &dyn Memory,
    layout: &Layout,
    string: Address,
    limit: usize,
) -> Option<String> {
    let characters = Characters::of(memory, layout, string)?;
    Some(characters.decode(&read_span(memory, characters.span(limit))?))
}

/// Reading this much costs less than checking the type.
const TRUSTED_LENGTH: usize = 4096;

/// The first `limit` bytes of a `bytes`.
pub(crate) fn read_bytes(
    memory: &dyn Memory,
    layout: &Layout,
    bytes: Address,
    limit: usize,
) -> Option<Vec<u8>> {
    let len = usize::try_from(memory.read_u64(bytes + layout.object_length).ok()? as i64).ok()?;
    // Another object at the address of a freed one has a pointer here, which looks like megabytes.
    if len > TRUSTED_LENGTH {
        let kind = memory.read_address(bytes + layout.object_type).ok()?;
        type_is(memory, layout, kind, "bytes").then_some(())?;
    }
    read_span(memory, Span { address: bytes + layout.bytes_data, len: len.min(limit) })
}

pub(crate) fn read_span(memory: &dyn Memory, span: Span) -> Option<Vec<u8>> {
    let mut bytes = vec![0; span.len];
    (span.len == 0 || memory.read(span.address, &mut bytes).is_ok()).then_some(bytes)
}

/// Whether the type object at `kind` has this `tp_name`.
pub(crate) fn type_is(memory: &dyn Memory, layout: &Layout, kind: Address, name: &str) -> bool {
    let text = memory.read_address(kind + layout.type_name).ok();
    let text = text.and_then(|address| read_span(memory, Span { address, len: name.len() + 1 }));
    text.is_some_and(|text| text.strip_suffix(b"\0") == Some(name.as_bytes()))
}

#[cfg(test)]
mod tests {
    use stackglass_model::PythonVersion;
    use stackglass_process::fake::FakeMemory;

    use super::*;
    use crate::layout::Build;

    #[test]
    fn a_large_length_is_believed_only_of_bytes() {
        let version = PythonVersion { major: 3, minor: 10, micro: 0, free_threaded: false };
        let layout = Layout::new(Build::new(Platform::LinuxX64, version).unwrap(), None).unwrap();
        let [kind, name, object] = [0x1000, 0x2000, 0x3000].map(Address);
        let mut memory = FakeMemory::default();
        memory.map(kind, vec![0; 1 << 20]);
        for (field, value) in [
            (kind + layout.type_name, name.0),
            (object + layout.object_type, kind.0),
            (object + layout.object_length, 500_000),
        ] {
            memory.write(field, &value.to_le_bytes()).unwrap();
        }
        for (type_name, expected) in [(b"bytes", Some(500_000)), (b"slice", None)] {
            memory.write(name, type_name).unwrap();
            let bytes = read_bytes(&memory, &layout, object, usize::MAX);
            assert_eq!(bytes.map(|bytes| bytes.len()), expected);
        }
    }
}
