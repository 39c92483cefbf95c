//! Why a process cannot be sampled.

use stackglass_process::{Pid, ReadError};
use stackglass_walker::WalkError;
use stackglass_walker::discover::FindError;

use crate::native::NativeError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Process(#[from] stackglass_process::Error),
    #[error(transparent)]
    Find(#[from] FindError),
    #[error(transparent)]
    Native(#[from] NativeError),
    #[error("cannot read the threads of process {pid}: {cause}")]
    Walk { pid: Pid, cause: WalkError },
}

impl Error {
    /// Of several processes' errors, the least vague explains an empty profile.
    pub(crate) fn vagueness(&self) -> u8 {
        match self {
            Self::Find(FindError::NotPython { .. }) => 2,
            Self::Find(FindError::NotInitialised { .. }) => 1,
            _ => 0,
        }
    }

    pub(crate) fn is_memory_gone(&self) -> bool {
        matches!(self, Self::Walk { cause: WalkError::Read(ReadError::Gone), .. })
    }
}
