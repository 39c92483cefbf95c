//! One thread of another process: its state, its CPU time, and suspending it.

use std::ffi::{CStr, c_void};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use stackglass_process::{Pid, ThreadState};
use windows_sys::Wdk::System::Threading::NtQueryInformationThread;
use windows_sys::Win32::Foundation::{FARPROC, HANDLE, NTSTATUS};
#[cfg(target_arch = "x86_64")]
use windows_sys::Win32::System::Diagnostics::Debug::CONTEXT_CONTROL_AMD64 as CONTEXT_CONTROL;
#[cfg(target_arch = "aarch64")]
use windows_sys::Win32::System::Diagnostics::Debug::CONTEXT_CONTROL_ARM64 as CONTEXT_CONTROL;
use windows_sys::Win32::System::Diagnostics::Debug::{CONTEXT, GetThreadContext};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::{
    GetProcessIdOfThread, GetThreadTimes, OpenThread, ResumeThread, SuspendThread,
    THREAD_GET_CONTEXT, THREAD_QUERY_INFORMATION, THREAD_SET_INFORMATION, THREAD_SUSPEND_RESUME,
    THREAD_SYNCHRONIZE,
};
use windows_sys::w;

use crate::handle::{Handle, check};
use crate::state;

/// `ThreadSystemThreadInformation`, from Windows 10.
const SCHEDULER_RECORD: i32 = 40;

pub(crate) struct Thread(Handle);

impl Thread {
    /// `None` if the id is not that of a live thread of this process.
    pub(crate) fn open(pid: Pid, id: u32) -> io::Result<Option<Self>> {
        Self::open_with(pid, id, 0)
    }

    fn open_with(pid: Pid, id: u32, rights: u32) -> io::Result<Option<Self>> {
        let rights = rights | THREAD_QUERY_INFORMATION | THREAD_SYNCHRONIZE;
        // SAFETY: the call returns a new handle.
        let thread = match unsafe { Handle::new(OpenThread(rights, 0, id)) } {
            Ok(handle) => Self(handle),
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => return Ok(None),
            Err(error) => return Err(error),
        };
        // SAFETY: the handle is open.
        let owner = unsafe { GetProcessIdOfThread(thread.0.raw()) };
        Ok((owner == pid && !thread.has_ended()).then_some(thread))
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.0.is_signalled_within(0)
    }

    pub(crate) fn state(&self) -> ThreadState {
        #[repr(align(8))]
        struct Aligned([u8; state::RECORD_SIZE]);
        let mut record = Aligned([0; state::RECORD_SIZE]);
        let (buffer, size) = (record.0.as_mut_ptr().cast(), state::RECORD_SIZE as u32);
        // SAFETY: the handle is open, and the buffer is as long as we say.
        let status = unsafe {
            NtQueryInformationThread(self.0.raw(), SCHEDULER_RECORD, buffer, size, ptr::null_mut())
        };
        if status < 0 { ThreadState::Unknown } else { state::decode(&record.0) }
    }

    pub(crate) fn cpu_time(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.0.times(GetThreadTimes).ok()?.cpu * 100))
    }
}

/// A thread that stays suspended until this is dropped. Windows counts suspensions, so one that
/// someone else made outlasts ours.
pub(crate) struct Suspension {
    thread: Thread,
    /// From Windows 11: an object whose closing resumes the thread, even if we are killed.
    token: Option<Handle>,
}

impl Suspension {
    /// Asks the thread to stop. `None` if it has ended.
    pub(crate) fn begin(pid: Pid, id: u32) -> io::Result<Option<Self>> {
        let rights = THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_SET_INFORMATION;
        let Some(thread) = Thread::open_with(pid, id, rights)? else { return Ok(None) };
        let token = suspend_with_token(&thread);
        // SAFETY: the handle is open.
        if token.is_none() && unsafe { SuspendThread(thread.0.raw()) } == u32::MAX {
            let error = io::Error::last_os_error();
            return if thread.has_ended() { Ok(None) } else { Err(error) };
        }
        Ok(Some(Self { thread, token }))
    }

    /// Waits until the thread has stopped. One that waits in the kernel stops on its way out.
    pub(crate) fn wait(&self, deadline: Instant) -> io::Result<()> {
        loop {
            match self.thread.state() {
                ThreadState::Blocked { .. } => return Ok(()),
                ThreadState::Unknown => return self.wait_for_registers(),
                ThreadState::Running if Instant::now() >= deadline => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                ThreadState::Running => std::thread::yield_now(),
            }
        }
    }

    /// Asking for its registers waits too, but takes no deadline.
    fn wait_for_registers(&self) -> io::Result<()> {
        #[repr(align(16))]
        struct Aligned(CONTEXT);
        let mut context = Aligned(CONTEXT { ContextFlags: CONTEXT_CONTROL, ..CONTEXT::default() });
        // SAFETY: the handle is open, and the context is aligned and valid to write.
        let result = check(unsafe { GetThreadContext(self.thread.0.raw(), &mut context.0) });
        if self.thread.has_ended() { Ok(()) } else { result }
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        if self.token.is_none() {
            // SAFETY: the handle is open. The call fails only if the thread has ended.
            unsafe { ResumeThread(self.thread.0.raw()) };
        }
    }
}

fn suspend_with_token(thread: &Thread) -> Option<Handle> {
    type Create =
        unsafe extern "system" fn(*mut HANDLE, u32, *const c_void, HANDLE, u64) -> NTSTATUS;
    type Change =
        unsafe extern "system" fn(HANDLE, HANDLE, u32, *const c_void, usize, u64) -> NTSTATUS;
    const MAXIMUM_ALLOWED: u32 = 1 << 25;
    const SUSPEND: u32 = 0;
    // SAFETY: ntdll is always loaded, and these are the types of its two functions.
    static CALLS: LazyLock<Option<(Create, Change)>> = LazyLock::new(|| unsafe {
        let find =
            |name: &CStr| GetProcAddress(GetModuleHandleW(w!("ntdll.dll")), name.as_ptr().cast());
        let create = mem::transmute::<FARPROC, Option<Create>>(find(c"NtCreateThreadStateChange"));
        create.zip(mem::transmute::<FARPROC, Option<Change>>(find(c"NtChangeThreadState")))
    });

    let ((create, change), thread) = ((*CALLS)?, thread.0.raw());
    let mut token = ptr::null_mut();
    // SAFETY: the thread's handle is open, and the first call gives us a new handle or none.
    unsafe {
        (create(&mut token, MAXIMUM_ALLOWED, ptr::null(), thread, 0) >= 0).then_some(())?;
        let token = Handle::new(token).ok()?;
        (change(token.raw(), thread, SUSPEND, ptr::null(), 0, 0) >= 0).then_some(token)
    }
}
