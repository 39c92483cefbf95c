//! `run` and `attach`, driven through the binary on real interpreters.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a failure in a helper is a failed test")]

mod blocking;
mod errors;
mod launching;
mod manual;
mod modes;
mod options;
mod support;
mod tachyon_flags;
mod trees;
