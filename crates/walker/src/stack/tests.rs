//! Replays the torn copies that real interpreters give only now and then.

use std::sync::atomic::{AtomicUsize, Ordering};

use stackglass_model::{Loss, PythonVersion, Tables};
use stackglass_process::fake::Tampered;
use stackglass_process::{Address, Memory};

use super::frame::KEY_SPAN;
use super::probe::CALLER_READS;
use crate::code::CO_GENERATOR;
use crate::layout::{Build, Layout};
use crate::synthetic::{Scene, versions};
use crate::{Options, Platform, Walker};

/// The builds that keep every frame on the heap.
fn before_3_11() -> impl Iterator<Item = (PythonVersion, Layout)> {
    let layout = |version| Layout::new(Build::new(Platform::LinuxX64, version)?, None);
    let old = versions().into_iter().filter(|version| version.minor < 11);
    old.map(move |version| (version, layout(version).unwrap()))
}

/// The depth of the stack, and what was lost of it.
fn sample(scene: &Scene, memory: &dyn Memory) -> (usize, Option<Loss>) {
    let mut walker = Walker::new(scene.runtime().unwrap(), Options::default());
    let mut tables = Tables::new();
    walker.sample(memory, &mut tables).unwrap();
    let thread = walker.threads()[0];
    (tables.frames(thread.stack).count(), thread.loss)
}

#[test]
fn a_caller_that_only_looks_still_in_large_copies_is_not_believed() {
    for (version, layout) in before_3_11() {
        let mut scene = Scene::new(version, 2).unwrap();
        // Each frame's region follows that of its code.
        let caller = *scene.regions.iter().find(|&&region| region > scene.codes[0]).unwrap();
        // A frame that has not started can call nothing but a trace function or a signal handler.
        scene.bytes(caller + layout.frame_instruction, &(-1_i32).to_le_bytes());
        assert_eq!(sample(&scene, &scene.memory), (2, None), "{version}");

        let moving = Tampered::new(&scene.memory, |address: Address, bytes: &mut [u8]| {
            if address == caller && bytes.len() <= KEY_SPAN {
                bytes[layout.frame_instruction..][..4].fill(0);
            }
            Ok(())
        });
        assert_eq!(sample(&scene, &moving), (1, Some(Loss::ShortenedStack)), "{version}");
    }
}

#[test]
fn a_loop_that_passes_one_probe_by_chance_proves_nothing() {
    for (version, layout) in before_3_11() {
        let mut scene = Scene::new(version, 2).unwrap();
        let caller = *scene.regions.iter().find(|&&region| region > scene.codes[0]).unwrap();
        scene.bytes(caller + layout.frame_instruction, &(-1_i32).to_le_bytes());

        // It looks still for one whole probe, and is elsewhere at every other sight after that.
        let sights = AtomicUsize::new(0);
        let looping = Tampered::new(&scene.memory, |address: Address, bytes: &mut [u8]| {
            if address == caller && bytes.len() <= KEY_SPAN {
                let sight = sights.fetch_add(1, Ordering::Relaxed);
                if sight >= CALLER_READS && sight.is_multiple_of(2) {
                    bytes[layout.frame_instruction..][..4].fill(0);
                }
            }
            Ok(())
        });
        assert_eq!(sample(&scene, &looping), (1, Some(Loss::ShortenedStack)), "{version}");
    }
}

#[test]
fn a_frame_that_has_been_recycled_is_not_in_a_stack_twice() {
    for (version, layout) in before_3_11() {
        let scene = Scene::new(version, 4).unwrap();
        let frame_of = |code| *scene.regions.iter().find(|&&region| region > code).unwrap();
        let (recycled, leaf) = (frame_of(scene.codes[1]), frame_of(scene.codes[3]));
        let mut walker = Walker::new(scene.runtime().unwrap(), Options::default());
        let mut tables = Tables::new();
        walker.sample(&scene.memory, &mut tables).unwrap();

        // The tick's copy has the old frames, and a hint that is no frame. By the time of the next
        // copy, the second frame has been used again, on top of the last.
        let copies = AtomicUsize::new(0);
        let moved = Tampered::new(&scene.memory, |address: Address, bytes: &mut [u8]| {
            let mut put = |field: Address, value: u64| {
                let start = field.0.checked_sub(address.0)? as usize;
                bytes.get_mut(start..start + 8).map(|it| it.copy_from_slice(&value.to_le_bytes()))
            };
            let copied = copies.load(Ordering::Relaxed);
            let hint = if copied == 0 { 8 } else { recycled.0 };
            if put(scene.regions[2] + layout.thread_frame, hint).is_some() {
                copies.fetch_add(1, Ordering::Relaxed);
            } else if copied > 1 {
                put(recycled + layout.frame_previous, leaf.0);
            }
            Ok(())
        });
        walker.sample(&moved, &mut tables).unwrap();
        assert!(copies.load(Ordering::Relaxed) > 1, "{version}");
        let depth = tables.frames(walker.threads()[0].stack).count();
        assert!(depth <= 4, "{version}: {depth} frames");
    }
}

#[test]
fn a_generator_that_has_ended_is_not_the_root_of_a_stack() {
    for (version, layout) in before_3_11() {
        let mut scene = Scene::new(version, 1).unwrap();
        scene.bytes(scene.codes[0] + layout.code_flags, &CO_GENERATOR.to_le_bytes());
        assert_eq!(sample(&scene, &scene.memory).1, Some(Loss::UnreadableStack), "{version}");
    }
}
