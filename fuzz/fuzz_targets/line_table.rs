//! Any bytes, as the line table and the bytecode of any version, give a line or none.

#![no_main]

use stackglass_walker::synthetic::{decode_code, versions};

libfuzzer_sys::fuzz_target!(|input: (u8, i32, u16, &[u8])| {
    let (version, first_line, unit, bytes) = input;
    let versions = versions();
    let version = versions[usize::from(version) % versions.len()];
    assert!(decode_code(version, bytes, first_line, unit.into()).line >= -1);
});
