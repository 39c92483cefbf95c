//! Launching. Signal handlers belong to the whole process, so this has a test binary of its own.

#![cfg(target_os = "linux")]

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use rustix::process::{Signal, getpid, kill_process};
use stackglass_process::Host;
use stackglass_process_linux::LinuxHost;
use stackglass_testkit::wait_until;

#[test]
fn a_request_to_end_that_comes_during_the_launch_reaches_the_program() {
    let host = LinuxHost::default();
    host.catch_interrupts();
    kill_process(getpid(), Signal::TERM).unwrap();
    wait_until("the signal is caught", || host.interrupted().then_some(()));
    let mut child = host.launch(Command::new("cat").stdin(Stdio::piped())).unwrap();
    let status = wait_until("the program ends", || child.try_wait().unwrap());
    assert_eq!(status.signal(), Some(libc::SIGTERM));
}
