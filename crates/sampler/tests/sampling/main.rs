//! The sampler on real interpreters, behind a backend that counts calls and injects faults.

#![cfg(target_os = "linux")]

mod faults;
mod rigged;
mod steady;
