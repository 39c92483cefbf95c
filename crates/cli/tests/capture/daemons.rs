//! Programs that outlive their first process, and trees in which Python has yet to start.

use std::process::Command;

use stackglass_testkit::{Target, python, tool, wait_until};

use crate::support::{Profiler, heavy, program, signal};

#[test]
fn a_daemon_is_followed_to_its_end() {
    let Some(python) = python("3.13") else { return };
    let _turn = heavy();
    for way in ["fork", "double", "exec"] {
        // On a busy machine the first process can be over before the profiler has had a CPU at all.
        // Its daemon is then only named.
        let run = wait_until("the first process is seen", || {
            let run = Profiler::run(&python, "", &format!("trees.py daemon {way}")).finish();
            Some(run.succeeded()).filter(|run| !run.stderr.contains("seems to be the program's"))
        });
        assert!(run.recording().seconds_in("in_child") > 0.2, "{way}: {}", run.stderr);
        assert_eq!(run.stderr.matches("as a daemon").count(), 1, "{way}: {}", run.stderr);
        assert!(!run.stderr.contains("lives on"), "{way}: {}", run.stderr);
    }
}

#[test]
fn gunicorn_as_a_daemon_is_followed_until_we_are_interrupted() {
    let Some(gunicorn) = tool("apps", "gunicorn") else { return };
    let _turn = heavy();
    let profiler = Profiler::new("run -o out.bin").args([&gunicorn]);
    let mut profiler = profiler.args(["--daemon", "--pid", "pid", "-b", "unix:socket", "site_app"]);
    profiler.command.env("PYTHONPATH", program("")).env("HOME", profiler.folder.path());
    let mut run = profiler.start();
    let read_pid = || std::fs::read_to_string(run.path("pid")).ok()?.trim().parse::<u32>().ok();
    let master = wait_until("gunicorn writes its pid", read_pid);
    let _ended = Ended(master);
    run.wait_for_message("as a daemon");
    signal("INT", run.process().pid());

    let run = run.finish().succeeded();
    assert!(run.recording().rows.iter().any(|row| row.process.0 == master), "{}", run.stderr);
    assert_eq!(run.stderr.matches("lives on").count(), 1, "{}", run.stderr);
    assert!(run.stderr.contains(&format!("`stackglass attach {master}`")), "{}", run.stderr);
}

/// Ends a daemon that a test has started.
struct Ended(u32);

impl Drop for Ended {
    fn drop(&mut self) {
        signal("TERM", self.0);
    }
}

#[test]
fn what_is_only_left_running_is_named_and_not_waited_for() {
    let Some(python) = python("3.13") else { return };
    for code in [0, 3] {
        let mut run = Profiler::run(&python, "", &format!("trees.py leaves {code}")).start();
        let child = run.process().read_line();
        run.finish().assert_failed(code, &format!("use `stackglass attach {child}`"));
    }
}

#[test]
fn what_a_shell_starts_as_it_ends_is_named() {
    let Some(python) = python("3.13") else { return };
    // With no input of its own, a job in the background would read `/dev/null`.
    let profiler =
        Profiler::new("run -o out.bin sh -c").args(["exec 3<&0; \"$@\" <&3 & echo $!", "sh"]);
    let profiler = profiler.args([&python.path, &program("trees.py")]);
    let mut run = profiler.args(["wait_for_input"]).start();
    let child = run.process().read_line();
    run.finish().assert_failed(0, &format!("use `stackglass attach {child}`"));
}

#[test]
fn a_daemon_that_is_started_at_once_is_followed_or_named() {
    let (Some(python), Some(setsid)) = (python("3.13"), tool("tools", "setsid")) else { return };
    let profiler = Profiler::new("run -d 1 -o out.bin").args([&setsid]).args(["--fork"]);
    let profiler = profiler.args([&python.path, &program("trees.py")]);
    profiler.args(["wait_for_input"]).finish().assert_failed(0, "lives on; to profile it");
}

#[test]
fn attach_waits_for_python_for_as_long_as_it_would_sample() {
    let Some(python) = python("3.13") else { return };
    let mut shell = Command::new("sh");
    shell.args(["-c", "read _; \"$@\"; true", "sh"]).arg(&python.path).arg(program("trees.py"));
    let mut target = Target::spawn(shell.args(["in_child", "0.3"]));
    Profiler::attach(&target, "-d 0.7").finish().assert_failed(1, "waiting up to 700ms");

    let run = Profiler::attach(&target, "-d 60").start();
    run.wait_for_message("waiting up to 60s");
    target.write_line("");
    assert!(run.finish().succeeded().recording().seconds_in("in_child") > 0.2);
}
