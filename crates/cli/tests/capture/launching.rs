//! A launched program behaves as if we were not there, and the output is complete however it ends.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use stackglass_testkit::{Collapsed, Target, python, pythons, tool, wait_until};

use crate::support::{BINARY, Profiler, program, signal, status_of};

#[test]
fn the_programs_status_is_ours() {
    let Some(python) = python("3.13") else { return };
    let cases = [("exits 7", Some(7), None), ("raises", Some(1), None), ("dies", None, Some(9))];
    for (name, code, signal) in cases {
        let run = Profiler::run(&python, "", &format!("launched.py {name}")).finish();
        assert_eq!((run.status.code(), run.status.signal()), (code, signal), "{}", run.stderr);
        assert!(run.recording().seconds_in("work") > 0.0);
        assert_eq!(run.stderr.contains("RuntimeError: planted"), name == "raises");
        let last = run.stderr.lines().last().unwrap();
        assert!(last.contains(" samples in ") && last.contains("(asked for 1000 Hz); "), "{last}");
    }
}

#[test]
fn the_program_sees_what_it_would_see_alone() {
    let Some(python) = python("3.13") else { return };
    let folder = tempfile::tempdir().unwrap();
    let describe = |launcher: &[&str]| {
        let shell = "trap '' INT HUP; ulimit -Sn 200; echo typed | \"$@\"";
        let mut command = Command::new("sh");
        command.args(["-c", shell, "sh"]).args(launcher).arg(&python.path).current_dir(&folder);
        command.arg(program("launched.py")).args(["describe", "-d", "--", "--help", "a b"]);
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let alone = describe(&[]);
    assert!(alone.starts_with("__main__ [") && alone.contains("None typed"), "{alone}");
    assert_eq!(describe(&[BINARY, "run", "--collapsed", "--python"]), alone);
}

#[test]
fn a_short_script_is_sampled_from_its_start_on_every_build() {
    for python in pythons(8) {
        let recording = Profiler::run(&python, "", "launched.py exits 0").record();
        let seconds = recording.seconds_in("work");
        assert!(seconds >= 0.035, "{}: {seconds} s", python.build);
        assert!(seconds <= recording.facts.duration as f64 / 1e6);
    }
}

#[test]
fn modules_commands_and_the_python_on_path_are_run() {
    let Some(python) = python("3.13") else { return };
    let script = program("launched.py");
    let (script, executable) = (script.to_str().unwrap(), python.path.to_str().unwrap());
    let forms: [&[&str]; 5] = [
        &[script],
        &["-m", "launched"],
        &["python3", script],
        &["--", executable, script],
        &["bare"],
    ];
    for form in forms {
        let mut profiler = Profiler::new("run -o out.bin").args(form).args(["exits", "0"]);
        fs::copy(script, profiler.folder.path().join("bare")).unwrap();
        profiler.command.env("PATH", python.path.parent().unwrap()).env("PYTHONPATH", program(""));
        let recording = profiler.record();
        assert!(recording.seconds_in("work") > 0.0, "{form:?}");
        assert!(recording.facts.command.ends_with(&["exits".into(), "0".into()]));
    }
}

#[test]
fn a_failing_pytest_run_exits_with_1() {
    let Some(pytest) = tool("apps", "pytest") else { return };
    let profiler = Profiler::new("run -o out.bin").args([pytest]).args(["-p", "no:cacheprovider"]);
    let run = profiler.args([program("failing_case.py")]).finish();
    assert_eq!(run.status.code(), Some(1), "{}", run.stderr);
    assert!(run.recording().seconds_in("test_planted_failure") > 0.05);
}

#[test]
fn the_duration_ends_sampling_and_the_program_runs_on() {
    let Some(python) = python("3.13") else { return };
    let mut run = Profiler::run(&python, "-d 0.25", "launched.py waits").start();
    run.wait_for_message(" in 0.25 s");
    assert_eq!(run.process().read_line(), "ready");
    run.process().write_line("go on");
    let run = run.finish();
    assert_eq!(run.status.code(), Some(3));
    assert_eq!(run.recording().facts.duration, 250_000);
}

#[test]
fn signals_reach_the_program_and_complete_the_output() {
    let Some(python) = python("3.13") else { return };
    for (name, number) in [("INT", 2), ("TERM", 15), ("HUP", 1)] {
        let mut run = Profiler::run(&python, "", "launched.py waits").start();
        assert_eq!(run.process().read_line(), "ready");
        for (name, number) in [("USR1", 10), (name, number)] {
            signal(name, run.process().pid());
            assert_eq!(run.process().read_line(), format!("got {number}"));
        }
        run.wait_for_message("(asked for");
        run.process().write_line("go on");
        let run = run.finish();
        assert_eq!(run.status.code(), Some(3));
        assert!(run.recording().seconds_in("work") > 0.0);
    }
}

#[test]
fn attach_completes_its_output_on_a_signal_or_when_the_target_exits() {
    let Some(python) = python("3.13") else { return };
    let target = Target::workload(&python, "sleeper");
    for name in ["INT", "TERM", "HUP", "KILL"] {
        let mut run = Profiler::attach(&target, "").start();
        run.wait_for_sampling();
        assert_ne!(status_of(target.pid(), "State"), "Z");
        signal(name, if name == "KILL" { target.pid() } else { run.process().pid() });
        let recording = run.finish().succeeded().recording();
        assert_eq!(recording.rows.len() as u64, recording.facts.samples);
        assert!(recording.seconds_in("sleeper") > 0.0, "{name}");
    }
}

#[test]
fn a_very_low_rate_delays_neither_the_duration_nor_the_exit() {
    let Some(python) = python("3.13") else { return };
    let target = Target::workload(&python, "sleeper");
    assert_eq!(Profiler::attach(&target, "-r 0.01 -d 0.1").record().facts.duration, 100_000);
    let short = Profiler::run(&python, "-r 0.01", "launched.py exits 0").record();
    assert!(short.facts.duration < 30_000_000);
}

#[test]
fn a_terminal_shows_progress_and_passes_ctrl_c_on_once() {
    let Some(python) = python("3.13") else { return };
    let folder = tempfile::tempdir().unwrap();
    let mut driver = python.command();
    driver.arg(program("in_terminal.py")).args([
        BINARY,
        "run",
        "--collapsed",
        "-o",
        "out",
        "--python",
    ]);
    driver.arg(&python.path).arg(program("launched.py")).arg("waits").current_dir(&folder);
    let mut driver = driver.env("TERM", "xterm").stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the terminal session ends", || driver.try_wait().unwrap());

    let screen = String::from_utf8(driver.wait_with_output().unwrap().stdout).unwrap();
    assert!(screen.contains("[1 s, "), "{screen:?}");
    assert_eq!(screen.matches("got 2").count(), 1, "{screen:?}");
    let profile = Collapsed::parse(&fs::read_to_string(folder.path().join("out")).unwrap());
    assert!(profile.count_in("waits") > 0);
}

#[test]
fn progress_goes_to_a_file_only_when_asked_for() {
    let Some(python) = python("3.13") else { return };
    let target = Target::workload(&python, "sleeper");
    let runs = ["", "--realtime-stats"]
        .map(|flag| Profiler::attach(&target, &format!("-d 1.1 {flag}")).start());
    let [quiet, stats] = runs.map(|run| run.finish().succeeded().stderr);
    assert_eq!(quiet.matches(" samples in ").count(), 1, "{quiet}");
    assert_eq!(stats.matches(" samples in ").count(), 2, "{stats}");
    assert!(!quiet.contains('\x1b') && !stats.contains('\x1b'));
}
