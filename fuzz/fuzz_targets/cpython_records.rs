//! Any valid records of CPython's give the right stacks, in linear work.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| stackglass_fuzz::format::cpython_records(data));
