//! Finds the interpreter in a process, by content.
