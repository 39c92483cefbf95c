//! Samples a tree of live processes on one clock.

mod backend;
pub mod native;

pub use backend::host;
