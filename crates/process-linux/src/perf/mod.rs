//! Samples taken by the kernel, through `perf_event_open`.
