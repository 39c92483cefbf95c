//! The binary recording format.
