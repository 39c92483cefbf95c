//! Each way of failing has a message of its own, and confinement is worked around where it can be.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use stackglass_testkit::{Target, python, tool};

use crate::support::{BINARY, Profiler, program, running_as_root};

/// Root may read anything until it gives up its capabilities.
pub(crate) fn unprivileged() -> Vec<&'static OsStr> {
    let words = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
    words.into_iter().filter(|_| running_as_root()).map(OsStr::new).collect()
}

#[test]
fn the_five_attach_errors_differ_and_only_one_speaks_of_privileges() {
    let (Some(python), Some(gcc)) = (python("3.13"), tool("tools", "gcc")) else { return };
    let folder = tempfile::tempdir().unwrap();
    let impostor = |version: &str| {
        let path = folder.path().join(version);
        let mut build = Command::new(&gcc);
        build.arg(program("impostor.c")).args(["-rdynamic", &format!("-DVERSION={version}"), "-o"]);
        assert!(build.arg(&path).status().unwrap().success());
        Target::ready(&mut Command::new(path))
    };
    let hidden =
        "import ctypes; ctypes.CDLL(None).prctl(4, 0); print('ready', flush=True); input()";
    let targets = [
        (
            Target::ready(Command::new("sh").args(["-c", "echo ready; read line"])),
            "is not a Python process",
        ),
        (impostor("0x030c00f0"), "is not initialised"),
        (impostor("0x036300f0"), "3.99"),
        (Target::ready(python.command().args(["-c", hidden])), "not permitted"),
    ];
    let cases = targets.iter().map(|(target, message)| (target.pid(), *message));
    let runs: Vec<_> = cases
        .chain([(0x3fff_ffff, "no process has the id")])
        .map(|(pid, message)| {
            let wrapper = if message == "not permitted" { unprivileged() } else { Vec::new() };
            (pid, message, Profiler::under(&wrapper, &format!("attach {pid} -o out.bin")).start())
        })
        .collect();
    for (pid, message, run) in runs {
        let run = run.finish();
        run.assert_failed(1, message);
        assert!(
            run.stderr.contains(&pid.to_string()) && run.stderr.lines().count() == 1,
            "{}",
            run.stderr
        );
        let privileged =
            ["sudo", "root", "CAP_SYS_PTRACE"].iter().any(|word| run.stderr.contains(word));
        assert_eq!(privileged, message == "not permitted", "{}", run.stderr);
        assert!(!run.folder.path().join("out.bin").exists());
    }
}

#[test]
fn nothing_is_launched_when_the_output_or_the_flags_are_bad() {
    let cases = [
        ("-o missing/out.bin", 1, "missing"),
        ("--per-process -o missing/out.bin", 1, "missing"),
        ("-r 2000khz", 2, "1000khz"),
        ("-d 0", 2, "positive number of seconds"),
        ("--async-mode all", 2, "--async-aware"),
        ("--async-aware --async-mode all --mode cpu", 2, "--mode cpu would drop"),
        ("--python python3", 2, "is a command"),
        ("--no-such-flag", 2, "--no-such-flag"),
    ];
    for (flags, code, message) in cases {
        let run = Profiler::new(&format!("run {flags} touch launched")).finish();
        run.assert_failed(code, message);
        assert!(!run.folder.path().join("launched").exists(), "{flags}");
    }
}

#[test]
fn a_program_that_cannot_start_is_named() {
    Profiler::new("run absent.py").finish().assert_failed(1, "cannot open the script absent.py");
    Profiler::new("run absent-command").finish().assert_failed(1, "cannot run absent-command");
    Profiler::new("run --python /absent -m this").finish().assert_failed(1, "cannot run /absent");
}

#[test]
fn a_command_with_no_python_in_it_says_so() {
    let run = Profiler::new("run -o out.bin sleep 0.2").finish().succeeded();
    assert!(run.stderr.contains("found no Python to sample"), "{}", run.stderr);
    assert!(run.recording().rows.is_empty());
}

#[test]
fn a_filter_on_process_vm_readv_is_worked_around() {
    let (Some(python), Some(gcc)) = (python("3.13"), tool("tools", "gcc")) else { return };
    let folder = tempfile::tempdir().unwrap();
    let filter = folder.path().join("without_readv");
    let built = Command::new(gcc).arg(program("without_readv.c")).arg("-o").arg(&filter).status();
    assert!(built.unwrap().success());
    for verdict in ["errno", "kill"] {
        let profiler = Profiler::under(&[filter.as_ref(), verdict.as_ref()], "run -o out.bin");
        let recording = profiler.script(&python, "trees.py execs").args([&python.path]).record();
        assert!(recording.seconds_in("in_parent") > 0.1, "{verdict}");
        assert!(recording.seconds_in("after_exec") > 0.1, "{verdict}");
    }
}

#[test]
fn an_unprivileged_user_profiles_their_own_program() {
    // The system's interpreter and a copy of the binary, since root's home may be closed to others.
    let Some(python) = tool("system", "/usr/bin/python3") else { return };
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
    assert!(
        Command::new("cp")
            .arg(BINARY)
            .arg(program("trees.py"))
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    let mut command = Command::new("env");
    if running_as_root() {
        command.args(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    command.args(["./stackglass", "run", "--blocking", "-o", "out.bin", "--python"]).arg(python);
    let run = command.args(["trees.py", "family"]).current_dir(&folder).output().unwrap();
    assert!(run.status.success(), "{run:?}");

    let recording = crate::support::Recording::read(&folder.path().join("out.bin"));
    assert!(recording.seconds_in("in_parent") > 0.1 && recording.seconds_in("in_child") > 0.1);
}
