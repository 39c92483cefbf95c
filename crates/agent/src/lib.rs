//! Always-on profiling in windows of time.
