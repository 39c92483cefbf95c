//! Opens perf events, and says why the kernel would not.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use stackglass_process::{CpuSampling, Pid};

use super::record::{ARCHITECTURE, register_mask};
use crate::permission;

const TYPE_SOFTWARE: u32 = 1;
const CPU_CLOCK: u64 = 0;
const DUMMY: u64 = 9;

/// TID, TIME, CALLCHAIN, REGS_USER and STACK_USER: the fields that `record` parses.
const SAMPLE_TYPE: u64 = 1 << 1 | 1 << 2 | 1 << 5 | 1 << 12 | 1 << 13;
/// The most that a record can hold. BLAS kernels keep 30 KB between a sample and its callers.
const STACK_BYTES: u32 = 65_528;

const INHERIT: u64 = 1 << 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HV: u64 = 1 << 6;
const EXCLUDE_IDLE: u64 = 1 << 7;
const MMAP: u64 = 1 << 8;
const COMM: u64 = 1 << 9;
const TASK: u64 = 1 << 13;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const EXCLUDE_CALLCHAIN_KERNEL: u64 = 1 << 21;
const EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;
const COMM_EXEC: u64 = 1 << 24;
const USE_CLOCKID: u64 = 1 << 25;

const FLAG_PID_CGROUP: libc::c_ulong = 1 << 2;
const FLAG_FD_CLOEXEC: libc::c_ulong = 1 << 3;
const IOC_SET_OUTPUT: u32 = 0x2405;

/// The third version of `perf_event_attr`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    wakeup_events: u32,
    unused: [u32; 7],
    registers: u64,
    stack_bytes: u32,
    clock: i32,
}

/// What an event counts, on its one CPU.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Everything,
    Cgroup(BorrowedFd<'a>),
    /// A thread, and the threads and processes that it goes on to start.
    Thread(Pid),
}

impl Attributes {
    fn software(config: u64, flags: u64) -> Self {
        Self {
            kind: TYPE_SOFTWARE,
            size: size_of::<Self>() as u32,
            config,
            flags: flags | EXCLUDE_HV | USE_CLOCKID,
            clock: libc::CLOCK_MONOTONIC,
            ..Self::default()
        }
    }

    /// An event that never fires.
    pub(super) fn silent() -> Self {
        Self::software(DUMMY, EXCLUDE_KERNEL)
    }

    pub(super) fn clock(sampling: CpuSampling, in_kernel: bool) -> Self {
        let flags = EXCLUDE_IDLE | EXCLUDE_CALLCHAIN_USER | SAMPLE_ID_ALL;
        let news = MMAP | COMM | COMM_EXEC | TASK;
        let kernel = if in_kernel { 0 } else { EXCLUDE_KERNEL };
        let frames = if sampling.kernel_frames { 0 } else { EXCLUDE_CALLCHAIN_KERNEL };
        Self {
            period: sampling.period.as_nanos() as u64,
            sample_type: SAMPLE_TYPE,
            wakeup_events: sampling.wakes.into(),
            registers: register_mask(ARCHITECTURE),
            stack_bytes: STACK_BYTES,
            ..Self::software(CPU_CLOCK, flags | news | kernel | frames)
        }
    }

    pub(super) fn open(mut self, subject: Subject<'_>, cpu: u32) -> io::Result<OwnedFd> {
        let (pid, flags) = match subject {
            Subject::Everything => (-1, 0),
            Subject::Cgroup(folder) => (folder.as_raw_fd(), FLAG_PID_CGROUP),
            Subject::Thread(thread) => (thread as libc::pid_t, 0),
        };
        if matches!(subject, Subject::Thread(_)) && self.config == CPU_CLOCK {
            self.flags |= INHERIT;
        }
        let (cpu, flags) = (cpu as libc::c_int, flags | FLAG_FD_CLOEXEC);
        // SAFETY: the structure is as long as its `size` field says, and a new descriptor is ours.
        unsafe {
            match libc::syscall(libc::SYS_perf_event_open, &raw mut self, pid, cpu, -1, flags) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(OwnedFd::from_raw_fd(descriptor as i32)),
            }
        }
    }
}

/// Makes an event write to the ring of another on the same CPU.
pub(super) fn redirect(event: &OwnedFd, to: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the request takes a descriptor, and no pointer.
    match unsafe { libc::ioctl(event.as_raw_fd(), IOC_SET_OUTPUT as _, to.as_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// False under a seccomp filter that would kill us for the call, as systemd's do.
pub(super) fn is_safe_to_try() -> bool {
    permission::filter_allows(|| {
        let _ = Attributes::silent().open(Subject::Thread(0), 0);
        true
    })
}

pub(super) const FILTERED: &str = "a seccomp filter forbids perf_event_open; allow that call, \
    which Docker does with --cap-add PERFMON";

/// `is_own` tells a scope of processes from a scope of CPUs, which needs more privilege.
pub(super) fn obstacle(error: &io::Error, is_own: bool) -> String {
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    let level = level.ok().and_then(|text| text.trim().parse::<i32>().ok());
    let needed = if is_own { 2 } else { 0 };
    match (error.raw_os_error(), level) {
        (Some(libc::EACCES), Some(level)) if level > needed => format!(
            "kernel.perf_event_paranoid is {level}; set it to {needed} with sysctl, or grant \
             CAP_PERFMON"
        ),
        (Some(libc::EACCES), _) => "the process is another user's, or a security module \
            objects; run as its user, or grant CAP_PERFMON"
            .into(),
        (Some(libc::EPERM), Some(_)) | (Some(libc::ENOSYS), Some(_)) => format!(
            "{FILTERED}; kernel.perf_event_paranoid must also be {needed} or less without that \
             capability"
        ),
        (Some(libc::EMFILE), _) => {
            "each thread needs a descriptor on each CPU; raise the limit with ulimit -n".into()
        }
        (_, None) => format!("{error}; this kernel has no kernel.perf_event_paranoid setting"),
        _ => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn attributes_have_the_size_of_their_version() {
        assert_eq!(size_of::<super::Attributes>(), 96);
    }
}
