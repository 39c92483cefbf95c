//! What must work on every OS, and the builds of other platforms that Linux can look at.

mod commands;
mod elsewhere;
mod emulated;
mod mach_o;
mod one_image;

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use stackglass_testkit::{Collapsed, PATIENCE, Target, testdata, wait_until};

fn stackglass(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stackglass"));
    command.args(arguments);
    command
}

fn program(name: &str) -> PathBuf {
    testdata("programs/platform").join(name)
}

struct Finished {
    status: ExitStatus,
    stdout: String,
    stderr: String,
}

/// Runs a command to its end, which must come.
fn finish(command: &mut Command) -> Finished {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| folder.path().join(name));
    let create = |path| File::create(path).expect("a temporary file");
    command.stdin(Stdio::null()).stdout(create(&stdout)).stderr(create(&stderr));
    let mut child = command.spawn().expect("the command starts");
    let status = wait_until("the command ends", || child.try_wait().expect("its status"));
    let read = |path| fs::read_to_string(path).expect("the output is UTF-8");
    Finished { status, stdout: read(stdout), stderr: read(stderr) }
}

/// The stdout of a command that must succeed.
fn succeed(command: &mut Command) -> String {
    let Finished { status, stdout, stderr } = finish(command);
    assert!(status.success(), "{command:?} gave {status}:\n{stderr}");
    stdout
}

/// `nested.py`, at the stack that it has reported.
struct Nested {
    target: Target,
    /// The interpreter's own, where the target is a launcher.
    pid: String,
    stack: String,
}

impl Nested {
    fn start(python: &mut Command) -> Self {
        let lifetime = PATIENCE.as_secs().to_string();
        let mut target = Target::spawn(python.arg(program("nested.py")).arg(lifetime));
        let (pid, stack) = (target.read_line(), target.read_line());
        assert_eq!(target.read_line(), "ready");
        Self { target, pid, stack }
    }

    /// The collapsed export of a short `attach`.
    fn sample(&self, flags: &[&str]) -> String {
        let pid = self.target.pid().to_string();
        succeed(stackglass(&["attach", &pid, "-d", "0.5", "--collapsed", "-o", "-"]).args(flags))
    }
}

/// Asserts that, of the samples inside `nested.py`'s generator, most have exactly `stack`. The rest
/// are in the call that reports it.
fn assert_stack(collapsed: &str, stack: &str) {
    let (profile, wanted) = (Collapsed::parse(collapsed), Collapsed::parse(&format!("{stack} 1")));
    let wanted = &wanted.stacks[0].frames;
    let exact = profile.count_where(|found| found.frames == *wanted);
    let others = profile.count_where(|found| found.has("größe") && !found.has("tell")) - exact;
    assert!(exact > 10 * others, "wanted {stack} in\n{collapsed}");
}
