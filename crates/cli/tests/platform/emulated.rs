//! Walks aarch64 CPython, whose memory qemu-user lays out as a real machine would.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;
use std::path::Path;
use std::process::Command;

use stackglass_model::Tables;
use stackglass_process::Address;
use stackglass_testkit::{PLATFORM_BUILDS, installed, on_path, skip, wait_until};
use stackglass_walker::discover::Finder;
use stackglass_walker::{Options, Walker};

use crate::Nested;
use crate::one_image::OneImage;

/// qemu maps no guest code as executable, so the backend does not list it among the images.
fn guest(pid: u32, program: &Path) -> OneImage {
    let program = program.canonicalize().expect("the program exists");
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).expect("the process lives");
    let first = maps.lines().find(|line| line.ends_with(&*program.to_string_lossy()));
    let base = first.and_then(|line| u64::from_str_radix(line.split_once('-')?.0, 16).ok());
    OneImage {
        base: Address(base.expect("the program is mapped")),
        file: fs::read(program).expect("the program is readable"),
        memory: stackglass_sampler::host().open(pid).expect("the process is ours"),
        reads: Default::default(),
    }
}

#[test]
fn the_aarch64_layouts_fit_real_interpreters() {
    let libraries = Path::new("/usr/aarch64-linux-gnu");
    let Some(qemu) = on_path("qemu-aarch64").filter(|_| libraries.exists()) else {
        return skip("qemu-aarch64 with its C library");
    };
    for build in PLATFORM_BUILDS {
        let Some(python) = installed(&format!("linux-aarch64/{build}"), "python3") else {
            return skip(&format!("CPython {build} for aarch64"));
        };
        let nested = Nested::start(Command::new(&qemu).arg("-L").args([libraries, &python]));
        let process = guest(nested.target.pid(), &python);
        let runtime = Finder::default().find(&process).unwrap();
        let (mut walker, mut tables) = (Walker::new(runtime, Options::default()), Tables::new());
        wait_until(&format!("{build} shows {}", nested.stack), || {
            walker.sample(&process, &mut tables).ok()?;
            let frames = tables.frames(walker.threads()[0].stack).map(|id| tables.frame(id));
            let frames = frames
                .map(|it| format!("nested.py:{}:{}", tables.string(it.name), it.location.line));
            frames.eq(nested.stack.rsplit(';')).then_some(())
        });
        assert_eq!(walker.threads().len(), 2, "{build}");
    }
}
