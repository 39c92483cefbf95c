//! Opens a process, with an administrator's right to debug if it takes that.

use std::{io, ptr};

use stackglass_process::{Error, Pid};
use windows_sys::Win32::Foundation::LUID;
use windows_sys::Win32::Security::{
    AdjustTokenPrivileges, LUID_AND_ATTRIBUTES, LookupPrivilegeValueW, SE_DEBUG_NAME,
    SE_PRIVILEGE_ENABLED, TOKEN_ADJUST_PRIVILEGES, TOKEN_PRIVILEGES,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, OpenProcessToken};

use crate::handle::{Handle, check};

const OBSTACLE: &str = "it belongs to another user, runs elevated or is protected; use a terminal \
                        started with \"Run as administrator\", which reads all but protected ones";

pub(crate) fn open_process(pid: Pid, rights: u32) -> Result<Handle, Error> {
    // SAFETY: the call returns a new handle.
    let open = || unsafe { Handle::new(OpenProcess(rights, 0, pid)) };
    let opened = open().or_else(|error| match error.kind() {
        io::ErrorKind::PermissionDenied if enable_debugging().is_ok() => open(),
        _ => Err(error),
    });
    opened.map_err(|source| match source.kind() {
        io::ErrorKind::InvalidInput => Error::NoSuchProcess(pid),
        io::ErrorKind::PermissionDenied => Error::NotPermitted { pid, obstacle: OBSTACLE.into() },
        _ => Error::Os { pid, action: "open a handle", source },
    })
}

/// An administrator holds the privilege, but switched off. For anyone else this changes nothing.
fn enable_debugging() -> io::Result<()> {
    let (mut token, mut privilege) = (ptr::null_mut(), LUID::default());
    // SAFETY: each pointer is to a local of the right type, and the token's handle is new.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &mut token))?;
        let token = Handle::new(token)?;
        check(LookupPrivilegeValueW(ptr::null(), SE_DEBUG_NAME, &mut privilege))?;
        let enabled = LUID_AND_ATTRIBUTES { Luid: privilege, Attributes: SE_PRIVILEGE_ENABLED };
        let wanted = TOKEN_PRIVILEGES { PrivilegeCount: 1, Privileges: [enabled] };
        check(AdjustTokenPrivileges(token.raw(), 0, &wanted, 0, ptr::null_mut(), ptr::null_mut()))
    }
}
