//! Samples that the kernel takes of running threads, and the news that comes with them.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Pid, Registers, Tid};

/// Which processes are watched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Machine,
    /// A process and its descendants, present and future.
    Tree(Pid),
    /// The folder of a control group. Groups below it are included.
    Cgroup(PathBuf),
}

/// A thread at the moment that its CPU timer fired.
#[derive(Clone, Copy, Debug)]
pub struct CpuSample<'a> {
    pub pid: Pid,
    pub thread: Tid,
    /// Return addresses in the kernel, innermost first.
    pub kernel: &'a [u64],
    /// `None` for a kernel thread or a 32-bit process.
    pub registers: Option<Registers>,
    /// The user stack, from the stack pointer up.
    pub stack: &'a [u8],
    /// The stack may go on beyond the copy.
    pub stack_is_cut: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum CpuEvent<'a> {
    Sample(CpuSample<'a>),
    /// A new thread. It is a new process if its id equals `pid`.
    Started { pid: Pid, thread: Tid, parent: Pid },
    /// A thread was given a name, by `exec` or by choice.
    Named { pid: Pid, thread: Tid, name: &'a [u8], exec: bool },
    /// Executable memory was mapped.
    Mapped { pid: Pid, is_file: bool },
    Exited { pid: Pid, thread: Tid },
    /// Events that the kernel dropped because they were not read in time.
    Lost(u64),
}

pub trait CpuEvents {
    /// Returns when a sample is ready, a signal arrives, or `timeout` has passed.
    fn wait(&mut self, timeout: Duration);

    /// Hands over the events that are ready, oldest first.
    fn drain(&mut self, each: &mut dyn FnMut(CpuEvent<'_>));

    /// Whether time spent in the kernel is sampled too.
    fn sees_kernel(&self) -> bool;
}
