//! Any bytes as a perf record: what is parsed out of them is no more than they hold.

#![no_main]

use stackglass_process::{Architecture, CpuEvent};
use stackglass_process_linux::perf::Parser;

libfuzzer_sys::fuzz_target!(|record: &[u8]| {
    for architecture in [Architecture::X86_64, Architecture::Aarch64] {
        match Parser::new(architecture).parse(record) {
            Some(CpuEvent::Sample(sample)) => {
                assert!(size_of_val(sample.kernel) + sample.stack.len() < record.len());
            }
            Some(CpuEvent::Named { name, .. }) => assert!(!name.contains(&0)),
            _ => {}
        }
    }
});
