//! Any bytes are read or refused in linear work.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackglass_fuzz::format::any_bytes(data));
