//! Picks the backend for the OS that we are built for.

use stackglass_process::Host;

/// The machine that we run on.
pub fn host() -> Box<dyn Host> {
    #[cfg(target_os = "linux")]
    return Box::new(stackglass_process_linux::LinuxHost::default());
    #[cfg(target_os = "macos")]
    return Box::new(stackglass_process_macos::MacHost);
    #[cfg(windows)]
    return Box::new(stackglass_process_windows::WindowsHost::default());
}
