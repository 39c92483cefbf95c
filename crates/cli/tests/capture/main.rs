//! `run` and `attach`, driven through the binary on real interpreters.

#![cfg(target_os = "linux")]

mod blocking;
mod errors;
mod launching;
mod modes;
mod options;
mod support;
mod trees;
