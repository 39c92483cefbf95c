//! Any memory goes through the readers of thread names, variables and locks.

#![no_main]

use stackglass_fuzz::snapshot::{objects, replay};

libfuzzer_sys::fuzz_target!(
    init: {
        let answers = replay(include_bytes!("../seeds/objects/3.14t"), objects);
        assert!(answers > Some(5), "the seeds are stale: run `cargo run --example seeds` in fuzz/");
    },
    |data: &[u8]| {
        replay(data, objects);
    }
);
