//! A process read from a core file.
