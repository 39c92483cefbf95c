//! A cut or a flipped bit is reported, and costs no chunk before it.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackglass_fuzz::format::recovery(data));
