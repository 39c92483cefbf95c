//! What a running process has used, from `/proc`.

use std::fs;
use std::time::Duration;

/// The CPU time of the threads that it has now.
pub(super) fn cpu_time(pid: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let nanoseconds = threads.filter_map(|thread| {
        let statistics = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        statistics.split(' ').next()?.parse::<u64>().ok()
    });
    Duration::from_nanos(nanoseconds.sum())
}

/// Its largest resident size so far, in MB. The figure from `wait4` would include ours, because it
/// carries over an `exec`.
pub(super) fn peak_megabytes(pid: u32) -> Option<f64> {
    Some(status(pid, "VmHWM:")? as f64 * 1024.0 / 1e6)
}

pub(super) fn threads(pid: u32) -> Option<u64> {
    status(pid, "Threads:")
}

fn status(pid: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
}
