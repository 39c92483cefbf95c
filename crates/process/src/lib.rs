//! What stackglass needs from another process, with no knowledge of the OS or of Python.

mod error;
pub mod fake;
mod memory;
mod process;

pub use error::Error;
pub use memory::{Address, Memory, ReadError, Span};
pub use process::{FileId, Image, ImageFile, Pid, Process, ThreadState, Tid};
