//! Reads the state of a CPython interpreter out of its memory.

pub mod discover;
mod fields;
pub mod inspect;
mod layout;
mod runtime;
mod text;

pub use layout::Platform;
pub use runtime::{Hint, Runtime, RuntimeError};

/// A longer list of interpreters is taken for a cycle.
const MAX_INTERPRETERS: usize = 4096;
