//! Any samples and facts come back from a recording exactly.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackglass_fuzz::format::round_trip(data));
