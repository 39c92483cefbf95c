//! The `diff` command.

use insta::assert_snapshot;
use stackglass_model::{Capture, Mode};

use crate::script::{RUNNING, Script};
use crate::support::Folder;

fn checkout(folder: &str, parse: u64, render: u64) -> Script {
    let main = format!("{folder}/run.py <module> 9");
    let mut script = Script::new();
    let parser = format!("{main} > {folder}/shop/orders.py parse 4 > std/json/decoder.py decode 3");
    script.play(1, &parser, RUNNING, parse);
    script.play(1, &format!("{main} > {folder}/shop/pages.py render 7"), RUNNING, render);
    script
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.record(&checkout("/home/a/main", 1000, 2000), "old.bin");
    folder.record(&checkout("/ci/branch", 1600, 2050), "slower.bin");
    folder.record(&checkout("/ci/branch", 1040, 1970), "same.bin");
    folder
}

#[test]
fn two_checkouts_compare_and_noise_is_no_change() {
    let folder = folder();
    assert_snapshot!("slower", folder.run("diff old.bin slower.bin").succeeded().stdout);
    assert_snapshot!("same", folder.run("diff old.bin same.bin --fail-above 0").succeeded().stdout);
}

#[test]
fn fail_above_sets_the_exit_code() {
    let folder = folder();
    folder.run("diff old.bin slower.bin --fail-above 50").assert_failed(1, "parse (+60%)");
    folder.run("diff old.bin slower.bin --fail-above 70%").succeeded();
    folder.run("diff slower.bin old.bin --fail-above 0").succeeded();
    for bad in ["-1", "much", "inf"] {
        folder
            .run(&format!("diff old.bin same.bin --fail-above {bad}"))
            .assert_failed(2, "percentage");
    }
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let folder = folder();
    let mut cpu = checkout("/ci", 1000, 2000);
    cpu.facts.mode = Some(Mode::Cpu);
    folder.record(&cpu, "cpu.bin");
    folder.record(&Script::new(), "empty.bin");

    folder.run("diff old.bin cpu.bin").assert_failed(2, "old.bin was sampled in wall mode");
    folder.run("replay cpu.bin --diff-flamegraph old.bin").assert_failed(1, "in cpu mode");
    folder.run("diff old.bin empty.bin").assert_failed(1, "empty.bin has no samples");
    folder.run("diff missing.bin old.bin").assert_failed(1, "missing.bin");
}

#[test]
fn other_capture_options_get_a_warning() {
    let folder = Folder::new();
    for (name, capture) in [("old.bin", Capture::GC), ("new.bin", Capture::OPCODES)] {
        let mut script = checkout("/ci", 1000, 2000);
        script.facts.capture = Some(capture);
        folder.record(&script, name);
    }
    let said = folder.run("diff old.bin new.bin").succeeded().stderr;
    assert!(said.contains("differ in --no-gc") && said.matches("warning").count() == 1, "{said}");
}
