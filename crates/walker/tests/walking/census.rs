//! A census takes no size from memory that was something else when it was copied.

#![cfg(target_os = "linux")]

use std::ops::ControlFlow;

use stackglass_process::fake::Tampered;
use stackglass_process::{Address, Memory};
use stackglass_runtime::Runtime;
use stackglass_runtime::census::Census;
use stackglass_testkit::{Python, Target, python, testdata};

use crate::requests::open;

/// With the addresses that it prints.
fn start(python: &Python) -> (Target, Vec<u64>) {
    let mut target = Target::spawn(python.command().arg(testdata("programs/heap/sizes.py")));
    let addresses = target.read_line().split(' ').map(|it| it.trim().parse().unwrap()).collect();
    (target, addresses)
}

/// While the first `copies` of the byte at `address` hold `wrong`.
fn misread(runtime: &dyn Runtime, memory: &dyn Memory, fault: (u64, u8, usize)) -> Census {
    let (address, wrong, mut copies) = fault;
    let memory = Tampered::new(memory, |Address(start), bytes: &mut [u8]| {
        if let Some(byte) = bytes.get_mut(address.wrapping_sub(start) as usize)
            && copies > 0
        {
            (*byte, copies) = (wrong, copies - 1);
        }
        Ok(())
    });
    runtime.census(&memory, &mut |_| ControlFlow::Continue(())).unwrap()
}

fn bytes_of(census: &Census, step: &str) -> Option<u64> {
    let tally = census.tallies.iter().find(|it| census.paths[it.path as usize].1 == step);
    tally.map(|it| it.amount.bytes)
}

#[test]
fn a_large_size_in_an_old_copy_is_not_believed() {
    for python in ["3.8", "3.12", "3.14t"].into_iter().filter_map(python) {
        let (target, addresses) = start(&python);
        let (process, runtime) = open(&target);
        // The fifth byte of the capacity makes it 32 GiB.
        let [sound, found] = [0, 1]
            .map(|copies| misread(&*runtime, &process, (addresses[0] + 4, 1, copies)))
            .map(|census| bytes_of(&census, ".ITEMS").unwrap());
        assert_eq!(found, sound, "{}", python.build);
    }
}

#[test]
fn a_table_whose_index_does_not_fit_its_slots_is_left_out() {
    for python in ["3.12", "3.14t"].into_iter().filter_map(python) {
        let (target, addresses) = start(&python);
        let (process, runtime) = open(&target);
        // Where an object has taken a table's place, this byte is part of its type's address.
        let [sound, found] =
            [0, usize::MAX].map(|copies| misread(&*runtime, &process, (addresses[1], 36, copies)));
        assert!(bytes_of(&sound, ".TABLE").is_some(), "{}", python.build);
        assert_eq!(bytes_of(&found, ".TABLE"), None, "{}", python.build);
        assert!(found.changed > 0, "{}", python.build);
    }
}
