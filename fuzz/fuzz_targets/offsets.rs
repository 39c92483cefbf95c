//! Any table of offsets that an interpreter publishes is refused, or is safe to walk with.

#![no_main]

use stackglass_model::Tables;
use stackglass_process::fake::Tampered;
use stackglass_walker::synthetic::{Scene, versions};
use stackglass_walker::{Options, Walker};

/// No tick of a scene this small may read more often, whatever it finds.
const MAX_READS: usize = 20_000;

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, u16, Option<u64>)>)| {
    let (version, changes) = input;
    let versions: Vec<_> = versions().into_iter().filter(|version| version.minor >= 13).collect();
    let version = versions[usize::from(version) % versions.len()];
    let mut scene = Scene::new(version, 3).expect("the version has a layout");
    for (word, plausible, wild) in changes {
        let value = wild.unwrap_or(plausible.into());
        scene.bytes(scene.regions[0] + 8 * usize::from(word), &value.to_le_bytes());
    }
    let Ok(runtime) = scene.runtime() else { return };
    let mut walker =
        Walker::new(runtime, Options { opcodes: true, gc: true, ..Options::default() });
    let memory = Tampered::new(&scene.memory, |_, _| Ok(()));
    let _ = walker.sample(&memory, &mut Tables::new());
    assert!(memory.calls() < MAX_READS, "{} reads", memory.calls());
});
