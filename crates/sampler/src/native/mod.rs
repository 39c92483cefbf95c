//! Native frames: merged into Python stacks, and for every process that the agent watches.

mod callers;
mod hook;
mod machine;
mod merge;
mod plumbing;
mod sampled;
mod snapshots;
mod unwinder;

use stackglass_process::EventsError;

pub use self::hook::check;
pub(crate) use self::hook::{NativeStacks, with_callees};
pub use self::machine::{MachineConfig, MachineSampler};
pub use self::merge::{Merged, PythonThread};
pub use self::snapshots::Snapshots;

#[derive(Debug, thiserror::Error)]
pub enum NativeError {
    #[error("{0} works only on Linux")]
    LinuxOnly(&'static str),
    #[error(
        "the kernel refuses the perf events that --native-stacks needs: {0}. Or add --blocking, \
         which needs none but pauses the target at each sample"
    )]
    Refused(String),
    #[error(transparent)]
    Events(EventsError),
    #[error(transparent)]
    Process(#[from] stackglass_process::Error),
}
