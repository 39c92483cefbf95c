//! The macOS backend: a task port for memory and pausing, and libproc for the rest.
//!
//! `system` only makes calls. What decides anything is beside it, and is tested on every OS.

#![cfg(any(target_os = "macos", test))]
#![allow(unsafe_code)]

mod arguments;
mod images;
mod refusal;
#[cfg(target_os = "macos")]
mod system;
mod threads;

#[cfg(target_os = "macos")]
pub use system::MacHost;
