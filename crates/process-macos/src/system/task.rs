//! The calls that take a task port.

use std::ffi::CStr;
use std::{io, ptr, slice};

use mach2::kern_return::{
    KERN_INVALID_ADDRESS, KERN_PROTECTION_FAILURE, KERN_SUCCESS, kern_return_t,
};
use mach2::mach_port::mach_port_deallocate;
use mach2::port::{MACH_PORT_NULL, mach_port_t};
use mach2::task::{task_resume2, task_suspend2, task_threads};
use mach2::traps::{mach_task_self, task_for_pid};
use mach2::vm::{mach_vm_deallocate, mach_vm_read_overwrite};
use stackglass_process::{Address, Memory, Pid, ReadError};

use super::signals::DeferredSuspend;
use crate::threads::Thread;

unsafe extern "C" {
    /// From mach/mach_traps.h.
    fn pid_for_task(task: mach_port_t, pid: *mut libc::c_int) -> kern_return_t;
}

fn check(result: kern_return_t) -> io::Result<()> {
    if result == KERN_SUCCESS {
        return Ok(());
    }
    // SAFETY: the call returns a static string for any code.
    let text = unsafe { CStr::from_ptr(libc::mach_error_string(result)) };
    Err(io::Error::other(text.to_string_lossy()))
}

/// A send right of ours.
struct Port(mach_port_t);

impl Drop for Port {
    fn drop(&mut self) {
        // SAFETY: the right is ours, and is not used again.
        unsafe { mach_port_deallocate(mach_task_self(), self.0) };
    }
}

/// The port dies when its process exits or calls `exec`.
pub(super) struct Task(Port);

impl Task {
    pub(super) fn open(pid: Pid) -> Option<Self> {
        let mut port = MACH_PORT_NULL;
        // SAFETY: `port` is valid to write.
        check(unsafe { task_for_pid(mach_task_self(), pid as _, &mut port) }).ok()?;
        Some(Self(Port(port)))
    }

    pub(super) fn is_dead(&self) -> bool {
        // SAFETY: the number is valid to write.
        unsafe { pid_for_task(self.0.0, &mut 0) != KERN_SUCCESS }
    }

    pub(super) fn threads(&self) -> io::Result<Vec<Thread>> {
        let (mut list, mut count) = (ptr::null_mut(), 0);
        // SAFETY: both are valid to write.
        check(unsafe { task_threads(self.0.0, &mut list, &mut count) })?;
        if count == 0 {
            return Ok(Vec::new());
        }
        // SAFETY: the kernel has given us `count` rights, in memory that is ours to free.
        unsafe {
            let ports = slice::from_raw_parts(list, count as usize);
            let threads = ports.iter().filter_map(|&port| identify(&Port(port))).collect();
            mach_vm_deallocate(mach_task_self(), list as u64, size_of_val(ports) as u64);
            Ok(threads)
        }
    }

    /// Returns once no thread runs in user space.
    pub(super) fn suspend(&self) -> io::Result<Suspension> {
        let (mut token, _deferred) = (MACH_PORT_NULL, DeferredSuspend::new());
        // SAFETY: `token` is valid to write.
        check(unsafe { task_suspend2(self.0.0, &mut token) })?;
        Ok(Suspension { token, _deferred })
    }
}

fn identify(thread: &Port) -> Option<Thread> {
    let mut info =
        libc::thread_identifier_info { thread_id: 0, thread_handle: 0, dispatch_qaddr: 0 };
    let (flavor, mut count) =
        (libc::THREAD_IDENTIFIER_INFO as _, libc::THREAD_IDENTIFIER_INFO_COUNT);
    // SAFETY: `info` is as many words long as `count` says.
    check(unsafe { libc::thread_info(thread.0, flavor, (&raw mut info).cast(), &mut count) })
        .ok()?;
    Some(Thread { id: info.thread_id, storage: info.thread_handle })
}

impl Memory for Task {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        let (target, length) = (buffer.as_mut_ptr() as u64, buffer.len() as u64);
        // SAFETY: the buffer is as long as we say.
        match unsafe { mach_vm_read_overwrite(self.0.0, address.0, length, target, &mut 0) } {
            KERN_SUCCESS => Ok(()),
            KERN_INVALID_ADDRESS | KERN_PROTECTION_FAILURE => Err(ReadError::Unmapped),
            _ if self.is_dead() => Err(ReadError::Gone),
            _ => Err(ReadError::Unmapped),
        }
    }
}

/// The task runs on when this is dropped, or when we are killed and the kernel destroys the token.
pub(super) struct Suspension {
    token: mach_port_t,
    _deferred: DeferredSuspend,
}

impl Drop for Suspension {
    fn drop(&mut self) {
        // SAFETY: the token is ours, and the call uses it up.
        unsafe { task_resume2(self.token) };
    }
}
