//! A program that a test starts, waits for and always ends.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Python, testdata};

/// How long a test waits for anything before it fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value.
pub fn wait_until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A child with piped stdin and stdout, killed when dropped.
pub struct Target {
    pub child: Child,
    lines: Receiver<String>,
}

impl Target {
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let lines = stdout.split(b'\n').map_while(Result::ok);
            lines
                .map(|line| String::from_utf8_lossy(&line).trim_end_matches('\r').to_owned())
                .try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    /// Starts a program and waits for it to print `ready`.
    pub fn ready(command: &mut Command) -> Self {
        let mut target = Self::spawn(command);
        while target.read_line() != "ready" {}
        target
    }

    /// Starts one of the programs in `testdata/workloads/targets.py`.
    pub fn workload(python: &Python, name: &str) -> Self {
        Self::ready(python.command().arg(testdata("workloads/targets.py")).arg(name))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn read_line(&mut self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("the target prints another line")
    }

    pub fn write_line(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().expect("stdin is piped");
        writeln!(stdin, "{line}").expect("the target reads its stdin");
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        // Both fail only if the child has already been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
