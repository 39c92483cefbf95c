//! An open kernel object, and the conventions of the calls made on one.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{FILETIME, HANDLE, INVALID_HANDLE_VALUE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::WaitForSingleObject;
use windows_sys::core::BOOL;

/// While it is open, the id of the process or thread behind it is not used again.
pub(crate) struct Handle(OwnedHandle);

impl Handle {
    /// Takes what a call has just returned, or that call's error.
    ///
    /// # Safety
    ///
    /// Nothing else may own `raw`.
    pub(crate) unsafe fn new(raw: HANDLE) -> io::Result<Self> {
        if raw.is_null() || raw == INVALID_HANDLE_VALUE {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the handle is open, and the caller gives it up.
        Ok(Self(unsafe { OwnedHandle::from_raw_handle(raw) }))
    }

    pub(crate) fn raw(&self) -> HANDLE {
        self.0.as_raw_handle()
    }

    /// Whether the process or thread has ended, or the timer has run out, within that time.
    pub(crate) fn is_signalled_within(&self, milliseconds: u32) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.raw(), milliseconds) == WAIT_OBJECT_0 }
    }

    /// `query` is `GetProcessTimes` or `GetThreadTimes`.
    pub(crate) fn times(&self, query: TimesQuery) -> io::Result<Times> {
        let mut times = [FILETIME::default(); 4];
        let [created, exited, kernel, user] = &mut times;
        // SAFETY: the handle is open, and the four times are valid to write.
        check(unsafe { query(self.raw(), created, exited, kernel, user) })?;
        let [created, _, kernel, user] =
            times.map(|time| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime));
        Ok(Times { created, cpu: kernel + user })
    }
}

type Time = *mut FILETIME;
type TimesQuery = unsafe extern "system" fn(HANDLE, Time, Time, Time, Time) -> BOOL;

/// In units of 100 ns.
pub(crate) struct Times {
    pub(crate) created: u64,
    pub(crate) cpu: u64,
}

/// The result of a call that returns zero for failure.
pub(crate) fn check(success: BOOL) -> io::Result<()> {
    if success == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
