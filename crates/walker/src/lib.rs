//! Reads the state of a CPython interpreter out of its memory.

pub mod discover;
pub mod inspect;
