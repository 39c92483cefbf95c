//! The writer's memory does not grow with the number of samples.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackglass_fuzz::format::writer_bounded(data));
