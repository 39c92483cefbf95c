//! Why a process could not be opened, inspected or paused.

use std::io;

use crate::Pid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no process has the id {0}")]
    NoSuchProcess(Pid),
    #[error("process {0} has exited")]
    Gone(Pid),
    /// `obstacle` names what stands in the way, and what to do about it.
    #[error("not permitted to read process {pid}: {obstacle}")]
    NotPermitted { pid: Pid, obstacle: String },
    /// A later attempt may succeed.
    #[error("cannot pause process {pid}: {reason}")]
    CannotPause { pid: Pid, reason: String },
    #[error("{0} is not available on this platform")]
    Unsupported(&'static str),
    #[error("cannot {action} of process {pid}: {source}")]
    Os { pid: Pid, action: &'static str, source: io::Error },
}
