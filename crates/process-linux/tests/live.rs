//! The backend on real processes in awkward states.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::Read;
use std::process::Command;
use std::time::Duration;

use stackglass_process::{Address, Error, Host, Memory, Process, ReadError, Span, ThreadState};
use stackglass_process_linux::{LinuxHost, LinuxProcess};
use stackglass_testkit::{PATIENCE, Target, python, wait_until};

fn start(program: &str) -> Option<(Target, LinuxProcess)> {
    let program = format!("import ctypes, os, sys, threading\nlibc = ctypes.CDLL(None)\n{program}");
    let target = Target::ready(python("3.13")?.command().args(["-uc", &program]));
    let process = LinuxProcess::open(target.pid()).expect("our own child may be read");
    Some((target, process))
}

fn status(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/status")).expect("the process lives")
}

#[test]
fn a_vectored_read_stops_at_the_first_unmapped_span() {
    let process = LinuxProcess::open(std::process::id()).unwrap();
    let source: Vec<u8> = (0..3000).map(|index| index as u8).collect();
    let span = |byte: &u8| Span { address: Address(std::ptr::from_ref(byte) as u64), len: 1 };
    let mut spans: Vec<_> = source.iter().map(span).collect();
    let mut copy = vec![0; source.len()];

    assert_eq!(process.read_spans(&spans, &mut copy), Ok(3000));
    assert_eq!(copy, source);
    for (index, address) in [(2500, 8), (1024, u64::MAX), (0, 0)] {
        spans[index].address = Address(address);
        assert_eq!(process.read_spans(&spans, &mut copy), Ok(index));
    }
}

#[test]
fn exec_and_exit_are_noticed() {
    let Some((mut target, process)) = start("print('ready'); input(); os.execlp('cat', 'cat')")
    else {
        return;
    };
    assert!(!process.has_execed());
    target.write_line("");
    wait_until("it calls exec", || process.has_execed().then_some(()));
    assert!(!process.has_exited());

    target.child.kill().unwrap();
    wait_until("it exits", || process.has_exited().then_some(()));
    assert_eq!(process.read_u32(Address(4096)), Err(ReadError::Gone));
    assert!(matches!(LinuxProcess::open(target.pid()), Err(Error::Gone(_))));
    target.child.wait().unwrap();
    assert!(process.has_exited());
}

#[test]
fn a_process_outlives_its_first_thread() {
    let program = "threading.Thread(target=os.read, args=(0, 1)).start(); print('ready'); libc.pthread_exit(0)";
    let Some((target, process)) = start(program) else { return };
    wait_until("the first thread exits", || status(target.pid()).contains("zombie").then_some(()));

    assert!(!process.has_exited() && !process.has_execed());
    let header = process.images().unwrap()[0].base;
    assert_eq!(process.read_u32(header).map(u32::to_le_bytes), Ok(*b"\x7fELF"));
}

#[test]
fn a_blocked_thread_names_its_call_and_its_file() {
    let Some((target, mut process)) = start("print('ready'); os.read(0, 1)") else { return };
    let reading = ThreadState::Blocked { call: Some("read"), futex: None, descriptor: Some(0) };
    wait_until("it reads", || (process.thread_state(target.pid().into()) == reading).then_some(()));
    assert!(process.descriptor_target(0).unwrap().starts_with("pipe:"));
}

#[test]
fn only_regular_files_are_opened() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("source.py"), "text").unwrap();
    assert!(Command::new("mkfifo").arg(folder.path().join("fifo")).status().unwrap().success());
    let target = Target::ready(
        Command::new("sh").args(["-c", "echo ready; read line"]).current_dir(&folder),
    );
    let process = LinuxProcess::open(target.pid()).unwrap();

    for path in ["source.py", folder.path().join("source.py").to_str().unwrap()] {
        let mut text = String::new();
        process.open_file(path).unwrap().read_to_string(&mut text).unwrap();
        assert_eq!(text, "text");
    }
    assert!(process.open_file("fifo").is_err());
}

#[test]
fn a_thread_that_cannot_stop_in_time_is_let_go_once_it_can() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("fifo");
    // The parent cannot be stopped until its vfork child has opened the FIFO and called exec.
    let program = format!(
        "os.mkfifo({fifo:?}); print('ready')\n\
         os.posix_spawnp('true', ['true'], os.environ, \
                         file_actions=[(os.POSIX_SPAWN_OPEN, 9, {fifo:?}, os.O_RDONLY, 0)])\n\
         print('done'); input()"
    );
    let Some((mut target, mut process)) = start(&program) else { return };
    let pid = target.pid();
    wait_until("it has a child", || process.children().unwrap().pop());

    let paused = process.pause(&[pid.into()], Duration::from_millis(20));
    drop(process);
    fs::write(&fifo, "").unwrap();
    assert!(matches!(paused, Err(Error::CannotPause { .. })), "{paused:?}");

    let host = LinuxHost::default();
    let deadline = host.now() + PATIENCE;
    while !status(pid).contains("TracerPid:\t0") {
        assert!(host.now() < deadline);
        host.sleep_until(host.now() + Duration::from_millis(5));
    }
    assert_eq!(target.read_line(), "done");
}
